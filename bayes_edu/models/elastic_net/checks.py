"""The statistics of the predictive check."""

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_edu.families.base import Statistics
from bayes_edu.inference.sampler import Values
from bayes_edu.models.elastic_net.data.sample import Sample
from bayes_edu.models.elastic_net.predict import slopes_of

_FIFTHS = ["lowest", "second", "middle", "fourth", "highest"]


def of_outcomes(sample: Sample, outcome: np.ndarray) -> Statistics:
    """Return the outcome's weighted mean, the SD of its groups' means, and the family's own."""
    weights, groups, name = (
        sample.survey.weights,
        sample.groups,
        "rate" if sample.binary else "mean",
    )
    statistics = {} if sample.binary else sample.family.statistics(outcome)
    outcome = sample.with_outcome(outcome).numbers[:, 0]
    statistics[name] = mean = np.average(outcome, weights=weights)
    for column, index in zip(groups.columns, groups.index, strict=True):
        totals = np.bincount(index, weights)
        squares = (np.bincount(index, weights * outcome) / totals - mean) ** 2
        kind = column if len(groups) > 1 else "group"
        statistics[f"sd of {kind} {name}s"] = np.average(squares, weights=totals) ** 0.5
    return statistics


def of_residuals(sample: Sample, outcome: np.ndarray, draw: Values) -> Statistics:
    """Return the outcome by fifth of the draw's prediction, and the worst missed curvature."""
    groups, weights, slopes = sample.groups, sample.survey.weights, slopes_of(draw, by_design=False)
    linear = draw["centred_intercept"] + sample.matrix @ slopes
    if len(groups):
        effects = np.repeat(draw["group_sd"], groups.sizes) * draw["group_raw"]
        linear += effects[groups.index + groups.starts[:-1, None]].sum(axis=0)
    fifth = np.searchsorted(np.quantile(linear, [0.2, 0.4, 0.6, 0.8]), linear)
    totals = pd.Series(np.bincount(fifth, weights, 5), _FIFTHS)

    def by_fifth(values: np.ndarray) -> pd.Series:
        return (np.bincount(fifth, weights * values, 5) / totals).dropna()

    statistics: Statistics
    if sample.binary:
        outcome, fitted = sample.with_outcome(outcome).numbers[:, 0], expit(linear)
        residuals, variances = outcome - fitted, fitted * (1 - fitted)
        statistics = {"rate by fifth of risk": by_fifth(outcome)}
    else:
        own = {name: draw[name][None] for name in sample.family.free}
        residuals = sample.family.residuals(outcome, linear[None], draw.get("noise_sd", 1.0), own)[
            0
        ]
        variances = np.ones(residuals.size)
        statistics = {
            "residual by fifth of prediction": by_fifth(residuals),
            "spread of residuals by fifth of prediction": by_fifth(residuals**2) ** 0.5,
        }
    # A curve is likeliest to matter in a predictor that matters.
    strongest = sample.matrix[:, np.argsort(-np.abs(slopes))[:10]]
    squares = strongest**2 - np.mean(strongest**2, axis=0)
    spread = np.sqrt((weights**2 * variances) @ squares**2 + 1e-9)
    curvature = np.abs((weights * residuals) @ squares / spread).max()
    return statistics | {"largest missed curvature": curvature}
