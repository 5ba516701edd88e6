"""Find the table among rows of text: its header, and the titles and blanks around it."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from numbers import Integral
from typing import Any

import numpy as np

from bayes_edu.data.cells import MARKERS
from bayes_edu.data.limits import check_shape
from bayes_edu.data.sheets import Rows
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, listing, whole_number

_SUMMARY_ROW = re.compile(
    r"((grand|class|overall) )?((sub)?totals?|sum|mean|average|median|overall|gesamt|summe"
    r"|mittelwert|moyenne|promedio|합계|평균|合計|平均)\b[ :]*(\(.*\))?",
    re.IGNORECASE,
)
_DIGITS = re.compile(r"[-+]?\d[\d.,]*")


def find_table(
    rows: Rows, name: str, header: Any, skip: Any, summary: DataSummary
) -> dict[str, np.ndarray]:
    """Return each column's cells by its name. Messages count rows from 1, as spreadsheets do."""
    kept = [place for place, row in enumerate(rows) if any(row)]
    if not kept:
        raise DataError(f"{name} is empty.")
    summary.note("Rows of the file skipped", kept[-1] + 1 - len(kept), "they are blank")
    if skip is not None:
        skipped = _skipped(skip, kept, len(rows))
        summary.note("Rows of the file skipped", len(skipped), "they are listed in skip=")
        kept = [place for place in kept if place not in skipped]

    if header is False:
        names, body = ("",) * max((len(rows[place]) for place in kept), default=0), kept
    else:
        top = _header(rows, kept, name) if header is None else _given_header(header, kept, rows)
        summary.note("Rows of the file skipped", kept.index(top), "they are above the header")
        names, below = rows[top], kept[kept.index(top) + 1 :]
        body = [place for place in below if rows[place] != names]
        summary.note("Rows of the file skipped", len(below) - len(body), "they repeat the header")
    if not body:
        raise DataError(f"{name} has no rows of data.")
    if skip is None:
        _refuse_subheaders(rows, body, name)
        _refuse_summaries(rows, body, name)

    cells = _rectangle(rows, body, names, name)
    columns = [j for j, title in enumerate(names) if title or any(cells[:, j])]
    titles = [" ".join(names[j].split()) or f"column {j + 1}" for j in columns]
    if repeated := [title for title, count in Counter(titles).items() if count > 1]:
        raise DataError(
            f"{name} has more than one column called {listing(repeated)}. Rename them, or pass "
            "header= with the number of the row that holds the names (False if none does)."
        )
    return {title: cells[:, j] for title, j in zip(titles, columns, strict=True)}


def _skipped(skip: Any, kept: list[int], total: int) -> set[int]:
    numbers = list(skip) if isinstance(skip, Iterable) else [skip]
    for number in numbers:
        if not (isinstance(number, Integral) and number and -len(kept) <= int(number) <= total):
            raise DataError(
                f"skip takes rows from 1 to {total:,}, or from -1 at the end; got {number!r}."
            )
    return {number - 1 if number > 0 else kept[number] for number in numbers}


def _given_header(header: Any, kept: list[int], rows: Rows) -> int:
    top = 0 if header is True else whole_number("header", header, most=len(rows)) - 1
    if top not in kept:
        raise DataError(f"header={header} names a blank or skipped row. Rows count from 1.")
    return top


def _filled(row: tuple[str, ...]) -> set[int]:
    return {j for j, cell in enumerate(row) if cell}


def _header(rows: Rows, kept: list[int], name: str) -> int:
    """Return the first row below any one-cell titles, if it is plainly a header."""
    start = kept[:200]
    if len(start) < 2:
        raise DataError(f"{name} has no rows of data.")
    counts = Counter(j for place in start for j in _filled(rows[place]))
    # The first column may lack a name, as in a table saved with its row labels.
    first, *others = sorted(counts)
    top = next(p for p in start if not others or _filled(rows[p]) - {first})
    below = [rows[place] for place in start if place > top]
    if _looks_like_data(rows[top], below):
        raise DataError(
            f"Row {top + 1} of {name} looks like data and not like column names: "
            f"{listing(rows[top])}. Pass header={top + 1} if these are the names, header=False "
            "if the file has none, or sep= if it was split at the wrong character."
        )
    used = {j for row in below for j in _filled(row) if j < len(rows[top]) or _is_usual(j, below)}
    if unnamed := sorted(j + 1 for j in used - _filled(rows[top]) - {first}):
        full = next((p for p in start if used <= _filled(rows[p])), top)
        raise DataError(
            f"Row {top + 1} of {name} has no name for column {listing(unnamed)}, so it may be a "
            "title. Pass header= with the number of the row that holds the names; "
            f"row {full + 1} has {listing(rows[full])}."
        )
    return top


