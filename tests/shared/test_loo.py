"""Our leave-one-out is ArviZ's."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from bayes_edu import DataError
from bayes_edu.checks.loo import psis_loo


def labelled(values):
    rows = {"row": [f"r{i}" for i in range(values.shape[2])]}
    return xr.DataArray(values, rows, ("chain", "draw", "row"), name="y")


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@given(st.integers(0, 99), st.integers(15, 900), st.floats(0.05, 1), st.floats(0.1, 2))
def test_every_field_equals_arvizs(seed, draws, efficiency, spread):
    values = labelled(-((np.random.default_rng(seed).normal(1, spread, (2, draws, 60))) ** 2) / 2)
    tree = xr.DataTree.from_dict({"log_likelihood": values.to_dataset()})
    ours, theirs = psis_loo(values.copy(), efficiency, 2), az.loo(tree, True, reff=efficiency)
    for name in ("elpd", "se", "p", "n_samples", "n_data_points", "warning", "good_k"):
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name))
    for name in ("elpd_i", "pareto_k", "log_weights"):
        xr.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    assert repr(ours) == repr(theirs)


def test_a_heavy_tail_warns_and_a_constant_row_is_exact():
    values = -(np.random.default_rng(1).normal(0, [0, 0.2, 3], (4, 500, 3)) ** 2) - 1
    with pytest.warns(UserWarning, match="for 1 of 3 observations"):
        result = psis_loo(labelled(values), 1.0, 1)
    assert result.elpd_i[0] == pytest.approx(-1)


def test_too_few_draws_are_refused():
    with pytest.raises(DataError, match="at least 25 draws"):
        psis_loo(labelled(np.zeros((2, 10, 3))), 1.0, 1)
