"""Run a tuned sampler until its reported quantities converge."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_edu.inference.chains import Chains
from bayes_edu.inference.diagnostics import MAX_RHAT, MIN_ESS, Diagnostics, mixing_table
from bayes_edu.inference.progress import FitProgress, fit_progress
from bayes_edu.inference.sampler import Run, Sampler, Settings

_STILL_WARMING_RHAT = 1.1
_TUNING_STEPS = 50
_BLOCK_SECONDS = 0.2  # the longest wait for progress, or for Ctrl-C to act


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with the draws finished before it. Only a user's own call of ``fit`` keeps them."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run


def sample_tuned(
    sampler: Sampler, reported: Callable[[xr.Dataset], xr.Dataset], settings: Settings
) -> Run:
    """Sample, raising the sweeps for each stored draw until convergence, or the cap is in the way.

    A longer round continues the same chains, and keeps those earlier draws that lie on its wider
    spacing, unless the chains were still far apart.
    """
    cap = settings.max_sweeps or sampler.max_sweeps
    sweeps, tuning_sweeps = min(sampler.sweeps, cap), math.ceil(sampler.warmup / _TUNING_STEPS)
    blocks: list[np.ndarray] = []

    def judge() -> tuple[xr.Dataset, Diagnostics]:
        draws = chains.draws(np.concatenate(blocks))
        count, alone = draws.sizes["draw"] * settings.chains, settings.chains == 1
        table = mixing_table(reported(draws), settings.cores)
        return draws, Diagnostics(table, count, sweeps, one_chain=alone)

    pool = ThreadPoolExecutor(min(settings.cores, settings.chains))
    with fit_progress(settings.progressbar) as progress, pool:
        progress.plan(_TUNING_STEPS * tuning_sweeps + settings.draws * sweeps, "Sampling")
        chains = Chains(sampler, settings, pool)
        for _ in _advance(chains, range(_TUNING_STEPS), tuning_sweeps, True, progress):
            pass
        while True:
            try:
                wanted = range(sum(map(len, blocks)), settings.draws)
                for block in _advance(chains, wanted, sweeps, False, progress):
                    blocks.append(block)  # one at a time, so that Ctrl-C keeps them
                draws, diagnostics = judge()
            except KeyboardInterrupt:
                if sum(map(len, blocks)) < chains.stride:
                    raise
                draws, diagnostics = judge()
                diagnostics = replace(diagnostics, interrupted=True)
            factor = min(_shortfall(diagnostics), cap // sweeps)
            if factor < 2:
                break
            settled = diagnostics.max_rhat < _STILL_WARMING_RHAT
            if (settled or sweeps > sampler.sweeps) and _out_of_reach(diagnostics, cap):
                note = f"Sampling stopped early, since {cap} sweeps a draw would not be enough."
                diagnostics = replace(diagnostics, notes=(note,))
                break
            sweeps *= factor
            blocks = [
                chains.thin(np.concatenate(blocks), factor if settled else settings.draws + 1)
            ]
            progress.extend((settings.draws - len(blocks[0])) * sweeps, sweeps)
    spacing = np.full((settings.chains, draws.sizes["draw"]), sweeps)
    stats = xr.Dataset(
        {"sweeps": (("chain", "draw"), spacing)}, {"chain": draws.chain, "draw": draws.draw}
    )
    run = Run(draws, chains.joint(draws), stats, diagnostics, chains.running())
    if diagnostics.interrupted:
        raise Interrupted(run)
    return run


def _advance(
    chains: Chains, draws: range, sweeps: int, tuning: bool, progress: FitProgress
) -> Iterator[np.ndarray]:
    """Yield these draws in blocks, so that the chains' threads meet only a few times a second."""
    first, count = draws.start, 1
    while count := min(count, draws.stop - first):
        started = time.perf_counter()
        yield chains.advance(first, count, sweeps, tuning)
        progress.advance(count * sweeps)
        first += count
        count = math.ceil(_BLOCK_SECONDS * count / (time.perf_counter() - started))


def _out_of_reach(diagnostics: Diagnostics, cap: int) -> bool:
    """Say whether a run at the cap would have under half the ESS that it needs.

    That margin is wider than the error of an ESS, whose estimates from short runs err upwards.
    """
    at_cap = diagnostics.min_ess * cap / diagnostics.sweeps_per_draw
    return at_cap < min(MIN_ESS, diagnostics.draws / 10) / 2


def _shortfall(diagnostics: Diagnostics) -> int:
    """Estimate how many times longer the run must be; 1 if a longer one would not help."""
    if not diagnostics.unreliable or diagnostics.interrupted or diagnostics.nearly_independent:
        return 1
    if math.isnan(diagnostics.least_ess + diagnostics.max_rhat) or diagnostics.draws < 100:
        return 1
    # R-hat's excess falls as 1 / ESS, and reliably passes only near twice the least bulk ESS.
    by_bulk = min(2 * MIN_ESS, diagnostics.draws / 2) / diagnostics.min_ess
    by_tail = min(1.25 * MIN_ESS, diagnostics.draws / 2) / diagnostics.min_tail_ess
    by_rhat = (diagnostics.max_rhat - 1) / (MAX_RHAT - 1)
    return math.ceil(min(max(by_bulk, by_tail, by_rhat, 2), 8))
