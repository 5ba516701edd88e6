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
from bayes_edu.models.latent_block.partition import Partition, agreement
from bayes_edu.models.latent_block.profiles import near_equal_sentence, profile_gaps
from bayes_edu.models.latent_block.search import Labels, Search, Sizes
from bayes_edu.models.latent_block.variational import variational_bayes

if TYPE_CHECKING:
    from bayes_edu.models.latent_block.fit import LatentBlockFit
    from bayes_edu.models.latent_block.model import LatentBlockModel

_BEYOND = 2  # the grid runs this far past the fit's sizes
_TIE = 1e-6
_ENOUGH = 0.95


def whole_numbers(option: str, values: Any, least: int, most: int | None = None) -> list[int]:
    """Return one whole number or several as a sorted list."""
    values = values if isinstance(values, Iterable) else [values]
    if numbers := sorted({whole_number(option, value, least, most) for value in values}):
        return numbers
    raise DataError(f"{option} must hold at least one number.")


def procedure(
    model: "LatentBlockModel", around: Sizes, starts: Sequence[int], rng: np.random.Generator
) -> list[Search]:
    """Keep each size's best solution among the first T starts; return one record for each T."""
    answers = model.design.indicators(model.observed["answer"]).astype(float)
    if answers.nnz > 0.1 * np.prod(answers.shape):
        answers = answers.toarray()
    records = [model._search(rng) for _ in starts]
    grid = (
        [size] if size else range(1, min(centre + _BEYOND, most) + 1)
        for size, centre, most in zip(model.sizes, around, records[0].most, strict=True)
    )
    for rows, columns in product(*grid):
        ends = variational_bayes(answers, (rows, columns), max(starts), model.block_priors, rng)
        for count, record in zip(starts, records, strict=True):
            best = ends.free_energy[:count].argmax()
            record.record((ends.students[best], ends.items[best]))
    return records


def _described(model: "LatentBlockModel", labels: Labels, icl: float) -> tuple[Partition, Any]:
    """Order the groups as a fit does, and estimate the block probabilities given them."""
    design, answer = model.design, model.observed["answer"]
    cells = pd.DataFrame({"student": labels[0][design.student], "item": labels[1][design.item]})
    ordered = {}
    for side, label, sign in (("student", labels[0], 1), ("item", labels[1], -1)):
        level = pd.Series(answer).groupby(cells[side]).mean().reindex(range(label.max() + 1))
        rank = np.argsort(sign * level.to_numpy()).argsort()
        cells[side] = rank[cells[side]]
        ordered[side] = pd.Series(
            rank[label], pd.Index(model.coords[side], name=side), name="group"
        )
    partition = Partition(ordered["student"], ordered["item"], icl)
    blocks = cells.assign(answer=answer).pivot_table("answer", "student", "item")
    blocks = blocks.reindex(index=range(partition.sizes[0]), columns=range(partition.sizes[1]))
    return partition, blocks.rename_axis(index="student_group", columns="item_group")


def compare_procedure(fit: "LatentBlockFit", starts: int, seed: int) -> CheckResult:
    """Run the procedure on the fit's data. See ``fit.variational``."""
    model, ours, starts = fit._reopened(), fit.partition(), whole_number("starts", starts)
    with one_blas_thread():
        (record,) = procedure(model, ours.sizes, [starts], np.random.default_rng(seed))
    best = record.found[record.best]
    theirs, blocks = _described(model, best.labels, best.icl)
    shares = (x.value_counts(normalize=True).sort_index() for x in (theirs.students, theirs.items))
    filled = blocks.fillna(model.observed["answer"].mean()).to_numpy()
    gaps = profile_gaps(filled, *(share.to_numpy() for share in shares))
    differing = agreement(ours.students, theirs.students)["misclassified"]
    verdict = (
        f"With {starts} starts at each size, it chose {theirs.sizes[0]} x {theirs.sizes[1]} groups "
        f"with exact ICL {theirs.icl:,.1f}; the fit has {ours.sizes[0]} x {ours.sizes[1]} with "
        f"{ours.icl:,.1f}. They place {differing:,.0f} students differently."
    )
    if caution := near_equal_sentence(gaps):
        verdict += f" {caution}"
        if theirs.icl < ours.icl - _TIE:
            warn(f"{caution} The procedure then needs more starts; see starts_study().")
    table = record.table()
    details = {"partition": theirs, "block_probability": blocks, "profile_gaps": gaps}
    plot = partial(plots.icl_plot, table)
    return CheckResult("Variational Bayes, then ICL", verdict, table, plot, details=details)


def _try_starts(
    model: "LatentBlockModel", truth: Mapping[str, Any], starts: list[int], replicate: Replicate
) -> pd.DataFrame:
    cohort: Any = model.simulate(truth, replicate.rng).model
    search, sizes = cohort._search(replicate.rng).run(), truth["block_probability"].shape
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
    task = partial(_try_starts, fit._reopened(), fit._mean_parameters(), counts)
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
