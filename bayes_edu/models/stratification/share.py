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
from bayes_edu.inference.sampler import Values
from bayes_edu.inference.settings import fit_settings
from bayes_edu.inference.tuned import sample_tuned
from bayes_edu.models.stratification.plots import share_plot
from bayes_edu.models.stratification.quantities import (
    GRID_POINTS,
    columns_of,
    effect_at,
    mean_slope,
    reported,
)
from bayes_edu.output.tables import intervals, number

if TYPE_CHECKING:
    from bayes_edu.models.stratification.fit import StratificationFit

_COMPARED = ("average_effect", "standardized_effect", "slope_per_sd", "slope_per_iqr")
_OPTIONS = ("random_seed", "draws", "cores", "progressbar")


def observed_share(
    fit: "StratificationFit", prob: float, options: Mapping[str, Any]
) -> CheckResult:
    """Fit and compare. See ``StratificationFit.observed_share``."""
    for name in options.keys() - set(_OPTIONS):
        raise unknown("option", name, _OPTIONS)
    proportion("prob", prob)
    model, own = fit.model, fit.settings
    share = model.trial.student_means(model.observed["response"])
    centre, scale = np.nanmean(share), np.nanstd(share)
    if scale < 1e-9:
        raise DataError("Every student mastered the same share, so it cannot stratify them.")
    sampler = model._sampler()

    def start(rng: np.random.Generator) -> Values:
        values = sampler.start(rng)
        trait = np.where(np.isnan(share), values["trait"], (share - centre) / scale)
        return {**values, "trait": trait, "difficulty_mean": np.zeros(())}

    def results(draws: xr.Dataset) -> xr.Dataset:
        return reported(model, draws).drop_vars("difficulty_sd")

    defaults = own.seed, own.draws, own.cores, own.progressbar
    seed, count, cores, progressbar = map(options.get, _OPTIONS, defaults)
    # No person-level draw is needed, so the budget is the least that there is.
    settings = fit_settings(count, own.chains, cores, seed, "auto", progressbar, 1e-9, None)
    pinned = replace(sampler, data=sampler.data._replace(pinned=True), start=start, running=())
    run = sample_tuned(pinned, results, settings)
    draws = results(run.draws).assign(slope_per_share=mean_slope(run.draws) / scale)

    def rows(source: xr.Dataset, names: list[str]) -> pd.DataFrame:
        return intervals(np.hstack([columns_of(source, name) for name in names]), prob, names)

    parts = {
        "observed share": rows(draws, [*_COMPARED, "slope_per_share"]),
        "latent trait": rows(fit.reported, list(_COMPARED)),
    }
    table = pd.concat(parts, names=["stratified on", "quantity"])
    grid = pd.Index(np.linspace(np.nanmin(share), np.nanmax(share), GRID_POINTS), name="share")
    trait = (grid.to_numpy() - centre) / scale + columns_of(draws, "difficulty_mean")
    curves = pd.DataFrame(effect_at(draws, trait), columns=grid)
    naive, latent = (number(part["mean"]["slope_per_sd"]) for part in parts.values())
    verdict = (
        f"For one SD of the observed share the effect changes by {naive} SDs, against {latent} "
        "for one SD of the trait. The share is bounded and noisy, and depends on how many and "
        "which items a student worked, so prefer the trait."
    )
    if not run.diagnostics.converged:
        verdict += f" {run.diagnostics!r}"
    plot = partial(share_plot, curves, fit.effect_draws(), prob, model.outcome_label)
    return CheckResult(
        "Stratifying on the observed share",
        verdict,
        table,
        plot,
        details={"curve": intervals(curves.to_numpy(), prob, grid)},
        unconverged=int(not run.diagnostics.converged),
    )
