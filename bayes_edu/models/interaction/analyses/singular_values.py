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
from bayes_edu.models.interaction.predict import Posterior
from bayes_edu.output.tables import intervals


def _leading(solution: LowRank, count: int) -> np.ndarray:
    return np.append(solution.values, np.zeros(count))[:count]


def _null_values(
    problem: Completion, sizes: list[float], penalty: float, rank: int, replicate: Replicate
) -> np.ndarray:
    rng, (students, teachers) = replicate.rng, problem.shape
    student_sd, teacher_sd, residual_size, noise_sd = sizes
    effects = rng.normal(0, student_sd, students)[problem.rows]
    effects += rng.normal(0, teacher_sd, teachers)[problem.columns]
    scores = effects[problem.pair] + rng.normal(0, noise_sd, problem.pair.size)
    residuals = problem.main_effects(scores)[0]
    residuals *= residual_size / residuals.std()
    return _leading(problem.solve(residuals, penalty, tolerance=1e-3), rank)


def singular_values(
    fit: Posterior, rank: int, replicates: int, options: Mapping[str, Any]
) -> CheckResult:
    """Compare with additive schools on the same pairs. See ``InteractionFit.singular_values``."""
    problem, posterior = Completion(fit.book), fit.joint
    residuals = problem.main_effects(fit.scores)[0]
    penalty, solution = problem.solve_for_rank(residuals, whole_number("rank", rank))
    # Without an interaction, its variance would be part of the noise.
    noise_sd = np.hypot(posterior["noise_sd"], posterior["interaction_sd"])
    student_sd, teacher_sd = (float(posterior[f"{r}_sd"].mean()) for r in ("student", "teacher"))
    sizes = [student_sd, teacher_sd, residuals.std(), float(noise_sd.mean())]
    task = partial(_null_values, problem, sizes, penalty, rank)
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
    ) + " simulated without interaction on the same pairs. Unequal noise can raise them too."
    plot = partial(plots.band_plot, table, "singular value", "without interaction, 90%")
    return CheckResult("Singular values", verdict + done.caveat, table, plot, **done.counts)
