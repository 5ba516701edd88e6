"""Multiple imputation of the terms, by data augmentation (Schafer 1997).

The terms are jointly normal, under a prior that shrinks their correlations, and the outcome is
a linear regression on them with heavy-tailed coefficients. A category's indicators are drawn as
numbers: rounding them would bias the coefficients (Horton, Lipsitz and Parzen 2003).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg
from scipy.special import gammaln

from bayes_edu.models.elastic_net.data.gaps import fill_gaps

_LEAST_RIDGE = 1e-3  # as a share of the rows; single precision needs it
_MOST_WARMUP, _MOST_SPACING = 12, 3


def _by_pattern(gaps: np.ndarray) -> np.ndarray:
    """Return the rows that have gaps, those with the same ones together."""
    rows = np.flatnonzero(gaps.any(axis=1))
    packed = np.ascontiguousarray(np.packbits(gaps[rows], axis=1))
    return rows[np.argsort(packed.view(f"V{packed.shape[1]}").ravel(), kind="stable")]


def _moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted mean, and the sums of products about it."""
    mean = (weights / weights.sum()).astype(np.float32) @ values
    root = values - mean
    root *= np.sqrt(weights, dtype=np.float32)[:, None]
    return mean, (root.T @ root).astype(float)


def _ridge(products: np.ndarray, rows: float) -> float:
    """Return the likeliest weight, in rows, of a prior of uncorrelated terms with SD 1."""
    size, spectrum = len(products), np.maximum(np.linalg.eigvalsh(products), 0)
    ridges = np.geomspace(max(1, _LEAST_RIDGE * rows), 10 * (rows + size), 30)[:, None]
    prior = size + 1 + ridges
    fit = gammaln((prior + rows - np.arange(size)) / 2) - gammaln((prior - np.arange(size)) / 2)
    fit += (prior * np.log(ridges) - (prior + rows) * np.log(ridges + spectrum)) / 2
    return float(ridges[fit.sum(axis=1).argmax(), 0])


