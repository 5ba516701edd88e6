"""Read a wide or long table of answers as a list of observed cells, and write one back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from bayes_edu.data.labels import as_labels, encode
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, listing
from bayes_edu.models.latent_block.data.design import Design

MAX_CELLS = 30_000_000
_MOST_CHOICES = 1000  # different answers to one item
ID_ADVICE = (
    "If it holds IDs, pass student={!r}; for a table with one row for each answer, pass item= and "
    "response= too."
)


def plain(label: Any) -> float | str:
    """Return the form in which answers are matched: 3 is "3.0", and "b" is "B"."""
    text = str(label).strip().casefold()
    try:
        number = float({"true": 1, "false": 0}.get(text, text))
    except ValueError:
        return text
    return text if np.isnan(number) else number


def shown(label: Any) -> Any:
    """Return a label as a plain value, and a whole number without its decimal point."""
    label = label.item() if isinstance(label, np.generic) else label
    return int(label) if isinstance(label, float) and label.is_integer() else label


@dataclass(frozen=True)
class Sheet:
    """A table's answers, as they were written.

    Attributes
    ----------
    choices
        A row for each different answer to each item: its ``item``, ``label`` and ``count``, and
        the ``plain`` form of the label.
    choice
        The row of ``choices`` in each row and each of the ``columns`` of the table; -1 if empty.
    rows
        The student of each row of the table.
    """

    table: Table
    columns: list[Any]
    students: np.ndarray
    items: np.ndarray
    rows: np.ndarray
    choices: pd.DataFrame
    choice: np.ndarray

    @cached_property
    def counts(self) -> pd.Series:
        """How often each plain label was given, commonest first."""
        counts = self.choices.groupby("plain", sort=False)["count"].sum()
        return counts.iloc[np.lexsort((counts.index.astype(str), -counts))]

    def label_of(self, answer: Any) -> Any:
        """Return the table's own spelling of a plain label."""
        return min(self.choices["label"][self.choices["plain"] == answer], key=str)

    def first_column(self, bad: Any) -> tuple[Any, np.ndarray]:
        """Return the first column that holds any of these choices, and the rows where it does."""
        cells = np.append(bad, False)[self.choice]
        place = cells.any(axis=0).argmax()
        return self.columns[place], cells[:, place]

    def refuse(self, bad: Any, expected: str) -> None:
        """If any of the choices is ``bad``, name its column, its label and its first rows."""
        if np.any(bad):
            self.table.refuse(*self.first_column(bad), expected)

    def cells(self, category: np.ndarray, points: np.ndarray) -> tuple[Design, np.ndarray]:
        """Return the design and each cell's choice, given each choice's category."""
        item, seen = self.choices["item"].to_numpy(), self.choice >= 0
        # Choices are in order of item, so one sort orders the cells and pairs up repeats.
        keys = (self.rows[:, None] * len(item) + self.choice)[seen]
        keys.sort()
        student, choice = (x.astype(np.int32) for x in np.divmod(keys, max(len(item), 1)))
        del keys
        asked = item.astype(np.int32)[choice]
        repeated = np.flatnonzero((np.diff(student) == 0) & (np.diff(asked) == 0))
        clashes = repeated[category[choice[repeated]] != category[choice[repeated + 1]]]
        if clashes.size:
            self._refuse_clash(student[clashes[0]], choice[clashes[0] :][:2], clashes.size)
        why = "same student, item and answer"
        self.table.summary.note("Repeated answers dropped", repeated.size, why)
        student, asked, choice = (np.delete(x, repeated) for x in (student, asked, choice))
        full_marks = np.full(len(self.items), points[points > 0].min())
        np.maximum.at(full_marks, item, points[category])
        return Design(self.students, self.items, student, asked, points, full_marks), choice

    def _refuse_clash(self, student: int, pair: np.ndarray, count: int) -> NoReturn:
        (first, second), item = self.choices["label"][pair], self.choices["item"][pair[0]]
        raise DataError(
            f"Student {listing([self.students[student]])} has both {first!r} and {second!r} for "
            f"item {listing([self.items[item]])} ({count:,} such pairs in all). Keep one attempt "
            "or, if the same IDs recur in different classes, give each student an ID of their own."
        )


