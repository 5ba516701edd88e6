"""Tables of estimates, and their text and HTML."""

from collections.abc import Callable, Iterable
from functools import partial
from html import escape
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.errors import proportion
from bayes_edu.output.export import Results

PROB = 0.9
_COUNTS = ("ess", "ess_tail")


def number(value: float, column: Any = None) -> str:
    """Write a number to about the precision that a paper would."""
    if column == "r_hat":
        return f"{value:.3f}"
    return f"{value:,.0f}" if abs(value) >= 1000 or column in _COUNTS else f"{value:.4g}"


_FORMATS: dict[str, Any] = {
    "float_format": number,
    "formatters": {column: partial(number, column=column) for column in (*_COUNTS, "r_hat")},
}


def html_text(text: str) -> str:
    """Return a paragraph that neither a browser nor a notebook's MathJax interprets."""
    return f'<p class="tex2jax_ignore mathjax_ignore">{escape(text)}</p>'


def html_table(table: pd.DataFrame, max_rows: int | None = 60) -> str:
    """Return a table with every label escaped."""
    classes = "tex2jax_ignore mathjax_ignore"
    return table.to_html(border=0, max_rows=max_rows, classes=classes, **_FORMATS)


def intervals(draws: np.ndarray, prob: float = PROB, index: Any = None) -> pd.DataFrame:
    """Summarize (draw, quantity) as ``mean``, ``sd`` and an equal-tailed ``lower``, ``upper``."""
    tail = (1 - proportion("prob", prob)) / 2
    # Sorting contiguous rows is several times faster than np.quantile down columns.
    ordered = np.array(np.transpose(draws), dtype=float, order="C")
    ordered.sort(axis=1)
    columns = {"mean": ordered.mean(axis=1), "sd": ordered.std(axis=1)}
    for name, level in (("lower", tail), ("upper", 1 - tail)):
        place = level * (ordered.shape[1] - 1)
        below, above = ordered[:, int(place)], ordered[:, int(np.ceil(place))]
        columns[name] = below + (place % 1) * (above - below)
    return pd.DataFrame(columns, index=index)


class Summary(Results):
    """A DataFrame that prints sentences around itself. They are also in ``attrs["notes"]``."""

    @classmethod
    def of(cls, table: pd.DataFrame, notes: Iterable[str], headline: str = "") -> "Summary":
        """Attach notes to a table. The one that is the ``headline`` prints above it."""
        summary = cls(table)
        summary.attrs["notes"] = list(notes)
        if headline:
            summary.attrs["headline"] = headline
        return summary

    def __repr__(self) -> str:
        table = self.to_string(max_rows=60, max_colwidth=50, **_FORMATS)
        return "\n".join(self._around(table, partial(fill, width=100)))

    def _repr_html_(self) -> str:
        return "".join(self._around(html_table(self), html_text))

    def _around(self, table: str, write: Callable[[str], str]) -> list[str]:
        headline, notes = self.attrs.get("headline"), self.attrs.get("notes", [])
        above = [write(note) for note in notes if note == headline]
        return [*above, table, *(write(note) for note in notes if note != headline)]
