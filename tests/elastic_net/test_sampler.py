"""The prior, the kernels and the sweep, each against something independent."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import integrate, stats
from scipy.special import expit, log_expit, logsumexp

import bayes_edu as be
from bayes_edu.checks.criterion import FALSE_ALARM_RATE, outliers
from bayes_edu.families.gradients import Rows, height_and_slope
from bayes_edu.inference import graph as graphs
from bayes_edu.models.elastic_net import density
from bayes_edu.models.elastic_net.analyses.classical import solve_path
from bayes_edu.models.elastic_net.distribution import ElasticNet
from bayes_edu.models.elastic_net.sampler import likelihood
from bayes_edu.models.elastic_net.sampler.layout import lay_out
from bayes_edu.models.elastic_net.sampler.quadrature import Work
from tests.statistical import agreement, assert_passes, geweke

QUIET = {"progressbar": False, "cores": 1}
SHAPES = [(3.0, 0.0), (3.0, 0.5), (3.0, 1.0), (0.05, 0.2), (4000.0, 0.9), (50.0, 1 - 1e-9)]
SHAPES = [(*shape, 0.0) for shape in SHAPES]
SHAPES += [(3.0, 0.0, 1.0), (0.05, 0.2, 0.5), (300.0, 0.5, 0.9), (3.0, 1.0, 0.3), (3.0, 0.5, 1e-6)]
NESTED, CROSSED = {"group": ["school", "class"]}, {"group": ["school", "booklet"], "nested": False}
OPTIONS = {
    "default": {},
    "groups": {"group": "school", "unpenalized": ["confidence_1"], "priors": {"group_sd": 1.5}},
    "learnt mixing": {"mixing": None},
    "the paper's": {"tails": 0, "mixing": None},
    "lasso": {"mixing": 1},
    "ridge": {"mixing": 0},
    "fixed penalty": {"penalty": 2.0, "priors": {"intercept": {"mu": -1, "sigma": 1}}},
    "nested": NESTED,
    "score": {"outcome": "score"},
    "score, nested": {"outcome": "score", **NESTED},
    "score, crossed, fixed penalty": {"outcome": "score", "penalty": 30.0, **CROSSED},
    "levels": {"outcome": "level", "group": "school"},
}


def survey(students, predictors, schools, outcome="advanced", **options):
    """Return a model whose last predictor describes the school."""
    data = be.datasets.student_survey(students, predictors, 2, schools=schools)
    data["climate"] = np.sin(pd.factorize(data["school"])[0])
    rng, columns, rows = np.random.default_rng(0), list(data.columns[2:]), np.arange(students)
    data["weight"] = rng.lognormal(0, 0.3, students) * np.exp(data["climate"] + rows % 2 / 2)
    data["class"], data["booklet"] = data["school"] + (rows % 2).astype(str), rows % 3
    data["score"] = 500 + 40 * data["advanced"] + rng.normal(0, 30, students)
    data["score"] += 15 * rng.normal(size=2 * schools)[pd.factorize(data["class"])[0]]
    data["level"] = pd.qcut(data["score"], 4, labels=False)
    kind = be.ElasticNetLogit if outcome == "advanced" else be.ElasticNetRegression
    return kind(data, outcome, columns, **options)


def unnormalized(x, penalty, mixing, tails):
    q = penalty * (mixing * abs(x) + (1 - mixing) * x**2 / 2)
    return (1 + tails * q) ** (-1 - 1 / tails) if tails else np.exp(-q)


@pytest.mark.parametrize("shape", SHAPES)
def test_prior_density_and_draws_match_quadrature(shape):
    grid = np.sinh(np.linspace(-12, 12, 60_001)) * density.coefficient_sd(*shape[:2])
    area = integrate.cumulative_trapezoid(unnormalized(grid, *shape), grid, initial=0)
    assert density.log_constant(*shape) == pytest.approx(np.log(area[-1]), abs=1e-6)
    with pm.Model() as graph:
        ElasticNet("x", *shape, shape=5000)
    draws = graphs.simulator(graph, ["x"], (), 0)({})
    expected = np.log(unnormalized(draws["x"], *shape) / area[-1])
    np.testing.assert_allclose(graphs.log_density(graph, ["x"], 0)(draws)["x"], expected, atol=1e-6)
    test = stats.kstest(draws["x"], lambda x: np.interp(x, grid, area / area[-1]))
    assert test.pvalue > FALSE_ALARM_RATE / len(SHAPES)


@pytest.mark.filterwarnings("error")
def test_pymc_draws_from_the_prior_by_its_own_backend():
    draws = pm.draw(ElasticNet.dist([2.0, 8.0], 1.0, shape=(4000, 2)), random_seed=1)
    assert_passes((np.abs(draws).mean(axis=0) * [2, 8] - 1) * np.sqrt(4000))


def height_and_gradient(model, position, outer_sd, inner_sd):
    layout = lay_out(model.sample)[0]
    rows, units = layout.cell.size, layout.clusters.unit_weights.size
    work = Work(*np.zeros((5, units)), *np.zeros((3, rows), np.float32))
    scales, gradient = np.array([1, 0.5, 0, 1, outer_sd, inner_sd]), np.empty(position.size)
    integrand = likelihood.integrand_at(np.empty(rows), scales, layout, work)
    wanted = likelihood.HEIGHT + likelihood.SLOPES
    return likelihood.evaluate(position, layout, integrand, wanted, gradient), gradient


@pytest.mark.slow  # each kernel that Python calls is compiled apart
def test_kernels_match_numpy():
    for outcome in (0.0, 1.0):
        rows = Rows(np.zeros(1), np.array([outcome]), np.ones(1), False, 1.0)
        log_odds = np.linspace(-80, 80, 801)
        ours = [height_and_slope(rows, 0, 1, x, np.empty(1))[0] for x in log_odds]
        np.testing.assert_allclose(ours, log_expit((2 * outcome - 1) * log_odds), atol=2e-9)
    model = survey(3000, 40, 30, group="school", weights="weight")
    assert lay_out(model.sample)[0].shared.shape == (31, 2)
    position = np.random.default_rng(0).normal(0, 0.3, 42)
    terms = np.column_stack([np.ones(3000), model.matrix])
    residuals = model.observed["outcome"] - expit(terms @ position)
    expected = (model.sample.survey.likelihood * residuals) @ terms
    np.testing.assert_allclose(height_and_gradient(model, position, 0, 0)[1], expected, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("intercept", "sd"), [(0, 0.2), (-3, 0.8), (-4, 1.5), (0, 3)])
@pytest.mark.parametrize("size", [4, 30, 300])
def test_quadrature_matches_a_fine_grid(size, intercept, sd):
    model = survey(12 * size, 3, 12, weights="weight", **NESTED)
    position = np.array([intercept, 0.5, -0.5, 0.2, 0.3])
    truth = {"centred_intercept": intercept, "group_sd": sd, "penalized_coefficients": position[1:]}
    model = model.simulate(truth, random_seed=0).model
    groups, sign = model.sample.groups, 2 * model.observed["outcome"] - 1
    powers, z = model.sample.powers, np.linspace(-7, 7, 701)
    masses, offsets = stats.norm.pdf(z) * 0.02, sd * np.linspace(-14, 14, 1401)

    def exact(position):
        linear = position[0] + model.matrix @ position[1:]
        terms = powers.rows[:, None] * log_expit(sign[:, None] * (linear[:, None] + offsets))
        terms = pd.DataFrame(terms).groupby(groups.index[1]).sum().to_numpy()
        units = logsumexp(sliding_window_view(terms, z.size, axis=1), axis=2, b=masses)
        schools = pd.DataFrame(powers.units[:, None] * units).groupby(groups.cluster_of_unit).sum()
        return powers.clusters @ logsumexp(schools, axis=1, b=masses)

    height, gradient = height_and_gradient(model, position, sd, sd)
    assert height == pytest.approx(exact(position), abs=0.01)
    # The height is the target. The gradient only steers, so it is judged against its own SD.
    low, middle, high = (exact(position + step * np.eye(5)[0]) for step in (-0.01, 0, 0.01))
    slope, curvature = (high - low) / 0.02, (2 * middle - low - high) / 0.01**2
    assert gradient[0] == pytest.approx(slope, abs=0.1 * curvature**0.5)


@pytest.mark.slow
def test_geweke_with_more_terms_than_students():
    assert_passes(geweke(survey(24, 30, 4), replicates=400, rounds=4, sweeps=4))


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
    vars(model.sample.survey).update(weights=np.full(24, 1e-12), kish=1.0)
    draws, prior = model.fit(random_seed=1, **QUIET).raw, model.priors["penalty"]
    rng, dims = np.random.default_rng(0), ("chain", "draw")
    expected = {
        "penalty": (dims, rng.normal(prior["mu"], prior["sigma"], (4, 5000))),
        "mixing": (dims, rng.beta(2, 2, (4, 5000))),
        "tails": (dims, rng.beta(1, 31 / 24, (4, 5000))),
    }
    ours = draws[list(expected)].assign(penalty=np.log(draws["penalty"]))
    assert_passes(agreement(ours, xr.Dataset(expected)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "weight", "unpenalized": ["climate"]},
        {"outcome": "score", "penalty": 1200.0},
    ],
)
def test_the_graphs_mode_is_the_librarys_solution(options):
    flat = dict.fromkeys(["intercept"] + ["unpenalized_coefficients"] * ("weights" in options), 1e7)
    model = survey(300, 12, 10, priors=flat, **{"penalty": 20.0} | options)
    (solution,) = solve_path(
        model.sample,
        np.array([model.options["penalty"] / model.sample.survey.likelihood.sum()]),
        1e-10,
    )
    assert 2 < np.count_nonzero(solution) < solution.size - 2
    graph, free = model.to_pymc(), len(model.coords["unpenalized"])
    logp = graph.compile_fn(graph.logp(), mode="FAST_COMPILE", on_unused_input="ignore")

    def height(x):
        point = {"centred_intercept": np.array(x[0]), "penalized_coefficients": x[1 + free :]}
        point |= {"noise_sd_log__": np.array(3.0)} if "noise_sd" in model.priors else {}
        return logp(point | ({"unpenalized_coefficients": x[1 : 1 + free]} if free else {}))

    # The density is concave and its corners lie along the axes, so this proves a global mode.
    steps = (
        1e-5
        * model.sample.family.spread
        * np.vstack([np.eye(solution.size), -np.eye(solution.size)])
    )
    assert all(height(solution + step) < height(solution) for step in steps)


WEIGHTED = {"weights": "weight", "group": "school"}
AGAINST_NUTS = {
    "learnt mixing": {"mixing": None},
    "lasso with groups": {"mixing": 1, "group": "school", "unpenalized": ["confidence_1"]},
    "a score": {"outcome": "score", "group": "school"},
    "ordered levels": {"outcome": "level", "group": "school"},
    "weighted groups": WEIGHTED,
    "weighted score, nested": WEIGHTED | NESTED | {"outcome": "score"},
    "weighted levels, crossed": WEIGHTED | CROSSED | {"outcome": "level"},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", AGAINST_NUTS)
def test_agreement_with_nuts(name):
    model = survey(120, 5, 10, **AGAINST_NUTS[name])
    ours = model.fit(2000, random_seed=1, **QUIET)
    nuts = model.fit(700, 2, random_seed=1, sampler="nuts", **QUIET)
    z = agreement(ours.raw, nuts.raw)
    print(f"NUTS, {name}: largest |z| {z.abs().max():.2f} of {len(z)}; {nuts.diagnostics}")
    assert_passes(z)


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["advanced", "score", "level"])
def test_calibration(outcome):
    options = {"mixing": None, "unpenalized": ["climate"]} if outcome == "advanced" else {}
    model = survey(60, 6, 6, outcome, group="school", **options)
    result = model.calibrate(200, random_seed=1, draws=400, chains=1, max_sweeps=1, **QUIET)
    print(result)
    assert result.passed


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["advanced", "score", "level"])
def test_the_weighted_graph_has_the_sweeps_likelihood(outcome):
    """Integrate each school's effect out of the graph on a grid, at two sets of coefficients."""
    model = survey(60, 2, 4, outcome, weights="weight", group="school", penalty=5.0)
    graph, unit, family = model.to_pymc(), model.sample.family.spread, model.sample.family
    terms = graph.logp([graph["outcome"], graph["group_raw"], *graph.potentials])
    logp = graph.compile_fn(
        terms, inputs=graph.value_vars, mode="FAST_COMPILE", on_unused_input="ignore"
    )
    z, gaps, found = np.linspace(-6, 6, 31), np.ones(2 * (outcome == "level")), []
    for slopes in ([0.5, -0.5, 0.3], [-0.2, 0.8, -1.0]):
        point = {
            "centred_intercept": family.centre * model.sample.normal,
            "cutpoint_gaps_log__": np.log(gaps),
        }
        point |= {"penalized_coefficients": unit * np.array(slopes), "noise_sd_log__": np.log(unit)}
        point |= {"group_sd_log__": np.log(0.5 * unit), "group_raw": np.zeros(4)}
        point = {x.name: np.asarray(point[x.name], float) for x in graph.value_vars}
        base = logp(point)
        rises = [
            [logp(point | {"group_raw": x * school}) - base for x in z] for school in np.eye(4)
        ]
        ours = height_and_gradient(model, np.r_[0, gaps, slopes], 0, 0.5)[0]
        found.append(base + logsumexp(rises, axis=1).sum() - ours)
    assert found[0] == pytest.approx(found[1], abs=0.002)
