"""Every result and plot, against direct calculations and other libraries."""

import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

import bayes_edu as be
from bayes_edu.data.summary import DataSummary
from bayes_edu.models.elastic_net.analyses.projection import project, with_intercept
from bayes_edu.models.elastic_net.example import example

QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}
VALUES = ["pv1", "pv2", "pv3"]
STRONG = {"confidence_1", "sex", "track"}


def simulated(seed):
    """Return 900 students whose outcome rests on three predictors, with plausible values."""
    rng = np.random.default_rng(seed)
    data = be.datasets.student_survey(900, 9, 0, schools=30, random_seed=seed)
    data["confidence_1"] = 500 + 100 * data["confidence_1"]
    data["sex"], data["track"] = (
        rng.choice([1, 2], 900),
        rng.choice([10, 20, 30], 900, p=[0.5, 0.3, 0.2]),
    )
    ability = (data["confidence_1"] - 500) / 100 - 1.2 * (data["sex"] - 1.5)
    ability += (
        1.5 * (data["track"] == 20) + rng.normal(0, 0.9, 30).repeat(30) + rng.logistic(size=900)
    )
    data["advanced"], data["weight"] = (ability > 0).astype(int), rng.uniform(1, 2, 900)
    for name in VALUES:
        data[name] = (ability + rng.normal(0, 0.7, 900) > 0).astype(int)
    data.attrs["labels"] = {"sex": "Sex (1 girl, 2 boy)"}
    return data


DATA, TEST = simulated(0), simulated(1).assign(school=lambda x: "new" + x["school"])
PREDICTORS = list(DATA.columns[2:13])
ROLES = {"predictors": PREDICTORS, "group": "school", "weights": "weight", "categorical": ["track"]}


@pytest.fixture(scope="module")
def fit():
    return be.ElasticNetLogit(DATA, unpenalized=["enjoyment_1"], **ROLES).fit(**QUIET)


@pytest.fixture(scope="module")
def pooled():
    return be.ElasticNetLogit(DATA, VALUES, **ROLES).fit(**QUIET)


@pytest.fixture(scope="module")
def selection(fit):
    return fit.select(**QUIET)


@pytest.fixture(scope="module")
def classical(fit):
    return fit.model.classical(5)


def test_a_weak_penalty_gives_the_maximum_likelihood_estimates():
    columns = ["confidence_1", "sex", "enjoyment_2"]
    fit = be.ElasticNetLogit(DATA, predictors=columns, penalty=0.01).fit(**QUIET)
    plain = LogisticRegression(alpha=0, solver="newton-cholesky").fit(
        DATA[columns], DATA["advanced"]
    )
    table = fit.summary()
    assert (abs(table["mean"] - np.append(plain.intercept_, plain.coef_)) < 0.2 * table["sd"]).all()
    assert (fit.idata.posterior["penalty"] == 0.01).all()


def test_scales_of_coefficients_agree(fit):
    raw, standardized = fit.coefficients("raw"), fit.coefficients()
    assert raw["label"]["sex"] == "Sex (1 girl, 2 boy)"
    assert {"track=20", "track=30"} < set(raw.index)
    sd = DATA["confidence_1"].std(ddof=0)
    assert raw["mean"]["confidence_1"] * sd == pytest.approx(standardized["mean"]["confidence_1"])
    np.testing.assert_allclose(fit.coefficients("odds_ratio")["lower"], np.exp(raw["lower"]), 1e-4)
    assert raw["probability_positive"]["sex"] < 0.01


def test_marginal_effects_are_differences_in_predictions(fit):
    def rate(**columns):
        return np.average(fit.predict(DATA.assign(**columns))["mean"], weights=DATA["weight"])

    effects = fit.coefficients("marginal_effect")
    expected = {
        "sex": rate(sex=2) - rate(sex=1),
        "track=20": rate(track=20) - rate(track=10),
        "confidence_1": rate(confidence_1=DATA["confidence_1"] + 1) - rate(),
    }
    for name, value in expected.items():
        assert effects["mean"][name] == pytest.approx(value, abs=0.15 * effects["sd"][name])


def test_a_new_school_is_flagged_and_less_certain(fit):
    known, new = fit.predict(DATA), fit.predict(DATA.drop(columns="school"))
    assert new["new_group"].all()
    assert not known["new_group"].any()
    assert new["sd"].mean() > 1.3 * known["sd"].mean()
    assert list(fit.group_effects().index) == sorted(set(DATA["school"]))


