"""The plots of a canonical correlation analysis."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.output.figures import BLUE, GREY, RED, Plot, draw_forest, new_plot, plain, styled

_MOST_POINTS = 5000


def _name(item: Any, labels: Mapping[Any, str]) -> str:
    return f"{item}: {labels[str(item)]}" if str(item) in labels else str(item)


def _estimate(row: Any, gap: str = " ") -> str:
    text = f"{row['mean']:.2f}{gap}[{row['lower']:.2f}, {row['upper']:.2f}]"
    return text.replace("-", "\N{MINUS SIGN}")


@styled
def structure_plot(
    table: pd.DataFrame, correlation: Any, labels: Mapping[Any, str], kind: str = "weights"
) -> Plot:
    """Draw each set's items with lines to its variate, and the correlation between the variates."""
    rows = int(table.groupby("set").size().max())
    plot, (axes,) = new_plot(table, size=(10, 1.3 + 0.42 * rows))
    box = {"boxstyle": "round,pad=0.3", "facecolor": "white", "edgecolor": GREY}
    largest = max(table["mean"].abs().max(), 1e-9)
    for side, way in (("x", -1), ("y", 1)):
        members = table.xs(side)
        heights = np.arange(len(members)) - (len(members) - 1) / 2
        for height, (item, row) in zip(heights, members.iterrows(), strict=True):
            axes.plot(
                way * np.array([0.68, 0.42, 0.17]),
                [height, height, 0],
                color=BLUE if row["mean"] >= 0 else RED,
                linewidth=0.6 + 2.6 * abs(row["mean"]) / largest,
                linestyle="-" if row["lower"] * row["upper"] > 0 else ":",
            )
            axes.text(way * 0.55, height - 0.1, _estimate(row), ha="center", va="bottom", size=8)
            text, align = fill(plain(_name(item, labels), 48), 26), "left" if way > 0 else "right"
            axes.text(way * 0.69, height, text, ha=align, va="center", size=8, bbox=box)
        circle = box | {"boxstyle": "circle,pad=0.4", "edgecolor": "black"}
        axes.text(way * 0.17, 0, f"{side}\nvariate", ha="center", va="center", bbox=circle)
    arrow = {"arrowstyle": "<->", "linewidth": 1.5}
    axes.annotate("", (-0.095, 0), (0.095, 0), arrowprops=arrow)
    axes.text(0, -0.2, _estimate(correlation, "\n"), ha="center", va="bottom", size=8.5)
    axes.set(xlim=(-1.05, 1.05), ylim=(rows / 2 + 0.3, -rows / 2 - 0.4))
    meaning = "Standardized weights" if kind == "weights" else "Loadings"
    axes.set_title(f"{meaning} and canonical correlation. Dotted: the interval includes zero")
    axes.set_axis_off()
    return plot


@styled
def forest_plot(table: pd.DataFrame, labels: Mapping[Any, str]) -> Plot:
    """Draw one forest for each kind of coefficient, with a line between the sets."""
    kinds = list(table.index.unique("kind"))
    plot, panels = new_plot(table, len(kinds), size=(3.3, 1 + 0.22 * len(table) / len(kinds)))
    for axes, kind in zip(panels, kinds, strict=True):
        rows = table.loc[kind]
        names = [_name(item, labels) for item in rows.index.get_level_values("item")]
        draw_forest(axes, rows.set_axis(names), reference=0)
        axes.axhline(len(rows.xs("x")) - 0.5, color=GREY, linewidth=0.5, linestyle="--")
        axes.set_xlabel("standardized weight" if kind == "weights" else kind[:-1].replace("_", "-"))
        axes.tick_params(labelleft=axes is panels[0])
    return plot


@styled
def dimensions_plot(table: pd.DataFrame) -> Plot:
    """Draw the probability of each number of dimensions beside the correlations."""
    plot, (left, right) = new_plot(table, 2, size=(3.8, 2.8))
    left.bar(table.index, table["probability"], color=BLUE)
    left.set(xticks=table.index, ylim=(0, 1), xlabel="shared dimensions", ylabel="probability")
    pairs = table.iloc[1:].dropna()
    right.vlines(pairs.index, pairs["lower"], pairs["upper"], color=BLUE)
    right.plot(pairs.index, pairs["mean"], "o", color=BLUE)
    right.set(xticks=pairs.index, ylim=(-0.03, 1), xlabel="dimension")
    right.set_ylabel("canonical correlation, if it exists")
    return plot


@styled
def score_plot(scores: pd.DataFrame) -> Plot:
    """Draw the two held-out scores of each form."""
    plot, (axes,) = new_plot(scores, size=(4.2, 4))
    shown = scores.iloc[:: -(-len(scores) // _MOST_POINTS)]
    axes.scatter(shown["x"], shown["y"], 10, BLUE, alpha=min(0.8, 10 / len(shown) ** 0.5))
    axes.set(xlabel="held-out score on the x items", ylabel="held-out score on the y items")
    return plot


@styled
def stability_plot(table: pd.DataFrame) -> Plot:
    """Draw one forest for each quantity, with a row for every two fits."""
    quantities = list(table.index.unique("quantity"))
    plot, panels = new_plot(table, len(quantities), size=(3.2, 1.2 + 0.1 * len(table)))
    for axes, quantity in zip(panels, quantities, strict=True):
        first = axes is panels[0]
        draw_forest(axes, table.loc[(slice(None), quantity), :].droplevel(1), 0 if first else 1)
        axes.set_xlabel(quantity)
        axes.tick_params(labelleft=first)
    return plot
