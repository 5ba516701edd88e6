"""Slice updates of standard deviations."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.slicing import open_window, shrink

#: On the log scale.
WINDOW = 3.0
# An outcome that a covariate repeats would otherwise drive its SD to zero.
_LEAST_SHARE_OF_PRIOR = 1e-4


@kernel
def half_normal(sd: float, prior: float) -> float:
    """Return the log density of a half-normal SD, less a constant."""
    return -0.5 * (sd / prior) ** 2 if sd > _LEAST_SHARE_OF_PRIOR * prior else -np.inf


@kernel
def _log_sd_density(
    log_sd: float,
    prior: tuple[float, float],
    direct: tuple[float, float],
    mixed: tuple[float, float, float, float],
) -> float:
    sd, (mu, sigma) = np.exp(log_sd), prior
    total = log_sd + half_normal(sd, sigma) if np.isnan(mu) else -0.5 * ((log_sd - mu) / sigma) ** 2
    count, squares, base, multiple = mixed
    variance = base + multiple * sd**2
    total -= 0.5 * (count * np.log(variance) + squares / variance)
    return total - direct[0] * log_sd - 0.5 * direct[1] / sd**2


@kernel
def draw_sd(
    sd: float,
    prior: tuple[float, float],
    direct: tuple[float, float],
    mixed: tuple[float, float, float, float],
    rng: np.random.Generator,
) -> float:
    """Update an SD given two sets of normal residuals.

    ``prior`` is a log-normal's (mu, sigma), or (NaN, sigma) for a half-normal. ``direct`` is the
    count and sum of squares of residuals with variance sd^2. ``mixed`` is the same, then ``base``
    and ``multiple``, for residuals with variance base + multiple sd^2.
    """
    current = np.log(sd)
    height = _log_sd_density(current, prior, direct, mixed) + np.log(rng.random())
    window = open_window(current, WINDOW, -np.inf, np.inf, rng)
    while not (window.closed or _log_sd_density(window.trial, prior, direct, mixed) > height):
        window = shrink(window, rng)
    return np.exp(window.trial)
