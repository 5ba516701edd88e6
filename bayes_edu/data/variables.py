"""A column as a statistics package declares it: its labels, its missing codes and its clock."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

_YEARS = np.array(["0001", "10000"], "datetime64[s]")


@dataclass
class Variable:
    """``missing`` holds closed ranges; ``clock`` the seconds in a unit, and any day of origin."""

    name: str
    values: pd.Series
    label: str | None = None
    value_labels: dict[Any, str] = field(default_factory=dict)
    missing: Sequence[tuple[Any, Any]] = ()
    clock: tuple[float, str | None] | None = None

    def _is_coded(self, values: pd.Series) -> np.ndarray:
        coded = np.zeros(len(values), bool)
        for low, high in self.missing if len(values) else ():
            found = values == low if low == high else values.between(low, high)
            coded |= found.to_numpy(bool, na_value=False)
        return coded

    def without_codes(self) -> pd.Series:
        """Return the values with the declared missing codes blank."""
        if self.values.dtype == "category":
            levels = self.values.cat.categories.to_series()
            return self.values.cat.set_categories(levels[~self._is_coded(levels)])
        coded = self._is_coded(self.values)
        return self.values.mask(coded) if coded.any() else self.values

    def valid_labels(self) -> dict[Any, str]:
        """Return the labels of the codes that are not missing."""
        codes = pd.Series(list(self.value_labels))
        return {code: self.value_labels[code].strip() for code in codes[~self._is_coded(codes)]}

    def converted(self, values: pd.Series) -> pd.Series:
        """Return times as dates or durations, and text trimmed."""
        if self.clock:
            unit, day = self.clock
            origin = np.datetime64(day or "1970", "s")
            seconds = values.astype(float) * unit
            seconds = seconds.where(seconds.between(*(_YEARS - origin).astype(float), "left"))
            elapsed = (seconds * 1e6).round().to_numpy().astype("timedelta64[us]")
            return pd.Series(origin + elapsed if day else elapsed)
        if values.dtype != "category" and pd.api.types.infer_dtype(values) == "string":
            return values.astype("str").str.strip().replace("", np.nan)
        return values.astype(float) if values.dtype.kind == "f" else values


def row_names(names: pd.Series, taken: Container[Any]) -> Iterator[Variable]:
    """Yield row names as a column, unless they merely count the rows."""
    counts = (pd.Series(range(first, first + len(names))) for first in (0, 1))
    if not any(names.astype("str").equals(count.astype("str")) for count in counts):
        yield Variable("row name" if "row" in taken else "row", names)
