"""Turn columns of text into numbers where that loses nothing, and leave the rest as text."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import yes_or_no
from bayes_edu.errors import DataError, listing, warn

# What programs write for a missing value. What people type ("n/a", "absent", "-") is not here.
MARKERS = ("NA", "NaN", "nan", "<NA>", "NULL", "null", "\\N", ".", "#NULL!")
_SPACES = " \t\r\n\u00a0\u202f\u3000\u200b\ufeff\x1a"
_GROUPING = " \u00a0\u202f'\u2019"
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: rf"[-+\x{{2212}}]?((\d+|[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+)([{mark}]\d*)?"
    rf"|[{mark}]\d+)([eE][-+]?\d+)?"
    for mark, other in _OTHER_MARK.items()
}
_ANY_NUMBER = "|".join(_NUMBER.values())
_PLAIN = r"-?\d+(\.\d+)?([eE][-+]?\d+)?"
# A leading zero, more digits than a float holds, or a code such as 12E3.
_LABEL = r"0\d+|[-+]?\d{16,}(\.0*)?|\d+[eE]\d+"
_ROUNDED_ID = r"\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)"
_SAMPLE, _MOST_TYPED_LABELS = 2000, 10_000


def tidy(cells: Any) -> Any:
    """Trim cells, and write each accented letter in one way."""
    # The lowest signed byte shows at little cost that most columns need neither.
    texts = (chunk.buffers()[2] or b"" for chunk in getattr(cells, "chunks", [cells]))
    least = min((np.frombuffer(text, np.int8).min(initial=127) for text in texts), default=127)
    cells = pc.utf8_normalize(cells, "NFC") if least < 0 else cells
    return pc.utf8_trim(cells, _SPACES) if least <= ord(" ") else cells


def _matches(words: pa.Array, pattern: str) -> np.ndarray:
    """Flag the words that match as a whole. Arrow's digits are the ASCII ones."""
    return np.asarray(pc.match_substring_regex(words, f"^({pattern})$"))


def _all_match(words: pa.Array, pattern: str) -> bool:
    return bool(_matches(words[:100], pattern).all() and _matches(words[100:], pattern).all())


def _where(words: pa.Array, flags: np.ndarray) -> pa.Array:
    return words if flags.all() else words.filter(flags) if flags.any() else words[:0]


class _Column:
    """A column as words. Where its cells repeat, ``places`` says which word each one is."""

    def __init__(self, name: str, cells: pa.ChunkedArray, codes: list[Any]) -> None:
        self.name, self.codes = name, codes
        special = pa.array([*map(str, codes), "", *MARKERS])
        self.places: np.ndarray | slice = slice(None)
        words = cells
        sample = pa.chunked_array(cells[:_SAMPLE].chunks + cells[_SAMPLE:][-_SAMPLE:].chunks)
        if len(sample.unique()) <= 0.8 * len(sample):
            encoded = cells.dictionary_encode().combine_chunks()
            words, self.places = encoded.dictionary, np.asarray(encoded.indices).astype(np.intp)
        self.words, sample = tidy(words), tidy(sample)
        filled = sample.filter(pc.invert(pc.is_in(sample, special)))
        self.holds_numbers = 2 * _matches(filled, _ANY_NUMBER).sum() >= len(filled)
        self.absent, self.listed, self.marked = np.zeros((3, len(words)), bool)
        self.present = self.words
        # Most columns of measurements are full, and Arrow reads them in one step.
        self.plain = _as_floats(self.words, sample) if not codes else None
        if self.plain is None:
            self.absent |= np.asarray(pc.is_in(self.words, special))
            kind = np.asarray(pc.index_in(_where(self.words, self.absent), special)) - len(codes)
            self.listed[self.absent], self.marked[self.absent] = kind < 0, kind > 0
            self.present = _where(self.words, ~self.absent)
            self.plain = _as_floats(self.present, filled)
        self.numbers = self.present if self.holds_numbers else self.present[:0]
        if self.plain is None:
            self.numbers = _where(self.numbers, _matches(self.numbers, _ANY_NUMBER))
        # The decimal marks that suit all its numbers.
        digits_only = pc.all(pc.ascii_is_decimal(self.numbers), min_count=0).as_py()
        self.marks = {
            mark
            for mark, pattern in _NUMBER.items()
            if digits_only
            or (mark == "." and self.plain is not None)
            or _all_match(self.numbers, pattern)
        }

    def count(self, flags: np.ndarray) -> int:
        """Count the cells that hold the flagged words."""
        return int(flags[self.places].sum()) if flags.any() else 0

    def as_text(self, words: pa.Array, absent: np.ndarray) -> Any:
        words = pc.if_else(absent, None, words) if absent.any() else words
        return pd.array(words if isinstance(self.places, slice) else words.take(self.places), "str")

    def convert(self, mark: str) -> Any:
        """Return numbers if every cell is one and none is a label, or else text."""
        self._refuse_rounded_ids()
        if not self.holds_numbers:
            return self.as_text(self.words, self.absent)
        words, values = self.words, np.full(len(self.words), np.nan)
        if self.plain is not None and mark == ".":
            values[~self.absent] = self.plain
        else:
            fits = _matches(words, _NUMBER[mark]) & ~self.absent
            plain = pc.replace_substring_regex(words, f"[{_OTHER_MARK[mark]}{_GROUPING}]", "")
            plain = pc.replace_substring(pc.replace_substring(plain, mark, "."), "\u2212", "-")
            values[fits], words = plain.filter(fits).cast("double"), pc.if_else(fits, plain, words)
        self.listed |= np.isin(values, [code for code in self.codes if not isinstance(code, str)])
        absent, whole = self.absent | self.listed, values == np.floor(values)
        if (np.isnan(values) & ~absent).any() or _matches(_where(words, whole), _LABEL).any():
            return self.as_text(words, absent)
        present = _where(words, ~absent)
        if _all_match(present, r"\d+\.[1-9]\d*"):  # items 1.1 and 1.10 are different items
            if len(pd.unique(values[~absent])) < len(present.unique()):
                return self.as_text(words, absent)
        elif not absent.any() and whole.all() and _all_match(present, r"[-+]?\d+"):
            return values.astype(np.int64)[self.places]
        values[absent] = np.nan
        return values[self.places]

    def _refuse_rounded_ids(self) -> None:
        if self.plain is not None and not (self.plain >= 1e11).any():
            return
        words = self.present if self.holds_numbers else self.present[:_MOST_TYPED_LABELS]
        if rounded := words.filter(_matches(words, _ROUNDED_ID)).unique().to_pylist():
            raise DataError(
                f"Column {self.name!r} holds {listing(rounded, 3)}, which is how a spreadsheet "
                "rounds a long ID, so different IDs may have merged. Export the column again as "
                f"text, or pass text=[{self.name!r}] to read it as it is."
            )


