"""The statistics of the predictive check, all weighted."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_edu.inference.sampler import Values

if TYPE_CHECKING:
    from bayes_edu.model import Statistics
    from bayes_edu.models.elastic_net.model import ElasticNetLogit

_FIFTHS = ["lowest", "second", "middle", "fourth", "highest"]


def of_outcomes(model: "ElasticNetLogit", outcome: np.ndarray) -> "Statistics":
    """Return the outcome's rate, and the SD of its rate over groups."""
    weights = model.weights.rows
    rate = np.average(outcome, weights=weights)
    if not len(model.groups):
        return {"rate": rate}
    totals = np.bincount(model.group_index, weights)
    rates = np.bincount(model.group_index, weights * outcome) / totals
    return {
        "rate": rate,
        "sd of group rates": np.average((rates - rate) ** 2, weights=totals) ** 0.5,
    }


def of_residuals(model: "ElasticNetLogit", outcome: np.ndarray, draw: Values) -> "Statistics":
    """Return the rate in each fifth of the draw's risk, and the worst missed curvature."""
    log_odds = draw["centred_intercept"] + model.matrix @ model._slopes(draw)
    if len(model.groups):
        log_odds += (draw["group_sd"] * draw["group_raw"])[model.group_index]
    weights, fitted = model.weights.rows, expit(log_odds)
    fifth = np.searchsorted(np.quantile(log_odds, [0.2, 0.4, 0.6, 0.8]), log_odds)
    totals = pd.Series(np.bincount(fifth, weights, 5), _FIFTHS)
    rates = np.bincount(fifth, weights * outcome, 5) / totals
    # A curve is likeliest to matter in a predictor that matters.
    strongest = model.matrix[:, np.argsort(-np.abs(model._slopes(draw)))[:10]]
    squares = strongest**2 - np.mean(strongest**2, axis=0)
    spread = np.sqrt((weights**2 * fitted * (1 - fitted)) @ squares**2 + 1e-9)
    curvature = np.abs((weights * (outcome - fitted)) @ squares / spread).max()
    return {"rate by fifth of risk": rates.dropna(), "largest missed curvature": curvature}
