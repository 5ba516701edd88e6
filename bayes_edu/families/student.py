"""Student's t distribution from a table, which is built in microseconds for any degrees of freedom.

A probability then costs a few multiplications, so a sweep can afford the likelihood with latent
scores integrated out. ``tail`` is 1 / degrees of freedom, and the normal is its limit at 0.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_edu.kernels.compile import kernel

_REACH, _PER_UNIT, _CELLS = 12, 16, 512
_LAST = _REACH * _PER_UNIT
TABLE_SHAPE = (_CELLS + 1, 3)
# A table's columns: P(t > x) and the density times the step, at each x; and for each cell of
# probabilities, the x at which to start a search.
_ABOVE, _DENSITY, _GUIDE = range(3)
#: The tail that stands for the normal, and those at tail weights of 0 and 1.
NORMAL_TAIL, LIGHTEST_TAIL, HEAVIEST_TAIL = 1e-9, 1 / 200, 1 / 2


class Student(NamedTuple):
    """One t distribution."""

    table: np.ndarray
    tail: float
    peak: float  # the density at 0


@kernel
def _shape(tail: float, x: float) -> float:
    """Return the density over its peak."""
    return math.exp(-(1 + tail) / (2 * tail) * math.log1p(tail * x * x))


@kernel
def _far_above(tail: float, x: float) -> float:
    """Return P(t > x) over the peak density, by the first terms of its series in 1 / x^2."""
    series = 1.0
    for k in range(3, -1, -1):
        series = 1 - series * (2 * k + 1) / (x * x * (1 + (2 * k + 2) * tail))
    return _shape(tail, x) * (1 / x + tail * x) * series


@kernel
def tabulate(tail: float, table: np.ndarray) -> Student:
    """Fill the table, by the trapezoid rule with its end correction."""
    total, previous = _far_above(tail, float(_REACH)), 0.0
    for j in range(_LAST, -1, -1):
        x = j / _PER_UNIT
        density = _shape(tail, x) / _PER_UNIT
        correction = density * (1 + tail) * x / (1 + tail * x * x) / (12 * _PER_UNIT)
        if j < _LAST:
            total += previous + density / 2 - correction
        table[j, _ABOVE], table[j, _DENSITY], previous = total, density, density / 2 + correction
    peak = 0.5 / total
    for j in range(_LAST + 1):
        table[j, _ABOVE] *= peak
        table[j, _DENSITY] *= peak
    j = 0
    for cell in range(_CELLS, -1, -1):
        while j < _LAST - 1 and table[j + 1, _ABOVE] > (cell + 1) / (2 * _CELLS):
            j += 1
        table[cell, _GUIDE] = j
    return Student(table, tail, peak)


@kernel
def _cubic(student: Student, size: float) -> tuple[float, float]:
    """Return P(t > size) and the density there, within the table's reach."""
    table, j = student.table, np.uint32(size * _PER_UNIT)
    part, after = size * _PER_UNIT - j, j + np.uint32(1)
    left, right = table[j, _DENSITY], table[after, _DENSITY]
    fall = table[j, _ABOVE] - table[after, _ABOVE]
    square, cube = 3 * fall - 2 * left - right, left + right - 2 * fall
    return (
        table[j, _ABOVE] - part * (left + part * (square + part * cube)),
        _PER_UNIT * (left + part * (2 * square + 3 * part * cube)),
    )


@kernel
def _beyond(student: Student, size: float) -> float:
    """Return P(t > size) for a size of 0 or more."""
    if size < _REACH:
        return _cubic(student, size)[0]
    return student.peak * _far_above(student.tail, size) if size < np.inf else 0.0


@kernel
def above(student: Student, x: float) -> float:
    """Return P(t > x)."""
    smaller = _beyond(student, abs(x))
    return smaller if x > 0 else 1 - smaller


@kernel
def excess(student: Student, x: float) -> float:
    """Return the mean of max(t - x, 0)."""
    size, tail = abs(x), student.tail
    if size < _REACH:
        beyond, density = _cubic(student, size)
    else:
        beyond, density = _beyond(student, size), student.peak * _shape(tail, size)
    return (1 + tail * x * x) / (1 - tail) * density - size * beyond + max(-x, 0.0)


