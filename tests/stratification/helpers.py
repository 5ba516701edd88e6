import warnings

import numpy as np
import pandas as pd

import bayes_edu as be

PAPER_SIZE = (5308, 220, 44, 86_677)
GROUPS = ["school", "teacher"]


def trial_model(students, responses, **options):
    """Model a simulated trial with all its covariates and both its groups."""
    columns = list(students.columns)
    covariates = columns[columns.index("posttest") + 1 :]
    options = {"covariates": covariates, "groups": GROUPS} | options
    return be.LatentPrincipalStratification(students, responses, **options)


def notes(fit):
    return " ".join(fit.summary().attrs["notes"])


def several_arms(students=1600, items=12, seed=0, slopes=(0.4, -0.3), graded=False):
    """Two tutors whose traits have little in common, a book without logs, and a control arm.

    The book helps those with low pretests most, which must not reach the tutors' slopes.
    """
    rng = np.random.default_rng(seed)
    arm, x = np.arange(students) % 4, rng.normal(size=(students, 2))
    traits = x @ [[0.8, 0.0], [0.0, 0.8]] + rng.normal(0, 0.6, (students, 2))
    gains = [0, 0.5 + slopes[0] * traits[:, 0], 0.2 + slopes[1] * traits[:, 1], 0.3 - 0.4 * x[:, 0]]
    posttest = x @ [0.3, 0.2] + traits @ [0.2, 0.2] + np.choose(arm, gains)
    roster = {
        "student": np.arange(students),
        "treated": np.take(["usual", "drill", "hints", "book"], arm),
        "posttest": posttest + rng.normal(0, 0.5, students),
        "pretest": x[:, 0],
        "reading": x[:, 1],
    }
    who, what = np.nonzero(np.isin(arm, (1, 2))[:, None] * np.ones(items))
    reach = traits[who, arm[who] - 1] - rng.normal(size=(2, items))[arm[who] - 1, what]
    reach += rng.logistic(size=who.size)
    steps = np.digitize(reach, [-1, 0, 1]) * (what % 3 == 0) + np.digitize(reach, [0, 1]) * (
        what % 3 == 1
    )
    score = np.where(graded & (what % 3 < 2), steps, reach > 0)
    return pd.DataFrame(roster), pd.DataFrame({"student": who, "section": what, "mastered": score})


def quick_fit(model, draws=100, random_seed=1):
    """Fit briefly, for tests that do not depend on convergence."""
    with warnings.catch_warnings(action="ignore", category=be.ConvergenceWarning):
        return model.fit(draws, 2, 1, random_seed, progressbar=False, max_sweeps=2)


def assert_same_prepared(first, second):
    ours, theirs = first._sampler().data, second._sampler().data
    for a, b in zip(
        (ours.outcome, *ours.students), (theirs.outcome, *theirs.students), strict=True
    ):
        np.testing.assert_allclose(a, b, atol=1e-9)
    for a, b in zip(ours.responses[0].by_student, theirs.responses[0].by_student, strict=True):
        np.testing.assert_array_equal(a, b)
