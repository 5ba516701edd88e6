import arviz as az
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import bayes_edu as be
from bayes_edu.inference.diagnostics import Diagnostics, mixing_table
from bayes_edu.inference.mixing import mixing_of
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
    ess, tail_ess, rhat = mixing_of(values[None])
    assert ess[0] == pytest.approx(az.ess(values, chain_axis=0, draw_axis=1), rel=1e-6)
    assert rhat[0] == pytest.approx(az.rhat(values, chain_axis=0, draw_axis=1), rel=1e-6)
    tails = az.ess(values, method="tail", prob=(0.05, 0.95), chain_axis=0, draw_axis=1)
    assert tail_ess[0] == pytest.approx(tails, rel=1e-6)


def test_a_tail_that_mixes_slowly_is_not_converged():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4, 1000))
    for half_chain in values.reshape(8, -1):  # its 25 largest draws come in one stay
        rest, top = np.split(half_chain[half_chain.argsort()], [475])
        half_chain[:] = np.insert(rng.permutation(rest), 200, top)
    verdict = diagnose(sticky=values)
    assert verdict.min_ess > 400 > verdict.min_tail_ess
    assert verdict.max_rhat < 1.01
    assert verdict.unreliable == ["sticky"]


def test_one_chain_is_never_converged():
    model = be.InteractionFactorAnalysis(
        be.datasets.school_scores(20, 6, 0.7), rank=0, family="normal"
    )
    with pytest.warns(be.ConvergenceWarning, match="One chain"):
        fit = model.fit(draws=4000, chains=1, random_seed=1, progressbar=False)
    assert not fit.diagnostics.unreliable
    assert not fit.diagnostics.converged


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
