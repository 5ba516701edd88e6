"""A sample's design: its weights, clusters and replicates, and the standard errors they give."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_edu.surveys.plausible import rubin
from bayes_edu.surveys.replicates import Replicates


def _rounded(values: np.ndarray) -> np.ndarray:
    """Round, so that the result is the same in any units and any order of summation."""
    return values.astype(np.float32).astype(float)


def _kish(weights: np.ndarray) -> float:
    return round(float(np.mean(weights**2) / np.mean(weights) ** 2), 6)


def _positions(labels: Any) -> np.ndarray:
    return pd.factorize(labels, sort=True)[0]


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """How a table's rows were sampled. Fits, checks and estimates take their errors from it.

    Attributes
    ----------
    raw
        Each row's weight in the user's units, or None if every student counts equally.
    student, cluster
        Each row's student and independently sampled unit, as positions.
    replicates, shifts
        The survey's replicates, if any, and (replicate, row) their factors on the weights, less 1.
    """

    raw: np.ndarray | None
    student: np.ndarray
    cluster: np.ndarray
    replicates: Replicates | None = None
    shifts: sparse.csc_array | None = None

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        weights: Any = None,
        cluster: Any = None,
        student: Any = None,
        replicates: Any = None,
    ) -> Self:
        """Return the design that these validated columns hold. Each is optional."""
        students = np.arange(len(frame)) if student is None else _positions(frame[student])
        replicates = Replicates.parse(replicates)
        return cls(
            None if weights is None else frame[weights].to_numpy(float),
            students,
            students if cluster is None else _positions(frame[cluster]),
            replicates,
            None if replicates is None else replicates.shifts(frame),
        )

    def subset(self, keep: np.ndarray) -> Self:
        """Return the design of some rows. Their replicates stay those of the whole sample."""
        return type(self)(
            None if self.raw is None else self.raw[keep],
            _positions(self.student[keep]),
            _positions(self.cluster[keep]),
            self.replicates,
            None if self.shifts is None else self.shifts[:, keep],
        )

    @cached_property
    def weights(self) -> np.ndarray:
        """Row weights that sum to the number of students, whose rows count once together."""
        rows = np.bincount(self.student)
        weights = 1 / rows[self.student] if self.raw is None else self.raw / self.raw.max()
        return _rounded(weights * rows.size / weights.sum())

    @cached_property
    def kish(self) -> float:
        """Kish's design effect of the students' unequal weights; 1 if they are equal."""
        return _kish(np.bincount(self.student, self.weights))

    @property
    def likelihood(self) -> np.ndarray:
        """Each row's power in a likelihood. They sum to the effective number of students."""
        return self.weights / self.kish

    @property
    def equal(self) -> bool:
        """Whether every row counts exactly once."""
        return bool((self.weights == 1).all())

    @property
    def replicated(self) -> bool:
        """Whether errors come from the survey's replicates, and not from clusters alone."""
        return self.replicates is not None

    def deviations(self, scores: np.ndarray) -> np.ndarray:
        """Return D, of shape (replicate, k), where D'D is the covariance of ``weights @ scores``.

        Its rows are the replicated totals less the full one, times the root of the multiplier.
        Without replicates they are the clusters' centred totals.
        """
        if self.replicates is not None and self.shifts is not None:
            return self.replicates.scale**0.5 * ((self.shifts * self.weights) @ scores)
        rows = np.arange(len(self.cluster))
        totals = sparse.csr_array((self.weights, (self.cluster, rows))) @ scores
        count = len(totals)
        return (totals - totals.mean(axis=0)) * (
            np.sqrt(count / (count - 1)) if count > 1 else np.nan
        )

    def mean(self, values: np.ndarray, within: np.ndarray | None = None) -> tuple[float, float]:
        """Return the weighted mean of (row,) or (row, plausible value), and its standard error.

        ``within`` marks a domain, or is a factor on each row's weight. The error is NaN for a
        domain that lies in one cluster, or that a replicate leaves empty.
        """
        share = np.ones(len(self.student)) if within is None else np.asarray(within, float)
        inside = np.flatnonzero(share)
        if not inside.size:
            return np.nan, np.nan
        weights = self.weights[inside] * share[inside]
        weights /= weights.sum()
        values = np.asarray(values, float).reshape(len(share), -1)[inside]
        means = weights @ values
        variances = self._variances(inside, weights, values - means)
        estimate, variance = rubin(means, variances)
        return float(estimate), float(np.sqrt(variance))

    def _variances(self, rows: np.ndarray, shares: np.ndarray, centred: np.ndarray) -> np.ndarray:
        """Return the sampling variance of each column's mean over some rows."""
        terms, clusters = shares[:, None] * centred, self.cluster[rows]
        if (clusters == clusters[0]).all():
            return np.array([np.nan])
        if self.replicates is None or self.shifts is None:
            # Clusters with nobody in the domain were sampled too, and count.
            count = self.cluster.max() + 1
            squares = [np.sum(np.bincount(clusters, column) ** 2) for column in terms.T]
            return np.array(squares) * count / (count - 1)
        shifts = self.shifts[:, rows]
        sizes = 1 + shifts @ shares
        if (sizes <= 1e-6).any():
            return np.array([np.nan])
        variances = self.replicates.scale * ((shifts @ terms / sizes[:, None]) ** 2).sum(axis=0)
        return variances[:1] if self.replicates.first_value else variances
