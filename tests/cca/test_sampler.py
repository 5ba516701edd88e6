"""The sweeps are the PyMC model."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import bayes_edu as be
from bayes_edu.checks.criterion import FALSE_ALARM_RATE, outliers
from bayes_edu.families.truncated import truncated_normal
from bayes_edu.inference import graph as graphs
from bayes_edu.models.cca.sampler.careless import _binomial
from tests.statistical import agreement, assert_passes, geweke

VARIANTS = list(product(("normal", "ordinal"), ("diffuse", "regularized", "sparse")))
TWO_LEVELS = {"groups": "course", "careless": True}
#: Each likelihood and prior with every form sincere; then with careless forms and groups.
EVERY = [(*variant, {}) for variant in VARIANTS]
EVERY += [(likelihood, "regularized", TWO_LEVELS) for likelihood in ("normal", "ordinal")]
QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}


def small_model(likelihood, prior, forms=8, x=2, y=2, **options):
    """Three-point answers with gaps and a covariate; the last item has two points."""
    table = be.datasets.course_evaluations(forms, x, y, [0.7], [-0.5, 0.5], 0.1, random_seed=3)
    names = list(table)
    table[names[-1]] = 1 + (table[names[-1]] > 1)
    table.iloc[:2] = np.repeat([[1], [2]], x + y, axis=1)  # so that every item varies
    table["year"], table["course"] = np.arange(forms) % 3, np.arange(forms) // 2 % 5
    options = {"careless": False} | options
    scale = dict.fromkeys(names, (1, 3)) | {names[-1]: (1, 2)}
    return be.ProbabilisticCCA(
        table, names[:x], names[x:], likelihood, prior, covariates="year", scale=scale, **options
    )


def with_exact_latent_answers(sampler, rng):
    """The test restarts chains, so ordinal ones need their hidden state drawn, by rejection."""

    def state(values):
        chain, data = sampler.state(values), sampler.data
        sampler.sweep(chain, data, sampler.priors, rng, 0, False)
        state, root, suspects = chain.state, np.linalg.cholesky(chain.covariance), data.suspects
        means = data.design @ data.rotation.T @ chain.coefficients
        odds = np.zeros(len(means))
        if data.group.size:
            means += data.group_unit * chain.group_offsets[data.group]
        if suspects.form.size:
            share, answer = chain.careless_share, chain.careless_answer[suspects.pattern]
            odds[suspects.form] = share / (1 - share) * answer * suspects.chance
        for form, answers in enumerate(data.answers if "cutpoints" in sampler.free else ()):
            item = np.flatnonzero(~np.isnan(answers))
            low, high = (state.bounds[item, answers[item].astype(int) + up] for up in (0, 1))
            fits, tries = [], 64
            while not len(fits):
                latent = means[form] + rng.standard_normal((tries, len(root))) @ root.T
                careless = rng.random(tries) < odds[form] / (1 + odds[form])
                inside = ((latent[:, item] > low) & (latent[:, item] < high)).all(axis=1)
                fits, tries = np.flatnonzero(careless | inside), min(4 * tries, 100_000)
            state.latent[form], state.careless.sincere[form] = latent[fits[0]], ~careless[fits[0]]
        return chain

    return replace(sampler, state=state)


def run_geweke(model, replicates, alter=lambda sampler: sampler, **options):
    rng, reported = np.random.default_rng(5), model._reported
    covariances = [f"{level}covariance" for level in model.spec.levels]
    model._reported = lambda draws: reported(draws).assign(draws[covariances])
    return geweke(
        model, replicates, alter=lambda s: alter(with_exact_latent_answers(s, rng)), **options
    )


@pytest.mark.parametrize(
    ("likelihood", "prior"), [("normal", "sparse"), ("normal", "diffuse"), ("ordinal", "sparse")]
)
def test_geweke(likelihood, prior):
    assert_passes(run_geweke(small_model(likelihood, prior), 250, rounds=3, sweeps=10))


@pytest.mark.parametrize("likelihood", ["normal", "ordinal"])
def test_geweke_with_groups_and_careless_forms(likelihood):
    model = small_model(likelihood, "regularized", 10, **TWO_LEVELS)
    assert_passes(run_geweke(model, 150, rounds=2, sweeps=10))


@pytest.mark.slow
@pytest.mark.parametrize(("likelihood", "prior", "options"), EVERY)
def test_geweke_at_length(likelihood, prior, options):
    y = 3 if likelihood == "normal" else 2
    model = small_model(likelihood, prior, 12 if options else 8, x=3, y=y, **options)
    z = run_geweke(model, 800, rounds=3, sweeps=15, seed=1)
    print(f"\n{likelihood}, {prior}, {options}: largest |z| {z.abs().max():.2f} of {len(z)}")
    assert_passes(z)


def test_geweke_catches_wrong_degrees_of_freedom():
    def count_two_forms_too_many(sampler):
        summed = sampler.data.summed._replace(forms=sampler.data.summed.forms + 2)
        return replace(sampler, data=sampler.data._replace(summed=summed))

    z = run_geweke(small_model("normal", "regularized"), 150, count_two_forms_too_many, rounds=3)
    assert any("precision" in name for name in outliers(z).index)


@pytest.mark.parametrize(
    "bounds", [(-np.inf, np.inf), (-0.2, 0.4), (-3, 0.1), (0.1, 4), (2, 2.2), (-np.inf, -6), (1, 3)]
)
def test_truncated_normal(bounds):
    rng = np.random.default_rng(1)
    draws = [truncated_normal(*map(float, bounds), rng) for _ in range(3000)]
    assert stats.kstest(draws, stats.truncnorm(*bounds).cdf).pvalue > FALSE_ALARM_RATE / 7


@pytest.mark.parametrize(("trials", "chance"), [(7, 0.3), (45, 0.9), (100_000, 0.002)])
def test_binomial(trials, chance):
    rng = np.random.default_rng(1)
    draws = np.array([_binomial(trials, chance, rng) for _ in range(3000)])
    exact = stats.binom(trials, chance)
    uniform = exact.cdf(draws) - rng.random(draws.size) * exact.pmf(draws)
    assert stats.kstest(uniform, "uniform").pvalue > FALSE_ALARM_RATE / 3


@pytest.mark.parametrize("likelihood", ["normal", "ordinal"])
def test_the_graphs_likelihood_is_scipys(likelihood):
    model = small_model(likelihood, "sparse", 12)
    graph, sampler = model.to_pymc(), model._sampler()
    values = graphs.simulator(graph, list(sampler.free), (), 2)({})
    values |= {"rank": np.array(2), "x_included": np.ones(2, int), "y_included": np.array([0, 1])}
    outcomes = graphs.simulator(graph, ["answers"], sampler.free, 3)(values)
    ours = graphs.log_density(graph, ["answers"], 0)(values | outcomes)["answers"]
    covariance, bounds = sampler.complete(values)["covariance"], sampler.state(values).state.bounds
    means, expected = model.forms.terms @ values["coefficients"], []
    for mean, answers in zip(means, model.forms.items.encode(outcomes["answers"]), strict=True):
        item = np.flatnonzero(~np.isnan(answers))
        normal = stats.multivariate_normal(mean[item], covariance[np.ix_(item, item)], seed=1)
        if model.forms.items.ordinal:
            low, high = (bounds[item, answers[item].astype(int) + up] for up in (0, 1))
            expected.append(np.log(normal.cdf(high, lower_limit=low)))
        else:
            expected.append(
                normal.logpdf(answers[item]) - np.log(model.forms.items.unit[item]).sum()
            )
    np.testing.assert_allclose(ours, expected, atol=0.02 if model.forms.items.ordinal else 1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_the_checks_ordinal_likelihood_is_the_graphs(seed):
    model = small_model("ordinal", "regularized", 40, x=4, y=3, **TWO_LEVELS if seed % 2 else {})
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
@pytest.mark.parametrize(("likelihood", "prior", "options"), EVERY)
def test_agrees_with_nuts(likelihood, prior, options):
    fixed = {"dimensions": 1, "between_dimensions": 1 if options else None}
    y = 2 if likelihood == "normal" else 1
    model = small_model(likelihood, prior, 20, x=2, y=y, **fixed, **options)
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
    print(f"\n{likelihood}, {prior}, {options}: largest |z| {z.abs().max():.2f} of {len(z)}")
    assert_passes(z)


@pytest.mark.slow
@pytest.mark.parametrize(("likelihood", "prior", "options"), EVERY)
def test_calibration(likelihood, prior, options):
    result = small_model(likelihood, prior, 20, **options).calibrate(
        60, draws=100, chains=1, max_sweeps=3, **QUIET
    )
    worst = result.table[["shift_z", "spread_z"]].abs().max(axis=None)
    print(f"\n{likelihood}, {prior}, {options}: largest |z| {worst:.2f} of {2 * len(result.table)}")
    assert result.passed
