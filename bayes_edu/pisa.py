"""The OECD's PISA files as a study."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_edu.data import typed_files
from bayes_edu.data.limits import check_file
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table
from bayes_edu.data.typed_files import Contents, read_typed
from bayes_edu.errors import DataError, listing, one_of
from bayes_edu.surveys.iea_files import country_codes
from bayes_edu.surveys.linking import Linker
from bayes_edu.surveys.loading import Choices, country_names, make_study
from bayes_edu.surveys.programme import Programme
from bayes_edu.surveys.questions import Codebook
from bayes_edu.surveys.study import Study

__all__ = ["load"]

_PISA = Programme(
    "PISA",
    # The questionnaires' items, and indices, whose names follow no pattern but are not an item's.
    questions=r"(ST|IC|EC|WB|FL|PA|SC)\d+[A-Z]?[QD]\d\w*|(?!\w*\dQ\d)[A-Z]\w*",
    excluded="|".join(
        [
            r"PV\d\w*|WLE\w*",  # achievement
            r"W_\w*|WVARSTRR|(VAR_|RAND)?UNIT|SENW\w*|CNTFAC\w*",  # weights
            r"CNT\w*|COUNTRY|SCHOOLID|STIDSTD|NC|NATCEN|SUBNATIO|STRATUM|REGION|OECD|CYC|VER_\w*",
            r"BOOKID|QUESTID|EASY|ADMINMODE|CBASCI|OPTION_\w*|LANGTEST\w*|TESTLANG",  # the session
            r"ST(163|331)\w*|PISADIFF|D?EFFORT\d?|CLCUSE\w*",  # questions about the test
            r"OCOD\w*",  # hundreds of occupations, which the ISEI columns put on a scale
        ]
    ),
    unordered=r"PROGN|LANGN|COBN_\w|ISCED[DOP]|IMMIG|SCHLTYPE|ST0[23]Q01|ST168Q01HA",
)
_SCALES = {"mathematics": "MATH", "reading": "READ", "science": "SCIE"}
_LEVELS_2_TO_6 = {
    "mathematics": (420.07, 482.38, 544.68, 606.99, 669.30),
    "reading": (407.47, 480.18, 552.89, 625.61, 698.32),
    "science": (409.54, 484.14, 558.73, 633.33, 707.93),
}
# The school, the student, the stem of the replicate weights, and the number of plausible values.
_FROM_2015, _TO_2012 = (
    ("CNTSCHID", "CNTSTUID", "W_FSTURWT", 10),
    ("SCHOOLID", "STIDSTD", "W_FSTR", 5),
)
_YEARS = {"06": 2015, "07": 2018, "08": 2022}
_COUNTRY, _WEIGHT = "CNT", "W_FSTUWT"
_FAY = 1 / (80 * 0.5**2)


def load(
    path: str | PathLike[str],
    country: str | Sequence[str] | None = None,
    subject: str = "mathematics",
    *,
    benchmark: str | float = "level 2",
    schools: str | PathLike[str] | None = None,
    country_weights: str = "equal",
    max_missing: float = 0.5,
    listwise: bool = False,
    encoding: str | None = None,
) -> Study:
    """Load PISA from the OECD's student file, in SPSS, SAS, Stata, R or Parquet format.

    The other options are those of ``timss.load``.

    Parameters
    ----------
    path
        The student questionnaire's file. Only the countries asked for are kept in memory.
    country
        A code of ``CNT`` such as ``"TUR"``, a list of them, or ``"all"``. It is needed only if
        the file holds several.
    subject
        ``"mathematics"``, ``"reading"`` or ``"science"``.
    benchmark
        ``"level 2"`` to ``"level 6"``, or a score.
    schools
        The school questionnaire's file, to add its answers to the predictors.
    """
    scale = _SCALES[one_of("subject", subject, _SCALES)]
    cuts = {f"level {level}": cut for level, cut in enumerate(_LEVELS_2_TO_6[subject], 2)}
    choices = Choices(benchmark, cuts, country_weights, max_missing, listwise)
    linker = Linker(Codebook(_PISA), encoding, DataSummary())
    file, school_file = _checked(path), None if schools is None else _checked(schools)

    design = rf"CYC|{_WEIGHT}|W_FST(R|URWT)\d+|PV\d+{scale}|CNTSTUID|STIDSTD"
    contents, countries = _students(linker, file, country, design)
    school, student, stem, values = _FROM_2015 if "CNTSCHID" in contents.frame else _TO_2012
    scores = [f"PV{value}{scale}" for value in range(1, values + 1)]
    replicates = [f"{stem}{number}" for number in range(1, 81)]
    numbers, keys = [_WEIGHT, *scores, *replicates], [_COUNTRY, school, student]
    rows = linker.select(contents, file, "student", keys, numbers=numbers)
    rows = linker.scored(rows, file, numbers).sort_values(keys, ignore_index=True)
    if school_file is not None:
        answers = _read(linker, school_file, "school", countries, "")
        answers = linker.select(answers, school_file, "school", keys[:2])
        rows = linker.join(rows, answers, school_file, "school", keys[:2], student)

    year = _YEARS.get(str(contents.frame.get("CYC", [""])[0])[:2], f"({file.stem})")
    roles = {"scores": scores, "weights": _WEIGHT, "replicates": replicates, "multiplier": _FAY}
    roles |= {"school": school, "student": student, "country": _COUNTRY}
    sample = f"PISA {year}, {country_names(rows[_COUNTRY])}"
    return make_study(rows, roles, linker, choices, sample, subject)


def _checked(path: Any) -> Path:
    file = check_file(path, whole=False)
    formats = [*typed_files.READSTAT, *typed_files.R, *typed_files.PARQUET]
    if file.suffix.lower() not in formats:
        raise DataError(
            f"{file.name} is not one of {', '.join(formats)}, which declare their missing codes. "
            "Use the OECD's SPSS file, or give be.Study a table that you have cleaned."
        )
    return file


def _students(linker: Linker, file: Path, country: Any, design: str) -> tuple[Contents, list[str]]:
    """Return the students of the countries asked for, and those countries as the file has them."""
    wanted = country_codes(country)
    if file.suffix.lower() in typed_files.R and not wanted:  # a second pass would parse it again
        contents = _read(linker, file, "student", None, design)
        return contents, _countries(contents.frame, wanted, file)
    try:
        column = read_typed(
            file, DataSummary(), linker.encoding, columns=lambda name: name.upper() == _COUNTRY
        )
    except DataError as error:
        raise DataError(f"{error} PISA's student file has the column {_COUNTRY!r}.") from error
    countries = _countries(column.frame.rename(columns=str.upper), wanted, file)
    return _read(linker, file, "student", countries, design), countries


def _countries(frame: pd.DataFrame, wanted: list[str] | None, file: Path) -> list[str]:
    names = Table(frame, file.name).column(_COUNTRY).dropna().unique()
    present = {str(name).upper(): name for name in names}
    absent = [code for code in wanted or () if code not in present]
    if absent or (wanted is None and len(present) > 1):
        holds = f"no student of {listing(absent)}" if absent else f"{len(present)} countries"
        raise DataError(
            f"{file.name} holds {holds}. Choose country= from {listing(sorted(present), 100)}; "
            'or a list of them, or "all".'
        )
    return [present[code] for code in wanted or present]


def _read(
    linker: Linker, file: Path, role: str, countries: list[str] | None, design: str
) -> Contents:
    """Read some countries' questions, their school IDs, and the columns that match ``design``."""
    needed, notes = re.compile(f"{_COUNTRY}|CNTSCHID|SCHOOLID|{design}"), DataSummary()
    contents = read_typed(
        file,
        notes,
        linker.encoding,
        columns=lambda name: (
            bool(needed.fullmatch(name.upper())) or _PISA.is_question(name.upper())
        ),
        rows=None if countries is None else (_COUNTRY, countries),
    )
    contents = linker.received(contents, role, notes)
    frame = contents.frame
    questions = [name for name in frame if not needed.fullmatch(name)]
    # Any name may be an index, but the OECD labels each. Another's column may hold the scores.
    added = [name for name in questions if name not in contents.labels]
    if len(added) < len(questions) / 2:
        why = f"{listing(added, 8)} came without a label, unlike the OECD's own"
        linker.summary.note(f"Columns of the {role} file left out", len(added), why)
        contents.frame = frame = frame.drop(columns=added)
    # The older files keep some ordered answers as two digits of text.
    for name in frame.columns.intersection(questions):
        if frame[name].dtype == "str" and frame[name].dropna().str.fullmatch(r"\d\d?").all():
            frame[name] = frame[name].astype(float).where(lambda codes: codes < 97)
            labels = contents.value_labels.get(name, {}).items()
            contents.value_labels[name] = {float(x): text for x, text in labels if x.isdigit()}
    return contents
