"""What a loader must know of an assessment programme: its questions, and its files' names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

# Some questions are about sitting the test itself, in every programme.
_ABOUT_THE_TEST = re.compile(r"\b(this|PISA|TIMSS|PIRLS|ICILS) test\b|plausible value", re.I)


@dataclass(frozen=True)
class Programme:
    """An assessment's conventions. The patterns match whole column names, in capitals.

    Attributes
    ----------
    questions, excluded
        The columns that may be predictors, and those among them that may not.
    unordered
        Questions whose answers lie on no scale, although their labels do not show it.
    sex, sex_again
        The column of students' sex, and the columns that repeat it.
    years
        The year of each code that ends a file's name.
    stacked
        The codes of further samples that belong to a cycle, with that cycle's code.
    apart
        The codes of samples that are loaded only when asked for by that code.
    grades
        The grade of each letter that starts a file's name.
    example
        The name of a student file.
    """

    name: str
    questions: str
    excluded: str
    unordered: str
    sex: str = ""
    sex_again: str = ""
    years: Mapping[str, int] = field(default_factory=dict)
    stacked: Mapping[str, str] = field(default_factory=dict)
    apart: tuple[str, ...] = ()
    grades: Mapping[str, int] = field(default_factory=dict)
    example: str = ""

    def is_question(self, name: str, label: str = "") -> bool:
        """Tell whether a column comes from questionnaires alone, and is not about the test."""
        allowed = re.fullmatch(self.questions, name) and not re.fullmatch(self.excluded, name)
        return bool(allowed) and not _ABOUT_THE_TEST.search(label)
