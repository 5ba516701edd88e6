"""Every result and plot, against the truth or a classical estimate."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_edu as be
from bayes_edu.models.stratification.analyses.placebo import placebo_tables
from bayes_edu.models.stratification.example import example
from tests.statistical import assert_passes
from tests.stratification.helpers import notes, quick_fit, trial_model

REFITS = {"draws": 100, "chains": 2, "max_sweeps": 2, "cores": 1, "progressbar": False}
STUDENTS, RESPONSES, TRUTH = be.datasets.tutoring_trial(
    800, 40, 20, 8000, 30, covariates=4, slope=-0.2, return_truth=True
)


@pytest.fixture(scope="module")
def fit():
    return quick_fit(trial_model(STUDENTS, RESPONSES, block="pair"), 400)


@pytest.fixture(scope="module")
def normal():
    return quick_fit(trial_model(STUDENTS, RESPONSES, block="pair", family="normal"), 50)


@pytest.fixture(scope="module")
def curved():
    tables = be.datasets.tutoring_trial(600, 20, 10, 6000, 25, covariates=4, curvature=-0.2)
    return quick_fit(
        trial_model(*tables, effect="quadratic", measurement="2pl", family="normal"), 150
    )


def test_the_simulated_trial_has_the_requested_design():
    students, responses = be.datasets.tutoring_trial(5308, 220, 44, 86_677)
    assert [students[c].nunique() for c in ("student", "teacher", "school")] == [5308, 220, 44]
    assert len(responses) == pytest.approx(86_677, rel=0.06)
    assert (students.groupby("pair")["treated"].nunique() == 2).all()
    assert (students.groupby("teacher")["school"].nunique() == 1).all()
    assert len(example().trial.design.names) == 8


def test_effects_are_the_stated_functions_of_each_draw(normal, curved):
    for each in (normal, curved):
        draw = each.idata.posterior.isel(chain=1, draw=7)
        trait, bend = draw["trait"].to_numpy(), float(draw.get("effect_curvature", 0))
        slope = float(draw["effect_slope"])
        average = np.mean(float(draw["effect_intercept"]) + slope * trait + bend * trait**2)
        arms = each.model.tables["students"].groupby("treated")["posttest"]
        sd = np.sqrt(np.average(arms.var(), weights=arms.size() - 1))
        steepness = np.mean(slope + 2 * bend * trait) / sd
        expected = [average, average / sd, steepness * trait.std(), steepness * stats.iqr(trait)]
        names = ("average_effect", "standardized_effect", "slope_per_sd", "slope_per_iqr")
        np.testing.assert_allclose([draw[name] for name in names], expected, atol=1e-5)


def test_estimates_recover_the_truth(fit):
    summary, traits, items = fit.summary(), fit.traits(), fit.items()
    names = ["average_effect", "effect_slope"]
    assert_passes([(summary["mean"][name] - TRUTH[name]) / summary["sd"][name] for name in names])
    assert_passes((items["mean"] - TRUTH["item_difficulty"]) / items["sd"])
    covered = TRUTH["trait"].between(traits["lower"], traits["upper"]).groupby(traits["arm"]).mean()
    assert covered.between(0.83, 0.96).all()
    widths = traits.groupby("arm")["sd"].mean()
    assert widths["treated"] < widths["control"]
    assert fit.probability_negative == (fit.idata.posterior["effect_slope"] < 0).mean()


def test_the_quadratic_and_two_parameter_options(curved):
    row = curved.summary().loc["effect_curvature"]
    assert_passes([(row["mean"] + 0.2) / row["sd"]])
    assert row["upper"] < 0
    logs = np.log(curved.idata.posterior["item_discrimination"]).mean("item")
    np.testing.assert_allclose(logs, 0, atol=1e-12)
    assert "discrimination_upper" in curved.items()


def test_summary_names_the_unit_of_randomization(fit):
    assert "school is treated as the unit of randomization (20 units)" in notes(fit)
    assert "weakly identified" not in notes(fit)
    assert list(fit.summary().index[:2]) == ["average_effect", "design_based_effect"]


@pytest.mark.parametrize("covariates", [[], ["noise"]])
def test_the_slope_is_weak_unless_covariates_predict_the_trait(covariates):
    students = STUDENTS.assign(noise=np.random.default_rng(0).normal(size=len(STUDENTS)))
    fit = quick_fit(be.LatentPrincipalStratification(students, RESPONSES, covariates=covariates))
    assert "weakly identified" in notes(fit)
    assert "randomized one by one" in notes(fit)
    assert not fit.identification().passed


def test_direct_moderation_fails_the_proportionality_test(fit):
    assert fit.identification().passed
    other = TRUTH["trait_coefficients"].abs().idxmin()
    posttest = STUDENTS["posttest"] + 0.6 * STUDENTS["treated"] * STUDENTS[other]
    moderated = quick_fit(trial_model(STUDENTS.assign(posttest=posttest), RESPONSES))
    assert moderated.identification().table["value"]["proportionality_p"] < 0.001
    assert "their own moderation" in notes(moderated)


def test_design_based_estimate_is_the_classical_one():
    def check(test, **options):
        ours = be.LatentPrincipalStratification(STUDENTS, RESPONSES, **options).design_based(0.8)
        np.testing.assert_allclose(ours[["lower", "upper"]], test.confidence_interval(0.8))

    def welch(table):
        control, treated = (rows["posttest"] for _, rows in table.groupby("treated"))
        return stats.ttest_ind(treated, control, equal_var=False)

    schools = STUDENTS.groupby("school")[["pair", "treated", "posttest"]].mean()
    pairs = schools.pivot(index="pair", columns="treated", values="posttest")
    check(welch(STUDENTS))
    check(welch(schools), groups=["teacher", "school"])
    check(stats.ttest_rel(pairs[1], pairs[0]), groups=["school"], block="pair")


def test_potential_outcomes_differ_by_the_effect_curve(fit):
    lines, curve = fit.potential_outcomes([-1, 0, 2]), fit.effect_curve([-1, 0, 2])
    np.testing.assert_allclose(lines["mean"]["treated"] - lines["mean"]["control"], curve["mean"])
    control = STUDENTS.query("treated == 0")["posttest"].mean()
    assert abs(lines["mean"]["control"][0] - control) < 0.1
    assert fit.effect_draws().shape == (800, 41)
    with pytest.raises(be.DataError, match="finite numbers"):
        fit.effect_curve(["high"])


def test_a_new_students_effect_is_the_mean_over_students_like_them(curved):
    new = curved.model.tables["students"].iloc[[3]]
    effect, own = (curved.predict(new, noise=noise).iloc[0] for noise in (False, True))
    control, treated = (
        curved.predict(new.assign(treated=z), target="outcome", noise=False)["mean"].item()
        for z in (0, 1)
    )
    assert treated - control == pytest.approx(effect["mean"])
    assert_passes([(own["mean"] - effect["mean"]) / (own["sd"] / np.sqrt(300))])


def test_a_new_group_is_drawn_once_and_flagged(fit):
    new = STUDENTS.iloc[[0, 0, 0, 0]].assign(teacher=["T01", "new", "new", "other"])
    table = fit.predict(new)
    assert table["new_teacher"].tolist() == [False, True, True, True]
    assert table["mean"].iloc[1] == table["mean"].iloc[2] != table["mean"].iloc[3]
    known, unknown = (fit.predict(x, target="trait") for x in (new[:1], new[:1].iloc[:, 6:]))
    assert unknown["sd"].item() > known["sd"].item()
    assert unknown["new_school"].item()
    with pytest.warns(be.DataWarning, match="No ID in 'school' matches"):
        fit.predict(new.assign(school=1))


def test_control_outcomes_are_scored_over_their_own_traits(normal):
    fit = normal
    scores = fit.extend("log_likelihood", draws=8)["log_likelihood"]["outcome"][0, 0]
    draw, row = fit.idata.posterior.isel(chain=0, draw=0), STUDENTS.query("treated == 0").iloc[0]
    x = (row[6:] - STUDENTS.iloc[:, 6:].mean()).to_numpy(float)
    levels = [f"{group}={row[group]}" for group in ("school", "teacher")]
    trait, rest = (
        x @ draw[f"{side}_coefficients"].to_numpy()
        + float(draw[f"{side}_group_effect"].sel(level=levels).sum())
        for side in ("trait", "outcome")
    )
    rest += float(draw["intercept"] + draw["block_effect"].sel(block=row["pair"]))
    population = stats.norm(trait, float(draw["trait_sd"]))
    slope, sd = float(draw["control_slope"]), float(draw["outcome_sd"][0])
    grid = population.ppf(np.linspace(0, 1, 20_001)[1::2])
    density = stats.norm.pdf(row["posttest"], rest + slope * grid, sd).mean()
    assert scores.sel(tested_student=row["student"]) == pytest.approx(np.log(density), abs=1e-3)
    del fit.idata["log_likelihood"]


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_loo_takes_the_likelihood_to_score(curved):
    with pytest.raises(be.DataError, match="'outcome', 'response'"):
        curved.loo()
    assert curved.loo("outcome").n_data_points == 600


def test_predictive_check_passes_the_right_model_and_fails_a_wrong_one(fit):
    check = fit.ppc(200)
    assert check.passed
    for name in ("item totals[section 01]", "outcome mean by arm[treated]", "SD of student totals"):
        assert name in check.table.index
    skewed = STUDENTS.assign(posttest=np.exp(STUDENTS["posttest"]))
    assert "skewness" in quick_fit(trial_model(skewed, RESPONSES, family="normal")).ppc(200).verdict


def test_predictive_check_tells_when_items_need_discriminations():
    tables = be.datasets.tutoring_trial(1000, 20, 10, 12_000, 20, 2, discrimination_sd=0.6)
    misfits = [
        quick_fit(trial_model(*tables, measurement=measurement)).ppc(200).table["misfit"]
        for measurement in ("rasch", "2pl")
    ]
    assert [misfit.filter(like="item-rest").any() for misfit in misfits] == [True, False]


def test_observed_share_agrees_with_two_stage_least_squares():
    students, responses = be.datasets.tutoring_trial(2000, covariates=1, slope=-0.3, random_seed=4)
    students["share"] = students["student"].map(responses.groupby("student")["mastered"].mean())
    students = students[students["share"].notna() | (students["treated"] == 0)]
    # Here the share itself moderates the effect, and one covariate predicts it.
    rng = np.random.default_rng(0)
    share = students["share"].fillna(pd.Series(rng.choice(students["share"].dropna(), 2000)))
    x = share + rng.normal(0, 0.1, len(share))
    y = share + students["treated"] * (1 - 2 * share) + rng.normal(0, 0.5, len(share))
    students = students.assign(pretest=x, posttest=y)
    fit = quick_fit(
        trial_model(students, responses, covariates=["pretest"], groups=[], family="normal")
    )
    result = fit.observed_share(draws=300, progressbar=False)
    control, treated = (rows for _, rows in students.groupby("treated"))
    slopes = [np.polyfit(rows["pretest"], rows["posttest"], 1)[0] for rows in (control, treated)]
    classical = (slopes[1] - slopes[0]) / np.polyfit(treated["pretest"], treated["share"], 1)[0]
    row = result.table.loc[("observed share", "slope_per_share")]
    assert abs(row["mean"] - classical) < row["sd"]
    curve = result.details["curve"]["mean"]
    np.testing.assert_allclose(curve, 1 - 2 * curve.index, atol=0.3)
    assert len(result.plot().axes) == 2
    with pytest.raises(be.DataError, match="Did you mean 'draws'"):
        fit.observed_share(draw=10)


def test_the_placebo_copy_is_resampled_within_schools_under_new_labels(fit):
    tables = placebo_tables(fit.model, np.random.default_rng(0))
    fake, real = (rows for _, rows in tables["students"].groupby("treated"))
    assert real["posttest"].tolist() == STUDENTS.query("treated == 1")["posttest"].tolist()
    assert fake["posttest"].nunique() < len(fake) == len(real)
    for group in ("school", "teacher"):
        assert not set(fake[group]) & set(real[group])
    source = fake["posttest"].map(real.set_index("posttest")["school"])
    assert (source.groupby(fake["school"]).nunique() == 1).all()
    assert tables["responses"]["student"].isin(real["student"]).all()


def test_placebo_recovers_what_was_added(fit):
    result = fit.model.placebo(0.5, random_seed=1, **REFITS)
    assert result.passed
    assert result.table["truth"]["none"].tolist() == [0, 0]
    assert result.table["upper"]["linear", "effect_slope"] < 0
    assert len(result.plot().axes) == 4
    with pytest.raises(be.DataError, match="size"):
        fit.model.placebo(size=-1)


def test_cross_validation_beats_the_arm_means(fit):
    table = fit.model.cross_validate(3, random_seed=1, **REFITS).table
    assert (table["rmse"] < table["rmse_of_arm_mean"]).all()
    assert_passes([(table["coverage"]["all"] - 0.9) / np.sqrt(0.09 / 800)])


@pytest.mark.parametrize("name", ["effect", "potential_outcomes", "traits", "items", "work"])
def test_plots_carry_their_numbers(fit, name):
    plot = getattr(fit, f"plot_{name}")()
    assert np.isfinite(plot.table.to_numpy(float)).all()
    assert plot._repr_png_().startswith(b"\x89PNG")


def test_arviz_reads_the_results(fit):
    table = az.summary(fit.idata, var_names=["average_effect", "item_difficulty"])
    assert len(table) == 31


def test_idle_covariates_do_not_weaken_identification():
    rng = np.random.default_rng(0)
    students = STUDENTS.assign(grade=rng.integers(12, size=800))
    # One covariate that holds enough of the trait to identify the slope, and no more.
    students["hint"] = TRUTH["trait"].to_numpy() + rng.normal(0, 2.6, 800)
    one, more = (
        quick_fit(trial_model(students, RESPONSES, covariates=names, categorical=names[1:]), 200)
        .identification()
        .table
        for names in (["hint"], ["hint", "grade"])
    )
    assert one["value"]["trait_f"] > 10 > more["value"]["trait_f"]
    assert more["value"]["trait_signal"] == pytest.approx(one["value"]["trait_signal"], rel=0.35)
    assert more["fine"][["trait_r2", "trait_signal", "trait_f"]].all()


@pytest.mark.parametrize("design", [{"groups": []}, {"groups": ["school"]}, {"block": "pair"}])
def test_the_adjusted_estimate_is_lins_with_cr2_errors(design):
    students = STUDENTS.assign(posttest=STUDENTS["posttest"].where(STUDENTS.index % 11 > 0))
    ours = trial_model(students, RESPONSES, **design).design_based(adjust=True)
    students = students.dropna()
    x, z = students.loc[:, "pretest":] - students.loc[:, "pretest":].mean(), students["treated"]
    blocks = pd.get_dummies(students["pair"] * ("block" in design))
    x = np.column_stack([z, blocks, x, x.mul(z, axis=0)]).astype(float)
    inverse, y = np.linalg.pinv(x), students["posttest"].to_numpy()
    maker, variance = np.eye(y.size) - x @ inverse, 0.0
    units = students.groupby("student" if design.get("groups") == [] else "school").indices
    for rows in units.values():
        sizes, axes = np.linalg.eigh(maker[np.ix_(rows, rows)])
        variance += (inverse[0, rows] @ (axes / np.sqrt(sizes)) @ axes.T @ (maker @ y)[rows]) ** 2
    np.testing.assert_allclose(
        ours[["mean", "sd", "units"]], [inverse[0] @ y, variance**0.5, len(units)]
    )


def test_the_design_based_estimate_says_how_many_units_it_rests_on():
    students = STUDENTS.assign(
        pair=STUDENTS["pair"].where(STUDENTS["pair"] <= 3, 4 + STUDENTS["treated"])
    )
    model = trial_model(students, RESPONSES, block="pair")
    assert model.design_based()[["units", "all_units"]].tolist() == [6, 20]
    assert "rests on 6 of 20 units" in notes(quick_fit(model, 10))
