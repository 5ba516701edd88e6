"""From the user's table to answers and terms in a canonical order."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.design import Design, read_predictors
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, listing
from bayes_edu.models.cca.items import (
    MAX_CATEGORIES,
    Items,
    Scales,
    common_scale,
    one_answer_throughout,
    read_item,
    refuse_unscaled,
    stated_scales,
)

MAX_ITEMS = 100
MAX_ANSWERS = 50_000_000
MAX_ORDINAL_ANSWERS = 5_000_000
MAX_TERMS = 300
_FEWEST_FORMS = 3


@dataclass(frozen=True)
class Prepared:
    """The cleaned table in the user's order, and its arrays in the order of its rows ``order``."""

    table: pd.DataFrame
    options: dict[str, Any]
    items: Items
    design: Design
    order: np.ndarray
    answers: np.ndarray
    terms: np.ndarray
    correlation: np.ndarray


def prepare(data: Any, options: Mapping[str, Any], summary: DataSummary) -> Prepared:
    """Validate and clean the table. The options come back without what was dropped."""
    names, ordinal = options["x"] + options["y"], options["likelihood"] == "ordinal"
    table = Table(data, "data", summary)
    _check_size(len(table), len(names), ordinal)
    stated = stated_scales(options["scale"], names)
    table = table.without_blank_rows(names)
    raw = pd.DataFrame({name: read_item(table, name) for name in names})
    uniform = one_answer_throughout(raw.to_numpy())
    if options["drop_uniform"] and uniform.any():
        summary.note("Forms dropped", uniform.sum(), "they give one answer throughout")
        table, raw = table.rows(~uniform), raw[~uniform].reset_index(drop=True)
    else:
        why = "kept; drop_uniform=True leaves them out"
        summary.note("Forms with one answer throughout", uniform.sum(), why)
    if len(table) < _FEWEST_FORMS:
        raise DataError(f"At least {_FEWEST_FORMS} forms are needed; there are {len(table)}.")

    labels = _ordered_labels(table, names)
    scales = _scales(table, raw, options, {n: (1.0, len(v)) for n, v in labels.items()} | stated)
    items = _varying_items(raw, options, scales, labels, summary)
    for name in stated.keys() & set(items.names):
        place = items.names.index(name)
        items.read(table, slice(place, place + 1), bounded=True)
    answers = items.read(table, slice(None), bounded=False)
    # Sorting first makes the moments independent of the order of the rows.
    moments = [(v.mean(), v.std()) for v in (np.sort(a[~np.isnan(a)]) for a in answers.T)]
    centre, spread = np.transpose(moments)
    if not ordinal:
        items = replace(items, origin=centre, unit=spread)
    standard = np.nan_to_num((answers - centre) / spread, copy=False)

    covariates = options["covariates"] + options["groups"]
    predictors = read_predictors(table, covariates, options["groups"])
    design = Design.learn(predictors, summary)
    terms = np.column_stack([np.ones(len(table)), design.matrix(predictors)])
    if terms.shape[1] > min(MAX_TERMS, len(table) - 2):
        raise DataError(
            f"The covariates and groups make {terms.shape[1] - 1:,} terms, which is too many for "
            f"{len(table):,} forms or over the limit of {MAX_TERMS}. Use fewer."
        )
    missing = np.isnan(answers)
    order = _canonical_order(standard, terms, missing)
    standard = standard[order]
    products = standard.T @ standard
    _describe(summary, items, missing, products)

    columns = {n: table.values(n) if n in labels else raw[n] for n in items.names}
    cleaned = pd.DataFrame(columns | dict(predictors.items()), copy=False)
    index = table.frame.index.to_flat_index()
    cleaned.index = index if index.dtype.kind in "iu" else pd.Index([str(row) for row in index])
    cleaned.attrs["labels"] = table.variable_labels(cleaned.columns)
    # Only the scales that bind are kept, so that a refit on fewer forms has the same categories.
    binding = [n for n in items.names if ordinal or n in stated or n in options["fold"]]
    resolved = {
        "x": items.names[: items.split],
        "y": items.names[items.split :],
        "fold": [name for name in options["fold"] if name in items.names],
        "scale": [[name, list(scales[name])] for name in binding] or None,
    }
    correlation = (products + np.eye(len(items))) / np.sqrt(
        np.outer(*[products.diagonal() + 1] * 2)
    )
    return Prepared(
        cleaned, {**options, **resolved}, items, design, order, answers[order], terms[order],
        correlation,
    )  # fmt: skip


def _check_size(forms: int, items: int, ordinal: bool) -> None:
    most = MAX_ORDINAL_ANSWERS if ordinal else MAX_ANSWERS
    if items > MAX_ITEMS or forms * items > most:
        raise DataError(
            f"There are {forms:,} forms of {items:,} items, and the limits under this likelihood "
            f"are {MAX_ITEMS} items and {most:,} answers. Use fewer items, or a sample of forms."
        )


