"""What a questionnaire's codes mean: which are missing, which lie on a scale, and which way."""

import re
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, listing
from bayes_edu.surveys.programme import Programme

# The files' measurement levels do not separate ordered answers from unordered ones.
_UNORDERED_ANSWER = re.compile(
    r"^\W*(all )?(an)?others?\b|not applicable|(don.?t|do not) (know|remember|study)|^january",
    re.IGNORECASE,
)
_NO_ANSWER = re.compile(
    r"omitted.*|invalid|missing|no response|valid skip|n/a|logically not applicable"
    r"|not (admin|reached|stated).*",
    re.IGNORECASE,
)
# Columns of text, such as PISA's national codes, declare nothing.
_MISSING_TEXT = re.compile(rf"9+[5-9]|7{{7}}|8{{7}}|{_NO_ANSWER.pattern}", re.IGNORECASE)
_NATIONAL = re.compile(r"country.specific|country item|national (categories|study prog)", re.I)
_SCALE_SCORE = re.compile(r"([AB][STC])B([A-Z]{3,})")


@dataclass
class Codebook:
    """The questions that have been read: each one's label, and the labels of its valid codes."""

    programme: Programme
    labels: dict[str, str] = field(default_factory=dict)
    answers: dict[str, dict[Any, str]] = field(default_factory=dict)
    of_students: set[str] = field(default_factory=set)

    def enter(
        self,
        frame: pd.DataFrame,
        labels: dict[str, str],
        value_labels: dict[str, dict[Any, str]],
        file: str,
        summary: DataSummary,
    ) -> pd.DataFrame:
        """Record a file's questions, and return their answers as codes, with none for missing."""
        decoded = {x: self._as_codes(frame[x], value_labels.get(x, {}), file) for x in frame}
        frame = pd.DataFrame({name: values for name, (values, _) in decoded.items()}, frame.index)
        codes = {name: answers for name, (_, answers) in decoded.items()}
        if len(coded := _far_nines(frame, codes)) > frame.shape[1] / 10:
            raise DataError(
                f"{file} holds codes such as 9 or 99 in {listing(coded)} without declaring them "
                "as missing, so they would count as answers. Use the original SPSS files."
            )
        blanked = {}
        for name, (values, answers) in decoded.items():
            given = set(values.dropna().unique())
            missing = [code for code in answers if _is_missing(code, answers, given)]
            if values.dtype.kind not in "fiu":
                missing += [text for text in given if _MISSING_TEXT.fullmatch(str(text))]
            if (found := values.isin(missing)).any():
                frame[name], blanked[name] = values.mask(found), found.sum()
            valid = {code: text for code, text in answers.items() if code not in missing}
            self.answers[name] = valid | self.answers.get(name, {})
            self.labels.setdefault(name, labels.get(name, name))
        why = f"{listing(blanked)} hold codes for no answer that the file does not declare"
        summary.note("Values set to missing", sum(blanked.values()), why)
        coded = _far_nines(frame[coded], codes)
        summary.caution(
            f"Columns of {file} with a far 9, 99 or the like",
            len(coded),
            f"in {listing(coded)} it is not declared as missing, so it counts as an answer",
        )
        return frame

    def _as_codes(
        self, values: pd.Series, answers: dict[Any, str], file: str
    ) -> tuple[pd.Series, dict[Any, str]]:
        """Return R's factors as codes with labels, as the original files have them."""
        if not isinstance(values.dtype, pd.CategoricalDtype):
            return values, answers
        texts = [str(text) for text in values.cat.categories]
        if len(texts) > 2 and texts == sorted(texts, key=str.casefold) and not values.cat.ordered:
            return values.astype("str"), {}  # R's default order, which says nothing of the scale
        levels = {float(code): text for code, text in enumerate(texts, 1)}
        earlier = self.answers.get(str(values.name), {})
        if any(earlier.get(code, text) != text for code, text in levels.items()):
            raise DataError(
                f"The levels of {values.name!r} in {file} differ from those in another file, so "
                "their codes cannot be matched. Use the original SPSS files."
            )
        return (values.cat.codes + 1.0).where(values.notna()), levels

    def is_national(self, name: str) -> bool:
        """Tell whether each country gives a question its own meaning."""
        return bool(_NATIONAL.search(self.labels[name]))

    def is_nominal(self, name: str, values: pd.Series) -> bool:
        """Tell whether a question has three or more answers that do not lie on one scale."""
        if values.dtype.kind not in "fiu":
            return True
        given, answers = values.dropna().unique(), self.answers[name]
        if len(given) < 3:
            return False
        if re.fullmatch(self.programme.unordered, name):
            return True
        labelled = all(code in answers for code in given)
        return labelled and any(_UNORDERED_ANSWER.search(answers[code]) for code in given)

    def given_answers(self, name: str, rows: pd.DataFrame) -> dict[Any, str]:
        """Return the labels of the answers that someone gave."""
        given = set(rows[name].dropna().unique())
        return {code: text for code, text in self.answers[name].items() if code in given}

    def describe(self, name: str, rows: pd.DataFrame, nominal: bool) -> str:
        """Return a question's label with its coding: both ends of a scale, or every category."""
        answers, given = self.answers[name], set(rows[name].dropna().unique())
        codes = sorted(answers, key=lambda code: (isinstance(code, str), code))
        if nominal and len(codes) > 12:  # such as all the world's languages
            codes = [code for code in codes if code in given]
        elif not nominal:  # an answer off the scale, which nobody gave, is not its end
            codes = [x for x in codes if x in given or not _UNORDERED_ANSWER.search(answers[x])]
            codes = codes if len(codes) > 1 else sorted(answers)
        if len(codes) < 2:
            return self.labels[name] + self._direction(name, rows)
        ends = len(codes) > 2 and not nominal
        shown = [
            f"{code if isinstance(code, str) else format(code, '.12g')} = {answers[code]}"
            for code in ([codes[0], codes[-1]] if ends else codes)
        ]
        return f"{self.labels[name]} ({(' to ' if ends else ', ').join(shown)})"

    def _direction(self, name: str, rows: pd.DataFrame) -> str:
        """Say which way an IEA scale score runs, from the index that cuts it into bands."""
        scale = _SCALE_SCORE.fullmatch(name)
        index = f"{scale[1]}D{scale[2]}" if scale else ""
        if index not in rows or rows[name].dtype.kind != "f":
            return ""
        bands, answers = rows[name].groupby(rows[index]).mean().dropna(), self.answers[index]
        ordered = bands.is_monotonic_increasing or bands.is_monotonic_decreasing
        if len(bands) < 2 or not ordered or not set(bands.index) <= set(answers):
            return ""
        ends = sorted(answers, reverse=bands.is_monotonic_decreasing)
        return f" (low = {answers[ends[0]]} to high = {answers[ends[-1]]})"


def _is_missing(code: Any, answers: dict[Any, str], given: set[Any]) -> bool:
    """Tell whether a label is left over from a missing code whose declaration was lost.

    Neither the code nor its words suffice: 9 can be September, and "not applicable" an answer.
    """
    digits = code if isinstance(code, str) else format(code, ".12g")
    if not re.fullmatch(r"9*[5-9]", digits):
        return False
    if answers[code].casefold() == "not applicable":
        return len(digits) > 1 or code not in given
    return bool(_NO_ANSWER.fullmatch(answers[code]))


def _far_nines(answers: pd.DataFrame, labels: dict[str, dict[Any, str]]) -> list[str]:
    """Name the columns whose largest value is a 9, 99 or the like, well above the rest."""
    coded = []
    for name, values in answers.select_dtypes("number").items():
        top = values.max()
        if any(code > top and _is_missing(code, labels[name], set()) for code in labels[name]):
            continue  # its own missing codes are larger
        if (
            top in (9, 99, 999, 9999, 99999, 999999)
            and not values.between(0.7 * top, top - 1).any()
        ):
            coded.append(name)
    return coded
