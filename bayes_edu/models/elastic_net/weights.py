"""Sampling weights, scaled so that intervals reflect the information in the sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np


def shares(raw: np.ndarray | None, student: np.ndarray) -> np.ndarray:
    """Return row weights that sum to the number of students, whose rows count once together."""
    rows = np.bincount(student)
    weights = 1 / rows[student] if raw is None else raw / raw.max()
    # Rounding makes the result the same in any units and any order of summation.
    return (weights * rows.size / weights.sum()).astype(np.float32).astype(float)


def _kish(weights: np.ndarray) -> float:
    """Return Kish's design effect of unequal weights."""
    return round(float(np.mean(weights**2) / np.mean(weights) ** 2), 6)


@dataclass(frozen=True)
class Weights:
    """The powers to which rows' and groups' densities are raised.

    Attributes
    ----------
    rows
        Each row's weight. They sum to the number of students.
    design_effect
        Kish's design effect of the students' weights; 1 if they are equal.
    groups
        Each group's mean weight, scaled to sum to the effective number of groups.
    group_sizes
        Each group's effective number of students, at a group weight of 1.
    """

    rows: np.ndarray
    design_effect: float
    groups: np.ndarray
    group_sizes: np.ndarray

    @classmethod
    def of(cls, raw: np.ndarray | None, student: np.ndarray, group: np.ndarray | None) -> Self:
        """Scale raw weights, given each row's student and group as positions."""
        rows = shares(raw, student)
        design_effect = _kish(np.bincount(student, rows))
        if group is None:
            return cls(rows, design_effect, np.empty(0), np.empty(0))
        totals = np.bincount(group, rows)
        means = totals / np.bincount(group[np.unique(student, return_index=True)[1]])
        groups = (means / means.mean() / _kish(means)).astype(np.float32).astype(float)
        return cls(rows, design_effect, groups, totals / design_effect / groups)

    @property
    def likelihood(self) -> np.ndarray:
        """Each row's power in the likelihood. They sum to the effective number of students."""
        return self.rows / self.design_effect

    @property
    def equal(self) -> bool:
        """Whether every row counts exactly once."""
        return bool((self.rows == 1).all())

    def group_information(self, outcome: np.ndarray) -> np.ndarray:
        """Return about the precision with which a group's own students measure its intercept."""
        rate = self.rows @ outcome / self.rows.sum()
        return np.float32(rate * (1 - rate)) * self.group_sizes
