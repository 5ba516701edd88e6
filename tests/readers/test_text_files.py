"""Text files and workbooks as people save them."""

import gc
import json
import sys
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_edu as be
from bayes_edu.data import limits, sheets
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "student,teacher,score\n007,Müller,512.25\n7,Ortiz,1498.5\n12,Müller,\n13,김,-3\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = pd.DataFrame(
    {
        "student": ["007", "7", "12", "13"],
        "teacher": ["Müller", "Ortiz", "Müller", "김"],
        "score": [512.25, 1498.5, np.nan, -3],
    }
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="scores.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return be.read_table(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        "sep=;\n" + EUROPEAN,
        EUROPEAN.replace("1498", "1.498"),
        EUROPEAN.replace("1498", "1\u00a0498"),
        EUROPEAN.replace(";", "\t"),
        CLEAN.replace("1498.5", '"1,498.5"'),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN,
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",\n"),
        "Spring scores\n\n" + CLEAN,
        "Spring scores,,\nGrade 4,,\n" + CLEAN,
        CLEAN.replace("12,", "student,teacher,score\n12,"),
        CLEAN.replace("ü", "u\u0308", 1),
        CLEAN.replace("-", "\u2212"),
        CLEAN.replace(",\n", ",NA\n"),
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(read, content):
    pd.testing.assert_frame_equal(read(content), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        (CLEAN.encode("gb18030"), "not text in the UTF-8.*encoding=", {"encoding": "gb18030"}),
        (CLEAN + "Total,,2007.75\n", r"Row 6.*total.*skip=\[6\]", {"skip": [6]}),
        (CLEAN + "\nConfidential,,\n", r"footnote.*skip=\[7\]", {"skip": [-1]}),
        (CLEAN + "Source: the office,,\n", "footnote", {"skip": -1}),
        (CLEAN + "14,Ort", r"Row 6.*2 fields where the header has 3", {"skip": [6]}),
        (CLEAN + "14,Kim, J,3\n", r"Row 6.*4 fields", {"skip": [6]}),
        ("School:,North,\n" + CLEAN, "may be a title.*header=.*row 2", {"header": 2}),
        (CLEAN.replace("score\n", "score\nYour ID,Who?,How many?\n"), "second", {"skip": [2]}),
        (
            CLEAN.replace("512.25", '"512,25"').replace("1498.5", '"1498,5"'),
            "decimal=",
            {"decimal": ","},
        ),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, content, message, remedy):
    with pytest.raises(be.DataError, match=message):
        read(content)
    pd.testing.assert_frame_equal(read(content, **remedy), EXPECTED)


def test_windows_encoding_is_never_guessed(read):
    content = "name,x\nMüller,1\n".encode("cp1252")
    with pytest.raises(be.DataError, match="encoding="):
        read(content)
    assert read(content, encoding="cp1252")["name"][0] == "Müller"


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [("a;x\nu;1.234\nv;5\n", 1.234, 1234), ('a,x\nu,"1,234"\nv,5\n', 1234, 1.234)],
)
def test_thousands_or_decimals_are_never_guessed(read, content, point, comma):
    with pytest.raises(be.DataError, match=r"Column 'x'.*decimal="):
        read(content)
    assert read(content, decimal=".")["x"][0] == point
    assert read(content, decimal=",")["x"][0] == comma


def test_another_column_can_settle_the_decimal_mark_or_contradict_it(read):
    assert read("a;x\n2,5;1.234\n3;5\n")["x"].tolist() == [1234, 5]
    with pytest.raises(be.DataError, match="text="):
        read("ticked\tx\n1,3\t2.5\n2\t5\n")
    assert read("ticked\tx\n1,3\t2.5\n2\t5\n", text="ticked")["ticked"].tolist() == ["1,3", "2"]


def test_one_column_of_decimal_commas_is_not_split(read):
    with pytest.raises(be.DataError, match="sep="):
        read("score\n1,5\n2,5\n")
    assert read("score\n1,5\n2,5\n", sep=";")["score"].tolist() == [1.5, 2.5]


def test_a_file_without_a_header_keeps_its_first_row(read):
    content = "s1,1,0\ns2,0,0\ns3,1,1\n"
    with pytest.raises(be.DataError, match="header=False"):
        read(content)
    assert read(content, header=False)["column 1"].tolist() == ["s1", "s2", "s3"]


