"""Read the columns of a study's table: scores, weights and IDs, and what may be a predictor."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.nesting import Nesting
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, listing
from bayes_edu.surveys.replicates import look_like_weights, numbered_runs

_FEWEST_PLAUSIBLE_VALUES = 5
_NAMED_AS_PLAUSIBLE = re.compile(r"(?<![a-z])pv|pv_?#|plaus|^[ab]s[mrs][a-z]{3}#$", re.IGNORECASE)


def scored_rows(table: Table, scores: Sequence[Any], weights: Any) -> Table:
    """Return the rows that have all scores and a weight above 0, with those as numbers."""
    numbers = {name: table.numbers(name, missing=True).to_numpy() for name in scores}
    keep = ~np.isnan(list(numbers.values())).any(axis=0)
    table.summary.note("Rows dropped", int((~keep).sum()), "they lack a score")
    if weights is not None:
        numbers[weights] = values = (
            table.trusting([weights]).numbers(weights, missing=True).to_numpy()
        )
        table.refuse(weights, keep & ~(values >= 0), "a weight of 0 or more in every row")
        table.summary.note("Rows dropped", (keep & (values == 0)).sum(), "their weight is 0")
        keep &= values > 0
    if not keep.any():
        raise DataError(f"No row of {table.name} has {listing(scores)} and a weight above 0.")
    kept = table.rows(keep)
    kept.frame = with_columns(kept.frame, {name: values[keep] for name, values in numbers.items()})
    return kept


def with_columns(frame: pd.DataFrame, columns: Mapping[Any, Any]) -> pd.DataFrame:
    """Return the table with some columns replaced or added, matching rows by position."""
    new = pd.DataFrame({name: _by_position(x) for name, x in columns.items()}, frame.index)
    joined = pd.concat([frame.drop(columns=list(columns), errors="ignore"), new], axis=1)
    return joined[frame.columns.union(new.columns, sort=False)]


def _by_position(values: Any) -> Any:
    return values.array if isinstance(values, pd.Series) else values


def unique_ids(table: Table, country: Any, units: Sequence[Any]) -> dict[Any, pd.Series]:
    """Return IDs that each name one unit, for columns listed outermost first.

    A class or a student lies in one school, so a label that recurs in another has restarted.
    """
    ids = {} if country is None else {country: table.labels(country)}
    parents = dict.fromkeys(units, country)
    for outer, column in zip([None, *units], units, strict=False):
        ids[column] = Nesting(parents).labels(table, column)
        if outer is not None and (ids[outer].groupby(ids[column]).nunique() > 1).any():
            parents[column] = outer
            ids[column] = Nesting(parents).labels(table, column)
            why = f"its labels restart in each {outer}"
            table.summary.note(f"Levels of {column} within {outer}", ids[column].nunique(), why)
    return ids


def default_predictors(table: Table, taken: Sequence[Any], weights: Any) -> list[Any]:
    """Return the columns without a role, but for replicate weights and other plausible values."""
    taken = [*taken, *table.frame.attrs.get("not_predictors", ())]  # as a study's data lists them
    frame = pd.DataFrame(table.frame)
    free = [name for name in frame if name not in taken]
    for what, found in {
        "replicate weights": look_like_weights(frame, weights),
        "plausible values": _plausible_values(frame, taken),
    }.items():
        left_out = [name for name in found if name in free]
        why = f"{listing(left_out)} look like {what}; name the predictors to overrule this"
        table.summary.caution("Columns kept out of the predictors", len(left_out), why)
        free = [name for name in free if name not in left_out]
    return free


def _plausible_values(frame: pd.DataFrame, taken: Sequence[Any]) -> list[Any]:
    """Return the numbered runs of scores that differ only by chance: alike, and all related.

    A scale's items can look the same, so the run must also hold the outcome or be named as such.
    """
    found = []
    for stem, run in numbered_runs(frame, _FEWEST_PLAUSIBLE_VALUES).items():
        if not (_NAMED_AS_PLAUSIBLE.search(stem) or any(name in taken for name in run)):
            continue
        values = run.dropna()
        if values.nunique().min() <= max(20, min(len(values) // 4, 200)):
            continue
        chance, spread = 4 / np.sqrt(len(values)), values.std()
        links = np.corrcoef(values.to_numpy().T)[np.triu_indices(values.shape[1], 1)]
        gaps = np.ptp(values.mean()) / spread.mean(), np.ptp(spread) / spread.mean(), np.ptp(links)
        if links.min() > 0.5 and max(gaps) < 0.05 + chance:
            found += list(run)
    return found
