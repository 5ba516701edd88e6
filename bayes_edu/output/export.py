"""Tables whose text stays text in LaTeX and in spreadsheets."""

import inspect
import re
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any

import pandas as pd

_LOOKS_LIKE_A_FORMULA = re.compile(r"\s*(?![+-]?[\d.]*$)[=+\-@]")
# Beyond what LaTeX reserves, a leading [ or * would become part of the line break before it.
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def _rewritten(table: pd.DataFrame, change: Callable[[str], str]) -> pd.DataFrame:
    """Return a plain DataFrame with all of its text changed: cells, labels and their names."""

    def cell(value: Any) -> Any:
        return change(value) if isinstance(value, str) else value

    plain = pd.DataFrame(table).rename(index=cell, columns=cell)
    plain = plain.rename_axis(index=cell, columns=cell)
    for place, dtype in enumerate(plain.dtypes):
        if dtype.kind == "O":
            plain.isetitem(place, plain.iloc[:, place].astype(object).map(cell))
    return plain


def _quoted(text: str) -> str:
    return f"'{text}" if _LOOKS_LIKE_A_FORMULA.match(text) else text


class Results(pd.DataFrame):
    """A DataFrame whose labels cannot turn into formulas or commands when it is exported."""

    @property
    def _constructor(self) -> Any:
        return Results

    def to_latex(self, buf: Any = None, *, escape: bool | None = None, **options: Any) -> Any:
        """As in pandas, but text is escaped unless ``escape=False``."""
        if escape is False:
            return super().to_latex(buf, escape=False, **options)

        def escaped(label: Any) -> Any:
            return label.translate(_LATEX) if isinstance(label, str) else label

        # These options name columns, whose labels change too.
        if options.get("columns") is not None:
            options["columns"] = [escaped(column) for column in options["columns"]]
        if isinstance(formatters := options.get("formatters"), dict):
            options["formatters"] = {escaped(name): f for name, f in formatters.items()}
        return _rewritten(self, escaped).to_latex(buf, escape=False, **options)

    def to_csv(self, *arguments: Any, **options: Any) -> Any:
        """As in pandas, with an apostrophe before text that a spreadsheet would run."""
        return _rewritten(self, _quoted).to_csv(*arguments, **options)

    def to_excel(self, excel_writer: Any, *, sheet_name: str = "Sheet1", **options: Any) -> None:
        """As in pandas, but text is never stored as a formula."""
        opening = {name: options.pop(name, None) for name in ("engine", "engine_kwargs")}
        given = isinstance(excel_writer, pd.ExcelWriter)
        with (
            nullcontext(excel_writer) if given else pd.ExcelWriter(excel_writer, **opening) as book
        ):
            if book.engine != "openpyxl":  # the others cannot change a cell that they have written
                _rewritten(self, _quoted).to_excel(book, sheet_name=sheet_name, **options)
                return
            sheet = book.sheets.get(sheet_name, ())
            theirs = {(cell.coordinate, cell.value) for row in sheet for cell in row}
            super().to_excel(book, sheet_name=sheet_name, **options)
            for cell in (cell for row in book.sheets[sheet_name] for cell in row):
                if isinstance(cell.value, str) and (cell.coordinate, cell.value) not in theirs:
                    cell.data_type = "s"


def exportable(value: Any) -> Any:
    """Return a plain DataFrame as ``Results``, and anything else as it is."""
    if type(value) is not pd.DataFrame:
        return value
    table = Results(value)
    table.attrs = value.attrs
    return table


class ReturnsResults:
    """In a subclass, each public method that returns a DataFrame returns it as ``Results``."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, method in vars(cls).items():
            if inspect.isfunction(method) and not name.startswith("_"):
                setattr(cls, name, _returning_results(method))


def _returning_results(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        return exportable(method(*arguments, **options))

    return call
