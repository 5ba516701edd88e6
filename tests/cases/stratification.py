from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

import bayes_edu as be
from tests.cases import Case
from tests.stratification.helpers import several_arms


def tables():
    students, responses = be.datasets.tutoring_trial(160, 16, 8, 900, 15, covariates=3)
    students.loc[::17, "posttest"] = np.nan
    return {"students": students, "responses": responses}


def build(students, responses, **options):
    design = {"covariates": ["pretest", "reading", "attendance"], "groups": ["school", "teacher"]}
    return be.LatentPrincipalStratification(students, responses, **design, block="pair", **options)


def new():
    columns = {
        "school": ["school 1", "school 2", "new"],
        "teacher": ["T01", "new", "another"],
        "pretest": [0.5, -1.0, 2.0],
        "reading": [0.0, 1.0, np.nan],
        "attendance": [1.0, 0.0, -1.0],
    }
    return pd.DataFrame(columns, index=["c", "a", "b"])


def agree(fit, predictive):
    draws = np.concatenate(predictive["outcome"].to_numpy())
    predicted = fit.predict(target="outcome").loc[predictive["tested_student"].to_numpy()]
    # The predictions' own 4,000 draws add a quarter to the variance of each difference.
    z = (draws.mean(axis=0) - predicted["mean"]) / (draws.std(axis=0) * np.sqrt(1.25 / len(draws)))
    inside = (draws > predicted["lower"].to_numpy()) & (draws < predicted["upper"].to_numpy())
    return [*z, *((inside.mean(axis=0) - 0.9) / np.sqrt(0.09 / len(draws) * 1.25))]


def rescored(score):
    students, responses = tables().values()
    posttest = students["posttest"]
    return {
        "students": students.assign(posttest=score(posttest).where(posttest.notna())),
        "responses": responses,
    }


def four_arms():
    students, responses = several_arms(160, 6, graded=True)
    school, teacher = students.index // 20, students.index // 10 % 2
    students = students.assign(school=school, teacher=teacher, pair=students.index % 3)
    return {"students": students.assign(attendance=np.sin(students.index)), "responses": responses}


PLAIN = Case(
    tables,
    build,
    new,
    posterior=("average_effect", "effect_slope", "trait", "item_difficulty"),
    ids={"students": ["student", "teacher"], "responses": ["student"]},
    agree=agree,
)
CASE = replace(
    PLAIN,
    variants={
        "normal": replace(PLAIN, build=partial(build, family="normal")),
        "pass or fail": replace(PLAIN, tables=partial(rescored, lambda y: 1.0 * (y > 0))),
        "four arms": replace(
            PLAIN,
            tables=four_arms,
            build=partial(build, control_label="usual", nested={"teacher": "school"}),
            new=lambda: new().assign(school=[0, 1, 99], teacher=[0, 5, 0], pair=0),
            ids={"students": ["student", "school", "teacher", "pair"], "responses": ["student"]},
        ),
    },
)
