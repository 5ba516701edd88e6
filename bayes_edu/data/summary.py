"""The record of what came into a model, and what was dropped or recoded and why."""

from collections.abc import Iterable, Sequence

import pandas as pd

from bayes_edu.errors import warn
from bayes_edu.output.tables import html_table


class DataSummary:
    """Rows of what, how many and why. They reach reports, so they never name an individual."""

    def __init__(self, rows: Iterable[Sequence] = ()) -> None:
        self.rows: list[tuple[str, int, str]] = [(what, count, why) for what, count, why in rows]

    def count(self, what: str, count: int) -> None:
        """Record something that came in."""
        self.rows.append((what, int(count), ""))

    def note(self, what: str, count: int, why: str) -> None:
        """Record something that was dropped, recoded or noticed, unless there was none."""
        if count and (row := (what, int(count), why)) not in self.rows:
            self.rows.append(row)

    def caution(self, what: str, count: int, why: str) -> None:
        """Record it as ``note`` does, and warn too."""
        if count:
            self.note(what, count, why)
            warn(f"{what} ({count:,}): {why}.")

    @property
    def table(self) -> pd.DataFrame:
        """The counts first, then the notes."""
        rows = sorted(self.rows, key=lambda row: bool(row[2]))
        return pd.DataFrame(rows, columns=["what", "count", "why"]).set_index("what")

    def __repr__(self) -> str:
        return "\n".join(
            f"{what}: {count:,}" + (f" ({why})" if why else "")
            for what, count, why in self.table.itertuples()
        )

    def _repr_html_(self) -> str:
        return html_table(self.table, max_rows=None)
