"""Save a fit as one netCDF file, and open it again. Nothing is pickled."""

import json
import warnings
from dataclasses import asdict, dataclass, fields
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import bayes_edu
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, DataWarning
from bayes_edu.fit import Fit
from bayes_edu.inference.diagnostics import Diagnostics
from bayes_edu.inference.sampler import Settings
from bayes_edu.model import Model
from bayes_edu.output.atomic import replacing
from bayes_edu.output.tables import Summary

FORMAT = 1
_OURS = "bayes_edu"  # the group that holds all but the ArviZ data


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


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda x: x.tolist())


def _pack(table: pd.DataFrame) -> xr.Dataset:
    """Store a table by position, since netCDF restricts names and users do not."""
    arrays, columns = {}, []
    for place, values in enumerate([table.index.to_series(), *(table[name] for name in table)]):
        column: dict[str, Any] = {"name": values.name, "dtype": str(values.dtype)}
        if not (isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiub"):
            labels = values.astype("category").cat
            column |= {"labels": labels.categories.tolist(), "ordered": bool(labels.ordered)}
            values = labels.codes
        arrays[f"column_{place}"] = ("row", values.to_numpy())
        columns.append(column)
    return xr.Dataset(arrays, attrs={"columns": _json(columns), "attrs": _json(table.attrs)})


def _unpack(stored: xr.Dataset) -> pd.DataFrame:
    columns = []
    for place, column in enumerate(json.loads(stored.attrs["columns"])):
        values: Any = stored[f"column_{place}"].to_numpy()
        if "labels" in column:
            values = pd.Categorical.from_codes(values, column["labels"], column["ordered"])
        columns.append(pd.Series(values, name=column["name"]).astype(column["dtype"]))
    index, *rest = columns
    table = pd.DataFrame({values.name: values for values in rest}, index=index.index)
    table.index = pd.Index(index)
    table.attrs = json.loads(stored.attrs["attrs"])
    return table


def _without(dataset: xr.Dataset, dims: tuple[str, ...]) -> xr.Dataset:
    return dataset.drop_dims(dims, errors="ignore")


def save(fit: Fit, path: str | PathLike[str], include_data: bool) -> None:
    """Write the file. See ``Fit.save``."""
    model, diagnostics = fit.model, fit.diagnostics
    verdict = {f.name: getattr(diagnostics, f.name) for f in fields(diagnostics) if f.compare}
    description: dict[str, Any] = {
        "model": type(model).__name__,
        "diagnostics": verdict,
        "versions": {name: version(name) for name in ("bayes_edu", "pymc", "arviz", "numba")},
    }
    ours = {"diagnostics": _pack(diagnostics.table)}
    if include_data:
        groups = {name: group.to_dataset() for name, group in fit.idata.children.items()}
        ours |= {"raw": fit.raw, "reported": fit.reported}
        ours |= {f"table_{name}": _pack(table) for name, table in model.tables.items()}
        description |= {
            "tables": list(model.tables),
            "options": model.options,
            "priors": model.priors.to_dict(),
            "changed_priors": model.priors.changes,
            "data_summary": model.data_summary.rows,
            "settings": asdict(fit.settings),
        }
    else:
        groups = {
            name: _without(fit.idata[name].to_dataset(), model.private_dims)
            for name in ("posterior", "sample_stats")
        }
        ours["summary"] = _pack(fit.summary())
    root = xr.Dataset(attrs={"bayes_edu_format": FORMAT, "bayes_edu": _json(description)})
    groups |= {f"{_OURS}/{name}": dataset for name, dataset in ours.items()}
    with replacing(path) as temporary:
        xr.DataTree.from_dict({"/": root, **groups}).to_netcdf(temporary, engine="h5netcdf")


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
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as opened:
            tree = opened.load()
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise DataError(f"{path} is cut short, damaged, or not a saved fit: {error}") from error
    if "bayes_edu_format" not in tree.attrs:
        raise DataError(f"{path} is a netCDF file, but not a fit that bayes_edu saved.")
    if (found := tree.attrs["bayes_edu_format"]) != FORMAT:
        raise DataError(
            f"{path} is in format {found}, and this version reads format {FORMAT}. "
            "Upgrade bayes_edu to open it."
        )
    try:
        return _restore(tree)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise DataError(f"{path} has been edited or damaged: {error!r}") from error


def _restore(tree: xr.DataTree) -> Fit | SharedFit:
    description = json.loads(tree.attrs["bayes_edu"])
    groups = {name: group.to_dataset() for name, group in tree.children.items() if name != _OURS}
    ours = {name: group.to_dataset() for name, group in tree[_OURS].children.items()}
    idata = xr.DataTree.from_dict(groups)
    verdict = description["diagnostics"] | {"notes": tuple(description["diagnostics"]["notes"])}
    diagnostics = Diagnostics(_unpack(ours["diagnostics"]), **verdict)
    if "summary" in ours:
        table = _unpack(ours["summary"])
        return SharedFit(idata, diagnostics, Summary.of(table, table.attrs["notes"]))
    model_class = getattr(bayes_edu, description["model"])
    if not issubclass(model_class, Model):
        raise TypeError(f"{description['model']} is not a model")
    tables = {name: _unpack(ours[f"table_{name}"]) for name in description["tables"]}
    # The constructor validates the stored tables as it would a user's.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        model = model_class(**tables, **description["options"], priors=description["priors"])
    model.priors.changes = description["changed_priors"]
    model.data_summary = DataSummary(description["data_summary"])
    settings = Settings(**description["settings"])
    fit: Fit = model.fit_class(model, idata, ours["raw"], ours["reported"], diagnostics, settings)
    fit._check_stored()
    return fit
