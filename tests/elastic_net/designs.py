"""Simulated designs that break the plain model's assumptions, and an independent reference."""

import numpy as np
import pandas as pd
from scipy import optimize, stats
from scipy.special import expit, log_expit, logsumexp

FEW_LARGE = pd.Series([1, -0.8, 0.6, 0.5, -0.4], [f"x{k}" for k in range(5)])


def unequal_weights(seed, schools=200):
    """A rare outcome in schools whose weights are unrelated to anything. group_sd is 0.8."""
    rng = np.random.default_rng(seed)
    school, x = np.arange(schools).repeat(25), rng.normal(size=25 * schools)
    outcome = rng.binomial(1, expit(-3 + 0.5 * x + rng.normal(0, 0.8, schools)[school]))
    weight = rng.lognormal(0, 1, schools)[school]
    return pd.DataFrame({"advanced": outcome, "x": x, "school": school, "weight": weight})


def few_large_effects(seed):
    """Five large coefficients among 160."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(1500, 160))).add_prefix("x")
    return data.assign(advanced=rng.binomial(1, expit(data[FEW_LARGE.index] @ FEW_LARGE)))


def missing_at_random(seed, students=2000, predictors=12):
    """Only x0 matters, by 1. It lacks 30% of its answers, by its neighbour x1 and the outcome."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=(students, predictors // 6)).repeat(6, axis=1)
    data = pd.DataFrame(0.76 * shared + rng.normal(0, 0.65, shared.shape)).add_prefix("x")
    latent = data["x0"] + rng.logistic(size=students)
    gap = rng.random(students) < expit(-1.3 + data["x1"] + 0.5 * (latent > 0))
    return data.assign(x0=data["x0"].mask(gap), advanced=(latent > 0) * 1, score=latent)


def weighted_likelihood_estimates(terms, outcome, school, weights):
    """Maximize the schools' weighted likelihoods, each integrated on a fixed fine grid.

    Returns the intercept, the coefficients, and the schools' SD.
    """
    school, z = pd.factorize(school)[0], np.linspace(-6, 6, 61)
    of_school = np.bincount(school, weights) / np.bincount(school)
    within, members = weights / of_school[school], np.eye(school.max() + 1)[school].T
    terms, sign = np.column_stack([np.ones(len(terms)), terms]), 2 * np.asarray(outcome) - 1

    def loss(x):
        rows = log_expit(sign[:, None] * ((terms @ x[:-1])[:, None] + x[-1] * z))
        schools = logsumexp(members @ (within[:, None] * rows), axis=1, b=stats.norm.pdf(z))
        return -np.average(schools, weights=of_school)

    return optimize.minimize(loss, np.append(np.zeros(terms.shape[1]), 1.0)).x
