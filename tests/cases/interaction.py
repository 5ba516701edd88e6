from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import bayes_edu as be
from tests.cases import Case


def tables():
    scores = be.datasets.school_scores(60, 12, 0.6, factor_sds=[1.0])
    return {"scores": scores.assign(grade=np.arange(len(scores)) % 4 + 3)}


def build(scores, **options):
    return be.InteractionFactorAnalysis(scores, covariates=["grade"], max_rank=3, **options)


def new():
    pairs = {"student": ["S01", "S07", "new"], "teacher": ["T02", "new", "T05"], "grade": [3, 6, 4]}
    return pd.DataFrame(pairs, index=["c", "a", "b"])


def agree(fit, predictive):
    draws = np.concatenate(predictive["score"].to_numpy())
    predicted = fit.predict(fit.model.tables["scores"])
    z = (draws.mean(axis=0) - predicted["mean"]) / (draws.std(axis=0) / np.sqrt(len(draws)))
    inside = (draws > predicted["lower"].to_numpy()) & (draws < predicted["upper"].to_numpy())
    return [*z, *((inside.mean(axis=0) - 0.9) / np.sqrt(0.09 / len(draws) * 1.25))]


def placed_tables():
    scores = be.datasets.panel_scores("growth", 0.6, students=40, teachers=12)
    letters = pd.qcut(scores["score"], 4, list("DCBA"))
    return {"scores": scores.assign(score=letters, school=(scores["student"] % 4).astype(str))}


def placed(scores, **options):
    options = {"time": "year", "groups": ["school"], "nested": False, "max_rank": 2} | options
    return be.InteractionFactorAnalysis(scores, **options)


def placed_new():
    pairs = {"student": [1, 7, 99], "teacher": [2, 99, 5], "year": [3, 7, 6]}
    return pd.DataFrame(pairs | {"school": ["1", "3", "new"]}, index=["c", "a", "b"])


def passes():
    scores = tables()["scores"]
    return {"scores": scores.assign(score=np.where(scores["score"] > -0.5, "pass", "fail"))}


PLAIN = Case(
    tables,
    build,
    new,
    posterior=(
        *("noise_sd", "student_sd", "teacher_sd", "interaction_sd"),
        *("student_factors", "teacher_factors"),
    ),
    ids={"scores": ["student", "teacher"]},
    agree=agree,
)
CASE = replace(
    PLAIN,
    variants={
        "normal": replace(PLAIN, build=partial(build, family="normal")),
        "binary": replace(PLAIN, tables=passes),
        "letters in schools": replace(
            PLAIN,
            tables=placed_tables,
            build=placed,
            new=placed_new,
            ids={"scores": ["student", "teacher", "school"]},
        ),
    },
)
