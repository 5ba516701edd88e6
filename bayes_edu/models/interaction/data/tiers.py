"""Find tiers of teachers that no student repeats, as grades are, from who had whom."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import gammaln, softmax

from bayes_edu.models.interaction.data.people import People

MOST_TIERS = 13
_REPEATERS = 0.02  # the share of students who may be held back, or change class within a year
_SPARE_TIERS = 3  # beyond the most that one student passes through
_LOG_CHANCE = -10.0
_STARTS, _STEPS = 4, 300
_ALIKE = 0.9  # the share of teachers on whom two sets of tiers agree


class Tiers(NamedTuple):
    """Each teacher's tier, from 1 in order of mean score, and whether the data settle which."""

    of_teacher: np.ndarray
    settled: bool


def find_tiers(students: People, teachers: People, scores: np.ndarray) -> Tiers | None:
    """Return the teachers' tiers, or None if there are none.

    These are the fewest tiers that hardly any student repeats, if pairs made at random would
    almost never allow so few.
    """
    had = sparse.csr_array((np.ones(scores.size), (students.index, teachers.index))).sign()
    counts = np.diff(had.indptr)
    had, counts = had[counts > 1], counts[counts > 1]
    if not counts.size:
        return None
    least = int(np.quantile(counts, 1 - _REPEATERS, method="higher"))
    most = min(least + _SPARE_TIERS, MOST_TIERS, len(teachers) // 2)
    if least > most:
        return None
    shared = (had.T @ had).tocsr().sqrt()
    shared.setdiag(0)
    shared.eliminate_zeros()
    shared = sparse.diags_array(1 / np.maximum(shared.sum(axis=1), 1)) @ shared
    # Students who move through school together are one piece of evidence.
    rng = np.random.default_rng(0)
    paths = counts[np.unique(had @ rng.random(len(teachers)), return_index=True)[1]]
    level = teachers.means(scores)
    for _ in range(5):  # take out who was in each class
        ability = students.means(scores - level[teachers.index])
        level = teachers.means(scores - ability[students.index])
    for size in range(least, most + 1):
        lengths = np.minimum(paths, size)
        unrepeated = gammaln(size + 1) - gammaln(size + 1 - lengths) - lengths * np.log(size)
        if len(teachers) * np.log(size) + unrepeated.sum() > _LOG_CHANCE:
            return None
        tier, repeating = _fewest_repeats(had, shared, level, size, rng)
        if repeating <= _REPEATERS:
            return Tiers(1 + tier, _settled(had, shared, level, tier, rng))
        if repeating > 0.5 * -np.expm1(unrepeated).mean() and size > least:
            return None  # hardly better than chance, which further tiers would not mend
    return None


def _fewest_repeats(
    had: sparse.csr_array,
    shared: sparse.csr_array,
    level: np.ndarray,
    size: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, float]:
    """Return the best tiers of several starts, and the share of students who repeat one."""
    tried = [_separate(shared, level, size, rng) for _ in range(_STARTS)]
    repeating = [np.mean((had @ np.eye(size)[tier]).max(axis=1) > 1) for tier in tried]
    tier = np.unique(tried[np.argmin(repeating)], return_inverse=True)[1]
    return _in_order(shared, level, tier), min(repeating)


def _settled(
    had: sparse.csr_array,
    shared: sparse.csr_array,
    level: np.ndarray,
    tier: np.ndarray,
    rng: np.random.Generator,
) -> bool:
    """Say whether who had whom fixes the tiers, or scores rise by more than sorting would give.

    Otherwise tiers would only sort the teachers by their effects, and hide how much those differ.
    Both are judged against the tiers that shuffled effects lead to.
    """
    shuffled = rng.permutation(level)
    placebo = _fewest_repeats(had, shared, shuffled, tier.max() + 1, rng)[0]
    agreeing = sparse.coo_array((np.ones(tier.size), (tier, placebo))).toarray().max(axis=1).sum()
    left, by_chance = (
        np.std(x - (np.bincount(t, x) / np.bincount(t))[t])
        for x, t in ((level, tier), (shuffled, placebo))
    )
    return bool(agreeing > _ALIKE * tier.size or left < (1 - tier.size**-0.5) * by_chance)


def _separate(
    shared: sparse.csr_array, level: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Push teachers who share students into different tiers, by softened steps for all at once.

    The start groups teachers by their mean scores. That lines up the tiers of schools that share
    few students or none, where who had whom cannot.
    """
    place = (level - level.mean()) / (level.std() or 1.0)
    centres = np.quantile(place, (np.arange(size) + 0.5) / size)
    pull = -((place[:, None] - centres) ** 2) / 2
    leaning = pull + rng.normal(0, 0.2, pull.shape)
    for step in range(_STEPS):
        clashes = shared @ softmax(leaning, axis=1)
        leaning += 0.03 * (pull - leaning) - size * min(1, step / 100) * clashes
    return leaning.argmax(axis=1)


def _in_order(shared: sparse.csr_array, level: np.ndarray, tier: np.ndarray) -> np.ndarray:
    """Exchange two tiers among each linked set of their teachers in which scores would fall."""
    size = tier.max() + 1
    for low, high in list(combinations(range(size), 2)) * 3:
        both = np.flatnonzero((tier == low) | (tier == high))
        links = shared[both][:, both]
        part = connected_components(links, directed=False)[1]
        above = level[both] * links.sum(axis=1) - links @ level[both]
        rise = np.bincount(part, np.where(tier[both] == high, above, -above))
        exchanged = both[rise[part] < 0]
        tier[exchanged] = low + high - tier[exchanged]
    return tier
