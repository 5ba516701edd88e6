"""Average marginal effects: coefficients as changes in probability."""

from typing import TYPE_CHECKING

import numpy as np

from bayes_edu.models.elastic_net.prediction import Predictor

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.model import ElasticNetLogit

_ROWS_AT_ONCE = 128


def _contrasts(model: "ElasticNetLogit") -> list[tuple[np.ndarray, np.ndarray, float]]:
    """List the sets of terms that switch between two values, with their lower values and gap."""
    design, contrasts, first = model.design, [], 0
    for coding in design.codings:
        last = first + len(coding.names) - coding.flags_gaps
        terms, values = np.arange(first, last), model.matrix[:, first]
        # A filled gap sits at 0, which is no answer's value unless it lies between two others.
        answers = np.unique(values[values != 0])
        if coding.levels and not coding.ordered:
            contrasts.append((terms, -design.centre[terms] / design.scale[terms], 1.0))
        elif answers.size == 2 and np.allclose(np.prod(answers), -1):
            contrasts.append((terms, answers[:1], float(np.ptp(answers) * design.scale[first])))
        if coding.flags_gaps:
            contrasts.append((np.array([last]), model.matrix[:, [last]].min(axis=0), 1.0))
        first += len(coding.names)
    return contrasts


def marginal_effects(model: "ElasticNetLogit", draws: Predictor) -> np.ndarray:
    """Return (draw, term): the weighted mean change in probability for one raw unit.

    A category is set against the reference category, and a predictor with two values moves from
    the lower to the higher. Any other has the derivative.
    """
    raw, shares = draws.slopes / model.design.scale, model.weights.rows / model.weights.rows.sum()
    contrasts, steepness = _contrasts(model), np.zeros(len(raw))
    changes = np.zeros_like(raw)
    for first in range(0, len(shares), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        matrix = model.matrix[rows]
        log_odds = draws.log_odds(matrix, model.group_index[rows])
        steepness += shares[rows] @ (1 - np.tanh(log_odds / 2) ** 2) / 4
        for terms, lower, gap in contrasts:
            # tanh(x / 2) = 2 expit(x) - 1, and NumPy computes it several times faster.
            base = log_odds - np.dot(matrix[:, terms] - lower, draws.slopes[:, terms].T)
            before = shares[rows] @ np.tanh(base / 2)
            for term in terms:
                after = shares[rows] @ np.tanh((base + gap * raw[:, term]) / 2)
                changes[:, term] += (after - before) / (2 * gap)
    effects = raw * steepness[:, None]
    for terms, _, _ in contrasts:
        effects[:, terms] = changes[:, terms]
    return effects
