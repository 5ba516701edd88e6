"""The records that the kernels read.

A chain's ``position`` holds the intercept, the unpenalized and the penalized coefficients, then
each group's intercept in units of ``group_sd``. Its ``scales`` are indexed by the names below.
"""

from typing import NamedTuple

import numpy as np

PENALTY, MIXING, GROUP_SD, STEP_SIZE, TUNING_STEPS = range(5)


class Layout(NamedTuple):
    """The design in canonical row order and single precision.

    A cell is a set of rows in one group, such as a class. Terms that are constant within cells,
    as the intercept and teachers' answers are, are stored and multiplied once for each cell.
    """

    own: np.ndarray  # (row, term)
    own_terms: np.ndarray  # their places in the position
    shared: np.ndarray  # (cell, term)
    shared_terms: np.ndarray
    cell: np.ndarray  # of each row
    group: np.ndarray  # of each row
    cell_group: np.ndarray  # empty without groups
    weights: np.ndarray
    group_weights: np.ndarray
    first_penalized: int
    first_group: int


class Outcomes(NamedTuple):
    """What the likelihood needs from the outcomes."""

    values: np.ndarray
    information: np.ndarray  # see Weights.group_information


class Metric(NamedTuple):
    """A normal approximation of the posterior, in a form that follows the penalty and group SD.

    With the groups integrated out, the coefficients over ``prior_sd`` have the likelihood's
    precision ``directions' diag(curvature) directions``.
    """

    prior_sd: np.ndarray
    directions: np.ndarray
    curvature: np.ndarray
    information: np.ndarray  # the precision that the data add to each coefficient's margin
    group_curvature: np.ndarray
    group_cross: np.ndarray  # (group, term): the likelihood's cross derivatives
    coefficient_sd: float  # the penalized coefficients' prior SD at which these were computed


class Hyperpriors(NamedTuple):
    """The model's priors as numbers."""

    free_mean: np.ndarray  # of the intercept and the unpenalized coefficients
    free_sd: np.ndarray
    learn_penalty: bool
    penalty_mu: float
    penalty_sigma: float
    learn_mixing: bool
    mixing_alpha: float
    mixing_beta: float
    group_sigma: float
