"""Moves of the scales, each along a path through the scales and the position."""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.slicing import open_window, shrink
from bayes_edu.models.elastic_net.density import coefficient_sd, log_density, penalty_for
from bayes_edu.models.elastic_net.sampler.carrying import from_quantiles, tabulate, to_quantiles
from bayes_edu.models.elastic_net.sampler.likelihood import (
    NOTHING,
    evaluate,
    integrand_at,
    log_likelihood,
)
from bayes_edu.models.elastic_net.sampler.quadrature import Work
from bayes_edu.models.elastic_net.sampler.records import (
    FIRST_CROSSED_SD,
    INNER_SD,
    MIXING,
    NOISE_SD,
    OUTER_SD,
    PENALTY,
    TAILS,
    TRADE,
    Chain,
    Hyperpriors,
    Layout,
    Moves,
    Tuning,
)
from bayes_edu.models.elastic_net.sampler.steering import steer


@kernel
def _follow_path(
    scale: int, shift: float, old: np.ndarray, new: np.ndarray, priors: Hyperpriors
) -> tuple[float, float]:
    """Shift a scale's log or logit, and move those that follow it.

    Return the stretch of the terms that it governs, and the log of the scales' hyperprior and
    the path's Jacobian.
    """
    factor, stretch, total = math.exp(shift), 1.0, 0.0
    for k in range(old.size):
        new[k] = old[k]
    if scale in (MIXING, TAILS):
        new[scale] = share = old[scale] * factor / (old[scale] * factor + 1 - old[scale])
        if scale == MIXING:  # at the same SD, in whose log the log penalty has this slope
            sd = coefficient_sd(old[PENALTY], old[MIXING])
            new[PENALTY] = penalty_for(sd, share)
            total += math.log(1 + new[PENALTY] * (1 - share) * sd**2)
            total += priors.mixing_alpha * math.log(share)
            total += priors.mixing_beta * math.log(1 - share)
        else:
            new[PENALTY] *= (1 + share) / (1 + old[TAILS])
            total += priors.tails_alpha * math.log(share) + priors.tails_beta * math.log(1 - share)
    elif scale == TRADE:  # at the same total variance
        outer, inner = old[OUTER_SD], old[INNER_SD]
        back = math.sqrt((outer**2 + inner**2) / ((outer * factor) ** 2 + inner**2))
        new[OUTER_SD], new[INNER_SD] = outer * factor * back, inner * back
        total += math.log(new[OUTER_SD] * new[INNER_SD])
    elif scale == PENALTY:
        new[PENALTY] *= factor
        stretch = coefficient_sd(new[PENALTY], old[MIXING])
        stretch /= coefficient_sd(old[PENALTY], old[MIXING])
    else:
        new[scale], stretch = old[scale] * factor, factor
        sigma = priors.noise_sigma if scale == NOISE_SD else priors.group_sigma
        total += shift - (new[scale] / sigma) ** 2 / 2
        if scale == NOISE_SD and not priors.learn_penalty:
            new[PENALTY] /= factor**2
    if priors.learn_penalty:
        total -= ((math.log(new[PENALTY]) - priors.penalty_mu) / priors.penalty_sigma) ** 2 / 2
    return stretch, total


@kernel
def _log_prior(position: np.ndarray, scales: np.ndarray, layout: Layout) -> float:
    """Return the log density of the terms that the scales govern, and the noise's constant."""
    first, crossed = layout.places.penalized, layout.places.crossed
    slopes = position[first : crossed[0]]
    total = log_density(slopes, scales[PENALTY], scales[MIXING], scales[TAILS])
    for k in range(crossed.size - 1):
        sd = scales[FIRST_CROSSED_SD + k]
        total -= (crossed[k + 1] - crossed[k]) * math.log(sd)
        for j in range(crossed[k], crossed[k + 1]):
            total -= (position[j] / sd) ** 2 / 2
    return total - layout.students * math.log(scales[NOISE_SD])


