"""Simulate parameters and outcomes from a model's graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_edu.errors import DataError, listing, unknown, whole_number
from bayes_edu.inference import graph as graphs
from bayes_edu.inference.diagnostics import Diagnostics
from bayes_edu.inference.draws import SAMPLE
from bayes_edu.inference.memory import require_memory
from bayes_edu.inference.sampler import Run, Sampler, Values
from bayes_edu.inference.settings import Seed, resolve_seed

if TYPE_CHECKING:
    from bayes_edu.fit import Fit
    from bayes_edu.model import Model


@dataclass(frozen=True, repr=False)
class Simulation:
    """Simulated outcomes on a model's own design.

    Attributes
    ----------
    model
        The same model and priors on the simulated outcomes, ready to fit.
    truth
        The graph's free variables and the reported quantities behind the outcomes.
    reported
        Just the reported quantities, which can be set beside a fit's.
    """

    model: "Model"
    truth: xr.Dataset
    reported: xr.Dataset

    @property
    def data(self) -> pd.DataFrame | dict[str, pd.DataFrame]:
        """The simulated table, or the tables by name for a model that takes several."""
        tables = self.model.tables
        return next(iter(tables.values())) if len(tables) == 1 else tables

    def __repr__(self) -> str:
        return f"Simulated data for {self.model.title}, with the truth:\n{self.truth.data_vars}"


def as_draw(sampler: Sampler, values: Values) -> xr.Dataset:
    """Return values of the free variables as one recorded draw, with its derived fields."""
    return sampler.dataset({name: x[None, None] for name, x in sampler.complete(values).items()})


def simulate(model: "Model", truth: "Mapping[str, Any] | Fit | None", seed: Seed) -> Simulation:
    """Draw what ``truth`` leaves open, then outcomes. See ``Model.simulate``."""
    rng = np.random.default_rng(resolve_seed(seed))
    graph, sampler = model.to_pymc(), model._sampler()
    given = _given_values(graph, sampler, truth, rng)
    names = [rv.name for rv in graph.basic_RVs if rv.name not in given]
    try:
        values = {**given, **graphs.simulator(graph, names, given, resolve_seed(rng))(given)}
    except (ValueError, IndexError) as error:
        if not given:
            raise
        cause = str(error).splitlines()[0]
        raise DataError(f"The values given for {listing(given)} are impossible: {cause}") from error
    if isinstance(truth, Mapping) and given:
        _check_support(graph, values, given)
    outcomes = {name: values[name].astype(real.dtype) for name, real in model.observed.items()}
    simulated = model._with_outcomes(outcomes)
    draw = as_draw(simulated._sampler(), {name: values[name] for name in sampler.free})
    reported = simulated._reported(draw.drop_vars(sampler.person_level))
    both = draw[list(sampler.free)].assign(reported)
    return Simulation(simulated, *(x.isel(chain=0, draw=0, drop=True) for x in (both, reported)))


def _given_values(
    graph: pm.Model, sampler: Sampler, truth: Any, rng: np.random.Generator
) -> Values:
    if hasattr(truth, "raw"):
        draw = {dim: rng.integers(truth.raw.sizes[dim]) for dim in ("chain", "draw")}
        truth = {name: truth.raw[name].isel(draw) for name in sampler.free if name in truth.raw}
    elif not isinstance(truth, Mapping | None):
        raise DataError("truth must be None, a dict of values, or a fit.")
    given = {}
    for name, value in (truth or {}).items():
        if name not in sampler.free:
            raise unknown("free variable", name, sampler.free)
        dims = sampler.free[name]
        try:
            if isinstance(value, Mapping | pd.Series):
                value = pd.Series(value).loc[list(sampler.coords[dims[0]])]
            elif isinstance(value, xr.DataArray):
                value = value.sel({dim: sampler.coords[dim] for dim in dims}).transpose(*dims)
            numbers = np.broadcast_to(np.asarray(value, float), sampler.shape(name))
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise DataError(
                f"The value of {name!r} must be a number, or have the shape {sampler.shape(name)} "
                f"and every label of its dims {dims}."
            ) from error
        given[name] = numbers.astype(graph[name].dtype)
        if not np.isfinite(numbers).all() or not np.allclose(given[name], numbers):
            raise DataError(f"The value of {name!r} must be finite, and whole if it counts.")
    return given


def _check_support(graph: pm.Model, values: Values, given: Values) -> None:
    """Refuse values that the prior rules out, before they can index anything in a sweep."""
    densities = graphs.log_density(graph, list(given), 0)(values)
    if impossible := [name for name in given if not (densities[name] > -np.inf).all()]:
        raise DataError(f"The prior rules out the value given for {listing(impossible)}.")


def observed_data(model: "Model") -> xr.Dataset:
    """Return the observed variables under the graph's dims and labels."""
    return xr.Dataset(
        {name: (model.observed_dims[name], values) for name, values in model.observed.items()},
        {dim: model.coords[dim] for dims in model.observed_dims.values() for dim in dims},
    )


def prior_predictive(
    model: "Model", draws: int, seed: Seed, like: xr.Dataset | None = None
) -> xr.DataTree:
    """Draw parameters and outcomes from the prior. See ``Model.prior_predictive``.

    With ``like``, a posterior, the prior also has its aligned variables, under the same labels.
    """
    graph, sampler = model.to_pymc(), model._sampler()
    size = sampler.size
    size += sum(values.size for values in model.observed.values())
    require_memory(16.0 * size * whole_number("draws", draws), "The prior", "Ask for fewer draws.")
    draw = graphs.simulator(graph, [rv.name for rv in graph.basic_RVs], (), resolve_seed(seed))
    rows = [{**values, **sampler.complete(values)} for values in (draw({}) for _ in range(draws))]
    stacked = {name: np.stack([row[name] for row in rows])[None] for name in rows[0]}
    recorded = sampler.dataset({name: stacked[name] for name in sampler.recorded})
    leading = {"chain": [0], "draw": np.arange(draws)}
    outcomes = {name: stacked[name] for name in model.observed}
    shared = recorded.drop_vars(sampler.person_level)
    prior = recorded[list(sampler.free)].assign(model._reported(shared))
    if like is not None:
        run = Run(shared, recorded, xr.Dataset(), Diagnostics(pd.DataFrame(), draws))
        aligned = xr.merge(model._identify(run), compat="override", join="outer")
        aligned = aligned[[name for name in like.data_vars if name in aligned]]
        labels = {dim: like[dim] for dim in aligned.dims if dim not in SAMPLE}
        prior = aligned.reindex(labels, fill_value=0).merge(prior, compat="override", join="left")
    return xr.DataTree.from_dict(
        {
            "prior": prior,
            "prior_predictive": graphs.labelled(graph, outcomes, leading),
            "observed_data": observed_data(model),
        }
    )
