"""Small models fitted to a large one's predictions, and the forward search among them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit

_RIDGE = 1e-4  # keeps a projection finite when terms are collinear


def with_intercept(terms: np.ndarray) -> np.ndarray:
    """Put a column of ones before the terms."""
    return np.column_stack([np.ones(len(terms)), terms])


def log_loss(log_odds: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the cross-entropy of each prediction with an outcome or a probability."""
    return np.maximum(log_odds, 0) + np.log1p(np.exp(-np.abs(log_odds))) - target * log_odds


def least_squares(terms: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the coefficients that fit a target, or each column of one. The first term is 1."""
    weighted, ridge = terms.T * weights, np.diag(_RIDGE * (np.arange(terms.shape[1]) > 0))
    return np.linalg.solve(weighted @ terms + ridge, weighted @ target)


def project(
    terms: np.ndarray, target: np.ndarray, weights: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Return the coefficients whose probabilities are nearest the target in KL divergence."""

    def loss(coefficients: np.ndarray) -> float:
        ridge = _RIDGE * coefficients @ coefficients / 2
        return weights @ log_loss(terms @ coefficients, target) + ridge

    coefficients, current = start, loss(start)
    for _ in range(50):
        fitted = expit(terms @ coefficients)
        root = terms * np.sqrt(weights * fitted * (1 - fitted))[:, None]
        gradient = (weights * (target - fitted)) @ terms - _RIDGE * coefficients
        step = np.linalg.solve(root.T @ root + _RIDGE * np.eye(start.size), gradient)
        if step @ gradient < 0.01:  # a tenth of a standard error, which this step then removes
            return coefficients + step
        while (lower := loss(coefficients + step)) > current and step @ gradient > 1e-9:
            step /= 2
        coefficients, current = coefficients + step, lower
    return coefficients


def forward_search(
    matrix: np.ndarray,
    sources: list[Any],
    forced: list[Any],
    target: np.ndarray,
    weights: np.ndarray,
    logistic: bool,
) -> Iterator[tuple[Any, np.ndarray, np.ndarray]]:
    """Add predictors one by one, each the one that brings the projection nearest the target.

    Yields the predictor added, the terms in use and their coefficients after the intercept's,
    starting with None for the ``forced`` predictors alone. A predictor's terms enter together.
    Candidates are ranked by a score statistic, so a step costs one projection and not hundreds.
    The target is a probability if ``logistic``, and otherwise a linear predictor.
    """
    names = list(dict.fromkeys(sources))
    places = {name: place for place, name in enumerate(names)}
    source = np.array([places[name] for name in sources], int)
    waiting = np.array([name not in forced for name in names], bool)
    curvature = weights * target * (1 - target) if logistic else weights
    # What is left of each term's weighted sum of squares, beside the terms in use.
    unexplained = np.einsum("i,ij,ij->j", curvature, matrix, matrix)
    floor, basis = 1e-6 * unexplained + 1e-12, np.empty((0, len(matrix)))
    used, name = np.flatnonzero(~waiting[source]), None
    coefficients = np.zeros(0)
    while True:
        terms = with_intercept(matrix[:, used])
        for column in terms.T[coefficients.size :]:
            column = column - (basis @ (curvature * column)) @ basis
            if (size := curvature @ column**2) > 1e-8 * curvature.sum():
                basis = np.vstack([basis, column / np.sqrt(size)])
                unexplained -= ((curvature * basis[-1]) @ matrix) ** 2
        start = np.append(coefficients, np.zeros(terms.shape[1] - coefficients.size))
        if logistic:
            coefficients = project(terms, target, weights, start)
            fitted = expit(terms @ coefficients)
        else:
            fitted = terms @ (coefficients := least_squares(terms, target, weights))
        yield name, used, coefficients
        if not waiting.any():
            return
        scores = (weights * (target - fitted)) @ matrix
        gains = np.bincount(
            source, (unexplained > floor) * scores**2 / np.maximum(unexplained, floor)
        )
        best = np.where(waiting, gains, -1).argmax()
        waiting[best], name = False, names[best]
        used = np.append(used, np.flatnonzero(source == best))
