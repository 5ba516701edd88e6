"""The classical elastic net, by glum: the path, and cross-validated curves of five measures."""

from dataclasses import dataclass
from functools import partial
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from scipy.special import expit

from bayes_edu.checks.result import CheckResult
from bayes_edu.data.design import Design
from bayes_edu.errors import DataError, one_of, whole_number
from bayes_edu.inference.quiet import one_blas_thread
from bayes_edu.inference.settings import Seed, resolve_seed
from bayes_edu.models.elastic_net import plots
from bayes_edu.models.elastic_net.cleaning import as_table
from bayes_edu.models.elastic_net.performance import auc, evaluate
from bayes_edu.models.elastic_net.prediction import Predictor, new_terms, subdesign
from bayes_edu.models.elastic_net.projection import log_loss, project, with_intercept
from bayes_edu.output.figures import Plot
from bayes_edu.output.tables import html_table, html_text

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.model import ElasticNetLogit

MEASURES = ("misclassification", "auc", "deviance", "mse", "mae")
_LAMBDAS = 50


@dataclass(frozen=True, repr=False, eq=False)
class ClassicalElasticNet:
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
    _model: "ElasticNetLogit"
    _counts: pd.Series
    _design: Design
    _estimate: Predictor

    @property
    def predictors(self) -> list[Any]:
        """The columns with a coefficient other than zero."""
        return list(dict.fromkeys(self._design.sources))

    def coefficients(self) -> pd.DataFrame:
        """Return the chosen predictors' standardized and raw coefficients, beside their labels."""
        slopes, labels = self._estimate.slopes[0], self._model.labels.loc[self._design.names]
        return labels.to_frame().assign(standardized=slopes, raw=slopes / self._design.scale)

    def predict(self, new: Any, unseen: str = "error") -> pd.DataFrame:
        """Return each row's probability as ``mean``. The classical estimate has no interval."""
        table = as_table(new, "new")
        terms = new_terms(self._design, table, unseen)
        return pd.DataFrame({"mean": self._estimate.mean(terms)}, table.frame.index)

    def evaluate(self, new: Any, threshold: float = 0.5) -> CheckResult:
        """Score predictions of held-out data, as ``fit.evaluate`` does."""
        return evaluate(
            self._model, self._design, lambda x, _: self._estimate.mean(x), new, threshold
        )

    def plot_path(self) -> Plot:
        """Plot each coefficient against the penalty."""
        return plots.path_plot(self.path, self._counts, self.choices["lambda"][self.measure])

    def plot(self) -> Plot:
        """Plot the five cross-validated curves."""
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


def _mixing(model: "ElasticNetLogit") -> float:
    return 0.5 if model.options["mixing"] is None else model.options["mixing"]


def _lambdas(model: "ElasticNetLogit") -> np.ndarray:
    """Return a falling grid that starts where the first penalized term enters."""
    outcome, weights = model.outcomes.mean(axis=1), model.weights.rows
    free = len(model.coords["unpenalized"])
    terms = with_intercept(model.matrix[:, :free])
    residuals = outcome - expit(terms @ project(terms, outcome, weights, np.zeros(free + 1)))
    pull = np.abs((weights * residuals) @ model.matrix[:, free:]).max() / weights.sum()
    largest = 1.001 * max(pull, 1e-6) / max(_mixing(model), 0.001)
    span = 0.01 * max(_mixing(model), 0.001) / max(_mixing(model), 0.5)
    return largest * np.geomspace(1, span, _LAMBDAS)


def solve_path(
    model: "ElasticNetLogit", lambdas: np.ndarray, tolerance: float = 1e-4
) -> np.ndarray:
    """Return (lambda, coefficient), with the intercept first."""
    outcome = model.outcomes.mean(axis=1)
    if not np.ptp(outcome):
        raise DataError(
            "Without one of the folds the outcome is constant; it is too rare to tune on."
        )
    penalized = (np.arange(model.matrix.shape[1]) >= len(model.coords["unpenalized"])).astype(float)
    solver = GeneralizedLinearRegressor(
        family="binomial",
        alpha=list(lambdas),
        alpha_search=True,
        l1_ratio=_mixing(model),
        P1=penalized,
        P2=penalized,
        gradient_tol=tolerance,
    )
    solver.fit(model.matrix, outcome, sample_weight=model.weights.rows)
    return np.column_stack([solver.intercept_path_, solver.coef_path_])


def _measures(log_odds: np.ndarray, outcome: np.ndarray, weights: np.ndarray) -> list[float]:
    fitted, mean = expit(log_odds), partial(np.average, weights=weights)
    return [
        mean(np.where(log_odds > 0, 1 - outcome, outcome)),
        auc(log_odds, outcome, weights),
        2 * mean(log_loss(log_odds, outcome)),
        mean(outcome * (1 - fitted) ** 2 + (1 - outcome) * fitted**2),
        mean(outcome * (1 - fitted) + (1 - outcome) * fitted),
    ]


def _curves(model: "ElasticNetLogit", lambdas: np.ndarray, fold: np.ndarray) -> pd.DataFrame:
    """Average each measure over folds by their weight, with the standard error between folds."""
    outcome, weights, scores = model.outcomes.mean(axis=1), model.weights.rows, []
    for held_out in fold == np.unique(fold)[:, None]:
        train, terms = model._validation().parts(held_out)
        log_odds = solve_path(train, lambdas) @ with_intercept(terms).T
        scores.append([_measures(odds, outcome[held_out], weights[held_out]) for odds in log_odds])
    values, sizes = np.ma.masked_invalid(scores), np.bincount(fold, weights)
    mean = np.ma.average(values, 0, sizes)
    se = np.ma.sqrt(np.ma.average((values - mean) ** 2, 0, sizes) / (values.count(axis=0) - 1))
    columns = pd.MultiIndex.from_product([MEASURES, ["mean", "se"]])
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
    model: "ElasticNetLogit", folds: int, measure: str, seed: Seed
) -> ClassicalElasticNet:
    """Solve the path and cross-validate it. See ``ElasticNetLogit.classical``."""
    one_of("measure", measure, MEASURES)
    rng = np.random.default_rng(resolve_seed(seed))
    fold = model._validation().split(whole_number("folds", folds, least=2), rng)
    with one_blas_thread():
        lambdas = _lambdas(model)
        solutions, curves = solve_path(model, lambdas), _curves(model, lambdas, fold)
    path = pd.DataFrame(solutions[:, 1:], curves.index, model.design.names)
    active = (path != 0).T.groupby(pd.factorize(pd.Index(model.design.sources))[0]).transform("any")
    counts = active[~pd.Index(model.design.sources).duplicated()].sum()
    rows = {name: _choose(curves[name], name == "auc", counts) for name in MEASURES}
    choices = pd.DataFrame(list(rows.values()), pd.Index(rows, name="measure"))
    if np.isnan(chosen := choices["lambda"][measure]):
        raise DataError(f"Too few folds hold both outcomes to measure {measure}; choose another.")
    used, solution = np.flatnonzero(active[chosen]), solutions[curves.index.get_loc(chosen)]
    estimate = Predictor(solution[:1], solution[None, 1 + used])
    design = subdesign(model.design, used)
    return ClassicalElasticNet(path, curves, choices, measure, model, counts, design, estimate)
