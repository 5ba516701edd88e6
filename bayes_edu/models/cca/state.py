"""The records that the sweeps read and write."""

from typing import NamedTuple

import numpy as np


class Data(NamedTuple):
    """The answers: complete normal forms as sums of products, and all other forms one by one."""

    forms: int
    products: np.ndarray  # (item, item), over the complete normal forms
    design_products: np.ndarray  # (term, item), over the same forms
    answers: np.ndarray  # (form, item): standardized, or categories from 0; NaN if missing
    design: np.ndarray  # (form, term), for the forms in ``answers``
    design_values: np.ndarray  # the eigenvalues of design' design, over all forms
    design_vectors: np.ndarray
    categories: np.ndarray  # of each item
    keys: np.ndarray  # -1 for an item that runs against the others, else 1


class Hyperparameters(NamedTuple):
    """The priors as numbers."""

    ridge: float
    coefficient_sd: float
    cutpoint_sd: float
    scale_mu: float
    scale_sigma: float
    x_metric: np.ndarray  # the prior precision of a row of ``x_direction``
    x_metric_factor: np.ndarray
    y_size: float  # the expected number of y items in the link
    log_rank: np.ndarray
    sparse: bool
    log_inclusion_odds: float


class State(NamedTuple):
    """One chain: the graph's free variables, then what follows from them."""

    coefficients: np.ndarray
    x_precision: np.ndarray
    y_precision: np.ndarray
    x_direction: np.ndarray
    y_direction: np.ndarray
    link_scale: np.ndarray
    rank: np.ndarray
    x_included: np.ndarray
    y_included: np.ndarray
    cutpoints: np.ndarray

    x_link: np.ndarray  # A and B in  y | x ~ N(Psi B' A x, Psi), with Psi = y_precision^-1
    y_link: np.ndarray
    precision: np.ndarray
    covariance: np.ndarray
    bounds: np.ndarray  # (item, category + 1): the sorted cutpoints between -inf and inf
    latent: np.ndarray  # ``Data.answers`` on the normal scale, without gaps
