"""Find the table in a grid of text: its header, and the titles, blanks and notes around it."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from bayes_edu.data.cells import MARKERS, tidy
from bayes_edu.data.sheets import FIRST_ROWS, Grid, Row, pick
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, listing, whole_number

_DIGITS = re.compile(r"[-+]?\d[\d.,]*")
_NAME = re.compile(r"([^\W\d]+[-.,'\u2019 ]*){1,6}+")


def find_table(
    grid: Grid, name: str, header: Any, skip: Any, sep: str | None, summary: DataSummary
) -> tuple[dict[str, pa.ChunkedArray], np.ndarray]:
    """Return each column's cells by its name, and the places of their rows in the grid."""

    def without(places: np.ndarray, dropped: Any, why: str) -> np.ndarray:
        left = places[~np.isin(places, dropped)] if len(dropped) else places
        summary.note("Rows of the file skipped", len(places) - len(left), why)
        return left

    blank, total = grid.equal(()), len(grid.widths)
    if len(blank) == total:
        raise DataError(f"{name} is empty.")
    end = total - np.count_nonzero(blank == np.arange(total - len(blank), total))
    body = without(np.arange(end), blank, "they are blank")
    body = without(body, _skipped(skip, body, total), "they are listed in skip=")
    names: Row = ("",) * grid.widths[body].max(initial=0)
    if header is not False and len(body) > 1:
        if header is None:
            top = _header(grid, body[:FIRST_ROWS], name)
        elif (
            top := whole_number("header", int(header is True) or header, 1, total) - 1
        ) not in body:
            raise DataError(f"header={header} names a blank or skipped row. Rows count from 1.")
        (names,) = grid.rows(np.array([top]))
        body = without(body, body[body < top], "they are above the header")[1:]
        body = without(body, grid.equal(names), "they repeat the header")
    elif header is not False:
        body = body[:0]
    if not len(body):
        raise DataError(f"{name} has no rows of data.")
    if skip is None:
        _refuse_subheaders(grid, body, name)
        _refuse_footnotes(grid, body, name)
    return _columns(grid, body, names, name, sep), body


def refuse_rows(grid: Grid, places: Any, name: str, kind: str) -> None:
    """If there are such rows, name them by counting from 1, as spreadsheets do."""
    if numbers := [int(place) + 1 for place in places]:
        raise DataError(
            f"Row {listing(numbers)} of {name} looks like {kind}: "
            f"{listing(grid.rows(np.array(places[:1]))[0])}. Pass skip={numbers} to leave it out, "
            "or skip=[] if every row is data."
        )


def _skipped(skip: Any, kept: np.ndarray, total: int) -> list[int]:
    numbers = list(skip) if isinstance(skip, Iterable) else [] if skip is None else [skip]
    for number in numbers:
        if not (isinstance(number, Integral) and number and -len(kept) <= int(number) <= total):
            raise DataError(
                f"skip takes rows from 1 to {total:,}, or from -1 at the end; got {number!r}."
            )
    return [number - 1 if number > 0 else kept[number] for number in numbers]


def _filled(row: Row) -> set[int]:
    return {j for j, cell in enumerate(row) if cell}


def _header(grid: Grid, places: np.ndarray, name: str) -> int:
    """Return the first row below any one-cell titles, if it is plainly a header."""
    rows = grid.rows(places)
    # The first column may lack a name, as in a table saved with its row labels.
    first, *others = sorted(set().union(*map(_filled, rows)))
    top = next(k for k, row in enumerate(rows) if not others or _filled(row) - {first})
    names, below, number = rows[top], rows[top + 1 :], places[top] + 1
    if _looks_like_data(names, below):
        raise DataError(
            f"Row {number} of {name} looks like data and not like column names: "
            f"{listing(names)}. Pass header={number} if these are the names, header=False "
            "if the file has none, or sep= if it was split at the wrong character."
        )
    width = np.median([len(row) for row in below or rows])
    width = len(names) if width <= len(names) + 1 else width
    used = {j for row in below for j in _filled(row) if j < width}
    if unnamed := sorted(j + 1 for j in used - _filled(names) - {first}):
        full = next((k for k, row in enumerate(rows) if used <= _filled(row)), top)
        raise DataError(
            f"Row {number} of {name} has no name for column {listing(unnamed)}, so it may be a "
            "title. Pass header= with the number of the row that holds the names; "
            f"row {places[full] + 1} has {listing(rows[full])}."
        )
    return places[top]


