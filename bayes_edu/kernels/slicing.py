"""Slice sampling that shrinks a window of fixed width (Neal 2003).

Numba cannot pass a density to a kernel, so the caller keeps the loop::

    level = log_density(current) - rng.standard_exponential()
    window = open_window(current, width, -np.inf, np.inf, rng)
    while not log_density(window.trial) > level and window.trial != current:
        window = shrink(window, rng)
"""

from typing import NamedTuple

import numpy as np

from bayes_edu.kernels.compile import kernel

_ROUNDING = 1e-13


class Window(NamedTuple):
    """An interval about the current point, and the next point to try."""

    low: float
    high: float
    current: float
    trial: float


@kernel
def open_window(
    current: float, width: float, least: float, most: float, rng: np.random.Generator
) -> Window:
    """Place a window at random about ``current``, and cut it to the density's support."""
    low = current - width * rng.random()
    low, high = max(low, least), min(low + width, most)
    return Window(low, high, current, low + (high - low) * rng.random())


@kernel
def shrink(window: Window, rng: np.random.Generator) -> Window:
    """Shrink to the refused point. Once nothing is left, the trial is the current point."""
    low, high, current, refused = window
    low, high = (refused, high) if refused < current else (low, refused)
    left = high - low > _ROUNDING * (abs(current) if current else 1.0)
    return Window(low, high, current, low + (high - low) * rng.random() if left else current)
