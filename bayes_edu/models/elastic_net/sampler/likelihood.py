"""The log likelihood and its gradient, with the clusters integrated out."""

import math

import numpy as np

from bayes_edu.families.gradients import Rows, height_and_slope, slope_and_curvature
from bayes_edu.kernels.compile import kernel, kernel_in_place
from bayes_edu.models.elastic_net.sampler.quadrature import Integrand, Work, integrate
from bayes_edu.models.elastic_net.sampler.records import INNER_SD, NOISE_SD, OUTER_SD, Layout

# What a pass over the rows must find, besides the linear predictor. Flags that may be combined.
NOTHING, HEIGHT, SLOPES = range(3)


@kernel
def integrand_at(
    predictor: np.ndarray, scales: np.ndarray, layout: Layout, work: Work
) -> Integrand:
    """Bind the rows to a linear predictor and the scales."""
    precision = 1 / scales[NOISE_SD] ** 2
    rows = Rows(predictor, layout.outcomes, layout.weights, layout.normal, precision)
    return Integrand(rows, layout.clusters, scales[OUTER_SD], scales[INNER_SD], work)


@kernel_in_place
def _score(block: int, layout: Layout, integrand: Integrand, wanted: int) -> float:
    """Return a block's log likelihood if that is wanted, and fill its slopes if they are."""
    first, last = layout.block_clusters[block], layout.block_clusters[block + 1]
    total = 0.0
    for cluster in range(first, last):
        total += integrate(cluster, integrand, wanted & SLOPES > 0)
    if first == last:
        start, end = layout.block_rows[block], layout.block_rows[block + 1]
        if wanted & HEIGHT:
            return height_and_slope(integrand.rows, start, end, 0.0, integrand.work.slopes)[0]
        slope_and_curvature(integrand.rows, start, end, 0.0, integrand.work.slopes)
    return total


@kernel
def log_likelihood(layout: Layout, integrand: Integrand) -> float:
    """Return the log likelihood, less the terms that hold only the noise's SD or the gaps."""
    total = 0.0
    for block in range(layout.block_rows.size - 1):
        total += _score(block, layout, integrand, np.int64(HEIGHT))  # type: ignore[arg-type]
    return total


@kernel
def _gather(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    result = np.empty(places.size, np.float32)
    for j in range(places.size):
        result[j] = values[places[j]]
    return result


@kernel
def _scatter(values: np.ndarray, places: np.ndarray, totals: np.ndarray) -> None:
    for j in range(places.size):
        totals[places[j]] += values[j]


@kernel
def _add_runs(values: np.ndarray, places: np.ndarray, totals: np.ndarray) -> None:
    """Scatter values whose places come in long runs, which a register adds up faster."""
    place, total = 0, np.float32(0)
    for i in range(places.size):
        if places[i] != place:
            totals[place] += total
            place, total = places[i], np.float32(0)
        total += values[i]
    totals[place] += total


@kernel
def evaluate(
    coefficients: np.ndarray,
    layout: Layout,
    integrand: Integrand,
    wanted: int,
    gradient: np.ndarray,
) -> float:
    """Fill the integrand's predictor, and find ``log_likelihood`` and its gradient if wanted."""
    slopes, total = _gather(coefficients, layout.own_terms), 0.0
    offsets = np.dot(layout.shared, _gather(coefficients, layout.shared_terms))
    cell_totals = np.zeros(offsets.size, np.float32)
    for j in range(gradient.size):
        gradient[j] = 0.0
    for block in range(layout.block_rows.size - 1):
        span = slice(layout.block_rows[block], layout.block_rows[block + 1])
        rows, cells, fitted = layout.own[span], layout.cell[span], integrand.rows.predictor[span]
        products = np.dot(rows, slopes)
        for i in range(products.size):
            fitted[i] = products[i] + offsets[cells[i]]
        if wanted != NOTHING:
            total += _score(block, layout, integrand, wanted)
        if wanted & SLOPES:
            residuals = integrand.work.slopes[span]
            _add_runs(residuals, cells, cell_totals)
            _scatter(np.dot(residuals, rows), layout.own_terms, gradient)
    if wanted & SLOPES:
        _scatter(np.dot(cell_totals, layout.shared), layout.shared_terms, gradient)
    return total


@kernel
def add_gaps(coefficients: np.ndarray, layout: Layout, gradient: np.ndarray) -> float:
    """Return the ordered logit's terms in the gaps alone; make the gradient that in their logs."""
    total = 0.0
    for k in range(layout.level_counts.size):
        j, count = layout.places.log_gaps + k, layout.level_counts[k]
        total += count * math.log(-math.expm1(-coefficients[j]))
        gradient[j] = coefficients[j] * (gradient[j] + count / math.expm1(coefficients[j]))
    return total
