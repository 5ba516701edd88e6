"""The classical elastic net, by glum: the path, and cross-validated curves of several measures.

As in glmnet, every term has SD 1. A gap takes the term's mean, and ordered levels are numbers.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import DataError, one_of, whole_number
from bayes_edu.families import Normal
from bayes_edu.inference.quiet import one_blas_thread
from bayes_edu.inference.settings import Seed, resolve_seed
from bayes_edu.models.elastic_net import plots
from bayes_edu.models.elastic_net.analyses import validation
from bayes_edu.models.elastic_net.analyses.effects import term_labels
from bayes_edu.models.elastic_net.analyses.performance import auc, evaluate
from bayes_edu.models.elastic_net.analyses.projection import (
    least_squares,
    log_loss,
    project,
    with_intercept,
)
from bayes_edu.models.elastic_net.data.sample import Sample
from bayes_edu.models.elastic_net.predict import Predictor
from bayes_edu.output.export import ReturnsResults, exportable
from bayes_edu.output.figures import Plot
from bayes_edu.output.tables import PROB, html_table, html_text

_LAMBDAS = 50


@dataclass(frozen=True, repr=False, eq=False)
class ClassicalElasticNet(ReturnsResults):
    """The penalized maximum-likelihood estimates. Lambda is glmnet's, for one student.

    Attributes
    ----------
    path
        The standardized coefficients at each lambda.
    curves
        The cross-validated ``mean`` and ``se`` of each measure at each lambda.
    choices
        For each measure: the best lambda, the largest ``lambda`` within one standard error of
        it, and the number of predictors and the measure's value there.
    measure
        The measure whose lambda gives ``predictors``, ``coefficients`` and the predictions.
    """

    path: pd.DataFrame
    curves: pd.DataFrame
    choices: pd.DataFrame
    measure: str
    _attrs: Mapping[Any, Any]
    _counts: pd.Series
    _estimate: Predictor

    @property
    def predictors(self) -> list[Any]:
        """The columns with a coefficient other than zero."""
        return list(dict.fromkeys(self._estimate.design.sources))

    def coefficients(self) -> pd.DataFrame:
        """Return the chosen predictors' standardized and raw coefficients, beside their labels."""
        design = self._estimate.design
        slopes = self.path.loc[self.choices["lambda"][self.measure], design.names].to_numpy()
        labels = term_labels(design, self._attrs)
        return labels.to_frame().assign(standardized=slopes, raw=slopes / design.sd)

    def predict(self, new: Any, unseen: str = "error") -> pd.DataFrame:
        """Return each row's expected outcome as ``mean``. The estimate has no interval."""
        table = self._estimate.predict(new, PROB, unseen, False)
        return pd.DataFrame({"mean": table["mean"].to_numpy()}, table.index)

    def evaluate(self, new: Any, threshold: float = 0.5, by: Any = None) -> CheckResult:
        """Score predictions of held-out data, as ``fit.evaluate`` does."""
        return evaluate(self._estimate, self._attrs["positive"], new, threshold, by)

    def plot_path(self) -> Plot:
        """Plot each coefficient against the penalty."""
        label = f"Change in {'log odds' if self._estimate.sample.binary else 'score'} for one SD"
        return plots.path_plot(self.path, self._counts, self.choices["lambda"][self.measure], label)

    def plot(self) -> Plot:
        """Plot the cross-validated curves."""
        return plots.curves_plot(self.curves, self._counts, self.choices)

    def _headline(self) -> str:
        chosen = self.choices["lambda"][self.measure]
        return (
            f"Classical elastic net. The one-standard-error rule on {self.measure} keeps "
            f"{len(self.predictors)} predictors, at lambda {chosen:.4g}."
        )

    def __repr__(self) -> str:
        return f"{fill(self._headline(), 100)}\n{self.choices.round(4)}"

    def _repr_html_(self) -> str:
        return html_text(self._headline()) + html_table(self.choices)


def _mixing(sample: Sample) -> float:
    return 0.5 if sample.options["mixing"] is None else sample.options["mixing"]


def _standardized(sample: Sample, terms: np.ndarray) -> np.ndarray:
    return np.nan_to_num(terms) * (sample.design.scale / sample.design.sd)


def _lambdas(sample: Sample) -> np.ndarray:
    """Return a falling grid that starts where the first penalized term enters."""
    outcome, weights, free = sample.numbers.mean(axis=1), sample.survey.weights, sample.exempt
    matrix, mixing = _standardized(sample, sample.terms), max(_mixing(sample), 0.001)
    terms = with_intercept(matrix[:, :free])
    if sample.binary:
        fitted = expit(terms @ project(terms, outcome, weights, np.zeros(free + 1)))
    else:
        fitted = terms @ least_squares(terms, outcome, weights)
    pull = np.abs((weights * (outcome - fitted)) @ matrix[:, free:]).max(initial=0) / weights.sum()
    largest = 1.001 * max(pull, 1e-6 * sample.family.spread) / mixing
    span = (0.01 if sample.binary else 0.002) * mixing / max(mixing, 0.5)
    return largest * np.geomspace(1, span, _LAMBDAS)


