"""The posterior of the numbers of groups, from a run in which they vary."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import ConvergenceWarning, warn
from bayes_edu.inference.mixing import mixing_of
from bayes_edu.inference.quiet import one_blas_thread
from bayes_edu.inference.sampler import Settings
from bayes_edu.inference.tuned import sample_tuned
from bayes_edu.models.latent_block import plots
from bayes_edu.models.latent_block.sampler.binding import OCCUPIED, size_sampler
from bayes_edu.models.latent_block.sampler.search import Sizes

if TYPE_CHECKING:
    from bayes_edu.models.latent_block.model import LatentBlockModel


def _frequencies(occupied: xr.Dataset) -> pd.DataFrame:
    """Return each visited pair's frequency, with its Monte Carlo standard error."""
    draws = np.stack([occupied[name] for name in OCCUPIED], axis=-1)
    pairs = np.unique(draws.reshape(-1, 2), axis=0)
    visits = (draws == pairs[:, None, None]).all(axis=-1).astype(float)
    share, ess = visits.mean(axis=(1, 2)), mixing_of(visits)[0]
    error = np.where(share < 1, np.sqrt(share * (1 - share) / ess), 0)
    index = pd.MultiIndex.from_arrays(pairs.T, names=["student_groups", "item_groups"])
    table = pd.DataFrame({"probability": share, "mcse": error}, index)
    return table.sort_values("probability", ascending=False)


def size_probabilities(model: "LatentBlockModel", fitted: Sizes, settings: Settings) -> CheckResult:
    """Sample the sizes. See ``fit.size_probabilities``."""
    with one_blas_thread():
        run = sample_tuned(size_sampler(model._sampler(fitted)), lambda draws: draws, settings)
    table, converged = _frequencies(run.draws), run.diagnostics.converged
    (rows, columns), probability = table.index[0], table["probability"]
    verdict = (
        f"The likeliest sizes are {rows} x {columns}, with probability {probability.iloc[0]:.2f}."
    )
    if (rows, columns) != fitted:
        verdict += (
            f" The fit's {fitted[0]} x {fitted[1]} has {probability.get(fitted, 0):.2f}. ICL "
            "rewards groups that are well separated, whereas this posterior counts any group "
            "that helps to describe the answers."
        )
    if not converged:
        warn(f"The run over sizes: {run.diagnostics!r}", ConvergenceWarning)
    return CheckResult(
        "Posterior of the numbers of groups",
        f"{verdict} {run.diagnostics!r}",
        table,
        partial(plots.size_plot, table),
        details={"draws": run.draws, "diagnostics": run.diagnostics},
        unconverged=int(not converged),
    )
