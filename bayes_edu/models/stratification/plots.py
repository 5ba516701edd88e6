"""The plots of latent principal stratification."""

from collections.abc import Iterator, Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayes_edu.output.figures import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    RED,
    Plot,
    forest,
    new_plot,
    plain,
    styled,
)
from bayes_edu.output.tables import intervals

_TRAIT = "trait (logits)"
_DRAWS_SHOWN = 60
_MOST_NAMED_ITEMS = 40

type ByArm[T] = Mapping[str, T]


def _styles() -> Iterator[tuple[str, str]]:
    """Yield the colour and line of the control arm, then those of the others."""
    yield ORANGE, "--"
    for style in cycle(("-", "-.", ":")):
        yield from ((colour, style) for colour in COLOURS if colour != ORANGE)


def _joined(tables: ByArm[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["panel"]) if len(tables) > 1 else next(iter(tables.values()))


def _panels(tables: ByArm[pd.DataFrame], columns: int = 2) -> tuple[Plot, list[Axes]]:
    """Start a figure with a panel for each table, titled if there are several."""
    size = (4.2, 3.4) if len(tables) > 1 else (5.5, 3.7)
    plot, panels = new_plot(_joined(tables), len(tables), columns, size)
    for axes, title in zip(panels, tables if len(tables) > 1 else (), strict=False):
        axes.set_title(plain(title))
    return plot, panels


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
def effect_plot(curves: ByArm[tuple[pd.DataFrame, str]], prob: float) -> Plot:
    """Draw effect curves, each from its draws at each value of the trait and its scale's label."""
    plot, panels = _panels({name: _curve_table(x, prob) for name, (x, _) in curves.items()})
    for axes, (draws, label) in zip(panels, curves.values(), strict=True):
        _draw_effect(axes, draws, prob, label)
    _legend_below(plot, panels[0])
    return plot


@styled
def share_plot(
    shares: ByArm[pd.DataFrame], traits: ByArm[pd.DataFrame], prob: float, label: str
) -> Plot:
    """Draw the effect along the observed share beside the effect along the trait."""
    curves = {
        f"{arm}: " * (len(shares) > 1) + name: (source[arm], label)
        for arm in shares
        for name, source in (("observed share", shares), ("latent trait", traits))
    }
    plot = effect_plot(curves, prob)
    plot.table = plot.table.rename_axis(["stratified on", "value"])
    for axes in plot.axes[1:]:
        axes.sharey(plot.axes[0])
    for axes in plot.axes[::2]:
        axes.set_xlabel("observed share mastered")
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
def outcomes_plot(tables: ByArm[pd.DataFrame], label: str) -> Plot:
    """Draw both potential-outcome lines along each trait, in the outcome's units."""
    plot, panels = _panels(tables)
    for axes, table in zip(panels, tables.values(), strict=True):
        prefix = "outcome_" if "outcome_mean" in table else ""
        for arm, (colour, style) in zip(table.index.unique("arm"), _styles(), strict=False):
            mean, lower, upper = (table.loc[arm][prefix + x] for x in ("mean", "lower", "upper"))
            axes.fill_between(mean.index, lower, upper, color=colour, alpha=0.2, lw=0)
            axes.plot(mean, style, color=colour, linewidth=2, label=f"if {plain(arm, 30)}")
        axes.set(xlabel=_TRAIT, ylabel=f"expected {plain(label, 30)}")
        axes.legend()
    return plot


def _histograms(tables: ByArm[pd.DataFrame], label: str) -> Plot:
    plot, panels = _panels(tables)
    for axes, table in zip(panels, tables.values(), strict=True):
        edges = [*table.index.left, table.index.right[-1]]
        for name, (colour, style) in zip(table, _styles(), strict=False):
            axes.stairs(table[name], edges, color=colour, ls=style, lw=1.6, label=plain(name, 30))
        axes.set(xlabel=label, ylabel="density")
    _legend_below(plot, panels[0])
    return plot


@styled
def traits_plot(traits: ByArm[np.ndarray], arm: np.ndarray, names: tuple[str, ...]) -> Plot:
    """Draw each trait's distribution in each arm, pooled over (draw, student)."""
    tables = {}
    for title, draws in traits.items():
        edges = np.histogram_bin_edges(draws.astype(float), 40)
        densities = {
            name: np.histogram(draws[:, arm == z], edges, density=True)[0]
            for z, name in enumerate(names)
        }
        tables[f"trait under {title}"] = pd.DataFrame(
            densities, pd.IntervalIndex.from_breaks(edges)
        )
    return _histograms(tables, _TRAIT)


@styled
def prior_plot(slopes: ByArm[tuple[np.ndarray, np.ndarray]], label: str) -> Plot:
    """Draw each slope's posterior, and the same draws weighted to a tighter prior."""
    tables = {}
    for arm, (slope, weights) in slopes.items():
        edges = np.histogram_bin_edges(slope, 30)
        densities = {
            name: np.histogram(slope, edges, weights=weight, density=True)[0]
            for name, weight in (("with prior SDs halved", weights), ("posterior", None))
        }
        tables[arm] = pd.DataFrame(densities, pd.IntervalIndex.from_breaks(edges))
    return _histograms(tables, f"slope of the effect ({plain(label, 30)} for one logit)")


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
    arms = predictions.groupby("arm")
    plot, panels = new_plot(predictions, len(arms), size=(3.6, 3.4))
    for axes, (arm, rows), (colour, _) in zip(panels, arms, _styles(), strict=False):
        axes.plot(rows["mean"], rows["observed"], ".", color=colour, alpha=0.4, markersize=4)
        axes.axline((rows["mean"].mean(),) * 2, slope=1, color=GREY, linewidth=0.8)
        axes.set(title=plain(arm), xlabel="held-out prediction", ylabel=plain(label, 30))
    return plot
