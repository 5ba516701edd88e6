"""Partial credit, raw options and keys: how they are read, refused, saved and predicted."""

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from tests.latent_block import exact
from tests.latent_block.test_inputs import LONG, assert_same, long, matrix, noted, wide

pytestmark = pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")
FIT = {"random_seed": 1, "progressbar": False, "cores": 1, "draws": 250, "max_sweeps": 2}
SAT12_KEY = [int(option) for option in "14523121312421534414334135131545"]
SCORED = be.datasets.smooth_test(300, 12)
KEY = dict(zip(SCORED, "ABCD" * 3, strict=True))


def options(scored=SCORED, seed=0):
    """Write scored answers as letters. The letter after the key is the commonest wrong one."""
    step = np.random.default_rng(seed).choice([1, 2, 3], scored.shape, p=[0.7, 0.22, 0.08])
    letters = (np.arange(scored.shape[1]) + step * (1 - scored)) % 4
    return letters.map("ABCD".__getitem__)


def marks():
    """Two groups of students, on six items of one mark and six of two."""
    rng, strong = np.random.default_rng(0), np.arange(120)[:, None] % 2
    table = rng.binomial([1] * 6 + [2] * 6, np.where(strong, 0.85, 0.2), (120, 12))
    return pd.DataFrame(table, columns=list("abcdefghijkl")).rename_axis("student")


def test_partial_credit_is_found_and_described_in_marks(tmp_path):
    answers = marks()
    model = be.LatentBlockModel(answers)
    np.testing.assert_array_equal(matrix(model), answers)
    assert noted(model, "Items with partial credit")["count"] == 6
    assert_same(model, be.LatentBlockModel(long(answers), **LONG))
    model.fit(**FIT).save(tmp_path / "fit.nc")
    fit = be.load(tmp_path / "fit.nc")
    partition, placements = fit.partition(), fit.placements()
    assert partition.sizes == (2, 2)
    assert partition.icl == pytest.approx(exact.icl(answers, partition.students, partition.items))
    np.testing.assert_array_equal(placements["total"], answers.sum(axis=1))
    shares = (answers.sum(axis=1) / 18).groupby(placements["group"]).mean()
    np.testing.assert_allclose(fit.groups()["mean"], shares, atol=0.01)
    np.testing.assert_allclose(fit.blocks()["mean"], [0.2, 0.2, 0.85, 0.85], atol=0.06)
    strong = fit.blocks(categories=True)["mean"].loc[1, partition.items["l"]]
    np.testing.assert_allclose(strong, [0.15**2, 2 * 0.15 * 0.85, 0.85**2], atol=0.07)
    predicted = fit.predict(pd.DataFrame({"k": [2, 0], "l": [2, 0]}))
    assert list(predicted["group"]) == [1, 0]
    with pytest.raises(be.DataError, match=r"'k'.*3.*one of 0, 1, 2"):
        fit.predict(pd.DataFrame({"k": [3]}))
    assert model.classical().details["partition"].icl == pytest.approx(partition.icl)
    statistics = model._statistics(model.observed)
    assert statistics["item_correlation"]["a, l"] == pytest.approx(answers["a"].corr(answers["l"]))


@pytest.mark.parametrize(
    ("scale", "full"), [(["none", "Part", "full"], 2), ([0, 0.5, 1], 1), ([3, 2, 1], 2)]
)
def test_a_declared_scale(scale, full):
    model = be.LatentBlockModel(marks().map(scale.__getitem__), scale=scale)
    assert_same(model, be.LatentBlockModel(marks()))
    assert_same(model._rebuilt(), model)
    assert model.design.full_marks.max() == full


def test_a_category_that_a_fold_or_a_simulation_lacks_is_kept():
    answers = wide()
    answers.iloc[0, 0] = 2
    model = be.LatentBlockModel(answers, 2, 2, scale=[0, 1, 2])
    result = model.cross_validate(2, **FIT)
    assert np.isfinite(result.table).all(axis=None)
    found = be.LatentBlockModel(marks(), 1, 1)
    never = found.simulate({"category_probability": [0.5, 0.5, 0]}, random_seed=1).model
    assert never._rebuilt().design.categories == 3


def changed(answers, value, rows=(4,), column="Q03"):
    answers = answers.astype(object)
    answers.loc[answers.index[list(rows)], column] = value
    return answers


@pytest.mark.parametrize(
    ("answers", "arguments", "message"),
    [
        (changed(wide() + 1, 8), {}, r"'Q03' of answers holds 8 in row 'S05'.*empty.*positive=2"),
        (changed(wide() + 1, 8), {"positive": 2}, r"'Q03' of answers holds 8 in row 'S05'.*1, 2"),
        (long(changed(wide() + 1, 8)), LONG, r"'right' of answers holds 8 .*positive=2"),
        (options(), {}, r"'Q01' of answers holds .*'B'.*pass key="),
        (options().map("_ABCD".index), {}, r"'Q01' of answers holds .*2.*pass key="),
        (changed(wide(), 2), {}, r"'Q03' of answers holds 2 in row 'S05'.*scale=\[0, 1, 2\]"),
        (changed(wide(), 9, range(9)), {}, r"'Q03' of answers holds 9 .*empty"),
        (changed(marks(), 9, range(9), "l"), {}, r"'l' of answers holds 9 .*at most 2"),
        (SCORED.mask(options() == "D", 2), {}, r"with 2 do worse.*missing"),
        (wide().assign(sex=[1, 2] * 15), {}, r"'sex'.*nobody has 0.*drop it"),
        (SCORED.iloc[:, :4].assign(total=lambda x: x.sum(axis=1)), {}, r"'total'.*sum of the"),
        (options(), {"key": ["A"] * 11}, "key has 11 options, and answers has 12"),
        (options(), {"key": "ABCD"}, "as a list"),
        (options(), {"key": KEY | {"Q02": ["A", "B"]}}, "one right option for 'Q02'"),
        (options().reset_index(), {"key": KEY}, "pass student='student'"),
        (options(), {"key": [1, 2, 3, 4] * 3}, "Nobody chose .* 12 of 12 .* same labels"),
        (options(), {"key": KEY, "positive": "A"}, "give one"),
        (options(), {"key": KEY, "distractors": 2}, "distractors must be"),
        (wide(), {"distractors": True}, "needs key="),
        (wide(), {"scale": [0, 1, 1.0]}, "different scores"),
    ],
)
def test_an_error_names_the_cause_and_what_would_work(answers, arguments, message):
    with pytest.raises(be.DataError, match=message):
        be.LatentBlockModel(answers, **arguments)


