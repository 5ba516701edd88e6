"""The factors' slots: their prior, and moving factors between them."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.interaction.sampler.state import Data, Side, SideData, State, SweepPriors


@kernel
def log_scale_prior(priors: SweepPriors, scale: float) -> float:
    """Return the log of a factor's scale's density, less that of a standard normal at 0."""
    distance = (np.log(scale) - priors.factor_mu) / priors.factor_sigma
    return -(distance**2) / 2 - np.log(scale * priors.factor_sigma)


@kernel
def prior_scale(priors: SweepPriors, rng: np.random.Generator) -> float:
    """Draw a factor's scale from its prior."""
    return np.exp(priors.factor_mu + priors.factor_sigma * rng.standard_normal())


@kernel
def refresh_mean(side: Side, data: SideData, term: int) -> None:
    """Recompute a factor's prior means from its weights."""
    mean = side.means[term]
    for v in range(data.mean_sd.size):
        weight, variable = side.weights[term - 1, v], data.variables[v]
        for i in range(mean.size):
            mean[i] = weight * variable[i] + (mean[i] if v else 0.0)


@kernel
def redraw_factor(
    state: State, data: Data, priors: SweepPriors, term: int, rng: np.random.Generator
) -> None:
    """Draw a factor that is out of use from its conditional, which is its prior."""
    state.factor_scale[term - 1] = prior_scale(priors, rng)
    for side, side_data in ((state.students, data.students), (state.teachers, data.teachers)):
        for v in range(side_data.mean_sd.size):
            side.weights[term - 1, v] = side_data.mean_sd[v] * rng.standard_normal()
        refresh_mean(side, side_data, term)
        for i in range(side.raw.shape[1]):
            side.raw[term, i] = side.means[term, i] + rng.standard_normal()


@kernel
def _swap_rows(matrix: np.ndarray, first: int, second: int) -> None:
    for i in range(matrix.shape[1]):
        matrix[first, i], matrix[second, i] = matrix[second, i], matrix[first, i]


@kernel
def swap_with_last(state: State, slot: int) -> None:
    """Exchange a factor with the last one in use."""
    last, scale = state.rank[0] - 1, state.factor_scale
    scale[slot], scale[last] = scale[last], scale[slot]
    for side in (state.students, state.teachers):
        _swap_rows(side.raw, slot + 1, last + 1)
        _swap_rows(side.means, slot + 1, last + 1)
        _swap_rows(side.weights, slot, last)
