"""Who answered what, and what each answer is worth."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

SIDES = ("student", "item")


class Layout(NamedTuple):
    """Where each student's and item's cells start, and the cells and their students by item."""

    student_start: np.ndarray
    item_start: np.ndarray
    by_item: np.ndarray
    item_students: np.ndarray


@dataclass(frozen=True)
class Design:
    """Each cell's student and item, in order of student and then item.

    An answer is the number of its category. ``points`` holds each category's worth, and
    ``full_marks`` each item's.
    """

    students: np.ndarray
    items: np.ndarray
    student: np.ndarray
    item: np.ndarray
    points: np.ndarray
    full_marks: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of students and of items."""
        return len(self.students), len(self.items)

    @property
    def categories(self) -> int:
        """The number of categories of answer: 2 for wrong and right."""
        return self.points.size

    @property
    def block_variable(self) -> str:
        """The name of the blocks' parameters, in the graph and among the priors."""
        return "block_probability" if self.categories == 2 else "category_probability"

    @property
    def block_dims(self) -> tuple[str, ...]:
        """The dims of those parameters."""
        return ("student_cluster", "item_cluster", "category")[: min(self.categories, 3)]

    @cached_property
    def layout(self) -> Layout:
        """The cells by student and by item."""
        by_item = np.argsort(
            self.item.astype(np.min_scalar_type(len(self.items))), kind="stable"
        ).astype(np.uint32)
        student_start, item_start = (
            np.concatenate([[0], np.bincount(index, minlength=units).cumsum()])
            for index, units in zip((self.student, self.item), self.shape, strict=True)
        )
        return Layout(student_start, item_start, by_item, self.student[by_item])

    def by_student(self, values: np.ndarray) -> sparse.csr_array:
        """Return the cells' values as a sparse matrix of students by items."""
        start = self.layout.student_start.astype(np.int32)
        return sparse.csr_array((values, self.item, start), self.shape)

    def indicators(self, answer: np.ndarray) -> sparse.csr_array:
        """Return one row for each student, with a 1 in column ``categories * item + answer``."""
        columns = self.categories * self.item + answer
        shape = (len(self.students), self.categories * len(self.items))
        start = self.layout.student_start.astype(np.int32)
        return sparse.csr_array((np.ones(len(answer), np.float32), columns, start), shape)

    @property
    def per_student(self) -> np.ndarray:
        """Each student's number of answers."""
        return np.diff(self.layout.student_start)

    @cached_property
    def _available(self) -> tuple[np.ndarray, np.ndarray]:
        by_student = np.bincount(self.student, self.full_marks[self.item], len(self.students))
        by_item = self.full_marks * np.diff(self.layout.item_start)
        return np.where(by_student, by_student, np.nan), np.where(by_item, by_item, np.nan)

    def means(self, answer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each student's share of the marks (NaN without any answer), and each item's."""
        earned = self.by_student(self.points.take(answer))
        students, items = (np.ones(units) for units in self.shape)
        return earned @ items / self._available[0], students @ earned / self._available[1]

    def rest_scores(self, answer: np.ndarray) -> np.ndarray:
        """Return for each cell its student's share of the other items' marks; NaN if none."""
        earned, marks = self.points[answer], self.full_marks[self.item]
        others = self._available[0][self.student] - marks
        rest = np.bincount(self.student, earned)[self.student] - earned
        return rest / np.where(others > 0, others, np.nan)

    def dense(self, values: np.ndarray) -> np.ndarray:
        """Return the values as a full matrix, with NaN where nothing was asked."""
        matrix = np.full(self.shape, np.nan, np.float32)
        matrix[self.student, self.item] = values
        return matrix

    def of_cells(self, kept: np.ndarray) -> "Design":
        """Keep the cells in this mask, and all students and items."""
        return replace(self, student=self.student[kept], item=self.item[kept])

    def of_students(self, rows: np.ndarray) -> tuple["Design", np.ndarray]:
        """Keep the students at these sorted positions; also return the mask of their cells."""
        place = np.full(len(self.students), -1, np.int32)
        place[rows] = np.arange(len(rows))
        kept = place[self.student] >= 0
        cells = {"student": place[self.student[kept]], "item": self.item[kept]}
        return replace(self, students=self.students[rows], **cells), kept

    def scored(self, answer: np.ndarray) -> tuple["Design", np.ndarray]:
        """Merge the categories that are worth the same, such as all the wrong options."""
        points, level = np.unique(self.points, return_inverse=True)
        if points.size == self.categories:
            return self, answer
        return replace(self, points=points), level.astype(np.int8)[answer]


def for_products(matrix: sparse.csr_array) -> Any:
    """Return the matrix in the form that multiplies fastest: dense, unless it is mostly empty."""
    return matrix.toarray() if matrix.nnz > 0.08 * np.prod(matrix.shape) else matrix
