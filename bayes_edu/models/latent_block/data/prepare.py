"""Check a table of answers for fitting, and record what is in it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, column_list, distinct_roles
from bayes_edu.errors import DataError, listing, whole_number
from bayes_edu.models.latent_block.data.answers import Sheet, as_table, plain, read_sheet
from bayes_edu.models.latent_block.data.design import Design
from bayes_edu.models.latent_block.data.key import (
    FEW_OPTIONS,
    Key,
    doubt_sentence,
    doubtful_keys,
    read_key,
)
from bayes_edu.models.latent_block.data.scale import (
    Scale,
    declared_scale,
    found_scale,
    named_scale,
    refuse_false_top,
)

type Coding = Scale | Key

MAX_STUDENTS = 1_000_000
MAX_ITEMS = 10_000


@dataclass(frozen=True)
class Prepared:
    """A table as the model takes it.

    Attributes
    ----------
    answer
        Each cell's category.
    table, options
        The cleaned answers as they were written, and the options that give this coding again.
    doubts
        The items whose key looks wrong; None without a key.
    descriptions
        The items' descriptions, where the file had some.
    """

    design: Design
    answer: np.ndarray
    coding: Coding
    table: pd.DataFrame
    options: dict[str, Any]
    doubts: pd.DataFrame | None
    descriptions: dict[str, str]


def layout_options(student: Any, item: Any, response: Any) -> dict[str, Any]:
    """Return the options that name the table's columns, as plain values."""
    roles = {"student": student, "item": item, "response": response}
    roles = {
        role: None if name is None else column_list(role, [name])[0] for role, name in roles.items()
    }
    if (item is not None or response is not None) and None in roles.values():
        raise DataError("For a long table, name all of student=, item= and response=.")
    distinct_roles(**roles)
    return roles


def prepare(answers: Any, options: Mapping[str, Any], summary: DataSummary) -> Prepared:
    """Read, code and describe the answers, leaving out the items that have none."""
    table = Table(answers, "answers", summary)
    described = table.variable_labels(table.frame.attrs.get("labels", ()))
    table.frame = pd.DataFrame(table.frame)  # or pandas would copy the attrs with every column
    if options["item"] is not None:
        table = table.without_blank_rows(options[role] for role in ("student", "item", "response"))
    elif options["student"] is not None:
        # A blank row of a wide table is a student, if the index gives it an ID.
        table = table.without_blank_rows([options["student"], *table.frame.columns])
    sheet = _without_empty_items(read_sheet(table, options))
    whole_number("The number of students", len(sheet.students), 2, MAX_STUDENTS)
    whole_number("The number of items with answers", len(sheet.items), 2, MAX_ITEMS)
    coding, chosen = _coding(sheet, options)
    category = coding.categories(sheet)
    design, choice = sheet.cells(category, coding.points)
    answer, doubts = category.astype(np.int8)[choice], None
    vouched = table.checked.issuperset(sheet.columns)
    if options["scale"] is None and chosen.get("scale") and not vouched:
        refuse_false_top(sheet, design, answer)
    if isinstance(coding, Key):
        doubts = doubtful_keys(sheet, coding, design, choice)
        _describe_key(sheet, coding, doubts, vouched)
        # The options are kept, or a saved fit could no longer check its key.
        written = sheet.choices["label"].to_numpy(), choice
    else:
        _describe_scale(design, coding, summary)
        written = coding.written(design, answer)
    _describe(design, answer, summary)
    descriptions = {x: described[x] for x in design.items if isinstance(x, str) and x in described}
    cleaned = as_table(design, *written, options)
    return Prepared(design, answer, coding, cleaned, {**options, **chosen}, doubts, descriptions)


