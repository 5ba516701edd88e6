"""When a statistical test passes: errors scaled by Monte Carlo error, at one false-alarm rate."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

FALSE_ALARM_RATE = 0.001


def z_limit(comparisons: int, rate: float = FALSE_ALARM_RATE) -> float:
    """Return the largest |z| to allow, for this family-wise false-alarm rate (Bonferroni)."""
    return float(-ndtri(rate / (2 * max(comparisons, 1))))


def outliers(z: pd.Series) -> pd.Series:
    """Return the z-scores that fail the criterion. NaN fails."""
    return z[~(np.abs(z) <= z_limit(len(z)))]