def _as_floats(words: pa.Array, sample: pa.Array) -> np.ndarray | None:
    """Return the words as numbers, if all are finite and written as programs write them."""
    with suppress(pa.ArrowInvalid):
        if _all_match(sample, _PLAIN) and np.isfinite(values := np.asarray(words.cast("f8"))).all():
            return values
    return None


def convert_cells(
    cells: dict[str, pa.ChunkedArray],
    codes: dict[str, list[Any]],
    text: list[str],
    decimal: str | None,
    sep: str | None,
    summary: DataSummary,
) -> pd.DataFrame:
    """Return the table with each column as numbers or text. ``sep`` is None for a workbook."""

    def convert(column: _Column) -> Any:
        if column.name in text:
            return column.as_text(column.words, column.absent & ~column.marked)
        # NA among labels is in doubt, unless the file's numbers show that it means missing.
        if doubtful := sorted(_markers([column]) - markers):
            raise DataError(
                f"Column {column.name!r} holds {listing(doubtful)} among its labels. Pass missing="
                f"{doubtful} if that means missing, or text=[{column.name!r}] if it is a label."
            )
        return column.convert(decimal or _decimal_mark(column, shown, sep))

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        columns = list(pool.map(lambda n: _Column(n, cells[n], codes.get(n, [])), cells))
        free = [column for column in columns if column.name not in text]
        markers = _markers([column for column in free if column.holds_numbers])
        shown = {mark for column in free if len(column.marks) == 1 for mark in column.marks}
        frame = pd.DataFrame(dict(zip(cells, pool.map(convert, columns), strict=True)), copy=False)
    for column in free:
        _notice_near_twins(column, summary)
    marked = sum(column.count(column.marked) for column in free)
    summary.note("Values set to missing", marked, f"they are written {listing(sorted(markers))}")
    listed = sum(column.count(column.listed) for column in columns)
    summary.note("Values set to missing", listed, "they are listed in missing=")
    return frame


def _markers(columns: list[_Column]) -> set[str]:
    return {word for c in columns for word in _where(c.words, c.marked).unique().to_pylist()}


def _decimal_mark(column: _Column, shown: set[str], sep: str | None) -> str:
    """Return a column's decimal mark. ``shown`` holds those that the file's columns prove."""
    if column.marks == {"."} or (column.plain is not None and sep in (",", None)):
        return "."
    commas, points = (column.numbers.filter(pc.match_substring(column.numbers, m)) for m in ",.")
    if not len(commas) and (not len(points) or sep in (",", None)):
        return "."
    # Between commas or in a workbook, "1,3" may as well be two ticked boxes.
    if sep not in (",", None):
        if column.marks and len(shown) == 1:
            return next(iter(shown))
        if sep != ";" and not len(commas) and not shown:
            return "."
    raise DataError(
        f"Column {column.name!r} holds {listing((commas or points).unique().to_pylist(), 3)}, "
        "which can be read in more than one way. Pass decimal=',' if the comma is the decimal "
        f"mark, decimal='.' if the point is, or text=[{column.name!r}] if these are not numbers."
    )


def _notice_near_twins(column: _Column, summary: DataSummary) -> None:
    """Point out labels such as Ortiz and ORTIZ, which stay apart since IDs can differ by case."""
    if column.holds_numbers:
        return
    labels = pd.Series(words := column.present[:_MOST_TYPED_LABELS].unique(), dtype="str")
    plain = pd.Series(pc.utf8_lower(pc.utf8_normalize(words, "NFKC")), dtype="str")
    plain = plain.str.replace(r"\s+|\.+$", "", regex=True)
    twins = labels[plain[plain.duplicated(keep=False)].sort_values(kind="stable").index]
    if len(twins) and yes_or_no(labels).hasnans:
        why = "they differ only in case, spacing or a full stop, and count as different"
        summary.note(f"Similar labels in {column.name}", len(twins), why)
        warn(f"Column {column.name!r} holds {listing(twins, 4)}: {why}.")
