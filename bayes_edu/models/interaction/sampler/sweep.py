"""The tuned sampler of interaction factor analysis."""

import numpy as np

from bayes_edu.kernels.compile import kernel, kernel_in_place
from bayes_edu.kernels.linalg import draw_gaussian
from bayes_edu.models.interaction.sampler.side import update_side
from bayes_edu.models.interaction.sampler.slots import redraw_factor
from bayes_edu.models.interaction.sampler.state import Data, Side, SideData, State, SweepPriors
from bayes_edu.models.interaction.sampler.weak import update_weak_factor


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
    for _ in range(sweeps):
        update_side(state, students, teachers, data.students, data, priors, rng, tuning)
        update_side(state, teachers, students, data.teachers, data, priors, rng, tuning)
        for term in range(1, state.rank[0] + 1):
            _shift_factor(state, students, teachers, data.students, term, priors, rng)
            _shift_factor(state, teachers, students, data.teachers, term, priors, rng)
            _shear_factor(state, data, term, rng)
        if state.fixed.size > 1:
            _update_coefficients(state, data, priors, rng)
        if tuning:
            state.usual_noise[0] += 0.1 * (state.noise_sd[0] - state.usual_noise[0])
        if priors.log_rank.size:  # at a fixed rank, more sweeps do better in the same time
            update_weak_factor(state, data, priors, rng)
    if sweeps:
        for term in range(state.rank[0] + 1, state.factor_scale.size + 1):
            redraw_factor(state, data, priors, term, rng)
    for cell in range(state.fitted.size):
        i, j = data.cells[0, cell], data.cells[1, cell]
        effects = students.scale[0] * students.raw[0, i] + teachers.scale[0] * teachers.raw[0, j]
        for k in range(state.rank[0]):
            effects += state.factor_scale[k] * students.raw[k + 1, i] * teachers.raw[k + 1, j]
        state.fitted[cell] = state.fixed[0] + effects


@kernel
def _shift_factor(
    state: State,
    side: Side,
    other: Side,
    data: SideData,
    term: int,
    priors: SweepPriors,
    rng: np.random.Generator,
) -> None:
    """Add a constant to one side's factor, and take its effect out of the other's main effects.

    No fitted value changes, so the constant is normal under the priors alone.
    """
    scale, centre = state.factor_scale[term - 1], other.weights[term - 1, 0]
    effects, factor, rate = other.raw[0], other.raw[term], scale / other.scale[0]
    level = scale * centre / priors.fixed_sd[0]
    precision = 1 / data.mean_sd[0] ** 2 + level**2
    pull = level * (state.fixed[0] - priors.fixed_mean[0]) / priors.fixed_sd[0]
    pull -= side.weights[term - 1, 0] / data.mean_sd[0] ** 2
    for j in range(effects.size):
        slope = rate * (factor[j] - centre)
        precision += slope * slope
        pull += slope * effects[j]
    step = pull / precision + rng.standard_normal() / np.sqrt(precision)
    for j in range(effects.size):
        effects[j] -= step * rate * (factor[j] - centre)
    for row in (side.raw[term], side.means[term]):
        for i in range(row.size):
            row[i] += step
    side.weights[term - 1, 0] += step
    state.fixed[0] -= step * scale * centre


@kernel
def _shear_factor(state: State, data: Data, term: int, rng: np.random.Generator) -> None:
    """Mix another student factor into this one, and undo it among the teachers' factors.

    No fitted value changes, so the amount is normal under the priors alone.
    """
    if state.rank[0] < 2:
        return
    source = 1 + (term + int(rng.random() * (state.rank[0] - 1))) % state.rank[0]
    rate = -state.factor_scale[term - 1] / state.factor_scale[source - 1]
    student_cross, student_size = _overlap(state.students, data.students, term, source)
    teacher_cross, teacher_size = _overlap(state.teachers, data.teachers, source, term)
    precision = student_size + rate**2 * teacher_size
    step = rng.standard_normal() / np.sqrt(precision)
    step -= (student_cross + rate * teacher_cross) / precision
    _mix(state.students, term, source, step)
    _mix(state.teachers, source, term, step * rate)


