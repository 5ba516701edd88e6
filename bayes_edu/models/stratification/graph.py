"""The PyMC graph, which defines the model."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_edu.models.stratification.data.specification import Specification
from bayes_edu.priors import Priors

_CERTAIN = 700.0  # logits: the step below the lowest score, and above the highest


def build_graph(
    spec: Specification,
    priors: Priors,
    observed: Mapping[str, np.ndarray],
    integrated: bool = False,
) -> pm.Model:
    """Return the generative model.

    If ``integrated``, and always under Student-t noise, a trait enters the outcomes of other arms
    through its expected value and its variance. Under normal noise that is the same model. Under
    heavy tails it keeps the shape of the residuals from passing as evidence about the slope.
    """
    trial, traits = spec.trial, spec.trial.logged.size

    def variable(name: str) -> Any:
        return priors[name].variable(name, dims=spec.free[name] or None)

    def predictor(side: str, rows: int) -> Any:
        total = pt.zeros((rows, trial.arm.size))
        if trial.design.names:
            coefficients = variable(f"standardized_{side}_coefficients").reshape((rows, -1))
            total += pt.dot(coefficients, trial.covariates.T)
        if trial.groups:
            raw = pm.Normal(f"{side}_group_raw", dims=spec.free[f"{side}_group_raw"])
            raw, sds = raw.reshape((rows, -1)), variable(f"{side}_group_sd").reshape((rows, -1))
            total += (raw[:, pt.constant(trial.level)] * sds[:, None, :]).sum(axis=-1)
        return total

    def each(name: str) -> Any:
        return variable(name).reshape((traits, 1))

    with pm.Model(coords={dim: x for dim, x in spec.coords.items() if len(x)}) as graph:
        expected, trait_sd = predictor("trait", traits), each("trait_sd")
        moments = (expected, trait_sd) if trial.several else (expected[0], trait_sd[0, 0])
        trait = pm.Normal("trait", *moments, dims=spec.free["trait"]).reshape((traits, -1))
        _observe_responses(spec, variable, trait, observed["response"])

        own, control_slope = trial.arm == trial.logged[:, None], each("control_slope")
        effect = each("effect_slope") * trait
        if spec.quadratic:
            effect += each("effect_curvature") * trait**2
        intercepts = pt.concatenate([[0.0], variable("effect_intercept").reshape((-1,))])
        mean = variable("intercept") + predictor("outcome", 1)[0] + intercepts[trial.arm]
        sd = variable("outcome_sd")[pt.constant(trial.arm)]
        if integrated or spec.family.tails:
            trait = pt.where(own, trait, expected)
            sd = pt.sqrt(sd**2 + (~own * (control_slope * trait_sd) ** 2).sum(axis=0))
        mean += (control_slope * trait + own * effect).sum(axis=0)
        if trial.block:
            mean += variable("block_effect")[pt.constant(trial.block.index)]
        if "standardized_moderation" in spec.free:
            moderated = pt.dot(variable("standardized_moderation"), trial.covariates.T)
            mean += ((trial.arm == trial.unlogged[:, None]) * moderated).sum(axis=0)
        tested = pt.constant(np.flatnonzero(trial.tested))
        spec.family.observe(
            "outcome", mean[tested], sd[tested], priors, observed["outcome"], "tested_student"
        )
    return graph


def _observe_responses(
    spec: Specification, variable: Callable[[str], Any], trait: Any, responses: np.ndarray
) -> None:
    trial, item = spec.trial, pt.constant(spec.trial.item)
    owner = np.repeat(np.arange(trial.logged.size), np.diff(trial.first_item))
    mean, sd = (variable(f"difficulty_{part}").reshape((-1,))[owner] for part in ("mean", "sd"))
    difficulty = pm.Normal("item_difficulty", mean, sd, dims="item")
    logit = trait.ravel()[pt.constant(owner[trial.item] * trial.arm.size + trial.student)]
    logit -= difficulty[item]
    if spec.two_parameter:
        raw = variable("log_discrimination_raw")
        ends = zip(trial.first_item[:-1], trial.first_item[1:], strict=True)
        centres = pt.stack([raw[int(first) : int(end)].mean() for first, end in ends])
        logit *= pt.exp(raw - centres[owner])[item]
    if "threshold_gap" not in spec.free:
        pm.Bernoulli("response", logit_p=logit, observed=responses, dims="log_row")
        return
    # Each item's steps, between one that all pass and as many as it lacks that none do.
    step = np.arange(trial.top.max() + 2)
    real = (step > 0) & (step <= trial.top[:, None])
    table = np.where(real, 0.0, np.where(step, _CERTAIN, -_CERTAIN))
    places = np.nonzero(real & (trial.top > 1)[:, None])
    heights = pt.as_tensor(table)[places].set(spec.heights(variable("threshold_gap"), pt))
    logits = logit[:, None] - heights[item]
    chances = pt.sigmoid(logits[:, :-1]) * pt.sigmoid(-logits[:, 1:])
    chances *= -pt.expm1(-pt.diff(heights, axis=1))[item]
    pm.Categorical("response", chances, observed=responses, dims="log_row")
