"""SPSS, Stata, SAS, R and Parquet files. Those in files/ are written by files/write.R."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from numpy.testing import assert_equal
from pyarrow import parquet

import bayes_edu as be
from bayes_edu.data import limits, typed_files
from bayes_edu.data.summary import DataSummary

pytestmark = pytest.mark.filterwarnings("error")
FILES = Path(__file__).parent / "files"


@pytest.fixture
def spss(tmp_path):
    frame = pd.DataFrame(
        {
            "id": ["007", "7", "none", ""],
            "likes": [1.0, 2, 9, 6],
            "month": [6.0, 9, 97, 99],
            "limit": [1.0, 2, 1, 3],
        }
    )
    pyreadstat.write_sav(
        frame,
        tmp_path / "forms.SAV",
        column_labels={"likes": "수학 <b>"},
        missing_ranges={"id": ["none"], "likes": [6, 9], "month": [{"lo": 96, "hi": 99}]},
        variable_value_labels={
            "likes": {1: "Yes", 2: "No", 9: "Omitted"},
            "limit": {1: "NOT APPLICABLE", 3: "A lot"},
        },
    )
    return tmp_path / "forms.SAV"


def test_spss_codes_and_ranges_are_missing_and_look_alikes_survive(spss):
    frame = be.read_table(spss)
    assert frame["id"].dropna().tolist() == ["007", "7"]
    assert_equal(frame["likes"].to_numpy(), [1, 2, np.nan, np.nan])
    assert_equal(frame["month"].to_numpy(), [6, 9, np.nan, np.nan])
    assert frame["limit"].tolist() == [1, 2, 1, 3]
    assert frame.attrs["labels"] == {"likes": "수학 <b>"}
    assert frame.attrs["notes"][0][1] == 5
    assert json.loads(json.dumps(frame.attrs)) == frame.attrs


def test_value_labels_replace_only_fully_labelled_columns(spss):
    frame = be.read_table(spss, value_labels=True, missing={"month": 9})
    assert frame["likes"].cat.categories.tolist() == ["Yes", "No"]
    assert frame["limit"].tolist() == [1, 2, 1, 3]
    assert frame["month"].dropna().tolist() == [6]


def test_stata_letters_are_missing(tmp_path):
    frame = pd.DataFrame({"id": ["007", "7", "8"], "score": [9.0, "a", 99.0]})
    pyreadstat.write_dta(
        frame,
        tmp_path / "a.dta",
        column_labels={"score": "Score"},
        missing_user_values={"score": ["a"]},
        variable_value_labels={"score": {9: "nine", 99: "many", "a": "absent"}},
    )
    result = be.read_table(tmp_path / "a.dta")
    assert result["id"].tolist() == ["007", "7", "8"]
    assert_equal(result["score"].to_numpy(), [9, np.nan, 99])
    assert result.attrs["labels"] == {"score": "Score"}
    labelled = be.read_table(tmp_path / "a.dta", value_labels=True)
    assert labelled["score"].dropna().tolist() == ["nine", "many"]


def test_sas_letters_are_missing():
    frame = be.read_table(FILES / "letters.sas7bdat")
    assert frame["id"].dropna().tolist() == ["007", "7"]
    assert_equal(frame["score"].to_numpy(), [9, np.nan, 99])
    assert frame.attrs["labels"] == {"score": "Score"}


def test_sas_transport(tmp_path):
    frame = pd.DataFrame({"id": ["007", "7"], "score": [9.0, np.nan]})
    pyreadstat.write_xport(frame, tmp_path / "a.xpt")
    pd.testing.assert_frame_equal(be.read_table(tmp_path / "a.xpt"), frame)


def test_r_keeps_types_labels_and_declared_codes():
    frame = be.read_table(FILES / "scores.rds")
    assert {name: values.dropna().tolist() for name, values in frame.items()} == {
        "row": ["Müller", "김", "c"],
        "id": ["007", "7"],
        "long": [9007199254740993, 9007199254740992],
        "count": [9, 3],
        "passed": [True, False],
        "level": ["high", "low"],
        "day": [pd.Timestamp("2024-03-01"), pd.Timestamp("2024-03-03")],
        "answer": [1],
    }
    assert frame["level"].dtype == pd.CategoricalDtype(["low", "mid", "high"], ordered=True)
    assert frame.attrs["labels"] == {"count": "Books at home", "answer": "Likes maths"}


def test_a_workspace_with_two_tables_needs_a_choice():
    with pytest.raises(be.DataError, match=r"'scores', 'other'.*sheet="):
        be.read_table(FILES / "two.RData")
    assert be.read_table(FILES / "two.RData", sheet="other")["x"].tolist() == [1, 2, 3]
    scores = be.read_table(FILES / "two.RData", sheet="scores")
    pd.testing.assert_frame_equal(scores, be.read_table(FILES / "scores.rds"))


def test_parquet_keeps_long_ids_beside_a_gap(tmp_path):
    parquet.write_table(pa.table({"id": [2**53 + 1, 2**53, None]}), tmp_path / "a.parquet")
    assert be.read_table(tmp_path / "a.parquet")["id"].dropna().tolist() == [2**53 + 1, 2**53]


def test_parquet_keeps_its_index_order_and_labels(tmp_path):
    kinds = pd.CategoricalDtype(["low", "high"], ordered=True)
    frame = pd.DataFrame({"level": ["high", "low"]}, pd.Index(["007", "7"], name="id"), dtype=kinds)
    frame.attrs["labels"] = {"level": "Level"}
    frame.to_parquet(tmp_path / "a.parquet")
    result = be.read_table(tmp_path / "a.parquet")
    assert result["id"].tolist() == ["007", "7"]
    assert result["level"].cat.codes.tolist() == [1, 0] and result["level"].cat.ordered
    assert result.attrs["labels"] == {"level": "Level"}


@pytest.mark.parametrize("suffix", ["sav", "dta", "sas7bdat", "xpt", "rds", "parquet", "xlsx"])
def test_a_file_in_another_format_is_refused(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_text("id,score\n1,2\n")
    with pytest.raises(be.DataError, match="could not be read"):
        be.read_table(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_a_truncated_file_is_refused(tmp_path, suffix):
    file = tmp_path / f"a.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(pd.DataFrame({"x": np.arange(1000.0)}), file)
    file.write_bytes(file.read_bytes()[:-4000])
    with pytest.raises(be.DataError, match="damaged"):
        be.read_table(file)


def test_limits_are_enforced(spss, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 10)
    for file in (spss, FILES / "scores.rds"):
        with pytest.raises(be.DataError, match="limits"):
            be.read_table(file)


def test_tables_in_an_r_list_are_offered_by_name():
    with pytest.raises(be.DataError, match=r"'marks', 'answers', 'survey'.*sheet="):
        be.read_table(FILES / "list.rds")
    answers = be.read_table(FILES / "list.rds", sheet="answers")
    assert_equal(answers.to_dict("list"), {"row": [*"abc"], "q1": [1, 0, np.nan], "q2": [1, 1, 0]})
    bare = be.read_table(FILES / "matrix.rds")
    assert_equal(bare.to_dict("list"), {"V1": [1, 0, np.nan], "V2": [1, 1, 0]})


def test_a_real_r_list(real_data):
    assert be.read_table(real_data / "data.timss11.G4.AUT.rda", sheet="data").shape[0] == 4668


def test_r_row_names_that_are_ids_stay_and_its_na_raises_no_warning():
    marks = be.read_table(FILES / "list.rds", sheet="marks")
    assert marks["row"].tolist() == [101, 205, 307]
    assert_equal(marks["score"].to_numpy() * 2, [3, np.nan, 6])


def test_ralsa_declarations():
    survey = be.read_table(FILES / "list.rds", sheet="survey")
    assert survey["books"].dropna().tolist() == [1, 2]
    assert survey["sex"].cat.categories.tolist() == ["Girl", "Boy"]
    assert survey.attrs["labels"] == {"books": "Books"}
    assert survey.attrs["notes"][0][1] == 2


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        ([101, 205], {"row": [101, 205]}),
        (range(101, 103), {"row": [101, 102]}),
        ([0, 1], {}),
        ([1, 2], {}),
        (pd.RangeIndex(2, name="id"), {"id": [0, 1]}),
        (pd.MultiIndex.from_tuples([(5, "a"), (7, "b")]), {"row": [5, 7], "row name": ["a", "b"]}),
    ],
)
def test_a_parquet_index_is_a_column_unless_it_counts_rows(tmp_path, index, expected):
    pd.DataFrame({"x": [3, 4]}, index).to_parquet(tmp_path / "a.parquet")
    assert be.read_table(tmp_path / "a.parquet").to_dict("list") == expected | {"x": [3, 4]}


@pytest.mark.parametrize(
    ("suffix", "formats", "day", "second"),
    [
        ("sav", ("DATE11", "TIME8"), 137_775 * 86_400, 1),
        ("dta", ("%td", "%tcHH:MM"), 0, 1000),
        ("xpt", ("DATE9.", "TIME8."), 0, 1),
    ],
)
def test_long_durations_and_impossible_dates(tmp_path, suffix, formats, day, second):
    frame = pd.DataFrame({"born": [day, 1e15, np.nan], "spent": [30 * 3600.0 * second, 0, np.nan]})
    write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    write(frame, tmp_path / f"a.{suffix}", variable_format=dict(zip(frame, formats, strict=True)))
    result = be.read_table(tmp_path / f"a.{suffix}")
    assert result["spent"].dropna().tolist() == [pd.Timedelta(hours=30), pd.Timedelta(0)]
    assert result["born"].dropna().tolist() == [pd.Timestamp("1960-01-01")]
    assert [count for _, count, _ in result.attrs["notes"]] == [1]


def test_stata_integers_with_a_gap_are_numbers(tmp_path):
    pd.DataFrame({"x": pd.array([1, None, 3], "Int16")}).to_stata(
        tmp_path / "a.dta", write_index=False
    )
    expected = pd.DataFrame({"x": [1, np.nan, 3]})
    pd.testing.assert_frame_equal(be.read_table(tmp_path / "a.dta"), expected)


@pytest.mark.parametrize("suffix", ["sav", "zsav", "dta", "xpt", "parquet"])
def test_limits_apply_to_the_rows_and_columns_that_are_kept(tmp_path, monkeypatch, suffix):
    frame = pd.DataFrame({"CNT": np.repeat([*"ABCB"], 25), "x": np.arange(100.0), "y": 1.0})
    file = tmp_path / f"a.{suffix}"
    if suffix == "parquet":
        frame.to_parquet(file)
    else:
        write = getattr(pyreadstat, f"write_{typed_files.READSTAT[file.suffix]}")
        write(frame, file, **{"compress": True} if suffix == "zsav" else {})
        monkeypatch.setattr(limits, "MAX_CELLS", 50)
    monkeypatch.setattr(typed_files, "_CELLS_AT_ONCE", 20)
    read = partial(typed_files.read_typed, file, DataSummary(), columns=lambda name: name == "x")
    kept = frame.loc[frame["CNT"] == "B", "x"].tolist()
    assert read(rows=("cnt", {"B"})).frame.to_dict("list") == {"x": kept}
    with pytest.raises(be.DataError, match="no rows"):
        read(rows=("cnt", {"Z"}))
