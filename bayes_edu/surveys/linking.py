"""Read a sample's files and join them: one row for each student and teacher of the subject."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bayes_edu.data.limits import check_file
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table
from bayes_edu.data.typed_files import Contents, read_typed
from bayes_edu.errors import DataError, listing
from bayes_edu.surveys.iea_files import Sample
from bayes_edu.surveys.questions import Codebook

COUNTRY, SCHOOL, CLASS, STUDENT = "IDCNTRY", "IDSCHOOL", "IDCLASS", "IDSTUD"
TEACHER = ["IDTEACH", "IDLINK"]
# Each subject's weight in the link file, and its teachers' file at grade 8.
_LINKS = {"mathematics": ("MATWGT", "tm"), "science": ("SCIWGT", "ts"), "reading": ("TCHWGT", "")}


class Linker:
    """Joins files to the students, gathering their labels and counting what is left out."""

    def __init__(self, codebook: Codebook, encoding: str | None, summary: DataSummary) -> None:
        self.codebook, self.encoding, self.summary = codebook, encoding, summary

    def load(self, file: Path, role: str) -> Contents:
        """Return a file's contents, with its names in capitals."""
        notes = DataSummary()
        return self.received(read_typed(check_file(file), notes, self.encoding), role, notes)

    def received(self, contents: Contents, role: str, notes: DataSummary) -> Contents:
        """Count what was read, and return it with its names in capitals."""
        self.summary.count(f"Rows of the {role} file", len(contents.frame))
        for what, count, why in notes.rows:
            self.summary.note(what.replace("Values", f"Values of the {role} file"), count, why)
        frame = contents.frame.rename(columns=str.upper)
        return Contents(
            frame.loc[:, ~frame.columns.duplicated()],
            {name.upper(): text for name, text in contents.labels.items()},
            {name.upper(): answers for name, answers in contents.value_labels.items()},
        )

    def select(
        self,
        contents: Contents,
        file: Path,
        role: str,
        keys: Sequence[str],
        ids: Sequence[str] = (),
        numbers: Sequence[str] = (),
    ) -> pd.DataFrame:
        """Return a file's questions, beside the columns that are asked for."""
        frame, labels, needed = contents.frame, contents.labels, [*keys, *ids, *numbers]
        self._require(frame, file, role, needed)
        is_question = self.codebook.programme.is_question
        questions = [x for x in frame if x not in needed and is_question(x, labels.get(x, ""))]
        self.summary.note(
            f"Columns of the {role} file kept out of the predictors",
            frame.shape[1] - len(questions),
            "they are IDs, weights, achievement, or about the test session",
        )
        answers = self.codebook.enter(
            frame[questions], labels, contents.value_labels, file.name, self.summary
        )
        table = Table(frame[needed], file.name).trusting(numbers)
        read = pd.DataFrame({name: table.numbers(name, missing=True) for name in numbers})
        named = _with_keys(frame[[*keys, *ids]], file, list(keys), list(ids))
        return pd.concat([named, read.reindex(frame.index), answers], axis=1)

    def scored(self, rows: pd.DataFrame, file: Path, numbers: list[str]) -> pd.DataFrame:
        """Return the students who have all these numbers, of which the first is the weight."""
        weights = rows[numbers[0]]
        Table(rows, file.name).refuse(numbers[0], weights < 0, "weights of at least 0")
        usable = (weights > 0) & rows[numbers].notna().all(axis=1)
        if not usable.any():
            raise DataError(f"No student in {file.name} has all of {listing(numbers, 8)}.")
        why = "they lack a weight, a plausible value or a replicate"
        self.summary.note("Students dropped", (~usable).sum(), why)
        return rows[usable]

    def students(self, sample: Sample, numbers: list[str], replicates: str = "") -> pd.DataFrame:
        """Return an IEA sample's students in the order of their IDs.

        ``replicates`` is the pattern of any further numbers to keep.
        """
        file = sample.file("sg")
        assert file is not None  # a sample is found by its student file
        contents = self.load(file, "student")
        numbers = numbers + [name for name in contents.frame if re.fullmatch(replicates, name)]
        has_classes = CLASS in contents.frame and contents.frame[CLASS].notna().all()
        ids = [SCHOOL, CLASS] if has_classes else [SCHOOL]
        rows = self.select(contents, file, "student", [COUNTRY, STUDENT], ids, numbers)
        self.codebook.of_students.update(name for name in rows if name in self.codebook.labels)
        if rows[COUNTRY].nunique() > 1:
            raise DataError(f"{file.name} holds several countries. Use IEA's file for each.")
        return self.scored(rows, file, numbers).sort_values(STUDENT, ignore_index=True)

    def add(
        self, rows: pd.DataFrame, sample: Sample, kind: str, role: str, keys: list[str]
    ) -> pd.DataFrame:
        """Join an IEA questionnaire, if the folder has it."""
        file = self._optional(sample, kind, role, role)
        if file is None:
            return rows
        keys = [COUNTRY, *keys]
        other = self.select(self.load(file, role), file, role, keys)
        return self.join(rows, other, file, role, keys, STUDENT)

    def join(
        self,
        rows: pd.DataFrame,
        other: pd.DataFrame,
        file: Path,
        role: str,
        keys: list[str],
        student: str,
    ) -> pd.DataFrame:
        """Join a questionnaire's answers, keeping the students for whom it has no row."""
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
            len(rows.loc[linked & ~found, [keys[0], student]].drop_duplicates()),
            "kept, with those answers missing",
        )
        return rows.merge(other.drop(columns=repeated), on=keys, how="left")

    def add_teachers(
        self, rows: pd.DataFrame, sample: Sample, subject: str, weight: str, first_only: bool
    ) -> pd.DataFrame:
        """Give a student a row for each teacher of the subject, sharing the student's weight."""
        share, grade_8_kind = _LINKS[subject]
        kind, keys = "tg" if sample.grade == 4 else grade_8_kind, [COUNTRY, STUDENT]
        file = self._optional(sample, "st", "link", "teacher")
        if file is None or self._optional(sample, kind, "teacher", "teacher") is None:
            return rows
        links = self.load(file, "link").frame
        self._require(links, file, "link", [*keys, *TEACHER, share])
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
        rows[weight] *= rows.pop(share).fillna(1.0)
        rows = rows.sort_values([STUDENT, *TEACHER], ignore_index=True)
        return self.add(rows, sample, kind, "teacher", TEACHER)

    def _keep(self, links: pd.DataFrame, keep: pd.Series, why: str) -> pd.DataFrame:
        self.summary.note("Rows of the link file dropped", (~keep).sum(), why)
        return links[keep]

    def _optional(self, sample: Sample, kind: str, role: str, whose: str) -> Path | None:
        file = sample.file(kind)
        why = f"the folder lacks the {role} file {sample.stem(kind)}, so there are no {whose}"
        self.summary.caution("Files not found", file is None, f"{why} predictors")
        return file

    def _require(self, frame: pd.DataFrame, file: Path, role: str, needed: list[str]) -> None:
        if absent := [name for name in needed if name not in frame]:
            whose = f"{self.codebook.programme.name}'s {role} file"
            raise DataError(f"{file.name} lacks {listing(absent)}, which {whose} has.")


def _with_keys(frame: pd.DataFrame, file: Path, keys: list[str], ids: list[str]) -> pd.DataFrame:
    """Return the table with its IDs as labels, refusing blank or repeated keys."""
    table = Table(frame, file.name)
    frame = frame.assign(**{name: table.labels(name).to_numpy() for name in keys + ids})
    if (repeated := frame.duplicated(keys)).any():
        raise DataError(
            f"{file.name} repeats the same {listing(keys)} in row "
            f"{listing(frame.index[repeated])}. Use the original files, not merged ones."
        )
    return frame


def _among(rows: pd.DataFrame, other: pd.DataFrame, keys: list[str]) -> pd.Series:
    found = pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(other[keys]))
    return pd.Series(found, rows.index)
