"""What each draw records about all the students, so that results need no student's own draws."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.stratification.sampler.state import State, Students, control_means, gains

#: Gauss and Hermite's rule of three points.
_NODES, _WEIGHTS = (-(3**0.5), 0.0, 3**0.5), (1 / 6, 2 / 3, 1 / 6)


@kernel
def describe(ordered: np.ndarray) -> tuple[float, float, float]:
    """Return the mean, SD and interquartile range of sorted values."""
    mean = variance = spread = 0.0
    for value in ordered:
        mean += value / ordered.size
    for value in ordered:
        variance += (value - mean) ** 2 / ordered.size
    for level, sign in ((0.25, -1.0), (0.75, 1.0)):
        place = level * (ordered.size - 1)
        below = int(place)
        spread += sign * (ordered[below] + (place - below) * (ordered[below + 1] - ordered[below]))
    return mean, np.sqrt(variance), spread


@kernel
def bin_latent_means(
    state: State, students: Students, grid: np.ndarray, shares: np.ndarray
) -> None:
    """Write the distribution of the students' mean latent outcomes, were all in each arm in turn.

    Each mean is split between the two nearest points of one even grid, which keeps their average.
    An arm's own trait is spread about each student's expected one.
    """
    arms, count = shares.shape[0], students.arm.size
    control, traits = np.zeros(count), state.expected.copy()
    control_means(state, students, control)
    means, low, high = np.zeros((len(_NODES), arms, count)), np.inf, -np.inf
    for node in range(len(_NODES)):
        for t in range(state.trait_sd.size):
            trait, expected, away = traits[t], state.expected[t], _NODES[node] * state.trait_sd[t]
            for i in range(count):
                trait[i] = expected[i] + away
        for arm in range(arms):
            mean = means[node, arm]
            if arm:
                gains(state, students, arm, traits, mean)
            for i in range(count):
                mean[i] += control[i]
                low, high = min(low, mean[i]), max(high, mean[i])
    step = max(high - low, 1e-300) / (grid.size - 1)
    for k in range(grid.size):
        grid[k] = low + k * step
        for arm in range(arms):
            shares[arm, k] = 0.0
    for node in range(len(_NODES)):
        for arm in range(arms):
            share, weight = shares[arm], _WEIGHTS[node] / count
            for value in means[node, arm]:
                place = (value - low) / step
                below = max(0, min(int(place), grid.size - 2))
                share[below] += weight * (below + 1 - place)
                share[below + 1] += weight * (place - below)
