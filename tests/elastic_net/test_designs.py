"""Weights, groups, countries and gaps: data as surveys give them."""

from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit

import bayes_edu as be
from bayes_edu import ElasticNetLogit as Logit
from bayes_edu import ElasticNetRegression as Regression
from tests.elastic_net import designs

QUICK = {"draws": 150, "chains": 2, "random_seed": 1, "progressbar": False, "max_sweeps": 1}
pytestmark = pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")


def classes(countries=1, seed=0):
    """Classes 0 to 2 in each school, and schools 0 to 19 in each country."""
    rng, rows = np.random.default_rng(seed), np.arange(600 * countries)
    data = pd.DataFrame(rng.normal(size=(rows.size, 3)), columns=["a", "b", "c"])
    ids = {"class": rows // 10 % 3, "school": rows // 30 % 20}
    noise = rng.normal(0, 30, 20 * countries)[rows // 30] + rng.normal(0, 40, rows.size)
    score = 500 + 20 * data["a"] + rng.normal(0, 20, 60 * countries)[rows // 10] + noise
    if countries > 1:
        ids["country"] = np.array(["X", "Y", "Z"])[rows // 600]
        score += 25 * data["b"] * (rows // 600 - 1)
    return data.assign(**ids, score=score)


def test_weighted_groups_agree_with_quadrature():
    data = designs.unequal_weights(0)
    model = Logit(data, group="school", weights="weight", unpenalized=["x"])
    table = model.fit(**QUICK).summary().loc[["intercept", "coefficients[x]", "group_sd"]]
    exact = designs.weighted_likelihood_estimates(
        *data[["x", "advanced", "school", "weight"]].to_numpy().T
    )
    assert (abs(table["mean"] - exact) < 0.5 * table["sd"]).all()


def test_transformed_summaries_point_the_way_of_the_log_odds():
    data = be.datasets.student_survey(400, 4, 2, intercept=-2.5)
    for place, rows in enumerate(np.flatnonzero(data["advanced"] == 0)[:24].reshape(3, 8)):
        data[f"rare{place}"] = data.index.isin(rows[: 2 + 3 * place])
    fit = Logit(
        data, penalty=3.0, unpenalized=["rare0"], priors={"unpenalized_coefficients": 0.2}
    ).fit(**QUICK)
    raw = fit.coefficients("raw")["mean"]
    assert (
        np.exp(fit.idata.posterior["coefficients"].sel(predictor="rare0")).mean()
        > 1
        > np.exp(raw["rare0"])
    )
    np.testing.assert_allclose(fit.coefficients("odds_ratio")["mean"], np.exp(raw))
    assert (np.sign(fit.coefficients("marginal_effect")["mean"]) == np.sign(raw)).all()


def test_a_level_of_two_students_is_shrunk():
    data = be.datasets.student_survey(600, 8, 4)
    data["home"] = np.where(
        data.index.isin(np.flatnonzero(data["advanced"] == 0)[:2]), "boat", "house"
    )
    assert -1.5 < Logit(data).fit(**QUICK).coefficients("raw")["mean"]["home=boat"] < 0
    old = Logit(data, tails=0, standardize_indicators=True).fit(**QUICK)
    assert old.coefficients("raw")["mean"]["home=boat"] < -3


def test_large_effects_escape_the_penalty():
    data, truth = designs.few_large_effects(0), designs.FEW_LARGE
    heavy, plain = (
        Logit(data, tails=x).fit(**QUICK).coefficients("raw")["mean"] for x in (None, 0)
    )
    assert heavy[truth.index] @ truth / (truth @ truth) == pytest.approx(1, abs=0.1)
    assert heavy.drop(truth.index).abs().mean() < 0.5 * plain.drop(truth.index).abs().mean()


def test_classes_that_restart_are_refused_until_declared():
    data, groups = classes(), ["school", "class"]
    with pytest.raises(be.DataError, match="nested="):
        Regression(data, "score", group=groups)
    assert Regression(data, "score", group=groups, nested=False).sample.groups.sizes.tolist() == [
        20,
        3,
    ]
    fit = Regression(data, "score", group=groups, nested=True).fit(**QUICK)
    table = fit.summary().loc[
        ["group_sd[school]", "group_sd[class]", "noise_sd", "coefficients[a]"]
    ]
    assert (abs(table["mean"] - [30, 20, 40, 20]) < 3 * table["sd"]).all()
    assert len(fit.group_effects().loc["class"]) == 60
    known, school_only, new = (fit.predict(data.drop(columns=x)) for x in ([], ["class"], groups))
    assert known["sd"].mean() < school_only["sd"].mean() < new["sd"].mean()
    assert not known["new_group"].any()


def test_stacked_countries_keep_their_schools_apart():
    data = classes(3).drop(columns="class")
    with pytest.raises(be.DataError, match="country='country'"):
        Regression(data, "score", group="school")
    for option in ({"country": "country"}, {"nested": True}, {"nested": {"school": "country"}}):
        model = Regression(data, "score", group="school", **option)
        assert len(model.coords["cluster"]) == len(model._rebuilt().coords["cluster"]) == 60
    assert len(Regression(data, "score", group="school", nested=False).coords["cluster"]) == 20


def test_one_fit_for_each_country_shows_what_holds_everywhere(tmp_path):
    data = classes(3).drop(columns="class")
    data["home"] = np.where((data.index % 4 > 0) == (data["country"] == "Z"), "flat", "house")
    model = Regression(be.Study(data, "score", school="school", country="country"))
    assert model.coords["unpenalized"] == ["country=Y", "country=Z"]
    each = model.fit_each(**QUICK, cores=1)
    assert list(each.fits) == ["X", "Y", "Z"]
    assert each.table.query("everywhere").index.tolist() == ["a"]
    assert each.table.loc["b", "X"] < -15 < 15 < each.table.loc["b", "Z"]
    assert each.table.loc["home=flat"].notna().all()  # the reference is the same in Z
    assert each.plot()._repr_png_()
    assert "1 of 4 terms" in repr(each) + each._repr_html_()
    each.fits["Z"].save(tmp_path / "fit.nc")
    assert "home=flat" in be.load(tmp_path / "fit.nc").coefficients().index


def test_the_schools_of_another_survey_are_new():
    data = classes().drop(columns="class")
    other, data.attrs["sample"] = data.copy(), "Korea"
    other.attrs["sample"] = "Denmark"
    fit = Regression(data, "score", group="school").fit(**QUICK)
    assert fit.predict(other)["new_group"].all()
    assert not fit.predict(data)["new_group"].any()


def test_students_with_no_teacher_or_with_two_stay():
    data = classes().assign(id=range(600), teacher=np.arange(600) // 10 + 0.0)
    data.loc[:5, "teacher"] = np.nan
    data = pd.concat([data, data.iloc[10:20].assign(teacher=59.0)])
    model = Regression(data, "score", ["a"], "teacher", student="id")
    assert "Students: 600" in repr(model.data_summary)
    assert "Students with no teacher: 6" in repr(model.data_summary)
    fold = pd.Series(model._validation().split(5, np.random.default_rng(0)))
    assert (fold.groupby(data["id"].to_numpy()).nunique() == 1).all()
    fit = model.fit(**QUICK)
    assert fit.group_effects().index.tolist() == list(range(60))
    assert fit.predict(data)["new_group"].sum() == 6


def replicated(data):
    """Add a weight, and the replicates of a jackknife that drops each school in turn."""
    weight = 1.0 + data["school"] % 3 / 2
    return data.assign(
        w=weight, **{f"w_rep{k}": weight * (data["school"] != k) * 20 / 19 for k in range(20)}
    )


@pytest.mark.parametrize("kind", ["score", "pass"])
def test_replicate_weights_reach_the_intervals(kind):
    from sklearn.linear_model import LinearRegression, LogisticRegression

    data = replicated(classes().assign(funding=lambda x: np.cos(2.0 * x["school"])))
    data["pass"], columns = data["score"] > 500, ["a", "funding"]
    plain = LinearRegression() if kind == "score" else LogisticRegression(alpha=0, tol=1e-8)
    full, *others = (
        plain.fit(data[columns], data[kind], data[w]).coef_.ravel() for w in data.filter(regex="^w")
    )
    jackknife = np.sqrt(19 / 20 * np.sum((others - full) ** 2, axis=0))
    replicates = {"columns": list(data.filter(like="w_rep")), "weights": "w", "multiplier": 19 / 20}
    options = {"weights": "w", "unpenalized": columns, "replicates": replicates}
    fit = Regression(data, kind, columns, **options).fit(**QUICK | {"draws": 1000})
    assert fit.coefficients("raw")["sd"]["funding"] == pytest.approx(jackknife[1], rel=0.25)
    assert (
        fit.summary()["sd"]["coefficients[funding]"] > 1.5 * fit.summary()["sd"]["coefficients[a]"]
    )


def test_replicate_weights_are_no_default_predictors():
    with pytest.warns(be.DataWarning, match="replicate weights"):
        model = Regression(replicated(classes()), "score", group="school", weights="w")
    assert model.design.names == ["a", "b", "c", "class"]


@pytest.mark.parametrize("outcome", ["advanced", "score"])
def test_imputation_keeps_the_credit_where_it_belongs(outcome):
    data, columns = designs.missing_at_random(0, 4000), [f"x{k}" for k in range(12)]
    fit = Regression(data, outcome, columns).fit(**QUICK)
    table = fit.coefficients("raw")
    assert abs(table["mean"]["x0"] - 1) < 3 * table["sd"]["x0"] < 0.25
    assert abs(table["mean"].iloc[1:6].sum()) < 0.15
    assert "imputations add" in repr(fit.summary())
    blank, means = data.iloc[:200].assign(x0=np.nan), data.iloc[:200].assign(x0=0.0)
    predicted = fit.predict(blank)
    assert predicted["mean"].corr(blank[columns[1:6]].sum(axis=1)) > 0.9
    assert (predicted["sd"] > 2 * fit.predict(means)["sd"]).mean() > 0.9


def test_a_category_and_a_teachers_answer_are_imputed():
    rng, rows = np.random.default_rng(0), np.arange(3000)
    proxy, school = rng.normal(size=3000), rows // 20
    track = np.digitize(proxy + rng.normal(0, 0.6, 3000), [-0.2, 0.9])
    style = rng.normal(size=150)
    score = 30.0 * track + 10 * style[school] + rng.normal(0, 30, 3000)
    data = pd.DataFrame({"score": score, "proxy": proxy, "school": school})
    data["track"] = pd.Series(np.array(list("abc"))[track]).mask(rng.random(3000) < 0.3)
    data["style"] = np.where(school % 4, style[school], np.nan)
    model = Regression(data, "score", group="school")
    terms = pd.DataFrame(model.matrix, columns=model.design.names)
    assert (terms["style"].groupby(school).nunique() == 1).all()
    table = model.fit(**QUICK).coefficients("raw").loc[["proxy", "style", "track=b", "track=c"]]
    assert (abs(table["mean"] - [0, 10, 30, 60]) < 3 * table["sd"]).all()


def test_a_fold_is_imputed_without_its_held_out_rows():
    data, keep = designs.missing_at_random(0, 200).drop(columns="score"), np.arange(200) < 150
    changed = data.assign(advanced=np.where(keep, data["advanced"], 0))
    first, second = (Logit(x).sample.subset(keep).matrix for x in (data, changed))
    np.testing.assert_array_equal(first, second)


def test_tables_that_the_user_imputed_get_a_run_each(tmp_path):
    data, rng = designs.missing_at_random(0, 200).drop(columns="score"), np.random.default_rng(0)
    tables = [data.fillna({"x0": pd.Series(rng.normal(size=200))}) for _ in range(3)]
    Logit(tables).fit(**QUICK).save(tmp_path / "fit.nc")
    fit = be.load(tmp_path / "fit.nc")
    for place, table in enumerate(tables):
        assert (
            np.corrcoef(fit.model.plausible_value(place).matrix[:, 0], table["x0"])[0, 1] > 0.99999
        )
    assert len(fit.plausible_value_variance())
    assert fit.model.cross_validate(2, **QUICK).failed == 0
    assert (fit.model.sample.answers(np.ones(200, bool))["x0"].isna() == data["x0"].isna()).all()
    with pytest.raises(be.DataError, match="same rows"):
        Logit([tables[0], tables[1].iloc[1:]])
    with pytest.raises(be.DataError, match="differ in 'advanced'"):
        Logit([tables[0], tables[1].iloc[::-1]])
    with pytest.raises(be.DataError, match="still have gaps in 'x0'"):
        Logit([tables[0], data])


def test_a_repeated_predictor_is_dropped_and_named():
    data = classes().assign(
        twin=lambda x: x["a"], turned=lambda x: 5 - 2 * x["b"], sex=["f", "m", "m"] * 200
    )
    model = Regression(data.assign(woman=data["sex"] == "f"), "score", group="school")
    assert model.design.names == ["a", "b", "c", "class", "sex=f"]
    assert "Column twin dropped: 1 (it repeats a)" in repr(model.data_summary)


def test_a_value_that_was_vouched_for_is_taken_in_predictions_too():
    data = classes().assign(absent=np.append(np.arange(599) % 31, 99))
    with pytest.raises(be.DataError, match="checked"):
        Regression(data, "score")
    vouched = data.copy()
    vouched.attrs["checked"] = ["absent"]
    fit = Regression(vouched, "score").fit(**QUICK)
    assert len(fit.predict(data)) == 600
    assert "600 rows" in fit.evaluate(data).verdict


def test_the_reference_level_is_named_and_is_an_answer(tmp_path):
    data = classes().assign(
        help=["Not applicable"] * 3 * 100 + ["some", "some", "much"] * 100,
        code=[6, 6, 6, 1, 1, 2] * 100,
    )
    data.attrs = {"labels": {"code": "Tutoring"}, "checked": ["code"]}
    data.attrs["value_labels"] = {"code": {1.0: "Yes", 2.0: "No", 6.0: "NOT APPLICABLE"}}
    Regression(data, "score", categorical=["code"]).fit(**QUICK).save(tmp_path / "fit.nc")
    fit = be.load(tmp_path / "fit.nc")
    assert fit.coefficients()["label"]["help=much"] == "much against some"
    assert fit.summary()["label"]["coefficients[code=2]"] == "No against Yes: Tutoring"


def test_a_weighted_fit_of_release_0_1_2_opens_as_it_was_fitted(tmp_path):
    stored = Path(__file__).parents[1] / "fixtures" / "elastic_net-weighted-format-1"
    be.load(stored.with_suffix(".nc")).save(tmp_path / "again.nc")
    fit = be.load(tmp_path / "again.nc")
    assert {"copy", "help=some"} < set(fit.coefficients().index)
    predicted = fit.predict(fit.model.tables["data"].iloc[:12])["mean"]
    np.testing.assert_allclose(predicted, np.loadtxt(stored.with_suffix(".txt")), atol=1e-6)
    assert "overstate group_sd" in " ".join(fit.summary().attrs["notes"])


def test_weights_do_not_win_a_comparison():
    data = be.datasets.student_survey(300, 4, 0)
    data["w"], columns = np.random.default_rng(0).lognormal(0, 1, 300), list(data.columns[1:])
    fits = {str(w): Logit(data, predictors=columns, weights=w).fit(**QUICK) for w in ("w", None)}
    assert np.ptp(be.compare(fits)["elpd"]) < 10


def test_prior_sensitivity_scales_the_weighted_likelihood():
    data = be.datasets.student_survey(300, 4, 2)
    columns, weights = list(data.columns[1:]), np.random.default_rng(0).lognormal(0, 1.5, 300)
    fit = Logit(data.assign(w=weights), predictors=columns, weights="w").fit(**QUICK)
    draws = fit.idata.posterior.to_dataset()[["intercept", "coefficients"]]
    answers = data[draws["predictor"].to_numpy()].to_numpy()
    log_odds = (
        draws["intercept"].to_numpy()[..., None] + draws["coefficients"].to_numpy() @ answers.T
    )
    terms = np.log(expit((2 * data["advanced"].to_numpy() - 1) * log_odds))
    total = draws["intercept"].copy(data=terms @ weights * weights.sum() / (weights @ weights))
    tree = xr.DataTree.from_dict({"posterior": draws, "log_likelihood": total.to_dataset(name="y")})
    expected = az.psense(tree, group="likelihood")["coefficients"]
    found = fit.prior_sensitivity().table["likelihood"].filter(like="coefficients")
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_standard_errors_of_held_out_measures_match_their_spread():
    def students(seed, count=400):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(
            {"x": rng.normal(size=count), "school": np.arange(count) // 10 + 1000 * seed}
        )
        data["x"] += rng.normal(size=count // 10).repeat(10)
        latent = data["x"] + rng.normal(size=count // 10).repeat(10)
        return data.assign(
            advanced=rng.binomial(1, expit(latent)), score=latent + rng.normal(size=count)
        )

    for outcome in ("advanced", "score"):
        fit = Regression(students(0), outcome, ["x"], "school").fit(**QUICK | {"draws": 20})
        tables = pd.concat(fit.evaluate(students(seed)).table for seed in range(1, 61)).groupby(
            level=0
        )
        ratios = tables["se"].mean() / tables["value"].std()
        assert (abs(np.log(ratios)) < 3.5 / np.sqrt(2 * 60)).all(), ratios
