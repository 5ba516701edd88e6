"""The log likelihood, its gradient, and the elastic-net density, as kernels."""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.elastic_net.records import Layout

_BLOCK_VALUES = 65_536  # a block of rows stays in cache between its two products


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
def log_likelihood(
    log_odds: np.ndarray, part: np.ndarray, change: float, outcomes: np.ndarray, weights: np.ndarray
) -> float:
    """Return the weighted Bernoulli log likelihood at ``log_odds + change * part``."""
    total = 0.0
    for i in range(log_odds.size):
        x = log_odds[i] + change * part[i]
        # log(1 + exp(-|x|)) = 2 atanh(t), whose series converges fast as t <= 1/3.
        t = 1 / (1 + 2 * _exp(abs(x)))
        series = 1 / 17
        for odd in range(15, 0, -2):
            series = 1 / odd + t * t * series
        total += weights[i] * (outcomes[i] * x - max(x, 0.0) - 2 * t * series)
    return total


@kernel
def fill_residuals(
    log_odds: np.ndarray, outcomes: np.ndarray, weights: np.ndarray, residuals: np.ndarray
) -> None:
    """Write each row's weighted outcome minus probability."""
    for i in range(log_odds.size):
        smaller = 1 / (1 + _exp(abs(log_odds[i])))
        residuals[i] = weights[i] * (outcomes[i] - (1 - smaller if log_odds[i] > 0 else smaller))


@kernel
def _gather(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    result = np.empty(places.size, np.float32)
    for j in range(places.size):
        result[j] = values[places[j]]
    return result


@kernel
def evaluate(
    position: np.ndarray,
    group_sd: float,
    layout: Layout,
    outcomes: np.ndarray,
    log_odds: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Fill ``log_odds`` and, unless it is empty, the log likelihood's ``gradient``, in one pass."""
    own, cell, cell_group = layout.own, layout.cell, layout.cell_group
    slopes = _gather(position, layout.own_terms)
    offsets = np.dot(layout.shared, _gather(position, layout.shared_terms))
    for c in range(cell_group.size):
        offsets[c] += group_sd * position[layout.first_group + cell_group[c]]
    for j in range(gradient.size):
        gradient[j] = 0.0
    cell_totals = np.zeros(offsets.size, np.float32)
    block = max(16, _BLOCK_VALUES // slopes.size)
    for first in range(0, log_odds.size, block):
        span = slice(first, first + block)
        rows, cells, fitted = own[span], cell[span], log_odds[span]
        work = np.dot(rows, slopes)
        for i in range(work.size):
            fitted[i] = work[i] + offsets[cells[i]]
        if gradient.size:
            fill_residuals(fitted, outcomes[span], layout.weights[span], work)
            for i in range(work.size):
                cell_totals[cells[i]] += work[i]
            _scatter(np.dot(work, rows), layout.own_terms, gradient)
    if gradient.size:
        _scatter(np.dot(cell_totals, layout.shared), layout.shared_terms, gradient)
        for c in range(cell_group.size):
            gradient[layout.first_group + cell_group[c]] += group_sd * cell_totals[c]


@kernel
def _scatter(values: np.ndarray, places: np.ndarray, totals: np.ndarray) -> None:
    for j in range(places.size):
        totals[places[j]] += values[j]


@kernel
def log_constant(penalty: float, mixing: float) -> float:
    """Return the log of the integral of exp(-penalty (mixing |b| + (1 - mixing) b^2 / 2))."""
    lasso, ridge = penalty * mixing, penalty * (1 - mixing) / 2
    if lasso**2 > 2500 * ridge:  # erfc would underflow; this is its asymptotic series
        small = 2 * ridge / lasso**2
        return math.log(2 / lasso * (1 - small * (1 - 3 * small * (1 - 5 * small))))
    x = lasso / (2 * math.sqrt(ridge))
    return math.log(math.pi / ridge) / 2 + x * x + math.log(math.erfc(x))


@kernel
def coefficient_sd(penalty: float, mixing: float) -> float:
    """Return about the prior SD of a penalized coefficient: exactly so for ridge and lasso."""
    lasso = penalty * mixing / math.sqrt(2.0)
    return 2 / (lasso + (lasso**2 + 4 * penalty * (1 - mixing)) ** 0.5)


@kernel
def penalty_for(sd: float, mixing: float) -> float:
    """Return the penalty at which ``coefficient_sd`` is ``sd``."""
    return 1 / (mixing * sd / math.sqrt(2.0) + (1 - mixing) * sd**2)
