"""Carry the coefficients along with a move of their prior, each at a fixed quantile.

The quantiles are those of each coefficient's approximate posterior: the prior times a normal
likelihood, joined by straight lines between nodes. Holding them is nearly the same as
integrating the coefficients out, and the Jacobian makes the move exact.
"""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.elastic_net.sampler.records import MIXING, PENALTY, TAILS, Grid

_FLOOR = 1e-7  # on the prior's height, so that rounding cannot lose a quantile


@kernel
def tabulate(grid: Grid, scales: np.ndarray, heights: np.ndarray, areas: np.ndarray) -> None:
    """Fill the prior's height at each node, and the area below it as (node, coefficient)."""
    nodes, likelihoods = grid
    mixing, tails, last = scales[MIXING], scales[TAILS], nodes.size - 1
    for k in range(last // 2, nodes.size):
        q = scales[PENALTY] * (mixing * nodes[k] + (1 - mixing) * nodes[k] ** 2 / 2)
        heights[k] = heights[last - k] = math.exp(-(1 + 1 / tails) * math.log1p(tails * q)) + _FLOOR
    for j in range(areas.shape[1]):
        areas[0, j] = 0.0
    for k in range(last):
        half, before, after = (nodes[k + 1] - nodes[k]) / 2, areas[k], areas[k + 1]
        low, high, left, right = (
            half * heights[k],
            half * heights[k + 1],
            likelihoods[k],
            likelihoods[k + 1],
        )
        for j in range(after.size):
            after[j] = before[j] + low * left[j] + high * right[j]


@kernel
def _line(grid: Grid, heights: np.ndarray, k: int, j: int) -> tuple[float, float]:
    """Return a coefficient's density at a node, and its slope from there to the next."""
    low, high = heights[k] * grid.likelihoods[k, j], heights[k + 1] * grid.likelihoods[k + 1, j]
    return low, (high - low) / (grid.nodes[k + 1] - grid.nodes[k])


@kernel
def to_quantiles(
    values: np.ndarray, grid: Grid, heights: np.ndarray, areas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's quantile, and the node below it: -1 for one that lies off the grid."""
    nodes, quantiles, below = grid.nodes, np.empty(values.size), np.empty(values.size, np.int64)
    for j in range(values.size):
        k, above = 0, nodes.size - 1
        while above - k > 1:
            middle = (k + above) // 2
            k, above = (middle, above) if nodes[middle] <= values[j] else (k, middle)
        low, slope = _line(grid, heights, k, j)
        past = values[j] - nodes[k]
        quantiles[j] = (areas[k, j] + past * (low + slope * past / 2)) / areas[-1, j]
        below[j] = k if abs(values[j]) < nodes[-1] else -1
    return quantiles, below


@kernel
def from_quantiles(
    quantiles: np.ndarray,
    below: np.ndarray,
    carried: np.ndarray,
    grid: Grid,
    heights: np.ndarray,
    areas: np.ndarray,
    values: np.ndarray,
) -> float:
    """Put the ``carried`` values at their quantiles, and return the log of the Jacobian."""
    total = 0.0
    for j in range(values.size):
        if carried[j] and below[j] >= 0:
            k, area = below[j], quantiles[j] * areas[-1, j]
            while k > 0 and areas[k, j] > area:
                k -= 1
            while k < grid.nodes.size - 2 and areas[k + 1, j] < area:
                k += 1
            low, slope = _line(grid, heights, k, j)
            density = math.sqrt(max(low**2 + 2 * slope * (area - areas[k, j]), 1e-300))
            values[j] = grid.nodes[k] + 2 * (area - areas[k, j]) / (low + density)
            total += math.log(areas[-1, j] / density)
    return total
