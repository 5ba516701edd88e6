"""Posterior predictive checks."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_edu.checks.criterion import z_limit
from bayes_edu.checks.plots import predictive_plot
from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import listing, whole_number
from bayes_edu.inference import graph as graphs
from bayes_edu.inference.draws import points, spaced
from bayes_edu.inference.quiet import one_blas_thread
from bayes_edu.output.tables import intervals

if TYPE_CHECKING:
    from bayes_edu.fit import Fit
    from bayes_edu.model import Statistics

_SURPRISE = 0.01  # two-sided, for a statistic or for all the members of a family together
_USUAL_WORK = 200_000_000  # replicated values in all


def _tabulate(rows: Sequence["Statistics"]) -> pd.DataFrame:
    """Give each number a column, under its family and member; a lone statistic has no member."""
    families = {}
    for family, first in rows[0].items():
        values: list[Any] = [row[family] for row in rows]
        if not isinstance(first, pd.Series):
            table = pd.DataFrame({"": values})
        elif all(value.index.equals(first.index) for value in values):
            table = pd.DataFrame(np.array([x.to_numpy() for x in values]), columns=first.index)
        else:
            table = pd.DataFrame(values).reset_index(drop=True)
        families[family] = table.rename(columns=str)
    return pd.concat(families, axis=1).astype(float)


def predictive_check(fit: "Fit", draws: int | None) -> CheckResult:
    """Set each of the model's statistics against its replicates. See ``Fit.ppc``."""
    model, graph = fit.model, fit.model.to_pymc()
    if draws is None:
        cells = sum(values.size for values in model.observed.values())
        draws = int(np.clip(_USUAL_WORK // cells, 100, 400))
    draws = whole_number("draws", draws, least=20)
    free = [rv.name for rv in graph.free_RVs]
    replicate = graphs.simulator(graph, list(model.observed), free, fit.settings.seed)
    real_rows, fake_rows = [], []
    with one_blas_thread():
        fixed = model._statistics(model.observed)
        for draw in points(spaced(fit.raw, draws)):
            fake = replicate(draw)
            real_rows.append({**fixed, **model._discrepancies(model.observed, draw)})
            fake_rows.append({**model._statistics(fake), **model._discrepancies(fake, draw)})
    real, replicated = _tabulate(real_rows), _tabulate(fake_rows)
    real = real.dropna(axis=1, how="all")
    replicated = replicated.reindex(columns=real.columns).dropna(axis=1, how="all")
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
    _, family, sizes = np.unique(families, return_inverse=True, return_counts=True)
    limits = np.array([z_limit(size, _SURPRISE) for size in sizes])[family]
    return extreme & (np.abs(np.nanmean(excess, axis=0)) >= limits * np.nanstd(excess, axis=0))
