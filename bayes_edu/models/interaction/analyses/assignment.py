"""Match students with teachers, and say what the match would gain."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import softmax

from bayes_edu.checks.result import CheckResult
from bayes_edu.data.labels import as_labels
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, listing, one_of, whole_number
from bayes_edu.inference.memory import require_memory
from bayes_edu.inference.prediction import row_chunks
from bayes_edu.models.interaction.data.gradebook import Gradebook, Rows
from bayes_edu.models.interaction.data.people import People
from bayes_edu.models.interaction.draws import Draws
from bayes_edu.models.interaction.predict import expected_matrix
from bayes_edu.output.export import exportable
from bayes_edu.output.figures import forest
from bayes_edu.output.tables import intervals, number

_LINEAR_WORK, _CURVE_WORK, _FEWEST_DRAWS = 100_000_000, 10_000_000, 200  # pairs times draws


@dataclass(frozen=True, repr=False, eq=False)
class Assignment(CheckResult):
    """An assignment, with the mean gain in ``table``.

    Attributes
    ----------
    pairs
        The student, teacher, setting and expected score there, each student's best teacher first.
    gain
        Posterior draws of the mean gain over the students' past teachers.
    """

    pairs: pd.DataFrame = field(kw_only=True)
    gain: np.ndarray = field(kw_only=True)


def _positions(labels: Any, people: People, option: str) -> np.ndarray:
    ids = as_labels(pd.Series(list(labels), dtype=object, name=option))
    positions = pd.Index(people.labels).get_indexer(pd.Index(ids))
    if (positions < 0).any():
        strangers = listing(ids[positions < 0].unique())
        raise DataError(f"{option} names {people.role}s who are not in the fit: {strangers}.")
    return positions


def _seats(capacity: Any, teachers: People) -> np.ndarray:
    if not isinstance(capacity, Mapping | pd.Series):
        return np.full(len(teachers), whole_number("capacity", capacity))
    seats, given = np.zeros(len(teachers), int), dict(capacity.items())
    sizes = [int(x) if isinstance(x, float) and x.is_integer() else x for x in given.values()]
    seats[_positions(given, teachers, "capacity")] = [whole_number("capacity", x, 0) for x in sizes]
    return seats


def _prices(worth: np.ndarray, seats: np.ndarray) -> np.ndarray:
    """Return prices at which about as many rows prefer each column as it has seats (Sinkhorn)."""
    prices, spread = np.zeros(seats.size), worth[np.isfinite(worth)].std() or 1.0
    for temperature in spread * np.geomspace(1, 0.003, 150):
        demand = softmax((worth - prices) / temperature, axis=1).sum(axis=0)
        prices += temperature * np.log(np.clip(demand / seats, 0.1, 10))
    return prices


def _seat_values(expected: np.ndarray, seats: np.ndarray) -> np.ndarray:
    """Return each student's value of each seat, in a form that the solver finds easy.

    It is slow when all want the same teachers. With a blank row for each spare seat, every seat is
    taken, so charging for seats changes no solution.
    """
    spare, used = seats.sum() - len(expected), seats > 0
    expected, seats = expected[:, used], seats[used]
    if 0 <= spare <= len(expected) and np.isfinite(expected).any(axis=1).all():
        expected = np.vstack(
            [expected - expected.max(axis=1, keepdims=True), np.zeros((spare, seats.size))]
        )
        expected -= _prices(expected, seats)
    return np.repeat(expected, seats, axis=1)


def _under_capacity(expected: np.ndarray, seats: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Solve the assignment problem, with one column for each seat."""
    from scipy.optimize import linear_sum_assignment

    students = len(expected)
    if seats.sum() < students:
        raise DataError(
            f"There are {seats.sum():,} seats for {students:,} students: "
            f"{students - seats.sum():,} too few. Raise the capacity, or place fewer students."
        )
    rows, best = np.arange(students), np.where(seats > 0, expected, -np.inf).argmax(axis=1)
    if (np.bincount(best, minlength=seats.size) <= seats).all() and np.isfinite(
        expected[rows, best]
    ).all():
        return rows, best
    seats = np.minimum(seats, np.isfinite(expected).sum(axis=0))
    teacher = np.repeat(np.arange(seats.size), seats)
    require_memory(32.0 * students * teacher.size, "This assignment", "Place fewer students.")
    try:
        rows, seat = linear_sum_assignment(_seat_values(expected, seats), maximize=True)
        rows, seat = rows[:students], seat[:students]
    except ValueError:
        rows = rows[:0]
    if rows.size < students:
        placed = np.isfinite(expected)[:, teacher]
        short = students - placed[linear_sum_assignment(placed, maximize=True)].sum()
        raise DataError(
            f"The teachers whom students are eligible for have {short:,} seats too few. "
            "Raise their capacity, or allow more pairs."
        )
    return rows, teacher[seat]


