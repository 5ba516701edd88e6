"""Save a fit as one netCDF file. Nothing is pickled."""

import json
import zlib
from collections.abc import Buffer
from dataclasses import asdict, fields
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.output.atomic import write_whole

if TYPE_CHECKING:
    from bayes_edu.fit import Fit

FORMAT = 2
_SEAL = b"bayes_edu CRC-32"  # after the end of the HDF5 data, where readers do not look
OURS = "bayes_edu"  # the group that holds all but the ArviZ data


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


def unpack(stored: xr.Dataset) -> pd.DataFrame:
    """Rebuild a stored table."""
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


def save(fit: "Fit", path: str | PathLike[str], include_data: bool) -> None:
    """Write the file. See ``Fit.save``."""
    # HDF5 ends the process when a write fails, so it is given memory to write to, never a disk.
    write_whole(path, lambda: _sealed(_netcdf(_tree(fit, include_data))))


def _sealed(content: Buffer) -> list[Buffer]:
    """Add a checksum of the whole: HDF5 has none for its heap, and can hang on a damaged one."""
    return [content, _SEAL + zlib.crc32(content).to_bytes(4)]


def seal_is_broken(path: Path) -> bool:
    """Say whether a file has changed under its seal. One that another program rewrote has none."""
    whole = memoryview(path.read_bytes())
    end = len(whole) - len(_SEAL) - 4
    return whole[end:-4] == _SEAL and whole[end:] != _sealed(whole[:end])[1]


def _netcdf(tree: xr.DataTree) -> Any:
    """Encode a tree so that one of HDF5's checksums covers every value and label in it."""
    encoding = {
        node.path: {
            name: _checked(array) for name, array in node.to_dataset(False).variables.items()
        }
        for node in tree.subtree
    }
    return tree.to_netcdf(engine="h5netcdf", encoding=encoding)


def _checked(array: xr.Variable) -> dict[str, Any]:
    # Text of variable length would go to a heap that has no checksum.
    text = {"dtype": "S1"} if array.dtype.kind in "OUT" else {}
    # Zeros pass Fletcher's checksum, but not zlib's frame, which at level 0 only copies.
    filters = {"fletcher32": True, "compression": "gzip", "compression_opts": 0}
    return text | (filters if array.ndim and array.size else {})


def _tree(fit: "Fit", include_data: bool) -> xr.DataTree:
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
            "faults": fit.faults,
        }
    else:
        groups = {
            name: _without(fit.idata[name].to_dataset(), model.private_dims)
            for name in ("posterior", "sample_stats")
        }
        ours["summary"] = _pack(fit.summary())
    root = xr.Dataset(attrs={"bayes_edu_format": FORMAT, "bayes_edu": _json(description)})
    groups |= {f"{OURS}/{name}": dataset for name, dataset in ours.items()}
    return xr.DataTree.from_dict({"/": root, **groups})
