"""The Bayesian elastic net: which of many answers predict a score, or reaching a benchmark?"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate
from bayes_edu.data.design import Design
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, one_of
from bayes_edu.inference.sampler import Run, Sampler, Settings, Values
from bayes_edu.inference.settings import Seed
from bayes_edu.model import Model, Statistics
from bayes_edu.models.elastic_net import checks
from bayes_edu.models.elastic_net.analyses.classical import ClassicalElasticNet, classical
from bayes_edu.models.elastic_net.analyses.countries import CountryFits, fit_each
from bayes_edu.models.elastic_net.analyses.design_effects import widening, with_design_shifts
from bayes_edu.models.elastic_net.analyses.effects import term_labels
from bayes_edu.models.elastic_net.analyses.validation import OutcomeValidation
from bayes_edu.models.elastic_net.data.cleaning import bare
from bayes_edu.models.elastic_net.data.inspection import describe, inspect_data
from bayes_edu.models.elastic_net.data.reading import penalty_options, read_sample
from bayes_edu.models.elastic_net.data.roles import groups_of
from bayes_edu.models.elastic_net.data.sample import Sample
from bayes_edu.models.elastic_net.fit import ElasticNetFit
from bayes_edu.models.elastic_net.graph import build_graph, default_priors
from bayes_edu.models.elastic_net.predict import Predictor, intercept_of, slopes_of
from bayes_edu.models.elastic_net.sampler.state import Target
from bayes_edu.priors import Priors
from bayes_edu.surveys.study import Study

_PARAMETERS = """
    Parameters
    ----------
    data
        One row for each student; a list of such tables that you imputed; or a study, which
        supplies each role below that you do not give.
    outcome
        Its column, or a list with one for each plausible value. Rows without it are left out.
    predictors
        The candidate predictors; by default every column without another role.
    group
        The column of schools, or several such as ``["school", "class"]``. Each gets intercepts.
        None for no groups, which is the default for a table.
    weights
        The column of sampling weights, in any units. None for equal weights, which is the
        default for a table.
    family
        For ``ElasticNetRegression``: ``"normal"``, ``"ordinal"`` (a cumulative logit), or
        ``"auto"``, which takes a score with a few distinct values as ordinal.
    student
        The column of student IDs, if a student can have several rows (one for each teacher).
        The rows then count once in total, shared by their weights or else equally.
    nested
        Whether labels restart, as classes 1 to 3 do in every school: True, False, or a dict such
        as ``{"class": "school"}``. None refuses labels that look as if they might.
    country
        The column of countries. Each gets an unpenalized intercept, and their IDs are kept apart.
    cluster
        The column of sampled units, which stay whole in folds. If it is not among the groups,
        the intervals allow for it by a sandwich estimate.
    replicates
        The replicate weights that the intervals allow for, such as ``{"columns": [...],
        "weights": "W", "multiplier": 0.05}`` or ``{"zone": "JKZONE", "half": "JKREP"}``.
    categorical
        The predictors whose numbers stand for categories. Text always does.
    unpenalized
        The predictors that are exempt from the penalty, and in every selected model.
    penalty
        None learns it. A number gives glmnet's model, at its lambda times the number of students.
    mixing
        From 0 (ridge) to 1 (lasso), as glmnet's alpha. None learns it along with the penalty.
    tails
        From 0 (the plain elastic net) to 1: how far large coefficients escape the penalty. None
        learns it along with the penalty.
    standardize_indicators
        Whether a term of two values is penalized by its SD, as in glmnet, which barely shrinks a
        rare one. By default it is only with a fixed penalty.
    missing
        ``"impute"`` imputes a missing answer several times. ``"mean"`` gives it the predictor's
        mean, ``"indicator"`` also adds a term for being missing, and ``"drop"`` deletes listwise.
    positive
        For ``ElasticNetLogit``: the outcome's label that counts as 1, if it is not 1, true or yes.
    imputed
        The later tables of a list, as ``model.tables`` keeps them.
    priors
        Changes to ``model.priors``, such as ``{"group_sd": 0.5}``.

    Attributes
    ----------
    sample
        The prepared rows, with their groups and survey design.
    """


class ElasticNetRegression(Model[ElasticNetFit]):
    """Which of many answers predict a score, or an ordered level?

    ``score = intercept + predictors . coefficients + groups + noise``, with the elastic-net prior
    on the coefficients of the standardized predictors.
    """

    __doc__ += _PARAMETERS

    title = "Bayesian elastic-net regression"
    references = (
        "Yoo (2018), TIMSS 2011 student and teacher predictors for mathematics achievement "
        "explored and identified via elastic net.",
        "Zou and Hastie (2005), for the elastic net.",
        "Griffin and Brown (2011), for heavier tails.",
        "Piironen, Paasiniemi and Vehtari (2020), for selection by projection.",
    )
    private_dims = ("observation", "cluster")
    plain_names: ClassVar = {
        "intercept": "the prediction when every answer is 0",
        "coefficients": "the change for one more unit of this answer",
        "penalty": "how strongly coefficients are pulled to zero",
        "mixing": "how far that pull favours a few predictors",
        "tails": "how far large coefficients escape that pull",
        "group_sd": "how much groups differ, answers being equal",
        "noise_sd": "how far a score lies from its prediction",
        "cutpoints": "where one level gives way to the next",
    }
    fit_class = ElasticNetFit
    _binary: ClassVar[bool] = False
    _target: Target | None = None  # set only on the copy that makes a run

    def __init__(
        self,
        data: pd.DataFrame | Sequence[pd.DataFrame] | Study,
        outcome: Any = ...,
        predictors: Sequence[Any] | None = None,
        group: Any = ...,
        weights: Any = ...,
        *,
        family: Any = "auto",
        student: Any = ...,
        nested: Any = None,
        country: Any = ...,
        cluster: Any = ...,
        replicates: Any = ...,
        categorical: Sequence[Any] | None = None,
        unpenalized: Sequence[Any] = (),
        penalty: float | None = None,
        mixing: float | None = 0.5,
        tails: float | None = None,
        standardize_indicators: bool | None = None,
        missing: str = "impute",
        positive: Any = None,
        imputed: pd.DataFrame | None = None,
        priors: Mapping[str, Any] | None = None,
        **unknown: Any,
    ) -> None:
        self._reject_unknown(unknown)
        if family != "auto" if self._binary else positive is not None:
            raise DataError(
                "family= is for ElasticNetRegression, and positive= for ElasticNetLogit."
            )
        roles = {"outcome": outcome, "predictors": predictors, "group": group, "weights": weights}
        roles |= {"student": student, "nested": nested, "country": country, "cluster": cluster}
        roles |= {"replicates": replicates, "categorical": categorical, "unpenalized": unpenalized}
        options = penalty_options(penalty, mixing, tails, standardize_indicators)
        options["missing"] = one_of(
            "missing setting", missing, ("impute", "mean", "indicator", "drop")
        )
        if not self._binary:
            options["family"] = (
                family
                if isinstance(family, Mapping)
                else one_of("family", family, ("auto", "normal", "ordinal"))
            )
        self.data_summary = DataSummary(data.data_summary.rows if isinstance(data, Study) else ())
        sample, attrs = read_sample(data, imputed, roles, options, positive, self.data_summary)
        inspect_data(sample, self.data_summary)
        self._take(sample, attrs)
        self.priors = Priors(default_priors(sample), priors)

    def _take(self, sample: Sample, attrs: Mapping[Any, Any]) -> None:
        self.sample, self.options, self.coords = sample, dict(sample.options), sample.coords
        self.observed = {"outcome": sample.outcomes[:, 0].copy()}
        self.observed_dims = {"outcome": ("observation",)}
        tables = {"data": bare(sample.frame)}
        tables["data"].attrs = dict(attrs)
        self.tables = tables | ({} if sample.imputed is None else {"imputed": bare(sample.imputed)})

    def _of_sample(self, sample: Sample) -> Self:
        """Return this model, with its priors frozen, on another sample."""
        other = copy.copy(self)
        other._take(sample, self.tables["data"].attrs)
        return other

    @classmethod
    def _format_1_arguments(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments | {"tails": 0.0, "standardize_indicators": True, "nested": False}

    def _arguments_without(self, column: Any) -> dict[str, Any]:
        """Return the options for rows in which a column is constant, so that it plays no part."""
        lists = ("predictors", "categorical", "unpenalized")
        options = self.options | {
            role: [c for c in self.options[role] if c != column] for role in lists
        }
        options["group"] = [c for c in groups_of(options) if c != column]
        options["country"] = None if options["country"] == column else options["country"]
        return options | {"priors": self.priors.changes}

    @property
    def design(self) -> Design:
        """The transform from predictors to terms."""
        return self.sample.design

    @property
    def matrix(self) -> np.ndarray:
        """The terms of each row, under the first imputation."""
        return self.sample.matrix

    @property
    def labels(self) -> pd.Series:
        """The question behind each term, and a category's reference level."""
        return term_labels(self.design, self.tables["data"].attrs)

    @property
    def _plausible_values(self) -> Sequence[str]:
        return self.sample.versions

    def _with_plausible_value(self, place: int) -> Self:
        if len(self.sample.versions) == 1:
            return self
        other = self._of_sample(self.sample.version(place))
        other.tables = other._tables_with(other.observed)
        return other

    def to_pymc(self, plausible_value: int | str = 0) -> pm.Model:
        """Return a fresh PyMC model with named dims. Only sampling weights add potentials.

        Parameters
        ----------
        plausible_value
            Whose outcomes and imputation to take: its name, or its place from 0.
        """
        return build_graph(self.sample.version(self._place_of(plausible_value)), self.priors)

    def _sampler(self) -> Sampler:
        return (self._target or Target(self.sample.version(0), self.priors)).sampler()

    def _run(self, settings: Settings) -> Run:
        if len(self.sample.versions) > 1 or not self.sample.by_design:
            return super()._run(settings)
        bound = copy.copy(self)
        bound._target = target = Target(self.sample, self.priors)
        run = Model._run(bound, settings)
        draws = with_design_shifts(run.draws, widening(target), self.design.names)
        return replace(run, draws=draws, joint=draws)

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        raw, scales = (
            slopes_of(draws) / self.design.scale,
            ("penalty", "mixing", "tails", "group_sd", "noise_sd"),
        )
        return xr.Dataset(
            {
                "intercept": intercept_of(draws) - raw @ self.design.centre,
                "coefficients": (("chain", "draw", "predictor"), raw),
            }
            | {name: draws[name] for name in scales if name in draws},
            {"predictor": self.design.names},
        ).assign(self.sample.family.reported(draws))

    def _identify(self, run: Run) -> tuple[xr.Dataset, xr.Dataset]:
        draws, posterior, groups = run.draws, self._reported(run.draws), self.sample.groups
        posterior["standardized_coefficients"] = posterior["coefficients"] * self.design.sd
        posterior["centred_intercept"] = draws["centred_intercept"]
        if self.options["penalty"] is not None:
            posterior["penalty"] = xr.full_like(posterior["intercept"], self.options["penalty"])
        if len(groups):
            sds = np.atleast_3d(draws["group_sd"]).repeat(groups.sizes, axis=-1)
            posterior["group_effects"] = draws["group_raw"] * sds
        return posterior, xr.Dataset()

    def _scaled_priors(self, graph: pm.Model) -> list[str]:
        fixed = self.coords["penalized"] and "penalty" not in self.priors
        return [
            *super()._scaled_priors(graph),
            "centred_intercept",
            *["penalized_coefficients"] * bool(fixed),
        ]

    def _likelihood_weights(self) -> Values:
        return {} if self.sample.survey.equal else {"outcome": self.sample.survey.likelihood}

    def _discrete(self, name: str) -> bool:
        return not self.sample.normal

    def _statistics(self, outcomes: Values) -> Statistics:
        return checks.of_outcomes(self.sample, outcomes["outcome"])

    def _discrepancies(self, outcomes: Values, draw: Values) -> Statistics:
        return checks.of_residuals(self.sample, outcomes["outcome"], draw)

    def _tables_with(self, outcomes: Values) -> dict[str, pd.DataFrame]:
        first, *others = self.options["outcome"]
        frame = self.sample.table().drop(columns=others)
        frame[first] = outcomes["outcome"]
        frame.attrs = self.tables["data"].attrs
        return {"data": frame}

    def _with_outcomes(self, outcomes: Values) -> Self:
        """Simulated outcomes are known exactly, so they replace all the plausible values."""
        other = super()._with_outcomes(outcomes)
        other.options = self.options | {"outcome": self.options["outcome"][:1], "student": None}
        other.sample = self.sample.with_outcome(outcomes["outcome"])
        other.sample.frame, other.sample.options = bare(other.tables["data"]), other.options
        return other

    def _refit(self, sample: Sample, replicate: Replicate) -> Predictor:
        return replicate.fit(self._of_sample(sample))._predictor()

    def _validation(self) -> OutcomeValidation:
        return OutcomeValidation(self.sample, self._refit)

    def _methods(self) -> str:
        return describe(self.sample, self.tables["data"].attrs["study"])

    def calibrate(self, replicates: int = 200, **options: Any) -> CheckResult:
        """Check the sampler by simulation-based calibration, as ``Model.calibrate`` does.

        The design is left out, since no process generates data from a weighted likelihood.
        """
        if self.sample.survey.equal and not self.sample.by_design:
            return super().calibrate(replicates, **options)
        plain = self._rebuilt(weights=None, student=None, cluster=None, replicates=None)
        result = plain.calibrate(replicates, **options)
        return replace(result, verdict=f"{result.verdict} The weights were left out.")

    def fit_each(self, by: Any = None, **options: Any) -> CountryFits:
        """Fit each country alone, and show which predictors hold in all of them.

        Parameters
        ----------
        by
            The model's country column by default, or else one of its predictors.
        **options
            ``random_seed``, ``cores`` and ``progressbar``, and any argument of ``fit``.
        """
        return fit_each(self, by, options)

    def classical(
        self, folds: int = 10, measure: str = "mse", random_seed: Seed = None
    ) -> ClassicalElasticNet:
        """Return the classical elastic net: its path, and a penalty chosen by cross-validation.

        Parameters
        ----------
        folds
            The number of folds. Groups stay whole.
        measure
            Which curve's one-standard-error rule picks the model: ``"mse"`` or ``"mae"`` and, for
            a yes-or-no outcome, ``"deviance"``, ``"misclassification"`` or ``"auc"``.
        random_seed
            The same seed gives the same folds, as does None.
        """
        return classical(self.sample, self.tables["data"].attrs, folds, measure, random_seed)


class ElasticNetLogit(ElasticNetRegression):
    """Which of many answers predict a yes-or-no outcome, such as reaching a benchmark?

    ``logit P(outcome) = intercept + predictors . coefficients + groups``, with the elastic-net
    prior on the coefficients of the standardized predictors. The outcome is 0/1 or yes/no, and
    for a table it is ``"advanced"`` by default.
    """

    __doc__ += _PARAMETERS

    title = "Bayesian elastic-net logit"
    _binary = True
