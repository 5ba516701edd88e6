"""The one driver of prediction. A model supplies the draws for some rows at a time."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_edu.errors import DataError
from bayes_edu.output.tables import Summary, intervals

_VALUES_AT_ONCE = 4_000_000


def row_chunks(rows: int, values_per_row: int) -> list[slice]:
    """Split rows into parts whose draws take a few tens of megabytes."""
    step = max(1, _VALUES_AT_ONCE // max(1, values_per_row))
    return [slice(first, min(first + step, rows)) for first in range(0, rows, step)]


def even_uniforms(count: int, seed: int | Sequence[int]) -> np.ndarray:
    """Return evenly spaced probabilities in a fixed shuffle.

    As noise for ``count`` draws they leave less Monte Carlo error than random values, and a row's
    prediction does not depend on the rows beside it.
    """
    return (np.random.default_rng(seed).permutation(count) + 0.5) / count


def even_normals(count: int, seed: int | Sequence[int]) -> np.ndarray:
    """Return the normal quantiles of ``even_uniforms``."""
    return ndtri(even_uniforms(count, seed))


def level_effects(
    known: np.ndarray, index: np.ndarray, labels: np.ndarray, seed: Sequence[int], sd: Any = 1.0
) -> np.ndarray:
    """Return each row's effect as (draw, row), given those of the fitted levels as (draw, level).

    A row whose ``index`` is -1 is in a new level, which is drawn from a normal population with
    this SD for each draw. A new level's draws depend on its label and the seed alone.
    """
    effects, new = known[:, index].astype(float), np.flatnonzero(index < 0)
    if new.size:
        level, names = pd.factorize(np.asarray(labels)[new].astype(str))
        normals = even_normals(len(known), seed)
        orders = (np.random.default_rng([*seed, zlib.crc32(name.encode())]) for name in names)
        drawn = np.column_stack([order.permutation(normals) for order in orders])
        effects[:, new] = np.reshape(sd, (-1, 1)) * drawn[:, level]
    return effects


def summarize(
    draws_of: Callable[[slice], np.ndarray], rows: int, values_per_row: int, prob: float
) -> pd.DataFrame:
    """Return ``mean``, ``sd``, ``lower`` and ``upper`` of what ``draws_of`` gives for some rows.

    That is (draw, row), or (draw, row, part) for a table with each row's parts in turn.
    """
    parts = (draws_of(chunk) for chunk in row_chunks(rows, values_per_row))
    tables = [intervals(draws.reshape(len(draws), -1), prob) for draws in parts]
    return pd.concat(tables, ignore_index=True)


def predictions(table: pd.DataFrame, noise: bool, what: str = "score") -> pd.DataFrame:
    """Return the table as every ``predict`` does: saying what its intervals are for."""
    if not isinstance(noise, bool | np.bool_):
        raise DataError(f"noise must be True or False; got {noise!r}.")
    subject = f"one new {what}" if noise else f"the expected {what}"
    result = Summary.of(table, [f"Each interval is for {subject}."])
    result.attrs["interval"] = "new" if noise else "expected"
    return result
