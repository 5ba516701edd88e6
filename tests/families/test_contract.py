"""What every family must do. A new one joins by a row in ``regression.ROWS``."""

import json
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.interpolate import make_interp_spline

from bayes_edu.checks.criterion import outliers
from bayes_edu.data.summary import DataSummary
from bayes_edu.families import choose_family
from bayes_edu.inference import graph as graphs
from bayes_edu.inference.nuts import sample_nuts
from bayes_edu.inference.settings import fit_settings
from bayes_edu.inference.tuned import sample_tuned
from tests.families.regression import ROWS, WITH_UPDATE, Regression, family_of
from tests.statistical import agreement, assert_passes, geweke

every_family = pytest.mark.parametrize("name", ROWS)


@cache
def drawn(name):
    """Return a model at one draw from its prior, with many replicates of its scores."""
    family, scores = family_of(name)
    model = Regression(family, scores[:24])
    graph = model.to_pymc()
    free = [rv.name for rv in graph.free_RVs]
    point = graphs.simulator(graph, free, (), 0)({})
    if "noise_sd" in point:
        point["noise_sd"] = np.array(0.6 * family.spread)
    replicate = graphs.simulator(graph, ["score"], free, 1)
    draws = {key: value[None] for key, value in point.items()}
    sd = point.get("noise_sd", 1.0) * family.noise_scale(
        draws, model.index, np.random.default_rng(0)
    )
    own = {key: draws[key][None] for key in family.free}
    posterior = graphs.labelled(graph, own, {"chain": [0], "draw": [0]})
    return SimpleNamespace(
        family=family,
        reported=family.reported(posterior).isel(chain=0, draw=0, missing_dims="ignore"),
        point=point,
        given=(model.predictor(point)[None], sd, draws),
        density=graphs.log_density(graph, ["score"], 0),
        replicates=np.array([replicate(point)["score"] for _ in range(2000)], float),
    )


def chance_up_to(case, scores):
    """P(score <= these), from SciPy and the family's reported quantities alone."""
    family, (predictor, sd, _) = case.family, case.given
    reported = case.reported
    noise, latent = stats.logistic() if family.kind == "logit" else stats.norm(), scores
    if "noise_df" in reported:
        df = float(reported["noise_df"])
        noise = stats.t(df, scale=df / (df + 1))
    if family.levels:
        cutpoints = (
            reported["cutpoints"] if "cutpoints" in reported else getattr(family, "edges", 0)
        )
        level = np.searchsorted(family.categories.values, scores, side="right")
        latent = np.hstack([-np.inf, cutpoints, np.inf])[level]
    elif "straightened_score" in reported:
        curve = make_interp_spline(reported["knot"], reported["straightened_score"], k=1)
        latent = curve(scores)
        if floor := family.floor:
            latent = np.where(scores < floor.value, -np.inf, np.maximum(latent, curve(floor.edge)))
        if top := family.ceiling:
            latent = np.where(scores >= top.value, np.inf, np.minimum(latent, curve(top.edge)))
    return noise.cdf(((latent - predictor) / sd)[0])


@every_family
def test_the_choice_is_read_from_the_values_and_survives_json(name):
    family, scores = family_of(name)
    assert family.kind == ROWS[name][2]
    stored, noise_by = json.loads(json.dumps(family.to_json())), ROWS[name][1].get("noise_by", ())
    again = choose_family(stored, scores[:5], {}, DataSummary(), noise_by)
    assert (again.to_json(), again.free, again.note()) == (stored, family.free, family.note())


@every_family
def test_log_densities_match_scipy(name):
    case = drawn(name)
    step = 1e-6 * case.family.spread
    for scores in case.replicates[:10]:
        mass = chance_up_to(case, scores + step) - chance_up_to(case, scores - step)
        wanted = np.log(mass / np.where(case.family.discrete(scores), 1, 2 * step))
        assert case.density(case.point | {"score": scores})["score"] == pytest.approx(
            wanted, abs=1e-4
        )
        assert case.family.log_density(scores, *case.given)[0] == pytest.approx(wanted, abs=1e-4)


@every_family
def test_random_draws_follow_the_density(name):
    case, z = drawn(name), {}
    uniform = np.random.default_rng(0).random(case.replicates.shape)
    predicted = np.vstack([case.family.scores(*case.given, row[None]) for row in uniform[:500]])
    for source, scores in (("graph", case.replicates), ("prediction", predicted)):
        for share in (0.02, 0.2, 0.5, 0.8, 0.98):
            point = np.quantile(case.replicates[:100], share, method="lower")
            chance = chance_up_to(case, np.full(scores.shape[1], point))
            error = np.sqrt(np.sum(chance * (1 - chance)) / len(scores)) + 1e-9
            z[source, share] = np.sum(np.mean(scores <= point, axis=0) - chance) / error
    assert_passes(z)


@every_family
def test_expected_scores_match_simulation(name):
    case = drawn(name)
    errors = case.replicates.mean(axis=0) - case.family.expected(*case.given)[0]
    assert_passes(errors / stats.sem(case.replicates))
    if case.family.levels:
        chances, values = case.family.probabilities(*case.given), case.family.categories.values
        wanted = [chance_up_to(case, np.full(len(chances), value)) for value in values]
        assert chances.cumsum(axis=1) == pytest.approx(np.transpose(wanted), abs=1e-6)


@every_family
def test_residuals_are_standard_normal(name):
    case = drawn(name)
    (predictor, sd, draws), copies = case.given, len(case.replicates)
    sd = np.tile(np.broadcast_to(sd, predictor.shape), copies)
    residuals = case.family.residuals(
        case.replicates.ravel(), np.tile(predictor, copies), sd, draws
    )
    assert stats.kstest(residuals[0], "norm").pvalue > 1e-4


def _geweke(name, replicates, learn_noise=None):
    family, scores = family_of(name)
    model = Regression(family, scores[:12], learn_noise)
    return geweke(model, replicates, rounds=4, sweeps=6)


@pytest.mark.parametrize("name", WITH_UPDATE)
def test_the_update_keeps_the_joint_distribution(name):
    assert_passes(_geweke(name, 150))


def test_a_wrong_prior_in_the_update_would_be_caught():
    family, scores = family_of("rubric")

    def alter(sampler):
        return replace(sampler, data=sampler.data._replace(spread_sd=0.45))

    assert len(outliers(geweke(Regression(family, scores[:12]), 150, 4, 6, alter=alter)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "learn_noise"), [*((name, None) for name in WITH_UPDATE), ("pass or fail", True)]
)
def test_the_update_keeps_the_joint_distribution_closely(name, learn_noise):
    assert_passes(_geweke(name, 3000, learn_noise))


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_UPDATE)
def test_the_update_agrees_with_nuts(name):
    family, scores = family_of(name)
    model = Regression(family, scores[:60])
    sampler, settings = model._sampler(), fit_settings(1000, 2, 1, 0, "auto", False, 1.0, None)
    ours = sample_tuned(sampler, lambda draws: draws, settings).draws
    nuts = sample_nuts(model.to_pymc(), sampler, lambda draws: draws, settings).draws
    assert_passes(agreement(ours, nuts))
