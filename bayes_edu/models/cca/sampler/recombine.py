"""A change of variables: one item becomes a weighted sum of itself and those just before it."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.cca.sampler.link import row_log_prior
from bayes_edu.models.cca.sampler.state import Link, LinkPrior


@kernel
def recombine(link: Link, item: int, weights: np.ndarray, priors: LinkPrior) -> float:
    """Make the link that of the new items, and return the gain in log prior, with the Jacobian.

    The last weight is the item's own, and is positive; the others are of items in its set. Such a
    change is triangular, so it leaves y_direction as it is.
    """
    split, own = link.x_included.size, weights[-1]
    precision, place = (
        (link.x_precision, item) if item < split else (link.y_precision, item - split)
    )
    size, rows = precision.shape[0], link.rank[0] * (item < split)
    gain = -(size + 1 + priors.ridge + rows) * np.log(own)
    for k in range(rows):
        gain -= row_log_prior(link, k, priors)
        _substitute(link.x_direction[k], place, weights)
        gain += row_log_prior(link, k, priors)
    for i in range(size):
        gain += priors.ridge * precision[i, i] / 2
        _substitute(precision[i], place, weights)
    for i in range(size):
        for j in range(i):
            precision[i, j], precision[j, i] = precision[j, i], precision[i, j]
    for i in range(size):
        _substitute(precision[i], place, weights)
        gain -= priors.ridge * precision[i, i] / 2
    return gain


@kernel
def undo(link: Link, item: int, weights: np.ndarray, priors: LinkPrior) -> None:
    """Reverse ``recombine``."""
    inverse = np.empty(weights.size)
    for k in range(weights.size):
        inverse[k] = (-weights[k] if k < weights.size - 1 else 1.0) / weights[-1]
    recombine(link, item, inverse, priors)


@kernel
def _substitute(row: np.ndarray, place: int, weights: np.ndarray) -> None:
    """Rewrite the coefficients of a linear function of the old items for the new ones."""
    row[place] /= weights[-1]
    for k in range(weights.size - 1):
        row[place - weights.size + 1 + k] -= weights[k] * row[place]
