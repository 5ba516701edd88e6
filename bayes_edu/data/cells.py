"""Turn columns of text into numbers where that loses nothing, and leave the rest as text."""

import re
from collections.abc import Iterable
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import yes_or_no
from bayes_edu.errors import DataError, listing, warn

# What programs write for a missing value. What people type ("n/a", "absent", "-") is not here.
MARKERS = frozenset({"NA", "NaN", "nan", "<NA>", "NULL", "null", "\\N", ".", "#NULL!"})
_GROUPING = " \u00a0\u202f'\u2019"
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?((\d+|[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, other in _OTHER_MARK.items()
}
_PLAIN = {
    mark: str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(other + _GROUPING))
    for mark, other in _OTHER_MARK.items()
}
# A leading zero, more digits than a float holds, or a code such as 12E3.
_LABEL = re.compile(r"0\d+|[-+]?\d{16,}(\.0*)?|\d+[eE]\d+")
_ROUNDED_ID = re.compile(r"\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)")


def missing_codes(codes: Any) -> list[Any]:
    """Return the codes of ``missing=`` as a list."""
    values = list(codes) if isinstance(codes, Iterable) and not isinstance(codes, str) else [codes]
    if not all(isinstance(value, str | Real) for value in values):
        raise DataError(f"missing takes numbers and text, such as [-99, 'absent']; got {codes!r}.")
    return values


class _Column:
    """A column as its distinct cells, so that each is examined once."""

    def __init__(self, name: str, cells: np.ndarray, codes: list[Any]) -> None:
        self.name, self.codes = name, codes
        self.places, self.words = pd.factorize(cells)
        self.counts = np.bincount(self.places)
        self.listed = self._among({str(code) for code in codes})
        self.marked = self._among(MARKERS) & ~self.listed
        self.absent = (self.words == "") | self.listed | self.marked
        self.fits = {
            mark: np.array([bool(number.fullmatch(word)) for word in self.words]) & ~self.absent
            for mark, number in _NUMBER.items()
        }
        self.numeric = self.fits["."] | self.fits[","]
        self.holds_numbers = 2 * self.counts[self.numeric].sum() >= self.counts[~self.absent].sum()
        # The cells whose value depends on the decimal mark, and the marks that suit them all.
        self.punctuated = [word for word in self.words[self.numeric] if "." in word or "," in word]
        self.marks = {mark for mark, fits in self.fits.items() if fits[self.numeric].all()}

    def _among(self, words: Iterable[str]) -> np.ndarray:
        return pd.Index(self.words, dtype=object).isin(words)

    def as_text(self, words: np.ndarray, absent: np.ndarray) -> Any:
        return pd.array(np.where(absent, np.nan, words), dtype="str").take(self.places)

    def convert(self, mark: str) -> Any:
        """Return numbers if every cell is one and none is a label, or else text."""
        if not self.holds_numbers:
            return self.as_text(self.words, self.absent)
        fits, words, values = self.fits[mark], self.words.copy(), np.full(len(self.words), np.nan)
        words[fits] = [word.translate(_PLAIN[mark]) for word in words[fits]]
        values[fits] = words[fits].astype(float)
        self.listed |= np.isin(values, [code for code in self.codes if not isinstance(code, str)])
        absent = self.absent | self.listed
        present = words[~absent]
        if not (fits | absent).all() or _are_labels(present, values[~absent]):
            return self.as_text(words, absent)
        if not absent.any() and all(word.lstrip("+-").isdigit() for word in present):
            return values.astype(np.int64)[self.places]
        return np.where(absent, np.nan, values)[self.places]


def _are_labels(words: np.ndarray, values: np.ndarray) -> bool:
    """Tell whether reading these cells as numbers could change or merge IDs."""
    if any(map(_LABEL.fullmatch, words)):
        return True
    # Items 1.1 and 1.10 are different items.
    dotted = all(re.fullmatch(r"\d+\.[1-9]\d*", word) for word in words)
    return dotted and len(np.unique(values)) < len(set(words))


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
    if not (column.holds_numbers and column.punctuated):
        return "."
    commas = [word for word in column.punctuated if "," in word]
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
    if rounded := [word for word in column.words[~column.absent] if _ROUNDED_ID.fullmatch(word)]:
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
