"""What a careless form looks like: one answer throughout."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_edu.errors import DataError
from bayes_edu.models.cca.data.items import MAX_CATEGORIES, Items, common_scale

_FEWEST_POSSIBLE_FORMS = 64  # with fewer, one answer throughout is too ordinary to tell anything
_WIDEST_UNSTATED_SCALE = 10


@dataclass(frozen=True)
class Patterns:
    """The forms that a careless student may hand in.

    Attributes
    ----------
    answers
        One row for each, as folded answers. Items that are not ratings are NaN, and a careless
        student answers them at random.
    """

    answers: np.ndarray

    @classmethod
    def choose(cls, option: Any, items: Items, raw: pd.DataFrame) -> Self | None:
        """Resolve ``careless=``, which may be an earlier model's ``option``."""
        if option is False:
            return None
        if isinstance(option, list):
            stored = dict(option)
            blank = [np.nan] * len(option[0][1])
            found = cls(np.array([stored.get(name, blank) for name in items.names], float).T)
            return found if all(found.rated[items.part(side)].any() for side in "xy") else None
        low, high = _rating_scales(items, raw)
        possible = np.prod((high - low + 1)[~np.isnan(low)])
        if any(np.isnan(low[items.part(side)]).all() for side in "xy"):
            if option:
                raise DataError(
                    "careless=True needs ratings in both sets: whole numbers on a scale of at most "
                    f"{MAX_CATEGORIES}. State the scale, as in scale=(1, 5), or leave careless out."
                )
            return None
        if not option and possible < _FEWEST_POSSIBLE_FORMS:
            return None
        # Where scales differ, the same answer may be the same number or the same place on each.
        numbers = np.arange(np.nanmax(low), np.nanmin(high) + 1)[:, None] + 0 * low
        rows = np.vstack([numbers, low, (low + high) / 2, high])
        rows = rows[~(rows % 1 > 0).any(axis=1)]
        rows = np.where(items.folded, np.minimum(rows, low + high - rows), rows)
        return cls(rows[np.unique(np.nan_to_num(rows), axis=0, return_index=True)[1]])

    def __len__(self) -> int:
        return len(self.answers)

    def option(self, names: Sequence[Any]) -> list[list[Any]]:
        """Return the patterns as JSON, so that folds, simulations and saved fits keep them."""
        return [
            [names[j], self.answers[:, j].tolist()] for j in np.flatnonzero(self.rated).tolist()
        ]

    @property
    def rated(self) -> np.ndarray:
        """Whether each item is a rating."""
        return ~np.isnan(self.answers[0])

    def eligible(self, missing: np.ndarray) -> np.ndarray:
        """Flag the forms that answer enough to show one pattern and no other."""
        flags, gappy = np.ones(len(missing), bool), missing.any(axis=1)
        answered = ~missing[gappy] & self.rated
        enough = answered.sum(axis=1) > 1
        for differ in {tuple(a != b) for a, b in combinations(self.answers, 2)}:
            enough &= answered[:, np.array(differ)].any(axis=1)
        flags[gappy] = enough
        return flags

    def matches(self, answers: np.ndarray, part: slice = slice(None)) -> np.ndarray:
        """Return, as (form, pattern), whether no answer to these items contradicts the pattern."""
        flags = np.zeros((len(answers), len(self)), bool)
        for place, pattern in enumerate(self.answers[:, part]):
            rows = np.arange(len(answers))
            for j in np.flatnonzero(self.rated[part]):
                rows = rows[~(np.abs(answers[rows, j] - pattern[j]) > 0)]
            flags[rows, place] = True
        return flags

    def find(self, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of the suspects, the eligible forms that match a pattern, and which."""
        rows, pattern = np.nonzero(self.matches(answers))
        eligible = self.eligible(np.isnan(answers[rows]))
        return rows[eligible], pattern[eligible]


def _rating_scales(items: Items, raw: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of each rating's scale, and NaN for the other items."""
    values = raw[items.names].to_numpy()
    low, high = items.low.copy(), items.high.copy()
    least, most = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    whole = np.array([not ((a[:100] % 1 > 0).any() or (a % 1 > 0).any()) for a in values.T])
    for side in "xy":  # ratings in a set that also holds measurements have no scale so far
        unscaled = np.zeros(len(items), bool)
        unscaled[items.part(side)] = True
        unscaled &= np.isnan(low) & whole & (most - least <= _WIDEST_UNSTATED_SCALE)
        if scale := common_scale(pd.DataFrame(values[:, unscaled])):
            low[unscaled], high[unscaled] = scale
    rated = whole & (high - low < MAX_CATEGORIES) & (low % 1 == 0) & (high % 1 == 0)
    # A question of yes or no among longer ratings is no part of one answer throughout.
    longer = rated & ~((least == 0) & (most == 1)) & (high - low > 1)
    if all(longer[items.part(side)].any() for side in "xy"):
        rated = longer
    return np.where(rated, low, np.nan), np.where(rated, high, np.nan)
