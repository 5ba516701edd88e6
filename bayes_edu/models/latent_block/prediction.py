"""Place new students, from all or part of the test."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from bayes_edu.data.table import Table
from bayes_edu.errors import proportion, unknown
from bayes_edu.inference.draws import pooled, spaced
from bayes_edu.models.latent_block.answers import read_answers

if TYPE_CHECKING:
    from bayes_edu.models.latent_block.model import LatentBlockModel

_MOST_DRAWS = 1000
_CHUNK_VALUES = 4_000_000


def placement_table(probabilities: np.ndarray, index: Any, borderline: float) -> pd.DataFrame:
    """Lay out membership probabilities, with the likeliest group first."""
    best = probabilities.max(axis=1)
    columns = {
        "group": probabilities.argmax(axis=1),
        "probability": best,
        "borderline": best < proportion("borderline", borderline),
    }
    each = {f"group_{group}": column for group, column in enumerate(probabilities.T)}
    return pd.DataFrame(columns | each, index)


def _layout(options: Mapping[str, Any], new: pd.DataFrame) -> dict[str, Any]:
    """Take ``new`` as long only if it has the item column, and its IDs as optional if wide."""
    if options["item"] is not None and options["item"] in [*new.columns, *new.index.names]:
        return dict(options)
    return {**options, "student": None, "item": None}


def place(
    model: "LatentBlockModel", posterior: xr.Dataset, new: Any, prob: float, borderline: float
) -> pd.DataFrame:
    """Weigh every pair of a draw and a group by a student's answers. See ``fit.predict``."""
    tail = (1 - proportion("prob", prob)) / 2
    table = Table(new, "new")
    options = _layout(model.options, new)
    if wide := options["item"] is None:
        items = new.drop(columns=[model.options["student"]], errors="ignore")
        table = Table(items, "new")
    sheet = read_answers(table, options, model.coding, by_row=wide)
    known = pd.Index(model.design.items.astype(str)).get_indexer(sheet.design.items.astype(str))
    answered = np.bincount(sheet.design.item, minlength=known.size) > 0
    if strange := sheet.design.items[(known < 0) & answered].tolist():
        raise unknown("fitted item", strange[0], model.design.items.tolist())

    draws = spaced(posterior, _MOST_DRAWS)
    blocks, labels = pooled(draws["block_probability"]), pooled(draws["item_group"])[:, None, known]
    chance = np.take_along_axis(blocks, labels, axis=2).reshape(-1, known.size).T
    terms = np.stack([np.log1p(-chance), np.log(chance)], axis=1).reshape(2 * known.size, -1)
    prior = np.log(np.maximum(pooled(draws["student_proportion"]).ravel(), 1e-300))
    scores = pooled(draws["student_group_score"]).ravel()
    order = scores.argsort()

    answers, parts = sheet.design.indicators(sheet.answer), []
    chunk = max(1, _CHUNK_VALUES // max(terms.shape))
    for first in range(0, answers.shape[0], chunk):
        rows = answers[first : first + chunk]
        mostly_empty = rows.nnz < 0.05 * np.prod(rows.shape)
        weights = softmax((rows if mostly_empty else rows.toarray()) @ terms + prior, axis=1)
        below = weights[:, order].cumsum(axis=1)
        bounds = [scores[order][(below >= level).argmax(axis=1)] for level in (tail, 1 - tail)]
        groups = weights.reshape(len(weights), *blocks.shape[:2]).sum(axis=1)
        parts.append(np.column_stack([groups, weights @ scores, *bounds]))
    values = np.concatenate(parts)
    index = new.index if wide else pd.Index(sheet.design.students, name=options["student"])
    result = placement_table(values[:, :-3], index, borderline)
    result[["mean", "lower", "upper"]] = values[:, -3:]
    result["answered"] = sheet.design.per_student
    return result if wide else result.iloc[pd.unique(sheet.rows)]
