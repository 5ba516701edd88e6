"""All that the model knows of a table of scores, apart from the scores themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.design import Design, read_predictors
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, whole_number
from bayes_edu.models.interaction.data.people import People, components

MAX_SCORES = 20_000_000


@dataclass(frozen=True)
class Gradebook:
    """Who was scored with whom, and the size of the model. Rows are sorted by student.

    Attributes
    ----------
    rank, slots
        The number of factors, or None if the data choose it; and the most there can be.
    """

    students: People
    teachers: People
    design: Design
    covariates: np.ndarray
    rank: int | None
    slots: int
    score_label: str

    @property
    def sides(self) -> tuple[People, People]:
        """The students, then the teachers."""
        return self.students, self.teachers

    @property
    def coords(self) -> dict[str, Any]:
        """The labels along each dim of the graph."""
        coords = {
            "observation": np.arange(self.students.index.size),
            "covariate": self.design.names,
            "slot": np.arange(1, self.slots + 1),
            "term": np.arange(self.slots + 1),
        }
        for people in self.sides:
            coords[people.role] = people.labels
            coords[f"{people.role}_regressor"] = ["(constant)", *people.design.names]
        return coords


def clean(
    table: Table, student: Any, teacher: Any, score: Any, predictors: list, categorical: list
) -> pd.DataFrame:
    """Return the columns in use, sorted so that the order of the user's rows cannot matter."""
    summary = table.summary
    whole_number("The number of scores", len(table), 1, MAX_SCORES)
    table = table.without_blank_rows([student, teacher, score])
    frame = pd.concat(
        [table.labels(student), table.labels(teacher), table.numbers(score, missing=True)], axis=1
    )
    frame = frame.join(read_predictors(table, predictors, categorical))
    summary.note("Rows dropped", frame[score].isna().sum(), "they have no score")
    frame = frame.dropna(subset=[score]).sort_values(
        [student, teacher, score, *sorted(predictors, key=str)], ignore_index=True
    )
    if not frame[score].std() > 1e-9 * max(frame[score].abs().max(), 1e-30):
        raise DataError(f"Column {score!r} is empty or constant, so there is nothing to explain.")
    summary.count("Scores", len(frame))
    repeated = frame.duplicated([student, teacher]).sum()
    summary.note("Further scores of the same pair", repeated, "each is an observation")
    if repeated:
        summary.note("Exact duplicates", frame.duplicated().sum(), "kept; remove them if in error")
    frame.attrs = {"labels": table.variable_labels([score, *predictors])}
    return frame


def inspect_design(book: Gradebook, scores: np.ndarray, summary: DataSummary) -> None:
    """Refuse designs that cannot answer the question, and point out weak ones."""
    for people in (book.students, book.teachers):
        if people.counts.max() == 1:
            raise DataError(
                f"Every {people.role} has only one score, so {people.role} effects and "
                "interactions cannot be told from noise. Check the ID column, or add years."
            )
        single = (people.counts == 1).sum()
        summary.note(f"{people.role.capitalize()}s with one score", single, "kept")
    overlap = np.abs(book.covariates.T @ (scores - scores.mean())) / scores.size / scores.std()
    for name in np.compress(overlap > 0.9999, book.design.names):
        summary.caution(f"Covariate {name}", 1, "it repeats the score, leaving nothing to model")
    count, _ = components(book.students, book.teachers)
    why = "they share no student or teacher, so only the prior links them; see model.network()"
    summary.caution("Separate networks", count if count > 1 else 0, why)
