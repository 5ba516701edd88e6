"""Are the factors real, are they stable, and does the school already act on them?"""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.linalg import subspace_angles

from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.errors import DataError, one_of, whole_number
from bayes_edu.models.interaction import plots
from bayes_edu.models.interaction.prediction import completed, pair_contrast
from bayes_edu.models.interaction.soft_impute import Completion, LowRank
from bayes_edu.output.figures import forest
from bayes_edu.output.tables import intervals, number

if TYPE_CHECKING:
    from bayes_edu.models.interaction.fit import InteractionFit
    from bayes_edu.models.interaction.model import InteractionFactorAnalysis


def canonical_correlations(first: np.ndarray, second: np.ndarray, count: int) -> np.ndarray:
    """Return ``count`` canonical correlations of two sets of columns, 0 where one runs out."""
    centred = [np.asarray(x, float) - np.mean(x, axis=0) for x in (first, second)]
    found = np.cos(subspace_angles(*centred))[::-1] if first.size and second.size else []
    return np.append(found, np.zeros(count))[:count]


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
    fit: "InteractionFit", rank: int, replicates: int, options: Mapping[str, Any]
) -> CheckResult:
    """Compare with additive schools on the same pairs. See ``InteractionFit.singular_values``."""
    problem, posterior = Completion(fit.model), fit.idata["posterior"]
    residuals = problem.main_effects(fit.model.observed["score"])[0]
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
    in_use = slice(1, 1 + truth.get("rank", model.slots))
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
    fit: "InteractionFit", replicates: int, method: str, options: Mapping[str, Any]
) -> CheckResult:
    """Re-estimate the factors under new noise. See ``InteractionFit.robustness``."""
    model, count = fit.model, whole_number("replicates", replicates, least=2)
    rank = fit._factor_draws("teacher").shape[-1]
    if one_of("method", method, ("soft_impute", "posterior")) == "posterior":
        places = np.linspace(0, fit.raw["noise_sd"].size - 1, count).astype(int)
        draws = (
            fit.raw.isel(chain=c, draw=d)
            for c, d in zip(*np.unravel_index(places, fit.raw["noise_sd"].shape), strict=True)
        )
        truths = [{name: draw[name].to_numpy() for name in model._sampler().free} for draw in draws]
        task = partial(_posterior_bootstrap, model, truths, rank)
    else:
        problem = Completion(model)
        penalty, solution = problem.solve_for_rank(
            problem.main_effects(model.observed["score"])[0], rank
        )
        if not (rank := solution.rank):
            raise DataError("Soft-impute finds no factor in these scores.")
        noise_sd = float(fit.idata["posterior"]["noise_sd"].mean())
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


def matching(fit: "InteractionFit", prob: float) -> CheckResult:
    """Set the school's own pairs against random ones. See ``InteractionFit.matching``."""
    students, teachers = fit.model.students, fit.model.teachers
    size = students.index.size
    made = (students.index, teachers.index, np.full(size, 1 / size))
    # Dealing the same seats at random leaves every main effect as it is.
    draws = pair_contrast(fit, *made, (students.counts / size, teachers.counts / size))[:, 1:]
    table = intervals(draws, prob, ["gain of the school's pairs over random ones"])
    table["probability_positive"] = np.mean(draws > 0)
    gain = table.iloc[0]
    reading = "no better or worse than chance, as far as the data can tell"
    if gain["lower"] > 0 or gain["upper"] < 0:
        reading = "better than chance" if gain["lower"] > 0 else "worse than chance"
    verdict = (
        f"The school's pairs are {reading}: they gain {number(gain['mean'])} points "
        f"({number(gain['lower'])} to {number(gain['upper'])}) over a random deal of the same "
        "seats. The model takes pairs to be unrelated to the factors, which pulls this toward 0."
    )
    some = np.unique(np.linspace(0, len(students) - 1, min(len(students), 2000)).astype(int))
    matrix, kept = completed(fit, some), np.isin(students.index, some)
    scores = {
        "observed scores": fit.model.observed["score"],
        "predicted, observed pairs": matrix[
            some.searchsorted(students.index[kept]), teachers.index[kept]
        ],
        "predicted, all pairs": matrix.ravel(),
    }
    plot = partial(plots.distributions, scores, fit.model.score_label)
    described = pd.DataFrame({name: pd.Series(x).describe() for name, x in scores.items()}).T
    return CheckResult("Matching", verdict, table, plot, details={"scores": described})
