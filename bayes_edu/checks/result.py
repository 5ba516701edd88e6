"""The one kind of result that every check and study returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from textwrap import fill
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayes_edu.output.export import exportable
from bayes_edu.output.tables import Summary, html_table, html_text

if TYPE_CHECKING:
    from bayes_edu.output.figures import Plot


@dataclass(frozen=True, repr=False, eq=False)
class CheckResult:
    """A verdict in plain words, a table and a plot.

    Attributes
    ----------
    title, verdict
        What was checked, and what it showed.
    table
        The numbers behind the verdict.
    passed
        False if the check found a problem; None for a study that only describes.
    details
        Further tables by name, such as one row for each replicate.
    failed, unconverged
        How many refits raised an error, and how many missed the convergence thresholds.
    """

    title: str
    verdict: str
    table: pd.DataFrame
    draw: Callable[[], "Plot"]
    passed: bool | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    failed: int = 0
    unconverged: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "table", exportable(self.table))
        object.__setattr__(self, "details", {k: exportable(v) for k, v in self.details.items()})

    def plot(self) -> "Plot":
        """Return the figure; its numbers are in its ``table``."""
        return self.draw()

    def __repr__(self) -> str:
        return f"{fill(f'{self.title}. {self.verdict}', 100)}\n{Summary.of(self.table, [])!r}"

    def _repr_html_(self) -> str:
        return html_text(f"{self.title}. {self.verdict}") + html_table(self.table)
