"""The collapsed sweep over both partitions, and the draw of the graph's variables given them."""

from typing import NamedTuple

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.latent_block.sampler.hamiltonian import (
    draw_size,
    draw_split,
    draw_weights,
    update_students_jointly,
)
from bayes_edu.models.latent_block.sampler.labels import update_side
from bayes_edu.models.latent_block.sampler.split_merge import split_or_merge
from bayes_edu.models.latent_block.sampler.state import (
    BlockPriors,
    Data,
    Side,
    SidePrior,
    hand_over,
    log_joint,
)

_OVERLAPPING = 0.04  # the share of students changing group in a sweep that calls for joint moves
_MOST_LEAPS = 24
_ACCEPTANCE = 0.75
_SIZE_MOVES = 10  # few splits of overlapping groups succeed, so an open size needs many tries


class State(NamedTuple):
    """The partitions, two tuned values, the graph's variables, and what is derived from them.

    ``block_probability`` is the last category's: with two, the chance of a right answer.
    """

    students: Side
    items: Side
    churn: np.ndarray
    step: np.ndarray
    student_groups: np.ndarray
    item_groups: np.ndarray
    student_proportion: np.ndarray
    item_proportion: np.ndarray
    category_probability: np.ndarray
    block_probability: np.ndarray
    student_group: np.ndarray
    item_group: np.ndarray
    occupied_student_groups: np.ndarray
    occupied_item_groups: np.ndarray
    log_joint: np.ndarray
    cell_probability: np.ndarray


@kernel
def _draw_side(
    side: Side,
    prior: SidePrior,
    groups: np.ndarray,
    proportion: np.ndarray,
    label: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw the number of groups, their names and their proportions, given the partition.

    The prior is symmetric, so names are dealt at random; they are returned.
    """
    groups[0] = draw_size(side, prior, rng)
    weights, total = draw_weights(side, groups[0], prior.concentration, rng), 0.0
    names = np.empty(proportion.size, np.int64)
    for group in range(names.size):
        place = int(rng.random() * (group + 1)) if group < groups[0] else group
        names[group] = names[place]
        names[place] = group
    for group in range(names.size):
        weight = weights[group] if group < groups[0] else rng.standard_gamma(prior.concentration)
        proportion[names[group]] = weight
        total += weight
    for group in range(names.size):
        proportion[group] /= total
    for unit in range(label.size):
        label[unit] = names[side.label[unit]]
    return names


@kernel
def _draw_graph(state: State, priors: BlockPriors, rng: np.random.Generator) -> None:
    """Draw every variable of the graph given the two partitions."""
    students, items, blocks = state.students, state.items, state.category_probability
    rows = _draw_side(
        students,
        priors.students,
        state.student_groups,
        state.student_proportion,
        state.student_group,
        rng,
    )
    columns = _draw_side(
        items, priors.items, state.item_groups, state.item_proportion, state.item_group, rng
    )
    for group in range(blocks.shape[0]):
        for h in range(blocks.shape[1]):
            rest = 1.0
            for c in range(blocks.shape[2] - 1, 0, -1):
                split = draw_split(students, group, h, c, items.occupied[0], priors, rng)
                blocks[rows[group], columns[h], c] = rest * split
                rest *= 1 - split
            blocks[rows[group], columns[h], 0] = rest
            state.block_probability[rows[group], columns[h]] = blocks[rows[group], columns[h], -1]


@kernel
def sweep(
    state: State,
    data: Data,
    priors: BlockPriors,
    rng: np.random.Generator,
    sweeps: int,
    tuning: bool,
) -> None:
    """Update the students' partition given the items', and the items' given the students'."""
    students, items, table = state.students, state.items, priors.table
    for _ in range(sweeps):
        for _ in range(_SIZE_MOVES * priors.students.open):
            split_or_merge(students, items.occupied[0], priors.students, table, 1.0, rng)
        jointly = state.churn[0] > _OVERLAPPING
        if not jointly or rng.random() < 0.25:
            moved = update_side(students, items, priors.students, table, 1.0, rng)
            if tuning:
                state.churn[0] += 0.1 * (moved - state.churn[0])
        if jointly:
            leaps = 1 + int(rng.random() * _MOST_LEAPS)
            step = state.step[0] * (0.7 + 0.6 * rng.random())
            accepted = update_students_jointly(
                students, items.occupied[0], priors, step, leaps, rng
            )
            if tuning:
                state.step[0] = min(state.step[0] * np.exp(0.1 * (accepted - _ACCEPTANCE)), 1.5)
        hand_over(students, data.students, items, table)
        update_side(items, students, priors.items, table, 1.0, rng)
        hand_over(items, data.items, students, table)
    if sweeps:
        _draw_graph(state, priors, rng)
    # Rounded, or the order of a chain's sums would rank it above another in the same partition.
    state.log_joint[0] = np.rint(1e5 * log_joint(students, items, priors)) / 1e5
    for cell in range(state.cell_probability.size):
        row = state.student_group[data.monitored[cell, 0]]
        column = state.item_group[data.monitored[cell, 1]]
        category = 1 + cell % (table.categories - 1)
        state.cell_probability[cell] = state.category_probability[row, column, category]
