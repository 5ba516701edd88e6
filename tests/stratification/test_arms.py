"""Several treated arms in one fit."""

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from tests.statistical import assert_passes
from tests.stratification.helpers import (
    assert_same_prepared,
    notes,
    quick_fit,
    several_arms,
    trial_model,
)

STUDENTS, RESPONSES = several_arms()
REFITS = {"draws": 50, "chains": 2, "max_sweeps": 2, "cores": 1, "progressbar": False}


def build(students=STUDENTS, responses=RESPONSES, control_label="usual", **options):
    return trial_model(students, responses, groups=[], control_label=control_label, **options)


@pytest.fixture(scope="module", params=["auto", "normal"])
def fit(request):
    return quick_fit(build(family=request.param), 150)


def test_each_arm_has_its_own_effect_and_slope(fit):
    truth = pd.Series({
        "average_effect[drill]": 0.5, "average_effect[hints]": 0.2, "average_effect[book]": 0.3,
        "effect_slope[drill]": 0.4, "effect_slope[hints]": -0.3, "moderation[book, pretest]": -0.4,
        "effect_contrast[drill - hints]": 0.3, "design_based_effect[book]": 0.3,
        "trait_coefficients[drill, reading]": 0.0, "trait_coefficients[hints, reading]": 0.8,
    })  # fmt: skip
    summary = fit.summary()
    assert_passes((summary["mean"][truth.index] - truth) / summary["sd"][truth.index])
    assert summary["lower"]["slope_contrast[drill - hints]"] > 0
    assert fit.probability_negative.to_dict() == {"drill": 0, "hints": 1}
    assert "book has no logs" in notes(fit)
    slope, average = (fit.idata.posterior[name] for name in ("effect_slope", "average_effect"))
    assert slope.dims == average.dims == ("chain", "draw", "arm")
    assert slope.isnull().all(["chain", "draw"]).to_series().to_dict() == {
        "book": True,
        "drill": False,
        "hints": False,
    }


def test_tables_and_plots_hold_every_arm(fit):
    effects = fit.predict(STUDENTS[:400])["mean"].groupby("arm").mean()
    np.testing.assert_allclose(
        effects, fit.reported["average_effect"].mean(["chain", "draw"]), atol=0.06
    )
    outcomes = fit.predict(STUDENTS[:400], target="outcome")
    assert_passes(
        [
            (STUDENTS["posttest"][:400].between(outcomes["lower"], outcomes["upper"]).mean() - 0.9)
            / 0.015
        ]
    )
    traits = fit.traits().loc["drill"]
    assert traits.groupby("arm")["sd"].mean().idxmin() == "drill"
    assert set(traits.query("worked > 0")["arm"]) == {"drill"}
    assert len(fit.items()) == 24
    lines, curve = fit.potential_outcomes([1])["mean"]["hints"], fit.effect_curve([1])["mean"]
    assert lines["hints"].item() - lines["usual"].item() == pytest.approx(curve["hints"].item())
    assert fit.identification().passed
    for name in ("effect", "potential_outcomes", "traits", "items", "work"):
        assert np.isfinite(getattr(fit, f"plot_{name}")().table.to_numpy(float)).all()


def test_refitting_analyses_take_several_arms():
    model = build(*several_arms(400, 8, graded=True), family="normal")
    share = quick_fit(model, 20).observed_share(progressbar=False)
    slopes = share.table["mean"].xs(("observed share", "slope_per_sd"), level=(1, 2))
    assert slopes["drill"] > 0 > slopes["hints"]
    assert len(share.plot().axes) == 4
    placebo = model.placebo(arm="hints", random_seed=1, **REFITS)
    assert placebo.passed
    validation = model.cross_validate(2, random_seed=1, **REFITS)
    assert (validation.table["rmse"] < validation.table["rmse_of_arm_mean"]).all()
    assert len(validation.plot().axes) == 4


def test_design_based_estimates_compare_each_arm_with_control():
    means = STUDENTS.groupby("treated")["posttest"].mean()
    table = build().design_based()
    np.testing.assert_allclose(table["mean"], (means - means["usual"])[table.index])
    assert (table["units"] == 800).all()


def test_arms_pool_and_two_arms_need_no_dim():
    students = STUDENTS.query("treated != 'hints'")
    responses = RESPONSES[RESPONSES["student"].isin(students["student"])]
    with pytest.raises(be.DataError, match=r"'treated'.*'book', 'drill', 'usual'.*control_label="):
        build(students, responses, None, treated_label="drill")
    pooled = build(students, responses, ["Usual", "book"])._rebuilt()
    assert_same_prepared(
        pooled, build(students.assign(treated=students["treated"] == "drill"), responses, None)
    )
    assert pooled.specification.free["effect_slope"] == ()
