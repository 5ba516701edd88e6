"""Simulated course and teacher evaluations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.errors import DataError, whole_number

_TOPICS = {
    "course": (
        "material", "continuity", "overall", "learning", "activity", "feedback", "workload",
        "preparation",
    ),
    "teacher": ("grasp", "communication", "motivation", "instructions", "help", "feedback"),
}  # fmt: skip
_LINKED_ITEMS = (3, 2)
_WITHIN = 0.6
_BETWEEN = ((0.25, 0.2), (0.2, 0.25))
#: Cutpoints for five-point answers, most of them favourable.
SKEWED = (-2.0, -1.4, -0.7, 0.2)


def course_evaluations(
    forms: int = 200,
    course_items: int = 8,
    teacher_items: int = 6,
    correlations: Sequence[float] = (0.75,),
    cutpoints: Sequence[float] | None = SKEWED,
    missing: float = 0.0,
    random_seed: int | np.random.Generator | None = 2014,
    return_truth: bool = False,
    *,
    careless: float = 0.0,
    courses: int = 0,
) -> Any:
    """Return simulated evaluation forms, with columns ``course_...`` and ``teacher_...``.

    Opinions are normal, and correlate 0.6 within each set. The first canonical pair weighs the
    first three course items and the first two teacher items equally. Each further pair takes the
    next three and two, and is made uncorrelated with those before it.

    Parameters
    ----------
    forms, course_items, teacher_items
        The size of the table.
    correlations
        The canonical correlations of the opinions; empty for unrelated sets.
    cutpoints
        Where opinions are cut into answers from 1. None returns the opinions themselves.
    missing
        The probability that an answer is left empty.
    random_seed
        The same seed gives the same table.
    return_truth
        Whether to return a dict as well, with the opinions' ``correlation`` matrix and the
        canonical ``weights``.
    careless
        The probability that a form has the lowest, middle or highest answer throughout.
    courses
        If not 0, forms are dealt into this many, named in a column ``course``. Each course shifts
        its opinions of both sets, by amounts that have an SD of 0.5 and correlate 0.8.
    """
    sizes = [
        whole_number("course_items", course_items),
        whole_number("teacher_items", teacher_items),
    ]
    rho = np.asarray(correlations, float).reshape(-1)
    if not ((rho >= 0) & (rho < 1)).all() or not 0 <= missing < 1:
        raise DataError("correlations and missing must be at least 0, and less than 1.")
    if not 0 <= careless < 1 or (careless and cutpoints is None):
        raise DataError("careless must be at least 0 and less than 1, and needs cutpoints.")
    names, within, weights = [], [], []
    for (subject, topics), size, linked in zip(_TOPICS.items(), sizes, _LINKED_ITEMS, strict=True):
        if size <= linked * (rho.size - 1):
            raise DataError(f"{size} {subject} items are too few for {rho.size} correlations.")
        names += [f"{subject}_{topics[j] if j < len(topics) else j + 1}" for j in range(size)]
        within.append(_WITHIN + (1 - _WITHIN) * np.eye(size))
        blocks = 1.0 * (np.arange(size) // linked == np.arange(rho.size)[:, None])
        weights.append(np.linalg.solve(np.linalg.cholesky(blocks @ within[-1] @ blocks.T), blocks))
    cross = within[0] @ weights[0].T @ np.diag(rho) @ weights[1] @ within[1]
    correlation = np.block([[within[0], cross], [cross.T, within[1]]])
    rng = np.random.default_rng(random_seed)
    answers: np.ndarray = rng.standard_normal((whole_number("forms", forms), len(names)))
    answers = answers @ np.linalg.cholesky(correlation).T
    if whole_number("courses", courses, 0):
        course = np.arange(forms) % courses
        shifts = rng.multivariate_normal([0, 0], _BETWEEN, courses, method="cholesky")
        answers += np.repeat(shifts, sizes, axis=1)[course]
    if cutpoints is not None:
        answers = np.searchsorted(np.sort(cutpoints), answers) + 1
        if careless:
            choices = [1, len(cutpoints) // 2 + 1, len(cutpoints) + 1]
            same = rng.choice(choices, (forms, 1))
            answers = np.where(rng.random((forms, 1)) < careless, same, answers)
    if missing:
        answers = np.where(rng.random(answers.shape) < missing, np.nan, answers)
    table = pd.DataFrame(answers, columns=names, copy=False)
    if courses:
        table["course"] = course + 1
    truth = {
        "correlation": pd.DataFrame(correlation, names, names),
        "weights": pd.DataFrame(np.hstack(weights).T, names, np.arange(1, rho.size + 1)),
    }
    return (table, truth) if return_truth else table
