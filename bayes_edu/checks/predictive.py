"""Posterior predictive checks."""

from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice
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
_MOST_NAMED = 10  # misfits in a verdict; of more, it names the families
_ENOUGH = 400  # replicates, for a verdict on a statistic that lies near the line
_CLEAR = 4.0  # Monte Carlo errors from the line, beyond which more replicates would change nothing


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
        draws = int(np.clip(_USUAL_WORK // cells, 100, _ENOUGH))
    draws = whole_number("draws", draws, least=20)
    free = [rv.name for rv in graph.free_RVs]
    replicate = graphs.simulator(graph, list(model.observed), free, fit.settings.seed)
    # A short check is the start of the full one, so the two cannot differ by luck.
    every = list(points(spaced(fit.raw, max(draws, _ENOUGH))))
    waiting = cycle(every[place] for place in np.random.default_rng(0).permutation(len(every)))
    real_rows: list[Statistics] = []
    fake_rows: list[Statistics] = []
    with one_blas_thread():
        fixed = model._statistics(model.observed)
        while True:
            for draw in islice(waiting, draws - len(fake_rows)):
                fake = replicate(draw)
                real_rows.append({**fixed, **model._discrepancies(model.observed, draw)})
                fake_rows.append({**model._statistics(fake), **model._discrepancies(fake, draw)})
            real = _tabulate(real_rows).dropna(axis=1, how="all")
            replicated = (
                _tabulate(fake_rows).reindex(columns=real.columns).dropna(axis=1, how="all")
            )
            real = real[replicated.columns]
            judged = _judge(replicated - real)
            if draws >= _ENOUGH or judged["settled"].all():
                return _result(real, replicated, judged)
            draws = min(2 * draws, _ENOUGH)


def _judge(excess: pd.DataFrame) -> pd.DataFrame:
    """Flag statistics far out in their replicates, and say where more could change the flag.

    A few hundred replicates cannot resolve a Bonferroni tail, so a statistic must be
    extreme in SDs, allowing for the size of its family, as well as in rank.
    """
    count = excess.count()
    p_value = ((excess > 0).sum() + (excess == 0).sum() / 2) / count
    tail = np.minimum(p_value, 1 - p_value)
    sizes = count.groupby(level=0).transform("size")
    limit = sizes.map({size: z_limit(size, _SURPRISE) for size in set(sizes)})
    beyond = excess.mean().abs() / excess.std(ddof=0) - limit
    misfit = (tail <= _SURPRISE / 2) & (beyond >= 0)
    clear = beyond.abs() > _CLEAR * np.sqrt((1 + limit**2 / 2) / count)
    too_common = tail * count > _ENOUGH * _SURPRISE / 2
    settled = too_common | (clear & (misfit | (beyond < 0)))
    return pd.DataFrame({"p_value": p_value, "misfit": misfit, "settled": settled})


def _result(real: pd.DataFrame, replicated: pd.DataFrame, judged: pd.DataFrame) -> CheckResult:
    families = np.array([family for family, _ in replicated.columns])
    names = [f"{family}[{member}]" if member else family for family, member in replicated.columns]
    table = intervals(replicated.fillna(replicated.median()).to_numpy(), index=names)
    table.insert(0, "observed", real.mean().to_numpy())
    for column in ("p_value", "misfit"):
        table[column] = judged[column].to_numpy()
    failing = list(table.index[table["misfit"]])
    if len(failing) > _MOST_NAMED:
        failing = list(dict.fromkeys(families[table["misfit"]]))
    verdict = (
        f"The model does not reproduce {listing(failing, _MOST_NAMED)}; take care with "
        "conclusions that rest on these features."
        if failing
        else f"Data simulated from the fit match the real data on all {len(table)} statistics."
    )
    replicated.columns = pd.Index(names)
    draw_plot = partial(predictive_plot, table, replicated, families)
    details = {"replicates": replicated}
    return CheckResult(
        "Posterior predictive check", verdict, table, draw_plot, not failing, details
    )
