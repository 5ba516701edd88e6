"""TIMSS and PIRLS, whose files, links to teachers, jackknife and benchmarks are alike."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table
from bayes_edu.surveys.iea_files import Sample
from bayes_edu.surveys.linking import SCHOOL, STUDENT, Linker
from bayes_edu.surveys.loading import Choices, iea_study, questionnaire_list, stack_samples
from bayes_edu.surveys.programme import Programme
from bayes_edu.surveys.questions import Codebook
from bayes_edu.surveys.replicates import Replicates
from bayes_edu.surveys.study import Study

BENCHMARKS = {"low": 400, "intermediate": 475, "high": 550, "advanced": 625}
_WEIGHT, _ZONE, _HALF = "TOTWGT", "JKZONE", "JKREP"

TIMSS = Programme(
    "TIMSS",
    # An allow-list, since some achievement columns look innocent. The third letter is B for an
    # answer (4 in 2007) and D for a derived variable.
    questions=r"[AB][STC][BD4]\w+|ITSEX",
    excluded=r"[AB]SD[MSR](LOWP|ZERP|CORP|MISP)|[AB]SBE01\w*",
    unordered=r"[AB]SDGCAVL|[AB]TD[MS](PREP|05)",
    sex="ITSEX",
    sex_again=r"[AB]S[B4]G(SEX|01)",
    years={"m3": 2003, "m4": 2007, "m5": 2011, "m6": 2015, "m7": 2019, "m8": 2023}
    | {"b7": 2019, "z7": 2019},
    stacked={"n1": "m6"},
    apart=("b7", "z7"),
    grades={"a": 4, "b": 8},
    example="asgkorm5.sav or bsgusam7.sas7bdat",
)
PIRLS = replace(
    TIMSS,
    name="PIRLS",
    years={"r1": 2001, "r2": 2006, "r3": 2011, "r4": 2016, "r5": 2021, "a5": 2021},
    stacked={"l2": "r4"},
    apart=("a5",),
    grades={"a": 4},
    example="asgnorr4.sav",
)


def load(
    samples: list[Sample],
    subject: str,
    scale: str,
    questionnaires: Iterable[str],
    choices: Choices,
    encoding: str | None,
    summary: DataSummary,
) -> Study:
    """Return the study of these samples, whose scores are named after ``scale``."""
    asked = questionnaire_list(questionnaires, ("student", "teacher", "school", "home"))
    scores = [f"{samples[0].letter.upper()}{scale}0{value}" for value in range(1, 6)]

    def read(linker: Linker, sample: Sample) -> pd.DataFrame:
        rows = linker.students(sample, [_WEIGHT, *scores, _ZONE, _HALF])
        Table(rows, sample.stem("sg")).refuse(_HALF, ~rows[_HALF].isin((0, 1)), "0 or 1")
        if "home" in asked:
            rows = linker.add(rows, sample, "sh", "home", [STUDENT])
        if "teacher" in asked:
            rows = linker.add_teachers(rows, sample, subject, _WEIGHT, first_only=choices.paper)
        if "school" in asked:
            rows = linker.add(rows, sample, "cg", "school", [SCHOOL])
        return rows

    linker = Linker(Codebook(samples[0].programme), encoding, summary)
    rows, recent = stack_samples(samples, linker, read), samples[0].year >= 2015
    jackknife = Replicates(zone=_ZONE, half=_HALF, both_halves=recent, first_value=not recent)
    design = {"scores": scores, "weights": _WEIGHT, "replicates": jackknife}
    return iea_study(rows, samples, linker, choices, subject, "student" in asked, **design)
