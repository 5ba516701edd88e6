import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from bayes_edu.data.design import Design, read_predictors
from bayes_edu.data.table import Table


def table(values):
    return Table(pd.DataFrame({"x": values}), "data")


@pytest.mark.parametrize(
    "values",
    [
        ["Yes", "no ", "TRUE", "1"],
        [True, False, True, True],
        pd.array([1, 0, 1, 1], "Int8"),
        pd.array([True, False, True, True], "bool[pyarrow]"),
        pd.Categorical(["pass", "fail", "pass", "pass"], ["fail", "pass"], ordered=True),
    ],
)
def test_binary_spellings(values):
    assert table(values).binary("x").tolist() == [1, 0, 1, 1]


@pytest.mark.parametrize(("values", "positive"), [(["tutor", "usual"], "Tutor"), ([1, 2], 1)])
def test_two_other_labels_need_the_positive_one(values, positive):
    with pytest.raises(be.DataError, match="name the positive one"):
        table(values).binary("x")
    assert table(values).binary("x", positive).tolist() == [1, 0]


def test_a_nine_among_answers_is_named():
    with pytest.raises(be.DataError, match=r"'x' of data holds 9 in row 2"):
        table([0, 1, 9]).binary("x")


def test_ids_that_floats_would_merge_are_refused():
    with pytest.raises(be.DataError, match="too long"):
        table([1e17, 2e17]).labels("x")


def test_design_applies_the_training_transform_by_name():
    levels = pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame(
        {
            "test": [400, 500, 600, np.nan],
            "track": ["b", "a", "b", "c"],
            "interest": pd.Categorical(["low", "high", "high", "low"], dtype=levels),
            "lunch": ["yes", "No", "no", "no"],
        }
    )
    source = Table(frame, "data")
    cleaned = read_predictors(source, list(frame))
    design = Design.learn(cleaned, source.summary)
    assert design.names == ["test", "test missing", "track=a", "track=c", "interest", "lunch"]
    one_row = Table(frame.astype(object).iloc[[2], ::-1], "new")
    np.testing.assert_allclose(design.apply(one_row), design.matrix(cleaned)[[2]])
    assert design.apply(one_row)[0, 0] == pytest.approx(100 / np.std([400, 500, 600]))
    with pytest.raises(be.DataError, match="'z' in row 0"):
        design.apply(Table(frame.assign(track=["z", "a", "a", "a"]), "new"))
