"""One module here for each model. Its ``CASE`` joins the model to the contract suite."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass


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
    """

    tables: Callable
    build: Callable
    new: Callable
    posterior: tuple
    ids: dict
    agree: Callable

    def model(self, **options):
        return self.build(**self.tables(), **options)


NAMES = sorted(module.name for module in pkgutil.iter_modules(__path__))


def case(name):
    return importlib.import_module(f"{__name__}.{name}").CASE