def _coding(sheet: Sheet, options: Mapping[str, Any]) -> tuple[Coding, dict[str, Any]]:
    """Return the coding, and the options that it settles."""
    given = [name for name in ("positive", "scale", "key") if options[name] is not None]
    if len(given) > 1:
        raise DataError(f"{given[0]}= and {given[1]}= both say how to score answers; give one.")
    if options["key"] is not None:
        key = read_key(sheet, options["key"], options["distractors"], options["item"] is None)
        return key, key.arguments()
    if options["distractors"] is not False:
        raise DataError("distractors= needs key=, with each item's right option.")
    if (positive := options["positive"]) is not None:
        positive = positive.item() if isinstance(positive, np.generic) else positive
        if not isinstance(positive, str | int | float):
            raise DataError(f"positive must be the one label of a right answer; got {positive!r}.")
        return named_scale(sheet, positive), {"positive": positive}
    scale = found_scale(sheet) if options["scale"] is None else declared_scale(options["scale"])
    return scale, {"scale": scale.declared and list(scale.declared)}


def _without_empty_items(sheet: Sheet) -> Sheet:
    asked = np.bincount(sheet.choices["item"], minlength=len(sheet.items)) > 0
    empty = sheet.items[~asked]
    sheet.table.summary.note("Items dropped", len(empty), f"no answers to {listing(empty)}")
    choices = sheet.choices.assign(item=(asked.cumsum() - 1)[sheet.choices["item"]])
    return replace(sheet, items=sheet.items[asked], choices=choices)


def _describe_scale(design: Design, scale: Scale, summary: DataSummary) -> None:
    partial = design.items[design.full_marks > design.points[1]]
    why = (
        f"{listing(partial)}; answers are read as the scores {listing(scale.names, 11)}, and an "
        "item's full marks are the most that anyone got"
    )
    summary.note("Items with partial credit", partial.size, why)


def _describe_key(sheet: Sheet, key: Key, doubts: pd.DataFrame, vouched: bool) -> None:
    summary, counts = sheet.table.summary, sheet.counts
    right = [options[0] for options in key.options.values()]
    unchosen = doubts[doubts["chose_key"] == 0]
    if 2 * len(unchosen) > len(right) and not vouched:
        raise DataError(
            f"Nobody chose the key's option on {len(unchosen):,} of {len(right):,} items. The key "
            f"holds {listing(dict.fromkeys(right))}, and the answers hold "
            f"{listing(map(sheet.label_of, counts.index[:6]))}. Write the key in the same labels; "
            "answers that are already scored need none."
        )
    summary.note("Answers scored by the key", counts.sum(), f"as {listing(key.names, 11)}")
    if len(counts) <= FEW_OPTIONS:
        never = counts[~counts.index.isin([plain(option) for option in right])]
        why = (
            f"{listing(map(sheet.label_of, never.index))}; counted as wrong, so leave empty any "
            "that means not administered"
        )
        summary.note("Answers that are right for no item", never.sum(), why)
    summary.caution("Items whose key looks wrong", len(doubts), doubt_sentence(doubts))


def _describe(design: Design, answer: np.ndarray, summary: DataSummary) -> None:
    students, items = design.shape
    for what, count in (("Students", students), ("Items", items), ("Answers", answer.size)):
        summary.count(what, count)
    skipped = students * items - answer.size
    summary.note("Cells skipped", skipped, "empty, so taken as not administered and not as wrong")
    rates = pd.Series(design.means(answer)[0])
    summary.note("Students without answers", rates.isna().sum(), "kept; the prior places them")
    summary.note("Students with every answer right", (rates == 1).sum(), "kept")
    summary.note("Students with every answer wrong", (rates == 0).sum(), "kept")
    given = np.bincount(design.indicators(answer).indices, minlength=items * design.categories)
    constant = design.items[np.count_nonzero(given.reshape(items, -1), axis=1) == 1]
    why = f"{listing(constant)}; kept, as the easiest or the hardest items"
    summary.note("Items that all answered alike", constant.size, why)
    if np.ptp(answer) == 0:
        summary.caution(
            "Identical answers",
            answer.size,
            f"every answer is {'right' if rates.max() else 'wrong'}, so nothing tells groups "
            "apart; if the other answers were left empty, fill them in",
        )
