"""Clean the table of students and the mastery logs, and put both in a canonical order."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.design import read_predictors
from bayes_edu.data.labels import as_labels
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, listing, whole_number

MAX_STUDENTS = 1_000_000
MAX_RESPONSES = 20_000_000
MAX_WIDE_CELLS = 50_000_000


def clean_students(table: Table, options: Mapping[str, Any], treated_label: Any) -> pd.DataFrame:
    """Return one row for each student, sorted by ID, with treatment as 0 or 1."""
    student, treatment, outcome = (options[role] for role in ("student", "treatment", "outcome"))
    whole_number("The number of students", len(table), 1, MAX_STUDENTS)
    table = table.without_blank_rows([student, treatment, outcome])
    ids = table.labels(student)
    table.refuse(student, ids.duplicated(keep=False), "each student once")
    columns = {
        student: ids,
        treatment: _binary(table, treatment, treated_label, "treated_label").astype(int),
        outcome: table.numbers(outcome, missing=True),
    }
    for column in [*options["groups"], options["block"]]:
        if column is not None:
            columns[column] = table.labels(column)
    covariates = read_predictors(table, options["covariates"], options["categorical"])
    frame = pd.DataFrame(columns | dict(covariates.items())).sort_values(student, ignore_index=True)
    for arm, name in enumerate(("control", "treated")):
        outcomes = frame[outcome][frame[treatment] == arm]
        if outcomes.empty:
            raise DataError(f"There is no {name} arm: {treatment!r} is {1 - arm} for everyone.")
        if outcomes.count() < 2:
            raise DataError(f"Fewer than two {name} students have a value of {outcome!r}.")
        if not outcomes.std() > 1e-9 * max(outcomes.abs().max(), 1e-30):
            raise DataError(f"Column {outcome!r} is constant among {name} students.")
    frame.attrs = {"labels": table.variable_labels([outcome, *options["covariates"]])}
    return frame


def _binary(
    table: Table, column: Any, positive: Any, option: str, missing: bool = False
) -> pd.Series:
    try:
        return table.binary(column, positive, missing)
    except DataError as error:
        if "name the positive one" not in str(error):
            raise
        raise DataError(f"{str(error).removesuffix('.')} with {option}=.") from None


def clean_responses(
    table: Table, students: pd.DataFrame, options: Mapping[str, Any], wide: bool, positive: Any
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the logs in long form, sorted, and each row's position among the students."""
    student, item, response = (options[role] for role in ("student", "item", "response"))
    if wide:
        table = _lengthen(table, student, item, response)
    whole_number("The number of responses", len(table), 1, MAX_RESPONSES)
    table = table.without_blank_rows([student, item, response])
    mastered = _binary(table, response, positive, "mastered_label", missing=True)
    if mastered.nunique() < 2:
        raise DataError(f"Column {response!r} of responses never varies, so it measures nothing.")
    if mastered.hasnans:
        table.summary.note("Log rows dropped", mastered.isna().sum(), "they have no response")
        table, mastered = table.rows(mastered.notna()), mastered.dropna()
    ids, known = table.labels(student), students[student]
    if ids.dtype != known.dtype:  # one stray text ID makes a whole column text
        ids, known = ids.astype("str"), known.astype("str")
    who = pd.Index(known).get_indexer(pd.Index(ids))
    table.refuse(student, who < 0, "only IDs that are in the table of students")
    in_control = students[options["treatment"]].to_numpy()[who] == 0
    table.refuse(student, in_control, "only treated students, but these are in the control arm")
    what, items = pd.factorize(table.labels(item), sort=True)
    answer = mastered.to_numpy(np.int8)
    order = np.argsort((who * len(items) + what) * 2 + answer, kind="stable")
    who, what = who[order], what[order]
    repeats = np.sum((np.diff(who) == 0) & (np.diff(what) == 0))
    why = "each counts as an independent attempt; keep one if they are copies"
    table.summary.note("Further responses of a student to the same item", repeats, why)
    logs = {student: students[student].array.take(who), item: items.take(what)}
    return pd.DataFrame(logs | {response: answer[order]}), who


def _lengthen(table: Table, student: Any, item: Any, response: Any) -> Table:
    """Stack the filled cells of a table with one column for each item, keeping its row labels."""
    whole_number("The number of cells in responses", table.frame.size, 1, MAX_WIDE_CELLS)
    table.column(student)
    columns = [name for name in table.frame.columns if name != student]
    names = as_labels(pd.Series(columns, name="the header", dtype=object))
    if names.empty or names.hasnans or names.duplicated().any():
        raise DataError("Wide responses need item columns, each with a name of its own.")
    parts = []
    for column, name in zip(columns, names, strict=True):
        values = table.values(column).dropna()
        if values.empty:
            table.summary.note(f"Column {column} dropped", 1, "it is empty")
            continue
        if values.nunique() > 2:
            try:
                table.binary(column, missing=True)
            except DataError as error:
                if values.astype("str").str.casefold().nunique() > 2:
                    raise DataError(
                        f"{error} The table was read as wide, with a column for each item. For "
                        f"one row a response, name item= and response= among {listing(columns)}."
                    ) from None
        cells = {student: table.column(student)[values.index], item: name, response: values}
        parts.append(pd.DataFrame(cells).set_axis(table.frame.index[values.index]))
    if not parts:
        raise DataError("responses holds no response.")
    if not all(part[response].dtype == float for part in parts):
        parts = [part.astype({response: "str"}) for part in parts]
    return Table(pd.concat(parts), table.name, table.summary)
