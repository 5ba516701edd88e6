"""Simulated scores of students with teachers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.errors import one_of, whole_number

PANEL_KINDS = (
    *("normal", "teacher noise", "student noise", "heavy tails", "ceiling"),
    *("letters", "pass or fail", "percent", "growth"),
)


def school_scores(
    students: int = 300,
    teachers: int = 40,
    observed: float = 0.5,
    factor_sds: Sequence[float] = (1.0, 0.7, 0.5),
    noise_sd: float = 1.0,
    random_seed: int = 0,
    return_truth: bool = False,
) -> Any:
    """Simulate a school in which some students do better with some teachers.

    Student effects and factors have SD 1, and teacher effects have SD 0.5.

    Parameters
    ----------
    students, teachers
        How many of each. Those who happen to have no score do not appear.
    observed
        The probability that a pair has a score.
    factor_sds
        The SD of each teacher factor. Zeros give a school without interaction.
    noise_sd
        The SD of a score about its pair's mean.
    random_seed
        The same seed gives the same school.
    return_truth
        Whether to return the values behind the scores too.

    Returns
    -------
    DataFrame, or (DataFrame, dict)
        Simulated columns ``student``, ``teacher`` and ``score``. The truth holds
        ``student_effect``, ``teacher_effect``, ``student_factors`` and ``teacher_factors``,
        by label.
    """
    rng = np.random.default_rng(random_seed)
    pairs = students * teachers
    cells = np.sort(rng.choice(pairs, rng.binomial(pairs, observed), replace=False))
    i, j = np.divmod(cells, teachers)
    student_ids, teacher_ids = (
        pd.Index([f"{letter}{number + 1:0{len(str(count))}}" for number in range(count)])
        for letter, count in (("S", students), ("T", teachers))
    )
    student_effect, teacher_effect = rng.normal(0, 1, students), rng.normal(0, 0.5, teachers)
    student_factors = rng.normal(size=(students, len(factor_sds)))
    teacher_factors = rng.normal(size=(teachers, len(factor_sds))) * factor_sds
    mean = student_effect[i] + teacher_effect[j] + np.vecdot(student_factors[i], teacher_factors[j])
    scores = pd.DataFrame(
        {"student": student_ids[i], "teacher": teacher_ids[j], "score": rng.normal(mean, noise_sd)}
    )
    truth = {
        "student_effect": pd.Series(student_effect, student_ids),
        "teacher_effect": pd.Series(teacher_effect, teacher_ids),
        "student_factors": pd.DataFrame(student_factors, student_ids),
        "teacher_factors": pd.DataFrame(teacher_factors, teacher_ids),
    }
    return (scores, truth) if return_truth else scores


def panel_scores(
    kind: str = "normal",
    interaction_sd: float = 0.0,
    students: int = 600,
    teachers: int = 40,
    random_seed: int = 0,
    return_truth: bool = False,
) -> Any:
    """Simulate six scores a student, with one of the features that real gradebooks have.

    Student effects have SD 0.8, teacher effects 0.25 and noise 0.5.

    Parameters
    ----------
    kind
        ``"normal"``, ``"teacher noise"``, ``"student noise"``, ``"heavy tails"``, ``"ceiling"``,
        ``"letters"``, ``"pass or fail"``, ``"percent"``, or ``"growth"``, in which each teacher
        has one of six years and each student a rate of their own.
    interaction_sd
        The SD of one factor's product.
    students, teachers
        How many of each.
    random_seed
        The same seed gives the same school.
    return_truth
        Whether to return too each pair's mean on the latent scale, students by teachers.

    Returns
    -------
    DataFrame, or (DataFrame, DataFrame)
        Simulated columns ``student``, ``teacher``, ``score`` and, with growth, ``year``.
    """
    one_of("kind", kind, PANEL_KINDS)
    rng = np.random.default_rng(random_seed)
    whole_number("teachers", teachers, least=6)
    i, year = np.divmod(np.arange(6 * whole_number("students", students)), 6)
    if kind == "growth":
        j = year + 6 * rng.integers((teachers + 5 - year) // 6)
    else:
        j = rng.random((students, teachers)).argsort(axis=1)[:, :6].ravel()
    means = rng.normal(0, 0.8, (students, 1)) + rng.normal(0, 0.25, teachers)
    means += interaction_sd * np.outer(rng.normal(size=students), rng.normal(size=teachers))
    noise = 0.3 * rng.standard_t(3, i.size) if kind == "heavy tails" else rng.normal(0, 0.5, i.size)
    if kind == "teacher noise":
        noise *= rng.lognormal(0, 0.35, teachers)[j]
    elif kind == "student noise":
        noise *= rng.lognormal(0, 0.35, students)[i]
    latent = means[i, j] + noise
    scores = pd.DataFrame({"student": i, "teacher": j, "score": _recorded(latent, kind)})
    if kind == "growth":
        scores["score"] += rng.normal(0.3, 0.12, students)[i] * year
        scores["year"] = year + 1
    return (scores, pd.DataFrame(means)) if return_truth else scores


def _recorded(latent: np.ndarray, kind: str) -> Any:
    if kind == "ceiling":
        return np.minimum(latent, np.quantile(latent, 0.8))
    if kind == "letters":
        return pd.qcut(latent, [0, 0.05, 0.12, 0.3, 0.6, 1], list("FDCBA"))
    if kind == "pass or fail":
        return (latent > np.quantile(latent, 0.2)).astype(int)
    return 100 / (1 + np.exp(-1.3 - latent)) if kind == "percent" else latent
