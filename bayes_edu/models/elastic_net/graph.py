"""The model's priors, and its definition as a PyMC graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad

from bayes_edu.models.elastic_net.data.sample import Sample
from bayes_edu.models.elastic_net.density import penalty_for
from bayes_edu.models.elastic_net.distribution import ElasticNet, NonCentred
from bayes_edu.priors import Prior

_NEWTON_STEPS, _NODES = 7, 13


def default_priors(sample: Sample) -> dict[str, Prior]:
    """Return the priors, in log odds or in the units of a normal outcome."""
    options, family, unit = sample.options, sample.family, sample.family.spread
    what = "the expected score" if sample.normal else "the log odds"
    meaning = f"{what} at the predictors' means"
    priors = {"intercept": Prior("Normal", meaning, mu=family.centre + 0.0, sigma=2.5 * unit)}
    penalized, mixing = len(sample.design.names) - sample.exempt, options["mixing"]
    if penalized and options["penalty"] is None:
        # At the median penalty, uncorrelated terms give the predictor about this SD in all.
        sd = (0.7 if sample.normal else 1.5) / (1 if options["tails"] == 0 else 2)
        mu = np.log(penalty_for(sd / np.sqrt(penalized), 0.5 if mixing is None else mixing))
        priors["penalty"] = Prior("LogNormal", "the strength of shrinkage", mu=mu, sigma=1.25)
        if mixing is None:
            priors["mixing"] = Prior("Beta", "the lasso's share of the penalty", alpha=2, beta=2)
        if options["tails"] is None:
            meaning = "how far large coefficients escape the penalty"
            # More terms than students separate any levels, and heavy tails then let one run away.
            lightness = 1 if sample.normal else max(1, penalized / len(sample.frame))
            priors["tails"] = Prior("Beta", meaning, alpha=1, beta=lightness)
    if options["unpenalized"]:
        meaning = f"the change in {what} for one SD of an exempt predictor"
        priors["unpenalized_coefficients"] = Prior("Normal", meaning, mu=0, sigma=2.5 * unit)
    if len(sample.groups):
        priors["group_sd"] = Prior("HalfNormal", "the SD of the groups' intercepts", sigma=unit)
    if sample.normal:
        priors["noise_sd"] = Prior("HalfNormal", "the SD of a score about its mean", sigma=unit)
    return priors | family.priors()


def build_graph(sample: Sample, priors: Mapping[str, Prior]) -> pm.Model:
    """Return the model of the sample's first version. Only sampling weights add potentials."""
    design, groups, outcome = sample.design, sample.groups, sample.outcomes[:, 0].copy()
    with pm.Model(coords={dim: x for dim, x in sample.coords.items() if len(x)}) as graph:
        noise_sd = priors["noise_sd"].variable("noise_sd") if sample.normal else 1.0
        slopes = _coefficients(sample, priors, noise_sd)
        centred = priors["intercept"].variable("centred_intercept")
        raw = pm.Deterministic("coefficients", slopes / design.scale, dims="predictor")
        pm.Deterministic("intercept", centred - pt.dot(raw, design.centre))
        fixed, effects = centred + pt.dot(sample.matrix, slopes), []
        if len(groups):
            dims = "grouping" if len(groups) > 1 else None
            sds = pt.atleast_1d(priors["group_sd"].variable("group_sd", dims=dims))
            group_raw = pm.Normal("group_raw", dims="cluster")
            levels = groups.index + groups.starts[:-1, None]
            effects = [sds[k] * group_raw[levels[k]] for k in range(len(groups))]
        predictor = sum(effects, fixed)
        sample.family.observe("outcome", predictor, noise_sd, priors, outcome, "observation")
        powers = sample.powers
        if (powers.rows != 1).any():
            terms = sample.family.log_terms(outcome, predictor, noise_sd)  # type: ignore[attr-defined]
            pm.Potential("row_weights", (powers.rows - 1) * terms)
        if (powers.units != 1).any() or (powers.clusters != 1).any():
            offset = sum((effects[k] for k in groups.crossed), fixed)
            _weight_groups(sample, offset, noise_sd, sds, group_raw)
    return graph


