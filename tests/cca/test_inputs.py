"""Real tables give the right model, or an error that names the cause."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_edu as be

FORMS = be.datasets.course_evaluations(60, 3, 2)
X, Y = list(FORMS)[:3], list(FORMS)[3:]
WORDS = ["strongly disagree", "disagree", "neutral", "agree", "strongly agree"]
QUIET = {"random_seed": 1, "progressbar": False, "cores": 1}
likelihoods = pytest.mark.parametrize("likelihood", ["normal", "ordinal"])


def build(forms=FORMS, x=X, y=Y, **options):
    return be.ProbabilisticCCA(forms, x, y, **options)


def prepared(model):
    forms = model.forms.rows(np.argsort(model.forms.tie_break))
    return np.hstack([forms.items.encode(forms.answers), forms.terms])


def with_value(value, column=X[0]):
    forms = FORMS.astype(object)
    forms.loc[7, column] = value
    return forms


@given(st.integers(0, 99), st.sampled_from(["normal", "ordinal"]))
def test_order_names_and_index_change_nothing(seed, likelihood):
    forms = be.datasets.course_evaluations(40, 3, 2, missing=0.1).assign(age=np.arange(40) % 7)
    turned = forms.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    turned = turned.rename(columns=str.upper).set_axis([0] * 40)
    before, upper = turned.copy(), [[name.upper() for name in side] for side in (X, Y)]
    first = build(forms, likelihood=likelihood, covariates="age")
    second = build(turned, *upper, likelihood=likelihood, covariates="AGE")
    np.testing.assert_allclose(prepared(first), prepared(second), atol=1e-12)
    pd.testing.assert_frame_equal(turned, before)


@given(st.floats(1e-3, 1e3), st.floats(-1e3, 1e3))
def test_units_change_nothing(unit, origin):
    np.testing.assert_allclose(prepared(build(origin + unit * FORMS)), prepared(build()), atol=1e-6)


@likelihoods
@pytest.mark.parametrize("dtype", ["Int64", "int8[pyarrow]", "float32", "str", "category", object])
def test_dtypes_change_nothing(dtype, likelihood):
    models = (build(forms, likelihood=likelihood) for forms in (FORMS, FORMS.astype(dtype)))
    np.testing.assert_array_equal(*map(prepared, models))


CELLS = st.sampled_from([1, 2, 3, 5, 9, 2.5, -1e40, np.inf, np.nan, None, "", "4", "n/a", True])


@given(
    st.lists(st.lists(CELLS, min_size=4, max_size=4), max_size=3),
    st.integers(0, 8),
    st.sampled_from(["normal", "ordinal"]),
    st.sampled_from([{}, {"fold": 0}, {"groups": 3}, {"covariates": 3}, {"drop_uniform": True}]),
)
def test_any_table_gives_a_model_or_a_data_error(rows, usual, likelihood, options):
    forms = pd.DataFrame(rows + FORMS.iloc[:usual, :4].to_numpy().tolist(), columns=range(4))
    with contextlib.suppress(be.DataError), warnings.catch_warnings(action="ignore"):
        fit = build(forms, [0, 1], [2], likelihood=likelihood, **options).fit(4, 1, **QUIET)
        assert np.isfinite(fit.reported["correlation"]).all()


@likelihoods
def test_ordered_labels_are_numbers_and_new_ones_are_matched_by_label(likelihood, tmp_path):
    text = FORMS.map(lambda answer: WORDS[answer - 1])
    model = build(text.astype(pd.CategoricalDtype(WORDS, ordered=True)), likelihood=likelihood)
    np.testing.assert_array_equal(prepared(model), prepared(build(likelihood=likelihood)))
    model.fit(**QUIET).save(tmp_path / "fit.nc")
    fit = be.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(fit.predict(text[:3].map(str.upper)), fit.predict(FORMS[:3]))
    with pytest.raises(be.DataError, match="ordered categories"):
        build(text)


def test_yes_and_no_are_numbers():
    words = FORMS.assign(**{X[0]: np.where(FORMS[X[0]] > 4, "Yes", "no ")})
    numbers = FORMS.assign(**{X[0]: FORMS[X[0]] > 4})
    np.testing.assert_array_equal(prepared(build(words)), prepared(build(numbers)))


@pytest.mark.parametrize(
    ("value", "options"),
    [
        ("absent", {}),
        (np.inf, {}),
        (9, {}),
        (-1, {}),
        (9, {"scale": (1, 5)}),
        *((value, {"likelihood": "ordinal"}) for value in (2.5, 9, 99, -9)),
        (9, {"fold": X[0]}),
    ],
)
def test_a_bad_answer_is_named_with_its_column_and_row(value, options):
    with pytest.raises(be.DataError, match=rf"{X[0]}.*{value}.* row 7"):
        build(with_value(value), **options)


def test_a_nine_is_an_answer_on_a_scale_that_reaches_it():
    assert build(with_value(9), scale=(1, 9))._rebuilt().tables["data"][X[0]].max() == 9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [X[0], *Y]}, "both x and y"),
        ({"x": []}, "at least one"),
        ({"x": ["course_materials"]}, "Did you mean 'course_material'"),
        ({"prior": "spares"}, "Did you mean 'sparse'"),
        ({"likelihood": "ordinl"}, "Did you mean 'ordinal'"),
        ({"fold": "workload"}, "item to fold"),
        ({"scale": (5, 1)}, "scale takes"),
        ({"scale": "1-5"}, "scale takes"),
        ({"scale": (0, 100), "likelihood": "ordinal"}, "at most 21"),
        ({"priors": {"covariance": 0.5}}, "must be whole"),
        ({"between": "course"}, "second level"),
        ({"between_dimensions": 1}, "needs groups"),
        ({"careless": "yes"}, "careless takes"),
        ({"careless": True, "drop_uniform": True}, "only one"),
        ({"forms": FORMS + 0.5, "careless": True}, "needs ratings"),
        ({"dimensions": 3}, "from 0 to 2"),
        ({"prior": "sparse", "priors": {"inclusion": 1}}, "between 0 and 1"),
        ({"forms": FORMS[:2]}, "At least 3 forms"),
        ({"forms": FORMS.assign(**dict.fromkeys(Y, 3))}, "No item of y varies"),
        ({"forms": FORMS.assign(id=range(60)), "groups": "id"}, "looks like an ID"),
        ({"forms": pd.concat([FORMS[X][:30], FORMS[Y][30:]])}, "both sets"),
        ({"x": list(range(101))}, "limits"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(be.DataError, match=message):
        build(**options)


def test_constant_and_empty_columns_and_blank_rows_are_dropped_and_named():
    forms = FORMS.assign(same=3, empty=np.nan).reindex(range(62))
    model = build(forms, [*X, "same", "empty"])
    assert model.options["x"] == X
    assert "same dropped: 1 (it is constant)" in repr(model.data_summary)
    assert "empty dropped: 1 (it is empty)" in repr(model.data_summary)
    assert "Rows of data dropped: 2" in repr(model.data_summary)


def test_an_item_that_is_constant_inside_a_fold_is_dropped_there():
    model = build(FORMS.assign(rare=1.0 * (FORMS.index == 0)), [*X, "rare"])
    assert not model.cross_validate(3, draws=50, chains=1, max_sweeps=1, **QUIET).failed


@pytest.mark.parametrize("prior", ["diffuse", "regularized", "sparse"])
def test_ten_forms_give_a_proper_posterior(prior):
    forms = be.datasets.course_evaluations(10, cutpoints=None)
    fit = build(forms, list(forms)[:8], list(forms)[8:], prior=prior).fit(**QUIET)
    assert fit.diagnostics.converged
    assert fit.summary()["sd"].iloc[0] > 0.05
    assert fit.classical().tests["p_value"].isna().all()


@likelihoods
@pytest.mark.parametrize(
    ("extra", "parts"),
    [
        (FORMS[X[0]], X[:1]),
        (6 - FORMS[X[0]], X[:1]),
        (FORMS[X].sum(axis=1), X),
        (FORMS[X[:2]].sum(axis=1).mask(FORMS.index < 5), X[:2]),
        (FORMS[X].mean(axis=1).round(1), X),
    ],
)
def test_a_copy_or_total_is_dropped_from_its_set_and_refused_in_the_other(extra, parts, likelihood):
    forms, named = FORMS.assign(extra=extra), ".*".join(parts)
    with pytest.warns(be.DataWarning, match=f"extra dropped.*copy, total or mean of.*{named}"):
        model = build(forms, [*X, "extra"], likelihood=likelihood)
    np.testing.assert_array_equal(prepared(model), prepared(build(likelihood=likelihood)))
    with pytest.raises(be.DataError, match=f"'extra' is a copy, total or mean of.*{named}"):
        build(forms, y=[*Y, "extra"], likelihood=likelihood)


def test_a_repeated_covariate_is_dropped_and_named():
    forms = FORMS.assign(years=np.arange(60) % 4, months=np.arange(60) % 4 * 12)
    model = build(forms, covariates=["years", "months"])
    assert list(model._rebuilt().coords["term"]) == ["(intercept)", "years"]
    assert "months dropped: 1 (it repeats years)" in repr(model.data_summary)


def test_a_total_of_both_sets_is_refused_wherever_it_stands():
    with pytest.raises(be.DataError, match="Leave 'total' out"):
        build(FORMS.assign(total=FORMS.sum(axis=1)), ["total", *X])


def test_a_duplicated_item_that_is_vouched_for_still_fits():
    forms = FORMS.assign(copy=FORMS[X[0]])
    forms.attrs["checked"] = list(forms)
    fit = build(forms, [*X, "copy"]).fit(**QUIET)
    assert "copy" in fit.model.options["x"]
    assert fit.diagnostics.converged


@likelihoods
def test_words_take_their_order_from_scale_and_never_from_the_alphabet(likelihood):
    text = FORMS.map(lambda answer: WORDS[answer - 1])
    alphabetical = text.apply(lambda column: pd.Categorical(column, ordered=True))
    with pytest.raises(be.DataError, match=r"alphabetical.*agree < .*scale=\[words in order\]"):
        build(alphabetical, likelihood=likelihood)
    numbers = prepared(build(likelihood=likelihood))
    for forms in (text, alphabetical, text.map(str.title)):
        model = build(forms, likelihood=likelihood, scale=WORDS)
        np.testing.assert_array_equal(prepared(model), numbers)
        np.testing.assert_array_equal(prepared(model._rebuilt()), numbers)
    mixed = build(FORMS.assign(**text[Y]), likelihood=likelihood, scale=dict.fromkeys(Y, WORDS))
    np.testing.assert_array_equal(prepared(mixed), numbers)
    with pytest.raises(be.DataError, match=r"holds 'no opinion' in row 7"):
        build(text.mask(with_value(0) == 0, "no opinion"), scale=WORDS)


@pytest.mark.parametrize("unused", [1, 3])
def test_a_category_that_nobody_picks_stays_in_place(unused):
    model = build(FORMS.replace(unused, 2), likelihood="ordinal")
    assert list(model.forms.items.categories) == [5] * 5
    assert np.isfinite(model.fit(**QUIET).idata.posterior["thresholds"]).all()


def test_folding_and_uniform_forms_are_counted():
    model = build(fold=X[0], likelihood="ordinal")
    folded = 3 - abs(FORMS[X[0]] - 3)
    np.testing.assert_array_equal(model.observed["answers"][:, 0], folded[model.forms.order])
    assert list(model.forms.items.categories) == [3, 5, 5, 5, 5]
    np.testing.assert_array_equal(prepared(model._rebuilt()), prepared(model))
    uniform = (FORMS.nunique(axis=1) == 1).sum()
    assert model.data_summary.table.loc["Forms with one answer throughout", "count"] == uniform > 0
    assert len(build(drop_uniform=True).tables["data"]) == 60 - uniform


@pytest.mark.parametrize(("name", "value"), [("rank", 7), ("x_included", 2), ("cutpoints", np.nan)])
@pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")
def test_an_edited_draw_is_refused(name, value, tmp_path):
    fit = build(likelihood="ordinal", prior="sparse").fit(10, 1, **QUIET)
    fit.raw[name][0, 0] = value
    fit.save(tmp_path / "fit.nc")
    with pytest.raises(be.DataError, match="edited or damaged"):
        be.load(tmp_path / "fit.nc")
