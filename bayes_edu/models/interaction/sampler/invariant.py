"""Moves of the factors along directions that change no fitted value."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.interaction.sampler.state import Data, Side, SideData, State, SweepPriors


@kernel
def shift_factor(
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
def shear_factor(state: State, data: Data, term: int, rng: np.random.Generator) -> None:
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
