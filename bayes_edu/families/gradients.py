"""Weighted log likelihoods and their gradients in the predictor, for Hamiltonian moves.

Under the ordered logit, a score at level k with cutpoints a < b around it has the probability
``sigmoid(predictor - a) sigmoid(b - predictor) (1 - exp(a - b))``. Bernoulli has one cutpoint, 0.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.slicing import open_window, shrink

_FAR = 1e4  # stands in for an infinite cutpoint
_SLICE_SDS = 10.0


class Likelihood(NamedTuple):
    """One chain's likelihood: normal without cutpoints, and logit with them."""

    cutpoints: np.ndarray
    noise_sd: np.ndarray  # of size 1; only the normal reads it


class GapPrior(NamedTuple):
    """The gaps between cutpoints are log-normal, and the cutpoints' weighted mean is 0."""

    mu: np.ndarray
    sigma: float
    shares: np.ndarray  # of each cutpoint in that mean


@kernel
def _exp(x: float) -> float:
    """Return exp(x) for x >= 0, such that 1 / result errs by under 1e-9.

    Unlike a call to the C library, a polynomial lets the loops around it vectorize.
    """
    y = min(x, 60.0) / 32
    power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y / 720)))))
    for _ in range(5):
        power *= power
    return power


@kernel
def _softplus(x: float) -> float:
    # log(1 + exp(-|x|)) = 2 atanh(t), whose series converges fast as t <= 1/3.
    t = 1 / (1 + 2 * _exp(abs(x)))
    series = 1 / 17
    for odd in range(15, 0, -2):
        series = 1 / odd + t * t * series
    return max(x, 0.0) + 2 * t * series


@kernel
def _sigmoid(x: float) -> float:
    smaller = 1 / (1 + _exp(abs(x)))
    return 1 - smaller if x > 0 else smaller


@kernel
def _around(cutpoints: np.ndarray, outcomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cutpoints below and above each outcome. Loops that use them then vectorize."""
    low, high = np.empty(outcomes.size), np.empty(outcomes.size)
    for i in range(outcomes.size):
        low[i], high[i] = -_FAR, _FAR
    for k in range(cutpoints.size):
        cutpoint = cutpoints[k]
        for i in range(outcomes.size):
            low[i] = cutpoint if outcomes[i] == k + 1 else low[i]
            high[i] = cutpoint if outcomes[i] == k else high[i]
    return low, high


@kernel
def log_likelihood(
    likelihood: Likelihood,
    predictor: np.ndarray,
    part: np.ndarray,
    change: float,
    outcomes: np.ndarray,
    weights: np.ndarray,
) -> float:
    """Return the log likelihood at ``predictor + change * part``, less terms without either."""
    total = 0.0
    if likelihood.cutpoints.size == 0:
        for i in range(predictor.size):
            total += weights[i] * (outcomes[i] - predictor[i] - change * part[i]) ** 2
        return -total / (2 * likelihood.noise_sd[0] ** 2)
    if likelihood.cutpoints.size == 1:
        for i in range(predictor.size):
            x = predictor[i] + change * part[i]
            total += weights[i] * (outcomes[i] * x - _softplus(x))
        return total
    low, high = _around(likelihood.cutpoints, outcomes)
    for i in range(predictor.size):
        x = predictor[i] + change * part[i]
        total -= weights[i] * (_softplus(low[i] - x) + _softplus(x - high[i]))
    return total


@kernel
def fill_gradient(
    likelihood: Likelihood,
    predictor: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Write the slope of each row's weighted log likelihood in its predictor."""
    if likelihood.cutpoints.size == 0:
        precision = 1 / likelihood.noise_sd[0] ** 2
        for i in range(predictor.size):
            gradient[i] = weights[i] * precision * (outcomes[i] - predictor[i])
    elif likelihood.cutpoints.size == 1:
        for i in range(predictor.size):
            gradient[i] = weights[i] * (outcomes[i] - _sigmoid(predictor[i]))
    else:
        low, high = _around(likelihood.cutpoints, outcomes)
        for i in range(predictor.size):
            x = predictor[i]
            gradient[i] = weights[i] * (_sigmoid(low[i] - x) - _sigmoid(x - high[i]))


@kernel
def _place_cutpoints(gaps: np.ndarray, shares: np.ndarray, cutpoints: np.ndarray) -> None:
    cutpoints[0] = mean = 0.0
    for k in range(gaps.size):
        cutpoints[k + 1] = cutpoints[k] + gaps[k]
        mean += shares[k + 1] * cutpoints[k + 1]
    for k in range(cutpoints.size):
        cutpoints[k] -= mean


@kernel
def update_gaps(
    gaps: np.ndarray,
    likelihood: Likelihood,
    prior: GapPrior,
    predictor: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw each gap from its conditional given the predictor, and place the cutpoints."""
    counts = np.zeros(gaps.size + 2)
    for i in range(outcomes.size):
        counts[int(outcomes[i])] += weights[i]

    def move_and_log_density(k: int, log_gap: float) -> float:
        gaps[k] = math.exp(log_gap)
        _place_cutpoints(gaps, prior.shares, likelihood.cutpoints)
        total = log_likelihood(likelihood, predictor, predictor, 0.0, outcomes, weights)
        for j in range(gaps.size):
            total += counts[j + 1] * math.log(-math.expm1(-gaps[j]))
            total -= ((math.log(gaps[j]) - prior.mu[j]) / prior.sigma) ** 2 / 2
        return total

    density = move_and_log_density(0, math.log(gaps[0])) if gaps.size else 0.0
    for k in range(gaps.size):
        level = density - rng.standard_exponential()
        width = _SLICE_SDS / math.sqrt(counts[k + 1] + prior.sigma**-2)
        window = open_window(math.log(gaps[k]), width, -np.inf, np.inf, rng)
        while True:
            density = move_and_log_density(k, window.trial)
            if density > level or window.closed:
                break
            window = shrink(window, rng)
