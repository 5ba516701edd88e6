"""Does the interaction change who is best for whom, or only by how much?"""

import numpy as np

from bayes_edu.inference.draws import pooled
from bayes_edu.models.interaction.draws import Posterior

_COMPARISONS, _DRAWS = 4000, 400


def reversal_shares(fit: Posterior) -> np.ndarray:
    """Return draws of the share of comparisons that the interaction turns round.

    A comparison is of two teachers in a student's own setting. It is turned round if the one who
    is better for an average student is worse for this one.
    """
    book, rng, setting = fit.book, np.random.default_rng(0), fit.book.settings[0]
    order, sizes = np.argsort(setting, kind="stable"), np.bincount(setting)
    first = rng.integers(setting.size, size=_COMPARISONS)
    second = order[(sizes.cumsum() - sizes)[setting[first]] + rng.integers(sizes[setting[first]])]
    differ = book.teachers.index[first] != book.teachers.index[second]
    rows, other = book.rows.take(first[differ]), book.teachers.index[second[differ]]
    some = slice(None, None, -(-len(fit.draws) // _DRAWS))
    draws, effects = fit.draws.take(some), pooled(fit.joint["teacher_effect"])[some]
    usual = effects[:, rows.teacher] - effects[:, other]
    own = usual + draws.interaction(rows) - draws.interaction(rows._replace(teacher=other))
    return np.sum(usual * own < 0, axis=1) / max(other.size, 1)