@kernel
def update_scale(
    move: int,
    moves: Moves,
    tuning: Tuning,
    chain: Chain,
    predictor: np.ndarray,
    height: float,
    layout: Layout,
    work: Work,
    priors: Hyperpriors,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Draw a scale's place on its path, while its followers are moved along.

    Holding the terms mixes well when the data are strong, and moving them when the data are
    weak; doing both is interweaving (Yu and Meng 2011). ``predictor`` and ``height`` are the
    current predictor and ``log_likelihood``. Returns the shift, and the new height.

    A cheap move is a slice move. A dear one is one Metropolis step, which keeps its heading until
    it is refused (Gustafson 1998), and goes as far for a third of the trials.
    """
    position, scales, grid = chain.position, chain.scales, moves.grid
    scale, follows = moves.scale[move], moves.followers[move]
    old, before, count = np.empty(scales.size), np.empty(position.size), 0
    for k in range(old.size):
        old[k] = scales[k]
    for j in range(position.size):
        before[j] = position[j] if follows[j] else 0.0
        count += follows[j]
    span = slice(layout.places.penalized, layout.places.crossed[0])
    carried = count > 0 and moves.carried[move]
    steered = count > 0 and OUTER_SD <= scale <= INNER_SD
    curved = carried or steered  # so that each trial needs its own product with the terms
    heights, areas = (
        np.empty(grid.nodes.size),
        np.empty((grid.nodes.size * carried, grid.likelihoods.shape[1])),
    )
    quantiles, below = old[:0], moves.scale[:0]
    part, change = np.empty(predictor.size if count else 0), np.empty(position.size)
    moved = np.empty(predictor.size) if count else predictor
    in_likelihood = count > 0 or scale == TRADE or NOISE_SD <= scale <= INNER_SD
    window = open_window(0.0, tuning.widths[move], -np.inf, np.inf, rng)
    heading = tuning.headings[move] = tuning.headings[move] or np.sign(rng.random() - 0.5)
    step = heading * tuning.widths[move] * (0.6 + 0.8 * rng.random())
    shift, level, trials, new_height = 0.0, 0.0, 0, height
    while not window.closed:
        stretch, density = _follow_path(scale, shift, old, scales, priors)
        if carried:
            tabulate(grid, scales, heights, areas)
            if not trials:
                quantiles, below = to_quantiles(position[span], grid, heights, areas)
            density += from_quantiles(
                quantiles, below, follows[span], grid, heights, areas, position[span]
            )
        elif steered:
            density += steer(moves.steering, before, old[scale], scales[scale], position)
        elif count:
            density += count * math.log(stretch)
            for j in range(position.size):
                position[j] = stretch * before[j] if follows[j] else position[j]
        if count and (trials > 0 if curved else not trials):
            for j in range(position.size):
                change[j] = (position[j] - curved * before[j]) * follows[j]
            integrand = integrand_at(part, scales, layout, work)
            evaluate(change, layout, integrand, np.int64(NOTHING), old[:0])  # type: ignore[arg-type]
        if trials and in_likelihood:
            factor = 1.0 if curved else stretch - 1
            for i in range(part.size):
                moved[i] = predictor[i] + factor * part[i]
            new_height = log_likelihood(layout, integrand_at(moved, scales, layout, work))
        density += _log_prior(position, scales, layout) + new_height
        if not trials:
            level = density - rng.standard_exponential()
        elif density > level:
            for i in range(part.size):
                predictor[i] = moved[i]
            return shift, new_height
        elif moves.dear[move]:
            break
        else:
            window = shrink(window, rng)
        shift, trials = step if moves.dear[move] else window.trial, trials + 1
    for k in range(old.size):
        scales[k] = old[k]
    for j in range(position.size):
        position[j] = before[j] if follows[j] else position[j]
    tuning.headings[move] *= -1
    return 0.0, height
