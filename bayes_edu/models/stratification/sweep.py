"""The sweep. Control students' traits are integrated out, and redrawn only at its end."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.slicing import Window, shrink
from bayes_edu.models.stratification.measurement import (
    curvature_of,
    update_difficulties,
    update_item_population,
    update_treated_traits,
    update_two_parameter_items,
)
from bayes_edu.models.stratification.regression import (
    draw_rest,
    factorize,
    normal_equations,
    update_group_sds,
)
from bayes_edu.models.stratification.scales import draw_sd, half_normal
from bayes_edu.models.stratification.state import Beliefs, Data, Layout, State


def sweep(
    state: State, data: Data, beliefs: Beliefs, rng: np.random.Generator, sweeps: int, tuning: bool
) -> None:
    """Make ``sweeps`` sweeps in place, then summarize the traits.

    This is plain Python so that only the updates in use are compiled, and each of them once.
    """
    if sweeps:
        refresh_expected(state, data)
        refresh_remainder(state, data)
        for _ in range(sweeps):
            update_treated_traits(state, data, rng)
            if not data.pinned:
                if state.log_discrimination_raw.size:
                    update_two_parameter_items(state, data, beliefs, rng)
                else:
                    update_difficulties(state, data, rng)
                update_item_population(state, beliefs, rng)
            update_trait_regression(state, data, beliefs, rng)
            update_outcome_regression(state, data, beliefs, rng)
            update_residual_sds(state, data, beliefs, rng)
        draw_control_traits(state, data, rng)
    summarize_traits(state, np.sort(state.trait))


@kernel
def _predictor(
    data: Data, coefficients: np.ndarray, sds: np.ndarray, raw: np.ndarray, result: np.ndarray
) -> None:
    """Write each student's sum of covariate and group terms."""
    x, level = data.covariates, data.level
    for i in range(result.size):
        total = 0.0
        for c in range(coefficients.size):
            total += x[i, c] * coefficients[c]
        for k in range(sds.size):
            total += sds[k] * raw[level[i, k]]
        result[i] = total


@kernel
def refresh_expected(state: State, data: Data) -> None:
    """Recompute each student's expected trait."""
    coefficients = state.standardized_trait_coefficients
    _predictor(data, coefficients, state.trait_group_sd, state.trait_group_raw, state.expected)


@kernel
def refresh_remainder(state: State, data: Data) -> None:
    """Recompute each outcome less its intercept, block, covariate and group terms."""
    coefficients, remainder = state.standardized_outcome_coefficients, state.remainder
    _predictor(data, coefficients, state.outcome_group_sd, state.outcome_group_raw, remainder)
    for i in range(remainder.size):
        block = state.block_effect[data.block[i]] if state.block_effect.size else 0.0
        remainder[i] = data.outcome[i] - state.intercept[0] - block - remainder[i]


@kernel
def _control_variance(state: State) -> float:
    """Return the variance of a control outcome when the student's own trait is unknown."""
    return state.outcome_sd[0] ** 2 + (state.control_slope[0] * state.trait_sd[0]) ** 2


@kernel
def _store_raw(layout: Layout, effects: np.ndarray, sds: np.ndarray, raw: np.ndarray) -> None:
    for j in range(raw.size):
        raw[j] = effects[layout.place[j]] / sds[layout.factor[layout.place[j]]]


@kernel
def _shifted_effect(state: State, shift: float) -> tuple[float, float]:
    """Return the effect's intercept and slope that undo a shift of the treated traits."""
    linear, quadratic = state.control_slope[0] + state.effect_slope[0], curvature_of(state)
    intercept = state.effect_intercept[0] - shift * (linear - quadratic * shift)
    return intercept, state.effect_slope[0] - 2 * quadratic * shift


