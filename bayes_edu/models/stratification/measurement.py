"""Update the traits of treated students, and the items.

Each is a Metropolis step from a Student t about a bounded Newton step. Normal tails or a full
step would strand a student whose answers are all right or all wrong.
"""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.stratification.scales import draw_sd
from bayes_edu.models.stratification.state import Beliefs, Data, State

_DEGREES = 8
_TERMS_FOR_EACH_LOG = 64


@kernel
def _t_scale(rng: np.random.Generator) -> float:
    """Draw the factor that turns a normal into a t with 8 degrees of freedom."""
    return 2 / np.sqrt(-np.log(rng.random() * rng.random() * rng.random() * rng.random()))


@kernel
def _rasch_sums(value: float, partner: np.ndarray, odds: np.ndarray) -> tuple[float, float, float]:
    """Sum log(1 + o), p and p (1 - p), where o = exp(value) odds[partner] and p = o / (1 + o)."""
    own = np.exp(value)
    logs = failures = squares = 0.0
    for first in range(0, partner.size, _TERMS_FOR_EACH_LOG):
        some, product = partner[first : first + _TERMS_FOR_EACH_LOG], 1.0
        for t in range(some.size):
            term = 1 + own * odds[some[t]]
            product *= term
            failure = 1 / term
            failures += failure
            squares += failure * failure
        if product < np.inf:
            logs += np.log(product)
        else:
            for t in range(some.size):
                logs += np.log(1 + own * odds[some[t]])
    return logs, partner.size - failures, max(failures - squares, 0.0)


@kernel
def _logistic(logit: float, mastered: int) -> tuple[float, float, float]:
    """Return a response's likelihood, and its log's slope and curvature in the logit."""
    sign = 2.0 * mastered - 1
    likelihood = 1 / (1 + np.exp(min(-sign * logit, 200.0)))
    return likelihood, sign * (1 - likelihood), likelihood * (1 - likelihood)


@kernel
def _two_parameter_sums(
    trait: float, item: np.ndarray, mastered: np.ndarray, slope: np.ndarray, difficulty: np.ndarray
) -> tuple[float, float, float]:
    """Return a student's log likelihood, with its slope and curvature in the trait."""
    total = gradient = curvature = 0.0
    product = 1.0
    for t in range(item.size):
        s = item[t]
        likelihood, first, second = _logistic(slope[s] * (trait - difficulty[s]), mastered[t])
        product *= likelihood
        gradient += slope[s] * first
        curvature += slope[s] ** 2 * second
        if product < 1e-200:
            total, product = total + np.log(product), 1.0
    return total + np.log(product), gradient, curvature


@kernel
def _newton(value: float, gradient: float, curvature: float) -> tuple[float, float]:
    """Return the centre and scale of the proposal from ``value``."""
    scale = 1 / np.sqrt(curvature)
    return value + min(max(gradient / curvature, -1 - scale), 1 + scale), scale


@kernel
def _t_ratio(there: float, back: float, scales: float, dimensions: int) -> float:
    """Return the log proposal ratio, given squared distances and forward over backward scale."""
    power = 0.5 * (_DEGREES + dimensions)
    return power * np.log((_DEGREES + there) / (_DEGREES + back)) + np.log(scales)


@kernel
def _propose(value: float, score: tuple[float, float, float], rng: np.random.Generator) -> float:
    """Draw a proposal, given the log density at ``value`` with its slope and curvature."""
    centre, scale = _newton(value, score[1], score[2])
    return centre + scale * rng.standard_normal() * _t_scale(rng)


@kernel
def _settle(
    old: float,
    before: tuple[float, float, float],
    new: float,
    after: tuple[float, float, float],
    rng: np.random.Generator,
) -> float:
    """Return ``new`` if the proposal is accepted, or else ``old``."""
    centre, scale = _newton(old, before[1], before[2])
    back_centre, back_scale = _newton(new, after[1], after[2])
    there, back = (new - centre) / scale, (old - back_centre) / back_scale
    ratio = _t_ratio(there**2, back**2, scale / back_scale, 1)
    return new if after[0] - before[0] + ratio > -rng.standard_exponential() else old


@kernel
def _discriminations(raw: np.ndarray) -> np.ndarray:
    slope, centre = np.zeros(raw.size), 0.0
    for s in range(raw.size):
        centre += raw[s] / raw.size
    for s in range(raw.size):
        slope[s] = np.exp(raw[s] - centre)
    return slope


@kernel
def curvature_of(state: State) -> float:
    """Return the effect's quadratic coefficient, which is 0 for a linear effect."""
    return state.effect_curvature[0] if state.effect_curvature.size else 0.0


