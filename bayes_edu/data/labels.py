"""IDs: labels that are matched by value, and never used as positions."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.errors import DataError, listing, warn

_LARGEST_EXACT_FLOAT = 2**53


def _label(value: Any, column: Any) -> int | str | None:
    if isinstance(value, Integral):
        return int(value) if abs(int(value)) < 2**63 else str(value)
    if isinstance(value, Real) and float(value).is_integer():
        if abs(float(value)) >= _LARGEST_EXACT_FLOAT:
            raise DataError(
                f"The IDs in {column!r} are too long for floating-point numbers, so different "
                "ones may have merged. Read the column as text."
            )
        return int(float(value))
    return str(value).strip() or None


def as_labels(values: pd.Series) -> pd.Series:
    """Return IDs as integers if all are whole numbers, else as trimmed text; blank is missing."""
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise DataError(f"Column {values.name!r} must hold one plain value a row.") from error
    labels = [_label(value, values.name) for value in distinct]
    if any(isinstance(label, str) for label in labels):
        kinds = pd.array([None if label is None else str(label) for label in labels], dtype="str")
    else:
        kinds = pd.array(labels, dtype="Int64")
    result = pd.Series(kinds.take(codes, allow_fill=True), values.index, name=values.name)
    return result if result.hasnans or result.dtype == "str" else result.astype(np.int64)


def encode(labels: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's position among the sorted distinct labels, and those labels."""
    codes, distinct = pd.factorize(labels, sort=True)
    return codes, np.asarray(distinct)


def locate(labels: pd.Series, known: np.ndarray) -> np.ndarray:
    """Return each label's position among ``known``, or -1 for a new one.

    Warns if none matches, which usually means text against numbers.
    """
    positions = pd.Index(known).get_indexer(pd.Index(labels))
    if len(labels) and (positions < 0).all():
        warn(
            f"No ID in {labels.name!r} matches the fitted data, so all count as new: got "
            f"{listing(labels.unique(), 3)}, and the fit has IDs such as {listing(known[:3])}."
        )
    return positions
