"""Bind the sweep to a model's data."""

from threading import Lock
from types import SimpleNamespace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_edu.inference.sampler import Sampler, Values
from bayes_edu.models.elastic_net import sweep as kernels
from bayes_edu.models.elastic_net.laplace import Approximation, approximate
from bayes_edu.models.elastic_net.records import Hyperpriors, Layout, Outcomes

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.model import ElasticNetLogit

_SCALES = ("penalty", "mixing", "group_sd")


def lay_out(model: "ElasticNetLogit") -> Layout:
    """Arrange the design for the kernels."""
    order, rows = model.order, len(model.order)
    terms = np.ones((rows, 1 + model.matrix.shape[1]), np.float32)
    terms[:, 1:] = model.matrix.astype(np.float32)[order]
    shared, cell = np.arange(terms.shape[1]) == 0, np.zeros(rows, np.int64)
    if len(model.groups):
        cell = model.group_index[order]
        shared, cell = _cells(terms, cell)
    first_rows = np.unique(cell, return_index=True)[1]
    # The intercept can serve as a term of each row, so that neither product is empty.
    own = np.flatnonzero(~shared) if not shared.all() else np.zeros(1, np.int64)
    return Layout(
        own=np.ascontiguousarray(terms[:, own] * ~shared[own]),
        own_terms=own,
        shared=np.ascontiguousarray(terms[first_rows][:, shared]),
        shared_terms=np.flatnonzero(shared),
        cell=cell,
        group=model.group_index[order],
        cell_group=model.group_index[order][first_rows] if len(model.groups) else cell[:0].copy(),
        weights=model.weights.likelihood[order],
        group_weights=model.weights.groups,
        first_penalized=1 + len(model.coords["unpenalized"]),
        first_group=terms.shape[1],
    )


def _cells(terms: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split groups into a few cells within which many terms are constant; mark those terms."""

    def varies(cell: np.ndarray) -> np.ndarray:
        return np.mean(terms != terms[np.unique(cell, return_index=True)[1][cell]], axis=0)

    cell, most = group, min(3 * (group.max() + 1), len(group) // 4)
    within = varies(cell)
    for term in np.argsort(within, kind="stable"):
        if within[term]:
            codes = pd.factorize(terms[:, term])[0]
            finer = pd.factorize(cell * len(cell) + codes)[0]
            if finer.max() < most:
                cell = finer
    return varies(cell) == 0, cell.astype(np.int64)


class _Target:
    """One posterior: its data, and an approximation that is made only if a chain needs it."""

    def __init__(self, model: "ElasticNetLogit", priors: Hyperpriors) -> None:
        self.layout, self.priors = model.layout, priors
        outcome = model.observed["outcome"]
        self.outcomes = Outcomes(
            outcome[model.order].astype(float), model.weights.group_information(outcome)
        )
        mixing = model.options["mixing"]
        self.scales = {
            "penalty": model.options["penalty"] or np.exp(priors.penalty_mu),
            "mixing": 0.5 if mixing is None else mixing,
            "group_sd": 0.0,
        }
        self._approximation: Approximation | None = None
        self._lock = Lock()

    @property
    def approximation(self) -> Approximation:
        """The approximation, made once however many chains ask at the same time."""
        with self._lock:
            if self._approximation is None:
                scales = self.scales["penalty"], self.scales["mixing"]
                outcomes = self.outcomes.values
                self._approximation = approximate(self.layout, outcomes, self.priors, *scales)
            return self._approximation

    def start(self, rng: np.random.Generator) -> Values:
        """Draw from the approximation with half as much spread again, and scatter the scales."""
        centre, free = self.approximation, self.layout.first_penalized
        metric = centre.metric
        noise = rng.standard_normal(metric.prior_sd.size)
        losses = 1 - 1 / np.sqrt(1 + metric.curvature)
        noise -= (losses * (metric.directions @ noise)) @ metric.directions
        coefficients = centre.coefficients + 1.5 * metric.prior_sd * noise
        group_sd = centre.group_sd * rng.lognormal(0, 0.5)
        precision = metric.group_curvature + self.layout.group_weights / group_sd**2
        values = {
            "centred_intercept": coefficients[0],
            "unpenalized_coefficients": coefficients[1:free],
            "penalized_coefficients": coefficients[free:],
            "group_raw": rng.normal(centre.group_effects, 1.5 / np.sqrt(precision)) / group_sd,
            "group_sd": group_sd,
        }
        if self.priors.learn_penalty:
            values["penalty"] = centre.penalty * rng.lognormal(0, 0.5)
        if self.priors.learn_mixing:
            values["mixing"] = rng.uniform(0.1, 0.9)
        return values

    def state(self, values: Values) -> SimpleNamespace:
        """Pack the values into the kernels' two arrays, and name views of them."""
        layout = self.layout
        position = np.zeros(layout.first_group + layout.group_weights.size)
        scales = np.array([*self.scales.values(), 0.9 * position.size**-0.25, 0.0])
        views = {
            "centred_intercept": position[:1],
            "unpenalized_coefficients": position[1 : layout.first_penalized],
            "penalized_coefficients": position[layout.first_penalized : layout.first_group],
            "group_raw": position[layout.first_group :],
        } | {name: scales[place : place + 1] for place, name in enumerate(_SCALES)}
        for name in views.keys() & values.keys():
            views[name][:] = values[name]
        return SimpleNamespace(position=position, scales=scales, **views)


def _sweep(
    state: SimpleNamespace,
    target: _Target,
    priors: Hyperpriors,
    rng: np.random.Generator,
    sweeps: int,
    tuning: bool,
) -> None:
    if sweeps:
        data = (target.layout, target.outcomes, target.approximation.metric, priors)
        kernels.sweep(state.position, state.scales, *data, rng, sweeps, tuning)


def _hyperpriors(model: "ElasticNetLogit") -> Hyperpriors:
    priors, exempt = model.priors, len(model.coords["unpenalized"])
    free = [priors["intercept"], *(priors["unpenalized_coefficients"] for _ in range(exempt))]

    def parameter(name: str, key: str) -> float:
        return priors[name][key] if name in priors else 1.0

    return Hyperpriors(
        np.array([prior["mu"] for prior in free]),
        np.array([prior["sigma"] for prior in free]),
        *("penalty" in priors, parameter("penalty", "mu"), parameter("penalty", "sigma")),
        *("mixing" in priors, parameter("mixing", "alpha"), parameter("mixing", "beta")),
        parameter("group_sd", "sigma"),
    )


def tuned_sampler(model: "ElasticNetLogit") -> Sampler:
    """Return the sampler of the model's observed outcome."""
    priors = _hyperpriors(model)
    target = _Target(model, priors)
    free: dict[str, tuple[str, ...]] = {name: () for name in _SCALES if name in model.priors}
    free |= {"centred_intercept": (), "penalized_coefficients": ("penalized",)}
    if model.coords["unpenalized"]:
        free["unpenalized_coefficients"] = ("unpenalized",)
    if len(model.groups):
        free["group_raw"] = ("cluster",)
    return Sampler(
        _sweep,
        target,
        priors,
        target.start,
        target.state,
        free,
        model.coords,
        warmup=150,
    )