@kernel
def update_treated_traits(state: State, data: Data, rng: np.random.Generator) -> None:
    """Update each treated student's trait given their responses, outcome and expected trait."""
    start, item, mastered, total = data.by_student
    trait, difficulty = state.trait, state.item_difficulty
    slope, odds = _discriminations(state.log_discrimination_raw), np.zeros(difficulty.size)
    for s in range(odds.size):
        odds[s] = np.exp(-difficulty[s])
    linear, quadratic = state.control_slope[0] + state.effect_slope[0], curvature_of(state)
    prior, noise = 1 / state.trait_sd[0] ** 2, 1 / state.outcome_sd[1] ** 2
    for i in range(trait.size):
        first, end = start[i], start[i + 1]
        if not data.arm[i] or (data.pinned and end > first):
            continue
        weight, left = noise * data.tested[i], state.remainder[i] - state.effect_intercept[0]
        value, before = trait[i], (0.0, 0.0, 0.0)
        for proposed in range(2):
            if slope.size:
                density, gradient, curvature = _two_parameter_sums(
                    value, item[first:end], mastered[first:end], slope, difficulty
                )
            else:
                logs, expected, curvature = _rasch_sums(value, item[first:end], odds)
                density, gradient = total[i] * value - logs, total[i] - expected
            gap, miss = value - state.expected[i], left - value * (linear + quadratic * value)
            steepness = linear + 2 * quadratic * value
            density -= 0.5 * (prior * gap**2 + weight * miss**2)
            gradient += weight * miss * steepness - prior * gap
            score = (density, gradient, curvature + prior + weight * steepness**2)
            if proposed:
                trait[i] = _settle(trait[i], before, value, score, rng)
            else:
                value, before = _propose(value, score, rng), score


@kernel
def update_difficulties(state: State, data: Data, rng: np.random.Generator) -> None:
    """Update each Rasch difficulty given the traits, through the item's total."""
    start, student, _, total = data.by_item
    difficulty, odds = state.item_difficulty, np.zeros(state.trait.size)
    for i in range(odds.size):
        if data.arm[i]:
            odds[i] = np.exp(state.trait[i])
    prior = 1 / state.difficulty_sd[0] ** 2
    for s in range(difficulty.size):
        value, before = difficulty[s], (0.0, 0.0, 0.0)
        for proposed in range(2):
            logs, expected, curvature = _rasch_sums(-value, student[start[s] : start[s + 1]], odds)
            gap = value - state.difficulty_mean[0]
            density = -total[s] * value - logs - 0.5 * prior * gap**2
            score = (density, expected - total[s] - prior * gap, curvature + prior)
            if proposed:
                difficulty[s] = _settle(difficulty[s], before, value, score, rng)
            else:
                value, before = _propose(value, score, rng), score


@kernel
def _item_proposal(
    state: State, data: Data, s: int, offset: float, log_slope: float, prior: tuple[float, float]
) -> tuple[float, float, float, float, float, float]:
    """Score an item whose logit is offset + slope trait, with a normal ``prior`` on log slope.

    Returns the log density, the proposal's centre, and the Cholesky factor of its precision.
    """
    start, student, mastered, _ = data.by_item
    trait, slope = state.trait, np.exp(log_slope)
    density = g0 = g1 = h00 = h01 = h11 = 0.0
    product = 1.0
    for t in range(start[s], start[s + 1]):
        reach = slope * trait[student[t]]
        likelihood, first, second = _logistic(offset + reach, mastered[t])
        product *= likelihood
        g0, g1 = g0 + first, g1 + first * reach
        h00, h01, h11 = h00 + second, h01 + second * reach, h11 + second * reach**2
        if product < 1e-200:
            density, product = density + np.log(product), 1.0
    difficulty, sd = -offset / slope, state.difficulty_sd[0]
    gap, d0, d1 = (difficulty - state.difficulty_mean[0]) / sd, -1 / slope / sd, -difficulty / sd
    tilt = (log_slope - prior[0]) / prior[1]
    density += np.log(product) - 0.5 * (gap**2 + tilt**2) - log_slope  # the last is a Jacobian
    g0, g1 = g0 - gap * d0, g1 - gap * d1 - tilt / prior[1] - 1
    l00 = np.sqrt(h00 + d0**2)
    l10 = (h01 + d0 * d1) / l00
    l11 = np.sqrt(h11 + d1**2 + 1 / prior[1] ** 2 - l10**2)
    step1 = (g1 - l10 * g0 / l00) / l11**2
    step0 = (g0 / l00 - l10 * step1) / l00
    bound = max(1.0, abs(step0) / 1.5, abs(step1) / 0.5)
    return density, offset + step0 / bound, log_slope + step1 / bound, l00, l10, l11


