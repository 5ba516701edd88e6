"""The paper's robustness study: would a smaller cohort give the same groups?"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.errors import DataError, whole_number
from bayes_edu.models.latent_block import plots
from bayes_edu.models.latent_block.analyses.classical import whole_numbers
from bayes_edu.models.latent_block.analyses.partition import agreement
from bayes_edu.models.latent_block.sampler.search import Sizes

if TYPE_CHECKING:
    from bayes_edu.models.latent_block.fit import LatentBlockFit
    from bayes_edu.models.latent_block.model import LatentBlockModel

_MOST_REDRAWS = 20


def stratified_sample(groups: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return sorted positions in which each group's count is within 1 of its exact share."""
    order = np.lexsort((rng.random(groups.size), groups))
    return np.sort(order[(np.arange(size) * groups.size + rng.integers(groups.size)) // size])


@dataclass(frozen=True)
class _Study:
    """Subsamples of the real cohort or, given a ``truth``, of a simulated one."""

    model: "LatentBlockModel"
    groups: np.ndarray
    reference: Sizes
    sizes: list[int]
    samples: int
    truth: Mapping[str, Any] | None

    def __call__(self, replicate: Replicate) -> pd.DataFrame:
        rng, rows = replicate.rng, []
        model, groups, redraws = self._cohort(rng) if self.truth else (self.model, self.groups, 0)
        for size in np.repeat(self.sizes, self.samples):
            students = stratified_sample(groups, size, rng)
            search = model._search(rng, students).run()
            same = agreement(groups[students], search.found[search.best].labels[0], unions=True)
            rows.append((size, *search.best, int(same["misclassified"]), same["adjusted_rand"]))
        columns = ["students", "student_groups", "item_groups", "misclassified", "adjusted_rand"]
        return pd.DataFrame(rows, columns=columns).assign(redraws=redraws)

    def _cohort(self, rng: np.random.Generator) -> tuple[Any, np.ndarray, int]:
        """Simulate, as the paper does, until the whole cohort gives the reference sizes."""
        for redraws in range(_MOST_REDRAWS):
            model: Any = self.model.simulate(self.truth, rng).model
            search = model._search(rng).run()
            if search.best == self.reference:
                return model, search.found[search.best].labels[0], redraws
        raise DataError(f"None of {_MOST_REDRAWS} simulated cohorts gave the fit's sizes.")


def summarize(rows: pd.DataFrame, reference: Sizes) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the averages for each sample size, and the share that chose each pair of sizes."""
    same_students = rows["student_groups"] == reference[0]
    measures = {
        "same_sizes": same_students & (rows["item_groups"] == reference[1]),
        "same_student_groups": same_students,
        "misclassified": rows["misclassified"],
        "misclassified_share": rows["misclassified"] / rows["students"],
        "adjusted_rand": rows["adjusted_rand"],
    }
    pairs = [rows["student_groups"], rows["item_groups"]]
    chosen = pd.crosstab(pairs, rows["students"], normalize="columns")
    return pd.DataFrame(measures).groupby(rows["students"]).mean(), chosen


def robustness(
    fit: "LatentBlockFit", sizes: Any, samples: int, simulations: int, options: Mapping[str, Any]
) -> CheckResult:
    """Choose the groups afresh in every subsample. See ``fit.robustness``."""
    partition, students = fit.partition(), len(fit.model.design.students)
    if sizes is None:
        step = max(1, int(float(f"{students / 7:.1g}")))
        sizes = range(max(step, 2), max(students, 3), step)
    sizes = whole_numbers("sizes", sizes, 2, students)
    samples, simulations = (
        whole_number("samples", samples),
        whole_number("simulations", simulations, 0),
    )
    study = _Study(
        fit.model._reopened(),
        partition.students.to_numpy(),
        partition.sizes,
        sizes,
        samples if simulations else 1,
        fit._groups.mean_parameters() if simulations else None,
    )
    done = run_replicates(study, simulations or samples, options, "Robustness")
    rows = pd.concat(done.results, names=["replicate", "sample"])
    table, chosen = summarize(rows, partition.sizes)
    verdict = " ".join(
        f"Of the samples of {size:,} students, {table['same_sizes'][size]:.0%} gave the "
        f"{partition.sizes[0]} x {partition.sizes[1]} groups of the whole cohort, and "
        f"{table['misclassified_share'][size]:.1%} of their students were misclassified."
        for size in dict.fromkeys([sizes[0], sizes[-1]])
    )
    if simulations:
        redraws = rows["redraws"].groupby("replicate").first().sum()
        verdict += f" The cohorts were simulated; {redraws} that gave other sizes were redrawn."
    if not table["same_student_groups"].eq(1).all():
        verdict += (
            " Merging whole groups misclassifies nobody, so read that count beside the adjusted "
            "Rand index."
        )
    return CheckResult(
        "Robustness to the number of students",
        verdict + done.caveat,
        table,
        partial(plots.robustness_plot, table, chosen),
        details={"sizes": chosen, "samples": rows},
        **done.counts,
    )
