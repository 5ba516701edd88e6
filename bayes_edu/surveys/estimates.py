"""Means for the groups and countries of a domain, with the design's standard errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.surveys.design import SurveyDesign

ALL = "all"


@dataclass(frozen=True, eq=False)
class WholeSample:
    """Every sampled row with its own weight, which a study and all its subsets share.

    ``roles`` are the arguments of ``SurveyDesign.of``.
    """

    rows: pd.DataFrame
    roles: dict[str, Any]
    country: Any
    equal_countries: bool

    @cached_property
    def design(self) -> SurveyDesign:
        return SurveyDesign.of(self.rows, **self.roles)

    def means(
        self, values: np.ndarray, domain: np.ndarray, groups: pd.Series | None
    ) -> pd.DataFrame:
        """Return ``students``, ``mean`` and ``se`` of (row, plausible value) within a domain.

        The index has the countries, if there are several, and the groups, if any.
        """
        by = None if groups is None else groups.name
        groups = pd.Series(ALL, range(len(domain))) if groups is None else groups
        codes, labels = pd.factorize(groups, sort=True, use_na_sentinel=False)
        codes = np.where(domain, codes, -1)
        countries = [] if self.country is None else self.rows[self.country][domain].unique()
        if len(countries) < 2:
            table = _group_means(self.design, values, codes)
            return table.set_axis(labels[table.index]).rename_axis(by)
        parts = dict(self._by_country(sorted(countries), values, codes))
        if self.equal_countries:
            parts[ALL] = _average(list(parts.values()))
        else:
            parts[ALL] = _group_means(self.design, values, codes)
        named = {name: part.set_axis(labels[part.index]) for name, part in parts.items()}
        table = pd.concat(named, names=[self.country, by])
        return table.droplevel(1) if by is None else table

    def _by_country(
        self, countries: list[Any], values: np.ndarray, codes: np.ndarray
    ) -> Iterator[tuple[Any, pd.DataFrame]]:
        for name in countries:
            own = (self.rows[self.country] == name).to_numpy()
            yield name, _group_means(self.design.subset(own), values[own], codes[own])


def _group_means(design: SurveyDesign, values: np.ndarray, codes: np.ndarray) -> pd.DataFrame:
    """Return a row for each code of 0 or more."""
    present, rows = np.unique(codes[codes >= 0]), []
    for code in present:
        inside = codes == code
        rows.append((np.unique(design.student[inside]).size, *design.mean(values, inside)))
    return pd.DataFrame(rows, present, ["students", "mean", "se"])


def _average(countries: list[pd.DataFrame]) -> pd.DataFrame:
    """Return the plain average of independent estimates, over the countries that have a group."""
    stacked = pd.concat(countries)
    groups = stacked.groupby(level=0)
    variances = (stacked["se"] ** 2).groupby(level=0).sum(skipna=False)
    table = groups.agg({"students": "sum", "mean": "mean"})
    return table.assign(se=np.sqrt(variances) / groups.size())
