"""Check a table of answers for fitting, and record what is in it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, column_list, distinct_roles
from bayes_edu.errors import DataError, listing, whole_number
from bayes_edu.models.latent_block.answers import Sheet, read_answers

MAX_STUDENTS = 1_000_000
MAX_ITEMS = 10_000


def layout_options(student: Any, item: Any, response: Any, positive: Any) -> dict[str, Any]:
    """Return the options that describe the table, as plain values."""
    roles = {"student": student, "item": item, "response": response}
    roles = {
        role: None if name is None else column_list(role, [name])[0] for role, name in roles.items()
    }
    if (item is not None or response is not None) and None in roles.values():
        raise DataError("For a long table, name all of student=, item= and response=.")
    distinct_roles(**roles)
    positive = positive.item() if isinstance(positive, np.generic) else positive
    if not isinstance(positive, str | int | float | None):
        raise DataError(f"positive must be the one label of a right answer; got {positive!r}.")
    return roles | {"positive": positive}


def prepare(
    answers: Any, options: Mapping[str, Any], summary: DataSummary
) -> tuple[Sheet, dict[str, str]]:
    """Return the answers without unanswered items, and the items' descriptions."""
    table = Table(answers, "answers", summary)
    if options["item"] is not None:
        table = table.without_blank_rows(options[role] for role in ("student", "item", "response"))
    elif options["student"] is not None:
        # A blank row of a wide table is a student, if the index gives it an ID.
        table = table.without_blank_rows([options["student"], *table.frame.columns])
    sheet = _without_empty_items(read_answers(table, options), summary)
    design = sheet.design
    whole_number("The number of students", len(design.students), 2, MAX_STUDENTS)
    whole_number("The number of items with answers", len(design.items), 2, MAX_ITEMS)
    _describe(sheet, summary)
    described = table.variable_labels(design.items.tolist())
    return sheet, {item: text for item, text in described.items() if isinstance(item, str)}


def _without_empty_items(sheet: Sheet, summary: DataSummary) -> Sheet:
    design = sheet.design
    asked = np.bincount(design.item, minlength=len(design.items)) > 0
    if asked.all():
        return sheet
    empty = design.items[~asked]
    summary.note("Items dropped", len(empty), f"no answers to {listing(empty)}")
    item = (asked.cumsum(dtype=np.int32) - 1)[design.item]
    return replace(sheet, design=replace(design, items=design.items[asked], item=item))


def _describe(sheet: Sheet, summary: DataSummary) -> None:
    design, (students, items) = sheet.design, sheet.design.shape
    for what, count in (("Students", students), ("Items", items), ("Answers", sheet.answer.size)):
        summary.count(what, count)
    skipped = students * items - sheet.answer.size
    summary.note("Cells skipped", skipped, "empty, so taken as not administered and not as wrong")
    scores, item_rates = design.means(sheet.answer)
    rates = pd.Series(scores)
    summary.note("Students without answers", rates.isna().sum(), "kept; the prior places them")
    summary.note("Students with every answer right", (rates == 1).sum(), "kept")
    summary.note("Students with every answer wrong", (rates == 0).sum(), "kept")
    constant = design.items[item_rates % 1 == 0]
    why = f"{listing(constant)}; kept, as the easiest or the hardest items"
    summary.note("Items that all answered alike", constant.size, why)
    if np.ptp(sheet.answer) == 0:
        summary.caution(
            "Identical answers",
            sheet.answer.size,
            f"every answer is {'right' if sheet.answer[0] else 'wrong'}, so nothing tells groups "
            "apart; if the other answers were left empty, fill them in",
        )
