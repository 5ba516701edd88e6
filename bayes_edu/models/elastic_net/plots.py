"""Plots of the elastic net."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter

from bayes_edu.output.figures import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    Plot,
    draw_forest,
    new_plot,
    plain,
    styled,
)

_MEASURE_NAMES = {
    "misclassification": "Misclassification error",
    "auc": "AUC",
    "deviance": "Binomial deviance",
    "mse": "Mean squared error",
    "mae": "Mean absolute error",
    "log_loss": "Log loss",
    "r_squared": "Share of variance explained",
    "accuracy": "Accuracy",
}


def _captions(table: pd.DataFrame) -> list[str]:
    """Name each row by its predictor and question, keeping the end, where the coding is."""
    captions = [
        f"{name}: {label}" if label else str(name) for name, label in table["label"].items()
    ]
    return [plain(x if len(x) <= 100 else f"{x[:50]}…{x[-49:]}", 100) for x in captions]


def _width(captions: list[str]) -> float:
    return 4.5 + 0.08 * max(map(len, captions), default=0)


@styled
def coefficient_plot(table: pd.DataFrame, label: str, ratios: bool) -> Plot:
    """Plot coefficients beside their questions; odds ratios on a log scale."""
    captions = _captions(table)
    plot, (axes,) = new_plot(table, size=(_width(captions), 1 + 0.2 * len(table)))
    draw_forest(axes, table, 1 if ratios else 0)
    axes.set_yticklabels(captions)
    axes.set_xlabel(label)
    if ratios:
        axes.set_xscale("log")
        if table["upper"].max() < 30 * table["lower"].min():
            axes.xaxis.set_major_locator(MaxNLocator(6))
            axes.xaxis.set_minor_locator(NullLocator())
            axes.xaxis.set_major_formatter(ScalarFormatter())
    return plot


@styled
def calibration_plot(bins: pd.DataFrame, rates: bool) -> Plot:
    """Plot the observed mean against the predicted one, in bins of equal size."""
    plot, (axes,) = new_plot(bins, size=(4.2, 4))
    axes.axline((bins["predicted"].mean(),) * 2, slope=1, color=GREY, linewidth=0.8)
    axes.errorbar(bins["predicted"], bins["observed"], 1.645 * bins["se"], fmt="o", color=BLUE)
    axes.set_xlabel("Predicted probability" if rates else "Predicted score")
    axes.set_ylabel(f"Observed {'rate' if rates else 'mean'} (90% interval)")
    if rates:
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return plot


@styled
def size_plot(performance: pd.DataFrame, reference: pd.Series, size: int) -> Plot:
    """Plot the held-out loss, and the next measure, against the number of predictors."""
    plot, panels = new_plot(performance, panels=2)
    loss, other = reference.index.drop(["excess", "se"])[:2]
    low, high = (performance[loss] + sign * performance["se"] for sign in (-1, 1))
    panels[0].fill_between(low.index, low, high, color=BLUE, alpha=0.2, lw=0, label="One SE")
    for axes, column in zip(panels, (loss, other), strict=True):
        axes.plot(performance.index, performance[column], ".-", color=BLUE)
        axes.axhline(reference[column], color=GREY, linestyle="--", label="All predictors")
        axes.axvline(size, color=ORANGE, label=f"Selected: {size}")
        axes.set(xlabel="Number of predictors", ylabel=f"{_MEASURE_NAMES[column]}, held out")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].legend()
    return plot


@styled
def countries_plot(table: pd.DataFrame, estimates: pd.DataFrame, label: str) -> Plot:
    """Plot each term's coefficient in every country: filled where its interval excludes zero."""
    captions = _captions(table)
    plot, (axes,) = new_plot(table, size=(_width(captions) + 1, 1.3 + 0.28 * len(table)))
    countries = estimates.groupby(level=0, sort=False)
    for place, (_, part) in enumerate(countries):
        part, few = part.droplevel(0).reindex(table.index), len(countries) <= len(COLOURS)
        rows = np.arange(len(table)) + 0.6 * ((place + 0.5) / len(countries) - 0.5)
        colour, clear = COLOURS[place] if few else BLUE, part["lower"] * part["upper"] > 0
        if few:
            axes.hlines(rows, part["lower"], part["upper"], colour, lw=1)
        faces = [colour if is_clear else "white" for is_clear in clear]
        axes.scatter(part["mean"], rows, 14, facecolors=faces, edgecolors=colour, zorder=3)
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    axes.set_yticks(np.arange(len(table)), captions)
    axes.set(ylim=(len(table) - 0.5, -0.5), xlabel=f"{label}; filled if clear of zero")
    if len(countries) <= len(COLOURS):
        plot.legend(
            axes.collections[::2],
            [plain(x, 25) for x in countries.groups],
            loc="outside right upper",
        )
    return plot


