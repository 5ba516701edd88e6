"""Steer the coefficients along with a move of the outermost groups' SD.

Terms that describe schools compete with the schools' intercepts, so given those terms the SD can
barely move. Each of their combinations keeps its z-score under a normal approximation instead.
"""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import dot
from bayes_edu.models.elastic_net.sampler.records import Steering


@kernel
def _mean_and_precision(steering: Steering, k: int, sd: float) -> tuple[float, float]:
    gain = (steering.sd**2 + steering.noise) / (sd**2 + steering.noise) - 1
    precision = 1 / steering.variances[k] + gain
    return steering.centres[k] + gain * steering.residuals[k] / precision, precision


@kernel
def steer(
    steering: Steering, before: np.ndarray, old_sd: float, sd: float, position: np.ndarray
) -> float:
    """Set the position that follows ``before`` to a new SD, and return the log of the Jacobian."""
    total = 0.0
    for j in range(position.size):
        position[j] = before[j]
    for k in range(steering.variances.size if sd != old_sd else 0):
        value, direction = dot(steering.read[k], before), steering.write[k]
        old_mean, old_precision = _mean_and_precision(steering, k, old_sd)
        mean, precision = _mean_and_precision(steering, k, sd)
        stretch = math.sqrt(old_precision / precision)
        change = mean + (value - old_mean) * stretch - value
        for j in range(position.size):
            position[j] += change * direction[j]
        total += math.log(stretch)
    return total
