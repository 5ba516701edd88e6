"""Turn predictors into a standardized matrix, by a transform that is kept for new data."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_edu.data.labels import as_labels
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, yes_or_no
from bayes_edu.errors import DataError, listing, unknown

MAX_CATEGORIES = 200
_NO_ANSWER = re.compile(
    r"not? (applic|admin|reach|answer|respon|stated)|inapplic|not apply|^n/?a$|omitted|"
    r"invalid|missing|unknown|(not|n.t) know|refused|prefer not|valid skip",
    re.IGNORECASE,
)


def read_predictors(
    table: Table, columns: Sequence[Any], categorical: Iterable[Any] = ()
) -> pd.DataFrame:
    """Return predictors as floats, ordered labels or categories; ``categorical`` ones as the last.

    Categories are text, or unordered labels whose first is the reference level.
    """
    categorical = list(categorical)
    for column in categorical:
        if column not in columns:
            raise unknown("predictor to treat as categorical called", column, columns)
    cleaned = {
        column: _categories(table, column) if column in categorical else _predictor(table, column)
        for column in columns
    }
    return pd.DataFrame(cleaned, index=pd.RangeIndex(len(table)))


def level_names(table: Table, column: Any) -> dict[str, str]:
    """Return the words for a column's codes, from ``attrs["value_labels"]``."""
    words = table.frame.attrs.get("value_labels", {}).get(column, {})
    codes = as_labels(pd.Series(list(words), dtype=object)).astype("str")
    return dict(zip(codes, map(str, words.values()), strict=True))


def with_reference(values: pd.Series, reference: str) -> pd.Series:
    """Return categories with their reference level written into them, so that it is saved."""
    others = sorted(set(values.dropna()) - {reference})
    return values.astype("str").astype(pd.CategoricalDtype([reference, *others]))


def _categories(table: Table, column: Any) -> pd.Series:
    """Read a column as text. Its commonest level is the reference, unless that is no answer."""
    given, checked = table.column(column), column in table.checked
    values, words = as_labels(given).astype("str"), level_names(table, column)
    if not values.count():
        return values
    if checked and isinstance(given.dtype, pd.CategoricalDtype) and not given.cat.ordered:
        return with_reference(values, str(given.cat.categories[0]))
    levels = _by_frequency(values)
    answers = [x for x in levels if not _NO_ANSWER.search(words.get(x, "" if checked else x))]
    return with_reference(values, answers[0]) if answers and answers[0] != levels[0] else values


def _by_frequency(values: pd.Series) -> pd.Index:
    return values.value_counts().sort_index().sort_values(ascending=False, kind="stable").index


def copies(predictors: pd.DataFrame, summary: DataSummary, kept: Container[Any] = ()) -> list[Any]:
    """Note and return the columns to drop, as they repeat an earlier one in any units or words."""
    probe = np.random.default_rng(0).standard_normal(len(predictors))
    first: dict[tuple, Any] = {}
    found = []
    for column, values in predictors.items():
        if _is_constant(values):
            continue
        if values.dtype == float:
            numbers = values.to_numpy()
        else:
            numbers = pd.factorize(values, sort=_is_ordered(values))[0] + 0.0
            numbers[values.isna()] = np.nan
        standard = np.nan_to_num((numbers - np.nanmean(numbers)) / np.nanstd(numbers))
        indicators = values.dtype != float and not _is_ordered(values) and values.nunique() > 2
        # Equal projections on a random direction mean equal columns.
        key = (indicators, *np.round([abs(standard @ probe), np.isnan(numbers) @ probe], 7))
        if first.setdefault(key, column) != column and column not in kept:
            summary.note(f"Column {column} dropped", 1, f"it repeats {first[key]}")
            found.append(column)
    return found


def _predictor(table: Table, column: Any) -> pd.Series:
    values = table.values(column)
    if values.dtype == float:
        if isinstance(table.column(column).dtype, pd.CategoricalDtype):
            why = "its categories are numbers; list it under categorical= for one effect each"
            table.summary.note(f"{column} read as numbers", values.count(), why)
        # R's NA is a signalling NaN, which np.nanmin does not skip.
        numbers = table.numbers(column, missing=True).to_numpy()
        return pd.Series(np.where(np.isnan(numbers), np.nan, numbers), name=column, copy=False)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values
    if (binary := yes_or_no(values)).count() == values.count() and binary.nunique() == 2:
        table.summary.note(f"{column} recoded", values.count(), "yes counts as 1, and no as 0")
        return binary
    numeric = pd.to_numeric(values.str.replace(",", "."), errors="coerce").notna()
    if numeric.sum() > values.count() / 2:
        stray = values.notna() & pd.to_numeric(values, errors="coerce").isna()
        table.refuse(column, stray, "numbers throughout, unless it is listed under categorical=")
    return _categories(table, column)


@dataclass(frozen=True)
class _Coding:
    """How one column becomes terms: a number, an indicator for each level, and one for gaps."""

    column: Any
    levels: tuple[str, ...]  # empty for plain numbers
    ordered: bool
    flags_gaps: bool

    @property
    def indicated(self) -> tuple[str, ...]:
        """The levels that have an indicator; the first of ``levels`` is their reference."""
        return () if self.ordered else self.levels[1:]

    @property
    def names(self) -> list[str]:
        names = [f"{self.column}={level}" for level in self.indicated]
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
        values = as_labels(table.column(self.column)).astype("str")
        unseen = values.notna() & ~values.isin(self.levels)
        table.refuse(self.column, unseen, f"categories in the fitted data: {listing(self.levels)}")
        return values


