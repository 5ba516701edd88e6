"""The sweep: a Hamiltonian move, then slice moves of the scales in both parameterizations.

Holding the coefficients fixed mixes a scale well when the data are strong, and stretching them
with it does when the data are weak; doing both is interweaving (Yu and Meng 2011).
"""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.elastic_net.density import (
    coefficient_sd,
    evaluate,
    log_constant,
    log_likelihood,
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
# The paths along which a slice move can take the scales.
_BOTH_TERMS, _LASSO_TERM, _RIDGE_TERM, _WITH_COEFFICIENTS, _SD_ALONE, _WITH_GROUPS = range(6)


@kernel
def _moved(path: int, shift: float, scales: np.ndarray) -> tuple[float, float, float, float]:
    """Return the penalty, mixing and group SD along a path, and the stretch of what it carries."""
    penalty, mixing, group_sd = scales[PENALTY], scales[MIXING], scales[GROUP_SD]
    factor = math.exp(shift)
    if path >= _SD_ALONE:
        return penalty, mixing, group_sd * factor, factor if path == _WITH_GROUPS else 1.0
    if path == _BOTH_TERMS:
        return penalty * factor, mixing, group_sd, 1.0
    if path == _WITH_COEFFICIENTS:
        stretch = coefficient_sd(penalty * factor, mixing) / coefficient_sd(penalty, mixing)
        return penalty * factor, mixing, group_sd, stretch
    lasso = mixing * (factor if path == _LASSO_TERM else 1.0)
    ridge = (1 - mixing) * (factor if path == _RIDGE_TERM else 1.0)
    return penalty * (lasso + ridge), lasso / (lasso + ridge), group_sd, 1.0


@kernel
def _log_density(
    path: int,
    shift: float,
    scales: np.ndarray,
    sums: tuple[float, float],
    log_odds: np.ndarray,
    part: np.ndarray,
    layout: Layout,
    outcomes: Outcomes,
    priors: Hyperpriors,
) -> float:
    """Return the log posterior along a path, with the Jacobian of the move."""
    penalty, mixing, group_sd, stretch = _moved(path, shift, scales)
    sizes, squares = sums
    if path >= _SD_ALONE:
        total = shift - (group_sd / priors.group_sigma) ** 2 / 2
        for g in range(layout.group_weights.size):
            if layout.group_weights[g] != 1:
                spread = 1 + group_sd**2 * outcomes.group_information[g]
                total += (1 - layout.group_weights[g]) * math.log(spread) / 2
        if path == _SD_ALONE:
            total -= layout.group_weights.size * shift + squares * math.exp(-2 * shift) / 2
    else:
        count = layout.first_group - layout.first_penalized
        total = count * (math.log(stretch) - log_constant(penalty, mixing))
        total -= penalty * stretch * (mixing * sizes + (1 - mixing) * stretch * squares / 2)
        total -= ((math.log(penalty) - priors.penalty_mu) / priors.penalty_sigma) ** 2 / 2
        if priors.learn_mixing:
            total += priors.mixing_alpha * math.log(mixing)
            total += priors.mixing_beta * math.log(1 - mixing)
    if path == _WITH_COEFFICIENTS or path == _WITH_GROUPS:  # noqa: SIM109
        total += log_likelihood(log_odds, part, stretch - 1, outcomes.values, layout.weights)
    return total


@kernel
def _update_scale(
    path: int,
    position: np.ndarray,
    scales: np.ndarray,
    log_odds: np.ndarray,
    part: np.ndarray,
    layout: Layout,
    outcomes: Outcomes,
    priors: Hyperpriors,
    rng: np.random.Generator,
) -> None:
    """Draw the place along a path from its conditional, by a shrinking slice (Neal 2003).

    ``part`` is the share of ``log_odds`` that the path stretches, and both are kept up to date.
    """
    of_groups = path >= _SD_ALONE
    first = layout.first_group
    values = position[first:] if of_groups else position[layout.first_penalized : first]
    sizes = squares = 0.0
    for j in range(values.size):
        sizes += abs(values[j])
        squares += values[j] ** 2 * (layout.group_weights[j] if of_groups else 1.0)
    given = (scales, (sizes, squares), log_odds, part, layout, outcomes, priors)
    level = _log_density(path, 0.0, *given) - rng.standard_exponential()
    low = -3.0 * rng.random()
    high = low + 3.0
    while high - low > 1e-12:
        shift = low + (high - low) * rng.random()
        if _log_density(path, shift, *given) > level:
            scales[PENALTY], scales[MIXING], scales[GROUP_SD], stretch = _moved(path, shift, scales)
            if path != _WITH_GROUPS:
                factor = math.exp(-shift) if path == _SD_ALONE else stretch
                for j in range(values.size):
                    values[j] *= factor
            if stretch != 1:
                for i in range(part.size):
                    log_odds[i] += (stretch - 1) * part[i]
                    part[i] *= stretch
            return
        low, high = (shift, high) if shift < 0 else (low, shift)


@kernel
def sweep(
    position: np.ndarray,
    scales: np.ndarray,
    layout: Layout,
    outcomes: Outcomes,
    metric: Metric,
    priors: Hyperpriors,
    paths: np.ndarray,
    rng: np.random.Generator,
    sweeps: int,
    tuning: bool,
) -> None:
    """Make ``sweeps`` sweeps in place. While tuning, adapt the step size."""
    log_odds, penalized = np.empty(layout.cell.size), np.empty(position.size)
    parts = np.zeros((2, layout.cell.size))
    for _ in range(sweeps):
        acceptance = update_position(
            position, log_odds, scales, layout, outcomes.values, metric, priors, rng
        )
        if tuning:
            scales[TUNING_STEPS] += 1
            change = (acceptance - _TARGET_ACCEPTANCE) * 4 / (scales[TUNING_STEPS] + 5) ** 0.8
            scales[STEP_SIZE] = min(scales[STEP_SIZE] * math.exp(change), 1.0)
        if priors.learn_penalty:
            for j in range(position.size):
                penalized[j] = position[j] * (layout.first_penalized <= j < layout.first_group)
            evaluate(penalized, 0.0, layout, outcomes.values, parts[0], np.empty(0))
        if layout.group_weights.size:
            for i in range(log_odds.size):
                group = layout.cell_group[layout.cell[i]]
                parts[1, i] = scales[GROUP_SD] * position[layout.first_group + group]
        for path in paths:
            part = parts[int(path >= _SD_ALONE)]
            _update_scale(path, position, scales, log_odds, part, layout, outcomes, priors, rng)


def scale_paths(priors: Hyperpriors, grouped: bool) -> np.ndarray:
    """List the slice moves of one sweep."""
    paths = [_BOTH_TERMS, _WITH_COEFFICIENTS] * priors.learn_penalty
    paths += [_LASSO_TERM, _RIDGE_TERM] * priors.learn_mixing
    paths += [_SD_ALONE, _WITH_GROUPS] * grouped
    return np.array(paths, np.int64)
