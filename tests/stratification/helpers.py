import warnings

import numpy as np

import bayes_edu as be

PAPER_SIZE = (5308, 220, 44, 86_677)
GROUPS = ["school", "teacher"]


def trial_model(students, responses, **options):
    """Model a simulated trial with all its covariates and both its groups."""
    columns = list(students.columns)
    covariates = columns[columns.index("posttest") + 1 :]
    options = {"covariates": covariates, "groups": GROUPS} | options
    return be.LatentPrincipalStratification(students, responses, **options)


def quick_fit(model, draws=100, random_seed=1):
    """Fit briefly, for tests that do not depend on convergence."""
    with warnings.catch_warnings(action="ignore", category=be.ConvergenceWarning):
        return model.fit(draws, 2, 1, random_seed, progressbar=False, max_sweeps=2)


def assert_same_prepared(first, second):
    ours, theirs = first._sampler().data, second._sampler().data
    for name in ("arm", "tested", "outcome", "covariates", "level", "block"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    for a, b in zip(ours.by_student, theirs.by_student, strict=True):
        np.testing.assert_array_equal(a, b)
