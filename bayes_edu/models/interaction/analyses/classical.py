"""The classical estimate: matrix completion by soft-impute (Mazumder et al. 2010)."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import lsqr

from bayes_edu.errors import ConvergenceWarning, DataError, warn, whole_number
from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import dot
from bayes_edu.models.interaction.data.gradebook import Gradebook
from bayes_edu.models.interaction.plots import heatmaps
from bayes_edu.output.export import ReturnsResults
from bayes_edu.output.figures import Plot

_SPARE_DIRECTIONS = 4
_TOLERANCE = 1e-5
_LEAST_STEPS, _MOST_STEPS = 30, 5000


class LowRank(NamedTuple):
    """A singular value decomposition. Spare directions have the value 0."""

    left: np.ndarray
    values: np.ndarray
    right: np.ndarray

    @property
    def rank(self) -> int:
        """The number of singular values above 0."""
        return int(np.count_nonzero(self.values))


@kernel
def _entries(left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Any:
    values = np.empty(rows.size)
    for n in range(rows.size):
        values[n] = dot(left[rows[n]], right[columns[n]])
    return values


class Completion:
    """Soft-impute on one set of observed pairs. A pair's repeated scores count as their mean."""

    def __init__(self, book: Gradebook) -> None:
        students, teachers = book.students, book.teachers
        self.shape = (len(students), len(teachers))
        pairs = students.index * len(teachers) + teachers.index
        distinct, self.pair, self._repeats = np.unique(
            pairs, return_inverse=True, return_counts=True
        )
        self.rows, self.columns = np.divmod(distinct, len(teachers))
        self._starts = np.searchsorted(self.rows, np.arange(len(students) + 1))
        blocks = (students, teachers, *book.groups)
        indicators = [sparse.eye_array(len(p), format="csr")[p.index] for p in blocks]
        self._design = sparse.hstack([*indicators, book.covariates], format="csr")

    def main_effects(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return two-way residuals, and the effects of students, teachers, groups and covariates.

        A ridge of one score's weight keeps people with few scores from being fitted exactly.
        """
        centred = scores - scores.mean()
        effects = lsqr(self._design, centred, damp=1.0, atol=1e-10, btol=1e-10)[0]
        return centred - self._design @ effects, effects

    def fitted(self, solution: LowRank) -> np.ndarray:
        """Return the solution's value at each distinct observed pair."""
        left = np.ascontiguousarray(solution.left * solution.values)
        return _entries(left, np.ascontiguousarray(solution.right), self.rows, self.columns)

    def _matrix(self, values: np.ndarray) -> Any:
        return sparse.csr_array((values, self.columns, self._starts), self.shape)

    def solve(
        self,
        scores: np.ndarray,
        penalty: float,
        tolerance: float = _TOLERANCE,
        most: int | None = None,
    ) -> LowRank:
        """Minimize half the squared error plus ``penalty`` times the nuclear norm, up to a rank."""
        return self._descend(scores, penalty, tolerance, most, False)[1]

    def solve_for_rank(self, scores: np.ndarray, rank: int) -> tuple[float, LowRank]:
        """Return the penalty at which one more factor would enter, and its solution."""
        from sklearn.utils.extmath import randomized_svd

        target = np.bincount(self.pair, scores) / self._repeats
        largest = float(randomized_svd(self._matrix(target), 1, random_state=0)[1][0])
        return self._descend(scores, 0.01 * largest, _TOLERANCE, rank, True)

    def _descend(
        self, scores: np.ndarray, least: float, tolerance: float, most: int | None, raise_it: bool
    ) -> tuple[float, LowRank]:
        """Run proximal gradient descent with momentum; return the penalty and the solution.

        With ``raise_it``, each step raises the penalty from ``least`` until ``most`` factors
        are left. A step's SVD is one power iteration from the last step's, on a sparse matrix plus
        a low-rank one, so nothing dense is formed.
        """
        target, rng = np.bincount(self.pair, scores) / self._repeats, np.random.default_rng(0)
        now = LowRank(np.empty((self.shape[0], 0)), np.empty(0), np.empty((self.shape[1], 0)))
        before, streak, penalty = now, 0, least
        fitted = earlier = self.fitted(now)
        for step in range(_MOST_STEPS):
            push = streak / (streak + 3)
            ahead = fitted + push * (fitted - earlier)
            terms = [(now, 1 + push), (before, -push)]
            residual = self._matrix(target - ahead)
            width = min(now.rank + _SPARE_DIRECTIONS, *self.shape)
            fresh = rng.normal(size=(self.shape[1], max(0, width - now.values.size)))
            probe = np.ascontiguousarray(now.left[:, :width])
            image = residual.T @ probe
            for (left, values, right), weight in terms:
                image += right * (weight * values) @ (left.T @ probe)
            basis = np.linalg.qr(np.hstack([image, fresh]))[0]
            projected = residual @ basis
            for (left, values, right), weight in terms:
                projected += left @ ((right * (weight * values)).T @ basis)
            # Only the teachers' side is ever factorized, since it is usually far the shorter.
            turn = np.linalg.eigh(projected.T @ projected)[1][:, ::-1]
            left = projected @ turn
            values = np.sqrt(np.einsum("ik,ik->k", left, left))
            left /= np.where(values > 0, values, 1)
            if raise_it:
                penalty = float(np.max(values[most:], initial=least))
            values = np.maximum(values - penalty, 0)
            values[most or width :] = 0
            before, now = now, LowRank(left, values, basis @ turn)
            earlier, fitted = fitted, self.fitted(now)
            # Momentum restarts when it has carried the solution uphill.
            streak = 0 if (ahead - fitted) @ (fitted - earlier) > 0 and streak > 20 else streak + 1
            allowed = tolerance * np.linalg.norm(now.values)
            if step >= _LEAST_STEPS and _distance(now, before) <= allowed:
                return penalty, now
        warn(f"Soft-impute had not settled after {_MOST_STEPS:,} steps.", ConvergenceWarning)
        return penalty, now


def _distance(first: LowRank, second: LowRank) -> float:
    """Return the Frobenius norm of the difference."""
    overlap = (first.left.T @ second.left) * (first.right.T @ second.right)
    squares = first.values @ first.values + second.values @ second.values
    return float(np.sqrt(max(squares - 2 * first.values @ overlap @ second.values, 0)))


@dataclass(frozen=True, repr=False)
class SoftImpute(ReturnsResults):
    """A point estimate of the interaction, without intervals.

    Attributes
    ----------
    penalty
        The amount taken off each singular value.
    singular_values
        Those above 0.
    student_factors, teacher_factors
        Student factors have mean square 1; the product of the two is the interaction.
    student_effects, teacher_effects
        The main effects that were removed first, the mean score among the teachers'.
    """

    penalty: float
    singular_values: pd.Series
    student_factors: pd.DataFrame
    teacher_factors: pd.DataFrame
    student_effects: pd.Series
    teacher_effects: pd.Series

    def completed(self) -> pd.DataFrame:
        """Return every pair's estimated score at average covariates, students by teachers."""
        product = self.student_factors @ self.teacher_factors.T
        return product.add(self.student_effects, axis=0).add(self.teacher_effects, axis=1)

    def plot(self) -> Plot:
        """Plot the interaction, with students and teachers sorted by each factor in turn."""
        return heatmaps(self.student_factors.to_numpy(), self.teacher_factors.to_numpy(), "score")

    def __repr__(self) -> str:
        values = ", ".join(f"{value:.4g}" for value in self.singular_values) or "none"
        return f"Soft-impute at penalty {self.penalty:.4g}; singular values: {values}"


def soft_impute(
    book: Gradebook, scores: np.ndarray, penalty: float | None, rank: int | None, main_effects: bool
) -> SoftImpute:
    """Estimate the factors. See ``InteractionFactorAnalysis.soft_impute``."""
    problem = Completion(book)
    students, teachers = problem.shape
    effects, level = np.zeros(students + teachers), 0.0
    if main_effects:
        level, (scores, effects) = scores.mean(), problem.main_effects(scores)
    rank = None if rank is None else whole_number("rank", rank)
    if penalty is None:
        penalty, solution = problem.solve_for_rank(scores, rank or 3)
    elif isinstance(penalty, Real) and penalty > 0:
        solution = problem.solve(scores, penalty, most=rank)
    else:
        raise DataError(f"penalty must be a positive number; got {penalty!r}.")
    left, values, right = (part[..., : solution.rank] for part in solution)
    factors = pd.RangeIndex(1, solution.rank + 1, name="factor")
    return SoftImpute(
        penalty,
        pd.Series(values, factors),
        pd.DataFrame(left * np.sqrt(students), book.students.labels, factors),
        pd.DataFrame(right * values / np.sqrt(students), book.teachers.labels, factors),
        pd.Series(effects[:students], book.students.labels),
        pd.Series(level + effects[students : students + teachers], book.teachers.labels),
    )
