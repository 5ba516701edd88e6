"""Canonical correlations, weights and loadings of each draw."""

import numpy as np
import xarray as xr

from bayes_edu.inference.draws import pooled

_NEGLIGIBLE = 1e-12  # of the largest eigenvalue: what rounding leaves of an absent dimension

#: The dims and pooled draws of each result.
type Named = dict[str, tuple[tuple[str, ...], np.ndarray]]


def item_sds(covariance: np.ndarray) -> np.ndarray:
    """Return the roots of the diagonals."""
    return np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))


def _root(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]


def link_pairs(draws: xr.Dataset, y_size: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each draw's canonical correlations, and its standardized weights for all items.

    The odds rho^2 / (1 - rho^2) are the eigenvalues of (A Sigma_x A') (B Psi B'), so only matrices
    as small as the rank are decomposed, and an excluded item's weight is exactly zero. So are the
    correlation and weights of a dimension that a draw lacks.
    """
    covariance, x_link, y_link = (pooled(draws[n]) for n in ("covariance", "x_link", "y_link"))
    count, most, split = x_link.shape
    y_white = pooled(draws["y_direction"]) * (y_link != 0) / np.sqrt(y_size)
    correlations, weights = np.zeros((count, most)), np.zeros((count, most, covariance.shape[-1]))
    ranks = x_link.any(axis=2).sum(axis=1)
    limits = np.minimum(x_link.any(axis=1).sum(axis=1), y_link.any(axis=1).sum(axis=1))
    for rank in np.unique(ranks[ranks > 0]):
        rows = np.flatnonzero(ranks == rank)
        a, b, white = (values[rows, :rank] for values in (x_link, y_link, y_white))
        root, y_gram = _root(a @ covariance[rows, :split, :split] @ a.mT), white @ white.mT
        odds, vectors = np.linalg.eigh(root.mT @ y_gram @ root)
        odds, basis = odds[:, ::-1], (root @ vectors[..., ::-1]).mT
        exists = np.arange(rank) < limits[rows, None]
        odds = np.where(exists, np.maximum(odds, _NEGLIGIBLE * odds[:, :1]), 1)[..., None]
        correlations[rows, :rank] = exists * np.sqrt(odds / (1 + odds))[..., 0]
        both = [basis @ y_gram @ a / odds, basis @ b / np.sqrt(odds * (1 + odds))]
        weights[rows, :rank] = exists[..., None] * np.concatenate(both, axis=2)
    return correlations, weights * item_sds(covariance)[:, None]


def item_correlations(covariance: np.ndarray) -> np.ndarray:
    """Return the correlation matrices of covariance matrices."""
    sds = item_sds(covariance)
    return covariance / (sds[..., :, None] * sds[..., None, :])


def matrix_pairs(
    correlation: np.ndarray, split: int, ridges: tuple[float, float] = (0, 0)
) -> tuple[np.ndarray, np.ndarray]:
    """Return the canonical correlations and weights of correlation matrices, with any ridge."""
    roots = []
    for part, ridge in zip((slice(split), slice(split, None)), ridges, strict=True):
        values, vectors = np.linalg.eigh(correlation[..., part, part])
        values = np.where(values + ridge > 1e-10, values + ridge, np.inf)
        roots.append(vectors / np.sqrt(values)[..., None, :])
    whitened = roots[0].mT @ correlation[..., :split, split:] @ roots[1]
    left, values, right = np.linalg.svd(whitened, full_matrices=False)
    return values, np.concatenate([(roots[0] @ left).mT, right @ roots[1].mT], axis=-1)


def structure(weights: np.ndarray, correlation: np.ndarray, split: int) -> np.ndarray:
    """Return each item's correlation with its own set's variate, for unit-variance variates."""
    parts = (slice(split), slice(split, None))
    return np.concatenate([weights[..., p] @ correlation[..., p, p] for p in parts], axis=-1)


def signs(loadings: np.ndarray, split: int) -> np.ndarray:
    """Return the sign that aligns each (draw, dimension) with the main axis of all the draws.

    The axis points where x's loadings sum to more than zero. Both sides of a pair flip together.
    """
    by_dimension = loadings.transpose(1, 0, 2)
    axes = np.linalg.eigh(by_dimension.mT @ by_dimension)[1][..., -1]
    axes *= np.where(axes[:, :split].sum(axis=1) < 0, -1, 1)[:, None]
    return np.where(np.vecdot(loadings, axes) < 0, -1.0, 1.0)[..., None]


def congruence(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Tucker's coefficient: the cosine between loadings, along the last axis."""
    return np.vecdot(first, second) / np.sqrt(np.vecdot(first, first) * np.vecdot(second, second))


def aligned_pairs(draws: xr.Dataset, y_size: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each draw's canonical correlations, weights and loadings, with aligned signs."""
    rho, weights = link_pairs(draws, y_size)
    correlation, split = item_correlations(pooled(draws["covariance"])), draws.sizes["x_item"]
    loadings = structure(weights, correlation, split)
    sign = signs(loadings, split)
    return rho, sign * weights + 0.0, sign * loadings


def describe_pairs(rho: np.ndarray, weights: np.ndarray, loadings: np.ndarray, split: int) -> Named:
    """Return every result that describes a canonical pair."""
    results: Named = {
        "canonical_correlation": (("dimension",), rho),
        "squared_correlation": (("dimension",), rho**2),
        "shared_dimensions": ((), (rho > 0).sum(axis=1)),
    }
    for side, part in (("x", slice(split)), ("y", slice(split, None))):
        dims, own = ("dimension", f"{side}_item"), loadings[..., part]
        results |= {
            f"{side}_weights": (dims, weights[..., part]),
            f"{side}_loadings": (dims, own),
            f"{side}_cross_loadings": (dims, own * rho[..., None]),
            f"{side}_redundancy": (("dimension",), (own**2).mean(axis=2) * rho**2),
        }
    return results
