"""Bind the sweeps to a model's data and priors."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import logit, ndtri

from bayes_edu.inference.sampler import Dims, Sampler, Values
from bayes_edu.models.cca.ordinal import ordinal_sweep
from bayes_edu.models.cca.state import Data, Hyperparameters, State
from bayes_edu.models.cca.sweep import normal_sweep

if TYPE_CHECKING:
    from bayes_edu.models.cca.model import ProbabilisticCCA

_FEW_LATENT_FORMS = 1000
_DERIVED = {
    "covariance": ("item", "other_item"),
    "x_link": ("dimension", "x_item"),
    "y_link": ("dimension", "y_item"),
}


def hyperparameters(model: "ProbabilisticCCA") -> Hyperparameters:
    """Turn the record of priors into the numbers that both the graph and the sweep use."""
    priors, split, items = model.priors, model.items.split, len(model.items)
    sparse = "inclusion" in priors
    share = priors["inclusion"]["p"] if sparse else 1.0
    diffuse = model.options["prior"] == "diffuse"
    metric = split * share * (model.correlation[:split, :split] if diffuse else np.eye(split))
    ranks = np.arange(model.coords["dimension"].size + 1)
    if "rank" in priors:
        log_rank = ranks * np.log(priors["rank"]["ratio"])
    else:
        log_rank = np.where(ranks == model.options["dimensions"], 0, -np.inf)
    return Hyperparameters(
        ridge=priors["covariance"]["ridge"],
        coefficient_sd=priors["coefficients"]["sigma"],
        cutpoint_sd=priors["cutpoints"]["sigma"] if model.ordinal else 1.0,
        scale_mu=priors["link_scale"]["mu"],
        scale_sigma=priors["link_scale"]["sigma"],
        x_metric=np.ascontiguousarray(metric),
        x_metric_factor=np.ascontiguousarray(np.linalg.cholesky(metric)),
        y_size=(items - split) * share,
        log_rank=log_rank,
        sparse=sparse,
        log_inclusion_odds=float(logit(share)) if sparse else 0.0,
    )


def free_variables(model: "ProbabilisticCCA") -> Dims:
    """Return the dims of the graph's free variables."""
    free: dict[str, tuple[str, ...]] = {
        "coefficients": ("term", "item"),
        "x_precision": ("x_item", "other_x_item"),
        "y_precision": ("y_item", "other_y_item"),
        "x_direction": ("dimension", "x_item"),
        "y_direction": ("dimension", "y_item"),
        "link_scale": ("dimension",),
    }
    if "rank" in model.priors:
        free["rank"] = ()
    if "inclusion" in model.priors:
        free |= {"x_included": ("x_item",), "y_included": ("y_item",)}
    if model.ordinal:
        free["cutpoints"] = ("item", "cutpoint")
    return free


def category_bounds(cutpoints: np.ndarray, categories: np.ndarray) -> np.ndarray:
    """Sort each item's own cutpoints, and put -inf before them and inf after."""
    used = np.arange(cutpoints.shape[-1]) < categories[:, None] - 1
    ends = np.full((*cutpoints.shape[:-1], 1), np.inf)
    return np.concatenate([-ends, np.sort(np.where(used, cutpoints, np.inf)), ends], axis=-1)


def _data(model: "ProbabilisticCCA") -> Data:
    answers = model.items.encode(model.observed["answers"])
    # Complete forms come first.
    summed = 0 if model.ordinal else int((~model.missing.any(axis=1)).sum())
    complete = answers[:summed]
    return Data(
        len(answers),
        complete.T @ complete,
        model.terms[:summed].T @ complete,
        answers[summed:].copy(),
        model.terms[summed:].copy(),
        *model.term_spectrum,
        model.items.categories,
        model.keys,
    )


def _state(model: "ProbabilisticCCA", data: Data, values: Values) -> State:
    split, items = model.items.split, len(model.items)
    fields: dict[str, Any] = {
        "rank": model.options["dimensions"],
        "x_included": np.ones(split),
        "y_included": np.ones(items - split),
        "cutpoints": np.empty((items, 0)),
        **{name: values[name] for name in free_variables(model)},
    }
    for name, value in fields.items():
        whole = name in ("rank", "x_included", "y_included")
        fields[name] = np.array(value, np.int64 if whole else float, order="C", ndmin=1)
    return State(
        **fields,
        x_link=np.zeros_like(fields["x_direction"]),
        y_link=np.zeros_like(fields["y_direction"]),
        precision=np.zeros((items, items)),
        covariance=np.zeros((items, items)),
        bounds=category_bounds(fields["cutpoints"], data.categories),
        latent=np.zeros(data.answers.shape),
    )


def _start(model: "ProbabilisticCCA", data: Data, rng: np.random.Generator) -> Values:
    """Scatter the starts around uncorrelated sets, with the observed shares of each category."""
    split, items, most = model.items.split, len(model.items), model.coords["dimension"].size
    values = {
        "coefficients": rng.normal(0, 0.1, (model.terms.shape[1], items)),
        "link_scale": rng.lognormal(-2, 0.5, most),
        "rank": rng.integers(min(most, 2) + 1),
    }
    for side, part in (("x", slice(split)), ("y", slice(split, items))):
        correlation = model.correlation[part, part]
        size, weight = len(correlation), rng.uniform(0.02, 0.5)
        start = np.linalg.inv((1 - weight) * correlation + weight * np.eye(size))
        values[f"{side}_precision"] = (start + start.T) / 2
        values[f"{side}_direction"] = rng.normal(0, size**-0.5, (most, size))
        values[f"{side}_included"] = rng.integers(2, size=size)
    if model.ordinal:
        levels = np.arange(data.categories.max())
        counts = np.stack([(data.answers == level).sum(axis=0) for level in levels], axis=1)
        shares = rng.gamma(counts + 1.0).cumsum(axis=1)
        values["cutpoints"] = ndtri(shares[:, :-1] / shares[:, -1:])
    return values


def build_sampler(model: "ProbabilisticCCA") -> Sampler:
    """Return the model's tuned sampler."""
    data = _data(model)
    return Sampler(
        sweep=ordinal_sweep if model.ordinal else normal_sweep,
        data=data,
        priors=hyperparameters(model),
        start=partial(_start, model, data),
        state=partial(_state, model, data),
        free=free_variables(model),
        derived=_DERIVED,
        coords={dim: labels for dim, labels in model.coords.items() if dim != "form"},
        warmup=400,
        # With many latent answers a sweep costs far more than storing its draw.
        sweeps=3 if len(data.answers) <= _FEW_LATENT_FORMS else 1,
        max_sweeps=48 if model.ordinal else 192,
    )
