"""The groups beside the total score: cut scores, whom they misplace, and each group's profile."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from bayes_edu.checks.result import CheckResult
from bayes_edu.models.latent_block import plots
from bayes_edu.models.latent_block.analyses.ability import Profiles
from bayes_edu.models.latent_block.data.design import Design

_LEAST_GAP, _LEAST_Z = 0.05, 3.0  # for a group to count as strong or weak on some items
_MOST_NAMED = 3  # item groups, for one student group's strengths or weaknesses
_BANDS = 0.7  # groups are bands if cut scores give this share of the students their own
_LARGE_RATIO, _FEW_STUDENTS = 2.0, 50


def cut_scores(total: np.ndarray, group: np.ndarray) -> pd.Series:
    """Return each group's lowest total, under the cuts that give most students their own group.

    Groups keep their order, and one that wins no range of totals is left out.
    """
    values, level = np.unique(total, return_inverse=True)
    counts = np.zeros((group.max() + 1, values.size + 1))
    np.add.at(counts, (group, level + 1), 1)
    below = counts.cumsum(axis=1)
    # best[v] is the most that the groups so far can place rightly among the v lowest totals.
    best, gains = below[0], []
    for own in below[1:]:
        gains.append(best - own)
        best = np.maximum.accumulate(gains[-1]) + own
    starts = [values.size]
    for gain in reversed(gains):
        starts.append(int(gain[: starts[-1] + 1].argmax()))
    edges = np.array([0, *reversed(starts)])
    used = np.flatnonzero(np.diff(edges))
    return pd.Series(values[edges[used]], pd.Index(used, name="student_group"), name="cut_score")


def _numbers(values: list[int]) -> str:
    *first, last = values
    return f"{', '.join(map(str, first))} and {last}" if first else str(last)


@dataclass(frozen=True)
class Placement:
    """Each student's and item's likeliest group, and what one ability scale makes of them."""

    design: Design
    students: np.ndarray
    items: np.ndarray
    profiles: Profiles

    @cached_property
    def cuts(self) -> pd.Series:
        """The lowest total score of each group that has a range of them."""
        scored = self.design.per_student > 0
        return cut_scores(self.profiles.total[scored], self.students[scored])

    @cached_property
    def by_total(self) -> pd.DataFrame:
        """Each student's total score, the group that it gives, and whether that is another."""
        total = self.profiles.total
        place = np.searchsorted(self.cuts.to_numpy(), total, side="right") - 1
        group = pd.Series(self.cuts.index[place], dtype="Int64").mask(np.isnan(total))
        columns = {"answered": self.design.per_student, "total": total, "group_by_total": group}
        table = pd.DataFrame(columns | {"differs": (group != self.students).fillna(False)})
        index = pd.Index(self.design.students, name="student")
        return table.astype({"differs": bool}).set_axis(index)

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """Each block's share of the marks, less that of all students with the same totals."""
        design, residual = self.design, self.profiles.residual
        rows, columns = (np.eye(group.max() + 1)[group] for group in (self.students, self.items))
        excess, squares, marks = (
            rows.T @ (design.by_student(values) @ columns)
            for values in (residual, residual**2, design.full_marks[design.item])
        )
        gap = excess / np.where(marks, marks, np.nan)
        clear = (np.abs(gap) >= _LEAST_GAP) & (excess**2 > _LEAST_Z**2 * squares)
        names = ["student_group", "item_group"]
        index = pd.MultiIndex.from_product(map(range, gap.shape), names=names)
        table = pd.DataFrame({"gap": gap.ravel(), "clear": clear.ravel()}, index).dropna()
        # Groups were chosen to differ, so without profiles a gap is only that choice.
        return table.assign(clear=table["clear"] & self.profiles.found)

    def _standing(self, group: int, sign: int) -> str:
        """Name the item groups on which a student group is clearly strongest, or weakest."""
        clear = self.gaps[self.gaps["clear"]]["gap"] * sign
        own = clear[(clear > 0) & (clear.index.get_level_values(0) == group)].nlargest(_MOST_NAMED)
        return _numbers(sorted(own.index.get_level_values(1))) if len(own) else ""

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each group that holds students."""
        groups = self.by_total.groupby(pd.Index(self.students, name="student_group"))
        table = pd.DataFrame({"students": groups.size(), "mean_total": groups["total"].mean()})
        table = table.assign(cut_score=self.cuts, placed_otherwise=groups["differs"].sum())
        for name, sign in (("strong_on", 1), ("weak_on", -1)) if self.profiles.found else ():
            table[name] = [self._standing(group, sign) for group in table.index]
        return table

    def sentences(self) -> list[str]:
        """Return the verdict, and then what follows from it."""
        return self._with_profiles() if self.profiles.found else self._on_one_scale()

    def _with_profiles(self) -> list[str]:
        verdict = (
            "Students differ in what they are good at, and not only in overall ability: the "
            f"balance between two sets of items varies {self.profiles.ratio:.1f} times as much as "
            "one ability scale allows."
        )
        described = [
            f"group {row.Index} is "
            + " and ".join(
                f"{word} on item group{'s' * (' ' in items)} {items}"
                for word, items in (("strong", row.strong_on), ("weak", row.weak_on))
                if items
            )
            for row in self.table.itertuples()
            if row.strong_on or row.weak_on
        ]
        if not described:
            return [
                verdict,
                "These groups do not follow that difference. fit.beyond_ability().details"
                "['contrast'] shows the two sets of items.",
            ]
        others = self.table["placed_otherwise"]
        text = f"Beside students with the same total, {'; '.join(described)}."
        if others.any():
            text += (
                f" Even with the best cut scores, the total score would misplace {others.sum():,} "
                f"of {len(self.students):,} students, {others.max():,} of them from group "
                f"{others.idxmax()}; fit.placements() marks them."
            )
        return [verdict, text]

    def _on_one_scale(self) -> list[str]:
        same = 1 - self.by_total["differs"].sum() / self.by_total["total"].count()
        verdict = "There is no sign that students differ in profile beyond one ability scale"
        if len(self.table) == 1:
            verdict += ", and they form one group."
        elif same >= _BANDS:
            verdict += (
                ": the groups are bands of that scale, and the total score places students as well."
            )
            lost = self.table.query("2 * placed_otherwise > students").index.tolist()
            if lost:
                verdict += (
                    f" It cannot pick out group{'s' * (len(lost) > 1)} {_numbers(lost)}, though, "
                    "which only some of the items set apart."
                )
        else:
            options = np.unique(self.design.points).size < self.design.categories
            why = "also follow the wrong options chosen" if options else "weigh items unequally"
            verdict += (
                ", so the total score serves to place them by level. The groups are not its bands: "
                f"they {why}."
            )
        at_most = self.profiles.ratio + 2 * self.profiles.error
        if self.by_total["total"].count() < _FEW_STUDENTS or at_most > _LARGE_RATIO:
            verdict += " With so few answers, even a large difference could be missed."
        if len(self.cuts) < 2:
            return [verdict]
        cuts = ", ".join(f"{x:g} for group {group}" for group, x in self.cuts.iloc[1:].items())
        text = (
            f"Out of {self.design.full_marks.sum():g}, the cut scores (lowest totals) are {cuts}. "
            f"They give {same:.0%} of students the same group."
        )
        if len(self.design.item) < np.prod(self.design.shape):
            text += " Totals include the marks expected on items not taken."
        return [verdict, text]

    def result(self) -> CheckResult:
        """Gather the verdict and its tables. See ``fit.beyond_ability``."""
        profiles, differs = self.profiles, self.by_total["differs"]
        weights = {"weight": profiles.contrast, "group": self.items}
        contrast = pd.DataFrame(weights, pd.Index(self.design.items, name="item"))
        details = {
            "test": pd.Series({name: getattr(profiles, name) for name in ("ratio", "error", "z")}),
            "cut_scores": self.cuts.copy(),
            "gaps": self.gaps.copy(),
            "contrast": contrast.sort_values("weight"),
            "misplaced": self.by_total.assign(group=self.students)[differs].drop(columns="differs"),
        }
        plot = partial(plots.gap_plot, self.gaps)
        verdict = " ".join(self.sentences())
        return CheckResult(
            "Beyond one ability scale", verdict, self.table.copy(), plot, profiles.found, details
        )
