"""Read a user's columns as labels, numbers or answers, or say exactly what is wrong."""

import copy
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.labels import as_labels
from bayes_edu.data.scales import off_scale, sorted_by_spelling
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.totals import summary_rows
from bayes_edu.errors import DataError, listing, unknown

_BINARY_WORDS = dict.fromkeys(("yes", "y", "true", "t", "correct", "right", "1", "1.0"), 1.0) | (
    dict.fromkeys(("no", "n", "false", "f", "incorrect", "wrong", "0", "0.0"), 0.0)
)
_LARGEST_NUMBER = 1e50  # squares of sums of squares must stay finite


def column_list(option: str, columns: Any) -> list[Any]:
    """Return an option's column names as a list, from None, one name or several."""
    if columns is None:
        return []
    several = isinstance(columns, Iterable) and not isinstance(columns, str)
    names = [
        c.item() if isinstance(c, np.generic) else c for c in (columns if several else [columns])
    ]
    if not all(isinstance(name, str | int) for name in names):
        raise DataError(f"{option} takes column names, as text or whole numbers.")
    if repeated := pd.Index(names)[pd.Index(names).duplicated()].tolist():
        raise DataError(f"{option} names {listing(repeated)} more than once.")
    return names


def distinct_roles(**roles: Any) -> None:
    """Refuse a column that is named for two roles."""
    seen: dict[Any, str] = {}
    for role, columns in roles.items():
        for column in column_list(role, columns):
            if seen.setdefault(column, role) != role:
                raise DataError(f"Column {column!r} is named as both {seen[column]} and {role}.")


