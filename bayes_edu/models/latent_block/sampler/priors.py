"""The priors as tables. Fixed sizes, open sizes and ICL differ only in one table of weights."""

import numpy as np
from scipy.special import gammaln, logsumexp

from bayes_edu.models.latent_block.sampler.state import Marginal, SidePrior


def log_rising(base: float, most: int) -> np.ndarray:
    """Return log[base (base + 1) ... (base + n - 1)] for n from 0 to ``most``."""
    return gammaln(base + np.arange(most + 1)) - gammaln(base)


def block_table(concentration: np.ndarray, answers: int) -> Marginal:
    """Tabulate a block's log marginal likelihood. All categories but the first are alike."""
    terms = np.empty((3, answers + 1))
    for row, base in enumerate((*concentration[:2], concentration.sum())):
        terms[row] = log_rising(base, answers)
    return Marginal(terms, concentration.size)


def label_weight(groups: np.ndarray, units: int, concentration: float) -> np.ndarray:
    """Return the constant in the Dirichlet-multinomial log probability of a label vector."""
    return gammaln(groups * concentration) - gammaln(units + groups * concentration)


def size_prior(groups: int | None, slots: int, rate: float) -> np.ndarray:
    """Return log P(k groups) for k from 0: a truncated Poisson, or certainty about ``groups``."""
    sizes = np.arange(slots + 1)
    allowed = sizes > 0 if groups is None else sizes == groups
    terms = np.where(allowed, sizes * np.log(rate) - gammaln(sizes + 1), -np.inf)
    return terms - np.logaddexp.reduce(terms)


def side_prior(units: int, concentration: float, log_sizes: np.ndarray) -> SidePrior:
    """Sum the names and the number of groups out of the prior (Miller and Harrison 2018)."""
    sizes = np.arange(1, len(log_sizes))
    empty = sizes - sizes[:, None]
    namings = np.where(empty >= 0, gammaln(sizes + 1) - gammaln(np.abs(empty) + 1), -np.inf)
    joint = log_sizes[1:] + namings + label_weight(sizes, units, concentration)
    return SidePrior(
        concentration,
        log_rising(concentration, units),
        np.pad(logsumexp(joint, axis=1), 1, constant_values=-np.inf),
        np.pad(joint, (1, 0), constant_values=-np.inf),
        open=bool(np.isfinite(log_sizes).sum() > 1),
    )


def icl_weights(prior: SidePrior, fixed: int | None = None) -> np.ndarray:
    """Return the weights that make the log joint the ICL.

    It counts the occupied groups, or else ``fixed`` groups of which some may be empty.
    """
    sizes = np.arange(1, len(prior.log_weight) - 1)
    counted = sizes if fixed is None else np.full(sizes.size, fixed)
    weights = np.full(len(prior.log_weight), -np.inf)
    weights[1:-1] = label_weight(counted, len(prior.log_rising) - 1, prior.concentration)
    return weights
