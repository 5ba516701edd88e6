"""The likelihood with one side's people integrated out.

Given the other side, a person's scores are a small linear regression. Its moments are stored with
people along the last axis, so that one pass of elimination vectorizes over all of them.

Row ``entry(a, b)`` holds the weighted sum of feature a times feature b, and row ``entry(size, a)``
that of feature a times the residual, where ``size`` terms are in play.
"""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.interaction.sampler.state import Side, SideData

_MIRRORING = -0.7
_BLOCK = 128  # people whose rows are filled together, within the cache
LANES = 8  # rows of features are padded to whole vector registers


@kernel
def entry(row: int, column: int) -> int:
    """Return the place of an element in a packed lower triangle."""
    return row * (row + 1) // 2 + column


@kernel
def gather_moments(
    side: Side, data: SideData, terms: np.ndarray, intercept: float, other_scale: float
) -> float:
    """Fill ``side.moments`` for these terms; return the residuals' weighted sum of squares.

    A residual is a score less everything that does not involve this side.
    """
    size, moments, offsets = terms.size, side.moments, side.by_column[0]
    pairs, entries = entry(size, 0), entry(size, size)
    # Rows are no longer than these terms need, so that more of them stay in the cache.
    width = -(-entries // LANES) * LANES
    table = side.table[: offsets.size * width].reshape(offsets.size, width)
    _tabulate(side, terms, table)
    for j in range(offsets.size):
        offsets[j] = intercept + other_scale * side.features[0, j]
    columns, adjusted, precisions = data.columns, side.adjusted, side.precisions
    sums, squares = side.sums, 0.0

    def score(n: int, last: int) -> tuple[np.uint64, float, float, float]:
        place = np.uint64(min(n, last))
        weight = precisions[place] * (n <= last)
        residual = adjusted[place] - offsets[columns[place]]
        return np.uint64(columns[place]), weight, weight * residual, residual

    for i in range(moments.shape[1]):
        first, last = data.starts[i], data.starts[i + 1] - 1
        # Four scores a pass, since loading and storing the sums costs more than adding.
        for n in range(first, last + 1, 4):
            (j0, w0, s0, r0), (j1, w1, s1, r1) = score(n, last), score(n + 1, last)
            (j2, w2, s2, r2), (j3, w3, s3, r3) = score(n + 2, last), score(n + 3, last)
            squares += s0 * r0 + s1 * r1 + s2 * r2 + s3 * r3
            for e in range(width):
                a, b, c, d = table[j0, e], table[j1, e], table[j2, e], table[j3, e]
                shift, pair = s0 * a + s1 * b + s2 * c + s3 * d, w0 * a + w1 * b + w2 * c + w3 * d
                added = shift if e >= pairs else pair
                sums[e] = added + sums[e] if n > first else added
        for e in range(entries):
            moments[e, i] = sums[e]
    return squares


@kernel
def _tabulate(side: Side, terms: np.ndarray, table: np.ndarray) -> None:
    """Fill each column's row with its features' products in pairs, then the features."""
    size, features, ones = terms.size, side.features, side.by_column[1]
    for j in range(ones.size):
        ones[j] = 1.0
    for first in range(0, ones.size, _BLOCK):
        rows = table[first : min(first + _BLOCK, ones.size)]
        for a in range(size + 1):
            left = (features[terms[a]] if a < size and terms[a] else ones)[first:]
            for b in range(min(a + 1, size)):
                right, place = (features[terms[b]] if terms[b] else ones)[first:], entry(a, b)
                for j in range(rows.shape[0]):
                    rows[j, np.uint64(place)] = left[j] * right[j]


@kernel
def term_evidence(
    precision: np.ndarray, shift: np.ndarray, mean: np.ndarray, scale: float, work: np.ndarray
) -> float:
    """Return the log likelihood ratio of one term at this scale against a scale of zero.

    Person i's likelihood for the term's value v is exp(shift v - precision v^2 / 2), and the prior
    is v ~ N(scale * mean, scale^2).
    """
    total, size, bound = 0.0, precision.size, 0.0
    for i in range(size):
        inflation = 1 + scale * scale * precision[i]
        pull = scale * shift[i] + mean[i]
        total += pull * pull / inflation - mean[i] * mean[i]
        work[i] = inflation
        bound += inflation
    # Multiply in pairs while none can overflow, since a logarithm costs far more than a product.
    while size > 4 and bound < 1e150:
        folded = size // 2
        size -= folded
        upper, bound = work[size:], work[size - 1]
        for i in range(folded):
            work[i] *= upper[i]
            bound += work[i]
    for i in range(size):
        total -= np.log(work[i])
    return total / 2


@kernel
def overrelax(z: np.ndarray, rng: np.random.Generator) -> None:
    """Redraw people's z-scores in their conditionals, to mirror the old ones (Adler 1981).

    That turns the slow random walk between the two sides into steady progress.
    """
    for i in range(z.size):
        z[i] = _MIRRORING * z[i] + np.sqrt(1 - _MIRRORING**2) * rng.standard_normal()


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
