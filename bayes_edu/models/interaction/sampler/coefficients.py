"""The intercept and coefficients, drawn jointly with each block of effects in turn."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import dot, draw_gaussian
from bayes_edu.models.interaction.sampler.predictor import block_effects
from bayes_edu.models.interaction.sampler.state import Data, State, SweepPriors


@kernel
def sum_covariates(state: State, data: Data) -> None:
    """Fill the weighted sums of the covariates: with one another, and within each level."""
    blocks, sums, weights = data.blocks, state.sums, state.family.weights
    patterns, pattern, size = blocks.patterns, blocks.pattern, state.fixed.size
    for values in (sums.by_pattern, sums.gram.reshape(-1), sums.by_level.reshape(-1)):
        for k in range(values.size):
            values[k] = 0.0
    for n in range(weights.size):
        sums.by_pattern[pattern[n]] += weights[n]
    for p in range(len(patterns)):
        for c in range(size):
            weighted = sums.by_pattern[p] * patterns[p, c]
            for d in range(c + 1):
                sums.gram[c, d] += weighted * patterns[p, d]
    for block in range(len(blocks.level)):
        by_level, level = sums.by_level[blocks.starts[block] :], blocks.level[block]
        for n in range(weights.size):
            for c in range(size):
                by_level[level[n], c] += weights[n] * patterns[pattern[n], c]


@kernel
def update_coefficients(
    state: State, data: Data, priors: SweepPriors, rng: np.random.Generator
) -> None:
    """Draw the normal coefficients with a block's effects integrated out, then those effects.

    Keeps ``state.residuals[0]`` current.
    """
    blocks, work, fixed = data.blocks, state.sums, state.fixed
    patterns, pattern, by_pattern = blocks.patterns, blocks.pattern, work.by_pattern
    residuals, weights, unit = state.residuals[0], state.family.weights, state.noise_sd[0] ** -2
    precision, change, size = work.joint, work.change, fixed.size
    for block in range(len(blocks.level)):
        (raw, sd), level = block_effects(state, data, block), blocks.level[block]
        sums, scale, totals = work.by_level[blocks.starts[block] :], sd[0], work.level_work[0]
        for i in range(raw.size):
            totals[i] = 0.0
        for p in range(by_pattern.size):
            by_pattern[p] = 0.0
        for n in range(residuals.size):
            pull = unit * weights[n] * (residuals[n] + scale * raw[level[n]])
            totals[level[n]] += pull
            by_pattern[pattern[n]] += pull
        for c in range(size):
            for d in range(c + 1):
                precision[c, d] = unit * work.gram[c, d]
            precision[c, c] += 1 / priors.fixed_sd[c] ** 2
            change[c] = (priors.fixed_mean[c] - fixed[c]) / priors.fixed_sd[c] ** 2
        for p in range(by_pattern.size):
            for c in range(size):
                change[c] += by_pattern[p] * patterns[p, c]
        for i in range(raw.size):
            variance = scale**2 / (1 + scale**2 * unit * sums[i, 0])
            for c in range(size):
                share = variance * unit * sums[i, c]
                change[c] -= share * totals[i]
                for d in range(c + 1):
                    precision[c, d] -= share * unit * sums[i, d]
        draw_gaussian(precision, change, rng)
        for c in range(size):
            fixed[c] += change[c]
        for i in range(raw.size):
            inflation = 1 + scale**2 * unit * sums[i, 0]
            pull = scale * (totals[i] - unit * dot(sums[i], change))
            drawn = pull / inflation + rng.standard_normal() / np.sqrt(inflation)
            totals[i], raw[i] = scale * (drawn - raw[i]), drawn
        for p in range(by_pattern.size):
            by_pattern[p] = dot(patterns[p], change)
        for n in range(residuals.size):
            residuals[n] -= by_pattern[pattern[n]] + totals[level[n]]
