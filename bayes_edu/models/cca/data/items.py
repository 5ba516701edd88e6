"""The two sets of items: their scales, their folding, and the way to the normal scale and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.table import Table, yes_or_no
from bayes_edu.errors import DataError, listing, unknown
from bayes_edu.kernels.compile import kernel

MAX_CATEGORIES = 21

type Scales = dict[Any, tuple[float, float]]


def read_item(table: Table, column: Any, labels: Sequence[str] = ()) -> pd.Series:
    """Return an item as numbers. ``labels`` are its ordered answers in the fitted data."""
    values = table.values(column)
    if values.dtype != float:
        if len(labels):
            if not values.dropna().isin(labels).all():
                values = table.in_order([column], labels).values(column)
            places = pd.Index(labels).get_indexer(pd.Index(values.astype("str"))) + 1.0
            return pd.Series(places, name=column).where(places > 0)
        if values.dtype == "str" and (binary := yes_or_no(values)).count() == values.count():
            table.summary.note(f"{column} recoded", values.count(), "yes counts as 1, and no as 0")
            return binary
        if values.dtype == "str" and pd.to_numeric(values, errors="coerce").isna().all():
            expected = "numbers or ordered categories; for words, pass scale=[words in order]"
            table.refuse(column, values.notna(), expected)
    return table.numbers(column, missing=True)


@kernel
def one_answer_throughout(answers: np.ndarray) -> np.ndarray:
    """Flag the forms that answer several items, all alike."""
    flags = np.empty(answers.shape[0], np.bool_)
    for form in range(flags.size):
        least, most, answered = np.inf, -np.inf, 0
        for j in range(answers.shape[1]):
            answer = answers[form, j]
            if not np.isnan(answer):
                least, most, answered = min(least, answer), max(most, answer), answered + 1
                if least < most:
                    break
        flags[form] = least == most and answered > 1
    return flags


def stated_scales(scale: Any, names: Sequence[Any]) -> tuple[Scales, dict[Any, list[str]]]:
    """Read ``scale=``, for all items or by item. Return the ends, and any words in order."""
    if scale is None:
        return {}, {}
    try:
        if isinstance(scale, str):
            raise TypeError
        by_item = isinstance(scale, Mapping) or not any(isinstance(x, Real | str) for x in scale)
        given = dict(scale) if by_item else dict.fromkeys(names, scale)
        words = {
            name: list(answers)
            for name, answers in given.items()
            if not isinstance(answers, str) and all(isinstance(x, str) for x in answers)
        }
        pairs = given | {name: (1, len(answers)) for name, answers in words.items()}
        scales = {name: (float(low), float(high)) for name, (low, high) in pairs.items()}
        if not all(-np.inf < low < high < np.inf for low, high in scales.values()):
            raise ValueError
    except (TypeError, ValueError):
        raise DataError(
            "scale takes the lowest and the highest answer, such as (1, 5), or the words of the "
            f"answers in order, or a dict of either by item; got {scale!r}."
        ) from None
    for name in scales.keys() - set(names):
        raise unknown("item to give a scale called", name, names)
    return scales, words


def common_scale(answers: pd.DataFrame) -> tuple[float, float] | None:
    """Return the rating scale that these items share, unless their answers suggest none."""
    values = answers.to_numpy()
    if not values.size or (values % 1 > 0).any():
        return None
    used = np.sort(pd.unique(values[~np.isnan(values)]))
    low, high = 1.0 if used[0] == 2 else used[0], used[-1]
    # A long run of answers that nobody gave suggests a code for a missing value.
    plausible = high - low < MAX_CATEGORIES and not (np.diff(used) > 3).any()
    return (float(low), float(high)) if plausible else None


def refuse_unscaled(table: Table, answers: pd.DataFrame, purpose: str) -> None:
    """Name the answer that keeps items from sharing a rating scale."""
    values = answers.to_numpy()
    used = np.unique(values[~np.isnan(values)])
    runs = np.cumsum(np.diff(used, prepend=used[0]) > 3)
    main = used[runs == runs[np.searchsorted(used, np.nanmedian(values)) % used.size]]
    advice = f"for {purpose}. Leave missing answers empty, or state the scale, as in scale=(1, 5)"
    for name, column in answers.items():
        table.refuse(name, column % 1 > 0, f"whole numbers {advice}")
        stray = column.notna() & ~column.isin(main[main < main[0] + MAX_CATEGORIES - 1])
        table.refuse(name, stray, f"answers on one scale of at most {MAX_CATEGORIES} {advice}")
    raise DataError(f"The items {listing(answers)} need a short rating scale {advice}.")


@dataclass(frozen=True)
class Items:
    """The items of x, then those of y.

    Attributes
    ----------
    split
        The number of items in x.
    low, high
        The ends of each item's rating scale before folding; NaN without one.
    origin, unit
        An answer is origin + unit * value, for a standardized value or a category from 0.
    labels
        The ordered answers of the items that came as labels.
    """

    names: list[Any]
    split: int
    ordinal: bool
    folded: np.ndarray
    low: np.ndarray
    high: np.ndarray
    origin: np.ndarray
    unit: np.ndarray
    labels: Mapping[Any, Sequence[str]]

    def __len__(self) -> int:
        return len(self.names)

    @property
    def top(self) -> np.ndarray:
        """The highest answer to each item, after folding."""
        return np.where(self.folded, np.floor((self.low + self.high) / 2), self.high)

    @property
    def categories(self) -> np.ndarray:
        """The number of possible answers to each ordinal item."""
        return np.nan_to_num(self.top - self.low + 1, nan=1).astype(np.int64)

    def bounds(self, cutpoints: np.ndarray) -> np.ndarray:
        """Sort each item's own cutpoints, and put -inf before them and inf after."""
        used = np.arange(cutpoints.shape[-1]) < self.categories[:, None] - 1
        ends = np.full((*cutpoints.shape[:-1], 1), np.inf)
        return np.concatenate([-ends, np.sort(np.where(used, cutpoints, np.inf)), ends], axis=-1)

    def part(self, side: str) -> slice:
        """Return the places of the items of ``"x"`` or ``"y"``."""
        return slice(0, self.split) if side == "x" else slice(self.split, len(self))

    def read(self, table: Table, part: slice, bounded: bool) -> np.ndarray:
        """Return these items' folded answers, refusing any off the scale if ``bounded``."""
        answers = np.empty((len(table), len(self.names[part])))
        for place, j in enumerate(range(len(self))[part]):
            name, low, high = self.names[j], self.low[j], self.high[j]
            values = read_item(table, name, self.labels.get(name, ())).to_numpy()
            if self.ordinal:
                table.refuse(name, values % 1 > 0, "whole numbers, for an ordinal likelihood")
            if bounded or self.ordinal or self.folded[j]:
                expected = f"answers from {low:g} to {high:g}, with a missing one left empty"
                table.refuse(name, (values < low) | (values > high), expected)
            answers[:, place] = (
                np.minimum(values, low + high - values) if self.folded[j] else values
            )
        return answers

    def encode(self, answers: np.ndarray, part: slice = slice(None)) -> np.ndarray:
        """Return answers as standardized values, or as categories from 0."""
        values = np.subtract(answers, self.origin[part], order="C")
        values /= self.unit[part]
        return values

    def decode(
        self, latent: np.ndarray, cutpoints: np.ndarray | None, part: slice = slice(None)
    ) -> np.ndarray:
        """Return the answers that values on the normal scale stand for."""
        if cutpoints is not None:
            latent = (latent > cutpoints[part].T[:, None]).sum(axis=0)
        return self.origin[part] + self.unit[part] * latent
