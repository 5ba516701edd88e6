"""The search's kernels: bring a pair of partitions to given sizes, and climb from there."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.latent_block.sampler.labels import update_side
from bayes_edu.models.latent_block.sampler.split_merge import (
    allocate,
    keep_allocation,
    members_of,
    merge,
    merge_gain,
)
from bayes_edu.models.latent_block.sampler.state import (
    BlockPriors,
    Data,
    Marginal,
    Side,
    SidePrior,
    hand_over,
    log_joint,
)

_FROZEN = 1e6


@kernel
def _split_best(
    side: Side, width: int, prior: SidePrior, table: Marginal, rng: np.random.Generator
) -> None:
    """Try a random split of every group, and keep the best."""
    best, units = -np.inf, side.label.size
    best_members, best_apart = np.empty(0, np.int64), np.empty(0, np.bool_)
    for group in range(side.occupied[0]):
        if side.size[group] > 1:
            first = second = int(rng.random() * units)
            while side.label[first] != group:
                first = int(rng.random() * units)
            while side.label[second] != group or second == first:
                second = int(rng.random() * units)
            members = members_of(side.label, first, second, rng)
            apart = np.empty(members.size, np.bool_)
            gain = allocate(side, members, apart, True, width, prior, table, rng)[0]
            gain -= side.score[group] + prior.log_rising[members.size]
            if gain > best:
                best, best_members, best_apart = gain, members, apart
    allocate(side, best_members, best_apart, False, width, prior, table, rng)
    keep_allocation(side, best_members, best_apart)


@kernel
def resize(
    side: Side,
    width: int,
    groups: int,
    prior: SidePrior,
    table: Marginal,
    rng: np.random.Generator,
) -> None:
    """Split or merge, where it costs least, until the side has this many groups."""
    while side.occupied[0] < groups:
        _split_best(side, width, prior, table, rng)
    while side.occupied[0] > groups:
        best, left, right = -np.inf, groups - 1, groups
        for second in range(side.occupied[0]):
            for first in range(second):
                gain = merge_gain(side, first, second, width, prior.log_rising, table)
                if gain > best:
                    best, left, right = gain, first, second
        merge(side, left, right, width, table)


@kernel
def anneal(
    students: Side,
    items: Side,
    data: Data,
    priors: BlockPriors,
    sizes: tuple[int, int],
    powers: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Resize, sweep at each power of the posterior, and climb; return the log joint at the top."""
    table = priors.table
    resize(students, items.occupied[0], sizes[0], priors.students, table, rng)
    hand_over(students, data.students, items, table)
    resize(items, students.occupied[0], sizes[1], priors.items, table, rng)
    hand_over(items, data.items, students, table)
    done, height = 0, -np.inf
    while True:
        power = powers[done] if done < powers.size else _FROZEN
        update_side(students, items, priors.students, table, power, rng)
        hand_over(students, data.students, items, table)
        update_side(items, students, priors.items, table, power, rng)
        hand_over(items, data.items, students, table)
        done += 1
        if done > powers.size:
            previous, height = height, log_joint(students, items, priors)
            if not height > previous + 1e-6:
                return height
