"""A simulated survey: many correlated answers, of which a few predict a yes-or-no outcome."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_edu.errors import DataError, whole_number

_TOPICS = (
    "confidence", "enjoyment", "home", "belonging", "lessons", "homework", "reading", "parents",
    "computers", "safety", "science", "friends", "sport", "music", "sleep", "meals", "travel",
    "chores", "games", "library", "clubs", "tutoring", "tests", "feedback", "groupwork", "plans",
    "attendance",
)  # fmt: skip
_ITEMS_IN_A_TOPIC = 6


def student_survey(
    students: int = 1647,
    predictors: int = 162,
    relevant: int = 17,
    *,
    intercept: float = -0.3,
    schools: int = 0,
    school_sd: float = 0.5,
    missing: float = 0.0,
    return_truth: bool = False,
    random_seed: int = 2011,
) -> Any:
    """Return a simulated survey with the 0/1 outcome ``advanced``.

    Answers come in topics of six, such as ``confidence_1``. Each is standardized, and correlates
    0.58 with the rest of its topic and 0.09 with the others.

    Parameters
    ----------
    students, predictors
        The numbers of rows and of answers.
    relevant
        How many answers have a coefficient, of either sign and from 0.15 to 0.5 in size.
    intercept
        The log odds of the outcome at the answers' means.
    schools, school_sd
        The number of schools in a ``school`` column, if any, and the SD of their intercepts.
    missing
        The share of answers to blank, completely at random.
    return_truth
        Whether to return the true coefficients too, as a Series.
    random_seed
        The same seed gives the same survey.

    Returns
    -------
    pandas.DataFrame, or a tuple of it and the coefficients
    """
    rng = np.random.default_rng(random_seed)
    shape = (whole_number("students", students, 2), whole_number("predictors", predictors))
    if not 0 <= missing < 1:
        raise DataError(f"missing must be a share from 0 to below 1; got {missing!r}.")
    topic, item = np.divmod(np.arange(predictors), _ITEMS_IN_A_TOPIC)
    answers = rng.normal(0, 0.65, shape) + 0.3 * rng.standard_normal((students, 1))
    answers += 0.7 * rng.standard_normal((students, topic[-1] + 1))[:, topic]
    answers = (answers - answers.mean(axis=0)) / answers.std(axis=0)
    coefficients = np.zeros(predictors)
    places = rng.choice(
        predictors, whole_number("relevant", relevant, 0, predictors), replace=False
    )
    coefficients[places] = rng.choice([-1, 1], relevant) * rng.uniform(0.15, 0.5, relevant)
    log_odds, columns = intercept + answers @ coefficients, {}
    if whole_number("schools", schools, 0, students):
        school = np.arange(students) * schools // students
        log_odds += rng.normal(0, school_sd, schools)[school]
        columns["school"] = [f"S{number + 1:0{len(str(schools))}d}" for number in school]
    outcome = rng.binomial(1, expit(log_odds))
    if missing:
        answers[rng.random(shape) < missing] = np.nan
    topics = [_TOPICS[t] if t < len(_TOPICS) else f"topic{t + 1}" for t in topic]
    names = [f"{name}_{number + 1}" for name, number in zip(topics, item, strict=True)]
    frame = pd.DataFrame(columns | {"advanced": outcome}).join(pd.DataFrame(answers, columns=names))
    return (frame, pd.Series(coefficients, names, name="coefficient")) if return_truth else frame
