"""A trial with the model's options: which variables there are, their dims and their priors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_edu.families import Latent
from bayes_edu.models.stratification.data.trial import Trial
from bayes_edu.priors import Prior

_LATENT_NODES = 32
# Pass or fail cannot show an arm's noise, so each is held near the unit of the latent scale.
_PINNED_LOG_SD = 0.01


@dataclass(frozen=True)
class Specification:
    """All that stays the same when outcomes and responses are simulated."""

    trial: Trial
    family: Latent
    ids: np.ndarray
    quadratic: bool
    two_parameter: bool

    @property
    def by_trait(self) -> tuple[str, ...]:
        """The leading dims of a variable that each trait has."""
        return ("logged_arm",) if self.trial.several else ()

    @property
    def every_arm(self) -> str:
        """The dim of all arms. With several treated ones, ``arm`` leaves out the control."""
        return "every_arm" if self.trial.several else "arm"

    @cached_property
    def coords(self) -> dict[str, Any]:
        """The labels along each dim."""
        trial = self.trial
        graded = [(trial.items[j], trial.top[j]) for j in np.flatnonzero(trial.top > 1)]
        coords = {
            "student": self.ids,
            "tested_student": self.ids[trial.tested],
            "log_row": np.arange(trial.item.size),
            "item": trial.items,
            "middle_score": [f"{item}: {k}" for item, top in graded for k in range(1, top)],
            "step": [f"{item}: {k + 1}" for item, top in graded for k in range(top)],
            "arm": list(trial.names[trial.several :]),
            "covariate": trial.design.names,
            "grouping": [str(group.column) for group in trial.groups],
            "level": [f"{g.column}={label}" for g in trial.groups for label in g.labels],
            "block": trial.block.labels if trial.block else [],
            "unlogged_arm": [trial.names[arm] for arm in trial.unlogged],
            "latent_node": [] if self.family.plain else np.arange(_LATENT_NODES),
        }
        if trial.several:
            coords |= {"every_arm": list(trial.names), "logged_arm": trial.logged_names}
        return coords | self.family.coords

    @cached_property
    def free(self) -> dict[str, tuple[str, ...]]:
        """The dims of each free variable of the graph."""
        own = self.by_trait
        free = {
            "intercept": (),
            "effect_intercept": ("arm",) if self.trial.several else (),
            **dict.fromkeys(("control_slope", "effect_slope", "trait_sd"), own),
            **dict.fromkeys(("difficulty_mean", "difficulty_sd"), own),
            "trait": (*own, "student"),
            "item_difficulty": ("item",),
            "threshold_gap": ("middle_score",),
            "outcome_sd": (self.every_arm,),
            "block_effect": ("block",),
            "standardized_moderation": ("unlogged_arm", "covariate"),
        }
        for side, leading in (("trait", own), ("outcome", ())):
            free[f"standardized_{side}_coefficients"] = (*leading, "covariate")
            free[f"{side}_group_sd"] = (*leading, "grouping")
            free[f"{side}_group_raw"] = (*leading, "level")
        if self.quadratic:
            free["effect_curvature"] = own
        if self.two_parameter:
            free["log_discrimination_raw"] = ("item",)
        used = {name: dims for name, dims in free.items() if all(len(self.coords[d]) for d in dims)}
        return used | self.family.free

    def default_priors(self) -> dict[str, Prior]:
        """Return the priors of the variables in use, in the latent outcome's units and logits."""
        mean, sd, noise = self.family.centre, self.family.spread, self.family.fixed_noise

        def normal(meaning: str, sigma: float) -> Prior:
            return Prior("Normal", meaning, sigma=sigma)

        residual = "each arm's residual SD"
        priors = {
            "effect_intercept": normal("the effect at a trait of 0", sd),
            "effect_slope": normal("the change in the effect for one logit of the trait", sd / 2),
            "effect_curvature": normal("the effect's coefficient of the squared trait", sd / 4),
            "control_slope": normal("the change in the control outcome for one logit", sd),
            "standardized_moderation": normal("an arm without logs: effect for one SD", sd / 2),
            "intercept": Prior("Normal", "the mean control outcome", mu=mean, sigma=2.5 * sd),
            "standardized_outcome_coefficients": normal("outcome for one SD of a covariate", sd),
            "block_effect": normal("a block's own mean outcome, less the intercept", sd),
            "outcome_group_sd": Prior("HalfNormal", "the SD of groups' outcomes", sigma=sd / 2),
            "outcome_sd": Prior("LogNormal", residual, mu=np.log(noise), sigma=_PINNED_LOG_SD)
            if noise
            else Prior("HalfNormal", residual, sigma=sd),
            "standardized_trait_coefficients": normal("logits for one SD of a covariate", 1),
            "trait_group_sd": Prior("HalfNormal", "the SD of groups' traits", sigma=0.75),
            "trait_sd": Prior("LogNormal", "the trait's residual SD", mu=0, sigma=0.75),
            "difficulty_mean": normal("the mean difficulty of items", 2.5),
            "difficulty_sd": Prior("LogNormal", "the SD of difficulties", mu=0, sigma=0.75),
            "log_discrimination_raw": normal("an item's log discrimination, before centring", 0.5),
            "threshold_gap": Prior("LogNormal", "logits between an item's steps", mu=0, sigma=1),
        }
        return {name: x for name, x in priors.items() if name in self.free} | self.family.priors()

    def pooled_sd(self, outcome: np.ndarray) -> float:
        """Return the SD of the outcome within arms."""
        arm = self.trial.arm[self.trial.tested]
        deviations = outcome - (np.bincount(arm, outcome) / np.bincount(arm))[arm]
        return float(np.sqrt(deviations @ deviations / (outcome.size - len(self.trial.names))))

    def heights(self, gap: Any, library: Any = np) -> Any:
        """Return the logits of graded items' steps above their middles, in NumPy or PyTensor."""
        top = self.trial.top[self.trial.top > 1]
        item = np.repeat(np.arange(top.size), top)
        first = np.cumsum(top) - top
        ladder = library.concatenate([0 * gap[..., :1], library.cumsum(gap, axis=-1)], axis=-1)
        rungs = ladder[..., np.arange(item.size) - item]
        totals = library.concatenate([0 * gap[..., :1], library.cumsum(rungs, axis=-1)], axis=-1)
        return rungs - ((totals[..., first + top] - totals[..., first]) / top)[..., item]