@kernel
def update_trait_regression(
    state: State, data: Data, beliefs: Beliefs, rng: np.random.Generator
) -> None:
    """Draw the trait's regression, given treated students' traits and control students' outcomes.

    A shift of all treated traits and difficulties changes no likelihood, once the effect undoes
    it. It is drawn with the regression, as one more coefficient.
    """
    layout, slope, trait = data.trait_layout, state.control_slope[0], state.trait
    response = np.zeros((trait.size, 1))
    for i in layout.students:
        response[i, 0] = trait[i] if data.arm[i] else state.remainder[i] / slope
    weight = (slope**2 / _control_variance(state), 1 / state.trait_sd[0] ** 2)
    equations = normal_equations(layout, data.arm, weight, response)

    own, sds = state.standardized_trait_coefficients, state.trait_group_sd
    coefficients, prior_sds = np.zeros(own.size + 1), np.zeros(own.size + 1)
    for c in range(own.size):
        coefficients[c], prior_sds[c] = own[c], beliefs.standardized_trait_coefficients
    prior_sds[-1] = beliefs.difficulty_mean
    update_group_sds(layout, equations, coefficients, sds, sds.size, beliefs.trait_group_sd, rng)
    mean, sd = factorize(layout, equations, sds, prior_sds)

    shift = mean - state.difficulty_mean[0] * (sd / prior_sds[-1]) ** 2 + sd * rng.standard_normal()
    intercept, effect_slope = _shifted_effect(state, shift)
    change = (intercept**2 - state.effect_intercept[0] ** 2) / beliefs.effect_intercept**2
    change += (effect_slope**2 - state.effect_slope[0] ** 2) / beliefs.effect_slope**2
    if 0.5 * change < rng.standard_exponential():
        coefficients[-1] = shift
        state.effect_intercept[0], state.effect_slope[0] = intercept, effect_slope
        state.difficulty_mean[0] += shift
        for s in range(state.item_difficulty.size):
            state.item_difficulty[s] += shift
        for i in range(trait.size):
            trait[i] += shift * data.arm[i]

    _store_raw(layout, draw_rest(layout, equations, coefficients, rng), sds, state.trait_group_raw)
    for c in range(own.size):
        own[c] = coefficients[c]
    refresh_expected(state, data)


@kernel
def _update_control_slope(
    state: State, mean: float, sd: float, prior: float, rng: np.random.Generator
) -> None:
    """Update the control slope and outcome SD, holding the variance that they add up to.

    They lie on a half circle, and the angle is slice sampled. N(mean, sd) is the slope's marginal.
    """
    radius, trait_sd = np.sqrt(_control_variance(state)), state.trait_sd[0]
    current = np.arctan(state.control_slope[0] * trait_sd / state.outcome_sd[0])
    height = half_normal(state.outcome_sd[0], prior) + np.log(rng.random())
    height -= 0.5 * ((state.control_slope[0] - mean) / sd) ** 2
    window = Window(-np.pi / 2, np.pi / 2, current, np.pi * (rng.random() - 0.5), False)
    while not window.closed:
        tried = window.trial
        slope, noise = radius * np.sin(tried) / trait_sd, radius * np.cos(tried)
        if half_normal(noise, prior) - 0.5 * ((slope - mean) / sd) ** 2 > height:
            state.control_slope[0], state.outcome_sd[0] = slope, noise
            return
        window = shrink(window, rng)


@kernel
def update_outcome_regression(
    state: State, data: Data, beliefs: Beliefs, rng: np.random.Generator
) -> None:
    """Draw every term of the outcome's regression, given treated traits and expected ones.

    The coefficients are the covariates', the intercept, the effect's, and the control slope.
    """
    layout, curved = data.outcome_layout, state.effect_curvature.size
    columns = np.zeros((state.trait.size, 3 + curved))
    for i in layout.students:
        if data.arm[i]:
            columns[i, 0] = state.trait[i]
            columns[i, curved] = state.trait[i] ** 2 if curved else state.trait[i]
        columns[i, curved + 1] = state.trait[i] if data.arm[i] else state.expected[i]
        columns[i, curved + 2] = data.outcome[i] - beliefs.intercept[0]
    weight = (1 / _control_variance(state), 1 / state.outcome_sd[1] ** 2)
    equations = normal_equations(layout, data.arm, weight, columns)

    terms = (
        (state.standardized_outcome_coefficients, beliefs.standardized_outcome_coefficients),
        (state.intercept, beliefs.intercept[1]),
        (state.effect_intercept, beliefs.effect_intercept),
        (state.effect_slope, beliefs.effect_slope),
        (state.effect_curvature, beliefs.effect_curvature),
        (state.control_slope, beliefs.control_slope),
    )
    width, groups = equations.xx.shape[0] - 1, state.outcome_group_sd.size
    coefficients, prior_sds, sds, c = np.zeros(width), np.zeros(width), np.zeros(groups + 1), 0
    state.intercept[0] -= beliefs.intercept[0]
    for values, prior in terms:
        for value in values:
            coefficients[c], prior_sds[c], c = value, prior, c + 1
    for k in range(groups + 1):
        sds[k] = state.outcome_group_sd[k] if k < groups else beliefs.block_effect

    update_group_sds(layout, equations, coefficients, sds, groups, beliefs.outcome_group_sd, rng)
    mean, sd = factorize(layout, equations, sds, prior_sds)
    _update_control_slope(state, mean, sd, beliefs.outcome_sd, rng)
    coefficients[-1] = state.control_slope[0]
    effects = draw_rest(layout, equations, coefficients, rng)

    c = 0
    for values, _ in terms:
        for j in range(values.size):
            values[j], c = coefficients[c], c + 1
    state.intercept[0] += beliefs.intercept[0]
    for k in range(groups):
        state.outcome_group_sd[k] = sds[k]
    _store_raw(layout, effects, sds, state.outcome_group_raw)
    for b in range(state.block_effect.size):
        state.block_effect[b] = effects[layout.place[state.outcome_group_raw.size + b]]
    refresh_remainder(state, data)


