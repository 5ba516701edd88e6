"""Overrelaxation of people's z-scores in their conditional distributions.

Each new value mirrors the old one about its conditional mean (Adler 1981). That turns the slow
random walk between the two sides into steady progress.
"""

import numpy as np

from bayes_edu.kernels.compile import kernel

_KEPT = -0.7  # the correlation of a new z-score with the old one
_MIXED = (1 - _KEPT**2) ** 0.5


@kernel
def overrelax(z: np.ndarray, rng: np.random.Generator) -> None:
    """Replace independent standard normal values by others that lean the opposite way."""
    for i in range(z.size):
        z[i] = _KEPT * z[i] + _MIXED * rng.standard_normal()
