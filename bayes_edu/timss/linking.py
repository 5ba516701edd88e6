"""Read a sample's files and join them: one row for each student and teacher of the subject."""

from pathlib import Path

import pandas as pd

from bayes_edu.data.limits import check_file
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table
from bayes_edu.data.typed_files import Contents, read_typed
from bayes_edu.errors import DataError, listing
from bayes_edu.timss.questions import check_missing_codes, is_question
from bayes_edu.timss.sample import Sample

COUNTRY, SCHOOL, STUDENT, WEIGHT = "IDCNTRY", "IDSCHOOL", "IDSTUD", "TOTWGT"
TEACHER = ["IDTEACH", "IDLINK"]


class Linker:
    """Joins files to the students, gathering their labels and counting what is left out."""

    def __init__(self, sample: Sample, encoding: str | None, summary: DataSummary) -> None:
        self.sample, self.encoding, self.summary = sample, encoding, summary
        self.labels: dict[str, str] = {}
        self.answers: dict[str, dict] = {}

    def students(self, numbers: list[str]) -> pd.DataFrame:
        """Return the students who have a weight and scores, in the order of their IDs."""
        file = self.sample.file("sg")
        assert file is not None  # a sample is found by its student file
        frame = self._read(file, "student", [COUNTRY, STUDENT], [SCHOOL], [WEIGHT, *numbers])
        if frame[COUNTRY].nunique() > 1:
            raise DataError(f"{file.name} holds several countries. Use IEA's file for one.")
        Table(frame, file.name).refuse(WEIGHT, frame[WEIGHT] < 0, "weights of at least 0")
        usable = (frame[WEIGHT] > 0) & frame[numbers].notna().all(axis=1)
        if not usable.any():
            raise DataError(
                f"No student in {file.name} has a weight and all of {listing(numbers)}."
            )
        why = "they lack a weight, a plausible value or a jackknife zone"
        self.summary.note("Students dropped", (~usable).sum(), why)
        return frame[usable].sort_values(STUDENT, ignore_index=True)

    def add(self, rows: pd.DataFrame, kind: str, role: str, keys: list[str]) -> pd.DataFrame:
        """Join a questionnaire, keeping the students for whom it has no row."""
        file = self._optional(kind, role, role)
        if file is None:
            return rows
        keys = [COUNTRY, *keys]
        other = self._read(file, role, keys)
        repeated = [name for name in other if name in rows and name not in keys]
        self.summary.note(f"Columns of the {role} file dropped", len(repeated), "already read")
        linked = rows[keys].notna().all(axis=1)
        found = _among(rows, other, keys)
        if not found.any():
            raise DataError(f"No row of {file.name} matches a student on {listing(keys)}.")
        unused = ~_among(other, rows, keys)
        self.summary.note(f"Rows of the {role} file dropped", unused.sum(), "linked to no student")
        self.summary.note(
            f"Students without a row in the {role} file",
            rows.loc[linked & ~found, STUDENT].nunique(),
            "kept, with those answers missing",
        )
        return rows.merge(other.drop(columns=repeated), on=keys, how="left")

    def add_teachers(self, rows: pd.DataFrame, subject: str, first_only: bool) -> pd.DataFrame:
        """Give a student a row for each teacher of the subject, sharing the student's weight."""
        maths = subject == "mathematics"
        kind = "tg" if self.sample.grade == 4 else "tm" if maths else "ts"
        file = self._optional("st", "link", "teacher")
        if file is None or self._optional(kind, "teacher", "teacher") is None:
            return rows
        share, keys = "MATWGT" if maths else "SCIWGT", [COUNTRY, STUDENT]
        links = self._load(file, "link", [*keys, *TEACHER, share]).frame
        links = links[[*keys, *TEACHER, share]]
        links = self._keep(links, links[share] > 0, f"not a {subject} teacher")
        if links.empty:
            raise DataError(f"{file.name} links no student to a {subject} teacher ({share} > 0).")
        links = _with_keys(links, file, [*keys, *TEACHER], [])
        links = self._keep(links, _among(links, rows, keys), "their student is not in the sample")
        if links.empty:
            raise DataError(f"No row of {file.name} matches a student on {listing(keys)}.")
        later = links.duplicated(keys)
        if first_only:
            links = self._keep(links, ~later, "the paper keeps each student's first teacher")
        else:
            several = links.loc[later, STUDENT].nunique()
            why = "each has a row for each teacher, and the rows share the student's weight"
            self.summary.note(f"Students with several {subject} teachers", several, why)
        links[share] /= links.groupby(STUDENT)[share].transform("sum")
        rows = rows.merge(links, on=keys, how="left")
        why = "kept, with the teacher's answers missing"
        self.summary.note(f"Students without a {subject} teacher", rows[share].isna().sum(), why)
        rows[WEIGHT] *= rows.pop(share).fillna(1.0)
        rows = rows.sort_values([STUDENT, *TEACHER], ignore_index=True)
        return self.add(rows, kind, "teacher", TEACHER)

    def _keep(self, links: pd.DataFrame, keep: pd.Series, why: str) -> pd.DataFrame:
        self.summary.note("Rows of the link file dropped", (~keep).sum(), why)
        return links[keep]

    def _optional(self, kind: str, role: str, whose: str) -> Path | None:
        file = self.sample.file(kind)
        why = f"the folder lacks the {role} file {self.sample.stem(kind)}, so there are no {whose}"
        self.summary.caution("Files not found", file is None, f"{why} predictors")
        return file

    def _load(self, file: Path, role: str, needed: list[str]) -> Contents:
        notes = DataSummary()
        contents = read_typed(check_file(file), notes, self.encoding)
        contents.frame.columns = contents.frame.columns.str.upper()
        if absent := [name for name in needed if name not in contents.frame]:
            raise DataError(f"{file.name} lacks {listing(absent)}, which IEA's {role} file has.")
        self.summary.count(f"Rows of the {role} file", len(contents.frame))
        for _, count, why in notes.rows:
            self.summary.note(f"Values of the {role} file set to missing", count, why)
        return contents

    def _read(
        self,
        file: Path,
        role: str,
        keys: list[str],
        ids: list[str] | None = None,
        numbers: list[str] | None = None,
    ) -> pd.DataFrame:
        """Return a file's questions, beside the columns that are asked for."""
        needed = [*keys, *(ids or []), *(numbers or [])]
        contents = self._load(file, role, needed)
        questions = [name for name in contents.frame if is_question(name)]
        check_missing_codes(contents.frame[questions], file.name, self.summary)
        self.summary.note(
            f"Columns of the {role} file kept out of the predictors",
            contents.frame.shape[1] - len(questions),
            "they are IDs, weights, achievement or records of the test session",
        )
        self.labels = {name.upper(): text for name, text in contents.labels.items()} | self.labels
        answers = {name.upper(): labels for name, labels in contents.value_labels.items()}
        self.answers = answers | self.answers
        frame = _with_keys(contents.frame[needed + questions], file, keys, ids or [])
        for name in numbers or []:
            frame[name] = Table(frame, file.name).numbers(name, missing=True).to_numpy()
        return frame


def _with_keys(frame: pd.DataFrame, file: Path, keys: list[str], ids: list[str]) -> pd.DataFrame:
    """Return the table with its IDs as labels, refusing blank or repeated keys."""
    table = Table(frame, file.name)
    frame = frame.assign(**{name: table.labels(name).to_numpy() for name in keys + ids})
    if (repeated := frame.duplicated(keys)).any():
        raise DataError(
            f"{file.name} repeats the same {listing(keys)} in row "
            f"{listing(frame.index[repeated])}. Use IEA's original files, not merged ones."
        )
    return frame


def _among(rows: pd.DataFrame, other: pd.DataFrame, keys: list[str]) -> pd.Series:
    found = pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(other[keys]))
    return pd.Series(found, rows.index)
