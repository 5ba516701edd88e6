"""K-fold cross-validation by refitting."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.errors import DataError, whole_number
from bayes_edu.inference.settings import resolve_seed


class Validation(Protocol):
    """How one model is split, scored and judged."""

    def split(self, folds: int, rng: np.random.Generator) -> np.ndarray:
        """Return the fold of each unit, usually through ``assign_folds``."""

    def score(self, held_out: np.ndarray, replicate: Replicate) -> pd.DataFrame:
        """Fit without the units in the mask, by ``replicate.fit``, and predict those units."""

    def judge(self, predictions: pd.DataFrame) -> CheckResult:
        """Summarize the rows of all folds, which come with a ``fold`` column."""


def assign_folds(
    units: int, folds: int, rng: np.random.Generator, groups: Any = None, strata: Any = None
) -> np.ndarray:
    """Deal units into folds at random, keeping ``groups`` whole and ``strata`` evenly spread.

    A group's stratum is the mean of its units' strata.
    """
    group = np.arange(units) if groups is None else pd.factorize(np.asarray(groups), sort=True)[0]
    sizes = np.bincount(group)
    if sizes.size < folds:
        kind = "rows" if groups is None else "groups"
        raise DataError(f"{folds} folds need at least as many {kind}; there are {sizes.size}.")
    stratum = np.zeros(sizes.size) if strata is None else np.bincount(group, strata) / sizes
    order = np.lexsort((rng.random(sizes.size), stratum))
    # Each run of neighbours in that order gives one member to every fold.
    dealt = rng.permuted(np.tile(np.arange(folds), (-(-sizes.size // folds), 1)), axis=1)
    fold = np.empty(sizes.size, int)
    fold[order] = dealt.ravel()[: sizes.size]
    return fold[group]


def _score(validation: Validation, fold: np.ndarray, replicate: Replicate) -> pd.DataFrame:
    return validation.score(fold == replicate.index, replicate).assign(fold=replicate.index)


def cross_validate(validation: Validation, folds: int, options: Mapping[str, Any]) -> CheckResult:
    """Score every fold, and let the model judge the result. See ``Model.cross_validate``."""
    rng = np.random.default_rng(resolve_seed(options.get("random_seed")))
    fold = validation.split(whole_number("folds", folds, least=2), rng)
    task = partial(_score, validation, fold)
    done = run_replicates(task, folds, {**options, "random_seed": rng}, "Cross-validation")
    predictions = pd.concat(done.results.values())
    result = validation.judge(predictions)
    details = {"predictions": predictions, **result.details}
    return replace(result, verdict=result.verdict + done.caveat, details=details, **done.counts)
