"""The PyMC step method that runs every model's sweep."""

import math
import time
from collections import deque
from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.backends.ndarray import NDArray
from pymc.step_methods.compound import BlockedStep

from bayes_edu.inference.chains import Chains
from bayes_edu.inference.quiet import quiet_pymc

_TUNING_STEPS = 50
_BLOCK_SECONDS = 0.2  # the longest wait for progress, or for Ctrl-C to act


class SweepStep(BlockedStep):
    """Advance all chains by one stored draw, which it returns as one row for each chain.

    Draws are made ahead in blocks, so that threads meet only a few times a second.
    """

    name = "sweep"
    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {}

    def __init__(
        self, vars: list[Any], *, chains: Chains, first: int, sweeps: int, **_: Any
    ) -> None:
        self.vars, self._chains, self._first, self._sweeps = vars, chains, first, sweeps
        self.rng = np.random.default_rng(0)  # PyMC expects one; each chain has its own

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """Start counting."""
        self._tune, self._total, self._made, self._block = tune, tune + draws, 0, 1
        self._ready: deque[np.ndarray] = deque()

    def step(self, point: Any) -> tuple[dict[str, np.ndarray], list[dict[str, Any]]]:
        """Hand over the next draw."""
        if not self._ready:
            self._make_block()
        return {"rows": self._ready.popleft()}, [{}]

    def _make_block(self) -> None:
        tuning = self._made < self._tune
        count = min(self._block, (self._tune if tuning else self._total) - self._made)
        sweeps = math.ceil(self._chains.sampler.warmup / self._tune) if tuning else self._sweeps
        started = time.perf_counter()
        first = self._first + self._made - self._tune
        self._ready.extend(self._chains.advance(first, count, sweeps, tuning))
        self._made += count
        seconds = (time.perf_counter() - started) / count
        self._block = 1 if self._made == self._tune else math.ceil(_BLOCK_SECONDS / seconds)


def sample_rows(
    chains: Chains, first: int, draws: int, sweeps: int, warm_up: bool, progressbar: bool
) -> np.ndarray:
    """Run the step under ``pm.sample``; return (draw, chain, value), short if interrupted.

    PyMC samples a model of one flat variable that holds every chain's row. Handing it the full
    graph would compile functions that the sweep never calls, and put each chain in a process.
    """
    with pm.Model() as recorder, quiet_pymc():
        pm.Flat("rows", shape=chains.shape)
        trace = NDArray(
            fn=lambda rows: (rows,), var_shapes={"rows": chains.shape}, var_dtypes={"rows": float}
        )
        try:
            idata = pm.sample(
                draws,
                tune=_TUNING_STEPS if warm_up else 0,
                step=SweepStep(recorder.value_vars, chains=chains, first=first, sweeps=sweeps),
                trace=trace,
                chains=1,
                cores=1,
                blas_cores=None,
                progressbar=progressbar,
                compute_convergence_checks=False,
            )
        except ValueError as error:
            # This is how PyMC reports Ctrl-C before the first draw.
            if "Not enough samples" not in str(error):
                raise
            return np.empty((0, *chains.shape))
    return idata.posterior["rows"].to_numpy()[0]
