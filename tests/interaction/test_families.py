"""The default model on scores that are not normal."""

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from tests.statistical import assert_passes

pytestmark = pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")
QUIET = {"random_seed": 1, "progressbar": False}
SHORT = {"draws": 200, "chains": 2, "max_sweeps": 2, **QUIET}


def fitted(scores, **options):
    return be.InteractionFactorAnalysis(scores, **options).fit(**SHORT)


@pytest.fixture(scope="module")
def letters():
    return fitted(be.datasets.panel_scores("letters", 0.6, 300, 12))


@pytest.mark.parametrize(
    ("kind", "finding"),
    [
        ("teacher noise", "differs between teachers"),
        ("heavy tails", "heavy tails"),
        ("ceiling", "at the ceiling"),
        ("percent", 'family="normal"'),
    ],
)
def test_a_departure_from_normal_scores_is_named_and_is_no_interaction(kind, finding):
    fit = fitted(be.datasets.panel_scores(kind))
    assert fit.interaction_probability() < 0.8
    assert finding in " ".join(fit.summary().attrs["notes"])


def test_the_normal_model_is_fooled_and_says_that_it_can_be():
    fit = fitted(be.datasets.panel_scores("teacher noise"), family="normal")
    assert fit.interaction_probability() > 0.95
    assert "can pose as one" in fit.summary().attrs["notes"][1]


def test_an_interaction_is_found_through_letters(letters):
    assert "It changes who is best for whom" in letters.summary().attrs["notes"][1]
    assert letters.ppc(100).passed


def test_a_fan_changes_only_by_how_much():
    scores, rng = be.datasets.panel_scores(), np.random.default_rng(0)
    response = rng.normal(1, 0.3, 600)[scores["student"]]
    scores["score"] += response * rng.normal(0, 2, 40)[scores["teacher"]]
    fit = fitted(scores)
    assert fit.interaction_probability() > 0.95
    assert "seldom who is best" in fit.summary().attrs["notes"][1]


def test_letters_get_probabilities_that_agree_with_the_mean_and_the_data(letters):
    scores = letters.model.tables["scores"]
    predicted = letters.predict(scores)
    chances = predicted[[f"P({letter})" for letter in "FDCBA"]].to_numpy()
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(chances @ np.arange(1, 6), predicted["mean"], atol=1e-3)
    counts = np.bincount(scores["score"].astype(int))[1:]
    assert_passes((chances.sum(axis=0) - counts) / np.sqrt(counts))
    assert predicted[["lower", "upper"]].stack().between(1, 5).all()


def test_the_matrix_and_the_gain_are_in_the_users_units(letters):
    matrix = letters.completed().stack()
    assert matrix.between(1, 5).all()
    pairs = matrix[::23].index.to_frame(name=["student", "teacher"])
    predicted = letters.predict(pairs, noise=False)
    assert_passes((matrix[::23] - predicted["mean"]) / (predicted["sd"] / 10 + 1e-3))
    plan, past = letters.assign(top=1), letters.model.tables["scores"]
    gain = letters.predict(plan.pairs)["mean"].mean() - letters.predict(past)["mean"].mean()
    assert plan.table["mean"]["gain"] == pytest.approx(gain, abs=1e-3)
    assert plan.table["lower"]["from matching"] > 0


def test_a_bend_alone_gives_no_gain_from_matching():
    fit = fitted(be.datasets.panel_scores("percent", 0, 100, 12), rank=0)
    assert (fit.assign(capacity=10).table.loc["from matching"] == 0).all()
    assert fit.completed().stack().between(0, 100).all()


def test_pass_or_fail_is_reported_on_a_scale_with_an_sd_of_one():
    fit = fitted(be.datasets.panel_scores("pass or fail"), rank=0)
    table, total = fit.summary(), np.linalg.norm([0.8, 0.25, 0.5])
    truth = pd.Series({"student_sd": 0.8 / total, "noise_sd": 0.5 / total, "grand_mean": 0.84})
    assert_passes(((table["mean"] - truth) / table["sd"]).dropna())
    predicted = fit.predict(fit.model.tables["scores"])
    assert predicted["mean"].mean() == pytest.approx(0.8, abs=0.01)


def test_the_further_analyses_work(letters):
    assert letters.singular_values(1, 20, **QUIET).table["p_value"].item() < 0.05
    assert letters.robustness(3, **QUIET).table["mean"].between(0.5, 1).all()
    assert "no better or worse" in letters.matching().verdict
    outside = letters.factors("student")["mean"].unstack()[1].rename("known").reset_index()
    assert "known with student factor 1" in letters.associate(outside, **SHORT).verdict
    assert letters.model.cross_validate(3, **SHORT).table["rmse"].is_monotonic_decreasing


def test_singular_values_allow_for_the_scale_and_the_noise():
    scores = be.datasets.panel_scores("teacher noise", 0, 300, 20)
    row = fitted(scores, rank=0).singular_values(1, 20, **QUIET).table.iloc[0]
    assert abs(row["observed"] - row["mean"]) < 3.3 * row["sd"]
