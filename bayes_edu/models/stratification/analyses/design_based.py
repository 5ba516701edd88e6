"""The estimates of the average effect that rest on randomization alone."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayes_edu.errors import proportion
from bayes_edu.models.stratification.data.trial import Trial

NAMES = {False: "design_based_effect", True: "adjusted_design_based_effect"}
_ROUNDING = 1e-10


def design_based(trial: Trial, outcome: np.ndarray, prob: float, adjust: bool) -> pd.DataFrame:
    """Compare each treated arm with the control arm, in a row for each."""
    tail = (1 + proportion("prob", prob)) / 2
    rows = [_compare(trial, outcome, arm, adjust) for arm in range(1, len(trial.names))]
    table = pd.DataFrame(rows, pd.Index(trial.names[1:], name="arm"))
    reach = stdtrit(table.pop("degrees"), tail) * table["sd"]
    table.insert(2, "lower", table["mean"] - reach)
    table.insert(3, "upper", table["mean"] + reach)
    return table


def _compare(trial: Trial, outcome: np.ndarray, arm: int, adjust: bool) -> dict[str, float]:
    """Regress the outcomes on treatment and blocks and, to adjust, on covariates in each arm.

    The CR2 standard error is Neyman's for students randomized singly, and the paired one for
    equal pairs. Without blocks the degrees of freedom are Welch's.
    """
    everyone = np.isin(trial.arm, (0, arm))
    units = trial.unit.index if trial.unit else np.arange(trial.arm.size)
    blocks = trial.block.index if trial.block else np.zeros(trial.arm.size, int)
    # A block with one arm compares nothing.
    mixed = np.intersect1d(*(blocks[trial.tested & (trial.arm == z)] for z in (0, arm)))
    rows = everyone & trial.tested & np.isin(blocks, mixed)
    unit, block = (pd.factorize(labels[rows])[0] for labels in (units, blocks))
    counts = {"units": np.unique(unit).size, "all_units": np.unique(units[everyone]).size}
    unknown = {"mean": np.nan, "sd": np.nan, "degrees": np.nan} | counts
    if not rows.any():
        return unknown
    treated, x = trial.arm[rows] == arm, trial.covariates[rows][:, : None if adjust else 0]
    x = x - x.mean(axis=0)
    values = pd.DataFrame(
        np.column_stack([treated, outcome[rows[trial.tested]], x, x * treated[:, None]])
    )
    centred = (values - values.groupby(block).transform("mean")).to_numpy()
    sizes, directions = np.linalg.eigh(centred[:, 2:].T @ centred[:, 2:])
    real = sizes > _ROUNDING * unit.size
    basis = centred[:, 2:] @ (directions[:, real] / np.sqrt(sizes[real]))
    own, level = (centred[:, :2] - basis @ (basis.T @ centred[:, :2])).T
    if own @ own < _ROUNDING * unit.size:
        return unknown
    weights, basis = own / (own @ own), np.column_stack([basis, own / np.sqrt(own @ own)])
    estimate = weights @ level
    parts = _scores(weights, level - estimate * own, basis, unit, block) ** 2
    # A covariate costs a degree of freedom only as far as it varies between units.
    spent = (pd.DataFrame(basis).groupby(unit).sum() ** 2).sum(axis=1) @ (1 / np.bincount(unit))
    degrees = parts.size - mixed.size - max(spent, 1)
    if not trial.block and parts.sum() > 0:
        by_arm = pd.Series(parts).groupby(np.bincount(unit, treated) > 0)
        welch = parts.sum() ** 2 / np.sum(by_arm.sum() ** 2 / (by_arm.size() - 1))
        degrees *= welch / (parts.size - 2)
    error = np.sqrt(parts.sum()) if degrees > 0.5 else np.nan
    return {"mean": estimate, "sd": error, "degrees": degrees} | counts


def _scores(
    weights: np.ndarray,
    residual: np.ndarray,
    basis: np.ndarray,
    unit: np.ndarray,
    block: np.ndarray,
) -> np.ndarray:
    """Return each unit's part of the estimate's error, with its residuals undone of leverage."""
    share = 1 / np.bincount(block)
    if unit.max() + 1 == unit.size:
        leverage = share[block] + np.sum(basis**2, axis=1)
        return weights * residual / np.sqrt(np.maximum(1 - leverage, _ROUNDING))
    scores = np.empty(unit.max() + 1)
    for j, rows in pd.Series(unit).groupby(unit).indices.items():
        met = np.unique(block[rows])
        own = np.column_stack([basis[rows], (block[rows, None] == met) * np.sqrt(share[met])])
        axes, lengths, _ = np.linalg.svd(own, full_matrices=False)
        left = 1 - lengths**2
        gain = (left > _ROUNDING) / np.sqrt(np.maximum(left, _ROUNDING)) - 1
        scores[j] = weights[rows] @ (residual[rows] + axes @ (gain * (residual[rows] @ axes)))
    return scores
