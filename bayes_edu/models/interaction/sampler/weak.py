"""Many cheap updates of one factor that is too weak to be told from noise.

Such a factor comes and goes by a slow random walk of its scale, and the noise SD follows it. With
all else held, a step of that walk costs a fraction of a sweep, and nothing while the factor is out
of use. The factor is centred, and the main effects that are held include its part in them.
"""

from typing import NamedTuple

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import dot
from bayes_edu.kernels.slicing import open_window, shrink
from bayes_edu.models.interaction.sampler.collapse import overrelax, term_evidence
from bayes_edu.models.interaction.sampler.slots import (
    log_scale_prior,
    prior_scale,
    redraw_factor,
    swap_with_last,
)
from bayes_edu.models.interaction.sampler.state import Data, Side, SideData, State, SweepPriors

_MOST_WEAK = 6  # with more, setting up the steps costs more than they gain


class _Half(NamedTuple):
    """One side of the factor."""

    centre: float
    values: np.ndarray  # less the centre, as are the prior means
    means: np.ndarray
    effects: np.ndarray  # the main effects, with what the other side's centre adds to them
    effect_sd: float
    residuals: np.ndarray  # the scores less all but the centred product, grouped by person
    weights: np.ndarray
    starts: np.ndarray
    partners: np.ndarray
    precision: np.ndarray  # each person's likelihood, as in collapse.term_evidence
    shift: np.ndarray
    work: np.ndarray


@kernel
def _half(
    side: Side, data: SideData, other: Side, term: int, scale: float, residuals: np.ndarray
) -> _Half:
    centre, rows = side.weights[term - 1, 0], side.reduced[0]
    values, means, effects = rows[0], rows[1], rows[2]
    for i in range(values.size):
        values[i], means[i] = side.raw[term, i] - centre, side.means[term, i] - centre
        effects[i] = side.scale[0] * side.raw[0, i] + scale * other.weights[term - 1, 0] * values[i]
    return _Half(
        centre, values, means, effects, side.scale[0], residuals, side.precisions, data.starts,
        data.partners, side.work[0], side.work[1], side.work[2],
    )  # fmt: skip


@kernel
def _store(half: _Half, other: _Half, side: Side, term: int, scale: float) -> None:
    for i in range(half.values.size):
        side.raw[term, i] = half.centre + half.values[i]
        side.raw[0, i] = (half.effects[i] - scale * other.centre * half.values[i]) / half.effect_sd


@kernel
def _fill_residuals(
    state: State, data: Data, students: _Half, teachers: _Half, level: float, term: int
) -> float:
    """Fill both sides' residuals, and return their weighted sum of squares."""
    student, teacher, residuals = data.students.person, data.teachers.person, students.residuals
    for n in range(residuals.size):
        effects = level + students.effects[student[n]] + teachers.effects[teacher[n]]
        residuals[n] = state.students.adjusted[n] - state.grown[n] - effects
    for k in range(1, term):
        left, right, scale = state.students.raw[k], state.teachers.raw[k], state.factor_scale[k - 1]
        for n in range(residuals.size):
            residuals[n] -= scale * left[student[n]] * right[teacher[n]]
    squares = 0.0
    for n in range(residuals.size):
        teachers.residuals[n] = residuals[data.teachers.rows[n]]
    for n in range(residuals.size):
        squares += students.weights[n] * residuals[n] ** 2
    return squares


@kernel
def _gather(half: _Half, other: _Half, noise_sd: float) -> None:
    """Fill each person's likelihood. The prior of a main effect acts as one more score."""
    weight, lean = 1 / noise_sd**2, other.centre / half.effect_sd**2
    values, partners, residuals, weights = other.values, half.partners, half.residuals, half.weights
    for i in range(half.values.size):
        squares = cross = 0.0
        for n in range(np.uint64(half.starts[i]), np.uint64(half.starts[i + 1])):
            value = values[partners[n]]
            squares += weights[n] * value * value
            cross += weights[n] * value * residuals[n]
        half.precision[i] = weight * squares + lean * other.centre
        half.shift[i] = weight * cross + lean * half.effects[i]


@kernel
def _tilt(half: _Half, other: _Half, level: float, priors: SweepPriors) -> tuple[float, float]:
    """Return the slope and curvature in the scale of the other main effects' log prior."""
    lean, both = half.centre / other.effect_sd**2, half.centre * other.centre / priors.fixed_sd[0]
    slope = lean * dot(other.effects, other.values)
    slope += both * (level - priors.fixed_mean[0]) / priors.fixed_sd[0]
    return slope, lean * half.centre * dot(other.values, other.values) + both**2


@kernel
def _evidence(half: _Half, tilt: tuple[float, float], scale: float) -> float:
    total = term_evidence(half.precision, half.shift, half.means, scale, half.work)
    return total + scale * (tilt[0] - scale * tilt[1] / 2)


