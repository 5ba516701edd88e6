"""The plots of latent principal stratification."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_edu.models.stratification.trial import ARMS
from bayes_edu.output.figures import BLUE, GREY, ORANGE, RED, Plot, forest, new_plot, plain, styled
from bayes_edu.output.tables import intervals

_TRAIT = "trait (logits)"
_DRAWS_SHOWN = 60
_MOST_NAMED_ITEMS = 40
_ARM_STYLES = {"control": (ORANGE, "--"), "treated": (BLUE, "-")}


def _curve_table(draws: pd.DataFrame, prob: float) -> pd.DataFrame:
    return intervals(draws.to_numpy(), prob, draws.columns)


def _draw_effect(axes: Axes, draws: pd.DataFrame, prob: float, label: str) -> None:
    table, grid = _curve_table(draws, prob), draws.columns
    some = draws.to_numpy()[:: -(-len(draws) // _DRAWS_SHOWN)]
    axes.plot(grid, some.T, color=GREY, alpha=0.25, linewidth=0.5)[0].set_label("draws")
    band = f"{prob:.0%} interval"
    axes.fill_between(grid, table["lower"], table["upper"], color=BLUE, alpha=0.2, lw=0, label=band)
    axes.plot(grid, table["mean"], color=BLUE, linewidth=2, label="posterior mean")
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set(xlabel=_TRAIT, ylabel=f"effect on {plain(label, 30)}")


def _legend_below(plot: Plot, axes: Axes) -> None:
    plot.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)


@styled
def effect_plot(draws: pd.DataFrame, prob: float, label: str) -> Plot:
    """Draw the effect curve, from its draws at each value of the trait."""
    plot, (axes,) = new_plot(_curve_table(draws, prob), size=(5.5, 3.8))
    _draw_effect(axes, draws, prob, label)
    _legend_below(plot, axes)
    return plot


@styled
def share_plot(share: pd.DataFrame, trait: pd.DataFrame, prob: float, label: str) -> Plot:
    """Draw the effect along the observed share beside the effect along the trait."""
    curves = {"observed share": share, "latent trait": trait}
    tables = {name: _curve_table(draws, prob) for name, draws in curves.items()}
    plot, panels = new_plot(pd.concat(tables, names=["stratified on", "value"]), 2, size=(4, 3.6))
    panels[1].sharey(panels[0])
    for axes, draws in zip(panels, curves.values(), strict=True):
        _draw_effect(axes, draws, prob, label)
    panels[0].set_xlabel("observed share mastered")
    _legend_below(plot, panels[0])
    return plot


@styled
def placebo_plot(
    curves: Mapping[str, pd.DataFrame], truths: Mapping[str, np.ndarray], prob: float, label: str
) -> Plot:
    """Draw each placebo fit against the effect that was added."""
    tables = {name: _curve_table(curves[name], prob).assign(truth=truths[name]) for name in curves}
    plot, panels = new_plot(pd.concat(tables, names=["effect"]), len(curves), 2, (3.8, 2.9))
    for axes, (name, draws) in zip(panels, curves.items(), strict=True):
        axes.sharey(panels[0])
        _draw_effect(axes, draws, prob, label)
        axes.plot(draws.columns, truths[name], "--", color=RED, linewidth=2, label="truth")
        axes.set(title=f"Added effect: {name}", xlabel="trait, about its mean (logits)")
    _legend_below(plot, panels[0])
    return plot


@styled
def outcomes_plot(table: pd.DataFrame, label: str) -> Plot:
    """Draw both potential-outcome lines with their intervals."""
    plot, (axes,) = new_plot(table, size=(5.5, 3.6))
    for arm, (colour, style) in _ARM_STYLES.items():
        line = table.loc[arm]
        axes.fill_between(line.index, line["lower"], line["upper"], color=colour, alpha=0.2, lw=0)
        axes.plot(line["mean"], style, color=colour, linewidth=2, label=f"if {arm}")
    axes.set(xlabel=_TRAIT, ylabel=f"expected {plain(label, 30)}")
    axes.legend()
    return plot


def _histograms(table: pd.DataFrame, label: str) -> Plot:
    plot, (axes,) = new_plot(table, size=(5.5, 3.4))
    edges = [*table.index.left, table.index.right[-1]]
    for name, (colour, style) in zip(table, _ARM_STYLES.values(), strict=True):
        axes.stairs(table[name], edges, color=colour, linestyle=style, linewidth=1.6, label=name)
    axes.set(xlabel=label, ylabel="density")
    _legend_below(plot, axes)
    return plot


@styled
def traits_plot(draws: np.ndarray, arm: np.ndarray) -> Plot:
    """Draw the trait's distribution in each arm, pooled over (draw, student)."""
    edges = np.histogram_bin_edges(draws.astype(float), 40)
    densities = {
        name: np.histogram(draws[:, arm == z], edges, density=True)[0]
        for z, name in enumerate(ARMS)
    }
    return _histograms(pd.DataFrame(densities, pd.IntervalIndex.from_breaks(edges)), _TRAIT)


