"""The paper's procedure (variational Bayes from T starts, then ICL), and how large T must be."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.errors import DataError, warn, whole_number
from bayes_edu.inference.quiet import one_blas_thread
from bayes_edu.models.latent_block import plots
from bayes_edu.models.latent_block.analyses.partition import Partition, agreement
from bayes_edu.models.latent_block.analyses.profiles import near_equal_sentence, profile_gaps
from bayes_edu.models.latent_block.analyses.variational import variational_bayes
from bayes_edu.models.latent_block.data.design import for_products
from bayes_edu.models.latent_block.sampler.search import Labels, Search, Sizes

if TYPE_CHECKING:
    from bayes_edu.models.latent_block.fit import LatentBlockFit
    from bayes_edu.models.latent_block.model import LatentBlockModel

_BEYOND = 2  # the grid runs this far past the fit's sizes
_FIRST_CENTRE = (3, 3)
_TIE = 1e-6
_ENOUGH = 0.95


def whole_numbers(option: str, values: Any, least: int, most: int | None = None) -> list[int]:
    """Return one whole number or several as a sorted list."""
    values = values if isinstance(values, Iterable) else [values]
    if numbers := sorted({whole_number(option, value, least, most) for value in values}):
        return numbers
    raise DataError(f"{option} must hold at least one number.")


def procedure(
    model: "LatentBlockModel", around: Sizes | None, starts: Sequence[int], rng: np.random.Generator
) -> list[Search]:
    """Keep each size's best solution among the first T starts; return one record for each T.

    The grid runs a little past the sizes ``around``, or else past the best that it finds.
    """
    design, answer = model.design, model.observed["answer"]
    answers = for_products(design.indicators(answer).astype(float))
    signs = for_products(
        design.by_student(2 * design.points[answer] / design.full_marks[design.item] - 1)
    )
    records, tried = [model._search(rng) for _ in starts], set[tuple[int, ...]]()
    centre = around or _FIRST_CENTRE
    while True:
        grid = (
            [size] if size else range(1, min(middle + _BEYOND, most) + 1)
            for size, middle, most in zip(model.sizes, centre, records[0].most, strict=True)
        )
        if not (untried := sorted(set(product(*grid)) - tried)):
            return records
        for rows, columns in untried:
            ends = variational_bayes(
                answers, signs, (rows, columns), max(starts), model.block_priors, rng
            )
            for count, record in zip(starts, records, strict=True):
                best = ends.free_energy[:count].argmax()
                record.record((ends.students[best], ends.items[best]))
        tried.update(untried)
        centre = around or records[-1].best


def _described(model: "LatentBlockModel", labels: Labels, icl: float) -> tuple[Partition, Any]:
    """Order the groups as a fit does, and find each block's share of its marks."""
    design, answer = model.design, model.observed["answer"]
    cells = pd.DataFrame({"earned": design.points[answer], "marks": design.full_marks[design.item]})
    sums = cells.groupby([labels[0][design.student], labels[1][design.item]]).sum()
    sums = sums.reindex(pd.MultiIndex.from_product([range(x.max() + 1) for x in labels]))
    ranks, ordered = [], []
    for axis, (side, sign) in enumerate((("student", 1), ("item", -1))):
        level = sums.groupby(level=axis).sum()
        ranks.append(np.argsort(sign * (level["earned"] / level["marks"]).to_numpy()).argsort())
        index = pd.Index(model.coords[side], name=side)
        ordered.append(pd.Series(ranks[axis][labels[axis]], index, name="group"))
    blocks = (
        (sums["earned"] / sums["marks"]).unstack().set_axis(ranks[0]).set_axis(ranks[1], axis=1)
    )
    blocks = blocks.rename_axis(index="student_group", columns="item_group")
    return Partition(ordered[0], ordered[1], icl), blocks.sort_index().sort_index(axis=1)


def classical(
    model: "LatentBlockModel", starts: int, seed: int, ours: Partition | None = None
) -> CheckResult:
    """Run the procedure, and set it beside a fit's partition if there is one."""
    starts, rng = whole_number("starts", starts), np.random.default_rng(seed)
    with one_blas_thread():
        (record,) = procedure(model, ours.sizes if ours else None, [starts], rng)
    best = record.found[record.best]
    theirs, blocks = _described(model, best.labels, best.icl)
    shares = (x.value_counts(normalize=True).sort_index() for x in (theirs.students, theirs.items))
    filled = blocks.fillna(blocks.mean(axis=None)).to_numpy()
    gaps = profile_gaps(filled, *(share.to_numpy() for share in shares))
    verdict = (
        f"With {starts} starts at each size, it chose {theirs.sizes[0]} x {theirs.sizes[1]} groups "
        f"with exact ICL {theirs.icl:,.1f}."
    )
    if ours:
        differing = agreement(ours.students, theirs.students)["misclassified"]
        verdict += (
            f" The fit has {ours.sizes[0]} x {ours.sizes[1]} with {ours.icl:,.1f}. They place "
            f"{differing:,.0f} students differently."
        )
    if caution := near_equal_sentence(gaps):
        verdict += f" {caution}"
        if ours and theirs.icl < ours.icl - _TIE:
            warn(f"{caution} The procedure then needs more starts; see starts_study().")
    table = record.table()
    details = {"partition": theirs, "block_probability": blocks, "profile_gaps": gaps}
    plot = partial(plots.icl_plot, table)
    return CheckResult("Variational Bayes, then ICL", verdict, table, plot, details=details)


def _try_starts(
    model: "LatentBlockModel", truth: Mapping[str, Any], starts: list[int], replicate: Replicate
) -> pd.DataFrame:
    cohort: Any = model.simulate(truth, replicate.rng).model
    search, sizes = (
        cohort._search(replicate.rng).run(),
        truth[model.design.block_variable].shape[:2],
    )
    rows = []
    for record in procedure(cohort, sizes, starts, replicate.rng):
        shortfall = search.found[search.best].icl - record.found[record.best].icl
        rows.append((record.best == sizes, record.best == search.best, shortfall < _TIE, shortfall))
    columns = ["true_sizes", "best_sizes", "best_icl", "icl_shortfall"]
    return pd.DataFrame(rows, pd.Index(starts, name="starts"), columns)


def starts_study(
    fit: "LatentBlockFit", starts: Any, replicates: int, options: Mapping[str, Any]
) -> CheckResult:
    """Run the procedure on simulated cohorts. See ``fit.starts_study``."""
    counts = whole_numbers("starts", starts, 1)
    task = partial(_try_starts, fit.model._reopened(), fit._groups.mean_parameters(), counts)
    done = run_replicates(task, whole_number("replicates", replicates), options, "Starts")
    rows = pd.concat(done.results, names=["replicate"])
    table = rows.groupby("starts").mean()
    enough = table.index[table["best_sizes"][::-1].cummin()[::-1] >= _ENOUGH]
    verdict = (
        f"Over {len(done.results)} simulated cohorts, the procedure chose the sizes with the best "
        + (
            f"ICL at least {_ENOUGH:.0%} of the time from {enough[0]} starts on."
            if len(enough)
            else f"ICL only {table['best_sizes'].iloc[-1]:.0%} of the time at {counts[-1]} starts."
        )
    )
    return CheckResult(
        "How many starts are enough",
        verdict + done.caveat,
        table,
        partial(plots.starts_plot, table),
        details={"replicates": rows},
        **done.counts,
    )
