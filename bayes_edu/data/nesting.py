"""Labels that restart within another grouping, such as classes 1 to 3 in every school."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_edu.data.table import Table, column_list
from bayes_edu.errors import DataError

_NEARLY_ALL = 0.8
_FEWEST_ROWS_IN_A_GROUP = 3


@dataclass(frozen=True)
class Nesting:
    """The column within which each column's labels restart, kept to read new data alike.

    A model stores the plain labels of ``columns``, and ``option`` as its ``nested``.
    """

    parents: Mapping[Any, Any]

    @classmethod
    def learn(cls, table: Table, groups: Sequence[Any], nested: Any = None) -> Self:
        """Resolve ``nested`` for these columns of labels, which are listed outermost first.

        None refuses labels that may restart. True nests each column in those before it, and False
        takes every label to name one group. A dict gives a column's parent, which may be any
        column of the table, or None; pairs of groups that it does not mention are checked.
        """
        if isinstance(nested, bool | np.bool_):
            nesting = cls(_in_order(table, groups) if nested else dict.fromkeys(groups))
        else:
            nesting = cls(_declared(table, nested))
            nesting._refuse_ambiguous(table, groups)
        for column, parent in nesting.parents.items():
            if parent is not None:
                count = nesting.labels(table, column, missing=True).nunique()
                why = f"its labels restart in each {parent}"
                table.summary.note(f"Levels of {column} within {parent}", count, why)
        return cls(dict.fromkeys(groups) | dict(nesting.parents))

    @property
    def option(self) -> list[list[Any]]:
        """The resolved ``nested``, as pairs, since JSON would turn a number as key into text."""
        return [[column, parent] for column, parent in self.parents.items()]

    @property
    def columns(self) -> list[Any]:
        """Every column that ``labels`` may read."""
        named = [*self.parents, *self.parents.values()]
        return [column for column in dict.fromkeys(named) if column is not None]

    def labels(self, table: Table, column: Any, missing: bool = False) -> pd.Series:
        """Return labels that each name one group: ``"school 7 / 2"`` where they restart."""
        own, parent = table.labels(column, missing), self.parents.get(column)
        if parent is None:
            return own
        outer = self.labels(table, parent, missing=True)
        table.refuse(parent, outer.isna() & own.notna(), f"an ID wherever {column!r} has one")
        return (outer.astype("str") + " / " + own.astype("str")).rename(column)

    def _refuse_ambiguous(self, table: Table, groups: Sequence[Any]) -> None:
        for outer, inner in combinations(groups, 2):
            if inner in self.parents or {outer, inner} <= table.checked:
                continue
            if outer in self.parents and self.parents[outer] in (None, inner):
                continue
            if may_restart(*(self.labels(table, x, missing=True) for x in (outer, inner))):
                raise DataError(
                    f"The same labels of {inner!r} recur under nearly every {outer!r}, so they "
                    f"may be numbered afresh in each. If so, pass nested={{{inner!r}: {outer!r}}}, "
                    f"or nested={{{outer!r}: {inner!r}}} if it is {outer!r} that restarts. If a "
                    "label means the same group everywhere, they are crossed: pass nested=False."
                )


def may_restart(first: pd.Series, second: pd.Series) -> bool:
    """Return whether the labels of either column look numbered afresh within the other.

    Then the level with the most labels holds nearly all those of the other levels, whichever
    column is taken as the outer one, and each pair of labels has rows enough to be a group.
    """
    sizes = _cells(first, second)
    cells = sizes.index.to_frame(index=False).to_numpy().T
    levels = sum(np.unique(codes).size for codes in cells)
    # With fewer cells than levels, labels are nested but for the odd teacher in two schools.
    if len(sizes) < max(levels, 1):
        return False
    if sizes.median() < _FEWEST_ROWS_IN_A_GROUP and sizes.min() < 2:
        return False
    for outer, inner in (cells, cells[::-1]):
        widest = outer == np.bincount(outer).argmax()
        if np.isin(inner[~widest], inner[widest]).mean() < _NEARLY_ALL:
            return False
    return True


def _cells(first: pd.Series, second: pd.Series) -> pd.Series:
    """Count the rows of each pair of labels, by their codes."""
    codes = pd.DataFrame({0: pd.factorize(first, True)[0], 1: pd.factorize(second, True)[0]})
    return codes[(codes >= 0).all(axis=1)].value_counts(sort=False)


def _in_order(table: Table, groups: Sequence[Any]) -> dict[Any, Any]:
    """Nest each column in the finest earlier one, unless either already lies within the other."""
    parents: dict[Any, Any] = {}
    earlier: dict[Any, pd.Series] = {}
    for column in groups:
        own = table.labels(column, missing=True)
        crossing = {
            name: labels.nunique()
            for name, labels in earlier.items()
            if len(_cells(labels, own)) > max(labels.nunique(), own.nunique())
        }
        parents[column] = max(crossing, key=crossing.__getitem__, default=None)
        earlier[column] = Nesting(parents).labels(table, column, missing=True)
    return parents


def _declared(table: Table, nested: Any) -> dict[Any, Any]:
    """Check a dict of parents, or its pairs."""
    pairs = list(nested.items()) if isinstance(nested, Mapping) else nested
    pairs = [] if pairs is None else pairs
    if not (
        isinstance(pairs, list) and all(isinstance(x, list | tuple) and len(x) == 2 for x in pairs)
    ):
        raise DataError(
            f'nested takes True, False or a dict such as {{"class": "school"}}; got {nested!r}.'
        )
    parents = {}
    for column, parent in pairs:
        for name in [column] if parent is None else [column, parent]:
            table.column(name)
        names = column_list("nested", [column] if parent is None else [column, parent])
        parents[names[0]] = None if parent is None else names[1]
    for column in parents:
        outer = parents[column]
        for _ in parents:
            if outer == column:
                raise DataError(f"nested puts {column!r} within itself.")
            outer = parents.get(outer)
    return parents
