"""The records that the kernels take. Arm 0 is control, and arm 1 is treatment."""

from typing import NamedTuple

import numpy as np


class Layout(NamedTuple):
    """What never changes in a regression with group effects.

    Effects are numbered in the order of their elimination. ``start`` and ``row`` give the pattern
    of their Cholesky factor by column, diagonal first. Z is their indicator matrix, and the
    cross-products have one slice for each arm.
    """

    students: np.ndarray  # those in this regression
    x: np.ndarray  # (student, fixed column)
    effect: np.ndarray  # (student, factor)
    factor: np.ndarray  # of each effect
    place: np.ndarray  # the number of each effect, when they are listed factor by factor
    start: np.ndarray
    row: np.ndarray
    zz: np.ndarray
    zx: np.ndarray
    xx: np.ndarray


class Links(NamedTuple):
    """The responses of each student, or to each item: ``start[i]`` up to ``start[i + 1]``."""

    start: np.ndarray
    partner: np.ndarray
    mastered: np.ndarray
    total: np.ndarray


class Data(NamedTuple):
    """A trial, arranged for the sweep."""

    arm: np.ndarray
    tested: np.ndarray
    outcome: np.ndarray  # 0 where not tested
    covariates: np.ndarray
    level: np.ndarray  # (student, group)
    block: np.ndarray
    trait_layout: Layout
    outcome_layout: Layout
    by_student: Links
    by_item: Links
    pinned: bool  # whether the traits of students with responses count as observed


class Beliefs(NamedTuple):
    """The priors: an SD for each normal and half-normal, and (mu, sigma) for each pair."""

    intercept: tuple[float, float]
    trait_sd: tuple[float, float]
    difficulty_sd: tuple[float, float]
    standardized_trait_coefficients: float
    standardized_outcome_coefficients: float
    trait_group_sd: float
    outcome_group_sd: float
    block_effect: float
    control_slope: float
    effect_intercept: float
    effect_slope: float
    effect_curvature: float
    outcome_sd: float
    difficulty_mean: float
    log_discrimination_raw: float


class State(NamedTuple):
    """One chain. A variable that the model's options leave out is empty."""

    trait: np.ndarray
    trait_sd: np.ndarray
    standardized_trait_coefficients: np.ndarray
    trait_group_sd: np.ndarray
    trait_group_raw: np.ndarray
    item_difficulty: np.ndarray
    difficulty_mean: np.ndarray
    difficulty_sd: np.ndarray
    log_discrimination_raw: np.ndarray
    intercept: np.ndarray
    standardized_outcome_coefficients: np.ndarray
    outcome_group_sd: np.ndarray
    outcome_group_raw: np.ndarray
    block_effect: np.ndarray
    control_slope: np.ndarray
    effect_intercept: np.ndarray
    effect_slope: np.ndarray
    effect_curvature: np.ndarray
    outcome_sd: np.ndarray
    # Derived, over all the students in the trial.
    sample_trait_mean: np.ndarray
    sample_trait_sd: np.ndarray
    sample_trait_iqr: np.ndarray
    # The sweep's own: each student's expected trait, and outcome less the trait-free terms.
    expected: np.ndarray
    remainder: np.ndarray
