"""Turn columns of text into numbers where that loses nothing, and leave the rest as text."""

from collections.abc import Iterable
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import yes_or_no
from bayes_edu.errors import DataError, listing, warn

# What programs write for a missing value. What people type ("n/a", "absent", "-") is not here.
MARKERS = frozenset({"NA", "NaN", "nan", "<NA>", "NULL", "null", "\\N", ".", "#NULL!"})
_GROUPING = " \u00a0\u202f'\u2019"
_MINUS = "\u2212"
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: (
        rf"[-+{_MINUS}]?((\d+|[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+]?\d+)?"
    )
    for mark, other in _OTHER_MARK.items()
}
# A leading zero, more digits than a float holds, or a code such as 12E3.
_LABEL = r"0\d+|[-+]?\d{16,}(\.0*)?|\d+[eE]\d+"
_ROUNDED_ID = r"\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)"


def missing_codes(codes: Any) -> list[Any]:
    """Return the codes of ``missing=`` as a list."""
    values = list(codes) if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
    if not all(isinstance(value, str | Real) for value in values):
        raise DataError(f"missing takes numbers and text, such as [-99, 'absent']; got {codes!r}.")
    return values


def _text(words: np.ndarray) -> pa.Array:
    return pa.array(words, pa.large_string())


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Flag the cells that match as a whole. Arrow's digits are the ASCII ones."""
    return np.array(pc.match_substring_regex(text, f"^({pattern})$"))


def _plain(text: pa.Array, mark: str) -> pa.Array:
    """Write numbers with a decimal point, an ASCII sign and no grouping."""
    text = pc.replace_substring_regex(text, f"[{_OTHER_MARK[mark]}{_GROUPING}]", "")
    return pc.replace_substring(pc.replace_substring(text, mark, "."), _MINUS, "-")


class _Column:
    """A column as its distinct cells, so that each is examined once."""

    def __init__(self, name: str, cells: np.ndarray, codes: list[Any]) -> None:
        self.name, self.codes = name, codes
        self.places, self.words = pd.factorize(cells)
        self.text = _text(self.words)
        self.counts = np.bincount(self.places)
        self.listed = self._among({str(code) for code in codes})
        self.marked = self._among(MARKERS) & ~self.listed
        self.absent = (self.words == "") | self.listed | self.marked
        self.fits = {mark: _matches(self.text, n) & ~self.absent for mark, n in _NUMBER.items()}
        self.numeric = self.fits["."] | self.fits[","]
        self.holds_numbers = 2 * self.counts[self.numeric].sum() >= self.counts[~self.absent].sum()
        # The cells whose value depends on the decimal mark, and the marks that suit them all.
        self.punctuated = self.words[self.numeric & _matches(self.text, ".*[.,].*")]
        self.with_commas = self.words[self.numeric & _matches(self.text, ".*,.*")]
        self.marks = {mark for mark, fits in self.fits.items() if fits[self.numeric].all()}

    def _among(self, words: Iterable[str]) -> np.ndarray:
        return np.array(pc.is_in(self.text, _text(np.array(list(words), object))))

    def as_text(self, words: np.ndarray, absent: np.ndarray) -> Any:
        return pd.array(np.where(absent, np.nan, words), dtype="str").take(self.places)

    def convert(self, mark: str) -> Any:
        """Return numbers if every cell is one and none is a label, or else text."""
        if not self.holds_numbers:
            return self.as_text(self.words, self.absent)
        fits, values = self.fits[mark], np.full(len(self.words), np.nan)
        words = pc.if_else(fits, _plain(self.text, mark), self.text)
        values[fits] = words.filter(fits).cast(pa.float64())
        self.listed |= np.isin(values, [code for code in self.codes if not isinstance(code, str)])
        absent = self.absent | self.listed
        present = words.filter(~absent)
        if not (fits | absent).all() or _are_labels(present, values[~absent]):
            return self.as_text(np.array(words, object), absent)
        if not absent.any() and _matches(present, r"[-+]?\d+").all():
            return values.astype(np.int64)[self.places]
        return np.where(absent, np.nan, values)[self.places]


