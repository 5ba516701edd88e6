"""Small matrix operations for the sweeps."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import cholesky, solve_lower, solve_upper


@kernel
def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return left right. At these sizes a call to BLAS would cost more than the arithmetic."""
    result = np.zeros((left.shape[0], right.shape[1]))
    for i in range(left.shape[0]):
        for k in range(left.shape[1]):
            weight = left[i, k]
            for j in range(right.shape[1]):
                result[i, j] += weight * right[k, j]
    return result


@kernel
def outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return left right'."""
    result = np.empty((left.shape[0], right.shape[0]))
    for i in range(left.shape[0]):
        for j in range(right.shape[0]):
            total = 0.0
            for k in range(left.shape[1]):
                total += left[i, k] * right[j, k]
            result[i, j] = total
    return result


@kernel
def transposed(matrix: np.ndarray) -> np.ndarray:
    """Return the transpose in row order, so that every kernel is compiled for one layout."""
    result = np.empty((matrix.shape[1], matrix.shape[0]))
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            result[j, i] = matrix[i, j]
    return result


@kernel
def block(matrix: np.ndarray, top: int, bottom: int, left: int, right: int) -> np.ndarray:
    """Return a copy of matrix[top:bottom, left:right]."""
    result = np.empty((bottom - top, right - left))
    for i in range(bottom - top):
        for j in range(right - left):
            result[i, j] = matrix[top + i, left + j]
    return result


@kernel
def add(target: np.ndarray, weight: float, source: np.ndarray) -> None:
    """Add weight * source to target."""
    for i in range(target.shape[0]):
        for j in range(target.shape[1]):
            target[i, j] += weight * source[i, j]


@kernel
def assign(target: np.ndarray, source: np.ndarray) -> None:
    """Copy source to the first rows of target."""
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@kernel
def ridged(matrix: np.ndarray, ridge: float) -> np.ndarray:
    """Add ridge * I in place, and return the matrix."""
    for i in range(matrix.shape[0]):
        matrix[i, i] += ridge
    return matrix


@kernel
def masked_factor(matrix: np.ndarray, included: np.ndarray) -> np.ndarray:
    """Return the Cholesky factor of the included block, with the identity elsewhere."""
    factor = np.zeros(matrix.shape)
    for i in range(included.size):
        for j in range(i + 1):
            factor[i, j] = matrix[i, j] if included[i] and included[j] else 1.0 * (i == j)
    cholesky(factor)
    return factor


@kernel
def whitened(rows: np.ndarray, factor: np.ndarray, included: np.ndarray) -> np.ndarray:
    """Return rows L^-T for a masked factor L, with zeros in the excluded columns."""
    result = np.empty(rows.shape)
    for i in range(rows.shape[0]):
        for j in range(included.size):
            result[i, j] = rows[i, j] * included[j]
        solve_lower(factor, result[i])
    return result


@kernel
def log_diagonal(factor: np.ndarray) -> float:
    """Return half the log determinant of L L'."""
    total = 0.0
    for i in range(factor.shape[0]):
        total += np.log(factor[i, i])
    return total


@kernel
def inverse(matrix: np.ndarray) -> np.ndarray:
    """Invert a positive definite matrix."""
    factor, root = matrix.copy(), np.zeros(matrix.shape)
    cholesky(factor)
    for i in range(matrix.shape[0]):
        root[i, i] = 1 / factor[i, i]
        for k in range(i):
            weight = factor[i, k] / factor[i, i]
            for j in range(k + 1):
                root[i, j] -= weight * root[k, j]
    return product(transposed(root), root)


@kernel
def draw_wishart(
    scatter: np.ndarray,
    reduced: np.ndarray,
    included: np.ndarray,
    degrees: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw a precision from Wishart(degrees, scatter^-1), by Bartlett's chain of regressions.

    The included items come first in the chain, and their regressions use ``reduced`` instead.
    """
    size = included.size
    order, count = np.empty(size, np.int64), 0
    for wanted in (1, 0):
        for item in range(size):
            if included[item] == wanted:
                order[count] = item
                count += 1
    factor, reduced_factor = np.empty((size, size)), np.empty((size, size))
    for i in range(size):
        for j in range(i + 1):
            factor[i, j] = scatter[order[i], order[j]]
            reduced_factor[i, j] = reduced[order[i], order[j]] if included[order[i]] else i == j
    cholesky(factor)
    cholesky(reduced_factor)
    root, row = np.zeros((size, size)), np.empty(size)
    for i in range(size):
        for j in range(i):
            row[j] = rng.standard_normal()
        row[i] = np.sqrt(2 * rng.standard_gamma((degrees - size + i + 1) / 2))
        solve_upper(reduced_factor if included[order[i]] else factor, row[: i + 1])
        for j in range(i + 1):
            root[i, order[j]] = row[j]
    return product(transposed(root), root)
