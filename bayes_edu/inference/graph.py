"""Simulation and log densities, compiled from a model's PyMC graph."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import collect_default_updates, compile, extract_obs_data, reseed_rngs
from pytensor.compile.mode import Mode
from pytensor.graph import FunctionGraph, node_rewriter
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.tensor.random.basic import BernoulliRV, CategoricalRV

from bayes_edu.inference.draws import points
from bayes_edu.inference.quiet import one_blas_thread
from bayes_edu.inference.sampler import Values

# Below this many values in all, NumPy finishes before Numba would have compiled.
_WORTH_COMPILING = 20_000_000


def _caller(function: Any, inputs: list[Any], names: list[str]) -> Callable[[Values], Values]:
    def call(point: Values) -> Values:
        with np.errstate(all="ignore"):  # both branches of a switch are evaluated
            values = function(*(np.asarray(point[x.name], x.dtype) for x in inputs))
        return dict(zip(names, values, strict=True))

    return call


@node_rewriter([BernoulliRV])
def _uniform_below(_: Any, node: Any) -> list[Any]:
    """Draw a Bernoulli variable as a uniform below its chance; SciPy takes five times as long."""
    rng, size, chance = node.inputs
    size = chance.shape if rv_size_is_none(size) else size
    after, uniform = pt.random.uniform(size=size, rng=rng, return_next_rng=True)
    return [after, pt.lt(uniform, chance).astype(node.outputs[1].dtype)]


@node_rewriter([CategoricalRV])
def _uniform_among(_: Any, node: Any) -> list[Any]:
    """Draw a category by comparing whole arrays; PyTensor searches for each one in Python."""
    rng, size, chances = node.inputs
    size = chances.shape[:-1] if rv_size_is_none(size) else size
    size = [size[axis] for axis in range(node.outputs[1].ndim)]
    after, uniform = pt.random.uniform(size=size, rng=rng, return_next_rng=True)
    below = chances.cumsum(axis=-1)
    category = pt.lt(below[..., :-1], uniform[..., None] * below[..., -1:]).sum(axis=-1)
    return [after, category.astype(node.outputs[1].dtype)]


def simulator(
    graph: pm.Model, names: Sequence[str], given: Iterable[str], seed: int
) -> Callable[[Values], Values]:
    """Compile a function that draws the named variables, given values of others."""
    values = {graph[name]: graph[name].type(name=name) for name in given}
    inputs, outputs = list(values.values()), clone_replace([graph[name] for name in names], values)
    whole = FunctionGraph(outputs=outputs, clone=False)
    in2out(_uniform_below, _uniform_among).rewrite(whole)
    outputs = whole.outputs
    updates = collect_default_updates(outputs, inputs=inputs)
    reseed_rngs(list(updates), seed)
    function = pytensor.function(
        inputs, outputs, updates=updates, mode=Mode("py", None), on_unused_input="ignore"
    )
    return _caller(function, inputs, list(names))


@node_rewriter([pt.softplus])
def _softplus_by_parts(_: Any, node: Any) -> list[Any]:
    """Write softplus in functions that NumPy has; PyTensor would loop over it in Python."""
    (x,) = node.inputs
    return [pt.maximum(x, 0) + pt.log1p(pt.exp(-pt.abs(x)))]


def log_density(graph: pm.Model, names: Sequence[str], work: float) -> Callable[[Values], Values]:
    """Compile the elementwise log density of the named variables, given the free ones.

    A point may also hold outcomes, to stand in for the observed ones. ``work`` is about how many
    values will be computed in all.
    """
    values = {rv: rv.type(name=rv.name) for rv in graph.basic_RVs}
    terms = [pm.logp(graph[name], values[graph[name]], warn_rvs=False) for name in names]
    inputs, outputs = list(values.values()), clone_replace(terms, values)
    stable = RewriteDatabaseQuery(["fast_compile", "canonicalize", "stabilize", "specialize"])
    stable = stable.register((in2out(_softplus_by_parts), 100))  # last, or it is undone
    mode = Mode("py", stable) if work < _WORTH_COMPILING else None
    function = compile(inputs, outputs, mode=mode, on_unused_input="ignore")
    call = _caller(function, inputs, list(names))
    observed = {rv.name: extract_obs_data(graph.rvs_to_values[rv]) for rv in graph.observed_RVs}
    return lambda point: call({**observed, **point})


def labelled(graph: pm.Model, arrays: Values, leading: dict[str, Any]) -> xr.Dataset:
    """Give arrays the graph's dims and labels, after the ``leading`` ones."""
    variables = {}
    for name, array in arrays.items():
        # A multivariate log density has fewer axes than its variable.
        dims = (*leading, *graph.named_vars_to_dims.get(name, ()))[: np.ndim(array)]
        variables[name] = (dims, array)
    used = {dim for dims, _ in variables.values() for dim in dims}
    coords = {dim: list(labels) for dim, labels in graph.coords.items() if dim in used and labels}
    return xr.Dataset(variables, leading | coords)


def over_draws(
    graph: pm.Model, function: Callable[[Values], Values], draws: xr.Dataset
) -> xr.Dataset:
    """Apply a compiled function to one draw at a time, and label the results."""
    shape = (draws.sizes["chain"], draws.sizes["draw"])
    arrays: dict[str, np.ndarray] = {}
    with one_blas_thread():
        for index, point in zip(np.ndindex(shape), points(draws), strict=True):
            for name, value in function(point).items():
                if name not in arrays:
                    arrays[name] = np.empty(shape + value.shape, value.dtype)
                arrays[name][index] = value
    return labelled(graph, arrays, {dim: draws[dim].to_numpy() for dim in ("chain", "draw")})
