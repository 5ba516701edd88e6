"""The ordered levels that a score can take."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.errors import listing
from bayes_edu.families.base import Statistics

MOST_NAMED = 13  # A+ to F


class Categories:
    """Levels with their values in the user's units, their names, and how many scores each had."""

    def __init__(
        self, values: Sequence[float], names: Sequence[str], counts: Sequence[int]
    ) -> None:
        self.values, self.names = np.array(values, float), tuple(names)
        self.counts = np.array(counts, int)
        self.midpoints = (self.values[1:] + self.values[:-1]) / 2
        #: The share of the scores below each cutpoint.
        self.below = self.counts.cumsum()[:-1] / self.counts.sum()
        self.cutpoint_names = [f"{a} | {b}" for a, b in pairwise(names)]

    @classmethod
    def of(cls, scores: np.ndarray, labels: Mapping[float, str]) -> "Categories":
        """Return the levels that occur among the scores."""
        values, counts = np.unique(scores, return_counts=True)
        plain = (np.format_float_positional(value, trim="-") for value in values)
        names = [labels.get(value, name) for value, name in zip(values, plain, strict=True)]
        return cls(values.tolist(), names, counts.tolist())

    def to_json(self) -> dict[str, Any]:
        """Return the constructor's arguments."""
        values, counts = self.values.tolist(), self.counts.tolist()
        return {"values": values, "names": list(self.names), "counts": counts}

    def codes(self, scores: np.ndarray) -> np.ndarray:
        """Return each score's level, from 0."""
        return np.searchsorted(self.midpoints, scores)

    def note(self) -> str:
        """Name the levels in their order."""
        if len(self.names) == 2:
            return f"two outcomes, {self.names[0]!r} below {self.names[1]!r}"
        return f"{len(self.names)} ordered levels, from lowest: {listing(self.names, MOST_NAMED)}"

    def statistics(self, scores: np.ndarray) -> Statistics:
        """Return the share of each level or, if they are many, of the two ends."""
        shares = np.bincount(self.codes(scores), minlength=len(self.names)) / scores.size
        table = pd.Series(shares, self.names)
        if len(table) > MOST_NAMED:
            return {"SD of scores": scores.std(), "share at each end": table.iloc[[0, -1]]}
        return {"share at each level": table}
