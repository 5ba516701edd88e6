"""The groupings of the rows, and how sampling weights are shared among their levels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayes_edu.data.labels import encode
from bayes_edu.data.table import Table
from bayes_edu.models.elastic_net.data.cleaning import labels_of
from bayes_edu.models.elastic_net.data.roles import groups_of
from bayes_edu.surveys.design import SurveyDesign


def _positions(
    labels: pd.Series, student: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Encode labels. A student without one follows the others, in a group of their own."""
    index, known = encode(labels.dropna())
    positions, alone = np.empty(len(labels), np.int64), order[labels.isna().to_numpy()[order]]
    positions[labels.notna()] = index
    positions[alone] = len(known) + pd.factorize(student[alone])[0]
    return positions, known


def _parents(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """Return a level of ``outer`` in which each level of ``inner`` occurs."""
    parents = np.zeros(inner.max() + 1, np.int64)
    parents[inner] = outer
    return parents


@dataclass(frozen=True)
class Powers:
    """Sampling weights as a power on each level's likelihood, given the levels above it.

    A row's three powers multiply to its power in a model without groups. Within a group they sum
    to the effective number of its members, so that the spread of the weights is not mistaken for
    that of the groups (Pfeffermann et al. 1998).
    """

    rows: np.ndarray
    units: np.ndarray
    clusters: np.ndarray


@dataclass(frozen=True)
class Groups:
    """The groupings with intercepts of their own.

    Attributes
    ----------
    columns, labels
        Each grouping's column and sorted labels. Groups of one student without a label follow.
    index
        (grouping, row): each row's level.
    inner, outer
        The finest grouping, whose levels are *units*, and one that it lies within, whose levels
        are *clusters*. They are the same if there is none. Any others are *crossed*.
    """

    columns: list[Any]
    labels: list[np.ndarray]
    index: np.ndarray
    inner: int
    outer: int

    @classmethod
    def of(
        cls, table: Table, roles: Mapping[str, Any], student: np.ndarray, order: np.ndarray
    ) -> Self:
        """Read the groupings. ``order`` numbers the students without a label."""
        columns = groups_of(roles)
        found = [_positions(labels_of(table, c, roles), student, order) for c in columns]
        index = np.array([positions for positions, _ in found], np.int64).reshape(-1, len(table))
        inner, *others = np.argsort(-index.max(axis=1), kind="stable").tolist() or [0]
        around = (
            k for k in others if (_parents(index[inner], index[k])[index[inner]] == index[k]).all()
        )
        return cls(columns, [labels for _, labels in found], index, inner, next(around, inner))

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def sizes(self) -> np.ndarray:
        """The number of levels of each grouping."""
        return self.index.max(axis=1) + 1

    @property
    def starts(self) -> np.ndarray:
        """Where each grouping's levels start among those of all, and then the end."""
        return np.cumsum([0, *self.sizes])

    @property
    def crossed(self) -> list[int]:
        """The groupings that are neither inner nor outer."""
        return [k for k in range(len(self)) if k not in (self.inner, self.outer)]

    @property
    def cluster_of_unit(self) -> np.ndarray:
        """The outer level of each inner one."""
        return _parents(self.index[self.inner], self.index[self.outer])

    @property
    def names(self) -> Any:
        """A name for every level of every grouping."""
        if len(self) == 1 and len(self.labels[0]) == self.sizes[0]:
            return self.labels[0]
        return [
            f"{column}: {label}"
            for column, labels, size in zip(self.columns, self.labels, self.sizes, strict=True)
            for label in [*labels, *(f"(none {k + 1})" for k in range(size - len(labels)))]
        ]

    def powers(self, survey: SurveyDesign, outcome: np.ndarray) -> Powers:
        """Share each row's power in the likelihood among the levels."""
        rows = survey.likelihood
        if not len(self):
            return Powers(rows, np.empty(0), np.empty(0))
        unit, cluster = self.index[self.inner], self.cluster_of_unit
        of_student = np.bincount(survey.student, rows)[survey.student]
        totals = np.bincount(unit, rows)
        units = np.bincount(unit, rows * of_student) / totals
        # Weights that depend on the outcome change the noise in a group's mean by this factor.
        squares = rows * (outcome - (np.bincount(unit, rows * outcome) / totals)[unit]) ** 2
        factor = np.average(of_student / units[unit], weights=squares) if squares.any() else 1.0
        units = _rounded(units * factor)
        clusters = _rounded(np.bincount(cluster, units**2) / np.bincount(cluster, units))
        return Powers(rows / units[unit], units / clusters[cluster], clusters)


def _rounded(values: np.ndarray) -> np.ndarray:
    """Round, so that the result is the same in any order of summation, and 1 is exactly 1."""
    return np.where(np.abs(values - 1) < 1e-6, 1.0, values.astype(np.float32))


def sampling(
    frame: pd.DataFrame, roles: Mapping[str, Any], order: np.ndarray
) -> tuple[SurveyDesign, Groups]:
    """Return the design and the groups of cleaned rows."""
    table, student = Table(frame, "data"), np.arange(len(frame))
    if roles["student"] is not None:
        student = encode(labels_of(table, roles["student"], roles))[0]
    groups = Groups.of(table, roles, student, order)
    cluster = groups.index[groups.outer] if len(groups) else student
    if roles["cluster"] is not None:
        cluster = _positions(labels_of(table, roles["cluster"], roles), student, order)[0]
    if (_parents(student, cluster)[student] != cluster).any():  # those that share a student merge
        members = sparse.csr_array((np.ones(len(frame)), (student, cluster)))
        cluster = connected_components(members.T @ members)[1][cluster]
    survey = SurveyDesign.of(frame, roles["weights"], replicates=roles["replicates"])
    return replace(survey, student=student, cluster=cluster), groups


def cells(terms: np.ndarray, groups: Groups) -> np.ndarray:
    """Split the groups into a few cells, such as classes, within which many terms are constant.

    Teachers' answers part the classes a few at a time. A term that splits most groups at once is
    taken to describe students.
    """
    if not len(groups):
        return np.zeros(len(terms), np.int64)
    cell = np.unique(groups.index, axis=1, return_inverse=True)[1].ravel()
    most, at_once = min(3 * (cell.max() + 1), len(cell) // 4), (cell.max() + 1) / 3
    varies = np.mean(terms != terms[np.unique(cell, return_index=True)[1][cell]], axis=0)
    for term in np.argsort(varies, kind="stable"):
        if varies[term]:
            finer = pd.factorize(cell * len(cell) + pd.factorize(terms[:, term])[0])[0]
            if finer.max() < min(most, cell.max() + at_once):
                cell = finer
    return cell
