import numpy as np
import pandas as pd

import bayes_edu as be
from tests.cases import Case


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


CASE = Case(
    tables,
    build,
    new,
    posterior=("average_effect", "effect_slope", "trait", "item_difficulty"),
    ids={"students": ["student", "teacher"], "responses": ["student"]},
    agree=agree,
)
