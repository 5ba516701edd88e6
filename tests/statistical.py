"""Tests that tie a sweep to its graph. Each returns z-scores, for ``assert_passes``."""

import arviz as az
import numpy as np
import pandas as pd

from bayes_edu.checks.criterion import outliers
from bayes_edu.inference import graph as graphs
from bayes_edu.inference.draws import flatten


def assert_passes(z):
    z = pd.Series(z)
    assert len(z)
    assert outliers(z).empty, outliers(z)


def geweke(model, replicates=400, rounds=5, sweeps=3, seed=0, alter=lambda sampler: sampler):
    """Geweke's joint-distribution test, in independent replicates so that its errors are exact.

    Each replicate draws parameters and data from the graph, then alternates sweeps with new data.
    A correct sweep leaves the joint distribution as it was, so every statistic's change has mean
    zero. Statistics are ranks, which bounds them. ``alter`` may plant a bug in the sampler.
    """
    graph, rng = model.to_pymc(), np.random.default_rng(seed)
    free, observed = [rv.name for rv in graph.free_RVs], list(model.observed)
    draw_parameters = graphs.simulator(graph, free, (), seed)
    draw_outcomes = graphs.simulator(graph, observed, free, seed + 1)
    densities = graphs.log_density(graph, free + observed, 0)
    rows, logs = [], []

    def record(sampler, values, outcomes):
        rows.append(sampler.complete(values))
        logs.append({f"logp {k}": x.sum() for k, x in densities({**values, **outcomes}).items()})

    for _ in range(replicates):
        values = draw_parameters({})
        for step in range(rounds):
            drawn = draw_outcomes(values)
            outcomes = {name: drawn[name].astype(model.observed[name].dtype) for name in observed}
            sampler = alter(model._with_outcomes(outcomes)._sampler())
            if step == 0:
                record(sampler, values, outcomes)
            state = sampler.state(values)
            sampler.sweep(state, sampler.data, sampler.priors, rng, sweeps, False)
            values = {name: np.array(x) for name, x in sampler.read(state).items() if name in free}
        record(sampler, values, outcomes)

    draws = sampler.dataset({name: np.stack([row[name] for row in rows])[None] for name in rows[0]})
    first_few = {dim: slice(4) for dim in draws.dims if dim != "draw"}
    reported = model._reported(draws.drop_vars(sampler.person_level))
    names, values = flatten(draws[free].assign(reported).isel(first_few, missing_dims="ignore"))
    table = pd.concat([pd.DataFrame(values[:, 0].T, columns=names), pd.DataFrame(logs)], axis=1)
    assert table.notna().all(axis=None)
    ranks = table.round(9).rank(pct=True) - 0.5
    statistics = pd.concat([ranks, (ranks**2).add_suffix(" spread")], axis=1)
    change = statistics.diff().iloc[1::2]
    change = change.loc[:, change.std() > 1e-12]
    return change.mean() / change.sem()


def agreement(first, second):
    """Compare the means and spreads of two sets of draws, in units of Monte Carlo error."""
    (names, ours), (other_names, theirs) = flatten(first), flatten(second)
    assert names == other_names
    z = {}
    for name, a, b in zip(names, ours, theirs, strict=True):
        centre = np.median(np.concatenate([a, b], axis=None))
        for label, x, y in ((name, a, b), (f"{name} spread", abs(a - centre), abs(b - centre))):
            if np.ptp(x) > 1e-12 or np.ptp(y) > 1e-12:
                errors = [az.mcse(v, chain_axis=0, draw_axis=1) if np.ptp(v) else 0 for v in (x, y)]
                z[label] = (x.mean() - y.mean()) / np.hypot(*errors)
    return pd.Series(z, dtype=float)
