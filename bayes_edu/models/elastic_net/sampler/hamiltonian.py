"""One Hamiltonian move of the whole position, given the scales."""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.elastic_net.density import draw_precision
from bayes_edu.models.elastic_net.sampler.likelihood import (
    HEIGHT,
    SLOPES,
    add_gaps,
    evaluate,
    integrand_at,
)
from bayes_edu.models.elastic_net.sampler.quadrature import Work
from bayes_edu.models.elastic_net.sampler.records import (
    FIRST_CROSSED_SD,
    MIXING,
    NOISE_SD,
    PENALTY,
    TAILS,
    Chain,
    Hyperpriors,
    Layout,
    Metric,
    Places,
)

_MOST_STEPS = 128
# A quarter turn, pi / 2, gives an independent draw of a normal posterior.
_SHORTEST, _LONGEST = 1.3, 2.1
_MEAN_OVER_TYPICAL = 1.5  # of the variances that make up a Laplace distribution, about


@kernel
def _draw_precisions(
    chain: Chain, places: Places, priors: Hyperpriors, rng: np.random.Generator
) -> np.ndarray:
    """Return a normal prior precision for each term. Given these the target has no corner."""
    position, scales = chain.position, chain.scales
    precisions = np.empty(position.size)
    for j in range(places.penalized):
        precisions[j] = 1 / priors.free_sd[j] ** 2
    for j in range(places.penalized, places.crossed[0]):
        precisions[j] = draw_precision(
            position[j], scales[PENALTY], scales[MIXING], scales[TAILS], rng
        )
    for k in range(places.crossed.size - 1):
        for j in range(places.crossed[k], places.crossed[k + 1]):
            precisions[j] = 1 / scales[FIRST_CROSSED_SD + k] ** 2
    return precisions


@kernel
def _add_prior(
    force: np.ndarray, position: np.ndarray, precisions: np.ndarray, means: np.ndarray
) -> float:
    """Add the normal prior's gradient to the force, and return its log density."""
    total = 0.0
    for j in range(position.size):
        distance = position[j] - (means[j] if j < means.size else 0.0)
        force[j] -= precisions[j] * distance
        total -= precisions[j] * distance**2 / 2
    return total


@kernel
def _shrink(vector: np.ndarray, directions: np.ndarray, losses: np.ndarray) -> None:
    """Take the share ``losses[k]`` off the vector's component along each direction."""
    along = np.dot(directions, vector)
    for k in range(along.size):
        along[k] *= losses[k]
    lost = np.dot(along, directions)
    for j in range(vector.size):
        vector[j] -= lost[j]


@kernel
def _root(
    noise_sd: float, precisions: np.ndarray, places: Places, metric: Metric
) -> tuple[np.ndarray, np.ndarray]:
    """Return the parts of L = diag(sds) shrink(losses), where L L' is about the covariance."""
    first, last, logs = places.penalized, places.crossed[0], 0.0
    for j in range(first, last):
        logs += math.log(_MEAN_OVER_TYPICAL / (precisions[j] * metric.prior_sd[j] ** 2))
    # The prior's variances and the data's precision, over those of the approximation.
    wider, sharper = math.exp(logs / max(last - first, 1)), (metric.noise_sd / noise_sd) ** 2
    sds, losses = np.empty(precisions.size), np.empty(metric.curvature.size)
    for j in range(sds.size):
        usual, information = wider * metric.prior_sd[j] ** 2, sharper * metric.information[j]
        sds[j] = math.sqrt((1 + usual * information) / (precisions[j] + information))
    for k in range(losses.size):
        losses[k] = 1 - 1 / math.sqrt(1 + wider * sharper * metric.curvature[k])
    return sds, losses


@kernel
def update_position(
    chain: Chain,
    predictor: np.ndarray,
    step_size: float,
    layout: Layout,
    work: Work,
    metric: Metric,
    priors: Hyperpriors,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Move the position under its conditional given the scales.

    Leaves the position's own ``predictor``. Returns the probability of acceptance, and the
    position's ``log_likelihood``.
    """
    step, size = step_size * (0.8 + 0.4 * rng.random()), chain.position.size
    if rng.random() < 0.03:  # frees a chain from a region that is stiffer than the metric knows
        step /= 3
    length = _SHORTEST + (_LONGEST - _SHORTEST) * rng.random()
    steps = min(int(length / step + 0.5) + (length < step / 2), _MOST_STEPS)
    precisions = _draw_precisions(chain, layout.places, priors, rng)
    sds, losses = _root(chain.scales[NOISE_SD], precisions, layout.places, metric)
    # The velocity is L times the momentum, so that a step takes one product with L L', not two.
    proposal, force, coefficients = np.empty(size), np.empty(size), np.empty(size)
    velocity, push = np.empty(size), np.empty(size, np.float32)
    for j in range(size):
        push[j] = rng.standard_normal()
    _shrink(push, metric.directions, losses)
    for j in range(size):
        proposal[j], velocity[j] = chain.position[j], sds[j] * push[j]
    for k in range(losses.size):
        losses[k] *= 2 - losses[k]
    proposed, gain = np.empty(predictor.size), 0.0
    height = first_height = 0.0
    for made in range(steps + 1):
        at_an_end = made == 0 or made == steps
        for j in range(size):
            coefficients[j] = proposal[j]
        for j in range(layout.places.log_gaps, layout.places.penalized):
            coefficients[j] = math.exp(proposal[j])
        integrand = integrand_at(proposed if made else predictor, chain.scales, layout, work)
        height = evaluate(coefficients, layout, integrand, SLOPES + HEIGHT * at_an_end, force)
        density = height + add_gaps(coefficients, layout, force)
        density += _add_prior(force, proposal, precisions, priors.free_mean)
        for j in range(size):
            push[j] = sds[j] * force[j]
        _shrink(push, metric.directions, losses)
        kick = step / 2 if at_an_end else step
        for j in range(size):
            change = kick * sds[j] * push[j]
            gain -= kick * force[j] * (velocity[j] + change / 2)  # the rise in kinetic energy
            velocity[j] += change
        if made == 0:
            gain, first_height = gain - density, height
        if made == steps:
            gain += density
        else:
            for j in range(size):
                proposal[j] += step * velocity[j]
    acceptance = math.exp(min(gain, 0.0)) if math.isfinite(gain) else 0.0
    if rng.random() >= acceptance:
        return acceptance, first_height
    for j in range(size):
        chain.position[j] = proposal[j]
    for i in range(predictor.size):
        predictor[i] = proposed[i]
    return acceptance, height
