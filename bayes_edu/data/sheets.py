"""Text files and workbooks as grids of text, before any cell is taken for a header or a number."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.csv
import webencodings

from bayes_edu.data.cells import tidy
from bayes_edu.data.limits import check_shape, reading
from bayes_edu.errors import DataError, listing, one_of

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
FIRST_ROWS = 200  # that show a file's layout
_SEPARATORS = ("\t", ";", ",", "|")
_EXCEL_DIGITS = 15

type Row = tuple[str, ...]


@dataclass
class Grid:
    """A file's cells by column, padded with empty text, and the number of fields in each row."""

    columns: list[pa.ChunkedArray]
    widths: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]], name: str, rest: pa.Table | None = None) -> Self:
        """Return the grid of some rows, and then of the ``rest``, which is no wider."""
        widths = np.fromiter(map(len, rows), np.int32, len(rows))
        more, full = (0, 0) if rest is None else rest.shape
        check_shape(name, len(rows) + more, int(widths.max(initial=0)))
        columns = []
        for j, cells in enumerate(zip_longest(*rows, fillvalue="")):
            below = rest[j].chunks if rest and j < full else [pa.repeat("", more)]
            columns.append(pa.chunked_array([pa.array(cells, pa.string()), *below]))
        return cls(columns, np.append(widths, np.full(more, full, np.int32)))

    def rows(self, places: Any) -> list[Row]:
        """Return a few rows, trimmed."""
        cells = (tidy(pick(column, places)).to_pylist() for column in self.columns)
        rows = zip(*cells, strict=True)
        return [row[:width] for row, width in zip(rows, self.widths[places], strict=True)]

    def equal(self, row: Row, start: int = 0) -> np.ndarray:
        """Return the places of the rows that hold just these cells, from column ``start`` on."""
        places = np.arange(len(self.widths))
        for column, cell in zip_longest(self.columns[start:], row, fillvalue=""):
            if places.size:
                same = pa.compute.equal(tidy(pick(column, places)), cell)
                places = places[same.to_numpy(zero_copy_only=False)]
        return places


def pick(column: pa.ChunkedArray, places: np.ndarray) -> pa.ChunkedArray:
    """Return the cells at these rising places, without a copy if none between is left out."""
    span = column[places[0] : places[-1] + 1]
    return span if len(span) == len(places) else span.take(places - places[0])


def read_delimited(file: Path, sep: str | None, encoding: str | None) -> tuple[Grid, str]:
    """Return a text file's cells, and its separator."""
    if sep is not None and not (isinstance(sep, str) and len(sep) == 1 and sep not in '"\r\n'):
        raise DataError(f"sep must be one character, such as ';'; got {sep!r}.")
    rows: list[list[str]] = []
    try:
        data = file.read_bytes()
        encoding = encoding or webencodings.decode(data[:3], "utf-8")[1].name  # by its BOM
        if encoding != "utf-8":
            data = data.decode(str(encoding)).encode()
        if b"\0" in data:
            raise UnicodeError("it holds null bytes")
        reader = _split(data, sep := sep or _separator(data, file))
        rows += islice(reader, FIRST_ROWS)
        longer = len(rows) == FIRST_ROWS
        rest = _regular_rows(data, sep, reader.line_num, len(rows[-1])) if longer else None
        for row in reader if rest is None else ():
            rows.append(row)
            check_shape(file.name, len(rows), len(row))
    except csv.Error as error:
        raise DataError(
            f"Row {len(rows) + 1:,} of {file.name} has a misplaced or unclosed quotation mark, or "
            f"a very long field ({error}). Correct it, or pass sep= if it is not {sep!r}."
        ) from error
    except UnicodeError as error:
        raise DataError(
            f"{file.name} is not text in the {str(encoding).upper()} encoding ({error}). Pass "
            "encoding=, such as 'cp1252' for Excel's CSV in Western Europe and the Americas or "
            "'cp949' in Korea, or save the file as CSV UTF-8. If it is a workbook or an archive, "
            "give it its own extension."
        ) from error
    except LookupError as error:
        raise DataError(f"There is no encoding {encoding!r}. Name one like 'cp1252'.") from error
    except OSError as error:
        raise DataError(f"{file.name} could not be opened: {error.strerror}.") from error
    return Grid.of(rows, file.name, rest), sep


