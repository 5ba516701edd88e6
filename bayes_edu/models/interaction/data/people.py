"""The students, the teachers or the groups of a data set."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bayes_edu.data.design import Design, read_predictors
from bayes_edu.data.labels import encode
from bayes_edu.data.nesting import Nesting
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, listing


@dataclass(frozen=True)
class People:
    """One side of the data, or the levels of a grouping.

    Attributes
    ----------
    index
        Each score's person, as a position in ``labels``.
    design, variables
        The outside variables' transform, and their standardized values as (person, variable).
    known
        Which of those values were given; the rest are 0.
    """

    role: str
    column: Any
    labels: np.ndarray
    index: np.ndarray
    counts: np.ndarray
    design: Design
    variables: np.ndarray
    known: np.ndarray

    @classmethod
    def of(cls, role: str, ids: pd.Series, outside: pd.DataFrame, summary: DataSummary) -> Self:
        """Index the people in ``ids``; ``outside`` has their variables in each score's row."""
        index, labels = encode(ids)
        if labels.size < 2:
            raise DataError(
                f"Column {ids.name!r} holds only one {role}, so nothing can be learnt about how "
                f"{role}s differ."
            )
        by_person = outside.groupby(index, observed=True)
        if varying := [name for name, count in by_person.nunique().max().items() if count > 1]:
            raise DataError(f"A {role} has more than one value of {listing(varying)}.")
        values = by_person.first().reindex(range(labels.size))
        design = Design.learn(values, summary, flag_gaps=False)
        summary.count(f"{role.capitalize()}s", labels.size)
        known = values[design.sources].notna().to_numpy(bool)
        return cls(
            role, ids.name, labels, index, np.bincount(index), design, design.matrix(values), known
        )

    def __len__(self) -> int:
        return self.labels.size

    def means(self, values: np.ndarray) -> np.ndarray:
        """Average a value of each score by person."""
        return np.bincount(self.index, values) / self.counts


def components(students: People, teachers: People) -> tuple[int, np.ndarray]:
    """Return the number of connected parts, and the part of each student and then each teacher."""
    size = len(students) + len(teachers)
    edges = (np.ones(students.index.size), (students.index, len(students) + teachers.index))
    return connected_components(coo_array(edges, (size, size)), directed=False)


def outside_variables(
    frame: Any, people: People, nesting: Nesting, categorical: list[Any]
) -> pd.DataFrame:
    """Look up each score's person in a table with one row a person."""
    role, ids = people.role, pd.Series(people.labels[people.index], name=people.column)
    table = Table(frame, f"the {role} table", DataSummary())
    keys = nesting.labels(table, ids.name)
    table.refuse(ids.name, keys.duplicated(), f"each {role} once")
    columns = [column for column in table.frame.columns if column not in nesting.columns]
    values = read_predictors(table, columns, [name for name in categorical if name in columns])
    if not ids.isin(keys).any():
        raise DataError(
            f"No ID in the {role} table matches the scores: it has {listing(keys[:3])}, "
            f"and they have {listing(ids.unique()[:3])}."
        )
    return values.set_index(pd.Index(keys)).reindex(ids.to_numpy()).reset_index(drop=True)
