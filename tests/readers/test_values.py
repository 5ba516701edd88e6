"""Missing codes, ordered words and rows that are not people, as every model meets them."""

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table

pytestmark = pytest.mark.filterwarnings("error")
LIKERT = ["Never", "Seldom", "Sometimes", "Often", "Always"]


def for_fit(frame):
    return Table(pd.DataFrame(frame) if isinstance(frame, dict) else frame, "data", DataSummary())


def whole(low, high, size=300):
    return np.random.default_rng(0).integers(low, high + 1, size).tolist()


@pytest.mark.parametrize(
    ("real", "codes"),
    [
        (whole(1, 5), [-1] * 15),
        (whole(1, 5), [-9, -8, -2, 99]),
        (whole(1, 4), [98] + [99] * 10),
        *[(whole(1, 4), [code] * 10) for code in (8, 9, 77, 98, 100, 998, 999.9)],
        (whole(1, 4), [6, 9, 9, 98]),
        (whole(1, 7), [9]),
        (whole(0, 1), [7, 9]),
        (whole(0, 30), [99]),
        (whole(0, 50), [97, 99, 99, 99, 99]),
        (whole(0, 20), [-9]),
        (whole(10, 200), [999]),
        (np.linspace(200.5, 800.5, 300).tolist(), [-1] * 5),
        (np.linspace(-3, 3, 300).tolist(), [-99, 9997, 9999]),
    ],
)
def test_codes_off_the_scale_are_all_named_and_can_be_vouched_for(real, codes):
    frame = pd.DataFrame({"x": codes + real})
    named = ", ".join(rf"{code}(\.0)?" for code in dict.fromkeys(codes))
    with pytest.raises(be.DataError, match=rf"'x' of data holds {named} in row.*'checked'"):
        for_fit(frame).numbers("x")
    frame.attrs["checked"] = ["x"]
    assert for_fit(frame).numbers("x").tolist() == codes + real


@pytest.mark.parametrize(
    "values",
    [
        [*whole(0, 95), 98, 99, 99],
        [*whole(-4, 12), -9],
        [*whole(1, 30), -1],
        [-2, -1, 1, 2] * 50,
        [-1, 1] * 50,
        [0, 1, 2, 4, 8] * 50,
        [4, 6, 8] * 50,
        [92, 95, 99] * 200,
        [-6, -2, 0, 0, 0, 1, 2, 3] * 30,
        [0] * 200 + [1] * 50 + [2] * 10 + [3, 3, 9],
    ],
)
def test_real_extremes_pass(values):
    assert for_fit({"x": values}).numbers("x").tolist() == values


def test_simulated_counts_and_scores_are_seldom_refused():
    rng, refused = np.random.default_rng(1), 0
    for size in rng.integers(20, 2000, 300):
        mean = rng.lognormal(0.5, 1.2)
        columns = {
            "counts": rng.negative_binomial(1, 1 / (1 + mean), size),
            "gains": rng.normal(mean, 3, size).round(),
            "percent": rng.normal(70, 15, size).round().clip(0, 100),
        }
        try:
            table = for_fit(columns)
            for name in columns:
                table.numbers(name)
        except be.DataError:
            refused += 1
    assert refused <= 3


def test_new_values_are_judged_beside_the_fitted_ones():
    fitted = pd.DataFrame({"days": [*whole(0, 30), 99], "rating": whole(1, 5, 301)})
    assert Table(fitted.copy(), "new", fitted=fitted).numbers("days").max() == 99
    new = Table(pd.DataFrame({"days": [120], "rating": [9]}), "new", fitted=fitted)
    assert new.numbers("days")[0] == 120
    with pytest.raises(be.DataError, match="'rating' of new holds 9"):
        new.numbers("rating")


@pytest.mark.parametrize("words", [LIKERT, ["0-5", "6-10", "11-20"], ["나쁨", "보통", "매우 좋음"]])
def test_an_alphabetical_order_is_refused_and_both_remedies_work(words):
    frame = pd.DataFrame({"q": pd.Categorical(words, ordered=True)})
    with pytest.raises(be.DataError, match=rf"{' < '.join(sorted(words))}.*scale=\[words in order"):
        for_fit(frame).numbers("q")
    stated = for_fit({"q": pd.Categorical(words, words, ordered=True)})
    for table in (stated, for_fit(frame).in_order(["q"], words)):
        assert table.numbers("q").tolist() == list(range(1, len(words) + 1))