@kernel
def point_below(student: Student, chance: float) -> float:
    """Return the x for which P(t > x) is ``chance``."""
    table, tail, smaller = student.table, student.tail, min(chance, 1 - chance)
    if smaller > table[_LAST, _ABOVE]:
        j = np.uint32(table[np.uint32(smaller * 2 * _CELLS), _GUIDE])
        while table[j + np.uint32(1), _ABOVE] > smaller:
            j += np.uint32(1)
        after = j + np.uint32(1)
        fall = table[j, _ABOVE] - table[after, _ABOVE]
        part = (table[j, _ABOVE] - smaller) / fall
        left, right = fall / table[j, _DENSITY], fall / table[after, _DENSITY]
        part *= left + part * (3 - 2 * left - right + part * (left + right - 2))
        size = (j + part) / _PER_UNIT
    else:
        size = float(_REACH)
        for _ in range(12):  # Newton's method on the logs of both
            beyond = _far_above(tail, size)
            step = math.log(student.peak * beyond / max(smaller, 1e-100))
            size *= math.exp(min(step * beyond / (size * _shape(tail, size)), 0.5 + 20 * tail))
    return size if chance < 0.5 else -size


@kernel
def between(student: Student, low: float, high: float) -> float:
    """Return P(low < t < high), with its digits kept in either tail."""
    low, high = max(low, -high), max(high, -low)
    return above(student, low) - _beyond(student, high)


@kernel
def draw_between(student: Student, low: float, high: float, rng: np.random.Generator) -> float:
    """Draw t between two bounds."""
    sign = 1.0 if low > -high else -1.0
    low, high = max(low, -high), max(high, -low)
    most = above(student, low)
    x = point_below(student, most - rng.random() * (most - _beyond(student, high)))
    return sign * min(max(x, low), high)


@kernel
def draw_gamma(shape: float, step: float, rng: np.random.Generator) -> float:
    """Draw Gamma(shape >= 1) by Marsaglia and Tsang (2000); ``step`` is (9 shape - 3)^-1/2."""
    while True:
        x, uniform = rng.standard_normal(), rng.random()
        cube = (1 + step * x) ** 3
        if cube > 0 and (
            uniform < 1 - 0.0331 * x**4
            or math.log(uniform) < x * x / 2 + (shape - 1 / 3) * (1 - cube + math.log(cube))
        ):
            return (shape - 1 / 3) * cube


@kernel
def chances_above(x: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """Return P(t > x) for x as (draw, row), with one tail for each draw."""
    result, table = np.empty(x.shape), np.empty(TABLE_SHAPE)
    for draw in range(x.shape[0]):
        student = tabulate(tails[draw], table)
        for i in range(x.shape[1]):
            result[draw, i] = above(student, x[draw, i])
    return result


@kernel
def quantiles(chances: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """Return t's quantiles at chances as (draw, row), with one tail for each draw."""
    result, table = np.empty(chances.shape), np.empty(TABLE_SHAPE)
    for draw in range(chances.shape[0]):
        student = tabulate(tails[draw], table)
        for i in range(chances.shape[1]):
            result[draw, i] = -point_below(student, chances[draw, i])
    return result


@kernel
def broken_line_means(
    centres: np.ndarray,
    scales: np.ndarray,
    tails: np.ndarray,
    points: np.ndarray,
    jumps: np.ndarray,
    kinks: np.ndarray,
) -> np.ndarray:
    """Return the mean of f(centre + scale t) as (draw, row).

    f starts at 0. At each of a draw's points it rises by a jump, and its slope by a kink.
    """
    result, table = np.empty(centres.shape), np.empty(TABLE_SHAPE)
    for draw in range(centres.shape[0]):
        student = tabulate(tails[draw], table)
        for i in range(centres.shape[1]):
            total, scale, inverse = 0.0, scales[draw, i], 1 / scales[draw, i]
            for k in range(jumps.size):
                x = (points[draw, k] - centres[draw, i]) * inverse
                if jumps[k]:
                    total += jumps[k] * above(student, x)
                if kinks[draw, k]:
                    total += kinks[draw, k] * scale * excess(student, x)
            result[draw, i] = total
    return result
