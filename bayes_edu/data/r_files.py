"""R's data frames and matrices, column by column, since rdata's own frames drop the attributes."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.variables import Variable, row_names
from bayes_edu.errors import DataError, listing, one_of

_CLOCKS = {"Date": (86_400, "1970"), "POSIXct": (1, "1970"), "hms": (1, None)}


def read_r(file: Path, encoding: str | None, name: str | None) -> Iterator[Variable]:
    """Yield the columns of the file's only table, or of the named one."""
    import rdata

    with warnings.catch_warnings(action="ignore"):  # about the extension
        parsed = rdata.parser.parse_file(file)
    converter = rdata.conversion.SimpleConverter(
        constructor_dict={}, default_encoding=encoding or parsed.extra.encoding or "utf-8"
    )

    def convert(item: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Missing constructor")
            warnings.filterwarnings("error", "Exception while decoding")
            return {} if item is None else converter.convert(item)

    found = list(_tables(parsed.object, (), convert))
    ends = [path[-1] if path else file.stem for path, _ in found]
    tables = {
        end if ends.count(end) == 1 else "$".join(path): node
        for end, (path, node) in zip(ends, found, strict=True)
    }
    if not tables:
        raise DataError(f"{file.name} holds no table. Convert it in R with as.data.frame.")
    if name is None:  # a workspace's own data frame comes before its matrices and fitted models
        own = [
            key
            for key, (path, node) in zip(tables, found, strict=True)
            if len(path) == 1
            and (parsed.object.info.type.name, node.info.type.name) == ("LIST", "VEC")
        ] or list(tables)
        if len(own) > 1:
            raise DataError(f"{file.name} holds {listing(tables, 12)}. Choose one with sheet=.")
        name = own[0]
    table = tables[one_of("table", name, tables)]
    about = convert(table.attributes)
    if "dim" in about:
        matrix = np.asanyarray(convert(table))
        rows, titles = about.get("dimnames", (None, None))
        titles = [f"V{j + 1}" for j in range(matrix.shape[1])] if titles is None else titles
        columns: list[tuple[Any, dict]] = [(column, {}) for column in matrix.T]
    else:
        rows, titles = about["row.names"], about["names"]
        columns = [(convert(column), convert(column.attributes)) for column in table.value]
    if rows is not None and not np.ma.is_masked(rows):  # R writes 1 to n as NA and n
        yield from row_names(pd.Series(np.asarray(rows)), list(titles))
    described = about.get("variable.labels", [None] * len(titles))  # as foreign writes them
    for title, (raw, attributes), label in zip(titles, columns, described, strict=True):
        yield _variable(str(title), raw, {"label": [label]} | attributes)


def _tables(node: Any, path: tuple[str, ...], convert: Callable) -> Iterator[tuple[tuple, Any]]:
    """Yield each data frame and matrix with its names, from a workspace or any depth of lists."""
    while node.info.type.name == "LIST":  # a workspace is a linked list
        yield from _tables(node.value[0], (*path, str(convert(node.tag))), convert)
        node = node.value[1]
    if node.info.type.name in ("VEC", "LGL", "INT", "REAL", "STR"):
        about, is_list = convert(node.attributes), node.info.type.name == "VEC"
        if "data.frame" in about.get("class", ()) or (
            len(about.get("dim", ())) == 2 and not is_list
        ):
            yield path, node
        elif is_list and "class" not in about:
            for place, part in enumerate(node.value):
                title = about["names"][place] if "names" in about else ""
                yield from _tables(part, (*path, str(title or place + 1)), convert)


def _variable(name: str, raw: Any, attributes: dict[str, Any]) -> Variable:
    raw = raw.to_numpy() if hasattr(raw, "coords") else raw
    if not isinstance(raw, np.ndarray) or raw.size != len(raw):
        raise DataError(f"Column {name!r} is a list or a matrix; it must hold one value a row.")
    classes, values = list(attributes.get("class", ())), pd.Series(raw.ravel())
    if "integer64" in classes:  # bit64 keeps integers in the bits of doubles
        whole = np.asarray(raw, np.float64).view(np.int64)
        values = pd.Series(pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min))
    elif "factor" in classes:
        levels = pd.Series(attributes["levels"], np.arange(len(attributes["levels"])) + 1).dropna()
        values = values.map(levels).astype(pd.CategoricalDtype(levels, "ordered" in classes))
    elif raw.dtype == bool:
        values = values.astype("boolean")
    elif raw.dtype == float:  # R's NA is a signalling NaN, at which NumPy warns
        values = values.where(values.notna())
    # haven declares codes as na_values and na_range, and RALSA as missings.
    codes = np.asarray(attributes.get("na_values", attributes.get("missings", []))).tolist()
    missing = [(code, code) for code in codes]
    missing += [tuple(attributes["na_range"])] if "na_range" in attributes else []
    named: Any = attributes.get("labels", attributes.get("value.labels"))
    # rdata gives a named vector as a DataArray.
    pairs = named.to_series().dropna().items() if hasattr(named, "coords") else ()
    label = np.asarray(attributes.get("variable.label", attributes["label"])).item(0)
    clock = next((_CLOCKS[kind] for kind in classes if kind in _CLOCKS), None)
    return Variable(name, values, label, {code: text for text, code in pairs}, missing, clock)
