"""What every family and every option of a model promises. Each is a variant of the model's case."""

import functools
import inspect
import warnings

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_edu as be
from tests.cases import EVERY_NAME, NAMES, case

QUICK = {"draws": 50, "chains": 2, "random_seed": 3, "progressbar": False, "max_sweeps": 1}


@pytest.fixture(scope="module", params=EVERY_NAME)
def name(request):
    return request.param


def short_fit(model):
    with warnings.catch_warnings(action="ignore", category=be.ConvergenceWarning):
        return model.fit(**QUICK)


@pytest.fixture(scope="module")
def fit(name):
    return short_fit(case(name).model())


@pytest.fixture(scope="module")
def secret_fit(name):
    """A fit in which every ID of an individual holds the word SECRET."""
    tables = case(name).tables()
    for key, columns in case(name).ids.items():
        table = tables[key] = tables[key].copy()
        table.index = [f"SECRET{place}" for place in range(len(table))]
        for column in columns:
            table[column] = "SECRET<b>$^$/가" + table[column].astype(str)
    return short_fit(case(name).build(**tables))


def test_predictions_have_one_form_and_say_what_their_interval_is_for(name, fit):
    expected, new = (fit.predict(case(name).new(), noise=noise) for noise in (False, True))
    assert (expected.attrs["interval"], new.attrs["interval"]) == ("expected", "new")
    assert "the expected" in repr(expected)
    for table in (expected, new):
        lower, upper, sd, mean = (table[x].to_numpy() for x in ("lower", "upper", "sd", "mean"))
        assert np.isfinite(mean).all()
        assert (lower <= upper).all()
        assert (sd >= 0).all()
    assert new["sd"].to_numpy().mean() > expected["sd"].to_numpy().mean()


@pytest.mark.filterwarnings("ignore")
def test_ordinary_arviz_calls_work(fit):
    fit = fit.plausible_value(0)
    for group in ("posterior_predictive", "log_likelihood", "log_prior"):
        fit.extend(group)
    idata = fit.extend("prior", draws=50)
    for variable, draws in idata.posterior.data_vars.items():
        assert idata.prior[variable].shape[2:] == draws.shape[2:]
    shared = [v for v, x in idata.posterior.data_vars.items() if x[0, 0].size < 4]
    assert len(az.psense_summary(idata, var_names=shared))
    az.plot_prior_posterior(idata, var_names=shared[:3])
    with az.rc_context({"plot.max_subplots": 100}):  # a trial with groups has over 20 variables
        az.plot_trace_dist(idata)
    az.plot_loo_pit(idata)
    plt.close("all")


def test_a_file_without_data_names_nobody(secret_fit, tmp_path):
    secret_fit.save(tmp_path / "fit.nc", include_data=False)
    assert b"SECRET" not in (tmp_path / "fit.nc").read_bytes()
    shared = be.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        pd.DataFrame(shared.summary()), pd.DataFrame(secret_fit.summary()), check_index_type=False
    )
    assert not set(secret_fit.model.private_dims) & set(shared.idata.posterior.dims)
    with pytest.raises(AttributeError, match="include_data=False"):
        shared.predict(None)


def test_awkward_labels_survive_saving(secret_fit, tmp_path):
    secret_fit.save(tmp_path / "fit.nc")
    xr.testing.assert_equal(be.load(tmp_path / "fit.nc").idata, secret_fit.idata)


def test_report_is_self_contained_and_names_nobody(secret_fit, tmp_path):
    secret_fit.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert "SECRET" not in page
    assert "Not converged" in page
    assert page.count("<img") == page.count('src="data:image/png') >= 2
    assert "<script" not in page
    secret_fit.report(tmp_path / "fit.html", include_people=True)
    assert "SECRET<b>" not in (tmp_path / "fit.html").read_text(encoding="utf-8")


@functools.cache
def public_calls():
    classes = {type(case(name).model()) for name in EVERY_NAME}
    classes |= {model.fit_class for model in classes}
    return [
        (f"{owner.__name__}.{name}", inspect.signature(method).parameters)
        for owner in classes
        for name, method in inspect.getmembers(owner, inspect.isfunction)
        if not name.startswith("_")
    ]


@pytest.mark.parametrize(
    ("option", "default"), [("progressbar", True), ("random_seed", None), ("cores", None)]
)
def test_an_option_has_one_default_in_every_call(option, default):
    defaults = {call: given[option].default for call, given in public_calls() if option in given}
    assert defaults
    assert {call: value for call, value in defaults.items() if value is not default} == {}


@pytest.mark.parametrize("model", NAMES)
def test_every_model_has_a_classical_analysis(model):
    assert repr(case(model).model().classical())