@styled
def stability_plot(table: pd.DataFrame) -> Plot:
    """Plot how often each predictor was chosen when a fold was left out."""
    captions = _captions(table)
    plot, (axes,) = new_plot(table, size=(_width(captions), 1.3 + 0.2 * len(table)))
    rows, chosen = np.arange(len(table)), table["selected"].to_numpy(bool)
    for which, colour, label in ((chosen, BLUE, "Selected"), (~chosen, ORANGE, "Not selected")):
        if which.any():
            axes.barh(rows[which], table["share_of_folds"][which], color=colour, label=label)
    axes.set_yticks(rows, captions)
    axes.set(xlim=(0, 1), ylim=(len(table) - 0.4, -0.6), xlabel="Share of folds that chose it")
    if len(table):
        plot.legend(loc="outside upper right", ncols=2)
    return plot


def _count_axis(axes: Axes, counts: pd.Series) -> None:
    marks = counts.iloc[:: max(1, len(counts) // 7)]
    top = axes.secondary_xaxis("top")
    top.set_xticks(np.log(marks.index), marks.astype(str))
    top.set_xlabel("Predictors in the model")
    axes.set_xlabel("log(lambda)")


@styled
def path_plot(path: pd.DataFrame, counts: pd.Series, chosen: float, label: str) -> Plot:
    """Plot each classical coefficient against the penalty, naming the largest."""
    plot, (axes,) = new_plot(path, size=(7.5, 4.2))
    largest = path.loc[chosen].abs().nlargest(len(COLOURS)).index
    axes.plot(np.log(path.index), path.to_numpy(), color=GREY, linewidth=0.5, alpha=0.5)
    lines = [axes.plot(np.log(path.index), path[name])[0] for name in largest]
    lines.append(axes.axvline(np.log(chosen), color="black", linestyle=":"))
    names = [*(plain(name, 25) for name in largest), "Chosen lambda"]
    plot.legend(lines, names, loc="outside right center")
    axes.set_ylabel(label)
    _count_axis(axes, counts)
    return plot


@styled
def curves_plot(curves: pd.DataFrame, counts: pd.Series, choices: pd.DataFrame) -> Plot:
    """Plot each cross-validated measure, with its best penalty and the one-standard-error one."""
    plot, panels = new_plot(curves, panels=len(choices), size=(3.6, 3))
    for axes, measure in zip(panels, choices.index, strict=True):
        curve, place = curves[measure], np.log(curves.index)
        low, high = curve["mean"] - curve["se"], curve["mean"] + curve["se"]
        axes.fill_between(place, low, high, color=BLUE, alpha=0.2, lw=0, label="One SE")
        axes.plot(place, curve["mean"], color=BLUE)
        axes.axvline(np.log(choices["best_lambda"][measure]), color=GREY, ls="--", label="Best")
        axes.axvline(np.log(choices["lambda"][measure]), color=ORANGE, label="One-SE rule")
        axes.set_ylabel(_MEASURE_NAMES[measure])
        _count_axis(axes, counts)
    plot.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return plot
