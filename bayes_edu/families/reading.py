"""Read a column of scores, and choose its family."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, yes_or_no
from bayes_edu.errors import DataError, one_of
from bayes_edu.families.categories import MOST_NAMED, Categories
from bayes_edu.families.curved import Curved
from bayes_edu.families.levels import Levels
from bayes_edu.families.logit import Logit
from bayes_edu.families.normal import Normal

MOST_LEVELS = 150
_FEWEST_SCORES_A_LEVEL = 3
_LUMPY = 1 / 25  # the chance that two scores inside the scale are equal
_PASS_WORDS = dict.fromkeys(("pass", "passed", "p", "met", "satisfactory"), 1.0) | dict.fromkeys(
    ("fail", "failed", "f", "no pass", "not passed", "np", "not met", "unsatisfactory"), 0.0
)
_GRADE = re.compile(r"([A-GU])([+*-]?)")
_POINTS = {"A": 4.0, "B": 3.0, "C": 2.0, "D": 1.0, "F": 0.0}
_SIGNS = {"-": -0.3, "": 0.0, "+": 0.3, "*": 0.4}

#: How each kind is made again from its ``to_json()``, given the dims by which the noise differs.
_STORED: dict[str, Callable[..., Any]] = {
    Curved.kind: Curved,
    Levels.kind: lambda noise_by, **levels: Levels(Categories(**levels), noise_by),
    Logit.kind: lambda noise_by, **levels: Logit(Categories(**levels)),
}


def _grade_values(words: pd.Series) -> pd.Series | None:
    """Return grade points for A to D and F, and ranks from 1 for other letter grades."""
    grades = [_GRADE.fullmatch(word.upper().replace("\N{MINUS SIGN}", "-")) for word in words]
    parts = [grade.groups() for grade in grades if grade]
    if len(parts) < len(words):
        return None
    if all(letter in _POINTS and sign != "*" for letter, sign in parts):
        return pd.Series([round(_POINTS[letter] + _SIGNS[sign], 1) for letter, sign in parts])
    return pd.Series([_SIGNS[sign] - ord(letter) for letter, sign in parts]).rank(method="dense")


def _word_values(words: pd.Series) -> pd.Series | None:
    """Return the numbers that all these words stand for, if they make a known scale."""
    for values in (yes_or_no(words), words.str.casefold().map(_PASS_WORDS)):
        if values.notna().all():
            return values
    return _grade_values(words)


def read_scores(table: Table, column: Any) -> tuple[pd.Series, dict[float, str]]:
    """Return a column as floats with NaN for gaps, and the label of each that was a word.

    Pass and fail count as 1 and 0, letter grades as grade points, and ordered labels from 1.
    """
    values = table.values(column)
    if values.dtype != "str":
        labels = values.cat.categories if isinstance(values.dtype, pd.CategoricalDtype) else []
        return table.numbers(column, missing=True), {k + 1.0: x for k, x in enumerate(labels)}
    words = pd.Series(sorted(values.dropna().unique()), dtype="str")
    numbers = _word_values(words)
    if numbers is None:
        strange = values.notna() & pd.to_numeric(values, errors="coerce").isna()
        known = [word for word in words if _word_values(pd.Series([word], dtype="str")) is not None]
        if (strange & ~values.isin(known)).any():
            strange &= ~values.isin(known)
        expected = (
            "numbers, pass or fail, letter grades or ordered categories, with a missing value left "
            "empty. Give other words their order, as in pd.Categorical(words, ['low', 'high'], "
            "ordered=True)"
        )
        table.refuse(column, strange, expected)
    assert numbers is not None
    names = words.groupby(numbers).first()
    key = ", ".join(f"{word} = {number:g}" for number, word in names.items())
    table.summary.note(f"{column} recoded", values.count(), key)
    return values.map(dict(zip(words, numbers, strict=True))).astype(float), names.to_dict()


def _in_levels(scores: np.ndarray) -> bool:
    """Say whether the scores have few values, or so many ties that no density describes them."""
    counts = np.unique(scores, return_counts=True)[1]
    if counts.size > min(MOST_LEVELS, max(scores.size / _FEWEST_SCORES_A_LEVEL, 3)):
        return False
    inside = counts[1:-1]
    return counts.size <= MOST_NAMED or inside @ (inside - 1) > _LUMPY * inside.sum() ** 2


def choose_family(
    option: Any,
    scores: Any,
    labels: Mapping[float, str],
    summary: DataSummary,
    noise_by: Sequence[str] = (),
    logit: bool = False,
) -> Any:
    """Return the family that ``family=`` asks for, and note it in the data summary.

    Parameters
    ----------
    option
        ``"auto"``, ``"normal"``, ``"ordinal"``, ``"continuous"``, or a family's ``to_json()``.
    scores, labels
        The scores in use, and their labels from ``read_scores``.
    noise_by
        The dims, at most two, by which the noise's scale may differ.
    logit
        Choose between ``Logit`` and ``Normal``, which a Hamiltonian move can use.
    """
    scores = np.asarray(scores, float)
    if isinstance(option, Mapping):
        stored = dict(option)
        make = _STORED[one_of("kind of family", stored.pop("kind", None), _STORED)]
        family = make(**stored, noise_by=noise_by)
    elif one_of("family", option, ("auto", "normal", "ordinal", "continuous")) == "normal":
        family = Normal(scores.mean(), scores.std())
    else:
        family = _from_values(option, scores, labels, noise_by, logit)
    if note := family.note():
        summary.note("Kind of outcome", scores.size, note)
    return family


def _from_values(
    option: str,
    scores: np.ndarray,
    labels: Mapping[float, str],
    noise_by: Sequence[str],
    logit: bool,
) -> Any:
    distinct, most = np.unique(scores).size, MOST_NAMED if logit else MOST_LEVELS
    if distinct < 2:
        raise DataError("The outcome is empty or constant, so there is nothing to explain.")
    if option == "ordinal" and distinct > MOST_LEVELS:
        raise DataError(
            f'family="ordinal" takes at most {MOST_LEVELS} levels, and the outcome has '
            f'{distinct:,} values. Use family="auto".'
        )
    if option == "continuous" and distinct < 4:
        raise DataError(f'An outcome with {distinct} values is not continuous. Use family="auto".')
    if option == "ordinal" or (
        option == "auto" and distinct <= most and (labels or _in_levels(scores))
    ):
        categories = Categories.of(scores, labels)
        return Logit(categories) if logit else Levels(categories, noise_by)
    return Normal(scores.mean(), scores.std()) if logit else Curved.of(scores, noise_by)
