"""Update the traits of students, and the unit that a trait is measured in."""

import numpy as np

from bayes_edu.blocks.items import (
    ItemPriors,
    Items,
    Responses,
    Stretch,
    rasch_sums,
    steps_of,
    two_parameter_sums,
    update_two_parameter_items,
)
from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.newton import propose, settle
from bayes_edu.models.stratification.sampler.state import (
    Beliefs,
    State,
    Students,
    curvature_of,
    variances,
)


@kernel
def update_measured_traits(
    state: State,
    students: Students,
    t: int,
    items: Items,
    responses: Responses,
    pinned: bool,
    rng: np.random.Generator,
) -> None:
    """Update a trait in its own arm, given each student's responses, outcome and expected trait.

    If ``pinned``, the traits of students with responses count as observed.
    """
    start, step, passed, total = responses.by_student
    trait, expected, residual, arm = state.trait[t], state.expected[t], state.residual, students.arm
    slope, threshold, _ = steps_of(items, responses)
    odds = np.zeros(threshold.size)
    for k in range(odds.size):
        odds[k] = np.exp(-threshold[k])
    linear, quadratic = state.control_slope[t] + state.effect_slope[t], curvature_of(state, t)
    own = students.logged[t]
    prior, noise = 1 / state.trait_sd[t] ** 2, 1 / variances(state, students)[own]
    for i in range(trait.size):
        first, end = start[i], start[i + 1]
        if arm[i] != own or (pinned and end > first):
            continue
        value, before, weight = trait[i], (0.0, 0.0, 0.0), noise * state.weight[i]
        left = residual[i] + value * (linear + quadratic * value)
        for proposed in range(2):
            if items.log_discrimination_raw.size:
                density, gradient, curvature = two_parameter_sums(
                    value, step[first:end], passed[first:end], slope, threshold
                )
            else:
                logs, successes, curvature = rasch_sums(value, step[first:end], odds)
                density, gradient = total[i] * value - logs, total[i] - successes
            gap, miss = value - expected[i], left - value * (linear + quadratic * value)
            steepness = linear + 2 * quadratic * value
            density -= 0.5 * (prior * gap**2 + weight * miss**2)
            gradient += weight * miss * steepness - prior * gap
            score = (density, gradient, curvature + prior + weight * steepness**2)
            if proposed:
                trait[i] = settle(trait[i], before, value, score, rng)
            else:
                value, before = propose(value, score, rng), score
        residual[i] = left - trait[i] * (linear + quadratic * trait[i])


@kernel
def draw_unmeasured_traits(
    state: State, students: Students, informed: bool, rng: np.random.Generator
) -> None:
    """Draw each trait outside its own arm from its normal conditional.

    That is given any outcome, if ``informed``.
    """
    variance, left, arm = variances(state, students), state.residual.copy(), students.arm
    gain, sd = np.zeros(variance.size), np.zeros(variance.size)
    for t in range(state.trait_sd.size):
        slope, trait_sd, own = state.control_slope[t], state.trait_sd[t], students.logged[t]
        for other in range(variance.size):
            if other != own:
                rest = max(variance[other] - (slope * trait_sd) ** 2, state.outcome_sd[other] ** 2)
                gain[other] = slope * trait_sd**2 / variance[other]
                sd[other], variance[other] = trait_sd * np.sqrt(rest / variance[other]), rest
        trait, expected = state.trait[t], state.expected[t]
        for i in range(trait.size):
            if arm[i] != own:
                noise, told = rng.standard_normal(), informed and students.tested[i]
                away = gain[arm[i]] * left[i] + sd[arm[i]] * noise if told else trait_sd * noise
                trait[i] = expected[i] + away
                left[i] -= slope * away


@kernel
def prior_of_stretch(
    state: State, beliefs: Beliefs, t: int, items: Items, priors: ItemPriors
) -> Stretch:
    """Sum up how the priors change with a trait's unit."""
    coefficients, group_sds = state.standardized_trait_coefficients[t], state.trait_group_sd[t]
    longer = (items.mean[0] / priors.mean) ** 2
    for value in coefficients:
        longer += (value / beliefs.standardized_trait_coefficients) ** 2
    for value in group_sds:
        longer += (value / beliefs.trait_group_sd.sigma) ** 2
    shorter = (state.control_slope[t] / beliefs.control_slope) ** 2
    shorter += (state.effect_slope[t] / beliefs.effect_slope) ** 2
    power = coefficients.size + group_sds.size - (3.0 if state.effect_curvature.size else 1.0)
    bend = 0.0
    for sd, prior in ((state.trait_sd[t], beliefs.trait_sd), (items.sd[0], priors.sd)):
        power -= (np.log(sd) - prior.mu) / prior.sigma**2
        bend += 1 / prior.sigma**2
    shortest = (curvature_of(state, t) / beliefs.effect_curvature) ** 2
    return Stretch(power, bend, longer, shorter, shortest)


@kernel
def stretch_trait(state: State, t: int, items: Items, factor: float) -> None:
    """Change a trait's unit, leaving the distribution of the outcomes as it is."""
    for values in (
        state.trait[t], state.expected[t], state.standardized_trait_coefficients[t],
        state.trait_group_sd[t], items.difficulty, items.mean, items.sd,
    ):  # fmt: skip
        for i in range(values.size):
            values[i] *= factor
    state.trait_sd[t] *= factor
    state.control_slope[t] /= factor
    state.effect_slope[t] /= factor
    if state.effect_curvature.size:
        state.effect_curvature[t] /= factor**2


@kernel
def update_discriminations(
    state: State,
    beliefs: Beliefs,
    t: int,
    items: Items,
    responses: Responses,
    priors: ItemPriors,
    rng: np.random.Generator,
) -> None:
    """Update the items' difficulties and discriminations, and the trait's unit with them."""
    stretch = prior_of_stretch(state, beliefs, t, items, priors)
    factor = update_two_parameter_items(items, responses, state.trait[t], priors, stretch, rng)
    stretch_trait(state, t, items, factor)
