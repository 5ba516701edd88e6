"""Does the school already pair students with the teachers who suit them?"""

from functools import partial

import numpy as np
import pandas as pd

from bayes_edu.checks.result import CheckResult
from bayes_edu.models.interaction import plots
from bayes_edu.models.interaction.predict import Posterior, completed, pair_contrast
from bayes_edu.output.tables import intervals, number


def matching(fit: Posterior, prob: float) -> CheckResult:
    """Set the school's own pairs against random ones. See ``InteractionFit.matching``."""
    students, teachers = fit.book.students, fit.book.teachers
    size = students.index.size
    made = (students.index, teachers.index, np.full(size, 1 / size))
    # Dealing the same seats at random leaves every main effect as it is.
    draws = pair_contrast(fit, *made, (students.counts / size, teachers.counts / size))[:, 1:]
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
    some = np.unique(np.linspace(0, len(students) - 1, min(len(students), 2000)).astype(int))
    matrix, kept = completed(fit, some), np.isin(students.index, some)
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