@kernel
def _overlap(side: Side, data: SideData, target: int, source: int) -> tuple[float, float]:
    """Return target . source and source . source, with both standardized by their priors."""
    cross = size = 0.0
    for i in range(side.raw.shape[1]):
        value = side.raw[source, i] - side.means[source, i]
        cross += value * (side.raw[target, i] - side.means[target, i])
        size += value * value
    for v in range(data.mean_sd.size):
        value = side.weights[source - 1, v] / data.mean_sd[v]
        cross += value * side.weights[target - 1, v] / data.mean_sd[v]
        size += value * value
    return cross, size


@kernel
def _mix(side: Side, target: int, source: int, amount: float) -> None:
    for matrix, first in ((side.raw, 0), (side.means, 0), (side.weights, 1)):
        changed, added = matrix[target - first], matrix[source - first]
        for i in range(changed.size):
            changed[i] += amount * added[i]


@kernel
def _update_coefficients(
    state: State, data: Data, priors: SweepPriors, rng: np.random.Generator
) -> None:
    """Draw the intercept and coefficients jointly with each side's main effects in turn."""
    students, teachers = state.students, state.teachers
    additive = state.residuals[0]
    for n in range(additive.size):
        additive[n] = data.scores[n]
    for k in range(state.rank[0]):
        left, right, scale = students.raw[k + 1], teachers.raw[k + 1], state.factor_scale[k]
        for n in range(additive.size):
            additive[n] -= scale * left[data.students.person[n]] * right[data.teachers.person[n]]
    _regress(state, students, teachers, data.students, data.teachers, additive, data, priors, rng)
    _regress(state, teachers, students, data.teachers, data.students, additive, data, priors, rng)
    for n in range(additive.size):
        adjusted = data.scores[n]
        for c in range(1, state.fixed.size):
            adjusted -= data.covariates[n, c] * state.fixed[c]
        additive[n] = adjusted
    for n in range(additive.size):
        students.adjusted[n] = additive[data.students.rows[n]]
        teachers.adjusted[n] = additive[data.teachers.rows[n]]


@kernel
def _regress(
    state: State,
    side: Side,
    other: Side,
    side_data: SideData,
    other_data: SideData,
    additive: np.ndarray,
    data: Data,
    priors: SweepPriors,
    rng: np.random.Generator,
) -> None:
    """Draw the normal coefficients with this side's main effects integrated out, then those."""
    fixed, sums, scale = state.fixed, side_data.covariate_sums, side.scale[0]
    size, weight = fixed.size, 1 / state.noise_sd[0] ** 2
    precision, totals = state.joint, side.work[0]
    for i in range(totals.size):
        totals[i] = 0.0
    for c in range(size):
        for d in range(c + 1):
            precision[c, d] = weight * data.covariate_gram[c, d]
        precision[c, c] += 1 / priors.fixed_sd[c] ** 2
        fixed[c] = priors.fixed_mean[c] / priors.fixed_sd[c] ** 2
    for n in range(additive.size):
        residual = weight * (additive[n] - other.scale[0] * other.raw[0, other_data.person[n]])
        totals[side_data.person[n]] += residual
        for c in range(size):
            fixed[c] += data.covariates[n, c] * residual
    for i in range(totals.size):
        variance = scale**2 / (1 + scale**2 * weight * sums[i, 0])
        for c in range(size):
            share = variance * weight * sums[i, c]
            fixed[c] -= share * totals[i]
            for d in range(c + 1):
                precision[c, d] -= share * weight * sums[i, d]
    draw_gaussian(precision, fixed, rng)
    for i in range(totals.size):
        for c in range(size):
            totals[i] -= weight * sums[i, c] * fixed[c]
        inflation = 1 + scale**2 * weight * sums[i, 0]
        side.raw[0, i] = scale * totals[i] / inflation + rng.standard_normal() / np.sqrt(inflation)
