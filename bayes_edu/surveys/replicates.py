"""Replicate weights: which columns hold them, and how each replicate reweights the rows."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_edu.data.table import Table, column_list
from bayes_edu.errors import DataError, one_of

_FEWEST_REPLICATES = 12  # more than any programme has plausible values
_NAMED_AS_WEIGHTS = re.compile(r"wt|wgt|weight|fstr|brr", re.IGNORECASE)


@dataclass(frozen=True)
class Replicates:
    """A survey's replicates: ready columns of weights, or jackknife zones with two halves.

    Attributes
    ----------
    columns, weights, multiplier
        The replicate weights, the full weight that they replicate, and the factor on the sum of
        the squared differences between the replicates' estimates and the full one.
    zone, half
        A replicate doubles the weights of half 1 of one zone, and drops half 0.
    both_halves
        Each zone also has the opposite replicate, and the sum of squares is halved.
    first_value
        A mean's sampling variance is that of the first plausible value, not the average of all.
    country
        The column of independent samples, each of which is replicated on its own.
    """

    columns: tuple[Any, ...] = ()
    weights: Any = None
    multiplier: float | None = None
    zone: Any = None
    half: Any = None
    both_halves: bool = False
    first_value: bool = False
    country: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", tuple(column_list("replicates", self.columns)))
        zones = (self.zone is not None) + (self.half is not None)
        if zones != (0 if self.columns else 2):
            raise DataError("Replicates need either their columns, or both a zone and a half.")
        if not self.columns:
            if self.multiplier is not None:
                raise DataError("Jackknife zones set their own multiplier; leave it out.")
            return
        if len(self.columns) < 2 or self.weights is None:
            raise DataError("Name all the replicate columns, and the weights that they replicate.")
        if not (isinstance(self.multiplier, Real) and 0 < self.multiplier < np.inf):
            raise DataError(
                "Replicate weights need the multiplier that the survey's manual gives: 1 for a "
                "paired jackknife, (R - 1) / R for a delete-one jackknife of R replicates, 1 / R "
                "for balanced half-samples or a bootstrap, and 1 / (R * (1 - k) ** 2) for Fay's "
                f"method with factor k; got {self.multiplier!r}."
            )
        object.__setattr__(self, "multiplier", float(self.multiplier))

    @classmethod
    def parse(cls, given: Any) -> Self | None:
        """Return the replicates that a ``replicates=`` argument or a stored option describes."""
        if given is None or isinstance(given, cls):
            return given
        if not isinstance(given, Mapping):
            raise DataError(
                'replicates takes a dict such as {"columns": [...], "weights": "W", '
                '"multiplier": 0.05} or {"zone": "JKZONE", "half": "JKREP"}.'
            )
        known = [field.name for field in fields(cls)]
        return cls(**{one_of("key of replicates", key, known): given[key] for key in given})

    @property
    def option(self) -> dict[str, Any]:
        """The replicates as plain JSON, which ``parse`` reads back."""
        return asdict(self) | {"columns": list(self.columns)}

    @property
    def names(self) -> list[Any]:
        """Every column that the replicates need."""
        named = (self.country, self.weights, *self.columns, self.zone, self.half)
        return [name for name in named if name is not None]

    @property
    def scale(self) -> float:
        """The factor on the sum of squares."""
        return self.multiplier or (0.5 if self.both_halves else 1.0)

    def read(self, table: Table) -> pd.DataFrame:
        """Return the columns that the replicates need, or say what is wrong with them."""
        found, table = {}, table.trusting(self.names)
        for name in self.names:
            if name in (self.country, self.zone):
                found[name] = table.labels(name)
                continue
            found[name] = values = table.numbers(name)
            if name == self.half:
                table.refuse(name, ~values.isin((0, 1)), "0 or 1")
            elif name == self.weights:
                table.refuse(name, values <= 0, "a weight above 0, since it has replicates")
            else:
                table.refuse(name, values < 0, "weights of at least 0")
        return pd.DataFrame(found)

    def shifts(self, frame: pd.DataFrame) -> sparse.csc_array:
        """Return the factor by which each replicate multiplies each row's weight, less 1."""
        rows, country = len(frame), np.zeros(len(frame), np.int64)
        if self.country is not None:
            country = pd.factorize(frame[self.country], sort=True)[0]
        if self.columns:
            full = frame[self.weights].to_numpy(float)[:, None]
            shifts, block = frame[list(self.columns)].to_numpy(float) / full - 1, country
        else:
            signs = [1.0, -1.0] if self.both_halves else [1.0]
            shifts = np.outer(2 * frame[self.half].to_numpy(float) - 1, signs)
            zone = pd.factorize(frame[self.zone], sort=True)[0]
            block = np.unique(country * rows + zone, return_inverse=True)[1]
        # A row takes part only in the replicates of its own block: its country, or its zone.
        width = shifts.shape[1]
        replicate = block[:, None] * width + np.arange(width)
        return sparse.csc_array(
            (shifts.ravel(), replicate.ravel(), np.arange(rows + 1) * width),
            shape=((block.max() + 1) * width, rows),
        )


def _numbers(frame: pd.DataFrame) -> pd.DataFrame:
    plain = pd.DataFrame(frame).loc[:, ~frame.columns.duplicated()]
    return plain.select_dtypes("number", exclude=["timedelta", "complex"])


def numbered_runs(frame: pd.DataFrame, fewest: int) -> dict[str, pd.DataFrame]:
    """Return the sets of numeric columns whose names differ only in their digits."""
    numbers, runs = _numbers(frame), defaultdict(list)
    for name in numbers:
        runs[re.sub(r"\d+", "#", str(name))].append(name)
    return {stem: numbers[run].astype(float) for stem, run in runs.items() if len(run) >= fewest}


def look_like_weights(frame: pd.DataFrame, weights: Any = None) -> list[Any]:
    """Return the columns that look like replicate weights, and the full weight behind them.

    They are a long numbered run of columns with nearly equal totals. Either their name says that
    they are weights, or they average to another column, row by row.
    """
    found = []
    for stem, run in numbered_runs(frame, _FEWEST_REPLICATES).items():
        run = run.drop(columns=[weights], errors="ignore")
        totals = run.sum()
        if (run < 0).any(axis=None) or not totals.std() < 0.1 * totals.mean():
            continue
        average = run.mean(axis=1)
        full = [
            name
            for name, values in _numbers(frame).items()
            if name not in run and _follows(values.astype(float), average, name == weights)
        ]
        # Ratings average to their mean score too, but take few values.
        continuous = run.iloc[:, 0].nunique() > 20 and (run % 1 > 0).any(axis=None)
        if _NAMED_AS_WEIGHTS.search(stem) or weights in full or (full and continuous):
            found += list(run) + [name for name in full if name != weights]
    return found


def _follows(column: pd.Series, average: pd.Series, is_weight: bool) -> bool:
    if ((column - average).abs() <= 0.25 * average).mean() <= 0.9:
        return False
    if min(column.std(), average.std()) > 0:
        return bool(column.corr(average) > 0.9)
    return is_weight
