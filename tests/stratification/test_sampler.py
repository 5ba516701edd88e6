"""The sweep is the PyMC model."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bayes_edu as be
from bayes_edu.blocks.items import rasch_sums
from bayes_edu.checks.criterion import outliers
from benchmarks.stratification import SCALES
from tests.statistical import agreement, assert_passes, geweke
from tests.stratification.helpers import several_arms, trial_model

COVARIATES = ["pretest", "reading"]
DESIGN = {"covariates": COVARIATES, "groups": ["school"]}
OPTIONS = {
    "bare": {},
    "rasch": {"covariates": COVARIATES, "groups": ["school", "teacher"], "block": "pair"},
    "2pl": DESIGN | {"measurement": "2pl"},
    "quadratic, crossed": {"groups": ["teacher", "room"], "effect": "quadratic", "nested": False},
    "2pl, quadratic": {"covariates": COVARIATES, "measurement": "2pl", "effect": "quadratic"},
    "ceiling": DESIGN | {"scale": "ceiling"},
    "pass mark, graded rasch": DESIGN
    | {"scale": "pass mark", "graded": True, "measurement": "rasch"},
    "four levels, quadratic": DESIGN | {"scale": "four levels", "effect": "quadratic"},
    "four arms, pass mark": DESIGN | {"arms": True, "scale": "pass mark"},
    "four arms, ceiling, graded": DESIGN | {"arms": True, "scale": "ceiling", "graded": True},
    "four arms, graded": DESIGN | {"arms": True, "graded": True, "effect": "quadratic"},
}


def small_model(
    students=16, responses=30, sections=4, scale=None, graded=False, arms=False, **options
):
    if arms:
        roster, logs = several_arms(students + 8, sections - 1)
        roster["school"], options["control_label"] = roster.index // 8, "usual"
    else:
        roster, logs = be.datasets.tutoring_trial(students, 8, 4, responses, sections, covariates=2)
    if scale:
        noise = np.random.default_rng(0).normal(size=len(roster))
        roster["posttest"] = SCALES[scale](noise)
    if graded:
        options["top_scores"] = dict(zip(np.unique(logs["section"]), (3, 2), strict=False))
    roster.loc[[0, 5, 10], "posttest"] = np.nan
    roster["room"] = roster.index % 3
    return be.LatentPrincipalStratification(
        roster, logs, family="auto" if scale else "normal", **options
    )


@pytest.mark.parametrize("option", ["rasch", "2pl, quadratic", "ceiling", "four arms, graded"])
def test_geweke(option):
    assert_passes(geweke(small_model(**OPTIONS[option]), replicates=400, rounds=3))


@pytest.mark.slow
@pytest.mark.parametrize("option", OPTIONS)
def test_geweke_at_length(option):
    z = geweke(small_model(**OPTIONS[option]), replicates=800, rounds=3, sweeps=6, seed=1)
    print(f"{option}: largest |z| {z.abs().max():.2f} of {len(z)}")
    assert_passes(z)


def test_geweke_catches_a_bug_in_one_conditional():
    def double_a_prior(sampler):
        beliefs = sampler.priors.beliefs
        wrong = beliefs._replace(effect_slope=2 * beliefs.effect_slope)
        return replace(sampler, priors=sampler.priors._replace(beliefs=wrong))

    z = geweke(small_model(), 300, 3, alter=double_a_prior)
    assert "effect_slope spread" in outliers(z)


@pytest.mark.parametrize("value", [-30.0, 0.3, 30.0])
def test_rasch_sums_do_not_overflow(value):
    easiness = np.random.default_rng(0).normal(size=2000)
    sums = rasch_sums(value, np.arange(2000, dtype=np.uint32), np.exp(easiness))
    p = stats.logistic.cdf(value + easiness)
    expected = np.logaddexp(0, value + easiness).sum(), p.sum(), (p * (1 - p)).sum()
    assert sums == pytest.approx(expected, abs=1e-8)


def test_trait_summaries_match_numpy():
    sampler = small_model()._sampler()
    values = sampler.complete(sampler.start(np.random.default_rng(0)))
    trait = values["trait"]
    recorded = [values[f"sample_trait_{name}"] for name in ("mean", "sd", "iqr")]
    np.testing.assert_allclose(recorded, [trait.mean(), trait.std(), stats.iqr(trait)])


def trial_for_nuts(scale=None, arms=False, **options):
    if arms:
        students, responses = several_arms(240, 9, graded=True)
        options |= {"groups": [], "control_label": "usual"}
    else:
        students, responses = be.datasets.tutoring_trial(240, 16, 8, 2000, 20, covariates=3)
    if scale:
        students["posttest"] = SCALES[scale](students["posttest"].to_numpy())
    students.loc[::15, "posttest"] = np.nan
    return trial_model(students, responses, family="auto" if scale else "normal", **options)


FOR_NUTS = {
    "rasch": {},
    "2pl, quadratic": {"measurement": "2pl", "effect": "quadratic"},
    # A wider prior lets the traits explain all of an arm's noise, a funnel that NUTS cannot enter.
    "four arms, graded": {"arms": True, "priors": {"control_slope": 0.15}},
    "pass mark": {"scale": "pass mark", "groups": []},
    "ceiling": {"scale": "ceiling", "groups": []},
    "four levels": {"scale": "four levels", "groups": []},
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")
@pytest.mark.parametrize("option", FOR_NUTS)
def test_agrees_with_nuts(option):
    model = trial_for_nuts(**FOR_NUTS[option])
    ours, nuts = (
        model.fit(draws, 2, cores=1, sampler=sampler, random_seed=1, progressbar=False)
        for sampler, draws in (("auto", 1000), ("nuts", 3000))
    )
    compared = [name for name, x in ours.idata.posterior.items() if x[0, 0].size < 50]
    z = agreement(*(fit.idata.posterior.to_dataset()[compared] for fit in (ours, nuts)))
    print(f"{option}: largest |z| {z.abs().max():.2f} of {len(z)}; NUTS: {nuts.diagnostics}")
    assert_passes(z)


# Under the default priors a small trial often passes or fails everyone, or has next to no noise.
MILD = dict.fromkeys(
    ("control_slope", "effect_intercept", "standardized_outcome_coefficients"), 0.4
)
MILD |= {"effect_slope": 0.2, "intercept": 0.5, "difficulty_mean": 0.5}
FOR_CALIBRATION = {
    "rasch": ((48, 150, 8), None),
    "2pl": ((48, 150, 8), None),
    "pass mark, graded rasch": ((96, 800, 12), MILD),
    "four levels, quadratic": ((96, 800, 12), MILD | {"effect_curvature": 0.05}),
    "four arms, ceiling, graded": ((88, 0, 13), MILD),
}


@pytest.mark.slow
@pytest.mark.parametrize("option", FOR_CALIBRATION)
def test_calibration(option):
    sizes, priors = FOR_CALIBRATION[option]
    model = small_model(*sizes, priors=priors, **OPTIONS[option])
    result = model.calibrate(20, cores=1, random_seed=1, progressbar=False)
    largest = result.table[["shift_z", "spread_z"]].abs().max(axis=None)
    print(f"{option}: largest |z| {largest:.2f}. {result.verdict}")
    assert result.passed
    assert result.unconverged < 10