def read_sheet(table: Table, options: Mapping[str, Any], by_row: bool = False) -> Sheet:
    """Read either layout. With ``by_row``, each row of a wide table is a student of its own."""
    if wide := options["item"] is None:
        ids = pd.Series(range(len(table))) if by_row else _wide_ids(table, options["student"])
        columns = [name for name in table.frame.columns if name != options["student"]]
        item, items = _wide_items(table, columns)
    else:
        ids, columns = table.labels(options["student"]), [options["response"]]
        item, items = encode(table.labels(options["item"]))
    rows, students = encode(ids)
    if wide:
        table.summary.note("Rows merged", len(rows) - len(students), "they repeat a student's ID")
    # Release 0.1.2 took long tables of any size, and its saved fits must open.
    if wide or options["response"] not in table.checked:
        _refuse_too_many_cells(table, len(students), len(items), len(columns))
    declared = any(options[name] is not None for name in ("positive", "key", "scale"))
    table = table.trusting(columns if declared else [])
    choice = np.empty((len(table), len(columns)), np.int32, order="F")
    parts: list[tuple[int, Any, int]] = []
    for place in np.argsort(item) if wide else [0]:
        codes, labels = _distinct(table, columns[place], declared, 1 if wide else len(items))
        owners = np.full(len(labels), item[place])
        if not wide:
            pairs, codes[codes >= 0] = np.unique(
                (item * len(labels) + codes)[codes >= 0], return_inverse=True
            )
            owners, labels = pairs // len(labels), [labels[x] for x in pairs % len(labels)]
        choice[:, place] = np.where(codes < 0, -1, codes + len(parts))
        parts += zip(owners, labels, np.bincount(codes + 1)[1:], strict=True)
    choices = pd.DataFrame(parts, columns=["item", "label", "count"], dtype=object)
    choices = choices.astype({"item": int, "count": int})
    choices["plain"] = pd.Series([plain(label) for label in choices["label"]], dtype=object)
    return Sheet(table, columns, students, items, rows, choices, choice)


def _refuse_too_many_cells(table: Table, students: int, items: int, columns: int) -> None:
    if (cells := max(students * items, len(table) * columns)) > MAX_CELLS:
        raise DataError(
            f"The number of cells in {table.name} is {cells:,}, for {students:,} students and "
            f"{items:,} items, and the limit is {MAX_CELLS:,} in either layout. Fit a sample of "
            "the students, and place the others with fit.predict, some at a time."
        )


def _distinct(
    table: Table, column: Any, declared: bool, items: int
) -> tuple[np.ndarray, list[Any]]:
    """Return each row's place among a column's different answers, or -1, and those answers."""
    values = table.values(column)
    if values.dtype == "category" and len(values.cat.categories) == 2 and not declared:
        values = table.binary(column, missing=True)
    codes, labels = pd.factorize(values)
    if len(labels) > _MOST_CHOICES * items:
        raise DataError(
            f"Column {column!r} of {table.name} holds {len(labels):,} different values, so it "
            f"cannot hold answers. {ID_ADVICE.format(column)}"
        )
    return codes, [shown(label) for label in labels]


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


def as_table(
    design: Design, labels: np.ndarray, label: np.ndarray, options: Mapping[str, Any]
) -> pd.DataFrame:
    """Write each cell's place among the ``labels`` in the layout that ``options`` describe."""
    text = any(isinstance(x, str) for x in labels)
    # The last label, at place -1, is that of an empty cell.
    values = np.array([*(map(str, labels) if text else labels), np.nan], object if text else float)
    if not text and np.array_equal(small := values.astype(np.float32), values, equal_nan=True):
        values = small
    if options["item"] is None:
        cells = np.full(design.shape, np.nan, values.dtype)
        cells[design.student, design.item] = values[label]
        index = pd.Index(design.students, name=options["student"])
        return pd.DataFrame(cells, index, design.items, "str" if text else None, copy=False)
    # A student without answers keeps one empty row.
    silent = np.flatnonzero(design.per_student == 0)
    student, item = np.append(design.student, silent), np.pad(design.item, (0, silent.size))
    label = np.pad(label, (0, silent.size), constant_values=-1)
    return pd.DataFrame(
        {
            options["student"]: pd.Index(design.students).take(student),
            options["item"]: pd.Index(design.items).take(item),
            options["response"]: pd.Series(values[label], dtype="str" if text else None),
        }
    )
