"""Time, and covariates that act like it: students may each change along them in their own way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_edu.data.design import Design
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import listing, whole_number
from bayes_edu.models.interaction.data.people import People
from bayes_edu.models.interaction.data.tiers import MOST_TIERS

MAX_GROWTH_FEATURES = 60
_MOST_TRENDS = 4
_FIXED, _DIFFERS = 0.1, 0.1  # the shares of a covariate's variance within teachers, and students
# Prior SDs of a trend's shape: its part in the student's level, its lines, and its curves.
_LEVEL_SD, _LINE_SD, _CURVE_SD = 3.0, 1.0, 0.5


def _share_within(people: People, terms: np.ndarray) -> float:
    """Return the variance of standardized terms within people, over their whole variance."""
    squares = sum(np.sum((term - people.means(term)[people.index]) ** 2) for term in terms.T)
    return float(squares / (len(terms) - len(people)) / terms.var(axis=0).sum())


def like_time(design: Design, terms: np.ndarray, students: People, teachers: People) -> list[Any]:
    """Return the covariates that are all but fixed for each teacher, and differ within students."""
    found, sources = [], pd.Index(design.sources)
    for column in sources.unique():
        own = terms[:, sources == column]
        fixed = own.shape[1] <= MOST_TIERS and _share_within(teachers, own) < _FIXED
        if fixed and _share_within(students, own) > _DIFFERS:
            found.append(column)
    return found


class _Curve(NamedTuple):
    """Departures from a straight line in one term: uncorrelated with it, and with an SD of 1."""

    term: int
    knots: np.ndarray
    mixing: np.ndarray

    @classmethod
    def learn(cls, term: int, values: np.ndarray, most: int) -> Self:
        """Give each of at most ``most`` values its own mean, or else bend at the thirds."""
        distinct = np.unique(values)
        thirds = np.quantile(distinct, [1 / 3, 2 / 3], method="nearest")
        knots = np.intersect1d(distinct[1:-1], distinct if distinct.size <= most else thirds)
        root = np.linalg.qr(_hinges(values, knots) / np.sqrt(values.size), mode="r")
        return cls(term, knots, np.linalg.pinv(root)[:, 2:])


def _hinges(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(values.size), values, np.maximum(values[:, None] - knots, 0)])


@dataclass(frozen=True)
class Growth:
    """The covariates along which the mean may curve, and each student has trends of their own.

    A trend is a shape that all share, a weighted sum of the features, times a size for each
    student. The features are a constant, which ties a student's trend to their level, then these
    columns' terms and their curves.

    Attributes
    ----------
    terms
        The places of the columns' terms among the covariates. The curves follow all covariates.
    """

    columns: list[Any]
    terms: np.ndarray
    curves: tuple[_Curve, ...]
    names: list[str]
    trends: int

    @classmethod
    def learn(
        cls,
        columns: Sequence[Any],
        design: Design,
        covariates: np.ndarray,
        sides: tuple[People, People],
        summary: DataSummary,
    ) -> Self:
        """Learn the curves from the design's standardized terms."""
        columns = [column for column in columns if column in design.sources]
        terms = np.flatnonzero([source in columns for source in design.sources])
        most = min(MOST_TIERS, max(len(sides[1]) // 2, 4))
        curves = tuple(_Curve.learn(term, covariates[:, term], most) for term in terms.tolist())
        names = [design.names[term] for term in terms]
        for curve in curves:
            names += [f"{design.names[curve.term]}, curve {k + 1}" for k in range(curve.knots.size)]
        whole_number("The number of terms of time and growth", len(names), 0, MAX_GROWTH_FEATURES)
        # A student's level and the noise each take one score, and each trend takes another.
        affordable = max(0, int(np.quantile(sides[0].counts, 0.9, method="lower")) - 2)
        trends = min(len(names), 2 * len(columns), _MOST_TRENDS, affordable)
        why = "each student has a rate of their own, outside the interaction"
        if not trends:
            why = "only the mean changes, since students' own rates need three scores each"
        summary.note(f"Growth along {listing(columns)}", len(columns), why)
        return cls(columns, terms, curves, names, trends)

    @property
    def curve_names(self) -> list[str]:
        """The names of the covariates that ``with_curves`` adds."""
        return self.names[self.terms.size :]

    @property
    def shape_sds(self) -> np.ndarray:
        """The prior SD of each feature's weight in a trend's shape."""
        lines, curves = self.terms.size, len(self.curve_names)
        sds = [_LEVEL_SD, _LINE_SD / np.sqrt(lines or 1), _CURVE_SD / np.sqrt(curves or 1)]
        return np.repeat(sds, [1, lines, curves])

    def with_curves(self, terms: np.ndarray) -> np.ndarray:
        """Append the curves to a design's standardized terms."""
        curves = (_hinges(terms[:, c.term], c.knots) @ c.mixing for c in self.curves)
        return np.hstack([terms, *curves])

    def features(self, covariates: np.ndarray) -> np.ndarray:
        """Return the features of rows whose covariates include the curves."""
        curves = covariates[:, covariates.shape[1] - len(self.curve_names) :]
        return np.column_stack([np.ones(len(covariates)), covariates[:, self.terms], curves])
