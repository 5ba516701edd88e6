"""What every model promises. A model joins by adding a module to tests/cases."""

import _thread
import functools
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import bayes_edu as be
from bayes_edu.checks.criterion import z_limit
from bayes_edu.inference.chains import Chains
from bayes_edu.inference.draws import spaced
from tests.cases import NAMES, case
from tests.statistical import assert_passes

QUICK = {"draws": 50, "chains": 2, "random_seed": 3, "progressbar": False, "max_sweeps": 1}
REFITS = {"draws": 100, "chains": 2, "random_seed": 3, "progressbar": False, "max_sweeps": 2}
short_runs = pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")


@pytest.fixture(scope="module", params=NAMES)
def name(request):
    return request.param


@functools.cache
def default_fit(name):
    with warnings.catch_warnings(action="error"):
        return case(name).model().fit(random_seed=1, progressbar=False)


@pytest.fixture
def fit(name):
    yield default_fit(name)
    plt.close("all")


def test_default_fit_converges_without_warnings(fit):
    assert fit.diagnostics.converged
    assert fit.diagnostics.min_ess >= 400
    assert fit.diagnostics.max_rhat <= 1.01
    assert repr(fit.diagnostics).startswith("Converged")


def test_idata_is_labelled(name, fit):
    assert isinstance(fit.idata, xr.DataTree)
    assert {"posterior", "sample_stats", "observed_data"} <= set(fit.idata.children)
    posterior = fit.idata.posterior
    assert set(case(name).posterior) <= set(posterior.data_vars)
    assert posterior.sizes["chain"] == 4
    assert set(posterior.dims) <= set(posterior.coords)


def test_summary_repeats_the_verdict(fit):
    summary = fit.summary()
    assert {"mean", "lower", "upper"} <= set(summary.columns)
    assert "Converged" in repr(summary)
    assert "<table" in fit._repr_html_()
    assert "<table" in fit.model._repr_html_()


def test_graph_is_generative_and_fresh(fit):
    graph = fit.model.to_pymc()
    assert graph is not fit.model.to_pymc()
    assert not graph.potentials
    assert {rv.name for rv in graph.observed_RVs} == set(fit.model.observed)
    for rv in graph.free_RVs:
        assert fit.raw[rv.name].dims[2:] == graph.named_vars_to_dims.get(rv.name, ())


def test_a_free_variables_name_keeps_its_values(fit):
    for variable in fit.model._sampler().free.keys() & fit.joint.data_vars.keys():
        np.testing.assert_array_equal(fit.joint[variable], fit.raw[variable])


def test_pymcs_own_predictive_draws_agree_with_predict(name, fit):
    draws = xr.DataTree.from_dict({"posterior": spaced(fit.raw, 1000)})
    predictive = pm.sample_posterior_predictive(
        draws, fit.model.to_pymc(), random_seed=2, progressbar=False
    )
    assert_passes(case(name).agree(fit, predictive.posterior_predictive))


def test_predict_follows_the_rows_of_new(name, fit):
    new = case(name).new()
    predictions = fit.predict(new)
    assert predictions.index.equals(new.index)
    turned = fit.predict(new.iloc[::-1, ::-1])
    pd.testing.assert_frame_equal(turned.iloc[::-1], predictions, atol=0.1, check_frame_type=False)
    assert len(fit.predict(new.iloc[:1])) == 1


@short_runs
def test_same_seed_gives_the_same_draws_on_any_cores(name):
    model = case(name).model()
    one, two = (model.fit(cores=cores, **QUICK) for cores in (1, 2))
    xr.testing.assert_equal(one.idata.posterior, two.idata.posterior)
    assert not one.raw.equals(model.fit(**QUICK | {"random_seed": 4}).raw)


