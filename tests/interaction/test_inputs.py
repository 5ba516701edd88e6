"""Awkward tables give the right model, or an error that names the cause."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_edu as be

SCORES = be.datasets.school_scores(12, 5, 0.8).assign(grade=lambda d: d.index % 3 + 1.0)
SCORES["score"] = SCORES["score"].round(2)


def build(scores, **options):
    return be.InteractionFactorAnalysis(scores, **{"covariates": ["grade"]} | options)


def prepared(model):
    parts = (
        model.book.students.index,
        model.book.teachers.index,
        model.observed["score"],
        model.book.covariates,
    )
    return np.column_stack(parts)


def with_value(column, row, value):
    scores = SCORES.astype({column: object})
    scores.loc[row, column] = value
    return scores


@given(st.permutations(list(SCORES.index)), st.permutations(list(SCORES)), st.booleans())
def test_order_and_index_change_nothing(rows, columns, repeated_index):
    scores = SCORES.loc[rows, columns]
    scores.index = [0] * len(scores) if repeated_index else scores.index
    before = scores.copy()
    np.testing.assert_array_equal(prepared(build(scores)), prepared(build(SCORES)))
    pd.testing.assert_frame_equal(scores, before)


@given(
    st.sampled_from(["Float64", "category", "double[pyarrow]", "str", object]),
    st.sampled_from(["category", "string[pyarrow]", object]),
)
def test_dtypes_change_nothing(numbers, ids):
    scores = SCORES.astype({"score": numbers, "grade": numbers, "student": ids, "teacher": ids})
    np.testing.assert_allclose(prepared(build(scores)), prepared(build(SCORES)), atol=1e-12)


@given(st.lists(st.integers(0, 10**15), min_size=12, max_size=12, unique=True))
def test_renamed_ids_change_nothing(ids):
    names = dict(zip(sorted(set(SCORES["student"])), sorted(ids), strict=True))
    renamed = build(SCORES.assign(student=SCORES["student"].map(names).astype(float)))
    np.testing.assert_array_equal(prepared(renamed), prepared(build(SCORES)))
    assert renamed.book.students.labels.tolist() == sorted(ids)


@pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")
def test_units_only_rescale_the_posterior():
    options = {"draws": 4, "chains": 1, "random_seed": 0, "progressbar": False}
    scaled = SCORES.assign(score=500 + 128 * SCORES["score"], grade=SCORES["grade"] * 4)
    first, second = (build(x, rank=0).fit(**options).reported for x in (SCORES, scaled))
    np.testing.assert_allclose(second["noise_sd"], 128 * first["noise_sd"], rtol=1e-5)
    np.testing.assert_allclose(second["coefficients"], 32 * first["coefficients"], rtol=1e-5)


CELLS = st.one_of(
    st.none(), st.floats(), st.integers(0, 3), st.booleans(), st.text(max_size=2), st.dates()
)


@given(
    st.lists(st.tuples(st.sampled_from(list(SCORES)), st.integers(0, 20), CELLS), max_size=4),
    st.integers(0, len(SCORES)),
)
def test_any_table_gives_a_model_or_a_data_error(changes, rows):
    scores = SCORES.astype(object)
    for column, row, value in changes:
        scores.loc[row, column] = value
    with contextlib.suppress(be.DataError), warnings.catch_warnings(action="ignore"):
        assert np.isfinite(prepared(build(scores[:rows]))).all()


def test_ids_are_labels():
    names = {"S01": "007", "S02": "7"}
    model = build(SCORES.assign(student=SCORES["student"].replace(names)))
    assert {"007", "7"} <= set(model.book.students.labels)


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (with_value("student", 3, " "), {}, "'student'.*row 3.*an ID"),
        (with_value("score", 4, "absent"), {}, "'score'.*'absent' in row 4"),
        (with_value("score", 4, "n/a"), {}, "'n/a' in row 4"),
        (with_value("score", 4, np.inf), {}, "inf in row 4"),
        (with_value("grade", 2, "?"), {}, "'grade'.*'\\?' in row 2"),
        (SCORES.assign(teacher="A"), {}, "only one teacher"),
        (SCORES.assign(student=SCORES.index), {}, "Every student has only one score"),
        (SCORES.assign(score=3), {}, "constant"),
        (SCORES.assign(grade=[f"id{i}" for i in SCORES.index]), {}, "looks like an ID"),
        (SCORES, {"score": "scor"}, "Did you mean 'score'"),
        (SCORES, {"covariates": ["score"]}, "both score and predictor"),
        (SCORES, {"rank": 5}, "rank must be a whole number, from 0 to 4"),
        (SCORES, {"priors": {"noise_sd": -1}}, "positive"),
        (SCORES, {"student_variables": ["grade"]}, "more than one value of 'grade'"),
        (SCORES, {"family": "ordnal"}, "Did you mean 'ordinal'"),
        (SCORES, {"time": "yaer"}, "no column in scores called 'yaer'"),
        (SCORES, {"time": True}, "name of a column"),
        (with_value("grade", 2, None), {"time": "grade"}, "row 2.*a time for every score"),
        (
            with_value("grade", 2, None),
            {"groups": "grade", "covariates": [], "nested": False},
            "a group for every",
        ),
        (SCORES, {"groups": ["teacher"]}, "both teacher and group"),
        (SCORES, {"growth": ["grad"]}, "Did you mean 'grade'"),
        (SCORES.to_numpy(), {}, "must be a pandas DataFrame"),
    ],
)
def test_errors_name_the_cause(scores, options, message):
    with pytest.raises(be.DataError, match=message):
        build(scores, **options)


def test_data_summary_counts_what_happened():
    scores = pd.concat([with_value("score", 0, None), SCORES[5:7]]).assign(year=2020)
    counts = build(scores, covariates=["grade", "year"]).data_summary.table["count"]
    assert counts["Scores"] == len(SCORES) + 1
    assert counts["Rows dropped"] == counts["Column year dropped"] == 1
    assert counts["Exact duplicates"] == 2


def test_suspicious_columns_are_named():
    with pytest.warns(be.DataWarning, match="Covariate grade"):
        build(SCORES.assign(grade=2 * SCORES["score"]))


def test_a_code_for_missing_is_refused_unless_it_is_real():
    scores = with_value("score", 0, -99)
    with pytest.raises(be.DataError, match=r"-99 in row 0.*code for a missing one"):
        build(scores)
    scores.attrs["checked"] = ["score"]
    assert build(scores)._rebuilt().observed["score"].min() == -99


def test_a_covariate_that_repeats_another_is_dropped_and_named():
    model = build(SCORES.assign(age=SCORES["grade"] + 5), covariates=["grade", "age"])
    assert model.book.design.names == model._rebuilt().book.design.names == ["grade"]
    assert "Column age dropped: 1 (it repeats grade)" in repr(model.data_summary)
