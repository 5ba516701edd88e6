"""Are the singular values larger than in a school without interaction?"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.errors import whole_number
from bayes_edu.models.interaction import plots
from bayes_edu.models.interaction.analyses.classical import Completion, LowRank
from bayes_edu.models.interaction.draws import Draws, Posterior
from bayes_edu.output.tables import intervals

_NULL_DRAWS = 20


def _leading(solution: LowRank, count: int) -> np.ndarray:
    return np.append(solution.values, np.zeros(count))[:count]


def _null_values(
    problem: Completion,
    draws: Draws,
    size: float,
    penalty: float,
    rank: int,
    replicate: Replicate,
) -> np.ndarray:
    """Simulate from one draw, with its scale, noise and growth, but without its interaction."""
    draw, rows = draws.take([replicate.index % len(draws)]), draws.book.rows
    interaction = draw.interaction(rows)
    # Without an interaction, its variance would be part of the noise.
    means = draw.means(rows) - interaction + replicate.rng.permutation(interaction, axis=1)
    uniform = replicate.rng.uniform(1e-12, 1, means.shape)
    scores = draws.book.family.scores(means, draw.noise_sds(rows), draw.values, uniform)[0]
    residuals = problem.main_effects(scores)[0]
    return _leading(problem.solve(residuals * size / residuals.std(), penalty, 1e-3), rank)


def singular_values(
    fit: Posterior, rank: int, replicates: int, options: Mapping[str, Any]
) -> CheckResult:
    """Compare with additive schools on the same pairs. See ``InteractionFit.singular_values``."""
    problem = Completion(fit.book)
    residuals = problem.main_effects(fit.scores)[0]
    penalty, solution = problem.solve_for_rank(residuals, whole_number("rank", rank))
    draws = fit.draws.at_most(_NULL_DRAWS)
    task = partial(_null_values, problem, draws, residuals.std(), penalty, rank)
    done = run_replicates(task, whole_number("replicates", replicates, 20), options, "Null band")
    null, observed = np.array(list(done.results.values())), _leading(solution, rank)
    table = intervals(null, index=pd.RangeIndex(1, rank + 1, name="factor"))
    table.insert(0, "observed", observed)
    table["p_value"] = (1 + (null >= observed).sum(axis=0)) / (1 + len(null))
    above = int((table["p_value"] <= 0.05).cumprod().sum())
    verdict = (
        f"The first {above} of {rank} singular values exceed those of 95% of the schools"
        if above
        else "The first singular value is within the range of schools"
    ) + " simulated without interaction on the same pairs"
    verdict += (
        ". Unequal noise can raise them too."
        if fit.book.family.plain
        else ", with the scale, noise and growth of the fit."
    )
    plot = partial(plots.band_plot, table, "singular value", "without interaction, 90%")
    return CheckResult("Singular values", verdict + done.caveat, table, plot, **done.counts)
