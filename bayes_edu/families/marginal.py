"""Moves with the latent scores and the t's mixing weights integrated out.

Given those, the tails barely move, nor does the size of the predictor against the noise.
"""

import math

import numpy as np

from bayes_edu.families.metropolis import accepts, propose
from bayes_edu.families.records import FamilyData, FamilyState, Rescaling
from bayes_edu.families.student import (
    HEAVIEST_TAIL,
    LIGHTEST_TAIL,
    NORMAL_TAIL,
    Student,
    between,
    tabulate,
)
from bayes_edu.kernels.compile import kernel

#: What a move changes. Each grouping has its own after ``SPREAD``.
TAILS, SHIFT, STRETCH, NOISE, SPREAD = range(5)
MOVES = SPREAD + 2

type Rescaled = tuple[float, float, float]  # the predictor's shift and stretch, the noise's factor


@kernel
def _tail(weight: float) -> float:
    return LIGHTEST_TAIL + (HEAVIEST_TAIL - LIGHTEST_TAIL) * weight


@kernel
def _log_likelihood(
    state: FamilyState,
    data: FamilyData,
    predictor: np.ndarray,
    inverse_sds: np.ndarray,
    student: Student,
    rescaled: Rescaled,
) -> float:
    """Return the log likelihood, less the exact rows' terms in ``inverse_sds`` and the curve.

    Logarithms are taken of long products, which costs far less than one for each row.
    """
    shift, stretch, noise = rescaled
    tail, unit = student.tail, (1 + student.tail) / noise
    working, bounds, bounded, level = state.working, state.bounds, data.bounded, data.level
    total, product = 0.0, 1.0
    for i in data.exact:
        x = (working[i] - shift - stretch * predictor[i]) * inverse_sds[i] * unit
        product *= 1 + tail * x * x
        if product > 1e150:
            total, product = total + math.log(product), 1.0
    total = -(1 + tail) / (2 * tail) * (total + math.log(product))
    total, product = total + data.exact.size * math.log(student.peak * unit), 1.0
    for n in range(bounded.size):
        i, k = bounded[n], level[n]
        centre, rate = shift + stretch * predictor[i], inverse_sds[i] * unit
        low, high = (bounds[k] - centre) * rate, (bounds[k + np.uint32(1)] - centre) * rate
        product *= max(between(student, low, high), 1e-150)
        if product < 1e-150:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@kernel
def noise_log_prior(priors: Rescaling, noise: float) -> float:
    """Return the log prior of the model's noise SDs times this factor, with its Jacobian."""
    return priors.noise_count * math.log(noise) - priors.noise_squares * noise**2 / 2


@kernel
def _log_prior(priors: Rescaling, rescaled: Rescaled) -> float:
    """Return the model's log prior after a rescaling, with its Jacobian."""
    shift, stretch, noise = rescaled
    total, log_stretch = noise_log_prior(priors, noise), math.log(stretch)
    if priors.intercept_sd:
        intercept = shift + stretch * priors.intercept
        total -= ((intercept - priors.intercept_mean) / priors.intercept_sd) ** 2 / 2
        total += priors.count * log_stretch - priors.squares * stretch**2 / 2
        total -= log_stretch * (priors.log_pull + priors.log_precision * log_stretch / 2)
    return total


@kernel
def _stretched(rescaled: Rescaled, pivot: float, signal: float, noise: float) -> Rescaled:
    """Stretch the predictor about a pivot, and the noise, by the exponentials of two numbers."""
    factor = math.exp(signal)
    shift = pivot + factor * (rescaled[0] - pivot)
    return shift, factor * rescaled[1], math.exp(noise) * rescaled[2]


@kernel
def update_marginally(
    state: FamilyState,
    data: FamilyData,
    predictor: np.ndarray,
    priors: Rescaling,
    rng: np.random.Generator,
    tuning: bool,
) -> tuple[Student, Rescaled]:
    """Move the tails and one other of ``data.moves``; return the noise's shape and the rescaling.

    Each move costs a pass over the scores. Two levels have no tails to move, and the latent scores
    hold them back the most, so they get five of the others.
    """
    has_tails, current = state.tail_weight.size > 0, 0
    student = tabulate(_tail(state.tail_weight[0]) if has_tails else NORMAL_TAIL, state.tables[0])
    rescaled, inverse_sds, density = (0.0, 1.0, 1.0), state.inverse_sds, 0.0
    for turn in range(3 if has_tails else 6):  # the first only finds the current density
        move, change = -1, 0.0
        if turn:
            move = TAILS
            if data.moves.size and (turn == 2 or not has_tails):
                move = data.moves[int(rng.random() * data.moves.size)]
            elif not has_tails:
                break
            change = propose(state.steps[move], rng)
        new_student, new_rescaled, new_inverses, value, gain = (
            student,
            rescaled,
            inverse_sds,
            0.0,
            0.0,
        )
        if move == TAILS:
            old = state.tail_weight[0]
            value = old / (old + (1 - old) * math.exp(change))
            gain = data.tail_alpha * math.log(value / old)
            gain += data.tail_beta * math.log((1 - value) / (1 - old))
            new_student = tabulate(_tail(value), state.tables[1 - current])
        elif move >= SPREAD:
            old, raw = state.noise_spread[move - SPREAD], state.noise_raw[move - SPREAD]
            value, group = abs(old + change), data.groupings[move - SPREAD].group
            gain = (old**2 - value**2) / (2 * data.spread_sd**2)
            factors, new_inverses = state.group_sums[0], state.precisions
            for j in range(raw.size):
                factors[j] = math.exp((old - value) * raw[j])
            for i in range(group.size):
                new_inverses[i] = inverse_sds[i] * factors[group[i]]
        elif move == NOISE and priors.noise_count:
            new_rescaled = _stretched(rescaled, 0.0, 0.0, change)
        elif move == SHIFT and priors.intercept_sd:
            new_rescaled = (rescaled[0] + change * data.curve.sd, rescaled[1], rescaled[2])
        elif move == STRETCH and priors.intercept_sd:
            new_rescaled, gain = _stretched(rescaled, data.curve.mean, change, 0.0), change
        elif turn:
            continue
        new_density = _log_likelihood(
            state, data, predictor, new_inverses, new_student, new_rescaled
        )
        new_density += _log_prior(priors, new_rescaled)
        if turn == 0 or accepts(gain + new_density - density, state.steps, move, rng, tuning):
            student, rescaled, density = new_student, new_rescaled, new_density
            if move == TAILS:
                state.tail_weight[0], current = value, 1 - current
            elif move >= SPREAD:
                state.noise_spread[move - SPREAD] = value
                for i in range(inverse_sds.size):
                    inverse_sds[i] = new_inverses[i]
    return student, rescaled


@kernel
def update_unit(
    state: FamilyState, priors: Rescaling, rescaled: Rescaled, rng: np.random.Generator
) -> Rescaled:
    """Stretch predictor and noise together about a lone cutpoint. Only the priors notice."""
    for _ in range(3):
        change = propose(1 / math.sqrt(priors.count + priors.log_precision + 2), rng)
        moved = _stretched(rescaled, state.bounds[1], change, change)
        gain = change + _log_prior(priors, moved) - _log_prior(priors, rescaled)
        if gain > -rng.standard_exponential():
            rescaled = moved
    return rescaled
