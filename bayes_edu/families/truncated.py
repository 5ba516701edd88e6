"""Draws of a normal between two bounds."""

import numpy as np

from bayes_edu.kernels.compile import kernel


@kernel
def truncated_normal(low: float, high: float, rng: np.random.Generator) -> float:
    """Draw a standard normal between two bounds, by Robert's (1995) rejection samplers."""
    sign = 1.0
    if low + high < 0:
        low, high, sign = -high, -low, -1.0
    if not low < high:
        return sign * low
    nearest = max(low, 0.0)
    if (high - low) * max(low, 0.6) < 1:
        while True:
            value = low + (high - low) * rng.random()
            if 2 * rng.standard_exponential() >= (value - nearest) * (value + nearest):
                return sign * value
    if low < 0.3:
        while True:
            value = rng.standard_normal()
            value = abs(value) if low >= 0 else value
            if low <= value <= high:
                return sign * value
    rate = (low + np.sqrt(low * low + 4)) / 2
    while True:
        value = low + rng.standard_exponential() / rate
        if value <= high and 2 * rng.standard_exponential() >= (value - rate) ** 2:
            return sign * value