def test_numbered_items_row_labels_and_students_without_answers(read):
    frame = read(",1,2\ns1,1,0\ns2,0,1\ns3,,\n")
    assert frame.columns.tolist() == ["column 1", "1", "2"]
    assert frame["column 1"].tolist() == ["s1", "s2", "s3"]
    years = list(map(str, [*range(2005, 2020), 2021]))
    assert read(",".join(years) + "\n" + ",".join("5" * 16)).columns.tolist() == years


@pytest.mark.parametrize(
    "ids",
    [["007", "7"], ["9007199254740993", "9007199254740992"], ["1.1", "1.10"], ["10E2", "1E3"]],
)
def test_ids_stay_apart_beside_a_blank(read, ids):
    frame = read("id,x\n" + "".join(f"{label},1\n" for label in [*ids, ""]))
    assert Table(frame, "data").labels("id", missing=True).dropna().tolist() == ids


def test_ids_that_a_spreadsheet_rounded_are_refused(read):
    with pytest.raises(be.DataError, match="may have merged"):
        read("id,x\n1.23457E+11,1\n1.23457E+11,2\n")


@pytest.mark.parametrize("word", ["absent", "n/a", "N/A", "None", "-", "#DIV/0!", "inf"])
def test_text_among_numbers_reaches_the_model(read, word):
    content = f"id;score\na;1,5\nb;{word}\nc;2\n"
    with pytest.raises(be.DataError, match=rf"'score'.* holds '{word}' in row 1;"):
        Table(read(content), "data").numbers("score")
    np.testing.assert_equal(read(content, missing=word)["score"].to_numpy(), [1.5, np.nan, 2])


def test_na_among_labels_is_missing_only_if_the_numbers_use_it(read):
    assert read("country,x\nNA,NA\nKR,1\nJP,2\n")["country"].isna().sum() == 1
    content = "country,x\nNA,3\nKR,1\n"
    with pytest.raises(be.DataError, match=r"missing=\['NA'\].*text=\['country'\]"):
        read(content)
    assert read(content, text=["country"])["country"][0] == "NA"
    assert read(content, missing=["NA"])["country"].isna().sum() == 1


def test_missing_codes_apply_to_their_own_column_and_are_counted(read):
    frame = read("Title\nq,age\n9,9\n1,10\n9.0,9\n", missing={"q": [9]})
    assert frame["q"].count() == 1
    assert frame["age"].tolist() == [9, 10, 9]
    assert [count for _, count, _ in frame.attrs["notes"]] == [1, 2]
    assert json.loads(json.dumps(frame.attrs)) == frame.attrs


def test_labels_that_differ_by_case_stay_apart_with_a_warning(read):
    with pytest.warns(be.DataWarning, match="'Ortiz', 'ORTIZ'"):
        frame = read("teacher,x\nOrtiz,Yes\nORTIZ,yes\n")
    assert frame["teacher"].nunique() == 2
    assert "Ortiz" not in str(frame.attrs)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ("a,a\n1,2\n", {}, "more than one column called 'a'"),
        ('a,b\n"x,2\ny,3\n', {}, "quotation mark"),
        ("a,b;c\nx,y;z\n", {}, "sep="),
        (CLEAN, {"text": ["studnet"]}, "Did you mean 'student'"),
        (CLEAN, {"missing": {"scor": 9}}, "Did you mean 'score'"),
        (CLEAN, {"encoding": "klingon"}, "no encoding"),
        (CLEAN, {"header": 0}, "from 1"),
        (CLEAN, {"skip": [0]}, "from 1"),
        (CLEAN, {"sep": ";;"}, "one character"),
        (CLEAN, {"sheet": "A"}, "does not apply"),
        (CLEAN, {"name": "scores.pdf"}, "no known extension"),
    ],
)
def test_errors_name_the_cause(read, content, options, message):
    with pytest.raises(be.DataError, match=message):
        read(content, **options)


def test_a_wrong_path_suggests_the_nearest(read, tmp_path):
    read(CLEAN)
    with pytest.raises(be.DataError, match=r"Did you mean 'scores\.csv'"):
        be.read_table(tmp_path / "score.csv")
    with pytest.raises(be.DataError, match="is a folder"):
        be.read_table(tmp_path)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS", "MAX_COLUMNS"])
