"""A further move for an outcome of pass or fail.

Its noise SDs are pinned, so a steeper control slope widens the latent outcomes of control students.
Given those the slope barely moves, however little the data say about it.
"""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.stratification.sampler.state import Beliefs, State, Students, variances

_TRIES = 3
_LEAST_STEP = 0.1  # as a share of the largest


@kernel
def _log_density(
    state: State, students: Students, beliefs: Beliefs, t: int, sign: np.ndarray, margin: np.ndarray
) -> float:
    """Return the log posterior of what the move changes, given each mean less the pass mark."""
    rate, total, product = variances(state, students), 0.0, 1.0
    for arm in range(rate.size):
        rate[arm] = 1 / math.sqrt(2 * rate[arm])
    for i in range(margin.size):
        if students.tested[i]:
            product *= math.erfc(-sign[i] * margin[i] * rate[students.arm[i]]) + 1e-150
            if not 1e-150 < product < 1e150:
                total, product = total + math.log(product), 1.0
    squares = ((state.intercept[0] - beliefs.intercept_mean) / beliefs.intercept) ** 2
    squares += (state.control_slope[t] / beliefs.control_slope) ** 2
    squares += (state.effect_slope[t] / beliefs.effect_slope) ** 2
    for value in state.standardized_outcome_coefficients:
        squares += (value / beliefs.standardized_outcome_coefficients) ** 2
    for value in state.effect_intercept:
        squares += (value / beliefs.effect_intercept) ** 2
    return total + math.log(product) - 0.5 * squares


@kernel
def _trade(
    state: State, students: Students, t: int, mark: float, change: float, margin: np.ndarray
) -> float:
    """Add to a control slope, and return the log Jacobian. The opposite change undoes it.

    Other arms' intercepts stretch about the pass mark with their SD. The covariates' coefficients
    go half of the way that would leave the control arm as it was, since the trait's own arm holds
    them back.
    """
    before, own = variances(state, students)[0], students.logged[t]
    state.control_slope[t] += change
    state.effect_slope[t] -= change
    factor = math.sqrt(variances(state, students)[0] / before)
    rise = np.zeros(state.outcome_sd.size)
    rise[0] = (factor - 1) * (state.intercept[0] - mark)
    state.intercept[0] += rise[0]
    for arm in range(1, rise.size):
        added = -rise[0] if arm == own else (factor - 1) * state.effect_intercept[arm - 1]
        state.effect_intercept[arm - 1] += added
        rise[arm] = rise[0] + added
    coefficients, root = state.standardized_outcome_coefficients, math.sqrt(factor)
    moved, slope = np.zeros(coefficients.size), state.control_slope[t]
    for c in range(moved.size):
        half = state.standardized_trait_coefficients[t, c] / 2
        moved[c] = root * (coefficients[c] + (slope - change) * half) - slope * half
        moved[c], coefficients[c] = moved[c] - coefficients[c], moved[c]
    arms, expected, x = students.arm, state.expected[t], students.covariates
    for i in range(margin.size):
        margin[i] += (rise[arms[i]] + change * expected[i]) * (arms[i] != own)
        for c in range(moved.size):
            margin[i] += x[i, c] * moved[c]
    return (rise.size - 1 + moved.size / 2) * math.log(factor)


@kernel
def trade_slopes(
    state: State,
    students: Students,
    beliefs: Beliefs,
    outcome: np.ndarray,
    mark: tuple[float, float],
    rng: np.random.Generator,
) -> None:
    """Trade each control slope against its effect's slope, with latent outcomes integrated out.

    ``mark`` is the pass mark in the outcome's units, and on the latent scale.
    """
    sign, margin = np.zeros(outcome.size), np.zeros(outcome.size)
    for i in range(outcome.size):
        sign[i] = 1.0 if outcome[i] > mark[0] else -1.0
        margin[i] = state.latent[i] - state.residual[i] - mark[1]
    for t in range(state.trait_sd.size):
        density = _log_density(state, students, beliefs, t, sign, margin)
        for _ in range(_TRIES):
            step = min(beliefs.effect_slope, 1 / state.trait_sd[t]) * _LEAST_STEP ** rng.random()
            change = 2 * step * rng.standard_normal()
            jacobian = _trade(state, students, t, mark[1], change, margin)
            proposed = _log_density(state, students, beliefs, t, sign, margin)
            if proposed - density + jacobian > -rng.standard_exponential():
                density = proposed
            else:
                _trade(state, students, t, mark[1], -change, margin)
    for i in range(outcome.size):
        state.residual[i] = state.latent[i] - margin[i] - mark[1]
