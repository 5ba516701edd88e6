"""The tuned sampler of interaction factor analysis."""

import numpy as np

from bayes_edu.kernels.compile import kernel, kernel_in_place
from bayes_edu.models.interaction.sampler.coefficients import sum_covariates, update_coefficients
from bayes_edu.models.interaction.sampler.groups import update_groups
from bayes_edu.models.interaction.sampler.invariant import shear_factor, shift_factor
from bayes_edu.models.interaction.sampler.outcome import update_outcome
from bayes_edu.models.interaction.sampler.predictor import (
    adjust_scores,
    fill_features,
    fill_grown,
    fill_offsets,
    fill_residuals,
)
from bayes_edu.models.interaction.sampler.side import update_side
from bayes_edu.models.interaction.sampler.slots import redraw_factor
from bayes_edu.models.interaction.sampler.state import Data, State, SweepPriors
from bayes_edu.models.interaction.sampler.trends import update_trends
from bayes_edu.models.interaction.sampler.weak import update_weak_factor


@kernel_in_place
def prepare(state: State, data: Data) -> None:
    """Work out, for a new chain, all that the sweep keeps in step with the parameters."""
    sum_covariates(state, data)
    fill_offsets(state, data)
    if state.trend_shape.size:
        fill_features(state, data)
        fill_grown(state, data)
    adjust_scores(state, data)


@kernel_in_place
def sweep(
    state: State,
    data: Data,
    priors: SweepPriors,
    rng: np.random.Generator,
    sweeps: int,
    tuning: bool,
) -> None:
    """Make ``sweeps`` sweeps in place."""
    students, teachers = state.students, state.teachers
    adjusting, growing = (
        state.fixed.size > 1 or state.group_scale.size > 0,
        state.trend_shape.size > 0,
    )
    for _ in range(sweeps):
        if not data.plain:
            update_outcome(state, data, priors, rng, tuning)
        elif adjusting:
            fill_residuals(state, data)
        if adjusting:
            if not data.plain:
                sum_covariates(state, data)
            update_coefficients(state, data, priors, rng)
            update_groups(state, data, priors, rng)
            update_trends(state, data, rng)
            fill_offsets(state, data)
        if adjusting or not data.plain:
            adjust_scores(state, data)
        update_side(state, students, teachers, data.students, data, priors, rng, tuning)
        if growing:
            fill_grown(state, data)
            adjust_scores(state, data)
        update_side(state, teachers, students, data.teachers, data, priors, rng, tuning)
        for term in range(1, state.rank[0] + 1):
            shift_factor(state, students, teachers, data.students, term, priors, rng)
            shift_factor(state, teachers, students, data.teachers, term, priors, rng)
            shear_factor(state, data, term, rng)
        if tuning:
            state.usual_noise[0] += 0.1 * (state.noise_sd[0] - state.usual_noise[0])
        if priors.log_rank.size:  # at a fixed rank, more sweeps do better in the same time
            update_weak_factor(state, data, priors, rng)
    if sweeps:
        for term in range(state.rank[0] + 1, state.factor_scale.size + 1):
            redraw_factor(state, data, priors, term, rng)
    _fill_fitted(state, data)


@kernel
def _fill_fitted(state: State, data: Data) -> None:
    """Record the monitored pairs' latent means, at average covariates."""
    students, teachers, first = state.students, state.teachers, state.factor_scale.size + 1
    for cell in range(state.fitted.size):
        i, j = data.cells[0, cell], data.cells[1, cell]
        effects = students.scale[0] * students.raw[0, i] + teachers.scale[0] * teachers.raw[0, j]
        for k in range(state.rank[0]):
            effects += state.factor_scale[k] * students.raw[k + 1, i] * teachers.raw[k + 1, j]
        for k in range(len(state.trend_shape)):
            effects += students.scale[1 + k] * state.trend_shape[k, 0] * students.raw[first + k, i]
        state.fitted[cell] = state.fixed[0] + effects
