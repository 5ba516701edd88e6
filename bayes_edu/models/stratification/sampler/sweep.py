"""The sweep. Unmeasured traits are integrated out, and redrawn only at its end."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from bayes_edu.blocks.items import (
    ItemPriors,
    Responses,
    update_difficulties,
    update_population,
    update_thresholds,
)
from bayes_edu.blocks.regression import Layout
from bayes_edu.families.records import FamilyData
from bayes_edu.models.stratification.sampler.outcomes import update_latent_outcomes
from bayes_edu.models.stratification.sampler.passing import trade_slopes
from bayes_edu.models.stratification.sampler.regressions import (
    update_outcome_regression,
    update_trait_regression,
)
from bayes_edu.models.stratification.sampler.spreads import update_residual_sds
from bayes_edu.models.stratification.sampler.state import Beliefs, Students
from bayes_edu.models.stratification.sampler.summaries import bin_latent_means, describe
from bayes_edu.models.stratification.sampler.traits import (
    draw_unmeasured_traits,
    update_discriminations,
    update_measured_traits,
)


class Chain(SimpleNamespace):
    """A chain's recorded arrays by name, and the views ``state``, ``items`` and ``family``."""


class Data(NamedTuple):
    """A trial with its outcomes and responses. The tuples have an entry for each trait."""

    students: Students
    outcome: np.ndarray  # 0 where not tested
    scores: FamilyData | None  # None if the outcome is its own latent value
    pass_mark: tuple[float, float] | None  # in the outcome's units, and on the latent scale
    responses: tuple[Responses, ...]
    trait_layouts: tuple[Layout, ...]
    outcome_layout: Layout
    informed: bool  # whether an outcome depends on the student's own unmeasured traits
    pinned: bool  # whether the traits of students with responses count as observed


class SweepPriors(NamedTuple):
    """The priors of the regressions, and of the items."""

    beliefs: Beliefs
    items: ItemPriors


def sweep(
    chain: Chain,
    data: Data,
    priors: SweepPriors,
    rng: np.random.Generator,
    sweeps: int,
    tuning: bool,
) -> None:
    """Make ``sweeps`` sweeps in place, then summarize the students.

    This is plain Python so that only the updates in use are compiled, and each of them once.
    """
    state, students, beliefs = chain.state, data.students, priors.beliefs
    for _ in range(sweeps):
        if data.pass_mark:
            trade_slopes(state, students, beliefs, data.outcome, data.pass_mark, rng)
        if data.scores is not None:
            update_latent_outcomes(state, students, chain.family, data.scores, rng, tuning)
        for t, (items, responses) in enumerate(zip(chain.items, data.responses, strict=True)):
            update_measured_traits(state, students, t, items, responses, data.pinned, rng)
            if not data.pinned:
                if items.log_discrimination_raw.size:
                    update_discriminations(state, beliefs, t, items, responses, priors.items, rng)
                else:
                    update_difficulties(items, responses, state.trait[t], rng)
                if items.gap.size:
                    update_thresholds(items, responses, state.trait[t], priors.items, rng)
                update_population(items, priors.items, rng)
            layout = data.trait_layouts[t]
            update_trait_regression(state, students, beliefs, t, layout, items, priors.items, rng)
            update_outcome_regression(state, students, beliefs, t, data.outcome_layout, rng)
        update_residual_sds(state, students, beliefs, rng)
    if sweeps:
        draw_unmeasured_traits(state, students, data.informed, rng)
    for t, ordered in enumerate(np.sort(state.trait)):
        described = describe(ordered)
        chain.sample_trait_mean[t], chain.sample_trait_sd[t], chain.sample_trait_iqr[t] = described
    if data.scores is not None:
        bin_latent_means(state, students, chain.latent_grid, chain.latent_shares)