def test_limits_are_enforced(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(be.DataError, match="limit"):
        read(CLEAN)


@settings(max_examples=400)
@given(
    st.text('ab01.,,;"\n\n -\tNAe', max_size=40),
    st.sampled_from([{}, {"header": False}, {"header": 2}, {"skip": [1]}, {"decimal": ","}]),
)
@pytest.mark.filterwarnings("ignore::bayes_edu.DataWarning")
def test_any_text_gives_a_table_or_a_data_error(tmp_path_factory, content, options):
    file = tmp_path_factory.getbasetemp() / "any.csv"
    file.write_text(content)
    try:
        frame = be.read_table(file, **options)
    except be.DataError:
        return
    assert frame.size and frame.columns.is_unique


@given(
    st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", ",")]),
)
def test_numbers_come_back_exactly(tmp_path_factory, values, style):
    file = tmp_path_factory.getbasetemp() / "numbers.csv"
    frame = pd.DataFrame({"id": "s", "x": [0.5, *values]})
    frame.to_csv(file, sep=style[0], decimal=style[1], index=False)
    pd.testing.assert_frame_equal(be.read_table(file), frame, check_exact=True)


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ('"id" "name" "score"\n"1" "007" "Lee, Ann" 1.5\n"2" "7" "Kim" NA\n', {}),
        ('"id" "name" "score"\n"9" "007" "Lee, Ann" 1.5\n"4" "7" "Kim" NA\n', {"row": [9, 4]}),
        ("id\tname\tscore\na\t007\tLee, Ann\t1.5\nb\t7\tKim\tNA\n", {"row": ["a", "b"]}),
        (' id  name       score\n007  "Lee, Ann"   1.5\n  7  Kim           NA\n', {}),
    ],
)
def test_tables_as_r_writes_them(read, content, ids):
    expected = ids | {"id": ["007", "7"], "name": ["Lee, Ann", "Kim"], "score": [1.5, np.nan]}
    pd.testing.assert_frame_equal(read(content, "scores.txt"), pd.DataFrame(expected))


def test_one_column_of_names_is_not_split_at_its_spaces(read):
    assert read("name\nAnn Lee\nBo Kim\n", "names.txt").to_dict("list") == {
        "name": ["Ann Lee", "Bo Kim"]
    }


def test_a_long_file_that_is_cut_off_within_quotes_is_refused(read):
    with pytest.raises(be.DataError, match=r"Row 302 .*quotation mark"):
        read("id,x\n" + '"s","12"\n' * 300 + '"s","1')


GRADEBOOK = "name,id,quiz,essay\nAl,11,7,62\nBo Li,12,9,85\nCy,13,4,71\nDi,14,10,93\nEd,15,6,58\n"


@pytest.mark.parametrize(
    ("content", "row"),
    [
        (GRADEBOOK + "Mean score,,7.2,73.8\n", 7),
        (GRADEBOOK + "All students,,36,369\n", 7),
        (GRADEBOOK + "AVG,,,74\n", 7),
        (GRADEBOOK.replace("essay\n", "essay\n  Points Possible,,10.00,100.00\n"), 2),
    ],
)
def test_rows_that_are_not_people_are_known_by_their_values(read, content, row):
    with pytest.raises(be.DataError, match=rf"Row {row} .*totals.*skip=\[{row}\]"):
        read(content)
    assert read(content, skip=[row])["quiz"].sum() == 36
    assert len(Table(read(content, skip=[]), "data", DataSummary())) == 6


def test_points_possible_do_not_hide_a_row_of_means(read):
    content = GRADEBOOK.replace("essay\n", "essay\nPoints,,10,100\n") + "Fi,16,6,75\nMean,,7,74\n"
    with pytest.raises(be.DataError, match=r"skip=\[2, 9\]"):
        read(content)


@pytest.mark.parametrize(
    "row", ["Mary Ann Fox,,,", "Sum,16,8,77", "Total,16,3,50", "Ace,16,10,100", "J. O'Neil-Roy,,,"]
)
def test_students_are_not_taken_for_totals_or_footnotes(read, row):
    assert read(f"{GRADEBOOK}{row}\n")["name"].iloc[-1] == row.split(",")[0]


