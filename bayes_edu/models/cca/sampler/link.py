"""Updates of the link between the sets, given the scatter matrix of the residuals.

The link is the regression y | x ~ N(Psi B' A x, Psi). Given A, both B and Psi integrate out; given
those two, A does. The rank moves under each integral, since a needless dimension can hide on
either side.
"""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import cholesky, dot, draw_gaussian, solve_lower, solve_upper
from bayes_edu.kernels.matrices import (
    add,
    assign,
    block,
    draw_wishart,
    inverse,
    log_diagonal,
    masked_factor,
    outer,
    product,
    ridged,
    transposed,
    whitened,
)
from bayes_edu.models.cca.sampler.state import Link, LinkPrior

_RANK_TRIES = 3


@kernel
def update_link(
    state: Link,
    scatter: np.ndarray,
    count: int,
    repeats: int,
    priors: LinkPrior,
    rng: np.random.Generator,
) -> None:
    """Update one level's covariance, given the scatter matrix of ``count`` residuals."""
    split, items = state.x_included.size, scatter.shape[0]
    xx, xy = block(scatter, 0, split, 0, split), block(scatter, 0, split, split, items)
    yy = ridged(block(scatter, split, items, split, items), priors.ridge)
    degrees = count + priors.ridge + 1
    # x's own precision has a Wishart posterior, whatever the link.
    total = ridged(xx.copy(), priors.ridge)
    assign(state.x_precision, draw_wishart(total, total, state.x_included, degrees + split, rng))
    for _ in range(repeats):
        _update_y_side(state, xx, xy, yy, degrees + items - split, priors, rng)
        _update_x_side(state, xx, xy, priors, rng)


@kernel
def x_link(state: Link, rank: int) -> np.ndarray:
    """Return A: the first rows of x_direction, scaled, and zero for excluded items."""
    link = np.empty((rank, state.x_included.size))
    for k in range(rank):
        for j in range(link.shape[1]):
            link[k, j] = state.link_scale[k] * state.x_direction[k, j] * state.x_included[j]
    return link


@kernel
def y_link(state: Link, priors: LinkPrior) -> tuple[np.ndarray, np.ndarray]:
    """Return every row of B, each N(0, Psi^-1 / y_size) on the included items, and B Psi B'."""
    factor = masked_factor(inverse(state.y_precision), state.y_included)
    link = np.empty(state.y_direction.shape)
    for k in range(link.shape[0]):
        for j in range(link.shape[1]):
            link[k, j] = state.y_direction[k, j] * state.y_included[j] / np.sqrt(priors.y_size)
    gram = outer(link, link)
    for k in range(link.shape[0]):
        solve_upper(factor, link[k])
    return link, gram


@kernel
def accepts(log_ratio: float, rng: np.random.Generator) -> bool:
    """Make a Metropolis decision. NaN is a rejection."""
    return log_ratio + rng.standard_exponential() > 0


@kernel
def _propose_rank(rank: int, log_rank: np.ndarray, rng: np.random.Generator) -> tuple[int, float]:
    """Return a neighbouring rank and its log prior ratio, or the same rank at a boundary."""
    proposed = rank + (1 if rng.random() < 0.5 else -1)
    if 0 <= proposed < log_rank.size and log_rank[proposed] > -np.inf:
        return proposed, log_rank[proposed] - log_rank[rank]
    return rank, 0.0


@kernel
def _unexplained(
    xx: np.ndarray, xy: np.ndarray, yy: np.ndarray, included: np.ndarray
) -> np.ndarray:
    """Return the scatter of x about its regression on the included y items."""
    explained, rest = whitened(xy, masked_factor(yy, included), included), xx.copy()
    add(rest, -1.0, outer(explained, explained))
    return rest


@kernel
def _half_log_determinant(link: np.ndarray, scatter: np.ndarray, y_size: float) -> float:
    """Return log |I + A scatter A' / y_size| / 2."""
    gram = ridged(outer(product(link, scatter), link), y_size)
    cholesky(gram)
    return log_diagonal(gram) - link.shape[0] * np.log(y_size) / 2


@kernel
def _evidence_given_x(
    state: Link, rank: int, xx: np.ndarray, rest: np.ndarray, degrees: float, y_size: float
) -> float:
    """Return log p(y | x, A) less its value without a link, with B and Psi integrated out."""
    link, included = x_link(state, rank), 0
    for flag in state.y_included:
        included += flag
    degrees += included - state.y_included.size
    whole = _half_log_determinant(link, xx, y_size)
    return (degrees - included) * whole - degrees * _half_log_determinant(link, rest, y_size)


