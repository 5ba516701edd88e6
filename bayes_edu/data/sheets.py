"""Text files and workbooks as rows of text, before any is taken for a header or a number."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

from bayes_edu.data.limits import check_shape, reading
from bayes_edu.errors import DataError, listing, one_of

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = ("\t", ";", ",", "|")
_EXCEL_DIGITS = 15

type Rows = list[tuple[str, ...]]


def _sharing_strip() -> Callable[[str], str]:
    """Strip cells, storing a common answer once. Python 3.12 never frees interned text."""
    return lru_cache(4096)(str.strip)


def read_delimited(file: Path, sep: str | None, encoding: str | None) -> tuple[Rows, str]:
    """Return a text file's rows, and its separator."""
    if sep is not None and not (isinstance(sep, str) and len(sep) == 1 and sep not in '"\r\n'):
        raise DataError(f"sep must be one character, such as ';'; got {sep!r}.")
    text = _decode(file, encoding)
    sep = sep or _separator(text, file)
    rows: Rows = []
    name, strip = file.name, _sharing_strip()
    try:
        for row in _split(text, sep):
            rows.append(tuple(map(strip, row)))
            check_shape(name, len(rows), len(row))
    except csv.Error as error:
        raise DataError(
            f"Row {len(rows) + 1:,} of {file.name} has a misplaced or unclosed quotation mark, or "
            f"a very long field ({error}). Correct it, or pass sep= if it is not {sep!r}."
        ) from error
    return rows, sep


def _decode(file: Path, encoding: str | None) -> str:
    remedy = (
        "Pass encoding=, such as 'cp1252' for Excel's CSV in Western Europe and the Americas, "
        "'cp949' in Korea or 'utf-16' for Excel's Unicode Text, or save the file as CSV UTF-8. "
        "If it is a workbook or an archive, give it its own extension."
    )
    problem = f"{file.name} is not text in the {encoding or 'UTF-8'} encoding"
    try:
        text = file.read_text(encoding or "utf-8")
    except UnicodeError as error:
        raise DataError(f"{problem} ({error}). {remedy}") from error
    except (LookupError, TypeError) as error:
        raise DataError(f"There is no encoding {encoding!r}. {remedy}") from error
    except OSError as error:
        raise DataError(f"{file.name} could not be opened: {error.strerror}.") from error
    if "\0" in text:
        raise DataError(f"{problem} (it holds null bytes). {remedy}")
    # Joined files have a byte-order mark at each join; DOS files end with Ctrl-Z.
    return normalize("NFC", text.replace("\ufeff", "").removesuffix("\x1a"))


def _split(text: str, sep: str) -> Iterator[list[str]]:
    lines = (line.group() for line in re.finditer(r".*\n|.+", text))  # StringIO would copy it
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True)


def _separator(text: str, file: Path) -> str:
    """Return the separator that splits the most of the first rows into equally many fields."""
    start, scores = text[:1_000_000], {}
    for sep in _SEPARATORS:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            widths.update(len(row) for row in islice(_split(start, sep), 200) if len(row) > 1)
        scores[sep] = max(widths.values(), default=0)
    best = [sep for sep in _SEPARATORS if scores[sep] == max(scores.values())]
    if file.suffix.lower() in (".tsv", ".tab") and "\t" in best:
        return "\t"
    if not scores[best[0]]:
        return ","
    if len(best) > 1:
        raise DataError(
            f"The fields of {file.name} could be separated by any of {listing(best)}. "
            f"Pass sep={best[0]!r}, or the one that applies."
        )
    return best[0]


def read_sheet(file: Path, name: str | None, decimal: str) -> Rows:
    """Return a workbook's only sheet with data, or the named one."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    with reading(file), CalamineWorkbook.from_path(file) as book:
        load = partial(book.get_sheet_by_name, load_merged_cells=file.suffix.lower() != ".ods")
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        if name is None:
            names = [one for one in names if load(one).height] or names[:1]
            if len(names) > 1:
                raise DataError(
                    f"{file.name} has data on the sheets {listing(names, 12)}. "
                    f"Choose one, as in sheet={names[0]!r}."
                )
        sheet = load(names[0] if name is None else one_of("sheet", name, names))
        last_row, last_column = sheet.end or (0, 0)
        check_shape(file.name, last_row + 1, last_column + 1)
        cells: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        # A cell merged down several rows shows its value for each of them.
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            if left == right <= last_column:
                for row in cells[top + 1 : bottom + 1]:
                    row[left] = cells[top][left]
    strip = _sharing_strip()
    return [tuple(strip(_as_text(cell, decimal)) for cell in row) for row in cells]


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if not isinstance(cell, int | float):
        return normalize("NFC", str(cell))
    if abs(cell) >= 10**_EXCEL_DIGITS:
        return f"{cell:.5E}"  # as Excel shows a number whose last digits it has discarded
    return str(int(cell)) if float(cell).is_integer() else repr(cell).replace(".", decimal)
