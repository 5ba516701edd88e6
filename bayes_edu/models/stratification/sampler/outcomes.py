"""Update the outcome's family, and the latent outcomes."""

import numpy as np

from bayes_edu.families.records import FamilyData, FamilyState, Rescaling
from bayes_edu.families.update import update
from bayes_edu.kernels.compile import kernel
from bayes_edu.models.stratification.sampler.state import State, Students, variances

# The control slope is in both the mean and the variance, so the family may rescale neither.
_HELD = Rescaling(*[0.0] * len(Rescaling._fields))


def update_latent_outcomes(
    state: State,
    students: Students,
    family: FamilyState,
    scores: FamilyData,
    rng: np.random.Generator,
    tuning: bool,
) -> None:
    """Update the family given each tested student's mean and SD, and take its latent outcomes."""
    mean, sd = _moments(state, students, family.working.size)
    update(family, scores, mean, sd, _HELD, rng, tuning)
    _take(state, students.tested, mean, family.working, family.weights)


@kernel
def _moments(state: State, students: Students, count: int) -> tuple[np.ndarray, np.ndarray]:
    mean, sd, of_arm, row = np.zeros(count), np.zeros(count), variances(state, students), 0
    for arm in range(of_arm.size):
        of_arm[arm] = np.sqrt(of_arm[arm])
    for i in range(students.arm.size):
        if students.tested[i]:
            mean[row], sd[row] = state.latent[i] - state.residual[i], of_arm[students.arm[i]]
            row += 1
    return mean, sd


@kernel
def _take(
    state: State, tested: np.ndarray, mean: np.ndarray, latent: np.ndarray, weight: np.ndarray
) -> None:
    row = 0
    for i in range(tested.size):
        if tested[i]:
            state.latent[i], state.weight[i] = latent[row], weight[row]
            state.residual[i], row = latent[row] - mean[row], row + 1
