"""Plots of the latent block model."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayes_edu.output.figures import BLUE, COLOURS, GREY, ORANGE, SKY, Plot, new_plot, plain, styled

if TYPE_CHECKING:
    from bayes_edu.models.latent_block.fit import LatentBlockFit

_MOST_NAMED_ITEMS = 45
_MOST_DRAWN_STUDENTS = 2000
_MARKERS = "osD^v<>"


def _edges(groups: pd.Series) -> np.ndarray:
    return np.append(0, groups.value_counts().sort_index().cumsum())


def _mark_groups(axes: Axes, rows: np.ndarray, columns: np.ndarray) -> None:
    axes.hlines(rows[1:-1], 0, columns[-1], color=ORANGE, linewidth=1.2)
    axes.vlines(columns[1:-1], 0, rows[-1], color=ORANGE, linewidth=1.2)
    axes.set(xlim=(0, columns[-1]), ylim=(0, rows[-1]))
    axes.spines[:].set_visible(True)


def _draw_answers(axes: Axes, fit: "LatentBlockFit") -> None:
    design, answer, partition = fit.model.design, fit.model.observed["answer"], fit.partition()
    scores, rates = design.means(answer)
    rows = np.lexsort((scores, partition.students))
    columns = np.lexsort((-rates, partition.items))
    shown = rows[:: -(-rows.size // _MOST_DRAWN_STUDENTS)]
    sample, kept = design.of_students(np.sort(shown))
    matrix = sample.dense(answer[kept])[shown.argsort().argsort()][:, columns]
    shades = colormaps["gray"].with_extremes(bad=SKY)
    image = axes.imshow(matrix, shades, aspect="auto", origin="lower", interpolation="nearest")
    image.set(clim=(0, 1), extent=(0, columns.size, 0, rows.size))
    if columns.size <= _MOST_NAMED_ITEMS:
        names = [plain(fit.model.item_labels.get(x, x), 20) for x in design.items[columns]]
        axes.set_xticks(np.arange(columns.size) + 0.5, names, rotation=90, fontsize=6.5)
    skipped = ", blue not asked" if answer.size < rows.size * columns.size else ""
    axes.set(title=f"Answers: white right, black wrong{skipped}", xlabel="Items", ylabel="Students")


@styled
def block_plot(fit: "LatentBlockFit", answers: bool) -> Plot:
    """Draw the block probabilities to scale, beside the sorted answers if asked."""
    partition, table = fit.partition(), fit.blocks()
    plot, panels = new_plot(table, 1 + answers, size=(5.2, 4.6))
    axes, rows, columns = panels[-1], _edges(partition.students), _edges(partition.items)
    occupied = [np.unique(groups) for groups in (partition.students, partition.items)]
    means = table["mean"].unstack().loc[occupied[0], occupied[1]].to_numpy()
    mesh = axes.pcolormesh(columns, rows, means, cmap="gray", vmin=0, vmax=1)
    y, x = ((edges[1:] + edges[:-1]) / 2 for edges in (rows, columns))
    for (row, column), mean in np.ndenumerate(means):
        height, width = np.diff(rows)[row] / rows[-1], np.diff(columns)[column] / columns[-1]
        if height > 0.03 and width > 0.03:
            look: dict[str, Any] = {"color": "black" if mean > 0.5 else "white", "fontsize": 8}
            look |= {"ha": "center", "va": "center", "rotation": 90 * (width < 0.08)}
            axes.text(x[column], y[row], f"{mean:.2f}", **look)
    axes.set_xticks(x, occupied[1])
    axes.set_yticks(y, occupied[0])
    axes.set(xlabel="Item group, from easiest", ylabel="Student group, from weakest")
    axes.set_title("Blocks, to scale")
    plot.colorbar(mesh, ax=axes, label="Probability of a right answer")
    if answers:
        _draw_answers(panels[0], fit)
    for panel in panels:
        _mark_groups(panel, rows, columns)
    return plot


@styled
def profile_plot(blocks: pd.DataFrame, prob: float) -> Plot:
    """Draw one line for each student group, across the item groups."""
    plot, (axes,) = new_plot(blocks, size=(7, 3.8))
    groups, width = blocks.index.levshape
    for group in range(groups):
        rows, x = blocks.loc[group], np.arange(width) + 0.2 * (group / groups - 0.5)
        colour, marker = COLOURS[group % len(COLOURS)], _MARKERS[group % len(_MARKERS)]
        axes.vlines(x, rows["lower"], rows["upper"], color=colour)
        axes.plot(x, rows["mean"], color=colour, marker=marker, markersize=4, label=str(group))
    axes.set(xticks=range(width), ylim=(0, 1), xlabel="Item group, from easiest")
    axes.set_ylabel(f"Probability of a right answer ({prob:.0%} interval)")
    plot.legend(title="Student group", loc="outside right upper", reverse=True)
    return plot


def _size_grid(table: pd.DataFrame, shade: pd.DataFrame, text: pd.DataFrame, title: str) -> Plot:
    """Shade a grid of sizes from 0 to 1, and write in each cell that has a value."""
    size = (max(4.8, 1.2 + 0.5 * shade.shape[1]), max(2.8, 1.3 + 0.35 * len(shade)))
    plot, (axes,) = new_plot(table, size=size)
    axes.imshow(shade, cmap="Blues", vmin=0, vmax=1, aspect="auto", origin="lower")
    for (row, column), value in np.ndenumerate(shade):
        if not np.isnan(value):
            colour = "white" if value > 0.55 else "black"
            axes.text(column, row, text.iat[row, column], ha="center", va="center", color=colour)
    axes.set_xticks(range(shade.shape[1]), shade.columns)
    axes.set_yticks(range(len(shade)), shade.index)
    axes.set(xlabel="Number of item groups", ylabel="Number of student groups", title=title)
    return plot


@styled
def icl_plot(table: pd.DataFrame) -> Plot:
    """Draw each size's shortfall from the best ICL, darker where it is smaller."""
    best = table.max(axis=None)
    gap = best - table.reindex(
        index=range(table.index.min(), table.index.max() + 1),
        columns=range(table.columns.min(), table.columns.max() + 1),
    )
    text = gap.map(lambda x: "best" if x == 0 else f"\N{MINUS SIGN}{x:.{int(x < 10)}f}")
    shade = 1 - np.log1p(gap) / np.log1p(max(gap.max(axis=None), 1))
    return _size_grid(table, shade, text, f"Exact ICL, less the best ({best:,.1f})")


