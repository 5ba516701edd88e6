import numpy as np

import bayes_edu as be
from tests.cases import Case

X = ["course_material", "course_continuity", "course_overall"]
Y = ["teacher_grasp", "teacher_communication"]


def tables():
    forms = be.datasets.course_evaluations(80, 3, 2, cutpoints=None)
    forms = (500 + 100 * forms).assign(year=np.arange(80) % 3)
    forms.loc[::9, X[1]] = np.nan
    return {"data": forms}


def build(data, **options):
    return be.ProbabilisticCCA(data, X, Y, covariates=["year"], **options)


def new():
    return tables()["data"].iloc[[4, 0, 2]][[*X, "year"]].set_axis(["c", "a", "b"])


def agree(fit, predictive):
    """PyMC draws whole forms; predicting their y from their x must leave unbiased errors."""
    draws = np.concatenate(predictive["answers"].to_numpy())[::10]
    rows = fit.model.tables["data"].iloc[np.tile(fit.model.forms.order, len(draws))].copy()
    rows[X + Y] = draws.reshape(len(rows), -1)
    predicted = fit.predict(rows)
    errors = (rows[Y] - predicted["mean"]).to_numpy()
    inside = ((rows[Y] > predicted["lower"]) & (rows[Y] < predicted["upper"])).to_numpy()
    by_x = errors * (rows[X[:1]].to_numpy() - rows[X[0]].mean())
    # Forms of one draw share its parameters, so each draw counts once.
    means = np.hstack([errors, by_x, inside - 0.9]).reshape(len(draws), -1, 6).mean(axis=1)
    return means.mean(axis=0) / (means.std(axis=0) / np.sqrt(len(means)))


def ratings():
    forms = be.datasets.course_evaluations(60, 3, 2, missing=0.03, careless=0.2)
    rows = np.arange(60)
    return {"data": forms.assign(year=rows // 30, lecturer=rows % 12, campus=rows // 7 % 2)}


def variant(ids, **options):
    def build(data, **more):
        return be.ProbabilisticCCA(data, X, Y, **options | more)

    def new():
        return ratings()["data"].iloc[[4, 0, 2]].drop(columns=Y)

    return Case(ratings, build, new, POSTERIOR, {"data": ids}, agree)


POSTERIOR = ("canonical_correlation", "x_weights", "y_weights", "x_loadings", "y_loadings")
CASE = Case(
    tables,
    build,
    new,
    posterior=POSTERIOR,
    ids={"data": []},
    agree=agree,
    variants={
        "groups": variant(["lecturer"], groups="lecturer"),
        "ordinal": variant(
            ["lecturer", "campus"],
            likelihood="ordinal",
            groups=["campus", "lecturer"],
            nested=False,
        ),
    },
)
