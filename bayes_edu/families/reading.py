"""Read a column of scores, and choose its family."""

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
_DIGITS = 12
_LUMPY = 1 / 25  # the chance that two scores inside the scale are equal
_PASS_WORDS = dict.fromkeys(("pass", "passed", "p", "met", "satisfactory"), 1.0) | dict.fromkeys(
    ("fail", "failed", "f", "no pass", "not passed", "np", "not met", "unsatisfactory"), 0.0
)
_GRADE = r"^([A-GU])([+*-]?)$"
_POINTS = {"A": 4.0, "B": 3.0, "C": 2.0, "D": 1.0, "F": 0.0}
_SIGNS = {"-": -0.3, "": 0.0, "+": 0.3, "*": 0.4}

#: How each kind is made again from its ``to_json()``, given the dims by which the noise differs.
_STORED: dict[str, Callable[..., Any]] = {
    Curved.kind: Curved,
    Levels.kind: lambda noise_by, **levels: Levels(Categories(**levels), noise_by),
    Logit.kind: lambda noise_by, **levels: Logit(Categories(**levels)),
}


def _grade_values(words: pd.Series) -> pd.Series:
    """Return grade points for A to D and F, ranks from 1 for other grades, and NaN for the rest."""
    parts = words.str.upper().str.replace("\N{MINUS SIGN}", "-").str.extract(_GRADE)
    letters, signs = parts[0], parts[1].map(_SIGNS).astype(float)
    if not letters.isin(list("ABC")).any():  # E, G and F may be excellent, good and fair
        return signs * np.nan
    if letters.dropna().isin(_POINTS).all() and not (parts[1] == "*").any():
        return (letters.map(_POINTS).astype(float) + signs).round(1)
    return (signs - letters.map(ord, na_action="ignore").astype(float)).rank(method="dense")


def read_scores(table: Table, column: Any) -> tuple[pd.Series, dict[float, str]]:
    """Return a column as floats with NaN for gaps, and the label of each that was a word.

    Pass and fail count as 1 and 0, letter grades as grade points, and ordered labels from 1.
    """
    values = table.values(column)
    if values.dtype != "str":
        labels = values.cat.categories if isinstance(values.dtype, pd.CategoricalDtype) else []
        return table.numbers(column, missing=True), {k + 1.0: x for k, x in enumerate(labels)}
    counts = values.value_counts().sort_index()
    words = pd.Series(counts.index)
    readings = (
        pd.to_numeric(words, errors="coerce"),
        yes_or_no(words),
        words.str.casefold().map(_PASS_WORDS),
        _grade_values(words),
    )
    numbers = max(readings, key=lambda reading: counts.to_numpy() @ reading.notna())
    table.refuse(
        column,
        values.isin(words[numbers.isna()]),
        "numbers or ordered categories, with a missing value left empty. Pass or fail and letter "
        "grades are read as they are; give other words their order, as in "
        "pd.Categorical(words, ['low', 'high'], ordered=True)",
    )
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
    return counts.size <= MOST_NAMED or bool(inside @ (inside - 1) > _LUMPY * inside.sum() ** 2)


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
        try:
            family = _STORED[stored.pop("kind")](**stored, noise_by=noise_by)
        except (KeyError, TypeError, ValueError) as error:
            raise DataError(
                'That is not a family that a model stored. Use family="auto".'
            ) from error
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
    # Averages that differ only by rounding error are one value.
    scores = scores.round(_DIGITS - int(np.log10(np.abs(scores).max(initial=1e-100))))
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
