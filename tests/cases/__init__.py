"""One module here for each model. Its ``CASE`` joins the model to the contract suite."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    """A small example of one model.

    tables: returns the constructor's DataFrames by argument name.
    build: makes the model from those tables; it passes further keywords on.
    new: returns a few rows for ``predict``.
    posterior: the names that ``idata.posterior`` must hold.
    ids: the ID columns of each table; an empty list where the index or nothing holds IDs.
    agree: given a fit and PyMC's own predictive draws from ``fit.raw``, returns z-scores of
        their differences from ``fit.predict``.
    variants: a further case by name for each family, and for each option that takes a column of
        IDs. These keep the promises that do not depend on how long a fit runs.
    """

    tables: Callable
    build: Callable
    new: Callable
    posterior: tuple
    ids: dict
    agree: Callable
    variants: dict = field(default_factory=dict)

    def model(self, **options):
        return self.build(**self.tables(), **options)


NAMES = sorted(module.name for module in pkgutil.iter_modules(__path__))


def case(name):
    """Return a model's case, or one of its variants for a name such as ``cca/ordinal``."""
    module, _, variant = name.partition("/")
    whole = importlib.import_module(f"{__name__}.{module}").CASE
    return whole.variants[variant] if variant else whole


EVERY_NAME = [
    each for name in NAMES for each in (name, *(f"{name}/{v}" for v in case(name).variants))
]
