"""Slice updates of standard deviations, on the log scale."""

from typing import Any, NamedTuple

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.slicing import open_window, shrink

WINDOW = 3.0
_LEAST_SHARE = 1e-5
_RUN = 12


class ScalePrior(NamedTuple):
    """LogNormal(mu, sigma) or else HalfNormal(sigma), for an SD above ``least``."""

    log_normal: bool
    mu: float
    sigma: float
    least: float


def scale_prior(prior: Any, data_sd: float = 0.0) -> ScalePrior:
    """Arrange a model's half-normal or log-normal ``Prior`` for the kernels.

    Give the SD of the data for a residual SD, which a perfect fit would drive to zero. Its floor
    lies far below both the data's scale and the prior's, so no prior can force it upwards.
    """
    if prior.family == "LogNormal":
        least = _LEAST_SHARE * min(data_sd, np.exp(min(prior["mu"], 700)))
        return ScalePrior(True, prior["mu"], prior["sigma"], float(least))
    return ScalePrior(
        False, 0.0, prior["sigma"], _LEAST_SHARE * float(min(data_sd, prior["sigma"]))
    )


@kernel
def log_prior(log_sd: float, prior: ScalePrior) -> float:
    """Return the log prior density of the log of an SD, less a constant."""
    sd = np.exp(log_sd)
    if not sd > prior.least:
        return -np.inf
    if prior.log_normal:
        return -0.5 * ((log_sd - prior.mu) / prior.sigma) ** 2
    return log_sd - 0.5 * (sd / prior.sigma) ** 2


@kernel
def _density(log_sd: float, prior: ScalePrior, count: float, squares: float) -> float:
    return log_prior(log_sd, prior) - count * log_sd - 0.5 * squares * np.exp(-2 * log_sd)


@kernel
def draw_sd(
    sd: float, prior: ScalePrior, count: float, squares: float, rng: np.random.Generator
) -> float:
    """Update an SD given the count and the sum of squares of normal values that have it."""
    current = np.log(sd)
    height = _density(current, prior, count, squares) - rng.standard_exponential()
    window = open_window(current, WINDOW, -np.inf, np.inf, rng)
    while not (window.closed or _density(window.trial, prior, count, squares) > height):
        window = shrink(window, rng)
    return np.exp(window.trial)


@kernel
def _part_density(log_sd: float, prior: ScalePrior, sets: np.ndarray) -> float:
    total, square = log_prior(log_sd, prior), np.exp(2 * log_sd)
    for k in range(sets.shape[0]):
        variance = sets[k, 2] + sets[k, 3] * square
        total -= 0.5 * (sets[k, 0] * np.log(variance) + sets[k, 1] / variance)
    return total


@kernel
def draw_part_sd(sd: float, prior: ScalePrior, sets: np.ndarray, rng: np.random.Generator) -> float:
    """Update an SD that makes up part of the variance of several sets of normal values.

    A row of ``sets`` is the count, the sum of squares, and then ``base`` and ``multiple``, for
    values whose variance is base + multiple sd^2.
    """
    # Ordered overrelaxation (Neal 1998): the SD takes a random place in a run of slice moves, and
    # then the value of the opposite rank. The values that have it hold it back about half as much.
    run, place = np.empty(_RUN), int(rng.random() * _RUN)
    run[0] = np.log(sd)
    for k in range(1, _RUN):
        current = run[0 if k == place + 1 else k - 1]
        height = _part_density(current, prior, sets) - rng.standard_exponential()
        window = open_window(current, WINDOW, -np.inf, np.inf, rng)
        while not (window.closed or _part_density(window.trial, prior, sets) > height):
            window = shrink(window, rng)
        run[k] = window.trial
    opposite = _RUN - 1 - _rank(run, 0)
    for k in range(_RUN):
        if _rank(run, k) == opposite:
            return np.exp(run[k])
    return sd


@kernel
def _rank(values: np.ndarray, place: int) -> int:
    below = 0
    for value in values:
        below += value < values[place]
    return below
