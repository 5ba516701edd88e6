"""Moves of the noise scales of groups, which are exp(spread * raw) with raw standard normal."""

import math

import numpy as np

from bayes_edu.families.marginal import MOVES, noise_log_prior
from bayes_edu.families.metropolis import accepts, propose
from bayes_edu.families.records import FamilyData, FamilyState, Rescaling
from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.slicing import open_window, shrink

STEPS = MOVES + 2  # each spread has one here too
GROUP_SUMS = 4
_SLICE_SDS = 6.0


@kernel
def _log_density(raw: float, spread: float, count: float, squares: float) -> float:
    """Return one group's log density, given its residuals' squares at a scale of 1."""
    return -count * spread * raw - (squares * math.exp(-2 * spread * raw) + raw * raw) / 2


@kernel
def update_noise_scales(
    state: FamilyState,
    data: FamilyData,
    which: int,
    priors: Rescaling,
    noise: float,
    rng: np.random.Generator,
    tuning: bool,
) -> float:
    """Draw one grouping's scales and their spread given the residuals, and update the precisions.

    Returns the model's noise factor, which trades with the scales' mean.
    """
    (group, counts), raw = data.groupings[which], state.noise_raw[which]
    spread, precisions, residuals = state.noise_spread[which], state.precisions, state.residuals
    sums = state.group_sums
    squares, factors, z, proposed = sums[0], sums[1], sums[2], sums[3]
    for j in range(raw.size):
        squares[j], factors[j] = 0.0, math.exp(2 * spread * raw[j])
    for i in range(group.size):
        squares[group[i]] += precisions[i] * residuals[i] ** 2
    density, product = -((spread / data.spread_sd) ** 2) / 2, 1.0
    for j in range(raw.size):
        count, own = counts[j], squares[j]
        level = -count * spread * raw[j] - (own + raw[j] ** 2) / 2 - rng.standard_exponential()
        squares[j] = own = own * factors[j]
        width = _SLICE_SDS / math.sqrt(1 + 2 * count * spread**2)
        window = open_window(raw[j], width, -np.inf, np.inf, rng)
        while True:
            value = _log_density(window.trial, spread, count, own)
            if value > level or window.closed:
                break
            window = shrink(window, rng)
        root = math.sqrt(1 + spread**2 * (own + count))
        raw[j], z[j] = window.trial, window.trial * root - spread * (own - count) / root
        density, product = density + value, product * root
        if product > 1e150:
            density, product = density - math.log(product), 1.0
    density -= math.log(product)

    # Holding each scale's z-score in its approximate conditional nearly integrates it out.
    for _ in range(2):
        trial = abs(spread + propose(state.steps[MOVES + which], rng))
        new_density, product = -((trial / data.spread_sd) ** 2) / 2, 1.0
        for j in range(raw.size):
            sd = 1 / math.sqrt(1 + trial**2 * (squares[j] + counts[j]))
            proposed[j] = sd * (z[j] + sd * trial * (squares[j] - counts[j]))
            new_density += _log_density(proposed[j], trial, counts[j], squares[j])
            product *= sd
            if product < 1e-150:
                new_density, product = new_density + math.log(product), 1.0
        new_density += math.log(product)
        if accepts(new_density - density, state.steps, MOVES + which, rng, tuning):
            spread, density = trial, new_density
            for j in range(raw.size):
                raw[j] = proposed[j]
    state.noise_spread[which], mean = spread, 0.0
    for j in range(raw.size):
        factors[j] *= math.exp(-2 * spread * raw[j])
        mean += raw[j] / raw.size
    for i in range(group.size):
        precisions[i] *= factors[group[i]]

    # No row's noise changes here, so only the priors decide.
    step = mean + rng.standard_normal() / math.sqrt(raw.size)
    traded = noise * math.exp(spread * step)
    gain = noise_log_prior(priors, traded) - noise_log_prior(priors, noise)
    if not (priors.noise_count and gain > -rng.standard_exponential()):
        return noise
    for j in range(raw.size):
        raw[j] -= step
    return traded
