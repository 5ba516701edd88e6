"""Plan the sparse factorization of a regression with nested or crossed group effects."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bayes_edu.blocks.regression import Layout
from bayes_edu.errors import DataError

MAX_WORK = 10_000_000  # multiplications in one factorization


def plan(
    included: np.ndarray, kind: np.ndarray, x: np.ndarray, factors: Sequence[np.ndarray]
) -> Layout:
    """Lay out the regression of the ``included`` rows on ``x`` and on coded ``factors``.

    Rows of one ``kind``, counted from 0, may share a precision. The factors with the most levels
    are eliminated first, so nested ones cause no fill.
    """
    sizes = np.array([codes.max() + 1 for codes in factors], int)
    owner = np.repeat(np.arange(sizes.size), sizes)
    order = np.argsort(-sizes[owner], kind="stable")
    place = np.argsort(order)
    effect = np.empty((kind.size, sizes.size), np.int64)
    for k, codes in enumerate(factors):
        effect[:, k] = place[codes + sizes[:k].sum()]
    starts = np.arange(kind.size + 1) * sizes.size
    z = sparse.csr_array((np.ones(effect.size), effect.flatten(), starts), (kind.size, order.size))
    kinds = [np.flatnonzero(included & (kind == which)) for which in range(kind.max() + 1)]
    grams = [z[rows].T @ z[rows] for rows in kinds]
    start, row = _pattern(sparse.triu(sum(grams[1:], grams[0]), 1, "csr"))
    column = np.repeat(np.arange(order.size), np.diff(start))
    zz = [gram.tocsr()[column, row] if row.size else np.empty(0) for gram in grams]
    zx = [z[rows].T @ x[rows] for rows in kinds]
    xx = [x[rows].T @ x[rows] for rows in kinds]
    products = (np.array(part, float, order="C") for part in (zz, zx, xx))
    ordered, (first, second) = np.sort(effect), np.triu_indices(sizes.size)
    keys = ordered[:, first] * order.size + ordered[:, second]
    entry = np.ascontiguousarray(np.searchsorted(column * order.size + row, keys))
    rows = np.flatnonzero(included), np.array(kind, np.int64), np.array(x, float, order="C")
    return Layout(*rows, effect, entry, owner[order], place, start, row, *products)


def _pattern(links: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the pattern of the Cholesky factor, given each effect's links to later ones."""
    bounds = links.indptr
    later = [set(links.indices[bounds[j] : bounds[j + 1]].tolist()) for j in range(bounds.size - 1)]
    start, row, work = [0], [], 0
    for j, linked in enumerate(later):
        below = sorted(linked)
        if below:
            later[below[0]].update(below[1:])
        row += [j, *below]
        start.append(len(row))
        work += len(below) ** 2 // 2
        if work > MAX_WORK:
            raise DataError(
                "The groups and blocks cross in too many ways to fit. Nested groups may be of any "
                "size, but of two that cross freely one must have under about 250 levels. Leave "
                "one out, or merge its levels."
            )
    return np.array(start, np.int64), np.array(row, np.int64)
