"""Match students with teachers, and say what the match would gain."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayes_edu.checks.result import CheckResult
from bayes_edu.data.labels import as_labels
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, listing, whole_number
from bayes_edu.inference.memory import require_memory
from bayes_edu.models.interaction.data.people import People
from bayes_edu.models.interaction.predict import Posterior, completed, pair_contrast
from bayes_edu.output.figures import forest
from bayes_edu.output.tables import intervals, number


@dataclass(frozen=True, repr=False, eq=False)
class Assignment(CheckResult):
    """An assignment, with the mean gain in ``table``.

    Attributes
    ----------
    pairs
        The student, the teacher and the expected score, each student's best teacher first.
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
    require_memory(32.0 * students * teacher.size, "This assignment", "Place one grade at a time.")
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


def assign(
    fit: Posterior, capacity: Any, top: int | None, eligible: Any, chosen: Any, prob: float
) -> Assignment:
    """Maximize posterior mean scores, then evaluate over draws. See ``InteractionFit.assign``."""
    students, teachers = fit.book.sides
    if capacity is not None and top is not None:
        raise DataError("Give capacity or top, not both: under a capacity each gets one teacher.")
    placed = np.arange(len(students))
    if chosen is not None:
        placed = np.unique(
            _positions([chosen] if np.isscalar(chosen) else chosen, students, "students")
        )
        whole_number("The number of students to place", placed.size)
    expected = completed(fit, slice(None) if chosen is None else placed)
    if eligible is not None:
        table = Table(eligible, "eligible")
        i, j = (_positions(table.labels(p.column), p, "eligible") for p in (students, teachers))
        allowed, kept = np.zeros(expected.shape, bool), np.isin(i, placed)
        allowed[placed.searchsorted(i[kept]), j[kept]] = True
        if (stranded := ~allowed.any(axis=1)).any():
            raise DataError(
                f"No teacher is eligible for {listing(students.labels[placed[stranded]])}."
            )
        expected[~allowed] = -np.inf
    if capacity is not None:
        rows, teacher = _under_capacity(expected, _seats(capacity, teachers))
    elif top is None:
        past = np.unique(students.index * len(teachers) + teachers.index) // len(teachers)
        rows, teacher = _top(expected, np.bincount(past)[placed])
    else:
        rows, teacher = _top(expected, np.full(placed.size, whole_number("top", top)))

    was = np.isin(students.index, placed)
    weights = np.append(1 / np.bincount(rows)[rows], -1 / students.counts[students.index[was]])
    both = np.append(placed[rows], students.index[was]), np.append(teacher, teachers.index[was])
    parts = pair_contrast(fit, *both, weights / placed.size)
    draws = np.column_stack([parts.sum(axis=1), parts])
    gains = intervals(draws, prob, ["gain", "from stronger teachers", "from matching"])
    gains["probability_positive"] = np.mean(draws > 0, axis=0)
    total = gains.loc["gain"]
    verdict = (
        f"Against their past teachers, these {placed.size:,} students would gain "
        f"{number(total['mean'])} points on average ({number(total['lower'])} to "
        f"{number(total['upper'])}), of which {number(gains['mean']['from matching'])} comes from "
        "matching. This is a prediction, and causal only if past pairs were as good as random."
    )
    pairs = pd.DataFrame(
        {
            students.column: students.labels[placed[rows]],
            teachers.column: teachers.labels[teacher],
            "expected": expected[rows, teacher],
        }
    )
    plot = partial(forest, gains, f"mean gain in {fit.book.score_label}", 0)
    return Assignment("Assignment", verdict, gains, plot, pairs=pairs, gain=draws[:, 0])
