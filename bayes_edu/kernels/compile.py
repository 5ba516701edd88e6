"""The decorator that compiles every kernel, with a disk cache that cannot go stale."""

import inspect
import shutil
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from pickle import UnpicklingError
from threading import RLock
from typing import Any, cast

from numba import typeof
from numba.extending import overload

from bayes_edu.kernels.cache import cache_folder, cached_in
from bayes_edu.kernels.linking import Linker

_OPTIONS: dict[str, Any] = {
    # Reordering lets sums vectorize; NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": Linker,
}
_SETTING_UP = RLock()


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile ``function`` on first use (``@kernel``). It releases the GIL while it runs.

    A kernel may use the kernels and constants of any module that its file imports.
    """
    return _compile(function, _OPTIONS)


def kernel_in_place[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that, with all that it calls, makes no new array.

    Numba then counts no references, which is much of the work of passing large tuples of arrays.
    """
    return _compile(function, _OPTIONS | {"_nrt": False})


def for_repeated_calls(function: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """Return a function that has just been called so, for further arguments of the same types.

    A kernel then skips working out their types, which holds the GIL and can outlast a small sweep.
    """
    if not hasattr(function, "dispatcher"):
        return function
    return function.dispatcher().compile(tuple(map(typeof, arguments)))


def _compile[F: Callable[..., Any]](function: F, options: dict[str, Any]) -> F:
    folder = cache_folder(Path(inspect.getfile(function)))
    dispatchers: list[Any] = []  # made on first use, so that an import writes nothing

    def dispatcher() -> Any:
        if not dispatchers:
            with _SETTING_UP:
                dispatchers.append(cached_in(folder, function, options | {"nogil": True}))
        return dispatchers[0]

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        # Kernels touch no file, so these errors come from the cache, before the kernel has run.
        try:
            return dispatcher()(*arguments, **keywords)
        except (EOFError, UnpicklingError):
            with _SETTING_UP:
                shutil.rmtree(folder, ignore_errors=True)
                return dispatcher()(*arguments, **keywords)
        except OSError:  # the disk is full; the compiled code is in memory
            return dispatcher()(*arguments, **keywords)

    # Other kernels get a version without the code that unpacks Python objects.
    overload(call, jit_options=options, strict=False)(lambda *_: function)
    vars(call)["dispatcher"] = dispatcher
    return cast(F, call)
