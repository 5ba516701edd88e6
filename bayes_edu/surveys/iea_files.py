"""Find countries' files for one grade and cycle, by IEA's names."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bayes_edu.data.limits import as_path
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, listing
from bayes_edu.surveys.programme import Programme

_FORMATS = (".sav", ".sas7bdat", ".rdata", ".rda", ".rds")  # the one with most labels first
# People put prefixes on the names. One that starts with a dot is a hidden copy.
_NAME = re.compile(r"(?:[^.].*?)??([ab](?:sg|st|sh|tg|tm|ts|cg)[a-z0-9]{3}[a-z]\dl?)")


@dataclass(frozen=True)
class Sample:
    """The files of one country, grade and code."""

    programme: Programme
    letter: str
    country: str
    code: str
    files: dict[str, list[Path]]

    @property
    def grade(self) -> int:
        return self.programme.grades[self.letter]

    @property
    def cycle_code(self) -> str:
        return self.programme.stacked.get(self.code, self.code)

    @property
    def year(self) -> int:
        return self.programme.years[self.cycle_code]

    @property
    def cycle(self) -> int | str:
        """What ``cycle=`` calls it."""
        return self.code if self.code in self.programme.apart else self.year

    def stem(self, kind: str) -> str:
        """Return IEA's name for the file of a kind, such as ``"sg"`` for students."""
        return f"{self.letter}{kind}{self.country}{self.code}"

    def file(self, kind: str) -> Path | None:
        """Return the file of a kind, if there is one. One without a prefix comes first."""
        named = self.files.get(self.stem(kind), [])
        named = [file for file in named if file.stem.lower() == self.stem(kind)] or named
        for suffix in _FORMATS:
            found = [file for file in named if file.suffix.lower() == suffix]
            if len(found) > 1:
                raise DataError(
                    f"There are several copies of one file: {listing(map(str, found))}. "
                    "Name the folder that holds the one to use."
                )
            if found:
                return found[0]
        return None


def country_codes(country: Any) -> list[str] | None:
    """Return the countries asked for, in capitals: None if none is named, and none for all."""
    if country is None:
        return None
    given = list(country) if isinstance(country, list | tuple | set) else [country]
    if not given or not all(isinstance(code, str) for code in given):
        raise DataError(
            f'country takes a code such as "KOR", a list of them, or "all"; got {country!r}.'
        )
    codes = sorted({code.strip().upper() for code in given})
    return [] if codes == ["ALL"] else codes


def find_samples(
    programme: Programme, folder: Any, country: Any, grade: Any, cycle: Any, summary: DataSummary
) -> list[Sample]:
    """Return the samples of the one cycle that fits the choices, up to two folders down."""
    root = as_path(folder)
    if not root.is_dir():
        raise DataError(f"There is no folder {root.absolute()}. Name the folder of IEA's files.")
    files: dict[str, list[Path]] = {}
    for file in (file for depth in ("*", "*/*", "*/*/*") for file in sorted(root.glob(depth))):
        if file.suffix.lower() in _FORMATS and (name := _NAME.fullmatch(file.stem.lower())):
            files.setdefault(name[1], []).append(file)
    found = [Sample(programme, x[0], x[3:6], x[6:], files) for x in sorted(files) if x[1:3] == "sg"]
    samples = [x for x in found if x.cycle_code in programme.years and x.letter in programme.grades]
    if not samples:
        others = f" It has {listing(x.stem('sg') for x in found)}, of another study." * bool(found)
        raise DataError(
            f"{root} holds no {programme.name} student file. Expected IEA's names, such as "
            f"{programme.example}, unzipped, in one of the formats {', '.join(_FORMATS)}.{others}"
        )
    chosen = _choose(samples, root, country, grade, cycle)
    left_out = [
        other.stem("sg")
        for other in found
        if other not in chosen
        and (other.letter, other.country) in {(x.letter, x.country) for x in chosen}
        and (other not in samples or other.year == chosen[0].year)
    ]
    why = f"{listing(left_out, 8)} are of other samples or studies"
    summary.note("Student files left out", len(left_out), why)
    return chosen


def _choose(
    samples: list[Sample], root: Path, country: Any, grade: Any, cycle: Any
) -> list[Sample]:
    wanted = country_codes(country)
    chosen = [
        sample
        for sample in samples
        if (not wanted or sample.country.upper() in wanted)
        and _allows(grade, sample.grade)
        and _allows(cycle, sample.cycle, sample.cycle_code)
    ]
    absent = not chosen or set(wanted or ()) - {sample.country.upper() for sample in chosen}
    offered = samples if absent else chosen
    choices: dict[str, set[Any]] = {
        "country": {sample.country.upper() for sample in offered},
        "grade": {sample.grade for sample in offered},
        "cycle": {sample.cycle for sample in offered},
    }
    if not absent:
        choices = {
            option: values
            for option, values in choices.items()
            if len(values) > 1 and (option != "country" or wanted is None)
        }
    if not choices:
        return chosen
    menu = "; ".join(
        f"{option}= from {listing(sorted(values, key=str), 80)}"
        for option, values in choices.items()
    )
    lacking = sorted(absent) if isinstance(absent, set) else country
    asked = f"no student file for country={lacking!r}, grade={grade!r}, cycle={cycle!r}"
    several = ' For several countries, pass a list or "all".' * (
        len(choices.get("country", ())) > 1
    )
    raise DataError(
        f"{root} holds {asked if absent else 'several samples'}. Choose {menu}.{several}"
    )


def _allows(choice: Any, *names: Any) -> bool:
    return choice is None or str(choice).strip().lower() in map(str, names)
