"""What every item is adjusted for: covariates, and the groups that forms lie in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_edu.data.design import Design, copies, read_predictors
from bayes_edu.data.labels import encode, locate
from bayes_edu.data.nesting import Nesting
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError

MAX_TERMS = 300
_UNLABELLED = "(missing)"


@dataclass(frozen=True)
class Adjustment:
    """How a table's columns become each form's terms and group.

    Attributes
    ----------
    covariates, fixed
        The terms of the covariates, and of the groups that get a fixed effect each. The names of
        the latter hold IDs.
    level, labels
        The column whose groups form the second level, and their labels; None and empty if none.
    """

    covariates: Design
    fixed: Design
    nesting: Nesting
    level: Any
    labels: np.ndarray

    @classmethod
    def learn(cls, table: Table, options: Mapping[str, Any]) -> tuple[Self, pd.DataFrame]:
        """Return the adjustment, and the cleaned columns that it reads."""
        columns = read_predictors(table, options["covariates"])
        columns = columns.drop(columns=copies(columns, table.summary, table.checked))
        covariates = Design.learn(columns, table.summary)
        nesting = Nesting.learn(table, options["groups"], options["nested"])
        groups = {name: nesting.labels(table, name, missing=True) for name in options["groups"]}
        for name, values in list(groups.items()):
            if values.nunique() < 2:
                why = "it is constant" if values.count() else "it is empty"
                table.summary.note(f"Column {name} dropped", 1, why)
                del groups[name]
            else:
                table.summary.count(f"Groups of {name}", values.nunique())
                why = "they count as one further group"
                table.summary.note(f"Forms without {name}", values.isna().sum(), why)
        level, labels = options["between"], np.empty(0)
        if level is True:
            level = max(groups, key=lambda name: groups[name].nunique(), default=None)
        if level is False or level not in groups:
            level = None
        else:
            labels = encode(_named(groups.pop(level)))[1]
            if len(labels) > 0.9 * len(table):
                raise DataError(
                    f"{level!r} has {len(labels):,} different labels in {len(table):,} forms, so "
                    "it looks like an ID of a form. A group must hold several forms."
                )
        # What the design would note of these columns could name a group.
        fixed = Design.learn(pd.DataFrame(groups, columns.index).astype("str"), DataSummary())
        for name in nesting.columns:
            if name not in columns:
                columns[name] = table.labels(name, missing=True)
        found = cls(covariates, fixed, nesting, level, labels)
        if len(found.names) > min(MAX_TERMS, len(table) - 2):
            raise DataError(
                f"The covariates and groups make {len(found.names) - 1:,} terms, which is too many "
                f"for {len(table):,} forms or over the limit of {MAX_TERMS}. Use fewer."
            )
        return found, columns

    @property
    def names(self) -> list[str]:
        """The name of each term."""
        return ["(intercept)", *self.covariates.names, *self.fixed.names]

    def apply(self, table: Table, blank_unseen: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return these forms' terms, and their groups: -1 for a new one, and 0 if there are none.

        A category without a fitted effect is refused, or with ``blank_unseen`` taken as missing.
        """
        labelled = {
            name: self.nesting.labels(table, name, missing=True).astype("str")
            for name in dict.fromkeys(self.fixed.sources)
        }
        terms = [np.ones((len(table), 1))]
        groups = pd.DataFrame(labelled, range(len(table))).set_axis(table.frame.index)
        for design, frame in ((self.covariates, table.frame), (self.fixed, groups)):
            if design.names:
                frame = design.without_unseen(frame) if blank_unseen else frame
                terms.append(design.apply(Table(frame, table.name, fitted=table.fitted)))
        if self.level is None:
            return np.hstack(terms), np.zeros(len(table), np.int64)
        labels = _named(self.nesting.labels(table, self.level, missing=True))
        if labels.dtype == "str" or self.labels.dtype == object:
            return np.hstack(terms), locate(labels.astype("str"), self.labels.astype(str))
        return np.hstack(terms), locate(labels, self.labels)


def _named(labels: pd.Series) -> pd.Series:
    return labels.astype("str").fillna(_UNLABELLED) if labels.hasnans else labels
