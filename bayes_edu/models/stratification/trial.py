"""The design of a trial: all that stays the same when outcomes and responses are simulated."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.design import Design
from bayes_edu.data.labels import encode
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, whole_number
from bayes_edu.models.stratification.layout import plan
from bayes_edu.models.stratification.state import Data, Links

ARMS = ("control", "treated")
MAX_COVARIATES = 200
MAX_ITEMS = 20_000


@dataclass(frozen=True)
class Grouping:
    """A column of labels, such as schools, and each student's position among them."""

    column: Any
    index: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def holds_constant(self, values: np.ndarray) -> np.ndarray:
        """Return whether ``values`` are the same for all the students of each level."""
        return pd.Series(values).groupby(self.index).nunique().to_numpy() == 1


class Trial:
    """Who is in which arm, group and block, who was tested, and who worked which item.

    Attributes
    ----------
    groups
        Those that vary, from the fewest levels to the most.
    unit
        The coarsest group within which treatment is constant, or None if there is none.
    level
        Each student's position among the levels of all groups, as (student, group).
    student, item
        The positions behind each response.
    """

    def __init__(
        self,
        students: pd.DataFrame,
        student: np.ndarray,
        items: pd.Series,
        options: Mapping[str, Any],
        summary: DataSummary,
    ) -> None:
        self.arm = students[options["treatment"]].to_numpy(np.int64, copy=True)
        self.tested = students[options["outcome"]].notna().to_numpy(copy=True)
        self.student, (self.item, self.items) = student, encode(items)
        whole_number("The number of items", len(self.items), 1, MAX_ITEMS)
        self.worked = np.bincount(student, minlength=self.arm.size)
        self.design = Design.learn(students[options["covariates"]], summary)
        whole_number("The number of covariates", len(self.design.names), 0, MAX_COVARIATES)
        self.covariates = self.design.matrix(students)

        groups = (_grouping(students, column, summary) for column in options["groups"])
        self.groups = sorted(filter(None, groups), key=lambda g: (len(g), str(g.column)))
        self.block = _grouping(students, options["block"], summary)
        self.unit = next((g for g in self.groups if g.holds_constant(self.arm).all()), None)
        self.first_level = np.cumsum([0, *map(len, self.groups)])
        self.level = np.empty((self.arm.size, len(self.groups)), np.int64)
        for k, group in enumerate(self.groups):
            self.level[:, k] = self.first_level[k] + group.index
        self._count(summary)
        self._inspect(summary)

        factors = [group.index for group in self.groups]
        x = np.column_stack([self.covariates, -self.arm])
        self._trait_layout = plan(self.tested | (self.arm == 1), self.arm, x, factors)
        x = np.column_stack([self.covariates, np.ones(self.arm.size), self.arm])
        blocks = [self.block.index] if self.block else []
        self._outcome_layout = plan(self.tested, self.arm, x, factors + blocks)
        self._item_order = np.argsort(self.item, kind="stable")

    def _count(self, summary: DataSummary) -> None:
        for arm, name in enumerate(ARMS):
            tested = self.tested[self.arm == arm]
            summary.count(f"{name.capitalize()} students", tested.size)
            why = f"{1 - tested.mean():.1%} of the arm; kept, with the outcome missing at random"
            summary.note(f"{name.capitalize()} students without an outcome", np.sum(~tested), why)
        for group in self.groups:
            summary.count(f"Levels of {group.column}", len(group))
        if self.block:
            summary.count("Blocks", len(self.block))
        summary.count("Items", len(self.items))
        summary.count("Responses", self.item.size)
        silent = np.sum((self.arm == 1) & (self.worked == 0))
        why = "kept, since dropping them would condition on what followed treatment"
        summary.note("Treated students without responses", silent, why)

    def _inspect(self, summary: DataSummary) -> None:
        """Refuse designs that cannot show an effect, and point out weak ones."""
        if self.unit:
            column = self.unit.column
            why = f"treatment is constant within each {column}"
            summary.note(f"Units of randomization ({column})", len(self.unit), why)
            for arm, name in enumerate(ARMS):
                if np.unique(self.unit.index[self.tested & (self.arm == arm)]).size < 2:
                    raise DataError(
                        f"All {name} students with an outcome share one {column!r}, so the "
                        "effect of treatment cannot be told from the effect of that group."
                    )
        if self.block:
            arms = pd.Series(self.arm[self.tested]).groupby(self.block.index[self.tested]).nunique()
            if not (arms == 2).any():
                raise DataError(
                    f"No level of {self.block.column!r} has outcomes from both arms, so it is not "
                    "a randomization block. If it was the unit of randomization, list it in groups."
                )
            why = "they say little about the effect"
            summary.note(
                "Blocks without outcomes from both arms", len(self.block) - sum(arms == 2), why
            )
        for first, second in combinations([*self.groups, *filter(None, [self.block])], 2):
            if len(first) == len(second) and first.holds_constant(second.index).all():
                what = f"Levels shared by {first.column} and {second.column}"
                summary.note(what, len(first), "the prior alone divides their variance")
        for coarse, fine in combinations(self.groups, 2):
            what = f"Levels of {fine.column} in more than one {coarse.column}"
            why = "each is one group; if labels are only reused, make them unique"
            summary.note(what, np.sum(~fine.holds_constant(coarse.index)), why)
        x, arm = self.covariates, self.arm - self.arm.mean()
        weights = np.linalg.lstsq(x.T @ x, x.T @ arm)[0]
        if np.var(arm - x @ weights) < 1e-6 * arm.var():
            column = self.design.sources[np.abs(weights).argmax()]
            raise DataError(
                f"The covariate {column!r}, alone or with others, repeats the treatment. Leave it "
                "out or, if it was the unit of randomization, list it in groups."
            )

    def repeating(self, outcome: np.ndarray) -> list[str]:
        """Name the covariates that are a linear function of the outcome."""
        x, centred = self.covariates[self.tested], outcome - outcome.mean()
        overlap, spread = np.abs(x.T @ centred) / centred.size, x.std(axis=0)
        same = (overlap > 0.9999 * spread * centred.std()) & (spread > 1e-6)
        return [name for name, repeats in zip(self.design.names, same, strict=True) if repeats]

    def student_means(self, values: np.ndarray) -> np.ndarray:
        """Average one value for each response by student; NaN for a student without any."""
        totals = np.bincount(self.student, values, self.arm.size)
        return totals / np.where(self.worked, self.worked, np.nan)

    def data(self, outcome: np.ndarray, response: np.ndarray) -> Data:
        """Arrange these outcomes and responses for the kernels."""
        padded = np.zeros(self.arm.size)
        padded[self.tested] = outcome
        mastered, order = np.array(response != 0, np.int8), self._item_order
        return Data(
            self.arm,
            self.tested,
            padded,
            self.covariates,
            self.level,
            self.block.index if self.block else np.empty(0, np.int64),
            self._trait_layout,
            self._outcome_layout,
            _links(self.student, self.item, mastered, self.arm.size),
            _links(self.item[order], self.student[order], mastered[order], len(self.items)),
            pinned=False,
        )


def _links(owner: np.ndarray, partner: np.ndarray, mastered: np.ndarray, owners: int) -> Links:
    start = np.searchsorted(owner, np.arange(owners + 1))
    return Links(start, partner.astype(np.uint32), mastered, np.bincount(owner, mastered, owners))


def _grouping(students: pd.DataFrame, column: Any, summary: DataSummary) -> Grouping | None:
    if column is None:
        return None
    index, labels = encode(students[column])
    if len(labels) == 1:
        summary.note(f"Column {column} dropped", 1, "it is constant")
        return None
    if len(labels) == len(students):
        raise DataError(f"Every student has a {column!r} of their own, so it forms no groups.")
    return Grouping(column, np.array(index, np.int64), labels)
