"""The elastic-net logit against plain PyMC, and its options against NUTS."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

import bayes_edu as be
from benchmarks.harness import Measure, Workload, time_fit, time_peer

survey = be.datasets.student_survey


def plain_pymc(data: pd.DataFrame, seed: int) -> xr.DataTree:
    """Sample the same posterior, with the coefficients in units of the lasso term's scale."""
    answers = data.drop(columns="advanced").to_numpy()
    answers = (answers - answers.mean(axis=0)) / answers.std(axis=0)
    count = answers.shape[1]
    sd = 1.5 / np.sqrt(count)
    with pm.Model():
        penalty = pm.LogNormal("penalty", -np.log(sd / np.sqrt(8) + sd**2 / 2), 1.25)
        lasso, ridge = penalty / 2, penalty / 4
        coefficients = pm.Deterministic(
            "coefficients", pm.Laplace("raw", 0, 1, shape=count) / lasso
        )
        constant = pt.sqrt(np.pi / ridge) * pt.erfcx(lasso / (2 * pt.sqrt(ridge))) * lasso / 2
        pm.Potential("ridge", -ridge * pt.sum(coefficients**2) - count * pt.log(constant))
        log_odds = pm.Normal("intercept", 0, 2.5) + pt.dot(answers, coefficients)
        pm.Bernoulli("advanced", logit_p=log_odds, observed=data["advanced"].to_numpy())
        return pm.sample(chains=4, cores=2, progressbar=False, random_seed=seed)


def _peer(data: pd.DataFrame, seed: int) -> Measure:
    names = ["coefficients", "intercept", "penalty"]
    return time_peer(
        lambda: plain_pymc(data, seed), lambda idata: idata.posterior.to_dataset()[names]
    )


def _ours(data: pd.DataFrame, seed: int, sampler: str = "auto", **options: Any) -> Measure:
    return time_fit(lambda: be.ElasticNetLogit(data, **options), seed, sampler=sampler)


def _weighted_schools(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    data = survey(schools=60, random_seed=seed)
    of_school = rng.lognormal(0, 0.4, 60)[pd.factorize(data["school"])[0]]
    return data.assign(weight=of_school * rng.lognormal(0, 0.2, len(data)))


def _option(name: str, data: Callable[[int], pd.DataFrame], **options: Any) -> Workload:
    ours, nuts = partial(_ours, **options), partial(_ours, sampler="nuts", **options)
    return Workload(f"Survey: {name}", 'sampler="nuts"', 10, data, ours, nuts)


def _survey(seed: int) -> pd.DataFrame:
    return survey(random_seed=seed)


WORKLOADS = [
    Workload("Survey: 1,647 x 162, correlated", "plain PyMC", 10, _survey, _ours, _peer),
    _option("schools and weights", _weighted_schools, group="school", weights="weight"),
    _option("learnt mixing", _survey, mixing=None),
]

SCALE = {
    "Survey: 1,647 x 162": lambda: be.ElasticNetLogit(survey()),
    "Survey: 16,470 x 162": lambda: be.ElasticNetLogit(survey(16_470)),
    "Survey: 20,000 x 1,000": lambda: be.ElasticNetLogit(survey(20_000, 1_000)),
    "Survey: 200 x 2,000": lambda: be.ElasticNetLogit(survey(200, 2_000)),
}
