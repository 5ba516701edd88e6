"""The scale of the latent answers behind ratings, which only the priors fix."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import dot
from bayes_edu.models.cca.sampler.link import accepts
from bayes_edu.models.cca.sampler.recombine import recombine, undo
from bayes_edu.models.cca.sampler.state import Hyperparameters, Link


@kernel
def update_units(
    within: Link,
    between: Link | None,
    coefficients: np.ndarray,
    offsets: np.ndarray,
    bounds: np.ndarray,
    latent: np.ndarray,
    categories: np.ndarray,
    priors: Hyperparameters,
    rng: np.random.Generator,
) -> None:
    """Shift and stretch each item's latent scale. No answer notices, so only the priors decide.

    The joint precisions are left out of date.
    """
    items, split = categories.size, within.x_included.size
    shifts, stretches = np.empty(items), np.empty(items)
    for j in range(items):
        cutpoints = bounds[j, 1 : categories[j]]
        information = cutpoints.size / priors.cutpoint_sd**2 + priors.coefficient_sd**-2
        pull = coefficients[0, j] / priors.coefficient_sd**2
        for cutpoint in cutpoints:
            pull += cutpoint / priors.cutpoint_sd**2
        shifts[j] = rng.standard_normal() / np.sqrt(information) - pull / information
        coefficients[0, j] += shifts[j]
        for c in range(cutpoints.size):
            cutpoints[c] += shifts[j]

        degrees = (split if j < split else items - split) + 1 + priors.within.ridge
        stretch = np.exp(rng.standard_normal() / np.sqrt(degrees))
        squares = dot(cutpoints, cutpoints) / priors.cutpoint_sd**2
        for term in range(coefficients.shape[0]):
            squares += (coefficients[term, j] / priors.coefficient_sd) ** 2
        gain = (cutpoints.size + coefficients.shape[0]) * np.log(stretch)
        gain -= (stretch**2 - 1) * squares / 2
        weights = stretches[j : j + 1]
        weights[0] = stretch
        gain += recombine(within, j, weights, priors.within)
        if between is not None:
            gain += recombine(between, j, weights, priors.between)
        if not accepts(gain, rng):
            undo(within, j, weights, priors.within)
            if between is not None:
                undo(between, j, weights, priors.between)
            stretch = weights[0] = 1.0
        for c in range(cutpoints.size):
            cutpoints[c] *= stretch
        for term in range(coefficients.shape[0]):
            coefficients[term, j] *= stretch
        for group in range(offsets.shape[0]):
            offsets[group, j] *= stretch
    for form in range(latent.shape[0]):
        for j in range(items):
            latent[form, j] = (latent[form, j] + shifts[j]) * stretches[j]


@kernel
def store_cutpoints(
    cutpoints: np.ndarray,
    bounds: np.ndarray,
    categories: np.ndarray,
    prior_sd: float,
    rng: np.random.Generator,
) -> None:
    """Write the graph's cutpoints: an item's own in random order, and spare ones from the prior."""
    for j in range(categories.size):
        for c in range(cutpoints.shape[1]):
            if c < categories[j] - 1:
                place = int(rng.random() * (c + 1))
                cutpoints[j, c] = cutpoints[j, place]
                cutpoints[j, place] = bounds[j, c + 1]
            else:
                cutpoints[j, c] = prior_sd * rng.standard_normal()
