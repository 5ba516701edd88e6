"""What a fit shows, and what it cannot tell, in sentences."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_edu.models.latent_block.profiles import near_equal_sentence
from bayes_edu.models.latent_block.sampler import SIDES
from bayes_edu.models.latent_block.statistics import WITHIN_GROUPS

if TYPE_CHECKING:
    from bayes_edu.models.latent_block.fit import LatentBlockFit

BORDERLINE = 0.8
_CLOSE_ICL = 3.0  # a ratio of 20 in probability


def _sizes(fit: "LatentBlockFit") -> Iterator[str]:
    model, partition = fit.model, fit.partition()
    rows, columns = partition.sizes
    yield f"The best partition has {rows} x {columns} groups and exact ICL {partition.icl:,.1f}."
    for side, asked, found in zip(SIDES, model.sizes, partition.sizes, strict=True):
        if found != asked:
            yield (
                f"It fills only {found} of the {asked} {side} groups asked for; the others repeat "
                f"these or follow the prior, so fit again with {side}_groups={found}."
            )
        if side in model.chosen and found == model.options["max_groups"]:
            yield f"The number of {side} groups reached max_groups; raise it to look further."
    rivals = fit.icl_table().stack().dropna().drop(partition.sizes)
    if len(rivals) and (lead := partition.icl - rivals.max()) < _CLOSE_ICL:
        sizes = "{} x {}".format(*rivals.idxmax())
        yield (
            f"ICL is higher by {-lead:,.1f} at {sizes}."
            if lead < 0
            else f"ICL is lower by only {lead:.1f} at {sizes}, so the sizes are in doubt."
        )


def findings(fit: "LatentBlockFit") -> Iterator[str]:
    """Describe the sizes, the certainty of placements, and any weakly determined result."""
    yield from _sizes(fit)
    yield "Student groups run from weakest to strongest, and item groups from easiest to hardest."
    students, items = (fit.membership(side)["borderline"] for side in SIDES)
    yield (
        f"{students.sum():,} of {len(students):,} students and {items.sum():,} of {len(items):,} "
        f"items are borderline: no group has probability {BORDERLINE} for them."
    )
    if caution := near_equal_sentence(fit.profile_gaps()):
        yield f"{caution} Another cohort may not separate them; see robustness()."
    design, partition = fit.model.design, fit.partition()
    seen = np.zeros(fit.idata["posterior"]["block_probability"].shape[2:], bool)
    seen[partition.students.to_numpy()[design.student], partition.items.to_numpy()[design.item]] = 1
    if empty := np.prod(partition.sizes) - seen.sum():
        yield f"{empty} blocks hold no answers, so the prior alone sets their probabilities."


def smooth_scale_sentence(checks: pd.DataFrame) -> str:
    """Say so if the predictive checks find differences in ability within the groups."""
    row = checks.loc[WITHIN_GROUPS]
    if not (row["misfit"] and row["observed"] > row["mean"]):
        return ""
    return (
        f" Total scores vary {row['observed'] / row['mean']:.2f} times as much within groups as "
        "the model allows. Either the groups are bands on a smooth ability scale, whose number "
        "will grow with the cohort, or they hide smaller groups that overlap. "
        "model.cross_validate() compares them with a smooth scale."
    )
