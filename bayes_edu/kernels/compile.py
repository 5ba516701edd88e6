"""The decorator that compiles every kernel, with a disk cache that cannot go stale."""

import hashlib
import inspect
import os
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
from numba.extending import overload

from bayes_edu.kernels.linking import Linker

_OPTIONS: dict[str, Any] = {
    # Reordering lets sums vectorize; NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": Linker,
}


@cache
def _cache_folder(source_folder: Path) -> str:
    """Name a cache after all the kernels that those in ``source_folder`` can call.

    Numba watches only the file that defines a function, so it would miss an edit or an upgrade
    to a kernel imported from another file.
    """
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for path in sorted({*Path(__file__).parent.glob("*.py"), *source_folder.glob("*.py")}):
        source = path.read_bytes()
        if b"@kernel" in source or path.parent == Path(__file__).parent:
            digest.update(source)
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("bayes_edu")
    return str(Path(root, digest.hexdigest()[:16]))


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile ``function`` on first use (``@kernel``). It releases the GIL while it runs.

    A kernel may call those in its own folder and those in ``bayes_edu.kernels``.
    """
    return _compile(function, _OPTIONS)


def kernel_in_place[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel that, with all that it calls, makes no new array.

    Numba then counts no references, which is much of the work of passing large tuples of arrays.
    """
    return _compile(function, _OPTIONS | {"_nrt": False})


def _compile[F: Callable[..., Any]](function: F, options: dict[str, Any]) -> F:
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _cache_folder(Path(inspect.getfile(function)).parent)
    try:
        compiled = numba.njit(cache=True, nogil=True, **options)(function)
    finally:
        numba.config.CACHE_DIR = previous

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return compiled(*arguments, **keywords)

    # Other kernels get a version without the code that unpacks Python objects.
    overload(call, jit_options=options, strict=False)(lambda *_: function)
    return cast(F, call)
