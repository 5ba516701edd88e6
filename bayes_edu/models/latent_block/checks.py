"""The statistics of the predictive checks."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_edu.inference.sampler import Values
from bayes_edu.kernels.compile import kernel
from bayes_edu.models.latent_block.data.design import Design
from bayes_edu.models.latent_block.quantities import block_chances

if TYPE_CHECKING:
    from bayes_edu.model import Statistics

WITHIN_GROUPS = "score_spread_within_groups"
_PAIRED_ITEMS = 30
_LEAST_PAIRED = 10  # students who must have answered both items of a pair
_QUANTILES = pd.Index([0.05, 0.25, 0.5, 0.75, 0.95])


class AnswerStatistics:
    """The students' and the items' shares of the marks, and the correlations of some items."""

    def __init__(self, design: Design) -> None:
        self.design, self.items = design, pd.Index(design.items)
        step = -(-len(design.items) // _PAIRED_ITEMS)
        names, self.kept = design.items[::step], np.flatnonzero(design.item % step == 0)
        self.seen = np.zeros((len(design.students), len(names)), np.float32)
        student, item = design.student[self.kept].astype(np.intp), design.item[self.kept] // step
        self.places = student * len(names) + item
        self.seen.ravel()[self.places] = 1
        self.both = (self.seen.T @ self.seen).astype(float)
        self.pairs = np.nonzero(np.triu(self.both >= _LEAST_PAIRED, 1))
        self.labels = pd.Index([f"{names[i]}, {names[j]}" for i, j in np.transpose(self.pairs)])

    def __call__(self, answer: np.ndarray) -> "Statistics":
        """Describe one real or replicated set of answers."""
        design, pairs = self.design, self._pair_correlations(answer)
        scores, rates = design.means(answer)
        scores = scores[design.per_student > 0]
        return {
            "score_sd": scores.std(),
            "score_quantile": pd.Series(np.quantile(scores, _QUANTILES), _QUANTILES),
            "item_rate": pd.Series(rates, self.items),
            "mean_item_correlation": pairs.mean(),
            "item_correlation": pairs,
        }

    def _pair_correlations(self, answer: np.ndarray) -> pd.Series:
        """Correlate evenly spaced items, each pair over the students who answered both."""
        right = np.zeros_like(self.seen)
        right.ravel()[self.places] = self.design.points[answer[self.kept]]
        with np.errstate(divide="ignore", invalid="ignore"):
            rate = right.T @ self.seen / self.both
            spread = np.sqrt(((right**2).T @ self.seen / self.both - rate**2).round(12))
            covariance = right.T @ right / self.both - rate * rate.T
            correlation = np.where(spread * spread.T > 0, covariance / (spread * spread.T), 0)
        return pd.Series(correlation[self.pairs], self.labels)


def of_residuals(design: Design, answer: np.ndarray, draw: Values) -> "Statistics":
    """Set the spread of total scores within groups against that of independent answers.

    The ratio is near 1 if a group's students are alike, and higher if they differ in ability.
    """
    chances = block_chances(draw[design.block_variable], design).take(draw["item_group"], 1)
    means = chances @ design.points
    moments = np.stack([means, chances @ design.points**2 - means**2], axis=-1)
    cells = design.per_student, design.item, answer, design.points
    return {WITHIN_GROUPS: _spread_ratio(*cells, draw["student_group"], moments)}


@kernel
def _spread_ratio(
    per_student: np.ndarray,
    item: np.ndarray,
    answer: np.ndarray,
    points: np.ndarray,
    group: np.ndarray,
    moments: np.ndarray,
) -> float:
    squares, variance, first = 0.0, 0.0, 0
    for student in range(group.size):
        excess = 0.0
        for cell in range(first, first + per_student[student]):
            excess += points[answer[cell]] - moments[group[student], item[cell], 0]
            variance += moments[group[student], item[cell], 1]
        squares, first = squares + excess**2, first + per_student[student]
    return squares / variance


def smooth_scale_sentence(checks: pd.DataFrame) -> str:
    """Say so if the predictive checks find differences in ability within the groups."""
    row = checks.loc[WITHIN_GROUPS]
    if not (row["misfit"] and row["observed"] > row["mean"]):
        return ""
    return (
        f" Total scores vary {row['observed'] / row['mean']:.2f} times as much within groups as "
        "the model allows. Either the groups are bands on a smooth ability scale, whose number "
        "will grow with the cohort, or they hide smaller groups that overlap. "
        "fit.beyond_ability() tells whether one scale is enough."
    )
