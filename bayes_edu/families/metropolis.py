"""Metropolis moves of one number, whose steps adapt while tuning."""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel

_TARGET_ACCEPTANCE = 0.38
_LONGEST_STEP = 4.0


@kernel
def propose(step: float, rng: np.random.Generator) -> float:
    """Draw a change of 0.2 to 1.8 steps either way: shorter ones waste a likelihood's cost."""
    uniform = rng.random() - 0.5
    return step * (3.2 * uniform + math.copysign(0.2, uniform))


@kernel
def accepts(
    gain: float, steps: np.ndarray, move: int, rng: np.random.Generator, tuning: bool
) -> bool:
    """Decide on a proposal from its gain in log density."""
    accepted = gain > -rng.standard_exponential()
    if tuning:
        factor = math.exp(0.15 * (accepted - _TARGET_ACCEPTANCE))
        steps[move] = min(steps[move] * factor, _LONGEST_STEP)
    return accepted
