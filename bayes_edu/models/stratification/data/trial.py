"""The design of a trial: everything but its outcomes and responses."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.blocks.elimination import plan
from bayes_edu.data.design import Design
from bayes_edu.data.labels import encode
from bayes_edu.data.nesting import Nesting
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, whole_number
from bayes_edu.models.stratification.data.logs import Logs
from bayes_edu.models.stratification.data.screening import separate_sets
from bayes_edu.models.stratification.data.students import Arms

MAX_COVARIATES = 200
MAX_OUTCOME_TERMS = 600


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
    logged, unlogged
        The treated arms with logs, each of which has a trait and items of its own, and the rest.
    groups
        Those that vary, from the fewest levels to the most.
    unit
        The coarsest group within which treatment is constant, or None if there is none.
    level
        Each student's position among the levels of all groups, as (student, group).
    student, item
        The positions behind each response.
    top, first_item
        Each item's top score, and where each trait's items begin.
    sets
        For each trait, the sizes of the sets of students who share no item with another set.
    """

    def __init__(
        self,
        students: pd.DataFrame,
        arms: Arms,
        nesting: Nesting,
        logs: Logs,
        options: Mapping[str, Any],
        summary: DataSummary,
    ) -> None:
        table = Table(students, "students")
        self.arms, self.nesting, self.arm, self.names = arms, nesting, arms.read(table), arms.names
        self.tested = students[options["outcome"]].notna().to_numpy(copy=True)
        self._read(logs)
        self.design = Design.learn(students[options["covariates"]], summary)
        terms = whole_number("The number of covariates", len(self.design.names), 0, MAX_COVARIATES)
        what = "The number of covariates, counted once more for each arm without logs,"
        whole_number(what, terms * (1 + self.unlogged.size), 0, MAX_OUTCOME_TERMS)
        self.covariates = self.design.matrix(students)

        groups = (self._grouping(table, column, summary) for column in options["groups"])
        self.groups = sorted(filter(None, groups), key=lambda g: (len(g), str(g.column)))
        self.block = self._grouping(table, options["block"], summary)
        self.unit = next((g for g in self.groups if g.holds_constant(self.arm).all()), None)
        self.first_level = np.cumsum([0, *map(len, self.groups)])
        self.level = np.empty((self.arm.size, len(self.groups)), np.int64)
        for k, group in enumerate(self.groups):
            self.level[:, k] = self.first_level[k] + group.index
        self._count(summary)
        self._inspect(summary)

        x, factors = self.covariates, [group.index for group in self.groups]
        member = self.arm[:, None] == np.arange(len(self.names))
        self.trait_layouts = tuple(
            plan(self.tested | own, self.arm, np.column_stack([x, -1.0 * own]), factors)
            for own in member.T[self.logged]
        )
        moderated = [x * member[:, [arm]] for arm in self.unlogged]
        x = np.column_stack([x, np.ones(self.arm.size), member[:, 1:], *moderated])
        blocks = [self.block.index] if self.block else []
        self.outcome_layout = plan(self.tested, self.arm, x, factors + blocks)

    def _read(self, logs: Logs) -> None:
        """Give each arm its own items, even where two tutors use the same label."""
        self.student, self.worked = logs.student, np.bincount(logs.student, minlength=self.arm.size)
        self.item, keys = pd.factorize(self.arm[logs.student] * len(logs.labels) + logs.item, True)
        arm, label = np.divmod(keys, len(logs.labels))
        self.logged, first = np.unique(arm, return_index=True)
        self.unlogged = np.setdiff1d(np.arange(1, len(self.names)), self.logged)
        self.first_item, self.top = np.append(first, keys.size), logs.top[label]
        self.items = np.asarray(logs.labels)[label]
        if self.logged.size > 1:
            named = (f"{self.names[a]}: {item}" for a, item in zip(arm, self.items, strict=True))
            self.items = np.array(list(named), object)
        rows = (self.arm[self.student] == arm for arm in self.logged)
        self.sets = [separate_sets(self.student[own], self.item[own]) for own in rows]

    def _grouping(self, table: Table, column: Any, summary: DataSummary) -> Grouping | None:
        if column is None:
            return None
        index, labels = encode(self.nesting.labels(table, column))
        if len(labels) == 1:
            summary.note(f"Column {column} dropped", 1, "it is constant")
            return None
        if len(labels) == len(table):
            raise DataError(f"Every student has a {column!r} of their own, so it forms no groups.")
        return Grouping(column, np.array(index, np.int64), labels)

    @property
    def several(self) -> bool:
        """Whether there is more than one treated arm, so that results have a dim for the arm."""
        return len(self.names) > 2

    @property
    def logged_names(self) -> list[str]:
        """The name of each trait's arm."""
        return [self.names[arm] for arm in self.logged]

    def _count(self, summary: DataSummary) -> None:
        for arm, name in enumerate(self.names):
            who = f"Students in {name}" if self.several else f"{name.capitalize()} students"
            tested = self.tested[self.arm == arm]
            summary.count(who, tested.size)
            why = f"{1 - tested.mean():.1%} of the arm; kept, with the outcome missing at random"
            summary.note(f"{who} without an outcome", np.sum(~tested), why)
        for group in self.groups:
            summary.count(f"Levels of {group.column}", len(group))
        if self.block:
            summary.count("Blocks", len(self.block))
        summary.count("Items", len(self.items))
        summary.count("Responses", self.item.size)
        silent = np.sum(np.isin(self.arm, self.logged) & (self.worked == 0))
        why = "kept, since dropping them would condition on what followed treatment"
        summary.note("Treated students without responses", silent, why)
        summary.note("Treated arms without logs", self.unlogged.size, "each gets an average effect")
        apart = sum(sizes.size for sizes in self.sets if sizes.size > 1)
        why = "their traits are compared only by assuming that their items are alike"
        summary.note("Sets of students who share no items", apart, why)

    def _inspect(self, summary: DataSummary) -> None:
        """Refuse designs that cannot show an effect, and point out weak ones."""
        if self.unit:
            column = self.unit.column
            why = f"treatment is constant within each {column}"
            summary.note(f"Units of randomization ({column})", len(self.unit), why)
            for arm, name in enumerate(self.names):
                if np.unique(self.unit.index[self.tested & (self.arm == arm)]).size < 2:
                    raise DataError(
                        f"All {name} students with an outcome share one {column!r}, so the "
                        "effect of treatment cannot be told from the effect of that group."
                    )
        if self.block:
            held = np.zeros((len(self.block), len(self.names)), bool)
            held[self.block.index[self.tested], self.arm[self.tested]] = True
            mixed = held.sum(axis=1) > 1
            if not held[mixed].any(axis=0).all():
                raise DataError(
                    f"No level of {self.block.column!r} has outcomes from both arms, so it is not "
                    "a randomization block. If it was the unit of randomization, list it in groups."
                )
            why = "they say little about the effect"
            summary.note("Blocks without outcomes from both arms", int(np.sum(~mixed)), why)
        for first, second in combinations([*self.groups, *filter(None, [self.block])], 2):
            if len(first) == len(second) and first.holds_constant(second.index).all():
                what = f"Levels shared by {first.column} and {second.column}"
                summary.note(what, len(first), "the prior alone divides their variance")
        for coarse, fine in combinations(self.groups, 2):
            what = f"Levels of {fine.column} in more than one {coarse.column}"
            why = "each is one group; if labels are only reused, declare that with nested="
            summary.note(what, np.sum(~fine.holds_constant(coarse.index)), why)
        x = self.covariates
        member = self.arm[:, None] == np.arange(len(self.names))
        member = member - member.mean(axis=0)
        weights = np.linalg.lstsq(x.T @ x, x.T @ member)[0]
        for z in np.flatnonzero(np.var(member - x @ weights, axis=0) < 1e-6 * member.var(axis=0)):
            column = self.design.sources[np.abs(weights[:, z]).argmax()]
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

    def credit(self, response: np.ndarray) -> np.ndarray:
        """Return each response as a share of its item's steps."""
        return response / self.top[self.item]