def _coefficients(sample: Sample, priors: Mapping[str, Prior], noise_sd: Any) -> Any:
    """Add the exempt and the penalized coefficients, and return them all."""
    parts, unit = [], sample.family.spread
    if sample.exempt:
        name = "unpenalized_coefficients"
        parts.append(priors[name].variable(name, dims="unpenalized"))
    if sample.exempt < len(sample.design.names):
        penalty, mixing, tails = (
            priors[name].variable(name) if name in priors else sample.options[name]
            for name in ("penalty", "mixing", "tails")
        )
        transform = NonCentred() if "penalty" in priors else None
        if "penalty" not in priors and sample.normal:  # glmnet's penalty is on the sum of squares
            penalty = penalty * unit / noise_sd**2
        parts.append(
            ElasticNet(
                "penalized_coefficients",
                *(penalty, mixing, tails, unit),
                dims="penalized",
                default_transform=transform,
            )
        )
    return pt.concatenate(parts)


def _totals(values: Any, index: np.ndarray) -> Any:
    """Sum the last axis within the levels of ``index``."""
    shape = (*(values.shape[axis] for axis in range(values.ndim - 1)), index.max() + 1)
    return pt.zeros(shape)[..., index].inc(values)


def _weight_groups(sample: Sample, offset: Any, noise_sd: Any, sds: Any, group_raw: Any) -> None:
    """Raise each group's likelihood, with its intercept integrated out, to the group's weight.

    The integrals are by Gauss-Hermite quadrature about each group's mode.
    """
    groups, outcome, powers = (
        sample.groups,
        sample.outcomes[:, 0],
        sample.powers,
    )
    unit, cluster = groups.index[groups.inner], groups.cluster_of_unit
    nested, inner = groups.outer != groups.inner, sds[groups.inner]
    outer = sds[groups.outer] if nested else pt.zeros(())
    nodes, masses = np.polynomial.hermite_e.hermegauss(2 if sample.normal else _NODES)
    log_masses = np.log(masses / masses.sum()) + nodes**2 / 2

    def heights(shift: Any) -> Any:
        terms = sample.family.log_terms(outcome, offset + shift[..., unit], noise_sd)  # type: ignore[attr-defined]
        return _totals(powers.rows * terms, unit)

    u, v = pt.zeros(powers.clusters.size), pt.zeros(cluster.size)
    step, reach = (sample.family.spread, np.inf) if sample.normal else (0.05, 1.0)
    for _ in range(1 if sample.normal else _NEWTON_STEPS):
        around = heights(outer * u[cluster] + inner * v + step * np.array([[-1.0], [0.0], [1.0]]))
        slope = (around[2] - around[0]) / (2 * step)
        curvature = pt.maximum(2 * around[1] - around[0] - around[2], 0) / step**2
        variance = 1 / (1 + inner**2 * curvature)
        alone, follows = (inner * slope - v) * variance, -outer * inner * curvature * variance
        precision = 1 + _totals(powers.units * outer**2 * curvature * variance, cluster)
        pull = _totals(powers.units * outer * (slope - inner * curvature * alone), cluster) - u
        change = pull / precision / pt.maximum(pt.abs(outer * pull / precision) / reach, 1)
        own = alone + follows * change[cluster]
        u, v = u + change, v + own / pt.maximum(pt.abs(inner * own) / reach, 1)
    # The integrals do not depend on where their nodes lie.
    u, v, follows, variance, precision = map(
        disconnected_grad, (u, v, follows, variance, precision)
    )

    def of_units(effects: Any) -> Any:
        """Return (point, unit) log likelihoods, given the clusters' effects (point, cluster)."""
        at = v + follows * (effects - u)[:, cluster] + pt.sqrt(variance) * nodes[:, None, None]
        terms = heights(outer * effects[:, cluster] + inner * at) - at**2 / 2
        return pt.logsumexp(terms + log_masses[:, None, None], axis=0) + pt.log(variance) / 2

    if nested:
        drawn = group_raw[None, groups.starts[groups.outer] : groups.starts[groups.outer + 1]]
        pm.Potential("unit_weights", (powers.units - 1) * of_units(drawn)[0])
        at = u + nodes[:, None] / pt.sqrt(precision)
        terms = _totals(powers.units * of_units(at), cluster) - at**2 / 2
        whole = pt.logsumexp(terms + log_masses[:, None], axis=0) - pt.log(precision) / 2
    else:
        whole = of_units(u[None])[0]
    pm.Potential("group_weights", (powers.clusters - 1) * whole)
