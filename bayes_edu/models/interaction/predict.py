"""Expected scores of any pairs, draw by draw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.data.labels import locate
from bayes_edu.data.table import Table
from bayes_edu.inference.draws import pooled, spaced
from bayes_edu.inference.memory import require_memory
from bayes_edu.inference.prediction import even_normals, predictions, summarize
from bayes_edu.kernels.compile import kernel
from bayes_edu.models.interaction.data.gradebook import Gradebook
from bayes_edu.models.interaction.data.people import People
from bayes_edu.models.interaction.identify import factor_scales

_ROLES = ("student", "teacher")


@dataclass(frozen=True)
class Posterior:
    """A fit's data and draws, as the graph names them and as aligned."""

    book: Gradebook
    scores: np.ndarray
    raw: xr.Dataset
    joint: xr.Dataset
    seed: int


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


def _strangers(fit: Posterior, people: People, rng: np.random.Generator) -> np.ndarray:
    """Draw a new person's terms from the population, once for each posterior draw."""
    terms = rng.normal(size=(fit.raw["noise_sd"].size, fit.book.slots + 1))
    if fit.book.slots:
        weights = pooled(fit.raw[f"{people.role}_weights"])
        variables = people.variables[rng.integers(len(people), size=len(terms))]
        terms[:, 1:] += weights[..., 0] + np.matvec(weights[..., 1:], variables)
    return terms.astype(np.float32)


def predict(fit: Posterior, new: pd.DataFrame, prob: float, noise: bool) -> pd.DataFrame:
    """Summarize each row's score. See ``InteractionFit.predict``."""
    book, raw, table = fit.book, fit.raw, Table(new, "new")
    student, teacher = (locate(table.labels(p.column), p.labels) for p in book.sides)
    covariates, rng = book.design.apply(table), np.random.default_rng(fit.seed)
    own_scales = [raw[f"{role}_scale"].to_numpy()[..., None] for role in _ROLES]
    scales = pooled(np.concatenate([*own_scales, factor_scales(raw)], axis=-1))
    sides = [
        (pooled(raw[f"{p.role}_raw"]), _strangers(fit, p, rng), (index < 0).any())
        for p, index in zip(book.sides, (student, teacher), strict=True)
    ]
    errors = bool(noise) * pooled(raw["noise_sd"]) * even_normals(len(scales), [fit.seed, 1])

    def draws_of(rows: slice) -> np.ndarray:
        means = np.repeat(pooled(raw["intercept"])[:, None], student[rows].size, axis=1)
        for draw, row in enumerate(means):
            students, teachers = (
                np.column_stack([known[draw], new[draw]]) if any_new else known[draw]
                for known, new, any_new in sides
            )
            add_pair_terms(row, students, teachers, scales[draw], student[rows], teacher[rows])
        if book.design.names:
            means += pooled(raw["standardized_coefficients"]) @ covariates[rows].T
        return means + (errors - errors.mean())[:, None]

    result = summarize(draws_of, len(table), len(scales), prob).set_axis(new.index)
    return predictions(result.assign(new_student=student < 0, new_teacher=teacher < 0), noise)


def completed(fit: Posterior, students: Any = slice(None)) -> np.ndarray:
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
    fit: Posterior,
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

    shape = (len(fit.book.students), len(fit.book.teachers))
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
