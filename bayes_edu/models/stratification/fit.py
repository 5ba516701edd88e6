"""The results of latent principal stratification."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import DataError, one_of
from bayes_edu.fit import Fit, estimates
from bayes_edu.models.stratification import plots
from bayes_edu.models.stratification.identification import identification
from bayes_edu.models.stratification.prediction import Predictor, predict
from bayes_edu.models.stratification.quantities import columns_of, effect_at, mean_slope, trait_grid
from bayes_edu.models.stratification.share import observed_share
from bayes_edu.models.stratification.trial import ARMS
from bayes_edu.output.tables import PROB, intervals, number

if TYPE_CHECKING:
    from bayes_edu.models.stratification.model import LatentPrincipalStratification  # noqa: F401
    from bayes_edu.output.figures import Plot

_DRAWS_FOR_GRID = 20


class StratificationFit(Fit["LatentPrincipalStratification"]):
    """The posterior of a trial's effect along the latent trait."""

    @property
    def probability_negative(self) -> float:
        """The probability that the effect falls as the trait rises, at the mean trait."""
        return float((mean_slope(self.reported) < 0).mean())

    def _estimates(self, prob: float) -> pd.DataFrame:
        table = estimates(self.reported.drop_vars(self.model.monitors), prob)
        return pd.concat([table[:1], self.model.design_based(prob).to_frame().T, table[1:]])

    def _findings(self) -> list[str]:
        model, unit = self.model, self.model.trial.unit
        average, standardized = (
            number(self.reported[name].mean().item())
            for name in ("average_effect", "standardized_effect")
        )
        negative = f"{self.probability_negative:.2f}"
        negative = {"0.00": "under 0.01", "1.00": "over 0.99"}.get(negative, negative)
        findings = [
            f"The average effect on {model.outcome_label} is {average} ({standardized} SDs); the "
            f"design-based estimate is {number(model.design_based()['mean'])}.",
            f"Treatment is constant within each {unit.column}, so {unit.column} is treated as the "
            f"unit of randomization ({len(unit):,} units)."
            if unit
            else "Students are treated as randomized one by one. If classes or schools were "
            "randomized, name them in groups, or every interval will be too narrow.",
            f"The slope is negative with probability {negative}. It "
            "describes who gains most, and is not an effect of mastery. slope_per_sd and "
            "slope_per_iqr are in SDs of the outcome.",
            self.identification().verdict,
        ]
        control, treated = model.attrition()["share"]
        if control or treated:
            findings.append(
                f"The outcome is missing for {treated:.1%} of treated and {control:.1%} of control "
                "students. They stay in the model, which takes it to be missing at random."
            )
        return findings

    def _figures(self) -> Mapping[str, "Plot"]:
        return {
            "The effect along the trait": self.plot_effect(),
            "Expected outcomes in each arm": self.plot_potential_outcomes(),
            "The trait in each arm": self.plot_traits(),
            "Item difficulties": self.plot_items(),
            "How well the slope is identified": self.identification().plot(),
        }

    def _people(self) -> Mapping[str, pd.DataFrame]:
        return {"Students' traits": self.traits()}

    def _pointwise(self, group: str, draws: xr.Dataset, size: int, names: list[str]) -> xr.Dataset:
        """Score control outcomes over their own traits, which nothing else informs."""
        values = super()._pointwise(group, draws, size, names)
        if group == "log_likelihood" and "outcome" in values:
            trial, scores = self.model.trial, values["outcome"].to_numpy()
            marginal = Predictor(self.model, draws, self.settings.seed).control_log_likelihood()
            scores[..., trial.arm[trial.tested] == 0] = marginal.reshape(*scores.shape[:2], -1)
        return values

    def predict(
        self, new: pd.DataFrame | None = None, prob: float = PROB, target: str = "effect"
    ) -> pd.DataFrame:
        """Predict each student's expected effect, trait or outcome.

        Parameters
        ----------
        new
            New students, with the covariates and any of the groups. An unseen or absent group is
            drawn from the population. None gives the trial's students, using their own logs and
            outcomes too.
        prob
            The probability between ``lower`` and ``upper``.
        target
            ``"effect"``, ``"trait"``, or ``"outcome"``, which needs the treatment as 0 or 1. A
            new student's effect is averaged over the traits of students like them.

        Returns
        -------
        DataFrame
            ``mean``, ``sd``, ``lower`` and ``upper`` in the order of ``new``, with a flag such as
            ``new_school`` for each group.
        """
        return predict(self, new, one_of("target", target, ("effect", "trait", "outcome")), prob)

    def traits(self, prob: float = PROB) -> pd.DataFrame:
        """Return each student's trait, arm, number of items worked and share mastered."""
        trial = self.model.trial
        table = self.predict(prob=prob, target="trait")
        if "person_summary" in self.idata:
            table["mean"], table["sd"] = self.idata["person_summary"]["trait"].to_numpy()
        share = trial.student_means(self.model.observed["response"])
        return table.assign(arm=np.take(ARMS, trial.arm), worked=trial.worked, share=share)

    def items(self, prob: float = PROB) -> pd.DataFrame:
        """Return each item's difficulty, responses and share mastered, and any discrimination."""
        trial, posterior = self.model.trial, self.idata["posterior"].to_dataset()
        index = pd.Index(trial.items, name=self.model.options["item"])
        table = intervals(columns_of(posterior, "item_difficulty"), prob, index)
        if "item_discrimination" in posterior:
            slopes = intervals(columns_of(posterior, "item_discrimination"), prob, index)
            table = table.join(slopes.add_prefix("discrimination_"))
        worked = np.bincount(trial.item)
        share = np.bincount(trial.item, self.model.observed["response"]) / worked
        return table.assign(responses=worked, share=share)

    @cached_property
    def _some_traits(self) -> np.ndarray:
        draws = columns_of(self.raw, "trait")
        return draws[:: -(-len(draws) // _DRAWS_FOR_GRID)]

    def _grid(self, trait: Any) -> pd.Index:
        if trait is None:
            trait = trait_grid(self._some_traits)
        values = pd.to_numeric(np.ravel(trait), errors="coerce").astype(float)
        if not (values.size and np.isfinite(values).all()):
            raise DataError("trait must hold one or more finite numbers.")
        return pd.Index(values, name="trait")

    def effect_draws(self, trait: Any = None) -> pd.DataFrame:
        """Return the effect curve in each draw, with one column for each value of ``trait``."""
        grid = self._grid(trait)
        return pd.DataFrame(effect_at(self.reported, grid.to_numpy()), columns=grid)

    def effect_curve(self, trait: Any = None, prob: float = PROB) -> pd.DataFrame:
        """Return the effect at these values of the trait; by default, over its middle 95%."""
        draws = self.effect_draws(trait)
        return intervals(draws.to_numpy(), prob, draws.columns)

    def potential_outcomes(self, trait: Any = None, prob: float = PROB) -> pd.DataFrame:
        """Return each arm's expected outcome along the trait, all else held at its average."""
        trial, draws, grid = self.model.trial, self.raw, self._grid(trait)
        members = {"outcome_group_effect": trial.level.ravel()} if trial.groups else {}
        members |= {"block_effect": trial.block.index} if trial.block else {}
        base = columns_of(draws, "intercept")[:, 0] + sum(
            columns_of(self.joint, name) @ np.bincount(index) / trial.arm.size
            for name, index in members.items()
        )
        control = base[:, None] + columns_of(draws, "control_slope") * grid.to_numpy()
        lines = control, control + effect_at(draws, grid.to_numpy())
        tables = {arm: intervals(line, prob, grid) for arm, line in zip(ARMS, lines, strict=True)}
        return pd.concat(tables, names=["arm"])

    def identification(self) -> CheckResult:
        """Judge how well the data identify the slope, and test what that rests on.

        The table gives how well covariates predict the trait, how far a tighter prior moves the
        slope, and whether the covariates moderate the effect only through the trait.
        """
        return identification(self)

    def observed_share(self, prob: float = PROB, **options: Any) -> CheckResult:
        """Stratify on the observed share of items mastered in place of the trait, to compare.

        Parameters
        ----------
        prob
            The probability in each interval.
        **options
            ``random_seed``, ``draws``, ``cores`` and ``progressbar``; by default, this fit's.
        """
        return observed_share(self, prob, options)

    def plot_effect(self, prob: float = PROB) -> "Plot":
        """Draw the effect along the trait: its mean, its interval and some draws."""
        return plots.effect_plot(self.effect_draws(), prob, self.model.outcome_label)

    def plot_potential_outcomes(self, prob: float = PROB) -> "Plot":
        """Draw each arm's expected outcome along the trait."""
        return plots.outcomes_plot(self.potential_outcomes(prob=prob), self.model.outcome_label)

    def plot_traits(self) -> "Plot":
        """Draw the distribution of the trait in each arm, over posterior draws."""
        return plots.traits_plot(self._some_traits, self.model.trial.arm)

    def plot_items(self, prob: float = PROB) -> "Plot":
        """Draw the items' difficulties, from the easiest to the hardest."""
        return plots.items_plot(self.items(prob))

    def plot_work(self) -> "Plot":
        """Draw the share mastered and the trait against the number and difficulty of items worked.

        Each point is one treated student.
        """
        trial = self.model.trial
        difficulty = trial.student_means(self.items()["mean"].to_numpy()[trial.item])
        table = self.traits().rename(columns={"mean": "trait"}).assign(difficulty=difficulty)
        return plots.work_plot(
            table.loc[trial.worked > 0, ["share", "trait", "worked", "difficulty"]]
        )
