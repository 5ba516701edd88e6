"""A family's part of a sweep. It hands the model a working response and a weight for each row."""

import math

import numpy as np

from bayes_edu.families.bending import place_curve, update_bend
from bayes_edu.families.marginal import Rescaled, update_marginally, update_unit
from bayes_edu.families.records import FamilyData, FamilyState, Rescaling
from bayes_edu.families.student import Student, draw_between, draw_gamma
from bayes_edu.families.unequal import update_noise_scales
from bayes_edu.kernels.compile import kernel, kernel_in_place

_WELL_MEASURED = 10  # rows for each noise scale


@kernel_in_place
def update(
    state: FamilyState,
    data: FamilyData,
    predictor: np.ndarray,
    noise_sd: np.ndarray,
    priors: Rescaling,
    rng: np.random.Generator,
    tuning: bool,
) -> Rescaled:
    """Update the family's variables, and draw ``state.working`` and ``state.weights`` afresh.

    ``noise_sd`` holds one SD, or one for each row. Returns ``(shift, stretch, noise)``: the model
    must make its predictor ``shift + stretch * predictor``, and multiply its noise SDs by
    ``noise``. Then ``working`` is normal about the predictor, with precision
    ``weights / noise_sd**2``.
    """
    place_curve(state, data)
    _fill_inverse_sds(state, data, noise_sd)
    student, rescaled = update_marginally(state, data, predictor, priors, rng, tuning)
    if (
        not data.exact.size
        and state.bounds.size == 3
        and priors.noise_count
        and priors.intercept_sd
    ):
        rescaled = update_unit(state, priors, rescaled, rng)
    _draw_latent(state, data, predictor, student, rescaled, rng)
    if state.bend.size:
        update_bend(state, data, rng)
    shift, stretch, noise = rescaled
    for which in range(state.noise_spread.size):
        # Scales that rest on a few rows each are the dearest to draw, and soon forget their past.
        if rng.random() * _WELL_MEASURED * state.noise_raw[which].size < predictor.size:
            noise = update_noise_scales(state, data, which, priors, noise, rng, tuning)
    shared, weights, precisions = noise_sd[0], state.weights, state.precisions
    for i in range(predictor.size):
        weights[i] = precisions[i] * (noise * (noise_sd[i] if noise_sd.size > 1 else shared)) ** 2
    return shift, stretch, noise


@kernel
def _fill_inverse_sds(state: FamilyState, data: FamilyData, noise_sd: np.ndarray) -> None:
    inverse_sds, factors, shared = state.inverse_sds, state.group_sums[0], 1 / noise_sd[0]
    for i in range(inverse_sds.size):
        inverse_sds[i] = 1 / noise_sd[i] if noise_sd.size > 1 else shared
    for which in range(state.noise_spread.size):
        raw, group = state.noise_raw[which], data.groupings[which].group
        for j in range(raw.size):
            factors[j] = math.exp(-state.noise_spread[which] * raw[j])
        for i in range(group.size):
            inverse_sds[i] *= factors[group[i]]


@kernel
def _draw_latent(
    state: FamilyState,
    data: FamilyData,
    predictor: np.ndarray,
    student: Student,
    rescaled: Rescaled,
    rng: np.random.Generator,
) -> None:
    """Draw each bounded latent score from its truncated t, then each row's gamma precision."""
    shift, stretch, noise = rescaled
    tail, unit = student.tail, (1 + student.tail) / noise
    working, bounds, inverse_sds = state.working, state.bounds, state.inverse_sds
    residuals, precisions = state.residuals, state.precisions
    for n in range(data.bounded.size):
        i, k = data.bounded[n], data.level[n]
        centre, rate = shift + stretch * predictor[i], inverse_sds[i] * unit
        low, high = (bounds[k] - centre) * rate, (bounds[k + np.uint32(1)] - centre) * rate
        working[i] = centre + draw_between(student, low, high, rng) / rate
    for i in range(working.size):
        residuals[i] = working[i] - shift - stretch * predictor[i]
        precisions[i] = (inverse_sds[i] * unit) ** 2
    if state.tail_weight.size:
        shape = (1 + 1 / tail) / 2
        step = 1 / math.sqrt(9 * shape - 3)
        for i in range(working.size):
            square = precisions[i] * residuals[i] ** 2
            precisions[i] *= 2 * tail * draw_gamma(shape, step, rng) / (1 + tail * square)
