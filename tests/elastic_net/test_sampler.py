"""The prior, the kernels and the sweep, each against something independent."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import integrate, stats
from scipy.special import expit, log_expit

import bayes_edu as be
from bayes_edu.checks.criterion import FALSE_ALARM_RATE, outliers
from bayes_edu.inference import graph as graphs
from bayes_edu.models.elastic_net import density
from bayes_edu.models.elastic_net.classical import solve_path
from bayes_edu.models.elastic_net.distribution import ElasticNet
from tests.statistical import agreement, assert_passes, geweke

QUIET = {"progressbar": False, "cores": 1}
SHAPES = [(3.0, 0.0), (3.0, 0.5), (3.0, 1.0), (0.05, 0.2), (4000.0, 0.9), (50.0, 1 - 1e-9)]
OPTIONS = {
    "default": {},
    "groups": {"group": "school", "unpenalized": ["confidence_1"], "priors": {"group_sd": 1.5}},
    "learnt mixing": {"mixing": None},
    "lasso": {"mixing": 1},
    "ridge": {"mixing": 0},
    "fixed penalty": {"penalty": 2.0, "priors": {"intercept": {"mu": -1, "sigma": 1}}},
}


def survey(students, predictors, schools, **options):
    """Return a model whose last predictor describes the school."""
    data = be.datasets.student_survey(students, predictors, 2, schools=schools)
    data["climate"] = np.sin(pd.factorize(data["school"])[0])
    rng = np.random.default_rng(0)
    data["weight"] = rng.lognormal(0, 0.3, students) * np.exp(data["climate"])
    return be.ElasticNetLogit(data, predictors=list(data.columns[2:-1]), **options)


def unnormalized(x, penalty, mixing):
    return np.exp(-penalty * (mixing * abs(x) + (1 - mixing) * x**2 / 2))


@pytest.mark.parametrize(("penalty", "mixing"), SHAPES)
def test_prior_density_and_draws_match_quadrature(penalty, mixing):
    grid = np.linspace(-15, 15, 60_001) * density.coefficient_sd(penalty, mixing)
    area = integrate.cumulative_trapezoid(unnormalized(grid, penalty, mixing), grid, initial=0)
    assert density.log_constant(penalty, mixing) == pytest.approx(np.log(area[-1]), abs=1e-6)
    with pm.Model() as graph:
        ElasticNet("x", penalty, mixing, shape=5000)
    draws = graphs.simulator(graph, ["x"], (), 0)({})
    expected = np.log(unnormalized(draws["x"], penalty, mixing) / area[-1])
    np.testing.assert_allclose(graphs.log_density(graph, ["x"], 0)(draws)["x"], expected, atol=1e-6)
    test = stats.kstest(draws["x"], lambda x: np.interp(x, grid, area / area[-1]))
    assert test.pvalue > FALSE_ALARM_RATE / len(SHAPES)


@pytest.mark.filterwarnings("error")
def test_pymc_draws_from_the_prior_by_its_own_backend():
    draws = pm.draw(ElasticNet.dist([2.0, 8.0], 1.0, shape=(4000, 2)), random_seed=1)
    assert_passes((np.abs(draws).mean(axis=0) * [2, 8] - 1) * np.sqrt(4000))


def test_kernels_match_numpy():
    log_odds, one = np.linspace(-80, 80, 801), np.ones(1)
    for outcome in (0.0, 1.0):
        ours = [density.log_likelihood(x * one, one, 0.0, outcome * one, one) for x in log_odds]
        np.testing.assert_allclose(ours, log_expit((2 * outcome - 1) * log_odds), atol=2e-9)
    model = survey(3000, 40, 30, group="school", weights="weight")
    layout, outcome = model.layout, model.observed["outcome"][model.order].astype(float)
    assert layout.shared.shape == (30, 2)
    position = np.random.default_rng(0).normal(0, 0.3, 72)
    terms = np.column_stack([np.ones(3000), model.matrix, 0.7 * np.eye(30)[model.group_index]])
    terms, log_odds, gradient = terms[model.order], np.empty(3000), np.empty(72)
    density.evaluate(position, 0.7, layout, outcome, log_odds, gradient)
    np.testing.assert_allclose(log_odds, terms @ position, atol=1e-5)
    expected = (layout.weights * (outcome - expit(log_odds))) @ terms
    np.testing.assert_allclose(gradient, expected, atol=1e-3)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name == "groups" else pytest.mark.slow) for name in OPTIONS],
)
def test_geweke(name):
    z = geweke(survey(24, 3, 4, **OPTIONS[name]), replicates=400, rounds=4, sweeps=4)
    print(f"Geweke, {name}: largest |z| {z.abs().max():.2f} of {len(z)}")
    assert_passes(z)


def test_geweke_catches_a_shifted_penalty_prior():
    def plant(sampler):
        priors = sampler.priors._replace(penalty_mu=sampler.priors.penalty_mu + 0.6)
        return replace(sampler, priors=priors)

    z = geweke(survey(24, 3, 4), replicates=1000, rounds=3, sweeps=4, alter=plant)
    assert "penalty" in outliers(z)


def test_without_data_the_sampler_returns_the_hyperprior():
    model = survey(24, 30, 4, mixing=None)
    model.layout = model.layout._replace(weights=np.full(24, 1e-12))
    draws, prior = model.fit(random_seed=1, **QUIET).raw, model.priors["penalty"]
    rng, dims = np.random.default_rng(0), ("chain", "draw")
    expected = {
        "penalty": (dims, rng.normal(prior["mu"], prior["sigma"], (4, 5000))),
        "mixing": (dims, rng.beta(2, 2, (4, 5000))),
    }
    ours = xr.Dataset({"penalty": np.log(draws["penalty"]), "mixing": draws["mixing"]})
    assert_passes(agreement(ours, xr.Dataset(expected)))


@pytest.mark.parametrize("options", [{}, {"weights": "weight", "unpenalized": ["climate"]}])
def test_the_graphs_mode_is_the_librarys_solution(options):
    flat = dict.fromkeys(["intercept"] + ["unpenalized_coefficients"] * bool(options), 10000.0)
    model = survey(300, 12, 10, penalty=20.0, priors=flat, **options)
    (solution,) = solve_path(model, np.array([20 / model.weights.likelihood.sum()]), 1e-10)
    assert 2 < np.count_nonzero(solution) < solution.size - 2
    graph, free = model.to_pymc(), len(model.coords["unpenalized"])
    logp = graph.compile_fn(graph.logp(), mode="FAST_COMPILE", on_unused_input="ignore")

    def height(x):
        point = {"centred_intercept": np.array(x[0]), "penalized_coefficients": x[1 + free :]}
        return logp(point | ({"unpenalized_coefficients": x[1 : 1 + free]} if free else {}))

    # The density is concave and its corners lie along the axes, so this proves a global mode.
    steps = 1e-5 * np.vstack([np.eye(solution.size), -np.eye(solution.size)])
    assert all(height(solution + step) < height(solution) for step in steps)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"mixing": None},
        {"mixing": 1, "group": "school", "unpenalized": ["confidence_1"]},
        {"group": "school", "weights": "weight"},
    ],
    ids=["learnt mixing", "lasso with groups", "weighted groups"],
)
def test_agreement_with_nuts(options):
    model = survey(300, 8, 15, **options)
    ours, nuts = (model.fit(2000, random_seed=1, sampler=s, **QUIET) for s in ("auto", "nuts"))
    z = agreement(ours.raw, nuts.raw)
    print(f"NUTS, {options}: largest |z| {z.abs().max():.2f} of {len(z)}; {nuts.diagnostics}")
    assert_passes(z)


@pytest.mark.slow
def test_calibration():
    model = survey(80, 6, 8, group="school", mixing=None, unpenalized=["climate"])
    result = model.calibrate(200, random_seed=1, **QUIET)
    print(result)
    assert result.passed
