"""Dense linear algebra in place, for matrices too small to repay a LAPACK call."""

import numpy as np

from bayes_edu.kernels.compile import kernel


@kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Return the inner product of two vectors."""
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@kernel
def cholesky(matrix: np.ndarray) -> None:
    """Overwrite the lower triangle with L, where L L' = matrix. The upper one is not touched."""
    for i in range(matrix.shape[0]):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = np.sqrt(rest) if i == j else rest / matrix[j, j]


@kernel
def solve_lower(factor: np.ndarray, vector: np.ndarray) -> None:
    """Overwrite ``vector`` with the x that solves L x = vector."""
    for i in range(vector.size):
        rest = vector[i]
        for k in range(i):
            rest -= factor[i, k] * vector[k]
        vector[i] = rest / factor[i, i]


@kernel
def solve_upper(factor: np.ndarray, vector: np.ndarray) -> None:
    """Overwrite ``vector`` with the x that solves L' x = vector."""
    for i in range(vector.size - 1, -1, -1):
        solved = vector[i] / factor[i, i]
        vector[i] = solved
        for k in range(i):
            vector[k] -= factor[i, k] * solved


@kernel
def draw_gaussian(precision: np.ndarray, shift: np.ndarray, rng: np.random.Generator) -> None:
    """Overwrite ``shift`` with a draw from N(precision^-1 shift, precision^-1).

    Only the lower triangle of ``precision`` is read, and it is overwritten with its factor.
    """
    cholesky(precision)
    solve_lower(precision, shift)
    for i in range(shift.size):
        shift[i] += rng.standard_normal()
    solve_upper(precision, shift)
