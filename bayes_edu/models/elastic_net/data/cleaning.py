"""From a user's table or a study to the columns that the model uses."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.design import copies, level_names, read_predictors
from bayes_edu.data.nesting import Nesting
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, listing
from bayes_edu.families import read_scores
from bayes_edu.models.elastic_net.data.roles import id_columns
from bayes_edu.surveys.replicates import Replicates
from bayes_edu.surveys.study import Study

type OutcomeReader = Callable[[Table, Any], pd.Series]


class _Shared(dict):
    """Attrs that pandas hands on as they are; it would copy them whole for every column read."""

    def __deepcopy__(self, memo: Any) -> "_Shared":
        return self


def as_table(
    data: Any, name: str, summary: DataSummary | None = None, fitted: pd.DataFrame | None = None
) -> Table:
    """Return a study's or a user's rows."""
    table = Table(data.data if isinstance(data, Study) else data, name, summary, fitted)
    attrs, table.frame = table.frame.attrs, bare(table.frame)
    table.frame.attrs = {
        "value_labels": _Shared(attrs.get("value_labels", {})),
        "not_predictors": _Shared.fromkeys(attrs.get("not_predictors", ())),
        "sample": attrs.get("sample"),
    }
    return table


def bare(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a table without its attrs."""
    frame = frame.copy(deep=False)
    frame.attrs = {}
    return frame


def labels_of(table: Table, column: Any, roles: Mapping[str, Any]) -> pd.Series:
    """Return labels that each name one group or student. They may be missing."""
    return Nesting(dict(roles["nested"])).labels(table, column, missing=True)


def has_labels(table: Table, column: Any, roles: Mapping[str, Any]) -> bool:
    """Say whether a table holds a column, and those within which its labels restart."""
    parent = dict(roles["nested"]).get(column)
    present = column in [*table.frame.columns, *table.frame.index.names]
    return column is not None and present and (parent is None or has_labels(table, parent, roles))


def read_outcome(table: Table, column: Any, options: Mapping[str, Any], positive: Any) -> pd.Series:
    """Return an outcome as numbers: 0 and 1 unless the model has a choice of family."""
    if "family" in options:
        return read_scores(table, column)[0]
    return table.binary(column, positive, missing=True)


def read_design_columns(
    table: Table, roles: Mapping[str, Any], read_outcome: OutcomeReader
) -> tuple[pd.DataFrame, Table]:
    """Return the outcomes, IDs and weights of the rows that count, and the table of those rows."""
    summary, outcomes = table.summary, roles["outcome"]
    frame = pd.DataFrame({column: read_outcome(table, column) for column in outcomes})
    keep = frame.notna().all(axis=1)
    summary.note("Rows dropped", (~keep).sum(), "they have no outcome")
    if (column := roles["weights"]) is not None:
        frame[column] = weights = table.numbers(column, missing=True)
        table.refuse(column, keep & ~(weights >= 0), "a weight of 0 or more in every row")
        summary.note("Rows dropped", (keep & (weights == 0)).sum(), "their weight is 0")
        keep &= weights > 0
    if not keep.any():
        raise DataError(f"No row of {table.name} has both an outcome and a weight above 0.")
    frame, table = frame[keep].reset_index(drop=True), table if keep.all() else table.rows(keep)
    for column in dict.fromkeys([*id_columns(roles), *Nesting(dict(roles["nested"])).columns]):
        frame[column] = table.labels(column, missing=column != roles["student"])
    if (student := roles["student"]) is not None and frame[student].duplicated().any():
        rows = frame[outcomes].groupby(labels_of(table, student, roles))
        for column, differs in (rows.transform("nunique") > 1).items():
            table.refuse(column, differs, f"the same value in all rows with the same {student!r}")
    if replicates := Replicates.parse(roles["replicates"]):
        frame = _joined(replicates.read(table), frame)
    return frame, table


