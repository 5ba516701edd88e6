"""Expected scores of any pairs, draw by draw."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_edu.data.labels import locate
from bayes_edu.data.table import Table
from bayes_edu.inference.draws import pooled, spaced
from bayes_edu.inference.memory import require_memory
from bayes_edu.kernels.compile import kernel
from bayes_edu.models.interaction.identify import factor_scales
from bayes_edu.models.interaction.people import People
from bayes_edu.output.tables import intervals

if TYPE_CHECKING:
    from bayes_edu.models.interaction.fit import InteractionFit

_CHUNK_VALUES = 8_000_000
_ROLES = ("student", "teacher")


@kernel
def add_pair_terms(
    means: np.ndarray,
    students: np.ndarray,
    teachers: np.ndarray,
    scales: np.ndarray,
    student: np.ndarray,
    teacher: np.ndarray,
) -> None:
    """Add one draw's effects and product to each pair's mean.

    ``scales`` holds the two main effects' SDs, then each factor's.
    """
    for n in range(means.size):
        means[n] += scales[0] * students[0, student[n]] + scales[1] * teachers[0, teacher[n]]
    for term in range(1, students.shape[0]):
        scale = scales[term + 1]
        if scale != 0:
            for n in range(means.size):
                means[n] += scale * students[term, student[n]] * teachers[term, teacher[n]]


def _strangers(fit: "InteractionFit", people: People, rng: np.random.Generator) -> np.ndarray:
    """Draw a new person's terms from the population, once for each posterior draw."""
    terms = rng.normal(size=(fit.raw["noise_sd"].size, fit.model.slots + 1))
    if fit.model.slots:
        weights = pooled(fit.raw[f"{people.role}_weights"])
        variables = people.variables[rng.integers(len(people), size=len(terms))]
        terms[:, 1:] += weights[..., 0] + np.matvec(weights[..., 1:], variables)
    return terms.astype(np.float32)


def pair_draws(
    fit: "InteractionFit", student: np.ndarray, teacher: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield chunks of pairs, and their expected scores at average covariates as (draw, pair).

    A position of -1 stands for someone new, who is the same in every pair.
    """
    raw, rng = fit.raw, np.random.default_rng(fit.settings.seed)
    own_scales = [raw[f"{role}_scale"].to_numpy()[..., None] for role in _ROLES]
    scales = pooled(np.concatenate([*own_scales, factor_scales(raw)], axis=-1))
    sides = [
        (pooled(raw[f"{p.role}_raw"]), _strangers(fit, p, rng), (index < 0).any())
        for p, index in ((fit.model.students, student), (fit.model.teachers, teacher))
    ]
    step = max(1, _CHUNK_VALUES // len(scales))
    for start in range(0, student.size, step):
        chunk = slice(start, start + step)
        means = np.repeat(raw["intercept"].to_numpy().reshape(-1, 1), student[chunk].size, axis=1)
        for draw, row in enumerate(means):
            students, teachers = (
                np.column_stack([known[draw], new[draw]]) if any_new else known[draw]
                for known, new, any_new in sides
            )
            add_pair_terms(row, students, teachers, scales[draw], student[chunk], teacher[chunk])
        yield chunk, means


def predict(fit: "InteractionFit", new: pd.DataFrame, prob: float, noise: bool) -> pd.DataFrame:
    """Summarize each row's score. See ``InteractionFit.predict``."""
    model, table = fit.model, Table(new, "new")
    student, teacher = (
        locate(table.labels(model.options[people.role]), people.labels)
        for people in (model.students, model.teachers)
    )
    covariates = model.design.apply(table)
    noise_sd = fit.raw["noise_sd"].to_numpy().ravel()
    # Shuffled normal quantiles have less Monte Carlo error than normal draws.
    shuffled = np.random.default_rng([fit.settings.seed, 1]).permutation(noise_sd.size)
    errors = noise * noise_sd * ndtri((shuffled + 0.5) / noise_sd.size)
    parts = []
    for chunk, draws in pair_draws(fit, student, teacher):
        if model.design.names:
            draws += pooled(fit.raw["standardized_coefficients"]) @ covariates[chunk].T
        draws += (errors - errors.mean())[:, None]
        parts.append(intervals(draws, prob))
    result = pd.concat(parts).set_axis(new.index)
    return result.assign(new_student=student < 0, new_teacher=teacher < 0)


def completed(fit: "InteractionFit", students: Any = slice(None)) -> np.ndarray:
    """Return the posterior mean score of these students with every teacher."""
    raw = spaced(fit.raw, 2000).isel(student=students)
    shape = (raw.sizes["student"], raw.sizes["teacher"])
    require_memory(24.0 * shape[0] * shape[1], "The matrix of all pairs", "Use fewer students.")
    left, right = (
        (raw[f"{role}_scale"] * raw[f"{role}_raw"].sel(term=0)).mean(["chain", "draw"]).to_numpy()
        for role in _ROLES
    )
    matrix = float(raw["intercept"].mean()) + left[:, None] + right
    scales = pooled(factor_scales(raw)).astype(np.float32) / raw["noise_sd"].size
    for slot, scale in enumerate(scales.T):
        if scale.any():
            u, v = (pooled(raw[f"{r}_raw"][:, :, slot + 1]) for r in _ROLES)
            matrix += u.T @ (scale[:, None] * v)
    return matrix


def pair_contrast(
    fit: "InteractionFit",
    student: np.ndarray,
    teacher: np.ndarray,
    weights: np.ndarray,
    margins: tuple[np.ndarray, np.ndarray] | None = None,
) -> np.ndarray:
    """Return a weighted sum over pairs as (draw, part): teacher effects, then the interaction.

    With ``margins``, the same sum over independent students and teachers is subtracted. The
    interaction is double-centred, so what a factor adds for an average student is a teacher effect.
    """
    from scipy.sparse import coo_array

    shape = (len(fit.model.students), len(fit.model.teachers))
    pairs = coo_array((weights, (student, teacher)), shape).tocsr()
    teacher_weights = pairs.sum(axis=0) - (0 if margins is None else margins[1])
    parts = np.zeros((fit.raw["noise_sd"].size, 2))
    parts[:, 0] = pooled(fit.joint["teacher_effect"]) @ teacher_weights
    for slot, scale in enumerate(pooled(factor_scales(fit.raw)).T):
        if scale.any():
            u, v = (pooled(fit.raw[f"{r}_raw"][:, :, slot + 1]) for r in _ROLES)
            u, v = u - u.mean(axis=1, keepdims=True), v - v.mean(axis=1, keepdims=True)
            parts[:, 1] += scale * np.vecdot(u @ pairs, v)
            if margins is not None:
                parts[:, 1] -= scale * (u @ margins[0]) * (v @ margins[1])
    return parts