class _Chain:
    """Standardized values with the outcome last, whose gaps are drawn anew at each step."""

    def __init__(self, terms: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> None:
        self.values = np.zeros((len(terms), terms.shape[1] + 1), np.float32)
        self.values[:, :-1] = terms
        self.gaps, self.weights, self.rng = np.isnan(self.values), weights, rng
        self.values[self.gaps] = 0
        self.rows, self.size = _by_pattern(self.gaps), terms.shape[1]
        self.ridge = _ridge(_moments(self.values[:, :-1], weights)[1], weights.sum())
        self.penalties, self.noise = np.full(self.size, float(self.size)), 0.7

    def _draw_precision(self, products: np.ndarray) -> np.ndarray:
        """Draw the terms' precision from its Wishart conditional, by Bartlett's method."""
        size, rng = self.size, self.rng
        factor = np.tril(rng.standard_normal((size, size)), -1)
        freedom = self.weights.sum() + self.ridge + size - np.arange(size)
        factor[np.diag_indices(size)] = np.sqrt(rng.chisquare(freedom))
        upper = linalg.cholesky(products + self.ridge * np.eye(size), check_finite=False)
        root = linalg.solve_triangular(upper, factor, check_finite=False)
        return root @ root.T

    def _draw_regression(self, products: np.ndarray) -> np.ndarray:
        """Draw the outcome's regression under a Cauchy prior; return its residual's weights."""
        size, rng = self.size, self.rng
        precision = products[:-1, :-1] / self.noise + np.diag(self.penalties)
        precision[np.diag_indices(size)] *= 1 + 1e-5  # outweighs the rounding of the products
        lower = linalg.cholesky(precision, lower=True, check_finite=False)
        shift = linalg.solve_triangular(lower, products[-1, :-1] / self.noise, lower=True)
        slopes = linalg.solve_triangular(lower.T, shift + rng.standard_normal(size))
        self.penalties = rng.standard_exponential(size) * 2 / (0.0625 / size + slopes**2)
        residual = np.append(-slopes, 1.0)
        squares = max(residual @ products @ residual, _LEAST_RIDGE * self.weights.sum())
        self.noise = (squares + 0.5) / rng.chisquare(self.weights.sum() + 1)
        return residual / np.sqrt(self.noise)

    def step(self, outcome: np.ndarray) -> None:
        """Draw the parameters given the values, and then the gaps given the parameters."""
        self.values[:, -1] = (outcome - outcome.mean()) / (outcome.std() or 1)
        mean, products = _moments(self.values, self.weights)
        residual = self._draw_regression(products)
        precision = np.outer(residual, residual)
        precision[:-1, :-1] += self._draw_precision(products[:-1, :-1])
        normals = self.rng.standard_normal(int(self.gaps.sum()))
        self.values -= mean
        unused = np.zeros(self.size + 1), np.empty(len(outcome))
        fill_gaps(self.values, self.gaps, self.rows, precision.astype(np.float32), normals, *unused)
        self.values += mean


def impute(
    terms: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray,
    levels: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Yield the terms with their gaps drawn, once for each column of ``outcomes``.

    The terms have SD 1, and NaN for a gap. ``levels`` holds each row's school, class and so on,
    the coarsest first. A term that is constant within one, as a teacher's answer is, gets one
    draw for all its rows.
    """
    outcome, others = outcomes.mean(axis=1), np.zeros(len(terms), np.float32)
    if levels:  # the other students' outcomes stand in for the group's intercept
        outcome, cell = outcome - outcome.mean(), levels[-1]
        others[:] = (np.bincount(cell, outcome)[cell] - outcome) / np.bincount(cell)[cell]
    rows = _Chain(np.column_stack([terms, others / (others.std() or 1)]), weights, rng)
    gaps, stages = np.isnan(terms), []
    for level in levels:
        first = np.unique(level, return_index=True)[1]
        same = (terms == terms[first][level]) | (gaps & gaps[first][level])
        places = np.flatnonzero(same.all(axis=0))
        if (left := rows.gaps[first][:, places]).any():
            chain = _Chain(
                np.where(left, np.nan, rows.values[first][:, places]), np.ones(len(first)), rng
            )
            stages.append((chain, level, np.ix_(first, places), places))
            rows.gaps[:, places] = False
    rows.rows = _by_pattern(rows.gaps)
    # A chain forgets at about the rate of the largest share that is missing.
    memory = -1 / np.log(gaps.mean(axis=0).max())
    warmup, spacing = (
        min(int(4 + 3 * memory), _MOST_WARMUP),
        min(int(1 + 2 * memory), _MOST_SPACING),
    )
    for place, outcome in enumerate(outcomes.T):
        for _ in range(spacing if place else warmup):
            for chain, level, block, places in stages:
                chain.values[:, :-1] = rows.values[block]
                chain.step(np.bincount(level, outcome) / np.bincount(level))
                rows.values[:, places] = chain.values[level, :-1]
            if rows.rows.size:
                rows.step(outcome)
        yield rows.values[:, :-2]


@dataclass(frozen=True)
class Population:
    """The terms' mean and covariance, from which new rows are imputed without their outcome."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, terms: np.ndarray, sd: np.ndarray, weights: np.ndarray) -> Self:
        """Estimate them from complete terms, whose SDs are about ``sd``."""
        mean, products = _moments((terms / sd).astype(np.float32), weights)
        ridge = _ridge(products, weights.sum())
        correlation = (products + ridge * np.eye(len(sd))) / (weights.sum() + ridge)
        return cls(mean * sd, correlation * np.outer(sd, sd))

    def fill(
        self, terms: np.ndarray, used: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give each gap in the ``used`` terms its expected value.

        Also return the SD that each row's gaps leave in ``terms @ slopes``.
        """
        gaps, mean = np.ascontiguousarray(np.isnan(terms)), self.mean[used]
        values, spread = np.ascontiguousarray(terms - mean, np.float32), np.zeros(len(terms))
        precision = np.linalg.inv(self.covariance[np.ix_(used, used)]).astype(np.float32, order="C")
        normals, direction = np.zeros(gaps.sum()), np.array(slopes, float)
        fill_gaps(values, gaps, _by_pattern(gaps), precision, normals, direction, spread)
        return np.where(gaps, values + mean, terms), spread
