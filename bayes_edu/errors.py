"""The library's errors and warnings, and the checks of options that raise them."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from pathlib import Path
from typing import Any


class DataError(ValueError):
    """The data or options cannot be used. The message names the cause."""


class DataWarning(UserWarning):
    """The data can be used, but something in them needs a look."""


class ConvergenceWarning(UserWarning):
    """A fit has not converged. The message says what is unreliable and what to do."""


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the user's own line, however deep the call."""
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=(str(Path(__file__).parent),))


def listing(values: Iterable[Any], most: int = 5) -> str:
    """Quote the first few values for a message."""
    items = [value.item() if hasattr(value, "item") else value for value in values]
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + more


def unknown(kind: str, name: Any, known: Iterable[Any]) -> DataError:
    """Build the error for a name that matches nothing, suggesting the nearest one."""
    by_text = {str(option).casefold(): option for option in known}
    nearest = get_close_matches(str(name).casefold(), by_text, n=1)
    hint = (
        f"Did you mean {by_text[nearest[0]]!r}?"
        if nearest
        else f"Choose from {listing(by_text.values(), 12) or 'nothing'}."
    )
    return DataError(f"There is no {kind} {name!r}. {hint}")


def one_of(option: str, value: Any, choices: Iterable[Any]) -> Any:
    """Return ``value`` if it is among the choices."""
    choices = list(choices)
    if value not in choices:
        raise unknown(option, value, choices)
    return value


def whole_number(option: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """Return ``value`` as an int within the bounds."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= least and (most is None or number <= most):
            return number
    bounds = f"at least {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise DataError(f"{option} must be a whole number, {bounds}; got {value!r}.")


def proportion(option: str, value: Any) -> float:
    """Return ``value`` as a float strictly between 0 and 1."""
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    raise DataError(f"{option} must lie between 0 and 1, such as 0.9; got {value!r}.")
