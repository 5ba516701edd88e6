"""Files whose columns carry their own types: SPSS, Stata, SAS, R and Parquet."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.limits import check_shape, reading
from bayes_edu.data.r_files import read_r
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.variables import Variable, row_names
from bayes_edu.errors import DataError, unknown

READSTAT = {".sav": "sav", ".zsav": "sav", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
R = (".rds", ".rdata", ".rda")
PARQUET = (".parquet", ".pq")
_CELLS_AT_ONCE = 10_000_000
# A display format, the seconds in its unit, and the day that it counts from (None: a duration).
_SAS_CLOCKS = (
    ("DATETIME|DATEAMPM|..?8601DT", 1, "1960-01-01"),
    ("DATE|WEEKDATE|MMDDYY|DDMMYY|YYMMDD|..?8601DA", 86_400, "1960-01-01"),
    ("TIME|HHMM|TOD|..?8601TM", 1, None),
)
_CLOCKS = {
    "sav": (("[AEJS]?DATE|YMDHMS", 1, "1582-10-14"), ("[DM]?TIME", 1, None)),
    "dta": (("%-?t[cC]HH", 1e-3, None), ("%-?t[cC]", 1e-3, "1960"), ("%-?t?d", 86_400, "1960")),
}

type Rows = tuple[str, Collection[Any]]


@dataclass
class Contents:
    """A table with its columns' descriptions, and the labels of their valid codes."""

    frame: pd.DataFrame
    labels: dict[str, str]
    value_labels: dict[str, dict[Any, str]]

    def apply_value_labels(self) -> None:
        """Replace codes by labels in the columns where each value has a label of its own."""
        for column, labels in self.value_labels.items():
            values, names = self.frame[column], [labels[code] for code in sorted(labels)]
            if values.dropna().isin(labels).all() and len(set(names)) == len(names):
                self.frame[column] = pd.Categorical(values.map(labels), names)


def read_typed(
    file: Path,
    summary: DataSummary,
    encoding: str | None = None,
    name: str | None = None,
    *,
    columns: Callable[[str], bool] | None = None,
    rows: Rows | None = None,
) -> Contents:
    """Read a file with its declared missing codes as missing.

    ``name`` picks one of an R file's tables, ``columns`` tells which names to read, and ``rows``
    is a column's name, in any case, with the values to keep.
    """
    suffix, wanted = file.suffix.lower(), columns or (lambda _: True)
    advice = " If its text is the trouble, pass encoding=, such as 'cp1252'."
    with reading(file, "" if suffix in PARQUET else advice):
        if suffix in READSTAT:
            variables = list(_read_stat(file, encoding, wanted, rows))
        else:
            variables = list(read_r(file, encoding, name) if suffix in R else _read_parquet(file))
            if rows:
                by_name = {variable.name: variable.values for variable in variables}
                keep = _among(by_name[_named(rows[0], by_name)], rows[1])
                for variable in variables:
                    variable.values = variable.values[keep].reset_index(drop=True)
            variables = [variable for variable in variables if wanted(variable.name)]
        if not variables or variables[0].values.empty:
            raise DataError(f"{file.name} has no rows of data.")
        check_shape(file.name, len(variables[0].values), len(variables))
        return _assemble(variables, file, summary)


def _named(name: str, names: Collection[str]) -> str:
    for other in names:
        if other.casefold() == name.casefold():
            return other
    raise unknown("column called", name, names)


def _among(values: pd.Series, kept: Collection[Any]) -> np.ndarray:
    return (values.isin(kept) | values.astype("str").str.strip().isin(kept)).to_numpy(bool)


def _assemble(variables: list[Variable], file: Path, summary: DataSummary) -> Contents:
    columns, blanked, impossible = {}, 0, 0
    for variable in variables:
        if variable.name in columns:
            raise DataError(f"{file.name} has more than one column called {variable.name!r}.")
        valid = variable.without_codes()
        columns[variable.name] = values = variable.converted(valid)
        blanked += variable.values.count() - valid.count()
        impossible += valid.count() - values.count() if variable.clock else 0
    summary.note("Values set to missing", blanked, "the file declares them as missing codes")
    summary.note("Values set to missing", impossible, "they are dates outside the years 1 to 9999")
    return Contents(
        pd.DataFrame(columns),
        {variable.name: variable.label.strip() for variable in variables if variable.label},
        {variable.name: labels for variable in variables if (labels := variable.valid_labels())},
    )


def _read_stat(
    file: Path, encoding: str | None, wanted: Callable[[str], bool], rows: Rows | None
) -> Iterator[Variable]:
    import pyreadstat

    kind = READSTAT[file.suffix.lower()]
    # SPSS codes are kept here so as to be counted; Stata's and SAS's letters arrive as missing.
    options = {"user_missing": True} if kind == "sav" else {}
    # The library's own times wrap at 24 hours, and one impossible date stops it.
    options |= {"disable_datetime_conversion": True}
    read = partial(getattr(pyreadstat, f"read_{kind}"), file, encoding=encoding, **options)
    _, meta = read(metadataonly=True)
    if not (names := list(filter(wanted, meta.column_names))):
        return
    if rows is None:
        check_shape(file.name, meta.number_rows or 0, len(names))
        frame, meta = read(usecols=names)
    else:
        keep = _among(read(usecols=[_named(rows[0], meta.column_names)])[0].iloc[:, 0], rows[1])
        places, parts = np.flatnonzero(keep), []
        check_shape(file.name, len(places), len(names))
        while places.size:
            near, places = np.split(
                places, [np.sum(places - places[0] < _CELLS_AT_ONCE / len(names))]
            )
            part, meta = read(usecols=names, row_offset=near[0], row_limit=np.ptp(near) + 1)
            parts.append(part.iloc[near - near[0]])
        frame = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    for name, values in frame.items():
        labels, clock = meta.variable_value_labels.get(name, {}), None
        if meta.readstat_variable_types[name] != "string":
            values = values.astype(float) if values.dtype == object else values
            labels = {code: text for code, text in labels.items() if not isinstance(code, str)}
            shown, clocks = meta.original_variable_types[name] or "", _CLOCKS.get(kind, _SAS_CLOCKS)
            clock = next(((unit, day) for form, unit, day in clocks if re.match(form, shown)), None)
        ranges = [(span["lo"], span["hi"]) for span in meta.missing_ranges.get(name, [])]
        yield Variable(name, values, meta.column_names_to_labels.get(name), labels, ranges, clock)


def _read_parquet(file: Path) -> Iterator[Variable]:
    from pyarrow.parquet import read_metadata

    meta = read_metadata(file)
    check_shape(file.name, meta.num_rows, meta.num_columns)
    # Nullable integers, because floats would round the long IDs of a column with a gap.
    frame = pd.read_parquet(file, dtype_backend="numpy_nullable")
    labels, frame.attrs = frame.attrs.get("labels", {}), {}
    names = list(frame.columns)
    for level, name in enumerate(frame.index.names):
        values = pd.Series(frame.index.get_level_values(level))
        if name is None:
            yield from row_names(values, names)
            names.append("row")
        elif name not in names:
            yield Variable(str(name), values, labels.get(name))
    for name, values in frame.reset_index(drop=True).items():
        yield Variable(str(name), values, labels.get(name))