@kernel
def _redraw_spare_rows(state: Link, priors: LinkPrior, rng: np.random.Generator) -> None:
    """Draw the unused rows from the prior, and put a random used row last, next in line to go."""
    rank, direction, scale = state.rank[0], state.x_direction, state.link_scale
    for k in range(rank, scale.size):
        scale[k] = np.exp(priors.scale_mu + priors.scale_sigma * rng.standard_normal())
        for j in range(direction.shape[1]):
            direction[k, j] = rng.standard_normal()
        solve_upper(priors.x_metric_factor, direction[k])
    if rank > 1:
        k, last = int(rng.random() * rank), rank - 1
        scale[k], scale[last] = scale[last], scale[k]
        for j in range(direction.shape[1]):
            direction[k, j], direction[last, j] = direction[last, j], direction[k, j]


@kernel
def row_log_prior(state: Link, k: int, priors: LinkPrior) -> float:
    """Return the log prior of one row of x_direction and of the log of its scale."""
    total = ((np.log(state.link_scale[k]) - priors.scale_mu) / priors.scale_sigma) ** 2
    for j in range(state.x_included.size):
        total += state.x_direction[k, j] * dot(priors.x_metric[j], state.x_direction[k])
    return -total / 2


@kernel
def _update_y_side(
    state: Link,
    xx: np.ndarray,
    xy: np.ndarray,
    yy: np.ndarray,
    degrees: float,
    priors: LinkPrior,
    rng: np.random.Generator,
) -> None:
    """Move the rank, the basis of A and y_included with B and Psi integrated out; draw those two.

    ``yy`` includes the prior's ridge, and ``degrees`` the prior's degrees of freedom.
    """
    size, direction, scale = priors.y_size, state.x_direction, state.link_scale
    rest = _unexplained(xx, xy, yy, state.y_included)
    current = _evidence_given_x(state, state.rank[0], xx, rest, degrees, size)
    for _ in range(_RANK_TRIES):
        _redraw_spare_rows(state, priors, rng)
        rank, log_ratio = _propose_rank(state.rank[0], priors.log_rank, rng)
        if rank != state.rank[0]:
            proposed = _evidence_given_x(state, rank, xx, rest, degrees, size)
            if accepts(proposed - current + log_ratio, rng):
                state.rank[0], current = rank, proposed
    rank, items = state.rank[0], direction.shape[1]

    # The data fix the span of A. Stretching and shearing its rows explores the rest.
    for move in range(2 * rank):
        k, other = move // 2, int(rng.random() * rank)
        old_row, old_scale, log_ratio = direction[k].copy(), scale[k], 0.0
        log_ratio -= row_log_prior(state, k, priors)
        if move % 2:
            scale[k] *= np.exp(priors.scale_sigma * rng.standard_normal())
        else:
            stretch = np.exp(rng.standard_normal() / np.sqrt(items))
            shear = (other != k) * np.sqrt(stretch / items) * rng.standard_normal()
            for j in range(items):
                direction[k, j] = stretch * direction[k, j] + shear * direction[other, j]
            log_ratio += items * np.log(stretch)
        proposed = _evidence_given_x(state, rank, xx, rest, degrees, size)
        if accepts(proposed - current + log_ratio + row_log_prior(state, k, priors), rng):
            current = proposed
        else:
            scale[k] = old_scale
            for j in range(items):
                direction[k, j] = old_row[j]

    for j in range(state.y_included.size * priors.sparse):
        state.y_included[j] ^= 1
        rest = _unexplained(xx, xy, yy, state.y_included)
        proposed = _evidence_given_x(state, rank, xx, rest, degrees, size)
        if _keeps_flip(state.y_included, j, proposed - current, priors.log_inclusion_odds, rng):
            current = proposed
    _draw_y_side(state, xx, xy, yy, degrees, size, rng)


@kernel
def _keeps_flip(
    included: np.ndarray, item: int, gain: float, log_odds: float, rng: np.random.Generator
) -> bool:
    """Keep a flipped indicator with its conditional probability, or else flip it back."""
    gain += log_odds if included[item] else -log_odds
    keep = rng.random() < 1 / (1 + np.exp(-gain))
    included[item] ^= not keep
    return keep


@kernel
def _draw_y_side(
    state: Link,
    xx: np.ndarray,
    xy: np.ndarray,
    yy: np.ndarray,
    degrees: float,
    y_size: float,
    rng: np.random.Generator,
) -> None:
    """Draw Psi, then B, from the normal-Wishart posterior of the regression of y on A x."""
    rank, included = state.rank[0], state.y_included
    link = x_link(state, rank)
    gram = ridged(outer(product(link, xx), link), y_size)
    cholesky(gram)
    cross = product(link, xy)
    explained, reduced = transposed(cross), yy.copy()
    for j in range(included.size):
        solve_lower(gram, explained[j])
    add(reduced, -1.0, outer(explained, explained))
    assign(state.y_precision, draw_wishart(yy, reduced, included, degrees, rng))
    factor = masked_factor(inverse(state.y_precision), included)
    shifts = transposed(whitened(cross, factor, included))
    for j in range(included.size):
        solve_lower(gram, shifts[j])
        for k in range(state.link_scale.size):
            state.y_direction[k, j] = rng.standard_normal()
        if included[j]:
            for k in range(rank):
                shifts[j, k] += state.y_direction[k, j]
            solve_upper(gram, shifts[j])
            for k in range(rank):
                state.y_direction[k, j] = np.sqrt(y_size) * shifts[j, k]


