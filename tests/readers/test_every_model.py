"""The shared rules reach every model, and the sample files read alike however they are saved."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_edu as be
from tests.cases import NAMES, case

SAMPLES = sorted((Path(__file__).parents[2] / "data").glob("*.csv"))
WAYS = {
    "european.csv": {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
    "unicode.txt": {"sep": "\t", "encoding": "utf-16"},
    "r.txt": {"sep": " ", "na_rep": "NA", "quoting": 2},
}


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda file: file.stem)
def test_a_sample_file_reads_alike_however_it_is_saved(sample, tmp_path):
    frame = pd.read_csv(sample)
    pd.testing.assert_frame_equal(be.read_table(sample), frame, check_exact=True)
    frame = frame.iloc[:250, :12].rename(columns=lambda name: name.replace(" ", "_"))
    for name, options in WAYS.items():
        frame.to_csv(tmp_path / name, index=False, **options)
    frame.to_excel(tmp_path / "book.xlsx", index=False, startrow=2, startcol=1)
    frame.to_stata(tmp_path / "stata.dta", write_index=False)
    frame.to_parquet(tmp_path / "table.parquet")
    for file in tmp_path.iterdir():
        pd.testing.assert_frame_equal(be.read_table(file), frame, check_dtype=False, obj=file.name)


@pytest.fixture(params=NAMES)
def example(request):
    return case(request.param)


def test_a_files_notes_reach_the_data_summary(example, tmp_path):
    tables = {}
    for place, (name, frame) in enumerate(example.tables().items(), 1):
        (tmp_path / "a.csv").write_text("Title\n" * place + frame.to_csv(index=False))
        tables[name] = be.read_table(tmp_path / "a.csv")
    rows = example.build(**tables).data_summary.rows
    for place in range(1, len(tables) + 1):
        assert ("Rows of the file skipped", place, "they are above the header") in rows


def test_a_row_of_means_is_named(example):
    tables = example.tables()
    name, frame = next(iter(tables.items()))
    tables[name] = pd.concat([frame, frame.select_dtypes("number").mean().to_frame("AVG").T])
    with pytest.raises(be.DataError, match=r"Row 'AVG' of .* holds the sums, means"):
        example.build(**tables)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "latent_block"])
def test_a_code_is_named_and_the_remedy_works(name):
    tables, used = case(name).tables(), case(name).model().tables
    key, frame = next(iter(tables.items()))
    column = next(
        c
        for c in frame.select_dtypes("number").columns[::-1]
        if c in used[key] and frame[c].nunique() > 3
    )
    tables[key] = frame = frame.assign(**{column: np.append(frame[column][:-1], -99)})
    with pytest.raises(be.DataError, match=rf"'{column}' of {key} holds -99.*'checked'"):
        case(name).build(**tables)
    frame.attrs["checked"] = [column]
    assert case(name).build(**tables).tables[key][column].min() == -99
