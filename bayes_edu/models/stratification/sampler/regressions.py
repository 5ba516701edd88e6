"""Draw the regression of a trait, and that of the outcome."""

import numpy as np

from bayes_edu.blocks.items import ItemPriors, Items
from bayes_edu.blocks.regression import (
    Equations,
    Layout,
    draw_rest,
    equations_by_kind,
    equations_by_row,
    factorize,
    standardize,
    update_group_sds,
)
from bayes_edu.blocks.scales import ScalePrior, log_prior
from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.slicing import open_window, shrink
from bayes_edu.models.stratification.sampler.state import (
    Beliefs,
    State,
    Students,
    curvature_of,
    refresh_expected,
    refresh_residual,
    variances,
)


@kernel
def _equations(
    layout: Layout, precision: np.ndarray, weight: np.ndarray, exempt: int, columns: np.ndarray
) -> Equations:
    """Weight each student by the precision of their arm and, but in one arm, by their own."""
    of_row, equal = np.zeros(weight.size), True
    for i in layout.included:
        own = 1.0 if layout.kind[i] == exempt else weight[i]
        of_row[i], equal = own * precision[layout.kind[i]], equal and own == 1
    if equal:
        return equations_by_kind(layout, precision, columns)
    return equations_by_row(layout, of_row, columns)


@kernel
def update_trait_regression(
    state: State,
    students: Students,
    beliefs: Beliefs,
    t: int,
    layout: Layout,
    items: Items,
    item_priors: ItemPriors,
    rng: np.random.Generator,
) -> None:
    """Draw a trait's regression, given its values in its own arm and the outcomes in the others.

    A shift of all its measured values and difficulties changes no likelihood, once the effect
    undoes it. It is drawn with the regression, as one more coefficient.
    """
    arm, own, slope = students.arm, students.logged[t], state.control_slope[t]
    trait, expected, residual = state.trait[t], state.expected[t], state.residual
    response, precision = np.zeros((trait.size, 1)), variances(state, students)
    for i in layout.included:
        response[i, 0] = trait[i] if arm[i] == own else expected[i] + residual[i] / slope
    for other in range(precision.size):
        precision[other] = slope**2 / precision[other]
    precision[own] = 1 / state.trait_sd[t] ** 2
    equations = _equations(layout, precision, state.weight, own, response)

    stored, sds = state.standardized_trait_coefficients[t], state.trait_group_sd[t]
    coefficients, prior_sds = np.zeros(stored.size + 1), np.zeros(stored.size + 1)
    for c in range(stored.size):
        coefficients[c], prior_sds[c] = stored[c], beliefs.standardized_trait_coefficients
    prior_sds[-1] = item_priors.mean
    update_group_sds(layout, equations, coefficients, sds, sds.size, beliefs.trait_group_sd, rng)
    mean, sd = factorize(layout, equations, sds, prior_sds)

    shift = mean - items.mean[0] * (sd / prior_sds[-1]) ** 2 + sd * rng.standard_normal()
    old_intercept, old_slope = state.effect_intercept[own - 1], state.effect_slope[t]
    bend = curvature_of(state, t) * shift
    new_intercept, new_slope = (
        old_intercept - shift * (slope + old_slope - bend),
        old_slope - 2 * bend,
    )
    change = (new_intercept**2 - old_intercept**2) / beliefs.effect_intercept**2
    change += (new_slope**2 - old_slope**2) / beliefs.effect_slope**2
    if 0.5 * change < rng.standard_exponential():
        coefficients[-1] = shift
        state.effect_intercept[own - 1], state.effect_slope[t] = new_intercept, new_slope
        items.mean[0] += shift
        for j in range(items.difficulty.size):
            items.difficulty[j] += shift
        for i in range(trait.size):
            trait[i] += shift * (arm[i] == own)

    effects = draw_rest(layout, equations, coefficients, rng)
    standardize(layout, effects, sds, state.trait_group_raw[t])
    for c in range(stored.size):
        stored[c] = coefficients[c]
    before = expected.copy()
    refresh_expected(state, students, t)
    for i in range(trait.size):
        residual[i] -= slope * (expected[i] - before[i]) * (arm[i] != own)


@kernel
def _circle_density(
    sds: np.ndarray, own: int, least: int, noise: float, prior: ScalePrior, result: np.ndarray
) -> float:
    """Write the SDs once arm ``least`` has ``noise``, and return their log prior and Jacobian."""
    total = np.log(noise)
    for arm in range(sds.size):
        result[arm] = sds[arm]
        if arm != own:
            result[arm] = np.sqrt((sds[arm] - sds[least]) * (sds[arm] + sds[least]) + noise**2)
            total += log_prior(np.log(result[arm]), prior) - 2 * np.log(result[arm])
    return total


