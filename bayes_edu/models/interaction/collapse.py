"""The likelihood with one side's people integrated out.

Given the other side, a person's scores are a small linear regression. Its moments are stored with
people along the last axis, so that one pass of elimination vectorizes over all of them.

Row ``entry(a, b)`` holds the sum of feature a times feature b, and row ``entry(size, a)`` that of
feature a times the residual, where ``size`` terms are in play.
"""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.interaction.state import Side, SideData

LANES = 8  # rows of features are padded to whole vector registers


@kernel
def entry(row: int, column: int) -> int:
    """Return the place of an element in a packed lower triangle."""
    return row * (row + 1) // 2 + column


@kernel
def gather_moments(
    side: Side, other: Side, data: SideData, terms: np.ndarray, intercept: float
) -> float:
    """Fill ``side.moments`` for these terms; return the residuals' sum of squares.

    A residual is a score less everything that does not involve this side.
    """
    size, moments, offsets = terms.size, side.moments, other.work[0]
    pairs = entry(size, 0)
    wide, narrow = -(-pairs // LANES) * LANES, -(-size // LANES) * LANES
    # Rows are no longer than these terms need, so that more of them stay in the cache.
    features = other.features[: offsets.size * narrow].reshape(offsets.size, narrow)
    products = other.products[: offsets.size * wide].reshape(offsets.size, wide)
    for j in range(offsets.size):
        offsets[j] = intercept + other.scale[0] * other.raw[0, j]
        for a in range(size):
            features[j, a] = value = other.raw[terms[a], j] if terms[a] else 1.0
            for b in range(a + 1):
                products[j, entry(a, b)] = value * features[j, b]
    gram, cross = np.empty(wide), np.empty(narrow)
    partners, adjusted, squares = data.partners, side.adjusted, 0.0
    for i in range(moments.shape[1]):
        for e in range(wide):
            gram[e] = 0
        for e in range(narrow):
            cross[e] = 0
        first, last = data.starts[i], data.starts[i + 1]
        # Four scores a pass, since loading and storing the sums costs more than adding.
        for n in range(first, last - 3, 4):
            j0, j1, j2, j3 = partners[n], partners[n + 1], partners[n + 2], partners[n + 3]
            r0, r1 = adjusted[n] - offsets[j0], adjusted[n + 1] - offsets[j1]
            r2, r3 = adjusted[n + 2] - offsets[j2], adjusted[n + 3] - offsets[j3]
            squares += r0 * r0 + r1 * r1 + r2 * r2 + r3 * r3
            for e in range(wide):
                gram[e] += products[j0, e] + products[j1, e] + products[j2, e] + products[j3, e]
            for e in range(narrow):
                half = r0 * features[j0, e] + r1 * features[j1, e]
                cross[e] += half + r2 * features[j2, e] + r3 * features[j3, e]
        for n in range(last - (last - first) % 4, last):
            j = partners[n]
            residual = adjusted[n] - offsets[j]
            squares += residual * residual
            for e in range(wide):
                gram[e] += products[j, e]
            for e in range(narrow):
                cross[e] += residual * features[j, e]
        for e in range(pairs):
            moments[e, i] = gram[e]
        for e in range(size):
            moments[pairs + e, i] = cross[e]
    return squares


@kernel
def term_evidence(
    precision: np.ndarray, shift: np.ndarray, mean: np.ndarray, scale: float, work: np.ndarray
) -> float:
    """Return the log likelihood ratio of one term at this scale against a scale of zero.

    Person i's likelihood for the term's value v is exp(shift v - precision v^2 / 2), and the prior
    is v ~ N(scale * mean, scale^2).
    """
    total, size = 0.0, precision.size
    for i in range(size):
        inflation = 1 + scale * scale * precision[i]
        pull = scale * shift[i] + mean[i]
        total += pull * pull / inflation - mean[i] * mean[i]
        work[i] = inflation
    # Multiply up to sixteen at a time, since a logarithm costs far more than a product.
    for _ in range(4):
        folded = size // 2
        size -= folded
        upper = work[size:]
        for i in range(folded):
            work[i] *= upper[i]
    for i in range(size):
        total -= np.log(work[i])
    return total / 2


@kernel
def integrate(
    side: Side, terms: np.ndarray, scales: np.ndarray, noise_sd: float, reduced: np.ndarray
) -> float:
    """Integrate out the terms from last to first; return the sum of their evidence.

    Afterwards ``reduced`` gives each term's likelihood with the later ones integrated out.
    """
    size, people = terms.size, reduced.shape[1]
    weight = 1 / noise_sd**2
    for e in range(entry(size, size)):
        for i in range(people):
            reduced[e, i] = side.moments[e, i] * weight
    total, gain, centre = 0.0, side.work[-1], side.work[-2]
    for t in range(size - 1, -1, -1):
        precision, shift = reduced[entry(t, t)], reduced[entry(size, t)]
        mean, scale = side.means[terms[t]], scales[t]
        total += term_evidence(precision, shift, mean, scale, gain)
        for i in range(people):
            share = scale / (1 + scale * scale * precision[i])
            gain[i] = share * scale
            centre[i] = share * (scale * shift[i] + mean[i])
        for a in range(t):
            link, target = reduced[entry(t, a)], reduced[entry(size, a)]
            for i in range(people):
                target[i] -= link[i] * centre[i]
            for b in range(a + 1):
                second, target = reduced[entry(t, b)], reduced[entry(a, b)]
                for i in range(people):
                    target[i] -= gain[i] * link[i] * second[i]
    return total
