"""The sweeps are the PyMC model."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import bayes_edu as be
from bayes_edu.checks.criterion import FALSE_ALARM_RATE, outliers
from bayes_edu.inference import graph as graphs
from bayes_edu.models.cca.ordinal import truncated_normal
from tests.statistical import agreement, assert_passes, geweke

VARIANTS = list(product(("normal", "ordinal"), ("diffuse", "regularized", "sparse")))
QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}


def small_model(likelihood, prior, forms=8, x=2, y=2, **options):
    """Three-point answers with gaps and a covariate; the last item has two points."""
    table = be.datasets.course_evaluations(forms, x, y, [0.7], [-0.5, 0.5], 0.1, random_seed=3)
    names = list(table)
    table[names[-1]] = 1 + (table[names[-1]] > 1)
    table.iloc[:2] = np.repeat([[1], [2]], x + y, axis=1)  # so that every item varies
    table["year"] = np.arange(forms) % 3
    scale = dict.fromkeys(names, (1, 3)) | {names[-1]: (1, 2)}
    return be.ProbabilisticCCA(
        table, names[:x], names[x:], likelihood, prior, covariates="year", scale=scale, **options
    )


def with_exact_latent_answers(sampler, rng):
    """The test restarts chains, so ordinal ones need their latent answers drawn, by rejection."""

    def state(values):
        state, data = sampler.state(values), sampler.data
        sampler.sweep(state, data, sampler.priors, rng, 0, False)
        root = np.linalg.cholesky(state.covariance)
        for form, answers in enumerate(data.answers if "cutpoints" in sampler.free else ()):
            item = np.flatnonzero(~np.isnan(answers))
            low, high = (state.bounds[item, answers[item].astype(int) + up] for up in (0, 1))
            mean, fits, tries = data.design[form] @ state.coefficients, [], 64
            while not len(fits):
                latent = mean + rng.standard_normal((tries, len(root))) @ root.T
                fits = latent[((latent[:, item] > low) & (latent[:, item] < high)).all(axis=1)]
                tries = min(4 * tries, 100_000)
            state.latent[form] = fits[0]
        return state

    return replace(sampler, state=state)


def run_geweke(model, replicates, alter=lambda sampler: sampler, **options):
    rng, reported = np.random.default_rng(5), model._reported
    model._reported = lambda draws: reported(draws).assign(covariance=draws["covariance"])
    return geweke(
        model, replicates, alter=lambda s: alter(with_exact_latent_answers(s, rng)), **options
    )


@pytest.mark.parametrize(
    ("likelihood", "prior"), [("normal", "sparse"), ("normal", "diffuse"), ("ordinal", "sparse")]
)
def test_geweke(likelihood, prior):
    assert_passes(run_geweke(small_model(likelihood, prior), 250, rounds=3, sweeps=10))


@pytest.mark.slow
@pytest.mark.parametrize(("likelihood", "prior"), VARIANTS)
def test_geweke_at_length(likelihood, prior):
    model = small_model(likelihood, prior, x=3, y=3 if likelihood == "normal" else 2)
    z = run_geweke(model, 800, rounds=3, sweeps=15, seed=1)
    print(f"\n{likelihood}, {prior}: largest |z| {z.abs().max():.2f} of {len(z)}")
    assert_passes(z)


def test_geweke_catches_wrong_degrees_of_freedom():
    def count_two_forms_too_many(sampler):
        return replace(sampler, data=sampler.data._replace(forms=sampler.data.forms + 2))

    z = run_geweke(small_model("normal", "regularized"), 150, count_two_forms_too_many, rounds=3)
    assert any("precision" in name for name in outliers(z).index)


@pytest.mark.parametrize(
    "bounds", [(-np.inf, np.inf), (-0.2, 0.4), (-3, 0.1), (0.1, 4), (2, 2.2), (-np.inf, -6), (1, 3)]
)
def test_truncated_normal(bounds):
    rng = np.random.default_rng(1)
    draws = [truncated_normal(*map(float, bounds), rng) for _ in range(3000)]
    assert stats.kstest(draws, stats.truncnorm(*bounds).cdf).pvalue > FALSE_ALARM_RATE / 7


@pytest.mark.parametrize("likelihood", ["normal", "ordinal"])
def test_the_graphs_likelihood_is_scipys(likelihood):
    model = small_model(likelihood, "sparse", 12)
    graph, sampler = model.to_pymc(), model._sampler()
    values = graphs.simulator(graph, list(sampler.free), (), 2)({})
    values |= {"rank": np.array(2), "x_included": np.ones(2, int), "y_included": np.array([0, 1])}
    outcomes = graphs.simulator(graph, ["answers"], sampler.free, 3)(values)
    ours = graphs.log_density(graph, ["answers"], 0)(values | outcomes)["answers"]
    covariance, bounds = sampler.complete(values)["covariance"], sampler.state(values).bounds
    means, expected = model.terms @ values["coefficients"], []
    for mean, answers in zip(means, model.items.encode(outcomes["answers"]), strict=True):
        item = np.flatnonzero(~np.isnan(answers))
        normal = stats.multivariate_normal(mean[item], covariance[np.ix_(item, item)], seed=1)
        if model.ordinal:
            low, high = (bounds[item, answers[item].astype(int) + up] for up in (0, 1))
            expected.append(np.log(normal.cdf(high, lower_limit=low)))
        else:
            expected.append(normal.logpdf(answers[item]) - np.log(model.items.unit[item]).sum())
    np.testing.assert_allclose(ours, expected, atol=0.02 if model.ordinal else 1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_the_checks_ordinal_likelihood_is_the_graphs(seed):
    model = small_model("ordinal", "regularized", 40, x=4, y=3)
    graph, names = model.to_pymc(), ["answers", "link_scale"]
    # Parameters from the prior make some forms very improbable, which tries the tails.
    draw = graphs.simulator(graph, list(model._sampler().free), (), seed)({})
    ours, graphs_own = (f(graph, names, 0)(draw) for f in (model._log_density, graphs.log_density))
    for name in names:
        np.testing.assert_allclose(ours[name], graphs_own[name], rtol=1e-4)


def test_the_ordinal_likelihood_does_not_depend_on_the_cores():
    model = small_model("ordinal", "regularized", 1000, x=4, y=3)
    graph = model.to_pymc()
    draw = graphs.simulator(graph, list(model._sampler().free), (), 0)({})
    one, three = (model._log_density(graph, ["answers"], 0, n)(draw)["answers"] for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")
@pytest.mark.parametrize(("likelihood", "prior"), VARIANTS)
def test_agrees_with_nuts(likelihood, prior):
    model = small_model(
        likelihood, prior, 20, x=2, y=2 if likelihood == "normal" else 1, dimensions=1
    )
    nuts = model.fit(400, chains=2, sampler="nuts", **QUIET)
    ours = model.fit(4000, chains=2, **QUIET)
    draws = ours.reported
    if prior == "sparse":  # NUTS holds the indicators, so compare where they have its values
        same = np.ones((2, 4000), bool)
        for name in ("x_included", "y_included"):
            same &= (ours.raw[name].to_numpy() == nuts.raw[name].to_numpy()[0, 0]).all(axis=-1)
        kept = [np.flatnonzero(chain)[: same.sum(axis=1).min()] for chain in same]
        draws = draws.drop_vars("draw")
        draws = xr.concat([draws.isel(chain=c, draw=kept[c]) for c in range(2)], "chain")
    z = agreement(draws, nuts.reported)
    print(f"\n{likelihood}, {prior}: largest |z| {z.abs().max():.2f} of {len(z)}")
    assert_passes(z)


@pytest.mark.slow
@pytest.mark.parametrize(("likelihood", "prior"), VARIANTS)
def test_calibration(likelihood, prior):
    result = small_model(likelihood, prior, 20).calibrate(
        60, draws=100, chains=1, max_sweeps=3, **QUIET
    )
    worst = result.table[["shift_z", "spread_z"]].abs().max(axis=None)
    print(f"\n{likelihood}, {prior}: largest |z| {worst:.2f} of {2 * len(result.table)}")
    assert result.passed
