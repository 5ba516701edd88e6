"""The sweep is the PyMC model."""

from dataclasses import replace

import numpy as np
import pytest

import bayes_edu as be
from bayes_edu.checks.criterion import outliers
from bayes_edu.models.interaction.slots import redraw_factor
from bayes_edu.models.interaction.weak import update_weak_factor
from tests.statistical import agreement, assert_passes, geweke


def small_model(students=7, teachers=4, **options):
    scores = be.datasets.school_scores(students, teachers, 0.7, random_seed=1)
    rng = np.random.default_rng(0)
    scores["grade"] = rng.normal(size=len(scores))
    scores["age"] = scores.groupby("student")["grade"].transform("first")
    scores["years"] = scores.groupby("teacher")["grade"].transform("last")
    return be.InteractionFactorAnalysis(scores, **options)


OPTIONS = {
    "additive": {"rank": 0, "covariates": ["grade"]},
    "fixed rank": {"rank": 2, "student_variables": ["age"], "teacher_variables": ["years"]},
    "chosen rank": {"covariates": ["grade", "age"], "priors": {"factor_scale": {"mu": 0.0}}},
}


@pytest.mark.parametrize("option", OPTIONS)
def test_geweke(option):
    assert_passes(geweke(small_model(**OPTIONS[option]), replicates=500, rounds=4))


@pytest.mark.slow
@pytest.mark.parametrize("option", OPTIONS)
def test_geweke_at_length(option):
    z = geweke(small_model(**OPTIONS[option]), replicates=3000, rounds=8, sweeps=5, seed=1)
    print(f"{option}: largest |z| {z.abs().max():.2f} of {len(z)}")
    assert_passes(z)


def weak_steps_alone(sampler):
    def sweep(state, data, priors, rng, sweeps, tuning):
        for _ in range(sweeps):
            update_weak_factor(state, data, priors, rng)
        for term in range(state.rank[0], state.factor_scale.size if sweeps else 0):
            redraw_factor(state, data, priors, term + 1, rng)
        sampler.sweep(state, data, priors, rng, 0, tuning)

    return replace(sampler, sweep=sweep)


@pytest.mark.parametrize("shape", [(7, 4), (4, 7)])
def test_geweke_on_the_weak_factors_steps_alone(shape):
    """In a whole sweep the other updates would hide a small error. Wide means couple the terms."""
    priors = {"factor_mean": 1.5, "intercept": 1.0, "rank": {"odds": 4, "power": 0.5}}
    model = small_model(*shape, student_variables=["age"], covariates=["grade"], priors=priors)
    z = geweke(model, replicates=600, rounds=4, alter=weak_steps_alone)
    assert "rank" in z
    assert_passes(z)


def test_geweke_catches_a_bug_in_one_conditional():
    def forget_a_constant_in_the_rank_update(sampler):
        tilted = sampler.priors.log_rank + np.log(2) * np.arange(4)
        return replace(sampler, priors=sampler.priors._replace(log_rank=tilted))

    model = small_model(**OPTIONS["chosen rank"])
    assert "rank" in outliers(geweke(model, 300, 3, alter=forget_a_constant_in_the_rank_update))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"rank": 0}, {"rank": 2, "student_variables": ["age"]}])
def test_agrees_with_nuts(options):
    model = small_model(60, 12, covariates=["grade"], **options)
    ours, nuts = (
        model.fit(2000, sampler=sampler, random_seed=1, progressbar=False)
        for sampler in ("auto", "nuts")
    )
    z = agreement(ours.reported, nuts.reported)
    print(f"{options}: largest |z| {z.abs().max():.2f} of {len(z)}")
    assert_passes(z)
