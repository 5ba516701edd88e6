"""Ways to lay out draws: pooled over chains, thinned, one at a time, or scalar by scalar."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

SAMPLE = ("chain", "draw")


def pooled(draws: Any) -> np.ndarray:
    """Return an array or a variable with the draws of all chains along one first axis."""
    values = np.asarray(draws)
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def points(draws: xr.Dataset) -> Iterator[dict[str, np.ndarray]]:
    """Yield each draw as a dict of arrays, chain by chain."""
    arrays = {str(name): draws[name].transpose("chain", "draw", ...).to_numpy() for name in draws}
    for index in np.ndindex(draws.sizes["chain"], draws.sizes["draw"]):
        yield {name: np.asarray(array[index]) for name, array in arrays.items()}


def spaced(draws: xr.Dataset, most: int | None) -> xr.Dataset:
    """Keep at most about ``most`` draws in all, evenly spaced within each chain."""
    each = draws.sizes["draw"] if most is None else max(1, most // draws.sizes["chain"])
    return draws.isel(draw=slice(None, None, -(-draws.sizes["draw"] // each)))


def element_names(variable: xr.DataArray) -> Iterator[str]:
    """Name each scalar in a variable as ArviZ does: ``name[label, label]``."""
    labels = [variable[dim].to_numpy() for dim in variable.dims if dim not in ("chain", "draw")]
    for combination in product(*labels):
        suffix = f"[{', '.join(map(str, combination))}]" if combination else ""
        yield f"{variable.name}{suffix}"


def flatten(draws: xr.Dataset) -> tuple[list[str], np.ndarray]:
    """Return the name of each scalar and its draws, as (scalar, chain, draw)."""
    shape = (draws.sizes["chain"], draws.sizes["draw"])
    variables = [v.transpose(..., "chain", "draw") for v in draws.data_vars.values() if v.size]
    names = [name for variable in variables for name in element_names(variable)]
    blocks = [variable.to_numpy().reshape(-1, *shape) for variable in variables]
    values = np.concatenate(blocks or [np.empty((0, *shape))], dtype=float)
    return names, np.ascontiguousarray(values)
