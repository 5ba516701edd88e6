"""Simulated scores of students with teachers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd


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
