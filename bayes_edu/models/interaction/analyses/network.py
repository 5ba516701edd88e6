"""Is the school one network of students and teachers?"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from bayes_edu.checks.result import CheckResult
from bayes_edu.models.interaction import plots
from bayes_edu.models.interaction.data.gradebook import Gradebook
from bayes_edu.models.interaction.data.people import People, components

# Tracks are separate if fewer scores cross between them than this share of what chance gives.
_SEPARATE = 0.25


def _embedding(students: People, teachers: People, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the singular values and vectors of the regularized Laplacian (Qin and Rohe 2013)."""
    from sklearn.utils.extmath import randomized_svd

    left, right = ((p.counts + p.counts.mean())[p.index] ** -0.5 for p in (students, teachers))
    laplacian = coo_array((left * right, (students.index, teachers.index))).tocsr()
    u, values, v = randomized_svd(laplacian, size, n_iter=20, random_state=0)
    return values, np.vstack([u, v.T])


def network_check(book: Gradebook, most: int) -> CheckResult:
    """Count components, then look for tracks. See ``InteractionFactorAnalysis.network``."""
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    students, teachers = book.students, book.teachers
    count, part = components(students, teachers)
    values, vectors = _embedding(students, teachers, min(most, len(students), len(teachers)))
    rows: dict[int, dict[str, Any]] = {}
    splits = {1: np.zeros(part.size, int)}
    for tracks in range(2, values.size + 1):
        points = normalize(vectors[:, :tracks])
        splits[tracks] = track = KMeans(tracks, n_init=4, random_state=0).fit_predict(points)
        ends = track[students.index], track[len(students) + teachers.index]
        shares = [np.bincount(end, minlength=tracks) / end.size for end in ends]
        inside = np.bincount(ends[0], ends[0] == ends[1], tracks) / ends[0].size
        # Every track must be separate: one real split does not excuse an arbitrary second.
        crossing = shares[0] + shares[1] - 2 * inside
        by_chance = shares[0] + shares[1] - 2 * shares[0] * shares[1]
        rows[tracks] = {
            "singular_value": values[tracks - 1],
            "scores_crossing": 1 - inside.sum(),
            "crossing_over_chance": np.max((crossing + 1e-12) / (by_chance + 1e-12)),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("tracks")
    best = int(max(table.index[table["crossing_over_chance"] < _SEPARATE], default=1))
    if count > 1:
        verdict = f"The data fall into {count} networks that share nobody. Fit each by itself."
    elif best > 1:
        verdict = (
            f"The school is connected, but splits into {best} tracks, with only "
            f"{rows[best]['scores_crossing']:.1%} of scores between them. Comparisons across "
            "tracks rest on those few."
        )
    else:
        verdict = "The school is one connected network, with no separate tracks."
    members = pd.DataFrame({"component": part + 1, "track": splits[best] + 1})
    details = {
        "students": members[: len(students)].set_axis(students.labels),
        "teachers": members[len(students) :].set_axis(teachers.labels),
    }
    plot = partial(plots.network_plot, table, _SEPARATE)
    return CheckResult("Network", verdict, table, plot, count == best == 1, details)
