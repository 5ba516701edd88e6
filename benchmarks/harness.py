"""What a benchmark is made of."""

import logging
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import xarray as xr

from bayes_edu.inference.diagnostics import Diagnostics, mixing_table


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


def time_fit(build: Callable[[], Any], seed: int, **options: Any) -> Measure:
    """Time one of our fits, from the DataFrame to the returned fit."""
    started = time.perf_counter()
    fit = build().fit(random_seed=seed, progressbar=False, **{"cores": 2} | options)
    seconds = time.perf_counter() - started
    return Measure(seconds, fit.diagnostics.min_ess, fit.diagnostics.converged)


def time_peer(sample: Callable[[], Any], reported: Callable[[Any], xr.Dataset]) -> Measure:
    """Time a peer's sampling. Deriving and diagnosing its reported quantities is not counted."""
    logging.getLogger("pymc").setLevel(logging.ERROR)
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        result = sample()
    seconds = time.perf_counter() - started
    draws = reported(result)
    diagnostics = Diagnostics(mixing_table(draws), draws.sizes["chain"] * draws.sizes["draw"])
    return Measure(seconds, diagnostics.min_ess, diagnostics.converged)
