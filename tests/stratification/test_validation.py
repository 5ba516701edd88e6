"""Long runs on simulated and real trials. Each prints what it measured."""

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from tests.statistical import assert_passes
from tests.stratification.helpers import PAPER_SIZE, quick_fit, trial_model

pytestmark = pytest.mark.slow
QUIET = {"cores": 1, "progressbar": False}


def full_trial(seed):
    *tables, truth = be.datasets.tutoring_trial(*PAPER_SIZE, random_seed=seed, return_truth=True)
    return trial_model(*tables), truth


def errors_of_a_default_fit(seed):
    model, truth = full_trial(seed)
    fit = model.fit(random_seed=1, **QUIET)
    summary = fit.summary()
    true = {name: truth[name] for name in ("average_effect", "effect_slope")}
    true |= {"control_slope": 0.3, "trait_sd": 0.8}
    true |= {f"outcome_sd[{arm}]": 0.7 for arm in ("control", "treated")}
    for side, sd in (("trait", 0.3), ("outcome", 0.15)):
        true |= {f"{side}_group_sd[{group}]": sd for group in ("school", "teacher")}
        true |= {f"{side}_coefficients[{k}]": x for k, x in truth[f"{side}_coefficients"].items()}
    z = ((summary["mean"] - pd.Series(true)) / summary["sd"]).dropna()
    effects = summary.loc[["average_effect", "effect_slope"], ["mean", "sd"]].to_numpy().round(3)
    print(f"{effects.tolist()}, true {true['average_effect']:.3f}, {fit.diagnostics}")
    assert fit.diagnostics.converged
    assert len(z) == len(true)
    assert "weakly identified" not in " ".join(summary.attrs["notes"])
    return z


def test_trials_of_the_papers_size():
    z = pd.DataFrame(errors_of_a_default_fit(seed) for seed in range(11, 15))
    print(f"largest |z| {z.abs().max(axis=None):.2f} of {z.size}")
    assert_passes([*z.stack(), *(z.mean() * np.sqrt(len(z)))])


def test_placebo_at_the_papers_size():
    result = full_trial(11)[0].placebo(random_seed=1, **QUIET)
    print(result)
    slopes = result.table.xs("effect_slope", level="quantity")
    assert result.passed
    assert_passes((slopes["mean"] - slopes["truth"]) / slopes["sd"])
    assert slopes["upper"]["linear"] < 0


def test_coverage_in_trials_without_an_effect():
    rows = []
    for seed in range(100):
        tables = be.datasets.tutoring_trial(effect=0, slope=0, random_seed=1000 + seed)
        # Enough for the two effects, whose ESS is checked, though not for every SD.
        fit = quick_fit(trial_model(*tables), 600, seed)
        table = fit.summary().loc[["average_effect", "effect_slope", "design_based_effect"]]
        checks = fit.identification().table["value"]
        rows.append(
            table.assign(
                covered=table["lower"] * table["upper"] < 0,
                width=table["upper"] - table["lower"],
                weak="weakly" in fit.identification().verdict,
                rejected=checks["proportionality_p"] < 0.1,
            )
        )
    columns = ["covered", "width", "ess", "weak", "rejected"]
    means = pd.concat(rows).groupby(level=0)[columns].mean()
    print(means, pd.concat(rows)["ess"].min())
    assert means["ess"].min() > 400
    assert_passes([*(means["covered"] - 0.9) / 0.03, (means["rejected"].iloc[0] - 0.1) / 0.03])
    assert means["width"]["average_effect"] <= means["width"]["design_based_effect"]


def test_two_parameter_model_recovers_discriminations():
    *tables, truth = be.datasets.tutoring_trial(
        2000, responses=25_000, sections=30, discrimination_sd=0.4, return_truth=True
    )
    items = quick_fit(trial_model(*tables, measurement="2pl"), 400).items()
    z = (items["discrimination_mean"] - truth["item_discrimination"]) / items["discrimination_sd"]
    correlation = items["discrimination_mean"].corr(truth["item_discrimination"])
    print(f"correlation {correlation:.2f}; largest |z| {z.abs().max():.2f} of {len(z)}")
    assert_passes(z)
    assert correlation > 0.8


def test_graded_items_agree_with_mirt(real_data):
    items = be.read_table(real_data / "data.timssAusTwn.scored.rda").filter(regex="^M0")
    arm = (np.arange(len(items) + 50) < len(items)) * 1
    students = pd.DataFrame(
        {"treated": arm, "posttest": np.random.default_rng(0).normal(size=arm.size)}
    )
    fit = be.LatentPrincipalStratification(
        students.reset_index(names="student"),
        items.reset_index(drop=True).reset_index(names="student"),
    ).fit(random_seed=1, **QUIET)
    # mirt's trait is standard normal.
    draws = fit.idata.posterior
    slopes = (draws["item_discrimination"] * draws["trait_sd"]).sel(item=list(items))
    steps = (draws["item_threshold"] / draws["trait_sd"]).sel(step=["M032761: 1", "M032761: 2"])
    theirs = [1.11, 0.61, 2.24, 5.16, 3.28, 4.16, 4.00, 2.83, 1.96, 1.97, 1.60], [0.19, 0.64]
    for ours, reference in zip((slopes, steps), theirs, strict=True):
        mean, sd = ours.mean(["chain", "draw"]).to_numpy(), ours.std(["chain", "draw"]).to_numpy()
        print(mean.round(2), ((mean - reference) / sd).round(2), fit.diagnostics)
        assert (abs(mean - reference) < 1.5 * sd).all()
    assert fit.diagnostics.converged


def test_quiz_trial_with_its_three_arms(real_data):
    fit = be.LatentPrincipalStratification(
        be.read_table(real_data / "quiz_trial_students.csv"),
        be.read_table(real_data / "quiz_trial_items.csv"),
        treatment="arm",
        outcome="final_test",
        item="item",
        response="correct",
        control_label="rereading",
    ).fit(random_seed=1, **QUIET)
    summary = fit.summary()
    print(fit.model.data_summary, summary)
    assert fit.diagnostics.converged
    for arm, difference in (("content", 13.00 - 10.83), ("general", 10.68 - 10.83)):
        row = summary.loc[f"average_effect[{arm}]"]
        assert summary["mean"][f"design_based_effect[{arm}]"] == pytest.approx(difference, abs=0.01)
        assert abs(row["mean"] - difference) < row["sd"] / 2
    assert summary["lower"]["effect_contrast[content - general]"] > 0
    assert "weakly identified" in " ".join(summary.attrs["notes"])


@pytest.mark.parametrize("covariates", [[], ["reading_time"]])
def test_quiz_trial(real_data, covariates):
    students = be.read_table(real_data / "quiz_trial_students.csv")
    fit = be.LatentPrincipalStratification(
        students.assign(treated=students["arm"] == "content"),
        be.read_table(real_data / "quiz_trial_items.csv"),
        outcome="final_test",
        item="item",
        response="correct",
        covariates=covariates,
    ).fit(random_seed=1, **QUIET)
    summary = fit.summary()
    print(summary.head(4), fit.identification().verdict)
    assert fit.diagnostics.converged
    assert summary["mean"]["design_based_effect"] == pytest.approx(2.27, abs=0.005)
    assert np.abs(summary["mean"]["average_effect"] - 2.27) < summary["sd"]["average_effect"] / 2
    assert "weakly identified" in " ".join(summary.attrs["notes"])
