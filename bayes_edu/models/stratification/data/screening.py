"""What logs hold besides honest tries: copies, items keyed in reverse, and separate item sets.

Each function takes one value for each response, sorted by student, item and score.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

_FALSE_ALARM_RATE = 0.01
_FEWEST_STUDENTS = 20
# Where real attempts should have disagreed this often, agreement throughout is no accident.
_TELLING_DISAGREEMENTS = 5


def _starts(*keys: np.ndarray) -> np.ndarray:
    """Return where each run of equal keys starts."""
    return np.flatnonzero(np.append(True, np.any([np.diff(key) != 0 for key in keys], axis=0)))


def repeated(student: np.ndarray, item: np.ndarray) -> int:
    """Count the responses that follow a student's first to the same item."""
    return student.size - _starts(student, item).size


def copies(student: np.ndarray, item: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Mark the responses that copy another.

    Repeats that never disagree are copies. Among real attempts, so are those of an item whose
    repeats never disagree, or whose answers all come in multiples, if chance cannot explain it.
    """
    pairs, runs = _starts(student, item), _starts(student, item, score)
    sizes = np.diff(runs, append=student.size)
    place = np.arange(student.size) - np.repeat(runs, sizes)
    if runs.size == pairs.size:
        return place > 0
    items, of_run = item.max() + 1, item[runs]
    disagree = np.bincount(of_run, minlength=items) > np.bincount(item[pairs], minlength=items)
    shares = np.zeros((items, score.max() + 1))
    np.add.at(shares, (of_run, score[runs]), 1)
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1)
    # Halved, since one student's attempts agree more often than two students' do.
    expected = np.bincount(of_run, sizes > 1, items) * (1 - (shares**2).sum(axis=1)) / 2
    multiple = np.zeros(items, int)
    np.gcd.at(multiple, of_run, sizes)
    kept = np.where(disagree[of_run], sizes // multiple[of_run], 1)
    return place >= np.repeat(
        np.where(expected[of_run] >= _TELLING_DISAGREEMENTS, kept, sizes), sizes
    )


def item_rest_correlations(
    student: np.ndarray, item: np.ndarray, score: np.ndarray, items: int
) -> tuple[np.ndarray, np.ndarray]:
    """Correlate each item with the mean of a student's other items, and count those students.

    Scores are taken about their item's mean, since students work different items.
    """
    pairs = _starts(student, item)
    score = np.add.reduceat(score.astype(float), pairs) / np.diff(pairs, append=student.size)
    student, item = student[pairs], item[pairs]
    own = score - (np.bincount(item, score) / np.maximum(np.bincount(item), 1))[item]
    others = np.bincount(student)[student] - 1
    rest = (np.bincount(student, own)[student] - own) / np.maximum(others, 1)
    counts = np.bincount(item, others > 0, items)
    x, y, xx, xy, yy = (
        np.bincount(item, (others > 0) * values, items) / np.maximum(counts, 1)
        for values in (own, rest, own**2, own * rest, rest**2)
    )
    variances = (xx - x**2) * (yy - y**2)
    return (xy - x * y) / np.sqrt(np.where(variances > 1e-12, variances, np.nan)), counts


def reversed_items(student: np.ndarray, item: np.ndarray, score: np.ndarray) -> dict[int, float]:
    """Return the item-rest correlation of each item that runs against the others.

    It must lie clearly below zero, and below the typical item's by more than chance allows for
    so many items. The worst go first, since they drag the others down.
    """
    found: dict[int, float] = {}
    while student.size:
        correlation, counts = item_rest_correlations(student, item, score, item.max() + 1)
        judged = np.flatnonzero((counts >= _FEWEST_STUDENTS) & ~np.isnan(correlation))
        if judged.size < 3:
            break
        r, root = correlation[judged], np.sqrt(counts[judged])
        apart = (r - max(np.median(r), 0)) * root < ndtri(_FALSE_ALARM_RATE / judged.size)
        against = apart & (r * root < ndtri(_FALSE_ALARM_RATE))
        if not against.any():
            break
        worst = judged[against & (r < r[against].min() / 2)]
        found |= {int(j): float(correlation[j]) for j in worst}
        keep = ~np.isin(item, worst)
        student, item, score = student[keep], item[keep], score[keep]
    return found


def separate_sets(student: np.ndarray, item: np.ndarray) -> np.ndarray:
    """Return the sizes of the sets of students that no chain of shared items links."""
    first = _starts(student)
    # Linking each item to the next one that a student worked joins all of that student's.
    onward = np.flatnonzero(np.diff(student) == 0)
    shape = (item.max() + 1,) * 2
    links = sparse.coo_array((np.ones(onward.size), (item[onward], item[onward + 1])), shape)
    sizes = np.bincount(connected_components(links, directed=False)[1][item[first]])
    return -np.sort(-sizes[sizes > 0])
