"""A loaded TIMSS sample, with the role of each column."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, one_of, proportion, whole_number
from bayes_edu.output.tables import html_text
from bayes_edu.timss.jackknife import Achievement


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A TIMSS sample that is ready for ``ElasticNetLogit``. Make one with ``timss.load``.

    Attributes
    ----------
    data
        One row for each student and linked teacher of the subject.
    outcomes
        The 0/1 columns: one for each plausible value, or one for their majority vote.
    predictors
        The questionnaire columns, in IEA's codes.
    categorical
        The predictors whose answers do not lie on one scale.
    school, student
        The ID columns.
    weights
        The column of sampling weights, or None if unweighted. A student's rows sum to the
        student's weight.
    data_summary
        What was read, and what was dropped and why.
    title
        The cycle, country, grade, subject and benchmark.
    recipe
        ``"survey"`` or ``"paper"``.
    """

    data: pd.DataFrame
    outcomes: list[str]
    predictors: list[str]
    categorical: list[str]
    school: str
    student: str
    weights: str | None
    data_summary: DataSummary
    title: str
    recipe: str
    _achievement: Achievement

    @property
    def labels(self) -> dict[str, str]:
        """Each column's question, with the direction of its codes."""
        return dict(self.data.attrs["labels"])

    def means(self, by: str | None = None) -> pd.DataFrame:
        """Return the weighted mean score and its jackknife standard error.

        It describes the whole sample, as IEA's tables do, whatever a recipe or a split left out.

        Parameters
        ----------
        by
            A column of the student questionnaire, such as ``"ITSEX"``, for a row a group.
        """
        return self._achievement.means(by)

    def benchmarks(self, by: str | None = None) -> pd.DataFrame:
        """Return the percentage at or above each benchmark, estimated as in ``means``."""
        return self._achievement.benchmarks(by)

    def subset(self, keep: Any) -> Self:
        """Return the study with only some rows.

        Parameters
        ----------
        keep
            True or False for each row of ``data``, such as ``study.data["ITSEX"] == 1``.
        """
        if isinstance(keep, pd.Series):
            keep = keep.reindex(self.data.index) if keep.index.is_unique else None
        keep = np.asarray(keep)
        if keep.dtype != bool or keep.shape != (len(self.data),):
            raise DataError("keep must hold True or False for each row of the study's data.")
        if not keep.any():
            raise DataError("keep leaves no rows.")
        summary = DataSummary(self.data_summary.rows)
        summary.note("Rows set aside", (~keep).sum(), f"a subset or split kept {keep.sum():,}")
        return replace(self, data=self.data[keep], data_summary=summary)

    def split(
        self, test_size: float = 0.3, *, by: str | None = None, random_seed: int = 0
    ) -> tuple[Self, Self]:
        """Return a training study and a test study. A student's rows always stay together.

        Parameters
        ----------
        test_size
            The share of schools, or of students, to test on.
        by
            ``"school"`` holds out whole schools, so that no teacher is on both sides.
            ``"student"`` holds out students, stratified by the (first) outcome; classmates on
            both sides flatter a model. By default ``"school"``, except under the paper's recipe.
        random_seed
            The same seed gives the same split.
        """
        from sklearn.model_selection import train_test_split

        by = by or ("student" if self.recipe == "paper" else "school")
        column = (
            self.school
            if one_of("split by", by, ("school", "student")) == "school"
            else self.student
        )
        units = self.data.groupby(column)[self.outcomes[0]].first()
        options = {
            "test_size": proportion("test_size", test_size),
            "random_state": whole_number("random_seed", random_seed, 0, 2**32 - 1),
            "stratify": units if by == "student" else None,
        }
        try:
            _, held_out = train_test_split(units.index, **options)
        except ValueError as error:
            raise DataError(f"The {len(units):,} {by}s cannot be split: {error}") from error
        test = self.data[column].isin(held_out)
        return self.subset(~test), self.subset(test)

    def _overview(self) -> list[str]:
        students, schools = (self.data[name].nunique() for name in (self.student, self.school))
        outcome = "the majority vote" if len(self.outcomes) == 1 else "one for each plausible value"
        return [
            self.title,
            f"{students:,} students in {schools:,} schools ({len(self.data):,} rows), "
            + (f"weighted by {self.weights}" if self.weights else "unweighted"),
            f"{len(self.predictors):,} predictors ({len(self.categorical):,} categorical); "
            f"outcome: {outcome}",
        ]

    def __repr__(self) -> str:
        return "\n".join([*self._overview(), "See .data_summary for what was dropped and why."])

    def _repr_html_(self) -> str:
        summary = self.data_summary._repr_html_()
        details = f"<details><summary>What was read and dropped</summary>{summary}</details>"
        return "".join(map(html_text, self._overview())) + details
