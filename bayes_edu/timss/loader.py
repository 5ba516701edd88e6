"""From IEA's files to a study: the outcome, and the choice of students and predictors."""

from collections.abc import Iterable
from numbers import Real
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, column_list
from bayes_edu.errors import DataError, listing, one_of
from bayes_edu.timss.jackknife import BENCHMARKS, HALF, ZONE, Achievement
from bayes_edu.timss.linking import SCHOOL, STUDENT, TEACHER, WEIGHT, Linker
from bayes_edu.timss.questions import OWN_REPORT_OF_SEX, describe, is_nominal, is_question
from bayes_edu.timss.sample import find_sample
from bayes_edu.timss.study import Study

_SCALES = {"mathematics": "MMAT", "science": "SSCI"}
_QUESTIONNAIRES = ("student", "teacher", "school", "home")


def load(
    folder: str | PathLike[str],
    *,
    country: str | None = None,
    grade: int | None = None,
    cycle: int | str | None = None,
    subject: str = "mathematics",
    benchmark: str = "advanced",
    questionnaires: Iterable[str] = ("student", "teacher"),
    recipe: str = "survey",
    max_missing: float | None = None,
    listwise: bool | None = None,
    encoding: str | None = None,
) -> Study:
    """Load one country's TIMSS sample from IEA's SPSS, SAS or R files.

    Parameters
    ----------
    folder
        Holds the files under IEA's names, such as ``asgkorm5.sav``.
    country, grade, cycle
        Such as ``"KOR"``, 4 and 2011. Each is needed only if the folder holds several.
    subject
        ``"mathematics"`` or ``"science"``: whose scores, and whose teachers.
    benchmark
        The level to reach: ``"low"``, ``"intermediate"``, ``"high"`` or ``"advanced"``.
    questionnaires
        Where predictors come from: ``"student"``, ``"teacher"``, ``"school"`` and ``"home"``.
    recipe
        ``"survey"`` keeps every student, teacher, plausible value and weight. ``"paper"``
        follows the source paper: the plausible values' majority vote with ties dropped, one
        teacher a student, no weights, every predictor as a number, a 10% limit on missing
        answers, listwise deletion, and a stratified ``split``.
    max_missing
        Drop a predictor that is missing for a greater share of students. By default 0.5, or
        0.1 under the paper's recipe.
    listwise
        Drop students with any missing answer. By default only under the paper's recipe.
    encoding
        The encoding of the labels, if a file declares none or a wrong one.

    Returns
    -------
    Study
        Pass it to ``ElasticNetLogit``.
    """
    one_of("subject", subject, _SCALES)
    one_of("benchmark", benchmark, BENCHMARKS)
    paper = one_of("recipe", recipe, ("survey", "paper")) == "paper"
    asked = column_list("questionnaires", questionnaires)
    asked = [one_of("questionnaire", name, _QUESTIONNAIRES) for name in asked]
    one_of("listwise setting", listwise, (True, False, None))
    limit: Any = (0.1 if paper else 0.5) if max_missing is None else max_missing
    if not (isinstance(limit, Real) and 0 <= float(limit) <= 1):
        raise DataError(f"max_missing must be a share from 0 to 1, such as 0.1; got {limit!r}.")

    sample, summary = find_sample(folder, country, grade, cycle), DataSummary()
    linker = Linker(sample, encoding, summary)
    scores = [f"{sample.letter.upper()}S{_SCALES[subject]}0{value}" for value in range(1, 6)]
    students = linker.students([*scores, ZONE, HALF])
    Table(students, "the student file").refuse(HALF, ~students[HALF].isin((0, 1)), "0 or 1")
    rows = _join(linker, students, asked, subject, paper)

    rows, outcomes = (_majority_vote if paper else _reached)(rows, scores, benchmark, summary)
    predictors = _usable_predictors(rows, float(limit), paper, summary)
    if paper if listwise is None else listwise:
        rows = _complete_students(rows, predictors, summary)
    categorical = [
        name
        for name in predictors
        if not paper and is_nominal(name, linker.answers.get(name, {}), rows[name])
    ]

    teacher = [name for name in TEACHER if name in rows]
    data = rows[[SCHOOL, STUDENT, *teacher, WEIGHT, *outcomes, *predictors]]
    data = data.astype({name: "Int64" for name in teacher if data[name].dtype == float})
    data = data.reset_index(drop=True).copy()
    data.attrs["labels"] = outcomes | {
        name: describe(
            linker.labels.get(name, name), linker.answers.get(name, {}), name in categorical
        )
        for name in predictors
    }
    summary.count("Students loaded", data[STUDENT].nunique())
    summary.count("Schools loaded", data[SCHOOL].nunique())
    summary.count("Predictors loaded", len(predictors))
    return Study(
        data=data,
        outcomes=list(outcomes),
        predictors=predictors,
        categorical=categorical,
        school=SCHOOL,
        student=STUDENT,
        weights=None if paper else WEIGHT,
        data_summary=summary,
        title=f"TIMSS {sample.year}, {sample.country.upper()}, grade {sample.grade}, {subject}: "
        f"{benchmark} benchmark ({BENCHMARKS[benchmark]} or more)",
        recipe=recipe,
        _achievement=Achievement(students, scores, sample.year),
    )


