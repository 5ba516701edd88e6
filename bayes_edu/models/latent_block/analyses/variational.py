"""Variational Bayes for the latent block model (Keribin et al. 2015), for many starts at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr, xlogy

from bayes_edu.models.latent_block.sampler.search import Sizes
from bayes_edu.models.latent_block.sampler.state import BlockPriors

_MOST_ITERATIONS = 200
_TOLERANCE = 1e-7
_BATCH_VALUES = 2_000_000


@dataclass(frozen=True)
class Solutions:
    """The end of each start: its free energy, and its likeliest labels."""

    free_energy: np.ndarray
    students: np.ndarray
    items: np.ndarray


def _normalize(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn (start, group, unit) log weights into probabilities; also sum their log totals."""
    top = logs.max(axis=1, keepdims=True)
    weights = np.exp(logs - top)
    total = weights.sum(axis=1, keepdims=True)
    return weights / total, (top + np.log(total)).sum(axis=(1, 2))


def _mode(counts: np.ndarray, prior: Any) -> np.ndarray:
    """Return the mode of a Dirichlet posterior along the last axis."""
    excess = np.maximum(counts + prior - 1, 1e-10)
    return excess / excess.sum(axis=-1, keepdims=True)


def _seeded(signs: Any, groups: int, starts: int, rng: np.random.Generator) -> np.ndarray:
    """Give each row to the most alike of some rows drawn at random, softly.

    Wholly random labels average out, and leave most starts at the fixed point of equal groups.
    """
    units = signs.shape[0]
    seeds = np.concatenate([rng.choice(units, groups, replace=False) for _ in range(starts)])
    likeness = signs[seeds] @ signs.T
    likeness = likeness if isinstance(likeness, np.ndarray) else likeness.toarray()
    return _normalize(likeness.reshape(starts, groups, units).astype(float))[0]


def _climb(
    answers: Any,
    signs: Any,
    sizes: Sizes,
    starts: int,
    priors: BlockPriors,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    units, columns = answers.shape
    students, items = _seeded(signs, sizes[0], starts, rng), _seeded(signs.T, sizes[1], starts, rng)
    beta = priors.concentration
    energy, active = np.full(starts, -np.inf), np.arange(starts)
    for _ in range(_MOST_ITERATIONS):
        rows, across = students[active], items[active]
        # (start, student group, item, answer): the expected counts.
        counts = (rows.reshape(-1, units) @ answers).reshape(active.size, sizes[0], -1, beta.size)
        log_blocks = np.log(_mode(across[:, None] @ counts, beta))
        row_shares = _mode(rows.sum(axis=2), priors.students.concentration)
        item_shares = _mode(across.sum(axis=2), priors.items.concentration)
        evidence = (log_blocks @ counts.swapaxes(2, 3)).sum(axis=1)
        across, _ = _normalize(evidence + np.log(item_shares)[..., None])
        terms = (across.swapaxes(1, 2)[:, None] @ log_blocks).reshape(-1, columns)
        evidence = (terms @ answers.T).reshape(rows.shape)
        rows, reached = _normalize(evidence + np.log(row_shares)[..., None])
        reached += entr(across).sum(axis=(1, 2)) + ((beta - 1) * log_blocks).sum(axis=(1, 2, 3))
        reached += xlogy(across.sum(axis=2) + priors.items.concentration - 1, item_shares).sum(1)
        reached += xlogy(priors.students.concentration - 1, row_shares).sum(axis=1)
        moving = np.abs(reached - energy[active]) > _TOLERANCE * np.abs(reached)
        students[active], items[active], energy[active] = rows, across, reached
        active = active[moving]
        if not active.size:
            break
    return energy, students.argmax(axis=1).astype(np.int8), items.argmax(axis=1).astype(np.int8)


def variational_bayes(
    answers: Any,
    signs: Any,
    sizes: Sizes,
    starts: int,
    priors: BlockPriors,
    rng: np.random.Generator,
) -> Solutions:
    """Alternate mean-field labels and posterior modes from each start, until the energy settles.

    ``answers`` has a 1 in column ``categories * item + answer`` of each student's row, and
    ``signs`` each answer's worth from -1 to 1. Both may be dense or sparse.
    """
    batch = max(1, _BATCH_VALUES // (max(answers.shape) * max(sizes)))
    parts = [
        _climb(answers, signs, sizes, min(batch, starts - done), priors, rng)
        for done in range(0, starts, batch)
    ]
    return Solutions(*(np.concatenate(part) for part in zip(*parts, strict=True)))
