"""Expected outcomes of new rows, from draws of the parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_edu.data.design import Design
from bayes_edu.data.labels import as_labels, locate
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table
from bayes_edu.errors import one_of
from bayes_edu.families import Family
from bayes_edu.inference.prediction import (
    even_normals,
    even_uniforms,
    predictions,
    row_chunks,
    summarize,
)
from bayes_edu.models.elastic_net.data.cleaning import as_table, has_labels, labels_of
from bayes_edu.models.elastic_net.data.sample import Sample

#: Added to a draw of the intercept or the coefficients, for what the survey's design adds.
SHIFTS = {"centred_intercept": "intercept_design_shift", "slopes": "design_shifts"}


def slopes_of(draws: Mapping[Any, Any], by_design: bool = True) -> np.ndarray:
    """Return the coefficients of all scaled terms, from values of the free variables."""
    names = [f"{kind}_coefficients" for kind in ("unpenalized", "penalized")]
    slopes = np.concatenate([np.asarray(draws[name]) for name in names if name in draws], axis=-1)
    return slopes + np.asarray(draws.get(SHIFTS["slopes"], 0.0)) if by_design else slopes


def intercept_of(draws: Mapping[Any, Any]) -> Any:
    """Return the intercept at the terms' means."""
    return draws["centred_intercept"] + draws.get(SHIFTS["centred_intercept"], 0.0)


def new_table(sample: Sample, new: Any) -> Table:
    """Return new rows, whose values are judged beside the fitted ones."""
    table = as_table(new, "new", fitted=sample.frame)
    table.summary = DataSummary()
    return table


def new_terms(design: Design, table: Table, unseen: str) -> np.ndarray:
    """Return the terms of new rows, NaN for a gap. An unseen category is an error, or a gap."""
    if one_of("unseen setting", unseen, ("error", "missing")) == "missing":
        table = table.rows(np.ones(len(table), bool))
        for coding in design.codings:
            if coding.levels:
                labels = as_labels(table.column(coding.column)).astype("str")
                new = labels.notna() & ~labels.isin(coding.levels)
                why = "their category is not in the fitted data"
                table.summary.note(f"Values of {coding.column} set to missing", new.sum(), why)
                table.frame[coding.column] = labels.mask(new).to_numpy()
    return design.apply(table, np.nan)


