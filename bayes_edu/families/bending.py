"""The move of the curve and its cutpoints, with latent scores that keep their places on it."""

import math

import numpy as np

from bayes_edu.families.records import Curve, FamilyData, FamilyState
from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.slicing import open_window, shrink

# For each segment: its rows' number, their pull on its two ends, and the ends' curvature.
_COUNT, _LEFT, _RIGHT, _LEFT_LEFT, _LEFT_RIGHT, _RIGHT_RIGHT = range(SEGMENT_SUMS := 6)
_SLICE_SDS = 4.0


@kernel
def _height(heights: np.ndarray, segment: np.uint32, part: float) -> float:
    return heights[segment] + part * (heights[segment + np.uint32(1)] - heights[segment])


@kernel
def _fill_heights(state: FamilyState, curve: Curve) -> float:
    """Write the curve's heights; return the log Jacobian of the rows that each segment counts."""
    heights, bend, counts = state.heights, state.bend, state.segment_sums[:, _COUNT]
    heights[0] = mean = square = jacobian = rows = 0.0
    for k in range(curve.widths.size):
        log_slope = 0.0
        for j in range(bend.size):
            log_slope += curve.basis[k, j] * bend[j]
        heights[k + 1] = heights[k] + curve.widths[k] * math.exp(log_slope)
        mean += curve.shares[k + 1] * heights[k + 1]
        jacobian, rows = jacobian + counts[k] * log_slope, rows + counts[k]
    for k in range(heights.size):
        square += curve.shares[k] * (heights[k] - mean) ** 2
    stretch = curve.sd / math.sqrt(square)
    for k in range(heights.size):
        heights[k] = curve.mean + stretch * (heights[k] - mean)
    return jacobian + rows * math.log(stretch)


@kernel
def place_curve(state: FamilyState, data: FamilyData) -> None:
    """Write the levels' bounds, and the latent value of each exact score."""
    curve, heights, working = data.curve, state.heights, state.working
    _fill_heights(state, curve)
    for e in range(curve.edge_part.size):
        state.bounds[e + 1] = _height(heights, curve.edge_segment[e], curve.edge_part[e])
    for i in data.exact:
        working[i] = _height(heights, data.segment[i], data.part[i])


@kernel
def _gather(state: FamilyState, data: FamilyData) -> None:
    """Find each latent score's place, and sum over the segments.

    One at an open end of the scale keeps its distance from the edge, so it has no Jacobian.
    """
    sums, heights, segment, part = state.segment_sums, state.heights, state.segment, state.part
    for k in range(sums.shape[0]):
        for entry in range(SEGMENT_SUMS):
            sums[k, entry] = 0.0
    for i in data.exact:
        sums[segment[i], _COUNT] += 1
    for n in range(data.bounded.size):
        if 0 < data.level[n] < state.bounds.size - 2:
            i = data.bounded[n]
            k, latent = int(data.segment[i]), state.working[i]
            while k < heights.size - 2 and heights[k + 1] < latent:
                k += 1
            segment[i], part[i] = k, (latent - heights[k]) / (heights[k + 1] - heights[k])
            sums[k, _COUNT] += 1
    for i in range(part.size):
        s, right = segment[i], state.precisions[i] * part[i]
        left = state.precisions[i] - right
        sums[s, _LEFT] += left * state.residuals[i]
        sums[s, _RIGHT] += right * state.residuals[i]
        sums[s, _LEFT_LEFT] += left * (1 - part[i])
        sums[s, _LEFT_RIGHT] += left * part[i]
        sums[s, _RIGHT_RIGHT] += right * part[i]


@kernel
def _log_density(state: FamilyState, data: FamilyData) -> float:
    sums, total = state.segment_sums, _fill_heights(state, data.curve)
    for k in range(sums.shape[0]):
        left = state.heights[k] - state.old_heights[k]
        right = state.heights[k + 1] - state.old_heights[k + 1]
        total -= left * (sums[k, _LEFT] + sums[k, _LEFT_LEFT] * left / 2)
        total -= right * (sums[k, _RIGHT] + sums[k, _RIGHT_RIGHT] * right / 2)
        total -= left * right * sums[k, _LEFT_RIGHT]
    for value in state.bend:
        total -= (value / data.bend_sd) ** 2 / 2
    return total


@kernel
def update_bend(state: FamilyState, data: FamilyData, rng: np.random.Generator) -> None:
    """Draw each bend given the latent scores' places, and move those scores with the curve.

    They are linear in the heights, so the log density is a quadratic plus the Jacobian, and one
    pass over the scores serves every move.
    """
    bend, changes = state.bend, state.old_heights
    _gather(state, data)
    for k in range(changes.size):
        state.old_heights[k] = state.heights[k]
    density = _log_density(state, data)
    for j in range(bend.size):
        information = data.bend_sd**-2
        for k in range(changes.size - 1):
            information += state.segment_sums[k, _COUNT] * data.curve.basis[k, j] ** 2
        level = density - rng.standard_exponential()
        window = open_window(bend[j], _SLICE_SDS / math.sqrt(information), -np.inf, np.inf, rng)
        while True:
            bend[j] = window.trial
            density = _log_density(state, data)
            if density > level or window.closed:
                break
            window = shrink(window, rng)
    for k in range(changes.size):
        changes[k] = state.heights[k] - state.old_heights[k]
    for i in range(state.part.size):
        change = _height(changes, state.segment[i], state.part[i])
        state.working[i] += change
        state.residuals[i] += change
