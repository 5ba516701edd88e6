"""Collapsed updates of one side's labels, given the other side's ``width`` groups.

Each leaves p(partition | answers, other partition) ** ``power`` invariant. The sampler's power
is 1, and the search raises it.
"""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.latent_block.sampler.split_merge import split_or_merge
from bayes_edu.models.latent_block.sampler.state import (
    Marginal,
    Side,
    SidePrior,
    add_counts,
    close_gap,
    group_score,
    joined_score,
    pick,
)


@kernel
def update_labels(
    side: Side,
    width: int,
    prior: SidePrior,
    table: Marginal,
    power: float,
    rng: np.random.Generator,
) -> int:
    """Draw each unit's group, old or new, given all other labels; return how many moved."""
    label, _, occupied, size, tally, block, score = side
    rising, weight = prior.log_rising, prior.log_weight
    joined, chances, moved = np.empty(size.size), np.empty(size.size), 0
    for unit in range(label.size):
        old, groups = label[unit], occupied[0]
        alone = size[old] == 1
        if alone and weight[groups - 1] == -np.inf:
            continue
        for column in range(np.uint64(width * table.categories)):
            block[old, column] -= tally[unit, column]
        size[old] -= 1
        joined[old], score[old] = score[old], group_score(block, old, width, table)
        options = groups + (not alone and weight[groups + 1] > -np.inf)
        for group in range(options):
            if group != old:
                joined[group] = joined_score(block, group, tally, unit, width, table)
            gain = joined[group] - score[group] + rising[size[group] + 1] - rising[size[group]]
            if size[group] == 0:
                gain += weight[options] - weight[options - 1]
            chances[group] = power * gain
        new = pick(chances, options, rng.random())
        add_counts(block, new, tally, unit, width * table.categories)
        label[unit], score[new] = new, joined[new]
        size[new] += 1
        occupied[0] += new == groups
        moved += new != old
        if size[old] == 0:
            close_gap(side, old)
    return moved


@kernel
def update_side(
    side: Side,
    other: Side,
    prior: SidePrior,
    table: Marginal,
    power: float,
    rng: np.random.Generator,
) -> float:
    """Update every label, and try splits and merges; return the share of units that moved.

    The smaller side is cheap beside the larger, so it gets several rounds.
    """
    units, width, moved = side.label.size, other.occupied[0], 0
    attempts = min(1 + units // 6, 10) if units <= other.label.size else 1
    for _ in range(min(max(other.label.size // (4 * units), 1), 6)):
        for _ in range(attempts):
            split_or_merge(side, width, prior, table, power, rng)
        moved = update_labels(side, width, prior, table, power, rng)
    return moved / units
