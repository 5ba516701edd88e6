"""Write a file so that a failure leaves the old one intact."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from shutil import copymode
from tempfile import TemporaryDirectory

from bayes_edu.errors import DataError


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of ``path`` if the block finishes."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise DataError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.is_dir():
        raise DataError(f"Cannot write {path}: it is a folder. Name a file.")
    with TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
        temporary = Path(folder, target.name)
        yield temporary
        if target.exists():
            copymode(target, temporary)  # a private file stays private
        temporary.replace(target)
