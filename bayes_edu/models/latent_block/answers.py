"""Read a wide or long table of right and wrong answers as a list of observed cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_edu.data.labels import as_labels, encode
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, listing, whole_number
from bayes_edu.kernels.compile import kernel
from bayes_edu.models.latent_block.state import Cells, Data

MAX_CELLS = 30_000_000
_MONITORED_CELLS = 200


@kernel
def _totals(
    student: np.ndarray, item: np.ndarray, answer: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    by_student, by_item = np.zeros(shape[0], np.int64), np.zeros(shape[1], np.int64)
    for cell in range(answer.size):
        by_student[student[cell]] += answer[cell]
        by_item[item[cell]] += answer[cell]
    return by_student, by_item


class _Layout(NamedTuple):
    """Where each student's and item's cells start, and the cells and their students by item."""

    student_start: np.ndarray
    item_start: np.ndarray
    by_item: np.ndarray
    item_students: np.ndarray
    monitored: np.ndarray


@dataclass(frozen=True)
class Design:
    """Who answered what: each cell's student and item, in order of student and then item."""

    students: np.ndarray
    items: np.ndarray
    student: np.ndarray
    item: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of students and of items."""
        return len(self.students), len(self.items)

    @cached_property
    def _layout(self) -> _Layout:
        by_item = np.argsort(
            self.item.astype(np.min_scalar_type(len(self.items))), kind="stable"
        ).astype(np.uint32)
        student_start, item_start = (
            np.concatenate([[0], np.bincount(index, minlength=units).cumsum()])
            for index, units in zip((self.student, self.item), self.shape, strict=True)
        )
        cells = len(self.item)
        chosen = np.random.default_rng(0).choice(cells, min(cells, _MONITORED_CELLS), replace=False)
        monitored = np.column_stack([self.student[chosen], self.item[chosen]])
        return _Layout(student_start, item_start, by_item, self.student[by_item], monitored)

    def data(self, answer: np.ndarray) -> Data:
        """Arrange these answers for the kernels."""
        student_start, item_start, by_item, students, monitored = self._layout
        answer = np.array(answer != 0, np.int8)
        return Data(
            Cells(student_start, self.item.view(np.uint32), answer),
            Cells(item_start, students.view(np.uint32), answer[by_item]),
            monitored,
        )

    def indicators(self, answer: np.ndarray) -> sparse.csr_array:
        """Return one row for each student, with a 1 in column ``2 * item + answer``."""
        columns, start = 2 * self.item + answer, self._layout.student_start.astype(np.int32)
        shape = (len(self.students), 2 * len(self.items))
        return sparse.csr_array((np.ones(len(answer), np.float32), columns, start), shape)

    @property
    def per_student(self) -> np.ndarray:
        """Each student's number of answers."""
        return np.diff(self._layout.student_start)

    def means(self, answer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each student's share of right answers (NaN without any), and each item's."""
        by_student, by_item = _totals(self.student, self.item, answer, self.shape)
        answered = np.where(self.per_student, self.per_student, np.nan)
        return by_student / answered, by_item / np.diff(self._layout.item_start)

    def dense(self, values: np.ndarray) -> np.ndarray:
        """Return the values as a full matrix, with NaN where nothing was asked."""
        matrix = np.full(self.shape, np.nan, np.float32)
        matrix[self.student, self.item] = values
        return matrix

    def of_students(self, rows: np.ndarray) -> tuple["Design", np.ndarray]:
        """Keep the students at these sorted positions; also return the mask of their cells."""
        place = np.full(len(self.students), -1, np.int32)
        place[rows] = np.arange(len(rows))
        kept = place[self.student] >= 0
        student = place[self.student[kept]]
        return Design(self.students[rows], self.items, student, self.item[kept]), kept


@dataclass(frozen=True)
class Sheet:
    """A table's observed answers, each row's student, and any labels for wrong and right."""

    design: Design
    answer: np.ndarray
    rows: np.ndarray
    coding: tuple[Any, Any] | None


def read_answers(
    table: Table,
    options: Mapping[str, Any],
    coding: tuple[Any, Any] | None = None,
    by_row: bool = False,
) -> Sheet:
    """Read either layout.

    ``coding`` holds the labels for wrong and right, if already known. With ``by_row``, each row
    of a wide table is one student, whatever its ID.
    """
    if options["item"] is None:
        ids = pd.Series(range(len(table))) if by_row else _wide_ids(table, options["student"])
        columns = [name for name in table.frame.columns if name != options["student"]]
        item, items = _wide_items(table, columns)
    else:
        ids, columns = table.labels(options["student"]), [options["response"]]
        item, items = encode(table.labels(options["item"]))
    whole_number("The number of cells in the table", len(table) * len(columns), 1, MAX_CELLS)
    rows, students = encode(ids)
    if options["positive"] is None:
        values = _binary(table, columns, suggest_id=options["student"] is None and not by_row)
    else:
        values, coding = _labelled(table, columns, options["positive"], coding)
    seen = ~np.isnan(values)
    pairs = rows[:, None] * len(items) + (item if options["item"] is None else item[:, None])
    # The answer rides in the last bit, so one sort orders the cells and pairs up repeats.
    keys = 2 * pairs[seen] + values[seen].astype(np.int8)
    keys.sort()
    repeated = np.flatnonzero(np.diff(keys >> 1) == 0)
    if (clashes := repeated[keys[repeated] != keys[repeated + 1]]).size:
        who, what = divmod(keys[clashes[0]] >> 1, len(items))
        raise DataError(
            f"Student {listing([students[who]])} has both a right and a wrong answer to item "
            f"{listing([items[what]])} ({clashes.size:,} such pairs in all). Keep one attempt."
        )
    table.summary.note("Repeated answers dropped", repeated.size, "same student, item and answer")
    keys = np.delete(keys, repeated)
    student, item = (index.astype(np.int32) for index in np.divmod(keys >> 1, len(items)))
    return Sheet(Design(students, items, student, item), (keys & 1).astype(np.int8), rows, coding)


def _wide_ids(table: Table, student: Any) -> pd.Series:
    if student is not None:
        return table.labels(student)
    index = table.frame.index
    if index.nlevels > 1:
        raise DataError(f"{table.name} has several index levels; name the ID with student=.")
    if index.name is None and index.dtype.kind in "iu" and not index.is_unique:
        why = "the index repeats and has no name, so each row counts as one student"
        table.summary.note("Rows numbered from 0", len(index), why)
        return pd.Series(np.arange(len(index)))
    name = "index" if index.name is None else index.name
    return Table(pd.DataFrame({name: index}), table.name).labels(name)


def _wide_items(table: Table, columns: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    if not columns:
        raise DataError(f"{table.name} has no item columns.")
    names = as_labels(pd.Series(columns, name="the header", dtype=object))
    if names.hasnans:
        raise DataError(f"Column number {names.isna().argmax() + 1} of {table.name} has no name.")
    if names.duplicated().any():
        repeated = listing(names[names.duplicated()].unique())
        raise DataError(f"{table.name} has more than one column called {repeated}.")
    return encode(names)


def _binary(table: Table, columns: list[Any], suggest_id: bool) -> np.ndarray:
    values = np.empty((len(table), len(columns)), np.float32)
    for place, name in enumerate(columns):
        column = table.column(name)
        if column.dtype.kind in "fiub":
            numbers = column.to_numpy(float, na_value=np.nan)
            if ((numbers == 0) | (numbers == 1) | np.isnan(numbers)).all():
                values[:, place] = numbers
                continue
        try:
            values[:, place] = table.binary(name, missing=True)
        except DataError as error:
            if not suggest_id or column.astype("str").nunique() <= 3:
                raise
            raise DataError(
                f"{error} If it holds IDs, pass student={name!r}; for a table with one row for "
                "each answer, pass item= and response= too."
            ) from None
    return values


def _labelled(
    table: Table, columns: list[Any], positive: Any, coding: tuple[Any, Any] | None
) -> tuple[np.ndarray, tuple[Any, Any]]:
    """Read all columns as one, since a single item or student may show only one of the labels."""
    parts = [table.column(name).astype(object).set_axis(table.frame.index) for name in columns]
    stacked = pd.concat(parts)
    cells = len(stacked)
    if coding is not None:
        # Outnumbering the new answers makes any third label the one that is refused.
        stacked = pd.concat([stacked, pd.Series(list(coding) * (cells + 1), dtype=object)])
    name = columns[0] if len(columns) == 1 else f"{columns[0]} to {columns[-1]}"
    values = Table(stacked.to_frame(name), table.name).binary(name, positive, True).to_numpy()
    wrong = stacked[values == 0]
    if wrong.empty:
        raise DataError(f"Every answer in {table.name} is {positive!r}.")
    table.summary.note("Answers recoded", np.nansum(values[:cells]), f"{positive!r} is right")
    matrix = values[:cells].reshape(len(columns), -1).T.astype(np.float32)
    return matrix, (min(map(str, wrong.unique())), str(positive))


def as_table(
    design: Design, answer: np.ndarray, options: Mapping[str, Any], coding: tuple[Any, Any] | None
) -> pd.DataFrame:
    """Write answers back in the layout and coding that ``options`` describe."""
    if options["item"] is None:
        index = pd.Index(design.students, name=options["student"])
        table = pd.DataFrame(design.dense(answer), index, design.items, copy=False)
        columns = list(design.items)
    else:
        # A student without answers keeps one empty row.
        silent = np.flatnonzero(design.per_student == 0)
        student, item = np.append(design.student, silent), np.pad(design.item, (0, silent.size))
        table = pd.DataFrame(
            {
                options["student"]: pd.Index(design.students).take(student),
                options["item"]: pd.Index(design.items).take(item),
                options["response"]: np.append(answer, np.full(silent.size, np.nan)),
            }
        )
        columns = [options["response"]]
    for name in columns if coding else ():
        table[name] = table[name].map(dict(enumerate(coding or ()))).astype("str")
    return table
