"""Weighted means over plausible values, with IEA's jackknife standard errors."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_edu.data.table import Table
from bayes_edu.timss.linking import WEIGHT

ZONE, HALF = "JKZONE", "JKREP"
BENCHMARKS = {"low": 400, "intermediate": 475, "high": 550, "advanced": 625}


def jackknife(values: np.ndarray, design: pd.DataFrame, year: int) -> tuple[float, float]:
    """Return the mean of (student, plausible value) and its standard error."""
    weights, half = design[WEIGHT].to_numpy(), design[HALF].to_numpy()
    terms = weights[:, None] * np.column_stack([values, np.ones(len(values))])
    total = terms.sum(axis=0)
    means = total[:-1] / total[-1]
    # Doubling one half of a zone and dropping the other shifts the totals by their difference.
    signed = pd.DataFrame(terms * (2 * half[:, None] - 1))
    shifts = signed.groupby(design[ZONE].to_numpy()).sum().to_numpy()
    replicates = total + (np.vstack([shifts, -shifts]) if year >= 2015 else shifts)
    if (replicates[:, -1] <= 1e-9 * total[-1]).any():  # a group within half a zone
        return float(means.mean()), np.nan
    squares = ((replicates[:, :-1] / replicates[:, -1:] - means) ** 2).sum(axis=0)
    sampling = squares.mean() / 2 if year >= 2015 else squares[0]
    between = (1 + 1 / len(means)) * means.var(ddof=1)
    return float(means.mean()), float(np.sqrt(sampling + between))


@dataclass(frozen=True)
class Achievement:
    """Every sampled student's plausible values, weight, jackknife zone and own answers."""

    students: pd.DataFrame
    scores: list[str]
    year: int

    def _groups(self, by: str | None) -> list[tuple[object, pd.DataFrame]]:
        if by is None:
            return [("all", self.students)]
        groups = Table(self.students, "the student file").labels(by, missing=True)
        return list(self.students.groupby(groups, dropna=False))

    def means(self, by: str | None) -> pd.DataFrame:
        """Return the mean score of each group."""
        rows = [
            (name, len(group), *jackknife(group[self.scores].to_numpy(), group, self.year))
            for name, group in self._groups(by)
        ]
        table = pd.DataFrame(rows, columns=["group", "students", "mean", "se"])
        return table.set_index("group").rename_axis(by)

    def benchmarks(self, by: str | None) -> pd.DataFrame:
        """Return the percentage of each group at or above each benchmark."""
        rows = [
            (name, level, cut, *jackknife(100 * (scores >= cut), group, self.year))
            for name, group in self._groups(by)
            for scores in [group[self.scores].to_numpy()]
            for level, cut in BENCHMARKS.items()
        ]
        table = pd.DataFrame(rows, columns=["group", "benchmark", "score", "percent", "se"])
        table = table.set_index(["group", "benchmark"])
        return table.droplevel("group") if by is None else table.rename_axis([by, "benchmark"])
