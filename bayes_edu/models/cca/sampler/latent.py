"""Draws of the answers on the normal scale: missing ones, and those behind ratings."""

import numpy as np

from bayes_edu.families.truncated import truncated_normal
from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import cholesky, dot, solve_lower, solve_upper
from bayes_edu.kernels.matrices import inverse


@kernel
def fill_gaps(
    latent: np.ndarray,
    answers: np.ndarray,
    means: np.ndarray,
    precision: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw each form's missing answers jointly, from their normal given its other answers.

    Neighbouring forms with the same gaps share one factorization.
    """
    items = precision.shape[0]
    gaps, factor, shift = np.zeros(items, np.int64), np.empty((items, items)), np.empty(items)
    residual, previous = np.empty(items), -1
    for form in range(answers.shape[0]):
        count, same = 0, True
        for j in range(items):
            latent[form, j], residual[j] = answers[form, j], answers[form, j] - means[form, j]
            if np.isnan(answers[form, j]):
                same &= gaps[count] == j
                gaps[count], residual[j] = j, 0.0
                count += 1
        if not same or count != previous:
            factor, previous = np.empty((count, count)), count
            for i in range(count):
                for j in range(i + 1):
                    factor[i, j] = precision[gaps[i], gaps[j]]
            cholesky(factor)
        for i in range(count):
            shift[i] = 0.0
            for j in range(items):
                shift[i] -= precision[gaps[i], j] * residual[j]
        solve_lower(factor, shift[:count])
        for i in range(count):
            shift[i] += rng.standard_normal()
        solve_upper(factor, shift[:count])
        for i in range(count):
            latent[form, gaps[i]] = means[form, gaps[i]] + shift[i]


@kernel
def draw_latent(
    latent: np.ndarray,
    answers: np.ndarray,
    means: np.ndarray,
    precision: np.ndarray,
    bounds: np.ndarray,
    keys: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw each latent answer from its truncated normal, then slide each form's as a whole.

    The slide is along the regression on the keyed total. Without it, a form at the end of the
    scale on many correlated items would barely move.
    """
    items, covariance = keys.size, inverse(precision)
    sd, slope, residual = np.empty(items), np.empty(items), np.empty(items)
    low, high = np.empty(items), np.empty(items)
    for j in range(items):
        sd[j], slope[j] = precision[j, j] ** -0.5, dot(covariance[j], keys)
    total_sd = np.sqrt(dot(slope, keys))
    for form in range(answers.shape[0]):
        for j in range(items):
            residual[j], low[j], high[j] = latent[form, j] - means[form, j], -np.inf, np.inf
            if not np.isnan(answers[form, j]):
                category = int(answers[form, j])
                low[j] = bounds[j, category] - means[form, j]
                high[j] = bounds[j, category + 1] - means[form, j]
        for j in range(items):
            pull = 0.0
            for k in range(items):
                pull += precision[j, k] * residual[k]
            centre = residual[j] - pull * sd[j] * sd[j]
            # A first try without bounds usually lands, and saves a call.
            value = centre + sd[j] * rng.standard_normal()
            if not low[j] < value < high[j]:
                least, most = (low[j] - centre) / sd[j], (high[j] - centre) / sd[j]
                value = centre + sd[j] * truncated_normal(least, most, rng)
            residual[j] = value
        least, most, total = -np.inf, np.inf, 0.0
        for j in range(items):
            down, up = (low[j] - residual[j]) / slope[j], (high[j] - residual[j]) / slope[j]
            least, most = max(least, min(down, up)), min(most, max(down, up))
            total += keys[j] * residual[j] / total_sd
        step = truncated_normal(total + least * total_sd, total + most * total_sd, rng) - total
        for j in range(items):
            latent[form, j] = means[form, j] + residual[j] + slope[j] * step / total_sd
