"""The results, as functions of the sampler's draws."""

import numpy as np
import xarray as xr

from bayes_edu.models.latent_block.relabel import group_sizes
from bayes_edu.models.latent_block.sampler import OCCUPIED


def _shares(draws: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the population's shares of student groups, and this test's shares of item groups."""
    students = draws["student_proportion"].to_numpy()
    if "student_groups" in draws:
        in_use = np.arange(students.shape[-1]) < draws["student_groups"].to_numpy()[..., None]
        students = students * in_use / (students * in_use).sum(axis=-1, keepdims=True)
    items = group_sizes(draws["item_group"].to_numpy(), draws.sizes["item_cluster"])
    return students, items / draws.sizes["item"]


def group_levels(draws: xr.Dataset) -> xr.Dataset:
    """Return each student group's expected share of right answers, and each item group's."""
    (students, items), blocks = _shares(draws), draws["block_probability"].to_numpy()
    return xr.Dataset(
        {
            "student_group_score": (draws["student_proportion"].dims, np.matvec(blocks, items)),
            "item_group_rate": (draws["item_proportion"].dims, np.vecmat(students, blocks)),
        }
    )


def label_free(draws: xr.Dataset) -> xr.Dataset:
    """Return the quantities that do not depend on how the groups are named."""
    (students, items), levels = _shares(draws), group_levels(draws)
    scores, rates = (levels[name].to_numpy() for name in levels.data_vars)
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
