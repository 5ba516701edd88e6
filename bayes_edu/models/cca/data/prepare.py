"""From the user's table to answers and terms in a canonical order."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.scales import off_scale
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, listing
from bayes_edu.models.cca.data.forms import Forms
from bayes_edu.models.cca.data.items import (
    MAX_CATEGORIES,
    Items,
    Scales,
    common_scale,
    one_answer_throughout,
    read_item,
    refuse_unscaled,
    stated_scales,
)
from bayes_edu.models.cca.data.redundant import without_redundant
from bayes_edu.models.cca.data.terms import Adjustment
from bayes_edu.models.cca.data.uniform import Patterns

MAX_ITEMS = 100
MAX_ANSWERS = 50_000_000
MAX_ORDINAL_ANSWERS = 5_000_000
_FEWEST_FORMS = 3


def prepare(
    data: Any, options: Mapping[str, Any], summary: DataSummary
) -> tuple[Forms, pd.DataFrame, dict[str, Any]]:
    """Return the forms, the cleaned table in the user's order, and the options as resolved."""
    names, ordinal = options["x"] + options["y"], options["likelihood"] == "ordinal"
    table = Table(data, "data", summary)
    _check_size(len(table), len(names), ordinal)
    vouched = table.checked
    stated, words = stated_scales(options["scale"], names)
    for name, order in words.items():
        table = table.in_order([name], order)
    table = table.without_blank_rows(names).trusting(stated)
    raw = pd.DataFrame({name: read_item(table, name) for name in names})
    raw = without_redundant(raw, options, vouched, summary)
    options = {**options} | {side: [n for n in options[side] if n in raw] for side in "xy"}
    uniform = one_answer_throughout(raw.to_numpy())
    if options["drop_uniform"] and uniform.any():
        summary.note("Forms dropped", uniform.sum(), "they give one answer throughout")
        table, raw = table.rows(~uniform), raw[~uniform].reset_index(drop=True)
        uniform = uniform[~uniform]
    if len(table) < _FEWEST_FORMS:
        raise DataError(f"At least {_FEWEST_FORMS} forms are needed; there are {len(table)}.")

    labels = _ordered_labels(table, list(raw.columns))
    scales = _scales(table, raw, options, {n: (1.0, len(v)) for n, v in labels.items()} | stated)
    items = _varying_items(raw, options, scales, labels, summary)
    for name in stated.keys() & set(items.names):
        place = items.names.index(name)
        items.read(table, slice(place, place + 1), bounded=True)
    answers = items.read(table, slice(None), bounded=False)
    centre, spread = _moments(answers)
    if not ordinal:
        items = replace(items, origin=centre, unit=spread)
    patterns = Patterns.choose(options["careless"], items, raw)
    adjustment, columns = Adjustment.learn(table, options)

    kept = {n: table.values(n) if n in labels else raw[n] for n in items.names}
    cleaned = pd.DataFrame(kept | dict(columns.items()), copy=False)
    index = table.frame.index.to_flat_index()
    cleaned.index = index if index.dtype.kind in "iu" else pd.Index([str(row) for row in index])
    cleaned.attrs = {"labels": table.variable_labels(cleaned.columns), "checked": list(cleaned)}
    forms = _in_order(items, adjustment, answers, patterns, cleaned, (centre, spread))
    _describe(summary, forms, uniform.sum())
    # Only the scales that bind are kept, so that a refit on fewer forms has the same categories.
    binding = [n for n in items.names if ordinal or n in stated or n in options["fold"]]
    resolved = {
        "x": items.names[: items.split],
        "y": items.names[items.split :],
        "fold": [name for name in options["fold"] if name in items.names],
        "covariates": [name for name in options["covariates"] if name in columns],
        "scale": [[name, list(scales[name])] for name in binding] or None,
        "careless": patterns.option(items.names) if patterns else False,
        "between": False if adjustment.level is None else adjustment.level,
        "nested": adjustment.nesting.option,
    }
    return forms, cleaned, options | resolved


def _moments(answers: np.ndarray) -> np.ndarray:
    """Return the items' means and SDs. Sorting makes them independent of the order of the rows."""
    return np.transpose(
        [(v.mean(), v.std()) for v in (np.sort(a[~np.isnan(a)]) for a in answers.T)]
    )