@styled
def prior_plot(slope: np.ndarray, weights: np.ndarray, label: str) -> Plot:
    """Draw the slope's posterior, and the same draws weighted to a tighter prior."""
    edges = np.histogram_bin_edges(slope, 30)
    densities = {
        name: np.histogram(slope, edges, weights=weight, density=True)[0]
        for name, weight in (("with prior SDs halved", weights), ("posterior", None))
    }
    table = pd.DataFrame(densities, pd.IntervalIndex.from_breaks(edges))
    return _histograms(table, f"slope of the effect ({plain(label, 30)} for one logit)")


@styled
def items_plot(table: pd.DataFrame) -> Plot:
    """Draw the difficulties in order, naming the items if there are few."""
    table = table.sort_values("mean")
    if len(table) <= _MOST_NAMED_ITEMS:
        return forest(table, "difficulty (logits)")
    plot, (axes,) = new_plot(table, size=(6.5, 3.6))
    places = np.arange(1, len(table) + 1)
    axes.vlines(places, table["lower"], table["upper"], BLUE, alpha=0.5, linewidth=1)
    axes.plot(places, table["mean"], ".", color=BLUE, markersize=4)
    axes.set(xlabel="items, from the easiest to the hardest", ylabel="difficulty (logits)")
    return plot


@styled
def work_plot(table: pd.DataFrame) -> Plot:
    """Draw the number and the difficulty of items worked against the share and the trait."""
    plot, panels = new_plot(table, 4, 2, (3.6, 2.8))
    across = {"share": "observed share mastered", "trait": _TRAIT}
    up = {"worked": "items worked", "difficulty": "mean difficulty of items worked"}
    alpha = float(np.clip(300 / len(table), 0.1, 0.7))
    for axes, (y, x) in zip(panels, ((y, x) for y in up for x in across), strict=True):
        axes.plot(table[x], table[y], ".", color=BLUE, alpha=alpha, markersize=4, rasterized=True)
        axes.set(xlabel=across[x], ylabel=up[y])
        if min(table[x].std(), table[y].std()) > 1e-9:
            axes.set_title(f"r = {table[x].corr(table[y]):.2f}")
    return plot


@styled
def held_out_plot(predictions: pd.DataFrame, label: str) -> Plot:
    """Draw held-out outcomes against their predictions, for each arm."""
    plot, panels = new_plot(predictions, 2, size=(3.6, 3.4))
    for axes, (arm, (colour, _)) in zip(panels, _ARM_STYLES.items(), strict=True):
        rows = predictions[predictions["arm"] == arm]
        axes.plot(rows["mean"], rows["observed"], ".", color=colour, alpha=0.4, markersize=4)
        axes.axline((rows["mean"].mean(),) * 2, slope=1, color=GREY, linewidth=0.8)
        axes.set(title=arm, xlabel="held-out prediction", ylabel=plain(label, 30))
    return plot