def _top(expected: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = np.minimum(counts, np.isfinite(expected).sum(axis=1))
    rows, place = np.nonzero(np.arange(expected.shape[1]) < counts[:, None])
    return rows, np.argsort(-expected, axis=1, kind="stable")[rows, place]


def _allowed(book: Gradebook, eligible: Any) -> csr_array:
    """Return the eligible pairs, students by teachers."""
    table = Table(eligible, "eligible")
    i, j = (_positions(book.nesting.labels(table, p.column), p, "eligible") for p in book.sides)
    return csr_array((np.ones(i.size, bool), (i, j)), (len(book.students), len(book.teachers)))


def _mean_gain(draws: Draws, pairs: Rows, weights: np.ndarray) -> np.ndarray:
    """Return a weighted sum of expected scores as (draw, part): all, additive, and the rest."""
    work = _LINEAR_WORK if draws.book.family.plain else _CURVE_WORK
    draws = draws.at_most(max(work // weights.size, _FEWEST_DRAWS))
    whole, matched = np.zeros((2, len(draws)))
    for chunk in row_chunks(weights.size, len(draws)):
        rows = pairs.take(chunk)
        means = draws.means(rows)
        scores = draws.expected(rows, means)
        whole += scores @ weights[chunk]
        matched += (scores - draws.expected(rows, means - draws.interaction(rows))) @ weights[chunk]
    return np.column_stack([whole, whole - matched, matched])


def assign(
    draws: Draws,
    capacity: Any,
    top: int | None,
    eligible: Any,
    chosen: Any,
    within: bool | None,
    prob: float,
) -> Assignment:
    """Maximize posterior mean scores, then evaluate over draws. See ``InteractionFit.assign``."""
    book = draws.book
    students, teachers = book.sides
    if capacity is not None and top is not None:
        raise DataError("Give capacity or top, not both: under a capacity each gets one teacher.")
    seats = None if capacity is None else _seats(capacity, teachers)
    allowed = None if eligible is None else _allowed(book, eligible)
    within = one_of("within", within, (None, True, False)) or (within is None and allowed is None)
    was = np.arange(students.index.size)
    if chosen is not None:
        named = _positions([chosen] if np.isscalar(chosen) else chosen, students, "students")
        whole_number("The number of students to place", named.size)
        was = was[np.isin(students.index, named)]

    # A place is a student in one setting. It keeps the covariates of its first score.
    setting, columns = book.settings if within else (0 * students.index, pd.DataFrame())
    key = students.index[was] * (setting.max() + 1) + setting[was]
    first, place = np.unique(key, return_index=True, return_inverse=True)[1:]
    first = was[first]
    places = book.rows.take(first) if within else book.average_rows(students.index[first])
    counts = np.bincount(np.unique(place * len(teachers) + teachers.index[was]) // len(teachers))
    if top is not None:
        counts[:] = whole_number("top", top)
    staffs, parts = pd.Series(teachers.index).groupby(setting).unique(), []
    for which, here in pd.Series(first).groupby(setting[first]).indices.items():
        staff = np.sort(staffs[which])
        expected = expected_matrix(draws, places.take(here), staff)
        if allowed is not None:
            expected[~allowed[places.student[here]][:, staff].toarray()] = -np.inf
            if (stranded := places.student[here][np.isinf(expected).all(axis=1)]).size:
                raise DataError(f"No teacher is eligible for {listing(students.labels[stranded])}.")
        try:
            i, j = (
                _top(expected, counts[here])
                if seats is None
                else _under_capacity(expected, seats[staff])
            )
        except DataError as error:
            if not setting.any():
                raise
            where = ", ".join(f"{name} {x.iloc[first[here[0]]]}" for name, x in columns.items())
            raise DataError(
                f"In {where or 'one of the separate networks'}: {error} Students stay within their "
                "network, group and time unless within=False."
            ) from None
        parts.append((here[i], staff[j], expected[i, j]))
    placed, teacher, expected = (np.concatenate(part) for part in zip(*parts, strict=True))
    order = np.argsort(placed, kind="stable")
    placed, teacher, expected = placed[order], teacher[order], expected[order]

    weights = np.append(1 / np.bincount(placed)[placed], -1 / np.bincount(place)[place])
    both = places.take(np.append(placed, place))
    both = both._replace(teacher=np.append(teacher, teachers.index[was]))
    gain = _mean_gain(draws, both, weights / first.size)
    gains = intervals(gain, prob, ["gain", "from stronger teachers", "from matching"])
    gains["probability_positive"] = np.mean(gain > 0, axis=0)
    pairs = pd.DataFrame(
        {
            students.column: students.labels[places.student[placed]],
            teachers.column: teachers.labels[teacher],
            **{name: values.array[first[placed]] for name, values in columns.items()},
            "expected": expected,
        }
    )
    kept = ["network", *map(str, columns)] if setting.any() else []
    verdict = _verdict(gains, np.unique(places.student).size, kept)
    plot = partial(forest, gains, f"mean gain in {book.score_label}", 0)
    return Assignment("Assignment", verdict, gains, plot, pairs=exportable(pairs), gain=gain[:, 0])


def _verdict(gains: pd.DataFrame, students: int, kept: list[str]) -> str:
    total = gains.loc["gain"]
    where = f"Each is placed once in each {' and '.join(kept)} of theirs. " if kept else ""
    return (
        f"Against their past teachers, these {students:,} students would gain "
        f"{number(total['mean'])} points on average ({number(total['lower'])} to "
        f"{number(total['upper'])}), of which {number(gains['mean']['from matching'])} comes from "
        f"matching. {where}This is a prediction, and causal only if past pairs were as good as "
        "random."
    )