def _in_order(
    items: Items,
    adjustment: Adjustment,
    answers: np.ndarray,
    patterns: Patterns | None,
    cleaned: pd.DataFrame,
    moments: tuple[np.ndarray, np.ndarray],
) -> Forms:
    """Order forms by their gaps, then by a fixed mix of their answers, then by their index.

    Fits of the same answers thus match row for row, whatever they adjust for.
    """
    standard = np.nan_to_num((answers - moments[0]) / moments[1], copy=False)
    mix = np.einsum("ij,j", standard, np.random.default_rng(0).normal(size=len(items)))
    index = pd.factorize(cleaned.index, sort=True)[0]
    order = np.lexsort((index, mix, *np.packbits(np.isnan(answers), axis=1).T))
    answers, standard = answers[order], standard[order]
    terms, group = (values[order] for values in adjustment.apply(Table(cleaned, "data")))
    products = standard.T @ standard + np.eye(len(items))
    correlation = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    unit = np.ones(len(items))
    forms = Forms(items, adjustment, order, answers, terms, group, correlation, unit, patterns)
    return replace(forms, group_unit=_group_unit(forms, standard)) if forms.groups else forms


def _group_unit(forms: Forms, standard: np.ndarray) -> np.ndarray:
    """Return the SD of the groups' means net of the terms, but at least half of what chance gives.

    Forms that may be careless would dilute it, so they are left out unless few others remain.
    """
    used = np.ones(len(forms), bool)
    used[forms.suspects[0]] = forms.suspects[0].size > 0.9 * len(forms)
    terms, values = forms.terms[used], standard[used]
    residuals = values - terms @ np.linalg.lstsq(terms.T @ terms, terms.T @ values, rcond=1e-10)[0]
    groups = pd.DataFrame(residuals).groupby(forms.group[used])
    least = (1 / groups.size()).mean() / 4
    return np.sqrt(np.maximum((groups.mean() ** 2).mean().to_numpy(), least)).round(9)


def format_1_order(forms: Forms) -> np.ndarray:
    """Return the forms in the order in which format 1 stored them, which terms took part in."""
    back = np.argsort(forms.order)
    answers, rng = forms.answers[back], np.random.default_rng(0)
    centre, spread = _moments(answers)
    parts = np.nan_to_num((answers - centre) / spread), forms.terms[back]
    mix = sum(values @ rng.normal(size=values.shape[1]) for values in parts)
    return back[np.lexsort((mix, *np.packbits(np.isnan(answers), axis=1).T))]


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
        _refuse_codes(table, raw[[name for name in rest if name not in table.checked]])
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
    for name, (low, high) in scales.items():
        if ordinal and (low % 1 or high % 1 or high - low >= MAX_CATEGORIES):
            raise DataError(
                f"The scale of {name!r} must span at most {MAX_CATEGORIES} whole numbers for an "
                f"ordinal likelihood; it runs from {low:g} to {high:g}."
            )
    return scales


def _refuse_codes(table: Table, answers: pd.DataFrame) -> None:
    """Refuse codes for a missing answer that show only beside a whole set's ratings."""
    values = answers.to_numpy().ravel()
    used = pd.unique(values[~np.isnan(values)][:100_000])
    if len(used) > MAX_CATEGORIES or (used % 1).any():
        return
    codes = off_scale(values)
    if np.isin(used, [*range(6), 9]).all() or np.isin(used, [-1, *range(1, 8)]).all():
        codes = [-1.0, 9.0] if used.max(initial=0) > 2 else []  # however rare they are
    expected = "ratings, with NaN for a missing one; if that is a real answer, give the scale="
    for name, column in answers.items():
        table.refuse(name, column.isin(codes), expected)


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


def _describe(summary: DataSummary, forms: Forms, uniform: int) -> None:
    items, missing = forms.items, forms.missing
    summary.count("Forms", len(forms))
    summary.count("Items of x", items.split)
    summary.count("Items of y", len(items) - items.split)
    summary.note("Missing answers", missing.sum(), "modelled as missing at random")
    if forms.patterns:
        uniform, why = forms.suspects[0].size, "the model weighs whether each is careless"
    else:
        why = "all are taken as sincere"
    summary.note("Forms with one answer throughout", uniform, why)
    answered = [~missing[:, items.part(side)].all(axis=1) for side in "xy"]
    if not (answered[0] & answered[1]).any():
        raise DataError("No form answers items of both sets, so nothing shows how they relate.")
