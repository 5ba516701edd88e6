"""Latent principal stratification against plain PyMC, and its options against NUTS."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy.special import expit

import bayes_edu as be
from benchmarks.harness import Claim, Measure, Workload, time_fit, time_peer

type Tables = tuple[pd.DataFrame, pd.DataFrame]

GROUPS = ["school", "teacher"]
TRIAL = (5308, 220, 44, 86_677)
SMALL_TRIAL = (400, 20, 10, 4000, 30)


def _covariates(students: pd.DataFrame) -> list[str]:
    return list(students.loc[:, "pretest":])


def _trial(sizes: tuple[int, ...], seed: int, **options: Any) -> Tables:
    return be.datasets.tutoring_trial(*sizes, random_seed=seed, **options)


def _model(tables: Tables, **options: Any) -> be.LatentPrincipalStratification:
    covariates = _covariates(tables[0])
    return be.LatentPrincipalStratification(
        *tables, covariates=covariates, groups=GROUPS, **options
    )


SCALES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ceiling": lambda y: np.minimum(y, np.quantile(y, 0.8)),
    "pass mark": lambda y: 1.0 * (y > np.quantile(y, 0.25)),
    "four levels": lambda y: np.digitize(y, np.quantile(y, [0.1, 0.3, 0.6])) + 1.0,
    "percent correct": lambda y: 100 * expit(1.2 * y + 1.2),
}


def bounded_trial(scale: str, seed: int, slope: float = 0.0, students: int = 2400) -> Tables:
    """Simulate a tutor that adds 0.4 + slope x trait to learning, seen through a bounded scale."""
    rng = np.random.default_rng(seed)
    school, pretest = np.arange(students) % 40, rng.normal(size=students)
    treated, trait = school % 2, 0.7 * pretest + rng.normal(0, 0.7, students)
    learnt = 0.45 * pretest + 0.3 * trait + rng.normal(0, 0.15, 40)[school]
    learnt += rng.normal(0, 0.6, students) + treated * (0.4 + slope * trait)
    order = rng.permuted(np.tile(np.arange(25), (students, 1)), axis=1)
    who, what = np.nonzero(order < (rng.integers(8, 25, students) * treated)[:, None])
    mastered = rng.binomial(1, expit(trait[who] - rng.normal(-1, 1, 25)[what]))
    roster = {"student": np.arange(students), "school": school, "treated": treated}
    roster |= {"posttest": SCALES[scale](learnt), "pretest": pretest}
    return pd.DataFrame(roster), pd.DataFrame(
        {"student": who, "section": what, "mastered": mastered}
    )


def _graded(tables: Tables) -> Tables:
    """Add up each two sections as one item, scored 0 to 2."""
    students, responses = tables
    pair = pd.factorize(responses["section"], sort=True)[0] // 2
    sums = responses.assign(section=pair).groupby(["student", "section"])["mastered"]
    return students, sums.sum()[sums.size() == 2].reset_index()


def _three_arms(tables: Tables) -> Tables:
    """Give the treated schools two tutors."""
    students, responses = tables
    return students.assign(treated=students["treated"] * (1 + students["pair"] % 2)), responses


def _rescored(scale: str, tables: Tables) -> Tables:
    students, responses = tables
    return students.assign(posttest=SCALES[scale](students["posttest"].to_numpy())), responses


def _ours(tables: Tables, seed: int, sampler: str = "auto", **options: Any) -> Measure:
    return time_fit(partial(_model, tables, **options), seed, sampler=sampler)


def _sample_plain(tables: Tables, seed: int) -> Any:
    """Sample the same model and priors, non-centred, with PyMC's defaults."""
    students, responses = tables
    x, y = students[_covariates(students)].to_numpy(), students["posttest"].to_numpy()
    treated, sd = students["treated"].to_numpy(), y.std()
    who = pd.Index(students["student"]).get_indexer(responses["student"])
    what, sections = pd.factorize(responses["section"])

    def predictor(side: str, coefficient_sd: float, group_sd: float) -> Any:
        total = x @ pm.Normal(f"{side}_coefficients", 0, coefficient_sd, shape=x.shape[1])
        for group in GROUPS:
            index, labels = pd.factorize(students[group])
            raw = pm.Normal(f"{side}_{group}_raw", shape=len(labels))
            total += (pm.HalfNormal(f"{side}_{group}_sd", group_sd) * raw)[index]
        return total

    with pm.Model():
        own = pm.LogNormal("trait_sd", 0, 0.75) * pm.Normal("trait_raw", shape=len(y))
        trait = predictor("trait", 1, 0.75) + own
        spread = pm.LogNormal("difficulty_sd", 0, 0.75)
        difficulty = pm.Normal("difficulty_mean", 0, 2.5)
        difficulty += spread * pm.Normal("difficulty_raw", shape=len(sections))
        mastered = responses["mastered"].to_numpy()
        pm.Bernoulli("response", logit_p=trait[who] - difficulty[what], observed=mastered)
        effect = pm.Normal("effect_intercept", 0, sd) + pm.Normal("effect_slope", 0, sd / 2) * trait
        pm.Deterministic("average_effect", effect.mean())
        mean = pm.Normal("intercept", y.mean(), 2.5 * sd) + predictor("outcome", sd, sd / 2)
        mean += pm.Normal("control_slope", 0, sd) * trait + treated * effect
        pm.Normal("outcome", mean, pm.HalfNormal("outcome_sd", sd, shape=2)[treated], observed=y)
        return pm.sample(chains=4, cores=2, progressbar=False, random_seed=seed)