@pytest.mark.parametrize(
    "labels",
    [
        ["A", "B", "C"],
        ["Level A", "Level B", "Level C"],
        ["I", "II", "IV"],
        ["1 low", "2 mid", "3 high"],
        ["a) low", "b) mid", "c) high"],
        ["fail", "pass"],
    ],
)
def test_labels_that_carry_their_order_pass(labels):
    assert for_fit({"q": pd.Categorical(labels, ordered=True)}).numbers("q").is_monotonic_increasing


def test_words_that_are_alphabetical_by_luck_can_be_vouched_for():
    frame = pd.DataFrame({"q": pd.Categorical(["bad", "fair", "good"], ordered=True)})
    frame.attrs["checked"] = ["q"]
    assert for_fit(frame).numbers("q").tolist() == [1, 2, 3]
    assert for_fit({"q": [" GOOD", None]}).in_order(["q"], ["bad", "good"]).values("q")[0] == "good"
    with pytest.raises(be.DataError, match=r"'fair' in row 1.*one of 'bad', 'good'"):
        for_fit(frame).in_order(["q"], ["bad", "good"])


def gradebook(students=25):
    rng = np.random.default_rng(2)
    names = ["".join(rng.choice(list("abcdefgh"), 6)) for _ in range(students)]
    marks = {f"quiz {j}": rng.integers(40, 100, students) for j in range(3)}
    return pd.DataFrame({"name": names, "id": np.arange(students) + 5001, **marks})


def with_row(frame, place, *cells):
    row = pd.DataFrame([cells], columns=frame.columns)
    return pd.concat([frame[:place], row, frame[place:]], ignore_index=True)


@pytest.mark.parametrize("students", [8, 25, 3000])
@pytest.mark.parametrize("digits", [0, 1, 12])
@pytest.mark.parametrize("statistic", ["mean", "sum"])
def test_a_row_of_sums_or_means_is_known_by_its_values(students, digits, statistic):
    frame = gradebook(students).drop(columns="id")
    cells = frame.iloc[:, 1:].agg(statistic).round(digits)
    for place in (0, students):
        summed = with_row(frame, place, "anything", *cells)
        with pytest.raises(be.DataError, match=f"Row {place} of data.*'anything'"):
            for_fit(summed)
    summed.attrs["rows_checked"] = True
    assert len(for_fit(summed)) == students + 1


def test_subtotals_and_a_closing_block_are_all_named():
    frame = gradebook(40)
    marks = frame.iloc[:, 2:]
    parts = with_row(frame, 40, "B", 1, *marks[20:].sum())
    with pytest.raises(be.DataError, match="Row 20, 41 of data"):
        for_fit(with_row(parts, 20, "A", 2, *marks[:20].sum()).drop(columns="id"))
    with pytest.raises(be.DataError, match="Row 40 of data"):
        for_fit(with_row(frame, 40, "Median", np.nan, *marks.median()))
    block = with_row(frame, 40, "Mean", np.nan, *marks.mean())
    with pytest.raises(be.DataError, match="Row 40, 41 of data"):
        for_fit(with_row(block, 41, "SD", np.nan, *marks.std()))


@pytest.mark.parametrize("place", [0, 25])
def test_maxima_count_only_without_an_id(place):
    with pytest.raises(be.DataError, match=f"Row {place} of data.*Points Possible"):
        for_fit(with_row(gradebook(), place, "Points Possible", np.nan, 100, 100, 100))
    assert len(for_fit(with_row(gradebook(), place, "Ada", 6000, 100, 100, 100))) == 26


def test_a_form_with_the_middle_answer_throughout_is_a_person():
    answers = np.random.default_rng(3).integers(1, 6, (200, 28))
    assert len(for_fit(pd.DataFrame([*answers, np.full(28, 3)]))) == 201
