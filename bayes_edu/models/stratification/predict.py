"""Predict effects, traits and outcomes, for new students or for those in the trial."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from numpy.polynomial.hermite_e import hermegauss

from bayes_edu.data.labels import locate
from bayes_edu.data.table import Table
from bayes_edu.inference.prediction import even_normals, even_uniforms, level_effects, summarize
from bayes_edu.models.stratification.data.specification import Specification
from bayes_edu.models.stratification.data.trial import Grouping, Trial
from bayes_edu.models.stratification.quantities import columns_of, effect_at, noise_sd, of_arm

type Rows = slice | np.ndarray

_STUDENTS_FOR_CURVES = 1000
_POINTS = 5


def over_normal(function: Callable[[float], np.ndarray]) -> np.ndarray:
    """Average a function of a standard normal value, by Gauss and Hermite's rule."""
    nodes, weights = hermegauss(_POINTS)
    total = sum(w * function(x) for x, w in zip(nodes, weights, strict=True))
    return np.asarray(total / weights.sum())


@dataclass(frozen=True)
class Membership:
    """Each row's position in a grouping, which is -1 for a new level, and its label."""

    index: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, trial: Trial, grouping: Grouping, table: Table | None) -> "Membership":
        """Find the rows of a table, or without one those of the trial, in a grouping."""
        if table is None:
            return cls(grouping.index, grouping.labels[grouping.index])
        if grouping.column not in [*table.frame.columns, *table.frame.index.names]:
            return cls(np.full(len(table), -1), np.full(len(table), ""))
        labels = trial.nesting.labels(table, grouping.column)
        return cls(locate(labels, grouping.labels), np.asarray(labels))


