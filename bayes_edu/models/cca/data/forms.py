"""The prepared forms, which are all that the graph, the sampler and the analyses read."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayes_edu.models.cca.data.items import Items
from bayes_edu.models.cca.data.terms import Adjustment
from bayes_edu.models.cca.data.uniform import Patterns


@dataclass(frozen=True)
class Forms:
    """Forms in an order that depends on their answers alone, complete ones first.

    Attributes
    ----------
    order
        Each form's row in the cleaned table.
    answers, terms, group
        Folded answers in the user's units, standardized terms, and the group of the second level.
    correlation
        The items' correlations, a little shrunk.
    group_unit
        For each item, roughly the SD of its groups' means: the scale of the priors between groups.
    patterns
        The forms that careless students hand in; None if all are taken as sincere.
    """

    items: Items
    adjustment: Adjustment
    order: np.ndarray
    answers: np.ndarray
    terms: np.ndarray
    group: np.ndarray
    correlation: np.ndarray
    group_unit: np.ndarray
    patterns: Patterns | None

    def __len__(self) -> int:
        return len(self.answers)

    @property
    def groups(self) -> int:
        """The number of groups of the second level."""
        return len(self.adjustment.labels)

    @cached_property
    def missing(self) -> np.ndarray:
        """Where the gaps are."""
        return np.isnan(self.answers)

    @cached_property
    def keys(self) -> np.ndarray:
        """-1 for an item that runs against the others, else 1."""
        axis = np.linalg.eigh(self.correlation)[1][:, -1]
        return np.where(axis * axis[0] < 0, -1.0, 1.0)

    @cached_property
    def eligible(self) -> np.ndarray:
        """Flags of the forms on which carelessness would show."""
        return self.patterns.eligible(self.missing) if self.patterns else np.zeros(len(self), bool)

    @cached_property
    def suspects(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the forms that may be careless, and the pattern that each matches."""
        return self.patterns.find(self.answers) if self.patterns else (np.empty(0, np.int64),) * 2

    @cached_property
    def tie_break(self) -> np.ndarray:
        """A key that orders forms with the same answers by their group and terms.

        Sampling in that order makes the draws independent of the order of the user's rows.
        """
        if self.terms.shape[1] == 1 and not self.groups:
            return np.arange(len(self))
        same = (self.answers[1:] == self.answers[:-1]) | (self.missing[1:] & self.missing[:-1])
        runs = np.cumsum(np.append(False, ~same.all(axis=1)))
        mix = self.terms @ np.random.default_rng(0).normal(size=self.terms.shape[1])
        return np.argsort(np.lexsort((mix.round(9), self.group, runs)))

    def rows(self, rows: Any) -> Self:
        """Return some of the forms."""
        by_form = ("order", "answers", "terms", "group")
        return replace(self, **{name: getattr(self, name)[rows] for name in by_form})

    def means(self, draw: Any, rows: Any = slice(None)) -> np.ndarray:
        """Return these forms' expected answers on the normal scale, at one draw."""
        means = self.terms[rows] @ draw["coefficients"]
        if self.groups:
            means += self.group_unit * draw["group_offsets"][self.group[rows]]
        return means

    def log_chance(self, rows: Any = slice(None)) -> np.ndarray:
        """Return the log probability, if careless, of these forms' answers to all but the ratings.

        They are equally likely categories, or standard normal.
        """
        items, answers = self.items, self.answers[rows]
        other = ~self.patterns.rated if self.patterns else np.zeros(len(items), bool)
        if items.ordinal:
            return -(~np.isnan(answers[:, other]) @ np.log(items.categories[other]))
        squares = items.encode(answers)[:, other] ** 2
        return -np.nansum(squares / 2 + np.log(np.sqrt(2 * np.pi) * items.unit[other]), axis=1)