@kernel
def _draw_half(
    half: _Half,
    tilt: tuple[float, float],
    scale: float,
    born: bool,
    width: float,
    limit: float,
    priors: SweepPriors,
    rng: np.random.Generator,
) -> float:
    """Slice-sample the scale with this side's values integrated out, then draw those.

    They are overrelaxed, unless the factor is just ``born`` and so has none yet.
    """

    def log_density(value: float) -> float:
        return log_scale_prior(priors, value) + _evidence(half, tilt, value)

    level = log_density(scale) - rng.standard_exponential()
    window = open_window(scale, width, 0.0, limit, rng)
    while not (window.closed or log_density(window.trial) > level):
        window = shrink(window, rng)
    values = half.values
    if born:
        for i in range(values.size):
            values[i] = rng.standard_normal()
    else:
        for i in range(values.size):
            inflation = 1 + scale * scale * half.precision[i]
            pull = scale * half.shift[i] + half.means[i]
            values[i] = (values[i] * inflation - pull) / np.sqrt(inflation)
        overrelax(values, rng)
    scale = window.trial
    for i in range(values.size):
        inflation = 1 + scale * scale * half.precision[i]
        pull = scale * half.shift[i] + half.means[i]
        values[i] = (pull + values[i] * np.sqrt(inflation)) / inflation
    return scale


@kernel
def _draw_noise(
    half: _Half,
    other: _Half,
    scale: float,
    squares: float,
    noise_sd: float,
    priors: SweepPriors,
    rng: np.random.Generator,
) -> float:
    """Propose the noise SD from the likelihood that ``_gather`` left, and accept by its prior."""
    lean = other.centre / half.effect_sd**2
    for i in range(half.values.size):
        value = scale * half.values[i]
        precision, shift = half.precision[i] - lean * other.centre, half.shift[i]
        squares += noise_sd**2 * value * (value * precision - 2 * (shift - lean * half.effects[i]))
    proposed = np.sqrt(squares / (2 * rng.standard_gamma((half.residuals.size - 1) / 2)))
    gain = (noise_sd**2 - proposed**2) / (2 * priors.noise_sd**2)
    return proposed if gain > -rng.standard_exponential() else noise_sd


@kernel
def _choose(state: State, limit: float, rng: np.random.Generator) -> tuple[int, int]:
    """Pick a weak factor and move it last, or pick the first free slot.

    Return its term, or 0 if there is none, and the number of weak factors with it in use.
    """
    rank, weak, chosen = state.rank[0], 0, 0
    for slot in range(rank):
        if state.factor_scale[slot] < limit:
            weak += 1
            chosen = slot if rng.random() * weak < 1 else chosen
    if rng.random() < 0.5:
        return (rank + 1) * (rank < state.factor_scale.size and weak < _MOST_WEAK), weak + 1
    if not 0 < weak <= _MOST_WEAK:
        return 0, weak
    swap_with_last(state, chosen)
    return rank, weak


@kernel
def update_weak_factor(
    state: State, data: Data, priors: SweepPriors, rng: np.random.Generator
) -> None:
    """Walk one factor's scale below ``limit``. Below ``door`` it may enter or leave the model."""
    door, limit = state.usual_noise[0] * data.door, state.usual_noise[0] * data.limit
    term, weak = _choose(state, limit, rng)
    if not term:
        return
    # Among many weak factors, one moves the noise SD too little to repay many steps.
    newcomers = state.newcomers[: 1 + int(data.weak_steps / weak**1.5)]
    in_use, smallest = term == state.rank[0], np.inf
    for step in range(newcomers.size):
        newcomers[step] = prior_scale(priors, rng)
        smallest = min(smallest, newcomers[step])
    if not in_use and smallest >= door:
        return
    if not in_use:
        redraw_factor(state, data, priors, term, rng)
    scale, noise_sd = state.factor_scale[term - 1] * in_use, state.noise_sd[0]
    residuals = state.residuals
    students = _half(state.students, data.students, state.teachers, term, scale, residuals[0])
    teachers = _half(state.teachers, data.teachers, state.students, term, scale, residuals[1])
    level = state.fixed[0] + scale * students.centre * teachers.centre
    squares = _fill_residuals(state, data, students, teachers, level, term)
    # The factor could sit in any of ``term`` slots, and is picked one time in ``weak``.
    log_odds = priors.log_rank[term] - priors.log_rank[term - 1] + np.log(term / weak)
    many, few = (students, teachers)
    if students.values.size < teachers.values.size:
        many, few = few, many

    for newcomer in newcomers:
        if not in_use:
            if newcomer >= door:
                continue
            scale = newcomer
            for j in range(few.values.size):
                few.values[j] = few.means[j] + rng.standard_normal()
        for turn in range(2):
            half, other = (few, many) if turn else (many, few)
            _gather(half, other, noise_sd)
            tilt = _tilt(half, other, level, priors)
            born = not in_use
            if not turn and scale < door:
                gain = log_odds + _evidence(half, tilt, scale)
                in_use ^= (-gain if in_use else gain) > -rng.standard_exponential()
            if in_use:
                scale = _draw_half(half, tilt, scale, born, door, limit, priors, rng)
            else:
                break
        if in_use:
            noise_sd = _draw_noise(few, many, scale, squares, noise_sd, priors, rng)

    state.rank[0], state.noise_sd[0] = term - 1 + in_use, noise_sd
    state.factor_scale[term - 1] = scale
    scale *= in_use
    state.fixed[0] = level - scale * students.centre * teachers.centre
    _store(students, teachers, state.students, term, scale)
    _store(teachers, students, state.teachers, term, scale)
    if in_use:
        swap_with_last(state, int(rng.random() * term))
