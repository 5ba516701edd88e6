"""Log densities and draws are right whether NumPy or Numba evaluates the graph."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import log_expit

from bayes_edu.inference.graph import log_density, simulator
from tests.statistical import assert_passes

BOTH_WAYS = pytest.mark.parametrize("work", [0, np.inf], ids=["numpy", "numba"])


@BOTH_WAYS
def test_a_logit_keeps_its_digits_in_the_tails(work):
    log_odds = np.repeat([-900.0, -40, -1e-9, 0, 2, 40, 900], 2)
    outcomes = np.arange(log_odds.size) % 2
    with pm.Model() as graph:
        pm.Bernoulli("y", logit_p=pm.Normal("x", shape=log_odds.size), observed=outcomes)
    found = log_density(graph, ["y"], work)({"x": log_odds})["y"]
    np.testing.assert_allclose(found, log_expit((2 * outcomes - 1) * log_odds), rtol=1e-12)


@BOTH_WAYS
def test_rows_that_share_a_covariance(work):
    rng = np.random.default_rng(0)
    rows, root = rng.normal(size=(7, 3)), rng.normal(size=(3, 3))
    with pm.Model() as graph:
        unknown = pm.Normal("root", shape=(3, 3))
        pm.MvNormal("y", 0, cov=unknown @ unknown.T, observed=rows)
    found = log_density(graph, ["y"], work)({"root": root})["y"]
    np.testing.assert_allclose(found, stats.multivariate_normal(cov=root @ root.T).logpdf(rows))


def test_categories_are_drawn_at_their_chances():
    chances, count = np.array([[0.2, 0.0, 0.5, 0.3], [0.0, 0.9, 0.1, 0.0]]), 20_000
    with pm.Model() as graph:
        pm.Categorical("y", p=chances, shape=(count, 2))
    shares = np.eye(4)[simulator(graph, ["y"], (), 0)({})["y"]].mean(axis=0)
    possible = chances > 0
    assert not shares[~possible].any()
    assert_passes((shares - chances)[possible] / np.sqrt(chances * (1 - chances) / count)[possible])
