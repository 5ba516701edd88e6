"""The model's probabilities by brute force, written without any of the library's code."""

from itertools import product
from math import comb, factorial

import numpy as np
import pandas as pd
from scipy.special import gammaln


def partitions(units):
    """Every partition once, with groups numbered in order of first appearance."""
    return [x for x in product(range(units), repeat=units) if x == canonical(x)]


def canonical(labels):
    seen = {}
    return tuple(seen.setdefault(label, len(seen)) for label in labels)


def log_labels(labels, groups, a):
    """The Dirichlet-multinomial log probability of one label vector."""
    sizes = np.bincount(labels, minlength=groups)
    return (
        gammaln(groups * a)
        - gammaln(len(labels) + groups * a)
        + (gammaln(sizes + a) - gammaln(a)).sum()
    )


def log_answers(matrix, rows, columns, prior):
    """The Dirichlet-multinomial log probability of the answers, given each category's prior."""
    rows, columns, prior, total = np.asarray(rows), np.asarray(columns), np.asarray(prior), 0.0
    for row, column in product(set(rows), set(columns)):
        block = matrix[np.ix_(rows == row, columns == column)]
        after = prior + [(block == category).sum() for category in range(prior.size)]
        total += gammaln(after).sum() - gammaln(after.sum())
        total -= gammaln(prior).sum() - gammaln(prior.sum())
    return total


def flat(matrix):
    return np.ones(max(int(np.nanmax(matrix)) + 1, 2))


def icl(matrix, rows, columns, a=4.0):
    matrix, rows, columns = np.asarray(matrix, float), canonical(rows), canonical(columns)
    labels = sum(log_labels(x, max(x) + 1, a) for x in (rows, columns))
    return labels + log_answers(matrix, rows, columns, flat(matrix))


def partition_prior(labels, groups, a, rate):
    """Sum over the numbers of groups and the ways of naming the occupied ones."""
    occupied = max(labels) + 1
    sizes = range(1, len(labels) + 1) if groups is None else [groups]
    return sum(
        rate**k / factorial(k) * comb(k, occupied) * factorial(occupied)
        * np.exp(log_labels(labels, k, a))
        for k in sizes
        if k >= occupied
    )  # fmt: skip


def posterior(matrix, sizes, a=4.0, rate=1.0, prior=None):
    """The probability of each pair of partitions that is possible."""
    sides = [
        {x: p for x in partitions(units) if (p := partition_prior(x, groups, a, rate))}
        for units, groups in zip(matrix.shape, sizes, strict=True)
    ]
    rows = [
        (z, w, p * q * np.exp(log_answers(matrix, z, w, prior or flat(matrix))))
        for (z, p), (w, q) in product(*(side.items() for side in sides))
    ]
    table = pd.DataFrame(rows, columns=["students", "items", "probability"])
    table["probability"] /= table["probability"].sum()
    table["sizes"] = [(max(z) + 1, max(w) + 1) for z, w, _ in rows]
    return table
