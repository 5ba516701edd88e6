"""What a family's update takes. The types are the same for every kind, so it compiles once."""

from typing import NamedTuple

import numpy as np


class Curve(NamedTuple):
    """The broken line that takes a score's place on a fixed axis to its latent value.

    Its log slopes are ``basis @ bend``. Its heights at the knots keep the knots' own weighted mean
    and SD, which pins the latent scale.
    """

    widths: np.ndarray  # between the knots
    shares: np.ndarray  # of each knot in that mean and SD
    mean: float
    sd: float
    basis: np.ndarray  # (segment, bend)
    edge_segment: np.ndarray  # where each edge between two levels lies
    edge_part: np.ndarray


class Grouping(NamedTuple):
    """Rows whose noise shares one scale. An unused grouping is empty."""

    group: np.ndarray  # of each row
    counts: np.ndarray


class FamilyData(NamedTuple):
    """The scores and the family's priors. A score gives its latent value exactly, or bounds it."""

    exact: np.ndarray  # rows
    bounded: np.ndarray
    level: np.ndarray  # of each bounded row
    segment: np.ndarray  # of each row: that of its place, or else of its level's first edge
    part: np.ndarray  # how far along that segment
    curve: Curve
    groupings: tuple[Grouping, Grouping]
    moves: np.ndarray  # those of ``marginal.py`` that suit these scores
    tail_alpha: float
    tail_beta: float
    bend_sd: float
    spread_sd: float


class FamilyState(NamedTuple):
    """One chain. A variable that the family lacks is empty."""

    tail_weight: np.ndarray
    bend: np.ndarray
    noise_spread: np.ndarray
    noise_raw: tuple[np.ndarray, np.ndarray]
    # For the model: working ~ Normal(predictor, noise_sd^2 / weights).
    working: np.ndarray
    weights: np.ndarray
    # The rest is the update's own.
    steps: np.ndarray  # of the Metropolis moves
    heights: np.ndarray  # of the curve at its knots
    old_heights: np.ndarray
    bounds: np.ndarray  # of the levels on the latent scale, from -inf to inf
    segment_sums: np.ndarray  # (segment, sum)
    group_sums: np.ndarray  # (sum, group)
    tables: np.ndarray  # of Student's t: the current one and a proposal
    residuals: np.ndarray
    precisions: np.ndarray
    inverse_sds: np.ndarray
    segment: np.ndarray
    part: np.ndarray


class Rescaling(NamedTuple):
    """A model's priors, as far as they bear on a rescaling of its predictor and its noise.

    Attributes
    ----------
    intercept, intercept_mean, intercept_sd
        The intercept and its normal prior. An SD of 0 holds the predictor as it is.
    count, squares
        The number of other parameters that stretch with the predictor and have a normal or
        half-normal prior about 0, and their sum of (value / prior SD)^2.
    log_pull, log_precision
        The sums of (log value - mu) / sigma^2 and of 1 / sigma^2 over log-normal ones.
    noise_count, noise_squares
        As ``count`` and ``squares``, for the noise SDs. A count of 0 holds them as they are.
    """

    intercept: float
    intercept_mean: float
    intercept_sd: float
    count: float  # type: ignore[assignment]
    squares: float
    log_pull: float
    log_precision: float
    noise_count: float
    noise_squares: float
