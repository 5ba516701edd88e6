"""The paper's three point estimates: classical, ridge and sparse CCA."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.checks.cross_validation import assign_folds
from bayes_edu.errors import DataError
from bayes_edu.models.cca.canonical import item_correlations, item_sds, matrix_pairs, structure
from bayes_edu.models.cca.data.forms import Forms
from bayes_edu.output.export import exportable
from bayes_edu.output.tables import Summary, html_table

_RIDGES = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
_BOUNDS = np.linspace(0, 1, 7)  # from one item to no constraint
_MOST_ITERATIONS = 200

type Method = Callable[[np.ndarray, int, Any], np.ndarray]


@dataclass(frozen=True, repr=False)
class ClassicalEstimates:
    """Point estimates from the forms without gaps, adjusted for any covariates and groups.

    Attributes
    ----------
    table
        For each method: the first correlation in the fitted forms, the same in held-out forms, and
        the penalties that cross-validation chose. That choice flatters the held-out figure.
    tests
        Every classical correlation, with Wilks's test that it and all later ones are zero.
    weights, loadings
        The first pair of each method, with one column for each. The variates have variance 1.
    """

    table: pd.DataFrame
    tests: pd.DataFrame
    weights: pd.DataFrame
    loadings: pd.DataFrame

    def __repr__(self) -> str:
        return f"{self.table!r}\n{Summary.of(self.tests, [])!r}"

    def _repr_html_(self) -> str:
        return self.table._repr_html_() + html_table(self.tests)  # type: ignore[operator]


def wilks_tests(correlations: np.ndarray, freedom: int, x_items: int, y_items: int) -> pd.DataFrame:
    """Test each correlation with all later ones by Rao's F, given the residual freedom."""
    from scipy.stats import f

    earlier = np.arange(len(correlations))
    p, q = x_items - earlier, y_items - earlier
    wilks = np.cumprod(np.maximum(1 - correlations[::-1] ** 2, 0))[::-1]
    power = np.sqrt(
        np.where(p * q > 2, (p * q) ** 2 - 4, 1) / np.where(p * q > 2, p**2 + q**2 - 5, 1)
    )
    df2 = (freedom - (x_items + y_items + 1) / 2) * power - p * q / 2 + 1
    with np.errstate(divide="ignore"):
        ratio = (wilks ** (-1 / power) - 1) * df2 / (p * q)
    if freedom < x_items + y_items:  # some correlations are 1 whatever the truth
        ratio = np.full(len(ratio), np.nan)
    columns = {"correlation": correlations, "wilks_lambda": wilks, "F": ratio, "df1": p * q}
    columns |= {"df2": df2, "p_value": f.sf(ratio, p * q, df2)}
    return pd.DataFrame(columns, pd.Index(earlier + 1, name="dimension"))


def ridge_weights(correlation: np.ndarray, split: int, ridges: tuple[float, float]) -> np.ndarray:
    """Return the first pair's weights, with a ridge added to each set's correlations."""
    return matrix_pairs(correlation, split, ridges)[1][0]


def _shrink(values: np.ndarray, bound: float) -> np.ndarray:
    """Return the unit vector nearest to ``values`` whose absolute sum is at most ``bound``."""
    sizes = np.sort(np.abs(values))[::-1]
    if not sizes[0]:
        return values
    threshold = 0.0
    if sizes.sum() > bound * np.linalg.norm(sizes):
        # With k values above it, the threshold solves a quadratic; take the k that is consistent.
        k = np.arange(1, sizes.size + 1)
        mean = sizes.cumsum() / k
        variance = np.maximum((sizes**2).cumsum() / k - mean**2, 0)
        roots = mean - bound * np.sqrt(variance / np.maximum(k - bound**2, 1e-300))
        threshold = roots[np.argmax((k > bound**2) & (roots >= np.append(sizes[1:], 0) - 1e-12))]
    shrunk = np.sign(values) * np.where(
        np.abs(values) > threshold + 1e-12, np.abs(values) - threshold, 0
    )
    if not shrunk.any():  # the largest values are tied
        shrunk = np.sign(values) * (np.arange(values.size) == np.abs(values).argmax())
    return shrunk / np.linalg.norm(shrunk)


def sparse_weights(correlation: np.ndarray, split: int, bounds: tuple[float, float]) -> np.ndarray:
    """Return the penalized matrix decomposition's first pair (Witten, Tibshirani, Hastie 2009)."""
    cross = correlation[:split, split:]
    right = np.linalg.svd(cross, full_matrices=False)[2][0]
    for _ in range(_MOST_ITERATIONS):
        left, previous = _shrink(cross @ right, bounds[0]), right
        right = _shrink(left @ cross, bounds[1])
        if np.abs(right - previous).max() < 1e-6:
            break
    return np.concatenate([left, right])