@short_runs
def test_shuffled_tables_give_the_same_posterior_and_are_not_modified(name):
    tables = case(name).tables()
    shuffled = {
        key: table.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
        for key, table in tables.items()
    }
    before = {key: table.copy() for key, table in shuffled.items()}
    first, second = (case(name).build(**t).fit(**QUICK) for t in (tables, shuffled))
    xr.testing.assert_allclose(first.reported, second.reported)
    for key, table in shuffled.items():
        pd.testing.assert_frame_equal(table, before[key])


def test_a_short_run_warns_once_and_says_so(name):
    with pytest.warns(be.ConvergenceWarning, match="Not converged") as caught:
        fit = case(name).model().fit(**QUICK)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert "Not converged" in repr(fit.summary())


def test_ctrl_c_keeps_the_finished_draws(name, monkeypatch):
    advance = Chains.advance

    def press_ctrl_c_after_some_draws(chains, first, count, sweeps, tuning):
        if not tuning and first >= 20 and chains.settings.draws == 5000:
            _thread.interrupt_main()
        return advance(chains, first, count, sweeps, tuning)

    # A process that was started in the background ignores Ctrl-C until it is told otherwise.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    monkeypatch.setattr("bayes_edu.inference.tuned._BLOCK_SECONDS", 1e-9)
    monkeypatch.setattr(Chains, "advance", press_ctrl_c_after_some_draws)
    with pytest.warns(be.ConvergenceWarning, match="interrupted"):
        fit = case(name).model().fit(draws=5000, chains=2, random_seed=1, progressbar=False)
    assert fit.diagnostics.interrupted
    assert not fit.diagnostics.converged
    assert fit.idata.posterior.attrs["interrupted"]
    assert fit.idata.posterior.sizes["draw"] == 20
    assert len(fit.summary())


@short_runs
def test_memory_budget_thins_people_and_changes_no_draw(name):
    model, options = case(name).model(), QUICK | {"draws": 100}
    whole, thinned = model.fit(**options), model.fit(**options, memory_budget=1e-9)
    xr.testing.assert_equal(whole.reported, thinned.reported)
    xr.testing.assert_equal(whole.raw.sel(draw=thinned.raw.draw), thinned.raw)
    if model._sampler().person_level:
        assert thinned.raw.sizes["draw"] == 25
    assert len(thinned.predict(case(name).new()))
    assert len(thinned.ppc(20).table)
    assert len(thinned.summary())


def test_added_groups_work_in_arviz(fit):
    before = fit.idata.posterior.to_dataset().copy(deep=True)
    for group in ("posterior_predictive", "log_likelihood", "prior"):
        assert group in fit.extend(group, draws=200).children
    xr.testing.assert_identical(fit.idata.posterior.to_dataset(), before)
    scalar = next(v for v in before.data_vars if v in fit.idata.prior and before[v].size < 50_000)
    az.summary(fit.idata, var_names=scalar)
    az.plot_trace(fit.idata, var_names=scalar)
    az.plot_prior_posterior(fit.idata, var_names=scalar)
    with warnings.catch_warnings(action="ignore"):
        az.plot_ppc_dist(fit.idata, kind="ecdf", num_samples=5)
        for variable in fit.model.observed:
            assert np.isfinite(az.loo(fit.idata, var_name=variable).elpd)
            assert np.isfinite(fit.loo(variable).elpd)
        assert list(be.compare({"a": fit, "b": fit}, variable).index) in (["a", "b"], ["b", "a"])


def test_checks_return_one_kind_of_result(fit):
    model = fit.model
    results = [
        fit.ppc(100),
        fit.prior_sensitivity(),
        model.check_recovery(fit, replicates=2, **REFITS),
        model.calibrate(10, **REFITS),
        model.cross_validate(2, **REFITS),
    ]
    for result in results:
        assert isinstance(result, be.CheckResult)
        assert result.verdict.endswith(".")
        assert len(result.table)
        assert result.failed == 0
        plot = result.plot()
        assert len(plot.table)
        assert plot._repr_png_().startswith(b"\x89PNG")
    assert not plt.get_fignums()