def _split(data: bytes, sep: str) -> Any:
    lines: Iterator[str] = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig")
    return csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=True)


def _regular_rows(data: bytes, sep: str, skipped: int, width: int) -> pa.Table | None:
    """Return the remaining lines by Arrow's fast parser, if each is one row of this width."""
    quoted, names = b'"' in data, list(map(str, range(width)))
    if not (width and sep.isascii()) or sep == " " or (quoted and b" " in data and b' "' in data):
        return None
    with suppress(pa.ArrowInvalid):
        table = pa.csv.read_csv(
            pa.BufferReader(data),
            pa.csv.ReadOptions(skip_rows=skipped, column_names=names, block_size=2**20),
            pa.csv.ParseOptions(delimiter=sep, ignore_empty_lines=False),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        # Arrow lets a stray quotation mark swallow the lines after it.
        last = data.rfind(b"\n", 0, -1) + 1
        lines = data.count(b"\n", 0, last) + 1 if quoted else skipped + len(table)
        if lines == skipped + len(table) and not data.count(b'"', last) % 2:
            return table
    return None


def _separator(data: bytes, file: Path) -> str:
    """Return the separator that splits the most of the first rows into equally many fields."""
    scores, suffix = {}, file.suffix.lower()
    spaced = suffix == ".txt" and b" " in data[:10_000].partition(b"\n")[0].strip()
    for sep in _SEPARATORS + (" ",) * spaced:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            widths.update(len(row) for row in islice(_split(data, sep), FIRST_ROWS) if len(row) > 1)
        scores[sep] = max(widths.values(), default=0)
    best = [sep for sep in _SEPARATORS if scores[sep] == max(scores.values())] or [" "]
    if suffix in (".tsv", ".tab") and "\t" in best:
        return "\t"
    if len(best) > 1 and scores[best[0]]:
        raise DataError(
            f"The fields of {file.name} could be separated by any of {listing(best)}. "
            f"Pass sep={best[0]!r}, or the one that applies."
        )
    return best[0] if scores[best[0]] else ","


def read_sheet(file: Path, name: str | None, decimal: str) -> Grid:
    """Return a workbook's only visible sheet with data, or the named one."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with reading(file), CalamineWorkbook.from_path(file) as book:
        load = partial(book.get_sheet_by_name, load_merged_cells=file.suffix.lower() != ".ods")
        sheets = [s for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        if name is None:
            filled = [s for s in sheets if load(s.name).height] or sheets[:1]
            shown = [s for s in filled if s.visible == SheetVisibleEnum.Visible] or filled
            name = shown[0].name
            if len(shown) > 1:
                raise DataError(
                    f"{file.name} has data on the sheets {listing([s.name for s in shown], 12)}. "
                    f"Choose one, as in sheet={name!r}."
                )
        sheet = load(one_of("sheet", name, [s.name for s in sheets]))
        last_row, last_column = sheet.end or (0, 0)
        check_shape(file.name, last_row + 1, last_column + 1)
        cells: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        # A cell merged down several rows shows its value for each of them.
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            if left == right <= last_column:
                for row in cells[top + 1 : bottom + 1]:
                    row[left] = cells[top][left]
    return Grid.of([[_as_text(cell, decimal) for cell in row] for row in cells], file.name)


def _as_text(cell: Any, decimal: str) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if not isinstance(cell, int | float):
        return str(cell)
    if abs(cell) >= 10**_EXCEL_DIGITS:
        return f"{cell:.5E}"  # as Excel shows a number whose last digits it has discarded
    return str(int(cell)) if float(cell).is_integer() else repr(cell).replace(".", decimal)
