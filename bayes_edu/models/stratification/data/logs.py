"""Clean the logs: score each response, count copies once, and leave out reversed items."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.labels import as_labels
from bayes_edu.data.scales import off_scale
from bayes_edu.data.table import Table, yes_or_no
from bayes_edu.errors import DataError, listing, unknown, whole_number
from bayes_edu.models.stratification.data import screening
from bayes_edu.models.stratification.data.students import labelled_binary

MAX_RESPONSES = 20_000_000
MAX_WIDE_CELLS = 50_000_000
MAX_ITEMS = 20_000
MAX_STEPS = 10
REVERSED = "Items keyed in reverse"
_FEWEST_PARTIAL_SCORES = 3


@dataclass(frozen=True)
class Logs:
    """Responses, sorted. A score is a count of the item's steps, from 0 to its ``top``."""

    student: np.ndarray
    item: np.ndarray
    score: np.ndarray
    labels: pd.Index
    top: np.ndarray
    dropped: tuple[Any, ...] = ()

    def without(self, rows: np.ndarray, dropped: Any = ()) -> "Logs":
        """Leave out these rows, and any item that has no other."""
        used, item = np.unique(self.item[~rows], return_inverse=True)
        kept = self.student[~rows], item, self.score[~rows], self.labels[used], self.top[used]
        return Logs(*kept, tuple(dropped))

    def reversed(self, arm: np.ndarray) -> dict[Any, float]:
        """Return the item-rest correlations of the items that run against the rest of an arm's."""
        found: dict[int, float] = {}
        for rows in (arm[self.student] == code for code in np.unique(arm[self.student])):
            found |= screening.reversed_items(self.student[rows], self.item[rows], self.score[rows])
        return dict(zip(self.labels[list(found)].tolist(), found.values(), strict=True))

    @property
    def top_scores(self) -> list[list[Any]]:
        """Each graded item with its top score."""
        graded = self.top > 1
        return [
            *map(list, zip(self.labels[graded].tolist(), self.top[graded].tolist(), strict=True))
        ]


def clean_logs(
    table: Table,
    ids: pd.Series,
    arm: np.ndarray,
    options: Mapping[str, Any],
    wide: bool,
    positive: Any,
) -> Logs:
    """Return the logs of the students with these IDs and arms."""
    student, item, response = (options[role] for role in ("student", "item", "response"))
    stored = item in table.checked
    if wide:
        table = _lengthen(table, student, item, response, positive)
    whole_number("The number of responses", len(table), 1, MAX_RESPONSES)
    table = table.without_blank_rows([student, item, response])
    values = _read_scores(table, response, positive)
    if values.nunique() < 2:
        raise DataError(f"Column {response!r} of responses never varies, so it measures nothing.")
    if values.hasnans:
        table.summary.note("Log rows dropped", values.isna().sum(), "they have no response")
        table, values = table.rows(values.notna()), values.dropna()
    logged = table.labels(student)
    if logged.dtype != ids.dtype:  # one stray text ID makes a whole column text
        logged, ids = logged.astype("str"), ids.astype("str")
    who = pd.Index(ids).get_indexer(pd.Index(logged))
    table.refuse(student, who < 0, "only IDs that are in the table of students")
    table.refuse(student, arm[who] == 0, "only treated students, but these are in the control arm")
    what, labels = pd.factorize(table.labels(item), sort=True)
    whole_number("The number of items", len(labels), 1, MAX_ITEMS)
    score, top = _steps(table, response, values.to_numpy(), what, labels, options["top_scores"])
    order = np.argsort((who * len(labels) + what) * (MAX_STEPS + 1) + score, kind="stable")
    logs = Logs(who[order], what[order], score[order], labels, top)

    if options["repeats"] == "auto" and not stored:
        copied = screening.copies(logs.student, logs.item, logs.score)
        why = 'they repeat a response exactly; if they are real attempts, pass repeats="attempts"'
        table.summary.note("Log rows dropped as copies", copied.sum(), why)
        logs = logs.without(copied) if copied.any() else logs
    logs = _without_items(table, logs, arm, options["drop_items"], stored)
    what, why = "Further responses of a student to the same item", "each is an independent attempt"
    table.summary.note(what, screening.repeated(logs.student, logs.item), why)
    graded = logs.labels[logs.top > 1]
    table.summary.note("Graded items", len(graded), f"{listing(graded)}: over two scores each")
    return logs


