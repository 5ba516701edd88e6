"""What a model hands to the sampling layer, and what it gets back."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import joblib
import numpy as np
import xarray as xr

from bayes_edu.inference.diagnostics import Diagnostics

type Values = Mapping[str, np.ndarray]
type Dims = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Sampler:
    """A model's tuned sampler, bound to its data.

    Attributes
    ----------
    sweep
        ``sweep(state, data, priors, rng, sweeps, tuning)`` makes that many sweeps in place, then
        refreshes the state's ``derived`` fields. With 0 sweeps it only refreshes. It may adapt
        while ``tuning``, and must leave the posterior invariant whenever it does not.
    data, priors
        Passed to ``sweep``, and shared by chains that run at the same time: never written to.
    start
        Draws dispersed starting values of the graph's free variables.
    state
        Builds a chain's state from values of the free variables, copying them. It has one array
        attribute for each name in ``free`` and ``derived`` (a scalar as an array of one), which
        the sweep changes in place. Anything else in it is the sweep's own.
    free
        The dims of each free variable of the graph.
    derived
        The dims of further fields to record: functions of the free variables that need no
        alignment, such as fitted values.
    coords
        The labels along each of those dims.
    person_level
        The recorded names that grow with the number of people. They are stored in single
        precision, and thinned when they would pass the memory budget.
    running
        Those of ``person_level`` whose mean and SD are kept over all draws when thinned.
    warmup, sweeps, max_sweeps
        Sweeps before the first draw; sweeps for each stored draw at first, and at most.
    """

    sweep: Callable[..., None]
    data: Any
    priors: Any
    start: Callable[[np.random.Generator], Values]
    state: Callable[[Values], Any]
    free: Dims
    coords: Mapping[str, Any]
    derived: Dims = field(default_factory=dict)
    person_level: tuple[str, ...] = ()
    running: tuple[str, ...] = ()
    warmup: int = 200
    sweeps: int = 1
    max_sweeps: int = 64

    @property
    def recorded(self) -> Dims:
        """The dims of everything that is stored with a draw."""
        return {**self.free, **self.derived}

    @property
    def size(self) -> int:
        """The number of values that are stored with a draw."""
        return sum(math.prod(self.shape(name)) for name in self.recorded)

    @property
    def shared_size(self) -> int:
        """The number of those values that are not person-level."""
        return self.size - sum(math.prod(self.shape(name)) for name in self.person_level)

    def shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of one draw of a recorded variable."""
        return tuple(len(self.coords[dim]) for dim in self.recorded[name])

    def read(self, state: Any) -> dict[str, np.ndarray]:
        """Return views of the state's recorded fields, in the graph's shapes."""
        return {name: getattr(state, name).reshape(self.shape(name)) for name in self.recorded}

    def complete(self, values: Values) -> dict[str, np.ndarray]:
        """Add the derived fields to values of the free variables."""
        state = self.state(values)
        self.sweep(state, self.data, self.priors, np.random.default_rng(0), 0, False)
        return self.read(state)

    def dataset(self, arrays: Values, draw: np.ndarray | None = None) -> xr.Dataset:
        """Label recorded arrays whose first axes are chain and draw."""
        chains, draws = next(iter(arrays.values())).shape[:2]
        dims = {dim for name in arrays for dim in self.recorded[name]}
        return xr.Dataset(
            {name: (("chain", "draw", *self.recorded[name]), arrays[name]) for name in arrays},
            coords={"chain": np.arange(chains), "draw": np.arange(draws) if draw is None else draw}
            | {dim: labels for dim, labels in self.coords.items() if dim in dims},
        )


@dataclass(frozen=True)
class Settings:
    """The validated arguments of ``Model.fit``."""

    draws: int
    chains: int
    cores: int
    seed: int
    sampler: str
    progressbar: bool
    memory_budget: float
    max_sweeps: int | None

    @property
    def usable_cores(self) -> int:
        """The cores for later work on a fit, which may have been saved on a larger machine."""
        return min(self.cores, joblib.cpu_count())


@dataclass(frozen=True)
class Run:
    """A sampler's output, before alignment.

    Attributes
    ----------
    draws
        Every draw of the recorded variables that are not person-level.
    joint
        All recorded variables, at every draw or, above the memory budget, at evenly spaced ones.
    running
        Person-level means and SDs over all draws, when ``joint`` is thinned.
    """

    draws: xr.Dataset
    joint: xr.Dataset
    sample_stats: xr.Dataset
    diagnostics: Diagnostics
    running: xr.Dataset | None = None
