"""Split one of a side's groups, merge two, or deal two afresh, given the other side's groups.

The move leaves p(partition | answers, other partition) ** ``power`` invariant.
"""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.latent_block.sampler.state import (
    Marginal,
    Side,
    SidePrior,
    add_counts,
    clear,
    close_gap,
    group_score,
    joined_score,
    move_row,
    relabel,
)


@kernel
def members_of(label: np.ndarray, first: int, second: int, rng: np.random.Generator) -> np.ndarray:
    """List two anchor units, then the other members of their groups in random order."""
    members, found = np.empty(label.size, np.int64), 2
    members[0], members[1] = first, second
    for unit in range(label.size):
        inside = label[unit] == label[first] or label[unit] == label[second]
        if inside and unit != first and unit != second:
            place = 2 + int(rng.random() * (found - 1))
            members[found] = members[place]
            members[place] = unit
            found += 1
    return members[:found]


@kernel
def allocate(
    side: Side,
    members: np.ndarray,
    apart: np.ndarray,
    draw: bool,
    width: int,
    prior: SidePrior,
    table: Marginal,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Deal the members in turn to the two anchors (Dahl 2003), in the proposal rows.

    ``apart`` marks those with the second anchor: it is drawn, or else followed. Returns the two
    groups' log posterior terms, and the log probability of dealing them so.
    """
    _, _, _, size, tally, block, score = side
    rising, left, right = prior.log_rising, size.size - 2, size.size - 1
    clear(side, left)
    clear(side, right)
    log_chance = 0.0
    for place in range(members.size):
        unit = members[place]
        to_left = joined_score(block, left, tally, unit, width, table)
        to_right = joined_score(block, right, tally, unit, width, table)
        if place < 2:
            apart[place] = place == 1
        else:
            odds = to_right - score[right] + rising[size[right] + 1] - rising[size[right]]
            odds -= to_left - score[left] + rising[size[left] + 1] - rising[size[left]]
            likelier = 1 / (1 + np.exp(-abs(odds)))
            if draw:
                apart[place] = (rng.random() < likelier) == (odds > 0)
            log_chance += np.log(likelier) - (0.0 if apart[place] == (odds > 0) else abs(odds))
        group = right if apart[place] else left
        add_counts(block, group, tally, unit, width * table.categories)
        score[group] = to_right if apart[place] else to_left
        size[group] += 1
    return score[left] + score[right] + rising[size[left]] + rising[size[right]], log_chance


@kernel
def keep_allocation(side: Side, members: np.ndarray, apart: np.ndarray) -> None:
    """Replace the members' group, or their two groups, by the proposal rows."""
    left, right = side.label[members[0]], side.label[members[1]]
    if left == right:
        right = side.occupied[0]
        side.occupied[0] += 1
    move_row(side, side.size.size - 2, left)
    move_row(side, side.size.size - 1, right)
    for place in range(members.size):
        side.label[members[place]] = right if apart[place] else left


@kernel
def merge_gain(
    side: Side, left: int, right: int, width: int, rising: np.ndarray, table: Marginal
) -> float:
    """Return the change in two groups' log posterior terms if they were one."""
    size = side.size
    gain = joined_score(side.block, left, side.block, right, width, table)
    gain += rising[size[left] + size[right]] - rising[size[left]] - rising[size[right]]
    return gain - side.score[left] - side.score[right]


@kernel
def merge(side: Side, left: int, right: int, width: int, table: Marginal) -> None:
    """Make two groups one."""
    add_counts(side.block, left, side.block, right, width * table.categories)
    side.size[left] += side.size[right]
    side.score[left] = group_score(side.block, left, width, table)
    relabel(side.label, right, left)
    close_gap(side, right)


@kernel
def split_or_merge(
    side: Side,
    width: int,
    prior: SidePrior,
    table: Marginal,
    power: float,
    rng: np.random.Generator,
) -> None:
    """Pick two units, and propose to split their group or to merge their groups.

    One time in ten the proposal is to deal two groups afresh, which keeps their number.
    """
    label, groups, weight = side.label, side.occupied[0], prior.log_weight
    first, second = int(rng.random() * label.size), int(rng.random() * label.size)
    left, right = label[first], label[second]
    redeal, threshold = rng.random() < 0.1, -rng.standard_exponential()
    if first == second or (left == right and (redeal or weight[groups + 1] == -np.inf)):
        return
    merging, gain = left != right and not redeal, 0.0
    if merging:
        gain = merge_gain(side, left, right, width, prior.log_rising, table)
        gain += weight[groups - 1] - weight[groups]
        if power * gain < threshold:  # the chance of the reverse split can only lower the ratio
            return
    members = members_of(label, first, second, rng)
    apart = np.empty(members.size, np.bool_)
    if left == right:
        before, reverse = side.score[left] + prior.log_rising[members.size], 0.0
        gain = weight[groups + 1] - weight[groups]
    else:
        for place in range(members.size):
            apart[place] = label[members[place]] == right
        before, reverse = allocate(side, members, apart, left == right, width, prior, table, rng)
    if not merging:
        after, forward = allocate(side, members, apart, not merging, width, prior, table, rng)
        if power * (gain + after - before) + reverse - forward > threshold:
            keep_allocation(side, members, apart)
    elif power * gain + reverse > threshold:
        merge(side, left, right, width, table)
