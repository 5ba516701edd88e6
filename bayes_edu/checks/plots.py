"""The plots of the shared checks."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.output.figures import BLUE, GREY, ORANGE, RED, SKY, Plot, new_plot, plain, styled

_MOST_PANELS = 12


@styled
def predictive_plot(table: pd.DataFrame, replicated: pd.DataFrame, families: np.ndarray) -> Plot:
    """Draw a histogram for each lone statistic, and intervals for the members of each family."""
    order = list(dict.fromkeys(families))
    plot, panels = new_plot(table, len(order), size=(3.4, 2.6))
    for axes, family in zip(panels, order, strict=True):
        rows = table[families == family]
        axes.set_title(plain(family, 45))
        if len(rows) == 1:
            axes.hist(replicated[rows.index[0]].dropna(), bins=25, color=SKY, label="simulated")
            axes.axvline(rows["observed"].iloc[0], color="black", label="observed")
            axes.set(yticks=[], xlabel=f"p = {rows['p_value'].iloc[0]:.3f}")
            axes.locator_params(axis="x", nbins=4)
            continue
        few = len(rows) <= 15
        rows = rows if few else rows.sort_values("mean")
        places = np.arange(len(rows))
        width = 4 if few else 1.5
        axes.vlines(places, rows["lower"], rows["upper"], SKY, lw=width, label="simulated, 90%")
        axes.plot(places, rows["observed"], "k.", markersize=6 if few else 2.5, label="observed")
        misfit = rows["misfit"].to_numpy()
        axes.plot(places[misfit], rows["observed"][misfit], "x", color=RED)
        if few:
            members = [plain(name[len(family) + 1 : -1], 14) for name in rows.index]
            axes.set_xticks(places, members, rotation=60 * (sum(map(len, members)) > 30))
        else:
            axes.set(xticks=[], xlabel=f"{len(rows):,} statistics, by simulated mean")
    plot.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return plot


@styled
def recovery_plot(rows: pd.DataFrame) -> Plot:
    """Draw the posterior against the truth, one panel for each variable."""
    groups = list(rows.groupby("variable"))
    plot, panels = new_plot(rows, len(groups), size=(3.2, 2.9))
    for axes, (variable, group) in zip(panels, groups, strict=True):
        shown = group.iloc[:: -(-len(group) // 300)]
        colours = [BLUE if covered else ORANGE for covered in shown["covered"]]
        if group["truth"].nunique() > 1:
            places = shown["truth"].to_numpy()
            axes.axline((places[0], places[0]), slope=1, color=GREY, linewidth=0.8)
            axes.set_xlabel("truth")
        else:
            places = np.arange(1, len(shown) + 1)
            axes.axhline(group["truth"].iloc[0], color=GREY, linewidth=0.8)
            axes.set_xlabel("simulated data set")
        axes.vlines(places, shown["lower"], shown["upper"], colours, linewidth=0.8)
        axes.scatter(places, shown["mean"], 8, colours)
        axes.set(title=plain(variable), ylabel="posterior")
    plot.suptitle("Orange intervals miss the truth", fontsize=9)
    return plot


@styled
def rank_plot(ranks: pd.DataFrame, table: pd.DataFrame) -> Plot:
    """Draw ArviZ's rank ECDF plot for the log-likelihood and the least uniform quantities."""
    import arviz as az

    distance = table[["shift_z", "spread_z"]].abs().max(axis=1)
    distance[distance.index.str.startswith("log_likelihood")] = np.inf
    shown = distance[ranks.notna().all()].nlargest(_MOST_PANELS).index
    plot, panels = new_plot(table, len(shown), size=(3.4, 2.4))
    titles = [plain(name) for name in shown]
    pits = xr.Dataset(
        {t: (("chain", "draw"), [ranks[name]]) for t, name in zip(titles, shown, strict=True)}
    )
    viz = xr.DataTree.from_dict(
        {
            "/": xr.Dataset({"figure": np.array(plot, dtype=object)}),
            "plot": xr.Dataset(
                {t: np.array(axes, dtype=object) for t, axes in zip(titles, panels, strict=True)}
            ),
        }
    )
    collection = az.PlotCollection(pits, viz, backend="matplotlib")
    az.plot_ecdf_pit(xr.DataTree.from_dict({"prior_sbc": pits}), plot_collection=collection)
    return plot


@styled
def sensitivity_plot(table: pd.DataFrame, threshold: float) -> Plot:
    """Draw the sensitivities of the quantities that the prior moves most."""
    shown = table.nlargest(30, "prior")
    plot, (axes,) = new_plot(table, size=(7, 1.4 + 0.22 * len(shown)))
    rows = np.arange(len(shown))
    axes.plot(shown["prior"], rows, "o", color=BLUE, label="to the prior")
    axes.plot(shown["likelihood"], rows, "s", color=ORANGE, label="to the likelihood")
    axes.axvline(threshold, color=GREY, linewidth=0.8)
    axes.set_yticks(rows, [plain(name) for name in shown.index])
    axes.set(xlabel="sensitivity", ylim=(len(shown) - 0.5, -0.5))
    plot.legend(loc="outside lower center", ncols=2)
    return plot
