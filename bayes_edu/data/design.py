"""Turn predictors into a standardized matrix, by a transform that is kept for new data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_edu.data.labels import as_labels
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, yes_or_no
from bayes_edu.errors import DataError, listing, unknown

MAX_CATEGORIES = 200


def read_predictors(
    table: Table, columns: Sequence[Any], categorical: Iterable[Any] = ()
) -> pd.DataFrame:
    """Return predictors as floats, ordered labels or text; ``categorical`` ones always as text."""
    categorical = list(categorical)
    for column in categorical:
        if column not in columns:
            raise unknown("predictor to treat as categorical called", column, columns)
    cleaned = {
        column: _categories(table, column) if column in categorical else _predictor(table, column)
        for column in columns
    }
    return pd.DataFrame(cleaned, index=pd.RangeIndex(len(table)))


def _categories(table: Table, column: Any) -> pd.Series:
    return as_labels(table.column(column)).astype("str")


def _predictor(table: Table, column: Any) -> pd.Series:
    values = table.values(column)
    if values.dtype == float:
        if isinstance(table.column(column).dtype, pd.CategoricalDtype):
            why = "its categories are numbers; list it under categorical= for one effect each"
            table.summary.note(f"{column} read as numbers", values.count(), why)
        return table.numbers(column, missing=True)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values
    if (binary := yes_or_no(values)).count() == values.count() and binary.nunique() == 2:
        table.summary.note(f"{column} recoded", values.count(), "yes counts as 1, and no as 0")
        return binary
    numeric = pd.to_numeric(values.str.replace(",", "."), errors="coerce").notna()
    if numeric.sum() > values.count() / 2:
        stray = values.notna() & pd.to_numeric(values, errors="coerce").isna()
        table.refuse(column, stray, "numbers throughout, unless it is listed under categorical=")
    return values


@dataclass(frozen=True)
class _Coding:
    """How one column becomes terms: a number, an indicator for each level, and one for gaps."""

    column: Any
    levels: tuple[str, ...]  # empty for plain numbers
    ordered: bool
    flags_gaps: bool

    @property
    def names(self) -> list[str]:
        indicators = bool(self.levels) and not self.ordered
        names = [f"{self.column}={level}" for level in self.levels[1:]] if indicators else []
        return (names or [str(self.column)]) + [f"{self.column} missing"] * self.flags_gaps

    def expand(self, values: pd.Series) -> np.ndarray:
        """Return this column's terms, NaN where the value is missing."""
        if self.levels:
            codes = pd.Index(self.levels).get_indexer(pd.Index(values.astype("str")))[:, None]
            terms = codes + 1.0 if self.ordered else codes == np.arange(1, len(self.levels))
            terms = np.where(codes < 0, np.nan, terms)
        else:
            terms = values.to_numpy(float)[:, None]
        return np.column_stack([terms, np.isnan(terms[:, 0])]) if self.flags_gaps else terms

    def read(self, table: Table) -> pd.Series:
        """Read this column of new data as it was read for the fit."""
        values = table.values(self.column)
        if not self.levels:
            if values.dtype != float and (binary := yes_or_no(values)).count() == values.count():
                return binary
            return table.numbers(self.column, missing=True)
        values = _categories(table, self.column)
        unseen = values.notna() & ~values.isin(self.levels)
        table.refuse(self.column, unseen, f"categories in the fitted data: {listing(self.levels)}")
        return values


@dataclass(frozen=True)
class Design:
    """A stored transform from predictors to terms of mean 0 and SD 1.

    A category gets an indicator for each level but its commonest. A missing value takes the
    term's mean and, with ``flag_gaps``, an indicator of its own.

    Attributes
    ----------
    names, sources
        Each term's name, and the column that it comes from.
    centre, scale
        Each term's mean and SD where observed: a coefficient over ``scale`` is in raw units.
    """

    codings: tuple[_Coding, ...]
    names: list[str]
    sources: list[Any]
    centre: np.ndarray
    scale: np.ndarray

    @classmethod
    def learn(cls, predictors: pd.DataFrame, summary: DataSummary, flag_gaps: bool = True) -> Self:
        """Learn the transform from the result of ``read_predictors``, dropping constants."""
        codings, moments = [], [np.empty((2, 0))]
        for column, values in predictors.items():
            if _is_constant(values):
                why = "it is constant" if values.count() else "it is empty"
                summary.note(f"Column {column} dropped", 1, why)
                continue
            gaps = int(values.isna().sum())
            how = "set to the mean" + (", with an indicator" if flag_gaps else "")
            summary.note(f"Missing values of {column}", gaps, how)
            ordered = isinstance(values.dtype, pd.CategoricalDtype)
            coding = _Coding(column, _levels(values), ordered, flag_gaps and gaps > 0)
            terms = coding.expand(values)
            codings.append(coding)
            moments.append(np.array([np.nanmean(terms, axis=0), np.nanstd(terms, axis=0)]))
        names = [name for coding in codings for name in coding.names]
        if len(set(names)) < len(names):
            clash = pd.Index(names)[pd.Index(names).duplicated()]
            raise DataError(f"Two predictors would both be called {listing(clash)}; rename one.")
        sources = [coding.column for coding in codings for _ in coding.names]
        centre, scale = np.hstack(moments)
        return cls(tuple(codings), names, sources, centre, scale)

    def matrix(self, predictors: pd.DataFrame) -> np.ndarray:
        """Return the terms of cleaned predictors, as (row, term)."""
        matrix, start = np.empty((len(predictors), len(self.names))), 0
        for coding in self.codings:
            terms = coding.expand(predictors[coding.column])
            span = slice(start, start + terms.shape[1])
            matrix[:, span] = np.nan_to_num((terms - self.centre[span]) / self.scale[span])
            start = span.stop
        return matrix

    def without_unseen(self, predictors: pd.DataFrame) -> pd.DataFrame:
        """Blank the categories that the transform never saw, as a held-out fold may hold."""
        known = predictors.copy(deep=False)
        for coding in self.codings:
            if coding.levels:
                values = known[coding.column]
                known[coding.column] = values.where(values.isin(coding.levels))
        return known

    def apply(self, table: Table) -> np.ndarray:
        """Return the terms of new data, matching its columns by name."""
        columns = {coding.column: coding.read(table) for coding in self.codings}
        return self.matrix(pd.DataFrame(columns, index=pd.RangeIndex(len(table))))


def _is_constant(values: pd.Series) -> bool:
    if values.dtype == float:
        # Rounding can leave differences in the last digits of a constant.
        return not values.std() > 1e-13 * max(values.abs().max(), 1e-100)
    return values.nunique() < 2


def _levels(values: pd.Series) -> tuple[str, ...]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return tuple(values.cat.categories)
    if values.dtype == float:
        return ()
    counts = values.value_counts().sort_index()
    if len(counts) > min(MAX_CATEGORIES, max(20, values.count() / 2)):
        raise DataError(
            f"Predictor {values.name!r} has {len(counts):,} different labels in {values.count():,} "
            f"rows, so it looks like an ID. Leave it out, or merge its labels into at most "
            f"{MAX_CATEGORIES} categories that each hold several rows."
        )
    reference = counts.idxmax()
    return (str(reference), *counts.index.drop(reference))
