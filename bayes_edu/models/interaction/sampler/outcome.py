"""The family's update, which turns the scores into a weighted normal response."""

import numpy as np

from bayes_edu.families.records import Rescaling
from bayes_edu.families.update import update
from bayes_edu.kernels.compile import kernel
from bayes_edu.models.interaction.sampler.predictor import fill_means
from bayes_edu.models.interaction.sampler.state import Data, State, SweepPriors


@kernel
def update_outcome(
    state: State, data: Data, priors: SweepPriors, rng: np.random.Generator, tuning: bool
) -> None:
    """Draw the working scores and their precisions, and follow the family's rescaling.

    Leaves the new residuals in ``state.residuals[0]``.
    """
    means, family = state.residuals[0], state.family
    fill_means(state, data, means)
    rescaling = _rescaling(state, data, priors)
    shift, stretch, noise = update(
        family, data.family, means, state.noise_sd, rescaling, rng, tuning
    )
    state.noise_sd[0] *= noise
    for values in (
        state.fixed,
        state.students.scale,
        state.teachers.scale,
        state.group_scale,
        state.factor_scale[: state.rank[0]],
        state.offsets,
        state.grown,
    ):
        for k in range(values.size):
            values[k] *= stretch
    state.fixed[0] += shift
    for n in range(means.size):
        means[n] = family.working[n] - shift - stretch * means[n]


@kernel
def _rescaling(state: State, data: Data, priors: SweepPriors) -> Rescaling:
    """Sum up the priors of all that stretches with the predictor."""
    count, squares, pull = float(state.group_scale.size), 0.0, 0.0
    for values, sds in (
        (state.fixed[1:], priors.fixed_sd[1:]),
        (state.students.scale, data.students.scale_sd),
        (state.teachers.scale, data.teachers.scale_sd),
    ):
        count += values.size
        for k in range(values.size):
            squares += (values[k] / sds[k]) ** 2
    for sd in state.group_scale:
        squares += (sd / priors.group_scale) ** 2
    for k in range(state.rank[0]):
        pull += np.log(state.factor_scale[k]) - priors.factor_mu
    precision = priors.factor_sigma**-2
    return Rescaling(
        state.fixed[0], priors.fixed_mean[0], priors.fixed_sd[0], count, squares,
        pull * precision, state.rank[0] * precision,
        1.0, (state.noise_sd[0] / priors.noise_sd) ** 2,
    )  # fmt: skip
