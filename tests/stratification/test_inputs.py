"""Awkward tables give the right model, or an error that names the cause."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import bayes_edu as be
from tests.stratification.helpers import assert_same_prepared, quick_fit

STUDENTS, RESPONSES = be.datasets.tutoring_trial(80, 8, 4, 300, 10, covariates=2)
WIDE = RESPONSES.pivot(index="student", columns="section", values="mastered")
CONTROL = STUDENTS.query("treated == 0")["student"].iloc[0]


def build(students=STUDENTS, responses=RESPONSES, **options):
    design = {
        "covariates": ["pretest", "reading"],
        "groups": ["school", "teacher"],
        "block": "pair",
    }
    return be.LatentPrincipalStratification(students, responses, **design | options)


def changed(table, column, value, row=3):
    table = table.astype({column: object})
    table.loc[row, column] = value
    return table


def counted(model, what):
    return model.data_summary.table["count"][what]


def with_rows(**columns):
    return pd.concat([RESPONSES, pd.DataFrame(columns)], ignore_index=True)


BASE = build()


@given(st.integers(0, 2**31))
def test_order_of_rows_and_columns_changes_nothing(seed):
    tables = [
        table.sample(frac=1, random_state=seed)
        .sample(frac=1, axis=1, random_state=seed)
        .set_axis(np.arange(len(table))[::-1] // 2)
        for table in (STUDENTS, RESPONSES)
    ]
    before = [table.copy() for table in tables]
    assert_same_prepared(build(*tables, groups=["teacher", "school"]), BASE)
    for table, original in zip(tables, before, strict=True):
        pd.testing.assert_frame_equal(table, original)


@given(st.sampled_from(["<script>", "=SUM(A1)", "$x$", "a/b", "학생", "00"]))
def test_renamed_labels_change_nothing(prefix):
    students = STUDENTS.assign(**{c: prefix + STUDENTS[c] for c in ("student", "school")})
    responses = RESPONSES.assign(**{c: prefix + RESPONSES[c] for c in ("student", "section")})
    assert_same_prepared(build(students, responses), BASE)


@given(
    st.sampled_from(["Float64", "float64[pyarrow]", "str", object]),
    st.sampled_from([bool, "boolean", "Int8", "category", "str", float]),
    st.sampled_from(["category", object, "string[pyarrow]"]),
    st.floats(1e-3, 1e3),
)
def test_dtypes_and_units_change_nothing(numbers, flags, labels, unit):
    students = STUDENTS.assign(pretest=500 + unit * STUDENTS["pretest"]).astype(
        {"posttest": numbers, "reading": numbers, "treated": flags, "student": labels}
    )
    responses = RESPONSES.astype({"mastered": flags, "section": labels})
    assert_same_prepared(build(students, responses), BASE)


CELLS = st.sampled_from([None, np.nan, np.inf, "", "n/a", "yes", 0, 1, 9, -1.5, 1e300, True, "S01"])


@given(st.data())
def test_any_table_gives_a_model_or_a_data_error(data):
    tables = [STUDENTS, data.draw(st.sampled_from([RESPONSES, WIDE.reset_index()]))]
    for _ in range(data.draw(st.integers(1, 2))):
        which = data.draw(st.integers(0, 1))
        table = tables[which].astype(object)
        rows = slice(
            data.draw(st.sampled_from([0, 1, 20, None])), None, data.draw(st.integers(1, 40))
        )
        table.iloc[rows, data.draw(st.integers(0, table.shape[1] - 1))] = data.draw(CELLS)
        tables[which] = table
    try:
        with warnings.catch_warnings(action="ignore", category=be.DataWarning):
            sampler = build(*tables)._sampler()
    except be.DataError:
        return
    rng = np.random.default_rng(0)
    state = sampler.state(sampler.start(rng))
    sampler.sweep(state, sampler.data, sampler.priors, rng, 3, False)
    assert all(np.isfinite(values).all() for values in state.state)


def test_the_outcomes_unit_only_rescales_the_posterior():
    scaled = STUDENTS.assign(posttest=500 + 100 * STUDENTS["posttest"])
    scaled["pretest"] = 500 + 100 * scaled["pretest"]
    first, second = (quick_fit(build(x, family="normal"), 20) for x in (STUDENTS, scaled))
    xr.testing.assert_allclose(first.reported["slope_per_iqr"], second.reported["slope_per_iqr"])
    one_row = second.predict(scaled.iloc[[5], ::-1])["mean"]
    np.testing.assert_allclose(one_row, 100 * first.predict(STUDENTS)["mean"][[5]], rtol=1e-5)


def test_wide_logs_are_the_long_ones():
    with_controls = WIDE.reindex(STUDENTS["student"]).assign(unused=np.nan)
    words = WIDE.map({0: "No", 1: "yes "}.get)
    mixed = WIDE.assign(**{"section 01": words["section 01"]})
    for wide in (WIDE, WIDE.reset_index(), with_controls, words, mixed):
        assert_same_prepared(build(responses=wide), BASE)
    assert_same_prepared(build(responses=WIDE, item=None, response=None)._rebuilt(), BASE)
    labelled = WIDE.map({0: "promoted", 1: "graduated"}.get)
    assert_same_prepared(build(responses=labelled, mastered_label="graduated"), BASE)


def test_two_labels_need_the_positive_one_named():
    students = STUDENTS.assign(treated=np.where(STUDENTS["treated"], "tutor", "usual"))
    with pytest.raises(be.DataError, match="treated_label="):
        build(students)
    assert_same_prepared(build(students, treated_label="tutor")._rebuilt(), BASE)


def test_ids_are_labels():
    def relabelled(ids, as_logged=lambda ids: ids):
        mapping = dict(zip(STUDENTS["student"], ids, strict=True))
        logged = as_logged(RESPONSES["student"].map(mapping))
        return build(STUDENTS.assign(student=ids), RESPONSES.assign(student=logged))

    numbers = 101 + 104 * np.arange(80)
    assert_same_prepared(relabelled(numbers, lambda ids: ids.astype(float)), BASE)
    assert_same_prepared(relabelled(numbers, lambda ids: ids.astype(str)), BASE)
    assert {"007", "7"} <= set(relabelled(["007", "7", *STUDENTS["student"][2:]]).coords["student"])


REFUSALS = {
    "in row 3; it must hold an ID": {"students": changed(STUDENTS, "student", None)},
    "'school' of students holds nothing in row 3": {"students": changed(STUDENTS, "school", None)},
    "each student once": {"students": changed(STUDENTS, "student", "S01")},
    "'posttest' of students holds 'absent' in row 3": {
        "students": changed(STUDENTS, "posttest", "absent")
    },
    "holds inf in row 3": {"students": changed(STUDENTS, "posttest", np.inf)},
    "'treated' of students holds nothing": {"students": changed(STUDENTS, "treated", None)},
    "'mastered' of responses holds 9 in row 3": {"responses": changed(RESPONSES, "mastered", 9)},
    "'section 01' of responses holds 9": {
        "responses": changed(WIDE, "section 01", 9, WIDE.index[0])
    },
    "in the control arm": {"responses": changed(RESPONSES, "student", CONTROL)},
    "'stranger' in row 3": {"responses": changed(RESPONSES, "student", "stranger")},
    "no control arm": {"students": STUDENTS.assign(treated=1)},
    "no treated arm": {"students": STUDENTS.assign(treated=0)},
    "Fewer than two control": {
        "students": STUDENTS.assign(posttest=STUDENTS["posttest"].where(STUDENTS["treated"] == 1))
    },
    "is constant among": {"students": STUDENTS.assign(posttest=3.0)},
    "never varies": {"responses": RESPONSES.assign(mastered=1)},
    "responses has no rows": {"responses": RESPONSES[:0]},
    "name item= and response=": {"responses": RESPONSES.set_axis(["student", "q", "ok"], axis=1)},
    "Did you mean 'section'": {"item": "sectoin"},
    "Did you mean 'pretest'": {"covariates": ["pretset"]},
    "Did you mean 'rasch'": {"measurement": "rash"},
    "Did you mean 'quadratic'": {"effect": "quadratc"},
    "named as both": {"covariates": ["posttest"]},
    "looks like an ID": {
        "students": STUDENTS.assign(name="n" + STUDENTS["student"]),
        "covariates": ["name"],
    },
    "forms no groups": {"students": STUDENTS.assign(teacher=STUDENTS["student"])},
    "repeats the treatment": {"students": STUDENTS.assign(reading=1 - STUDENTS["treated"])},
    "'school', alone or with others": {"covariates": ["school"], "groups": []},
    "not a randomization block": {"groups": [], "block": "school"},
    "share one 'school'": {"students": STUDENTS.assign(school=STUDENTS["treated"]), "block": None},
    "more than two arms: 0, 1, 2. Name the control arm": {
        "students": changed(STUDENTS, "treated", 2)
    },
    "no arm in 'treated' called 'usual'": {"control_label": "usual"},
    "no treated arm: control_label": {"control_label": [0, 1]},
    "and not both": {"control_label": 0, "treated_label": 1},
    "'mastered' of responses holds 2 in row 3": {"responses": changed(RESPONSES, "mastered", 2)},
    "holds 8 in row 3.*code for no answer": {
        "responses": changed(RESPONSES.assign(mastered=RESPONSES["mastered"] + 1), "mastered", 8)
    },
    "'A', 'B', 'C'.*against the key": {
        "responses": RESPONSES.assign(mastered=np.resize(list("ABC"), len(RESPONSES)))
    },
    "Students recur": {
        "responses": RESPONSES.assign(section=RESPONSES.index % 5).set_axis(
            ["student", "q", "ok"], axis=1
        )
    },
    "Did you mean 'section 01'": {"drop_items": ["sectoin 01"]},
    "holds -1 in row": {
        "responses": RESPONSES.assign(
            mastered=RESPONSES["mastered"].mask(RESPONSES.index % 9 == 0, -1)
        )
    },
    "'sum' of responses looks like a total": {"responses": WIDE.assign(sum=WIDE.sum(axis=1))},
    "'minutes' of responses looks like": {
        "responses": WIDE.assign(minutes=np.linspace(3, 40, len(WIDE)))
    },
    "top_scores takes a dict": {"top_scores": 3},
    "Did you mean 'attempts'": {"repeats": "attempt"},
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_cause(message):
    with pytest.raises(be.DataError, match=message):
        build(**REFUSALS[message])


def test_groups_that_cross_too_freely_are_refused():
    students, responses = be.datasets.tutoring_trial(12_000, 1500, 4, 500, covariates=0)
    students["street"] = np.random.default_rng(0).integers(1000, size=len(students))
    with pytest.raises(be.DataError, match="cross in too many ways"):
        be.LatentPrincipalStratification(students, responses, groups=["teacher", "street"])


def test_constant_columns_are_dropped_and_named():
    model = build(STUDENTS.assign(teacher="one", reading=np.nan, pair=1))
    for column in ("teacher", "reading", "pair"):
        assert counted(model, f"Column {column} dropped") == 1
    assert np.isfinite(quick_fit(model, 20).predict(STUDENTS)["mean"]).all()


def test_a_copied_covariate_is_dropped_and_a_reference_level_is_named():
    students = STUDENTS.assign(again=100 * STUDENTS["pretest"], track=np.resize(list("aabc"), 80))
    model = build(students, covariates=["pretest", "again", "track"])
    assert counted(model, "Column again dropped") == 1
    assert model._rebuilt().coords["covariate"] == ["pretest", "track=b", "track=c"]
    assert "against track=a" in " ".join(quick_fit(model, 10).summary().attrs["notes"])


def test_repeated_and_empty_log_rows_are_counted():
    first = RESPONSES.iloc[0]
    responses = with_rows(**first.to_dict() | {"mastered": [first["mastered"], None]})
    model = build(responses=responses, repeats="attempts")
    assert counted(model, "Responses") == len(RESPONSES) + 1
    assert counted(model, "Further responses of a student to the same item") == 1
    assert counted(model, "Log rows dropped") == 1


def test_missing_outcomes_and_covariates_keep_everyone():
    students = STUDENTS.copy()
    students.loc[students.query("treated == 1").index[::5], "posttest"] = np.nan
    students.loc[::7, "pretest"] = np.nan
    model = build(students)
    assert model.attrition().to_numpy().tolist() == [[40, 0, 0], [40, 8, 0.2]]
    assert counted(model, "Treated students without an outcome") == 8
    assert "pretest missing" in model.coords["covariate"]
    fit = quick_fit(model, 50)
    assert len(fit.traits()) == 80
    assert "20.0% of treated and 0.0% of control" in " ".join(fit.summary().attrs["notes"])


@pytest.mark.parametrize("measurement", ["rasch", "2pl"])
def test_extreme_students_stay_and_mix(measurement):
    right, wrong, silent, busy = RESPONSES["student"].unique()[:4]
    responses = with_rows(
        student=np.repeat([right, wrong, busy], 2000),
        section="section 01",
        mastered=np.repeat([1, 0, 0, 1], [2000, 2000, 300, 1700]),
    )
    responses["mastered"] = responses["mastered"].mask(responses["student"] == right, 1)
    responses["mastered"] = responses["mastered"].mask(responses["student"] == wrong, 0)
    model = build(responses=responses[responses["student"] != silent], measurement=measurement)
    trait = quick_fit(model, 100).idata.posterior["trait"].sel(student=[right, busy, wrong, silent])
    assert np.isfinite(trait).all()
    assert ((trait.diff("draw") != 0).mean("draw") > 0.8).all()
    assert (np.diff(trait.mean(["chain", "draw"])[:3]) < 0).all()


def test_a_covariate_equal_to_the_outcome_warns_and_stays_finite():
    with pytest.warns(be.DataWarning, match="reading"):
        model = build(STUDENTS.assign(reading=STUDENTS["posttest"]))
    assert np.isfinite(quick_fit(model).summary()["mean"]).all()


def test_students_randomized_within_schools():
    treated = STUDENTS["student"].isin(RESPONSES["student"])
    students = STUDENTS.assign(treated=treated, school=np.arange(80) % 4)
    model = build(students, groups=["school"], block="school")
    assert model.trial.unit is None
    assert counted(model, "Levels shared by school and school") == 4
    assert np.isfinite(quick_fit(model, 20).summary()["sd"]).all()


def test_labels_reused_across_schools_are_pointed_out():
    model = build(STUDENTS.assign(teacher=np.arange(80) % 5), nested=False)
    assert counted(model, "Levels of teacher in more than one school") == 5


def test_variable_labels_reach_plots_as_text():
    students = STUDENTS.copy()
    students.attrs["labels"] = {"posttest": "$Algebra^$"}
    plot = quick_fit(build(students), 20).plot_effect()
    assert r"\$Algebra^\$" in plot.axes[0].get_ylabel()
    assert plot._repr_png_()


def test_classes_that_restart_are_refused_until_declared():
    students, responses = be.datasets.tutoring_trial(480, 24, 24, 2000, 10, covariates=2)
    number = pd.factorize(students["teacher"])[0]
    unique = students.assign(school=number // 3)
    restarting = unique.assign(teacher=number % 3)
    with pytest.raises(be.DataError, match=r"nested={'teacher': 'school'}"):
        build(restarting, responses, block=None)
    right = build(unique, responses, block=None)
    for nested in (True, {"teacher": "school"}):
        model = build(restarting, responses, block=None, nested=nested)._rebuilt()
        assert_same_prepared(model, right)
        pd.testing.assert_series_equal(model.design_based(), right.design_based())
    assert not quick_fit(model, 10).predict(restarting[:50])["new_teacher"].any()
    # Labels that recur too seldom to show it, and schools numbered within their pairs.
    sampled = unique.assign(teacher=number * 5 % 12 // 2 + 6 * (number // 3 == 0))
    for table, block in ((sampled, None), (students.assign(teacher=number % 2, school=1), "pair")):
        with pytest.raises(be.DataError, match=r"nested={'teacher': '(school|pair)'}"):
            build(table, responses, block=block)


def test_a_vague_prior_leaves_the_sds_to_the_data():
    tables = be.datasets.tutoring_trial(600, 30, 10, 5000, 20, covariates=2)
    vague = dict.fromkeys(("outcome_sd", "outcome_group_sd", "trait_group_sd"), 2e4)
    means = quick_fit(build(*tables, priors=vague, block=None)).reported.median(["chain", "draw"])
    np.testing.assert_allclose(means["outcome_sd"], 0.7, atol=0.12)
    assert max(means["outcome_group_sd"].max(), means["trait_group_sd"].max()) < 0.8


def test_a_format_1_fit_opens_as_it_was_fitted_and_names_its_faults(tmp_path):
    be.load(Path(__file__).parents[1] / "fixtures/stratification-faults-format-1.nc").save(
        tmp_path / "fit.nc"
    )
    fit = be.load(tmp_path / "fit.nc")
    assert fit.model.family.plain
    assert fit.model.observed["response"].size == 2 * 177
    assert len(fit.model.coords["level"]) == 6 + 2
    text = " ".join(fit.summary().attrs["notes"])
    for fault in ("Refit", "taken as normal", "Copies", "may restart", "vague prior"):
        assert fault in text
    assert fit.summary()["mean"]["average_effect"] == pytest.approx(-0.03982616)
