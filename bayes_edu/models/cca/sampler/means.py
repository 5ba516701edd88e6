"""Updates of what a form is expected to answer: the coefficients, and its group's offsets."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import cholesky, dot, draw_gaussian, solve_lower, solve_upper
from bayes_edu.kernels.matrices import add, product, transposed
from bayes_edu.models.cca.sampler.link import accepts
from bayes_edu.models.cca.sampler.recombine import recombine, undo
from bayes_edu.models.cca.sampler.state import Link, LinkPrior, Sums


@kernel
def form_means(
    design: np.ndarray,
    rotated: np.ndarray,
    group: np.ndarray,
    offsets: np.ndarray,
    unit: np.ndarray,
) -> np.ndarray:
    """Return what each form is expected to answer, on the normal scale."""
    means = product(design, rotated)
    for form in range(group.size):
        for j in range(unit.size):
            means[form, j] += unit[j] * offsets[group[form], j]
    return means


@kernel
def group_residuals(
    rotated: np.ndarray, offsets: np.ndarray, unit: np.ndarray, sums: Sums
) -> np.ndarray:
    """Return each group's total of what neither the terms nor its offsets explain."""
    residuals = sums.group_totals.copy()
    add(residuals, -1.0, product(sums.group_terms, rotated))
    for group in range(residuals.shape[0]):
        for j in range(residuals.shape[1]):
            residuals[group, j] -= sums.group_sizes[group] * unit[j] * offsets[group, j]
    return residuals


