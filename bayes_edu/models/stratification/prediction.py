"""Predict effects, traits and outcomes, for new students or for those in the trial."""

import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.data.labels import locate
from bayes_edu.data.table import Table
from bayes_edu.models.stratification.quantities import columns_of, effect_at
from bayes_edu.models.stratification.trial import Grouping
from bayes_edu.output.tables import intervals

if TYPE_CHECKING:
    from bayes_edu.models.stratification.fit import StratificationFit
    from bayes_edu.models.stratification.model import LatentPrincipalStratification

_VALUES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class _Membership:
    """Each row's position in a grouping, which is -1 for a new level, and its label."""

    index: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, grouping: Grouping, table: Table | None) -> "_Membership":
        if table is None:
            return cls(grouping.index, grouping.labels[grouping.index])
        if grouping.column not in [*table.frame.columns, *table.frame.index.names]:
            return cls(np.full(len(table), -1), np.full(len(table), ""))
        labels = table.labels(grouping.column)
        return cls(locate(labels, grouping.labels), np.asarray(labels))

    def effects(self, rows: slice, known: np.ndarray, sd: np.ndarray, key: list[int]) -> np.ndarray:
        """Look up the known levels. A new label's draws depend on the label alone."""
        index, labels = self.index[rows], self.labels[rows]
        effects = known[:, index].astype(float)
        for label in np.unique(labels[index < 0]):
            rng = np.random.default_rng([*key, zlib.crc32(str(label).encode())])
            effects[:, labels == label] = sd * rng.standard_normal((len(known), 1))
        return effects


class Predictor:
    """Draws for some rows at a time, as (draw, row). Without a table, the rows are the trial's."""

    def __init__(
        self,
        model: "LatentPrincipalStratification",
        draws: xr.Dataset,
        seed: int,
        table: Table | None = None,
    ) -> None:
        self.model, self.draws, self.seed, self.table = model, draws, seed, table
        trial = model.trial
        self.x = trial.covariates if table is None else trial.design.apply(table)
        self.groups = [_Membership.of(group, table) for group in trial.groups]
        self.rng = np.random.default_rng(self.seed)

    def _terms(self, side: str, rows: slice) -> np.ndarray:
        x, first = self.x[rows], self.model.trial.first_level
        total = columns_of(self.draws, f"standardized_{side}_coefficients")[:, : x.shape[1]] @ x.T
        raw, sds = (columns_of(self.draws, f"{side}_group_{part}") for part in ("raw", "sd"))
        for k, group in enumerate(self.groups):
            key = [self.seed, k, int(side == "trait")]
            total += sds[:, [k]] * group.effects(
                rows, raw[:, first[k] : first[k + 1]], np.ones(1), key
            )
        return total

    def trait(self, rows: slice) -> np.ndarray:
        """Draw each student's own trait."""
        if self.table is None:
            return columns_of(self.draws, "trait")[:, rows]
        return self.rng.normal(self._terms("trait", rows), columns_of(self.draws, "trait_sd"))

    def effect(self, rows: slice) -> np.ndarray:
        """Draw the effect at a trial student's trait, or its mean over a new student's."""
        if self.table is None:
            return effect_at(self.draws, self.trait(rows))
        bend = columns_of(self.draws, "effect_curvature") * columns_of(self.draws, "trait_sd") ** 2
        return effect_at(self.draws, self._terms("trait", rows)) + bend

    def baseline(self, rows: slice, block: _Membership | None) -> np.ndarray:
        """Draw the outcome's terms that involve neither trait nor treatment."""
        total = columns_of(self.draws, "intercept") + self._terms("outcome", rows)
        if block:
            known = columns_of(self.draws, "block_effect")
            total += block.effects(rows, known, known.std(axis=1, keepdims=True), [self.seed])
        return total

    def blocks(self) -> _Membership | None:
        """Return the rows' blocks, if the trial has any."""
        block = self.model.trial.block
        return _Membership.of(block, self.table) if block else None

    def outcome(self, rows: slice, arm: np.ndarray, block: _Membership | None) -> np.ndarray:
        """Draw each student's outcome in the given arm."""
        trait, arm = self.trait(rows), arm[rows]
        mean = self.baseline(rows, block) + columns_of(self.draws, "control_slope") * trait
        mean += arm * effect_at(self.draws, trait)
        return self.rng.normal(mean, columns_of(self.draws, "outcome_sd")[:, arm])

    def chunks(self) -> list[slice]:
        """Split the rows so that the draws of each part are small."""
        step = max(1, _VALUES_AT_ONCE // (self.draws.sizes["chain"] * self.draws.sizes["draw"]))
        return [slice(first, first + step) for first in range(0, len(self.x), step)]

    def control_log_likelihood(self) -> np.ndarray:
        """Return the log density of tested control students' outcomes, over their own traits."""
        trial, slope = self.model.trial, columns_of(self.draws, "control_slope")
        outcome = self.model.tables["students"][self.model.options["outcome"]].to_numpy()
        variance = columns_of(self.draws, "outcome_sd")[:, :1] ** 2
        variance = variance + (slope * columns_of(self.draws, "trait_sd")) ** 2
        wanted, block, parts = trial.tested & (trial.arm == 0), self.blocks(), []
        for rows in self.chunks():
            miss = outcome[rows] - self.baseline(rows, block) - slope * self._terms("trait", rows)
            parts.append(
                -0.5 * (miss[:, wanted[rows]] ** 2 / variance + np.log(2 * np.pi * variance))
            )
        return np.hstack(parts)


def predict(
    fit: "StratificationFit", new: pd.DataFrame | None, target: str, prob: float
) -> pd.DataFrame:
    """Summarize the predictions. See ``StratificationFit.predict``."""
    model, table = fit.model, None if new is None else Table(new, "new")
    predictor = Predictor(model, fit.raw, fit.settings.seed, table)
    memberships = dict(zip((g.column for g in model.trial.groups), predictor.groups, strict=True))
    if target == "outcome":
        treatment, block = model.options["treatment"], predictor.blocks()
        arm = model.trial.arm if table is None else table.binary(treatment).to_numpy(int)
        draws = (predictor.outcome(rows, arm, block) for rows in predictor.chunks())
        memberships |= {model.options["block"]: block} if block else {}
    else:
        draws = (getattr(predictor, target)(rows) for rows in predictor.chunks())
    result = pd.concat(intervals(part, prob) for part in draws)
    if new is None:
        return result.set_axis(pd.Index(model.coords["student"], name=model.options["student"]))
    flags = {f"new_{column}": member.index < 0 for column, member in memberships.items()}
    return result.set_axis(new.index).assign(**flags)