@dataclass(frozen=True)
class Design:
    """A stored transform from predictors to terms of mean 0 and SD 1.

    A category gets an indicator for each level but its reference. A missing value takes the
    term's mean and, with ``flag_gaps``, an indicator of its own.

    Attributes
    ----------
    names, sources
        Each term's name, and the column that it comes from.
    centre, sd
        Each term's mean and SD where observed.
    scale
        What each term is divided by: a coefficient over ``scale`` is in raw units.
    pairs
        (term, 2): the lower and higher value of a term that has just two, and otherwise NaN.
    """

    codings: tuple[_Coding, ...]
    names: list[str]
    sources: list[Any]
    centre: np.ndarray
    sd: np.ndarray
    scale: np.ndarray
    pairs: np.ndarray

    @classmethod
    def learn(
        cls,
        predictors: pd.DataFrame,
        summary: DataSummary,
        flag_gaps: bool = True,
        filling: str = "set to the mean",
    ) -> Self:
        """Learn the transform from the result of ``read_predictors``, dropping constants."""
        codings, moments = [], [np.empty((4, 0))]
        for column, values in predictors.items():
            if _is_constant(values):
                why = "it is constant" if values.count() else "it is empty"
                summary.note(f"Column {column} dropped", 1, why)
                continue
            gaps = int(pd.isna(values.array).sum())
            how = filling + (", with an indicator" if flag_gaps else "")
            summary.note(f"Missing values of {column}", gaps, how)
            coding = _Coding(column, _levels(values), _is_ordered(values), flag_gaps and gaps > 0)
            if coding.indicated:
                why = f"the others are set against {coding.levels[0]!r}"
                summary.note(f"Reference level of {column}", values.eq(coding.levels[0]).sum(), why)
            codings.append(coding)
            moments.append(_moments(coding.expand(values)))
        names = [name for coding in codings for name in coding.names]
        if len(set(names)) < len(names):
            clash = pd.Index(names)[pd.Index(names).duplicated()]
            raise DataError(f"Two predictors would both be called {listing(clash)}; rename one.")
        sources = [coding.column for coding in codings for _ in coding.names]
        centre, sd, *pairs = np.hstack(moments)
        return cls(tuple(codings), names, sources, centre, sd, sd, np.column_stack(pairs))

    def in_own_units(self) -> Self:
        """Scale each term of two values as if they were equally common, however rare one is."""
        halves = np.ptp(self.pairs, axis=1) / 2
        return replace(self, scale=np.where(np.isnan(halves), self.sd, halves))

    def of_terms(self, used: np.ndarray) -> Self:
        """Return the transform of just these terms, which must list each of their columns whole."""
        names, sources = ([x[term] for term in used] for x in (self.names, self.sources))
        codings = {coding.column: coding for coding in self.codings}
        kept = tuple(codings[column] for column in dict.fromkeys(sources))
        arrays = (x[used] for x in (self.centre, self.sd, self.scale, self.pairs))
        return type(self)(kept, names, sources, *arrays)

    @property
    def contrasts(self) -> dict[str, tuple[str, str]]:
        """The level and the reference level of each indicator, by its name."""
        return {
            name: (level, coding.levels[0])
            for coding in self.codings
            for name, level in zip(coding.names, coding.indicated, strict=False)
        }

    def matrix(self, predictors: pd.DataFrame, gap: float = 0.0) -> np.ndarray:
        """Return the terms of cleaned predictors, as (row, term), with ``gap`` where missing."""
        matrix, start = np.empty((len(predictors), len(self.names))), 0
        for coding in self.codings:
            terms = coding.expand(predictors[coding.column])
            span = slice(start, start + terms.shape[1])
            terms = (terms - self.centre[span]) / self.scale[span]
            matrix[:, span] = np.where(np.isnan(terms), gap, terms)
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

    def apply(self, table: Table, gap: float = 0.0) -> np.ndarray:
        """Return the terms of new data, matching its columns by name."""
        columns = {coding.column: coding.read(table) for coding in self.codings}
        return self.matrix(pd.DataFrame(columns, index=pd.RangeIndex(len(table))), gap)


def _moments(terms: np.ndarray) -> np.ndarray:
    """Return each term's mean and SD, and its two values if it has no more."""
    low, high = np.nanmin(terms, axis=0), np.nanmax(terms, axis=0)
    pair = np.where(((low < terms) & (terms < high)).any(axis=0), np.nan, [low, high])
    return np.array([np.nanmean(terms, axis=0), np.nanstd(terms, axis=0), *pair])


def _is_ordered(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype) and bool(values.dtype.ordered)


def _is_constant(values: pd.Series) -> bool:
    if values.dtype == float:
        # Rounding can leave differences in the last digits of a constant.
        known = (numbers := values.to_numpy())[~np.isnan(numbers)]
        return known.size < 2 or not known.std() > 1e-13 * max(np.abs(known).max(), 1e-100)
    return values.nunique() < 2


def _levels(values: pd.Series) -> tuple[str, ...]:
    if _is_ordered(values):
        return tuple(values.cat.categories)
    if values.dtype == float:
        return ()
    counts = values.astype("str").value_counts().sort_index()
    if len(counts) > min(MAX_CATEGORIES, max(20, values.count() / 2)):
        raise DataError(
            f"Predictor {values.name!r} has {len(counts):,} different labels in {values.count():,} "
            f"rows, so it looks like an ID. Leave it out, or merge its labels into at most "
            f"{MAX_CATEGORIES} categories that each hold several rows."
        )
    reference = counts.idxmax()
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.categories[0] in counts:
        reference = values.cat.categories[0]
    return (str(reference), *counts.index.drop(reference))