CELLS = [
    "1",
    "2.5",
    "007",
    "NA",
    "",
    " x ",
    '"a,b"',
    ' "c"',
    '"d\ne"',
    '"f',
    'g"',
    "1e3",
    "é",
    "1,2",
]


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.sampled_from(CELLS), min_size=2, max_size=2).map(",".join) | st.just("")),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_the_fast_parser_agrees_with_the_careful_one(tmp_path_factory, lines, end):
    file = tmp_path_factory.getbasetemp() / "parsers.csv"
    file.write_bytes(end.join(["a,b", "", '"y",1', *lines, "z,2"]).encode())

    def cells(first_rows):
        with pytest.MonkeyPatch.context() as patch, suppress(be.DataError):
            patch.setattr(sheets, "FIRST_ROWS", first_rows)
            grid, _ = sheets.read_delimited(file, ",", None)
            return [row if any(row) else () for row in grid.rows(np.arange(len(grid.widths)))]

    assert cells(3) == cells(1000)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("NA", np.nan), ("", np.nan), (" 1.5", 1.5), ("absent", "absent"), ("007", "007")],
)
def test_one_odd_cell_deep_in_a_long_file_is_seen(read, cell, expected):
    cells = [f"{n}.05" for n in range(6000)]
    cells[3000] = cell
    frame = read("Title\nid,x\n" + "".join(f"s{n},{x}\n" for n, x in enumerate(cells)))
    np.testing.assert_equal([len(frame), frame["x"][3000]], [6000, expected])


def workbook(tmp_path, merge=None, **sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(tmp_path / "book.xlsx")
    return tmp_path / "book.xlsx"


def test_a_sheet_with_a_title_and_a_margin_equals_the_clean_file(tmp_path):
    rows = [["007", "Müller", 512.25], [7, "Ortiz", "1498.5"], [12, "Müller"], [13, "김", -3]]
    table = [[None, *row] for row in [list(EXPECTED), *rows]]
    file = workbook(tmp_path, Scores=[["Spring scores"], [], *table])
    pd.testing.assert_frame_equal(be.read_table(file), EXPECTED)


def test_several_sheets_need_a_choice(tmp_path):
    file = workbook(tmp_path, Autumn=[["x"], [1]], Spring=[["x"], [1.234], ["2,5"]])
    with pytest.raises(be.DataError, match=r"'Autumn', 'Spring'.*sheet="):
        be.read_table(file)
    with pytest.raises(be.DataError, match="Did you mean 'Spring'"):
        be.read_table(file, sheet="Sprng")
    assert be.read_table(file, sheet="Spring", decimal=",")["x"].tolist() == [1.234, 2.5]


def test_the_one_visible_sheet_needs_no_choice(tmp_path):
    file = workbook(tmp_path, Lists=[["x"], [1]], Scores=[["x"], [2]])
    book = openpyxl.load_workbook(file)
    book["Lists"].sheet_state = "hidden"
    book.save(file)
    assert be.read_table(file)["x"].tolist() == [2]
    assert be.read_table(file, sheet="Lists")["x"].tolist() == [1]


def test_merged_cells_fill_their_rows_and_errors_stay_visible(tmp_path):
    rows = [["teacher", "score"], ["A", 1], [None, "#DIV/0!"], ["B", 3]]
    frame = be.read_table(workbook(tmp_path, "A2:A3", Scores=rows))
    assert frame.to_dict("list") == {"teacher": ["A", "A", "B"], "score": ["1", "#DIV/0!", "3"]}


def test_an_id_too_long_for_a_sheet_is_refused(tmp_path):
    with pytest.raises(be.DataError, match="may have merged"):
        be.read_table(workbook(tmp_path, Scores=[["id", "x"], [1234567890123456, 1]]))


def test_reading_leaves_no_cells_in_memory(tmp_path):
    def blocks_after_reading(first):
        rows = "".join(f"{n},{n}.5\n" for n in range(first, first + 20_000))
        (tmp_path / "a.csv").write_text(f"id,score\n{rows}")
        assert len(be.read_table(tmp_path / "a.csv")) == 20_000
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after_reading(100_000)
    assert blocks_after_reading(200_000) < before + 5000
