"""Users' text stays text in exported tables, and keeps its letters in plots."""

import warnings

import openpyxl
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager

import bayes_edu as be
from bayes_edu.output import fonts
from bayes_edu.output.export import exportable
from bayes_edu.output.figures import forest

LABELS = ["=A1", "GEN\\OFTEN", "[a] 5% <b>", "#N/A"]


@pytest.fixture
def table():
    columns = {"label": LABELS, "mean_x": [-1.5, 0, 1, 2], "@kind": pd.Categorical(LABELS)}
    return exportable(pd.DataFrame(columns, pd.Index(LABELS, name="=B_1"))).round(1)


def test_a_workbook_holds_text_and_no_formula(table, tmp_path):
    table.to_excel(tmp_path / "table.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "table.xlsx").active
    assert {cell.data_type for row in sheet.iter_rows() for cell in row} == {"s", "n"}
    assert [cell.value for cell in sheet["A"]] == ["=B_1", *LABELS]
    assert [cell.value for cell in sheet["C"]] == ["mean_x", -1.5, 0, 1, 2]


def test_a_users_own_formula_in_the_same_sheet_is_left_alone(table, tmp_path):
    with pd.ExcelWriter(tmp_path / "table.xlsx") as writer:
        pd.DataFrame(["=1+1"]).to_excel(writer, sheet_name="both", startcol=9)
        table.to_excel(writer, sheet_name="both")
    sheet = openpyxl.load_workbook(tmp_path / "table.xlsx").active
    assert [c.value for row in sheet.iter_rows() for c in row if c.data_type == "f"] == ["=1+1"]


def test_a_csv_starts_no_text_with_a_formulas_sign(table):
    assert table.to_csv().splitlines()[:2] == ["'=B_1,label,mean_x,'@kind", "'=A1,'=A1,-1.5,'=A1"]


def test_latex_is_escaped(table):
    text = table.to_latex(columns=["label", "mean_x"], formatters={"mean_x": "{:.2f}".format})
    for part in (r"GEN\textbackslash{}OFTEN", r"{[}a{]} 5\% \textless{}b", r"=B\_1", "-1.50 "):
        assert part in text
    assert "GEN\\OFTEN" in table.to_latex(escape=False)


def test_a_fits_tables_export_that_way():
    scores = be.datasets.school_scores(20, 6, 0.7)
    scores["teacher"] = "=A" + scores["teacher"].astype(str)
    fit = be.InteractionFactorAnalysis(scores, rank=0, family="normal").fit(
        random_seed=1, progressbar=False
    )
    assert fit.teachers().to_csv().count("\n'=A") == 6
    assert r"noise\_sd" in fit.summary().to_latex()
    assert r"p\_value" in fit.ppc(20).table.to_latex()


def korean_plot(monkeypatch, installed):
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: installed)
    fonts._families_for.cache_clear()
    with warnings.catch_warnings(record=True, action="always") as caught:
        plot = forest(pd.DataFrame({"mean": 0, "lower": -1, "upper": 1}, ["가", "나"]), "가")
        plot._repr_png_()
    fonts._families_for.cache_clear()
    return plot, [str(warning.message) for warning in caught]


def test_any_font_that_has_the_letters_draws_them(monkeypatch, tmp_path):
    builder, names = FontBuilder(1000, isTTF=True), [".notdef", "ga", "na"]
    builder.setupGlyphOrder(names)
    builder.setupCharacterMap({ord("가"): "ga", ord("나"): "na"})
    builder.setupGlyf({name: TTGlyphPen(None).glyph() for name in names})
    builder.setupHorizontalMetrics(dict.fromkeys(names, (1000, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Two Letters", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(tmp_path / "two.ttf")
    (tmp_path / "broken.ttf").write_text("not a font")
    plot, messages = korean_plot(monkeypatch, [str(path) for path in tmp_path.iterdir()])
    assert not messages
    assert "Two Letters" in plot.axes[0].get_yticklabels()[0].get_fontfamily()


def test_without_such_a_font_one_message_says_what_to_install(monkeypatch):
    _, (message,) = korean_plot(monkeypatch, [])
    assert "Noto Sans CJK" in message
