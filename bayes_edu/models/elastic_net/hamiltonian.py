"""One Hamiltonian move of all coefficients and group intercepts, given the scales."""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import dot
from bayes_edu.models.elastic_net.density import coefficient_sd, evaluate, log_likelihood
from bayes_edu.models.elastic_net.records import (
    GROUP_SD,
    MIXING,
    PENALTY,
    STEP_SIZE,
    Hyperpriors,
    Layout,
    Metric,
)

_MOST_STEPS = 128
# A quarter turn, pi / 2, gives an independent draw of a normal posterior.
_SHORTEST, _LONGEST = 1.3, 2.1


@kernel
def _draw_precisions(
    position: np.ndarray,
    scales: np.ndarray,
    layout: Layout,
    priors: Hyperpriors,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a normal prior precision for each entry of the position.

    exp(-a |b|) is a mixture of normals whose precision given b is inverse Gaussian, with mean
    a / |b| and shape a^2. Given that precision the target has no corner, and steps can be long.
    """
    lasso, ridge = scales[PENALTY] * scales[MIXING], scales[PENALTY] * (1 - scales[MIXING])
    precisions = np.empty(position.size)
    for j in range(layout.first_penalized):
        precisions[j] = 1 / priors.free_sd[j] ** 2
    for j in range(layout.first_penalized, layout.first_group):
        precisions[j] = ridge
        if lasso > 0:
            # Michael, Schucany and Haas (1976), in a form that is accurate for tiny coefficients.
            size = max(lasso * abs(position[j]), 1e-30)
            half = rng.standard_normal() ** 2 / (2 * size)
            root = 1 + half + math.sqrt(half * (2 + half))
            precisions[j] += (
                lasso**2 / size * (1 / root if rng.random() * (1 + root) < root else root)
            )
    for g in range(layout.group_weights.size):
        precisions[layout.first_group + g] = layout.group_weights[g]
    return precisions


@kernel
def _add_prior(
    force: np.ndarray, position: np.ndarray, precisions: np.ndarray, means: np.ndarray
) -> float:
    """Add the normal prior's gradient to the force, and return its log density."""
    total = 0.0
    for j in range(position.size):
        distance = position[j] - (means[j] if j < means.size else 0.0)
        force[j] -= precisions[j] * distance
        total -= precisions[j] * distance**2 / 2
    return total


@kernel
def _shrink(vector: np.ndarray, directions: np.ndarray, losses: np.ndarray) -> None:
    """Take the share ``losses[k]`` off the vector's component along each direction."""
    along = np.dot(directions, vector)
    for k in range(along.size):
        along[k] *= losses[k]
    lost = np.dot(along, directions)
    for j in range(vector.size):
        vector[j] -= lost[j]


@kernel
def _root(
    scales: np.ndarray, precisions: np.ndarray, layout: Layout, metric: Metric
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the parts of L, where L L' approximates the covariance at the current scales."""
    ratio = coefficient_sd(scales[PENALTY], scales[MIXING]) / metric.coefficient_sd
    terms, group_sd = layout.first_group, scales[GROUP_SD]
    sds = np.empty(terms + layout.group_weights.size)
    follows, losses = np.empty(layout.group_weights.size), np.empty(metric.curvature.size)
    for j in range(terms):
        usual, information = (ratio * metric.prior_sd[j]) ** 2, metric.information[j]
        sds[j] = math.sqrt((1 + usual * information) / (precisions[j] + information))
    for k in range(losses.size):
        losses[k] = 1 - 1 / math.sqrt(1 + ratio**2 * metric.curvature[k])
    for g in range(follows.size):
        variance = 1 / (layout.group_weights[g] + group_sd**2 * metric.group_curvature[g])
        sds[terms + g], follows[g] = math.sqrt(variance), -group_sd * variance
    return sds, losses, follows


@kernel
def _drift(
    position: np.ndarray, momentum: np.ndarray, step: float, root: tuple, metric: Metric
) -> None:
    """Add ``step * L momentum`` to the position. Group intercepts offset the coefficients."""
    sds, losses, follows = root
    terms = metric.prior_sd.size
    move = np.empty(terms, np.float32)
    for j in range(terms):
        move[j] = step * momentum[j]
    _shrink(move, metric.directions, losses)
    for j in range(terms):
        move[j] *= sds[j]
        position[j] += move[j]
    if follows.size:
        shifts = np.dot(metric.group_cross, move)
        for g in range(follows.size):
            j = terms + g
            position[j] += step * sds[j] * momentum[j] + follows[g] * shifts[g]


@kernel
def _kick(
    momentum: np.ndarray, force: np.ndarray, step: float, root: tuple, metric: Metric
) -> None:
    """Add ``step * L' force`` to the momentum."""
    sds, losses, follows = root
    terms = metric.prior_sd.size
    pulls, push = np.empty(follows.size, np.float32), np.zeros(terms, np.float32)
    for g in range(follows.size):
        momentum[terms + g] += step * sds[terms + g] * force[terms + g]
        pulls[g] = follows[g] * force[terms + g]
    if follows.size:
        push = np.dot(pulls, metric.group_cross)
    for j in range(terms):
        push[j] = sds[j] * (force[j] + push[j])
    _shrink(push, metric.directions, losses)
    for j in range(terms):
        momentum[j] += step * push[j]


@kernel
def update_position(
    position: np.ndarray,
    log_odds: np.ndarray,
    scales: np.ndarray,
    layout: Layout,
    outcomes: np.ndarray,
    metric: Metric,
    priors: Hyperpriors,
    rng: np.random.Generator,
) -> float:
    """Move the position under its conditional given the penalty, mixing and group SD.

    Leaves the position's own ``log_odds``, and returns the probability of acceptance.
    """
    step = scales[STEP_SIZE] * (0.8 + 0.4 * rng.random())
    if rng.random() < 0.03:  # frees a chain from a region that is stiffer than the metric knows
        step /= 3
    length = _SHORTEST + (_LONGEST - _SHORTEST) * rng.random()
    steps = min(int(length / step + 0.5) + (length < step / 2), _MOST_STEPS)
    precisions = _draw_precisions(position, scales, layout, priors, rng)
    root = _root(scales, precisions, layout, metric)
    proposal, momentum, force = (
        np.empty(position.size),
        np.empty(position.size),
        np.empty(position.size),
    )
    for j in range(position.size):
        proposal[j], momentum[j] = position[j], rng.standard_normal()
    proposed_odds, gain = np.empty(log_odds.size), dot(momentum, momentum) / 2
    for made in range(steps + 1):
        odds, at_an_end = proposed_odds if made else log_odds, made == 0 or made == steps
        evaluate(proposal, scales[GROUP_SD], layout, outcomes, odds, force)
        density = _add_prior(force, proposal, precisions, priors.free_mean)
        _kick(momentum, force, step / 2 if at_an_end else step, root, metric)
        if at_an_end:
            density += log_likelihood(odds, odds, 0.0, outcomes, layout.weights)
            gain += density if made else -density
        if made < steps:
            _drift(proposal, momentum, step, root, metric)
    gain -= dot(momentum, momentum) / 2
    acceptance = math.exp(min(gain, 0.0)) if math.isfinite(gain) else 0.0
    if rng.random() < acceptance:
        for j in range(position.size):
            position[j] = proposal[j]
        for i in range(log_odds.size):
            log_odds[i] = proposed_odds[i]
    return acceptance
