"""The records that the kernels read. A normal outcome is standardized in all of them."""

from typing import NamedTuple

import numpy as np

# Places in a chain's scales. The SDs of any crossed groupings follow.
PENALTY, MIXING, TAILS, NOISE_SD, OUTER_SD, INNER_SD, FIRST_CROSSED_SD = range(7)
# Not a scale, but a move: it trades the outer SD against the inner one.
TRADE = -1


class Places(NamedTuple):
    """Where each kind of term starts in a position, after the intercept and the exempt terms."""

    log_gaps: int
    penalized: int
    crossed: np.ndarray  # the effects of each crossed grouping, and then the end


class Clusters(NamedTuple):
    """The groups that are integrated out: runs of rows in units, and runs of units in clusters.

    With one grouping, each cluster is one unit. The weights are the powers to which their
    likelihoods are raised.
    """

    first_unit: np.ndarray  # of each cluster, and then the end
    first_row: np.ndarray  # of each unit, and then the end
    weights: np.ndarray
    unit_weights: np.ndarray


class Layout(NamedTuple):
    """The data in canonical row order, with the terms in single precision.

    A cell is a set of rows in one group, such as a class. Terms that are constant within cells,
    as the intercept and teachers' answers are, are stored and multiplied once for each cell.
    A block is some whole clusters, or some rows that lie in none, and stays in cache.
    """

    own: np.ndarray  # (row, term)
    own_terms: np.ndarray  # their places in the position
    shared: np.ndarray  # (cell, term)
    shared_terms: np.ndarray
    cell: np.ndarray  # of each row
    outcomes: np.ndarray
    weights: np.ndarray  # of each row, within its unit
    normal: bool
    students: float  # the sum of the rows' powers
    level_counts: np.ndarray  # the same for the level within each gap between cutpoints
    clusters: Clusters
    block_rows: np.ndarray  # the first of each block, and then the end
    block_clusters: np.ndarray
    places: Places


class Metric(NamedTuple):
    """A normal approximation of the posterior, in a form that follows the prior's precisions.

    The position over ``prior_sd`` has the likelihood's precision
    ``directions' diag(curvature) directions``.
    """

    prior_sd: np.ndarray
    directions: np.ndarray
    curvature: np.ndarray
    information: np.ndarray  # the likelihood's precision for each coefficient, given the others
    noise_sd: float  # at which these were computed


class Grid(NamedTuple):
    """Each penalized coefficient's approximate likelihood, on nodes that are symmetric about 0."""

    nodes: np.ndarray  # none unless the tails are heavy
    likelihoods: np.ndarray  # (node, coefficient)


class Steering(NamedTuple):
    """The combinations of terms that the groups' means inform, in a normal approximation."""

    read: np.ndarray  # (combination, term): its value at a position
    write: np.ndarray  # the change in position that raises it, and no other, by 1
    centres: np.ndarray
    variances: np.ndarray
    residuals: np.ndarray  # of the groups' means, along it
    sd: float  # of the groups, at which these were computed
    noise: float  # the usual variance of a group's mean about its intercept


class Moves(NamedTuple):
    """The moves of the scales in one sweep."""

    scale: np.ndarray  # the one that each moves
    followers: np.ndarray  # (move, term): whether the term moves with it
    carried: np.ndarray  # whether they keep their quantiles, and do not just stretch
    dear: np.ndarray  # whether a trial needs quadrature, or a product with the terms
    grid: Grid
    steering: Steering


class Hyperpriors(NamedTuple):
    """The model's priors as numbers."""

    free_mean: np.ndarray  # of the terms before the penalized ones
    free_sd: np.ndarray
    learn_penalty: bool  # else it falls with the noise's variance, as glmnet's does
    penalty_mu: float
    penalty_sigma: float
    mixing_alpha: float
    mixing_beta: float
    tails_alpha: float
    tails_beta: float
    noise_sigma: float
    group_sigma: float


class Chain(NamedTuple):
    """What a chain keeps between sweeps."""

    position: np.ndarray
    scales: np.ndarray
    cluster_effects: np.ndarray  # in units of their SD, as are the modes
    unit_effects: np.ndarray
    cluster_modes: np.ndarray  # where the last quadrature was centred
    unit_modes: np.ndarray


class Tuning(NamedTuple):
    """What a chain adapts during its warm-up, and where its moves are heading."""

    step_size: np.ndarray
    widths: np.ndarray  # of each move's slice or step
    headings: np.ndarray  # of each dear move: 1 or -1, or 0 before its first step
    sweeps: np.ndarray
