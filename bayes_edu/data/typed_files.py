"""Files whose columns carry their own types: SPSS, Stata, SAS, R and Parquet."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.limits import check_shape, reading
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, listing, one_of

READSTAT = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
R = (".rds", ".rdata", ".rda")
PARQUET = (".parquet", ".pq")


@dataclass
class Contents:
    """A table with its columns' descriptions, and the labels of their valid codes."""

    frame: pd.DataFrame
    labels: dict[str, str] = field(default_factory=dict)
    value_labels: dict[str, dict[Any, str]] = field(default_factory=dict)

    def apply_value_labels(self) -> None:
        """Replace codes by labels in the columns where each value has a label of its own."""
        for column, labels in self.value_labels.items():
            values, names = self.frame[column], [labels[code] for code in sorted(labels)]
            if values.dropna().isin(labels).all() and len(set(names)) == len(names):
                self.frame[column] = pd.Categorical(values.map(labels), names)


@dataclass
class _Variable:
    """A column as its file declares it."""

    values: pd.Series
    label: str | None
    value_labels: dict[Any, str]
    missing: list[tuple[Any, Any]]  # ranges, both ends included

    def is_coded(self, values: pd.Series) -> np.ndarray:
        coded = np.zeros(len(values), bool)
        for low, high in self.missing if len(values) else ():
            found = values == low if low == high else values.between(low, high)
            coded |= found.to_numpy(bool, na_value=False)
        return coded


def read_typed(
    file: Path, summary: DataSummary, encoding: str | None = None, name: str | None = None
) -> Contents:
    """Read a file with its declared missing codes as missing. ``name`` picks an R data frame."""
    suffix = file.suffix.lower()
    if suffix in PARQUET:
        with reading(file):
            contents = _read_parquet(file)
    else:
        with reading(file, " If its text is the trouble, pass encoding=, such as 'cp1252'."):
            read = _read_r(file, encoding, name) if suffix in R else _read_stat(file, encoding)
            contents = _assemble(list(read), file, summary)
    if contents.frame.empty:
        raise DataError(f"{file.name} has no rows of data.")
    return contents


def _assemble(variables: list[_Variable], file: Path, summary: DataSummary) -> Contents:
    columns, labels, value_labels, blanked = {}, {}, {}, 0
    for variable in variables:
        name, values = str(variable.values.name), variable.values
        if name in columns:
            raise DataError(f"{file.name} has more than one column called {name!r}.")
        coded = variable.is_coded(values)
        blanked += int(coded.sum())
        values = values.mask(coded) if coded.any() else values
        if pd.api.types.infer_dtype(values) == "string" and values.dtype != "category":
            values = values.astype("str").str.strip().replace("", np.nan)
        columns[name] = values
        if variable.label:
            labels[name] = variable.label.strip()
        codes = pd.Series(list(variable.value_labels))
        if valid := codes[~variable.is_coded(codes)].tolist():
            value_labels[name] = {code: variable.value_labels[code].strip() for code in valid}
    summary.note("Values set to missing", blanked, "the file declares them as missing codes")
    return Contents(pd.DataFrame(columns), labels, value_labels)


def _read_stat(file: Path, encoding: str | None) -> Iterator[_Variable]:
    import pyreadstat

    reader = READSTAT[file.suffix.lower()]
    read = getattr(pyreadstat, reader)
    _, meta = read(file, metadataonly=True, encoding=encoding)
    check_shape(file.name, meta.number_rows or 0, meta.number_columns)
    # SPSS codes are kept here so as to be counted; Stata's and SAS's letters arrive as missing.
    options = {"user_missing": True} if reader == "read_sav" else {}
    frame, meta = read(file, encoding=encoding, **options)
    check_shape(file.name, *frame.shape)
    for name, values in frame.items():
        labels = meta.variable_value_labels.get(name, {})
        if values.dtype.kind in "fiu":
            labels = {code: text for code, text in labels.items() if not isinstance(code, str)}
        ranges = [(span["lo"], span["hi"]) for span in meta.missing_ranges.get(name, [])]
        yield _Variable(values, meta.column_names_to_labels.get(name), labels, ranges)


