"""The long studies behind the figures in models/elastic_net.md."""

import shutil
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayes_edu as be
from bayes_edu.models.elastic_net.predict import new_table, new_terms
from tests.elastic_net import designs
from tests.statistical import assert_passes

pytestmark = pytest.mark.slow
QUIET = {"progressbar": False, "cores": 1}
# Enough for a posterior mean or a rate over many data sets, though not to converge.
SHORT = {"draws": 250, "chains": 2, "max_sweeps": 1, **QUIET}
short_runs = pytest.mark.filterwarnings("ignore::bayes_edu.ConvergenceWarning")


@short_runs
def test_group_sd_is_covered_under_unequal_weights():
    models = (
        be.ElasticNetLogit(designs.unequal_weights(seed), group="school", weights="weight")
        for seed in range(1, 41)
    )
    rows = pd.DataFrame(
        model.fit(random_seed=1, **SHORT).summary().loc["group_sd"] for model in models
    )
    covered = ((rows["lower"] < 0.8) & (rows["upper"] > 0.8)).sum()
    print(f"group_sd: covered {covered} of 40 times, mean {rows['mean'].mean():.3f}")
    assert covered >= 32


@short_runs
def test_icils_agrees_with_quadrature(real_data):
    study = be.icils.load(real_data / "icils", country=["KOR", "DNK"], country_weights="population")
    study = study.at(576)
    model = be.ElasticNetLogit(study, study.outcomes[0], [study.country], replicates=None)
    table = model.fit(random_seed=1, **SHORT).summary().iloc[[0, 2, 1]]
    data, terms = model.tables["data"], model.matrix * model.design.scale + model.design.centre
    exact = designs.weighted_likelihood_estimates(
        terms,
        *(data[column].to_numpy() for column in (study.outcomes[0], study.school, study.weights)),
    )
    print(
        table[["mean", "sd"]].assign(quadrature=exact),
        f"design effect {model.sample.survey.kish:.2f}",
    )
    assert (abs(table["mean"] - exact) < 0.5 * table["sd"]).all()


@short_runs
def test_large_effects_are_covered():
    truth, covered = designs.FEW_LARGE, []
    for seed in range(1, 41):
        fit = be.ElasticNetLogit(designs.few_large_effects(seed)).fit(random_seed=seed, **SHORT)
        table = fit.coefficients("raw").loc[truth.index]
        covered.append(truth.between(table["lower"], table["upper"]))
    print(f"Few large effects: {np.mean(covered):.1%} covered")
    assert np.mean(covered) >= 0.82


@short_runs
def test_imputation_removes_the_bias():
    rows, short = {"impute": [], "mean": []}, SHORT | {"draws": 60, "chains": 1}
    for seed in range(1, 21):
        data = designs.missing_at_random(seed, 1647, 162).drop(columns="score")
        for missing, found in rows.items():
            table = (
                be.ElasticNetLogit(data, missing=missing)
                .fit(random_seed=seed, **short)
                .coefficients("raw")
            )
            found.append(
                (table["mean"]["x0"] - 1, table["mean"][[f"x{k}" for k in range(1, 6)]].sum())
            )
    bias = pd.DataFrame({k: np.mean(x, axis=0) for k, x in rows.items()}, ["own", "neighbours"])
    print(bias.round(3))
    assert (bias["impute"].abs() < 0.1).all()


def pisa_2018(real_data):
    return be.pisa.load(real_data / "pisa" / "PISA_STU_2018.rda", subject="reading")


@short_runs
def test_pisa_agrees_with_r_survey(real_data):
    columns = ["ESCS", "ST004D01T"]
    model = be.ElasticNetRegression(
        pisa_2018(real_data), predictors=columns, group=None, unpenalized=columns, missing="drop"
    )
    table = model.fit(random_seed=1, **SHORT).coefficients("raw")
    print(table[["mean", "sd"]])
    assert (abs(table["mean"] - [25.42, -27.27]) < 0.3 * np.array([1.78, 3.50])).all()
    np.testing.assert_allclose(table["sd"], [1.78, 3.50], rtol=0.15)


GLMNET = """
read <- function(name) as.matrix(read.csv(file.path(commandArgs(TRUE), name), header = FALSE))
train <- read("train")
fit <- glmnet::cv.glmnet(train[, -(1:3)], train[, 1], train[, 2], foldid = train[, 3], alpha = 0.5)
cat(predict(fit, read("test"), s = "lambda.min"))
"""


@short_runs
@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with glmnet")
@pytest.mark.parametrize("name", ["TIMSS 2019", "PISA 2018"])
def test_the_score_is_predicted_as_well_as_by_glmnet(real_data, tmp_path, name):
    study = pisa_2018(real_data) if "PISA" in name else be.timss.load(real_data / "timss2019")
    held_out = study.data[study.school] % 10 < 3
    model, test = be.ElasticNetRegression(study.subset(~held_out)), study.subset(held_out)
    fit, sample = model.fit(random_seed=1, **SHORT | {"draws": 100, "chains": 1}), model.sample
    fold = model._validation().split(10, np.random.default_rng(0)) + 1
    train = np.column_stack(
        [sample.outcomes.mean(axis=1), sample.survey.weights, fold, sample.filled]
    )
    terms = np.nan_to_num(new_terms(model.design, new_table(sample, test), "missing"))
    for file, values in {"train": train, "test": terms}.items():
        np.savetxt(tmp_path / file, values, "%.6g", ",")
    (tmp_path / "glmnet.R").write_text(GLMNET)
    answer = subprocess.check_output(["Rscript", tmp_path / "glmnet.R", tmp_path])
    errors = test.data[test.scores].to_numpy() - np.array(answer.split(), float)[:, None]
    theirs = np.average((errors**2).mean(axis=1), weights=test.data[test.weights]) ** 0.5
    ours = fit.evaluate(test).table["value"]["rmse"]
    print(f"{name}, {len(model.design.names)} terms: RMSE {ours:.2f}, and glmnet's {theirs:.2f}")
    assert ours <= 1.01 * theirs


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
    assert scores["full"]["log_loss"] <= 0.4250
    assert len(selection.predictors) <= 33
    assert scores["selected"]["log_loss"] < 0.4475


