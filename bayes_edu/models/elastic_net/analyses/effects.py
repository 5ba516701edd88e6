"""Coefficients on the scales that a paper reports, beside their questions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.design import Design
from bayes_edu.inference.prediction import row_chunks
from bayes_edu.models.elastic_net.predict import Predictor
from bayes_edu.output.tables import intervals


def term_labels(design: Design, attrs: Mapping[Any, Any]) -> pd.Series:
    """Return the question behind each term and, for a category, what it is set against."""
    labels, contrasts = [], design.contrasts
    for name, column in zip(design.names, map(str, design.sources), strict=True):
        parts, words = [attrs["labels"].get(column, "")], attrs["levels"].get(column, {})
        if name in contrasts:
            parts.insert(0, " against ".join(words.get(x, x) for x in contrasts[name]))
        labels.append(": ".join(filter(None, parts)))
    return pd.Series(labels, pd.Index(design.names, name="predictor"), name="label")


def odds_ratios(log_odds: np.ndarray, prob: float) -> pd.DataFrame:
    """Summarize exp(draws) by its geometric mean, whose side of 1 is the log odds' side of 0."""
    table = intervals(log_odds, prob)
    ratios = np.exp(table.clip(upper=300))
    return ratios.assign(sd=ratios["mean"] * table["sd"])  # type: ignore[attr-defined]


def _switches(design: Design) -> list[np.ndarray]:
    """List the sets of terms that switch between two values: a category's indicators together."""
    sets: dict[Any, list[int]] = {}
    for term in np.flatnonzero(np.isfinite(design.pairs[:, 0])):
        name = design.names[term]
        sets.setdefault((design.sources[term],) if name in design.contrasts else name, []).append(
            int(term)
        )
    return [np.array(terms) for terms in sets.values()]


def marginal_effects(draws: Predictor, means: np.ndarray, prob: float) -> pd.DataFrame:
    """Summarize the weighted mean change in the expected outcome for one raw unit of each term.

    A category is set against its reference, and a predictor with two values moves from the lower
    to the higher. Any other has the derivative. ``mean`` is the effect at the coefficient's
    posterior mean in ``means``, so that the two agree in sign.
    """
    sample, design = draws.sample, draws.sample.design
    values, count = sample.family.categories.values, len(draws.slopes)  # type: ignore[attr-defined]
    cutpoints = draws.others.get("cutpoint_gaps", np.empty((count, 0))) @ sample.family.centring  # type: ignore[attr-defined]
    raw, gaps = np.vstack([draws.slopes, means]) / design.scale, np.ptp(design.pairs, axis=1)
    lower = (design.pairs[:, 0] - design.centre) / design.scale
    linear, switches = draws.linear(sample.matrix, sample.groups.index), _switches(design)
    steepness, changes = np.zeros(count), np.zeros_like(raw)
    for rows in row_chunks(len(sample.matrix), 16 * count):
        shares = sample.survey.weights[rows] / sample.survey.weights.sum()
        for rise, cutpoint in zip(np.diff(values), cutpoints.T, strict=True):
            # tanh(x / 2) = 2 expit(x) - 1, and NumPy computes it several times faster.
            half = (linear(rows) - cutpoint[:, None]) / 2
            steepness += rise * (1 - np.tanh(half) ** 2) @ shares / 4
            for terms in switches:
                base = (
                    half
                    - draws.slopes[:, terms] @ (sample.matrix[rows, terms] - lower[terms]).T / 2
                )
                before, some = np.tanh(base) @ shares, slice(None, None, max(1, count // 50))
                for term in terms:
                    step, unit = gaps[term] * raw[:, term, None] / 2, rise / (2 * gaps[term])
                    changes[:-1, term] += unit * (np.tanh(base + step[:-1]) @ shares - before)
                    at_mean = np.tanh(base[some] + step[-1]) @ shares - before[some]
                    changes[-1, term] += unit * at_mean.mean()
    effects = np.where(
        np.isfinite(gaps), changes, raw * np.append(steepness, steepness.mean())[:, None]
    )
    return intervals(effects[:-1], prob).assign(mean=effects[-1])
