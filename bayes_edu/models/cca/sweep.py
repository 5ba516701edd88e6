"""The sweep for normal answers, whose updates of the parameters the ordinal sweep shares."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import cholesky, draw_gaussian, solve_lower, solve_upper
from bayes_edu.kernels.matrices import (
    add,
    assign,
    block,
    draw_wishart,
    inverse,
    product,
    ridged,
    transposed,
)
from bayes_edu.models.cca.link import refresh_precision, update_x_side, update_y_side
from bayes_edu.models.cca.state import Data, Hyperparameters, State

_FORMS_PER_REPEAT = 100
_MOST_REPEATS = 50
_MANY_FORMS = 2000


@kernel
def normal_sweep(
    state: State,
    data: Data,
    priors: Hyperparameters,
    rng: np.random.Generator,
    sweeps: int,
    tuning: bool,
) -> None:
    """Make sweeps in place. Their cost grows with the number of incomplete forms alone."""
    refresh_precision(state, priors)
    for _ in range(sweeps):
        means = product(data.design, state.coefficients)
        fill_gaps(state.latent, data.answers, means, state.precision, rng)
        update_parameters(state, data, priors, rng)
    assign(state.covariance, inverse(state.precision))


@kernel
def fill_gaps(
    latent: np.ndarray,
    answers: np.ndarray,
    means: np.ndarray,
    precision: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw each form's missing answers jointly, from their normal given its other answers.

    Neighbouring forms with the same gaps share one factorization.
    """
    items = precision.shape[0]
    gaps, factor, shift = np.zeros(items, np.int64), np.empty((items, items)), np.empty(items)
    residual, previous = np.empty(items), -1
    for form in range(answers.shape[0]):
        count, same = 0, True
        for j in range(items):
            latent[form, j], residual[j] = answers[form, j], answers[form, j] - means[form, j]
            if np.isnan(answers[form, j]):
                same &= gaps[count] == j
                gaps[count], residual[j] = j, 0.0
                count += 1
        if not same or count != previous:
            factor, previous = np.empty((count, count)), count
            for i in range(count):
                for j in range(i + 1):
                    factor[i, j] = precision[gaps[i], gaps[j]]
            cholesky(factor)
        for i in range(count):
            shift[i] = 0.0
            for j in range(items):
                shift[i] -= precision[gaps[i], j] * residual[j]
        solve_lower(factor, shift[:count])
        for i in range(count):
            shift[i] += rng.standard_normal()
        solve_upper(factor, shift[:count])
        for i in range(count):
            latent[form, gaps[i]] = means[form, gaps[i]] + shift[i]


@kernel
def update_parameters(
    state: State, data: Data, priors: Hyperparameters, rng: np.random.Generator
) -> None:
    """Update everything but the cutpoints, given complete answers on the normal scale."""
    scatter, design_products = data.products.copy(), data.design_products.copy()
    if state.latent.size:
        add(scatter, 1.0, state.latent.T @ state.latent)
        add(design_products, 1.0, data.design.T @ state.latent)
    _update_coefficients(state, data, scatter, design_products, priors.coefficient_sd, rng)
    split, items = state.x_included.size, scatter.shape[0]
    xx, xy = block(scatter, 0, split, 0, split), block(scatter, 0, split, split, items)
    yy = ridged(block(scatter, split, items, split, items), priors.ridge)
    degrees = data.forms + priors.ridge + 1
    # x's own precision has a Wishart posterior, whatever the link.
    total = ridged(xx.copy(), priors.ridge)
    assign(state.x_precision, draw_wishart(total, total, state.x_included, degrees + split, rng))
    # With many forms the rank mixes slowest, and its moves cost little beside a pass over latent
    # answers.
    repeats = (3 if data.forms > _MANY_FORMS else 1) + state.latent.shape[0] // _FORMS_PER_REPEAT
    for _ in range(min(repeats, _MOST_REPEATS)):
        update_y_side(state, xx, xy, yy, degrees + items - split, priors, rng)
        update_x_side(state, xx, xy, priors, rng)


@kernel
def _update_coefficients(
    state: State,
    data: Data,
    scatter: np.ndarray,
    design_products: np.ndarray,
    prior_sd: float,
    rng: np.random.Generator,
) -> None:
    """Draw the coefficients from their normal, and leave the residuals' scatter in ``scatter``.

    Along the design's eigenvectors the terms are independent.
    """
    cross = product(transposed(data.design_vectors), design_products)
    rotated = product(cross, state.precision)
    for term in range(rotated.shape[0]):
        weight, row = data.design_values[term], rotated[term]
        precision = np.zeros(scatter.shape)
        add(precision, weight, state.precision)
        draw_gaussian(ridged(precision, prior_sd**-2), row, rng)
        for i in range(row.size):
            for j in range(row.size):
                scatter[i, j] += (
                    row[i] * (weight * row[j] - cross[term, j]) - cross[term, i] * row[j]
                )
    assign(state.coefficients, product(data.design_vectors, rotated))
