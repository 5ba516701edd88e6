"""IEA's ICILS files as a study."""

import math
import re
from collections.abc import Iterable, Sequence
from os import PathLike

import pandas as pd

from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, one_of
from bayes_edu.surveys.iea_files import Sample, find_samples
from bayes_edu.surveys.linking import SCHOOL, Linker
from bayes_edu.surveys.loading import Choices, iea_study, questionnaire_list, stack_samples
from bayes_edu.surveys.programme import Programme
from bayes_edu.surveys.questions import Codebook
from bayes_edu.surveys.study import Study

__all__ = ["load"]

_ICILS = Programme(
    "ICILS",
    # The answers of students, principals and ICT coordinators, and what is derived from each.
    questions=r"I[SPI]\dG\w+|[SPC]_\w+|[NI]ISB|SGENDER",
    excluded=r"S_\w*ISCO",  # hundreds of occupations, which the ISEI columns put on a scale
    unordered=r"S_IMMIG",
    sex="S_SEX",
    sex_again=r"IS\dG02|SGENDER",
    years={"i1": 2013, "i2": 2018, "i3": 2023},
    grades={"b": 8},
    example="BSGKORI3.sav",
)
_SUBJECTS = {"CIL": "computer and information literacy", "CT": "computational thinking"}
# A level starts just above its bound.
_LEVELS = {
    f"level {level}": math.nextafter(bound, math.inf)
    for level, bound in enumerate((407, 492, 576, 661), 1)
}
_WEIGHT, _REPLICATE, _REPLICATES = "TOTWGTS", r"SRWGT\d+", 75


def load(
    folder: str | PathLike[str],
    *,
    country: str | Sequence[str] | None = None,
    cycle: int | str | None = None,
    subject: str = "CIL",
    benchmark: str | float | None = None,
    questionnaires: Iterable[str] = ("student",),
    country_weights: str = "equal",
    max_missing: float = 0.5,
    listwise: bool = False,
    encoding: str | None = None,
) -> Study:
    """Load ICILS from IEA's SPSS, SAS or R files, such as ``BSGKORI3.sav``.

    The other options are those of ``timss.load``.

    Parameters
    ----------
    subject
        ``"CIL"`` for computer and information literacy, or ``"CT"`` for computational thinking.
    benchmark
        ``"level 1"`` to ``"level 4"`` of CIL, where the default is ``"level 2"``, or a score.
    questionnaires
        ``"student"`` and ``"school"``. ICILS does not link teachers to students.
    """
    scale = one_of("subject", str(subject).upper(), _SUBJECTS)
    asked = questionnaire_list(questionnaires, ("student", "school"))
    cuts = _LEVELS if scale == "CIL" else {}
    benchmark = "level 2" if benchmark is None and cuts else benchmark
    choices = Choices(benchmark, cuts, country_weights, max_missing, listwise)
    scores = [f"PV{value}{scale}" for value in range(1, 6)]

    def read(linker: Linker, sample: Sample) -> pd.DataFrame:
        rows = linker.students(sample, [_WEIGHT, *scores], _REPLICATE)
        if (count := len(_replicates(rows))) != _REPLICATES:
            raise DataError(
                f"{sample.stem('sg')} has {count} replicate weights, and ICILS's student file "
                f"has {_REPLICATES}, such as SRWGT75."
            )
        return linker.add(rows, sample, "cg", "school", [SCHOOL]) if "school" in asked else rows

    linker = Linker(Codebook(_ICILS), encoding, DataSummary())
    samples = find_samples(_ICILS, folder, country, None, cycle, linker.summary)
    rows = stack_samples(samples, linker, read)
    design = {"scores": scores, "weights": _WEIGHT, "multiplier": 1}
    design["replicates"] = _replicates(rows)
    return iea_study(rows, samples, linker, choices, _SUBJECTS[scale], "student" in asked, **design)


def _replicates(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows if re.fullmatch(_REPLICATE, name)]
