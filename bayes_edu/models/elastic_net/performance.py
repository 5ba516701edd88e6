"""How well probabilities predict held-out outcomes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import logit

from bayes_edu.checks.cross_validation import assign_folds
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate
from bayes_edu.data.design import Design
from bayes_edu.data.labels import encode
from bayes_edu.data.table import Table
from bayes_edu.errors import proportion
from bayes_edu.models.elastic_net import cleaning
from bayes_edu.models.elastic_net.prediction import new_terms
from bayes_edu.models.elastic_net.projection import log_loss, project, with_intercept
from bayes_edu.models.elastic_net.weights import shares

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.model import ElasticNetLogit


def mean_and_error(values: np.ndarray, weights: np.ndarray, clusters: np.ndarray) -> tuple:
    """Return a weighted mean and its standard error over independent clusters; NaN if undefined."""
    if not weights.sum():
        return np.nan, np.nan
    mean = weights @ values / weights.sum()
    totals = np.bincount(clusters, weights * (values - mean)) / weights.sum()
    count = np.count_nonzero(np.bincount(clusters, weights))
    return mean, np.sqrt(totals @ totals * count / (count - 1)) if count > 1 else np.nan


def auc(probability: np.ndarray, outcome: np.ndarray, weights: np.ndarray) -> float:
    """Return the area under the ROC curve; NaN without both outcomes. Outcomes may be shares."""
    place = np.unique(probability, return_inverse=True)[1]
    ones, zeros = (np.bincount(place, weights * x) for x in (outcome, 1 - outcome))
    pairs = ones.sum() * zeros.sum()
    return float(ones @ (zeros.cumsum() - zeros / 2) / pairs) if pairs else np.nan


def _calibration_bins(rows: pd.DataFrame) -> pd.DataFrame:
    count = int(np.clip(len(rows) // 30, 1, 10))
    edges = np.quantile(rows["probability"], np.arange(1, count) / count)
    bins = []
    for _, part in rows.groupby(np.searchsorted(edges, rows["probability"])):
        outcome, weights, clusters = (part[c].to_numpy() for c in ("outcome", "weight", "cluster"))
        predicted = np.average(part["probability"], weights=weights)
        bins.append((len(part), predicted, *mean_and_error(outcome, weights, clusters)))
    return pd.DataFrame(bins, columns=["rows", "predicted", "observed", "se"]).rename_axis("bin")


def judge(rows: pd.DataFrame, title: str, threshold: float = 0.5) -> CheckResult:
    """Score rows of ``probability``, ``outcome`` (a share of plausible values), weight, cluster."""
    from bayes_edu.models.elastic_net.plots import calibration_plot

    fitted, outcome, weights, clusters = (
        rows[column].to_numpy() for column in ("probability", "outcome", "weight", "cluster")
    )
    called = fitted > proportion("threshold", threshold)
    log_odds = logit(np.clip(fitted, 1e-15, 1 - 1e-15))
    mean = partial(mean_and_error, clusters=clusters)
    measures = {
        "accuracy": mean(np.where(called, outcome, 1 - outcome), weights),
        "sensitivity": mean(called, weights * outcome),
        "specificity": mean(~called, weights * (1 - outcome)),
        "auc": (auc(fitted, outcome, weights), np.nan),
        "brier": mean(outcome * (1 - fitted) ** 2 + (1 - outcome) * fitted**2, weights),
        "log_loss": mean(log_loss(log_odds, outcome), weights),
        "observed_minus_predicted": mean(outcome - fitted, weights),
        "calibration_slope": (np.nan, np.nan),
    }
    if 0 < (area := measures["auc"][0]) < 1 and np.ptp(log_odds) > 1e-6:
        slope = project(with_intercept(log_odds), outcome, weights, np.zeros(2))[1]
        measures["calibration_slope"] = (slope, np.nan)
    table = pd.DataFrame(measures, index=["value", "se"]).T
    value, rate = table["value"], np.average(outcome, weights=weights)
    verdict = (
        f"On {len(rows):,} rows, accuracy is {value['accuracy']:.1%} (always guessing the commoner "
        f"outcome gives {max(rate, 1 - rate):.1%}), and log loss is {value['log_loss']:.4f}. "
        + (
            "AUC is undefined, since only one outcome occurs."
            if np.isnan(area)
            else f"AUC is {area:.3f}."
        )
    )
    bins = _calibration_bins(rows)
    return CheckResult(
        title, verdict, table, partial(calibration_plot, bins), None, {"calibration": bins}
    )


def evaluate(
    model: "ElasticNetLogit",
    design: Design,
    probability: Callable[[np.ndarray, Table], np.ndarray],
    new: Any,
    threshold: float,
) -> CheckResult:
    """Score a function of new rows' terms against their outcomes, by the model's own roles."""
    table, roles = cleaning.as_table(new, "new"), dict(model.options)
    present = [*table.frame.columns, *table.frame.index.names]
    absent = [role for role in ("group", "student", "weights") if roles[role] not in present]
    unweighted = roles["weights"] is not None and "weights" in absent
    roles |= dict.fromkeys(absent)
    frame = cleaning.read_design_columns(table, roles, model.tables["data"].attrs["positive"])
    table = table.rows(np.isin(np.arange(len(table)), frame.index))
    student, group, weights = (
        None if roles[role] is None else frame[roles[role]]
        for role in ("student", "group", "weights")
    )
    students = np.arange(len(frame)) if student is None else encode(student)[0]
    rows = {
        "probability": probability(new_terms(design, table, "missing"), table),
        "outcome": frame[roles["outcome"]].mean(axis=1).to_numpy(),
        "weight": shares(None if weights is None else weights.to_numpy(), students),
        "cluster": students if group is None else encode(group)[0],
    }
    result = judge(pd.DataFrame(rows), "Held-out performance", threshold)
    notes = [
        f"{what}: {count:,} ({why})."
        for what, count, why in table.summary.rows
        if "recoded" not in what
    ]
    if unweighted:
        notes.append(
            f"The rows count equally, since there is no column {model.options['weights']!r}."
        )
    return replace(result, verdict=" ".join([result.verdict, *notes]))


@dataclass(frozen=True)
class OutcomeValidation:
    """Hold out whole groups, or else students, with the outcome spread evenly over folds."""

    model: "ElasticNetLogit"

    def split(self, folds: int, rng: np.random.Generator) -> np.ndarray:
        """Return each row's fold, whatever the order of the rows."""
        model, order = self.model, self.model.order
        clusters, fold = pd.factorize(model.clusters[order])[0], np.empty(len(order), int)
        fold[order] = assign_folds(
            len(order), folds, rng, clusters, model.outcomes.mean(axis=1)[order]
        )
        return fold

    def parts(self, held_out: np.ndarray) -> tuple["ElasticNetLogit", np.ndarray]:
        """Return the model of the other rows, and the held-out rows under its transform."""
        train = self.model._subset(~held_out)
        return train, train.design.matrix(
            cleaning.as_table(self.model.tables["data"], "data").frame[held_out]
        )

    def score(self, held_out: np.ndarray, replicate: Replicate) -> pd.DataFrame:
        """Predict the held-out rows as students of new groups."""
        model, (train, terms) = self.model, self.parts(held_out)
        rows = {
            "probability": replicate.fit(train)._predictor().mean(terms),
            "outcome": model.outcomes.mean(axis=1)[held_out],
            "weight": model.weights.rows[held_out],
            "cluster": model.clusters[held_out],
        }
        return pd.DataFrame(rows, np.flatnonzero(held_out))

    def judge(self, predictions: pd.DataFrame) -> CheckResult:
        """Score all folds' predictions together."""
        return judge(predictions, "Cross-validation")
