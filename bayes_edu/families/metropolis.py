"""Metropolis moves of one number, whose steps adapt while tuning."""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel

_TARGET_ACCEPTANCE = 0.33
_LONGEST_STEP = 4.0


@kernel
def propose(step: float, rng: np.random.Generator) -> float:
    """Draw a change of about a step either way: short ones waste a likelihood's cost."""
    uniform = rng.random() - 0.5
    return step * (2 * uniform + math.copysign(0.5, uniform))


@kernel
def accepts(
    gain: float, steps: np.ndarray, move: int, rng: np.random.Generator, tuning: bool
) -> bool:
    """Decide on a proposal from its gain in log density."""
    accepted = gain > -rng.standard_exponential()
    if tuning:
        factor = math.exp(0.25 * (accepted - _TARGET_ACCEPTANCE))
        steps[move] = min(steps[move] * factor, _LONGEST_STEP)
    return accepted
