"""A simulated trial of a tutor, with mastery logs for the treated arm."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

_COVARIATES = (
    "pretest", "reading", "attendance", "motivation", "age", "income", "confidence", "homework",
)  # fmt: skip


def _ids(prefix: str, count: int) -> pd.Index:
    return pd.Index([f"{prefix}{number + 1:0{len(str(count))}}" for number in range(count)])


def tutoring_trial(
    students: int = 1200,
    teachers: int = 60,
    schools: int = 30,
    responses: int = 15_000,
    sections: int = 134,
    covariates: int = 8,
    effect: float = 0.2,
    slope: float = -0.1,
    curvature: float = 0.0,
    discrimination_sd: float = 0.0,
    random_seed: int = 0,
    return_truth: bool = False,
) -> Any:
    """Simulate a trial in which one school of each pair gets a tutor.

    The trait has covariate coefficients of SD 0.25, teacher and school SDs of 0.3 and a residual
    SD of 0.8. The post-test has coefficients of SD 0.2, 0.3 times the trait, teacher and school
    SDs of 0.15 and a residual SD of 0.7. Difficulties are normal with mean -2 and SD 1.

    Parameters
    ----------
    students, teachers, schools
        How many of each. Teachers are nested in schools.
    responses
        About how many sections are worked in all. Students work them in order, and the number
        that each reaches is negative binomial.
    sections, covariates
        The length of the curriculum, and the number of standard normal covariates.
    effect, slope, curvature
        The tutor adds ``effect + slope * trait + curvature * trait**2`` to the post-test.
    discrimination_sd
        The SD of the sections' log discriminations; 0 for the Rasch model.
    random_seed
        The same seed gives the same trial.
    return_truth
        Whether to return the values behind the data too.

    Returns
    -------
    students, responses : DataFrame
        Simulated. The first has ``student``, ``teacher``, ``school``, ``pair``, ``treated``,
        ``posttest`` and the covariates; the second has ``student``, ``section`` and ``mastered``.
    truth : dict
        Only if asked for: ``average_effect``, ``effect_slope`` and, by label, ``trait``,
        ``item_difficulty``, ``item_discrimination``, ``trait_coefficients`` and
        ``outcome_coefficients``.
    """
    rng = np.random.default_rng(random_seed)
    teacher = np.sort(np.arange(students) % teachers)
    school = teacher * schools // teachers
    treated = (school + rng.integers(2, size=schools)[school // 2]) % 2
    names = [*_COVARIATES, *(f"x{k + 1}" for k in range(len(_COVARIATES), covariates))][:covariates]
    x = rng.normal(size=(students, covariates))

    def clustered(group_sd: float, residual_sd: float) -> np.ndarray:
        groups = rng.normal(size=teachers)[teacher] + rng.normal(size=schools)[school]
        return group_sd * groups + rng.normal(0, residual_sd, students)

    to_trait, to_outcome = rng.normal(0, 0.25, covariates), rng.normal(0, 0.2, covariates)
    trait = x @ to_trait + clustered(0.3, 0.8)
    gain = effect + slope * trait + curvature * trait**2
    posttest = x @ to_outcome + 0.3 * trait + treated * gain + clustered(0.15, 0.7)

    difficulty, spread = rng.normal(-2, 1, sections), rng.normal(0, discrimination_sd, sections)
    discrimination = np.exp(spread - spread.mean())
    reached = rng.negative_binomial(2, 2 / (2 + responses / treated.sum()), students)
    worked = np.minimum(reached, sections) * treated
    who = np.repeat(np.arange(students), worked)
    what = np.arange(who.size) - np.repeat(worked.cumsum() - worked, worked)
    mastered = rng.binomial(1, expit(discrimination[what] * (trait[who] - difficulty[what])))

    student_ids, section_ids = _ids("S", students), _ids("section ", sections)
    roster = {
        "student": student_ids,
        "teacher": _ids("T", teachers)[teacher],
        "school": _ids("school ", schools)[school],
        "pair": school // 2 + 1,
        "treated": treated,
        "posttest": posttest,
    }
    logs = {"student": student_ids[who], "section": section_ids[what], "mastered": mastered}
    tables = pd.DataFrame(roster | dict(zip(names, x.T, strict=True))), pd.DataFrame(logs)
    truth = {
        "average_effect": gain.mean(),
        "effect_slope": slope,
        "trait": pd.Series(trait, student_ids),
        "item_difficulty": pd.Series(difficulty, section_ids),
        "item_discrimination": pd.Series(discrimination, section_ids),
        "trait_coefficients": pd.Series(to_trait, names),
        "outcome_coefficients": pd.Series(to_outcome, names),
    }
    return (*tables, truth) if return_truth else tables
