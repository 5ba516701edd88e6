"""The records that the sweep reads and writes."""

from typing import NamedTuple

import numpy as np


class Sums(NamedTuple):
    """All that the parameters need of some forms' answers on the normal scale."""

    forms: int
    products: np.ndarray  # (item, item)
    term_products: np.ndarray  # (term, item)
    gram: np.ndarray  # (term, term)
    group_sizes: np.ndarray
    group_totals: np.ndarray  # (group, item)
    group_terms: np.ndarray  # (group, term)


class Suspects(NamedTuple):
    """The forms that give one answer throughout. Under the normal likelihood, kinds of them."""

    eligible: int  # the forms of any kind on which carelessness would show
    pattern: np.ndarray  # the careless answer that each matches
    form: np.ndarray  # ordinal: its row in ``Data.answers``
    chance: np.ndarray  # ordinal: of a careless form's answers to items that are not ratings
    alike: np.ndarray  # normal: the forms of this kind
    sincere_rate: np.ndarray  # normal: the probability that a sincere student fills one in so


class Data(NamedTuple):
    """The answers: complete normal forms as sums, and all other forms one by one.

    Terms are rotated to be orthogonal, so that they can be drawn one at a time.
    """

    summed: Sums  # its gram also covers the forms in ``answers``
    answers: np.ndarray  # (form, item): standardized, or categories from 0; NaN if missing
    design: np.ndarray  # (form, term), for the forms in ``answers``
    group: np.ndarray  # of the same forms; empty without groups
    rotation: np.ndarray  # (term, rotated term)
    group_design: np.ndarray  # (group, term): the means
    group_unit: np.ndarray  # of each item: a group's effect is this times its offset
    categories: np.ndarray  # of each item
    keys: np.ndarray  # -1 for an item that runs against the others, else 1
    suspects: Suspects
    within_repeats: int  # of the moves of each level's link in a sweep
    between_repeats: int
    group_repeats: int  # of all the moves of groups


class LinkPrior(NamedTuple):
    """The priors of one level's covariance."""

    ridge: float
    scale_mu: float
    scale_sigma: float
    x_metric: np.ndarray  # the prior precision of a row of ``x_direction``
    x_metric_factor: np.ndarray
    y_size: float  # the expected number of y items in the link
    log_rank: np.ndarray
    sparse: bool
    log_inclusion_odds: float


class CarelessPrior(NamedTuple):
    """The beta prior of the careless share, and the Dirichlet prior of the careless answer."""

    alpha: float
    beta: float
    concentration: float


class Hyperparameters(NamedTuple):
    """The priors as numbers."""

    within: LinkPrior
    between: LinkPrior
    coefficient_sd: float
    cutpoint_sd: float
    careless: CarelessPrior


class Link(NamedTuple):
    """One level's covariance: the graph's free variables, then what follows from them."""

    x_precision: np.ndarray
    y_precision: np.ndarray
    x_direction: np.ndarray
    y_direction: np.ndarray
    link_scale: np.ndarray
    rank: np.ndarray
    x_included: np.ndarray
    y_included: np.ndarray

    x_link: np.ndarray  # A and B in  y | x ~ N(Psi B' A x, Psi), with Psi = y_precision^-1
    y_link: np.ndarray
    precision: np.ndarray
    covariance: np.ndarray


class Careless(NamedTuple):
    """The careless share and answer, and which forms are careless."""

    share: np.ndarray
    answer: np.ndarray
    sincere: np.ndarray  # of ``Data.answers``; a careless form's latent answers mean nothing
    passes: np.ndarray  # over the suspects in each sweep, as tuned


class State(NamedTuple):
    """One chain, but for the link between groups. The parts that a model lacks are empty."""

    within: Link
    coefficients: np.ndarray
    group_offsets: np.ndarray
    cutpoints: np.ndarray
    careless: Careless

    bounds: np.ndarray  # (item, category + 1): the sorted cutpoints between -inf and inf
    latent: np.ndarray  # ``Data.answers`` on the normal scale, without gaps
