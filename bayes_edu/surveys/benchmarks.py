"""Benchmarks: named levels and cut scores, and who reaches them."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.errors import DataError, listing, unknown


def _is_score(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def read_cuts(cuts: Any) -> dict[str, float]:
    """Return named cut scores, lowest first."""
    cuts = {} if cuts is None else cuts
    if not (isinstance(cuts, Mapping) and all(map(_is_score, cuts.values()))):
        raise DataError(f'cuts takes a dict of scores, such as {{"pass": 500}}; got {cuts!r}.')
    return {str(name): cuts[name] for name in sorted(cuts, key=cuts.__getitem__)}


def find_cut(benchmark: Any, cuts: Mapping[str, float], scores: np.ndarray) -> tuple[str, float]:
    """Return the name and the score of a benchmark that is given as either."""
    names = f", or one of {listing(cuts, 8)}" if cuts else ""
    if isinstance(benchmark, str) and cuts:
        for name, cut in cuts.items():
            if name.casefold() == benchmark.strip().casefold():
                return name, cut
        raise unknown("benchmark", benchmark, cuts)
    if not (_is_score(benchmark) and scores.min() < benchmark <= scores.max()):
        raise DataError(
            f"benchmark must be a score that some students reach and others do not, from "
            f"{scores.min():g} to {scores.max():g}{names}; got {benchmark!r}."
        )
    return f"{benchmark:g}", float(benchmark)


def level_votes(scores: np.ndarray, cuts: Mapping[str, float]) -> np.ndarray:
    """Count each row's plausible values in each level, from that below the lowest cut."""
    levels = np.digitize(scores, list(cuts.values()))
    return (levels[:, :, None] == np.arange(len(cuts) + 1)).sum(axis=1)


def reached(
    scores: np.ndarray, name: str, cut: float, cuts: Mapping[str, float], vote: bool
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return 0/1 outcomes and their labels: one for each plausible value, or one for their vote."""
    stem = name.replace(" ", "_") if name in cuts else f"reaches_{name}"
    text, above = f"Reaches the {name} benchmark", scores >= cut
    if vote and name in cuts:
        above = level_votes(scores, cuts).argmax(axis=1, keepdims=True) > list(cuts).index(name)
    elif vote:
        above = above.mean(axis=1, keepdims=True) > 0.5
    if above.shape[1] == 1:
        labels = {stem: text + " by majority vote" * vote}
    else:
        values = range(1, above.shape[1] + 1)
        labels = {f"{stem}_{value}": f"{text} on plausible value {value}" for value in values}
    return pd.DataFrame(above.astype(np.int64), columns=list(labels)), labels
