"""PyMC's own sampler on a model's graph."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pymc as pm
import xarray as xr

from bayes_edu.inference.diagnostics import Diagnostics, mixing_table
from bayes_edu.inference.draws import points
from bayes_edu.inference.memory import require_memory
from bayes_edu.inference.quiet import quiet_pymc
from bayes_edu.inference.sampler import Run, Sampler, Settings
from bayes_edu.inference.tuned import sample_tuned


def sample_nuts(
    graph: pm.Model,
    sampler: Sampler,
    reported: Callable[[xr.Dataset], xr.Dataset],
    settings: Settings,
) -> Run:
    """Run NUTS, with any discrete variables held at their most probable values."""
    require_memory(
        32.0 * sampler.size * settings.draws * settings.chains,
        "This fit",
        'Ask for fewer draws, or use sampler="auto", which keeps to a memory budget.',
    )
    discrete = [rv.name for rv in graph.free_RVs if rv.dtype.startswith(("int", "bool"))]
    held = {}
    if discrete:
        pilot = sample_tuned(sampler, reported, replace(settings, draws=250, progressbar=False))
        held = _commonest(pilot.joint[discrete])
        graph = pm.do(graph, {name: held[name].astype(graph[name].dtype) for name in held})
    with quiet_pymc():
        idata = pm.sample(
            settings.draws,
            chains=settings.chains,
            cores=settings.cores,
            random_seed=settings.seed,
            progressbar=settings.progressbar,
            var_names=[rv.name for rv in graph.free_RVs],
            target_accept=0.95,
            compute_convergence_checks=False,
            model=graph,
        )
    sampled = idata.posterior.to_dataset()[[rv.name for rv in graph.free_RVs]]
    shape = (sampled.sizes["chain"], sampled.sizes["draw"])
    rows = [sampler.complete(point | held) for point in points(sampled)]
    joint = sampler.dataset(
        {
            name: np.reshape([row[name] for row in rows], shape + sampler.shape(name))
            for name in sampler.recorded
        }
    )
    draws = joint[[name for name in sampler.recorded if name not in sampler.person_level]]
    stats = idata.sample_stats.to_dataset()
    diagnostics = Diagnostics(
        mixing_table(reported(draws)),
        draws=len(rows),
        interrupted=shape != (settings.chains, settings.draws),
        divergences=int(stats["diverging"].sum()),
        notes=tuple(f"NUTS held {name} at {value.tolist()}." for name, value in held.items()),
        one_chain=settings.chains == 1,
    )
    return Run(draws, joint, stats.drop_attrs(), diagnostics)


def _commonest(draws: xr.Dataset) -> dict[str, np.ndarray]:
    every = list(points(draws))
    rows = [np.concatenate(list(point.values()), axis=None) for point in every]
    _, first, counts = np.unique(rows, axis=0, return_index=True, return_counts=True)
    return every[first[counts.argmax()]]
