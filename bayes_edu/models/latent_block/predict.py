"""Place students by their answers: those who were fitted, and new ones from part of the test."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from bayes_edu.data.table import Table
from bayes_edu.errors import proportion, unknown
from bayes_edu.inference.draws import pooled, spaced
from bayes_edu.inference.prediction import row_chunks
from bayes_edu.models.latent_block.data.answers import read_sheet
from bayes_edu.models.latent_block.data.design import SIDES, Design, for_products
from bayes_edu.models.latent_block.data.prepare import Coding
from bayes_edu.models.latent_block.quantities import block_chances, group_sizes

BORDERLINE = 0.8
MOST_DRAWS = 1000
_FEWEST_DRAWS = 100
_USUAL_WORK = 20_000_000  # triples of a student, a draw and a group, on a short test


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


def _log_weights(
    draws: xr.Dataset, design: Design, answer: np.ndarray, items: Any
) -> Iterator[np.ndarray]:
    """Yield log p(answers, group | draw) as (student, group, draw), for some students at a time.

    ``items`` holds the place of the design's items among those that were fitted.
    """
    blocks = np.log(block_chances(pooled(draws[design.block_variable]), design))
    labels = pooled(draws["item_group"])[:, items].astype(np.int8)
    # (item, draw, group, category), then a row for each item's category.
    terms = blocks[np.arange(len(blocks)), :, labels.T].transpose(0, 3, 2, 1)
    prior = np.log(np.maximum(pooled(draws["student_proportion"]).T, 1e-300))
    terms, indicators = terms.reshape(-1, prior.size), design.indicators(answer)
    for rows in row_chunks(len(design.students), max(terms.shape)):
        yield (for_products(indicators[rows]) @ terms).reshape(-1, *prior.shape) + prior


def fitted_membership(posterior: xr.Dataset, design: Design, answer: np.ndarray) -> np.ndarray:
    """Return each fitted student's probability of each group.

    Averaging the chances, and not the sampled labels, gives the same answers the same group.
    """
    work = len(design.students) * posterior.sizes["student_cluster"] * (1 + len(design.items) / 50)
    draws = spaced(posterior, int(np.clip(_USUAL_WORK / work, _FEWEST_DRAWS, MOST_DRAWS)))
    parts = _log_weights(draws, design, answer, slice(None))
    return np.concatenate([softmax(part, axis=1).mean(axis=2) for part in parts])


def read_new(
    new: Any, fitted: Design, coding: Coding, options: Mapping[str, Any]
) -> tuple[Design, np.ndarray, np.ndarray, pd.Series]:
    """Return the new design and answers, its items' places, and its students in their order."""
    table = Table(new, "new")
    # A table is long only if it has the item column, and a wide one needs no IDs.
    if wide := options["item"] is None or options["item"] not in [*new.columns, *new.index.names]:
        table = Table(new.drop(columns=[options["student"]], errors="ignore"), "new")
        options = {**options, "student": None, "item": None}
    sheet = read_sheet(table, options, by_row=wide)
    known = pd.Index(fitted.items.astype(str)).get_indexer(sheet.items.astype(str))
    answered = sheet.choices["item"].unique()
    if strange := sheet.items[answered[known[answered] < 0]].tolist():
        raise unknown("fitted item", strange[0], fitted.items.tolist())
    category = coding.categories(sheet)
    design, choice = sheet.cells(category, coding.points)
    order = pd.unique(sheet.rows)
    index = new.index if wide else pd.Index(design.students[order], name=options["student"])
    return design, category[choice], known, pd.Series(order, index)


def _scores(draws: xr.Dataset, fitted: Design, noise: bool) -> tuple[np.ndarray, ...]:
    """Return each (group, draw)'s expected share of the marks, its variance, and one value."""
    means = pooled(draws["student_group_score"]).T.ravel()
    if not noise:
        return means, np.zeros_like(means), means
    chances = block_chances(pooled(draws[fitted.block_variable]), fitted).swapaxes(0, 1)
    items = group_sizes(pooled(draws["item_group"]), chances.shape[2])
    marks = fitted.full_marks.sum()
    each = chances @ fitted.points**2 - (chances @ fitted.points) ** 2
    earned = np.random.default_rng(0).multinomial(items, chances).sum(axis=2) @ fitted.points
    return means, np.vecdot(each, items).ravel() / marks**2, np.minimum(earned.ravel() / marks, 1)


def place(
    posterior: xr.Dataset,
    fitted: Design,
    new: tuple[Design, np.ndarray, np.ndarray, pd.Series],
    prob: float,
    borderline: float,
    noise: bool,
) -> pd.DataFrame:
    """Weigh every pair of a draw and a group by a student's answers. See ``fit.predict``."""
    tail, (design, answer, items, students) = (1 - proportion("prob", prob)) / 2, new
    draws = spaced(posterior, MOST_DRAWS)
    means, variances, values = _scores(draws, fitted, noise)
    order, parts = values.argsort(), []
    for logs in _log_weights(draws, design, answer, items):
        weights = softmax(logs.reshape(len(logs), -1), axis=1)
        below, mean = weights[:, order].cumsum(axis=1), weights @ means
        bounds = [values[order][(below >= level).argmax(axis=1)] for level in (tail, 1 - tail)]
        sd = np.sqrt(np.maximum(weights @ (means**2 + variances) - mean**2, 0))
        parts.append(np.column_stack([weights.reshape(logs.shape).sum(axis=2), mean, sd, *bounds]))
    rows = np.concatenate(parts)[students]
    result = placement_table(rows[:, :-4], students.index, borderline)
    result[["mean", "sd", "lower", "upper"]] = rows[:, -4:]
    result["answered"] = design.per_student[students]
    return result


def cell_chances(joint: xr.Dataset, design: Design) -> np.ndarray:
    """Return the posterior mean chance of each category in these cells of the fitted table."""
    draws = spaced(joint, MOST_DRAWS)
    blocks = block_chances(pooled(draws[design.block_variable]), design)
    labels = (pooled(draws[f"{side}_group"]).astype(np.int8) for side in SIDES)
    parts = zip(blocks, *labels, strict=True)
    total = sum(p[rows[design.student], columns[design.item]] for p, rows, columns in parts)
    return np.asarray(total) / len(blocks)
