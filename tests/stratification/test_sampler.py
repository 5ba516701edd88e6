"""The sweep is the PyMC model."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import bayes_edu as be
from bayes_edu.checks.criterion import outliers
from bayes_edu.models.stratification import measurement, regression
from bayes_edu.models.stratification.layout import plan
from tests.statistical import agreement, assert_passes, geweke
from tests.stratification.helpers import trial_model

COVARIATES = ["pretest", "reading"]
OPTIONS = {
    "bare": {},
    "rasch": {"covariates": COVARIATES, "groups": ["school", "teacher"], "block": "pair"},
    "2pl": {"covariates": COVARIATES, "groups": ["school"], "measurement": "2pl"},
    "quadratic, crossed": {"groups": ["teacher", "room"], "effect": "quadratic"},
    "2pl, quadratic": {"covariates": COVARIATES, "measurement": "2pl", "effect": "quadratic"},
}


def small_model(students=16, responses=30, sections=4, **options):
    roster, logs = be.datasets.tutoring_trial(students, 8, 4, responses, sections, covariates=2)
    roster.loc[[0, 5, 10], "posttest"] = np.nan
    roster["room"] = np.arange(students) % 3
    return be.LatentPrincipalStratification(roster, logs, **options)


@pytest.mark.parametrize("option", ["rasch", "2pl, quadratic"])
def test_geweke(option):
    assert_passes(geweke(small_model(**OPTIONS[option]), replicates=400, rounds=3))


@pytest.mark.slow
@pytest.mark.parametrize("option", OPTIONS)
def test_geweke_at_length(option):
    z = geweke(small_model(**OPTIONS[option]), replicates=1500, rounds=6, sweeps=3, seed=1)
    print(f"{option}: largest |z| {z.abs().max():.2f} of {len(z)}")
    assert_passes(z)


def test_geweke_catches_a_bug_in_one_conditional():
    def double_a_prior(sampler):
        wrong = sampler.priors._replace(effect_slope=2 * sampler.priors.effect_slope)
        return replace(sampler, priors=wrong)

    z = geweke(small_model(), 300, 3, alter=double_a_prior)
    assert "effect_slope spread" in outliers(z)


def test_sparse_factorization_matches_dense_algebra():
    rng = np.random.default_rng(0)
    count, sizes, sds = 80, (3, 11, 7), np.array([0.5, 0.8, 1.3])
    arm, included = rng.integers(2, size=count), rng.random(count) < 0.9
    factors = [rng.permutation(count) % size for size in sizes]
    x, columns = rng.normal(size=(2, count, 2))
    layout, prior_sds = plan(included, arm, x, factors), np.array([1.0, 2.0, 3.0])
    equations = regression.normal_equations(layout, arm, (0.7, 2.0), columns)

    indicators = [np.eye(size)[codes] for size, codes in zip(sizes, factors, strict=True)]
    z, y = np.hstack(indicators)[included], columns[included, 1]
    weight = np.where(arm, 2.0, 0.7)[included]

    def dense(sds):
        covariance = (z * np.repeat(sds, sizes) ** 2) @ z.T + np.diag(1 / weight)
        return stats.multivariate_normal(cov=covariance).logpdf(y)

    def sparse(sds):
        return regression._evidence(layout, sds, equations.zz, equations.zx[:, -1:].copy())

    assert sparse(sds) - sparse(sds[::-1].copy()) == pytest.approx(dense(sds) - dense(sds[::-1]))
    design = np.column_stack([z, x[included], columns[included, 0]])
    prior = np.diag(np.append(np.repeat(sds, sizes), prior_sds) ** -2)
    covariance = np.linalg.inv((design.T * weight) @ design + prior)
    expected = (covariance @ (design.T * weight) @ y)[-1], np.sqrt(covariance[-1, -1])
    assert regression.factorize(layout, equations, sds, prior_sds) == pytest.approx(expected)


def test_nested_groups_cause_no_fill():
    teacher = np.arange(4000) // 10
    factors = [teacher // 10, teacher, teacher // 5]
    layout = plan(np.ones(4000, bool), teacher // 5 % 2, np.ones((4000, 1)), factors)
    assert layout.row.size == 3 * 400 + 2 * 80 + 40


@pytest.mark.parametrize("value", [-30.0, 0.3, 30.0])
def test_rasch_sums_do_not_overflow(value):
    easiness = np.random.default_rng(0).normal(size=2000)
    sums = measurement._rasch_sums(value, np.arange(2000, dtype=np.uint32), np.exp(easiness))
    p = stats.logistic.cdf(value + easiness)
    expected = np.logaddexp(0, value + easiness).sum(), p.sum(), (p * (1 - p)).sum()
    assert sums == pytest.approx(expected, abs=1e-8)


def test_trait_summaries_match_numpy():
    sampler = small_model()._sampler()
    values = sampler.complete(sampler.start(np.random.default_rng(0)))
    trait = values["trait"]
    recorded = [values[f"sample_trait_{name}"] for name in ("mean", "sd", "iqr")]
    np.testing.assert_allclose(recorded, [trait.mean(), trait.std(), stats.iqr(trait)])


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"measurement": "2pl", "effect": "quadratic"}])
def test_agrees_with_nuts(options):
    students, responses = be.datasets.tutoring_trial(240, 16, 8, 2000, 20, covariates=3)
    students.loc[::15, "posttest"] = np.nan
    model = trial_model(students, responses, **options)
    ours, nuts = (
        model.fit(cores=1, sampler=sampler, random_seed=1, progressbar=False)
        for sampler in ("auto", "nuts")
    )
    compared = [name for name in ours.idata.posterior if ours.idata.posterior[name].size < 10**5]
    z = agreement(*(fit.idata.posterior.to_dataset()[compared] for fit in (ours, nuts)))
    print(f"{options}: largest |z| {z.abs().max():.2f} of {len(z)}; NUTS: {nuts.diagnostics}")
    assert_passes(z)


@pytest.mark.slow
@pytest.mark.parametrize("option", ["rasch", "2pl"])
def test_calibration(option):
    model = small_model(48, 150, 8, **OPTIONS[option])
    result = model.calibrate(
        100, draws=300, max_sweeps=8, cores=1, random_seed=1, progressbar=False
    )
    largest = result.table[["shift_z", "spread_z"]].abs().max(axis=None)
    print(f"{option}: largest |z| {largest:.2f}. {result.verdict}")
    assert result.passed
