"""Bind the sweep to a trial: its data, priors, state and dispersed starts."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logit

from bayes_edu.blocks.items import ItemPriors, Items, arrange
from bayes_edu.blocks.scales import ScalePrior, scale_prior
from bayes_edu.inference.sampler import Dims, Sampler, Values
from bayes_edu.models.stratification.data.specification import Specification
from bayes_edu.models.stratification.sampler.state import Beliefs, State, Students, refresh
from bayes_edu.models.stratification.sampler.sweep import Chain, Data, SweepPriors, sweep
from bayes_edu.priors import Priors

_PERSON_LEVEL = ("trait", "trait_group_raw", "outcome_group_raw", "block_effect")
_ROW_FOR_EACH_TRAIT = (
    "trait",
    "standardized_trait_coefficients",
    "trait_group_sd",
    "trait_group_raw",
)
_OF_ITEMS = ("item_difficulty", "log_discrimination_raw", "threshold_gap")
_OF_POPULATION = ("difficulty_mean", "difficulty_sd")


def _derived(spec: Specification) -> Dims:
    derived = {f"sample_trait_{name}": spec.by_trait for name in ("mean", "sd", "iqr")}
    if not spec.family.plain:
        derived |= {
            "latent_grid": ("latent_node",),
            "latent_shares": (spec.every_arm, "latent_node"),
        }
    return derived


def _data(spec: Specification, priors: Priors, observed: Values) -> Data:
    trial, family = spec.trial, spec.family
    place = np.zeros(len(trial.names), np.int64)
    for arms in (trial.logged, trial.unlogged):
        place[arms] = np.arange(arms.size)
    block = trial.block.index if trial.block else np.empty(0, np.int64)
    logs = np.array(trial.logged, np.int64), place, np.isin(np.arange(place.size), trial.logged)
    students = Students(trial.arm, trial.tested, trial.covariates, trial.level, block, *logs)
    outcome, responses = np.zeros(trial.arm.size), []
    outcome[trial.tested] = observed["outcome"]
    for first, end in pairwise(trial.first_item):
        rows = (trial.item >= first) & (trial.item < end)
        own = trial.student[rows], trial.item[rows] - first, observed["response"][rows]
        responses.append(arrange(*own, trial.arm.size, trial.top[first:end]))
    scores = None if family.plain else family.data(observed["outcome"], priors)
    mark = (float(family.cuts[0]), float(family.edges[0])) if family.fixed_noise else None
    layouts = trial.trait_layouts, trial.outcome_layout
    return Data(
        students, outcome, scores, mark, tuple(responses), *layouts, not family.tails, False
    )


def _priors(spec: Specification, priors: Priors) -> SweepPriors:
    def sd(name: str) -> float:
        return priors[name]["sigma"] if name in priors else 1.0

    def scale(name: str) -> ScalePrior:
        if name not in priors:
            return ScalePrior(False, 0.0, 1.0, 0.0)
        return scale_prior(priors[name], spec.family.spread * (name == "outcome_sd"))

    values: dict[str, Any] = {x: scale(x) if x.endswith("_sd") else sd(x) for x in Beliefs._fields}
    values["intercept_mean"] = priors["intercept"]["mu"]
    of_items = sd("difficulty_mean"), sd("log_discrimination_raw")
    return SweepPriors(
        Beliefs(**values),
        ItemPriors(*of_items, scale("difficulty_sd"), scale("threshold_gap")),
    )


def _chain(spec: Specification, data: Data, values: Values) -> Chain:
    trial, names = spec.trial, (*State._fields, *_OF_ITEMS, *_OF_POPULATION)
    fields: dict[str, Any] = {name: np.array(values.get(name, ()), float).ravel() for name in names}
    for name in _ROW_FOR_EACH_TRAIT:
        fields[name] = fields[name].reshape(
            trial.logged.size, fields[name].size // trial.logged.size
        )
    fields |= {"expected": np.zeros_like(fields["trait"]), "residual": np.zeros(trial.arm.size)}
    fields |= {"latent": data.outcome.copy(), "weight": trial.tested.astype(float)}
    for name, dims in _derived(spec).items():
        fields[name] = np.zeros([len(spec.coords[dim]) for dim in dims] or 1)
    gaps = np.cumsum([0, *(trial.top - 1)])[trial.first_item]
    ends = trial.first_item, trial.first_item, gaps
    items = [
        Items(
            *(fields[name][x[t] : x[t + 1]] for name, x in zip(_OF_ITEMS, ends, strict=True)),
            *(fields[name][t : t + 1] for name in _OF_POPULATION),
        )
        for t in range(trial.logged.size)
    ]
    family = None if data.scores is None else spec.family.state(values, data.scores)
    fields |= {name: getattr(family, name) for name in spec.family.free}
    state = State(*(fields[name] for name in State._fields))
    refresh(state, data.students)
    return Chain(state=state, items=items, family=family, **fields)


def _start(spec: Specification, response: np.ndarray, rng: np.random.Generator) -> Values:
    """Scatter every variable widely about what the raw data suggest."""
    trial, family = spec.trial, spec.family
    shapes = {name: [len(spec.coords[dim]) for dim in dims] for name, dims in spec.free.items()}
    start: dict[str, Any] = {name: rng.normal(0, 0.3, shape) for name, shape in shapes.items()}
    in_outcome_units = ("effect", "control", "block", "intercept", "standardized_moderation")
    for name in start:
        if name.endswith(("_sd", "_gap")):
            start[name] = np.exp(2 * start[name]) * (0.3 if "group" in name else 1)
        if "outcome" in name or name.startswith(in_outcome_units):
            start[name] = start[name] * (1 if name.endswith("raw") else family.spread)
    start["intercept"] = start["intercept"] + family.centre
    if family.fixed_noise:
        start["outcome_sd"] = np.full(len(trial.names), family.fixed_noise)
    students, items = (
        logit(
            (np.bincount(index, trial.credit(response), n) + 0.5)
            / (np.bincount(index, None, n) + 1)
        )
        for index, n in ((trial.student, trial.arm.size), (trial.item, trial.top.size))
    )
    measured = (trial.worked > 0) & (trial.arm == trial.logged[:, None])
    centred = students - (measured @ students / measured.sum(axis=1))[:, None]
    start["trait"] = 2 * start["trait"] + (measured * centred).reshape(shapes["trait"])
    difficulty = start["item_difficulty"] = start["item_difficulty"] + rng.normal(0, 0.5) - items
    means = [difficulty[first:end].mean() for first, end in pairwise(trial.first_item)]
    start["difficulty_mean"] = np.reshape(means, shapes["difficulty_mean"])
    return start | family.start(rng, spec.coords)


def tuned_sampler(spec: Specification, priors: Priors, observed: Values) -> Sampler:
    """Return the sampler of these outcomes and responses."""
    data = _data(spec, priors, observed)
    return Sampler(
        sweep,
        data,
        _priors(spec, priors),
        partial(_start, spec, observed["response"]),
        partial(_chain, spec, data),
        spec.free,
        spec.coords,
        _derived(spec),
        person_level=tuple(name for name in _PERSON_LEVEL if name in spec.free),
        running=("trait",),
        warmup=150,
        sweeps=2,
    )
