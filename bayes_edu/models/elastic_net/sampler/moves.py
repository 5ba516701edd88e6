"""Plan the scales' moves of a sweep."""

import numpy as np

from bayes_edu.models.elastic_net.density import coefficient_sd
from bayes_edu.models.elastic_net.sampler.laplace import Point, Working
from bayes_edu.models.elastic_net.sampler.records import (
    FIRST_CROSSED_SD,
    INNER_SD,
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
    Steering,
)

type Plan = list[tuple[int, slice]]

_CLEAR = 3.5  # with heavy tails, a coefficient this many errors from 0 hardly feels the penalty
_NODES = np.sinh(np.linspace(-7, 7, 81)) / 8  # in units of the prior's SD
_LEAST_SHARE = 0.05  # of a combination's precision that is due to the groups' means


def plan_moves(learnt: list[int], places: Places) -> Plan:
    """List each move's scale and the terms that may follow it, given the scales to learn."""
    steered = OUTER_SD if OUTER_SD in learnt else INNER_SD
    scales = learnt + [TRADE] * (OUTER_SD in learnt)
    plan = [(scale, slice(None if scale == steered else 0)) for scale in scales]
    penalized = slice(places.penalized, places.crossed[0])
    plan += [(scale, penalized) for scale in (PENALTY, TAILS) if scale in learnt]
    return plan + list(enumerate(map(slice, places.crossed, places.crossed[1:]), FIRST_CROSSED_SD))


def _steering(layout: Layout, mode: Point, metric: Metric) -> Steering:
    """Split the terms' part in the outermost groups' means into independent combinations."""
    if not mode.effects:
        matrix, vector = np.empty((0, 1)), np.empty(0)
        return Steering(matrix, matrix, vector, vector, vector, 1.0, 1.0)
    working = Working(layout, len(mode.effects) == 2)
    root, residuals = working.linearize(mode)
    effects, shares, falls = (x[-1] for x in working.best_effects(residuals, root, mode.scales))
    scale, _, powers = working.levels[-1]
    sd, gaps = mode.scales[scale], slice(layout.places.log_gaps, layout.places.penalized)
    weights = np.sqrt(powers / shares) / sd
    falls[:, gaps] = 0  # they do not enter the predictor linearly
    means, directions = falls * weights[:, None], metric.directions.astype(float)
    losses = 1 - 1 / np.sqrt(1 + metric.curvature)

    def shrunk(rows: np.ndarray) -> np.ndarray:
        return rows - (rows @ directions.T * losses) @ directions

    left, sizes, right = np.linalg.svd(shrunk(means * metric.prior_sd), full_matrices=False)
    kept = sizes**2 > _LEAST_SHARE
    read, write = left.T[kept] @ means, shrunk(right[kept]) * metric.prior_sd
    write[:, gaps] = 0
    return Steering(
        read,
        np.ascontiguousarray(np.linalg.solve(write @ read.T, write)),
        read @ mode.coefficients,
        np.minimum(sizes[kept] ** 2, 1 - 1e-6),
        left.T[kept] @ (effects * weights),
        float(sd),
        float(np.median(sd**2 * (1 / shares - 1))),
    )


def moves_of(plan: Plan, layout: Layout, mode: Point, metric: Metric) -> Moves:
    """Fit the planned moves to an approximation of the posterior."""
    scale, followers = (
        np.array([x for x, _ in plan], np.int64),
        np.zeros((len(plan), metric.prior_sd.size), bool),
    )
    for move, (_, span) in enumerate(plan):
        followers[move, span] = True
    span, nodes = slice(layout.places.penalized, layout.places.crossed[0]), np.empty(0)
    learnt = metric.curvature / (1 + metric.curvature) @ metric.directions[:, span] ** 2
    information = (1 / np.maximum(1 - learnt, 1e-6) - 1) / metric.prior_sd[span] ** 2  # marginal
    pull = mode.coefficients[span] * (information + metric.prior_sd[span] ** -2)
    heavy = mode.scales[TAILS] > 0
    # With more terms than students, the errors of so many quantiles outweigh what they gain.
    carried = heavy & ((scale == TAILS) | ((scale == PENALTY) & (pull.size <= layout.students)))
    if heavy:
        nodes = _NODES * coefficient_sd(mode.scales[PENALTY], mode.scales[MIXING])
        followers[carried, span] &= np.abs(pull) <= _CLEAR * np.sqrt(information)
    logs = nodes[:, None] * (pull - information * nodes[:, None] / 2)
    grid = Grid(nodes, np.exp(logs - logs.max(axis=0, initial=0)) + 1e-4)
    reads_rows = followers.any(axis=1) | (scale == TRADE) | (scale >= OUTER_SD)
    dear = reads_rows & (carried | (layout.clusters.weights.size > 0 and not layout.normal))
    return Moves(scale, followers, carried, dear, grid, _steering(layout, mode, metric))
