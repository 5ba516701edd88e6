"""A bounded outcome neither fakes a slope nor hides one."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_edu as be
from benchmarks.stratification import SCALES, bounded_trial
from tests.statistical import assert_passes
from tests.stratification.helpers import notes, quick_fit, trial_model


def fitted(scale, slope=0.0, draws=150, **options):
    return quick_fit(
        trial_model(*bounded_trial(scale, 0, slope), groups=["school"], **options), draws
    )


@pytest.fixture(scope="module", params=SCALES)
def fit(request):
    return fitted(request.param)


def test_a_constant_effect_has_no_slope_and_its_average_is_the_design_based_one(fit):
    summary = fit.summary()
    assert_passes([summary["mean"]["effect_slope"] / summary["sd"]["effect_slope"]])
    gap = summary["mean"]["average_effect"] - summary["mean"]["adjusted_design_based_effect"]
    assert abs(gap) < summary["sd"]["average_effect"] / 2
    assert "their own moderation" not in notes(fit)


def test_the_curve_in_the_outcomes_units_falls_and_averages_to_the_average_effect(fit):
    traits = fit.idata.posterior["trait"][0, -1].to_numpy()
    curve = fit.effect_curve(np.quantile(traits, np.arange(0.02, 1, 0.04)))["outcome_mean"]
    average = fit.reported["average_effect"].mean().item()
    assert curve.iloc[-1] < curve.iloc[0]
    assert curve.mean() == pytest.approx(average, rel=0.05)
    new = fit.model.tables["students"][::8]
    assert fit.predict(new)["mean"].mean() == pytest.approx(average, rel=0.1)
    assert len(fit.plot_effect().axes) == 2


def test_the_papers_model_blames_the_trait_and_the_default_blames_the_scale():
    assert fitted("pass mark", draws=50, family="normal").probability_negative > 0.975
    assert "due to the scale alone" in notes(fitted("pass mark"))


def test_a_ceiling_does_not_hide_a_slope():
    slope = fitted("ceiling", 0.25).summary().loc["effect_slope"]
    assert slope["lower"] > 0
    assert_passes([(slope["mean"] - 0.25) / slope["sd"]])


def test_the_average_effect_on_passing_is_the_closed_form():
    students, responses = bounded_trial("pass mark", 1, 0.25, students=400)
    words = students.assign(posttest=np.where(students["posttest"], "pass", "fail"))
    fit = quick_fit(trial_model(words, responses, groups=[]), 20)
    draw = {name: x[0, -1].to_numpy() for name, x in fit.idata.posterior.data_vars.items()}
    x = (students["pretest"] - students["pretest"].mean()).to_numpy()
    trait = x * draw["trait_coefficients"]
    base = draw["intercept"] + x * draw["outcome_coefficients"] - fit.model.family.edges
    slopes = draw["control_slope"] + np.array([0, draw["effect_slope"]])
    means = base + slopes[:, None] * trait + [[0], [draw["effect_intercept"]]]
    sds = np.hypot(draw["outcome_sd"], slopes * draw["trait_sd"])
    control, treated = stats.norm.cdf(means / sds[:, None]).mean(axis=1)
    assert draw["average_effect"] == pytest.approx(treated - control, rel=0.03)


def test_the_placebo_adds_its_effects_on_the_latent_scale():
    model = trial_model(*bounded_trial("ceiling", 2, students=800), groups=["school"])
    options = {"draws": 100, "chains": 2, "max_sweeps": 2, "cores": 1, "progressbar": False}
    result = model.placebo(0.5, random_seed=1, **options)
    assert result.passed
    assert 0 < result.table["truth"]["random", "average_effect"] < 0.45 * model.pooled_sd


def test_outliers_do_not_move_the_estimates():
    students, responses = be.datasets.tutoring_trial(800, 40, 20, 8000, 30, covariates=4)
    wild = students["posttest"] + pd.Series(25.0, students.index[::80]).reindex(
        students.index
    ).fillna(0)
    clean, heavy = (
        quick_fit(trial_model(students.assign(posttest=y), responses))
        for y in (students["posttest"], wild)
    )
    assert "heavy tails" in notes(heavy)
    assert heavy.reported["slope_per_sd"].std() < 1.5 * clean.reported["slope_per_sd"].std()
