"""The effects of schools, classes and other groups, and their SDs.

Given its teachers' effects, a school's own is pinned by the scores. So it is also drawn with the
sum of the two held, which leaves only the priors and the scores of those who changed school.
"""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.interaction.sampler.predictor import block_effects
from bayes_edu.models.interaction.sampler.side import draw_scale
from bayes_edu.models.interaction.sampler.state import Data, State, SweepPriors


@kernel
def update_groups(state: State, data: Data, priors: SweepPriors, rng: np.random.Generator) -> None:
    """For each pair of blocks, draw the outer one's SD with its effects integrated out, then those.

    What an outer level gains, the inner levels that lie wholly within it lose. Keeps
    ``state.residuals[0]`` current.
    """
    blocks, work, residuals = data.blocks, state.sums.level_work, state.residuals[0]
    weights, unit = state.family.weights, state.noise_sd[0] ** -2
    for pair in range(len(blocks.pairs)):
        outer, inner = blocks.pairs[pair, 0], blocks.pairs[pair, 1]
        raw, sd = block_effects(state, data, outer)
        inner_raw, inner_sd = block_effects(state, data, inner)
        level, inner_level, home = blocks.level[outer], blocks.level[inner], blocks.homes[pair]
        precision, shift, zeros = work[0, : raw.size], work[1, : raw.size], work[2, : raw.size]
        for g in range(raw.size):
            precision[g] = shift[g] = zeros[g] = 0.0
        for n in range(residuals.size):
            if home[inner_level[n]] < 0:
                precision[level[n]] += unit * weights[n]
                shift[level[n]] += unit * weights[n] * residuals[n]
        for i in range(inner_raw.size):
            if home[i] >= 0:
                precision[home[i]] += inner_sd[0] ** -2
                shift[home[i]] += inner_raw[i] / inner_sd[0]
        before, change = sd[0], work[3, : raw.size]
        for g in range(raw.size):
            shift[g] += precision[g] * before * raw[g]
        sides = data.teachers if outer else data.students
        reach = priors.group_scale if outer > 1 else sides.scale_sd[0]
        sd[0] = scale = draw_scale(
            priors, False, reach, precision, shift, zeros, before, rng, change
        )
        for g in range(raw.size):
            inflation = 1 + scale**2 * precision[g]
            drawn = scale * shift[g] / inflation + rng.standard_normal() / np.sqrt(inflation)
            change[g], raw[g] = scale * drawn - before * raw[g], drawn
        for i in range(inner_raw.size):
            if home[i] >= 0:
                inner_raw[i] -= change[home[i]] / inner_sd[0]
        for n in range(residuals.size):
            if home[inner_level[n]] < 0:
                residuals[n] -= change[level[n]]
