"""Probabilities for new rows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from bayes_edu.data.design import Design
from bayes_edu.data.labels import as_labels
from bayes_edu.data.table import Table
from bayes_edu.errors import one_of
from bayes_edu.output.tables import intervals

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.model import ElasticNetLogit

_VALUES_AT_ONCE = 2_000_000


def new_terms(design: Design, table: Table, unseen: str) -> np.ndarray:
    """Return the terms of new rows. A category that the fit never saw is an error, or missing."""
    if one_of("unseen setting", unseen, ("error", "missing")) == "missing":
        frame = table.frame.copy(deep=False)
        for coding in design.codings:
            if coding.levels:
                labels = as_labels(table.column(coding.column)).astype("str")
                new = labels.notna() & ~labels.isin(coding.levels)
                why = "their category is not in the fitted data"
                table.summary.note(f"Values of {coding.column} set to missing", new.sum(), why)
                frame[coding.column] = labels.mask(new).to_numpy()
        table = Table(frame, table.name)
    return design.apply(table)


def subdesign(design: Design, used: np.ndarray) -> Design:
    """Return the transform of just these terms, which must list each of their columns whole."""
    sources = [design.sources[term] for term in used]
    codings = {coding.column: coding for coding in design.codings}
    kept = tuple(codings[column] for column in dict.fromkeys(sources))
    names = [design.names[term] for term in used]
    return Design(kept, names, sources, design.centre[used], design.scale[used])


class Predictor:
    """Draws of a logistic model's parameters, flattened over chains."""

    def __init__(
        self, intercept: np.ndarray, slopes: np.ndarray, group_sd: Any = 0.0, group_raw: Any = ()
    ) -> None:
        count = intercept.size
        self.intercept, self.slopes = intercept, slopes
        self.group_sd = np.broadcast_to(np.ravel(group_sd), count)
        # A new group, the last row, gets normal quantiles in a fixed shuffle: they are less noisy
        # than random draws, and give the same prediction every time.
        new = ndtri((np.random.default_rng(0).permutation(count) + 0.5) / count)
        self.effects = self.group_sd * np.vstack([np.reshape(group_raw, (count, -1)).T, new])

    @classmethod
    def of(cls, model: "ElasticNetLogit", draws: Any) -> "Predictor":
        """Gather draws of the free variables, whose leading axes may be chain and draw."""
        intercept = np.ravel(draws["centred_intercept"])
        slopes = model._slopes(draws).reshape(intercept.size, len(model.design.names))
        return cls(
            intercept,
            slopes,
            *(np.asarray(draws[n]) for n in ("group_sd", "group_raw") if n in draws),
        )

    def log_odds(self, terms: np.ndarray, group: Any = -1) -> np.ndarray:
        """Return (row, draw). ``group`` holds each row's position, or -1 for a new group."""
        return terms @ self.slopes.T + self.intercept + self.effects[group]

    def _blocks(self, terms: np.ndarray, group: Any) -> Iterator[np.ndarray]:
        group = np.broadcast_to(group, len(terms))
        rows = max(1, _VALUES_AT_ONCE // len(self.intercept))
        for first in range(0, len(terms), rows):
            yield expit(self.log_odds(terms[first : first + rows], group[first : first + rows]))

    def mean(self, terms: np.ndarray, group: Any = -1) -> np.ndarray:
        """Return each row's posterior mean probability."""
        return np.concatenate([block.mean(axis=1) for block in self._blocks(terms, group)])

    def table(self, terms: np.ndarray, group: Any, prob: float, index: pd.Index) -> pd.DataFrame:
        """Return each row's probability with its interval."""
        return pd.concat(intervals(b.T, prob) for b in self._blocks(terms, group)).set_axis(index)
