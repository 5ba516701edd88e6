"""The placebo check: a copy of the treated arm as control, and effects that are known."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from bayes_edu.checks.criterion import z_limit
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.errors import DataError, listing, one_of, proportion
from bayes_edu.inference.settings import resolve_seed
from bayes_edu.models.stratification.plots import placebo_plot
from bayes_edu.models.stratification.predict import LatentOutcomes
from bayes_edu.models.stratification.quantities import (
    columns_of,
    effect_at,
    last_draw,
    mean_slope,
    of_arm,
    trait_grid,
)
from bayes_edu.output.tables import intervals, number

if TYPE_CHECKING:
    from bayes_edu.models.stratification.model import LatentPrincipalStratification

SCENARIOS = ("none", "random", "linear", "quadratic")
_SURPRISE = 0.01  # for all the estimates together


def placebo_tables(
    model: "LatentPrincipalStratification", rng: np.random.Generator, arm: int = 1
) -> dict[str, pd.DataFrame]:
    """Return one treated arm's students, followed by a copy as control.

    The copy is resampled within the coarsest group and gets groups of its own, since an exact
    one would pass too easily. It keeps its blocks.
    """
    trial, options = model.trial, model.options
    treated = np.flatnonzero(trial.arm == arm)
    school = trial.groups[0].index[treated] if trial.groups else np.zeros(treated.size)
    members = pd.Series(treated).groupby(school)
    copied = np.concatenate([rng.choice(rows.to_numpy(), len(rows)) for _, rows in members])
    rows = np.concatenate([treated, copied])
    fake = np.arange(rows.size) >= treated.size
    students = model.tables["students"].iloc[rows].reset_index(drop=True)
    students[options["student"]], students[options["treatment"]] = students.index, 1 - fake
    for group in trial.groups:
        if group.column != options["block"]:
            students[group.column] = group.index[rows] + fake * len(group)
    if trial.block:
        students[options["block"]] = trial.block.index[rows]
    own = trial.arm[trial.student] == arm
    responses = model.tables["responses"][own]
    responses[options["student"]] = np.searchsorted(treated, trial.student[own])
    return {"students": students, "responses": responses}


def _one_draw(model: "LatentPrincipalStratification", replicate: Replicate) -> xr.Dataset:
    """Return one draw. Posterior means of the traits would be too narrow."""
    return last_draw(replicate.fit(model).raw)


def _raised(
    model: "LatentPrincipalStratification", draw: xr.Dataset, arm: int, added: np.ndarray
) -> np.ndarray:
    """Return an arm's outcomes once their latent values have risen by ``added``."""
    trial, family = model.trial, model.family
    latent = LatentOutcomes.of(model.specification, draw, model.observed["outcome"])
    rise, outcomes = np.zeros(trial.arm.size), np.full(trial.arm.size, np.nan)
    rise[trial.arm == arm] = added
    places = np.clip(ndtr(latent.residual), 1e-15, 1 - 1e-15)
    mean = latent.mean + rise[trial.tested]
    outcomes[trial.tested] = family.scores(mean, latent.sd, family.pooled(draw), places)[0]
    return outcomes[trial.arm == arm]


def _refit(
    model: "LatentPrincipalStratification",
    draw: xr.Dataset,
    arm: int,
    size: float,
    prob: float,
    replicate: Replicate,
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Add one effect. Return its estimates, draws of its curve, and the true curve."""
    trial, column = model.trial, model.options["outcome"]
    trait = columns_of(of_arm(draw, trial.names[arm]), "trait")[0, trial.arm == arm].astype(float)
    trait -= trait.mean()
    height = size * model.pooled_sd * model.family.spread / model.observed["outcome"].std()
    scenario, sd = SCENARIOS[replicate.index], trait.std()
    shapes = {
        "none": [0],
        "random": [1],
        "linear": [1, -1 / sd],
        "quadratic": [1.5, 0, -0.5 / sd**2],
    }
    truth = height * np.polynomial.Polynomial(shapes[scenario])
    added = truth(trait) + replicate.rng.normal(0, height * (scenario == "random"), trait.size)
    tables = placebo_tables(model, replicate.rng, arm)
    outcomes = tables["students"][column].to_numpy(copy=True)
    raised = _raised(model, draw, arm, added) if added.any() else outcomes[: trait.size]
    average = np.nanmean(raised - outcomes[: trait.size])
    tables["students"][column] = np.append(raised, outcomes[trait.size :])
    priors = {k: x for k, x in model.priors.changes.items() if k != "standardized_moderation"}
    copied = model._rebuilt(tables, control_label=None, nested=False, priors=priors)
    draws = replicate.fit(copied).reported
    estimates = np.column_stack([np.ravel(draws["average_effect"]), np.ravel(mean_slope(draws))])
    table = intervals(estimates, prob, ["average_effect", "effect_slope"])
    table.insert(0, "truth", [average, truth.deriv()(0)])
    grid = trait_grid(trait)
    curves = effect_at(draws, grid + columns_of(draws, "sample_trait_mean"))
    return table, pd.DataFrame(curves, columns=pd.Index(grid, name="trait")), truth(grid)


def placebo(
    model: "LatentPrincipalStratification",
    size: float,
    prob: float,
    arm: Any,
    options: Mapping[str, Any],
) -> CheckResult:
    """Run the four refits and judge them. See ``LatentPrincipalStratification.placebo``."""
    if not (isinstance(size, Real) and 0 < float(size) <= 10):
        raise DataError(f"size is in SDs of the outcome, above 0 and at most 10; got {size!r}.")
    proportion("prob", prob)
    names = model.trial.logged_names
    name = one_of("arm with logs", names[0] if arm is None else str(arm), names)
    options = {
        **options,
        "random_seed": np.random.default_rng(resolve_seed(options.get("random_seed"))),
    }
    first = run_replicates(partial(_one_draw, model), 1, options, "Measuring the trait")
    task = partial(_refit, model, first.results[0], model.trial.names.index(name), size, prob)
    done = run_replicates(task, len(SCENARIOS), options, "Placebo")
    estimates, curves, truths = (
        {SCENARIOS[index]: result[part] for index, result in done.results.items()}
        for part in range(3)
    )
    table = pd.concat(estimates, names=["effect", "quantity"])
    table["covered"] = table["truth"].between(table["lower"], table["upper"])
    missed = (table["mean"] - table["truth"]).abs() > z_limit(len(table), _SURPRISE) * table["sd"]
    verdict = (
        f"The model misses the truth for {listing(f'{q} ({e})' for e, q in table.index[missed])}, "
        "so distrust it on the real trial."
        if missed.any()
        else "Every average effect and slope is within chance of the truth."
    )
    if "linear" in estimates:
        linear = estimates["linear"].loc["effect_slope"]
        found = "was detected" if linear["upper"] < 0 else "could not be told from zero"
        verdict += f" A true slope of {number(linear['truth'])} {found}."
    if model.options["effect"] == "linear":
        verdict += " A line cannot follow the quadratic effect, and is judged by its mean slope."
    if first.unconverged:
        verdict += " The fit that measured the trait did not converge."
    return CheckResult(
        "Placebo check" + f" of {name}" * model.trial.several,
        verdict + done.caveat,
        table,
        partial(placebo_plot, curves, truths, prob, model.latent_label),
        passed=not (missed.any() or done.errors),
        **done.counts,
    )
