"""Which columns are questionnaire answers, and what their codes mean."""

import re
from typing import Any

import pandas as pd

from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, listing

# An allow-list, since some achievement columns look innocent. The third letter is B for an
# answer (4 in 2007) and D for a derived variable.
_QUESTION = re.compile(r"[AB][STC][BD4]\w+|ITSEX")
_FROM_THE_TEST = re.compile(r"[AB]SD[MS](LOWP|ZERP|CORP|MISP)")
OWN_REPORT_OF_SEX = re.compile(r"[AB]S[B4]G(SEX|01)")

# The files' measurement levels do not separate ordered answers from unordered ones.
_UNORDERED_NAME = re.compile(r"[AB]SDGCAVL|[AB]TD[MS](PREP|05)")
_UNORDERED_ANSWER = re.compile(
    r"^\W*(all )?others?\b|not applicable|(don.?t|do not) know|^january", re.IGNORECASE
)


def is_question(name: str) -> bool:
    """Tell whether a column is an answer or is derived from answers alone."""
    return bool(_QUESTION.fullmatch(name)) and not _FROM_THE_TEST.fullmatch(name)


def is_nominal(name: str, answers: dict[Any, str], values: pd.Series) -> bool:
    """Tell whether a question has three or more answers that do not lie on one scale."""
    if values.dtype.kind not in "fiu":
        return True
    given = values.dropna().unique()
    if len(given) < 3:
        return False
    if _UNORDERED_NAME.fullmatch(name):
        return True
    labelled = all(code in answers for code in given)
    return labelled and any(_UNORDERED_ANSWER.search(answers[code]) for code in given)


def describe(label: str, answers: dict[Any, str], nominal: bool) -> str:
    """Return a question's label with its coding: both ends of a scale, or every category."""
    codes = sorted(answers)
    ends = len(codes) > 2 and not nominal
    shown = [
        f"{code if isinstance(code, str) else format(code, 'g')} = {answers[code]}"
        for code in ([codes[0], codes[-1]] if ends else codes)
    ]
    return f"{label} ({(' to ' if ends else ', ').join(shown)})" if len(codes) > 1 else label


def check_missing_codes(answers: pd.DataFrame, file: str, summary: DataSummary) -> None:
    """Refuse an export that kept IEA's missing codes as numbers and lost their declarations."""
    coded = []
    for name, values in answers.select_dtypes("number").items():
        top = values.max()
        if (
            top in (9, 99, 999, 9999, 99999, 999999)
            and not values.between(0.7 * top, top - 1).any()
        ):
            coded.append(name)
    if len(coded) > answers.shape[1] / 10:
        raise DataError(
            f"{file} holds codes such as 9 or 99 in {listing(coded)} without declaring them as "
            "missing, so they would count as answers. Use IEA's original SPSS files."
        )
    summary.caution(
        f"Columns of {file} with a far 9, 99 or the like",
        len(coded),
        f"in {listing(coded)} it is not declared as missing, so it counts as an answer",
    )