def _are_labels(words: pa.Array, values: np.ndarray) -> bool:
    """Tell whether reading these cells as numbers could change or merge IDs."""
    if _matches(words, _LABEL).any():
        return True
    # Items 1.1 and 1.10 are different items.
    dotted = bool(_matches(words, r"\d+\.[1-9]\d*").all())
    return dotted and len(np.unique(values)) < len(words.unique())


def convert_cells(
    cells: dict[str, np.ndarray],
    codes: dict[str, list[Any]],
    text: list[str],
    decimal: str | None,
    sep: str | None,
    summary: DataSummary,
) -> pd.DataFrame:
    """Return the table with each column as numbers or text. ``sep`` is None for a workbook."""
    columns = [_Column(name, values, codes.get(name, [])) for name, values in cells.items()]
    free = [column for column in columns if column.name not in text]
    numeric = [column for column in free if column.holds_numbers]
    markers = {word for column in numeric for word in column.words[column.marked]}
    for column in free:
        _refuse_rounded_ids(column)
        _refuse_doubtful_markers(column, markers)
        _notice_near_twins(column, summary)
    shown = [column.marks for column in numeric if len(column.marks) == 1]
    result = {}
    for column in columns:
        if column.name in text:
            result[column.name] = column.as_text(column.words, column.absent & ~column.marked)
        else:
            mark = decimal or _decimal_mark(column, set().union(*shown), sep)
            result[column.name] = column.convert(mark)
    marked = sum(column.counts[column.marked].sum() for column in free)
    summary.note("Values set to missing", marked, f"they are written {listing(sorted(markers))}")
    listed = sum(column.counts[column.listed].sum() for column in columns)
    summary.note("Values set to missing", listed, "they are listed in missing=")
    return pd.DataFrame(result, copy=False)


def _decimal_mark(column: _Column, shown: set[str], sep: str | None) -> str:
    """Return a column's decimal mark. ``shown`` holds those that the file's columns prove."""
    if not (column.holds_numbers and column.punctuated.size):
        return "."
    commas = list(column.with_commas)
    if column.marks == {"."} or (sep in (",", None) and not commas):
        return "."
    # Between commas or in a workbook, "1,3" may as well be two ticked boxes.
    if sep not in (",", None):
        if column.marks and len(shown) == 1:
            return next(iter(shown))
        if sep != ";" and not commas and not shown:
            return "."
    raise DataError(
        f"Column {column.name!r} holds {listing(commas or column.punctuated, 3)}, which can be "
        "read in more than one way. Pass decimal=',' if the comma is the decimal mark, "
        f"decimal='.' if the point is, or text=[{column.name!r}] if these are not numbers."
    )


def _notice_near_twins(column: _Column, summary: DataSummary) -> None:
    """Point out labels such as Ortiz and ORTIZ, which stay apart since IDs can differ by case."""
    labels = pd.Series(column.words[~column.absent & ~column.numeric], dtype=object)
    if column.holds_numbers or yes_or_no(labels).notna().all():
        return
    plain = labels.map(
        lambda word: " ".join(normalize("NFKC", word).casefold().rstrip(".").split())
    )
    twins = labels[plain[plain.duplicated(keep=False)].sort_values(kind="stable").index]
    if len(twins):
        why = "they differ only in case, spacing or a full stop, and count as different"
        summary.note(f"Similar labels in {column.name}", len(twins), why)
        warn(f"Column {column.name!r} holds {listing(twins, 4)}: {why}.")


def _refuse_rounded_ids(column: _Column) -> None:
    if rounded := list(column.words[~column.absent & _matches(column.text, _ROUNDED_ID)]):
        raise DataError(
            f"Column {column.name!r} holds {listing(rounded, 3)}, which is how a spreadsheet "
            "rounds a long ID, so different IDs may have merged. Export the column again as text, "
            f"or pass text=[{column.name!r}] to read it as it is."
        )


def _refuse_doubtful_markers(column: _Column, markers: set[str]) -> None:
    """Refuse NA among labels, unless the file's numbers show that it means missing there."""
    if doubtful := sorted(set(column.words[column.marked]) - markers):
        raise DataError(
            f"Column {column.name!r} holds {listing(doubtful)} among its labels. Pass "
            f"missing={doubtful} if that means missing, or text=[{column.name!r}] if it is a label."
        )