def _join(
    linker: Linker, rows: pd.DataFrame, asked: list[str], subject: str, paper: bool
) -> pd.DataFrame:
    if "student" not in asked:
        own = [name for name in rows if is_question(name)]
        linker.summary.note("Predictors dropped", len(own), "questionnaires= omits the students'")
        rows = rows.drop(columns=own)
    if "home" in asked:
        rows = linker.add(rows, "sh", "home", [STUDENT])
    if "teacher" in asked:
        rows = linker.add_teachers(rows, subject, first_only=paper)
    if "school" in asked:
        rows = linker.add(rows, "cg", "school", [SCHOOL])
    return rows


def _reached(
    rows: pd.DataFrame, scores: list[str], benchmark: str, summary: DataSummary
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Add an outcome for each plausible value, and return their labels too."""
    labels = {
        f"{benchmark}_{value}": f"Reaches the {benchmark} benchmark on plausible value {value}"
        for value in range(1, len(scores) + 1)
    }
    reached = (rows[scores] >= BENCHMARKS[benchmark]).astype(np.int64)
    return rows.join(reached.set_axis(list(labels), axis=1)), labels


def _majority_vote(
    rows: pd.DataFrame, scores: list[str], benchmark: str, summary: DataSummary
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Add the outcome of each student's commonest level, and drop the students with a tie."""
    levels = np.digitize(rows[scores], list(BENCHMARKS.values()))
    votes = (levels[:, :, None] == np.arange(len(BENCHMARKS) + 1)).sum(axis=1)
    tied = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1
    summary.note("Students dropped", tied.sum(), "their plausible values tie in the majority vote")
    reached = votes.argmax(axis=1) > list(BENCHMARKS).index(benchmark)
    rows = rows.join(pd.Series(reached.astype(np.int64), rows.index, name=benchmark))
    return rows[~tied], {benchmark: f"Reaches the {benchmark} benchmark by majority vote"}


def _usable_predictors(
    rows: pd.DataFrame, limit: float, paper: bool, summary: DataSummary
) -> list[str]:
    answers = rows[[name for name in rows if is_question(name)]]
    # Each student counts once, however many teachers they have.
    missing = answers.isna().groupby(rows[STUDENT]).mean().mean()
    distinct = answers.nunique()
    reasons = {
        "empty": distinct == 0,
        f"missing for over {100 * limit:g}% of students": missing > limit + 1e-12,
        "constant": distinct == 1,
    }
    if not paper and distinct.get("ITSEX", 0) > 1:
        reasons["the same question as ITSEX"] = answers.columns.str.fullmatch(OWN_REPORT_OF_SEX)
    keep = np.ones(answers.shape[1], bool)
    for why, found in reasons.items():
        names = answers.columns[keep & np.asarray(found)]
        summary.note("Predictors dropped", len(names), f"{why}: {listing(names, 8)}")
        keep &= ~np.asarray(found)
    if not keep.any():
        raise DataError(f"No predictor is left. What was read:\n{summary}")
    return answers.columns[keep].tolist()


def _complete_students(
    rows: pd.DataFrame, predictors: list[str], summary: DataSummary
) -> pd.DataFrame:
    incomplete = rows.loc[rows[predictors].isna().any(axis=1), STUDENT].unique()
    summary.note("Students dropped", len(incomplete), "listwise deletion: an answer is missing")
    rows = rows[~rows[STUDENT].isin(incomplete)]
    if rows.empty:
        raise DataError("Listwise deletion leaves nobody. Lower max_missing or set listwise=False.")
    return rows
