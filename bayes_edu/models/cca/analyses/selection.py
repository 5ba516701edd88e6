"""The items that carry the link."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_edu.inference.draws import pooled, spaced
from bayes_edu.models.cca.canonical import matrix_pairs, signs, structure
from bayes_edu.models.cca.plots import structure_plot
from bayes_edu.output.figures import Plot
from bayes_edu.output.tables import Summary, intervals

if TYPE_CHECKING:
    from bayes_edu.models.cca.fit import CCAFit

_DRAWS = 1000


@dataclass(frozen=True, repr=False)
class Selection:
    """The items that probably have weights, and the first canonical pair of those items alone.

    Attributes
    ----------
    x, y
        The selected items of each set.
    table
        Each item's ``probability`` of having a weight, and the ``mean``, ``lower`` and ``upper``
        of its standardized weight among the selected items: exactly zero for the others.
    correlation
        The ``mean``, ``sd``, ``lower`` and ``upper`` of that pair's correlation.
    fit
        The fit under the sparse prior that all of this comes from.
    """

    x: list[Any]
    y: list[Any]
    table: pd.DataFrame
    correlation: pd.Series
    fit: "CCAFit"

    def plot(self) -> Plot:
        """Draw the structure diagram of the selected items."""
        rows = self.table[self.table["selected"]] if self.x and self.y else self.table
        return structure_plot(rows, self.correlation, self.fit._item_labels())

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()  # type: ignore[operator]


def select(fit: "CCAFit", threshold: float, prob: float) -> Selection:
    """Select from a fit under the sparse prior. See ``CCAFit.select``."""
    items = fit.model.forms.items
    probability = pooled(fit.reported["included"]).mean(axis=0)
    selected = probability > threshold
    split = int(selected[: items.split].sum())
    weights, rho = np.zeros((1, len(items))), np.zeros((1, 1))
    note = "The selected items do not include both sets, so they form no canonical pair."
    if 0 < split < selected.sum():
        draws = spaced(fit.idata["posterior"].to_dataset(), _DRAWS)
        linked = pooled(draws["item_correlation"])[pooled(draws["shared_dimensions"]) > 0]
        correlation = linked[:, selected][:, :, selected]
        rho, pairs = (values[:, :1] for values in matrix_pairs(correlation, split))
        weights = np.zeros((len(pairs), len(items)))
        weights[:, selected] = (pairs * signs(structure(pairs, correlation, split), split))[:, 0]
        note = f"The first canonical correlation of the selected items is {rho.mean():.2f}."
    table = intervals(weights, prob, fit._item_index()).drop(columns="sd")
    table.insert(0, "selected", selected)
    table.insert(0, "probability", probability)
    chosen = [name for name, keep in zip(items.names, selected, strict=True) if keep]
    notes = [note, "An item without a weight may still correlate with the other set."]
    correlation = intervals(rho, prob).iloc[0]
    return Selection(chosen[:split], chosen[split:], Summary.of(table, notes), correlation, fit)
