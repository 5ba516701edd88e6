"""The shapes of the students' trends. Their sizes and scales are drawn with the students."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import dot, draw_gaussian
from bayes_edu.models.interaction.sampler.state import Data, State


@kernel
def update_trends(state: State, data: Data, rng: np.random.Generator) -> None:
    """Draw each shape given the residuals, then move along what no fitted value shows.

    Leaves the students' features, and all that depends on them, to be refreshed.
    """
    trends = len(state.trend_shape)
    for trend in range(trends):
        _draw_shape(state, data, trend, rng)
    for trend in range(trends):
        _shift_level(state, data, trend, rng)
        _trade_scale(state, data, trend, rng)
        if trends > 1:
            source = (trend + 1 + int(rng.random() * (trends - 1))) % trends
            _shear(state, data, trend, source, rng)


@kernel
def _draw_shape(state: State, data: Data, trend: int, rng: np.random.Generator) -> None:
    """Draw a shape's normal weights, given the students' sizes."""
    students, shape, features = state.students, state.trend_shape[trend], data.trends.features
    term, scale = state.factor_scale.size + 1 + trend, students.scale[1 + trend]
    raw, path, joint = students.raw[term], students.features[term], state.sums.shape_joint
    person, column, residuals = data.students.person, data.students.columns, state.residuals[0]
    squares, cross = students.by_column[0], students.by_column[1]
    for j in range(path.size):
        squares[j] = cross[j] = 0.0
    for n in range(residuals.size):
        weighted = state.family.weights[n] * raw[person[n]]
        squares[column[n]] += weighted * raw[person[n]]
        cross[column[n]] += weighted * residuals[n]
    rate = scale / state.noise_sd[0] ** 2
    for a in range(shape.size):
        shape[a] = 0.0
        for b in range(a + 1):
            joint[a, b] = (a == b) / data.trends.shape_sd[a] ** 2
    for j in range(path.size):
        for a in range(shape.size):
            shape[a] += rate * features[j, a] * (cross[j] + scale * squares[j] * path[j])
            for b in range(a + 1):
                joint[a, b] += rate * scale * squares[j] * features[j, a] * features[j, b]
    draw_gaussian(joint, shape, rng)
    for j in range(path.size):
        cross[j] = scale * (dot(features[j], shape) - path[j])
    for n in range(residuals.size):
        residuals[n] -= raw[person[n]] * cross[column[n]]


@kernel
def _shift_level(state: State, data: Data, trend: int, rng: np.random.Generator) -> None:
    """Add a normal constant to a shape, and take its effect out of the students' main effects."""
    students, shape = state.students, state.trend_shape[trend]
    effects, sizes = students.raw[0], students.raw[state.factor_scale.size + 1 + trend]
    rate, prior = students.scale[1 + trend] / students.scale[0], data.trends.shape_sd[0] ** -2
    precision = prior + rate**2 * dot(sizes, sizes)
    pull = rate * dot(sizes, effects) - prior * shape[0]
    step = pull / precision + rng.standard_normal() / np.sqrt(precision)
    shape[0] += step
    for i in range(effects.size):
        effects[i] -= step * rate * sizes[i]


@kernel
def _trade_scale(state: State, data: Data, trend: int, rng: np.random.Generator) -> None:
    """Multiply a shape by a number and divide its scale by it, by a Metropolis step."""
    shape, scales, length = state.trend_shape[trend], state.students.scale, 0.0
    for a in range(shape.size):
        length += (shape[a] / data.trends.shape_sd[a]) ** 2
    factor = np.exp(1.5 * rng.standard_normal() / np.sqrt(shape.size))
    gain = (shape.size - 1) * np.log(factor) - length * (factor**2 - 1) / 2
    gain -= (scales[1 + trend] / data.students.scale_sd[1 + trend]) ** 2 * (factor**-2 - 1) / 2
    if gain > -rng.standard_exponential():
        scales[1 + trend] /= factor
        for a in range(shape.size):
            shape[a] *= factor


@kernel
def _shear(state: State, data: Data, trend: int, source: int, rng: np.random.Generator) -> None:
    """Mix a normal amount of another trend's sizes into this one's, and undo it in the shapes."""
    students, first, shapes = state.students, state.factor_scale.size + 1, state.trend_shape
    sizes, added = students.raw[first + trend], students.raw[first + source]
    rate = -students.scale[1 + trend] / students.scale[1 + source]
    precision, pull = dot(added, added), -dot(added, sizes)
    for a in range(shapes.shape[1]):
        slope = rate * shapes[trend, a] / data.trends.shape_sd[a]
        precision += slope**2
        pull -= slope * shapes[source, a] / data.trends.shape_sd[a]
    step = pull / precision + rng.standard_normal() / np.sqrt(precision)
    for i in range(sizes.size):
        sizes[i] += step * added[i]
    for a in range(shapes.shape[1]):
        shapes[source, a] += step * rate * shapes[trend, a]
