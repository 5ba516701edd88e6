"""A quick normal approximation of the posterior, to shape the sampler's moves and starts."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit

from bayes_edu.models.elastic_net.density import coefficient_sd, penalty_for
from bayes_edu.models.elastic_net.records import Hyperpriors, Layout, Metric

_ROUNDS = 12
_LEAST_CURVATURE = 0.05  # below this the prior alone sets a direction's width


@dataclass(frozen=True)
class Approximation:
    """The mode under a normal prior of the best-fitting SD, and the curvature there."""

    coefficients: np.ndarray
    group_effects: np.ndarray
    penalty: float
    group_sd: float
    metric: Metric


def _terms(layout: Layout) -> np.ndarray:
    terms = np.empty((layout.first_group, layout.cell.size), np.float32)
    terms[layout.own_terms] = layout.own.T
    terms[layout.shared_terms] = layout.shared.T[:, layout.cell]
    return np.ascontiguousarray(terms.T)


def _spectrum(root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues of root' root that matter, and their vectors as rows."""
    wide = root.shape[0] < root.shape[1]
    if wide:
        root = root.astype(float)
    values, vectors = np.linalg.eigh((root @ root.T if wide else root.T @ root).astype(float))
    keep = values > min(_LEAST_CURVATURE, values[-1] / 2)
    values, vectors = values[keep], vectors[:, keep].T
    return values, vectors @ root / np.sqrt(values)[:, None] if wide else vectors


def approximate(
    layout: Layout, outcomes: np.ndarray, priors: Hyperpriors, penalty: float, mixing: float
) -> Approximation:
    """Alternate Newton steps with MacKay's (1992) updates of the prior SDs, from ``penalty``."""
    terms, weights, free = _terms(layout), layout.weights, layout.first_penalized
    rows, groups = len(terms), layout.group_weights.size
    members = sparse.csr_array((groups, rows), dtype=np.float32)
    if groups:
        places = (layout.group, np.arange(rows))
        members = sparse.csr_array((np.ones(rows, np.float32), places))
    sd = first_sd = coefficient_sd(penalty, mixing)
    group_sd = first_group_sd = priors.group_sigma / 2
    prior_mean = np.append(priors.free_mean, np.zeros(terms.shape[1] - free))
    coefficients, effects, log_odds = np.zeros(terms.shape[1]), np.zeros(groups), np.zeros(rows)
    for remaining in reversed(range(_ROUNDS)):
        prior_sd = np.append(priors.free_sd, np.full(terms.shape[1] - free, sd))
        fitted = expit(log_odds)
        residuals = weights * (outcomes - fitted)
        variances = weights * np.maximum(fitted * (1 - fitted), 1e-4)
        group_curvature = members @ variances
        cross = (members * variances.astype(np.float32)) @ terms
        group_prior = layout.group_weights / group_sd**2
        group_precision = group_curvature + group_prior
        # Taking this share of each group's mean off its rows integrates the groups out.
        share = (1 - np.sqrt(group_prior / group_precision)) / group_curvature
        root = terms - members.T @ (cross * share[:, None].astype(np.float32))
        root *= np.sqrt(variances, dtype=np.float32)[:, None]
        root *= prior_sd.astype(np.float32)
        curvature, directions = _spectrum(root)
        learnt = curvature / (1 + curvature)

        group_force = members @ residuals - group_prior * effects
        force = residuals.astype(np.float32) @ terms - (coefficients - prior_mean) / prior_sd**2
        force = prior_sd * (force - (group_force / group_precision) @ cross)
        step = prior_sd * (force - (learnt * (directions @ force)) @ directions)
        group_step = (group_force - cross @ step) / group_precision
        change = terms @ step.astype(np.float32) + members.T @ group_step
        sizes = np.append(0.5 ** np.arange(6), 0)[:, None]
        heights = log_expit((2 * outcomes - 1) * (log_odds + sizes * change)) @ weights
        heights -= (coefficients + sizes * step - prior_mean) ** 2 @ prior_sd**-2 / 2
        heights -= (effects + sizes * group_step) ** 2 @ group_prior / 2
        size = sizes[heights.argmax()]
        coefficients, effects = coefficients + size * step, effects + size * group_step
        log_odds = log_odds + size * change

        # One imaginary value at the starting SD keeps each update finite.
        new_sd, slopes = sd, coefficients[free:]
        if priors.learn_penalty:
            count = learnt @ np.sum(directions[:, free:] ** 2, axis=1)
            new_sd = np.sqrt((slopes @ slopes + first_sd**2) / (count + 1))
        count = np.sum(group_curvature / group_precision)
        new_group_sd = np.sqrt(
            (layout.group_weights @ effects**2 + first_group_sd**2) / (count + 1)
        )
        drift = np.abs(np.log([new_sd / sd, new_group_sd / group_sd])).max()
        if not remaining or (drift < 0.05 and np.sqrt(np.mean(change**2)) < 0.1):
            break
        sd, group_sd = float(new_sd), float(new_group_sd)
    kept = np.maximum(1 - learnt @ directions**2, 1e-9)
    metric = Metric(
        prior_sd,
        np.ascontiguousarray(directions, np.float32),
        curvature,
        (1 / kept - 1) / prior_sd**2,
        group_curvature,
        np.ascontiguousarray(cross, np.float32),
        float(sd),
    )
    return Approximation(coefficients, effects, penalty_for(sd, mixing), group_sd, metric)
