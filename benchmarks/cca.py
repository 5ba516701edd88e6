"""Probabilistic CCA against plain PyMC, and its options against NUTS."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

import bayes_edu as be
from bayes_edu.datasets.evaluations import SKEWED
from bayes_edu.inference.draws import SAMPLE
from bayes_edu.models.cca.canonical import item_correlations, matrix_pairs
from benchmarks.harness import Claim, Workload, time_fit, time_peer


def evaluations(forms, course, teacher, correlations, seed, cutpoints=None, missing=0.0):
    return be.datasets.course_evaluations(
        forms, course, teacher, correlations, cutpoints, missing, seed
    )


def _ratings(forms, seed, **options):
    return be.datasets.course_evaluations(forms, 3, 2, random_seed=seed, **options)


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
        careless=False,
    ),
    option("CCA, careless forms", partial(_ratings, 69, careless=0.2)),
    option("CCA, groups", partial(_ratings, 200, courses=20), groups="course", careless=False),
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


def ratings(seed, forms=400, careless=0.0, link=0.0, halo=0.5, courses=0, course_link=0.0):
    """Five-point forms of 6 + 5 items with one trait for each set, and a column of who is careless.

    The traits correlate ``link``, and their courses' effects ``course_link``.
    """
    rng = np.random.default_rng(seed)

    def pairs(count, correlation):
        return rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], count)

    traits, course = pairs(forms, link), np.arange(forms) % max(courses, 1)
    if courses:
        traits += 0.8 * pairs(courses, course_link)[course]
    noise = np.sqrt(1 - halo) * rng.standard_normal((forms, 11))
    latent = np.sqrt(halo) * np.repeat(traits, [6, 5], axis=1) + noise
    answers = np.searchsorted([-1.9, -1.2, -0.4, 0.6], latent) + 1
    flags = rng.random(forms) < careless
    answers[flags] = rng.choice([1, 3, 5], (flags.sum(), 1))
    names = [f"course_{j}" for j in range(6)] + [f"teacher_{j}" for j in range(5)]
    return pd.DataFrame(answers, columns=names).assign(course=course, careless=flags)


def default_fit(forms, seed, **options):
    return model(forms, **options).fit(cores=1, random_seed=seed, progressbar=False)


def _linked(forms, seed):
    return default_fit(forms, seed).dimensions()[0] < 0.5


def _one_dimension(forms, seed):
    return default_fit(forms, seed).dimensions().idxmax() == 1


def _linked_only(level, forms, seed):
    fit = default_fit(forms, seed, groups="course")
    linked = {"within": fit.dimensions()[0] < 0.5, "between": fit.between.dimensions()[0] < 0.5}
    return linked.pop(level) and not any(linked.values())


def _tied(forms, seed):
    return "do not interpret their" in " ".join(default_fit(forms, seed)._findings())


_COURSES = {"forms": 2000, "courses": 40}
CLAIMS = [
    *(
        Claim(
            f"{name}, {share:.0%} careless", wanted, partial(ratings, careless=share, link=link), f
        )
        for name, wanted, link, f in (
            ("A link between unrelated sets", "at most 2 in 20", 0.0, _linked),
            ("One dimension where there is one", "at least 17 in 20", 0.6, _one_dimension),
        )
        for share in (0.1, 0.5)
    ),
    Claim(
        "A link between courses alone",
        "at least 18 in 20",
        partial(ratings, **_COURSES, course_link=1.0),
        partial(_linked_only, "between"),
    ),
    Claim(
        "A link within courses alone",
        "at least 18 in 20",
        partial(ratings, **_COURSES, link=0.6),
        partial(_linked_only, "within"),
    ),
    Claim(
        "Equal dimensions are called so",
        "at least 18 in 20",
        partial(evaluations, 300, 8, 6, [0.7, 0.7]),
        _tied,
    ),
]
