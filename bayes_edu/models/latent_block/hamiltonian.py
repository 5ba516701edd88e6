"""A Hamiltonian move on the student groups' parameters, with the students' labels summed out.

Where groups overlap, labels and parameters hold each other in place, and updating one student
at a time takes a hundred sweeps to shift a boundary. A position has one row for each group: the
angles asin(sqrt(p)) of its block probabilities, whose information does not depend on p, and then
the log of its unnormalized weight.
"""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.latent_block.state import BlockPriors, Side, SidePrior, pick, recount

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
def draw_probability(
    students: Side, group: int, h: int, width: int, priors: BlockPriors, rng: np.random.Generator
) -> float:
    """Draw one block's probability from Beta(prior + right, prior + wrong)."""
    right, wrong = priors.right, priors.wrong
    if group < students.occupied[0] and h < width:
        wrong += students.block[group, 2 * h]
        right += students.block[group, 2 * h + 1]
    return min(max(rng.beta(right, wrong), _TINY), 1 - _TINY)


@kernel
def _log_terms(position: np.ndarray) -> np.ndarray:
    """Return each group's log chances of a wrong and a right answer, then its log proportion."""
    groups, width = position.shape[0], position.shape[1] - 1
    terms, total = np.empty((groups, 2 * width + 1)), 0.0
    for group in range(groups):
        total += np.exp(position[group, width])
    for group in range(groups):
        for h in range(width):
            terms[group, 2 * h] = 2 * np.log(np.cos(position[group, h]))
            terms[group, 2 * h + 1] = 2 * np.log(np.sin(position[group, h]))
        terms[group, 2 * width] = position[group, width] - np.log(total)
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
    groups, width = position.shape[0], position.shape[1] - 1
    terms, chances, total = _log_terms(position), np.empty(groups), 0.0
    for group in range(groups):
        weight = position[group, width]
        total += priors.students.concentration * weight - np.exp(weight)
        for h in range(width):
            total += (priors.wrong - 0.5) * terms[group, 2 * h]
            total += (priors.right - 0.5) * terms[group, 2 * h + 1]
    for student in range(label.size):
        top = -np.inf
        for group in range(groups):
            value = terms[group, 2 * width]
            for column in range(2 * width):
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
    width, students = position.shape[1] - 1, counts.shape[1]
    terms, expected = _log_terms(position), np.empty(counts.shape[0])
    _responsibilities(terms, counts, shares)
    for group in range(position.shape[0]):
        for column in range(counts.shape[0]):
            total = np.float32(0)
            for student in range(students):
                total += shares[group, student] * counts[column, student]
            expected[column] = total
        for h in range(width):
            slope = np.tan(position[group, h])
            wrong, right = expected[2 * h] + priors.wrong, expected[2 * h + 1] + priors.right
            momentum[group, h] += step * ((2 * right - 1) / slope - (2 * wrong - 1) * slope)
        surplus = expected[2 * width] - students * np.exp(terms[group, 2 * width])
        surplus += priors.students.concentration - np.exp(position[group, width])
        momentum[group, width] += step * surplus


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
    counts = np.empty((2 * width + 1, units), np.float32)
    for student in range(units):
        for column in range(2 * width):
            counts[column, student] = tally[student, column]
        counts[2 * width, student] = 1
    # The mass is that of equal groups: it may not depend on the labels that are summed out.
    mass = np.empty(width + 1)
    mass[width] = units / groups + priors.students.concentration
    for h in range(width):
        answers = 0.0
        for group in range(students.occupied[0]):
            answers += students.block[group, 2 * h] + students.block[group, 2 * h + 1]
        mass[h] = 4 * (answers / groups + priors.right + priors.wrong)
    position, momentum = np.empty((groups, width + 1)), np.empty((groups, width + 1))
    energy = rng.standard_exponential()
    for group in range(groups):
        position[group, width] = np.log(weights[group])
        for h in range(width):
            probability = draw_probability(students, group, h, width, priors, rng)
            position[group, h] = np.arcsin(np.sqrt(probability))
        for h in range(width + 1):
            momentum[group, h] = rng.standard_normal() * np.sqrt(mass[h])
            energy += momentum[group, h] ** 2 / (2 * mass[h])
    energy -= _density_and_labels(position, tally, students.label, priors, rng)
    shares, accepted = np.empty((groups + 1, units), np.float32), True
    for leap in range(leaps):
        _kick(momentum, step if leap else step / 2, position, counts, shares, priors)
        for group in range(groups):
            for h in range(width + 1):
                position[group, h] += step * momentum[group, h] / mass[h]
                accepted &= h == width or 0 < position[group, h] < np.pi / 2
        if not accepted:
            break
    if accepted:
        _kick(momentum, step / 2, position, counts, shares, priors)
        for group in range(groups):
            for h in range(width + 1):
                energy -= momentum[group, h] ** 2 / (2 * mass[h])
        proposed = np.empty(units, np.int64)
        accepted = energy + _density_and_labels(position, tally, proposed, priors, rng) > 0
        for student in range(units if accepted else 0):
            students.label[student] = proposed[student]
    recount(students, width, priors.table)
    return accepted
