"""Awkward tables: the right prepared data, or an error that names the cause."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import bayes_edu as be

LONG = {"student": "student", "item": "item", "response": "right"}
FIT = {"random_seed": 1, "progressbar": False}


def wide(**options):
    return be.datasets.placement_test(30, 10, epsilon=0.1, **options)


def long(answers):
    return answers.reset_index().melt("student", var_name="item", value_name="right")


def matrix(model):
    return model.design.dense(model.observed["answer"])


def assert_same(first, second):
    np.testing.assert_array_equal(matrix(first), matrix(second))


def noted(model, what):
    return model.data_summary.table.loc[what]


def test_wide_long_and_id_column_layouts_agree():
    answers = wide(booklets=3)
    model = be.LatentBlockModel(answers)
    np.testing.assert_array_equal(matrix(model), answers)
    assert noted(model, "Cells skipped")["count"] == 100
    assert_same(model, be.LatentBlockModel(answers.reset_index(), student="student"))
    assert_same(model, be.LatentBlockModel(long(answers), **LONG))
    assert_same(model, be.LatentBlockModel(long(answers).dropna(), **LONG))
    assert_same(model, be.LatentBlockModel(long(answers).set_index(["student", "item"]), **LONG))


def test_ids_are_labels():
    answers = pd.DataFrame({"a": [1, 0, 1], "b": [0, 0, 1]})
    for ids, expected in (
        (["7", "007", "70"], ["007", "7", "70"]),
        ([9e3, 101, 205], [101, 205, 9000]),
    ):
        assert list(be.LatentBlockModel(answers.set_axis(ids)).coords["student"]) == expected
    with pytest.raises(be.DataError, match=r"'id'.*row 1; it must hold an ID"):
        be.LatentBlockModel(answers.assign(id=[101, None, 205]), student="id")


def test_a_repeated_unnamed_index_does_not_merge_students():
    answers = wide()
    model = be.LatentBlockModel(answers.set_axis(np.arange(30) % 15))
    assert_same(model, be.LatentBlockModel(answers))
    assert noted(model, "Rows numbered from 0")["count"] == 30


@pytest.mark.parametrize(
    "dtype", ["Int64", "boolean", "category", "str", "float32", "int64[pyarrow]", object]
)
def test_dtypes_change_nothing(dtype):
    answers = wide(booklets=3)
    assert_same(be.LatentBlockModel(answers.astype(dtype)), be.LatentBlockModel(answers))


def test_words_and_named_labels():
    answers = wide().assign(Q01=0)
    plain = be.LatentBlockModel(answers)
    for right, wrong in (("Yes", "no "), ("TRUE", "0"), ("correct", "Incorrect")):
        assert_same(be.LatentBlockModel(answers.map([wrong, right].__getitem__)), plain)
    for right, wrong in (("juste", "faux"), (2, 1), (0, 1)):
        coded = answers.map([wrong, right].__getitem__)
        model = be.LatentBlockModel(coded, positive=right)
        assert_same(model, plain)
        assert_same(model._rebuilt(), plain)
        assert_same(be.LatentBlockModel(long(coded), **LONG, positive=right), plain)
    with pytest.raises(be.DataError, match="name the positive one"):
        be.LatentBlockModel(answers.map(["faux", "juste"].__getitem__))


def test_new_students_are_read_with_the_fitted_labels(tmp_path):
    answers = wide()
    plain = be.LatentBlockModel(answers).fit(**FIT)
    coded = be.LatentBlockModel(answers.map(["faux", "juste"].__getitem__), positive="juste")
    coded.fit(**FIT).save(tmp_path / "fit.nc")
    fit = be.load(tmp_path / "fit.nc")
    expected = plain.predict(pd.DataFrame({"Q01": [0], "Q02": [0]}))
    new = pd.DataFrame({"Q01": ["faux"], "Q02": ["faux"]})
    pd.testing.assert_frame_equal(fit.predict(new), expected)
    with pytest.raises(be.DataError, match="absent"):
        fit.predict(new.assign(Q01="absent"))


def test_a_format_1_fit_keeps_its_labels():
    fit = be.load(Path(__file__).parents[1] / "fixtures" / "latent_block-positive-format-1.nc")
    answers = be.datasets.placement_test(12, 6, epsilon=0.05, booklets=3)
    np.testing.assert_array_equal(matrix(fit.model), answers)
    np.testing.assert_allclose(
        fit.predict(answers[:2] + 1)["mean"], [0.492723, 0.255384], atol=1e-6
    )
    assert len(fit.placements()) == 12


@pytest.mark.parametrize("value", [9, "absent", "n/a", np.inf, 0.5])
def test_a_stray_value_names_its_column_and_row(value):
    answers = wide().astype(object)
    answers.loc["S05", "Q03"] = value
    with pytest.raises(be.DataError, match=rf"'Q03'.*{value}.*row 'S05'"):
        be.LatentBlockModel(answers)


def test_an_id_column_among_the_items_gets_a_hint():
    with pytest.raises(be.DataError, match="pass student='student'"):
        be.LatentBlockModel(wide().reset_index())


def test_repeated_answers():
    rows = long(wide())
    model = be.LatentBlockModel(pd.concat([rows, rows[:3]]), **LONG)
    assert_same(model, be.LatentBlockModel(wide()))
    assert noted(model, "Repeated answers dropped")["count"] == 3
    with pytest.raises(be.DataError, match=r"Student 'S01' has both .* item 'Q01'"):
        be.LatentBlockModel(pd.concat([rows, rows[:1].eval("right = 1 - right")]), **LONG)
    with pytest.raises(be.DataError, match="Student 'S01' has both"):
        be.LatentBlockModel(pd.concat([wide(), 1 - wide()[:1]]))


def test_rows_that_share_an_id_are_counted():
    parts = pd.concat([wide().iloc[:, :4], wide().iloc[:, 4:]])
    model = be.LatentBlockModel(parts)
    assert_same(model, be.LatentBlockModel(wide()))
    assert noted(model, "Rows merged")["count"] == 30


def test_empty_items_are_dropped_and_constant_ones_kept():
    model = be.LatentBlockModel(wide().assign(blank=np.nan, easy=1))
    assert "'blank'" in noted(model, "Items dropped")["why"]
    assert "'easy'" in noted(model, "Items that all answered alike")["why"]
    assert_same(model, be.LatentBlockModel(wide().assign(easy=1)))
    fit = model.fit(**FIT)
    pd.testing.assert_frame_equal(fit.predict(wide().assign(blank=np.nan)), fit.predict(wide()))


def test_blank_rows_of_a_spreadsheet_are_dropped():
    model = be.LatentBlockModel(wide().reset_index().reindex(range(32)), student="student")
    assert_same(model, be.LatentBlockModel(wide()))
    assert noted(model, "Rows of answers dropped")["count"] == 2


@pytest.mark.parametrize("as_long", [False, True])
def test_extreme_students_stay(as_long, tmp_path):
    answers = wide().astype(float)
    answers.iloc[:3] = [[1], [0], [np.nan]]
    model = be.LatentBlockModel(long(answers), **LONG) if as_long else be.LatentBlockModel(answers)
    assert noted(model, "Students without answers")["count"] == 1
    model.fit(**FIT).save(tmp_path / "fit.nc")
    fit = be.load(tmp_path / "fit.nc")
    membership = fit.membership()
    assert list(membership.index) == list(answers.index)
    assert membership.notna().all(axis=None)
    assert list(membership["borderline"][1:3]) == [False, True]
    assert fit.ppc(20).table.notna().all(axis=None)


def test_a_student_with_2000_answers():
    answers = be.datasets.placement_test(6, 2000, epsilon=0.2)
    fit = be.LatentBlockModel(answers, 2, 2).fit(draws=300, **FIT)
    assert np.isfinite(fit.predict(answers)["mean"]).all()


def test_four_groups_asked_for_where_two_exist():
    answers = pd.DataFrame(np.kron([[1, 0], [0, 0]], np.ones((20, 8))))
    fit = be.LatentBlockModel(answers, 4, 4).fit(**FIT)
    assert fit.partition().sizes == (2, 2)
    assert np.isfinite(fit.summary()[["mean", "lower", "upper"]]).all(axis=None)
    assert "only 2 of the 4 student groups" in " ".join(fit.summary().attrs["notes"])
    assert fit.plot_blocks()._repr_png_()


def test_identical_answers_are_pointed_out():
    with pytest.warns(be.DataWarning, match="left empty"):
        model = be.LatentBlockModel(wide().replace(0, np.nan))
    assert model.fit(**FIT).partition().sizes == (1, 1)


@pytest.mark.parametrize(
    ("answers", "options", "message"),
    [
        (wide().to_numpy(), {}, "must be a pandas DataFrame"),
        (wide()[:1], {}, "number of students"),
        (wide()[["Q01"]], {}, "number of items"),
        (wide() * np.nan, {}, "number of items"),
        (wide()[["Q01", "Q02", "Q01"]], {}, "more than one column called 'Q01'"),
        (wide(), {"student_groups": 31}, "student_groups must be a whole number, from 1 to 30"),
        (wide(), {"item_groups": 2.5}, "item_groups must be a whole number"),
        (wide(), {"max_groups": 500}, "max_groups"),
        (wide(), {"item": "Q01"}, "name all of"),
        (wide(), {"student_group": 2}, "Did you mean 'student_groups'"),
        (wide(), {"priors": {"item_groups": -1}}, "positive"),
        (wide(), {"positive": [1]}, "one label"),
        (long(wide()), LONG | {"response": "rigt"}, "Did you mean 'right'"),
        (long(wide()), LONG | {"response": "item"}, "both item and response"),
    ],
)
def test_refusals(answers, options, message):
    with pytest.raises(be.DataError, match=message):
        be.LatentBlockModel(answers, **options)


def test_a_table_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr("bayes_edu.models.latent_block.data.answers.MAX_CELLS", 299)
    with pytest.raises(be.DataError, match="number of cells"):
        be.LatentBlockModel(wide())


def test_a_long_table_counts_the_cells_that_it_spans():
    rows = pd.DataFrame({"student": range(10_000), "item": np.arange(10_000) % 4000})
    with pytest.raises(be.DataError, match=r"number of cells in answers is 40,000,000.*sample"):
        be.LatentBlockModel(rows.assign(right=rows["student"] % 2), **LONG)


def test_a_saved_long_table_past_the_limit_still_opens(monkeypatch):
    model = be.LatentBlockModel(long(wide(booklets=3)), **LONG)
    monkeypatch.setattr("bayes_edu.models.latent_block.data.answers.MAX_CELLS", 299)
    assert_same(model._rebuilt(), model)


def test_nuts_is_refused():
    with pytest.raises(be.DataError, match="labels are discrete"):
        be.LatentBlockModel(wide()).fit(sampler="nuts")


@pytest.mark.parametrize("group", [-1, 2, 300])
def test_a_group_that_does_not_exist_never_reaches_a_kernel(group):
    with pytest.raises(be.DataError, match="student_group"):
        be.LatentBlockModel(wide(), 2, 2).simulate({"student_group": group})


def test_awkward_labels_stay_text_and_an_edited_label_is_refused(tmp_path):
    names = ["<script>", "=SUM(A1)", "$x$", "a/b", "$^$"]
    answers = wide().set_axis([*names, *"vwxyz"], axis=1)
    answers.attrs["labels"] = {"v": "Past tense"}
    be.LatentBlockModel(answers).fit(**FIT).save(tmp_path / "fit.nc")
    fit = be.load(tmp_path / "fit.nc")
    assert set(names) < set(fit.partition().items.index)
    plot = fit.plot_blocks()
    assert plot._repr_png_()
    assert "Past tense" in [label.get_text() for label in plot.axes[0].get_xticklabels()]
    fit.report(tmp_path / "fit.html", include_people=True)
    assert "<script" not in (tmp_path / "fit.html").read_text(encoding="utf-8")
    fit.raw["item_group"].to_numpy()[0, 0, 0] = 99
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(be.DataError, match="edited or damaged"):
        be.load(tmp_path / "fit.nc")


@given(st.permutations(range(30)), st.permutations(range(10)), st.text("ab<가", max_size=3))
def test_order_and_names_change_nothing(rows, columns, prefix):
    answers = wide(booklets=3)
    changed = answers.iloc[rows, columns].add_prefix(prefix).add_prefix(prefix, axis=0)
    before = changed.copy()
    assert_same(be.LatentBlockModel(changed), be.LatentBlockModel(answers))
    assert_same(be.LatentBlockModel(long(changed), **LONG), be.LatentBlockModel(answers))
    pd.testing.assert_frame_equal(changed, before)


CELLS = st.sampled_from([0, 1, 0, 1, 1.0, True, None, np.nan, "yes", "", "x", 2, -np.inf, pd.NA])


@given(
    arrays(object, st.tuples(st.integers(0, 6), st.integers(0, 4)), elements=CELLS),
    st.sampled_from(
        [
            {},
            {"student": 0},
            {"positive": "x"},
            {"scale": [0, "x", 1]},
            {"key": ["x", 1], "distractors": True},
            {"student": 0, "item": 1, "response": 2},
        ]
    ),
)
def test_any_table_gives_a_model_or_a_data_error(cells, options):
    try:
        with warnings.catch_warnings(action="ignore", category=be.DataWarning):
            model = be.LatentBlockModel(pd.DataFrame(cells), **options)
            assert_same(model._rebuilt(), model)
    except be.DataError:
        return
    search = model._search(np.random.default_rng(0)).run()
    assert search.found[search.best].icl < 0
