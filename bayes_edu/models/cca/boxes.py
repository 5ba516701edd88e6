"""The graph's ordinal log density as a kernel, for the checks that need it at thousands of draws.

It reads the normal distribution and its inverse from tables, and agrees with the graph to 1e-4.
"""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_edu.kernels.compile import kernel

POINTS = 64  # of the rule that integrates over a form's latent answers
TINY = 1e-15
_REACH, _PER_UNIT, _CELLS = 9.0, 512, 8192
_TAIL = 1 / 64
_FAR = -7.0  # below this, a probability is too near the one at the table's end
# Constants, since Numba counts references to array arguments even in an inner loop.
_STEPS = np.arange(2 * _REACH * _PER_UNIT + 2) / _PER_UNIT
_BELOW = ndtr(_STEPS - _REACH)
_QUANTILE = ndtri(np.arange(_CELLS) / _CELLS)
_TAIL_QUANTILE = ndtri(np.exp(-(_STEPS**2)))


def sobol_points(items: int) -> np.ndarray:
    """Return the rule's points as (item, point). They are fixed, so the density is smooth."""
    from scipy.stats import qmc

    return np.ascontiguousarray(qmc.Sobol(items, scramble=False).random(POINTS).T + 0.5 / POINTS)


@kernel
def _between(table: np.ndarray, place: float) -> float:
    whole = np.uint32(place)
    return table[whole] + (place - whole) * (table[whole + np.uint32(1)] - table[whole])


@kernel
def _below(z: float) -> float:
    return _between(_BELOW, (min(z if z > -_REACH else -_REACH, _REACH) + _REACH) * _PER_UNIT)


@kernel
def _tail_quantile(p: float) -> float:
    smaller = min(p, 1 - p) if TINY < p < 1 - TINY else TINY
    z = _between(_TAIL_QUANTILE, math.sqrt(-math.log(smaller)) * _PER_UNIT)
    return z if p < 0.5 else -z


@kernel
def log_box_probabilities(
    low: np.ndarray, high: np.ndarray, factor: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Return log P(low < x < high) for each row, where x is N(0, factor factor').

    It comes as a term for each item, given those before it.
    """
    forms, items = low.shape
    result, noise = np.empty((forms, items)), np.empty((items, POINTS))
    centres, weights, signs, starts, ends, places = np.empty((6, POINTS))
    in_tail = np.empty(POINTS, np.int64)
    for form in range(forms):
        weights.fill(1.0)
        for j in range(items):
            centres.fill(0.0)
            for k in range(j):
                for n in range(POINTS):
                    centres[n] += factor[j, k] * noise[k, n]
            least, most, sd, total, far = low[form, j], high[form, j], factor[j, j], 0.0, 0
            # Branches would stop a loop from vectorizing, so the tails have loops of their own.
            for n in range(POINTS):
                down, up = (least - centres[n]) / sd, (most - centres[n]) / sd
                # Work in the lower tail, where small probabilities keep their digits.
                signs[n] = sign = -1.0 if down + up > 0 else 1.0
                starts[n], ends[n] = min(sign * down, sign * up), max(sign * down, sign * up)
                far += ends[n] < _FAR
            if far:
                for n in range(POINTS):
                    starts[n] = math.erfc(-starts[n] / math.sqrt(2.0)) / 2
                    ends[n] = math.erfc(-ends[n] / math.sqrt(2.0)) / 2
            else:
                for n in range(POINTS):
                    starts[n], ends[n] = _below(starts[n]), _below(ends[n])
            for n in range(POINTS):
                width = ends[n] - starts[n]
                places[n] = place = starts[n] + width * (0.5 + signs[n] * (points[j, n] - 0.5))
                within = min(place if place > _TAIL else _TAIL, 1 - _TAIL)
                noise[j, n] = signs[n] * _between(_QUANTILE, within * _CELLS)
                weights[n] *= max(width, 1e-300)
                total += weights[n] / POINTS
            count = 0
            for n in range(POINTS):
                in_tail[count] = n
                count += (places[n] <= _TAIL) | (places[n] >= 1 - _TAIL)
            for n in in_tail[:count]:
                noise[j, n] = signs[n] * _tail_quantile(places[n])
            result[form, j] = math.log(total)
            for n in range(POINTS):
                weights[n] /= total
    return result