def _without_items(table: Table, logs: Logs, arm: np.ndarray, named: Any, stored: bool) -> Logs:
    if isinstance(named, str) and named == "auto":
        found = {} if stored else logs.reversed(arm)
        each = ", ".join(f"{label} (item-rest correlation {r:.2f})" for label, r in found.items())
        why = f"{each}; left out of the trait. Mend the key, or keep all items with drop_items=[]"
        table.summary.caution(REVERSED, len(found), why)
        dropped = list(found)
    else:
        dropped = _item_labels(
            named if named is not None else [], logs.labels, "drop_items", stored
        )
        table.summary.note("Items left out", len(dropped), "they are named in drop_items")
    rows = logs.labels.isin(dropped)[logs.item]
    if rows.all():
        raise DataError("drop_items leaves no item.")
    return logs.without(rows, dropped) if dropped else logs


def _item_labels(named: Any, labels: pd.Index, option: str, lenient: bool) -> list[Any]:
    """Match a user's names to the items. A stored table may have lost some of them."""
    by_text = dict(zip(labels.astype("str"), labels.tolist(), strict=True))
    names = as_labels(pd.Series(np.ravel(np.array(named, object)), name=option)).tolist()
    for name in names:
        if str(name) not in by_text and not lenient:
            raise unknown(f"item for {option} called", name, labels)
    return [by_text.get(str(name), name) for name in names]


def _read_scores(table: Table, column: Any, positive: Any) -> pd.Series:
    """Read right and wrong as 1 and 0, or partial credit as numbers."""
    values = table.values(column)
    if values.dtype == "str":
        numbers = pd.to_numeric(values, errors="coerce")
        graded = numbers.nunique() > 2
    else:
        graded = values.nunique() > 2 or (column in table.checked and values.dtype == float)
    if graded and positive is None:
        return table.trusting([column]).numbers(column, missing=True)
    if positive is None and values.dtype == "str" and values.str.casefold().nunique() > 2:
        try:
            return table.binary(column, missing=True)
        except DataError as error:
            raise DataError(
                f"{str(error).split('; it must hold')[0]}; it must hold scores. Mark each answer "
                "against the key as 0 or 1, or give points, or ordered categories."
            ) from None
    return labelled_binary(table, column, positive, "mastered_label", missing=True)


