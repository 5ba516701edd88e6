"""All that the model knows of a table of scores, apart from the scores themselves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_edu.data.design import Design
from bayes_edu.data.nesting import Nesting
from bayes_edu.families import Latent
from bayes_edu.models.interaction.data.growth import Growth
from bayes_edu.models.interaction.data.people import People, components
from bayes_edu.models.interaction.data.tiers import MOST_TIERS

#: The column that holds the tiers, when the model found them itself.
TIER = "(tier)"
_MOST_TIMES = 50


class Rows(NamedTuple):
    """Scores to be explained or predicted. A position of -1 is someone new, or a new group."""

    student: np.ndarray
    teacher: np.ndarray
    covariates: np.ndarray  # (row, term)
    groups: np.ndarray  # (row, grouping); with no columns, every group is an average one

    def take(self, rows: Any) -> "Rows":
        """Return some of the rows."""
        return Rows(*(part[rows] for part in self))


@dataclass(frozen=True)
class Gradebook:
    """Who was scored with whom, where and when, and the model's size. Rows are sorted by student.

    Attributes
    ----------
    covariates
        The design's standardized terms, then the curves of growth.
    time
        The column of times, or None.
    stages
        Each score's value of the time, and of the other columns of growth.
    rank, slots
        The number of factors, or None if the data choose it; and the most there can be.
    """

    students: People
    teachers: People
    groups: tuple[People, ...]
    nesting: Nesting
    design: Design
    growth: Growth
    covariates: np.ndarray
    time: Any
    stages: pd.DataFrame
    family: Latent
    rank: int | None
    slots: int
    score_label: str

    @property
    def sides(self) -> tuple[People, People]:
        """The students, then the teachers."""
        return self.students, self.teachers

    @property
    def index(self) -> dict[str, np.ndarray]:
        """Each score's person along each dim by which the noise may differ."""
        return {people.role: people.index for people in self.sides}

    @property
    def binary(self) -> bool:
        """Whether the scores have two levels, and so say nothing of the latent scale's unit.

        The graph leaves that unit to the priors, since the noise then trades variance with the
        factors as freely as for other scores. Results are divided by the latent scores' SD.
        """
        return len(self.family.levels) == 2

    @property
    def noise_name(self) -> str:
        """The graph's name for the noise SD, which is the reported one's if the two are equal."""
        return "noise_scale" if self.binary else "noise_sd"

    @property
    def degrees(self) -> list[float]:
        """The mean number of scores of the student behind a score, and of the teacher."""
        return [np.average(people.counts, weights=people.counts) for people in self.sides]

    @property
    def clear_factor(self) -> float:
        """The scale, in noise SDs, of a factor that these pairs would show clearly.

        It is twice the Kesten-Stigum bound, below which no method tells a factor from noise.
        """
        return float(2 * np.prod(np.subtract(self.degrees, 1)) ** -0.25)

    @property
    def group_starts(self) -> np.ndarray:
        """Where each grouping's levels begin along ``group_level``, and where the last ends."""
        return np.cumsum([0, *map(len, self.groups)])

    @property
    def rows(self) -> Rows:
        """The fitted rows."""
        size = self.students.index.size
        groups = np.array([group.index for group in self.groups], int).reshape(-1, size)
        return Rows(self.students.index, self.teachers.index, self.covariates, groups.T)

    def average_rows(self, students: np.ndarray) -> Rows:
        """Return rows for these students at average covariates, with the teachers left to fill."""
        covariates = np.broadcast_to(0.0, (students.size, self.covariates.shape[1]))
        return Rows(students, 0 * students, covariates, np.empty((students.size, 0), int))

    @property
    def coords(self) -> dict[str, Any]:
        """The labels along each dim of the graph."""
        coords = {
            "observation": np.arange(self.students.index.size),
            "covariate": [*self.design.names, *self.growth.curve_names],
            "slot": np.arange(1, self.slots + 1),
            "term": np.arange(self.slots + 1),
            "grouping": [str(group.column) for group in self.groups],
            "group_level": [f"{group.column} {x}" for group in self.groups for x in group.labels],
            "trend": np.arange(1, self.growth.trends + 1),
            "growth_feature": ["(constant)", *self.growth.names],
        }
        for people in self.sides:
            coords[people.role] = people.labels
            coords[f"{people.role}_regressor"] = ["(constant)", *people.design.names]
        return coords | self.family.coords

    @cached_property
    def settings(self) -> tuple[np.ndarray, pd.DataFrame]:
        """Each score's setting, and the columns that tell the settings apart.

        A setting is a network, with the groups and the times in which teachers stand side by side.
        Only within one do the data compare teachers. A column whose levels mostly hold a single
        teacher, as classes do, leaves nobody to compare and so does not count.
        """
        columns = {group.column: group.labels[group.index] for group in self.groups}
        for column, values in self.stages.items():
            if values.nunique() <= (_MOST_TIMES if column == self.time else MOST_TIERS):
                columns[column] = values
        teacher = pd.Series(self.teachers.index)
        table = pd.DataFrame(
            {
                column: values
                for column, values in columns.items()
                if teacher.groupby(values).transform("nunique").gt(1).mean() > 0.5
            },
            teacher.index,
        )
        network = components(self.students, self.teachers)[1][self.students.index]
        keys = [network, *(values for _, values in table.items())]
        return teacher.groupby(keys, dropna=False).ngroup().to_numpy(), table