@kernel
def _stretch_density(state: State, beliefs: Beliefs, log_factor: float) -> float:
    """Return the log prior, with its Jacobian, of the state that ``_stretch`` would give."""
    longer = (state.difficulty_mean[0] / beliefs.difficulty_mean) ** 2
    for value in state.standardized_trait_coefficients:
        longer += (value / beliefs.standardized_trait_coefficients) ** 2
    for value in state.trait_group_sd:
        longer += (value / beliefs.trait_group_sd) ** 2
    shorter = (state.control_slope[0] / beliefs.control_slope) ** 2
    shorter += (state.effect_slope[0] / beliefs.effect_slope) ** 2
    square = np.exp(2 * log_factor)
    total = longer * square + shorter / square
    total += (curvature_of(state) / beliefs.effect_curvature / square) ** 2
    for sd, (mu, sigma) in (
        (state.trait_sd[0], beliefs.trait_sd),
        (state.difficulty_sd[0], beliefs.difficulty_sd),
    ):
        total += ((np.log(sd) + log_factor - mu) / sigma) ** 2
    powers = state.standardized_trait_coefficients.size + state.trait_group_sd.size - 1
    return (powers - 2 * state.effect_curvature.size) * log_factor - 0.5 * total


@kernel
def _multiply(values: np.ndarray, factor: float) -> None:
    for i in range(values.size):
        values[i] *= factor


@kernel
def _stretch(state: State, factor: float) -> None:
    """Change the trait's unit, leaving the distribution of the outcomes as it is."""
    for values in (
        state.trait, state.expected, state.trait_sd, state.standardized_trait_coefficients,
        state.trait_group_sd, state.item_difficulty, state.difficulty_mean, state.difficulty_sd,
    ):  # fmt: skip
        _multiply(values, factor)
    _multiply(state.control_slope, 1 / factor)
    _multiply(state.effect_slope, 1 / factor)
    _multiply(state.effect_curvature, 1 / factor**2)


@kernel
def update_two_parameter_items(
    state: State, data: Data, beliefs: Beliefs, rng: np.random.Generator
) -> None:
    """Update each item's difficulty and discrimination together, given the traits.

    Discriminations have geometric mean 1, so moving one moves all. The trait's unit stretches to
    undo that for the other items, which leaves only top-level priors to join the ratio.
    """
    raw, difficulty = state.log_discrimination_raw, state.item_difficulty
    slope, spread = _discriminations(raw), beliefs.log_discrimination_raw
    # The likelihood does not involve the mean of the raw values, so it comes from its prior.
    mean = rng.standard_normal() * spread / np.sqrt(raw.size)
    prior, stretched = (-mean, spread), 0.0
    for s in range(raw.size):
        offset, log_slope = -slope[s] * difficulty[s], np.log(slope[s])
        raw[s] = log_slope + mean
        before, c0, c1, l00, l10, l11 = _item_proposal(state, data, s, offset, log_slope, prior)
        scale = _t_scale(rng)
        z0, z1 = scale * rng.standard_normal(), scale * rng.standard_normal()
        new_offset, new_log = c0 + (z0 - l10 * z1 / l11) / l00, c1 + z1 / l11
        after, c0, c1, m00, m10, m11 = _item_proposal(state, data, s, new_offset, new_log, prior)
        back = (m00 * (offset - c0) + m10 * (log_slope - c1)) ** 2 + (m11 * (log_slope - c1)) ** 2
        further = stretched + (new_log - log_slope) / raw.size
        after += _stretch_density(state, beliefs, further)
        before += _stretch_density(state, beliefs, stretched)
        ratio = _t_ratio(z0**2 + z1**2, back, m00 * m11 / (l00 * l11), 2)
        if after - before + ratio > -rng.standard_exponential():
            raw[s], difficulty[s], stretched = (
                new_log + mean,
                -new_offset / np.exp(new_log),
                further,
            )
    _stretch(state, np.exp(stretched))


@kernel
def update_item_population(state: State, beliefs: Beliefs, rng: np.random.Generator) -> None:
    """Draw the mean of the difficulties from its normal conditional, then update their SD."""
    difficulty, weight = state.item_difficulty, 1 / state.difficulty_sd[0] ** 2
    precision = difficulty.size * weight + 1 / beliefs.difficulty_mean**2
    mean, squares = rng.standard_normal() / np.sqrt(precision), 0.0
    for value in difficulty:
        mean += weight * value / precision
    for value in difficulty:
        squares += (value - mean) ** 2
    state.difficulty_mean[0] = mean
    direct, none = (float(difficulty.size), squares), (0.0, 0.0, 1.0, 0.0)
    state.difficulty_sd[0] = draw_sd(
        state.difficulty_sd[0], beliefs.difficulty_sd, direct, none, rng
    )
