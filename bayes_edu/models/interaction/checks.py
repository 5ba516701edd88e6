"""Features of the scores that the model could fail to reproduce."""

import numpy as np

from bayes_edu.families.base import Statistics
from bayes_edu.inference.sampler import Values
from bayes_edu.models.interaction.data.gradebook import Gradebook
from bayes_edu.models.interaction.draws import Draws

_POWER_STEPS = 8


def _shape(values: np.ndarray) -> tuple[float, float]:
    """Return skewness and excess kurtosis."""
    z = (values - values.mean()) / values.std()
    squares = z * z
    return squares @ z / z.size, squares @ squares / z.size - 3


def of_scores(book: Gradebook, scores: np.ndarray) -> Statistics:
    """Return the scores' distribution, and the spread of people's and groups' means."""
    spreads = {f"SD of {people.role} means": people.means(scores).std() for people in book.sides}
    spreads |= {f"SD of {group.column} means": group.means(scores).std() for group in book.groups}
    return book.family.statistics(scores) | spreads


def of_residuals(book: Gradebook, scores: np.ndarray, draw: Values) -> dict[str, float]:
    """Return the shape of one draw's residuals, and the structure left in them."""
    one, rows = Draws(book, {name: values[None] for name, values in draw.items()}), book.rows
    residuals = book.family.residuals(scores, one.means(rows), one.noise_sds(rows), one.values)[0]
    skewness, kurtosis = _shape(residuals)
    return {
        "skewness of residuals": skewness,
        "kurtosis of residuals": kurtosis,
        "unequal noise among students": book.students.means(residuals**2).std(),
        "unequal noise among teachers": book.teachers.means(residuals**2).std(),
        "structure left in residuals": _leading_singular_value(book, residuals),
    }


def _leading_singular_value(book: Gradebook, residuals: np.ndarray) -> float:
    """Approximate the norm of the degree-scaled residual matrix, by power iteration."""
    from scipy.sparse import csr_array

    students, teachers = book.students, book.teachers
    starts = np.append(0, students.counts.cumsum())  # scores are sorted by student
    matrix = csr_array((residuals, teachers.index, starts), (len(students), len(teachers)))
    transposed = matrix.T
    rows, columns = (people.counts + people.counts.mean() for people in (students, teachers))
    vector = np.random.default_rng(0).normal(size=len(teachers))
    for _ in range(_POWER_STEPS):
        vector = transposed @ (matrix @ (vector / np.linalg.norm(vector)) / rows) / columns
    return float(np.sqrt(np.linalg.norm(vector)))
