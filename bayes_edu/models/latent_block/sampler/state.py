"""The two partitions and their running counts, shared by the sampler and the ICL search.

Students and items play the same part, so each is a ``Side`` made of units. Occupied groups are
always numbered 0 to ``occupied - 1``. A block's counts of each category of answer lie side by side:
column ``categories * group + answer``, where the group is one of the other side's.
"""

from typing import NamedTuple

import numpy as np

from bayes_edu.kernels.compile import kernel


class Cells(NamedTuple):
    """The answers of one side's units: unit i has those from ``start[i]`` to ``start[i + 1]``."""

    start: np.ndarray
    other: np.ndarray
    answer: np.ndarray


class Data(NamedTuple):
    """The answers by student and by item, and the cells whose probabilities are monitored."""

    students: Cells
    items: Cells
    monitored: np.ndarray


class SidePrior(NamedTuple):
    """A partition into t groups has log prior ``log_weight[t] + sum(log_rising[size])``.

    ``size_given[t]`` is the distribution of the number of groups, empty ones included, and
    ``open`` says whether that number varies.
    """

    concentration: float
    log_rising: np.ndarray
    log_weight: np.ndarray
    size_given: np.ndarray
    open: bool


class Marginal(NamedTuple):
    """The log rising factorials that make up a block's Dirichlet-multinomial likelihood.

    The rows of ``terms`` are for the count of the first category, of any other, and of all.
    """

    terms: np.ndarray
    categories: int


class BlockPriors(NamedTuple):
    """Both sides' priors, and the Dirichlet prior of a block: a Beta, for two categories."""

    students: SidePrior
    items: SidePrior
    concentration: np.ndarray
    table: Marginal


class Side(NamedTuple):
    """One partition. The last two rows of ``size``, ``block`` and ``score`` hold proposals.

    ``tally`` counts each unit's answers, and ``block`` each group's. ``score`` is a group's log
    marginal likelihood. ``tallied`` holds the labels that the other side's tally reflects.
    """

    label: np.ndarray
    tallied: np.ndarray
    occupied: np.ndarray
    size: np.ndarray
    tally: np.ndarray
    block: np.ndarray
    score: np.ndarray


def empty_sides(data: Data, priors: BlockPriors) -> tuple[Side, Side]:
    """Allocate both sides, for ``assign`` to fill."""
    slots = [len(prior.log_weight) - 2 for prior in (priors.students, priors.items)]
    categories = priors.table.categories
    students, items = (
        Side(
            label=np.zeros(units, np.int64),
            tallied=np.full(units, -1, np.int64),
            occupied=np.zeros(1, np.int64),
            size=np.zeros(own + 2, np.int64),
            tally=np.zeros((units, categories * other), np.uint32),
            block=np.zeros((own + 2, categories * other), np.uint32),
            score=np.zeros(own + 2),
        )
        for units, own, other in (
            (len(data.students.start) - 1, *slots),
            (len(data.items.start) - 1, *slots[::-1]),
        )
    )
    return students, items


@kernel
def group_score(block: np.ndarray, group: int, width: int, table: Marginal) -> float:
    """Return a group's log marginal likelihood over the other side's ``width`` groups."""
    (terms, categories), total = table, 0.0
    if categories == 2:  # with no inner loop, right and wrong answers take far less time
        for h in range(np.uint64(width)):
            wrong, right = block[group, h + h], block[group, h + h + np.uint64(1)]
            total += terms[0, wrong] + terms[1, right] - terms[2, wrong + right]
        return total
    for h in range(width):
        answers = np.uint64(0)
        for c in range(categories):
            count = block[group, np.uint64(categories * h + c)]
            total, answers = total + terms[min(c, 1), count], answers + count
        total -= terms[2, answers]
    return total


@kernel
def joined_score(
    block: np.ndarray, group: int, counts: np.ndarray, row: int, width: int, table: Marginal
) -> float:
    """Return the score that a group would have with ``counts[row]`` added to it."""
    (terms, categories), total = table, 0.0
    if categories == 2:
        for h in range(np.uint64(width)):
            wrong = block[group, h + h] + counts[row, h + h]
            right = block[group, h + h + np.uint64(1)] + counts[row, h + h + np.uint64(1)]
            total += terms[0, wrong] + terms[1, right] - terms[2, wrong + right]
        return total
    for h in range(width):
        answers = np.uint64(0)
        for c in range(categories):
            column = np.uint64(categories * h + c)
            count = block[group, column] + counts[row, column]
            total, answers = total + terms[min(c, 1), count], answers + count
        total -= terms[2, answers]
    return total


