"""The graph's draws as plain arrays, and the latent mean of any rows under each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from bayes_edu.inference.draws import pooled
from bayes_edu.inference.prediction import level_effects
from bayes_edu.inference.sampler import Values
from bayes_edu.kernels.compile import kernel
from bayes_edu.models.interaction.data.gradebook import Gradebook, Rows


@kernel
def _add_pair_terms(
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


@dataclass(frozen=True)
class Draws:
    """Draws of the free variables along one first axis. Results are (draw, row).

    Whoever is new is drawn from the population, once for each draw, by the seed.
    """

    book: Gradebook
    values: Values
    seed: int = 0

    @classmethod
    def of(cls, book: Gradebook, raw: xr.Dataset, seed: int) -> Self:
        """Pool a fit's chains."""
        return cls(book, {str(name): pooled(draws) for name, draws in raw.items()}, seed)

    def __len__(self) -> int:
        return len(self.values["intercept"])

    def take(self, draws: Any) -> "Draws":
        """Return some of the draws."""
        return Draws(self.book, {name: x[draws] for name, x in self.values.items()}, self.seed)

    def at_most(self, count: int) -> "Draws":
        """Return evenly spaced draws, without copying them."""
        return self.take(slice(None, None, -(-len(self) // count)))

    @cached_property
    def factor_scales(self) -> np.ndarray:
        """The scales as (draw, slot), with zeros for the factors out of use."""
        scales = self.values.get("factor_scale", np.empty((len(self), 0)))
        ranks = self.values.get("rank", np.full(len(self), self.book.slots))
        return scales * (np.arange(self.book.slots) < ranks[:, None])

    @cached_property
    def _strangers(self) -> list[np.ndarray]:
        """A new student's terms, and a new teacher's."""
        rng, sides = np.random.default_rng(self.seed), []
        for people in self.book.sides:
            terms = rng.normal(size=(len(self), self.book.slots + 1))
            if self.book.slots:
                weights = self.values[f"{people.role}_weights"]
                variables = people.variables[rng.integers(len(people), size=len(terms))]
                terms[:, 1:] += weights[..., 0] + np.matvec(weights[..., 1:], variables)
            sides.append(terms.astype(np.float32))
        return sides

    @cached_property
    def _centres(self) -> list[np.ndarray]:
        """The mean of each term over the fitted students, and over the teachers."""
        return [self.values[f"{people.role}_raw"].mean(axis=-1) for people in self.book.sides]

    def _pair_terms(self, rows: Rows, student_sd: np.ndarray, teacher_sd: np.ndarray) -> np.ndarray:
        scales = np.column_stack([student_sd, teacher_sd, self.factor_scales])
        raws = [self.values[f"{people.role}_raw"] for people in self.book.sides]
        any_new = [(index < 0).any() for index in rows[:2]]
        means = np.zeros((len(self), rows.student.size))
        for draw, row in enumerate(means):
            students, teachers = (
                np.column_stack([raw[draw], self._strangers[k][draw]]) if any_new[k] else raw[draw]
                for k, raw in enumerate(raws)
            )
            _add_pair_terms(row, students, teachers, scales[draw], rows.student, rows.teacher)
        return means

    def setting_means(self, rows: Rows) -> np.ndarray:
        """Return all that does not depend on the teacher, but for the student's main effect."""
        book, values = self.book, self.values
        means = np.repeat(values["intercept"][:, None], rows.student.size, axis=1)
        if book.design.names:
            means += values["standardized_coefficients"] @ rows.covariates.T
        for k, level in enumerate(rows.groups.T):
            raw = values["group_raw"][:, book.group_starts[k] : book.group_starts[k + 1]]
            effects = level_effects(raw, level, level, [self.seed, 2, k])
            means += values["group_scale"][:, k, None] * effects
        for k in range(book.growth.trends):
            sizes = level_effects(
                values["trend_raw"][:, k], rows.student, rows.student, [self.seed, 3, k]
            )
            shape = values["trend_scale"][:, k, None] * values["trend_shape"][:, k]
            means += sizes * (shape @ book.growth.features(rows.covariates).T)
        return means

    def means(self, rows: Rows) -> np.ndarray:
        """Return the latent means."""
        sds = self.values["student_scale"], self.values["teacher_scale"]
        return self._pair_terms(rows, *sds) + self.setting_means(rows)

    def interaction(self, rows: Rows) -> np.ndarray:
        """Return the double-centred product, for people in the fit.

        What a factor adds for an average student is a teacher's effect, and the other way round.
        """
        total, (left, right) = np.zeros((len(self), rows.student.size)), self._centres
        for slot, scale in enumerate(self.factor_scales.T, 1):
            if (used := np.flatnonzero(scale)[:, None]).size:
                u = self.values["student_raw"][used, slot, rows.student] - left[used, slot]
                v = self.values["teacher_raw"][used, slot, rows.teacher] - right[used, slot]
                total[used[:, 0]] += scale[used] * u * v
        return total

    def noise_sds(self, rows: Rows) -> np.ndarray:
        """Return the noise SDs, in a shape that broadcasts."""
        family, rng = self.book.family, np.random.default_rng([self.seed, 4])
        usual = self.values[self.book.noise_name][:, None]
        index = {"student": rows.student, "teacher": rows.teacher}
        return usual * family.noise_scale(self.values, index, rng)

    def expected(self, rows: Rows, means: np.ndarray) -> np.ndarray:
        """Return the expected scores at these latent means, in the user's units."""
        return self.book.family.expected(means, self.noise_sds(rows), self.values)


@dataclass(frozen=True)
class Posterior:
    """A fit's data and its draws: as the graph names them, as aligned, and as plain arrays."""

    book: Gradebook
    scores: np.ndarray
    raw: xr.Dataset
    joint: xr.Dataset
    draws: Draws
