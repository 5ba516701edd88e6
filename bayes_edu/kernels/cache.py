"""Where compiled kernels are kept: a folder named after all the source that they can depend on."""

import ast
import hashlib
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs

_PACKAGE = Path(__file__).parents[1]


@cache
def _read(path: Path) -> tuple[bytes, list[str]]:
    """Return a file's source, and the name of each module that it may import at its top level."""
    source, names = path.read_bytes(), []
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    return source, names


@cache
def cache_folder(path: Path) -> Path:
    """Name the cache of a file's kernels after that file and all of ours that it imports.

    Numba watches only the file that defines a function, so it would miss an edit or an upgrade
    to a kernel or a constant from another file.
    """
    found, waiting = {path}, [path]
    while waiting:
        for name in _read(waiting.pop())[1]:
            file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
            ours = file.is_relative_to(_PACKAGE) or file.is_relative_to(path.parent)
            if ours and file.suffix == ".py" and file not in found:
                found.add(file)
                waiting.append(file)
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for file in sorted(found):
        digest.update(_read(file)[0])
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("bayes_edu")
    return Path(root, digest.hexdigest()[:16])


def cached_in(folder: Path, function: Any, options: dict[str, Any]) -> Any:
    """Return Numba's dispatcher with a cache in ``folder``, or none if that cannot be written."""
    config = numba.config
    previous = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    # Left its other locators, Numba would fall back on a folder inside the package.
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(folder), "UserProvidedCacheLocator"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        return numba.njit(**options)(function)
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = previous
