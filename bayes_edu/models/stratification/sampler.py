"""Bind the sweep to a model: its variables, priors and dispersed starts."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logit

from bayes_edu.inference.sampler import Dims, Sampler, Values
from bayes_edu.models.stratification.state import Beliefs, Data, State
from bayes_edu.models.stratification.sweep import sweep

if TYPE_CHECKING:
    from bayes_edu.models.stratification.model import LatentPrincipalStratification

_DERIVED: Dims = dict.fromkeys(("sample_trait_mean", "sample_trait_sd", "sample_trait_iqr"), ())
_PERSON_LEVEL = ("trait", "trait_group_raw", "outcome_group_raw", "block_effect")


def _free_variables(model: "LatentPrincipalStratification") -> Dims:
    scalars = [
        *("intercept", "control_slope", "effect_intercept", "effect_slope"),
        *("trait_sd", "difficulty_mean", "difficulty_sd"),
    ]
    free: dict[str, tuple[str, ...]] = dict.fromkeys(scalars, ())
    free |= {"trait": ("student",), "item_difficulty": ("item",), "outcome_sd": ("arm",)}
    for side in ("trait", "outcome"):
        free[f"standardized_{side}_coefficients"] = ("covariate",)
        free |= {f"{side}_group_sd": ("grouping",), f"{side}_group_raw": ("level",)}
    free["block_effect"] = ("block",)
    if model.options["effect"] == "quadratic":
        free["effect_curvature"] = ()
    if model.options["measurement"] == "2pl":
        free["log_discrimination_raw"] = ("item",)
    return {name: dims for name, dims in free.items() if all(len(model.coords[d]) for d in dims)}


def _beliefs(model: "LatentPrincipalStratification") -> Beliefs:
    values: dict[str, Any] = dict.fromkeys(Beliefs._fields, 1.0)  # for variables not in use
    for name, prior in model.priors.items():
        values[name] = (prior["mu"], prior["sigma"]) if "mu" in prior.parameters else prior["sigma"]
    return Beliefs(**values)


def _state(values: Values) -> State:
    fields = {name: np.array(values.get(name, ()), float).ravel() for name in State._fields}
    fields |= {name: np.zeros(1) for name in _DERIVED}
    fields |= {name: np.zeros(fields["trait"].size) for name in ("expected", "remainder")}
    return State(**fields)


def _start(
    model: "LatentPrincipalStratification", data: Data, free: Dims, rng: np.random.Generator
) -> Values:
    """Scatter every variable widely about what the raw data suggest."""
    outcome = model.observed["outcome"]
    shapes = {name: [len(model.coords[dim]) for dim in dims] for name, dims in free.items()}
    start: dict[str, Any] = {name: rng.normal(0, 0.3, shape) for name, shape in shapes.items()}
    for name in start:
        if name.endswith("_sd"):
            start[name] = np.exp(2 * start[name]) * (0.3 if "group" in name else 1)
        if "outcome" in name or name.startswith(("effect", "control", "block", "intercept")):
            start[name] = start[name] * (1 if name.endswith("raw") else outcome.std())
    start["intercept"] = start["intercept"] + outcome.mean()
    students, items = (
        logit((links.total + 0.5) / (np.diff(links.start) + 1))
        for links in (data.by_student, data.by_item)
    )
    measured = model.trial.worked > 0
    start["trait"] = 2 * start["trait"] + measured * (students - students[measured].mean())
    start["item_difficulty"] = start["item_difficulty"] + rng.normal(0, 0.5) - items
    start["difficulty_mean"] = start["item_difficulty"].mean()
    return start


def tuned_sampler(model: "LatentPrincipalStratification") -> Sampler:
    """Return the sampler of a model's current outcomes and responses."""
    data = model.trial.data(model.observed["outcome"], model.observed["response"])
    free = _free_variables(model)
    return Sampler(
        sweep,
        data,
        _beliefs(model),
        partial(_start, model, data, free),
        _state,
        free,
        model.coords,
        _DERIVED,
        person_level=tuple(name for name in _PERSON_LEVEL if name in free),
        running=("trait",),
        warmup=150,
        sweeps=2,
    )
