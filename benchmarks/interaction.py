"""Interaction factor analysis against plain PyMC and myfm."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import sparse

import bayes_edu as be
from bayes_edu.datasets.school import PANEL_KINDS
from bayes_edu.inference.draws import SAMPLE
from bayes_edu.models.interaction.sampler.layout import monitored_cells
from benchmarks.harness import Claim, Workload, time_fit, time_peer

RANK = 3


def school(students, teachers, observed, seed):
    return be.datasets.school_scores(students, teachers, observed, random_seed=seed)


def ours(scores, seed, rank=RANK, family="normal", **options):
    model = partial(be.InteractionFactorAnalysis, scores, rank=rank, family=family)
    return time_fit(model, seed, **options)


chosen_rank = partial(ours, rank=None)
new_fixed, new_default = (partial(ours, rank=rank, family="auto") for rank in (RANK, None))


def codes(scores):
    return [pd.factorize(scores[role], sort=True)[0] for role in ("student", "teacher")]


def fitted_cells(mean, student, teacher, student_factors, teacher_factors):
    i, j = monitored_cells(student.shape[-1], teacher.shape[-1])
    product = np.vecdot(student_factors[:, :, i], teacher_factors[:, :, j])
    return (*SAMPLE, "cell"), mean[..., None] + student[..., i] + teacher[..., j] + product


def plain_pymc(scores, seed):
    def sample():
        (i, j), y = codes(scores), scores["score"].to_numpy()
        with pm.Model():
            mean = pm.Normal("mean", y.mean(), 2.5 * y.std())
            sds = pm.HalfNormal("sds", y.std(), shape=3)
            scale = pm.LogNormal("scale", np.log(y.std() / 5), 0.7, shape=RANK)
            a, b = (pm.Normal(name, shape=int(x.max()) + 1) for name, x in (("a", i), ("b", j)))
            u, v = (
                pm.Normal(name, shape=(int(x.max()) + 1, RANK)) for name, x in (("u", i), ("v", j))
            )
            product = (u[i] * (v * scale)[j]).sum(axis=1)
            pm.Normal("y", mean + sds[0] * a[i] + sds[1] * b[j] + product, sds[2], observed=y)
            return pm.sample(chains=4, cores=2, random_seed=seed, progressbar=False)

    def reported(idata):
        d = {name: values.to_numpy() for name, values in idata.posterior.data_vars.items()}
        sds = np.dstack([d["sds"], np.linalg.norm(d["scale"], axis=-1)])
        effects = sds[..., :1] * d["a"], sds[..., 1:2] * d["b"]
        cells = fitted_cells(d["mean"], *effects, d["u"], d["v"] * d["scale"][:, :, None])
        return xr.Dataset({"sds": ((*SAMPLE, "source"), sds), "fitted": cells})

    return time_peer(sample, reported)


def myfm(scores, seed):
    from myfm import MyFMRegressor

    i, j = codes(scores)
    sizes = [i.max() + 1, j.max() + 1]

    def sample():
        rows = [sparse.eye(size, format="csr")[x] for size, x in zip(sizes, (i, j), strict=True)]
        design, y = sparse.hstack(rows, format="csr"), scores["score"].to_numpy()
        chains = [MyFMRegressor(RANK, random_seed=4 * seed + chain) for chain in range(4)]
        for chain in chains:
            chain.fit(design, y, n_iter=1200, n_kept_samples=1000, group_shapes=sizes)
        return chains

    def reported(chains):
        mean, effects, factors = (
            np.array([getattr(chain, name) for chain in chains])
            for name in ("w0_samples", "w_samples", "V_samples")
        )
        (a, b), (u, v) = (np.split(x, sizes[:1], axis=2) for x in (effects, factors))
        u_mean, v_mean = u.mean(axis=2), v.mean(axis=2)
        u_cov, v_cov = (
            (x - m[:, :, None]).mT @ x / x.shape[2] for x, m in ((u, u_mean), (v, v_mean))
        )
        precision = np.array([[h.alpha for h in c.history_.hypers[-1000:]] for c in chains])
        sds = [
            (a + np.matvec(u, v_mean)).std(axis=2),
            (b + np.matvec(v, u_mean)).std(axis=2),
            np.sum(u_cov * v_cov, axis=(2, 3)) ** 0.5,
            precision**-0.5,
        ]
        cells = fitted_cells(mean, a, b, u, v)
        return xr.Dataset({"sds": ((*SAMPLE, "source"), np.dstack(sds)), "fitted": cells})

    return time_peer(sample, reported)


dense, thin = partial(school, 1000, 100, 0.15), partial(school, 1276, 72, 0.044)
WORKLOADS = [
    Workload("School, 1,000 x 100", "plain PyMC", 30, dense, ours, plain_pymc),
    Workload("School, on one core", "myfm", 2, dense, partial(ours, cores=1), myfm),
    Workload("Sparse school, 1,276 x 72", "plain PyMC", 20, thin, ours, plain_pymc),
    # NUTS cannot choose a rank, so the peer is told the true one.
    Workload("School, choosing the rank", "plain PyMC", 10, dense, chosen_rank, plain_pymc),
    Workload("Sparse school, choosing the rank", "plain PyMC", 10, thin, chosen_rank, plain_pymc),
    Workload("School, default family, rank 3", "plain PyMC", 100, dense, new_fixed, plain_pymc),
    Workload("School, all defaults", "plain PyMC", 30, dense, new_default, plain_pymc),
    Workload("Sparse school, all defaults", "plain PyMC", 10, thin, new_default, plain_pymc),
]


def _model(*design, **options):
    return be.InteractionFactorAnalysis(school(*design, seed=1), **options)


SCALE = {
    "School": partial(_model, 1000, 100, 0.15, rank=RANK),
    "School, ten times the students": partial(_model, 10_000, 100, 0.15, rank=RANK),
    "School, choosing the rank": partial(_model, 1000, 100, 0.15),
    "School, choosing the rank, ten times the students": partial(_model, 10_000, 100, 0.15),
    "1,000,000 scores, 100,000 students, 5,000 teachers": partial(_model, 100_000, 5000, 0.002),
}


def _panel(kind, interaction_sd, seed):
    return be.datasets.panel_scores(kind, interaction_sd, random_seed=seed)


def _sparse(factor_sds, seed):
    return be.datasets.school_scores(1276, 72, 0.044, factor_sds, random_seed=seed)


def claims_an_interaction(scores, seed):
    """Growth is left for the model to find: it is not told the year."""
    fit = be.InteractionFactorAnalysis(scores).fit(cores=1, random_seed=seed, progressbar=False)
    return fit.interaction_probability() > 0.95


CLAIMS = [
    Claim(f"Panel, {kind}, {name}", wanted, partial(_panel, kind, sd), claims_an_interaction)
    for name, sd in (("no interaction", 0.0), ("an interaction", 0.45))
    for kind in PANEL_KINDS[1:]
    for wanted in ["at most 10%" if not sd else "any" if kind == "pass or fail" else "at least 90%"]
] + [
    Claim(f"Sparse school, {name}", wanted, partial(_sparse, sds), claims_an_interaction)
    for name, wanted, sds in (
        ("no interaction", "at most 10%", [0.0]),
        ("three factors", "at least 90%", [1.0, 0.7, 0.5]),
    )
]
