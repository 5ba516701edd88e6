"""Plausible values: one run for each, pooled along ``draw``, and Rubin's rules."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.inference.diagnostics import Diagnostics, mixing_table
from bayes_edu.inference.draws import flatten
from bayes_edu.inference.progress import fit_progress
from bayes_edu.inference.sampler import Run, Settings

VALUE = "plausible_value"
IMPUTATION = "imputation"  # numbered, it names a run that has no plausible value to itself


def rubin(estimates: Any, variances: Any) -> tuple[Any, Any]:
    """Return the pooled estimate and its variance, from each value's along the first axis."""
    count = len(estimates)
    between = np.var(estimates, axis=0, ddof=1) if count > 1 else 0.0
    return np.mean(estimates, axis=0), np.mean(variances, axis=0) + (1 + 1 / count) * between


def pooled_run(
    names: Sequence[str], run: Callable[[int, Settings], Run], settings: Settings
) -> Run:
    """Sample each value's posterior by ``run(place, settings)``, and judge each on its own."""
    seeds = np.random.default_rng(settings.seed).integers(2**62, size=len(names))
    budget, runs = settings.memory_budget / len(names), {}
    with fit_progress(settings.progressbar and settings.sampler != "nuts") as progress:
        for place, (name, seed) in enumerate(zip(names, seeds, strict=True)):
            progress.start_run(name, len(names) - place - 1)
            try:
                runs[name] = run(place, replace(settings, seed=int(seed), memory_budget=budget))
            except KeyboardInterrupt:
                if not runs:
                    raise
                break
            if runs[name].diagnostics.interrupted:
                break
    kind = "imputations" if names[0] == f"{IMPUTATION} 1" else "plausible values"
    verdicts = [run.diagnostics for run in runs.values()]
    own_notes = dict.fromkeys(note for verdict in verdicts for note in verdict.notes)
    diagnostics = replace(
        verdicts[0],
        table=_stacked({name: run.diagnostics.table for name, run in runs.items()}),
        sweeps_per_draw=max(verdict.sweeps_per_draw for verdict in verdicts),
        interrupted=len(runs) < len(names) or verdicts[-1].interrupted,
        divergences=sum(verdict.divergences for verdict in verdicts),
        notes=(f"Each of {len(runs)} {kind} was judged on its own.", *own_notes),
    )

    def pool(part: str) -> xr.Dataset:
        parts = {name: getattr(run, part) for name, run in runs.items()}
        return _pool(parts, settings.draws)

    return Run(pool("draws"), pool("joint"), pool("sample_stats"), diagnostics)


def _pool(parts: Mapping[str, xr.Dataset], draws: int) -> xr.Dataset:
    """Join runs of ``draws`` draws, thinned or not, and number the draws straight through."""
    names = np.repeat(list(parts), [part.sizes["draw"] for part in parts.values()]).astype(object)
    numbers = [part["draw"].to_numpy() + place * draws for place, part in enumerate(parts.values())]
    pooled = xr.concat(list(parts.values()), "draw", join="inner")
    return pooled.assign_coords({"draw": np.concatenate(numbers), VALUE: ("draw", names)})


def names_in(draws: xr.Dataset) -> list[str]:
    """Name the plausible values that these draws pool; none for a single run."""
    return list(pd.unique(draws[VALUE].to_numpy())) if VALUE in draws.coords else []


def draws_of(pooled: xr.Dataset, name: str) -> xr.Dataset:
    """Return the draws that belong to one plausible value, numbered from 0."""
    part = pooled.isel(draw=pooled[VALUE].to_numpy() == name).drop_vars(VALUE)
    return part.assign_coords(draw=np.arange(part.sizes["draw"]))


def variance_shares(pooled: xr.Dataset) -> pd.DataFrame:
    """Split each quantity's variance into that within and that between plausible values."""
    parts = [flatten(draws_of(pooled, name)) for name in names_in(pooled)]
    means = np.array([values.mean(axis=(1, 2)) for _, values in parts])
    variances = np.array([values.var(axis=(1, 2)) for _, values in parts])
    within, (_, total) = variances.mean(axis=0), rubin(means, variances)
    table = {"within_sd": within**0.5, "between_sd": means.std(axis=0, ddof=1)}
    return pd.DataFrame(table | {"total_sd": total**0.5, "share": 1 - within / total}, parts[0][0])


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(table.add_suffix(f" for {name}", axis=0) for name, table in tables.items())


def _rows_of(table: pd.DataFrame, name: str) -> pd.DataFrame:
    suffix = f" for {name}"
    return table[table.index.str.endswith(suffix)].rename(lambda row: row.removesuffix(suffix))


def mixing_of_each(draws: xr.Dataset) -> pd.DataFrame:
    """Return the table of a verdict, for draws that may pool several plausible values."""
    tables = {name: mixing_table(draws_of(draws, name)) for name in names_in(draws)}
    return _stacked(tables) if tables else mixing_table(draws)


def worst(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return each quantity's smallest ESS and largest R-hat over the plausible values, if any."""
    if not names:
        return table
    by_quantity = pd.concat(_rows_of(table, name) for name in names).groupby(level=0)
    return by_quantity.agg({"ess": "min", "ess_tail": "min", "r_hat": "max"})


def run_of(raw: xr.Dataset, stats: xr.Dataset, pooled: Diagnostics, name: str) -> Run:
    """Rebuild one value's run from the pooled draws, their statistics and their verdict."""
    draws = draws_of(raw, name)
    stats = draws_of(stats.sel(draw=raw["draw"]), name)
    diagnostics = replace(
        pooled,
        table=_rows_of(pooled.table, name),
        draws=draws.sizes["chain"] * draws.sizes["draw"],
        sweeps_per_draw=int(stats["sweeps"].max()) if "sweeps" in stats else 0,
        divergences=int(stats["diverging"].sum()) if "diverging" in stats else 0,
        notes=(),
    )
    return Run(draws, draws, stats, diagnostics)
