"""Update the residual SDs."""

import numpy as np

from bayes_edu.blocks.scales import draw_part_sd
from bayes_edu.kernels.compile import kernel
from bayes_edu.models.stratification.sampler.state import Beliefs, State, Students, variances


@kernel
def update_residual_sds(
    state: State, students: Students, beliefs: Beliefs, rng: np.random.Generator
) -> None:
    """Update the SD of each trait and of each arm's outcome, given their residuals."""
    arm, residual, weight, sds = students.arm, state.residual, state.weight, state.outcome_sd
    outcomes = np.zeros((sds.size, 4))
    for i in range(arm.size):
        outcomes[arm[i], 0] += students.tested[i]
        outcomes[arm[i], 1] += weight[i] * residual[i] ** 2
    for t in range(state.trait_sd.size):
        trait, expected, own = state.trait[t], state.expected[t], students.logged[t]
        sets, variance, multiple = (
            outcomes.copy(),
            variances(state, students),
            state.control_slope[t] ** 2,
        )
        for other in range(sds.size):
            base = max(variance[other] - multiple * state.trait_sd[t] ** 2, sds[other] ** 2)
            sets[other, 2], sets[other, 3] = base, multiple
        count = squares = 0.0
        for i in range(arm.size):
            count += arm[i] == own
            squares += (arm[i] == own) * (trait[i] - expected[i]) ** 2
        sets[own, 0], sets[own, 1], sets[own, 2], sets[own, 3] = count, squares, 0.0, 1.0
        state.trait_sd[t] = draw_part_sd(state.trait_sd[t], beliefs.trait_sd, sets, rng)
    variance = variances(state, students)
    for k in range(sds.size):
        outcomes[k, 2], outcomes[k, 3] = max(variance[k] - sds[k] ** 2, 0.0), 1.0
        sds[k] = draw_part_sd(sds[k], beliefs.outcome_sd, outcomes[k : k + 1], rng)