@kernel
def _decouple(
    gram: np.ndarray, shifts: np.ndarray, scale: np.ndarray, rank: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rotate the rows of x_direction into independent regressions.

    Returns the weight of the scatter in each, their shifts, and the rotation back.
    """
    scaled, rotation = np.empty((rank, rank)), np.ones((rank, rank))
    weights, rows = np.empty(rank), np.empty((rank, shifts.shape[1]))
    for k in range(rank):
        for j in range(rank):
            scaled[k, j] = scale[k] * gram[k, j] * scale[j]
        for j in range(shifts.shape[1]):
            rows[k, j] = scale[k] * shifts[k, j]
        weights[k] = scaled[k, k]
    if rank > 1:
        weights, vectors = np.linalg.eigh(scaled)
        rotation = transposed(vectors.T)
    return weights, product(transposed(rotation), rows), rotation


@kernel
def _regression(
    weight: float, shift: np.ndarray, xx: np.ndarray, included: np.ndarray, metric: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior precision and shift of one rotated row of x_direction."""
    precision, masked = metric.copy(), shift.copy()
    for i in range(included.size):
        masked[i] *= included[i]
        for j in range(i + 1):
            precision[i, j] += weight * xx[i, j] * included[i] * included[j]
    return precision, masked


@kernel
def _evidence_given_y(
    weights: np.ndarray,
    shifts: np.ndarray,
    xx: np.ndarray,
    included: np.ndarray,
    priors: LinkPrior,
) -> float:
    """Return log p(y | x, B, Psi) less its value without a link, with A integrated out."""
    total = weights.size * log_diagonal(priors.x_metric_factor)
    for k in range(weights.size):
        factor, shift = _regression(weights[k], shifts[k], xx, included, priors.x_metric)
        cholesky(factor)
        solve_lower(factor, shift)
        total += dot(shift, shift) / 2 - log_diagonal(factor)
    return total


@kernel
def _update_x_side(
    state: Link, xx: np.ndarray, xy: np.ndarray, priors: LinkPrior, rng: np.random.Generator
) -> None:
    """Move the rank and x_included with A integrated out, then draw A from its normal."""
    link, gram = y_link(state, priors)
    cross, included = outer(link, xy), state.x_included
    weights, shifts, rotation = _decouple(gram, cross, state.link_scale, state.rank[0])
    current = _evidence_given_y(weights, shifts, xx, included, priors)
    rank, log_ratio = _propose_rank(state.rank[0], priors.log_rank, rng)
    if rank != state.rank[0]:
        other = _decouple(gram, cross, state.link_scale, rank)
        proposed = _evidence_given_y(other[0], other[1], xx, included, priors)
        if accepts(proposed - current + log_ratio, rng):
            state.rank[0], current = rank, proposed
            weights, shifts, rotation = other
    for j in range(included.size * priors.sparse):
        included[j] ^= 1
        proposed = _evidence_given_y(weights, shifts, xx, included, priors)
        if _keeps_flip(included, j, proposed - current, priors.log_inclusion_odds, rng):
            current = proposed
    for k in range(state.link_scale.size):
        used = k < weights.size
        weight, shift = (weights[k], shifts[k]) if used else (0.0, np.zeros(included.size))
        precision, row = _regression(weight, shift, xx, included, priors.x_metric)
        draw_gaussian(precision, row, rng)
        for j in range(included.size):
            state.x_direction[k, j] = row[j]
    assign(state.x_direction, product(rotation, state.x_direction[: weights.size]))
    _assemble(state, link, gram)


@kernel
def _assemble(state: Link, link: np.ndarray, gram: np.ndarray) -> None:
    """Store A and B, and the joint precision that they imply."""
    rank, split = state.rank[0], state.x_included.size
    x_rows = x_link(state, rank)
    state.x_link.fill(0.0)
    state.y_link.fill(0.0)
    assign(state.x_link, x_rows)
    assign(state.y_link, link[:rank])
    columns = transposed(x_rows)
    cross = product(columns, link[:rank])
    within = outer(product(columns, block(gram, 0, rank, 0, rank)), columns)
    add(within, 1.0, state.x_precision)
    assign(state.precision, within)
    for j in range(state.y_included.size):
        for i in range(split):
            state.precision[i, split + j] = state.precision[split + j, i] = -cross[i, j]
        for i in range(state.y_included.size):
            state.precision[split + i, split + j] = state.y_precision[i, j]


@kernel
def refresh_precision(state: Link, priors: LinkPrior) -> None:
    """Compute the joint precision from the free variables."""
    link, gram = y_link(state, priors)
    _assemble(state, link, gram)