@kernel
def add_counts(block: np.ndarray, group: int, counts: np.ndarray, row: int, columns: int) -> None:
    """Add ``counts[row]`` to a group's counts."""
    for column in range(np.uint64(columns)):
        block[group, column] += counts[row, column]


@kernel
def clear(side: Side, group: int) -> None:
    """Empty one row of the counts."""
    side.size[group], side.score[group] = 0, 0.0
    for column in range(side.block.shape[1]):
        side.block[group, column] = 0


@kernel
def move_row(side: Side, source: int, target: int) -> None:
    """Move a group's counts to another row."""
    side.size[target], side.score[target] = side.size[source], side.score[source]
    for column in range(side.block.shape[1]):
        side.block[target, column] = side.block[source, column]
    clear(side, source)


@kernel
def relabel(label: np.ndarray, old: int, new: int) -> None:
    """Give the members of one group another label."""
    for unit in range(label.size):
        if label[unit] == old:
            label[unit] = new


@kernel
def close_gap(side: Side, emptied: int) -> None:
    """Let the last group take the number of one that has emptied."""
    side.occupied[0] -= 1
    relabel(side.label, side.occupied[0], emptied)
    move_row(side, side.occupied[0], emptied)


@kernel
def recount(side: Side, width: int, table: Marginal) -> None:
    """Rebuild the groups' counts from the labels and the tally, dropping empty groups."""
    label, size, block, tally = side.label, side.size, side.block, side.tally
    for group in range(size.size):
        clear(side, group)
    side.occupied[0] = 0
    for unit in range(label.size):
        size[label[unit]] += 1
        add_counts(block, label[unit], tally, unit, width * table.categories)
        side.occupied[0] = max(side.occupied[0], label[unit] + 1)
    for group in range(side.occupied[0] - 1, -1, -1):
        side.score[group] = group_score(block, group, width, table)
        if size[group] == 0:
            close_gap(side, group)


@kernel
def hand_over(side: Side, cells: Cells, other: Side, table: Marginal) -> None:
    """Bring the other side's counts up to date, visiting only the units that have moved."""
    label, tallied, tally = side.label, side.tallied, other.tally
    (start, partner, answer), categories = cells, table.categories
    for unit in range(label.size):
        old, new = tallied[unit], label[unit]
        if old != new:
            for cell in range(np.uint64(start[unit]), np.uint64(start[unit + 1])):
                if old >= 0:
                    tally[partner[cell], np.uint64(categories * old + answer[cell])] -= 1
                tally[partner[cell], np.uint64(categories * new + answer[cell])] += 1
            tallied[unit] = new
    for h in range(other.occupied[0]):
        for group in range(side.occupied[0]):
            for c in range(categories):
                other.block[h, categories * group + c] = side.block[group, categories * h + c]
        other.score[h] = group_score(other.block, h, side.occupied[0], table)


@kernel
def assign(students: Side, items: Side, data: Data, table: Marginal) -> None:
    """Make every count agree with labels that were written from outside."""
    students.occupied[0] = 0
    recount(items, students.occupied[0], table)
    hand_over(items, data.items, students, table)
    recount(students, items.occupied[0], table)
    hand_over(students, data.students, items, table)


@kernel
def log_joint(students: Side, items: Side, priors: BlockPriors) -> float:
    """Return log p(answers, both partitions), with all probabilities integrated out."""
    total = (
        priors.students.log_weight[students.occupied[0]]
        + priors.items.log_weight[items.occupied[0]]
    )
    for group in range(students.occupied[0]):
        total += students.score[group] + priors.students.log_rising[students.size[group]]
    for group in range(items.occupied[0]):
        total += priors.items.log_rising[items.size[group]]
    return total


@kernel
def pick(log_weights: np.ndarray, options: int, uniform: float) -> int:
    """Draw one of the first ``options`` entries. The weights are overwritten."""
    top, total = -np.inf, 0.0
    for option in range(options):
        top = max(top, log_weights[option])
    for option in range(options):
        gap = log_weights[option] - top
        if gap > -40:
            total += np.exp(gap) if gap < 0 else 1.0
        log_weights[option] = total
    chosen = 0
    for option in range(options - 1):
        chosen += log_weights[option] <= uniform * total
    return chosen
