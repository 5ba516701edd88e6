"""The results, as functions of the sampler's draws."""

from typing import Any

import numpy as np
import xarray as xr

from bayes_edu.models.latent_block.data.design import Design
from bayes_edu.models.latent_block.sampler.binding import OCCUPIED


def group_sizes(labels: np.ndarray, groups: int) -> np.ndarray:
    """Count each group's members along the last axis."""
    return np.stack([(labels == group).sum(axis=-1) for group in range(groups)], axis=-1)


def block_chances(blocks: Any, design: Design) -> np.ndarray:
    """Return values of the blocks' parameters with a last axis that holds every category."""
    blocks = np.asarray(blocks)
    return np.stack([1 - blocks, blocks], axis=-1) if design.categories == 2 else blocks


def _marks(draws: xr.Dataset, design: Design) -> tuple[np.ndarray, np.ndarray]:
    """Return each item group's number of items, and their full marks together."""
    labels, groups = draws["item_group"].to_numpy(), draws.sizes["item_cluster"]
    sizes = {
        marks: group_sizes(labels[..., design.full_marks == marks], groups)
        for marks in np.unique(design.full_marks)
    }
    return np.sum(list(sizes.values()), 0), np.sum([x * n for x, n in sizes.items()], 0)


def block_scores(draws: xr.Dataset, design: Design) -> np.ndarray:
    """Return each block's expected share of its marks: at one mark each, its chance of them."""
    if design.categories == 2:
        return draws["block_probability"].to_numpy()
    items, marks = _marks(draws, design)
    each = np.where(items, marks / np.maximum(items, 1), design.points.max())
    return draws["category_probability"].to_numpy() @ design.points / each[..., None, :]


def _levels(draws: xr.Dataset, design: Design) -> tuple[np.ndarray, ...]:
    """Return the student groups' shares and scores, and the item groups' shares and rates."""
    students = draws["student_proportion"].to_numpy()
    if "student_groups" in draws:
        in_use = np.arange(students.shape[-1]) < draws["student_groups"].to_numpy()[..., None]
        students = students * in_use / (students * in_use).sum(axis=-1, keepdims=True)
    items, blocks = _marks(draws, design)[1] / design.full_marks.sum(), block_scores(draws, design)
    return students, np.matvec(blocks, items), items, np.vecmat(students, blocks)


def group_levels(draws: xr.Dataset, design: Design) -> xr.Dataset:
    """Return each student group's expected share of the test's marks, and each item group's."""
    _, scores, _, rates = _levels(draws, design)
    return xr.Dataset(
        {
            "student_group_score": (draws["student_proportion"].dims, scores),
            "item_group_rate": (draws["item_proportion"].dims, rates),
        }
    )


def label_free(draws: xr.Dataset, design: Design) -> xr.Dataset:
    """Return the quantities that do not depend on how the groups are named."""
    students, scores, items, rates = _levels(draws, design)
    mean = np.vecdot(students, scores)
    scalars = {
        "mean_score": mean,
        # Rounding keeps the spread of a single group at exactly zero.
        "between_group_sd": np.sqrt(np.vecdot(students, (scores - mean[..., None]) ** 2)).round(12),
        "item_rate_sd": np.sqrt(np.vecdot(items, (rates - mean[..., None]) ** 2)).round(12),
        "largest_student_proportion": students.max(axis=-1),
    }
    reported = xr.Dataset({name: (("chain", "draw"), x) for name, x in scalars.items()})
    reported = reported.assign(draws[["log_joint", "cell_probability"]])
    if "student_groups" in draws or "item_groups" in draws:
        # This log joint holds the prior on the sizes, so it is not that of a fit at fixed sizes.
        return reported.assign(draws[OCCUPIED]).rename(log_joint="open_log_joint")
    return reported
