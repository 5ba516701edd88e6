"""The likelihood with one side's people integrated out.

Given the other side, a person's scores are a small linear regression. Its moments are stored with
people along the last axis, so that one pass of elimination vectorizes over all of them.

Row ``entry(a, b)`` holds the sum of feature a times feature b, and row ``entry(size, a)`` that of
feature a times the residual, where ``size`` terms are in play.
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
    side: Side, other: Side, data: SideData, terms: np.ndarray, intercept: float
) -> float:
    """Fill ``side.moments`` for these terms; return the residuals' sum of squares.

    A residual is a score less everything that does not involve this side.
    """
    size, moments, offsets = terms.size, side.moments, other.work[0]
    pairs, entries, people = entry(size, 0), entry(size, size), offsets.size
    # Rows are no longer than these terms need, so that more of them stay in the cache.
    width = -(-entries // LANES) * LANES
    table = other.table[: (people + 1) * width].reshape(people + 1, width)
    _tabulate(other, terms, table)
    nobody, sums = people, side.sums
    for e in range(width):
        table[nobody, e] = 0.0
    for j in range(people):
        offsets[j] = intercept + other.scale[0] * other.raw[0, j]
    partners, adjusted, squares = data.partners, side.adjusted, 0.0

    def score(n: int, last: int) -> tuple[np.uint64, float]:
        place = np.uint64(min(n, last))
        residual = adjusted[place] - offsets[partners[place]]
        return (np.uint64(partners[place]), residual) if n <= last else (np.uint64(nobody), 0.0)

    for i in range(moments.shape[1]):
        first, last = data.starts[i], data.starts[i + 1] - 1
        # Four scores a pass, since loading and storing the sums costs more than adding.
        for n in range(first, last + 1, 4):
            (j0, r0), (j1, r1) = score(n, last), score(n + 1, last)
            (j2, r2), (j3, r3) = score(n + 2, last), score(n + 3, last)
            squares += r0 * r0 + r1 * r1 + r2 * r2 + r3 * r3
            for e in range(width):
                a, b, c, d = table[j0, e], table[j1, e], table[j2, e], table[j3, e]
                added = r0 * a + r1 * b + r2 * c + r3 * d if e >= pairs else a + b + c + d
                sums[e] = added + sums[e] if n > first else added
        for e in range(entries):
            moments[e, i] = sums[e]
    return squares


@kernel
def _tabulate(side: Side, terms: np.ndarray, table: np.ndarray) -> None:
    """Fill each person's row with their features' products in pairs, then the features."""
    size, people, ones = terms.size, side.raw.shape[1], side.work[1]
    for j in range(people):
        ones[j] = 1.0
    for first in range(0, people, _BLOCK):
        rows = table[first : min(first + _BLOCK, people)]
        for a in range(size + 1):
            left = (side.raw[terms[a]] if a < size and terms[a] else ones)[first:]
            for b in range(min(a + 1, size)):
                right, column = (side.raw[terms[b]] if terms[b] else ones)[first:], entry(a, b)
                for j in range(rows.shape[0]):
                    rows[j, np.uint64(column)] = left[j] * right[j]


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
