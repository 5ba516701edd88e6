"""Undo label switching (Stephens 2000), then number the groups for display.

The prior treats all names alike, so a draw with its groups renamed is as much a draw of the
graph as before. No student's label is read, so thinning those changes nothing here.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from bayes_edu.inference.draws import pooled
from bayes_edu.inference.sampler import Run
from bayes_edu.models.latent_block.data.design import Design
from bayes_edu.models.latent_block.quantities import block_chances, group_levels, group_sizes

_MOST_ROUNDS = 10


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
    expected = (proportion[:, :, None] * item_counts[:, None, :])[..., None] * blocks
    terms = np.concatenate([expected.reshape(*proportion.shape, -1), proportion[..., None]], 2)

    def costs(names: np.ndarray, reference: np.ndarray) -> np.ndarray:
        mean = _renamed(terms[reference], names[reference]).mean(axis=0) + 1e-9
        answers = mean[:, :-1].reshape(blocks.shape[1:])
        chances = (answers / answers.sum(axis=2, keepdims=True)).reshape(len(mean), -1)
        return -terms @ np.log(np.column_stack([chances, mean[:, -1]])).T

    return _settle(costs, len(blocks), blocks.shape[1], pivot)


def _renamed(values: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Move each draw's groups, along the second axis, to their new names."""
    return values[np.arange(len(values))[:, None], names.argsort(axis=1)]


def _in_order(names: np.ndarray, levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Number the names by their groups' mean levels, in which an empty group has next to no say."""
    levels, weights = _renamed(levels, names), _renamed(weights + 1e-9, names)
    return np.average(levels, axis=0, weights=weights).argsort().argsort()[names]


def relabelled(run: Run, design: Design) -> Run:
    """Align all draws, with students' groups from weakest and items' groups from easiest."""
    draws, pivot = run.draws, int(pooled(run.draws["log_joint"]).argmax())
    labels, proportion = pooled(draws["item_group"]), pooled(draws["student_proportion"])
    scores, rates = map(pooled, group_levels(draws, design).values())
    counts = group_sizes(labels, rates.shape[1])

    columns = _in_order(_item_names(labels, rates.shape[1], pivot), -rates, counts > 0)
    labels = np.take_along_axis(columns, labels, axis=1).astype(labels.dtype)
    blocks = _renamed(pooled(draws[design.block_variable]).swapaxes(1, 2), columns).swapaxes(1, 2)
    chances = block_chances(blocks, design)
    rows = _student_names(chances, proportion, _renamed(counts, columns), pivot)
    rows = _in_order(rows, scores, proportion)

    aligned = {
        "student_proportion": _renamed(proportion, rows),
        "item_proportion": _renamed(pooled(draws["item_proportion"]), columns),
        design.block_variable: _renamed(blocks, rows),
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


def named_like(labels: np.ndarray, membership: np.ndarray) -> np.ndarray:
    """Give a partition's groups the names of the aligned groups that they overlap most."""
    overlap = np.eye(labels.max() + 1)[labels].T @ membership
    return linear_sum_assignment(overlap, maximize=True)[1][labels]


def with_plain_constants(posterior: xr.Dataset) -> xr.Dataset:
    """Turn each variable that never varies, or only by rounding, into exactly constant floats.

    ArviZ can plot it in no other form. Clear groups leave the labels themselves constant.
    """
    constants = {}
    for name, variable in posterior.data_vars.items():
        if np.ptp(values := pooled(variable), axis=0).max() < 1e-12:
            first = values[0].astype(np.result_type(values, np.float32))
            constants[name] = variable.copy(data=np.broadcast_to(first, variable.shape))
    return posterior.assign(constants)
