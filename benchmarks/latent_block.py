"""The latent block model beside plain PyMC and sparsebm."""

import logging
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import sparse
from scipy.special import betaln, gammaln

import bayes_edu as be
from benchmarks.harness import DATA, Claim, Measure, Workload, time_fit, time_peer

ECPE = DATA / "ecpe.csv"


def placement(seed, students=137, items=33):
    return be.datasets.placement_test(students, items, epsilon=0.2, random_seed=seed)


def plain_pymc(answers, seed, **options):
    """Labels as categorical variables, which PyMC updates by Gibbs steps beside NUTS."""
    right = answers.to_numpy()

    def sample():
        with pm.Model():
            rows = pm.Categorical("rows", pm.Dirichlet("pi", np.full(3, 4)), shape=len(right))
            columns = pm.Categorical(
                "columns", pm.Dirichlet("rho", np.full(4, 4)), shape=len(right.T)
            )
            alpha = pm.Beta("alpha", 1, 1, shape=(3, 4))
            pm.Bernoulli("answer", alpha[rows[:, None], columns], observed=right)
            return pm.sample(chains=4, cores=2, progressbar=False, random_seed=seed, **options)

    def reported(idata):
        draws = idata.posterior
        rows, columns = np.eye(3)[draws["rows"]], np.eye(4)[draws["columns"]]
        ones, zeros = (rows.mT @ x @ columns for x in (right, 1 - right))
        log_joint = betaln(1 + ones, 1 + zeros).sum(axis=(2, 3))
        log_joint += sum(gammaln(4 + x.sum(axis=2)).sum(axis=2) for x in (rows, columns))
        chosen = np.random.default_rng(0).choice(right.size, min(200, right.size), replace=False)
        student, item = np.divmod(chosen, right.shape[1])
        cells = np.vecdot(rows[:, :, student] @ draws["alpha"].to_numpy(), columns[:, :, item])
        dims = ("chain", "draw", "cell")
        return xr.Dataset({"log_joint": (dims[:2], log_joint.round(5)), "cells": (dims, cells)})

    return time_peer(sample, reported)


def fixed_sizes(answers, seed):
    return time_fit(partial(be.LatentBlockModel, answers, 3, 4), seed)


def search_alone(answers, seed):
    started = time.perf_counter()
    search = be.LatentBlockModel(answers)._search(np.random.default_rng(seed)).run()
    return Measure(time.perf_counter() - started, note=f"ICL {search.found[search.best].icl:,.1f}")


def whole_fit(answers, seed):
    started = time.perf_counter()
    fit = be.LatentBlockModel(answers).fit(random_seed=seed, cores=2, progressbar=False)
    seconds = time.perf_counter() - started
    return Measure(seconds, None, fit.diagnostics.converged, f"ICL {fit.partition().icl:,.1f}")


def sparsebm(answers, seed):
    """Its own search over sizes. Its partition is then scored by the same exact ICL."""
    from sparsebm import ModelSelection

    logging.getLogger("sparsebm").setLevel(logging.ERROR)
    np.random.seed(seed)  # noqa: NPY002 (sparsebm draws from NumPy's global stream)
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        selection = ModelSelection("LBM", use_gpu=False, plot=False)
        best = selection.fit(sparse.coo_matrix(answers.to_numpy(float))).best
    seconds = time.perf_counter() - started
    groups = (
        pd.Series(best.row_labels, answers.index),
        pd.Series(best.column_labels, answers.columns),
    )
    return Measure(seconds, note=f"ICL {be.LatentBlockModel(answers).icl(*groups):,.1f}")


def ecpe(seed):
    return pd.read_csv(ECPE, index_col="id")


WORKLOADS = [
    Workload(
        "Placement test: 137 x 33, 3 x 4 groups",
        "plain PyMC",
        50,
        placement,
        fixed_sizes,
        plain_pymc,
    ),
    Workload(
        "Placement test, the search for sizes alone",
        "sparsebm",
        2,
        placement,
        search_alone,
        sparsebm,
    ),
]
if ECPE.is_file():
    WORKLOADS.append(
        Workload("ECPE: 2,922 x 28, choosing the sizes", "sparsebm", 10, ecpe, whole_fit, sparsebm)
    )


def beyond_ability(answers, seed):
    fit = be.LatentBlockModel(answers).fit(random_seed=seed, cores=1, progressbar=False)
    return fit.beyond_ability().passed


def groups_predict_better(answers, seed):
    result = be.LatentBlockModel(answers).cross_validate(
        random_seed=seed, cores=1, progressbar=False
    )
    return "groups predict better" in result.verdict


def smooth(seed, ability_sd, slope_sd, profile=0.0):
    """Seeded by the variant too, so that no two variants share their data."""
    seed = [seed, int(10 * ability_sd), int(100 * slope_sd)]
    return be.datasets.smooth_test(500, 24, ability_sd, slope_sd, profile, random_seed=seed)


SMOOTH = {
    f"{name}, ability SD {sd}": partial(smooth, ability_sd=sd, slope_sd=slope_sd)
    for name, slope_sd in (("Rasch", 0.0), ("2PL", 0.35))
    for sd in (1.2, 2.2)
}
CLAIMS = [
    *(Claim(f"Smooth test: {x}", "at most 7 in 80", SMOOTH[x], beyond_ability) for x in SMOOTH),
    *(
        Claim(
            f"With profiles: {x}",
            "at least 18 in 20",
            partial(SMOOTH[x], profile=0.8),
            beyond_ability,
        )
        for x in SMOOTH
    ),
    *(
        Claim(
            f"Cross-validation favours groups: {x}", "at most 10%", SMOOTH[x], groups_predict_better
        )
        for x in SMOOTH
    ),
]

SCALE = {
    "Placement test: 137 x 33": lambda: be.LatentBlockModel(placement(1)),
    "Placement test: 1,370 x 33": lambda: be.LatentBlockModel(placement(1, 1370)),
    "Placement test: 20,000 x 500": lambda: be.LatentBlockModel(placement(1, 20_000, 500)),
}
