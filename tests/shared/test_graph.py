"""Log densities are right whether NumPy or Numba evaluates the graph."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import log_expit

from bayes_edu.inference.graph import log_density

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
