"""How well predictions meet held-out outcomes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bayes_edu.checks.criterion import z_limit
from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import DataError, proportion
from bayes_edu.models.elastic_net.analyses.projection import least_squares, project, with_intercept
from bayes_edu.models.elastic_net.data import cleaning
from bayes_edu.models.elastic_net.data.groups import sampling
from bayes_edu.models.elastic_net.data.roles import groups_of
from bayes_edu.models.elastic_net.plots import calibration_plot
from bayes_edu.models.elastic_net.predict import Predictor, new_table, new_terms
from bayes_edu.surveys.design import SurveyDesign
from bayes_edu.surveys.replicates import Replicates

type Scored = Mapping[str, np.ndarray]
_MOST_SUBGROUPS = 200


def score_rows(
    predictor: Predictor, terms: np.ndarray, outcomes: np.ndarray, levels: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Return each row's prediction and losses, averaged over (row, plausible value) outcomes."""
    family, scored = predictor.family, {}
    if family.levels:
        chances = np.maximum(predictor.probabilities(terms, levels), 1e-15)
        codes = family.codes(outcomes).astype(int)  # type: ignore[attr-defined]
        scored["log_loss"] = -np.log(np.take_along_axis(chances, codes, 1)).mean(axis=1)
        if len(family.levels) == 2:
            return {"probability": chances[:, 1], "outcome": codes.mean(axis=1)} | scored
        scored["accuracy"] = (codes == chances.argmax(axis=1)[:, None]).mean(axis=1)
        predicted = chances @ family.categories.values  # type: ignore[attr-defined]
    else:
        predicted = predictor.mean_linear(terms, levels)
    errors = outcomes - predicted[:, None]
    scored |= {"mse": (errors**2).mean(axis=1), "mae": np.abs(errors).mean(axis=1)}
    return {"predicted": predicted, "outcome": outcomes.mean(axis=1)} | scored


def auc(probability: np.ndarray, outcome: np.ndarray, weights: np.ndarray) -> tuple[float, Any]:
    """Return the area under the ROC curve, and each row's influence on it (as DeLong's).

    Outcomes may be shares. Both are NaN without both outcomes.
    """
    place = np.unique(probability, return_inverse=True)[1]
    ones, zeros = (np.bincount(place, weights * x) / weights.sum() for x in (outcome, 1 - outcome))
    if not (pairs := ones.sum() * zeros.sum()):
        return np.nan, np.full(outcome.size, np.nan)
    below, above = zeros.cumsum() - zeros / 2, ones.sum() - ones.cumsum() + ones / 2
    area = float(ones @ below / pairs)
    as_one, as_zero = below[place] - area * zeros.sum(), above[place] - area * ones.sum()
    return area, (outcome * as_one + (1 - outcome) * as_zero) / pairs


