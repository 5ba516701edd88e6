"""Keep other libraries' chatter and threads out of a run."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from numba.core import event
from threadpoolctl import ThreadpoolController


@contextmanager
def quiet_pymc() -> Iterator[None]:
    """Hide PyMC's log below errors; our own diagnostics say what matters."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@lru_cache(maxsize=1)
def _controller(imported_modules: int) -> ThreadpoolController:
    """Find the loaded thread pools. That is slow, and only an import can bring a new one."""
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """Limit BLAS and OpenMP to one thread: chains fill the cores, and sums keep one order.

    Import a library before entering, or its pool is not there to be limited.
    """
    return _controller(len(sys.modules)).limit(limits=1)


class _CompileNotice(event.Listener):
    def __init__(self, pending: bool) -> None:
        self.pending = pending

    def on_start(self, _: event.Event) -> None:
        if self.pending:
            print("Compiling the sampler; later fits reuse it.", file=sys.stderr, flush=True)
        self.pending = False

    def on_end(self, _: event.Event) -> None:
        """Numba requires this method."""


def announce_compiling(announce: bool) -> Any:
    """Say so, once, if Numba has to compile within this context."""
    return event.install_listener("numba:compile", _CompileNotice(announce))
