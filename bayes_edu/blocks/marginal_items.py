"""Item curves on one ability scale, with each student's ability integrated out by quadrature.

Answers come as ``indicators``, dense or sparse: a row for each student, with a 1 in column
``categories * item + category`` for each answer. Categories run from the worst.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit, logit, softmax

_REACH = 5.0  # of the nodes, in SDs of ability
_STRAY_ANSWERS = 0.05  # added to each category of an item, so that unused ones stay finite
_LARGEST_SLOPE = 10.0
_BENDS = 3  # more would let the scale zigzag through a second dimension
_STIFFNESS = 1.0  # answers at each node that hold a bent curve to the one it started from


@dataclass(frozen=True)
class Curves:
    """The chance of each (item, category, node), at nodes of a standard normal ability."""

    nodes: np.ndarray
    chances: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """The share of the population at each node."""
        return softmax(-(self.nodes**2) / 2)

    def posterior(self, indicators: Any) -> tuple[np.ndarray, float]:
        """Return each student's probability of each node, and the log marginal likelihood."""
        joint = indicators @ np.log(self.chances).reshape(-1, self.nodes.size)
        joint += np.log(self.weights)
        top = joint.max(axis=1, keepdims=True)
        np.exp(joint - top, out=joint)
        total = joint.sum(axis=1, keepdims=True)
        return joint / total, float((top + np.log(total)).sum())

    def counts(self, indicators: Any) -> tuple[np.ndarray, float]:
        """Return the expected answers at each (item, category, node), and that likelihood."""
        posterior, log_likelihood = self.posterior(indicators)
        return (indicators.T @ posterior).reshape(self.chances.shape), log_likelihood


@dataclass(frozen=True)
class Graded(Curves):
    """Samejima's curves: P(category above k) = expit(discrimination x ability + intercepts[k])."""

    discrimination: np.ndarray
    intercepts: np.ndarray


def _between(above: np.ndarray) -> np.ndarray:
    """Turn the chances of passing each threshold into those of the categories."""
    ends = np.ones_like(above[:, :1])
    return np.maximum(-np.diff(above, axis=1, prepend=ends, append=0 * ends), 1e-12)


def _above(counts: np.ndarray) -> np.ndarray:
    """Return the share of the counts beyond each threshold between categories."""
    tails = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    return tails[:, 1:] / tails[:, :1]


def _graded(nodes: np.ndarray, parameters: np.ndarray) -> Graded:
    """Each row holds a slope, the first intercept, and the logs of the drops to the others."""
    steps = np.column_stack([parameters[:, 1], -np.exp(parameters[:, 2:])])
    slopes, intercepts = parameters[:, 0], steps.cumsum(axis=1)
    above = expit(slopes[:, None, None] * nodes + intercepts[..., None])
    return Graded(nodes, _between(above), slopes, intercepts)


def fit_graded(indicators: Any, categories: int, slope_sd: float = 1.0) -> Graded:
    """Fit the graded model, which for two categories is the 2PL, by marginal likelihood.

    No slope is negative. The slopes have a normal prior of SD ``slope_sd`` around their own mean,
    which plays the part of the SD of ability; ``np.inf`` leaves them free.
    """
    totals = np.asarray(indicators.sum(axis=0), float).reshape(-1, categories)
    # A longer test measures more finely, and needs closer nodes.
    length = totals.sum() / indicators.shape[0]
    nodes = np.linspace(-_REACH, _REACH, int(np.clip(9 * np.sqrt(length), 41, 151)))
    stray = _STRAY_ANSWERS * softmax(-(nodes**2) / 2)
    intercepts = logit(_above(totals + _STRAY_ANSWERS))
    start = np.column_stack([np.ones(len(totals)), intercepts[:, 0], np.log(-np.diff(intercepts))])
    # Each parameter is measured in rough standard errors.
    units = 2 / np.sqrt(1 + totals.sum(axis=1, keepdims=True))

    def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = units * scaled.reshape(start.shape)
        curves = _graded(nodes, parameters)
        counts, value = curves.counts(indicators)
        spread = (curves.discrimination - curves.discrimination.mean()) / slope_sd
        value += (stray * np.log(curves.chances)).sum() - spread @ spread / 2
        above = _above(curves.chances)
        pull = np.diff((counts + stray) / curves.chances, axis=1) * above * (1 - above)
        by_step = pull.sum(axis=2)[:, ::-1].cumsum(axis=1)[:, ::-1]
        by_step[:, 1:] *= -np.exp(parameters[:, 2:])
        by_slope = pull.sum(axis=1) @ nodes - spread / slope_sd
        return -value, -(units * np.column_stack([by_slope, by_step])).ravel()

    bounds = np.array([(0, _LARGEST_SLOPE), (-40, 40), *[(-15, 3)] * (categories - 2)])
    best = minimize(
        loss,
        (start / units).ravel(),
        method="L-BFGS-B",
        jac=True,
        bounds=(bounds / units[..., None]).reshape(-1, 2),
        options={"gtol": 0.01, "ftol": 1e-9, "maxiter": 200},
    )
    return _graded(nodes, units * best.x.reshape(start.shape))


def bent(start: Curves, indicators: Any) -> Curves:
    """Bend the curves towards any shape that rises, by a few steps of EM with isotonic regression.

    That takes in guessing, slips, and abilities that are skewed or fall into levels.
    """
    curves = start
    for _ in range(_BENDS):
        counts = curves.counts(indicators)[0] + _STIFFNESS * start.chances
        above, weights = _above(counts), counts.sum(axis=1)
        for item, threshold in np.argwhere((np.diff(above) < 0).any(axis=2)):
            curve = above[item, threshold]
            curve[:] = isotonic_regression(curve, weights=weights[item]).x
        curves = Curves(start.nodes, _between(above))
    return curves
