"""Expected and new scores of any pairs, in the user's units."""

import numpy as np
import pandas as pd

from bayes_edu.families import Levels
from bayes_edu.inference.memory import require_memory
from bayes_edu.inference.prediction import even_uniforms, predictions, row_chunks, summarize
from bayes_edu.models.interaction.data.gradebook import Rows
from bayes_edu.models.interaction.draws import Draws

_MATRIX_DRAWS = 2000
_CURVE_WORK, _FEWEST_DRAWS, _MOST_DRAWS = 10_000_000, 25, 200


def predict(draws: Draws, rows: Rows, index: pd.Index, prob: float, noise: bool) -> pd.DataFrame:
    """Summarize each row's score. See ``InteractionFit.predict``."""
    family, values = draws.book.family, draws.values
    uniform = even_uniforms(len(draws), [draws.seed, 1])[:, None]
    expected, chances = np.empty(len(index)), np.empty((len(index), len(family.levels)))

    def draws_of(chunk: slice) -> np.ndarray:
        means, sds = draws.means(rows.take(chunk)), draws.noise_sds(rows.take(chunk))
        scores = family.expected(means, sds, values)
        expected[chunk] = scores.mean(axis=0)
        if isinstance(family, Levels):
            chances[chunk] = family.probabilities(means, sds, values)
        return family.scores(means, sds, values, uniform) if noise else scores

    table = summarize(draws_of, len(index), len(draws), prob).assign(mean=expected)
    table = table.join(pd.DataFrame(chances, columns=[f"P({level})" for level in family.levels]))
    table = table.assign(new_student=rows.student < 0, new_teacher=rows.teacher < 0)
    return predictions(table.set_axis(index), noise)


def expected_matrix(draws: Draws, rows: Rows, teachers: np.ndarray) -> np.ndarray:
    """Return the posterior mean score of each row's student, in its setting, with each teacher.

    The latent means come from many draws, by products of matrices. Where a curve lies between
    them and the scores, a few draws give their spread about those means.
    """
    shape = (rows.student.size, teachers.size)
    require_memory(24.0 * shape[0] * shape[1], "The matrix of all pairs", "Use fewer students.")
    matrix = _latent_matrix(draws.at_most(_MATRIX_DRAWS), rows, teachers)
    if draws.book.family.plain:
        return matrix
    few = draws.at_most(np.clip(_CURVE_WORK // matrix.size, _FEWEST_DRAWS, _MOST_DRAWS))
    flat = matrix.reshape(-1)
    for chunk in row_chunks(flat.size, len(few) + rows.covariates.shape[1]):
        row, column = np.divmod(np.arange(chunk.start, chunk.stop), teachers.size)
        pairs = rows.take(row)._replace(teacher=teachers[column])
        means = few.means(pairs)
        flat[chunk] = few.expected(pairs, means + (flat[chunk] - means.mean(axis=0))).mean(axis=0)
    return matrix


def _latent_matrix(draws: Draws, rows: Rows, teachers: np.ndarray) -> np.ndarray:
    values, matrix = draws.values, np.empty((rows.student.size, teachers.size))
    left, right = values["student_raw"], values["teacher_raw"]
    matrix[:] = values["teacher_scale"] @ right[:, 0, teachers] / len(draws)
    scales = (draws.factor_scales / len(draws)).astype(left.dtype)
    for chunk in row_chunks(len(matrix), len(draws)):
        some = rows.take(chunk)
        own = values["student_scale"][:, None] * left[:, 0, some.student]
        matrix[chunk] += np.mean(own + draws.setting_means(some), axis=0)[:, None]
        for slot, scale in enumerate(scales.T, 1):
            if (used := np.flatnonzero(scale)[:, None]).size:
                v = scale[used] * right[used, slot, teachers]
                matrix[chunk] += left[used, slot, some.student].T @ v
    return matrix


def completed(draws: Draws, students: np.ndarray) -> np.ndarray:
    """Return these students' posterior mean scores with every teacher, in an average setting."""
    book = draws.book
    return expected_matrix(draws, book.average_rows(students), np.arange(len(book.teachers)))
