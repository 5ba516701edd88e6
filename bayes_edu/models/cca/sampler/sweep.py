"""The sweep, for either likelihood.

Each move takes only the records that it needs: passing all of them would double the compiling.
"""

import numpy as np

from bayes_edu.blocks.cutpoints import update_cutpoints
from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.matrices import assign, inverse, product, transposed
from bayes_edu.models.cca.sampler.careless import update_careless_counts, update_careless_forms
from bayes_edu.models.cca.sampler.latent import draw_latent, fill_gaps
from bayes_edu.models.cca.sampler.link import refresh_precision, update_link
from bayes_edu.models.cca.sampler.means import (
    draw_offsets,
    form_means,
    group_residuals,
    recombine_offsets,
    update_coefficients,
)
from bayes_edu.models.cca.sampler.state import Data, Hyperparameters, Link, State
from bayes_edu.models.cca.sampler.sums import put_back, sincere_rows, with_latent
from bayes_edu.models.cca.sampler.units import store_cutpoints, update_units


@kernel
def sweep(
    state: State,
    between: Link | None,
    data: Data,
    priors: Hyperparameters,
    rng: np.random.Generator,
    sweeps: int,
    tuning: bool,
) -> None:
    """Make sweeps in place. Complete forms add nothing to their cost, if answers are normal.

    Without groups ``between`` is None, and Numba then leaves their moves uncompiled.
    """
    within, careless, bounds = state.within, state.careless, state.bounds
    offsets, unit, categories = state.group_offsets, data.group_unit, data.categories
    ordinal, mixture = state.cutpoints.size > 0, careless.answer.size > 0
    back, split, cutpoint_sd = transposed(data.rotation), within.x_included.size, priors.cutpoint_sd
    refresh_precision(within, priors.within)
    if between is not None:
        refresh_precision(between, priors.between)
    for _ in range(sweeps):
        rotated, sums = product(back, state.coefficients), data.summed
        latent, answers = state.latent, data.answers
        if latent.size:
            means = form_means(data.design, rotated, data.group, offsets, unit)
            if ordinal and mixture:
                update_careless_forms(
                    careless, data.suspects, priors.careless, latent, answers, means,
                    within.precision, bounds, rng, tuning,
                )  # fmt: skip
                latent = sincere_rows(latent, careless.sincere)
                answers = sincere_rows(answers, careless.sincere)
                means = sincere_rows(means, careless.sincere)
            if ordinal:
                draw_latent(latent, answers, means, within.precision, bounds, data.keys, rng)
                update_cutpoints(
                    bounds, latent, answers, categories, means, within.precision, split,
                    cutpoint_sd, rng,
                )  # fmt: skip
                update_units(
                    within, between, state.coefficients, offsets, bounds, latent, categories,
                    priors, rng,
                )  # fmt: skip
                rotated = product(back, state.coefficients)
                refresh_precision(within, priors.within)
                if between is not None:
                    refresh_precision(between, priors.between)
                if mixture:
                    put_back(state.latent, latent, careless.sincere)
            else:
                fill_gaps(latent, answers, means, within.precision, rng)
            sums = with_latent(sums, data.design, data.group, latent, careless.sincere)
        if mixture and not ordinal:
            update_careless_counts(careless, data.suspects, priors.careless, rng)

        residuals, sizes, outer = sums.group_totals, sums.group_sizes, within.precision
        if between is not None:
            residuals, outer = group_residuals(rotated, offsets, unit, sums), between.precision
            for _ in range(data.group_repeats):
                draw_offsets(offsets, unit, sizes, residuals, within.precision, outer, rng)
                recombine_offsets(
                    offsets, unit, sizes, residuals, within.precision, between, priors.between, rng
                )
                scatter = product(transposed(offsets), offsets)
                update_link(between, scatter, sizes.size, data.between_repeats, priors.between, rng)
        scatter = update_coefficients(
            rotated, offsets, unit, data.group_design, sums, residuals, within.precision, outer,
            priors.coefficient_sd, rng,
        )  # fmt: skip
        assign(state.coefficients, product(data.rotation, rotated))
        update_link(within, scatter, sums.forms, data.within_repeats, priors.within, rng)
    if sweeps and ordinal:
        store_cutpoints(state.cutpoints, bounds, categories, cutpoint_sd, rng)
    assign(within.covariance, inverse(within.precision))
    if between is not None:
        assign(between.covariance, inverse(between.precision))
