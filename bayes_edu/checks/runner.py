"""The one runner for refits: seeded by replicate, parallel through joblib, failures counted."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from threading import RLock
from typing import TYPE_CHECKING, Any

import joblib
import numpy as np
from joblib.parallel import get_active_backend

from bayes_edu.errors import ConvergenceWarning, DataError, DataWarning, unknown
from bayes_edu.inference.progress import counted
from bayes_edu.inference.quiet import one_blas_thread
from bayes_edu.inference.settings import resolve_cores, resolve_seed

if TYPE_CHECKING:
    from bayes_edu.fit import Fit
    from bayes_edu.model import Model

_FIT_OPTIONS = ("draws", "chains", "sampler", "memory_budget", "max_sweeps")
_RUNNER_OPTIONS = ("random_seed", "cores", "progressbar")
_REFIT_DRAWS = 500
_WORKERS_PAY_SECONDS = 10  # starting processes costs about half of this
# PyTensor is not thread-safe, and a Dask worker may have several threads.
_ONE_TASK = RLock()


@dataclass
class Replicate:
    """What one task works with: its number, its own random stream, and a way to fit."""

    index: int
    rng: np.random.Generator
    fit_options: Mapping[str, Any]
    converged: bool = True

    def fit[F: "Fit"](self, model: "Model[F]") -> F:
        """Fit quietly, recording whether the fit converged."""
        fit = model.fit(**self.fit_options, random_seed=self.rng, progressbar=False)
        if fit.diagnostics.interrupted:  # Ctrl-C was meant for the whole check
            raise KeyboardInterrupt
        self.converged &= fit.diagnostics.converged
        return fit


@dataclass
class Replicates[R]:
    """The results of the tasks that finished, by number, and the count of what went wrong."""

    results: dict[int, R] = field(default_factory=dict)
    errors: dict[int, Exception] = field(default_factory=dict)
    unconverged: int = 0

    @property
    def counts(self) -> dict[str, Any]:
        """The ``failed`` and ``unconverged`` arguments of a ``CheckResult``."""
        return {"failed": len(self.errors), "unconverged": self.unconverged}

    @property
    def caveat(self) -> str:
        """The sentences to end a verdict with; empty if all went well."""
        total, text = len(self.results) + len(self.errors), ""
        if self.errors:
            first = next(iter(self.errors.values()))
            text += f" {len(self.errors)} of {total} refits failed and are left out: {first!r}."
        if self.unconverged:
            text += f" {self.unconverged} of {total} refits did not converge, and are included."
        return text


def run_replicates[R](
    task: Callable[[Replicate], R], count: int, options: Mapping[str, Any], description: str
) -> Replicates[R]:
    """Run ``task`` ``count`` times. The results do not depend on where or in what order.

    ``options`` holds a user's ``random_seed``, ``cores``, ``progressbar`` and arguments of ``fit``.
    If every task fails, the first error is raised.
    """
    for name in options:
        if name not in _FIT_OPTIONS + _RUNNER_OPTIONS:
            raise unknown("option", name, _FIT_OPTIONS + _RUNNER_OPTIONS)
    fit_options = {"draws": _REFIT_DRAWS} | {k: options[k] for k in _FIT_OPTIONS if k in options}
    rngs = np.random.default_rng(resolve_seed(options.get("random_seed"))).spawn(count)
    replicates = [Replicate(index, rng, fit_options) for index, rng in enumerate(rngs)]
    outcomes: Iterable = _outcomes(task, replicates, resolve_cores(options.get("cores")))
    if options.get("progressbar", True):
        outcomes = counted(outcomes, description, count)
    done: Replicates[R] = Replicates()
    for index, (result, error, converged) in enumerate(outcomes):
        if error is None:
            done.results[index] = result
            done.unconverged += not converged
        else:
            done.errors[index] = error
    if not done.results:
        raise next(iter(done.errors.values()), DataError("There is nothing to refit."))
    return done


def _outcomes(task: Callable, replicates: list[Replicate], cores: int) -> Iterator[tuple]:
    """Work here while that is quicker than starting workers; it also fills their compile cache."""
    backend, _ = get_active_backend()
    if type(backend).__name__ == "DaskDistributedBackend":
        yield from _on_cluster(backend, task, replicates)
        return
    for replicate in replicates:
        started = time.perf_counter()
        yield _attempt(task, replicate, cores)
        left = replicates[replicate.index + 1 :]
        slow = (time.perf_counter() - started) * len(left) > _WORKERS_PAY_SECONDS
        if slow and 1 < cores < len(left) and replicate.index:
            parallel = joblib.Parallel(n_jobs=cores, return_as="generator")
            yield from parallel(joblib.delayed(_attempt)(task, other, 1) for other in left)
            return


def _on_cluster(backend: Any, task: Callable, replicates: list[Replicate]) -> Iterator[tuple]:
    """Submit to Dask itself: joblib works on the client whenever just one worker is up."""
    backend.effective_n_jobs(-1)  # raises if no worker comes
    futures = backend.client.map(partial(_attempt, task, cores=1), replicates, pure=False)
    try:
        for future in futures:
            yield future.result()
    finally:
        backend.client.cancel(futures)


def _attempt(task: Callable, replicate: Replicate, cores: int) -> tuple:
    replicate.fit_options = {**replicate.fit_options, "cores": cores}
    with _ONE_TASK, warnings.catch_warnings(), one_blas_thread():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", DataWarning)
        try:
            return task(replicate), None, replicate.converged
        except Exception as error:
            return None, error, False
