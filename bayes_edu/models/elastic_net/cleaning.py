"""From a user's table or a TIMSS study to the columns that the model uses."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.design import read_predictors
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, column_list, distinct_roles
from bayes_edu.errors import DataError, listing, unknown
from bayes_edu.surveys.study import Study

MAX_TERMS = 5_000
MAX_VALUES = 100_000_000
MAX_GROUPS = 10_000
_ONE_COLUMN = ("group", "weights", "student")


def as_table(data: Any, name: str, summary: DataSummary | None = None) -> Table:
    """Return a study's or a user's rows without their attrs, which pandas copies at every step."""
    frame = Table(data.data if isinstance(data, Study) else data, name).frame.copy(deep=False)
    frame.attrs = {}
    return Table(frame, name, summary)


def resolve_roles(data: Any, table: Table, given: Mapping[str, Any]) -> dict[str, Any]:
    """Name the columns in each role: as given, or else as the study has them."""
    roles: dict[str, Any] = dict.fromkeys(given) | {"outcome": "advanced"}
    if isinstance(data, Study):
        roles |= {"outcome": data.outcomes, "group": data.school, "weights": data.weights}
        roles["student"] = data.student
    roles |= {role: value for role, value in given.items() if value is not ...}
    roles = {role: column_list(role, value) for role, value in roles.items()}
    if not roles["outcome"]:
        raise DataError("Name the outcome column, or one column for each plausible value.")
    for role in _ONE_COLUMN:
        if len(roles[role]) > 1:
            raise DataError(f"{role} takes one column; got {listing(roles[role])}.")
    others = {role: roles[role] for role in ("outcome", *_ONE_COLUMN)}
    if given["predictors"] is None:
        taken = {column for columns in others.values() for column in columns}
        offered = data.predictors if isinstance(data, Study) else sorted(table.frame, key=str)
        roles["predictors"] = column_list("predictors", [c for c in offered if c not in taken])
    if isinstance(data, Study) and given["categorical"] is None:
        roles["categorical"] = [c for c in data.categorical if c in roles["predictors"]]
    for column in roles["unpenalized"]:
        if column not in roles["predictors"]:
            raise unknown("predictor to exempt called", column, roles["predictors"])
    distinct_roles(**others, predictor=roles["predictors"])
    check_size(len(table), len(roles["predictors"]))
    return roles | {role: next(iter(roles[role]), None) for role in _ONE_COLUMN}


def check_size(rows: int, terms: int) -> None:
    """Refuse a design that is too large."""
    if terms > MAX_TERMS or rows * terms > MAX_VALUES:
        raise DataError(
            f"There are {rows:,} rows and {terms:,} predictor terms, and the limits are "
            f"{MAX_TERMS:,} terms and {MAX_VALUES:,} values. Use fewer predictors or categories."
        )


def read_design_columns(table: Table, roles: Mapping[str, Any], positive: Any) -> pd.DataFrame:
    """Return the outcomes, IDs and weights of the rows that count, indexed by their positions."""
    summary, outcomes = table.summary, roles["outcome"]
    frame = pd.DataFrame({c: table.binary(c, positive, missing=True) for c in outcomes})
    keep = frame.notna().all(axis=1)
    summary.note("Rows dropped", (~keep).sum(), "they have no outcome")
    if (column := roles["weights"]) is not None:
        frame[column] = weights = table.numbers(column, missing=True)
        table.refuse(column, keep & ~(weights >= 0), "a weight of 0 or more in every row")
        summary.note("Rows dropped", (keep & (weights == 0)).sum(), "their weight is 0")
        keep &= weights > 0
    if not keep.any():
        raise DataError(f"No row of {table.name} has both an outcome and a weight above 0.")
    frame = frame[keep].astype(dict.fromkeys(outcomes, np.int64))
    ids = [roles[role] for role in ("group", "student") if roles[role] is not None]
    kept = table if keep.all() else table.rows(keep)
    for column in ids:
        frame[column] = kept.labels(column).set_axis(frame.index)
    if (student := roles["student"]) is not None and frame[student].duplicated().any():
        for column in [*outcomes, *ids[:-1]]:
            differs = frame.groupby(student)[column].transform("nunique") > 1
            kept.refuse(column, differs, f"the same value in all rows with the same {student!r}")
    return frame


def clean(table: Table, roles: Mapping[str, Any], positive: Any, missing: str) -> pd.DataFrame:
    """Return the columns in use, for the rows in use, in the user's order."""
    frame, summary = read_design_columns(table, roles, positive), table.summary
    if len(frame) < len(table):
        table = table.rows(np.isin(np.arange(len(table)), frame.index))
    predictors = read_predictors(table, roles["predictors"], roles["categorical"])
    frame = pd.concat([frame.reset_index(drop=True), predictors], axis=1).copy()
    if missing == "drop":
        gaps = predictors.isna()
        incomplete = gaps.loc[:, ~gaps.all()].any(axis=1)
        if roles["student"] is not None:
            incomplete = incomplete.groupby(frame[roles["student"]]).transform("any")
        if incomplete.all():
            raise DataError('Every student lacks some answer, so missing="drop" leaves nobody.')
        summary.note("Rows dropped", incomplete.sum(), "listwise deletion: an answer is missing")
        frame = frame[~incomplete].reset_index(drop=True)
    for column in roles["outcome"]:
        if frame[column].nunique() < 2:
            raise DataError(f"Outcome {column!r} is the same in every row: nothing to explain.")
    return frame


def canonical_order(frame: pd.DataFrame, columns: Sequence[Any]) -> np.ndarray:
    """Return the order that sorts rows by these columns, looking at no more than it must."""
    rank = np.zeros(len(frame), np.int64)
    for column in columns:
        codes = pd.factorize(frame[column], sort=True)[0] + 1
        rank = np.unique(rank * (len(frame) + 1) + codes, return_inverse=True)[1]
        if rank.max() + 1 == len(frame):
            break
    return np.argsort(rank, kind="stable")
