"""The records that the kernels take, and the terms that several moves need.

Arm 0 is control. Each arm with logs has a trait, which every student has but only that arm
measures. Unmeasured traits are integrated out: they add their expected value to a student's mean
outcome, and their spread to its variance.
"""

from typing import NamedTuple

import numpy as np

from bayes_edu.blocks.scales import ScalePrior
from bayes_edu.kernels.compile import kernel


class Students(NamedTuple):
    """The design of a trial, arranged for the sweep."""

    arm: np.ndarray
    tested: np.ndarray
    covariates: np.ndarray
    level: np.ndarray  # (student, group)
    block: np.ndarray
    logged: np.ndarray  # the arm of each trait
    place: np.ndarray  # of each arm, among those with logs or the treated ones without
    has_logs: np.ndarray  # of each arm


class Beliefs(NamedTuple):
    """The priors but those of items: a number is the SD of a normal prior."""

    intercept_mean: float
    intercept: float
    standardized_trait_coefficients: float
    standardized_outcome_coefficients: float
    standardized_moderation: float
    block_effect: float
    control_slope: float
    effect_intercept: float
    effect_slope: float
    effect_curvature: float
    trait_sd: ScalePrior
    trait_group_sd: ScalePrior
    outcome_sd: ScalePrior
    outcome_group_sd: ScalePrior


class State(NamedTuple):
    """One chain, but for its items and its family. What the options leave out is empty."""

    # With a row for each trait.
    trait: np.ndarray
    expected: np.ndarray
    standardized_trait_coefficients: np.ndarray
    trait_group_sd: np.ndarray
    trait_group_raw: np.ndarray
    # Flat.
    trait_sd: np.ndarray
    intercept: np.ndarray
    standardized_outcome_coefficients: np.ndarray
    standardized_moderation: np.ndarray
    outcome_group_sd: np.ndarray
    outcome_group_raw: np.ndarray
    block_effect: np.ndarray
    control_slope: np.ndarray
    effect_intercept: np.ndarray
    effect_slope: np.ndarray
    effect_curvature: np.ndarray
    outcome_sd: np.ndarray
    # Each student's latent outcome, its relative precision (0 if untested), and its residual.
    latent: np.ndarray
    weight: np.ndarray
    residual: np.ndarray


@kernel
def curvature_of(state: State, t: int) -> float:
    """Return the effect's quadratic coefficient, which is 0 for a linear effect."""
    return state.effect_curvature[t] if state.effect_curvature.size else 0.0


@kernel
def variances(state: State, students: Students) -> np.ndarray:
    """Return the variance of each arm's residuals, with that of the traits it does not measure."""
    result = np.zeros(state.outcome_sd.size)
    for arm in range(result.size):
        result[arm] = state.outcome_sd[arm] ** 2
        for t in range(state.trait_sd.size):
            if students.logged[t] != arm:
                result[arm] += (state.control_slope[t] * state.trait_sd[t]) ** 2
    return result


@kernel
def linear_terms(
    students: Students,
    coefficients: np.ndarray,
    sds: np.ndarray,
    raw: np.ndarray,
    result: np.ndarray,
) -> None:
    """Write each student's sum of covariate and group terms."""
    x, level = students.covariates, students.level
    for i in range(result.size):
        total = 0.0
        for c in range(coefficients.size):
            total += x[i, c] * coefficients[c]
        for k in range(sds.size):
            total += sds[k] * raw[level[i, k]]
        result[i] = total


@kernel
def refresh_expected(state: State, students: Students, t: int) -> None:
    """Recompute each student's expected value of a trait."""
    coefficients, raw = state.standardized_trait_coefficients[t], state.trait_group_raw[t]
    linear_terms(students, coefficients, state.trait_group_sd[t], raw, state.expected[t])


@kernel
def control_means(state: State, students: Students, result: np.ndarray) -> None:
    """Write each student's mean latent outcome under control, with no trait measured."""
    coefficients, raw = state.standardized_outcome_coefficients, state.outcome_group_raw
    linear_terms(students, coefficients, state.outcome_group_sd, raw, result)
    block, effect, intercept = students.block, state.block_effect, state.intercept[0]
    for i in range(result.size):
        result[i] += intercept + (effect[block[i]] if effect.size else 0.0)
    for t in range(state.trait_sd.size):
        slope, expected = state.control_slope[t], state.expected[t]
        for i in range(result.size):
            result[i] += slope * expected[i]


@kernel
def gains(
    state: State, students: Students, arm: int, traits: np.ndarray, result: np.ndarray
) -> None:
    """Write what a treated arm adds to each control mean, if it measured these ``traits``."""
    x, place, intercept = students.covariates, students.place[arm], state.effect_intercept[arm - 1]
    if students.has_logs[arm]:
        control, slope = state.control_slope[place], state.effect_slope[place]
        trait, expected, curvature = (
            traits[place],
            state.expected[place],
            curvature_of(state, place),
        )
        for i in range(result.size):
            effect = intercept + trait[i] * (slope + curvature * trait[i])
            result[i] = effect + control * (trait[i] - expected[i])
    else:
        moderation = state.standardized_moderation[place * x.shape[1] :]
        for i in range(result.size):
            result[i] = intercept
            for c in range(x.shape[1]):
                result[i] += x[i, c] * moderation[c]


@kernel
def refresh_residual(state: State, students: Students) -> None:
    """Recompute each latent outcome less its mean."""
    residual, latent, own = state.residual, state.latent, students.arm
    control_means(state, students, residual)
    gain = np.zeros(residual.size)
    for i in range(residual.size):
        residual[i] = latent[i] - residual[i]
    for arm in range(1, state.outcome_sd.size):
        gains(state, students, arm, state.trait, gain)
        for i in range(residual.size):
            residual[i] -= gain[i] * (own[i] == arm)


@kernel
def refresh(state: State, students: Students) -> None:
    """Recompute all that follows from the free variables."""
    for t in range(state.trait_sd.size):
        refresh_expected(state, students, t)
    refresh_residual(state, students)
