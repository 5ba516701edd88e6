"""Items that other items determine: a copy, or a total or mean beside its parts."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, listing

_SPARE_FORMS = 10  # beyond the number of items; with fewer, items determine each other by chance
_EXACT, _NEARLY = 1e-10, 0.02  # unexplained shares of variance
_ROUNDING = 0.0501  # of a mean that was saved with one decimal


def without_redundant(
    raw: pd.DataFrame, sets: Mapping[str, Sequence], checked: set, summary: DataSummary
) -> pd.DataFrame:
    """Drop each item that others of its set determine; refuse one that ties the sets together."""
    for members in (sets["x"], sets["y"], None):
        answers = raw if members is None else raw[list(members)]
        if checked >= set(answers.columns):
            continue
        for name, parts in determined(answers):
            if checked >= {name, *parts}:
                continue
            if members is None and len({item in sets["x"] for item in (name, *parts)}) > 1:
                raise DataError(
                    f"Column {name!r} is a copy, total or mean of {listing(parts, 20)}, so the "
                    f"sets would correlate perfectly whatever students think. Leave {name!r} out."
                )
            why = f"it is a copy, total or mean of {listing(parts, 20)}"
            summary.caution(f"Column {name} dropped", 1, why)
            raw = raw.drop(columns=[name])
    return raw


def determined(answers: pd.DataFrame) -> Iterator[tuple[Any, list[Any]]]:
    """Yield each item that earlier ones determine, with those, judging by the complete forms."""
    names, values = list(answers.columns), answers.to_numpy()
    complete = values[~np.isnan(values).any(axis=1)]
    if len(np.unique(complete[:5000], axis=0)) < len(names) + _SPARE_FORMS:
        copies = {
            names[j]: [names[i]]
            for i, j in combinations(range(len(names)), 2)
            if np.array_equal(values[:, i], values[:, j], equal_nan=True)
            and np.count_nonzero(np.nan_to_num(np.diff(values[:, i]))) >= _SPARE_FORMS
        }
        yield from copies.items()
        return
    covariance = np.atleast_2d(np.cov(complete.T))
    sds = np.sqrt(covariance.diagonal())
    varies = np.flatnonzero(sds > 1e-13 * np.abs(complete).max(axis=0))
    correlation = covariance / np.maximum(np.outer(sds, sds), 1e-300)
    # A total correlates with the rest more than its parts do, and so comes after them.
    centrality = (correlation[:, varies] ** 2).sum(axis=1).round(9)
    basis: list[int] = []
    for item in sorted(varies.tolist(), key=lambda j: centrality[j]):
        slopes = np.linalg.solve(correlation[np.ix_(basis, basis)], correlation[basis, item])
        rest, parts = 1 - slopes @ correlation[basis, item], np.array([], int)
        if rest < _EXACT:
            parts = np.array(basis)[np.abs(slopes) > 1e-4]
        elif rest < _NEARLY:
            weights = slopes / sds[basis]
            likely = np.array(basis)[weights > weights.max() / 2]
            if likely.size > 1:
                error = np.abs(complete[:, likely].mean(axis=1) - complete[:, item]).max()
                parts = likely if error < min(_ROUNDING, sds[item] / 4) else parts
        if parts.size:
            yield names[item], [names[j] for j in sorted(parts)]
        else:
            basis.append(item)
