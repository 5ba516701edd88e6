"""The elastic-net density and its scale, as kernels.

With ``q = penalty (mixing |b| + (1 - mixing) b^2 / 2)``, the density is proportional to
``(1 + tails q)^(-1 - 1 / tails)``, which is ``exp(-q)`` when ``tails`` is 0.
"""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel

# The trapezoid rule for an integral over q from 0 to infinity, in t where q = exp(8 sinh t).
_T = np.linspace(-2.3, 2.3, 75)
NODES = np.exp(8 * np.sinh(_T))
MASSES = NODES * 8 * np.cosh(_T) * (_T[1] - _T[0])


@kernel
def log_constant(penalty: float, mixing: float, tails: float) -> float:
    """Return the log of the density's integral."""
    lasso, ridge = penalty * mixing, penalty * (1 - mixing) / 2
    if tails > 0:
        total = 0.0
        for k in range(NODES.size):
            height = math.exp(-(1 + 1 / tails) * math.log1p(tails * NODES[k]))
            total += MASSES[k] * height / math.sqrt(lasso**2 + 4 * ridge * NODES[k])
        return math.log(2 * total)
    if lasso**2 > 2500 * ridge:  # erfc would underflow; this is its asymptotic series
        small = 2 * ridge / lasso**2
        return math.log(2 / lasso * (1 - small * (1 - 3 * small * (1 - 5 * small))))
    x = lasso / (2 * math.sqrt(ridge))
    return math.log(math.pi / ridge) / 2 + x * x + math.log(math.erfc(x))


@kernel
def log_density(values: np.ndarray, penalty: float, mixing: float, tails: float) -> float:
    """Return the joint log density of independent values."""
    lasso, ridge, total = penalty * mixing, penalty * (1 - mixing) / 2, 0.0
    if tails > 0:
        for j in range(values.size):
            total += math.log1p(tails * (lasso * abs(values[j]) + ridge * values[j] ** 2))
        total *= 1 + 1 / tails
    else:
        for j in range(values.size):
            total += lasso * abs(values[j]) + ridge * values[j] ** 2
    return -total - values.size * log_constant(penalty, mixing, tails)


@kernel
def draw_precision(
    value: float, penalty: float, mixing: float, tails: float, rng: np.random.Generator
) -> float:
    """Draw the precision of the normal that a value came from, the density being a mixture.

    Heavy tails are a gamma factor on the penalty. Given that, exp(-a |b|) mixes normals whose
    precision given b is inverse Gaussian, with mean a / |b| and shape a^2.
    """
    if tails > 0:
        q = penalty * (mixing * abs(value) + (1 - mixing) * value**2 / 2)
        penalty *= rng.standard_gamma(1 + 1 / tails) * tails / (1 + tails * q)
    lasso, precision = penalty * mixing, penalty * (1 - mixing)
    if lasso > 0:
        # Michael, Schucany and Haas (1976), in a form that is accurate for tiny coefficients.
        size = max(lasso * abs(value), 1e-30)
        half = rng.standard_normal() ** 2 / (2 * size)
        root = 1 + half + math.sqrt(half * (2 + half))
        precision += lasso**2 / size * (1 / root if rng.random() * (1 + root) < root else root)
    return precision


@kernel
def coefficient_sd(penalty: float, mixing: float) -> float:
    """Return about the SD without heavy tails: exactly so for ridge and lasso."""
    lasso = penalty * mixing / math.sqrt(2.0)
    return 2 / (lasso + (lasso**2 + 4 * penalty * (1 - mixing)) ** 0.5)


@kernel
def penalty_for(sd: float, mixing: float) -> float:
    """Return the penalty at which ``coefficient_sd`` is ``sd``."""
    return 1 / (mixing * sd / math.sqrt(2.0) + (1 - mixing) * sd**2)
