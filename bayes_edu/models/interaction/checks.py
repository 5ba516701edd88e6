"""Features of the scores that the model could fail to reproduce."""

import numpy as np

from bayes_edu.inference.sampler import Values
from bayes_edu.models.interaction.data.gradebook import Gradebook
from bayes_edu.models.interaction.predict import add_pair_terms

_POWER_STEPS = 8


def _shape(values: np.ndarray) -> tuple[float, float]:
    """Return skewness and excess kurtosis."""
    z = (values - values.mean()) / values.std()
    squares = z * z
    return squares @ z / z.size, squares @ squares / z.size - 3


def of_scores(book: Gradebook, scores: np.ndarray) -> dict[str, float]:
    """Return the spread and tails of the scores, and the spread of people's means."""
    return {
        "SD of scores": scores.std(),
        "lowest score": scores.min(),
        "highest score": scores.max(),
        "SD of student means": book.students.means(scores).std(),
        "SD of teacher means": book.teachers.means(scores).std(),
    }


def of_residuals(book: Gradebook, scores: np.ndarray, draw: Values) -> dict[str, float]:
    """Return the shape of one draw's residuals, and the structure left in them."""
    students, teachers = book.students, book.teachers
    factor_scale = draw.get("factor_scale", np.empty(0))
    in_use = np.arange(book.slots) < draw.get("rank", book.slots)
    scales = np.append([draw["student_scale"], draw["teacher_scale"]], factor_scale * in_use)
    means = draw["intercept"] + book.covariates @ draw.get("standardized_coefficients", [])
    add_pair_terms(
        means, draw["student_raw"], draw["teacher_raw"], scales, students.index, teachers.index
    )
    residuals = (scores - means) / draw["noise_sd"]
    skewness, kurtosis = _shape(residuals)
    return {
        "skewness of residuals": skewness,
        "kurtosis of residuals": kurtosis,
        "unequal noise among students": students.means(residuals**2).std(),
        "unequal noise among teachers": teachers.means(residuals**2).std(),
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
