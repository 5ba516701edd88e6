"""What a benchmark is made of."""

import logging
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr
from numba.core import event

from bayes_edu.inference.diagnostics import Diagnostics, mixing_table
from bayes_edu.inference.quiet import one_blas_thread

DATA = Path(os.environ.get("BAYES_EDU_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass(frozen=True)
class Measure:
    """One timed run. Without an ESS, only the time is compared."""

    seconds: float
    ess: float | None = None
    converged: bool = True
    note: str = ""

    @property
    def speed(self) -> float:
        return (1 if self.ess is None else self.ess) / self.seconds


@dataclass(frozen=True)
class Workload:
    """Ours and a peer, each called with the result of ``data(seed)`` and the seed."""

    name: str
    peer: str
    target: float
    data: Callable[[int], Any]
    ours: Callable[[Any, int], Measure]
    theirs: Callable[[Any, int], Measure]
    warm_up: bool = True  # by one more run of ours, which long ones can do without


@dataclass(frozen=True)
class Claim:
    """How often a default fit makes a claim: ``claimed(data(seed), seed)``, over fresh seeds."""

    name: str
    wanted: str
    data: Callable[[int], Any]
    claimed: Callable[[Any, int], bool]


def timed[R](call: Callable[[], R], with_compiling: bool = False) -> tuple[R, float]:
    """Time a call, by default less what Numba spends on compiling."""
    compiling: list[float] = []
    started = time.perf_counter()
    with event.install_timer("numba:compiler_lock", compiling.append):
        result = call()
    return result, time.perf_counter() - started - (0 if with_compiling else sum(compiling))


def time_fit(build: Callable[[], Any], seed: int, **options: Any) -> Measure:
    """Time one of our fits, from the DataFrame to the returned fit."""
    options = {"random_seed": seed, "progressbar": False, "cores": 2} | options
    fit, seconds = timed(lambda: build().fit(**options), options.get("sampler") != "nuts")
    return Measure(seconds, fit.diagnostics.min_ess, fit.diagnostics.converged)


def time_peer(sample: Callable[[], Any], reported: Callable[[Any], xr.Dataset]) -> Measure:
    """Time a peer's sampling. Deriving and diagnosing its reported quantities is not counted."""
    logging.getLogger("pymc").setLevel(logging.ERROR)
    # BLAS threads would compete with the chains for the two cores.
    with warnings.catch_warnings(action="ignore"), one_blas_thread():
        result, seconds = timed(sample)
    draws = reported(result)
    diagnostics = Diagnostics(mixing_table(draws), draws.sizes["chain"] * draws.sizes["draw"])
    return Measure(seconds, diagnostics.min_ess, diagnostics.converged)
