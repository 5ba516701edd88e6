"""Whether students differ in profile, beyond what one ability scale explains.

The rival starts as the 2PL, or the graded model, and its curves then bend a little, still rising.
Given ability, it makes answers independent. So half of the students find the contrast between
items on which the residuals vary most, and the other half give a score test of its variance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_edu.blocks.marginal_items import Curves, bent, fit_graded
from bayes_edu.inference.prediction import row_chunks
from bayes_edu.models.latent_block.data.design import Design, for_products

_MOST_ANSWERS, _FEWEST_STUDENTS = 300_000, 1000  # in the sample that is tested
_SPLITS = 6
_POWER_STEPS = 25
_Z = 1.645
_LEAST_RATIO = 1.15  # a smaller excess, however sure, could not change a placement
_SMALLEST_HALF = 5
_IN_A_BAND, _MOST_BANDS = 25, 40  # answers to an item in each band of total scores, and bands


@dataclass(frozen=True)
class Profiles:
    """What one ability scale leaves unexplained.

    Attributes
    ----------
    ratio, error, z
        The contrast's variance over the scale's own, its standard error, and the test's mean z
        over the halves. NaN if there are too few students.
    total
        Each student's points, with those expected on any items not taken. NaN without answers.
    residual
        Each answer's points, less those that students of about the same total get on that item.
    contrast
        Each item's weight in the first principal component of those residuals.
    """

    ratio: float
    error: float
    z: float
    total: np.ndarray
    residual: np.ndarray
    contrast: np.ndarray

    @property
    def found(self) -> bool:
        """Whether the excess is beyond chance, and large enough to matter."""
        return bool(self.z > _Z and self.ratio > _LEAST_RATIO)


def _sample(design: Design, rng: np.random.Generator) -> tuple[Design, np.ndarray]:
    """Return enough of the students who have answers to fix the curves, and their cells."""
    rows = np.flatnonzero(design.per_student)
    enough = max(_FEWEST_STUDENTS, rows.size * _MOST_ANSWERS // len(design.item))
    return design.of_students(np.sort(rng.permutation(rows)[:enough]))


def expected_in_cells(
    curves: Curves, design: Design, answer: np.ndarray, values: np.ndarray, cells: Design
) -> tuple[np.ndarray, np.ndarray]:
    """Average ``values`` of (item, node) over each student's ability, given these answers.

    Returns the averages in the given cells, and each student's sum over all the items.
    """
    indicators, start = design.indicators(answer), cells.layout.student_start
    in_cells, sums = [], []
    for rows in row_chunks(len(design.students), max(indicators.shape[1], curves.nodes.size)):
        expected = curves.posterior(for_products(indicators[rows]))[0] @ values.T
        own = slice(start[rows.start], start[rows.stop])
        in_cells.append(expected[cells.student[own] - rows.start, cells.item[own]])
        sums.append(expected.sum(axis=1))
    return np.concatenate(in_cells), np.concatenate(sums)


def _contrasts(
    residuals: Any, halves: np.ndarray, slopes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return weights on the items: for each half, its residuals' first principal component.

    They are kept orthogonal to ``slopes``, so that they say nothing of ability itself.
    """
    units = 1 / np.sqrt((residuals**2).sum(axis=0) + 1)[:, None]
    ability = units * slopes[:, None]
    ability /= np.linalg.norm(ability) + 1e-12
    # Taking out each item's own variance leaves what it shares, which a lone item cannot win.
    own = (residuals**2).T @ halves * units**2
    weights = rng.standard_normal(own.shape)
    for _ in range(_POWER_STEPS):
        shared = units * (residuals.T @ (halves * (residuals @ (units * weights)))) - own * weights
        weights = shared + weights / 2
        weights -= ability * (ability.T @ weights)
        weights /= np.linalg.norm(weights, axis=0) + 1e-12
    return units * weights


def _excess(
    indicators: Any, posterior: np.ndarray, deviations: np.ndarray, contrast: np.ndarray
) -> tuple[float, float]:
    """Return the contrast's variance beyond that of independent answers, and its standard error.

    Both are shares of the latter. A student's term is E[(sum w r)^2 - sum (w r)^2] over their
    ability, whose mean is zero on one scale.
    """
    terms = (contrast[:, None, None] * deviations).reshape(indicators.shape[1], -1)
    alone = np.vecdot(posterior, indicators @ terms**2)
    excess = np.vecdot(posterior, (indicators @ terms) ** 2) - alone
    unit = alone.mean() + 1e-12
    return excess.mean() / unit, excess.std(ddof=1) / np.sqrt(excess.size) / unit + 1e-9


def _test(
    sample: Design, indicators: Any, curves: Curves, residual: np.ndarray, rng: np.random.Generator
) -> tuple[float, float, float]:
    """Return the ratio, its error and z, each averaged over the halves of several splits."""
    if (students := len(sample.students)) < 2 * _SMALLEST_HALF:
        return np.nan, np.nan, np.nan
    first = np.column_stack([rng.permutation(students) < students // 2 for _ in range(_SPLITS)])
    halves, means = np.hstack([first, ~first]), sample.points @ curves.chances
    slopes = means @ (curves.weights * curves.nodes) * np.diff(sample.layout.item_start)
    contrasts = _contrasts(for_products(sample.by_student(residual)), halves, slopes, rng)
    posterior, deviations = curves.posterior(indicators)[0], sample.points[:, None] - means[:, None]
    excess, error = np.transpose(
        [
            _excess(indicators[~half], posterior[~half], deviations, weights)
            for half, weights in zip(halves.T, contrasts.T, strict=True)
        ]
    )
    return 1 + excess.mean(), error.mean(), (excess / error).mean()


def _beside_equal_totals(design: Design, answer: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Set each answer against its item's mean in a band of total scores.

    The fitted scale would not do for describing profiles, since it can side with one of them.
    """
    items = len(design.items)
    bands = int(np.clip(answer.size // (_IN_A_BAND * items), 1, _MOST_BANDS))
    band = np.searchsorted(np.nanquantile(total, np.arange(1, bands) / bands), total)
    earned, place = design.points[answer], band[design.student] * items + design.item
    residual = earned - (np.bincount(place, earned) / np.bincount(place).clip(1))[place]
    # What a student has over the rest of their band is no profile.
    lead = np.bincount(design.student, residual, total.size) / design.per_student.clip(1)
    return residual - lead[design.student]


def find_profiles(design: Design, answer: np.ndarray) -> Profiles:
    """Fit one scale and test it. The same answers give the same result."""
    rng, (design, answer) = np.random.default_rng(0), design.scored(answer)
    sample, kept = _sample(design, rng)
    indicators = for_products(sample.indicators(answer[kept]).astype(float))
    curves = bent(fit_graded(indicators, design.categories), indicators)
    means = design.points @ curves.chances
    expected, total = expected_in_cells(curves, design, answer, means, design)
    surprise = design.points[answer] - expected
    total += np.bincount(design.student, surprise, total.size)
    total = np.where(design.per_student, total.round(2).clip(0), np.nan)
    test = _test(sample, indicators, curves, surprise[kept], rng)
    residual = _beside_equal_totals(design, answer, total)
    residuals, everyone = sample.by_student(residual[kept]), np.ones((len(sample.students), 1))
    contrast = _contrasts(residuals, everyone, np.zeros(len(design.items)), rng)[:, 0]
    return Profiles(*test, total, residual, contrast / (np.abs(contrast).max() + 1e-12))
