"""From the graph's draws to results in the user's units and labels."""

from typing import Any

import numpy as np
import xarray as xr

from bayes_edu.inference.draws import SAMPLE, pooled
from bayes_edu.models.cca.canonical import (
    Named,
    aligned_pairs,
    describe_pairs,
    item_correlations,
    item_sds,
    link_pairs,
)
from bayes_edu.models.cca.data.forms import Forms
from bayes_edu.models.cca.specification import BETWEEN, Specification


def labelled(results: Named, like: xr.Dataset, coords: dict[str, Any]) -> xr.Dataset:
    """Label pooled draws, with the chains and draws of ``like``."""
    shape = tuple(like.sizes[dim] for dim in SAMPLE)
    variables = {
        name: ((*SAMPLE, *dims), values.reshape(shape + values.shape[1:]))
        for name, (dims, values) in results.items()
    }
    known = coords | {dim: like[dim].to_numpy() for dim in SAMPLE}
    used = {dim for dims, _ in variables.values() for dim in dims}
    return xr.Dataset(variables, {dim: known[dim] for dim in known if dim in used})


def answer_units(forms: Forms, draws: xr.Dataset) -> np.ndarray:
    """Return, as (draw, item), what a step on the normal scale is in answers, or in latent SDs."""
    sds = item_sds(pooled(draws["covariance"]))
    return 1 / sds if forms.items.ordinal else np.broadcast_to(forms.items.unit, sds.shape)


def reported(spec: Specification, draws: xr.Dataset) -> xr.Dataset:
    """Return the quantities that need no alignment. None of them names a group."""
    labels, results = spec.coords["item"], _shares(spec, draws) | _effects(spec.forms, draws)
    results.pop("group_effects", None)
    first, second = np.triu_indices(len(labels), 1)
    for level in spec.levels[::-1]:
        own = _level(draws, level)
        rho, weights = link_pairs(own, spec.link_prior(level).y_size)
        covariance = pooled(own["covariance"])
        sds = item_sds(covariance)
        pairs = covariance[:, first, second] / (sds[:, first] * sds[:, second])
        results = {
            f"{level}canonical_correlation": (("dimension",), rho),
            f"{level}correlation": (("pair",), pairs),
        } | results
    if "inclusion" in spec.priors:
        results["included"] = (("item",), (weights[:, 0] != 0).astype(float))
    names = [f"{labels[i]} & {labels[j]}" for i, j in zip(first, second, strict=True)]
    return labelled(results, draws, _coords(spec) | {"pair": names})


def identify(
    spec: Specification, draws: xr.Dataset, joint: xr.Dataset
) -> tuple[xr.Dataset, xr.Dataset]:
    """Return the aligned results of every draw, and the groups' scores at those of ``joint``."""
    forms, items, coords = spec.forms, spec.forms.items, _coords(spec)
    covariance, means = pooled(draws["covariance"]), pooled(draws["coefficients"])[:, 0]
    sds, correlation = item_sds(covariance), item_correlations(covariance)
    correlation[:, np.arange(len(items)), np.arange(len(items))] = 1
    results = describe_pairs(*aligned_pairs(draws, spec.link_prior("").y_size), items.split)
    results["item_correlation"] = (("item", "other_item"), correlation)
    results |= _shares(spec, draws) | _effects(forms, draws)
    if items.ordinal:
        cutpoints = items.bounds(pooled(draws["cutpoints"]))[..., 1:-1]
        cutpoints = (cutpoints - means[..., None]) / sds[..., None]
        used = np.argwhere(np.isfinite(cutpoints[0]))
        results["thresholds"] = (("threshold",), cutpoints[:, used[:, 0], used[:, 1]])
        coords["threshold"] = [f"{coords['item'][j]} > {items.low[j] + c:g}" for j, c in used]
    else:
        results["item_mean"] = (("item",), items.decode(means, None))
        results["item_sd"] = (("item",), items.unit * sds)
    if not forms.groups:
        return labelled(results, draws, coords), xr.Dataset()
    rho, weights, loadings = aligned_pairs(_level(draws, BETWEEN), spec.link_prior(BETWEEN).y_size)
    results |= {
        "between_canonical_correlation": (("dimension",), rho),
        "between_weights": (("dimension", "item"), weights),
        "between_loadings": (("dimension", "item"), loadings),
    }
    posterior = labelled(results, draws, coords)
    weights = pooled(posterior["between_weights"].sel(draw=joint.draw))
    weights = (weights / item_sds(pooled(joint["between_covariance"]))[:, None]).astype(np.float32)
    offsets = pooled(joint["group_offsets"]).astype(np.float32, copy=False)
    scores = [offsets[..., part] @ weights[..., part].mT for part in map(items.part, "xy")]
    people: Named = {
        "group_scores": (("group_label", "dimension", "set"), np.stack(scores, axis=-1))
    }
    return posterior, labelled(people, joint, coords | {"set": ["x", "y"]})


def _coords(spec: Specification) -> dict[str, Any]:
    adjustment = spec.forms.adjustment
    terms = {"covariate": adjustment.covariates.names, "group_term": adjustment.fixed.names}
    return spec.coords | terms


def _level(draws: xr.Dataset, level: str) -> xr.Dataset:
    """Return one level's link under the plain names."""
    names = ("covariance", "x_link", "y_link", "y_direction")
    return xr.Dataset({name: draws[level + name] for name in names})


def _effects(forms: Forms, draws: xr.Dataset) -> Named:
    """Return the effects per raw unit. Those of fixed groups name people, so they stand apart."""
    adjustment, results, start = forms.adjustment, {}, 1
    for name, dim, design in (
        ("effects", "covariate", adjustment.covariates),
        ("group_effects", "group_term", adjustment.fixed),
    ):
        if design.names:
            values = pooled(draws["coefficients"])[:, start : start + len(design.names)]
            values = values * answer_units(forms, draws)[:, None] / design.scale[:, None]
            results[name], start = ((dim, "item"), values), start + len(design.names)
    return dict(results)


def _shares(spec: Specification, draws: xr.Dataset) -> Named:
    results: Named = {}
    if spec.forms.patterns:
        results["careless_share"] = ((), pooled(draws["careless_share"]))
    if spec.forms.groups:
        between = (spec.forms.group_unit * item_sds(pooled(draws["between_covariance"]))) ** 2
        within = item_sds(pooled(draws["covariance"])) ** 2
        results["between_share"] = (("item",), between / (between + within))
    return results
