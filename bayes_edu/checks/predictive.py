"""Posterior predictive checks."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_edu.checks.criterion import z_limit
from bayes_edu.checks.plots import predictive_plot
from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import listing, whole_number
from bayes_edu.inference import graph as graphs
from bayes_edu.output.tables import intervals

if TYPE_CHECKING:
    from bayes_edu.fit import Fit
    from bayes_edu.model import Statistics

_SURPRISE = 0.01  # two-sided, for a statistic or for all the members of a family together
_USUAL_WORK = 200_000_000  # replicated values in all


def _flat(statistics: "Statistics") -> dict[tuple[str, str], float]:
    """Key each number by its family and member; a lone statistic has no member."""
    flat = {}
    for family, value in statistics.items():
        members = value.items() if isinstance(value, pd.Series) else [("", value)]
        flat.update({(family, str(member)): float(x) for member, x in members})
    return flat


def predictive_check(fit: "Fit", draws: int | None) -> CheckResult:
    """Set each of the model's statistics against its replicates. See ``Fit.ppc``."""
    model, graph = fit.model, fit.model.to_pymc()
    if draws is None:
        cells = sum(values.size for values in model.observed.values())
        draws = int(np.clip(_USUAL_WORK // cells, 100, 400))
    draws = whole_number("draws", draws, least=20)
    free = [rv.name for rv in graph.free_RVs]
    replicate = graphs.simulator(graph, list(model.observed), free, fit.settings.seed)
    fixed = _flat(model._statistics(model.observed))
    real_rows, fake_rows = [], []
    for draw in graphs.points(graphs.spaced(fit.raw, draws)):
        fake = replicate(draw)
        real_rows.append(fixed | _flat(model._discrepancies(model.observed, draw)))
        fake_rows.append(_flat({**model._statistics(fake), **model._discrepancies(fake, draw)}))
    real = pd.DataFrame(real_rows).dropna(axis=1, how="all")
    replicated = pd.DataFrame(fake_rows).reindex(columns=real.columns).dropna(axis=1, how="all")
    excess = replicated - real[replicated.columns]
    families = np.array([family for family, _ in replicated.columns])
    names = [f"{family}[{member}]" if member else family for family, member in replicated.columns]
    table = intervals(replicated.fillna(replicated.median()).to_numpy(), index=names)
    table.insert(0, "observed", real[replicated.columns].mean().to_numpy())
    table["p_value"] = (((excess > 0).sum() + (excess == 0).sum() / 2) / excess.count()).to_numpy()
    table["misfit"] = _misfits(excess.to_numpy(), table["p_value"].to_numpy(), families)
    failing = list(dict.fromkeys(families[table["misfit"]]))
    verdict = (
        f"The model does not reproduce {listing(failing, 10)}; take care with conclusions that "
        "rest on these features."
        if failing
        else f"Data simulated from the fit match the real data on all {len(table)} statistics."
    )
    replicated.columns = pd.Index(names)
    draw_plot = partial(predictive_plot, table, replicated, families)
    details = {"replicates": replicated}
    return CheckResult(
        "Posterior predictive check", verdict, table, draw_plot, not failing, details
    )


def _misfits(excess: np.ndarray, p_values: np.ndarray, families: np.ndarray) -> np.ndarray:
    """Flag statistics far out in their replicates, allowing for the size of their family.

    A few hundred replicates cannot resolve a Bonferroni tail, so a statistic must be
    extreme in SDs as well as in rank.
    """
    extreme = np.minimum(p_values, 1 - p_values) <= _SURPRISE / 2
    sizes = pd.Series(families).map(pd.Series(families).value_counts())
    limits = np.array([z_limit(size, _SURPRISE) for size in sizes])
    return extreme & (np.abs(np.nanmean(excess, axis=0)) >= limits * np.nanstd(excess, axis=0))
