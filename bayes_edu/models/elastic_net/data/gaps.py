"""Fill the gaps in rows of a multivariate normal, given each row's other values."""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import cholesky, solve_lower, solve_upper


@kernel
def fill_gaps(
    values: np.ndarray,
    gaps: np.ndarray,
    rows: np.ndarray,
    precision: np.ndarray,
    normals: np.ndarray,
    direction: np.ndarray,
    spread: np.ndarray,
) -> None:
    """Set the gaps in these rows of centred values to their conditional mean, plus noise.

    The noise comes from ``normals``, one for each gap. ``spread`` gets each row's conditional SD
    along ``direction``. Neighbours in ``rows`` that have the same gaps share the work.
    """
    width, used, previous = gaps.shape[1], 0, -1
    places, factor, along = np.empty(width, np.int64), np.empty((0, 0)), 0.0
    for i in rows:
        count, same = 0, previous >= 0
        for j in range(width):
            same &= gaps[i, j] == gaps[previous, j]
            if gaps[i, j]:
                places[count], values[i, j] = j, 0.0
                count += 1
        shift, previous = np.empty(count), i
        if not same:
            factor, along = np.empty((count, count)), 0.0
            for a in range(count):
                shift[a] = direction[places[a]]
                for b in range(a + 1):
                    factor[a, b] = precision[places[a], places[b]]
            cholesky(factor)
            solve_lower(factor, shift)
            for a in range(count):
                along += shift[a] ** 2
        spread[i] = math.sqrt(along)
        for a in range(count):
            total, place = np.float32(0.0), places[a]
            for j in range(width):
                total += precision[place, j] * values[i, j]
            shift[a] = -total
        solve_lower(factor, shift)
        for a in range(count):
            shift[a] += normals[used + a]
        solve_upper(factor, shift)
        for a in range(count):
            values[i, places[a]] = shift[a]
        used += count
