"""Updates for right-or-wrong and graded items, with or without discriminations.

An item with K scores has K - 1 ordered steps, and P(score >= k) = logistic(discrimination (trait -
threshold[k])). The chance of one score factors into passing the step below it, failing the step
above it, and 1 - exp(-gap), where the gap between the two is in logits. So a graded response counts
here as at most two right-or-wrong ones. An item's difficulty is the mean of its thresholds.
"""

from typing import NamedTuple

import numpy as np

from bayes_edu.blocks.scales import ScalePrior, draw_sd
from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.newton import Score, propose, settle, t_ratio, t_scale

_TERMS_FOR_EACH_LOG = 64


class Links(NamedTuple):
    """The tries of each student, or at each step: ``start[i]`` up to ``start[i + 1]``."""

    start: np.ndarray
    partner: np.ndarray
    passed: np.ndarray
    total: np.ndarray


class Responses(NamedTuple):
    """Responses as tries at steps. The gap above step ``k`` of item ``j`` is number ``k - j``."""

    by_student: Links
    by_step: Links
    first_step: np.ndarray  # of each item, and one more
    between: np.ndarray  # the number of scores in each gap


class Items(NamedTuple):
    """One chain's items. Without discriminations, ``log_discrimination_raw`` is empty."""

    difficulty: np.ndarray
    log_discrimination_raw: np.ndarray
    gap: np.ndarray
    mean: np.ndarray
    sd: np.ndarray


class ItemPriors(NamedTuple):
    """The SDs of two normal priors, and the priors of the difficulties' SD and of each gap."""

    mean: float
    log_discrimination_raw: float
    sd: ScalePrior
    gap: ScalePrior


class Stretch(NamedTuple):
    """The log prior of a state whose trait is multiplied by exp(g), with the Jacobian.

    It is power g - (bend g^2 + longer exp(2 g) + shorter exp(-2 g) + shortest exp(-4 g)) / 2.
    """

    power: float
    bend: float
    longer: float
    shorter: float
    shortest: float


def arrange(
    student: np.ndarray, item: np.ndarray, score: np.ndarray, students: int, steps: np.ndarray
) -> Responses:
    """Arrange responses that are sorted by student, given the number of steps in each item."""
    first_step = np.cumsum([0, *steps])
    tried = np.column_stack([score > 0, score < steps[item]])
    row, failed = np.nonzero(tried)
    who, step = student[row], first_step[item[row]] + score[row] - 1 + failed
    passed, order = (1 - failed).astype(np.int8), np.argsort(step, kind="stable")
    middle = tried.all(axis=1)
    gap = (first_step[item[middle]] - item[middle]) + score[middle] - 1
    return Responses(
        _links(who, step, passed, students),
        _links(step[order], who[order], passed[order], first_step[-1]),
        first_step,
        np.bincount(gap, minlength=first_step[-1] - steps.size),
    )


def _links(owner: np.ndarray, partner: np.ndarray, passed: np.ndarray, owners: int) -> Links:
    start = np.searchsorted(owner, np.arange(owners + 1))
    return Links(start, partner.astype(np.uint32), passed, np.bincount(owner, passed, owners))


@kernel
def rasch_sums(value: float, partner: np.ndarray, odds: np.ndarray) -> tuple[float, float, float]:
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
def _logistic(logit: float, passed: int) -> tuple[float, float, float]:
    """Return a response's likelihood, and its log's slope and curvature in the logit."""
    sign = 2.0 * passed - 1
    likelihood = 1 / (1 + np.exp(min(-sign * logit, 200.0)))
    return likelihood, sign * (1 - likelihood), likelihood * (1 - likelihood)


@kernel
def two_parameter_sums(
    trait: float, step: np.ndarray, passed: np.ndarray, slope: np.ndarray, threshold: np.ndarray
) -> Score:
    """Return a student's log likelihood, with its slope and curvature in the trait."""
    total = gradient = curvature = 0.0
    product = 1.0
    for t in range(step.size):
        s = step[t]
        likelihood, first, second = _logistic(slope[s] * (trait - threshold[s]), passed[t])
        product *= likelihood
        gradient += slope[s] * first
        curvature += slope[s] ** 2 * second
        if product < 1e-200:
            total, product = total + np.log(product), 1.0
    return total + np.log(product), gradient, curvature


