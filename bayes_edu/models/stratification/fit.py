"""The results of latent principal stratification."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, one_of
from bayes_edu.fit import Fit, estimates
from bayes_edu.inference import graph as graphs
from bayes_edu.inference.draws import spaced
from bayes_edu.inference.prediction import predictions
from bayes_edu.models.stratification import plots
from bayes_edu.models.stratification.analyses import findings
from bayes_edu.models.stratification.analyses.identification import identification
from bayes_edu.models.stratification.analyses.share import observed_share
from bayes_edu.models.stratification.graph import build_graph
from bayes_edu.models.stratification.predict import Predictor
from bayes_edu.models.stratification.quantities import (
    columns_of,
    effect_at,
    mean_slope,
    of_arm,
    stacked,
    trait_grid,
)
from bayes_edu.output.figures import Plot
from bayes_edu.output.tables import PROB, intervals

if TYPE_CHECKING:
    from bayes_edu.models.stratification.model import LatentPrincipalStratification  # noqa: F401

_DRAWS_FOR_GRID = 20
_DRAWS_THROUGH_THE_SCALE = 1000


class StratificationFit(Fit["LatentPrincipalStratification"]):
    """The posterior of a trial's effect along the latent trait.

    With several treated arms, a table holds each arm's rows under the first level of its index.
    """

    @property
    def probability_negative(self) -> Any:
        """The probability that the latent effect falls as the trait rises, at the mean trait.

        With several treated arms it is a Series, over those with logs.
        """
        chance = (mean_slope(self.reported) < 0).mean(["chain", "draw"])
        return chance.to_series().rename_axis("arm") if self.model.trial.several else float(chance)

    def _by_trait[R](self, make: Callable[[int, str], R]) -> dict[str, R]:
        names = self.model.trial.names
        return {names[arm]: make(arm, names[arm]) for arm in self.model.trial.logged}

    def _estimates(self, prob: float) -> pd.DataFrame:
        trial = self.model.trial
        hidden = [*self.model.monitors, "straightened_score"]
        table = estimates(self.reported.drop_vars(hidden, errors="ignore"), prob)
        classical = self.model.classical(prob).drop(columns=["units", "all_units"])
        if trial.several:
            classical.index = [f"{name}[{arm}]" for name, arm in classical.index]
        arms = len(trial.names) - 1
        return pd.concat([table[:arms], classical, table[arms:]])

    def _findings(self) -> list[str]:
        model, spec = self.model, self.model.specification
        classical = model.classical()
        return [
            findings.averages(spec.trial, self.reported, classical, model.outcome_label),
            findings.units(spec.trial, model._design_based(PROB, False)),
            *findings.slopes(spec, self.reported, self._by_trait(self._rise_in_scores)),
            self.identification().verdict,
            *spec.family.findings(self.raw),
            *findings.logs(spec.trial, model.data_summary),
            *findings.references(spec.trial),
            *findings.attrition(spec.trial, model.attrition()),
        ]

    def _rise_in_scores(self, arm: int, name: str) -> np.ndarray | None:
        """Draw the effect in the outcome's units one SD above the mean trait, less one SD below."""
        if not self.model.family.bent(self.raw):
            return None
        traits = self._some_traits[name]
        control, treated = self._predictor.lines(
            arm, traits.mean() + traits.std() * np.array([-1, 1]), False
        )
        return np.diff(treated - control)[:, 0]

    def _format_1_faults(self) -> list[str]:
        model = self.model
        return findings.faults(model.trial, model.priors, model.observed, self.reported)

    def _figures(self) -> Mapping[str, Plot]:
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
        """Score outcomes over the unmeasured traits, which nothing else informs."""
        if group != "log_likelihood":
            return super()._pointwise(group, draws, size, names)
        model = self.model
        graph = build_graph(model.specification, model.priors, model.observed, integrated=True)
        return graphs.over_draws(graph, model._log_density(graph, names, size), draws)

    @cached_property
    def _predictor(self) -> Predictor:
        draws = spaced(self.raw, _DRAWS_THROUGH_THE_SCALE)
        return Predictor(self.model.specification, draws, self.settings.seed)

    def predict(
        self,
        new: pd.DataFrame | None = None,
        prob: float = PROB,
        target: str = "effect",
        noise: bool | None = None,
    ) -> pd.DataFrame:
        """Predict each student's effect or outcome, in the outcome's units, or their trait.

        Parameters
        ----------
        new
            New students, with the covariates and any of the groups. An unseen or absent group is
            drawn from the population. None gives the trial's students, using their own logs too.
        prob
            The probability between ``lower`` and ``upper``.
        target
            ``"effect"``, ``"trait"``, or ``"outcome"``, which needs the treatment: 0 or 1, or the
            arm's label if the model has a ``control_label``.
        noise
            True for one student's own value, and False for the mean over students like them. By
            default False for the effect, and True otherwise.

        Returns
        -------
        DataFrame
            ``mean``, ``sd``, ``lower`` and ``upper`` in the order of ``new``, with a flag such as
            ``new_school`` for each group.
        """
        one_of("target", target, ("effect", "trait", "outcome"))
        model, trial = self.model, self.model.trial
        noise = target != "effect" if noise is None else noise
        table = None if new is None else Table(new, "new", fitted=model.tables["students"])
        direct = model.family.plain or target == "trait" or (target == "outcome" and noise)
        draws = self.raw if direct else self._predictor.draws
        predictor = Predictor(model.specification, draws, self.settings.seed, table)
        members = dict(predictor.groups)
        if target == "outcome" and predictor.block:
            members[model.options["block"]] = predictor.block

        def summary(draws_of: Callable[[slice], np.ndarray]) -> pd.DataFrame:
            result = predictor.summary(draws_of, prob)
            if new is None:
                return result.set_axis(
                    pd.Index(model.coords["student"], name=model.options["student"])
                )
            flags = {f"new_{column}": member.index < 0 for column, member in members.items()}
            return result.set_axis(new.index).assign(**flags)

        if target == "outcome":
            arms = trial.arm if table is None else trial.arms.read(table)
            return predictions(
                summary(partial(predictor.outcome, arms, noise=noise)), noise, target
            )
        if target == "trait":
            trait = predictor.trait if noise else predictor.expected_trait
            parts = self._by_trait(lambda arm, _: summary(partial(trait, arm)))
        else:
            treated = list(enumerate(trial.names))[1:]
            parts = {x: summary(partial(predictor.effect, arm, noise=noise)) for arm, x in treated}
        level = "arm" if target == "effect" else "logged_arm"
        return predictions(stacked(trial, parts, level), noise, target)

    def traits(self, prob: float = PROB) -> pd.DataFrame:
        """Return each student's trait, arm, number of items worked and share of the credit."""
        trial, table = self.model.trial, pd.DataFrame(self.predict(prob=prob, target="trait"))
        table.attrs = {}
        if "person_summary" in self.idata:
            table["mean"], table["sd"] = (
                self.idata["person_summary"]["trait"].to_numpy().reshape(2, -1)
            )
        share = trial.student_means(trial.credit(self.model.observed["response"]))
        own = trial.arm == trial.logged[:, None]
        return table.assign(
            arm=np.tile(np.take(trial.names, trial.arm), len(own)),
            worked=(own * trial.worked).ravel(),
            share=np.where(own, share, np.nan).ravel(),
        )

    def items(self, prob: float = PROB) -> pd.DataFrame:
        """Return each item's difficulty, responses and share of the credit.

        Any discrimination follows the difficulty, and then the mean of each step's threshold.
        """
        trial, posterior = self.model.trial, self.idata["posterior"].to_dataset()
        index = pd.Index(trial.items, name=self.model.options["item"])
        table = intervals(columns_of(posterior, "item_difficulty"), prob, index)
        if "item_discrimination" in posterior:
            slopes = intervals(columns_of(posterior, "item_discrimination"), prob, index)
            table = table.join(slopes.add_prefix("discrimination_"))
        if "item_threshold" in posterior:
            steps = (np.arange(trial.top.max()) < trial.top[:, None]) & (trial.top > 1)[:, None]
            means = np.full(steps.shape, np.nan)
            means[steps] = columns_of(posterior, "item_threshold").mean(axis=0)
            table[[f"threshold_{k + 1}" for k in range(steps.shape[1])]] = means
        worked = np.bincount(trial.item)
        share = np.bincount(trial.item, trial.credit(self.model.observed["response"])) / worked
        return table.assign(responses=worked, share=share)

    @cached_property
    def _some_traits(self) -> dict[str, np.ndarray]:
        draws = spaced(self.raw, _DRAWS_FOR_GRID)
        return self._by_trait(lambda _, name: columns_of(of_arm(draws, name), "trait"))

    def _grid(self, trait: Any) -> pd.Index:
        if trait is None:
            trait = trait_grid(np.array(list(self._some_traits.values())))
        values = pd.to_numeric(np.ravel(trait), errors="coerce").astype(float)
        if not (values.size and np.isfinite(values).all()):
            raise DataError("trait must hold one or more finite numbers.")
        return pd.Index(values, name="trait")

    def _curves(self, grid: pd.Index, scale: str = "latent") -> dict[str, pd.DataFrame]:
        def curve(arm: int, name: str) -> pd.DataFrame:
            if scale == "latent" or self.model.family.plain:
                draws = effect_at(of_arm(self.reported, name), grid.to_numpy())
            else:
                draws = np.diff(self._predictor.lines(arm, grid.to_numpy(), False), axis=0)[0]
            return pd.DataFrame(draws, columns=grid)

        return self._by_trait(curve)

    def _on_both_scales(
        self, latent: Any, outcome: Any, grid: pd.Index, prob: float
    ) -> pd.DataFrame:
        table = intervals(np.asarray(latent), prob, grid)
        if self.model.family.plain:
            return table
        in_scores = intervals(np.asarray(outcome), prob, grid).add_prefix("outcome_")
        return pd.concat([table, in_scores], axis=1)

    def effect_draws(self, trait: Any = None, scale: str = "latent") -> pd.DataFrame:
        """Return the effect curve in each draw, on the ``"latent"`` or ``"outcome"`` scale.

        There is one column for each value of ``trait``.
        """
        curves = self._curves(self._grid(trait), one_of("scale", scale, ("latent", "outcome")))
        return stacked(self.model.trial, curves)

    def effect_curve(self, trait: Any = None, prob: float = PROB) -> pd.DataFrame:
        """Return the effect at these values of the trait; by default, over its middle 95%.

        It is on the latent scale. Unless ``family="normal"``, the columns that begin with
        ``outcome_`` give it in the outcome's own units too.
        """
        grid = self._grid(trait)
        latent, outcome = self._curves(grid), self._curves(grid, "outcome")
        tables = {x: self._on_both_scales(latent[x], outcome[x], grid, prob) for x in latent}
        return stacked(self.model.trial, tables)

    def _potential_outcomes(self, grid: pd.Index, prob: float) -> dict[str, pd.DataFrame]:
        model = self.model
        whole = Predictor(model.specification, self.raw, self.settings.seed)

        def lines(arm: int, name: str) -> pd.DataFrame:
            latent = whole.lines(arm, grid.to_numpy(), True)
            outcome = self._predictor.lines(arm, grid.to_numpy(), model.family.plain)
            tables = [
                self._on_both_scales(*x, grid, prob) for x in zip(latent, outcome, strict=True)
            ]
            return pd.concat(tables, keys=[model.trial.names[0], name], names=["arm"])

        return self._by_trait(lines)

    def potential_outcomes(self, trait: Any = None, prob: float = PROB) -> pd.DataFrame:
        """Return each arm's expected outcome along the trait, on the scales of ``effect_curve``."""
        tables = self._potential_outcomes(self._grid(trait), prob)
        return stacked(self.model.trial, tables, "logged_arm")

    def identification(self) -> CheckResult:
        """Judge how well the data identify the slope, and test what that rests on.

        The table gives how well covariates predict the trait, how far a tighter prior moves the
        slope, and whether the covariates moderate the effect only through the trait.
        """
        model, spread = self.model, self.idata["posterior"]["sample_trait_sd"]
        draws, outcome = self.reported.assign(sample_trait_sd=spread), model.observed["outcome"]
        return identification(
            model.specification, model.priors, draws, self.raw, outcome, model.latent_label
        )

    def observed_share(self, prob: float = PROB, **options: Any) -> CheckResult:
        """Stratify on the observed share of items mastered in place of the trait, to compare.

        Parameters
        ----------
        prob
            The probability in each interval.
        **options
            ``random_seed`` and ``draws``, by default this fit's; ``cores`` and ``progressbar``.
        """
        curves = self._curves(self._grid(None))
        return observed_share(self.model, self.reported, curves, self.settings, prob, options)

    def plot_effect(self, prob: float = PROB) -> Plot:
        """Draw the effect along the trait, and on both scales if they clearly differ."""
        model, grid = self.model, self._grid(None)
        labels = {"latent": model.outcome_label}
        if model.family.bent(self.raw):
            labels = {"latent": model.latent_label, "outcome": model.outcome_label}
        curves = {scale: self._curves(grid, scale) for scale in labels}
        panels = {
            f"{name}, " * model.trial.several + f"{scale} scale": (curves[scale][name], label)
            for name in model.trial.logged_names
            for scale, label in labels.items()
        }
        return plots.effect_plot(panels, prob)

    def plot_potential_outcomes(self, prob: float = PROB) -> Plot:
        """Draw each arm's expected outcome along the trait, in the outcome's units."""
        tables = self._potential_outcomes(self._grid(None), prob)
        return plots.outcomes_plot(tables, self.model.outcome_label)

    def plot_traits(self) -> Plot:
        """Draw the distribution of the trait in each arm, over posterior draws."""
        return plots.traits_plot(self._some_traits, self.model.trial.arm, self.model.trial.names)

    def plot_items(self, prob: float = PROB) -> Plot:
        """Draw the items' difficulties, from the easiest to the hardest."""
        return plots.items_plot(self.items(prob).filter(regex="^(?!threshold_)"))

    def plot_work(self) -> Plot:
        """Draw the share mastered and the trait against the number and difficulty of items worked.

        Each point is one treated student.
        """
        trial = self.model.trial
        difficulty = trial.student_means(self.items()["mean"].to_numpy()[trial.item])
        table = self.traits().rename(columns={"mean": "trait"})
        table["difficulty"] = np.tile(difficulty, trial.logged.size)
        return plots.work_plot(
            table.loc[table["worked"] > 0, ["share", "trait", "worked", "difficulty"]]
        )