def _looks_like_data(row: Row, below: list[Row]) -> bool:
    """Tell whether a row has numbers, and cells of the same pattern as those below them."""
    if all(cell.isdecimal() and len(cell) < 5 for cell in row[1:]):
        steps = np.diff(list(map(int, row[1:])))
        if (
            (steps > 0).all()
            and (steps > 1).sum() <= len(steps) / 10
            and (not row[0] or len(row) > 8)
        ):
            return False  # items or years that count up
    patterns = {j: _DIGITS.sub("0", row[j]) for j in _filled(row)}
    return "0" in patterns.values() and all(
        any(_DIGITS.sub("0", other[j]) == pattern for other in below if j < len(other))
        for j, pattern in patterns.items()
    )


def _refuse_subheaders(grid: Grid, body: np.ndarray, name: str) -> None:
    """Refuse the rows of questions or units that survey tools put under the header."""
    rows = grid.rows(body[:FIRST_ROWS])
    cells = {(j, bool(_DIGITS.fullmatch(row[j]))) for row in rows[2:] for j in _filled(row)}
    numeric = {j for j, digits in cells if digits and (j, False) not in cells}

    def is_subheader(row: Row) -> bool:
        # An ID and one word throughout, such as "absent", is a student's row.
        words = [row[j] for j in numeric & _filled(row)]
        varied = len(set(words) - set(MARKERS)) > bool(row[0])
        return varied and len(words) > 1 and not any(map(_DIGITS.fullmatch, words))

    refuse_rows(grid, body[: len(list(takewhile(is_subheader, rows[:2])))], name, "a second header")


def _refuse_footnotes(grid: Grid, body: np.ndarray, name: str) -> None:
    """Refuse lone cells at the end, unless they could be students without answers."""
    places = body[-FIRST_ROWS:]
    rows = grid.rows(places)
    first = {min(min(_filled(row)) for row in rows)}
    if end := next((k for k in range(len(rows), 0, -1) if _filled(rows[k - 1]) != first), 0):
        words = max(len(row[min(first)].split()) for row in rows[:end])
        notes = [
            places[k]
            for k, cell in enumerate(map("".join, rows[end:]), end)
            if places[k] - places[end - 1] > k - end + 1  # set apart
            or (len(cell.split()) > words and not _NAME.fullmatch(cell))
        ]
        refuse_rows(grid, notes, name, "a footnote")


def _columns(
    grid: Grid, body: np.ndarray, names: Row, name: str, sep: str | None
) -> dict[str, pa.ChunkedArray]:
    """Return the body by column, refusing a row whose fields may have shifted."""
    widths, width = grid.widths[body], len(names)
    columns = [pick(column, body) for column in grid.columns]
    odd = widths < max(_filled(names), default=width - 1) + 1
    if widths.max() > width:
        overflows = ~np.isin(body, grid.equal((), start=width))
        odd |= overflows | (widths > max(width, np.median(widths)))
        # R's write.table gives its row names no heading.
        shifted = sep != "," and overflows.any() and (widths == width + 1).all()
        if shifted and len(columns[0].unique()) == len(body):
            counts = columns[0].to_pylist() == list(map(str, range(1, len(body) + 1)))
            names, columns, odd = ("row", *names)[counts:], columns[counts:], odd & False
    if odd.any():
        (row,), number = grid.rows(body[odd][:1]), body[odd][0] + 1
        raise DataError(
            f"Row {number:,} of {name} has {len(row):,} fields where the header has "
            f"{width:,}: {listing(row, 8)}. A field may be lost, or hold the separator without "
            f"quotation marks. Correct the row, or pass skip=[{number}] to leave it out; "
            "header= and sep= name another header row or separator."
        )
    named = [
        (" ".join(title.split()) or f"column {j + 1}", column)
        for j, (title, column) in enumerate(zip(names, columns, strict=False))
        if title or pa.compute.any(pa.compute.not_equal(tidy(column), "")).as_py()
    ]
    if repeated := [title for title, n in Counter(title for title, _ in named).items() if n > 1]:
        raise DataError(
            f"{name} has more than one column called {listing(repeated)}. Rename them, or pass "
            "header= with the number of the row that holds the names (False if none does)."
        )
    return dict(named)
