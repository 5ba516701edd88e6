"""The sweep: a Hamiltonian move of the coefficients, then slice moves of the scales."""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.slicing import open_window, shrink
from bayes_edu.models.elastic_net.density import (
    coefficient_sd,
    evaluate,
    fill_residuals,
    log_constant,
    log_likelihood,
    penalty_for,
)
from bayes_edu.models.elastic_net.hamiltonian import update_position
from bayes_edu.models.elastic_net.records import (
    GROUP_SD,
    MIXING,
    PENALTY,
    STEP_SIZE,
    TUNING_STEPS,
    Hyperpriors,
    Layout,
    Metric,
    Outcomes,
)

_TARGET_ACCEPTANCE = 0.8
_SLICE_WIDTH = 3.0  # on the log scale
# The ways to move the penalty: alone, with the coefficients, or with the mixing at a fixed SD.
_ALONE, _WITH_COEFFICIENTS, _WITH_MIXING = range(3)


@kernel
def _moved(path: int, shift: float, scales: np.ndarray) -> tuple[float, float, float]:
    """Return the penalty and mixing along a path, and the stretch of the coefficients."""
    penalty, mixing, factor = scales[PENALTY], scales[MIXING], math.exp(shift)
    if path == _ALONE:
        return penalty * factor, mixing, 1.0
    if path == _WITH_COEFFICIENTS:
        stretch = coefficient_sd(penalty * factor, mixing) / coefficient_sd(penalty, mixing)
        return penalty * factor, mixing, stretch
    moved = mixing * factor / (mixing * factor + 1 - mixing)
    return penalty_for(coefficient_sd(penalty, mixing), moved), moved, 1.0


@kernel
def _update_penalty(
    path: int,
    slopes: np.ndarray,
    scales: np.ndarray,
    log_odds: np.ndarray,
    part: np.ndarray,
    weights: np.ndarray,
    outcomes: np.ndarray,
    priors: Hyperpriors,
    rng: np.random.Generator,
) -> None:
    """Draw the penalty's place along a path from its conditional, with the path's Jacobian.

    Holding the coefficients mixes well when the data are strong, and stretching them when the
    data are weak; doing both is interweaving (Yu and Meng 2011). ``part`` is their share of
    ``log_odds``.
    """
    sizes = squares = 0.0
    for j in range(slopes.size):
        sizes += abs(slopes[j])
        squares += slopes[j] ** 2

    def log_density(shift: float) -> float:
        penalty, mixing, stretch = _moved(path, shift, scales)
        total = slopes.size * (math.log(stretch) - log_constant(penalty, mixing))
        total -= penalty * stretch * (mixing * sizes + (1 - mixing) * stretch * squares / 2)
        total -= ((math.log(penalty) - priors.penalty_mu) / priors.penalty_sigma) ** 2 / 2
        if priors.learn_mixing:
            total += priors.mixing_alpha * math.log(mixing)
            total += priors.mixing_beta * math.log(1 - mixing)
        if path == _WITH_MIXING:  # the slope of log penalty against log SD
            total += math.log(1 + penalty * (1 - mixing) * coefficient_sd(penalty, mixing) ** 2)
        if path == _WITH_COEFFICIENTS:
            total += log_likelihood(log_odds, part, stretch - 1, outcomes, weights)
        return total

    level = log_density(0.0) - rng.standard_exponential()
    window = open_window(0.0, _SLICE_WIDTH, -np.inf, np.inf, rng)
    while not (window.closed or log_density(window.trial) > level):
        window = shrink(window, rng)
    scales[PENALTY], scales[MIXING], stretch = _moved(path, window.trial, scales)
    if stretch != 1:
        for j in range(slopes.size):
            slopes[j] *= stretch
        for i in range(part.size):
            log_odds[i] += (stretch - 1) * part[i]


@kernel
def _update_group_sd(
    raw: np.ndarray,
    scales: np.ndarray,
    log_odds: np.ndarray,
    layout: Layout,
    outcomes: Outcomes,
    curvature: np.ndarray,
    prior_sd: float,
    rng: np.random.Generator,
) -> None:
    """Draw the group SD given each intercept's z-score under its approximate conditional.

    That is nearly the same as integrating the intercepts out, for small groups and large alike.
    It takes the intercepts out of ``log_odds``.
    """
    group, weights, current = layout.group, layout.group_weights, scales[GROUP_SD]
    for i in range(log_odds.size):
        log_odds[i] -= current * raw[group[i]]
    residuals, part = np.empty(log_odds.size, np.float32), np.empty(log_odds.size)
    fill_residuals(log_odds, outcomes.values, layout.weights, residuals)
    scores, z = np.zeros(raw.size), np.empty(raw.size)
    for i in range(log_odds.size):
        scores[group[i]] += residuals[i]
    for g in range(raw.size):
        precision = weights[g] + current**2 * curvature[g]
        z[g] = (raw[g] - current * scores[g] / precision) * math.sqrt(precision)

    def move_and_log_density(shift: float) -> float:
        group_sd = scales[GROUP_SD] = current * math.exp(shift)
        total = shift - (group_sd / prior_sd) ** 2 / 2
        for g in range(raw.size):
            precision = weights[g] + group_sd**2 * curvature[g]
            raw[g] = group_sd * scores[g] / precision + z[g] / math.sqrt(precision)
            total -= (weights[g] * raw[g] ** 2 + math.log(precision)) / 2
            if weights[g] != 1:
                total += (1 - weights[g]) * math.log(1 + group_sd**2 * outcomes.information[g]) / 2
        for i in range(part.size):
            part[i] = raw[group[i]]
        return total + log_likelihood(log_odds, part, group_sd, outcomes.values, layout.weights)

    level = move_and_log_density(0.0) - rng.standard_exponential()
    window = open_window(0.0, _SLICE_WIDTH, -np.inf, np.inf, rng)
    while not (move_and_log_density(window.trial) > level or window.closed):
        window = shrink(window, rng)


@kernel
def sweep(
    position: np.ndarray,
    scales: np.ndarray,
    layout: Layout,
    outcomes: Outcomes,
    metric: Metric,
    priors: Hyperpriors,
    rng: np.random.Generator,
    sweeps: int,
    tuning: bool,
) -> None:
    """Make ``sweeps`` sweeps in place. While tuning, adapt the step size."""
    first, last, values = layout.first_penalized, layout.first_group, outcomes.values
    log_odds, part, penalized = (
        np.empty(values.size),
        np.empty(values.size),
        np.zeros(position.size),
    )
    slopes, raw = position[first:last], position[last:]
    for _ in range(sweeps):
        acceptance = update_position(
            position, log_odds, scales, layout, values, metric, priors, rng
        )
        if tuning:
            scales[TUNING_STEPS] += 1
            change = (acceptance - _TARGET_ACCEPTANCE) * 4 / (scales[TUNING_STEPS] + 5) ** 0.8
            scales[STEP_SIZE] = min(scales[STEP_SIZE] * math.exp(change), 1.0)
        if priors.learn_penalty:
            for j in range(first, last):
                penalized[j] = position[j]
            evaluate(penalized, 0.0, layout, values, part, np.empty(0))
            for path in range(3 if priors.learn_mixing else 2):
                _update_penalty(
                    path, slopes, scales, log_odds, part, layout.weights, values, priors, rng
                )
        if raw.size:
            curvature, prior_sd = metric.group_curvature, priors.group_sigma
            _update_group_sd(raw, scales, log_odds, layout, outcomes, curvature, prior_sd, rng)
