"""The results, as functions of the sampler's draws."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.inference.draws import SAMPLE, pooled
from bayes_edu.models.stratification.data.specification import Specification
from bayes_edu.models.stratification.data.trial import Trial

GRID_POINTS = 41
SLOPES = ("effect_slope", "slope_per_sd", "slope_per_iqr")
_AS_DRAWN = (
    *("effect_intercept", "effect_curvature", "control_slope", "intercept", "outcome_sd"),
    *("outcome_group_sd", "trait_sd", "trait_group_sd", "difficulty_mean", "difficulty_sd"),
    "sample_trait_mean",
)


def of_arm(draws: xr.Dataset, name: str) -> xr.Dataset:
    """Return one treated arm's draws, as a trial with no other would hold them."""
    if "logged_arm" not in draws.dims:
        return draws
    dims = [dim for dim in ("arm", "logged_arm", "unlogged_arm") if dim in draws.dims]
    lacking = [dim for dim in dims if name not in draws[dim]]
    return draws.drop_dims(lacking).sel({d: name for d in dims if d not in lacking}, drop=True)


def columns_of(draws: xr.Dataset, name: str) -> np.ndarray:
    """Return a variable as (draw, element) over all chains; zeros if the model leaves it out."""
    values = pooled(draws[name] if name in draws else np.zeros([draws.sizes[d] for d in SAMPLE]))
    return values.reshape(len(values), -1)


def mean_slope(draws: xr.Dataset) -> xr.DataArray:
    """Return the slope of the effect at the mean trait, which is also its mean slope."""
    curvature = draws.get("effect_curvature", 0)
    return draws["effect_slope"] + 2 * curvature * draws["sample_trait_mean"]


def effect_at(draws: xr.Dataset, trait: np.ndarray) -> np.ndarray:
    """Return one arm's latent effect at traits, (point,) or (draw, point), as (draw, point)."""
    steepness = columns_of(draws, "effect_slope") + columns_of(draws, "effect_curvature") * trait
    return columns_of(draws, "effect_intercept") + steepness * trait


def trait_grid(traits: np.ndarray) -> np.ndarray:
    """Return evenly spaced values over the middle 95% of these traits."""
    low, high = np.quantile(traits, [0.025, 0.975])
    return np.linspace(low, high, GRID_POINTS)


def noise_sd(spec: Specification, draws: xr.Dataset, arm: int, known: int) -> np.ndarray:
    """Return an arm's residual SD as (draw, 1), if only the trait of arm ``known`` is given."""
    parts = (columns_of(draws, "control_slope") * columns_of(draws, "trait_sd")) ** 2
    unknown = parts[:, spec.trial.logged != known].sum(axis=1, keepdims=True)
    return np.sqrt(columns_of(draws, "outcome_sd")[:, [arm]] ** 2 + unknown)


def _latent_average(spec: Specification, draws: xr.Dataset) -> xr.DataArray:
    mean, sd = draws["sample_trait_mean"], draws["sample_trait_sd"]
    varying = draws["effect_slope"] * mean + draws.get("effect_curvature", 0) * (mean**2 + sd**2)
    if spec.trial.several:
        varying = varying.rename(logged_arm="arm").reindex(arm=draws["arm"], fill_value=0.0)
    return draws["effect_intercept"] + varying


def _on_the_scale(spec: Specification, draws: xr.Dataset) -> tuple[xr.DataArray, xr.DataArray]:
    """Return the average effects in the outcome's units, and the pooled SD of latent outcomes."""
    grid, own = pooled(draws["latent_grid"]), spec.family.pooled(draws)
    means, variances = np.empty((2, len(grid), len(spec.trial.names)))
    for arm, share in enumerate(pooled(draws["latent_shares"]).transpose(1, 0, 2)):
        sd, away = noise_sd(spec, draws, arm, arm), grid - np.vecdot(share, grid)[:, None]
        means[:, arm] = np.vecdot(share, spec.family.expected(grid, sd, own))
        variances[:, arm] = np.vecdot(share, away**2) + sd[:, 0] ** 2
    spread = np.sqrt(np.average(variances, axis=1, weights=np.bincount(spec.trial.arm)))
    pairs = (draws["effect_intercept"], means[:, 1:] - means[:, :1]), (draws["intercept"], spread)
    average, unit = (like.copy(data=values.reshape(like.shape)) for like, values in pairs)
    return average, unit