@kernel
def draw_offsets(
    offsets: np.ndarray,
    unit: np.ndarray,
    sizes: np.ndarray,
    residuals: np.ndarray,
    within: np.ndarray,
    between: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw each group's offsets from their normal, and keep ``residuals`` up to date.

    In a basis that makes the precisions ``within`` and ``between`` diagonal, all are independent.
    """
    factor, whitened, items = between.copy(), within.copy(), unit.size
    cholesky(factor)
    for _ in range(2):
        for i in range(items):
            for j in range(items):
                whitened[i, j] *= unit[j]
            solve_lower(factor, whitened[i])
        whitened = transposed(whitened)
    values, vectors = np.linalg.eigh(whitened)
    basis, scores = vectors.T, np.empty(items)  # a row for each direction
    effects = np.empty((items, items))
    for k in range(items):
        solve_upper(factor, basis[k])
        for j in range(items):
            effects[k, j] = unit[j] * basis[k, j]
    readers = product(effects, within)
    for group in range(sizes.size):
        for j in range(items):
            residuals[group, j] += sizes[group] * unit[j] * offsets[group, j]
            offsets[group, j] = 0.0
        for k in range(items):
            variance = 1 / (1 + sizes[group] * max(values[k], 0.0))
            scores[k] = variance * dot(readers[k], residuals[group])
            scores[k] += np.sqrt(variance) * rng.standard_normal()
        for k in range(items):
            for j in range(items):
                offsets[group, j] += scores[k] * basis[k, j]
                residuals[group, j] -= sizes[group] * scores[k] * effects[k, j]


@kernel
def recombine_offsets(
    offsets: np.ndarray,
    unit: np.ndarray,
    sizes: np.ndarray,
    residuals: np.ndarray,
    within: np.ndarray,
    link: Link,
    priors: LinkPrior,
    rng: np.random.Generator,
) -> None:
    """Move each item's offsets together with their covariance (Yu and Meng's interweaving).

    Where groups barely differ, offsets and covariance would otherwise hold each other in place.
    The new offsets are a regression of the data on the old ones of this and earlier items, and
    the prior accepts or refuses them. The joint precision is left out of date.
    """
    split, present = link.x_included.size, 0
    for size in sizes:
        present += size > 0
    for item in range(offsets.shape[1]):
        count = min(item - split * (item >= split) + 1, present // 2)
        if count == 0:
            return
        first, step = item + 1 - count, unit[item]
        gram, weights = np.zeros((count, count)), np.zeros(count)
        for group in range(sizes.size):
            weight = sizes[group] * within[item, item] * step * step
            pull = step * dot(within[item], residuals[group]) + weight * offsets[group, item]
            for k in range(count):
                value = offsets[group, first + k]
                weights[k] += pull * value
                for other in range(k + 1):
                    gram[k, other] += weight * value * offsets[group, first + other]
        draw_gaussian(gram, weights, rng)
        if not weights[-1] > 0:
            continue
        gain = recombine(link, item, weights, priors) - count * np.log(weights[-1])
        if not accepts(gain, rng):
            undo(link, item, weights, priors)
            continue
        for group in range(sizes.size):
            new = dot(weights, offsets[group, first : item + 1])
            residuals[group, item] -= sizes[group] * step * (new - offsets[group, item])
            offsets[group, item] = new


@kernel
def update_coefficients(
    rotated: np.ndarray,
    offsets: np.ndarray,
    unit: np.ndarray,
    group_design: np.ndarray,
    sums: Sums,
    residuals: np.ndarray,
    within: np.ndarray,
    between: np.ndarray,
    prior_sd: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw each term's coefficients from their normal; return the scatter of the forms' residuals.

    With groups each is drawn twice: with the offsets held, and with the groups' means held, since
    offsets and a term that varies little within groups can stand in for each other.
    """
    (terms, items), groups = rotated.shape, offsets.shape[0]
    precision, cross, held = np.empty((items, items)), np.empty(items), np.empty(items)
    step = np.empty(items)
    for move in range(terms * (2 if groups else 1)):
        term, follow = move % terms, move // terms
        spread, squares = sums.gram[term, term], 0.0
        _term_residuals(cross, term, rotated, offsets, unit, sums)
        held.fill(0.0)
        for group in range(groups * follow):
            mean = group_design[group, term]
            spread += mean * (sums.group_sizes[group] * mean - 2 * sums.group_terms[group, term])
            squares += mean * mean
            for j in range(items):
                cross[j] -= mean * residuals[group, j]
                held[j] += mean * offsets[group, j]
        for i in range(items):
            step[i] = dot(within[i], cross) - rotated[term, i] / prior_sd**2
            for j in range(i + 1):
                precision[i, j] = max(spread, 0.0) * within[i, j] + (i == j) / prior_sd**2
            if follow:
                step[i] += dot(between[i], held) / unit[i]
                for j in range(i + 1):
                    precision[i, j] += squares * between[i, j] / (unit[i] * unit[j])
        draw_gaussian(precision, step, rng)
        for j in range(items):
            rotated[term, j] += step[j]
        for group in range(groups):
            mean = follow * group_design[group, term]
            total = sums.group_terms[group, term] - sums.group_sizes[group] * mean
            for j in range(items):
                offsets[group, j] -= mean * step[j] / unit[j]
                residuals[group, j] -= total * step[j]

    scatter = sums.products.copy()
    for term in range(terms):
        _term_residuals(cross, term, rotated, offsets, unit, sums)
        _explain(scatter, sums.term_products[term], rotated[term], cross)
    for group in range(groups):
        for j in range(items):
            step[j] = unit[j] * offsets[group, j]
        _explain(scatter, sums.group_totals[group], step, residuals[group])
    return scatter


@kernel
def _term_residuals(
    out: np.ndarray,
    term: int,
    rotated: np.ndarray,
    offsets: np.ndarray,
    unit: np.ndarray,
    sums: Sums,
) -> None:
    """Sum the products of one term with the forms' residuals."""
    for j in range(out.size):
        out[j] = sums.term_products[term, j]
    for other in range(rotated.shape[0]):
        for j in range(out.size):
            out[j] -= sums.gram[term, other] * rotated[other, j]
    for group in range(offsets.shape[0]):
        for j in range(out.size):
            out[j] -= sums.group_terms[group, term] * unit[j] * offsets[group, j]


@kernel
def _explain(
    scatter: np.ndarray, answers: np.ndarray, effect: np.ndarray, residuals: np.ndarray
) -> None:
    """Take out one predictor's part, given its products with the answers and the residuals."""
    for i in range(effect.size):
        for j in range(effect.size):
            scatter[i, j] -= answers[i] * effect[j] + effect[i] * residuals[j]