def _reported(idata: Any) -> xr.Dataset:
    posterior = idata.posterior.to_dataset()
    return posterior[[name for name in posterior if not name.endswith(("_raw", "__"))]]


def _plain(tables: Tables, seed: int) -> Measure:
    return time_peer(partial(_sample_plain, tables, seed), _reported)


def _option(
    name: str, truth: dict[str, float], change: Callable[[Tables], Tables] = tuple, **options: Any
) -> Workload:
    return Workload(
        f"Trial, {name}: 400 students, 4,000 responses",
        'sampler="nuts"',
        10,
        lambda seed: change(_trial(SMALL_TRIAL, seed, **truth)),
        partial(_ours, **options),
        partial(_ours, sampler="nuts", **options),
    )


WORKLOADS = [
    Workload(
        "Trial: 5,308 students, 86,677 responses",
        "plain PyMC",
        100,
        partial(_trial, TRIAL),
        partial(_ours, family="normal"),
        _plain,
    ),
    Workload(
        "Trial, with the default family", "plain PyMC", 150, partial(_trial, TRIAL), _ours, _plain
    ),
    _option("2PL", {"discrimination_sd": 0.3}, measurement="2pl", family="normal"),
    _option("quadratic effect", {"curvature": -0.05}, effect="quadratic", family="normal"),
    *(_option(x, {}, partial(_rescored, x)) for x in ("ceiling", "pass mark", "four levels")),
    _option("partial credit", {}, _graded),
    _option("three arms", {}, _three_arms, control_label=0),
]


def _claims_a_slope(tables: Tables, seed: int, rising: bool = False) -> bool:
    model = be.LatentPrincipalStratification(*tables, covariates=["pretest"], groups=["school"])
    negative = model.fit(cores=1, random_seed=seed, progressbar=False).probability_negative
    return negative < 0.025 or (negative > 0.975 and not rising)


CLAIMS = [
    *(
        Claim(
            f"Bounded trial, {scale}",
            "at most 5 in 40",
            partial(bounded_trial, scale),
            _claims_a_slope,
        )
        for scale in SCALES
    ),
    Claim(
        "Bounded trial, a slope of 0.25 under the ceiling",
        "at least 16 in 20",
        partial(bounded_trial, "ceiling", slope=0.25),
        partial(_claims_a_slope, rising=True),
    ),
]

SCALE: dict[str, Callable[[], be.LatentPrincipalStratification]] = {
    "Trial": lambda: _model(_trial(TRIAL, 0)),
    "Trial, ten times the size": lambda: _model(_trial(tuple(10 * n for n in TRIAL), 0)),
    "Trial of 50,000 students and 1,000,000 responses": lambda: _model(
        _trial((50_000, 2000, 400, 1_010_000), 0)
    ),
}
