"""Rank fits by leave-one-out, on the same outcomes and with the same weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.errors import DataError, listing
from bayes_edu.fit import Fit


def compare(fits: Mapping[str, Fit], var_name: str | None = None) -> pd.DataFrame:
    """Rank fits of the same outcomes by PSIS-LOO, through ``az.compare``.

    If any fit has sampling weights, the predictions of all are scored with those weights.

    Parameters
    ----------
    fits
        Two or more fits by name.
    var_name
        The observed variable to score, for models that have several.
    """
    import arviz as az

    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise DataError('compare takes two or more named fits: {"a": fit_a, "b": fit_b}.')
    fits = {name: fit.plausible_value(0) for name, fit in fits.items()}
    (first_name, first), *others = fits.items()
    variable = first._scored_variable(var_name)
    for name, fit in others:
        ours, theirs = first.model.observed[variable], fit.model.observed.get(variable, [])
        if not np.array_equal(ours, theirs, equal_nan=True):
            raise DataError(
                f"{first_name!r} and {name!r} were fitted to different outcomes or rows, "
                "so their scores cannot be compared."
            )
        if np.any(first.model._discrete(variable) != fit.model._discrete(variable)):
            raise DataError(
                f"Of {first_name!r} and {name!r}, one gives a probability where the other gives a "
                "density, so their scores cannot be compared. Use model.cross_validate()."
            )
    counts = _common_counts(fits, variable)
    return az.compare({name: fit._loo(variable, counts) for name, fit in fits.items()})


def _common_counts(fits: Mapping[str, Fit], variable: str) -> Any:
    """Return what each row counts for in the fits that weight their rows, which must agree."""
    counts = {name: fit._counts(variable) for name, fit in fits.items()}
    weighted = {name: each for name, each in counts.items() if not np.allclose(each, 1)}
    common = next(iter(weighted.values()), 1.0)
    if not all(np.allclose(each, common) for each in weighted.values()):
        raise DataError(
            f"The fits {listing(weighted)} have different weights, and so describe different "
            "populations. Give them the same weights to compare them."
        )
    return common
