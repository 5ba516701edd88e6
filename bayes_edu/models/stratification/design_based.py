"""The estimate of the average effect that rests on randomization alone."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayes_edu.errors import proportion
from bayes_edu.models.stratification.trial import Trial


def design_based(trial: Trial, outcome: np.ndarray, prob: float) -> pd.Series:
    """Regress the units' mean outcomes on treatment and blocks, weighting by size.

    The HC2 standard error is Neyman's for students randomized singly, and the paired one for
    equal pairs. Without blocks the degrees of freedom are Welch's.
    """
    tail, tested = (1 + proportion("prob", prob)) / 2, trial.tested
    keys = {
        "unit": trial.unit.index[tested] if trial.unit else np.arange(outcome.size),
        "block": trial.block.index[tested] if trial.block else 0,
    }
    students = pd.DataFrame(keys | {"arm": trial.arm[tested], "outcome": outcome})
    # A block with one arm compares nothing.
    students = students[students.groupby("block")["arm"].transform("nunique") == 2]
    values = students[["arm", "outcome"]]
    centred = values - values.groupby(students["block"]).transform("mean")
    units = centred.groupby([students["block"], students["unit"]])
    size, (arm, level) = units.size(), units.mean().to_numpy().T
    spread = np.sum(size * arm**2)
    estimate = np.sum(size * arm * level) / spread
    leverage = size / size.groupby("block").transform("sum") + size * arm**2 / spread
    scores = size * arm * (level - estimate * arm) / spread / np.sqrt((1 - leverage).clip(1e-12))
    parts = scores.groupby("unit").sum() ** 2
    degrees = len(parts) - students["block"].nunique() - 1
    if not trial.block and parts.sum() > 0:
        by_arm = parts.groupby(arm > 0)
        degrees = parts.sum() ** 2 / np.sum(by_arm.sum() ** 2 / (by_arm.size() - 1))
    error = np.sqrt(parts.sum()) if degrees > 0 else np.nan
    reach = stdtrit(degrees, tail) * error
    bounds = {"lower": estimate - reach, "upper": estimate + reach}
    return pd.Series({"mean": estimate, "sd": error, **bounds}, name="design_based_effect")
