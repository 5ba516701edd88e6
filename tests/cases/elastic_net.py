import numpy as np
import pandas as pd

import bayes_edu as be
from tests.cases import Case


def tables():
    data = be.datasets.student_survey(240, 8, 3, schools=12, missing=0.03)
    data["region"] = np.array(["north", "south", "south", "east"])[np.arange(len(data)) % 4]
    return {"data": data}


def build(data, **options):
    return be.ElasticNetLogit(data, group="school", unpenalized=["confidence_1"], **options)


def new():
    rows = tables()["data"].iloc[[0, 101, 207]].drop(columns="advanced")
    return rows.assign(school=["S01", "new", "S11"]).set_axis(pd.Index(["c", "a", "b"]))


def agree(fit, predictive):
    draws = np.concatenate(predictive["outcome"].to_numpy())
    mean = fit.predict(fit.model.tables["data"])["mean"].to_numpy()
    return (draws.mean(axis=0) - mean) / np.sqrt(mean * (1 - mean) / len(draws))


def scored_tables():
    """Classes are numbered afresh in each school, and schools in each country."""
    data = tables()["data"].iloc[:160].drop(columns="region")
    rows, rng = np.arange(160), np.random.default_rng(0)
    score = 480 + 40 * data.pop("advanced") + rng.normal(0, 30, 160)
    ids = {"school": rows // 20 % 4, "class": rows % 2, "student": rows, "district": rows // 40}
    return {"data": data.assign(**ids, score=score, nation=np.where(rows < 80, "A", "B"))}


def scored(data, **options):
    roles = {"group": ["school", "class"], "student": "student", "cluster": "district"}
    return be.ElasticNetRegression(data, "score", country="nation", nested=True, **roles, **options)


def graded(data, **options):
    grade = pd.cut(data["score"], [0, 480, 520, 999], labels=["low", "middle", "high"])
    predictors = ["confidence_1", "confidence_2"]
    data = data.assign(score=grade)
    return be.ElasticNetRegression(data, "score", predictors, missing="mean", **options)


def variant(build, posterior, ids):
    def new():
        return scored_tables()["data"].iloc[[0, 101, 150]].drop(columns="score")

    return Case(scored_tables, build, new, ("coefficients", *posterior), {"data": ids}, agree)


CASE = Case(
    tables,
    build,
    new,
    posterior=("coefficients", "intercept", "penalty", "group_sd"),
    ids={"data": ["school"]},
    agree=agree,
    variants={
        "score": variant(scored, ["noise_sd"], ["school", "class", "student", "district"]),
        "levels": variant(graded, ["cutpoints"], []),
    },
)
