"""Rows that are not people, known by what they hold: the sums, means or maxima of other rows."""

from collections.abc import Container
from typing import Any

import numpy as np
import pandas as pd

_FIRST_ROWS, _LAST_ROWS, _COLUMNS = 1000, 6, 30  # how much of a large table is examined
_ID_COLUMNS = 3
_CHANCE = 1e-3  # that a person's row would fit as well
_MISMATCH = 30  # how much a column that does not fit counts against those that do


@np.errstate(all="ignore")
def summary_rows(frame: pd.DataFrame, trusted: Container[Any] = ()) -> list[int]:
    """Return the positions of rows that summarize those above them or, at the top, those below."""
    columns = [j for j, name in enumerate(frame.columns) if name not in trusted]
    kinds, total = [dtype.kind for dtype in frame.dtypes], len(frame)
    numeric = [j for j in columns if kinds[j] in "fiu"][:_COLUMNS]
    if total < 3 or not numeric:
        return []
    frame = pd.DataFrame(frame)  # without the attrs, which pandas copies at every step
    rows = np.union1d(range(min(total, _FIRST_ROWS)), range(max(total - _LAST_ROWS, 0), total))
    values = frame.iloc[rows, numeric].to_numpy(float, na_value=np.nan)
    values = np.where(np.abs(values) < 1e50, values, np.nan)
    no_id = _lack_an_id(frame.iloc[rows, columns[:_ID_COLUMNS]])
    people, ranked = pd.DataFrame(values[~no_id]), pd.DataFrame(values).rank
    least, median, most = people.quantile([0, 0.5, 1]).to_numpy()
    unit, as_mean = _precision(values, people)
    twins = (ranked(method="max") - ranked(method="min")).to_numpy() / len(rows)
    depth = np.where(rows, total - rows, 1)
    edge = depth <= _LAST_ROWS
    # The more rows that might fit by luck, the better one must fit.
    allowed = np.where(no_id, np.where(edge, 0.5, _CHANCE), _CHANCE / depth**2)

    # Perfect scorers are common, so points possible count only in a row without an ID.
    reached, below = ((values >= most) & (most > least)).sum(axis=1), (values < most).sum(axis=1)
    enough = np.where(rows < 2, len(numeric) > _ID_COLUMNS, max(1, len(numeric) / 2))
    found = no_id & (edge | (rows < 2)) & (reached > np.maximum(2 * below, enough))

    # Each row's sum, count and non-zeros. One row also carries those that are not examined.
    tallies = np.array([np.nan_to_num(values), ~np.isnan(values), np.abs(values) > 0])
    tallies[:, found] = 0
    for k, j in enumerate(numeric if total > len(rows) else ()):
        middle = frame.iloc[_FIRST_ROWS:-_LAST_ROWS, j].astype(float)
        tallies[:, _FIRST_ROWS - 1, k] += middle.sum(), *[middle.count()] * 2
    before = np.pad(tallies.cumsum(axis=1), [(0, 0), (1, 0), (0, 0)])

    def fit(part: slice, others: np.ndarray) -> np.ndarray:
        (sums, counts, addends), cells, near = others, values[part], 0.51 * unit[part]
        is_sum = np.abs(cells - sums) <= near
        is_mean = (np.abs(cells - sums / counts) <= near) & (edge | no_id)[part, None]
        is_mean |= (np.abs(cells - median) <= near) & (edge & no_id)[part, None]
        as_sum = np.where((addends > 1) & (cells != 0), unit[part] / np.abs(sums) / addends, 1)
        chance = np.maximum(np.where(is_sum, as_sum, as_mean[part]), twins[part] + _CHANCE**2)
        # A likely match shows nothing: many people answer 3 to every item whose mean is near 3.
        chance = np.where(is_mean | is_sum, np.where(chance < 0.15, chance, 1), _MISMATCH)
        return np.where(np.isnan(cells) | (counts < 2), 1, chance).prod(axis=1) < allowed[part]

    found[:1] |= fit(slice(1), before[:, -1:] - before[:, 1:2])
    start = 0
    while (later := fit(slice(start, None), before[:, start:-1] - before[:, [start]])).any():
        start += int(later.argmax()) + 1  # each subtotal starts the sums afresh
        found[start - 1] = True
    # Beside a closing summary, other rows without an ID hold such things as SDs.
    closing = edge & (rows > 1)
    return rows[found | (closing & no_id & found[closing].any())].tolist()


def _lack_an_id(labels: pd.DataFrame) -> np.ndarray:
    """Flag the few rows without the name or the number that the others have in a column of IDs."""
    lacking = np.zeros(len(labels), bool)
    for place, (_, cells) in enumerate(labels.items()):
        text = cells.astype(object).map(str, na_action="ignore").astype("str")
        if text.dropna().str.fullmatch(r"[-+.\de]+").all():
            identifies = text.dropna().is_unique and not text.str.contains(r"\.\d*[1-9]").any()
        else:
            identifies = not place or text.nunique() > text.count() / 2
        for sign in (r"\S", r"\d") if identifies else ():
            absent = ~text.str.contains(sign, na=False).to_numpy(bool)
            if absent.sum() <= max(1, min(_LAST_ROWS, len(labels) / 4), len(labels) / 10):
                lacking |= absent
    return lacking


def _precision(values: np.ndarray, people: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the unit of each value's last digit, and the chance of a mean to so many digits."""
    unit = 1e-9 * np.abs(values)
    for digits in range(8, -1, -1):
        unit = np.where(values == values.round(digits), np.maximum(unit, 10.0**-digits), unit)
    # A fraction among whole numbers is rare in itself.
    rare = np.where((unit < 1) & ((people.to_numpy() % 1 > 0).sum(axis=0) <= 1), 0.01, 1)
    return unit, rare * unit / people.std().to_numpy() / 2