def _is_usual(column: int, rows: Rows) -> bool:
    return sum(len(row) > column for row in rows) > len(rows) / 2


def _looks_like_data(row: tuple[str, ...], below: Rows) -> bool:
    """Tell whether a row has numbers, and cells of the same pattern as those below them."""
    if not row[0] and any(
        row[1:] == tuple(map(str, range(start, start + len(row) - 1))) for start in (0, 1)
    ):
        return False  # a matrix with row labels and numbered columns
    patterns = {j: _DIGITS.sub("0", row[j]) for j in _filled(row)}
    return "0" in patterns.values() and all(
        any(_DIGITS.sub("0", other[j]) == pattern for other in below if j < len(other))
        for j, pattern in patterns.items()
    )


def _refuse_subheaders(rows: Rows, body: list[int], name: str) -> None:
    """Refuse the rows of questions or units that survey tools put under the header."""
    later = [rows[place] for place in body[2:200]]
    numeric = {j for row in later for j, cell in enumerate(row) if _DIGITS.fullmatch(cell)}
    numeric -= {j for row in later for j in _filled(row) if not _DIGITS.fullmatch(row[j])}

    def is_subheader(place: int) -> bool:
        # An ID and one word throughout, such as "absent", is a student's row.
        words = [rows[place][j] for j in numeric & _filled(rows[place])]
        varied = len(set(words) - MARKERS) > bool(rows[place][0])
        return varied and len(words) > 1 and not any(map(_DIGITS.fullmatch, words))

    if numbers := [place + 1 for place in takewhile(is_subheader, body[:2])]:
        raise DataError(
            f"Row {listing(numbers)} of {name} looks like a second header: "
            f"{listing(rows[body[0]])}. Pass skip={numbers} to leave it out, or skip=[] if every "
            "row is data."
        )


def _refuse_summaries(rows: Rows, body: list[int], name: str) -> None:
    """Refuse totals and footnotes, which would otherwise count as people."""
    first = min(min(_filled(rows[place])) for place in body[:200])
    labels = Counter(rows[place][first] for place in body if len(rows[place]) > first)
    totals = {label for label in labels if _SUMMARY_ROW.fullmatch(label)}
    # A label as common as the others is a category, such as the scale "Total".
    totals = {label for label in totals if labels[label] == 1 or "total" in label.casefold()}
    suspects = [p for p in body if len(rows[p]) > first and rows[p][first] in totals]
    if any(len(_filled(rows[place])) > 1 for place in body[:200]):
        notes = len(body)
        while notes > 1 and _filled(rows[body[notes - 1]]) == {first}:
            notes -= 1
        # A lone cell may be a student without answers, unless it is set apart or is a sentence.
        words = max(len(rows[p][first].split()) for p in body[:notes][:200] if rows[p][first:])
        suspects += [
            place
            for index, place in enumerate(body[notes:], notes)
            if place - body[notes - 1] > index - notes + 1
            or len(rows[place][first].split()) > words
        ]
    if suspects:
        numbers = sorted({place + 1 for place in suspects})
        raise DataError(
            f"Row {listing(numbers)} of {name} looks like a total or a footnote: "
            f"{listing(rows[numbers[0] - 1])}. Pass skip={numbers[:20]} to leave it out, or "
            "skip=[] if every row is data."
        )


def _rectangle(rows: Rows, body: list[int], names: tuple[str, ...], name: str) -> np.ndarray:
    """Return the body as (row, column), refusing a row whose fields may have shifted."""
    width, least = len(names), max(_filled(names), default=len(names) - 1) + 1
    check_shape(name, len(body), width)
    usual = Counter(len(rows[place]) for place in body).most_common(1)[0][0]
    cells: list[str] = []
    most = max(width, usual)
    for place in body:
        row = rows[place]
        if len(row) == width:
            cells += row
            continue
        if len(row) < least or len(row) > most or any(row[width:]):
            raise DataError(
                f"Row {place + 1:,} of {name} has {len(row):,} fields where the header has "
                f"{width:,}: {listing(row, 8)}. A field may be lost, or hold the separator without "
                f"quotation marks. Correct the row, or pass skip=[{place + 1}] to leave it out; "
                "header= and sep= name another header row or separator."
            )
        cells += (row + ("",) * width)[:width]
    return np.fromiter(cells, object, len(cells)).reshape(len(body), width)
