"""Does the school already pair students with the teachers who suit them?"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bayes_edu.checks.result import CheckResult
from bayes_edu.inference.prediction import row_chunks
from bayes_edu.models.interaction import plots
from bayes_edu.models.interaction.draws import Draws, Posterior
from bayes_edu.models.interaction.predict import completed
from bayes_edu.output.tables import intervals, number

_SAMPLE = 2000


def _latent_gain(draws: Draws) -> np.ndarray:
    """Return the pairs' mean product, less its mean when each setting's seats are dealt at random.

    Such a deal leaves every main effect as it is.
    """
    book, setting = draws.book, draws.book.settings[0]
    ones = np.ones(setting.size)
    pairs = csr_array((ones, (book.students.index, book.teachers.index)))
    left, right = (csr_array((ones, (people.index, setting))) for people in book.sides)
    gain = np.zeros(len(draws))
    for chunk in row_chunks(len(draws), len(book.students)):
        for slot, scale in enumerate(draws.factor_scales[chunk].T, 1):
            if scale.any():
                u, v = (draws.values[f"{p.role}_raw"][chunk, slot] for p in book.sides)
                dealt = np.vecdot(u @ left, v @ right / np.bincount(setting))
                gain[chunk] += scale * (np.vecdot(u @ pairs, v) - dealt)
    return gain / setting.size


def _points_for_a_unit(draws: Draws) -> float:
    """Return how much the scores rise, on average, with a small rise in their latent means."""
    rows, few = draws.book.rows, draws.at_most(50)
    rows = rows.take(slice(None, None, -(-rows.student.size // _SAMPLE)))
    means, step = few.means(rows), 0.01 * draws.book.family.spread
    return np.mean(few.expected(rows, means + step) - few.expected(rows, means - step)) / (2 * step)


def matching(fit: Posterior, prob: float) -> CheckResult:
    """Set the school's own pairs against random ones. See ``InteractionFit.matching``."""
    students, teachers = fit.book.sides
    draws = _latent_gain(fit.draws)[:, None] * _points_for_a_unit(fit.draws)
    table = intervals(draws, prob, ["gain of the school's pairs over random ones"])
    table["probability_positive"] = np.mean(draws > 0)
    gain = table.iloc[0]
    reading = "no better or worse than chance, as far as the data can tell"
    if gain["lower"] > 0 or gain["upper"] < 0:
        reading = "better than chance" if gain["lower"] > 0 else "worse than chance"
    verdict = (
        f"The school's pairs are {reading}: they gain {number(gain['mean'])} points "
        f"({number(gain['lower'])} to {number(gain['upper'])}) over a random deal of the same "
        "seats. The model takes pairs to be unrelated to the factors, which pulls this toward 0."
    )
    some = np.unique(np.linspace(0, len(students) - 1, min(len(students), _SAMPLE)).astype(int))
    matrix, kept = completed(fit.draws, some), np.isin(students.index, some)
    scores = {
        "observed scores": fit.scores,
        "predicted, observed pairs": matrix[
            some.searchsorted(students.index[kept]), teachers.index[kept]
        ],
        "predicted, all pairs": matrix.ravel(),
    }
    plot = partial(plots.distributions, scores, fit.book.score_label)
    described = pd.DataFrame({name: pd.Series(x).describe() for name, x in scores.items()}).T
    return CheckResult("Matching", verdict, table, plot, details={"scores": described})
