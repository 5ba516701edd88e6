"""Plots of the latent block model."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayes_edu.models.latent_block.data.design import Design
from bayes_edu.output.figures import (
    BLUE,
    COLOURS,
    DIVERGING,
    GREY,
    ORANGE,
    SKY,
    Plot,
    new_plot,
    plain,
    styled,
)

_MOST_NAMED_ITEMS = 45
_MOST_DRAWN_STUDENTS = 2000
_MOST_WRITTEN = 25  # groups on a side whose blocks still have room for their numbers
_MARKERS = "osD^v<>"


def _draw_answers(
    axes: Axes, design: Design, answer: np.ndarray, groups: list[np.ndarray], names: Mapping
) -> None:
    scores, rates = design.means(answer)
    rows, columns = np.lexsort((scores, groups[0])), np.lexsort((-rates, groups[1]))
    shown = rows[:: -(-rows.size // _MOST_DRAWN_STUDENTS)]
    sample, kept = design.of_students(np.sort(shown))
    matrix = sample.dense(design.points[answer[kept]]) / design.full_marks
    matrix = matrix[shown.argsort().argsort()][:, columns]
    shades = colormaps["gray"].with_extremes(bad=SKY)
    image = axes.imshow(matrix, shades, aspect="auto", origin="lower", interpolation="nearest")
    image.set(clim=(0, 1), extent=(0, columns.size, 0, rows.size))
    if columns.size <= _MOST_NAMED_ITEMS:
        labels = [plain(names.get(item, item), 20) for item in design.items[columns]]
        axes.set_xticks(np.arange(columns.size) + 0.5, labels, rotation=90, fontsize=6.5)
    down, across = (np.bincount(group).cumsum()[:-1] for group in groups)
    axes.hlines(down, 0, columns.size, color=ORANGE, linewidth=1.2)
    axes.vlines(across, 0, rows.size, color=ORANGE, linewidth=1.2)
    axes.set(xlim=(0, columns.size), ylim=(0, rows.size))
    axes.spines[:].set_visible(True)
    skipped = ", blue not asked" if answer.size < rows.size * columns.size else ""
    axes.set(title=f"Answers: white right, black wrong{skipped}", xlabel="Items", ylabel="Students")


def _block_grid(
    table: pd.DataFrame, grid: pd.DataFrame, text: pd.DataFrame, panels: int, look: Mapping
) -> tuple[Plot, list[Axes]]:
    """Shade a cell of equal size for each block, in the last panel of a page that fits them."""
    rows, columns = np.minimum(grid.shape, _MOST_WRITTEN)
    size = (max(5.2, 2.2 + 0.45 * columns), max(2.2 + 1.2 * panels, 1.4 + 0.35 * rows))
    plot, every = new_plot(table, panels, size=size)
    axes = every[-1]
    image = axes.imshow(grid, look["cmap"], aspect="auto", origin="lower")
    image.set_clim(look["limits"])
    if max(grid.shape) <= _MOST_WRITTEN:
        light = np.asarray(image.to_rgba(grid.to_numpy()))[..., :3].mean(axis=2) > 0.5
        for row, column in np.argwhere(grid.notna()):
            colour = "black" if light[row, column] else "white"
            axes.text(
                column, row, text.iat[row, column], ha="center", va="center", color=colour, size=8
            )
    across, down = (slice(None, None, -(-n // _MOST_WRITTEN)) for n in grid.shape[::-1])
    axes.set_xticks(range(grid.shape[1])[across], grid.columns[across])
    axes.set_yticks(range(len(grid))[down], grid.index[down])
    axes.set(xlabel="Item group, from easiest", ylabel="Student group, from weakest")
    plot.colorbar(image, ax=axes, label=look["label"])
    return plot, every


def block_meaning(design: Design) -> str:
    """Say what a block's number is."""
    one_mark = np.unique(design.points).size == 2
    return "Probability of a right answer" if one_mark else "Expected share of the marks"


@styled
def block_plot(
    blocks: pd.DataFrame,
    design: Design,
    groups: list[np.ndarray],
    answer: np.ndarray | None = None,
    names: Mapping | None = None,
) -> Plot:
    """Draw the blocks of the groups that have members, beside the sorted answers if given."""
    rows, columns = (pd.Series(group).value_counts().sort_index() for group in groups)
    grid = blocks["mean"].unstack().loc[rows.index, columns.index]
    grid.index = pd.Index([f"{group} ({size:,})" for group, size in rows.items()])
    grid.columns = pd.Index([f"{group}\n({size:,})" for group, size in columns.items()])
    look = {"cmap": "gray", "limits": (0, 1), "label": block_meaning(design)}
    plot, panels = _block_grid(
        blocks, grid, grid.map("{:.2f}".format), 1 + (answer is not None), look
    )
    panels[-1].set_title("Blocks, with each group's members in brackets")
    if answer is not None:
        _draw_answers(panels[0], design, answer, groups, names or {})
    return plot


@styled
def gap_plot(gaps: pd.DataFrame) -> Plot:
    """Draw how far each group does better or worse than students with the same totals."""
    grid = gaps["gap"].unstack()
    text = (gaps["gap"].map("{:+.2f}".format) + np.where(gaps["clear"], "*", "")).unstack()
    reach = max(0.25, gaps["gap"].abs().max())
    look = {"cmap": DIVERGING, "limits": (-reach, reach), "label": "Share of the marks"}
    plot, (axes,) = _block_grid(gaps, grid, text, 1, look)
    axes.set_title("Above or below students with the same total (* clearly)")
    return plot


@styled
def profile_plot(blocks: pd.DataFrame, prob: float, meaning: str) -> Plot:
    """Draw one line for each student group, across the item groups."""
    plot, (axes,) = new_plot(blocks, size=(7, 3.8))
    groups, width = blocks.index.levshape
    for group in range(groups):
        rows, x = blocks.loc[group], np.arange(width) + 0.2 * (group / groups - 0.5)
        colour, marker = COLOURS[group % len(COLOURS)], _MARKERS[group % len(_MARKERS)]
        axes.vlines(x, rows["lower"], rows["upper"], color=colour)
        axes.plot(x, rows["mean"], color=colour, marker=marker, markersize=4, label=str(group))
    axes.set(xticks=range(width), ylim=(0, 1), xlabel="Item group, from easiest")
    axes.set_ylabel(f"{meaning} ({prob:.0%} interval)")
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
