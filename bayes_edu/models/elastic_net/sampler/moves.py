"""Plan the slice moves of a sweep."""

import numpy as np

from bayes_edu.models.elastic_net.density import coefficient_sd
from bayes_edu.models.elastic_net.sampler.laplace import Point
from bayes_edu.models.elastic_net.sampler.records import (
    FIRST_CROSSED_SD,
    MIXING,
    OUTER_SD,
    PENALTY,
    TAILS,
    TRADE,
    Grid,
    Layout,
    Metric,
    Moves,
    Places,
)

type Plan = list[tuple[int, slice]]

_CLEAR = 3.5  # with heavy tails, a coefficient this many errors from 0 hardly feels the penalty
_NODES = np.sinh(np.linspace(-7, 7, 81)) / 8  # in units of the prior's SD
_CHEAP_REACH, _DEAR_REACH = 25.0, 7.0


def plan_moves(learnt: list[int], places: Places) -> Plan:
    """List each move's scale and the terms that may follow it, given the scales to learn."""
    plan = [(scale, slice(0)) for scale in learnt + [TRADE] * (OUTER_SD in learnt)]
    penalized = slice(places.penalized, places.crossed[0])
    plan += [(scale, penalized) for scale in (PENALTY, TAILS) if scale in learnt]
    return plan + list(enumerate(map(slice, places.crossed, places.crossed[1:]), FIRST_CROSSED_SD))


def moves_of(plan: Plan, layout: Layout, mode: Point, metric: Metric) -> Moves:
    """Fit the planned moves to an approximation of the posterior."""
    scale, followers = (
        np.array([x for x, _ in plan], np.int64),
        np.zeros((len(plan), metric.prior_sd.size), bool),
    )
    for move, (_, span) in enumerate(plan):
        followers[move, span] = True
    span, nodes = slice(layout.places.penalized, layout.places.crossed[0]), np.empty(0)
    information = np.maximum(metric.information[span], 0)
    pull = mode.coefficients[span] * (information + metric.prior_sd[span] ** -2)
    heavy = mode.scales[TAILS] > 0
    if heavy:
        nodes = _NODES * coefficient_sd(mode.scales[PENALTY], mode.scales[MIXING])
        followers[:, span] &= np.abs(pull) <= _CLEAR * np.sqrt(information)
    logs = nodes[:, None] * (pull - information * nodes[:, None] / 2)
    grid = Grid(nodes, np.exp(logs - logs.max(axis=0, initial=0)) + 1e-4)
    # A trial is dear if it needs quadrature, or a product with the terms.
    reads_rows = followers.any(axis=1) | (scale == TRADE) | (scale >= OUTER_SD)
    dear = reads_rows & (heavy or (layout.clusters.weights.size > 0 and not layout.normal))
    return Moves(scale, followers, np.where(dear, _DEAR_REACH, _CHEAP_REACH), grid)