@kernel
def _update_control_slope(
    state: State,
    t: int,
    own: int,
    marginal: tuple[float, float],
    prior: ScalePrior,
    rng: np.random.Generator,
) -> None:
    """Update a control slope and the outcome's SDs, holding the variances that they add up to.

    With the least SD it lies on a half circle, and the angle is slice sampled. ``marginal`` is the
    slope's mean and SD in the regression.
    """
    (mean, sd), sds, trait_sd = marginal, state.outcome_sd, state.trait_sd[t]
    least, moved = 0, np.zeros(sds.size)
    for arm in range(sds.size):
        if arm != own and sds[arm] < sds[least]:
            least = arm
    # A tight prior on the SD leaves two arcs, between which the slice would seldom jump.
    if 2 * state.control_slope[t] * mean / sd**2 < rng.logistic():
        state.control_slope[t] = -state.control_slope[t]
    side = state.control_slope[t] * trait_sd
    radius = np.sqrt(side**2 + sds[least] ** 2)
    height = _circle_density(sds, own, least, sds[least], prior, moved) - rng.standard_exponential()
    height -= 0.5 * ((state.control_slope[t] - mean) / sd) ** 2
    window = open_window(np.arctan(side / sds[least]), 1e6, -np.pi / 2, np.pi / 2, rng)
    while not window.closed:
        slope, noise = radius * np.sin(window.trial) / trait_sd, radius * np.cos(window.trial)
        density = _circle_density(sds, own, least, noise, prior, moved)
        if density - 0.5 * ((slope - mean) / sd) ** 2 > height:
            state.control_slope[t] = slope
            for arm in range(sds.size):
                sds[arm] = moved[arm]
            return
        window = shrink(window, rng)


@kernel
def _outcome_columns(state: State, students: Students, t: int, centre: float) -> np.ndarray:
    """Return the columns of the effects' slopes and curvatures, a control slope and the response.

    The response is less the intercept's prior mean and the other control slopes' terms.
    """
    traits, curved, arm = state.trait_sd.size, state.effect_curvature.size, students.arm
    columns, last = np.zeros((arm.size, traits + curved + 2)), traits + curved + 1
    for i in range(arm.size):
        columns[i, last] = state.latent[i] - centre
    for u in range(traits):
        trait, expected, own = state.trait[u], state.expected[u], students.logged[u]
        for i in range(arm.size):
            known = expected[i]
            if arm[i] == own:
                known = columns[i, u] = trait[i]
                if curved:
                    columns[i, traits + u] = known**2
            if u == t:
                columns[i, last - 1] = known
            else:
                columns[i, last] -= state.control_slope[u] * known
    return columns


@kernel
def update_outcome_regression(
    state: State,
    students: Students,
    beliefs: Beliefs,
    t: int,
    layout: Layout,
    rng: np.random.Generator,
) -> None:
    """Draw every term of the outcome's regression, but the control slopes of the other traits."""
    columns = _outcome_columns(state, students, t, beliefs.intercept_mean)
    precision = variances(state, students)
    for arm in range(precision.size):
        precision[arm] = 1 / precision[arm]
    equations = _equations(layout, precision, state.weight, precision.size, columns)

    terms = (
        (state.standardized_outcome_coefficients, beliefs.standardized_outcome_coefficients),
        (state.intercept, beliefs.intercept),
        (state.effect_intercept, beliefs.effect_intercept),
        (state.standardized_moderation, beliefs.standardized_moderation),
        (state.effect_slope, beliefs.effect_slope),
        (state.effect_curvature, beliefs.effect_curvature),
        (state.control_slope[t : t + 1], beliefs.control_slope),
    )
    width, groups = equations.xx.shape[0] - 1, state.outcome_group_sd.size
    coefficients, prior_sds, sds, c = np.zeros(width), np.zeros(width), np.zeros(groups + 1), 0
    state.intercept[0] -= beliefs.intercept_mean
    for values, prior in terms:
        for value in values:
            coefficients[c], prior_sds[c], c = value, prior, c + 1
    for k in range(groups + 1):
        sds[k] = state.outcome_group_sd[k] if k < groups else beliefs.block_effect

    update_group_sds(layout, equations, coefficients, sds, groups, beliefs.outcome_group_sd, rng)
    marginal = factorize(layout, equations, sds, prior_sds)
    _update_control_slope(state, t, students.logged[t], marginal, beliefs.outcome_sd, rng)
    coefficients[-1] = state.control_slope[t]
    effects = draw_rest(layout, equations, coefficients, rng)

    c = 0
    for values, _ in terms:
        for j in range(values.size):
            values[j], c = coefficients[c], c + 1
    state.intercept[0] += beliefs.intercept_mean
    for k in range(groups):
        state.outcome_group_sd[k] = sds[k]
    standardize(layout, effects, sds, state.outcome_group_raw)
    for b in range(state.block_effect.size):
        state.block_effect[b] = effects[layout.place[state.outcome_group_raw.size + b]]
    refresh_residual(state, students)
