"""Quantities derived from draws, and the statistics of the predictive checks."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.inference.sampler import Values
from bayes_edu.models.latent_block.answers import Design
from bayes_edu.models.latent_block.relabel import group_sizes
from bayes_edu.models.latent_block.sampler import OCCUPIED

if TYPE_CHECKING:
    from bayes_edu.model import Statistics

WITHIN_GROUPS = "score_spread_within_groups"
_PAIRED_ITEMS = 30
_LEAST_PAIRED = 10  # students who must have answered both items of a pair
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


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


def of_answers(design: Design, answer: np.ndarray) -> "Statistics":
    """Describe the total scores (as shares right), the item rates and the item pairs."""
    scores = design.student_means(answer)
    scores = scores[~np.isnan(scores)]
    pairs = _pair_correlations(design, answer)
    return {
        "score_sd": scores.std(),
        "score_quantile": pd.Series(np.quantile(scores, _QUANTILES), _QUANTILES),
        "item_rate": pd.Series(design.item_means(answer), design.items),
        "mean_item_correlation": pairs.mean(),
        "item_correlation": pairs,
    }


def _pair_correlations(design: Design, answer: np.ndarray) -> pd.Series:
    """Correlate evenly spaced items, each pair over the students who answered both."""
    step = -(-len(design.items) // _PAIRED_ITEMS)
    names, kept = design.items[::step], np.flatnonzero(design.item % step == 0)
    seen, right = np.zeros((2, len(design.students), len(names)))
    cells = design.student[kept], design.item[kept] // step
    seen[cells], right[cells] = 1, answer[kept]
    both = seen.T @ seen
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = right.T @ seen / both
        spread = np.sqrt(rate * (1 - rate))
        covariance = right.T @ right / both - rate * rate.T
        correlation = np.where(spread * spread.T > 0, covariance / (spread * spread.T), 0)
    first, second = np.nonzero(np.triu(both >= _LEAST_PAIRED, 1))
    labels = [f"{a}, {b}" for a, b in zip(names[first], names[second], strict=True)]
    return pd.Series(correlation[first, second], labels)


def of_residuals(design: Design, answer: np.ndarray, draw: Values) -> "Statistics":
    """Set the spread of total scores within groups against that of independent answers.

    The ratio is near 1 if a group's students are alike, and higher if they differ in ability.
    """
    blocks, per_student = draw["block_probability"][:, draw["item_group"]], design.per_student
    offsets = np.repeat(draw["student_group"].astype(np.intp) * blocks.shape[1], per_student)
    chance = blocks.take(offsets + design.item)
    excess = np.nan_to_num(design.student_means(answer - chance)) * per_student
    return {WITHIN_GROUPS: excess @ excess / (chance.sum() - chance @ chance)}
