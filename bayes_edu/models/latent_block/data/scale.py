"""Answers that are already scored: right and wrong, or partial credit."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.table import yes_or_no
from bayes_edu.errors import DataError, listing, unknown
from bayes_edu.models.latent_block.data.answers import ID_ADVICE, Sheet, plain, shown
from bayes_edu.models.latent_block.data.design import Design

MAX_CATEGORIES = 11
_RARE = 0.02  # of an item's answers: a score that no item gives more often may be a slip
_CLEARLY_WEAKER = -3.0  # standard errors
_WIDEST_STEP = 3  # between neighbouring scores of one item
_DECLARE = "for partial credit, list every score, as in scale=[0, 1, 2]"


@dataclass(frozen=True)
class Scale:
    """The labels of the categories, from the worst. None stands for 0 and 1, or no and yes."""

    declared: tuple[Any, ...] | None = None

    @property
    def names(self) -> tuple[Any, ...]:
        """The name of each category."""
        return self.declared or (0, 1)

    @property
    def points(self) -> np.ndarray:
        """Each category's worth: its label if those are three or more rising marks, or its rank."""
        marks = np.array([x if isinstance(x, float) else -1 for x in map(plain, self.names)], float)
        usable = marks.size > 2 and marks[0] >= 0 and (np.diff(marks) > 0).all()
        return marks if usable and np.isfinite(marks[-1]) else np.arange(float(marks.size))

    def categories(self, sheet: Sheet) -> np.ndarray:
        """Return the category of each of the sheet's choices."""
        if self.declared is None:
            category = _right_or_wrong(sheet)
            sheet.refuse(category < 0, "0 or 1, or yes or no")
            return category
        known = pd.Index(map(plain, self.declared), dtype=object)
        category = known.get_indexer(pd.Index(sheet.choices["plain"], dtype=object))
        expected = f"one of {listing(self.declared, MAX_CATEGORIES)}. Leave a missing answer empty"
        sheet.refuse(category < 0, expected)
        return category

    def written(self, design: Design, answer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return labels, and each of these answers' place among them."""
        return np.array(self.names, object), answer


def declared_scale(scale: Any) -> Scale:
    """Check the user's ``scale``."""
    labels = [] if isinstance(scale, str | set) or not isinstance(scale, Iterable) else list(scale)
    labels = [shown(label) for label in labels]
    if not (
        all(isinstance(label, str | int | float) for label in labels)
        and 2 <= len(set(map(plain, labels))) == len(labels) <= MAX_CATEGORIES
    ):
        raise DataError(
            f"scale must list from 2 to {MAX_CATEGORIES} different scores, from the worst to the "
            f"best, such as [0, 1, 2]; got {scale!r}."
        )
    return Scale(tuple(labels))


def named_scale(sheet: Sheet, positive: Any) -> Scale:
    """Take ``positive`` as right and the commonest other label as wrong, over all the items."""
    counts, right = sheet.counts, plain(positive)
    if right not in counts.index:
        raise unknown(f"answer in {sheet.table.name} called", positive, sheet.choices["label"])
    if len(counts) == 1:
        raise DataError(f"Every answer in {sheet.table.name} is {positive!r}.")
    scale = Scale((sheet.label_of(counts.drop(right).index[0]), sheet.label_of(right)))
    sheet.table.summary.note("Answers recoded", counts.sum(), f"{positive!r} is right")
    return scale


def _right_or_wrong(sheet: Sheet) -> np.ndarray:
    return yes_or_no(sheet.choices["plain"]).fillna(-1).to_numpy(int)


def found_scale(sheet: Sheet) -> Scale:
    """Read the scale from the answers: right and wrong, or whole marks that run up from 0."""
    strange = _right_or_wrong(sheet) < 0
    if not strange.any():
        return Scale()
    _refuse_ids(sheet, strange)
    marks = pd.to_numeric(sheet.choices["plain"], errors="coerce")
    scored = sheet.choices["count"][~strange].sum() > sheet.choices["count"][strange].sum()
    if not (marks == 0).any() and not scored:
        _refuse_labels(sheet, strange)
    share = sheet.choices["count"] / sheet.choices.groupby("item")["count"].transform("sum")
    usual = set(marks[(share >= _RARE) & (sheet.choices["count"] > 1)])
    top = 1
    while top + 1 in usual and top + 1 < MAX_CATEGORIES:
        top += 1
    by_item = marks.sort_values().groupby(sheet.choices["item"])
    leaps = by_item.diff().reindex(marks.index) > _WIDEST_STEP
    sheet.refuse(
        (~marks.isin(range(top + 1)) if top > 1 else strange) | leaps,
        ("0 or 1, or yes or no" if top == 1 else f"marks that run from 0 up to at most {top}")
        + ". Drop a column that is not an item. Leave a missing answer empty, or make it 0 if it "
        f"counts as wrong; {_DECLARE}",
    )
    sheet.refuse(
        (marks > 1) & (by_item.transform("min").reindex(marks.index) > 0),
        f"marks from 0, and nobody has 0. If it is not an item, drop it; {_DECLARE}",
    )
    _refuse_totals(sheet, marks.to_numpy())
    return Scale(tuple(range(top + 1)))


def _refuse_ids(sheet: Sheet, strange: np.ndarray) -> None:
    """Refuse a column of a wide table with too many different values for an item."""
    varied = sheet.choices.groupby("item")["item"].transform("size") > MAX_CATEGORIES
    if len(sheet.columns) > 1 and varied.any():
        column, _ = sheet.first_column(varied & strange)
        advice = f"answers. If it is not an item, drop it. {ID_ADVICE.format(column)}"
        sheet.refuse(varied & strange, advice.rstrip("."))


def _refuse_labels(sheet: Sheet, strange: np.ndarray) -> None:
    """Refuse a table in a coding of its own, with the advice that suits its labels."""
    counts = sheet.counts
    if counts.iloc[:2].sum() >= 0.9 * counts.sum() and len(counts) > 1:
        first, second = sorted(map(sheet.label_of, counts.index[:2]), key=str)
        advice = f"name the positive one, as in positive={second!r}"
        sheet.refuse(
            ~sheet.choices["plain"].isin(counts.index[:2]),
            f"{first!r} or {second!r}, as the other answers do. Leave a missing answer empty, and "
            f"of those two {advice}",
        )
        sheet.refuse(strange, f"0 or 1; for two other labels, {advice}")
    sheet.refuse(
        strange,
        "0 or 1, or marks from 0. For the options of multiple-choice items, pass key= with each "
        "item's right one; for scores, list them from the worst in scale=",
    )


def _refuse_totals(sheet: Sheet, marks: np.ndarray) -> None:
    """Refuse a column that is the sum of the others, as a short test's total can be."""
    if len(sheet.columns) > 2:
        earned = np.append(marks, 0).astype(np.int8)[sheet.choice]
        total = earned.sum(axis=1)
        for place in np.flatnonzero(2 * earned.sum(axis=0) == total.sum()):
            if np.array_equal(2 * earned[:, place], total):
                raise DataError(
                    f"Column {sheet.columns[place]!r} of {sheet.table.name} is the sum of the "
                    f"others. Drop it, unless it is an item; {_DECLARE}."
                )


def refuse_false_top(sheet: Sheet, design: Design, answer: np.ndarray) -> None:
    """Refuse a top mark that goes to weaker students than the one below, as "omitted" would."""
    top, rest = design.categories - 1, design.rest_scores(answer)
    kept = (answer >= top - 1) & ~np.isnan(rest)
    cells = pd.DataFrame({"top": answer[kept] == top, "rest": rest[kept]}, dtype=float)
    within = cells - cells.groupby(design.item[kept]).transform("mean")
    terms = within["top"] * within["rest"]
    if terms.sum() < _CLEARLY_WEAKER * np.sqrt((terms**2).sum()):
        sheet.refuse(
            sheet.choices["plain"] == top,
            f"marks, and students with {top} do worse on the other items than those with "
            f"{top - 1}. If it is a code for a missing answer, leave it empty; {_DECLARE}",
        )
