"""Would the same factors be found again under new noise?"""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import subspace_angles

from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.errors import DataError, one_of, whole_number
from bayes_edu.models.interaction.analyses.classical import Completion, LowRank
from bayes_edu.models.interaction.draws import Posterior
from bayes_edu.models.interaction.identify import factor_draws
from bayes_edu.output.figures import forest
from bayes_edu.output.tables import intervals

if TYPE_CHECKING:
    from bayes_edu.models.interaction.model import InteractionFactorAnalysis

_NOISE_DRAWS = 8


def canonical_correlations(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """Return ``count`` canonical correlations of two sets of columns, 0 where one runs out."""
    centred = [np.asarray(x, float) - np.mean(x, axis=0) for x in (first, second)]
    found = np.cos(subspace_angles(*centred))[::-1] if first.size and second.size else []
    return np.append(found, np.zeros(count))[:count]


def _factors(solution: LowRank) -> list[np.ndarray]:
    return [solution.left[:, : solution.rank], solution.right[:, : solution.rank]]


def _classical_bootstrap(
    problem: Completion, solution: LowRank, penalty: float, noise_sd: float, replicate: Replicate
) -> np.ndarray:
    # Shrinking the fitted values a second time would erase every factor, so undo the first.
    size = np.where(solution.values > 0, solution.values + penalty, 0)
    scores = replicate.rng.normal(
        problem.fitted(solution._replace(values=size))[problem.pair], noise_sd
    )
    again = problem.solve_for_rank(scores, solution.rank)[1]
    pairs = zip(_factors(solution), _factors(again), strict=True)
    return np.concatenate([canonical_correlations(a, b, solution.rank) for a, b in pairs])


def _posterior_bootstrap(
    model: "InteractionFactorAnalysis", truths: list[dict], rank: int, replicate: Replicate
) -> np.ndarray:
    truth = truths[replicate.index]
    again = replicate.fit(model.simulate(truth, replicate.rng).model).joint
    in_use = slice(1, 1 + truth.get("rank", model.book.slots))
    return np.concatenate(
        [
            canonical_correlations(
                truth[f"{role}_raw"][in_use].T,
                again[f"{role}_factors"].mean(["chain", "draw"]).to_numpy(),
                rank,
            )
            for role in ("student", "teacher")
        ]
    )


def robustness(
    model: "InteractionFactorAnalysis",
    fit: Posterior,
    replicates: int,
    method: str,
    options: Mapping[str, Any],
) -> CheckResult:
    """Re-estimate the factors under new noise. See ``InteractionFit.robustness``."""
    count = whole_number("replicates", replicates, least=2)
    rank = factor_draws(fit.joint, "teacher").shape[-1]
    if one_of("method", method, ("soft_impute", "posterior")) == "posterior":
        places, free = np.linspace(0, len(fit.draws) - 1, count).astype(int), model._sampler().free
        truths = [{name: fit.draws.values[name][place] for name in free} for place in places]
        task = partial(_posterior_bootstrap, model, truths, rank)
    else:
        problem = Completion(fit.book)
        penalty, solution = problem.solve_for_rank(
            problem.main_effects(model.observed["score"])[0], rank
        )
        if not (rank := solution.rank):
            raise DataError("Soft-impute finds no factor in these scores.")
        some, rows = fit.draws.at_most(_NOISE_DRAWS), fit.book.rows
        noise_sd = float(np.std(fit.scores - some.expected(rows, some.means(rows))))
        task = partial(_classical_bootstrap, problem, solution, penalty, noise_sd)
    done = run_replicates(task, count, options, "Bootstrap")
    index = [
        f"{role} factors, pair {k + 1}" for role in ("student", "teacher") for k in range(rank)
    ]
    table = intervals(np.array(list(done.results.values())), index=index)
    students, teachers = (
        ", ".join(f"{x:.2f}" for x in half) for half in np.split(table["mean"].to_numpy(), 2)
    )
    verdict = (
        f"Under new noise, the factors' canonical correlations with the originals average "
        f"{students} for students and {teachers} for teachers. Values far below 1 mean that "
        "individuals' factors would not be found again."
    )
    plot = partial(forest, table, "canonical correlation")
    return CheckResult("Robustness", verdict + done.caveat, table, plot, **done.counts)