def unit_variates(weights: np.ndarray, correlation: np.ndarray, split: int) -> np.ndarray:
    """Scale a pair's weights to variates of variance 1, with x's loadings summing above zero."""
    loadings = structure(weights, correlation, split)
    variances = np.add.reduceat(weights * loadings, [0, split])
    sds = np.repeat(np.sqrt(np.maximum(variances, 1e-300)), [split, weights.size - split])
    return weights / sds * (-1 if loadings[:split].sum() < 0 else 1) + 0.0


def _moments(scatter: np.ndarray, forms: int) -> tuple[np.ndarray, np.ndarray]:
    """Return correlations and SDs; an item that does not vary is unrelated to the rest."""
    covariance = scatter / forms + 1e-13 * np.eye(len(scatter))
    return item_correlations(covariance), item_sds(covariance)


def _pair_moments(weights: np.ndarray, scatter: np.ndarray, split: int) -> np.ndarray:
    """Return the sums of squares and products of the two variates."""
    sides = weights * np.array([np.arange(weights.size) < split, np.arange(weights.size) >= split])
    return sides @ scatter @ sides.T


def _correlation(moments: np.ndarray) -> float:
    return float(moments[0, 1] / np.sqrt(max(moments[0, 0] * moments[1, 1], 1e-300)))


def _held_out(method: Method, split: int, folds: Sequence[tuple], penalty: Any) -> float:
    """Return the correlation of the variates over all the held-out forms."""
    total = np.zeros((2, 2))
    for correlation, sds, scatter in folds:
        weights = unit_variates(method(correlation, split, penalty), correlation, split)
        total += _pair_moments(weights / sds, scatter, split)
    return _correlation(total)


def _folds(answers: np.ndarray, terms: np.ndarray, fold: np.ndarray) -> list[tuple]:
    """Return each fold's training moments and held-out scatter, about the training regression."""
    both, count = np.hstack([terms, answers]), terms.shape[1]
    whole, results = both.T @ both, []
    for number in np.unique(fold):
        rows = both[fold == number]
        held = rows.T @ rows
        train = whole - held
        slopes = np.linalg.lstsq(train[:count, :count], train[:count, count:], rcond=1e-10)[0]
        contrast = np.vstack([-slopes, np.eye(answers.shape[1])])
        moments = _moments(contrast.T @ train @ contrast, len(both) - len(rows))
        results.append((*moments, contrast.T @ held @ contrast))
    return results


def classical_estimates(forms: Forms, folds: int, seed: int) -> ClassicalEstimates:
    """Fit and tune the three methods. See ``ProbabilisticCCA.classical``."""
    complete, split = ~forms.missing.any(axis=1), forms.items.split
    answers, terms = forms.items.encode(forms.answers[complete]), forms.terms[complete]
    groups = np.unique(forms.group[complete]).size - 1
    if len(answers) < terms.shape[1] + groups + 3:
        raise DataError(f"The classical methods need forms without gaps; there are {len(answers)}.")
    if forms.groups:
        both = pd.DataFrame(np.hstack([terms[:, 1:], answers]))
        centred = (both - both.groupby(forms.group[complete]).transform("mean")).to_numpy()
        terms[:, 1:], answers = np.hsplit(centred, [terms.shape[1] - 1])
    slopes, _, used, _ = np.linalg.lstsq(terms, answers)
    residuals = answers - terms @ slopes
    correlation = _moments(residuals.T @ residuals, len(answers))[0]
    fold = assign_folds(len(answers), min(folds, len(answers)), np.random.default_rng(seed))
    parts, sizes = _folds(answers, terms, fold), (split, len(forms.items) - split)
    methods: dict[str, tuple[Method, list]] = {
        "classical": (ridge_weights, [(0.0, 0.0)]),
        "ridge": (ridge_weights, list(product(_RIDGES, _RIDGES))),
        "sparse": (sparse_weights, list(product(*(1 + _BOUNDS * (n**0.5 - 1) for n in sizes)))),
    }
    rows, weights = {}, {}
    for name, (method, penalties) in methods.items():
        held_out = list(map(partial(_held_out, method, split, parts), penalties))
        best = penalties[int(np.argmax(held_out))]
        weights[name] = unit_variates(method(correlation, split, best), correlation, split)
        fitted = _correlation(_pair_moments(weights[name], correlation, split))
        rows[name] = (fitted, max(held_out), *best)
    table = pd.DataFrame(rows, ["correlation", "held_out", "x_penalty", "y_penalty"]).T
    notes = [
        f"The classical methods use the {len(answers):,} forms without gaps, of {complete.size:,}."
    ]
    if forms.suspects[0].size:
        notes.append("They take every form with one answer throughout as sincere.")
    loadings = {name: structure(pair, correlation, split) for name, pair in weights.items()}
    freedom = len(answers) - int(used) - groups
    return ClassicalEstimates(
        Summary.of(table, notes),
        exportable(wilks_tests(matrix_pairs(correlation, split)[0], freedom, *sizes)),
        exportable(pd.DataFrame(weights, forms.items.names)),
        exportable(pd.DataFrame(loadings, forms.items.names)),
    )