def test_japan_2003_with_its_whole_design(real_data):
    fit = be.ElasticNetLogit(be.timss.load(real_data / "timss", cycle=2003)).fit(
        random_seed=1, **QUIET
    )
    print(fit.summary().head(3), *fit.summary().attrs["notes"], fit.ppc(), sep="\n")
    assert fit.diagnostics.converged
    # The weighted rate in the files, with its jackknife standard error.
    rate = np.average(
        fit.predict(fit.model.tables["data"])["mean"], weights=fit.model.sample.survey.weights
    )
    assert abs(rate - 0.2060) < 0.008


@short_runs
def test_selection_finds_the_true_predictors():
    rows = []
    for seed in range(20):
        data, truth = be.datasets.student_survey(return_truth=True, random_seed=seed)
        fit = be.ElasticNetLogit(data).fit(random_seed=seed, **SHORT)
        chosen, true = set(fit.select(**QUIET).predictors), set(truth.index[truth != 0])
        hits = len(chosen & true)
        f1 = 2 * hits / (len(chosen) + len(true))
        rows.append(
            (f1, hits / len(chosen), hits / len(true), len(chosen), fit.diagnostics.min_ess)
        )
    table = pd.DataFrame(rows, columns=["f1", "precision", "recall", "size", "ess"])
    print(table.describe().round(3))
    assert table["f1"].mean() >= 0.844 - 0.02  # with tails=0, release 0.1.2 had 0.844 on these


TRUTH = pd.Series({"a": 0.5, "b": -0.4, "c": 0.3, "d": 0.0, "climate": 0.4, "funding": -0.3})


def population(rng, intercept, score, schools=4000, size=80):
    """Simulate a finite population, in which two predictors describe the school."""
    school = np.repeat(np.arange(schools), size)
    terms = np.hstack([rng.normal(size=(school.size, 4)), rng.normal(size=(schools, 2))[school]])
    effect = rng.normal(0, 0.7, schools)[school]
    linear = intercept + terms @ TRUTH.to_numpy() + effect
    outcome = rng.normal(linear, 1.5) if score else rng.binomial(1, expit(linear))
    return pd.DataFrame(terms, columns=TRUTH.index).assign(school=school, effect=effect, y=outcome)


def informative_sample(people, rng, strata):
    """Favour strong schools, and successful students with a high ``a``.

    Schools' chances also differ by a lognormal factor of SD ``strata``, unrelated to anything.
    """
    schools = people.iloc[::80]
    appeal = expit(schools["effect"] * (1.5 + 0.7 * schools["climate"])).to_numpy() + 0.15
    appeal *= np.exp(strata * np.random.default_rng(1).uniform(-(3**0.5), 3**0.5, 4000))
    chance = ((120 if strata else 80) / 4000 * appeal / appeal.mean())[people["school"]]
    chosen = rng.random(4000)[people["school"]] < chance
    drawn, chance = people[chosen], chance[chosen]
    own_chance = np.where((drawn["y"] > 0) & (drawn["a"] > 0), 0.5, 0.25)
    return drawn.assign(weight=1 / (chance * own_chance))[rng.random(len(drawn)) < own_chance]


SURVEYS = {"common": (-0.5, False, 0.0), "rare": (-2.7, False, 1.0), "score": (-0.5, True, 1.0)}


@short_runs
@pytest.mark.parametrize("name", SURVEYS)
def test_intervals_cover_under_clustered_informative_sampling(name):
    rng, replicates, (intercept, score, strata) = np.random.default_rng(0), 150, SURVEYS[name]
    people, truth = (
        population(rng, intercept, score),
        TRUTH.add_prefix("coefficients[").add_suffix("]"),
    )
    truth["intercept"], truth["group_sd"] = intercept, 0.7
    roles = {"both": {"group": "school", "weights": "weight"}} | ({} if strata else {"neither": {}})
    covered, effects, means = {kind: [] for kind in roles}, [], []
    for _ in range(replicates):
        sample = informative_sample(people, rng, strata)
        for kind, design in roles.items():
            model = be.ElasticNetRegression(sample, "y", list(TRUTH.index), **design)
            short = SHORT | {"draws": 400, "chains": 1}
            table = model.fit(random_seed=rng, **short).summary().reindex(truth.index)
            covered[kind].append(truth.between(table["lower"], table["upper"]))
            effects += [model.sample.survey.kish] * bool(design)
            means += [table["mean"]] * bool(design)
    coverage = pd.DataFrame({kind: pd.DataFrame(rows).mean() for kind, rows in covered.items()})
    print(coverage.assign(bias=np.mean(means, axis=0) - truth).round(3), coverage.mean(), sep="\n")
    print(f"design effect {np.mean(effects):.2f}, mean outcome {people['y'].mean():.3f}")
    assert_passes((coverage["both"] - 0.9) / np.sqrt(0.09 / replicates))
    assert abs(coverage["both"].mean() - 0.9) < 0.03
    assert (coverage["both"][["intercept", "group_sd"]] >= 0.85).all()
    assert strata or coverage["neither"]["intercept"] < 0.5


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
