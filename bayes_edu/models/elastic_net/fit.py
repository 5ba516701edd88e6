"""The results of the elastic-net logit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.data.labels import locate
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, listing, one_of, whole_number
from bayes_edu.fit import Fit
from bayes_edu.inference.draws import flatten, pooled, spaced
from bayes_edu.models.elastic_net import performance, pooling
from bayes_edu.models.elastic_net.cleaning import as_table
from bayes_edu.models.elastic_net.effects import marginal_effects
from bayes_edu.models.elastic_net.prediction import Predictor, new_terms
from bayes_edu.output.tables import PROB, intervals

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.model import ElasticNetLogit  # noqa: F401
    from bayes_edu.models.elastic_net.selection import Selection
    from bayes_edu.output.figures import Plot

_SCALES = {
    "standardized": "Change in log odds for one SD",
    "raw": "Change in log odds for one unit",
    "odds_ratio": "Odds ratio for one unit",
    "marginal_effect": "Average change in probability for one unit",
}


class ElasticNetFit(Fit["ElasticNetLogit"]):
    """A posterior of the elastic-net logit, pooled over any plausible values."""

    @property
    def _pooled(self) -> bool:
        return pooling.VALUE in self.raw.coords

    def _predictor(self, most: int = 4000) -> Predictor:
        return Predictor.of(self.model, spaced(self.raw, most))

    def coefficients(self, scale: str = "standardized", prob: float = PROB) -> pd.DataFrame:
        """Return each term's coefficient beside its question, with the chance that it is positive.

        Parameters
        ----------
        scale
            ``"standardized"`` (log odds for one SD), ``"raw"`` (log odds for one unit),
            ``"odds_ratio"`` (for one unit), or ``"marginal_effect"`` (the weighted mean change in
            probability for one unit). A category is set against its predictor's commonest one.
        prob
            The probability in each interval.
        """
        slopes = pooled(self.model._slopes(self.raw))
        draws = slopes
        if one_of("scale", scale, _SCALES) == "marginal_effect":
            draws = marginal_effects(self.model, self._predictor(1000))
        elif scale != "standardized":
            draws = slopes / self.model.design.scale
        if scale == "odds_ratio":
            draws = np.exp(np.minimum(draws, 300))
        labels = self.model.labels
        table = intervals(draws, prob, labels.index).assign(
            probability_positive=(slopes > 0).mean(axis=0)
        )
        return labels.to_frame().join(table)

    def plot_coefficients(
        self, scale: str = "standardized", top: int | None = 25, prob: float = PROB
    ) -> "Plot":
        """Plot coefficients with intervals, the largest standardized ones first.

        Parameters
        ----------
        scale, prob
            As in ``coefficients``.
        top
            How many terms to show; None for all.
        """
        from bayes_edu.models.elastic_net.plots import coefficient_plot

        order = self.coefficients()["mean"].abs().sort_values(ascending=False).index
        shown = order if top is None else order[: whole_number("top", top)]
        table = self.coefficients(scale, prob).loc[shown]
        return coefficient_plot(
            table, f"{_SCALES[scale]} ({prob:.0%} interval)", scale == "odds_ratio"
        )

    def group_effects(self, prob: float = PROB) -> pd.DataFrame:
        """Return each group's intercept, in log odds about the overall one."""
        if not len(self.model.groups):
            raise DataError("This model has no groups; name their column with group=.")
        draws = pooled(self.idata["posterior"]["group_effects"])
        return intervals(draws, prob, pd.Index(self.model.groups, name=self.model.options["group"]))

    def _locate(self, table: Table, quietly: bool) -> np.ndarray:
        """Return each row's group, or -1 for a new one or if ``table`` has no such column."""
        column, known = self.model.options["group"], self.model.groups
        if column is None or column not in [*table.frame.columns, *table.frame.index.names]:
            return np.full(len(table), -1)
        labels = table.labels(column)
        return pd.Index(known).get_indexer(pd.Index(labels)) if quietly else locate(labels, known)

    def predict(self, new: Any, prob: float = PROB, unseen: str = "error") -> pd.DataFrame:
        """Return the probability of the outcome for each row of ``new``, with an interval.

        Parameters
        ----------
        new
            A table or a study with the predictors. A missing answer takes the fitted mean. A
            group that is new, or not given, is drawn from the population and flagged.
        prob
            The probability in each interval.
        unseen
            Whether a category that the fitted data lack is an ``"error"`` or ``"missing"``.
        """
        table = as_table(new, "new")
        terms, group = new_terms(self.model.design, table, unseen), self._locate(table, False)
        result = self._predictor().table(terms, group, prob, table.frame.index)
        return result.assign(new_group=group < 0) if len(self.model.groups) else result

    def evaluate(self, new: Any, threshold: float = 0.5) -> CheckResult:
        """Score predictions of held-out data: accuracy, AUC, Brier score, calibration and more.

        Parameters
        ----------
        new
            A table or a study with the predictors and outcomes. Its weights are used, plausible
            values are averaged over, and standard errors allow for its groups.
        threshold
            The probability above which a student is classed as having the outcome.
        """

        def probability(terms: np.ndarray, table: Table) -> np.ndarray:
            return self._predictor().mean(terms, self._locate(table, True))

        return performance.evaluate(self.model, self.model.design, probability, new, threshold)

    def select(
        self, size: int | None = None, *, max_size: int = 50, folds: int = 10, **options: Any
    ) -> "Selection":
        """Find a few predictors that predict about as well as all of them, by projection.

        The whole search is repeated without each fold, and the size is the smallest whose
        held-out log loss is within one standard error of the best size's.

        Parameters
        ----------
        size
            Take this many penalized predictors instead.
        max_size
            The most penalized predictors to try.
        folds
            The number of folds. Groups stay whole.
        **options
            ``random_seed`` (by default the fit's), ``cores`` and ``progressbar``.
        """
        from bayes_edu.models.elastic_net.selection import select

        return select(self, size, max_size, folds, options)

    def plausible_value(self, which: int | str) -> Self:
        """Return the fit of one plausible value, named by its column or its place from 0."""
        model = self.model.plausible_value(which)
        if not self._pooled:
            return self
        (column,) = model.options["outcome"]
        raw = pooling.draws_of(self.raw, column)
        if not raw.sizes["draw"]:
            raise DataError(f"Sampling was interrupted before it reached {column!r}.")
        stats = pooling.draws_of(self.idata["sample_stats"].to_dataset(), column)
        run = pooling.run_of(raw, stats, self.diagnostics, column)
        return self.from_run(model, run, self.settings)

    def plausible_value_variance(self) -> pd.DataFrame:
        """Return the share of each quantity's variance that the plausible values add.

        ``total_sd`` and ``share`` follow Rubin's rules, which allow for having only a few values,
        so ``total_sd`` is a little above the SD of the pooled draws.
        """
        if not self._pooled or len(set(self.raw[pooling.VALUE].to_numpy())) < 2:
            raise DataError(
                "This fit has one outcome; pass a list of plausible values as outcome=."
            )
        return pooling.variance_shares(self.reported)

    def _of_one_value(self, check: str, which: int | str, *arguments: Any) -> CheckResult:
        single = self.plausible_value(which)
        result = getattr(Fit, check)(single, *arguments)
        note = f" This is for the plausible value {single.model.options['outcome'][0]!r}."
        return replace(result, verdict=result.verdict + note * self._pooled)

    def ppc(self, draws: int | None = None, plausible_value: int | str = 0) -> CheckResult:
        """Compare one plausible value's outcomes with replicates, as ``Fit.ppc`` does."""
        return self._of_one_value("ppc", plausible_value, draws)

    def prior_sensitivity(self, plausible_value: int | str = 0) -> CheckResult:
        """Power-scale one plausible value's posterior, as ``Fit.prior_sensitivity`` does."""
        return self._of_one_value("prior_sensitivity", plausible_value)

    def loo(self, var_name: str | None = None, plausible_value: int | str = 0) -> Any:
        """Estimate one plausible value's fit to a new row of a known group, by PSIS-LOO.

        Each row's log likelihood is weighted. For new groups, use ``model.cross_validate``.
        """
        return Fit.loo(self.plausible_value(plausible_value), var_name)

    def _pointwise(self, group: str, draws: xr.Dataset, size: int, names: list[str]) -> xr.Dataset:
        if group != "log_likelihood":
            return super()._pointwise(group, draws, size, names)
        if self._pooled:
            raise DataError(
                "Each plausible value has its own likelihood; extend fit.plausible_value(0)."
            )
        values = super()._pointwise(group, draws, size, names)
        values["outcome"] *= self.model.weights.likelihood
        return values

    def _estimates(self, prob: float) -> pd.DataFrame:
        first = [name for name in self.reported.data_vars if name != "coefficients"]
        names, values = flatten(self.reported[[*first, "coefficients"]])
        table = intervals(values.reshape(len(names), -1).T, prob, names)
        mixing = self.diagnostics.table
        if self._pooled:
            mixing = pooling.worst(mixing, self.model.options["outcome"])
        if (labels := self.model.labels).any():
            table["label"] = [""] * len(first) + labels.tolist()
        return table.join(mixing)

    def _findings(self) -> list[str]:
        model, table = self.model, self.coefficients()
        clear = table[(table["lower"] > 0) | (table["upper"] < 0)]
        largest = clear["mean"].abs().sort_values(ascending=False).index
        findings = [
            f"Coefficients are log odds for one unit. {len(clear):,} of {len(table):,} have a "
            f"{PROB:.0%} interval that excludes zero"
            + (f"; the largest for one SD are {listing(largest[:5])}." if len(clear) else "."),
            "They are shrunken associations given all other predictors, not effects of changing "
            "one. Correlated predictors share the credit, so choose among them with select().",
        ]
        if (rarer := min((ones := model.observed["outcome"].sum()), len(model.matrix) - ones)) < 20:
            findings.append(
                f"The rarer outcome occurs {rarer} times, so the prior has a large say."
            )
        if 0 < len(model.groups) < 5:
            findings.append("With so few groups, the prior largely sets group_sd.")
        if model.options["weights"] is not None and not len(model.groups):
            findings.append(
                "Weights do not allow for clustering: if schools or classes were sampled, these "
                "intervals are too narrow until their column is named with group=."
            )
        if self._pooled and not self.diagnostics.interrupted:
            share = pooling.variance_shares(self.reported[["coefficients"]])["share"].mean()
            findings.append(
                f"The plausible values add {share:.0%} of a coefficient's variance, on average."
            )
        return findings

    def _figures(self) -> Mapping[str, "Plot"]:
        return {
            "The largest standardized coefficients": self.plot_coefficients(),
            "The same predictors, as changes in probability": self.plot_coefficients(
                "marginal_effect"
            ),
        }

    def _people(self) -> Mapping[str, pd.DataFrame]:
        return {"Group intercepts": self.group_effects()} if len(self.model.groups) else {}