class Predictor:
    """Draws for some rows at a time, as (draw, row). Without a table, the rows are the trial's."""

    def __init__(
        self, spec: Specification, draws: xr.Dataset, seed: int, table: Table | None = None
    ) -> None:
        self.spec, self.draws, self.seed, self.table = spec, draws, seed, table
        trial = self.trial = spec.trial
        self.x = trial.covariates if table is None else trial.design.apply(table)
        self.groups = {group.column: Membership.of(trial, group, table) for group in trial.groups}
        self.of = [draws, *(of_arm(draws, name) for name in trial.names[1:])]
        self.count = draws.sizes["chain"] * draws.sizes["draw"]

    @cached_property
    def block(self) -> Membership | None:
        """The rows' blocks, if the trial has any."""
        block = self.trial.block
        return Membership.of(self.trial, block, self.table) if block else None

    def _terms(self, side: str, arm: int, rows: Rows) -> np.ndarray:
        x, first, draws = self.x[rows], self.trial.first_level, self.of[arm]
        total = columns_of(draws, f"standardized_{side}_coefficients")[:, : x.shape[1]] @ x.T
        raw, sds = (columns_of(draws, f"{side}_group_{part}") for part in ("raw", "sd"))
        for k, group in enumerate(self.groups.values()):
            known, seed = raw[:, first[k] : first[k + 1]], [self.seed, k, arm]
            total += sds[:, [k]] * level_effects(known, group.index[rows], group.labels[rows], seed)
        return total

    def expected_trait(self, arm: int, rows: Rows) -> np.ndarray:
        """Return the mean of an arm's trait among students with these covariates and groups."""
        return self._terms("trait", arm, rows)

    def trait(self, arm: int, rows: Rows) -> np.ndarray:
        """Return each student's own value of an arm's trait."""
        if self.table is None:
            return columns_of(self.of[arm], "trait")[:, rows]
        noise = even_normals(self.count, [self.seed, arm, 0, 1])[:, None]
        return self.expected_trait(arm, rows) + columns_of(self.of[arm], "trait_sd") * noise

    def control_mean(self, rows: Rows) -> np.ndarray:
        """Return the mean latent outcome under control, with each trait at its expected value."""
        total = columns_of(self.draws, "intercept") + self._terms("outcome", 0, rows)
        if block := self.block:
            known = columns_of(self.draws, "block_effect")
            place = block.index[rows], block.labels[rows]
            total += level_effects(known, *place, [self.seed], known.std(axis=1))
        for arm in self.trial.logged:
            total += columns_of(self.of[arm], "control_slope") * self.expected_trait(arm, rows)
        return total

    def score(self, mean: np.ndarray, arm: int, known: int) -> np.ndarray:
        """Return the expected outcome in an arm, at latent means that hold one arm's trait."""
        family = self.spec.family
        sd = noise_sd(self.spec, self.draws, arm, known)
        return family.expected(mean, sd, family.pooled(self.draws))

    def _moderated(self, arm: int, rows: Rows) -> np.ndarray:
        x, draws = self.x[rows], self.of[arm]
        moderation = columns_of(draws, "standardized_moderation")[:, : x.shape[1]]
        return columns_of(draws, "effect_intercept") + moderation @ x.T

    def _over_trait(
        self, arm: int, rows: Rows, own: bool, function: Callable[..., np.ndarray]
    ) -> np.ndarray:
        """Apply a function to what a trait adds to the control mean, and to the latent effect.

        It is taken at each student's ``own`` trait, or else averaged over students like them.
        """
        if arm not in self.trial.logged:
            return function(0.0, self._moderated(arm, rows))
        draws, expected = self.of[arm], self.expected_trait(arm, rows)

        def at(trait: np.ndarray) -> np.ndarray:
            added = columns_of(draws, "control_slope") * (trait - expected)
            return function(added, effect_at(draws, trait))

        if own:
            return at(self.trait(arm, rows))
        return over_normal(lambda z: at(expected + z * columns_of(draws, "trait_sd")))

    def effect(self, arm: int, rows: Rows, noise: bool) -> np.ndarray:
        """Return an arm's effect in the outcome's units."""
        own = noise or self.table is None
        if self.spec.family.plain:
            return self._over_trait(arm, rows, own, lambda _, effect: effect)
        control = self.control_mean(rows)

        def gain(added: np.ndarray, effect: np.ndarray) -> np.ndarray:
            mean = control + added
            return self.score(mean + effect, arm, arm) - self.score(mean, 0, arm)

        return self._over_trait(arm, rows, own, gain)

    def latent(self, arm: int, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and SD of the latent outcomes of students in one arm, as in the graph."""
        mean = self.control_mean(rows)
        if arm:
            mean += self._over_trait(arm, rows, True, np.add)
        if self.table is not None or self.spec.family.tails:
            return mean, noise_sd(self.spec, self.draws, arm, arm)
        for other in self.trial.logged[self.trial.logged != arm]:
            away = self.trait(other, rows) - self.expected_trait(other, rows)
            mean += columns_of(self.of[other], "control_slope") * away
        return mean, columns_of(self.draws, "outcome_sd")[:, [arm]]

    def _outcome_in(self, arm: int, rows: Rows, noise: bool) -> np.ndarray:
        family, own = self.spec.family, self.spec.family.pooled(self.draws)
        if noise:
            uniform = even_uniforms(self.count, [self.seed, 0, 0, 2])[:, None]
            return family.scores(*self.latent(arm, rows), own, uniform)
        if self.table is None or not arm:
            return family.expected(*self.latent(arm, rows), own)
        control = self.control_mean(rows)
        return self._over_trait(
            arm, rows, False, lambda added, effect: self.score(control + added + effect, arm, arm)
        )

    def outcome(self, arms: np.ndarray, rows: Rows, noise: bool) -> np.ndarray:
        """Return each student's outcome in the arm that ``arms`` gives."""
        places = np.arange(arms.size)[rows]
        result = np.empty((self.count, places.size))
        for arm in np.unique(arms[places]):
            within = arms[places] == arm
            result[:, within] = self._outcome_in(int(arm), places[within], noise)
        return result

    def summary(self, draws_of: Callable[[slice], np.ndarray], prob: float) -> pd.DataFrame:
        """Summarize these draws for every row."""
        return summarize(draws_of, len(self.x), 2 * self.count, prob)

    def lines(self, arm: int, grid: np.ndarray, latent: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the expected outcomes along an arm's trait, under control and in that arm.

        On the latent scale all else is held at its average. In the outcome's units they average
        over the students with that trait, who are also nearer to the scale's ends for other causes.
        """
        draws, size = self.of[arm], self.trial.arm.size
        slope, effect = columns_of(draws, "control_slope"), effect_at(draws, grid)
        control = self._mean_rest(arm) + slope * grid
        if latent:
            return control, control + effect
        rows = np.random.default_rng(0).permutation(size)[:_STUDENTS_FOR_CURVES]
        expected, centre = self.expected_trait(arm, rows), columns_of(draws, "sample_trait_mean")
        rest = self.control_mean(rows) - slope * expected
        rest, expected = (x - x.mean(axis=1, keepdims=True) for x in (rest, expected))
        shared, own, other = (
            np.mean(x, axis=1, keepdims=True) for x in (rest * expected, expected**2, rest**2)
        )
        lean = shared / (own + columns_of(draws, "trait_sd") ** 2)
        control, sd = control + lean * (grid - centre), np.sqrt(other - lean * shared)
        return (
            over_normal(lambda z: self.score(control + z * sd, 0, arm)),
            over_normal(lambda z: self.score(control + effect + z * sd, arm, arm)),
        )

    def _mean_rest(self, arm: int) -> np.ndarray:
        """Average the terms of the control mean, but this arm's trait, over the trial."""
        trial, draws = self.trial, self.draws
        total = columns_of(draws, "intercept").copy()
        for k, group in enumerate(trial.groups):
            raw = columns_of(draws, "outcome_group_raw")[:, trial.first_level[k] :][:, : len(group)]
            mean = raw @ np.bincount(group.index)[:, None] / trial.arm.size
            total += columns_of(draws, "outcome_group_sd")[:, [k]] * mean
        if trial.block:
            sizes = np.bincount(trial.block.index)[:, None]
            total += columns_of(draws, "block_effect") @ sizes / trial.arm.size
        others = columns_of(draws, "control_slope") * columns_of(draws, "sample_trait_mean")
        return total + others[:, trial.logged != arm].sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class LatentOutcomes:
    """In one draw, as (1, tested student): latent means and SDs, and normal residuals."""

    mean: np.ndarray
    sd: np.ndarray
    residual: np.ndarray

    @classmethod
    def of(cls, spec: Specification, draw: xr.Dataset, outcome: np.ndarray) -> "LatentOutcomes":
        """Place the observed outcomes on the latent scale."""
        predictor, tested = Predictor(spec, draw, 0), np.flatnonzero(spec.trial.tested)
        mean, sd = np.empty((2, 1, tested.size))
        for arm in range(len(spec.trial.names)):
            within = spec.trial.arm[tested] == arm
            mean[:, within], sd[:, within] = predictor.latent(arm, tested[within])
        return cls(mean, sd, spec.family.residuals(outcome, mean, sd, spec.family.pooled(draw)))
