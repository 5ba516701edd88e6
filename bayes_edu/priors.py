"""One record of priors, which feeds both a model's graph and its sweep."""

import math
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import pandas as pd
import pymc as pm

from bayes_edu.errors import DataError, unknown
from bayes_edu.output.tables import html_table


class Prior:
    """A family, what it describes, and its parameters: ``Prior("Normal", "...", mu=0, sigma=1)``.

    Every parameter but ``mu`` must be positive.
    """

    def __init__(self, family: str, meaning: str, **parameters: float) -> None:
        self.family, self.meaning = family, meaning
        self.parameters = {name: float(value) for name, value in parameters.items()}

    def __getitem__(self, parameter: str) -> float:
        return self.parameters[parameter]

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value:.4g}" for name, value in self.parameters.items())
        return f"{self.family}({values})"

    def variable(self, name: str, **options: Any) -> Any:
        """Add the PyMC distribution of this family to the model in context."""
        return getattr(pm, self.family)(name, **self.parameters, **options)

    def changed(self, name: str, change: Any) -> "Prior":
        """Apply a user's dict of parameters, or a number for the scale or only parameter."""
        if isinstance(change, Prior):
            change = change.parameters
        if not isinstance(change, Mapping):
            if "sigma" not in self.parameters and len(self.parameters) > 1:
                raise DataError(f"Give the prior {name!r} as a dict, such as {self.parameters}.")
            change = {
                "sigma" if "sigma" in self.parameters else next(iter(self.parameters)): change
            }
        for parameter, value in change.items():
            if parameter not in self.parameters:
                raise unknown(f"parameter of the prior {name!r} called", parameter, self.parameters)
            least = -math.inf if parameter == "mu" else 0
            if not (isinstance(value, Real) and least < float(value) < math.inf):
                kind = "finite" if parameter == "mu" else "positive"
                raise DataError(
                    f"In the prior {name!r}, {parameter} must be a {kind} number; got {value!r}."
                )
        return Prior(self.family, self.meaning, **{**self.parameters, **change})


class Priors(Mapping[str, Prior]):
    """A model's resolved priors: its defaults with the user's changes."""

    def __init__(self, defaults: Mapping[str, Prior], changes: Mapping[str, Any] | None) -> None:
        if changes is not None and not isinstance(changes, Mapping):
            raise DataError(f"priors must be a dict with keys among {list(defaults)}.")
        self._priors = dict(defaults)
        self.changes: dict[str, dict[str, float]] = {}
        for name, change in (changes or {}).items():
            if name not in defaults:
                raise unknown("prior", name, defaults)
            self._priors[name] = defaults[name].changed(name, change)
            self.changes[name] = self._priors[name].parameters

    def __getitem__(self, name: str) -> Prior:
        return self._priors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._priors)

    def __len__(self) -> int:
        return len(self._priors)

    def to_dict(self) -> dict[str, dict[str, float]]:
        """Return every parameter, in the form that ``priors=`` takes."""
        return {name: dict(prior.parameters) for name, prior in self.items()}

    def table(self) -> pd.DataFrame:
        """Return one row for each prior."""
        rows = {name: (repr(prior), prior.meaning) for name, prior in self.items()}
        return pd.DataFrame.from_dict(rows, orient="index", columns=["prior", "describes"])

    def __repr__(self) -> str:
        return "\n".join(f"{name} ~ {prior}: {prior.meaning}" for name, prior in self.items())

    def _repr_html_(self) -> str:
        return html_table(self.table())
