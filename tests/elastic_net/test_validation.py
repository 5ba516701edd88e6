"""The long studies behind the figures in models/elastic_net.md."""

import time

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_edu as be
from tests.statistical import assert_passes

pytestmark = pytest.mark.slow
QUIET = {"progressbar": False, "cores": 1}


def test_japan_2003_beats_glmnet(real_data):
    study = be.timss.load(real_data / "timss", cycle=2003, recipe="paper", listwise=False)
    held_out = study.data["IDSCHOOL"] % 10 < 3
    train, test = study.subset(~held_out), study.subset(held_out)
    assert (len(train.data), len(test.data), len(study.predictors)) == (3151, 1347, 238)
    model = be.ElasticNetLogit(train)
    fit = model.fit(random_seed=1, **QUIET)
    selection, classical = fit.select(**QUIET), model.classical()
    results = {"full": fit, "selected": selection, "classical": classical}
    scores = pd.DataFrame({k: x.evaluate(test).table["value"] for k, x in results.items()})
    print(scores.round(4), selection.verdict, len(classical.predictors), fit.diagnostics, sep="\n")
    assert fit.diagnostics.converged
    assert scores["full"]["log_loss"] < 0.4274
    assert len(selection.predictors) <= 33
    assert scores["selected"]["log_loss"] < 0.4475


def test_japan_2003_with_its_whole_design(real_data):
    fit = be.ElasticNetLogit(be.timss.load(real_data / "timss", cycle=2003)).fit(
        random_seed=1, **QUIET
    )
    print(fit.summary().head(3), *fit.summary().attrs["notes"], fit.ppc(), sep="\n")
    assert fit.diagnostics.converged
    # The weighted rate in the files, with its jackknife standard error.
    rate = np.average(fit.predict(fit.model.tables["data"])["mean"], weights=fit.model.weights.rows)
    assert abs(rate - 0.2060) < 0.008


def test_selection_finds_the_true_predictors():
    rows = []
    for seed in range(20):
        data, truth = be.datasets.student_survey(return_truth=True, random_seed=seed)
        fit = be.ElasticNetLogit(data).fit(random_seed=seed, **QUIET)
        chosen, true = set(fit.select(**QUIET).predictors), set(truth.index[truth != 0])
        hits = len(chosen & true)
        f1 = 2 * hits / (len(chosen) + len(true))
        rows.append(
            (f1, hits / len(chosen), hits / len(true), len(chosen), fit.diagnostics.min_ess)
        )
    table = pd.DataFrame(rows, columns=["f1", "precision", "recall", "size", "ess"])
    print(table.describe().round(3))
    assert table["f1"].mean() >= 0.75


TRUTH = pd.Series({"a": 0.5, "b": -0.4, "c": 0.3, "d": 0.0, "climate": 0.4, "funding": -0.3})


def population(rng, schools=4000, size=80):
    """Simulate a finite population, in which two predictors describe the school."""
    school = np.repeat(np.arange(schools), size)
    terms = np.hstack([rng.normal(size=(school.size, 4)), rng.normal(size=(schools, 2))[school]])
    effect = rng.normal(0, 0.7, schools)[school]
    outcome = rng.binomial(1, expit(-0.5 + terms @ TRUTH.to_numpy() + effect))
    frame = pd.DataFrame(terms, columns=TRUTH.index)
    return frame.assign(school=school, effect=effect, advanced=outcome)


def informative_sample(people, rng):
    """Favour strong schools, and successful students with a high ``a``."""
    appeal = expit(people["effect"] * (1.5 + 0.7 * people["climate"])) + 0.15
    school_chance = 80 / 4000 * appeal / appeal.mean()
    drawn = people.assign(chance=school_chance)[rng.random(4000)[people["school"]] < school_chance]
    own_chance = np.where((drawn["advanced"] == 1) & (drawn["a"] > 0), 0.5, 0.25)
    return drawn.assign(weight=1 / (drawn["chance"] * own_chance))[
        rng.random(len(drawn)) < own_chance
    ]


def test_intervals_cover_under_clustered_informative_sampling():
    rng, replicates = np.random.default_rng(0), 150
    people, truth = population(rng), TRUTH.add_prefix("coefficients[").add_suffix("]")
    truth["intercept"], truth["group_sd"] = -0.5, 0.7
    designs = {"both": {"group": "school", "weights": "weight"}, "neither": {}}
    covered, effects = {name: [] for name in designs}, []
    for _ in range(replicates):
        sample = informative_sample(people, rng)
        for name, design in designs.items():
            model = be.ElasticNetLogit(sample, predictors=list(TRUTH.index), **design)
            table = model.fit(500, random_seed=rng, **QUIET).summary().reindex(truth.index)
            covered[name].append(truth.between(table["lower"], table["upper"]))
            effects += [model.weights.design_effect] * bool(design)
    coverage = pd.DataFrame({name: pd.DataFrame(rows).mean() for name, rows in covered.items()})
    print(coverage.round(3), coverage.mean(), f"design effect {np.mean(effects):.2f}", sep="\n")
    assert_passes((coverage["both"] - 0.9) / np.sqrt(0.09 / replicates))
    assert abs(coverage["both"].mean() - 0.9) < 0.03
    assert coverage["neither"]["intercept"] < 0.5


def separated():
    data = be.datasets.student_survey(300, 20, 3)
    return data.assign(advanced=data["confidence_1"] > data["home_1"])


HARD = {
    "200 students, 2,000 predictors": lambda: be.datasets.student_survey(200, 2000),
    "a 3% outcome": lambda: be.datasets.student_survey(intercept=-4.2),
    "separation": separated,
}


@pytest.mark.parametrize("name", HARD)
def test_hard_designs_converge(name):
    data, started = HARD[name](), time.process_time()
    fit = be.ElasticNetLogit(data).fit(random_seed=1, **QUIET)
    print(f"{name} (rate {data['advanced'].mean():.3f}): {fit.diagnostics}")
    print(f"{fit.diagnostics.sweeps_per_draw} sweeps, {time.process_time() - started:.0f} CPU s")
    assert fit.diagnostics.converged
