"""Undo label switching (Stephens 2000), then number the groups for display.

The prior treats all names alike, so a draw with its groups renamed is as much a draw of the
graph as before. No student's label is read, so thinning those changes nothing here.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from bayes_edu.inference.draws import pooled
from bayes_edu.inference.sampler import Run

_MOST_ROUNDS = 10


def group_sizes(labels: np.ndarray, groups: int) -> np.ndarray:
    """Count each group's members along the last axis."""
    return np.stack([(labels == group).sum(axis=-1) for group in range(groups)], axis=-1)


def _cheapest(costs: np.ndarray) -> np.ndarray:
    """Return each draw's new name for each group, from costs of (draw, group, name)."""
    names = costs.argmin(axis=2)
    clashes = (np.sort(names, axis=1) != np.arange(names.shape[1])).any(axis=1)
    for draw in np.flatnonzero(clashes):
        names[draw] = linear_sum_assignment(costs[draw])[1]
    return names


def _settle(
    costs: Callable[[np.ndarray, np.ndarray], np.ndarray], draws: int, groups: int, pivot: int
) -> np.ndarray:
    """Match all draws to the pivot, then to their own average until none changes."""
    names, reference = np.tile(np.arange(groups), (draws, 1)), np.array([pivot])
    for _ in range(_MOST_ROUNDS):
        previous, names = names, _cheapest(costs(names, reference))
        if reference.size == draws and np.array_equal(previous, names):
            break
        reference = np.arange(draws)
    return names


def _item_names(labels: np.ndarray, groups: int, pivot: int) -> np.ndarray:
    """Minimize the divergence of each draw's item labels from the membership probabilities."""
    draws, items = labels.shape
    rows = (np.arange(draws)[:, None] * groups + labels).ravel()
    members = sparse.csr_array(
        (np.ones(rows.size), (rows, np.tile(np.arange(items), draws))), (draws * groups, items)
    )

    def costs(names: np.ndarray, reference: np.ndarray) -> np.ndarray:
        renamed = np.take_along_axis(names[reference], labels[reference], axis=1)
        membership = group_sizes(renamed.T, groups) / reference.size
        return (members @ -np.log(membership + 1e-3)).reshape(draws, groups, groups)

    return _settle(costs, draws, groups, pivot)


def _student_names(
    blocks: np.ndarray, proportion: np.ndarray, item_counts: np.ndarray, pivot: int
) -> np.ndarray:
    """Minimize the divergence of each group's weighted answer distribution from the average."""
    expected = proportion[:, :, None] * item_counts[:, None, :]
    terms = np.concatenate([expected * blocks, expected * (1 - blocks), proportion[..., None]], 2)
    width = blocks.shape[2]

    def costs(names: np.ndarray, reference: np.ndarray) -> np.ndarray:
        mean = _renamed(terms[reference], names[reference]).mean(axis=0) + 1e-9
        answers = np.tile(mean[:, :width] + mean[:, width:-1], 2)
        return -terms @ np.log(np.column_stack([mean[:, :-1] / answers, mean[:, -1]])).T

    return _settle(costs, len(blocks), blocks.shape[1], pivot)


def _renamed(values: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Move each draw's groups, along the second axis, to their new names."""
    return values[np.arange(len(values))[:, None], names.argsort(axis=1)]


def relabelled(run: Run) -> Run:
    """Align all draws, with students' groups from weakest and items' groups from easiest."""
    draws, pivot = run.draws, int(pooled(run.draws["log_joint"]).argmax())
    blocks, labels = pooled(draws["block_probability"]), pooled(draws["item_group"])
    proportion, width = pooled(draws["student_proportion"]), blocks.shape[2]

    columns = _item_names(labels, width, pivot)
    rates = _renamed(np.einsum("dk,dkl->dl", proportion, blocks), columns).mean(axis=0)
    columns = (-rates).argsort().argsort()[columns]
    labels = np.take_along_axis(columns, labels, axis=1).astype(labels.dtype)
    blocks = _renamed(blocks.swapaxes(1, 2), columns).swapaxes(1, 2)

    counts = group_sizes(labels, width)
    rows = _student_names(blocks, proportion, counts, pivot)
    scores = _renamed(np.einsum("dkl,dl->dk", blocks, counts), rows).mean(axis=0)
    rows = scores.argsort().argsort()[rows]

    aligned = {
        "student_proportion": _renamed(proportion, rows),
        "item_proportion": _renamed(pooled(draws["item_proportion"]), columns),
        "block_probability": _renamed(blocks, rows),
        "item_group": labels,
    }
    draws = draws.assign(
        {name: draws[name].copy(data=x.reshape(draws[name].shape)) for name, x in aligned.items()}
    )
    kept = run.joint["draw"].to_numpy()
    names = rows.reshape(draws["student_proportion"].shape)[:, kept].astype(labels.dtype)
    students = run.joint["student_group"].copy()
    values = students.to_numpy()
    for place in np.ndindex(values.shape[:2]):
        values[place] = names[place][values[place]]
    return replace(run, draws=draws, joint=draws.sel(draw=kept).assign(student_group=students))