@kernel
def update_residual_sds(
    state: State, data: Data, beliefs: Beliefs, rng: np.random.Generator
) -> None:
    """Update the SDs of the trait and of each arm's outcome, given their residuals."""
    slope, quadratic = state.control_slope[0], curvature_of(state)
    linear = slope + state.effect_slope[0]
    traits = trait_squares = treated = treated_squares = controls = control_squares = 0.0
    for i in range(state.trait.size):
        trait, tested, remainder = state.trait[i], data.tested[i], state.remainder[i]
        if data.arm[i]:
            traits, trait_squares = traits + 1, trait_squares + (trait - state.expected[i]) ** 2
            miss = remainder - state.effect_intercept[0] - trait * (linear + quadratic * trait)
            treated, treated_squares = treated + tested, treated_squares + tested * miss**2
        else:
            miss = remainder - slope * state.expected[i]
            controls, control_squares = controls + tested, control_squares + tested * miss**2
    sds, half = state.outcome_sd, (np.nan, beliefs.outcome_sd)
    mixed = (controls, control_squares, sds[0] ** 2, slope**2)
    trait_sd = draw_sd(state.trait_sd[0], beliefs.trait_sd, (traits, trait_squares), mixed, rng)
    mixed = (controls, control_squares, (slope * trait_sd) ** 2, 1.0)
    state.trait_sd[0], sds[0] = trait_sd, draw_sd(sds[0], half, (0.0, 0.0), mixed, rng)
    sds[1] = draw_sd(sds[1], half, (treated, treated_squares), (0.0, 0.0, 1.0, 0.0), rng)


@kernel
def draw_control_traits(state: State, data: Data, rng: np.random.Generator) -> None:
    """Draw each control student's trait from its normal conditional, given any outcome."""
    slope, trait_sd, variance = state.control_slope[0], state.trait_sd[0], _control_variance(state)
    gain, sd = slope * trait_sd**2 / variance, trait_sd * state.outcome_sd[0] / np.sqrt(variance)
    for i in range(state.trait.size):
        if not data.arm[i]:
            expected, noise = state.expected[i], rng.standard_normal()
            surprise = state.remainder[i] - slope * expected
            own = gain * surprise + sd * noise if data.tested[i] else trait_sd * noise
            state.trait[i] = expected + own


@kernel
def summarize_traits(state: State, ordered: np.ndarray) -> None:
    """Record the mean, SD and interquartile range of the sorted traits."""
    mean = variance = spread = 0.0
    for value in ordered:
        mean += value / ordered.size
    for value in ordered:
        variance += (value - mean) ** 2 / ordered.size
    for level, sign in ((0.25, -1.0), (0.75, 1.0)):
        place = level * (ordered.size - 1)
        below = int(place)
        spread += sign * (ordered[below] + (place - below) * (ordered[below + 1] - ordered[below]))
    state.sample_trait_mean[0], state.sample_trait_sd[0] = mean, np.sqrt(variance)
    state.sample_trait_iqr[0] = spread