def _ordered_labels(table: Table, names: list[Any]) -> dict[Any, list[str]]:
    columns = {n: table.values(n) for n in names if table.column(n).dtype == "category"}
    return {n: list(v.cat.categories) for n, v in columns.items() if v.dtype == "category"}


def _scales(table: Table, raw: pd.DataFrame, options: Mapping[str, Any], known: Scales) -> Scales:
    """Give each item its stated scale, or else the one that its set shares."""
    scales, ordinal = dict(known), options["likelihood"] == "ordinal"
    for side in "xy":
        rest = [name for name in options[side] if name not in known and raw[name].nunique() > 1]
        folded = [name for name in rest if name in options["fold"]]
        if scale := common_scale(raw[rest]):
            scales |= dict.fromkeys(rest, scale)
            if folded and sum(scale) % 2:
                raise DataError(
                    f"The answers run from {scale[0]:g} to {scale[1]:g}, which has no midpoint to "
                    f"fold {listing(folded)} at. State the scale, as in scale=(1, 5)."
                )
            if ordinal or folded:
                why = f"taken to run from {scale[0]:g} to {scale[1]:g}; scale= can change that"
                table.summary.note(f"Items of {side} without a stated scale", len(rest), why)
        elif rest and (ordinal or folded):
            refuse_unscaled(table, raw[rest], "an ordinal likelihood" if ordinal else "folding")
        elif rest:
            _refuse_stray_answers(table, raw[rest])
    for name, (low, high) in scales.items():
        if ordinal and (low % 1 or high % 1 or high - low >= MAX_CATEGORIES):
            raise DataError(
                f"The scale of {name!r} must span at most {MAX_CATEGORIES} whole numbers for an "
                f"ordinal likelihood; it runs from {low:g} to {high:g}."
            )
    return scales


def _refuse_stray_answers(table: Table, answers: pd.DataFrame) -> None:
    """Refuse one-digit codes for a missing answer, such as a 9 among ratings of 1 to 5."""
    values = answers.to_numpy()
    stray = values == 9
    if stray.any() and np.isin(values[~stray & ~np.isnan(values)], range(6)).all():
        expected = "ratings, with NaN for a missing one; if 9 is a real answer, give the scale="
        for name, rows in zip(answers.columns, stray.T, strict=True):
            table.refuse(name, rows, expected)


def _varying_items(
    raw: pd.DataFrame,
    options: Mapping[str, Any],
    scales: Scales,
    labels: Mapping[Any, list[str]],
    summary: DataSummary,
) -> Items:
    """Drop the items that do not vary once folded, and describe the rest."""
    names = []
    for name, values in raw.items():
        if name in options["fold"] and name in scales:
            middle = sum(scales[name]) / 2
            values = (values - middle).abs()
            summary.note(f"{name} folded", values.count(), f"the nearer to {middle:g}, the higher")
        if values.std() > 1e-13 * max(values.abs().max(), 1e-100):
            names.append(name)
        else:
            why = "it is constant" if values.count() else "it is empty"
            summary.note(f"Column {name} dropped", 1, why)
    for side in "xy":
        if not set(options[side]) & set(names):
            raise DataError(f"No item of {side} varies: {listing(options[side])}.")
    low, high = np.transpose([scales.get(name, (np.nan, np.nan)) for name in names])
    return Items(
        names,
        split=len(set(options["x"]) & set(names)),
        ordinal=options["likelihood"] == "ordinal",
        folded=np.array([name in options["fold"] for name in names]),
        low=low,
        high=high,
        origin=low,
        unit=np.ones(len(names)),
        labels=labels,
    )


def _canonical_order(standard: np.ndarray, terms: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Order forms by their gaps, complete ones first, and then by a fixed mix of their values."""
    rng = np.random.default_rng(0)
    mix = sum(values @ rng.normal(size=values.shape[1]) for values in (standard, terms))
    return np.lexsort((mix, *np.packbits(missing, axis=1).T))


def _describe(
    summary: DataSummary, items: Items, missing: np.ndarray, products: np.ndarray
) -> None:
    summary.count("Forms", len(missing))
    summary.count("Items of x", items.split)
    summary.count("Items of y", len(items) - items.split)
    summary.note("Missing answers", missing.sum(), "modelled as missing at random")
    answered = [~missing[:, items.part(side)].all(axis=1) for side in "xy"]
    if not (answered[0] & answered[1]).any():
        raise DataError("No form answers items of both sets, so nothing shows how they relate.")
    alike = products**2 > (1 - 1e-9) * np.outer(products.diagonal(), products.diagonal())
    pairs = [(items.names[i], items.names[j]) for i, j in np.argwhere(np.triu(alike, 1))]
    why = f"{listing(pairs)} are perfectly correlated, so the prior alone tells them apart"
    summary.caution("Duplicated items", len(pairs), why)
