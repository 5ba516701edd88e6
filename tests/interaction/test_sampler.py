"""The sweep is the PyMC model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from bayes_edu.checks.criterion import outliers
from bayes_edu.models.interaction.sampler.collapse import gather_moments, term_evidence
from bayes_edu.models.interaction.sampler.slots import redraw_factor
from bayes_edu.models.interaction.sampler.weak import update_weak_factor
from tests.statistical import agreement, assert_passes, geweke


def small_model(students=7, teachers=4, kind="normal", **options):
    scores = be.datasets.school_scores(students, teachers, 0.7, random_seed=1)
    rng = np.random.default_rng(0)
    scores["grade"] = rng.normal(size=len(scores))
    scores["age"] = scores.groupby("student")["grade"].transform("first")
    scores["years"] = scores.groupby("teacher")["grade"].transform("last")
    # Students lie within schools but for one score, and classes within teachers.
    scores["school"] = (scores["age"] > scores["age"].median()) ^ (scores.index == 0)
    scores["class"] = scores["teacher"] + (scores["grade"] > 0).astype(str)
    scores["year"] = rng.integers(3, size=len(scores))
    values = scores["score"]
    scores["score"] = {
        "normal": values,
        "curved": values.clip(upper=values.quantile(0.75)),
        "levels": pd.qcut(values, 4, labels=False),
        "binary": values > values.quantile(0.3),
    }[kind]
    family = {"normal": "normal", "curved": "continuous"}.get(kind, "ordinal")
    return be.InteractionFactorAnalysis(
        scores, family=family, time=options.pop("time", False), **options
    )


PLACED = {"time": "year", "groups": ["school", "class"], "nested": False}
OPTIONS = {
    "additive": {"rank": 0, "covariates": ["grade"]},
    "fixed rank": {"rank": 2, "student_variables": ["age"], "teacher_variables": ["years"]},
    "chosen rank": {"covariates": ["grade", "age"], "priors": {"factor_scale": {"mu": 0.0}}},
    "time and groups": {"teachers": 6, "kind": "levels", "max_rank": 2, **PLACED},
}
MORE_OPTIONS = OPTIONS | {
    "normal, time and groups": {"teachers": 6, "rank": 1, **PLACED},
    "curved": {"teachers": 6, "kind": "curved", "max_rank": 2, **PLACED},
    "binary": {"kind": "binary", "covariates": ["grade"], "priors": {"rank": {"power": 1}}},
}


@pytest.mark.parametrize("option", OPTIONS)
def test_geweke(option):
    assert_passes(geweke(small_model(**OPTIONS[option]), replicates=500, rounds=4))


@pytest.mark.slow
@pytest.mark.parametrize("option", MORE_OPTIONS)
def test_geweke_at_length(option):
    z = geweke(small_model(**MORE_OPTIONS[option]), replicates=2000, rounds=5, sweeps=8, seed=1)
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


@pytest.mark.parametrize("terms", [[0], [2, 0, 1], [3, 1, 2, 0]])
def test_a_sides_moments_are_sums_over_its_scores(terms):
    """The schools of Geweke's test are too small to fill a block of people or a pass of scores."""
    scores = be.datasets.school_scores(300, 20, 0.25)
    sampler = be.InteractionFactorAnalysis(scores, rank=3, family="normal")._sampler()
    state, data = sampler.state(sampler.start(np.random.default_rng(0))), sampler.data
    for side, other, grouped in zip(state[:2], state[1::-1], data[:2], strict=True):
        side.precisions[:] = np.random.default_rng(0).gamma(2, size=len(scores))
        squares = gather_moments(side, grouped, np.array(terms), 0.5, other.scale[0])
        rows = [other.raw[term, grouped.partners] ** bool(term) for term in terms]
        rows.append(side.adjusted - 0.5 - other.scale * other.raw[0, grouped.partners])
        products = [rows[a] * rows[b] for a, b in zip(*np.tril_indices(len(rows)), strict=True)]
        *moments, total = np.add.reduceat(products * side.precisions, grouped.starts[:-1], axis=1)
        np.testing.assert_allclose(side.moments[: len(moments)], moments, atol=1e-9)
        assert squares == pytest.approx(total.sum())


@pytest.mark.parametrize("people", [1, 5, 1001])
@pytest.mark.parametrize("size", [1e-3, 10.0, 1e40])
def test_a_terms_evidence_does_not_overflow(people, size):
    precision, zeros = size * np.random.default_rng(0).gamma(2, size=people), np.zeros(people)
    evidence = term_evidence(precision, zeros, zeros, 1.0, np.empty(people))
    assert evidence == pytest.approx(-np.log1p(precision).sum() / 2)


def test_geweke_catches_a_bug_in_one_conditional():
    def forget_a_constant_in_the_rank_update(sampler):
        tilted = sampler.priors.log_rank + np.log(2) * np.arange(4)
        return replace(sampler, priors=sampler.priors._replace(log_rank=tilted))

    model = small_model(**OPTIONS["chosen rank"])
    assert "rank" in outliers(geweke(model, 600, 3, alter=forget_a_constant_in_the_rank_update))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"rank": 0},
        {"rank": 2, "student_variables": ["age"]},
        {"rank": 1, "kind": "curved", "groups": ["class"], "students": 30},
        {"rank": 1, "kind": "levels", "time": "year", "students": 30},
        {"rank": 1, "kind": "binary", "students": 30},
    ],
    ids=["additive", "two factors", "curved", "levels", "binary"],
)
def test_agrees_with_nuts(options):
    model = small_model(**{"students": 60, "teachers": 12, "covariates": ["grade"]} | options)
    draws = 1000 if "kind" in options else 2000
    ours, nuts = (
        model.fit(
            draws, 2 if "kind" in options else 4, sampler=sampler, random_seed=1, progressbar=False
        )
        for sampler in ("auto", "nuts")
    )
    z = agreement(ours.reported, nuts.reported)
    print(f"{options}: largest |z| {z.abs().max():.2f} of {len(z)}")
    assert_passes(z)