class Table:
    """A read-only view of a user's DataFrame. Columns come back indexed from 0, in row order.

    Errors name rows by the user's own index. A constructor passes its ``summary``, which also
    turns on the checks for totals and for the order of labels. New data pass the table that was
    ``fitted``, so that their values are judged beside its own.
    """

    def __init__(
        self,
        frame: Any,
        name: str,
        summary: DataSummary | None = None,
        fitted: pd.DataFrame | None = None,
    ) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise DataError(
                f"{name} must be a pandas DataFrame, not {type(frame).__name__}. "
                "Read a file with read_table."
            )
        if frame.columns.nlevels > 1:
            raise DataError(f"{name} has several header rows; give each column one name.")
        if not len(frame):
            raise DataError(f"{name} has no rows.")
        self.frame, self.name, self.fitted = frame, name, fitted
        self.checked = set(np.ravel(np.array(frame.attrs.get("checked", ()), object)))
        self._for_fit = summary is not None
        self.summary = DataSummary() if summary is None else summary
        for note in frame.attrs.get("notes", ()):  # what read_table dropped or recoded
            if isinstance(note, list | tuple) and len(note) == 3:
                self.summary.note(*note)
        if self._for_fit and not frame.attrs.get("rows_checked"):
            self._refuse_totals()

    def _refuse_totals(self) -> None:
        if places := summary_rows(self.frame, self.checked):
            raise DataError(
                f"Row {listing(self.frame.index[places])} of {self.name} holds the sums, means or "
                f"maxima of other rows: {listing(self.frame.iloc[places[0]].dropna())}. Drop it "
                "or, if it is data, set attrs['rows_checked'] = True on the DataFrame."
            )

    def __len__(self) -> int:
        return len(self.frame)

    def rows(self, keep: Any) -> "Table":
        """Return the rows where ``keep`` is true."""
        if not np.any(keep):
            raise DataError(f"{self.name} has no rows.")
        other = copy.copy(self)
        other.frame = self.frame[np.asarray(keep)]
        return other

    def trusting(self, columns: Iterable[Any]) -> "Table":
        """Return the table with these columns taken as they are, as if they were in "checked"."""
        other = copy.copy(self)
        other.checked = self.checked | set(columns)
        return other

    def in_order(self, columns: Sequence[Any], words: Sequence[str]) -> "Table":
        """Return the table with the words in these columns ordered as given, whatever the case."""
        places = {word.strip().casefold(): place for place, word in enumerate(words)}
        if len(places) < len(words):
            raise DataError(f"The scale {listing(words, 11)} names an answer more than once.")
        other = copy.copy(self)
        other.frame = self.frame.copy(deep=False)
        for column in columns:
            if (values := self.trusting([column]).values(column)).dtype != float:
                codes = values.astype("str").str.casefold().map(places)
                self.refuse(column, values.notna() & codes.isna(), f"one of {listing(words, 11)}")
                kind = pd.CategoricalDtype(words, ordered=True)
                other.frame[column] = pd.Categorical.from_codes(
                    codes.fillna(-1).astype(int), dtype=kind
                )
                other = other.trusting([column])
        return other

    def without_blank_rows(self, columns: Iterable[Any]) -> "Table":
        """Drop and count the rows in which all these columns are empty."""
        blank = np.ones(len(self), bool)
        for column in columns:
            if blank.any():
                values = self.column(column)
                blank &= (values if values.dtype.kind in "fiub" else as_labels(values)).isna()
        self.summary.note(f"Rows of {self.name} dropped", blank.sum(), "they are empty")
        return self.rows(~blank) if blank.any() else self

    def variable_labels(self, columns: Iterable[Any]) -> dict[Any, str]:
        """Return the descriptions in ``frame.attrs["labels"]`` of those columns that have one."""
        labels = self.frame.attrs.get("labels", {})
        return {column: str(labels[column]) for column in columns if labels.get(column)}

    def column(self, column: Any) -> pd.Series:
        """Return a column, or an index level of that name, as it is."""
        if not isinstance(column, Hashable):
            raise DataError(f"Expected the name of a column of {self.name}, not its values.")
        if column in self.frame.columns:
            values = self.frame[column]
        elif column is not None and column in self.frame.index.names:
            values = self.frame.index.get_level_values(column).to_series()
        else:
            raise unknown(f"column in {self.name} called", column, self.frame.columns)
        if values.ndim > 1:
            raise DataError(f"{self.name} has more than one column called {column!r}.")
        return values.reset_index(drop=True)

    def refuse(self, column: Any, bad: Any, expected: str) -> None:
        """If any row is ``bad``, raise an error that names the column, values and first rows."""
        bad = np.asarray(bad)
        if bad.any():
            values = self.column(column)[bad]
            found = listing(values.dropna().unique(), 10) or "nothing"
            raise DataError(
                f"Column {column!r} of {self.name} holds {found} in "
                f"{'rows' if bad.sum() > 1 else 'row'} {listing(self.frame.index[bad])}; "
                f"it must hold {expected}."
            )

    def labels(self, column: Any, missing: bool = False) -> pd.Series:
        """Return a column of IDs."""
        labels = as_labels(self.column(column))
        if not missing:
            self.refuse(column, labels.isna(), "an ID in every row")
        return labels

    def values(self, column: Any) -> pd.Series:
        """Return a column as floats if it holds numbers, as ordered labels, or else as text."""
        values = self.column(column)
        if values.dtype.kind in "fiub":
            return pd.Series(values.to_numpy(float, na_value=np.nan), name=column)
        if values.dtype.kind in "mMc":
            self.refuse(column, values.notna(), "plain numbers or labels")
        if values.dtype == object and not all(map(pd.api.types.is_scalar, values)):
            raise DataError(f"Column {column!r} must hold one plain value a row.")
        text = values.astype("str").str.strip().replace("", np.nan)
        codes, distinct = pd.factorize(text)
        numbers = pd.to_numeric(distinct.to_numpy(object), errors="coerce").astype(float)
        if not np.isnan(numbers).any():
            return pd.Series(np.append(numbers, np.nan)[codes], name=column)
        if isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered:
            order = values.cat.categories.astype("str").str.strip().unique()
            order = order[order != ""]
            if self._for_fit and column not in self.checked and sorted_by_spelling(list(order)):
                raise DataError(
                    f"The answers in {column!r} are in alphabetical order, which pandas and R use "
                    f"if none is given: {' < '.join(order[:11])}. State the order, with "
                    "pd.Categorical(values, [words in order], ordered=True) or, in CCA, "
                    f"scale=[words in order]. If this order is right, {_vouch(column)}."
                )
            return text.astype(pd.CategoricalDtype(order, ordered=True))
        return text

    def numbers(self, column: Any, missing: bool = False) -> pd.Series:
        """Return a column as finite floats. Ordered labels count as 1, 2, 3 and so on."""
        values = self.values(column)
        if ordered := isinstance(values.dtype, pd.CategoricalDtype):
            values = (values.cat.codes + 1.0).where(values.notna()).rename(column)
            self.summary.note(f"{column} recoded", values.count(), "ordered labels count from 1")
        elif values.dtype != float:
            bad = values.notna() & pd.to_numeric(values, errors="coerce").isna()
            self.refuse(
                column, bad, "numbers or ordered categories, with a missing value left empty"
            )
        self.refuse(column, np.abs(values.to_numpy()) > _LARGEST_NUMBER, "finite numbers")
        if not missing:
            self.refuse(column, values.isna(), "a number in every row")
        if column not in self.checked and not ordered:
            self._refuse_codes(column, values.to_numpy())
        return values

    def _refuse_codes(self, column: Any, values: np.ndarray) -> None:
        known = np.empty(0)
        if self.fitted is not None and column in self.fitted:
            known = pd.to_numeric(self.fitted[column], errors="coerce").dropna().to_numpy(float)
        least, most = known.min(initial=np.inf), known.max(initial=-np.inf)
        if known.size and not ((values < least) | (values > most)).any():
            return
        if codes := [c for c in off_scale(np.append(known, values)) if not least <= c <= most]:
            self.refuse(
                column,
                np.isin(values, codes),
                "real values, and what lies so far off the scale looks like a code for a missing "
                "one. Replace it with NaN, or pass missing= to read_table. If it is real, "
                + _vouch(column),
            )

    def binary(self, column: Any, positive: Any = None, missing: bool = False) -> pd.Series:
        """Return a column as 0.0 and 1.0. ``positive`` names the label that counts as 1."""
        values = self.values(column)
        if not missing:
            self.refuse(column, values.isna(), "a value in every row")
        if positive is not None:
            return self._named_binary(column, values, positive)
        if values.dtype == float:
            if values.nunique() != 2 or {0.0, 1.0} == set(values.dropna().unique()):
                self.refuse(column, values.notna() & ~values.isin((0, 1)), "0 or 1")
            result = values.where(values.isin((0, 1)))
        else:
            result = yes_or_no(values)
        ordered = isinstance(values.dtype, pd.CategoricalDtype) and len(values.cat.categories) == 2
        if ordered and result.count() < values.count():
            return self._named_binary(column, values, values.cat.categories[1])
        expected = "0 or 1, or yes or no; for two other labels, name the positive one"
        self.refuse(column, values.notna() & result.isna(), expected)
        return result

    def _named_binary(self, column: Any, values: pd.Series, positive: Any) -> pd.Series:
        wanted = Table(pd.DataFrame({column: [positive]}), self.name).values(column)[0]
        if values.dtype != float:
            values, wanted = values.astype("str").str.casefold(), str(positive).strip().casefold()
        counts = values.value_counts()
        self.refuse(column, values.isin(counts.index[2:]), "two different values")
        if wanted not in counts.index:
            raise unknown(f"value in {column!r} called", positive, counts.index)
        self.summary.note(f"{column} recoded", counts[wanted], f"{positive!r} counts as 1")
        return (values == wanted).astype(float).where(values.notna())


def _vouch(column: Any) -> str:
    return f"set attrs['checked'] = [{column!r}] on the DataFrame, or add it to that list"


def yes_or_no(values: pd.Series) -> pd.Series:
    """Read words such as ``Yes`` and ``FALSE`` as 1.0 and 0.0, and anything else as NaN."""
    return values.astype("str").str.casefold().map(_BINARY_WORDS).astype(float)