def _read_parquet(file: Path) -> Contents:
    from pyarrow.parquet import read_metadata

    meta = read_metadata(file)
    check_shape(file.name, meta.num_rows, meta.num_columns)
    # Nullable integers, because floats would round the long IDs of a column with a gap.
    frame = pd.read_parquet(file, dtype_backend="numpy_nullable")
    labels = frame.attrs.get("labels", {})
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if not named and frame.index.nlevels == 1 and frame.index.dtype.kind not in "iu":
        frame, named = frame.rename_axis("row"), ["row"]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    return Contents(frame, {name: str(labels[name]) for name in frame if name in labels})


def _read_r(file: Path, encoding: str | None, name: str | None) -> Iterator[_Variable]:
    """Convert a data frame column by column, since rdata's own frames drop the attributes."""
    import rdata

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the extension
        parsed = rdata.parser.parse_file(file)
    converter = rdata.conversion.SimpleConverter(
        constructor_dict={},
        default_encoding=encoding or parsed.extra.encoding or "utf-8",
    )

    def convert(item: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Missing constructor")
            warnings.filterwarnings("error", "Exception while decoding")
            return {} if item is None else converter.convert(item)

    objects, node = {}, parsed.object
    while node.info.type == rdata.parser.RObjectType.LIST:  # a workspace is a linked list
        objects[str(convert(node.tag))], node = node.value
    frames = {
        key: item
        for key, item in (objects or {file.stem: node}).items()
        if "data.frame" in convert(item.attributes).get("class", ())
    }
    if not frames:
        raise DataError(f"{file.name} holds no data frame. Convert it in R with as.data.frame.")
    if name is None and len(frames) > 1:
        raise DataError(f"{file.name} holds {listing(frames, 12)}. Choose one with sheet=.")
    table = frames[next(iter(frames)) if name is None else one_of("data frame", name, frames)]
    about = convert(table.attributes)
    if about["row.names"].dtype.kind == "U":
        yield _Variable(pd.Series(about["row.names"], name="row"), None, {}, [])
    described = about.get("variable.labels", [None] * len(table.value))  # as foreign writes them
    for title, column, label in zip(about["names"], table.value, described, strict=True):
        attributes = convert(column.attributes)
        values = _r_values(convert(column), attributes, str(title))
        check_shape(file.name, len(values), len(table.value))
        missing = [(code, code) for code in attributes.get("na_values", [])]
        missing += [tuple(attributes["na_range"])] if "na_range" in attributes else []
        label = attributes.get("label", [label])[0]
        yield _Variable(values, _r_text(label), _r_value_labels(attributes), missing)


def _r_text(value: Any) -> str | None:
    return None if value is None else str(np.asarray(value).item())


def _r_value_labels(attributes: dict[str, Any]) -> dict[Any, str]:
    labels: Any = attributes.get("labels", attributes.get("value.labels"))
    if not hasattr(labels, "coords"):  # rdata gives a named vector as a DataArray
        return {}
    pairs = zip(labels.to_numpy().tolist(), labels[labels.dims[0]].to_numpy().tolist(), strict=True)
    return {code: text for code, text in pairs if pd.notna(code)}


def _r_values(raw: Any, attributes: dict[str, Any], name: str) -> pd.Series:
    raw = raw.to_numpy() if hasattr(raw, "coords") else raw
    if not isinstance(raw, np.ndarray) or raw.size != len(raw):
        raise DataError(f"Column {name!r} is a list or a matrix; it must hold one value a row.")
    classes = list(attributes.get("class", ()))
    if "integer64" in classes:  # bit64 keeps integers in the bits of doubles
        whole = np.asarray(raw, np.float64).view(np.int64)
        return pd.Series(pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min), name=name)
    values = pd.Series(raw.ravel(), name=name)
    if "factor" in classes:
        levels = pd.Series(attributes["levels"], np.arange(len(attributes["levels"])) + 1).dropna()
        kinds = pd.CategoricalDtype(levels.tolist(), ordered="ordered" in classes)
        return values.map(levels).astype(kinds)
    if "Date" in classes or "POSIXct" in classes:
        return pd.to_datetime(values, unit="D" if "Date" in classes else "s")
    return values.astype("boolean") if raw.dtype == bool else values
