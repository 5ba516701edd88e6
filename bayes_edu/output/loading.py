"""Open a saved fit, of this format or of any earlier one."""

import json
import warnings
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import bayes_edu
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, DataWarning
from bayes_edu.fit import Fit
from bayes_edu.inference.diagnostics import Diagnostics
from bayes_edu.inference.sampler import Settings
from bayes_edu.model import Model
from bayes_edu.output.storage import FORMAT, OURS, seal_is_broken, unpack
from bayes_edu.output.tables import Summary
from bayes_edu.surveys.plausible import mixing_of_each


@dataclass(frozen=True, repr=False)
class SharedFit:
    """A fit that was saved without its data. It can be read and plotted, but cannot predict.

    Attributes
    ----------
    idata
        The draws that describe no individual.
    diagnostics
        The verdict on convergence.
    """

    idata: xr.DataTree
    diagnostics: Diagnostics
    _summary: Summary

    def summary(self) -> pd.DataFrame:
        """Return the summary as it was when the fit was saved."""
        return self._summary

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"This fit was saved with include_data=False, so it has no {name!r}.")

    def __repr__(self) -> str:
        return repr(self._summary)

    def _repr_html_(self) -> str:
        return self._summary._repr_html_()


def load(path: str | PathLike[str]) -> Any:
    """Open a fit that ``Fit.save`` wrote.

    Parameters
    ----------
    path
        The netCDF file.

    Returns
    -------
    Fit or SharedFit
        The whole fit, or what is left of one that was saved with ``include_data=False``.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    if seal_is_broken(path):
        raise DataError(f"{path} is damaged: it no longer matches the checksum saved with it.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as opened:
            tree = opened.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise DataError(f"{path} is cut short, damaged, or not a saved fit: {error}") from error
    if "bayes_edu_format" not in tree.attrs:
        raise DataError(f"{path} is a netCDF file, but not a fit that bayes_edu saved.")
    if (found := tree.attrs["bayes_edu_format"]) not in range(1, FORMAT + 1):
        raise DataError(
            f"{path} is in format {found}, and this version reads formats up to {FORMAT}. "
            "Upgrade bayes_edu to open it."
        )
    try:
        return _restore(tree)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path} has been edited or damaged: {error!r}") from error


def _restore(tree: xr.DataTree) -> Fit | SharedFit:
    description = json.loads(tree.attrs["bayes_edu"])
    groups = {name: group.to_dataset() for name, group in tree.children.items() if name != OURS}
    ours = {name: group.to_dataset() for name, group in tree[OURS].children.items()}
    idata = xr.DataTree.from_dict(groups)
    verdict = description["diagnostics"] | {"notes": tuple(description["diagnostics"]["notes"])}
    diagnostics = Diagnostics(unpack(ours["diagnostics"]), **verdict)
    if format_1 := tree.attrs["bayes_edu_format"] == 1:
        diagnostics = replace(diagnostics, one_chain=idata["posterior"].sizes["chain"] == 1)
    if "summary" in ours:
        if format_1:
            diagnostics = _with_tail_ess(diagnostics, idata["posterior"].to_dataset())
        table = unpack(ours["summary"])
        return SharedFit(idata, diagnostics, Summary.of(table, **table.attrs))
    model_class = getattr(bayes_edu, description["model"])
    if not issubclass(model_class, Model):
        raise TypeError(f"{description['model']} is not a model")
    tables = {name: unpack(ours[f"table_{name}"]) for name in description["tables"]}
    arguments = tables | description["options"] | {"priors": description["priors"]}
    if format_1:
        arguments = model_class._format_1_arguments(arguments)
    # The constructor validates the stored tables as it would a user's.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        model = model_class(**arguments)
    model.priors.changes = description["changed_priors"]
    model.data_summary = DataSummary(description["data_summary"])
    raw, reported = ours["raw"], ours["reported"]
    if format_1:
        idata, raw, reported = model.fit_class._format_1_draws(model, idata, raw, reported)
        diagnostics = replace(diagnostics, table=mixing_of_each(reported))
    settings = Settings(**description["settings"])
    fit: Fit = model.fit_class(model, idata, raw, reported, diagnostics, settings)
    fit._check_stored()
    fit.faults = tuple(fit._format_1_faults() if format_1 else description["faults"])
    return fit


def _with_tail_ess(diagnostics: Diagnostics, posterior: xr.Dataset) -> Diagnostics:
    """Add what format 1 left out of a verdict. Where the draws were not shared, the bulk stands."""
    table = diagnostics.table
    tails = mixing_of_each(posterior)["ess_tail"].reindex(table.index).fillna(table["ess"])
    return replace(diagnostics, table=table.assign(ess_tail=tails)[["ess", "ess_tail", "r_hat"]])
