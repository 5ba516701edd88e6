"""The plots of interaction factor analysis."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayes_edu.errors import DataError
from bayes_edu.output.figures import BLUE, DIVERGING, GREY, SKY, Plot, new_plot, plain, styled

_BINS = 25
_MOST_FACTORS = 6


def _bin_means(values: np.ndarray, key: np.ndarray) -> np.ndarray:
    # At least five people a bin, so that no cell is an individual's.
    bins = np.array_split(np.argsort(key), np.clip(len(key) // 5, 2, _BINS))
    return np.array([values[rows].mean(axis=0) for rows in bins])


@styled
def heatmaps(students: np.ndarray, teachers: np.ndarray, label: str) -> Plot:
    """Draw the product of the factors, averaged in bins along each factor in turn."""
    if not students.shape[1]:
        raise DataError("There is no factor to plot.")
    grids = {
        k + 1: pd.DataFrame(
            _bin_means(students, students[:, k]) @ _bin_means(teachers, teachers[:, k]).T
        )
        for k in range(min(students.shape[1], _MOST_FACTORS))
    }
    table = pd.concat(grids, names=["factor", "student bin"]).rename_axis(columns="teacher bin")
    plot, panels = new_plot(table, len(grids), 2 if len(grids) == 4 else 3, size=(3.3, 3.2))
    reach = np.abs(table.to_numpy()).max() or 1
    for axes, (factor, grid) in zip(panels, grids.items(), strict=True):
        image = axes.imshow(grid, DIVERGING, vmin=-reach, vmax=reach, origin="lower", aspect="auto")
        axes.set(title=f"Sorted by factor {factor}", xticks=[], yticks=[])
        axes.set(xlabel="teachers, low to high", ylabel="students, low to high")
    plot.colorbar(image, ax=panels, label=f"interaction in {plain(label, 30)}")
    return plot


@styled
def band_plot(table: pd.DataFrame, label: str, band: str) -> Plot:
    """Draw each factor's observed value against the range of simulated ones."""
    plot, (axes,) = new_plot(table, size=(5, 3.4))
    axes.vlines(table.index, table["lower"], table["upper"], SKY, linewidth=10)
    axes.plot(table.index, table["mean"], "_", color=BLUE, markersize=16, label=band)
    axes.plot(table.index, table["observed"], "ko", label="observed")
    axes.set(xlabel="factor", ylabel=label, xticks=table.index)
    axes.legend()
    return plot


@styled
def fold_plot(errors: pd.DataFrame, label: str) -> Plot:
    """Draw each model's held-out error, with a line for each fold."""
    plot, (axes,) = new_plot(errors, size=(5, 3.4))
    axes.plot(errors.columns, errors.T, color=GREY, alpha=0.4, linewidth=0.8)
    axes.plot(errors.columns, errors.mean(), "o", color=BLUE, label="mean over folds")
    axes.set(xlabel="model", ylabel=f"held-out RMSE of {plain(label, 30)}")
    axes.legend()
    return plot


@styled
def network_plot(table: pd.DataFrame, threshold: float) -> Plot:
    """Draw how separate the best split into each number of tracks is."""
    plot, (axes,) = new_plot(table, size=(5, 3.4))
    axes.plot(table["crossing_over_chance"], "o-")
    axes.axhline(threshold, color=GREY, linestyle="--", label="separate below this line")
    axes.set(
        xlabel="tracks", ylabel="scores across tracks, over chance", xticks=table.index, ylim=0
    )
    axes.legend()
    return plot


@styled
def distributions(scores: Mapping[str, np.ndarray], label: str) -> Plot:
    """Draw several sets of scores as histograms on the same bins."""
    edges = np.histogram_bin_edges(np.concatenate(list(scores.values())), 40)
    densities = {name: np.histogram(x, edges, density=True)[0] for name, x in scores.items()}
    table = pd.DataFrame(densities, pd.IntervalIndex.from_breaks(edges))
    plot, (axes,) = new_plot(table, size=(6, 3.4))
    for name, style in zip(table, ("-", "--", ":"), strict=True):
        axes.stairs(table[name], edges, label=name, linestyle=style, linewidth=1.6)
    axes.set(xlabel=plain(label), ylabel="density")
    axes.legend()
    return plot