def test_measures_match_scikit_learn(fit):
    value = fit.evaluate(TEST, threshold=0.4).table["value"]
    truth, fitted = TEST["advanced"], fit.predict(TEST[PREDICTORS])["mean"]
    weights = {"sample_weight": TEST["weight"]}
    slope = LogisticRegression(alpha=0, tol=1e-8).fit(
        np.log(fitted / (1 - fitted)).to_frame(), truth, **weights
    )
    expected = {
        "accuracy": metrics.accuracy_score(truth, fitted > 0.4, **weights),
        "sensitivity": metrics.recall_score(truth, fitted > 0.4, **weights),
        "specificity": metrics.recall_score(truth, fitted > 0.4, pos_label=0, **weights),
        "auc": metrics.roc_auc_score(truth, fitted, **weights),
        "brier": metrics.brier_score_loss(truth, fitted, **weights),
        "log_loss": metrics.log_loss(truth, fitted, **weights),
        "calibration_slope": slope.coef_.item(),
    }
    np.testing.assert_allclose(value[list(expected)], list(expected.values()), rtol=1e-3)
    assert "count equally" in fit.evaluate(TEST.drop(columns="weight")).verdict


def test_projection_recovers_a_model_that_it_can_express():
    terms = with_intercept(np.random.default_rng(0).normal(size=(200, 2)))
    truth = np.array([-2.0, 3.0, 0.5])
    ours = project(terms, expit(terms @ truth), np.ones(200), np.zeros(3))
    np.testing.assert_allclose(ours, truth, atol=2e-3)


def test_selection_keeps_the_signal_and_the_exempt(fit, selection):
    assert selection.predictors[0] == "enjoyment_1"
    assert set(selection.predictors[1:]) == STRONG
    assert selection.stability["share_of_folds"][list(STRONG)].min() == 1
    within = selection.performance.eval("excess <= excess.min() + se")
    assert within.idxmax() == selection.size == 3
    sparse = selection.predict(TEST[selection.predictors])
    assert sparse["mean"].corr(fit.predict(TEST[PREDICTORS])["mean"]) > 0.97
    assert (sparse["lower"] < sparse["mean"]).all()
    assert selection.evaluate(TEST).table["value"]["auc"] > 0.7
    assert selection.coefficients(standardized=False)["upper"]["sex"] < 0
    assert "3 of 10" in repr(selection)
    assert "<table" in selection._repr_html_()


def test_selection_of_noise_is_empty_and_still_predicts():
    data = be.datasets.student_survey(400, 30, 0)
    selection = be.ElasticNetLogit(data).fit(**QUIET).select(**QUIET)
    assert selection.predictors == []
    assert selection.predict(data)["mean"].iloc[0] == pytest.approx(
        data["advanced"].mean(), abs=0.01
    )
    assert selection.plot_stability()._repr_png_()
    assert repr(selection)


def test_classical_analysis(fit, classical):
    assert (classical.path.iloc[0].drop("enjoyment_1") == 0).all()
    assert (classical.path["enjoyment_1"] != 0).all()
    assert set(classical.predictors) >= STRONG
    choices = classical.choices
    assert len(choices) == 5
    assert (choices["lambda"] >= choices["best_lambda"]).all()
    assert choices["predictors"]["mse"] == len(classical.predictors)
    best = classical.curves["mse"].loc[choices["best_lambda"]["mse"]]
    assert best["mean"] < choices["value"]["mse"] <= best["mean"] + best["se"]
    chosen = classical.path.loc[choices["lambda"]["mse"]]
    log_odds = fit.model.matrix * (fit.model.design.scale / fit.model.design.sd) @ chosen
    fitted = classical.predict(DATA[classical.predictors])["mean"]
    assert np.ptp(np.log(fitted / (1 - fitted)) - log_odds) < 1e-9
    assert classical.coefficients()["standardized"]["sex"] == chosen["sex"]
    assert classical.evaluate(TEST).table["value"]["auc"] > 0.7
    assert "one-standard-error" in repr(classical) + classical._repr_html_()


def test_plots_carry_their_numbers(fit, selection, classical):
    plots = [fit.plot_coefficients(scale, top=5) for scale in ("odds_ratio", "marginal_effect")]
    plots += [selection.plot(), selection.plot_stability(), fit.evaluate(TEST).plot()]
    for plot in [*plots, classical.plot(), classical.plot_path()]:
        assert len(plot.table)
        assert plot._repr_png_().startswith(b"\x89PNG")


def test_plausible_values_are_pooled_not_stacked(pooled):
    posterior = pooled.idata.posterior
    assert posterior["plausible_value"].to_series().value_counts().to_dict() == dict.fromkeys(
        VALUES, 1000
    )
    alone = be.ElasticNetLogit(DATA, "pv2", **ROLES).fit(**QUIET).summary()
    second = pooled.plausible_value("pv2")
    assert second.diagnostics.converged
    assert (abs(second.summary()["mean"] - alone["mean"]) < 0.2 * alone["sd"]).all()
    shares, summary = pooled.plausible_value_variance(), pooled.summary()
    total = np.sqrt(shares["within_sd"] ** 2 + 2 / 3 * shares["between_sd"] ** 2)
    np.testing.assert_allclose(summary["sd"], total[summary.index])
    assert 0.05 < shares["share"].mean() < 0.5
    assert summary["ess"].min() == pooled.diagnostics.min_ess
    assert "plausible values add" in repr(summary)
    assert len(az.summary(pooled.idata, var_names="coefficients")) == 12


