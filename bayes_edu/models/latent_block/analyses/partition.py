"""Partitions, and how well two of them agree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from bayes_edu.errors import DataError
from bayes_edu.output.tables import html_text


@dataclass(frozen=True, repr=False, eq=False)
class Partition:
    """One group for every student and every item.

    Attributes
    ----------
    students, items
        The group of each, by label. Student groups count from 0, the weakest, and item groups
        from 0, the easiest.
    icl
        The exact ICL of the two together, counting their occupied groups.
    """

    students: pd.Series
    items: pd.Series
    icl: float

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of occupied student groups and item groups."""
        return self.students.nunique(), self.items.nunique()

    def __repr__(self) -> str:
        students, items = (
            x.value_counts().sort_index().tolist() for x in (self.students, self.items)
        )
        return (
            f"Student groups of sizes {students} and item groups of sizes {items}, "
            f"with exact ICL {self.icl:,.1f}."
        )

    def _repr_html_(self) -> str:
        return html_text(repr(self))


def misclassified(counts: np.ndarray, unions: bool) -> int:
    """Return the fewest units off the diagonal of a contingency table, over all relabellings.

    With ``unions``, several groups of the side that has more may count as one. Each of those
    would join the group that it overlaps most, except that none may be left without a partner;
    the cheapest way to provide partners is an assignment problem, so the cost is cubic.
    """
    if not unions:
        return int(counts.sum() - counts[linear_sum_assignment(counts, maximize=True)].sum())
    counts = counts if counts.shape[0] >= counts.shape[1] else counts.T
    best = counts.max(axis=1, keepdims=True)
    regret = best - counts
    return int(counts.sum() - best.sum() + regret[linear_sum_assignment(regret)].sum())


def agreement(reference: Any, other: Any, unions: bool = False) -> pd.Series:
    """Compare two groupings of the same students or items, whatever their groups are called.

    Parameters
    ----------
    reference, other
        Each unit's group, as a Series or dict by label. Units in only one are left out.
    unions
        Whether several groups may count as one, as in the paper.

    Returns
    -------
    Series
        How many units were ``compared``; how many have ``different_labels`` as they stand; how
        many are ``misclassified`` under the best matching of groups; and the
        ``adjusted_rand`` index.
    """
    from sklearn.metrics import adjusted_rand_score
    from sklearn.metrics.cluster import contingency_matrix

    first, second = pd.Series(reference).dropna(), pd.Series(other).dropna()
    if not (first.index.is_unique and second.index.is_unique):
        raise DataError("A grouping to compare has the same label more than once.")
    first, second = first.align(second, join="inner")
    if first.empty:
        raise DataError("The two groupings have no label in common.")
    codes = pd.factorize(first)[0], pd.factorize(second)[0]
    return pd.Series(
        {
            "compared": len(first),
            "different_labels": (first.astype(object) != second.astype(object)).sum(),
            "misclassified": misclassified(contingency_matrix(*codes), unions),
            "adjusted_rand": adjusted_rand_score(*codes),
        }
    )