@styled
def size_plot(table: pd.DataFrame) -> Plot:
    """Draw the posterior probability of each pair of sizes."""
    grid = table["probability"].unstack().sort_index().sort_index(axis=1)
    text = grid.map(lambda x: "<0.01" if x < 0.005 else f"{x:.2f}")
    return _size_grid(table, grid / grid.max(axis=None), text, "Posterior probability of the sizes")


def _draw_shares(axes: Axes, table: pd.DataFrame, names: dict[str, str]) -> None:
    for (column, name), marker in zip(names.items(), _MARKERS, strict=False):
        axes.plot(table.index, table[column], marker=marker, markersize=4, label=name)
    axes.set_ylim(-0.03, 1.03)
    axes.legend()


@styled
def starts_plot(table: pd.DataFrame) -> Plot:
    """Draw how often the paper's procedure succeeds, against its number of starts."""
    plot, (axes,) = new_plot(table, size=(5.5, 3.4))
    names = {
        "best_sizes": "Chose the sizes with the best ICL",
        "best_icl": "Reached the best ICL",
        "true_sizes": "Chose the simulated sizes",
    }
    _draw_shares(axes, table, names)
    axes.set(xscale="log", xlabel="Starts at each size", ylabel="Simulated cohorts")
    axes.set_xticks(table.index, table.index)
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return plot


@styled
def robustness_plot(table: pd.DataFrame, chosen: pd.DataFrame) -> Plot:
    """Draw the sizes chosen at each sample size, and the agreement with the whole cohort."""
    plot, (left, right) = new_plot(table, 2, size=(4.8, 3.6))
    common = chosen.loc[chosen.sum(axis=1).nlargest(len(COLOURS)).index].sort_index()
    bars = {"{} x {}".format(*sizes): row for sizes, row in common.iterrows()}
    colours = list(COLOURS[: len(bars)])
    if len(common) < len(chosen):
        bars["other"], colours = 1 - common.sum(), [*colours, GREY]
    bottom = np.zeros(chosen.shape[1])
    for (name, shares), colour in zip(bars.items(), colours, strict=True):
        left.bar(chosen.columns.astype(str), shares, bottom=bottom, label=name, color=colour)
        bottom += shares.to_numpy()
    left.set(xlabel="Students in the sample", ylabel="Samples", title="Sizes chosen")
    left.yaxis.set_major_formatter(PercentFormatter(1))
    left.legend(loc="upper left", bbox_to_anchor=(1, 1), reverse=True)
    names = {"adjusted_rand": "Adjusted Rand index", "misclassified_share": "Share misclassified"}
    _draw_shares(right, table, names)
    right.set(xlabel="Students in the sample", title="Agreement with the whole cohort's groups")
    return plot


@styled
def fold_plot(by_fold: pd.DataFrame) -> Plot:
    """Draw each model's held-out log loss, with one line for each fold."""
    plot, (axes,) = new_plot(by_fold, size=(5, 3.2))
    axes.plot(by_fold.columns, by_fold.T, color=GREY, linewidth=0.6)
    axes.plot(by_fold.columns, by_fold.mean(), "o-", color=BLUE, label="Mean of the folds")
    axes.set_ylabel("Held-out log loss")
    axes.legend()
    return plot
