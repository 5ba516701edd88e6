"""Who is in which group; and groups and blocks, described over the draws in which it has members.

An empty group's parameters are drawn from the prior, and say nothing of the answers.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.errors import unknown
from bayes_edu.inference.draws import pooled, spaced
from bayes_edu.inference.memory import require_memory
from bayes_edu.models.latent_block.data.design import SIDES, Design
from bayes_edu.models.latent_block.predict import MOST_DRAWS
from bayes_edu.models.latent_block.quantities import block_chances, block_scores, group_sizes
from bayes_edu.output.tables import intervals

LEVELS = {"student": "student_group_score", "item": "item_group_rate"}


def sampled_membership(joint: xr.Dataset, side: str) -> np.ndarray:
    """Return the share of the draws in which each student, or item, is in each group."""
    labels = pooled(joint[f"{side}_group"])
    return group_sizes(labels.T, joint.sizes[f"{side}_cluster"]) / len(labels)


def co_membership(joint: xr.Dataset, side: str, labels: Any) -> pd.DataFrame:
    """Return the share of the draws in which each two are together. See ``fit.co_membership``."""
    draws = spaced(joint, MOST_DRAWS)[f"{side}_group"]
    if labels is not None:
        labels = pd.Index(labels if pd.api.types.is_list_like(labels) else [labels])
        if not (known := labels.isin(draws[side].to_index())).all():
            raise unknown(side, labels[~known].tolist()[0], draws[side].to_numpy())
        draws = draws.sel({side: labels.to_numpy()})
    index, values = draws[side].to_index(), pooled(draws)
    require_memory(16.0 * len(index) ** 2, "This table", "Name fewer labels.")
    together = np.zeros((len(index), len(index)))
    for group in range(joint.sizes[f"{side}_cluster"]):
        inside = (values == group).astype(np.float32)
        together += inside.T @ inside
    together /= len(values)
    return pd.DataFrame(together, index, index, copy=False)


def _where(values: np.ndarray, exists: np.ndarray, prob: float, index: pd.Index) -> pd.DataFrame:
    """Summarize each quantity over the draws in which it exists, or over all if there are none."""
    exists = np.broadcast_to(exists, values.shape).reshape(len(values), -1)
    values = values.reshape(exists.shape)
    table = intervals(values, prob, index)
    for column in np.flatnonzero(exists.any(axis=0) & ~exists.all(axis=0)):
        table.iloc[column] = intervals(values[exists[:, column], column, None], prob).iloc[0]
    return table.assign(exists=exists.mean(axis=0))


@dataclass(frozen=True)
class Groups:
    """Aligned draws, and whether each student group has members, as (draw, group)."""

    design: Design
    draws: xr.Dataset
    students: np.ndarray

    @classmethod
    def of(cls, design: Design, posterior: xr.Dataset, joint: xr.Dataset) -> Self:
        """Use every draw, unless some group empties and only ``joint`` can tell which."""
        groups = posterior.sizes["student_cluster"]
        if (posterior["occupied_student_groups"] == groups).all():
            return cls(
                design, posterior, np.ones_like(pooled(posterior["student_proportion"]), bool)
            )
        return cls(design, joint, group_sizes(pooled(joint["student_group"]), groups) > 0)

    @cached_property
    def exists(self) -> dict[str, np.ndarray]:
        """Whether each group of each side has members, as (draw, group)."""
        items = group_sizes(pooled(self.draws["item_group"]), self.draws.sizes["item_cluster"])
        return {"student": self.students, "item": items > 0}

    @property
    def _blocks_exist(self) -> np.ndarray:
        return self.exists["student"][:, :, None] & self.exists["item"][:, None]

    def levels(self, side: str, prob: float) -> pd.DataFrame:
        """Return each group's expected share of the marks."""
        values = pooled(self.draws[LEVELS[side]])
        index = pd.RangeIndex(values.shape[1], name=f"{side}_group")
        return _where(values, self.exists[side], prob, index)

    def blocks(self, prob: float, categories: tuple | None = None) -> pd.DataFrame:
        """Return each block's expected share of its marks, or its chance of each category."""
        exists, names = self._blocks_exist, [f"{side}_group" for side in SIDES]
        labels = [
            pd.RangeIndex(size, name=x) for size, x in zip(exists.shape[1:], names, strict=True)
        ]
        if categories is None:
            values = pooled(block_scores(self.draws, self.design))
            return _where(values, exists, prob, pd.MultiIndex.from_product(labels))
        values = block_chances(pooled(self.draws[self.design.block_variable]), self.design)
        index = pd.MultiIndex.from_product([*labels, pd.Index(categories, name="category")])
        return _where(values, exists[..., None], prob, index)

    def mean_parameters(self) -> dict[str, np.ndarray]:
        """Return the proportions and the blocks' parameters, to simulate cohorts from."""
        means = {f"{x}_proportion": pooled(self.draws[f"{x}_proportion"]).mean(0) for x in SIDES}
        blocks, name = pooled(self.draws[self.design.block_variable]), self.design.block_variable
        weights = (self._blocks_exist + 1e-12).reshape(*blocks.shape[:3], *[1] * (blocks.ndim - 3))
        return means | {name: (blocks * weights).sum(axis=0) / weights.sum(axis=0)}
