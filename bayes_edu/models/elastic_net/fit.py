"""The results of the elastic net."""

import copy
from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import DataError, listing, one_of, whole_number
from bayes_edu.fit import Fit
from bayes_edu.inference.draws import flatten, pooled, spaced
from bayes_edu.models.elastic_net.analyses.effects import marginal_effects, odds_ratios
from bayes_edu.models.elastic_net.analyses.performance import evaluate
from bayes_edu.models.elastic_net.analyses.selected import GROUP, Selection
from bayes_edu.models.elastic_net.analyses.selection import select
from bayes_edu.models.elastic_net.plots import coefficient_plot
from bayes_edu.models.elastic_net.predict import Predictor, slopes_of
from bayes_edu.output.figures import Plot
from bayes_edu.output.tables import PROB, intervals
from bayes_edu.surveys import plausible

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.model import ElasticNetRegression  # noqa: F401

_SCALES = {
    "standardized": "Change in {linear} for one SD",
    "raw": "Change in {linear} for one unit",
    "odds_ratio": "Odds ratio for one unit",
    "marginal_effect": "Average change in {expected} for one unit",
}


class ElasticNetFit(Fit["ElasticNetRegression"]):
    """A posterior of the elastic net, pooled over any plausible values and imputations."""

    def _predictor(self, most: int = 4000) -> Predictor:
        return Predictor.of(self.model.sample, spaced(self.raw, most))

    @property
    def _words(self) -> dict[str, str]:
        sample = self.model.sample
        expected = "probability" if sample.binary else "the expected score"
        return {"linear": "score" if sample.normal else "log odds", "expected": expected}

    def coefficients(self, scale: str = "standardized", prob: float = PROB) -> pd.DataFrame:
        """Return each term's coefficient beside its question, with the chance that it is positive.

        Parameters
        ----------
        scale
            ``"standardized"`` (score points or log odds for one SD), ``"raw"`` (for one unit),
            ``"odds_ratio"`` (for one unit), or ``"marginal_effect"`` (the weighted mean change in
            the probability or the expected score for one unit). For the last two, ``mean`` is the
            value at the coefficient's posterior mean. A category's label names its reference.
        prob
            The probability in each interval.
        """
        slopes, design = pooled(slopes_of(self.raw)), self.model.design
        raw, normal = slopes / design.scale, self.model.sample.normal
        if one_of("scale", scale, _SCALES) == "odds_ratio":
            if normal:
                raise DataError('A score has no odds; use scale="raw" or "standardized".')
            table = odds_ratios(raw, prob)
        elif scale == "marginal_effect" and not normal:
            table = marginal_effects(self._predictor(1000), slopes.mean(axis=0), prob)
        else:
            table = intervals(raw * design.sd if scale == "standardized" else raw, prob)
        labels = self.model.labels
        table = table.assign(probability_positive=(slopes > 0).mean(axis=0))
        return labels.to_frame().join(table.set_axis(labels.index))

    def plot_coefficients(
        self, scale: str = "standardized", top: int | None = 25, prob: float = PROB
    ) -> Plot:
        """Plot coefficients with intervals, the largest standardized ones first.

        Parameters
        ----------
        scale, prob
            As in ``coefficients``.
        top
            How many terms to show; None for all.
        """
        order = self.coefficients()["mean"].abs().sort_values(ascending=False).index
        shown = order if top is None else order[: whole_number("top", top)]
        table = self.coefficients(scale, prob).loc[shown]
        label = f"{_SCALES[scale].format(**self._words)} ({prob:.0%} interval)"
        return coefficient_plot(table, label, scale == "odds_ratio")

    def group_effects(self, prob: float = PROB) -> pd.DataFrame:
        """Return each group's intercept about the overall one, in score points or log odds.

        With several groupings, the index names the column and then the group.
        """
        groups = self.model.sample.groups
        if not len(groups):
            raise DataError("This model has no groups; name their column with group=.")
        draws = pooled(self.idata["posterior"]["group_effects"])
        tables = {
            column: intervals(
                draws[:, first : first + len(labels)], prob, pd.Index(labels, name=column)
            )
            for column, labels, first in zip(
                groups.columns, groups.labels, groups.starts, strict=False
            )
        }
        if len(tables) == 1:
            return tables[groups.columns[0]]
        return pd.concat(tables, names=["grouping", "group"])

    def predict(
        self, new: Any, prob: float = PROB, unseen: str = "error", noise: bool = False
    ) -> pd.DataFrame:
        """Return each row's probability or expected score, with an interval.

        Parameters
        ----------
        new
            A table or a study with the predictors. A missing answer is imputed from the row's
            others, or takes the fitted mean if the fit's did. A group that is new, or not given,
            is drawn from the population and flagged.
        prob
            The probability in each interval.
        unseen
            Whether a category that the fitted data lack is an ``"error"`` or ``"missing"``.
        noise
            Whether the interval is for one new outcome, or else for the expected one.
        """
        return self._predictor().predict(new, prob, unseen, noise)

    def evaluate(self, new: Any, threshold: float = 0.5, by: Any = None) -> CheckResult:
        """Score predictions of held-out data, with standard errors: AUC or RMSE, calibration, more.

        Parameters
        ----------
        new
            A table or a study with the predictors and outcomes. Its weights are used, plausible
            values are averaged over, and standard errors come from its replicates or groups.
        threshold
            The probability above which a student is classed as having a yes-or-no outcome.
        by
            A column of ``new``, for one block of the table for each of its values.
        """
        positive = self.model.tables["data"].attrs["positive"]
        return evaluate(self._predictor(), positive, new, threshold, by)

    def select(
        self, size: int | None = None, *, max_size: int = 50, folds: int = 10, **options: Any
    ) -> Selection:
        """Find a few predictors that predict about as well as all of them, by projection.

        The whole search is repeated without each fold, and the size is the smallest whose
        held-out loss is within one standard error of the best size's.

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
        return select(self, size, max_size, folds, options)

    @property
    def selection(self) -> Selection | None:
        """The selection that was saved with this fit, if one was."""
        return Selection._stored_in(self) if GROUP in self.idata.children else None

    def report(self, path: str | PathLike[str], include_people: bool = False) -> None:
        """Write the page of ``Fit.report``, with the selected predictors and how well they do.

        It makes a default selection first; ``selection.report`` takes one that you have made.
        """
        if GROUP in self.idata.children or not self.model.coords["penalized"]:
            return super().report(path, include_people)
        return self.select(progressbar=False).report(path, include_people)

    def extend(self, group: str, draws: int | None = None) -> xr.DataTree:
        """Add a group to ``idata`` as ``Fit.extend`` does. Each draw has its own imputation."""
        names, model = plausible.names_in(self.raw), self.model
        if group != "log_likelihood" or not names or len(model.options["outcome"]) > 1:
            return super().extend(group, draws)
        kept, single, parts = self._kept(["outcome"], draws), copy.copy(self), []
        for name in plausible.names_in(kept):
            single.model = model.plausible_value(name)
            single.raw = kept.isel(draw=kept[plausible.VALUE].to_numpy() == name)
            parts.append(single._group(group, ["outcome"], draws))
        self.idata[group] = xr.concat(parts, "draw") * model.sample.survey.likelihood
        return self.idata

    def _format_1_faults(self) -> list[str]:
        sample, faults = self.model.sample, []
        powers = sample.powers
        if (powers.clusters != 1).any():
            faults.append("It weighted groups by an approximation that can overstate group_sd.")
        if sample.has_gaps and sample.options["missing"] == "mean":
            faults.append("It filled gaps with means, which moves credit between predictors.")
        if "penalty" in self.model.priors:
            faults.append("It shrank large coefficients too far, and rare levels too little.")
        return faults

    def _estimates(self, prob: float) -> pd.DataFrame:
        first = [name for name in self.reported.data_vars if name != "coefficients"]
        names, values = flatten(self.reported[[*first, "coefficients"]])
        table = intervals(values.reshape(len(names), -1).T, prob, names)
        if (labels := self.model.labels).any():
            table["label"] = [""] * (len(table) - len(labels)) + labels.tolist()
        return table.join(plausible.worst(self.diagnostics.table, plausible.names_in(self.raw)))

    def _findings(self) -> list[str]:
        sample, table = self.model.sample, self.coefficients()
        clear = table[(table["lower"] > 0) | (table["upper"] < 0)]
        largest = clear.loc[clear["mean"].abs().nlargest(5).index]
        higher, lower = ("a higher score", "a lower one")
        if sample.binary:
            higher, lower = "a better chance of the outcome", "a worse chance"
        sides = [
            f"{listing(names)} with {side}"
            for names, side in (
                (largest.index[largest["mean"] > 0], higher),
                (largest.index[largest["mean"] < 0], lower),
            )
            if len(names)
        ]
        findings = [
            f"{len(clear):,} of {len(table):,} terms clearly go with the outcome, other answers "
            "being equal" + (f". The strongest are {', and '.join(sides)}." if sides else "."),
            f"Coefficients are changes in {self._words['linear']} for one unit, and one is clear "
            f"if its {PROB:.0%} interval excludes zero. They are shrunken associations, not "
            "effects of changing an answer. Correlated predictors share the credit, so choose "
            "among them with select().",
        ]
        ones, sizes = int(sample.numbers[:, 0].sum()), sample.groups.sizes
        if sample.binary and (rarer := min(ones, len(sample.frame) - ones)) < 20:
            findings.append(
                f"The rarer outcome occurs {rarer} times, so the prior has a large say."
            )
        if (sizes < 5).any():
            findings.append("With so few groups, the prior largely sets group_sd.")
        if sample.by_design:
            source = "replicate weights" if sample.survey.replicated else "clusters"
            findings.append(f"The coefficients' intervals allow for the sample's {source}.")
        elif sample.options["weights"] is not None and not sizes.size:
            findings.append(
                "Weights do not allow for clustering: if schools or classes were sampled, these "
                "intervals are too narrow until their column is named with group=."
            )
        if plausible.names_in(self.raw) and not self.diagnostics.interrupted:
            share = plausible.variance_shares(self.reported[["coefficients"]])["share"].mean()
            sources = ["plausible values"] * (sample.outcomes.shape[1] > 1)
            sources += ["imputations"] * (sample.imputes or sample.imputed is not None)
            findings.append(
                f"The {' and '.join(sources)} add {share:.0%} of a coefficient's variance, "
                "on average."
            )
        return findings + (selection._findings() if (selection := self.selection) else [])

    def _figures(self) -> Mapping[str, Plot]:
        second = f"The same predictors, as changes in {self._words['expected']} for one unit"
        return {
            "The largest standardized coefficients": self.plot_coefficients(),
            second: self.plot_coefficients("marginal_effect"),
        } | (selection._figures() if (selection := self.selection) else {})

    def _people(self) -> Mapping[str, pd.DataFrame]:
        return {"Group intercepts": self.group_effects()} if len(self.model.sample.groups) else {}
