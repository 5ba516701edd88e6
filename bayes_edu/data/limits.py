"""What any file must satisfy before it is read, and the error when its library fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from bayes_edu.errors import DataError, unknown

MAX_BYTES = 500_000_000
MAX_CELLS = 50_000_000
MAX_COLUMNS = 20_000


def as_path(path: Any) -> Path:
    """Return the user's path as a Path."""
    if not isinstance(path, str | PathLike):
        raise DataError(f"Expected the path of a file or folder, not a {type(path).__name__}.")
    return Path(path).expanduser()


def check_file(path: Any, whole: bool = True) -> Path:
    """Return the path of a file that is not empty nor, if it is read ``whole``, too large."""
    file = as_path(path)
    if file.is_dir():
        raise DataError(f"{file} is a folder; name a file in it.")
    if not file.is_file():
        if neighbours := [other.name for other in file.parent.glob(f"*{file.suffix}")]:
            raise unknown(f"file in {file.parent.absolute()} called", file.name, neighbours)
        raise DataError(f"There is no file {file.absolute()}.")
    size = file.stat().st_size
    if not size:
        raise DataError(f"{file.name} is empty.")
    if whole and size > MAX_BYTES:
        raise DataError(
            f"{file.name} takes {size / 1e6:,.0f} MB, and the limit is {MAX_BYTES / 1e6:,.0f} MB. "
            "Export only the rows and columns that the model needs."
        )
    return file


def check_shape(name: str, rows: int, columns: int) -> None:
    """Refuse a table that is too large to hold."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise DataError(
            f"{name} has at least {rows:,} rows and {columns:,} columns, and the limits are "
            f"{MAX_CELLS:,} cells and {MAX_COLUMNS:,} columns. Export only what the model needs."
        )


@contextmanager
def reading(file: Path, advice: str = "") -> Iterator[None]:
    """Report a library's failure on a file as a DataError."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:  # each library has its own, and damage can raise any
        raise DataError(
            f"{file.name} could not be read as a {file.suffix} file ({error}). It may be damaged, "
            f"protected by a password, or in another format than its extension says.{advice}"
        ) from error