def solve_path(sample: Sample, lambdas: np.ndarray, tolerance: float = 1e-4) -> np.ndarray:
    """Return (lambda, standardized coefficient), with the intercept first."""
    outcome = sample.numbers.mean(axis=1)
    if not np.ptp(outcome):
        raise DataError(
            "Without one of the folds the outcome is constant; it is too rare to tune on."
        )
    unit = sample.family.spread if sample.binary or sample.normal else outcome.std()
    penalized = (np.arange(sample.terms.shape[1]) >= sample.exempt).astype(float)
    solver = import_module("glum").GeneralizedLinearRegressor(
        family="binomial" if sample.binary else "normal",
        alpha=list(lambdas / unit),  # glmnet standardizes a score too
        alpha_search=True,
        l1_ratio=_mixing(sample),
        P1=penalized,
        P2=penalized,
        gradient_tol=tolerance,
    )
    solver.fit(
        _standardized(sample, sample.terms), outcome / unit, sample_weight=sample.survey.weights
    )
    return unit * np.column_stack([solver.intercept_path_, solver.coef_path_])


def _measures(
    linear: np.ndarray, outcomes: np.ndarray, weights: np.ndarray, binary: bool
) -> dict[str, Any]:
    mean, outcome = partial(np.average, weights=weights), outcomes.mean(axis=1)
    errors = outcomes - (expit(linear) if binary else linear)[:, None]
    found = {"mse": mean((errors**2).mean(axis=1)), "mae": mean(np.abs(errors).mean(axis=1))}
    if not binary:
        return found
    return {
        "misclassification": mean(np.where(linear > 0, 1 - outcome, outcome)),
        "auc": auc(linear, outcome, weights)[0],
        "deviance": 2 * mean(log_loss(linear, outcome)),
    } | found


def _curves(sample: Sample, lambdas: np.ndarray, fold: np.ndarray) -> pd.DataFrame:
    """Average each measure over folds by their weight, with the standard error between folds."""
    outcomes, weights, scores = sample.numbers, sample.survey.weights, []
    for held_out in fold == np.unique(fold)[:, None]:
        train, terms = validation.parts(sample, held_out)
        path = solve_path(train, lambdas) @ with_intercept(_standardized(train, terms)).T
        rows = [_measures(x, outcomes[held_out], weights[held_out], sample.binary) for x in path]
        scores.append(pd.DataFrame(rows))
    values, sizes = np.ma.masked_invalid(np.array(scores)), np.bincount(fold, weights)
    mean = np.ma.average(values, 0, sizes)
    se = np.ma.sqrt(np.ma.average((values - mean) ** 2, 0, sizes) / (values.count(axis=0) - 1))
    columns = pd.MultiIndex.from_product([scores[0].columns, ["mean", "se"]])
    both = np.ma.stack([mean, se], axis=-1).filled(np.nan).reshape(len(lambdas), -1)
    return pd.DataFrame(both, pd.Index(lambdas, name="lambda"), columns)


def _choose(curve: pd.DataFrame, higher_is_better: bool, counts: pd.Series) -> dict[str, float]:
    loss = -curve["mean"] if higher_is_better else curve["mean"]
    if curve["se"].isna().any():
        return {}
    best = loss.idxmin()
    chosen = loss.index[loss <= loss[best] + curve["se"][best]].max()
    return {
        "best_lambda": best,
        "lambda": chosen,
        "predictors": counts[chosen],
        "value": curve["mean"][chosen],
    }


def classical(
    sample: Sample, attrs: Mapping[Any, Any], folds: int, measure: str, seed: Seed
) -> ClassicalElasticNet:
    """Solve the path and cross-validate it. See ``model.classical``."""
    names = ["misclassification", "auc", "deviance"] * sample.binary + ["mse", "mae"]
    one_of("measure", measure, names)
    rng, design = np.random.default_rng(resolve_seed(0 if seed is None else seed)), sample.design
    fold = validation.split(sample, whole_number("folds", folds, least=2), rng)
    import_module("glum")  # slow, and its thread pools must exist before they can be limited
    with one_blas_thread():
        lambdas = _lambdas(sample)
        solutions, curves = solve_path(sample, lambdas), _curves(sample, lambdas, fold)
    path = pd.DataFrame(solutions[:, 1:], curves.index, design.names)
    active = (path != 0).T.groupby(pd.factorize(pd.Index(design.sources))[0]).transform("any")
    counts = active[~pd.Index(design.sources).duplicated()].sum()
    rows = {name: _choose(curves[name], name == "auc", counts) for name in names}
    choices = pd.DataFrame(list(rows.values()), pd.Index(rows, name="measure"))
    if np.isnan(chosen := choices["lambda"][measure]):
        raise DataError(f"Too few folds hold both outcomes to measure {measure}; choose another.")
    used, solution = np.flatnonzero(active[chosen]), solutions[curves.index.get_loc(chosen)]
    slopes, none = (solution[1:] * design.scale / design.sd)[None, used], np.empty((1, 0))
    family = sample.family if sample.binary else Normal(0.0, 1.0)
    estimate = Predictor(sample, family, used, solution[:1], slopes, {}, none, none, False)
    path, curves, choices = map(exportable, (path, curves, choices))
    return ClassicalElasticNet(path, curves, choices, measure, attrs, counts, estimate)
