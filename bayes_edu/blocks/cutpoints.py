"""Moves of the cutpoints of ordered items whose latent answers are jointly normal."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.slicing import open_window, shrink


@kernel
def update_cutpoints(
    bounds: np.ndarray,
    latent: np.ndarray,
    answers: np.ndarray,
    categories: np.ndarray,
    means: np.ndarray,
    precision: np.ndarray,
    split: int,
    prior_sd: float,
    rng: np.random.Generator,
) -> None:
    """Move cutpoints together with the latent answers, which keep their places between them.

    Each latent answer is then linear in two cutpoints, so the log density is a quadratic plus
    the Jacobian, and one pass over the forms serves any number of moves: of each cutpoint alone,
    of the same cutpoint in a whole set, and in both sets. The second set starts at item ``split``.
    """
    (forms, items), width = latent.shape, bounds.shape[1]
    residuals = np.empty(latent.shape)
    for form in range(forms):
        for j in range(items):
            residuals[form, j] = latent[form, j] - means[form, j]
    pulls = (residuals @ precision).ravel()
    slot, upper = np.zeros((items, forms), np.uint8), np.zeros((items, forms))
    lower, gradient, counts = (
        np.zeros((items, forms)),
        np.zeros(bounds.shape),
        np.zeros(bounds.shape),
    )
    for form in range(forms):
        for j in range(items):
            if not np.isnan(answers[form, j]):
                c = int(answers[form, j])
                share = 1.0 * (c == 0)
                if 0 < c < categories[j] - 1:
                    share = (latent[form, j] - bounds[j, c]) / (bounds[j, c + 1] - bounds[j, c])
                    counts[j, c] += 1
                slot[j, form], lower[j, form], upper[j, form] = c, 1 - share, share
                gradient[j, c] += (1 - share) * pulls[form * items + j]
                gradient[j, c + 1] += share * pulls[form * items + j]
    curvature = _curvature(slot, lower, upper, precision, width)
    before = bounds.copy()
    for c in range(1, width - 1):
        for move in range(items + 3):
            first, last = move, move + 1
            if move >= items:
                first, last = ((0, split), (split, items), (0, items))[move - items]
            _slide(bounds, c, first, last, gradient, curvature, counts, prior_sd, rng)
    for j in range(items):
        for c in range(width):
            before[j, c] = bounds[j, c] - before[j, c] if 0 < c < categories[j] else 0.0
    for form in range(forms):
        for j in range(items):
            c = slot[j, form]
            latent[form, j] += lower[j, form] * before[j, c] + upper[j, form] * before[j, c + 1]


@kernel
def _curvature(
    slot: np.ndarray, lower: np.ndarray, upper: np.ndarray, precision: np.ndarray, width: int
) -> np.ndarray:
    """Return the quadratic's matrix, as (item, cutpoint, item, cutpoint)."""
    items, forms = slot.shape
    curvature, sums = np.zeros((items, width, items, width)), np.empty((width, width, 4))
    for j in range(items):
        for k in range(j + 1):
            sums.fill(0.0)
            for form in range(forms):
                a, b = slot[j, form], slot[k, form]
                down, up, other_down, other_up = (
                    lower[j, form], upper[j, form], lower[k, form], upper[k, form],
                )  # fmt: skip
                sums[a, b, 0] += down * other_down
                sums[a, b, 1] += down * other_up
                sums[a, b, 2] += up * other_down
                sums[a, b, 3] += up * other_up
            for c in range(1, width - 1):
                for d in range(1, width - 1):
                    total = sums[c, d, 0] + sums[c, d - 1, 1] + sums[c - 1, d, 2]
                    total += sums[c - 1, d - 1, 3]
                    curvature[j, c, k, d] = curvature[k, d, j, c] = precision[j, k] * total
    return curvature


@kernel
def _slide(
    bounds: np.ndarray,
    c: int,
    first: int,
    last: int,
    gradient: np.ndarray,
    curvature: np.ndarray,
    counts: np.ndarray,
    prior_sd: float,
    rng: np.random.Generator,
) -> None:
    """Slice-sample one step for cutpoint ``c`` of those items from first to last that have it."""
    linear = quadratic = 0.0
    low, high = -np.inf, np.inf
    for j in range(first, last):
        if bounds[j, c] < np.inf:
            linear += gradient[j, c] + bounds[j, c] / prior_sd**2
            quadratic += prior_sd**-2
            for k in range(first, last):
                quadratic += curvature[j, c, k, c] * (bounds[k, c] < np.inf)
            low = max(low, bounds[j, c - 1] - bounds[j, c])
            high = min(high, bounds[j, c + 1] - bounds[j, c])
    level = -rng.standard_exponential()
    window = open_window(0.0, 2 * prior_sd, low, high, rng)
    while not window.closed:
        step = window.trial
        gain = -step * (linear + step * quadratic / 2)
        for j in range(first, last):
            if bounds[j, c] < np.inf:
                gain += counts[j, c - 1] * np.log1p(step / (bounds[j, c] - bounds[j, c - 1]))
                gain += counts[j, c] * np.log1p(-step / (bounds[j, c + 1] - bounds[j, c]))
        if gain > level:
            for j in range(first, last):
                if bounds[j, c] < np.inf:
                    bounds[j, c] += step
                    for k in range(bounds.shape[0]):
                        for d in range(bounds.shape[1]):
                            gradient[k, d] += step * curvature[j, c, k, d]
            return
        window = shrink(window, rng)
