"""What a fit shows, and what it cannot tell, in sentences."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bayes_edu.models.latent_block.analyses.profiles import near_equal_sentence
from bayes_edu.models.latent_block.data.design import SIDES
from bayes_edu.models.latent_block.data.key import doubt_sentence
from bayes_edu.models.latent_block.predict import BORDERLINE

if TYPE_CHECKING:
    from bayes_edu.models.latent_block.fit import LatentBlockFit

_CLOSE_ICL = 3.0  # a ratio of 20 in probability
_FLEETING = 0.9  # a group that exists in a smaller share of the draws is pointed out
_LONGEST_LIST = 400  # characters, of the items in each group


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


def _groups(fit: "LatentBlockFit") -> Iterator[str]:
    tables = {side: fit.groups(side) for side in SIDES}
    items = tables["item"].query("members > 0")["items"]
    listed = "; ".join(f"{group}: {names}" for group, names in items.items())
    yield (
        "Student groups run from weakest to strongest, and item groups from easiest to hardest"
        + (f" ({listed})." if len(listed) <= _LONGEST_LIST else "; fit.groups('item') lists them.")
    )
    fleeting = [
        f"{side} group {group} ({share:.0%})"
        for side, table in tables.items()
        for group, share in table["exists"].items()
        if 0 < share < _FLEETING
    ]
    if fleeting:
        more = f" and {len(fleeting) - 3} more" if len(fleeting) > 3 else ""
        yield (
            "Some groups have members in only a share of the draws, and are described over those: "
            f"{', '.join(fleeting[:3])}{more}."
        )


def _certainty(fit: "LatentBlockFit") -> Iterator[str]:
    students, items = (fit.membership(side) for side in SIDES)
    text = (
        f"{students['borderline'].sum():,} of {len(students):,} students and "
        f"{items['borderline'].sum():,} of {len(items):,} items are borderline: no group has "
        f"probability {BORDERLINE} for them. Place students by fit.placements(), as counted here"
    )
    moved = (students["group"] != fit.partition().students).sum()
    yield text + (
        f"; partition(), which serves to choose the sizes, puts {moved:,} elsewhere."
        if moved
        else "."
    )
    if caution := near_equal_sentence(fit.profile_gaps()):
        yield f"{caution} Another cohort may not separate them; see robustness()."
    design = fit.model.design
    rows, columns = (table["group"].to_numpy() for table in (students, items))
    seen = np.zeros((rows.max() + 1, columns.max() + 1), bool)
    seen[rows[design.student], columns[design.item]] = True
    if empty := len(set(rows)) * len(set(columns)) - seen.sum():
        yield f"{empty} blocks hold no answers, so the prior alone sets their probabilities."


def findings(fit: "LatentBlockFit") -> Iterator[str]:
    """Say whether one scale is enough; then describe the groups, and how sure they are."""
    yield from fit._placement.sentences()
    if (doubts := fit.model.doubtful_keys) is not None and len(doubts):
        yield f"Check the key: {doubt_sentence(doubts)}. See model.doubtful_keys."
    yield from _groups(fit)
    yield " ".join(_sizes(fit))
    yield from _certainty(fit)