def test_simulation_keeps_the_design_and_priors(fit):
    model = fit.model
    first, again = (model.simulate(fit, random_seed=5) for _ in range(2))
    assert first.model.priors.to_dict() == model.priors.to_dict()
    xr.testing.assert_identical(first.truth, again.truth)
    for variable, real in model.observed.items():
        assert first.model.observed[variable].shape == real.shape
        assert not np.array_equal(first.model.observed[variable], real)
    rebuilt = first.model._rebuilt()
    assert [x.size for x in rebuilt.observed.values()] == [x.size for x in model.observed.values()]


def test_misspelt_names_get_a_suggestion(name, fit):
    prior = next(iter(fit.model.priors))
    with pytest.raises(be.DataError, match=f"Did you mean '{prior}'"):
        case(name).model(priors={prior + "x": 1})
    with pytest.raises(be.DataError, match="Did you mean 'priors'"):
        case(name).model(priorss={})
    with pytest.raises(be.DataError, match="Did you mean 'log_likelihood'"):
        fit.extend("loglikelihood")


def test_a_fit_too_large_for_memory_is_refused(name):
    with pytest.raises(be.DataError, match=r"GB of memory.*fewer draws"):
        case(name).model().fit(draws=10**11, progressbar=False)


def test_saved_fit_opens_whole_in_a_fresh_process(name, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    script = (
        "import sys, bayes_edu as be; from tests.cases import case;"
        "fit = be.load(sys.argv[1] + '/fit.nc'); fit.save(sys.argv[1] + '/again.nc');"
        "fit.predict(case(sys.argv[2]).new()).to_pickle(sys.argv[1] + '/predictions')"
    )
    root = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-c", script, tmp_path, name], check=True, cwd=root)
    predictions = pd.read_pickle(tmp_path / "predictions")
    pd.testing.assert_frame_equal(predictions, fit.predict(case(name).new()))
    loaded = be.load(tmp_path / "again.nc")
    assert type(loaded) is type(fit)
    xr.testing.assert_equal(loaded.idata, fit.idata)
    xr.testing.assert_equal(loaded.raw, fit.raw)
    assert repr(loaded) == repr(fit)
    assert repr(loaded.model) == repr(fit.model)
    assert loaded.settings == fit.settings


@pytest.mark.parametrize("number", [1, 2])
def test_every_format_still_opens_and_predicts(name, number):
    fit = be.load(Path(__file__).parent / "fixtures" / f"{name}-format-{number}.nc")
    expected = np.loadtxt(Path(__file__).parent / "fixtures" / f"{name}-format-{number}.txt")
    predictions = fit.predict(case(name).new()).select_dtypes("number")
    # Monte Carlo errors in units of sd / sqrt(draws), for normal draws and 90% intervals.
    errors = {"mean": 1, "sd": 0.71, "lower": 2.11, "upper": 2.11}
    tolerance = 1e-4 * (1 + predictions.abs())
    for column, error in errors.items():
        draws = fit.raw.sizes["chain"] * fit.raw.sizes["draw"]
        tolerance[column] += z_limit(expected.size) * error * predictions["sd"] * (2 / draws) ** 0.5
    if (name, number) == ("latent_block", 1):  # its table had no sd then
        predictions, tolerance = (table.drop(columns="sd") for table in (predictions, tolerance))
    np.testing.assert_array_less(np.abs(predictions.to_numpy() - expected), tolerance)
    assert len(fit.summary())


def test_an_edited_file_is_refused(fit, tmp_path):
    variable = next(v for v in fit.model._sampler().free if fit.raw[v].ndim > 2)
    cut = fit.raw.isel({fit.raw[variable].dims[-1]: slice(1, None)})
    edited = type(fit)(fit.model, fit.idata, cut, fit.reported, fit.diagnostics, fit.settings)
    edited.save(tmp_path / "fit.nc")
    with pytest.raises(be.DataError, match="edited or damaged"):
        be.load(tmp_path / "fit.nc")
