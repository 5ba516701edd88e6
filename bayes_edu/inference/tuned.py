"""Run a tuned sampler until its reported quantities converge."""

import math
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xarray as xr

from bayes_edu.inference.chains import Chains
from bayes_edu.inference.diagnostics import MAX_RHAT, MIN_ESS, Diagnostics, mixing_table
from bayes_edu.inference.sampler import Run, Sampler, Settings
from bayes_edu.inference.step import sample_rows

_STILL_WARMING_RHAT = 1.1


def sample_tuned(
    sampler: Sampler, reported: Callable[[xr.Dataset], xr.Dataset], settings: Settings
) -> Run:
    """Sample, raising the sweeps for each stored draw until convergence or the cap.

    A longer round continues the same chains, and keeps those earlier draws that lie on its wider
    spacing, unless the chains were still far apart.
    """
    cap = settings.max_sweeps or sampler.max_sweeps
    sweeps = min(sampler.sweeps, cap)
    with ThreadPoolExecutor(min(settings.cores, settings.chains)) as pool:
        chains = Chains(sampler, settings, pool)
        rows, warm_up = np.empty((0, *chains.shape)), True
        while True:
            missing = settings.draws - len(rows)
            more = sample_rows(chains, len(rows), missing, sweeps, warm_up, settings.progressbar)
            rows, warm_up = np.concatenate([rows, more]), False
            if len(rows) < chains.stride:
                raise KeyboardInterrupt
            draws = chains.draws(rows)
            diagnostics = Diagnostics(
                mixing_table(reported(draws)),
                draws=len(rows) * settings.chains,
                sweeps_per_draw=sweeps,
                interrupted=len(more) < missing,
            )
            factor = min(_shortfall(diagnostics), cap // sweeps)
            if factor < 2:
                break
            sweeps *= factor
            settled = diagnostics.max_rhat < _STILL_WARMING_RHAT
            rows = chains.thin(rows, factor if settled else len(rows) + 1)
            if settings.progressbar:
                print(f"Continuing with {sweeps} sweeps for each draw.", file=sys.stderr)
    spacing = np.full((settings.chains, len(rows)), sweeps)
    stats = xr.Dataset(
        {"sweeps": (("chain", "draw"), spacing)}, {"chain": draws.chain, "draw": draws.draw}
    )
    return Run(draws, chains.joint(draws), stats, diagnostics, chains.running())


def _shortfall(diagnostics: Diagnostics) -> int:
    """Estimate how many times longer the run must be; 1 if a longer one would not help."""
    if diagnostics.converged or diagnostics.interrupted or diagnostics.nearly_independent:
        return 1
    if math.isnan(diagnostics.min_ess + diagnostics.max_rhat) or diagnostics.draws < 100:
        return 1
    # R-hat's excess falls as 1 / ESS, and reliably passes only near twice the least ESS.
    by_ess = min(2 * MIN_ESS, diagnostics.draws / 2) / diagnostics.min_ess
    by_rhat = (diagnostics.max_rhat - 1) / (MAX_RHAT - 1)
    return math.ceil(min(max(by_ess, by_rhat, 2), 8))
