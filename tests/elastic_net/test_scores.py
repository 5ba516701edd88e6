"""Scores and ordered levels as outcomes, with every analysis."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import bayes_edu as be

QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}
QUICK = {"draws": 200, "chains": 2, "max_sweeps": 1, **QUIET}
PREDICTORS, LEVELS = ["a", "b", "c", "d", "girl"], ["low", "middle", "high", "top"]
pytestmark = pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")


def simulated(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(600, 4)), columns=PREDICTORS[:4])
    data = data.assign(girl=rng.integers(2, size=600), school=np.arange(600) // 20 + 100 * seed)
    latent = data["a"] - 0.7 * data["b"] + data["girl"] + rng.normal(0, 0.5, 30).repeat(20)
    latent += rng.logistic(size=600)
    data["level"] = pd.cut(latent, [-np.inf, -1, 0.5, 2.5, np.inf], labels=LEVELS)
    return data.assign(score=500 + 40 * latent, weight=rng.uniform(1, 2, 600))


DATA, TEST = simulated(0), simulated(1)


@pytest.fixture(scope="module")
def fits():
    return {
        outcome: be.ElasticNetRegression(DATA, outcome, PREDICTORS, "school", "weight").fit(**QUICK)
        for outcome in ("score", "level")
    }


def test_a_weak_penalty_gives_least_squares_in_any_units():
    terms = np.column_stack([np.ones(600), DATA[PREDICTORS]])
    for factor, shift in ((1, 0), (1e-4, 0), (1e3, 1e9)):
        data = DATA.assign(score=DATA["score"] * factor + shift)
        estimates, (squares,) = np.linalg.lstsq(terms, data["score"])[:2]
        errors = np.sqrt(squares / 594 * np.diag(np.linalg.inv(terms.T @ terms)))
        model = be.ElasticNetRegression(data, "score", PREDICTORS, unpenalized=PREDICTORS)
        table = model.fit(**QUICK | {"draws": 1000}).summary().drop("noise_sd")
        assert (abs(table["mean"] - estimates) < 0.15 * errors).all()
        np.testing.assert_allclose(table["sd"], errors, rtol=0.1)


def test_levels_are_read_in_order_and_recovered(fits):
    fit = fits["level"]
    assert "4 ordered levels" in repr(fit.model.data_summary)
    table = fit.coefficients("raw")
    assert (abs(table["mean"] - [1, -0.7, 0, 0, 1]) < 3 * table["sd"]).all()
    cutpoints = fit.summary().filter(like="cutpoints", axis=0)["mean"]
    np.testing.assert_allclose(np.diff(cutpoints), [1.5, 2], atol=0.4)
    predicted = fit.predict(DATA)
    chances = predicted[[f"probability[{level}]" for level in LEVELS]]
    np.testing.assert_allclose(chances @ np.arange(1, 5), predicted["mean"])
    girls, boys = (fit.predict(DATA.assign(girl=x))["mean"] for x in (1, 0))
    effect = fit.coefficients("marginal_effect")["mean"]["girl"]
    assert effect == pytest.approx(np.average(girls - boys, weights=DATA["weight"]), rel=0.03)


def test_a_new_score_falls_in_its_interval(fits):
    table = fits["score"].predict(TEST[PREDICTORS], noise=True)
    assert TEST["score"].between(table["lower"], table["upper"]).mean() == pytest.approx(
        0.9, abs=0.05
    )
    with pytest.raises(be.DataError, match="no odds"):
        fits["score"].coefficients("odds_ratio")


def test_measures_match_scikit_learn_in_each_subgroup(fits):
    result = fits["score"].evaluate(TEST, by="girl")
    assert "of the 2 values of 'girl'" in result.verdict
    for table, rows in (
        (result.details["all"], TEST),
        (result.table.loc[1], TEST.query("girl == 1")),
    ):
        pair = rows["score"], fits["score"].predict(rows[PREDICTORS])["mean"]
        expected = [
            measure(*pair, sample_weight=rows["weight"])
            for measure in (
                metrics.root_mean_squared_error,
                metrics.mean_absolute_error,
                metrics.r2_score,
            )
        ]
        slope = np.polyfit(*pair[::-1], 1, w=rows["weight"] ** 0.5)[0]
        ours = table["value"][["rmse", "mae", "r_squared", "calibration_slope"]]
        np.testing.assert_allclose(ours, [*expected, slope], rtol=1e-4)
        assert (table["se"] > 0).all()


@pytest.mark.parametrize("outcome", ["score", "level"])
def test_every_analysis_finds_the_signal(fits, outcome):
    fit, loss = fits[outcome], "rmse" if outcome == "score" else "log_loss"
    selection, classical = fit.select(folds=5, **QUIET), fit.model.classical(4)
    assert set(selection.predictors) == {"a", "b", "girl"} <= set(classical.predictors)
    full, small = (x.evaluate(TEST).table["value"] for x in (fit, selection))
    assert small[loss] == pytest.approx(full[loss], rel=0.02)
    assert classical.evaluate(TEST).table["value"]["rmse"] < 1.1 * full["rmse"]
    assert classical.predict(TEST)["mean"].corr(selection.predict(TEST)["mean"]) > 0.95
    validation = fit.model.cross_validate(3, **QUICK | {"draws": 50})
    assert validation.table["value"][loss] == pytest.approx(selection.reference.get(loss), rel=0.03)
    for plot in (selection.plot(), classical.plot(), validation.plot()):
        assert plot._repr_png_()


def test_the_predictive_check_finds_unequal_noise(fits):
    assert fits["level"].ppc(100).passed
    noise = np.random.default_rng(0).normal(0, np.exp(DATA["a"] / 2))
    model = be.ElasticNetRegression(DATA.assign(score=DATA["a"] + noise), "score", PREDICTORS)
    assert "spread of residuals" in model.fit(**QUICK).ppc(100).verdict


def test_a_copy_of_the_score_warns():
    with pytest.warns(be.DataWarning, match="'rounded' alone nearly gives the score"):
        be.ElasticNetRegression(
            DATA.assign(rounded=DATA["score"].round()), "score", ["a", "rounded"]
        )


@pytest.mark.parametrize("outcome", ["score", "level"])
def test_a_selection_is_saved_and_reported(outcome, tmp_path):
    data = DATA.copy()
    data.attrs["labels"] = {"a": "How much <b>homework"}
    study = be.Study(
        data, "score", school="school", predictors=PREDICTORS, title="A simulated study"
    )
    fit = be.ElasticNetRegression(study, outcome).fit(**QUICK)
    selection = fit.select(2, folds=2, **QUIET)
    selection.save(tmp_path / "selection.nc")
    loaded = be.load(tmp_path / "selection.nc").selection
    assert fit.selection is None
    assert repr(loaded) == repr(selection)
    pd.testing.assert_frame_equal(
        loaded.predict(TEST, noise=True), selection.predict(TEST, noise=True)
    )
    pd.testing.assert_frame_equal(loaded.performance, selection.performance, check_index_type=False)
    if outcome == "score":
        loaded.report(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert "selected predictors are a (How much &lt;b&gt;homework)" in page
        assert "held-out figures are mse" in page
        assert "600 students (A simulated study" in page