def test_each_plausible_value_has_its_graph_and_checks(pooled):
    graph = pooled.model.to_pymc(plausible_value=2)
    np.testing.assert_array_equal(graph.rvs_to_values[graph["outcome"]].data, DATA["pv3"])
    rate = pooled.ppc(40, plausible_value=1).table["observed"]["rate"]
    assert rate == pytest.approx(np.average(DATA["pv2"], weights=DATA["weight"]))
    with pytest.raises(be.DataError, match="own likelihood"):
        pooled.extend("log_likelihood")
    with pytest.raises(be.DataError, match="from 0 to 2"):
        pooled.loo(plausible_value=3)
    second = pooled.plausible_value(1)
    second.extend("log_likelihood", 400)
    assert -700 < second.loo().elpd < -300
    assert pooled.model.simulate(pooled, random_seed=0).model.sample.outcomes.shape == (900, 1)
    assert set(pooled.select(folds=3, **QUIET).predictors) >= STRONG


def test_a_pooled_fit_is_saved_whole(pooled, tmp_path):
    pooled.save(tmp_path / "fit.nc")
    loaded = be.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(pooled)
    xr.testing.assert_equal(loaded.plausible_value(1).raw, pooled.plausible_value(1).raw)


def test_a_study_brings_its_design_unless_overridden():
    study = be.timss.Study(
        DATA.assign(id=range(900)), VALUES, predictors=PREDICTORS, categorical=["track"],
        school="school", student="id", weights="weight",
    )  # fmt: skip
    study.outcomes, study.data_summary = VALUES, DataSummary([("Files read", 3, "")])
    model = be.ElasticNetLogit(study)
    same = be.ElasticNetLogit(study.data, VALUES, student="id", cluster="school", **ROLES)
    assert model.options == same.options
    assert model.labels["sex"] == "Sex (1 girl, 2 boy)"
    assert "Files read: 3" in repr(model)
    plain = be.ElasticNetLogit(study, "pv1", ["sex"], group=None, weights=None)
    assert plain.sample.survey.equal
    assert not len(plain.sample.groups)


def test_fits_of_other_predictors_can_be_compared():
    fits = {
        name: be.ElasticNetLogit(DATA, predictors=[name]).fit(300, **QUIET, max_sweeps=8)
        for name in ("enjoyment_1", "confidence_1")
    }
    with warnings.catch_warnings(action="ignore"):
        assert be.compare(fits).index[0] == "confidence_1"


def test_the_predictive_check_finds_a_missed_curve(fit):
    assert fit.ppc(200).passed
    curve = expit(2 * DATA["enjoyment_2"] ** 2 - 2)
    curved = DATA.assign(advanced=np.random.default_rng(0).binomial(1, curve))
    check = be.ElasticNetLogit(curved, predictors=["enjoyment_2", "sex"]).fit(**QUIET).ppc(200)
    assert check.table["misfit"]["largest missed curvature"]


def test_calibration_leaves_the_weights_out():
    model = be.ElasticNetLogit(DATA.iloc[:90], **ROLES)
    result = model.calibrate(10, draws=50, chains=2, max_sweeps=1, **QUIET)
    assert result.verdict.endswith("The weights were left out.")


def test_the_simulated_survey_has_its_stated_design():
    data, truth = be.datasets.student_survey(20_000, 12, 4, return_truth=True)
    assert data["confidence_1"].corr(data["confidence_6"]) == pytest.approx(0.58, abs=0.02)
    assert data["confidence_1"].corr(data["enjoyment_1"]) == pytest.approx(0.09, abs=0.03)
    assert truth.abs().between(0.15, 0.5).sum() == np.count_nonzero(truth) == 4
    assert example().matrix.shape == (1647, 162)
    pd.testing.assert_frame_equal(data, be.datasets.student_survey(20_000, 12, 4))


def test_ctrl_c_keeps_the_finished_plausible_values(monkeypatch):
    run = be.ElasticNetLogit._run

    def press_ctrl_c_before_the_third(model, settings):
        if model.options["outcome"] == ["pv3"]:
            raise KeyboardInterrupt
        return run(model, settings)

    monkeypatch.setattr(be.ElasticNetLogit, "_run", press_ctrl_c_before_the_third)
    with pytest.warns(be.ConvergenceWarning, match="interrupted"):
        fit = be.ElasticNetLogit(DATA, VALUES, **ROLES).fit(50, max_sweeps=1, **QUIET)
    assert set(fit.raw["plausible_value"].to_numpy()) == {"pv1", "pv2"}
    assert len(fit.summary())
    with pytest.raises(be.DataError, match="before it reached 'pv3'"):
        fit.plausible_value(2)
