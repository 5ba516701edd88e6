"""Partial credit, copies, reversed items and separate sets of items."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import bayes_edu as be
from bayes_edu.inference.graph import log_density
from bayes_edu.models.stratification.data import screening
from tests.statistical import assert_passes
from tests.stratification.helpers import assert_same_prepared, notes, quick_fit, trial_model

STUDENTS, RESPONSES = be.datasets.tutoring_trial(800, 40, 20, 8000, 20, covariates=2)
BASE = trial_model(STUDENTS, RESPONSES)
THRESHOLDS = [[0.0], [-1.0, 0.5], [-1.5, -0.2, 1.0], [0.7], [-0.5, 1.5], [-2.0, -1.0, 0.0, 1.0]]
SLOPES = np.exp([0.3, -0.3, 0.2, 0.0, -0.4, 0.2])


def graded_trial(count=2000):
    rng = np.random.default_rng(0)
    students = pd.DataFrame({"student": range(count), "treated": (np.arange(count) >= 50) * 1})
    trait = rng.normal(0, 1.5, count - 50)
    scores = {
        f"q{j}": np.digitize(trait + rng.logistic(size=trait.size) / slope, steps)
        for j, (slope, steps) in enumerate(zip(SLOPES, THRESHOLDS, strict=True))
    }
    wide = pd.DataFrame({"student": range(50, count)} | scores)
    return students.assign(posttest=rng.normal(size=count)), wide


def test_graded_items_are_recovered():
    fit = quick_fit(trial_model(*graded_trial(), groups=[], family="normal"), 200)
    steps, slopes = (fit.idata.posterior[f"item_{x}"] for x in ("threshold", "discrimination"))
    for draws, truth in (
        (steps, np.concatenate([x for x in THRESHOLDS if len(x) > 1])),
        (slopes, SLOPES),
    ):
        # The origin of the trait is the students' mean, which is known to about 0.04.
        assert_passes((draws.mean(["chain", "draw"]) - truth) / draws.std(["chain", "draw"]))
    assert fit.items()["threshold_2"].notna().tolist() == [len(x) > 1 for x in THRESHOLDS]
    assert fit.ppc(100).passed


def test_the_graph_gives_samejimas_probabilities():
    model = trial_model(*graded_trial(150), groups=[], family="normal")
    point = model._sampler().start(np.random.default_rng(0))
    ours = log_density(model.to_pymc(), ["response"], 0)(point)["response"]
    slopes = np.exp(point["log_discrimination_raw"] - point["log_discrimination_raw"].mean())
    gaps = np.split(point["threshold_gap"], np.cumsum(model.trial.top - 1))
    for i, j, score, value in zip(
        model.trial.student, model.trial.item, model.observed["response"], ours, strict=True
    ):
        steps = np.cumsum([0, *gaps[j]])
        above = expit(
            slopes[j] * (point["trait"][i] - point["item_difficulty"][j]) - steps + steps.mean()
        )
        assert np.exp(value) == pytest.approx(-np.diff([1, *above, 0])[score])


def test_any_rising_scores_are_the_same_item():
    students, wide = graded_trial(200)
    base = trial_model(students, wide, groups=[])
    words = pd.Categorical.from_codes(wide["q1"], ["wrong", "partly", "right"], ordered=True)
    rescored = wide.assign(q0=5 * wide["q0"], q2=(wide["q2"] / 3).round(2), q4=wide["q4"] / 2)
    for logs in (
        rescored,
        rescored.melt("student", var_name="section", value_name="mastered"),
        wide.assign(q1=words, q3=np.where(wide["q3"], "right", "wrong")),
    ):
        assert_same_prepared(trial_model(students, logs, groups=[]), base)
    assert base.options["measurement"] == "2pl"
    fine = trial_model(students, wide.assign(q5=np.linspace(0, 1, len(wide))), groups=[])
    assert fine.trial.top.tolist() == [1, 2, 3, 1, 2, 10]


def test_a_score_that_vanishes_in_simulated_data_keeps_its_step():
    model = trial_model(*graded_trial(80), groups=[])
    simulated = model.simulate({"threshold_gap": 1e-6}, random_seed=0).model
    assert simulated._rebuilt().trial.top.tolist() == model.trial.top.tolist()


def by_skill(responses, seed):
    sections = responses["section"].unique()
    skills = pd.Series(np.random.default_rng(seed).integers(1, 4, sections.size), sections)
    return responses.iloc[np.repeat(np.arange(len(responses)), responses["section"].map(skills))]


@given(st.integers(0, 2**31))
def test_copies_count_once(seed):
    assert_same_prepared(trial_model(STUDENTS, by_skill(RESPONSES, seed)), BASE)


def test_real_attempts_count_and_their_copies_do_not():
    again = RESPONSES[::2].assign(
        mastered=lambda x: np.random.default_rng(0).permutation(x["mastered"])
    )
    attempts = pd.concat([RESPONSES, again])
    model = trial_model(STUDENTS, attempts)
    assert model.observed["response"].size == len(attempts)
    assert_same_prepared(trial_model(STUDENTS, by_skill(attempts, 0)), model)
    kept = trial_model(STUDENTS, pd.concat([RESPONSES] * 2), repeats="attempts")
    assert kept._rebuilt().observed["response"].size == 2 * len(RESPONSES)


@pytest.mark.parametrize("count", [1, 4])
def test_reversed_items_are_named_and_left_out(count, tmp_path):
    names = [f"section {k + 2:02}" for k in range(count)]
    wrong = RESPONSES["section"].isin(names)
    responses = RESPONSES.assign(mastered=RESPONSES["mastered"] ^ wrong)
    with pytest.warns(be.DataWarning, match=r"section 02 \(item-rest correlation -0"):
        model = trial_model(STUDENTS, responses)
    assert sorted(model.options["drop_items"]) == names
    assert_same_prepared(model, trial_model(STUDENTS, RESPONSES[~wrong]))
    assert_same_prepared(model, trial_model(STUDENTS, responses, drop_items=names))
    assert len(trial_model(STUDENTS, responses, drop_items=[])._rebuilt().trial.items) == 20
    quick_fit(model, 10).save(tmp_path / "fit.nc")
    assert "keyed in reverse: section" in notes(be.load(tmp_path / "fit.nc"))


def test_honest_items_are_rarely_called_reversed():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(300):
        students, items, sd = rng.integers(30, 300), rng.integers(4, 40), rng.uniform(0, 1.5)
        who, what = np.nonzero(rng.random((students, items)) < 0.7)
        logits = rng.normal(0, sd, students)[who] - rng.normal(-1, 1, items)[what]
        alarms += bool(screening.reversed_items(who, what, rng.binomial(1, expit(logits))))
    assert alarms <= 9  # three times the nominal rate


def test_sets_of_students_who_share_no_items_are_reported():
    early = RESPONSES["student"].isin(RESPONSES["student"].unique()[:100])
    apart = RESPONSES.assign(section=RESPONSES["section"] + np.where(early, "a", "b"))
    assert "2 sets that share no items" in notes(quick_fit(trial_model(STUDENTS, apart), 10))
    assert BASE.trial.sets[0].size == 1
