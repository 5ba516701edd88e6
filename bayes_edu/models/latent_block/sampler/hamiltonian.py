"""A Hamiltonian move on the student groups' parameters, with the students' labels summed out.

Where groups overlap, labels and parameters hold each other in place, and updating one student
at a time takes a hundred sweeps to shift a boundary. A position has one row for each group: the
angles asin(sqrt(p)) of its blocks' splits, whose information does not depend on p, and then the
log of its unnormalized weight. A block's split c is the chance of category c, given none above it.
A Dirichlet's splits are independent Betas, and the one split of two categories is the chance of a
right answer.
"""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.latent_block.sampler.state import BlockPriors, Side, SidePrior, pick, recount

_TINY = 1e-12


@kernel
def draw_size(side: Side, prior: SidePrior, rng: np.random.Generator) -> int:
    """Draw the number of groups, empty ones included, given the number occupied."""
    chances = prior.size_given[side.occupied[0]].copy()
    return pick(chances, chances.size, rng.random())


@kernel
def draw_weights(
    side: Side, groups: int, concentration: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw Gamma weights given the labels: Dirichlet shares of a total that no label informs."""
    weights, total = np.empty(groups), 0.0
    for group in range(groups):
        weights[group] = rng.standard_gamma(concentration + side.size[group])
        total += weights[group]
    scale = rng.standard_gamma(groups * concentration) / total
    for group in range(groups):
        weights[group] = max(weights[group] * scale, _TINY**8)
    return weights


@kernel
def draw_split(
    students: Side,
    group: int,
    h: int,
    c: int,
    width: int,
    priors: BlockPriors,
    rng: np.random.Generator,
) -> float:
    """Draw a block's split from Beta(prior + answers in category c, the same for those below)."""
    occupied, below, count = group < students.occupied[0] and h < width, 0.0, 0.0
    for category in range(c + 1):
        below += count
        count = priors.concentration[category]
        if occupied:
            count += students.block[group, priors.table.categories * h + category]
    return min(max(rng.beta(count, below), _TINY), 1 - _TINY)


@kernel
def _log_terms(position: np.ndarray, categories: int) -> np.ndarray:
    """Return each group's log chance of each category in each block, then its log proportion."""
    groups, angles, splits = position.shape[0], position.shape[1] - 1, categories - 1
    terms, total = np.empty((groups, angles // splits * categories + 1)), 0.0
    for group in range(groups):
        total += np.exp(position[group, angles])
    for group in range(groups):
        for h in range(angles // splits):
            rest = 0.0
            for c in range(splits, 0, -1):
                angle = position[group, splits * h + c - 1]
                terms[group, categories * h + c] = rest + 2 * np.log(np.sin(angle))
                rest += 2 * np.log(np.cos(angle))
            terms[group, categories * h] = rest
        terms[group, -1] = position[group, angles] - np.log(total)
    return terms


@kernel
def _density_and_labels(
    position: np.ndarray,
    tally: np.ndarray,
    label: np.ndarray,
    priors: BlockPriors,
    rng: np.random.Generator,
) -> float:
    """Return the exact log posterior of a position, and draw the labels given it."""
    groups, categories = position.shape[0], priors.table.categories
    terms, chances, total = _log_terms(position, categories), np.empty(groups), 0.0
    columns = terms.shape[1] - 1
    for group in range(groups):
        total += priors.students.concentration * position[group, -1] - np.exp(position[group, -1])
        for column in range(columns):
            total += (priors.concentration[column % categories] - 0.5) * terms[group, column]
        # The rest of the Jacobian: a split with several categories below it weighs their sum.
        for angle in range(position.shape[1] - 1):
            total += angle % (categories - 1) * np.log(np.cos(position[group, angle]))
    for student in range(label.size):
        top = -np.inf
        for group in range(groups):
            value = terms[group, columns]
            for column in range(columns):
                value += terms[group, column] * tally[student, column]
            chances[group], top = value, max(top, value)
        label[student] = pick(chances, groups, rng.random())
        total += top + np.log(chances[groups - 1])
    return total


@kernel
def _responsibilities(terms: np.ndarray, counts: np.ndarray, shares: np.ndarray) -> None:
    """Fill ``shares`` with each group's chance for each student; its last row is scratch.

    Single precision and a polynomial for exp let the loops vectorize. They only steer the
    trajectory: it is accepted by the exact density.
    """
    groups, students, one = terms.shape[0], counts.shape[1], np.float32(1)
    spare = shares[groups]
    for student in range(students):
        spare[student] = -np.inf
    for group in range(groups):
        share = shares[group]
        for student in range(students):
            share[student] = 0
        for column in range(counts.shape[0] if group else 0):
            term = np.float32(terms[group, column] - terms[0, column])
            for student in range(students):
                share[student] += term * counts[column, student]
        for student in range(students):
            spare[student] = max(spare[student], share[student])
    for group in range(groups):
        for student in range(students):
            x = max(shares[group, student] - spare[student], np.float32(-30)) / np.float32(256)
            x = one + x * (one + x * np.float32(0.5))
            for _ in range(8):
                x *= x
            shares[group, student] = x
    for student in range(students):
        spare[student] = 0
    for group in range(groups):
        for student in range(students):
            spare[student] += shares[group, student]
    for group in range(groups):
        for student in range(students):
            shares[group, student] /= spare[student]


@kernel
def _kick(
    momentum: np.ndarray,
    step: float,
    position: np.ndarray,
    counts: np.ndarray,
    shares: np.ndarray,
    priors: BlockPriors,
) -> None:
    """Add ``step`` times the gradient of the log posterior to the momentum."""
    categories, students = priors.table.categories, counts.shape[1]
    terms, expected = _log_terms(position, categories), np.empty(counts.shape[0])
    _responsibilities(terms, counts, shares)
    for group in range(position.shape[0]):
        for column in range(counts.shape[0]):
            total = np.float32(0)
            for student in range(students):
                total += shares[group, student] * counts[column, student]
            expected[column] = total
        for h in range(counts.shape[0] // categories):
            below = expected[categories * h] + priors.concentration[0]
            for c in range(1, categories):
                angle = (categories - 1) * h + c - 1
                slope = np.tan(position[group, angle])
                count = expected[categories * h + c] + priors.concentration[c]
                momentum[group, angle] += step * ((2 * count - 1) / slope - (2 * below - 1) * slope)
                below += count
        surplus = expected[-1] - students * np.exp(terms[group, -1])
        surplus += priors.students.concentration - np.exp(position[group, -1])
        momentum[group, -1] += step * surplus


@kernel
def _masses(students: Side, width: int, groups: int, priors: BlockPriors) -> np.ndarray:
    """Return the information of equal groups: it may not depend on labels that are summed out."""
    categories = priors.table.categories
    mass = np.empty(width * (categories - 1) + 1)
    mass[-1] = students.label.size / groups + priors.students.concentration
    for h in range(width):
        answers, prior = 0.0, 0.0
        for c in range(categories):
            prior += priors.concentration[c]
            for group in range(students.occupied[0]):
                answers += students.block[group, categories * h + c]
            if c:
                mass[(categories - 1) * h + c - 1] = 4 * (answers / groups + prior)
    return mass


@kernel
def update_students_jointly(
    students: Side,
    width: int,
    priors: BlockPriors,
    step: float,
    leaps: int,
    rng: np.random.Generator,
) -> bool:
    """Draw the parameters given the labels, move them, and draw all labels given them.

    Returns whether the trajectory was accepted.
    """
    tally, units = students.tally, students.label.size
    groups = draw_size(students, priors.students, rng)
    weights = draw_weights(students, groups, priors.students.concentration, rng)
    splits = priors.table.categories - 1
    angles, columns = splits * width, (splits + 1) * width
    counts = np.empty((columns + 1, units), np.float32)
    for student in range(units):
        for column in range(columns):
            counts[column, student] = tally[student, column]
        counts[columns, student] = 1
    mass = _masses(students, width, groups, priors)
    position, momentum = np.empty((groups, angles + 1)), np.empty((groups, angles + 1))
    energy = rng.standard_exponential()
    for group in range(groups):
        position[group, angles] = np.log(weights[group])
        for h in range(angles):
            split = draw_split(students, group, h // splits, h % splits + 1, width, priors, rng)
            position[group, h] = np.arcsin(np.sqrt(split))
        for h in range(angles + 1):
            momentum[group, h] = rng.standard_normal() * np.sqrt(mass[h])
            energy += momentum[group, h] ** 2 / (2 * mass[h])
    energy -= _density_and_labels(position, tally, students.label, priors, rng)
    shares, accepted = np.empty((groups + 1, units), np.float32), True
    for leap in range(leaps):
        _kick(momentum, step if leap else step / 2, position, counts, shares, priors)
        for group in range(groups):
            for h in range(angles + 1):
                position[group, h] += step * momentum[group, h] / mass[h]
                accepted &= h == angles or 0 < position[group, h] < np.pi / 2
        if not accepted:
            break
    if accepted:
        _kick(momentum, step / 2, position, counts, shares, priors)
        for group in range(groups):
            for h in range(angles + 1):
                energy -= momentum[group, h] ** 2 / (2 * mass[h])
        proposed = np.empty(units, np.int64)
        accepted = energy + _density_and_labels(position, tally, proposed, priors, rng) > 0
        for student in range(units if accepted else 0):
            students.label[student] = proposed[student]
    recount(students, width, priors.table)
    return accepted
