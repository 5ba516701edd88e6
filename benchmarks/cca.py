"""Probabilistic CCA against plain PyMC, and its options against NUTS."""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

import bayes_edu as be
from bayes_edu.datasets.evaluations import SKEWED
from bayes_edu.inference.draws import SAMPLE
from bayes_edu.models.cca.canonical import item_correlations, matrix_pairs
from benchmarks.harness import Workload, time_fit, time_peer


def evaluations(forms, course, teacher, correlations, seed, cutpoints=None, missing=0.0):
    return be.datasets.course_evaluations(
        forms, course, teacher, correlations, cutpoints, missing, seed
    )


def sets(forms):
    return [list(forms.filter(like=subject)) for subject in ("course_", "teacher_")]


def model(forms, **options):
    return be.ProbabilisticCCA(forms, *sets(forms), **options)


def ours(forms, seed, sampler="auto", **options):
    return time_fit(lambda: model(forms, **options), seed, sampler=sampler)


def plain_pymc(forms, seed, dimensions, **sampling):
    """Bach and Jordan's model with the shared factors integrated out, at the true dimension."""
    split, items = len(sets(forms)[0]), forms.shape[1]

    def sample():
        answers = ((forms - forms.mean()) / forms.std()).to_numpy()
        with pm.Model():
            loadings = pm.Normal("loadings", 0, 0.5, shape=(items, dimensions))
            roots = [
                pm.LKJCholeskyCov(name, n=size, eta=2, sd_dist=pm.HalfNormal.dist(1))[0]
                for name, size in (("x", split), ("y", items - split))
            ]
            noise = pt.linalg.block_diag(*(root @ root.T for root in roots))
            covariance = pm.Deterministic("covariance", loadings @ loadings.T + noise)
            pm.MvNormal("answers", pm.Normal("mean", shape=items), covariance, observed=answers)
            return pm.sample(chains=4, cores=2, random_seed=seed, progressbar=False, **sampling)

    def reported(idata):
        correlation = item_correlations(idata.posterior["covariance"].to_numpy())
        rho = matrix_pairs(correlation, split)[0][..., :dimensions]
        pairs = correlation[..., *np.triu_indices(items, 1)]
        return xr.Dataset({"rho": ((*SAMPLE, "dimension"), rho), "r": ((*SAMPLE, "pair"), pairs)})

    return time_peer(sample, reported)


def option(name, data, **options):
    nuts = partial(ours, sampler="nuts", **options)
    return Workload(name, 'sampler="nuts"', 10, data, partial(ours, **options), nuts)


small = partial(evaluations, 69, 8, 6, [0.75])
large = partial(evaluations, 5820, 12, 16, [0.75, 0.5])
few = partial(evaluations, 69, 3, 2, [0.75])
WORKLOADS = [
    Workload(
        "Evaluations, 69 forms", "plain PyMC", 5, small, ours, partial(plain_pymc, dimensions=1)
    ),
    Workload(
        "Evaluations, 5,820 forms",
        "plain PyMC",
        100,
        large,
        ours,
        partial(plain_pymc, dimensions=2),
    ),
    option("CCA, sparse prior", small, prior="sparse", max_dimensions=2),
    option("CCA, missing answers", partial(few, missing=0.05)),
    option(
        "CCA, ordinal",
        partial(evaluations, 30, 2, 1, [0.75], cutpoints=(-0.5, 0.5)),
        likelihood="ordinal",
    ),
]


def _model(*design, cutpoints=None, **options):
    return model(evaluations(*design, 1, cutpoints), **options)


_LARGE = (12, 16, [0.75, 0.5])
SCALE = {
    "Evaluations": partial(_model, 5820, *_LARGE),
    "Evaluations, ten times the forms": partial(_model, 58_200, *_LARGE),
    "1,000,000 normal forms, 8 + 6 items": partial(_model, 1_000_000, 8, 6, [0.75]),
    "50,000 ordinal forms, 8 + 6 items": partial(
        _model, 50_000, 8, 6, [0.75], cutpoints=SKEWED, likelihood="ordinal"
    ),
}