@kernel
def steps_of(items: Items, responses: Responses) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each step's discrimination, its threshold, and its logits above its item's middle."""
    raw, first = items.log_discrimination_raw, responses.first_step
    slope, threshold, height = np.zeros(first[-1]), np.zeros(first[-1]), np.zeros(first[-1])
    centre = 0.0
    for value in raw:
        centre += value / raw.size
    for j in range(items.difficulty.size):
        middle = 0.0
        for k in range(first[j] + 1, first[j + 1]):
            height[k] = height[k - 1] + items.gap[k - 1 - j]
            middle += height[k] / (first[j + 1] - first[j])
        for k in range(first[j], first[j + 1]):
            slope[k] = np.exp(raw[j] - centre) if raw.size else 1.0
            height[k] -= middle
            threshold[k] = items.difficulty[j] + height[k] / slope[k]
    return slope, threshold, height


@kernel
def update_difficulties(
    items: Items, responses: Responses, trait: np.ndarray, rng: np.random.Generator
) -> None:
    """Update each difficulty given the traits, where there are no discriminations."""
    start, student, _, total = responses.by_step
    height, odds = steps_of(items, responses)[2], np.zeros(trait.size)
    for i in range(odds.size):
        if responses.by_student.start[i + 1] > responses.by_student.start[i]:
            odds[i] = np.exp(trait[i])
    difficulty, prior = items.difficulty, 1 / items.sd[0] ** 2
    for j in range(difficulty.size):
        value, before = difficulty[j], (0.0, 0.0, 0.0)
        for proposed in range(2):
            gap = value - items.mean[0]
            score = (-0.5 * prior * gap**2, -prior * gap, prior)
            for k in range(responses.first_step[j], responses.first_step[j + 1]):
                tries = student[start[k] : start[k + 1]]
                logs, expected, curvature = rasch_sums(-value - height[k], tries, odds)
                density = score[0] - total[k] * value - logs
                score = (density, score[1] + expected - total[k], score[2] + curvature)
            if proposed:
                difficulty[j] = settle(difficulty[j], before, value, score, rng)
            else:
                value, before = propose(value, score, rng), score


@kernel
def _step_sums(
    links: Links, k: int, trait: np.ndarray, offset: float, slope: float
) -> tuple[float, float, float, float, float, float]:
    """Score a step whose logit is offset + slope trait.

    Returns the log likelihood, its gradient in the offset and the log slope, and the information.
    """
    student, passed = links.partner, links.passed
    density = g0 = g1 = h00 = h01 = h11 = 0.0
    product = 1.0
    for t in range(links.start[k], links.start[k + 1]):
        reach = slope * trait[student[t]]
        likelihood, first, second = _logistic(offset + reach, passed[t])
        product *= likelihood
        g0, g1 = g0 + first, g1 + first * reach
        h00, h01, h11 = h00 + second, h01 + second * reach, h11 + second * reach**2
        if product < 1e-200:
            density, product = density + np.log(product), 1.0
    return density + np.log(product), g0, g1, h00, h01, h11


@kernel
def _gap_score(gap: float, between: int, prior: ScalePrior) -> Score:
    """Score a gap by its log-normal prior and the scores that fall in it."""
    if not gap > 0:
        return -np.inf, 0.0, 1.0
    tilt, odds = (np.log(gap) - prior.mu) / prior.sigma, 1 / np.expm1(gap)
    density = between * np.log(-np.expm1(-gap)) - 0.5 * tilt**2 - np.log(gap)
    gradient = between * odds - (tilt / prior.sigma + 1) / gap
    return density, gradient, between * odds * (1 + odds) + 1 / (prior.sigma * gap) ** 2


@kernel
def update_thresholds(
    items: Items,
    responses: Responses,
    trait: np.ndarray,
    priors: ItemPriors,
    rng: np.random.Generator,
) -> None:
    """Raise or lower each step of a graded item given the traits, holding its other steps."""
    slope, threshold, _ = steps_of(items, responses)
    for j in range(items.difficulty.size):
        first, end = responses.first_step[j], responses.first_step[j + 1]
        for k in range(first, end if end > first + 1 else first):
            share = 1 / (slope[k] * (end - first))  # of a rise in logits, for the difficulty
            rise, before = 0.0, (0.0, 0.0, 0.0)
            for proposed in range(2):
                offset = -slope[k] * threshold[k] - rise
                sums = _step_sums(responses.by_step, k, trait, offset, slope[k])
                away = (items.difficulty[j] + share * rise - items.mean[0]) / items.sd[0]
                pull = share / items.sd[0]
                score = (sums[0] - 0.5 * away**2, -sums[1] - pull * away, sums[3] + pull**2)
                for below in range(max(k - 1, first), min(k + 1, end - 1)):
                    sign = 1.0 if below < k else -1.0
                    gap = items.gap[below - j] + sign * rise
                    own = _gap_score(gap, responses.between[below - j], priors.gap)
                    score = (score[0] + own[0], score[1] + sign * own[1], score[2] + own[2])
                if proposed:
                    rise = settle(0.0, before, rise, score, rng)
                else:
                    rise, before = propose(0.0, score, rng), score
            items.difficulty[j] += share * rise
            for below in range(max(k - 1, first), min(k + 1, end - 1)):
                items.gap[below - j] += rise if below < k else -rise


@kernel
def _item_proposal(
    items: Items,
    responses: Responses,
    trait: np.ndarray,
    height: np.ndarray,
    j: int,
    point: tuple[float, float],
    prior: tuple[float, float],
) -> tuple[float, float, float, float, float, float]:
    """Score an item at an offset and a log slope, with a normal ``prior`` on the second.

    Returns the log density, the proposal's centre, and the Cholesky factor of its precision.
    """
    offset, log_slope = point
    slope = np.exp(log_slope)
    density = g0 = g1 = h00 = h01 = h11 = 0.0
    for k in range(responses.first_step[j], responses.first_step[j + 1]):
        sums = _step_sums(responses.by_step, k, trait, offset - height[k], slope)
        density, g0, g1 = density + sums[0], g0 + sums[1], g1 + sums[2]
        h00, h01, h11 = h00 + sums[3], h01 + sums[4], h11 + sums[5]
    difficulty, sd = -offset / slope, items.sd[0]
    gap, d0, d1 = (difficulty - items.mean[0]) / sd, -1 / slope / sd, -difficulty / sd
    tilt = (log_slope - prior[0]) / prior[1]
    density -= 0.5 * (gap**2 + tilt**2) + log_slope  # the last is a Jacobian
    g0, g1 = g0 - gap * d0, g1 - gap * d1 - tilt / prior[1] - 1
    l00 = np.sqrt(h00 + d0**2)
    l10 = (h01 + d0 * d1) / l00
    l11 = np.sqrt(h11 + d1**2 + 1 / prior[1] ** 2 - l10**2)
    step1 = (g1 - l10 * g0 / l00) / l11**2
    step0 = (g0 / l00 - l10 * step1) / l00
    bound = max(1.0, abs(step0) / 1.5, abs(step1) / 0.5)
    return density, offset + step0 / bound, log_slope + step1 / bound, l00, l10, l11


@kernel
def stretch_density(stretch: Stretch, log_factor: float) -> float:
    """Return the log density that ``stretch`` describes."""
    square = np.exp(2 * log_factor)
    total = stretch.longer * square + (stretch.shorter + stretch.shortest / square) / square
    return log_factor * (stretch.power - 0.5 * stretch.bend * log_factor) - 0.5 * total


@kernel
def update_two_parameter_items(
    items: Items,
    responses: Responses,
    trait: np.ndarray,
    priors: ItemPriors,
    stretch: Stretch,
    rng: np.random.Generator,
) -> float:
    """Update each item's difficulty and discrimination together, given the traits.

    Discriminations have geometric mean 1, so moving one moves all. The trait's unit stretches to
    undo that for the other items, which leaves only top-level priors to join the ratio. The caller
    must multiply all that is in that unit, the difficulties too, by the factor returned.
    """
    raw, difficulty = items.log_discrimination_raw, items.difficulty
    spread = priors.log_discrimination_raw
    slopes, _, height = steps_of(items, responses)
    # The likelihood does not involve the mean of the raw values, so it comes from its prior.
    mean = rng.standard_normal() * spread / np.sqrt(raw.size)
    prior, stretched = (-mean, spread), 0.0
    for j in range(raw.size):
        slope = slopes[responses.first_step[j]]
        offset, log_slope = old = -slope * difficulty[j], np.log(slope)
        raw[j] = log_slope + mean
        before, c0, c1, l00, l10, l11 = _item_proposal(
            items, responses, trait, height, j, old, prior
        )
        scale = t_scale(rng)
        z0, z1 = scale * rng.standard_normal(), scale * rng.standard_normal()
        new = c0 + (z0 - l10 * z1 / l11) / l00, c1 + z1 / l11
        after, c0, c1, m00, m10, m11 = _item_proposal(
            items, responses, trait, height, j, new, prior
        )
        back = (m00 * (offset - c0) + m10 * (log_slope - c1)) ** 2 + (m11 * (log_slope - c1)) ** 2
        further = stretched + (new[1] - log_slope) / raw.size
        after += stretch_density(stretch, further) - stretch_density(stretch, stretched)
        ratio = t_ratio(z0**2 + z1**2, back, m00 * m11 / (l00 * l11), 2)
        if after - before + ratio > -rng.standard_exponential():
            raw[j], difficulty[j], stretched = new[1] + mean, -new[0] / np.exp(new[1]), further
    return np.exp(stretched)


@kernel
def update_population(items: Items, priors: ItemPriors, rng: np.random.Generator) -> None:
    """Draw the mean of the difficulties from its normal conditional, then update their SD."""
    difficulty, weight = items.difficulty, 1 / items.sd[0] ** 2
    precision = difficulty.size * weight + 1 / priors.mean**2
    mean, squares = rng.standard_normal() / np.sqrt(precision), 0.0
    for value in difficulty:
        mean += weight * value / precision
    for value in difficulty:
        squares += (value - mean) ** 2
    items.mean[0] = mean
    items.sd[0] = draw_sd(items.sd[0], priors.sd, float(difficulty.size), squares, rng)
