"""Keep the parts of each score's latent mean in step with the parameters."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import dot
from bayes_edu.models.interaction.sampler.state import Data, State


@kernel
def block_effects(state: State, data: Data, block: int) -> tuple[np.ndarray, np.ndarray]:
    """Return views of a block's raw effects, and of their SD."""
    if block < 2:
        side = state.teachers if block else state.students
        return side.raw[0], side.scale[:1]
    starts = data.blocks.starts
    raw = state.group_raw[starts[block] - starts[2] : starts[block + 1] - starts[2]]
    return raw, state.group_scale[block - 2 : block - 1]


@kernel
def fill_offsets(state: State, data: Data) -> None:
    """Add up each score's covariates and groups."""
    blocks, by_pattern, offsets = data.blocks, state.sums.by_pattern, state.offsets
    for p in range(by_pattern.size):
        by_pattern[p] = dot(blocks.patterns[p, 1:], state.fixed[1:])
    for n in range(offsets.size):
        offsets[n] = by_pattern[blocks.pattern[n]]
    for block in range(2, len(blocks.level)):
        (raw, sd), level = block_effects(state, data, block), blocks.level[block]
        for n in range(offsets.size):
            offsets[n] += sd[0] * raw[level[n]]


@kernel
def fill_features(state: State, data: Data) -> None:
    """Spread the teachers' values over the students' columns, and work out each trend's there."""
    features, raw, teacher = state.students.features, state.teachers.raw, data.trends.teacher
    for term in range(min(state.rank[0] + 2, len(raw))):  # with the factor that may join
        for column in range(teacher.size):
            features[term, column] = raw[term, teacher[column]]
    for trend in range(len(state.trend_shape)):
        for column in range(teacher.size):
            path = dot(data.trends.features[column], state.trend_shape[trend])
            features[len(raw) + trend, column] = path


@kernel
def fill_grown(state: State, data: Data) -> None:
    """Add up each score's part from its student's trends, given their features."""
    students, grown, first = state.students, state.grown, state.factor_scale.size + 1
    person, column = data.students.person, data.students.columns
    for trend in range(len(state.trend_shape)):
        raw, path = students.raw[first + trend], students.features[first + trend]
        scale = students.scale[1 + trend]
        for n in range(grown.size):
            grown[n] = scale * raw[person[n]] * path[column[n]] + (grown[n] if trend else 0.0)


@kernel
def fill_means(state: State, data: Data, means: np.ndarray) -> None:
    """Add up each score's whole latent mean."""
    student, teacher = data.students.person, data.teachers.person
    left, right = state.students.raw, state.teachers.raw
    level, left_sd, right_sd = state.fixed[0], state.students.scale[0], state.teachers.scale[0]
    for n in range(means.size):
        effects = left_sd * left[0, student[n]] + right_sd * right[0, teacher[n]]
        means[n] = level + effects + state.offsets[n] + state.grown[n]
    for k in range(1, state.rank[0] + 1):
        u, v, scale = left[k], right[k], state.factor_scale[k - 1]
        for n in range(means.size):
            means[n] += scale * u[student[n]] * v[teacher[n]]


@kernel
def fill_residuals(state: State, data: Data) -> None:
    """Leave the working scores less their means in ``state.residuals[0]``."""
    residuals, working = state.residuals[0], state.family.working
    fill_means(state, data, residuals)
    for n in range(residuals.size):
        residuals[n] = working[n] - residuals[n]


@kernel
def adjust_scores(state: State, data: Data) -> None:
    """Hand each side its scores and precisions. The students' precisions are the family's own."""
    adjusted, teachers, rows = state.students.adjusted, state.teachers, data.teachers.rows
    for n in range(adjusted.size):
        adjusted[n] = state.family.working[n] - state.offsets[n]
    for n in range(adjusted.size):
        teachers.adjusted[n] = adjusted[rows[n]] - state.grown[rows[n]]
        teachers.precisions[n] = state.family.weights[rows[n]]