def _steps(
    table: Table, column: Any, values: np.ndarray, item: np.ndarray, labels: pd.Index, declared: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Rank each value among those of its item. Return these ranks, and each item's highest."""
    try:
        declared = dict(declared or {})
    except (TypeError, ValueError):
        raise DataError('top_scores takes a dict, such as {"essay": 4}.') from None
    names = _item_labels(list(declared), labels, "top_scores", column in table.checked)
    tops = dict(zip(names, declared.values(), strict=True))
    score, top = (values > max(values.min(), 0)).astype(np.int8), np.ones(len(labels), np.int64)
    plain = np.isin(values, (0, 1))
    others = (np.bincount(item, ~plain) > 0) | labels.isin(names)
    rows_of = np.flatnonzero(others[item])
    codes = [] if plain.all() else [*off_scale(values), *np.unique(values[values < 0])]
    if np.sum(~plain) < _FEWEST_PARTIAL_SCORES <= plain.sum() / 20:
        codes = np.unique(values[~plain]).tolist()
    for j, places in pd.Series(item[rows_of]).groupby(item[rows_of]).indices.items():
        rows, stray = rows_of[places], np.zeros(0)
        own = values[rows]
        levels = np.unique(own)
        if labels[j] in tops:
            top[j] = whole_number(f"The top score of {labels[j]!r}", tops[labels[j]], 1, MAX_STEPS)
            levels = np.arange(top[j] + 1.0)
            stray, expected = np.setdiff1d(own, levels), f"whole scores from 0 to {top[j]}"
        elif column not in table.checked and not (levels.size == 2 and levels[0] == 0):
            stray = np.intersect1d([*codes, *off_scale(own)], levels)
            expected = (
                "scores, and this lies off the scale of the rest, as a code for no answer does. "
                f"Replace it with NaN or 0 or, if it is real, set attrs['checked'] = [{column!r}]"
            )
        if stray.size:
            table.refuse(column, (item == j) & np.isin(values, stray), expected)
        if levels.size > MAX_STEPS + 1:
            own = np.round((own - levels[0]) / np.ptp(levels) * MAX_STEPS)
            why = f"they have over {MAX_STEPS + 1} values, so they count in tenths of their range"
            table.summary.note(f"Scores of {labels[j]} rounded", own.size, why)
            levels = np.unique(own)
        if levels.size > 1:
            score[rows], top[j] = np.searchsorted(levels, own), levels.size - 1
    return score, top


def _lengthen(table: Table, student: Any, item: Any, response: Any, positive: Any) -> Table:
    """Stack the filled cells of a table with one column for each item, keeping its row labels."""
    whole_number("The number of cells in responses", table.frame.size, 1, MAX_WIDE_CELLS)
    columns = [name for name in table.frame.columns if name != student]
    names = as_labels(pd.Series(columns, name="the header", dtype=object))
    ids = table.column(student)
    if names.empty or names.hasnans or names.duplicated().any():
        raise DataError("Wide responses need item columns, each with a name of its own.")
    advice = (
        "The table was read as wide, with a column for each item. For one row a response, name "
        f"item= and response= among {listing(columns)}."
    )
    parts, scores = [], {}
    for column, name in zip(columns, names, strict=True):
        values = table.values(column)
        if not values.count():
            table.summary.note(f"Column {column} dropped", 1, "it is empty")
            continue
        if values.nunique() > 2:
            try:
                if positive is None:
                    values = _read_scores(table, column, None)
                if values.nunique() > 2 and values.dtype == float:
                    table.numbers(column, missing=True)
            except DataError as error:
                if values.astype("str").str.casefold().nunique() > 2:
                    raise DataError(f"{error} {advice}") from None
            # Long logs with numbered items would otherwise pass as two graded ones.
            if values.dtype == float and values.nunique() > 2 and ids.dropna().duplicated().any():
                raise DataError(f"Students recur, and {column!r} holds many values. {advice}")
        if (
            positive is None
            and values.dtype == "str"
            and yes_or_no(values).count() == values.count()
        ):
            values = yes_or_no(values)
        values = scores[column] = values.dropna()
        cells = {student: ids[values.index], item: name, response: values}
        parts.append(pd.DataFrame(cells).set_axis(table.frame.index[values.index]))
    if not parts:
        raise DataError("responses holds no response.")
    if not all(part[response].dtype == float for part in parts):
        parts = [part.astype({response: "str"}) for part in parts]
    else:
        _refuse_other_columns(pd.DataFrame(scores), table.checked)
    long = pd.concat(parts)
    long.attrs = {
        "rows_checked": True,
        "checked": [response] * bool(table.checked & {*columns, response}),
    }
    return Table(long, table.name, table.summary)


def _refuse_other_columns(scores: pd.DataFrame, checked: set[Any]) -> None:
    """Refuse a total, a mean or a measurement among the items, which would pass as a graded one."""
    total, count, kinds = scores.sum(axis=1), scores.count(axis=1), scores.nunique()
    fine = (kinds > MAX_STEPS + 1) & (scores.max() > 1)
    for column in scores.columns[(kinds > 2) & ~scores.columns.isin(checked)]:
        own = scores[column][count > 1].dropna()
        rest, others = total[own.index] - own, count[own.index] - 1
        derived = len(own) and any(np.allclose(own, x, atol=0.01) for x in (rest, rest / others))
        if derived or (fine[column] and fine.mean() < 0.5):
            raise DataError(
                f"Column {column!r} of responses looks like a total or a measurement, and not an "
                f"item. Leave it out or, if it is one, set attrs['checked'] = [{column!r}] on the "
                "DataFrame."
            )
