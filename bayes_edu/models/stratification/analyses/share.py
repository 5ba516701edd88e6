"""The first attempt: stratify on the observed share of items mastered.

It is the same pair of regressions with the standardized share as an observed trait, so the same
sweep fits it. The sweep's shift of the traits plays the part of the share's intercept.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import DataError, proportion, unknown
from bayes_edu.inference.diagnostics import Diagnostics
from bayes_edu.inference.sampler import Settings, Values
from bayes_edu.inference.settings import fit_settings
from bayes_edu.inference.tuned import sample_tuned
from bayes_edu.models.stratification.plots import share_plot
from bayes_edu.models.stratification.quantities import (
    GRID_POINTS,
    columns_of,
    effect_at,
    mean_slope,
    of_arm,
    stacked,
)
from bayes_edu.output.tables import intervals, number

if TYPE_CHECKING:
    from bayes_edu.models.stratification.model import LatentPrincipalStratification

_COMPARED = ("average_effect", "standardized_effect", "slope_per_sd", "slope_per_iqr")
_OPTIONS = ("random_seed", "draws", "cores", "progressbar")


def _refit(
    model: "LatentPrincipalStratification", standardized: np.ndarray, settings: Settings
) -> tuple[xr.Dataset, Diagnostics]:
    """Fit with traits held at these values, as (trait, student), wherever they are not NaN."""
    sampler = model._sampler()

    def start(rng: np.random.Generator) -> Values:
        values = sampler.start(rng)
        trait = np.where(np.isnan(standardized), values["trait"], standardized)
        return {**values, "trait": trait, "difficulty_mean": 0 * values["difficulty_mean"]}

    def results(draws: xr.Dataset) -> xr.Dataset:
        return model._reported(draws).drop_vars("difficulty_sd")

    pinned = replace(sampler, data=sampler.data._replace(pinned=True), start=start, running=())
    run = sample_tuned(pinned, results, settings)
    return results(run.draws), run.diagnostics


def observed_share(
    model: "LatentPrincipalStratification",
    fitted: xr.Dataset,
    curves: Mapping[str, pd.DataFrame],
    own: Settings,
    prob: float,
    options: Mapping[str, Any],
) -> CheckResult:
    """Fit, and compare with a fit's draws and curves. See ``StratificationFit.observed_share``."""
    for name in options.keys() - set(_OPTIONS):
        raise unknown("option", name, _OPTIONS)
    proportion("prob", prob)
    trial = model.trial
    shares = trial.student_means(trial.credit(model.observed["response"]))
    shares = np.where(trial.arm == trial.logged[:, None], shares, np.nan)
    centres, scales = (moment(shares, axis=1, keepdims=True) for moment in (np.nanmean, np.nanstd))
    if scales.min() < 1e-9:
        raise DataError("Every student mastered the same share, so it cannot stratify them.")
    seed = own.seed if options.get("random_seed") is None else options["random_seed"]
    count, cores, bar = (
        options.get("draws", own.draws),
        options.get("cores"),
        options.get("progressbar", True),
    )
    # No person-level draw is needed, so the budget is the least that there is.
    settings = fit_settings(count, own.chains, cores, seed, "auto", bar, 1e-9, None)
    refitted, diagnostics = _refit(model, (shares - centres) / scales, settings)

    def rows(source: xr.Dataset, names: list[str]) -> pd.DataFrame:
        return intervals(np.hstack([columns_of(source, name) for name in names]), prob, names)

    tables, naive, sentences = {}, {}, []
    for name, share, centre, scale in zip(trial.logged_names, shares, centres, scales, strict=True):
        draws = of_arm(refitted, name)
        draws["slope_per_share"] = mean_slope(draws) / scale.item()
        parts = {
            "observed share": rows(draws, [*_COMPARED, "slope_per_share"]),
            "latent trait": rows(of_arm(fitted, name), list(_COMPARED)),
        }
        tables[name] = pd.concat(parts, names=["stratified on", "quantity"])
        grid = pd.Index(np.linspace(np.nanmin(share), np.nanmax(share), GRID_POINTS), name="share")
        trait = (grid.to_numpy() - centre) / scale + columns_of(draws, "difficulty_mean")
        naive[name] = pd.DataFrame(effect_at(draws, trait), columns=grid)
        first, second = (number(part["mean"]["slope_per_sd"]) for part in parts.values())
        sentences.append(
            f"{name}: " * trial.several + f"For one SD of the observed share the effect changes "
            f"by {first} SDs, against {second} for one SD of the trait."
        )
    sentences.append(
        "The share is bounded and noisy, and depends on how many and which items a student "
        "worked, so prefer the trait."
    )
    lines = {name: intervals(x.to_numpy(), prob, x.columns) for name, x in naive.items()}
    return CheckResult(
        "Stratifying on the observed share",
        " ".join(sentences if diagnostics.converged else [*sentences, repr(diagnostics)]),
        stacked(trial, tables),
        partial(share_plot, naive, curves, prob, model.latent_label),
        details={"curve": stacked(trial, lines)},
        unconverged=int(not diagnostics.converged),
    )
