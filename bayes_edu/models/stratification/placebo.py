"""The placebo check: a copy of the treated arm as control, and effects that are known."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_edu.checks.criterion import z_limit
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.errors import DataError, listing, proportion
from bayes_edu.inference.settings import resolve_seed
from bayes_edu.models.stratification.plots import placebo_plot
from bayes_edu.models.stratification.quantities import columns_of, effect_at, mean_slope, trait_grid
from bayes_edu.output.tables import intervals, number

if TYPE_CHECKING:
    from bayes_edu.models.stratification.model import LatentPrincipalStratification

SCENARIOS = ("none", "random", "linear", "quadratic")
_SURPRISE = 0.01  # for all the estimates together


def placebo_tables(
    model: "LatentPrincipalStratification", rng: np.random.Generator
) -> dict[str, pd.DataFrame]:
    """Return the treated students, followed by a copy as control.

    The copy is resampled within the coarsest group and gets groups of its own, since an exact
    one would pass too easily. It keeps its blocks.
    """
    trial, options = model.trial, model.options
    treated = np.flatnonzero(trial.arm)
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
    responses = model.tables["responses"].copy(deep=False)
    responses[options["student"]] = np.searchsorted(treated, trial.student)
    return {"students": students, "responses": responses}


def _plausible_traits(model: "LatentPrincipalStratification", replicate: Replicate) -> np.ndarray:
    """Return one draw of the treated students' traits. Posterior means would be too narrow."""
    traits = columns_of(replicate.fit(model).raw, "trait")[-1, model.trial.arm == 1].astype(float)
    return traits - traits.mean()


def _refit(
    model: "LatentPrincipalStratification",
    trait: np.ndarray,
    size: float,
    prob: float,
    replicate: Replicate,
) -> tuple[pd.DataFrame, pd.DataFrame, np.ndarray]:
    """Add one effect. Return its estimates, draws of its curve, and the true curve."""
    scenario, sd, height = SCENARIOS[replicate.index], trait.std(), size * model.pooled_sd
    shapes = {
        "none": [0],
        "random": [1],
        "linear": [1, -1 / sd],
        "quadratic": [1.5, 0, -0.5 / sd**2],
    }
    truth = height * np.polynomial.Polynomial(shapes[scenario])
    added = truth(trait) + replicate.rng.normal(0, height * (scenario == "random"), trait.size)
    tables = placebo_tables(model, replicate.rng)
    tables["students"][model.options["outcome"]] += np.pad(added, (0, trait.size))
    draws = replicate.fit(model._rebuilt(tables)).reported
    estimates = np.column_stack([np.ravel(draws["average_effect"]), np.ravel(mean_slope(draws))])
    table = intervals(estimates, prob, ["average_effect", "effect_slope"])
    table.insert(0, "truth", [added.mean(), truth.deriv()(0)])
    grid = trait_grid(trait)
    curves = effect_at(draws, grid + columns_of(draws, "sample_trait_mean"))
    return table, pd.DataFrame(curves, columns=pd.Index(grid, name="trait")), truth(grid)


def placebo(
    model: "LatentPrincipalStratification", size: float, prob: float, options: Mapping[str, Any]
) -> CheckResult:
    """Run the four refits and judge them. See ``LatentPrincipalStratification.placebo``."""
    if not (isinstance(size, Real) and 0 < float(size) <= 10):
        raise DataError(f"size is in SDs of the outcome, above 0 and at most 10; got {size!r}.")
    proportion("prob", prob)
    options = {
        **options,
        "random_seed": np.random.default_rng(resolve_seed(options.get("random_seed"))),
    }
    first = run_replicates(partial(_plausible_traits, model), 1, options, "Measuring the trait")
    task = partial(_refit, model, first.results[0], size, prob)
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
        "Placebo check",
        verdict + done.caveat,
        table,
        partial(placebo_plot, curves, truths, prob, model.outcome_label),
        passed=not (missed.any() or done.errors),
        **done.counts,
    )
