"""Relate the factors to variables from outside the scores."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.data.table import column_list
from bayes_edu.errors import DataError, listing, whole_number
from bayes_edu.models.interaction.data.people import People, outside_variables
from bayes_edu.output.figures import forest
from bayes_edu.output.tables import intervals

if TYPE_CHECKING:
    from bayes_edu.models.interaction.model import InteractionFactorAnalysis


def _with_variables(
    model: "InteractionFactorAnalysis", tables: Mapping[str, Any], categorical: list[Any]
) -> "InteractionFactorAnalysis":
    """Put the variables in the factors' prior mean, and among the covariates.

    Left out of the covariates, a variable's main effect could pose as a factor.
    """
    scores, options = model.tables["scores"], dict(model.options)
    for role, frame in tables.items():
        people = model.book.students if role == "student" else model.book.teachers
        values = outside_variables(frame, people, model.book.nesting, categorical)
        if taken := [
            name for name in values if name in scores and not scores[name].equals(values[name])
        ]:
            raise DataError(f"The scores already have other columns called {listing(taken)}.")
        scores = scores.assign(**{str(name): values[name] for name in values})
        for option in ("covariates", f"{role}_variables"):
            options[option] = list(dict.fromkeys([*options[option], *map(str, values)]))
    options["categorical"] = list(dict.fromkeys([*options["categorical"], *map(str, categorical)]))
    return model._rebuilt({"scores": scores}, **options)


def _permutation_test(
    factors: np.ndarray, variable: np.ndarray, permutations: int, rng: np.random.Generator
) -> float:
    """Return the p-value of the R-squared of a variable on the classical factors."""
    basis = np.linalg.qr(factors - factors.mean(axis=0))[0]
    explained = np.sum((variable @ basis) ** 2)
    by_chance = [np.sum((rng.permutation(variable) @ basis) ** 2) for _ in range(permutations)]
    return float((1 + np.sum(np.array(by_chance) >= explained)) / (1 + permutations))


def _correlations(joint: xr.Dataset, people: People, prob: float) -> pd.DataFrame:
    draws = joint[f"{people.role}_association"]
    levels = [[people.role], people.design.names, draws["factor"].to_numpy()]
    index = pd.MultiIndex.from_product(levels, names=["side", "variable", "factor"])
    return intervals(draws.to_numpy().reshape(-1, len(index)), prob, index)


def _refit(
    model: "InteractionFactorAnalysis", permutations: int, prob: float, replicate: Replicate
) -> tuple[pd.DataFrame, Any]:
    fit = replicate.fit(model)
    sides = [people for people in (model.book.students, model.book.teachers) if people.design.names]
    table = pd.concat([_correlations(fit.joint, people, prob) for people in sides])
    classical = model.soft_impute(rank=fit.joint.sizes["factor"])
    p_values = {
        (people.role, name): _permutation_test(
            getattr(classical, f"{people.role}_factors").to_numpy()[known],
            variable[known],
            permutations,
            replicate.rng,
        )
        for people in sides
        for name, variable, known in zip(
            people.design.names, people.variables.T, people.known.T, strict=True
        )
    }
    table["permutation_p"] = [p_values[row[:2]] for row in table.index]
    return table, fit


def associate(
    model: "InteractionFactorAnalysis",
    students: Any,
    teachers: Any,
    categorical: Any,
    permutations: int,
    prob: float,
    options: Mapping[str, Any],
) -> CheckResult:
    """Refit with a latent regression, and summarize it. See ``InteractionFit.associate``."""
    tables = {r: t for r, t in (("student", students), ("teacher", teachers)) if t is not None}
    model = _with_variables(model, tables, column_list("categorical", categorical))
    if not (model.book.students.design.names or model.book.teachers.design.names):
        raise DataError("Give a table of students or of teachers, with a variable that varies.")
    task = partial(_refit, model, whole_number("permutations", permutations, 19), prob)
    done = run_replicates(task, 1, options, "Latent regression")
    table, refit = done.results[0]
    names = [f"{variable} with {side} factor {factor}" for side, variable, factor in table.index]
    clear = np.compress((table["lower"] > 0) | (table["upper"] < 0), names)
    verdict = (
        f"The {prob:.0%} interval of the correlation excludes 0 for {listing(clear, 8)}."
        if len(clear)
        else f"Every {prob:.0%} interval of a correlation includes 0."
    )
    verdict += " The factors are those of the refit, and their signs are arbitrary."
    if (
        model.book.rank is None
        and refit.settings.sampler != "nuts"
        and refit.interaction_probability() <= 0.95
    ):
        verdict = "The data do not show an interaction, so these correlations mean little."
    plot = partial(forest, table.set_axis(names), "correlation", 0)
    details = {"fit": refit}
    return CheckResult(
        "Association", verdict + done.caveat, table, plot, None, details, **done.counts
    )
