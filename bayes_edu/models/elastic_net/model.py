"""The Bayesian elastic-net logit: which of many answers predict a yes-or-no outcome?"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.data.design import Design
from bayes_edu.data.labels import encode
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, one_of, whole_number
from bayes_edu.inference.sampler import Run, Sampler, Settings, Values
from bayes_edu.inference.settings import Seed
from bayes_edu.model import Model, Statistics
from bayes_edu.models.elastic_net import cleaning, statistics
from bayes_edu.models.elastic_net.density import penalty_for
from bayes_edu.models.elastic_net.distribution import ElasticNet, NonCentred
from bayes_edu.models.elastic_net.fit import ElasticNetFit
from bayes_edu.models.elastic_net.inspection import describe, inspect_data
from bayes_edu.models.elastic_net.performance import OutcomeValidation
from bayes_edu.models.elastic_net.pooling import pooled_run
from bayes_edu.models.elastic_net.sampler import lay_out, tuned_sampler
from bayes_edu.models.elastic_net.weights import Weights
from bayes_edu.priors import Prior, Priors
from bayes_edu.surveys.study import Study

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.classical import ClassicalElasticNet


class ElasticNetLogit(Model[ElasticNetFit]):
    """Which of many answers predict a yes-or-no outcome, such as reaching a benchmark?

    ``logit P(outcome) = intercept + predictors . coefficients + group``, with the elastic-net
    prior on the coefficients of the standardized predictors.

    Parameters
    ----------
    data
        One row for each student, or a study from ``timss.load``. A study supplies the outcomes,
        predictors, categorical predictors, schools, weights and students unless they are given.
    outcome
        The 0/1 or yes/no column, or a list with one column for each plausible value. For a
        table it is ``"advanced"`` by default. Rows without an outcome are left out.
    predictors
        The candidate predictors; by default every column without another role.
    group
        The column of schools or classes, which get intercepts and stay whole in every fold.
        None for no groups, which is the default for a table.
    weights
        The column of sampling weights, in any units. None for equal weights, which is the
        default for a table.
    student
        The column of student IDs, if a student can have several rows (one for each teacher).
        The rows then count once in total, shared by their weights or else equally.
    categorical
        The predictors whose numbers stand for categories. Text always does.
    unpenalized
        The predictors that are exempt from the penalty, and in every selected model.
    penalty
        None learns it. A number fixes it: glmnet's lambda times the number of students.
    mixing
        From 0 (ridge) to 1 (lasso), as glmnet's alpha. None learns it along with the penalty.
    missing
        ``"mean"`` gives a missing answer the predictor's mean, ``"indicator"`` also gives each
        predictor with gaps a term for being missing, and ``"drop"`` deletes listwise.
    positive
        The outcome's label that counts as 1, if it is not 1, true or yes.
    priors
        Changes to ``model.priors``, such as ``{"group_sd": 0.5}``.

    Attributes
    ----------
    design, matrix
        The transform from predictors to standardized terms, and the terms of each row.
    weights
        The scaled weights, with their ``design_effect``.
    """

    title = "Bayesian elastic-net logit"
    references = (
        "Yoo (2018), TIMSS 2011 student and teacher predictors for mathematics achievement "
        "explored and identified via elastic net.",
        "Zou and Hastie (2005), for the elastic net.",
        "Piironen, Paasiniemi and Vehtari (2020), for selection by projection.",
    )
    private_dims = ("observation", "cluster")
    fit_class = ElasticNetFit

    def __init__(
        self,
        data: pd.DataFrame | Study,
        outcome: Any = ...,
        predictors: Sequence[Any] | None = None,
        group: Any = ...,
        weights: Any = ...,
        *,
        student: Any = ...,
        categorical: Sequence[Any] | None = None,
        unpenalized: Sequence[Any] = (),
        penalty: float | None = None,
        mixing: float | None = 0.5,
        missing: str = "mean",
        positive: Any = None,
        priors: Mapping[str, Any] | None = None,
        **unknown: Any,
    ) -> None:
        self._reject_unknown(unknown)
        self.data_summary = DataSummary(data.data_summary.rows if isinstance(data, Study) else ())
        table = cleaning.as_table(data, "data", self.data_summary)
        given = {"outcome": outcome, "predictors": predictors, "group": group, "weights": weights}
        given |= {"student": student, "categorical": categorical, "unpenalized": unpenalized}
        roles = cleaning.resolve_roles(data, table, given)
        self.options = roles | _penalty_options(penalty, mixing)
        self.options["missing"] = one_of("missing setting", missing, ("mean", "indicator", "drop"))
        frame = cleaning.clean(table, roles, positive, missing)
        attrs = (data.data if isinstance(data, Study) else data).attrs
        labels = attrs.get("labels", {})
        notes = {"labels": {str(c): str(labels[c]) for c in frame if labels.get(c)}}
        # The stored outcomes are 0 and 1, but held-out data will come with the user's labels.
        notes["positive"] = attrs.get("positive") if positive is None else positive
        self._prepare(frame, notes)
        inspect_data(self)
        self.priors = Priors(self._default_priors(), priors)

    def _prepare(self, frame: pd.DataFrame, attrs: dict[Any, Any]) -> None:
        """Derive everything that depends on the rows from the cleaned columns."""
        options, exempt = self.options, self.options["unpenalized"]
        columns = [*exempt, *(c for c in options["predictors"] if c not in exempt)]
        group, student, weights = (options[role] for role in ("group", "student", "weights"))
        keys = [group, *columns, weights, *options["outcome"], student]
        # Rows keep the user's order, so that fits of other predictors can be compared row by row.
        self.order = cleaning.canonical_order(frame, [key for key in keys if key is not None])
        flag_gaps = options["missing"] == "indicator"
        self.design = Design.learn(frame[columns].iloc[self.order], self.data_summary, flag_gaps)
        names = self.design.names
        cleaning.check_size(len(frame), len(names))
        self.matrix = self.design.matrix(frame)
        self.group_index, self.groups = np.zeros(len(frame), np.int64), np.empty(0, np.int64)
        if group is not None:
            self.group_index, self.groups = encode(frame[group])
        self.student_index = np.arange(len(frame)) if student is None else encode(frame[student])[0]
        self.weights = Weights.of(
            None if weights is None else frame[weights].to_numpy(),
            self.student_index,
            None if group is None else self.group_index,
        )
        free = sum(source in exempt for source in self.design.sources)
        # ArviZ keeps the dim name "group" for itself.
        self.coords = {"observation": np.arange(len(frame)), "cluster": self.groups}
        self.coords |= {"predictor": names, "unpenalized": names[:free], "penalized": names[free:]}
        self.observed = {"outcome": frame[options["outcome"][0]].to_numpy()}
        self.observed_dims = {"outcome": ("observation",)}
        self.layout = lay_out(self)
        stored = frame.copy(deep=False)
        stored.attrs = attrs
        self.tables = {"data": stored}

    def _default_priors(self) -> dict[str, Prior]:
        options, mixing = self.options, self.options["mixing"]
        priors = {
            "intercept": Prior("Normal", "the log odds at the predictors' means", mu=0, sigma=2.5)
        }
        if options["penalty"] is None:
            # At the median penalty, uncorrelated terms give the log odds an SD of 1.5 in all.
            sd = 1.5 / np.sqrt(len(self.coords["penalized"]))
            mu = np.log(penalty_for(sd, 0.5 if mixing is None else mixing))
            priors["penalty"] = Prior("LogNormal", "the strength of shrinkage", mu=mu, sigma=1.25)
        if mixing is None:
            priors["mixing"] = Prior("Beta", "the lasso's share of the penalty", alpha=2, beta=2)
        if options["unpenalized"]:
            meaning = "the change in log odds for one SD of an exempt predictor"
            priors["unpenalized_coefficients"] = Prior("Normal", meaning, mu=0, sigma=2.5)
        if options["group"] is not None:
            priors["group_sd"] = Prior("HalfNormal", "the SD of the groups' intercepts", sigma=1)
        return priors

    @property
    def outcomes(self) -> np.ndarray:
        """The outcomes, as (row, plausible value)."""
        others = cleaning.as_table(self.tables["data"], "data").frame[self.options["outcome"][1:]]
        return np.column_stack([self.observed["outcome"], others.to_numpy(np.int64)])

    @property
    def labels(self) -> pd.Series:
        """The question behind each term; empty where the data gave none."""
        known = self.tables["data"].attrs["labels"]
        index = pd.Index(self.design.names, name="predictor")
        return pd.Series([known.get(str(c), "") for c in self.design.sources], index, name="label")

    @property
    def clusters(self) -> np.ndarray:
        """Each row's independent unit: its group, or else its student."""
        return self.group_index if len(self.groups) else self.student_index

    def plausible_value(self, which: int | str) -> Self:
        """Return the model of one plausible value, named by its column or its place from 0."""
        columns = self.options["outcome"]
        if isinstance(which, str):
            which = columns.index(one_of("plausible value", which, columns))
        place = whole_number("plausible_value", which, 0, len(columns) - 1)
        other = copy.copy(self)
        other.options = self.options | {"outcome": [columns[place]]}
        other.observed = {"outcome": self.outcomes[:, place].copy()}
        return other

    def _subset(self, keep: np.ndarray) -> Self:
        """Return the model of some rows, imputed and scaled afresh, under the same priors."""
        other, data = copy.copy(self), self.tables["data"]
        other.data_summary = DataSummary()
        frame = cleaning.as_table(data, "data").frame[keep].reset_index(drop=True)
        other._prepare(frame, data.attrs)
        return other

    def to_pymc(self, plausible_value: int | str = 0) -> pm.Model:
        """Return a fresh PyMC model with named dims. Only sampling weights add potentials.

        Parameters
        ----------
        plausible_value
            Whose outcomes to observe: a column's name, or its place from 0.
        """
        priors, options, weights = self.priors, self.options, self.weights
        outcome = self.plausible_value(plausible_value).observed["outcome"]
        with pm.Model(coords={dim: x for dim, x in self.coords.items() if len(x)}) as graph:
            penalty, mixing = (
                priors[name].variable(name) if name in priors else options[name]
                for name in ("penalty", "mixing")
            )
            name, transform = (
                "penalized_coefficients",
                NonCentred() if "penalty" in priors else None,
            )
            slopes = ElasticNet(
                name, penalty, mixing, dims="penalized", default_transform=transform
            )
            if self.coords["unpenalized"]:
                name = "unpenalized_coefficients"
                slopes = pt.concatenate([priors[name].variable(name, dims="unpenalized"), slopes])
            centred = priors["intercept"].variable("centred_intercept")
            raw = pm.Deterministic("coefficients", slopes / self.design.scale, dims="predictor")
            pm.Deterministic("intercept", centred - pt.dot(raw, self.design.centre))
            log_odds = centred + pt.dot(self.matrix, slopes)
            if len(self.groups):
                group_sd = priors["group_sd"].variable("group_sd")
                group_raw = pm.Normal("group_raw", dims="cluster")
                log_odds += (group_sd * group_raw)[self.group_index]
                if (weights.groups != 1).any():
                    # This weights each group's likelihood with its intercept integrated out.
                    spread = pt.log1p(group_sd**2 * weights.group_information(outcome))
                    pm.Potential(
                        "group_weights", (1 - weights.groups) * (group_raw**2 + spread) / 2
                    )
            pm.Bernoulli("outcome", logit_p=log_odds, observed=outcome, dims="observation")
            if not weights.equal:
                log_likelihood = -pt.softplus((1 - 2 * outcome) * log_odds)
                pm.Potential("row_weights", (weights.likelihood - 1) * log_likelihood)
        return graph

    def _sampler(self) -> Sampler:
        return tuned_sampler(self)

    def _run(self, settings: Settings) -> Run:
        return (
            super()._run(settings)
            if len(self.options["outcome"]) == 1
            else pooled_run(self, settings)
        )

    def _slopes(self, draws: Mapping[Any, Any]) -> np.ndarray:
        """Return the standardized coefficients of all terms, from values of the free variables."""
        names = [f"{kind}_coefficients" for kind in ("unpenalized", "penalized")]
        return np.concatenate([np.asarray(draws[name]) for name in names if name in draws], axis=-1)

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        raw = self._slopes(draws) / self.design.scale
        return xr.Dataset(
            {
                "intercept": draws["centred_intercept"] - raw @ self.design.centre,
                "coefficients": (("chain", "draw", "predictor"), raw),
            }
            | {name: draws[name] for name in ("penalty", "mixing", "group_sd") if name in draws},
            {"predictor": self.design.names},
        )

    def _identify(self, run: Run) -> tuple[xr.Dataset, xr.Dataset]:
        draws, posterior = run.draws, self._reported(run.draws)
        posterior["standardized_coefficients"] = posterior["coefficients"].copy(
            data=self._slopes(draws)
        )
        posterior["centred_intercept"] = draws["centred_intercept"]
        if "penalty" not in posterior:
            posterior["penalty"] = xr.full_like(posterior["intercept"], self.options["penalty"])
        if len(self.groups):
            posterior["group_effects"] = draws["group_sd"] * draws["group_raw"]
        return posterior, xr.Dataset()

    def _scaled_priors(self, graph: pm.Model) -> list[str]:
        fixed = [] if "penalty" in self.priors else ["penalized_coefficients"]
        return [*super()._scaled_priors(graph), "centred_intercept", *fixed]

    def _statistics(self, outcomes: Values) -> Statistics:
        return statistics.of_outcomes(self, outcomes["outcome"])

    def _discrepancies(self, outcomes: Values, draw: Values) -> Statistics:
        return statistics.of_residuals(self, outcomes["outcome"], draw)

    def _tables_with(self, outcomes: Values) -> dict[str, pd.DataFrame]:
        first, *others = self.options["outcome"]
        frame = self.tables["data"].drop(columns=others)
        frame[first] = outcomes["outcome"]
        return {"data": frame}

    def _with_outcomes(self, outcomes: Values) -> Self:
        """Simulated outcomes are known exactly, so they replace all the plausible values."""
        other = super()._with_outcomes(outcomes)
        other.options = self.options | {"outcome": self.options["outcome"][:1], "student": None}
        return other

    def _validation(self) -> OutcomeValidation:
        return OutcomeValidation(self)

    def _methods(self) -> str:
        return describe(self)

    def calibrate(self, replicates: int = 200, **options: Any) -> CheckResult:
        """Check the sampler by simulation-based calibration, as ``Model.calibrate`` does.

        Weights are left out, since no process generates data from a weighted likelihood.
        """
        if self.weights.equal:
            return super().calibrate(replicates, **options)
        result = self._rebuilt(weights=None, student=None).calibrate(replicates, **options)
        return replace(result, verdict=f"{result.verdict} The weights were left out.")

    def classical(
        self, folds: int = 10, measure: str = "mse", random_seed: Seed = 0
    ) -> "ClassicalElasticNet":
        """Return the classical elastic net: its path, and a penalty chosen by cross-validation.

        Parameters
        ----------
        folds
            The number of folds. Groups stay whole.
        measure
            Which curve's one-standard-error rule picks the model: ``"mse"``, ``"deviance"``,
            ``"misclassification"``, ``"auc"`` or ``"mae"``.
        random_seed
            The same seed gives the same folds.
        """
        from bayes_edu.models.elastic_net.classical import classical

        return classical(self, folds, measure, random_seed)


def _penalty_options(penalty: Any, mixing: Any) -> dict[str, float | None]:
    def within(value: Any, least: float, most: float) -> bool:
        number = isinstance(value, Real) and not isinstance(value, bool)
        return value is None or (number and least <= value <= most)

    if not within(penalty, 1e-3, 1e8):
        raise DataError(f"penalty must be None or a number from 0.001 to 1e8; got {penalty!r}.")
    if not within(mixing, 0, 1):
        raise DataError(f"mixing must be None or a number from 0 to 1; got {mixing!r}.")
    if mixing is None and penalty is not None:
        raise DataError(
            "The mixing can be learnt only along with the penalty; set both or neither."
        )
    values = {"penalty": penalty, "mixing": mixing}
    return {name: None if value is None else float(value) for name, value in values.items()}