def test_the_advice_on_a_stray_code_works():
    model = be.LatentBlockModel(changed(wide() + 1, np.nan), positive=2)
    assert_same(model, be.LatentBlockModel(changed(wide(), np.nan)))


def test_a_key_scores_options_as_one_would_by_hand():
    scored, letters = be.LatentBlockModel(SCORED), options()
    for answers, arguments in (
        (letters, {"key": KEY}),
        (letters.iloc[:, ::-1], {"key": list(KEY.values())[::-1]}),
        (letters.map(str.lower), {"key": pd.Series(KEY)}),
        (letters.map("_ABCD".index), {"key": np.array([1, 2, 3, 4] * 3)}),
        (long(letters), LONG | {"key": KEY}),
    ):
        model = be.LatentBlockModel(answers, **arguments)
        assert_same(model, scored)
        assert_same(model._rebuilt(), scored)
        assert model.doubtful_keys.empty
    gappy = be.LatentBlockModel(changed(changed(letters, np.nan), "X", [5]), key=KEY)
    assert_same(gappy, be.LatentBlockModel(changed(changed(SCORED, np.nan), 0, [5])))
    assert "'X'" in noted(gappy, "Answers that are right for no item")["why"]


def test_distractors_keep_their_ranks_in_simulations():
    model = be.LatentBlockModel(options(), 2, 2, key=KEY, distractors=True)
    step = (options().map("ABCD".index) - np.arange(12)) % 4
    np.testing.assert_array_equal(matrix(model), (step - 1) % 4)
    simulated = model.simulate(random_seed=1).model
    assert set(simulated.tables["answers"].stack()) == set("ABCD")
    with pytest.warns(be.DataWarning, match="key looks wrong"):
        assert_same(simulated._rebuilt(), simulated)


@pytest.mark.filterwarnings("ignore::bayes_edu.DataWarning")
def test_distractors_tell_apart_students_with_the_same_score():
    rng, kind = np.random.default_rng(0), np.arange(80) % 2
    wrong = np.where(rng.random((80, 30)) < 0.9, kind[:, None], 1 - kind[:, None])
    answers = pd.DataFrame(np.where(rng.random((80, 30)) < 0.4, "A", np.array(["B", "C"])[wrong]))
    order = {item: ["B"] for item in answers}
    fit = be.LatentBlockModel(answers, key=["A"] * 30, distractors=order).fit(**FIT)
    assert fit.agreement(kind)["misclassified"] == 0
    assert fit.predict(answers)["group"].equals(fit.partition().students.rename_axis(None))
    assert "follow the wrong options" in fit.beyond_ability().verdict
    with pytest.raises(be.DataError, match="options that were fitted"):
        fit.predict((answers == "A").astype(int))


def test_wrong_keys_are_named_and_stay_named(tmp_path):
    with pytest.warns(be.DataWarning, match=r"'Q03' \('C' for 'D'\), 'Q05' \('A' for 'E'\)"):
        model = be.LatentBlockModel(options(), 2, 2, key=KEY | {"Q03": "D", "Q05": "E"})
    doubt = model.doubtful_keys.loc["Q03"]
    rest = (SCORED.drop(columns=["Q03", "Q05"]).sum(axis=1) / 11).groupby(options()["Q03"]).mean()
    assert list(doubt[["key_score", "likelier_score"]]) == pytest.approx(list(rest[["D", "C"]]))
    model.fit(**FIT).save(tmp_path / "fit.nc")
    assert "Check the key" in repr(be.load(tmp_path / "fit.nc").summary())


@pytest.mark.filterwarnings("ignore::bayes_edu.DataWarning")
def test_right_keys_are_seldom_doubted():
    tests = (
        options(be.datasets.smooth_test(60, 12, 0.8, 0.5, random_seed=n), n) for n in range(20)
    )
    assert sum(len(be.LatentBlockModel(x, key=KEY).doubtful_keys) > 0 for x in tests) <= 2


def test_the_last_key_of_sat12_is_doubted(real_data):
    answers = be.read_table(real_data / "SAT12.RData").filter(like="Item")
    for table in (answers, answers.mask(answers == 8)):
        with pytest.warns(be.DataWarning, match=r"'Item.32' \(3 for 5\)"):
            assert len(be.LatentBlockModel(table, key=SAT12_KEY).doubtful_keys) == 1
    assert be.LatentBlockModel(answers, key=[*SAT12_KEY[:-1], 3]).doubtful_keys.empty
