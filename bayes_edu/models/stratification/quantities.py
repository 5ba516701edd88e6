"""The results, as functions of the sampler's draws."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayes_edu.inference.draws import SAMPLE, pooled

if TYPE_CHECKING:
    from bayes_edu.models.stratification.model import LatentPrincipalStratification

GRID_POINTS = 41
_AS_DRAWN = (
    *("effect_intercept", "effect_curvature", "control_slope", "intercept", "outcome_sd"),
    *("outcome_group_sd", "trait_sd", "trait_group_sd", "difficulty_mean", "difficulty_sd"),
    "sample_trait_mean",
)


def mean_slope(draws: xr.Dataset) -> xr.DataArray:
    """Return the slope of the effect at the mean trait, which is also its mean slope."""
    curvature = draws.get("effect_curvature", 0)
    return draws["effect_slope"] + 2 * curvature * draws["sample_trait_mean"]


def reported(model: "LatentPrincipalStratification", draws: xr.Dataset) -> xr.Dataset:
    """Return the effects, every regression coefficient in the covariates' units, and every SD."""
    mean, sd, unit = draws["sample_trait_mean"], draws["sample_trait_sd"], model.pooled_sd
    average = draws["effect_intercept"] + draws["effect_slope"] * mean
    average = average + draws.get("effect_curvature", 0) * (mean**2 + sd**2)
    slope = mean_slope(draws)
    results = {
        "average_effect": average,
        "standardized_effect": average / unit,
        "effect_slope": draws["effect_slope"],
        "slope_per_sd": slope * sd / unit,
        "slope_per_iqr": slope * draws["sample_trait_iqr"] / unit,
    }
    results |= {name: draws[name] for name in _AS_DRAWN if name in draws}
    for side in ("outcome", "trait") if model.trial.design.names else ():
        standardized = draws[f"standardized_{side}_coefficients"]
        results[f"{side}_coefficients"] = standardized / model.trial.design.scale
    return xr.Dataset(results)


def population(model: "LatentPrincipalStratification", draws: xr.Dataset) -> xr.Dataset:
    """Return the reported quantities, the items' parameters and the spread of the trait."""
    results = reported(model, draws)
    results.update(draws[["item_difficulty", "sample_trait_sd", "sample_trait_iqr"]])
    if "log_discrimination_raw" in draws:
        raw = draws["log_discrimination_raw"]
        results["item_discrimination"] = np.exp(raw - raw.mean("item"))
    return results


def people(model: "LatentPrincipalStratification", joint: xr.Dataset) -> xr.Dataset:
    """Return the traits, and the effects of groups and blocks."""
    results = joint[[name for name in ("trait", "block_effect") if name in joint]]
    sizes = list(map(len, model.trial.groups))
    for side in ("trait", "outcome") if sizes else ():
        sds = np.repeat(joint[f"{side}_group_sd"].to_numpy().astype(np.float32), sizes, axis=-1)
        results[f"{side}_group_effect"] = joint[f"{side}_group_raw"] * sds
    return results


def columns_of(draws: xr.Dataset, name: str) -> np.ndarray:
    """Return a variable as (draw, element) over all chains; zeros if the model leaves it out."""
    values = pooled(draws[name] if name in draws else np.zeros([draws.sizes[d] for d in SAMPLE]))
    return values.reshape(len(values), -1)


def trait_grid(traits: np.ndarray) -> np.ndarray:
    """Return evenly spaced values over the middle 95% of these traits."""
    low, high = np.quantile(traits, [0.025, 0.975])
    return np.linspace(low, high, GRID_POINTS)


def effect_at(draws: xr.Dataset, trait: np.ndarray) -> np.ndarray:
    """Return the effect at traits given as (point,) or (draw, point), as (draw, point)."""
    steepness = columns_of(draws, "effect_slope") + columns_of(draws, "effect_curvature") * trait
    return columns_of(draws, "effect_intercept") + steepness * trait