def _calibration_slope(rows: Scored, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the slope of the outcome on its prediction, and each row's influence on it."""
    binary, outcome = "probability" in rows, rows["outcome"]
    x = logit(np.minimum(rows["probability"], 1 - 1e-15)) if binary else rows["predicted"]
    inside = weights > 0
    separated = binary and not 0 < auc(x, outcome, weights)[0] < 1
    if separated or inside.sum() < 3 or np.ptp(x[inside]) <= 1e-6 * np.abs(x[inside]).max():
        return np.nan, np.full(outcome.size, np.nan)
    spread = 1.0 if binary else x[inside].std()
    terms = with_intercept((x - np.average(x, weights=weights)) / spread)
    line = (
        project(terms, outcome, weights, np.zeros(2))
        if binary
        else least_squares(terms, outcome, weights)
    )
    fitted = expit(terms @ line) if binary else terms @ line
    curvature = (terms.T * weights * (fitted * (1 - fitted) if binary else 1)) @ terms
    influence = (outcome - fitted) * (terms @ np.linalg.pinv(curvature / weights.sum())[1])
    return line[1] / spread, influence / spread


def measures(
    rows: Scored, survey: SurveyDesign, within: np.ndarray, threshold: float = 0.5
) -> pd.DataFrame:
    """Return each measure's ``value`` and ``se`` among some of the scored rows."""
    outcome, weights = rows["outcome"], survey.weights * within
    mean = partial(survey.mean, within=within)

    def by_influence(value: float, influence: np.ndarray) -> tuple[float, float]:
        return value, mean(influence)[1]

    if "probability" in rows:
        fitted = rows["probability"]
        called = fitted > proportion("threshold", threshold)
        found = {
            "accuracy": mean(np.where(called, outcome, 1 - outcome)),
            "sensitivity": survey.mean(called, within * outcome),
            "specificity": survey.mean(~called, within * (1 - outcome)),
            "auc": by_influence(*auc(fitted, outcome, weights)),
            "brier": mean(outcome * (1 - fitted) ** 2 + (1 - outcome) * fitted**2),
        }
    else:
        fitted, (mse, error) = rows["predicted"], mean(rows["mse"])
        # The plausible values' own variance is the squared error less the squared bias.
        squares = rows["mse"] - (outcome - fitted) ** 2 + (outcome - mean(outcome)[0]) ** 2
        variance = total if (total := mean(squares)[0]) > 1e-12 * mse else np.nan
        influence = (squares * mse / variance - rows["mse"]) / variance
        found = {
            "rmse": (mse**0.5, error / (2 * mse**0.5)),
            "mae": mean(rows["mae"]),
            "r_squared": by_influence(1 - mse / variance, influence),
        }
    found |= {name: mean(rows[name]) for name in ("accuracy", "log_loss") if name in rows}
    found["observed_minus_predicted"] = mean(outcome - fitted)
    found["calibration_slope"] = by_influence(*_calibration_slope(rows, weights))
    return pd.DataFrame(found, index=["value", "se"]).T


def _calibration_bins(
    predicted: np.ndarray, outcome: np.ndarray, survey: SurveyDesign
) -> pd.DataFrame:
    count = int(np.clip(len(outcome) // 30, 1, 10))
    place = np.searchsorted(np.quantile(predicted, np.arange(1, count) / count), predicted)
    bins = [
        (inside.sum(), survey.mean(predicted, inside)[0], *survey.mean(outcome, inside))
        for inside in place == np.unique(place)[:, None]
    ]
    return pd.DataFrame(bins, columns=["rows", "predicted", "observed", "se"]).rename_axis("bin")


def judge(rows: Scored, survey: SurveyDesign, title: str, threshold: float = 0.5) -> CheckResult:
    """Summarize the result of ``score_rows``, whose rows were sampled by ``survey``."""
    outcome, binary = rows["outcome"], "probability" in rows
    table = measures(rows, survey, np.ones(outcome.size, bool), threshold)
    value, mean, verdict = table["value"], survey.mean(outcome)[0], f"On {outcome.size:,} rows, "
    if binary:
        verdict += (
            f"accuracy is {value['accuracy']:.1%} (always guessing the commoner outcome gives "
            f"{max(mean, 1 - mean):.1%}), and log loss is {value['log_loss']:.4f}. AUC is "
        )
        undefined = "undefined, since only one outcome occurs."
        verdict += undefined if np.isnan(value["auc"]) else f"{value['auc']:.3f}."
    else:
        verdict += f"the root mean squared error is {value['rmse']:.4g}"
        explained = f", and the predictions explain {value['r_squared']:.1%} of the variance."
        verdict += "." if np.isnan(value["r_squared"]) else explained
    bins = _calibration_bins(rows["probability" if binary else "predicted"], outcome, survey)
    plot = partial(calibration_plot, bins, binary)
    return CheckResult(title, verdict, table, plot, None, {"calibration": bins})


def _roles_in(table: Any, roles: Mapping[str, Any]) -> dict[str, Any]:
    """Return the model's roles, less those whose columns new data lack."""
    present = partial(cleaning.has_labels, table, roles=roles)
    found = {
        role: roles[role] if present(roles[role]) else None
        for role in ("student", "cluster", "weights")
    }
    found["group"] = [column for column in groups_of(roles) if present(column)]
    replicates = Replicates.parse(roles["replicates"])
    if replicates and not set(replicates.names) <= set(table.frame):
        found["replicates"] = None
    return {**roles, **found, "nested": [pair for pair in roles["nested"] if present(pair[0])]}


def evaluate(
    predictor: Predictor, positive: Any, new: Any, threshold: float, by: Any
) -> CheckResult:
    """Score a regression's predictions of new rows against their outcomes. See ``fit.evaluate``."""
    options = predictor.sample.options
    table = new_table(predictor.sample, new)
    roles = _roles_in(table, options)
    reader = partial(cleaning.read_outcome, options=options, positive=positive)
    frame, table = cleaning.read_design_columns(table, roles, reader)
    survey = sampling(frame, roles, np.arange(len(frame)))[0]
    terms, outcomes = (
        new_terms(predictor.design, table, "missing"),
        frame[roles["outcome"]].to_numpy(),
    )
    rows = score_rows(predictor, terms, outcomes, predictor.locate(table, True))
    result = judge(rows, survey, "Held-out performance", threshold)
    notes = [
        f"{what}: {n:,} ({why})." for what, n, why in table.summary.rows if "recoded" not in what
    ]
    if options["weights"] != roles["weights"]:
        notes.append(f"The rows count equally, since there is no column {options['weights']!r}.")
    if by is not None:
        result = _with_subgroups(result, rows, survey, table.labels(by, missing=True), threshold)
    return replace(result, verdict=" ".join([result.verdict, *notes]))


def _with_subgroups(
    result: CheckResult, rows: Scored, survey: SurveyDesign, labels: pd.Series, threshold: float
) -> CheckResult:
    """Give the table one block for each label, and say where the predictions are off."""
    place, names = pd.factorize(labels, sort=True, use_na_sentinel=False)
    if len(names) > _MOST_SUBGROUPS:
        raise DataError(
            f"by={labels.name!r} makes {len(names):,} subgroups, and the limit is "
            f"{_MOST_SUBGROUPS}. Cut it into bands, as with pd.qcut."
        )
    parts = [
        measures(rows, survey, place == k, threshold).assign(rows=(place == k).sum())
        for k in range(len(names))
    ]
    table = pd.concat(parts, keys=names, names=[labels.name, "measure"])
    bias = table.xs("observed_minus_predicted", level=1)
    off = int((bias["value"].abs() > z_limit(len(bias), 0.05) * bias["se"]).sum())
    verdict = (
        f"{result.verdict} Predictions are clearly too high or too low for {off} of the "
        f"{len(names)} values of {labels.name!r}."
    )
    return replace(
        result, verdict=verdict, table=table, details={"all": result.table, **result.details}
    )
