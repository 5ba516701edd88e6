"""Weighted log likelihoods and their derivatives over a run of rows, for Hamiltonian moves.

The ordered logit needs no more: a score between the cutpoints a < b has the probability
``sigmoid(predictor - a) sigmoid(b - predictor) (1 - exp(a - b))``, which is two Bernoulli rows.
"""

from typing import NamedTuple

import numpy as np

from bayes_edu.kernels.compile import kernel


class Rows(NamedTuple):
    """Normal or Bernoulli-logit outcomes, at one value of the linear predictor."""

    predictor: np.ndarray
    outcomes: np.ndarray
    weights: np.ndarray
    normal: bool
    precision: float  # of the normal's noise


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
def height_and_slope(
    rows: Rows, first: int, last: int, offset: float, slopes: np.ndarray
) -> tuple[float, float]:
    """Return these rows' log likelihood at ``predictor + offset``, and its slope in the offset.

    Each row's own slope goes in ``slopes``. The normal's constant is left out.
    """
    predictor, outcomes, weights, normal, precision = rows
    height = total = 0.0
    # Unsigned positions need no test for a negative one, so the loops vectorize.
    if normal:
        for i in range(np.uint64(first), np.uint64(last)):
            error = outcomes[i] - predictor[i] - offset
            slopes[i] = slope = weights[i] * precision * error
            height -= slope * error / 2
            total += slope
        return height, total
    for i in range(np.uint64(first), np.uint64(last)):
        x = predictor[i] + offset
        power = _exp(abs(x))
        both = 1 / ((1 + power) * (1 + 2 * power))
        # log(1 + exp(-|x|)) = 2 atanh(t), whose series converges fast as t <= 1/3.
        smaller, t, series = both * (1 + 2 * power), both * (1 + power), 1 / 17
        for odd in range(15, 0, -2):
            series = 1 / odd + t * t * series
        slopes[i] = slope = weights[i] * (outcomes[i] - (1 - smaller if x > 0 else smaller))
        height += weights[i] * (outcomes[i] * x - max(x, 0.0) - 2 * t * series)
        total += slope
    return height, total


@kernel
def slope_and_curvature(
    rows: Rows, first: int, last: int, offset: float, slopes: np.ndarray
) -> tuple[float, float]:
    """Return the slope as ``height_and_slope`` does, and minus the second derivative."""
    predictor, outcomes, weights, normal, precision = rows
    total = curvature = 0.0
    if normal:
        for i in range(np.uint64(first), np.uint64(last)):
            slopes[i] = slope = weights[i] * precision * (outcomes[i] - predictor[i] - offset)
            total += slope
            curvature += weights[i] * precision
        return total, curvature
    for i in range(np.uint64(first), np.uint64(last)):
        x = predictor[i] + offset
        smaller = 1 / (1 + _exp(abs(x)))
        slopes[i] = slope = weights[i] * (outcomes[i] - (1 - smaller if x > 0 else smaller))
        total += slope
        curvature += weights[i] * smaller * (1 - smaller)
    return total, curvature
