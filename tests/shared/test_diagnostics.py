import arviz as az
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from bayes_edu.inference.diagnostics import Diagnostics, mixing_table
from bayes_edu.inference.mixing import ess_and_rhat
from bayes_edu.output.tables import intervals


def autoregressive(rng, chains, draws, correlation):
    values = rng.normal(size=(chains, draws))
    for draw in range(1, draws):
        values[:, draw] += correlation * values[:, draw - 1]
    return values


def diagnose(**variables):
    draws = xr.Dataset({name: (("chain", "draw"), x) for name, x in variables.items()})
    return Diagnostics(mixing_table(draws), draws=4000, sweeps_per_draw=1)


@given(
    st.integers(0, 1000),
    st.integers(2, 4),
    st.integers(20, 500),
    st.floats(-0.8, 0.99),
    st.sampled_from([0, 2]),
    st.booleans(),
)
def test_ess_and_rhat_equal_arvizs(seed, chains, draws, correlation, gap, ties):
    values = autoregressive(np.random.default_rng(seed), chains, draws, correlation)
    values[0] += gap
    values = values.round() if ties else values
    ess, rhat = ess_and_rhat(values[None])
    assert ess[0] == pytest.approx(az.ess(values, chain_axis=0, draw_axis=1), rel=1e-6)
    assert rhat[0] == pytest.approx(az.rhat(values, chain_axis=0, draw_axis=1), rel=1e-6)


def test_nan_and_stuck_chains_fail_but_a_constant_does_not():
    good = np.random.default_rng(0).normal(size=(4, 1000))
    assert diagnose(good=good, constant=np.ones((4, 1000))).converged
    for bad in (good * np.nan, np.where(good > 3, np.inf, good), good[:, :1] + 0 * good):
        assert diagnose(good=good, bad=bad).unreliable == ["bad"]


@given(st.integers(0, 1000), st.integers(1, 50), st.floats(0.01, 0.99))
def test_intervals_are_numpys_quantiles(seed, count, prob):
    draws = np.random.default_rng(seed).normal(size=(count, 3))
    expected = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2], axis=0).T
    np.testing.assert_allclose(intervals(draws, prob)[["lower", "upper"]], expected, atol=1e-12)