@dataclass(frozen=True)
class Predictor:
    """Draws of a regression on some of a sample's terms, flattened over chains.

    Attributes
    ----------
    used
        The terms that ``slopes`` belong to.
    others
        The draws of the noise's SD or of the gaps between cutpoints, by the graph's names.
    group_sds, effects
        (draw, grouping) and (draw, level): without groupings, the regression is for new groups.
    imputes
        Whether a gap is imputed from the row's other terms, or else takes the term's mean.
    """

    sample: Sample
    family: Family
    used: np.ndarray
    intercept: np.ndarray
    slopes: np.ndarray
    others: Mapping[str, np.ndarray]
    group_sds: np.ndarray
    effects: np.ndarray
    imputes: bool

    @classmethod
    def of(cls, sample: Sample, draws: Mapping[Any, Any]) -> Self:
        """Gather draws of the free variables, whose leading axes may be chain and draw."""
        intercept, groups = np.ravel(intercept_of(draws)), sample.groups

        def flat(name: str) -> np.ndarray:
            return np.reshape(np.asarray(draws.get(name, ())), (intercept.size, -1))

        slopes, sds = slopes_of(draws).reshape(intercept.size, -1), flat("group_sd")
        return cls(
            *(sample, sample.family, np.arange(slopes.shape[1]), intercept, slopes),
            {name: flat(name) for name in ("noise_sd", "cutpoint_gaps") if name in draws},
            *(sds, flat("group_raw") * sds.repeat(groups.sizes, axis=1)),
            sample.options["missing"] == "impute",
        )

    def with_terms(self, used: np.ndarray, coefficients: np.ndarray, **changes: Any) -> Self:
        """Return a regression for new groups, from (draw, intercept and then these terms)."""
        none = np.empty((len(coefficients), 0))
        changes |= {"intercept": coefficients[:, 0], "slopes": coefficients[:, 1:]}
        return replace(self, used=used, group_sds=none, effects=none, **changes)

    @property
    def design(self) -> Design:
        """The transform of the terms in use."""
        return self.sample.design.of_terms(self.used)

    @property
    def noise_sd(self) -> Any:
        """The noise's SD as (draw, 1); 1 for levels."""
        return self.others.get("noise_sd", 1.0)

    def locate(self, table: Table, quietly: bool) -> np.ndarray:
        """Return (grouping, row) levels: -1 for a new one, or if ``table`` does not give it."""
        groups, roles = self.sample.groups, self.sample.options
        levels = np.full((self.group_sds.shape[1], len(table)), -1)
        origins = {self.sample.origin, table.frame.attrs["sample"]}
        if len(origins - {None}) > 1:
            return levels
        quietly |= None not in origins  # a held-out part of the same survey has new groups
        for level, column, known in zip(levels, groups.columns, groups.labels, strict=False):
            if has_labels(table, column, roles):
                labels = labels_of(table, column, roles)
                given = labels.dropna()
                found = (
                    pd.Index(known).get_indexer(pd.Index(given))
                    if quietly
                    else locate(given, known)
                )
                level[labels.notna()] = found
        return levels

    def linear(self, terms: np.ndarray, levels: np.ndarray | None = None) -> Any:
        """Return the function from a slice of these rows to their linear predictor (draw, row)."""
        count, spread = self.intercept.size, np.zeros(len(terms))
        if np.isnan(terms).any() and self.imputes:
            terms, spread = self.sample.population.fill(terms, self.used, self.slopes.mean(axis=0))
        terms, unknown = np.nan_to_num(terms), even_normals(count, 0)[:, None]
        new = [sd * even_normals(count, k + 1) for k, sd in enumerate(self.group_sds.T)]
        intercept, starts = self.intercept[:, None], self.sample.groups.starts

        def of_rows(rows: slice) -> np.ndarray:
            total = self.slopes @ terms[rows].T
            total += intercept
            for k, effect in enumerate(new):
                if levels is None:
                    total += effect[:, None]
                else:
                    level = levels[k, rows]
                    total += np.where(
                        level < 0, effect[:, None], self.effects[:, starts[k] + level]
                    )
            return total + unknown * spread[rows] if spread[rows].any() else total

        return of_rows

    def _means(self, terms: np.ndarray, levels: np.ndarray | None, reduce: Any) -> np.ndarray:
        linear, chunks = self.linear(terms, levels), row_chunks(len(terms), self.intercept.size)
        return np.concatenate([reduce(linear(rows)) for rows in chunks])

    def probabilities(self, terms: np.ndarray, levels: np.ndarray | None = None) -> np.ndarray:
        """Return the posterior mean probability of each (row, level of the outcome)."""
        of_levels = self.family.probabilities  # type: ignore[attr-defined]
        return self._means(terms, levels, lambda linear: of_levels(linear, 1.0, self.others))

    def mean_linear(self, terms: np.ndarray, levels: np.ndarray | None = None) -> np.ndarray:
        """Return each row's posterior mean linear predictor."""
        return self._means(terms, levels, lambda linear: linear.mean(axis=0))

    def predict(self, new: Any, prob: float, unseen: str, noise: bool) -> pd.DataFrame:
        """Return the table of ``fit.predict``."""
        table, family, count = new_table(self.sample, new), self.family, self.intercept.size
        terms, levels = new_terms(self.design, table, unseen), self.locate(table, False)
        linear, uniform = self.linear(terms, levels), even_uniforms(count, 99)[:, None]

        def draws_of(rows: slice) -> np.ndarray:
            if noise:
                return family.scores(linear(rows), self.noise_sd, self.others, uniform)
            return family.expected(linear(rows), self.noise_sd, self.others)

        result = summarize(draws_of, len(table), count, prob)
        if family.levels not in ((), ("0", "1")):
            names = [f"probability[{level}]" for level in family.levels]
            result[names] = self.probabilities(terms, levels)
        if len(levels):
            result["new_group"] = (levels < 0).any(axis=0)
        what = "outcome" if self.sample.binary else "score"
        return predictions(result.set_axis(table.frame.index), noise, what)
