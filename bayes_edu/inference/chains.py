"""A run's chains, advanced side by side on threads, within a memory budget."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import numpy as np
import xarray as xr

from bayes_edu.inference.memory import plan_memory
from bayes_edu.inference.sampler import Sampler, Settings
from bayes_edu.kernels.compile import for_repeated_calls


class Chains:
    """The states and random streams of all chains, and their person-level draws.

    A chain's draws depend on its own stream alone, so not on the number of threads.
    """

    def __init__(self, sampler: Sampler, settings: Settings, pool: Executor) -> None:
        self.sampler, self.settings, self._pool = sampler, settings, pool
        self._rngs = np.random.default_rng(settings.seed).spawn(settings.chains)
        self._states = [sampler.state(start) for start in pool.map(sampler.start, self._rngs)]
        self._sweeps = [
            self._sweep_of(*chain) for chain in zip(self._states, self._rngs, strict=True)
        ]
        self._views = [sampler.read(state) for state in self._states]
        example = self._views[0]
        self._shared = [name for name in example if name not in sampler.person_level]
        self.shape = (settings.chains, sum(example[name].size for name in self._shared))
        dtypes = {
            name: np.dtype(np.float32 if example[name].dtype.kind == "f" else example[name].dtype)
            for name in sampler.person_level
        }
        person_bytes = sum(example[name].size * dtype.itemsize for name, dtype in dtypes.items())
        self.stride = plan_memory(8 * self.shape[1], person_bytes, settings)
        slots = (settings.chains, settings.draws // self.stride)
        self._people = {
            name: np.empty(slots + example[name].shape, dtype) for name, dtype in dtypes.items()
        }
        self._power_sums = {
            name: np.zeros((settings.chains, 3, *example[name].shape))
            for name in (sampler.running if self.stride > 1 else ())
        }

    def _sweep_of(self, state: Any, rng: np.random.Generator) -> Callable[..., None]:
        arguments = (state, self.sampler.data, self.sampler.priors, rng, 0, False)
        self.sampler.sweep(*arguments)
        return for_repeated_calls(self.sampler.sweep, *arguments)

    def advance(self, first: int, count: int, sweeps: int, tuning: bool) -> np.ndarray:
        """Make ``count`` draws from number ``first``; return them as (draw, chain, value).

        Person-level variables are stored here, and left out of the result.
        """
        block = np.empty((count, *self.shape))
        data, priors = self.sampler.data, self.sampler.priors

        def advance_chain(chain: int) -> None:
            state, rng, sweep = self._states[chain], self._rngs[chain], self._sweeps[chain]
            shared = [self._views[chain][name] for name in self._shared]
            for draw in range(count):
                sweep(state, data, priors, rng, sweeps, tuning)
                np.concatenate(shared, axis=None, out=block[draw, chain])
                if not tuning:
                    self._store_people(chain, first + draw)

        list(self._pool.map(advance_chain, range(len(self._states))))
        return block

    def _store_people(self, chain: int, draw: int) -> None:
        views = self._views[chain]
        if (draw + 1) % self.stride == 0:
            for name, stored in self._people.items():
                stored[chain, draw // self.stride] = views[name]
        for name, sums in self._power_sums.items():
            for power in range(3):
                sums[chain, power] += views[name] ** power

    def thin(self, rows: np.ndarray, factor: int) -> np.ndarray:
        """Keep every ``factor``-th draw made so far; a factor above their number keeps none."""
        for stored in self._people.values():
            for chain in stored:
                kept = chain[factor - 1 :: factor]
                chain[: len(kept)] = kept
        if factor > len(rows):
            for sums in self._power_sums.values():
                sums[:] = 0
        return rows[factor - 1 :: factor]

    def draws(self, rows: np.ndarray) -> xr.Dataset:
        """Unpack rows from ``advance`` into labelled variables."""
        arrays, start = {}, 0
        for name in self._shared:
            example = self._views[0][name]
            values = rows[:, :, start : start + example.size].swapaxes(0, 1)
            values = values.astype(example.dtype, order="C")
            arrays[name] = values.reshape(values.shape[:2] + example.shape)
            start += example.size
        return self.sampler.dataset(arrays)

    def joint(self, draws: xr.Dataset) -> xr.Dataset:
        """Join the person-level draws with the same draws of everything else."""
        kept = np.arange(self.stride - 1, draws.sizes["draw"], self.stride)
        rows = slice(self.stride - 1, None, self.stride)
        arrays = {name: draws[name].to_numpy()[:, rows] for name in self._shared}
        people = {name: stored[:, : kept.size] for name, stored in self._people.items()}
        return self.sampler.dataset(arrays | people, kept)

    def running(self) -> xr.Dataset | None:
        """Return the means and SDs over all draws, if the person-level draws are thinned."""
        summaries = {}
        for name, sums in self._power_sums.items():
            count, total, squares = sums.sum(axis=0)
            sd = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
            dims = self.sampler.recorded[name]
            coords = {"statistic": ["mean", "sd"]} | {d: self.sampler.coords[d] for d in dims}
            summaries[name] = xr.DataArray([total / count, sd], coords, ("statistic", *dims))
        return xr.Dataset(summaries) if summaries else None
