"""Metropolis steps from a Student t about a bounded Newton step.

Normal tails or a full step would strand a student whose answers are all right or all wrong.
"""

import numpy as np

from bayes_edu.kernels.compile import kernel

type Score = tuple[float, float, float]  # a log density, its slope, and minus its curvature

_DEGREES = 8


@kernel
def t_scale(rng: np.random.Generator) -> float:
    """Draw the factor that turns a normal into a t with 8 degrees of freedom."""
    return 2 / np.sqrt(-np.log(rng.random() * rng.random() * rng.random() * rng.random()))


@kernel
def _newton(value: float, gradient: float, curvature: float) -> tuple[float, float]:
    """Return the centre and scale of the proposal from ``value``."""
    scale = 1 / np.sqrt(curvature)
    return value + min(max(gradient / curvature, -1 - scale), 1 + scale), scale


@kernel
def t_ratio(there: float, back: float, scales: float, dimensions: int) -> float:
    """Return the log proposal ratio, given squared distances and forward over backward scale."""
    densities = ((_DEGREES + there) / (_DEGREES + back)) ** (_DEGREES + dimensions)
    return np.log(densities * scales**2) / 2


@kernel
def propose(value: float, score: Score, rng: np.random.Generator) -> float:
    """Draw a proposal, given the log density at ``value`` with its slope and curvature."""
    centre, scale = _newton(value, score[1], score[2])
    return centre + scale * rng.standard_normal() * t_scale(rng)


@kernel
def settle(old: float, before: Score, new: float, after: Score, rng: np.random.Generator) -> float:
    """Return ``new`` if the proposal is accepted, or else ``old``."""
    centre, scale = _newton(old, before[1], before[2])
    back_centre, back_scale = _newton(new, after[1], after[2])
    there, back = (new - centre) / scale, (old - back_centre) / back_scale
    ratio = t_ratio(there**2, back**2, scale / back_scale, 1)
    return new if after[0] - before[0] + ratio > -rng.standard_exponential() else old
