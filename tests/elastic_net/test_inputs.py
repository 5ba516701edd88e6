"""Awkward tables: the right answer, or an error that names the cause."""

import contextlib

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import bayes_edu as be
from bayes_edu import ElasticNetLogit as Logit

QUICK = {"draws": 60, "chains": 2, "random_seed": 1, "progressbar": False, "max_sweeps": 1}
ROLES = {"group": "school", "weights": "weight"}
pytestmark = pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")


def survey():
    data = be.datasets.student_survey(120, 4, 2, schools=6, missing=0.05).round(2)
    rows = np.arange(120)
    return data.assign(weight=1.0 + rows % 3, region=np.array(list("nnse"))[rows % 4])


def prepared(model):
    sample = model.sample
    columns = [sample.terms, model.observed["outcome"], sample.survey.weights, *sample.groups.index]
    return np.column_stack(columns)[sample.order]


def assert_same(first, second):
    np.testing.assert_allclose(prepared(first), prepared(second), atol=1e-6)


@given(st.integers(0, 2**31), st.floats(1e-4, 1e4), st.floats(-500, 500))
def test_order_labels_and_units_change_nothing(seed, factor, shift):
    data = survey()
    other = data.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    other = other.assign(
        school="x" + other["school"],
        weight=other["weight"] * factor,
        confidence_2=other["confidence_2"] * factor + shift,
    ).set_axis(np.arange(120) // 2)
    before = other.copy()
    assert_same(Logit(data, **ROLES), Logit(other, **ROLES))
    pd.testing.assert_frame_equal(other, before)


@pytest.mark.parametrize("dtype", ["Float64", "float64[pyarrow]", "str", "object", "category"])
def test_dtypes_change_nothing(dtype):
    data = survey()
    other = data.astype(dict.fromkeys(["advanced", "confidence_1", "weight"], dtype))
    assert_same(Logit(data, **ROLES), Logit(other, **ROLES))


CELLS = st.sampled_from([0, 1, 2.5, -1, np.nan, np.inf, 1e300, 1e-300, "yes", "no", "", "a", None])


@pytest.mark.filterwarnings("ignore::bayes_edu.DataWarning")
@given(
    st.lists(st.tuples(st.integers(0, 11), st.integers(0, 7), CELLS), max_size=4),
    st.integers(0, 12),
    st.sampled_from(["impute", "mean", "indicator", "drop"]),
)
def test_any_table_gives_a_finite_fit_or_a_data_error(edits, rows, missing):
    data = survey().iloc[::10].astype(object)
    for row, column, value in edits:
        data.iat[row, column] = value
    with contextlib.suppress(be.DataError):
        fit = Logit(data.iloc[rows // 2 :], missing=missing, **ROLES).fit(**QUICK | {"draws": 5})
        assert np.isfinite(fit.summary()["mean"]).all()


def test_words_and_ordered_labels_read_as_numbers():
    data = survey().assign(likert=np.arange(120) % 5 + 1).query("likert != 3")
    scale = pd.CategoricalDtype(["never", "rarely", "sometimes", "often", "always"], ordered=True)
    words = data.assign(
        advanced=data["advanced"].map({1: "Yes", 0: "no "}),
        likert=pd.Categorical.from_codes(data["likert"] - 1, dtype=scale),
    )
    assert_same(Logit(data, **ROLES), Logit(words, **ROLES))


def test_two_other_labels_need_the_positive_one(tmp_path):
    data = survey()
    words = data.assign(advanced=data["advanced"].map({1: "pass", 0: "fail"}))
    with pytest.raises(be.DataError, match="name the positive one"):
        Logit(words, **ROLES)
    model = Logit(words, positive="pass", **ROLES)
    assert_same(model, Logit(data, **ROLES))
    model.fit(**QUICK).save(tmp_path / "fit.nc")
    assert be.load(tmp_path / "fit.nc").evaluate(words).table["value"]["auc"] > 0.5


def with_value(column, value):
    data = survey().astype({column: object})
    data.loc[17, column] = value
    return data


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (with_value("advanced", 9), {}, "'advanced'.*9.*row 17"),
        (with_value("confidence_1", "absent"), {}, "'confidence_1'.*'absent'.*row 17"),
        (with_value("confidence_1", np.inf), {}, "'confidence_1'.*inf.*row 17"),
        (with_value("region", " "), {"student": "region"}, "'region'.*row 17.*an ID"),
        (with_value("weight", -1), {}, "'weight'.*-1.*row 17"),
        (with_value("weight", None), {}, "'weight'.*row 17"),
        (survey().assign(weight=0), {}, "weight above 0"),
        (survey().assign(advanced=1), {}, "same in every row"),
        (survey().assign(school="one"), {}, "1 groups"),
        (survey().assign(school=range(120)), {}, "120 groups for 120 students"),
        (survey().assign(name=[f"n{i}" for i in range(120)]), {}, "looks like an ID"),
        (survey().assign(id=np.arange(120) // 2), {"student": "id"}, "same value in all rows"),
        (survey(), {"predictors": ["confidense_1"]}, "Did you mean 'confidence_1'"),
        (survey(), {"predictors": ["advanced"]}, "both outcome and predictor"),
        (survey(), {"predictors": []}, "nothing to select"),
        (survey(), {"unpenalized": ["regoin"]}, "Did you mean 'region'"),
        (survey(), {"outcome": None}, "Name the outcome"),
        (survey(), {"weights": ["weight", "region"]}, "one column"),
        (survey(), {"tails": 2}, "tails must be"),
        (survey(), {"penalty": 1, "tails": 0.5}, "glmnet's model"),
        (survey(), {"family": "normal"}, "is for ElasticNetRegression"),
        (survey(), {"mixing": 1.5}, "from 0 to 1"),
        (survey(), {"penalty": 0}, "penalty must be"),
        (survey(), {"penalty": 1, "mixing": None}, "along with the penalty"),
        (survey(), {"missing": "indicater"}, "Did you mean 'indicator'"),
        (survey().to_numpy(), {}, "must be a pandas DataFrame"),
        (pd.DataFrame(np.zeros((3, 5002))), {"outcome": 0}, "5,000 terms"),
    ],
)
def test_bad_input_names_its_cause(data, options, message):
    with pytest.raises(be.DataError, match=message):
        Logit(data, **ROLES | options)


def test_ids_are_labels():
    data = survey()
    data["school"] = data["school"].replace({"S1": "007", "S2": "7"})
    assert {"007", "7"} < set(Logit(data, **ROLES).coords["cluster"])


def test_what_is_dropped_is_counted():
    data = survey().assign(constant=3, empty=np.nan)
    data.loc[:4, "advanced"], data.loc[5:6, "weight"] = np.nan, 0
    data["constant_later"] = data.index < 3
    model = Logit(data, **ROLES)
    assert_same(model, Logit(survey().iloc[7:], **ROLES))
    text = repr(model.data_summary)
    for line in ("5 (they have no outcome)", "2 (their weight is 0)", "Students: 113"):
        assert line in text
    assert all(f"Column {name} dropped" in text for name in ("constant", "empty", "constant_later"))


def test_missing_answers_are_kept_flagged_or_dropped():
    data = survey().assign(empty=np.nan)
    assert len(Logit(data, **ROLES).matrix) == 120
    assert "confidence_1 missing" in Logit(data, missing="indicator", **ROLES).design.names
    assert_same(Logit(data, missing="drop", **ROLES), Logit(survey().dropna(), **ROLES))


def test_weights_times_1000_give_the_same_draws():
    data = survey()
    scaled = data.assign(weight=data["weight"] * 1000)
    xr.testing.assert_equal(*(Logit(x, **ROLES).fit(**QUICK).raw for x in (data, scaled)))


@pytest.mark.parametrize("weights", [None, "weight"])
def test_a_student_with_two_teachers_counts_once(weights):
    once = survey().assign(id=range(120))
    halves = once.iloc[:50].assign(weight=once["weight"] / 2)
    twice = pd.concat([halves, once.iloc[50:], halves])
    roles = {"group": "school", "weights": weights, "student": "id", "predictors": ["region"]}
    first, second = Logit(once, **roles).sample, Logit(twice, **roles).sample
    assert second.survey.weights.sum() == pytest.approx(120)
    totals = np.bincount(second.survey.student, second.survey.likelihood)
    np.testing.assert_allclose(totals, first.survey.likelihood, rtol=1e-5)
    np.testing.assert_allclose(*(x.powers.clusters for x in (first, second)), 1e-5)


def test_a_copy_of_the_outcome_warns_and_stays_finite():
    data = survey()
    with pytest.warns(be.DataWarning, match="'leak'"):
        model = Logit(data.assign(leak=data["advanced"]), **ROLES)
    assert 3 < model.fit(**QUICK).coefficients("raw")["mean"]["leak"] < 100


def test_a_serial_number_among_the_predictors_warns():
    with pytest.warns(be.DataWarning, match="'number' may be an ID"):
        Logit(survey().assign(number=range(1001, 1121)), **ROLES)


def test_one_positive_among_100():
    data = be.datasets.student_survey(100, 4, 0).assign(advanced=np.arange(100) == 3)
    data["once"] = np.arange(100) == 8  # constant without one of the folds
    model = Logit(data)
    fit = model.fit(**QUICK)
    assert "occurs 1 times" in repr(fit.summary())
    result = fit.evaluate(data.iloc[10:])
    assert "AUC is undefined" in result.verdict
    assert result.table["value"][["auc", "sensitivity"]].isna().all()
    assert model.cross_validate(4, **QUICK).failed == 0
    assert np.isfinite(fit.select(folds=4, progressbar=False).performance["log_loss"]).all()
    with pytest.raises(be.DataError, match="too rare"):
        model.classical()


def test_folds_keep_schools_whole_and_spread_the_outcome():
    data, rng = survey(), np.random.default_rng(0)
    fold = pd.Series(Logit(data, **ROLES)._validation().split(3, rng))
    assert (fold.groupby(data["school"]).nunique() == 1).all()
    rare = data.drop(columns="school").assign(advanced=data.index < 5)
    assert set(Logit(rare)._validation().split(5, rng)[:5]) == set(range(5))


def test_new_rows_get_the_stored_transform():
    data = survey()
    data["confidence_1"] = 500 + 100 * data["confidence_1"]
    fit = Logit(data, **ROLES).fit(**QUICK)
    one = data.iloc[[40], ::-1]
    pd.testing.assert_frame_equal(fit.predict(one), fit.predict(data).iloc[[40]])
    with pytest.warns(be.DataWarning, match="No ID in 'school' matches"):
        assert fit.predict(one.assign(school=3))["new_group"].all()
    with pytest.raises(be.DataError, match=r"'region'.*'w'"):
        fit.predict(one.assign(region="w"))
    blank = fit.predict(one.assign(region=None))
    pd.testing.assert_frame_equal(fit.predict(one.assign(region="w"), unseen="missing"), blank)
    assert "region set to missing: 1" in fit.evaluate(one.assign(region="w")).verdict


def test_awkward_names_stay_text(tmp_path):
    names = ["<script>", "=SUM(A1)", "$x^$", "a/b"]
    data = survey().rename(columns={f"confidence_{i + 1}": x for i, x in enumerate(names)})
    data.attrs["labels"] = {"a/b": r"$\broken{$ <b>", "region": "Region"}
    fit = Logit(data, **ROLES).fit(**QUICK)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(be.load(tmp_path / "fit.nc").coefficients(), fit.coefficients())
    assert fit.coefficients()["label"]["a/b"] == r"$\broken{$ <b>"
    fit.report(tmp_path / "fit.html")
    assert "<script>" not in (tmp_path / "fit.html").read_text(encoding="utf-8")


def test_columns_may_be_numbered(tmp_path):
    data = survey().set_axis(range(8), axis=1)
    fit = Logit(data, outcome=1, group=0, weights=6).fit(**QUICK)
    fit.save(tmp_path / "fit.nc")
    selection = be.load(tmp_path / "fit.nc").select(2, folds=2, progressbar=False)
    assert len(selection.predict(data[selection.predictors])) == 120
