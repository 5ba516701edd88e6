"""One fit for each country, and which predictors hold in all of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.data.design import MAX_CATEGORIES, with_reference
from bayes_edu.data.labels import as_labels
from bayes_edu.errors import DataError, listing, unknown, whole_number
from bayes_edu.models.elastic_net.plots import countries_plot
from bayes_edu.output.export import ReturnsResults, exportable
from bayes_edu.output.figures import Plot
from bayes_edu.output.tables import PROB, Summary, html_table, html_text

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.fit import ElasticNetFit
    from bayes_edu.models.elastic_net.model import ElasticNetRegression


@dataclass(frozen=True, repr=False, eq=False)
class CountryFits(ReturnsResults):
    """The same model, fitted to each country alone.

    Attributes
    ----------
    fits
        Each country's fit.
    estimates
        Each country's coefficient of each term, for one SD of all the countries together.
    table
        For each term: each country's mean, in how many its interval lies above or below zero, and
        whether it lies on one side ``everywhere``. The most consistent come first.
    verdict
        The result in plain words.
    """

    fits: dict[Any, "ElasticNetFit"]
    estimates: pd.DataFrame
    table: pd.DataFrame
    verdict: str
    _label: str

    def plot(self, top: int | None = 25) -> Plot:
        """Plot each country's coefficient of the ``top`` most consistent terms; None for all."""
        shown = self.table if top is None else self.table[: whole_number("top", top)]
        return countries_plot(shown, self.estimates, self._label)

    def __repr__(self) -> str:
        return f"{fill(self.verdict, 100)}\n{Summary.of(self.table, [])!r}"

    def _repr_html_(self) -> str:
        return html_text(self.verdict) + html_table(self.table)


@dataclass(frozen=True)
class _Countries:
    """What a worker needs to make any one country's model."""

    kind: type["ElasticNetRegression"]
    tables: Mapping[str, pd.DataFrame]
    options: Mapping[str, Any]
    place: np.ndarray


def _fit_one(countries: _Countries, replicate: Replicate) -> "ElasticNetFit":
    rows = countries.place == replicate.index
    tables = {name: table[np.resize(rows, len(table))] for name, table in countries.tables.items()}
    return replicate.fit(countries.kind(**tables, **countries.options))


def fit_each(model: "ElasticNetRegression", by: Any, options: Mapping[str, Any]) -> CountryFits:
    """Fit each country through the runner, and compare them. See ``model.fit_each``."""
    frame, design = model.sample.frame.copy(deep=False), model.design
    if (by := model.options["country"] if by is None else by) is None:
        raise DataError("The model has one country. Name a column with country= or by=.")
    if by not in frame:
        raise unknown("predictor or country column called", by, frame)
    place, labels = pd.factorize(as_labels(frame[by]), sort=True)
    if not 1 < len(labels) <= MAX_CATEGORIES:
        raise DataError(f"{by!r} must have 2 to {MAX_CATEGORIES} values; it has {len(labels):,}.")
    words = model.tables["data"].attrs["levels"].get(str(by), {})
    names = [words.get(str(label), label) for label in labels]
    for coding in design.codings:  # so that a term means the same everywhere
        if coding.indicated:
            frame[coding.column] = with_reference(frame[coding.column], coding.levels[0])
    frame.attrs = model.tables["data"].attrs
    arguments = model._arguments_without(by)
    countries = _Countries(type(model), model.tables | {"data": frame}, arguments, place)
    done = run_replicates(
        partial(_fit_one, countries), len(names), {"draws": 1000, **options}, "Countries"
    )
    fits = {names[index]: fit for index, fit in done.results.items()}
    sd, parts = pd.Series(design.sd, design.names), {}
    for name, fit in fits.items():
        own, contrasts = fit.coefficients("raw"), fit.model.design.contrasts
        same = [x for x in own.index if x in sd and contrasts.get(x) == design.contrasts.get(x)]
        parts[name] = own.loc[same, ["mean", "sd", "lower", "upper"]].mul(sd[same], axis=0)
    estimates = pd.concat(parts, names=[by, "predictor"])
    table = _table(estimates, model.labels, len(names))
    holding = table.index[table["everywhere"]]
    verdict = (
        f"{len(holding):,} of {len(table):,} terms have a {PROB:.0%} interval on the same side of "
        f"zero for all {len(names)} values of {by!r}"
        + (f": {listing(holding, 8)}." if len(holding) else ".")
        + f" {((table['above'] > 0) & (table['below'] > 0)).sum():,} are clearly positive for some "
        "and clearly negative for others. An interval that includes zero does not show that a "
        "predictor has no bearing there."
    )
    if done.errors:
        verdict += f" There is no fit for {listing(names[index] for index in done.errors)}."
    label = f"Change in {'score' if model.sample.normal else 'log odds'} for one SD"
    return CountryFits(fits, exportable(estimates), exportable(table), verdict + done.caveat, label)


def _table(estimates: pd.DataFrame, labels: pd.Series, countries: int) -> pd.DataFrame:
    means = estimates["mean"].unstack(0)
    above, below = (
        x.groupby(level=1).sum() for x in (estimates["lower"] > 0, estimates["upper"] < 0)
    )
    counts = {"above": above, "below": below, "everywhere": np.maximum(above, below) == countries}
    table = pd.concat([labels[means.index], means, pd.DataFrame(counts)], axis=1)
    return table.iloc[np.lexsort([-means.mean(axis=1).abs(), -(above - below).abs()])]
