"""The sweep for ordinal answers, each of which places a latent normal between two cutpoints."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import dot
from bayes_edu.kernels.matrices import add, assign, inverse, product
from bayes_edu.kernels.slicing import open_window, shrink
from bayes_edu.models.cca.link import accepts, refresh_precision, row_log_prior
from bayes_edu.models.cca.state import Data, Hyperparameters, State
from bayes_edu.models.cca.sweep import update_parameters


@kernel
def ordinal_sweep(
    state: State,
    data: Data,
    priors: Hyperparameters,
    rng: np.random.Generator,
    sweeps: int,
    tuning: bool,
) -> None:
    """Make sweeps in place."""
    refresh_precision(state, priors)
    for _ in range(sweeps):
        means = product(data.design, state.coefficients)
        draw_latent(
            state.latent, data.answers, means, state.precision, state.bounds, data.keys, rng
        )
        _update_cutpoints(state, data, means, priors.cutpoint_sd, rng)
        _update_units(state, data, priors, rng)
        update_parameters(state, data, priors, rng)
    if sweeps:
        _store_cutpoints(state, data.categories, priors.cutpoint_sd, rng)
    assign(state.covariance, inverse(state.precision))


@kernel
def truncated_normal(low: float, high: float, rng: np.random.Generator) -> float:
    """Draw a standard normal between two bounds, by Robert's (1995) rejection samplers."""
    sign = 1.0
    if low + high < 0:
        low, high, sign = -high, -low, -1.0
    if not low < high:
        return sign * low
    nearest = max(low, 0.0)
    if (high - low) * max(low, 0.6) < 1:
        while True:
            value = low + (high - low) * rng.random()
            if 2 * rng.standard_exponential() >= (value - nearest) * (value + nearest):
                return sign * value
    if low < 0.3:
        while True:
            value = rng.standard_normal()
            value = abs(value) if low >= 0 else value
            if low <= value <= high:
                return sign * value
    rate = (low + np.sqrt(low * low + 4)) / 2
    while True:
        value = low + rng.standard_exponential() / rate
        if value <= high and 2 * rng.standard_exponential() >= (value - rate) ** 2:
            return sign * value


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


@kernel
def _update_cutpoints(
    state: State, data: Data, means: np.ndarray, prior_sd: float, rng: np.random.Generator
) -> None:
    """Move cutpoints together with the latent answers, which keep their places between them.

    Each latent answer is then linear in two cutpoints, so the log density is a quadratic plus
    the Jacobian, and one pass over the forms serves any number of moves: of each cutpoint alone,
    of the same cutpoint in a whole set, and in both sets.
    """
    bounds, latent = state.bounds, state.latent
    (forms, items), width = latent.shape, bounds.shape[1]
    residuals = latent.copy()
    add(residuals, -1.0, means)
    pulls = (residuals @ state.precision).ravel()
    slot, upper = np.zeros((items, forms), np.uint8), np.zeros((items, forms))
    lower, gradient, counts = (
        np.zeros((items, forms)),
        np.zeros(bounds.shape),
        np.zeros(bounds.shape),
    )
    for form in range(forms):
        for j in range(items):
            if not np.isnan(data.answers[form, j]):
                c = int(data.answers[form, j])
                share = 1.0 * (c == 0)
                if 0 < c < data.categories[j] - 1:
                    share = (latent[form, j] - bounds[j, c]) / (bounds[j, c + 1] - bounds[j, c])
                    counts[j, c] += 1
                slot[j, form], lower[j, form], upper[j, form] = c, 1 - share, share
                gradient[j, c] += (1 - share) * pulls[form * items + j]
                gradient[j, c + 1] += share * pulls[form * items + j]
    curvature = _curvature(slot, lower, upper, state.precision, width)
    before, split = bounds.copy(), state.x_included.size
    for c in range(1, width - 1):
        for move in range(items + 3):
            first, last = move, move + 1
            if move >= items:
                first, last = ((0, split), (split, items), (0, items))[move - items]
            _slide(bounds, c, first, last, gradient, curvature, counts, prior_sd, rng)
    for j in range(items):
        for c in range(width):
            before[j, c] = bounds[j, c] - before[j, c] if 0 < c < data.categories[j] else 0.0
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


@kernel
def _update_units(
    state: State, data: Data, priors: Hyperparameters, rng: np.random.Generator
) -> None:
    """Shift and stretch each item's latent scale. No answer notices, so only the priors decide."""
    items, split, rank = state.bounds.shape[0], state.x_included.size, state.rank[0]
    shifts, stretches = np.empty(items), np.empty(items)
    for j in range(items):
        cutpoints, coefficients = state.bounds[j, 1 : data.categories[j]], state.coefficients
        information = cutpoints.size / priors.cutpoint_sd**2 + priors.coefficient_sd**-2
        pull = coefficients[0, j] / priors.coefficient_sd**2
        for cutpoint in cutpoints:
            pull += cutpoint / priors.cutpoint_sd**2
        shifts[j] = rng.standard_normal() / np.sqrt(information) - pull / information
        coefficients[0, j] += shifts[j]
        for c in range(cutpoints.size):
            cutpoints[c] += shifts[j]

        precision, place = (state.x_precision, j) if j < split else (state.y_precision, j - split)
        degrees = precision.shape[0] + 1 + priors.ridge
        stretch = np.exp(rng.standard_normal() / np.sqrt(degrees))
        squares = dot(cutpoints, cutpoints) / priors.cutpoint_sd**2
        for term in range(coefficients.shape[0]):
            squares += (coefficients[term, j] / priors.coefficient_sd) ** 2
        rows = rank * (j < split)
        gain = (cutpoints.size + coefficients.shape[0] - degrees - rows) * np.log(stretch)
        gain -= (stretch**2 - 1) * squares / 2
        gain -= (stretch**-2 - 1) * priors.ridge * precision[place, place] / 2
        for k in range(rows):
            gain -= row_log_prior(state, k, priors)
            state.x_direction[k, j] /= stretch
            gain += row_log_prior(state, k, priors)
        if not accepts(gain, rng):
            for k in range(rows):
                state.x_direction[k, j] *= stretch
            stretch = 1.0
        stretches[j] = stretch
        for c in range(cutpoints.size):
            cutpoints[c] *= stretch
        for term in range(coefficients.shape[0]):
            coefficients[term, j] *= stretch
        for other in range(precision.shape[0]):
            precision[place, other] /= stretch
            precision[other, place] /= stretch
    for form in range(state.latent.shape[0]):
        for j in range(items):
            state.latent[form, j] = (state.latent[form, j] + shifts[j]) * stretches[j]
    refresh_precision(state, priors)


@kernel
def _store_cutpoints(
    state: State, categories: np.ndarray, prior_sd: float, rng: np.random.Generator
) -> None:
    """Write the graph's cutpoints: an item's own in random order, and spare ones from the prior."""
    for j in range(categories.size):
        for c in range(state.cutpoints.shape[1]):
            if c < categories[j] - 1:
                place = int(rng.random() * (c + 1))
                state.cutpoints[j, c] = state.cutpoints[j, place]
                state.cutpoints[j, place] = state.bounds[j, c + 1]
            else:
                state.cutpoints[j, c] = prior_sd * rng.standard_normal()
