"""The elastic net against plain PyMC, and its options against NUTS."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

import bayes_edu as be
from benchmarks.harness import Claim, Measure, Workload, time_fit, time_peer
from tests.elastic_net.designs import few_large_effects, unequal_weights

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
    kind = be.ElasticNetLogit if data["advanced"].nunique() == 2 else be.ElasticNetRegression
    return time_fit(lambda: kind(data, "advanced", **options), seed, sampler=sampler)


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


def _scored(seed: int, levels: int = 0) -> pd.DataFrame:
    data, truth = survey(return_truth=True, random_seed=seed)
    score = data[truth.index] @ truth + np.random.default_rng(seed).logistic(size=len(data))
    return data.assign(advanced=pd.qcut(score, levels, labels=False) if levels else score)


def _classes(seed: int) -> pd.DataFrame:
    return survey(schools=60, random_seed=seed).assign(room=np.arange(1647) % 2)


def _countries() -> be.ElasticNetRegression:
    data = survey(200_000, 300, schools=6000, missing=0.02)
    data["country"] = np.arange(len(data)) * 30 // len(data)
    return be.ElasticNetLogit(data, group="school", country="country")


_SURVEY, _PAPER = "Survey: 1,647 x 162, correlated", {"tails": 0}
WORKLOADS = [
    Workload(
        f"{_SURVEY}, the paper's prior", "plain PyMC", 10, _survey, partial(_ours, **_PAPER), _peer
    ),
    Workload(_SURVEY, "plain PyMC", 20, _survey, _ours, _peer),
    _option("schools and weights", _weighted_schools, group="school", weights="weight", **_PAPER),
    _option("learnt mixing", _survey, mixing=None, **_PAPER),
    _option("a score", _scored),
    _option("four levels", partial(_scored, levels=4)),
    _option("classes within schools", _classes, group=["school", "room"], nested=True),
]


def _covers(name: str, truth: float, data: pd.DataFrame, seed: int, **roles: str) -> bool:
    fit = be.ElasticNetRegression(data, "advanced", **roles).fit(
        cores=1, random_seed=seed, progressbar=False
    )
    row = fit.summary().loc[name]
    return bool(row["lower"] < truth < row["upper"])


CLAIMS = [
    Claim(
        "Unequal weights: the interval of group_sd covers 0.8",
        "at least 32 in 40",
        unequal_weights,
        partial(_covers, "group_sd", 0.8, group="school", weights="weight"),
    ),
    Claim(
        "Few large effects: the interval of the largest covers 1",
        "at least 33 in 40",
        few_large_effects,
        partial(_covers, "coefficients[x0]", 1.0),
    ),
]

SCALE = {
    "Survey: 1,647 x 162": lambda: be.ElasticNetLogit(survey()),
    "Survey: 16,470 x 162": lambda: be.ElasticNetLogit(survey(16_470)),
    "Survey: 20,000 x 1,000": lambda: be.ElasticNetLogit(survey(20_000, 1_000)),
    "Survey: 200 x 2,000": lambda: be.ElasticNetLogit(survey(200, 2_000)),
    "Survey: 200,000 x 300, in 30 countries": _countries,
}
