"""Read a researcher's file as a table, or say why it cannot be read safely."""

from collections.abc import Iterable, Mapping
from numbers import Real
from os import PathLike
from typing import Any

import pandas as pd

from bayes_edu.data import sheets, typed_files
from bayes_edu.data.cells import convert_cells
from bayes_edu.data.layout import find_table, refuse_rows
from bayes_edu.data.limits import check_file
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import column_list
from bayes_edu.data.totals import summary_rows
from bayes_edu.errors import DataError, one_of, unknown

# The options that only some formats take.
_LAYOUT = {"header", "skip", "decimal", "text"}
_OPTIONS = {
    **dict.fromkeys(sheets.DELIMITED, _LAYOUT | {"sep", "encoding"}),
    **dict.fromkeys(sheets.WORKBOOKS, _LAYOUT | {"sheet"}),
    **dict.fromkeys(typed_files.READSTAT, frozenset({"encoding", "value_labels"})),
    **dict.fromkeys(typed_files.R, frozenset({"encoding", "value_labels", "sheet"})),
    **dict.fromkeys(typed_files.PARQUET, frozenset[str]()),
}


def read_table(
    path: str | PathLike[str],
    *,
    missing: Iterable[Any] | Mapping[str, Any] | None = None,
    text: Iterable[str] | None = None,
    header: int | bool | None = None,
    skip: Iterable[int] | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    value_labels: bool = False,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, SPSS, Stata, SAS, R or Parquet file.

    IDs such as ``007`` stay text, declared missing codes become missing, and text among
    numbers is kept so that a model can name it. Most files need no option: where one is
    ambiguous, the error names the option that settles it.

    Parameters
    ----------
    path
        The file. Its extension gives the format.
    missing
        Further codes for a missing value: a list for all columns, such as ``[-99, "absent"]``,
        or a list for each of some columns, such as ``{"Q1": [9]}``.
    text
        Columns of a text file or sheet to keep as written.
    header
        The row that holds the column names, counted from 1 as in a spreadsheet, or False if
        there is none. By default the first row below any title.
    skip
        Rows to leave out, counted from 1, or from -1 at the last row that is not blank.
    sep
        The character between fields. By default a comma, semicolon, tab or bar, or spaces in
        a ``.txt`` file.
    decimal
        ``"."`` or ``","``. By default the one that the file's numbers show.
    encoding
        Such as ``"cp1252"``. By default UTF-8, or the one that the file declares.
    sheet
        The name of the sheet, or of the table in an R file, if there are several.
    value_labels
        Replace codes by their labels, in columns where every value has one.

    Returns
    -------
    pandas.DataFrame
        ``attrs["labels"]`` maps columns to their descriptions, and ``attrs["notes"]`` lists
        what was left out or recoded, as (what, count, why).

    Raises
    ------
    DataError
        If the file is absent, damaged, too large or ambiguous.
    """
    file = check_file(path)
    suffix = file.suffix.lower()
    if suffix not in _OPTIONS:
        raise DataError(
            f"{file.name} has no known extension. read_table reads {', '.join(_OPTIONS)}."
        )
    given = {"text": text, "header": header, "skip": skip, "sep": sep, "decimal": decimal}
    given |= {"encoding": encoding, "sheet": sheet, "value_labels": value_labels or None}
    for option, value in given.items():
        if value is not None and option not in _OPTIONS[suffix]:
            raise DataError(f"{option}= does not apply to a {suffix} file.")
    one_of("decimal mark", decimal, (".", ",", None))

    summary, labels = DataSummary(), {}
    if suffix in sheets.DELIMITED + sheets.WORKBOOKS:
        if suffix in sheets.WORKBOOKS:
            grid = sheets.read_sheet(file, sheet, decimal or ".")
        else:
            grid, sep = sheets.read_delimited(file, sep, encoding)
        cells, places = find_table(grid, file.name, header, skip, sep, summary)
        as_text = _columns("text", text, cells)
        frame = convert_cells(cells, _codes(missing, cells), as_text, decimal, sep, summary)
        if skip is None:
            refuse_rows(grid, places[summary_rows(frame)], file.name, "totals, means or maxima")
    else:
        contents = typed_files.read_typed(file, summary, encoding, sheet)
        frame, labels = contents.frame, contents.labels
        _blank_codes(frame, _codes(missing, frame), summary)
        if value_labels:
            contents.apply_value_labels()
    frame.attrs = {"labels": labels, "notes": [list(row) for row in summary.rows]}
    if skip is not None:
        frame.attrs["rows_checked"] = True
    return frame


def _columns(option: str, names: Any, known: Iterable[str]) -> list[str]:
    columns = column_list(option, names)
    for column in columns:
        if column not in known:
            raise unknown(f"column, for {option}=, called", column, known)
    return columns


def _codes(missing: Any, columns: Iterable[str]) -> dict[str, list[Any]]:
    """Return the user's missing codes, by column."""
    if missing is None:
        return {}
    if not isinstance(missing, Mapping):
        return dict.fromkeys(columns, _code_list(missing))
    return {name: _code_list(missing[name]) for name in _columns("missing", missing, columns)}


def _code_list(codes: Any) -> list[Any]:
    values = list(codes) if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
    if not all(isinstance(value, str | Real) for value in values):
        raise DataError(f"missing takes numbers and text, such as [-99, 'absent']; got {codes!r}.")
    return values


def _blank_codes(frame: pd.DataFrame, codes: dict[str, list[Any]], summary: DataSummary) -> None:
    coded = {column: frame[column].isin(values) for column, values in codes.items()}
    for column, found in coded.items():
        frame[column] = frame[column].mask(found)
    count = sum(found.sum() for found in coded.values())
    summary.note("Values set to missing", count, "they are listed in missing=")
