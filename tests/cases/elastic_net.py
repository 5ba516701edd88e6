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


CASE = Case(
    tables,
    build,
    new,
    posterior=("coefficients", "intercept", "penalty", "group_sd"),
    ids={"data": ["school"]},
    agree=agree,
)