def _joined(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Put two tables side by side, taking a column that both hold from the second."""
    return pd.concat([first.loc[:, ~first.columns.isin(second.columns)], second], axis=1).copy()


def clean(table: Table, roles: Mapping[str, Any], read_outcome: OutcomeReader) -> pd.DataFrame:
    """Return the columns in use, for the rows in use, in the user's order."""
    frame, table = read_design_columns(table, roles, read_outcome)
    predictors = read_predictors(table, roles["predictors"], roles["categorical"])
    frame = bare(_joined(frame, predictors))
    if roles["missing"] == "drop":
        gaps = predictors.isna()
        incomplete = gaps.loc[:, ~gaps.all()].any(axis=1)
        if roles["student"] is not None:
            students = labels_of(table, roles["student"], roles)
            incomplete = incomplete.groupby(students).transform("any")
        if incomplete.all():
            raise DataError('Every student lacks some answer, so missing="drop" leaves nobody.')
        why = "listwise deletion: an answer is missing"
        table.summary.note("Rows dropped", incomplete.sum(), why)
        frame = frame[~incomplete].reset_index(drop=True)
    for column in roles["outcome"]:
        if frame[column].nunique() < 2:
            raise DataError(f"Outcome {column!r} is the same in every row: nothing to explain.")
    return frame


def ordered_predictors(roles: Mapping[str, Any]) -> list[Any]:
    """Return the predictors in the order of their terms: the exempt ones first."""
    return list(dict.fromkeys([*roles["unpenalized"], *roles["predictors"]]))


def without_copies(
    frame: pd.DataFrame, roles: Mapping[str, Any], summary: DataSummary
) -> dict[str, list[Any]]:
    """Return the roles of predictors, less those that repeat another and would split its credit."""
    columns = sorted(ordered_predictors(roles), key=lambda column: column != roles["country"])
    found = copies(frame[columns], summary)
    lists = ("predictors", "categorical", "unpenalized")
    return {role: [column for column in roles[role] if column not in found] for role in lists}


def descriptions(attrs: Mapping[Any, Any], table: Table, frame: pd.DataFrame) -> dict[str, Any]:
    """Return the questions behind the columns in use, and the words for their categories."""
    labels = {str(column): text for column, text in attrs.get("labels", {}).items() if text}
    words = {str(c): level_names(table, c) for c in frame if frame[c].dtype.kind == "O"}
    return {
        "labels": {c: str(labels[c]) for c in map(str, frame) if c in labels},
        "levels": attrs.get("levels") or {column: x for column, x in words.items() if x},
    }


def further_imputations(frames: Sequence[pd.DataFrame], roles: Mapping[str, Any]) -> pd.DataFrame:
    """Stack the predictors in which a user's later imputed tables differ from the first."""
    first, *others = frames
    if any(len(frame) != len(first) for frame in others):
        raise DataError("The imputed tables must hold the same rows, in the same order.")
    differing = [c for c in first if not all(_same(first[c], frame[c]) for frame in others)]
    if fixed := [column for column in differing if column not in roles["predictors"]]:
        raise DataError(
            f"The imputed tables differ in {listing(fixed)}, and only predictors may. Keep their "
            "rows in one order, leave an imputed outcome missing, and give plausible values as "
            "several columns in outcome=."
        )
    if not differing:
        raise DataError("The imputed tables are all the same; pass one of them.")
    return pd.concat([frame[differing] for frame in others], ignore_index=True)


def _same(first: pd.Series, second: pd.Series) -> bool:
    return bool(first.astype(object).equals(second.astype(object)))


def canonical_order(frame: pd.DataFrame, columns: Sequence[Any]) -> np.ndarray:
    """Return the order that sorts rows by these columns, looking at no more than it must."""
    rank = np.zeros(len(frame), np.int64)
    for column in columns:
        codes = pd.factorize(frame[column], sort=True)[0] + 1
        rank = np.unique(rank * (len(frame) + 1) + codes, return_inverse=True)[1]
        if rank.max() + 1 == len(frame):
            break
    return np.argsort(rank, kind="stable")
