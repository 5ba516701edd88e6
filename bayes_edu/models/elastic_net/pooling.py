"""Plausible values: one run for each, pooled along ``draw``."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.inference.diagnostics import Diagnostics
from bayes_edu.inference.draws import flatten
from bayes_edu.inference.memory import require_memory
from bayes_edu.inference.sampler import Run, Settings

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.model import ElasticNetLogit

VALUE = "plausible_value"


def pooled_run(model: "ElasticNetLogit", settings: Settings) -> Run:
    """Sample each value's posterior, and judge each one's convergence on its own."""
    columns = model.options["outcome"]
    size = (
        len(columns)
        * settings.draws
        * settings.chains
        * (model.matrix.shape[1] + len(model.groups))
    )
    require_memory(40.0 * size, "This fit", "Ask for fewer draws or chains.")
    seeds = np.random.default_rng(settings.seed).integers(2**62, size=len(columns))
    runs: dict[str, Run] = {}
    for place, (column, seed) in enumerate(zip(columns, seeds, strict=True)):
        try:
            run = model.plausible_value(place)._run(replace(settings, seed=int(seed)))
        except KeyboardInterrupt:
            if not runs:
                raise
            break
        runs[str(column)] = run
        if run.diagnostics.interrupted:
            break
    verdicts = [run.diagnostics for run in runs.values()]
    diagnostics = Diagnostics(
        pd.concat(
            run.diagnostics.table.add_suffix(f" for {name}", axis=0) for name, run in runs.items()
        ),
        draws=verdicts[0].draws,
        sweeps_per_draw=max(verdict.sweeps_per_draw for verdict in verdicts),
        interrupted=len(runs) < len(columns) or verdicts[-1].interrupted,
        divergences=sum(verdict.divergences for verdict in verdicts),
        notes=(f"Each of {len(runs)} plausible values was judged on its own.",),
    )
    draws = _pool({name: run.draws for name, run in runs.items()})
    return Run(
        draws, draws, _pool({name: run.sample_stats for name, run in runs.items()}), diagnostics
    )


def _pool(parts: dict[str, xr.Dataset]) -> xr.Dataset:
    names = np.repeat(list(parts), [part.sizes["draw"] for part in parts.values()]).astype(object)
    pooled = xr.concat(list(parts.values()), "draw", join="inner")
    return pooled.assign_coords({"draw": np.arange(names.size), VALUE: ("draw", names)})


def draws_of(pooled: xr.Dataset, column: Any) -> xr.Dataset:
    """Return the draws that belong to one plausible value, numbered from 0."""
    part = pooled.isel(draw=pooled[VALUE].to_numpy() == str(column)).drop_vars(VALUE)
    return part.assign_coords(draw=np.arange(part.sizes["draw"]))


def variance_shares(pooled: xr.Dataset) -> pd.DataFrame:
    """Split each quantity's variance into that within and that between plausible values."""
    columns = pd.unique(pooled[VALUE].to_numpy())
    parts = [flatten(draws_of(pooled, column)) for column in columns]
    within = np.mean([values.var(axis=(1, 2)) for _, values in parts], axis=0)
    between = np.var([values.mean(axis=(1, 2)) for _, values in parts], axis=0, ddof=1)
    added = (1 + 1 / len(columns)) * between
    table = {
        "within_sd": within**0.5,
        "between_sd": between**0.5,
        "total_sd": (within + added) ** 0.5,
    }
    return pd.DataFrame(table | {"share": added / (within + added)}, parts[0][0])


def _rows_of(table: pd.DataFrame, column: Any) -> pd.DataFrame:
    suffix = f" for {column}"
    return table[table.index.str.endswith(suffix)].rename(lambda name: name.removesuffix(suffix))


def worst(table: pd.DataFrame, columns: list[Any]) -> pd.DataFrame:
    """Return each quantity's smallest ESS and largest R-hat over the plausible values."""
    by_quantity = pd.concat(_rows_of(table, column) for column in columns).groupby(level=0)
    return by_quantity.agg({"ess": "min", "r_hat": "max"})


def run_of(draws: xr.Dataset, stats: xr.Dataset, pooled: Diagnostics, column: Any) -> Run:
    """Rebuild one value's run from its draws and the pooled verdict."""
    diagnostics = Diagnostics(
        _rows_of(pooled.table, column),
        draws=draws.sizes["chain"] * draws.sizes["draw"],
        sweeps_per_draw=int(stats["sweeps"].max()) if "sweeps" in stats else 0,
        interrupted=pooled.interrupted,
        divergences=int(stats["diverging"].sum()) if "diverging" in stats else 0,
    )
    return Run(draws, draws, stats, diagnostics)
