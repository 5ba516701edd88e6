"""Find one country's files for one grade and cycle, by IEA's names."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayes_edu.data.limits import as_path
from bayes_edu.errors import DataError, listing

_YEARS = {"m3": 2003, "m4": 2007, "m5": 2011, "m6": 2015, "m7": 2019, "m8": 2023}
_OTHER_SAMPLES = {"b7": 2019, "z7": 2019}
_GRADES = {"a": 4, "b": 8}
_FORMATS = (".sav", ".sas7bdat", ".rdata", ".rda", ".rds")  # the one with most labels first
_NAME = re.compile(
    rf"([ab])(sg|st|sh|tg|tm|ts|cg)([a-z0-9]{{3}})({'|'.join(_YEARS | _OTHER_SAMPLES)})"
)


@dataclass(frozen=True)
class Sample:
    """The files of one country, grade and cycle."""

    letter: str
    country: str
    code: str
    files: tuple[Path, ...]

    @property
    def grade(self) -> int:
        return _GRADES[self.letter]

    @property
    def year(self) -> int:
        return (_YEARS | _OTHER_SAMPLES)[self.code]

    def stem(self, kind: str) -> str:
        """Return IEA's name for the file of a kind, such as ``"sg"`` for students."""
        return f"{self.letter}{kind}{self.country}{self.code}"

    def file(self, kind: str) -> Path | None:
        """Return the file of a kind, if there is one."""
        for suffix in _FORMATS:
            found = [file for file in self.files if file.name.lower() == self.stem(kind) + suffix]
            if len(found) > 1:
                raise DataError(
                    f"There are several copies of one file: {listing(map(str, found))}. "
                    "Name the folder that holds the one to use."
                )
            if found:
                return found[0]
        return None


def find_sample(folder: Any, country: Any, grade: Any, cycle: Any) -> Sample:
    """Return the one sample that fits the choices, from a folder and two levels below it."""
    root = as_path(folder)
    if not root.is_dir():
        raise DataError(f"There is no folder {root.absolute()}. Name the folder of IEA's files.")
    files = tuple(
        file
        for pattern in ("*", "*/*", "*/*/*")
        for file in sorted(root.glob(pattern))
        if file.suffix.lower() in _FORMATS and _NAME.fullmatch(file.stem.lower())
    )
    stems = sorted({file.stem.lower() for file in files})
    samples = [Sample(stem[0], stem[3:6], stem[6:], files) for stem in stems if stem[1:3] == "sg"]
    if not samples:
        raise DataError(
            f"{root} holds no TIMSS student file. Expected IEA's names, such as asgkorm5.sav or "
            f"bsgusam7.sas7bdat, unzipped, in one of the formats {', '.join(_FORMATS)}."
        )
    chosen = [
        sample
        for sample in samples
        if _allows(country, sample.country)
        and _allows(grade, sample.grade)
        and _allows(cycle, sample.code, _YEARS.get(sample.code, sample.code))
    ]
    if len(chosen) == 1:
        return chosen[0]
    offered = chosen or samples
    choices: dict[str, set[Any]] = {
        "country": {sample.country.upper() for sample in offered},
        "grade": {sample.grade for sample in offered},
        "cycle": {_YEARS.get(sample.code, sample.code) for sample in offered},
    }
    menu = "; ".join(
        f"{option}= from {listing(sorted(values, key=str), 80)}"
        for option, values in choices.items()
        if len(values) > 1 or not chosen
    )
    asked = f"no student file for country={country!r}, grade={grade!r}, cycle={cycle!r}"
    raise DataError(f"{root} holds {'several samples' if chosen else asked}. Choose {menu}.")


def _allows(choice: Any, *names: Any) -> bool:
    return choice is None or str(choice).strip().lower() in map(str, names)
