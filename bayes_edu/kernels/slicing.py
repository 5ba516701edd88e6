"""Slice sampling that shrinks a window of fixed width (Neal 2003).

Numba cannot pass a density to a kernel, so the caller keeps the loop::

    level = log_density(current) - rng.standard_exponential()
    window = open_window(current, width, -np.inf, np.inf, rng)
    while not (window.closed or log_density(window.trial) > level):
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
    closed: bool  # nothing is left to try, and the trial is the current point


@kernel
def open_window(
    current: float, width: float, least: float, most: float, rng: np.random.Generator
) -> Window:
    """Place a window at random about ``current``, and cut it to the density's support."""
    low = current - width * rng.random()
    low, high = max(low, least), min(low + width, most)
    return Window(low, high, current, low + (high - low) * rng.random(), False)


@kernel
def shrink(window: Window, rng: np.random.Generator) -> Window:
    """Shrink to the refused point. The window closes in the end, even if it holds NaN."""
    low, high, current, refused, _ = window
    low, high = (refused, high) if refused < current else (low, refused)
    if _ROUNDING * (abs(current) if current else 1.0) < high - low < np.inf:
        return Window(low, high, current, low + (high - low) * rng.random(), False)
    return Window(low, high, current, current, True)
