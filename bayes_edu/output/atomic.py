"""Write a file so that a failure leaves the old one intact."""

import os
from collections.abc import Buffer, Callable, Iterable
from os import PathLike
from pathlib import Path
from secrets import token_hex
from shutil import copymode

from bayes_edu.errors import DataError


def write_whole(path: str | PathLike[str], content: Callable[[], Iterable[Buffer]]) -> None:
    """Write the parts that ``content`` returns; once all on disk, they replace ``path``."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise DataError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if target.is_dir():
        raise DataError(f"Cannot write {path}: it is a folder. Name a file.")
    parts = content()
    # Made in the user's own folder, the file inherits that folder's permissions.
    temporary = target.with_name(f".writing-{token_hex(8)}")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                copymode(target, temporary)  # a private file stays private
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if temporary.exists():
            temporary.unlink()