def _contrasts(values: xr.DataArray, name: str) -> dict[str, xr.DataArray]:
    """Return each arm's value less that of each later arm."""
    dim = values.dims[-1]
    pairs = list(combinations(values[dim].to_numpy().tolist(), 2))
    if not pairs:
        return {}
    first, second = (values.sel({dim: list(arms)}).to_numpy() for arms in zip(*pairs, strict=True))
    labels = {f"{name}_pair": [f"{a} - {b}" for a, b in pairs]}
    return {f"{name}_contrast": xr.DataArray(first - second, labels, (*SAMPLE, *labels))}


def reported(spec: Specification, pooled_sd: float, draws: xr.Dataset) -> xr.Dataset:
    """Return the effects, every regression coefficient in the covariates' units, and every SD."""
    if spec.family.plain:
        average, unit = _latent_average(spec, draws), xr.DataArray(pooled_sd)
    else:
        average, unit = _on_the_scale(spec, draws)
    slope, design = mean_slope(draws), spec.trial.design
    results = {
        "average_effect": average,
        "standardized_effect": average / pooled_sd,
        "effect_slope": draws["effect_slope"],
        "slope_per_sd": slope * draws["sample_trait_sd"] / unit,
        "slope_per_iqr": slope * draws["sample_trait_iqr"] / unit,
    }
    if spec.trial.several:
        results |= _contrasts(average, "effect") | _contrasts(results["slope_per_sd"], "slope")
    results |= {name: draws[name] for name in _AS_DRAWN if name in draws}
    for name in ("outcome_coefficients", "trait_coefficients", "moderation"):
        if f"standardized_{name}" in draws:
            results[name] = draws[f"standardized_{name}"] / design.scale
    return xr.Dataset(results).assign(spec.family.reported(draws))


def population(spec: Specification, pooled_sd: float, draws: xr.Dataset) -> xr.Dataset:
    """Return the reported quantities, the items' parameters and the spread of the trait."""
    trial, results = spec.trial, reported(spec, pooled_sd, draws)
    results.update(draws[["item_difficulty", "sample_trait_sd", "sample_trait_iqr"]])
    for name in SLOPES if trial.several else ():
        results[name] = results[name].rename(logged_arm="arm").reindex(arm=results["arm"])
    slope: Any = xr.ones_like(draws["item_difficulty"])
    if spec.two_parameter:
        raw, sizes = draws["log_discrimination_raw"], np.diff(trial.first_item)
        centres = np.add.reduceat(raw.to_numpy(), trial.first_item[:-1], axis=-1) / sizes
        slope = results["item_discrimination"] = np.exp(raw - np.repeat(centres, sizes, axis=-1))
    if "threshold_gap" in draws:
        item = np.repeat(np.arange(trial.top.size), np.where(trial.top > 1, trial.top, 0))
        above = spec.heights(draws["threshold_gap"].to_numpy()) / slope.to_numpy()[..., item]
        thresholds = draws["item_difficulty"].to_numpy()[..., item] + above
        results["item_threshold"] = (*SAMPLE, "step"), thresholds
        results = results.assign_coords(step=spec.coords["step"])
    return results


def people(spec: Specification, joint: xr.Dataset) -> xr.Dataset:
    """Return the traits, and the effects of groups and blocks."""
    results = joint[[name for name in ("trait", "block_effect") if name in joint]]
    sizes = list(map(len, spec.trial.groups))
    for side in ("trait", "outcome") if sizes else ():
        sds = np.repeat(joint[f"{side}_group_sd"].to_numpy().astype(np.float32), sizes, axis=-1)
        results[f"{side}_group_effect"] = joint[f"{side}_group_raw"] * sds
    return results


def last_draw(draws: xr.Dataset) -> xr.Dataset:
    """Return one draw, keeping its dims."""
    return draws.isel(chain=[-1], draw=[-1])


def stacked(trial: Trial, parts: Mapping[str, pd.DataFrame], level: str = "arm") -> pd.DataFrame:
    """Return the one treated arm's table, or those of several under a level of the index."""
    return pd.concat(parts, names=[level]) if trial.several else next(iter(parts.values()))
