"""Integrate one or two nested groupings out, by adaptive Gauss-Hermite quadrature.

A weight can then act on a group's whole likelihood, as a survey requires (Rabe-Hesketh and
Skrondal 2006). A row's offset is ``outer_sd u + inner_sd v``, for its cluster's u and unit's v.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_edu.families.gradients import Rows, height_and_slope, slope_and_curvature
from bayes_edu.kernels.compile import kernel, kernel_in_place
from bayes_edu.models.elastic_net.sampler.records import Clusters

# A rule serves up to this posterior SD of the log odds. One node is exact for a normal outcome.
_WIDEST = np.array([0.0, 0.22, 0.5, 0.75, 1.1, 1.7, np.inf])
_SIZES = (1, 3, 5, 7, 11, 19, 41)
_FIRST_NODE = np.cumsum((0, *_SIZES))
_NODES, _MASSES = np.hstack(
    [
        rule[:, np.abs(rule[0]).argsort()]  # the highest first, so that the rest cannot overflow
        for rule in (np.array(np.polynomial.hermite_e.hermegauss(size)) for size in _SIZES)
    ]
).copy()  # contiguous, or Numba could not cache them
_LOG_MASSES = np.log(_MASSES / np.sqrt(2 * np.pi)) + _NODES**2 / 2
_CLOSE_ENOUGH = 0.2  # a Newton step in log odds, which leaves an error of about its square
_PATIENCE = 20  # refusals, which tangents near the mode all but never reach


class Work(NamedTuple):
    """The normal approximation of each group's effect, and room for the rows' slopes."""

    cluster_modes: np.ndarray
    unit_modes: np.ndarray
    unit_sds: np.ndarray  # given the cluster's effect
    follows: np.ndarray  # the slope of a unit's mode in that effect
    steps: np.ndarray
    at_node: np.ndarray
    in_unit: np.ndarray
    slopes: np.ndarray


class Integrand(NamedTuple):
    """The rows, their groups and the groups' SDs."""

    rows: Rows
    clusters: Clusters
    outer_sd: float
    inner_sd: float
    work: Work


@kernel
def _rule(spread: float, normal: bool) -> tuple[int, int]:
    rule = 0
    while not normal and spread > _WIDEST[rule]:
        rule += 1
    return _FIRST_NODE[rule], _FIRST_NODE[rule + 1]


@kernel
def _find_modes(cluster: int, integrand: Integrand) -> float:
    """Move a cluster's modes to the top by Newton's method, and return the SD of its effect."""
    rows, clusters, outer, inner, work = integrand
    first, last = clusters.first_unit[cluster], clusters.first_unit[cluster + 1]
    modes, steps, precision = work.unit_modes, work.steps, 1.0
    # A refused trajectory may have left them anywhere.
    u = work.cluster_modes[cluster] if abs(work.cluster_modes[cluster]) < 8 else 0.0
    for c in range(first, last):
        modes[c] = modes[c] if abs(modes[c]) < 8 else 0.0
    for _ in range(200):
        precision, pull, largest = 1.0, -u, 0.0
        for c in range(first, last):
            start, end = clusters.first_row[c], clusters.first_row[c + 1]
            offset = outer * u + inner * modes[c]
            slope, curvature = slope_and_curvature(rows, start, end, offset, work.at_node)
            variance = 1 / (1 + inner**2 * curvature)
            work.unit_sds[c] = math.sqrt(variance)
            work.follows[c] = -outer * inner * curvature * variance
            steps[c] = (inner * slope - modes[c]) * variance
            precision += clusters.unit_weights[c] * outer**2 * curvature * variance
            pull += clusters.unit_weights[c] * outer * (slope - inner * curvature * steps[c])
        for c in range(first, last):
            steps[c] += work.follows[c] * pull / precision
            largest = max(largest, abs(outer * pull / precision + inner * steps[c]))
        share = 1.0 if rows.normal else 1 / max(largest, 1.0)
        u += share * pull / precision
        for c in range(first, last):
            modes[c] += share * steps[c]
        if rows.normal or not largest > _CLOSE_ENOUGH:
            break
    work.cluster_modes[cluster] = u
    return 1 / math.sqrt(precision)


@kernel
def _over_units(cluster: int, u: float, integrand: Integrand, slopes: bool) -> tuple[float, float]:
    """Return the log density of a cluster's effect u, with its units integrated out, and its slope.

    With ``slopes``, leave each row's mean slope in ``work.in_unit``.
    """
    rows, clusters, outer, inner, work = integrand
    at_node, in_unit = work.at_node, work.in_unit
    height, slope = -(u**2) / 2, -u
    for c in range(clusters.first_unit[cluster], clusters.first_unit[cluster + 1]):
        start, end, sd = clusters.first_row[c], clusters.first_row[c + 1], work.unit_sds[c]
        centre = work.unit_modes[c] + work.follows[c] * (u - work.cluster_modes[cluster])
        first, last = _rule(inner * sd, rows.normal)
        base = total = total_slope = 0.0
        for k in range(first, last):
            v = centre + sd * _NODES[k]
            term, rise = height_and_slope(rows, start, end, outer * u + inner * v, at_node)
            term += _LOG_MASSES[k] - v**2 / 2
            base = term if k == first else base
            mass = math.exp(term - base)
            total, total_slope = total + mass, total_slope + mass * rise
            if slopes:
                for i in range(np.uint64(start), np.uint64(end)):
                    in_unit[i] = mass * at_node[i] + (in_unit[i] if k > first else 0.0)
        weight = clusters.unit_weights[c]
        height += weight * (base + math.log(total * sd))
        slope += weight * outer * total_slope / total
        if slopes:
            for i in range(np.uint64(start), np.uint64(end)):
                in_unit[i] *= weight / total
    return height, slope


@kernel_in_place
def integrate(cluster: int, integrand: Integrand, slopes: bool) -> float:
    """Return a cluster's weighted log likelihood. With ``slopes``, fill ``work.slopes`` too."""
    rows, clusters, outer, _, work = integrand
    start = np.uint64(clusters.first_row[clusters.first_unit[cluster]])
    end = np.uint64(clusters.first_row[clusters.first_unit[cluster + 1]])
    sd, weight = _find_modes(cluster, integrand), clusters.weights[cluster]
    first, last = _rule(outer * sd, rows.normal)
    base = total = 0.0
    for k in range(first, last):
        u = work.cluster_modes[cluster] + sd * _NODES[k]
        term = _over_units(cluster, u, integrand, slopes)[0] + _LOG_MASSES[k]
        base = term if k == first else base
        mass = math.exp(term - base)
        total += mass
        if slopes:
            for i in range(start, end):
                work.slopes[i] = mass * work.in_unit[i] + (work.slopes[i] if k > first else 0.0)
    if slopes:
        for i in range(start, end):
            work.slopes[i] *= weight / total
    return weight * (base + math.log(total * sd))


@kernel
def _conditional(
    x: float, cluster: int, unit: int, u: float, integrand: Integrand
) -> tuple[float, float]:
    """Return the log density and slope of a unit's effect given u, or the cluster's for unit -1."""
    rows, clusters, outer, inner, work = integrand
    if unit < 0:
        return _over_units(cluster, x, integrand, np.bool_(False))  # type: ignore[arg-type]
    start, end = clusters.first_row[unit], clusters.first_row[unit + 1]
    height, slope = height_and_slope(rows, start, end, outer * u + inner * x, work.at_node)
    return height - x**2 / 2, inner * slope - x


@kernel
def _draw_effect(
    centre: float,
    sd: float,
    cluster: int,
    unit: int,
    u: float,
    integrand: Integrand,
    rng: np.random.Generator,
) -> float:
    """Draw from a log-concave conditional, by rejection under a tangent on each side."""
    left = right = low = high = rise = fall = 0.0
    for _ in range(50):
        left, right = centre - sd, centre + sd
        low, rise = _conditional(left, cluster, unit, u, integrand)
        high, fall = _conditional(right, cluster, unit, u, integrand)
        if min(rise, -fall) * sd > 0.2:
            break
        sd *= 2
    rising, falling, refused = (left, low, rise), (right, high, fall), 0
    while True:
        peak, top, area = _envelope(rising, falling)
        rise, fall, drop = rising[2], falling[2], rng.standard_exponential()
        x = peak - drop / (rise if rng.random() * (rise - fall) < -fall else fall)
        level = top - drop - rng.standard_exponential()
        height, slope = _conditional(x, cluster, unit, u, integrand)
        if not height < level:
            return x
        # Tangents far from the mode would refuse for ever, so refused points take their place.
        refused, tangent = refused + 1, (x, height, slope)
        closer = (tangent, falling) if slope > 0 else (rising, tangent)
        if refused > _PATIENCE and _envelope(closer[0], closer[1])[2] < area:
            rising, falling = closer


@kernel
def _envelope(
    rising: tuple[float, float, float], falling: tuple[float, float, float]
) -> tuple[float, float, float]:
    """Return where two tangents meet, how high, and the log of the area under their exponential.

    A tangent is a point, and the log density and its slope there.
    """
    (left, low, rise), (right, high, fall) = rising, falling
    peak = (high - low + rise * left - fall * right) / (rise - fall)
    top = low + rise * (peak - left)
    return peak, top, top + np.log(1 / rise - 1 / fall)


@kernel_in_place
def draw_effects(
    integrand: Integrand, of_clusters: np.ndarray, of_units: np.ndarray, rng: np.random.Generator
) -> None:
    """Draw every cluster's effect, and then its units', given all else."""
    clusters, work = integrand.clusters, integrand.work
    for cluster in range(of_clusters.size):
        sd = _find_modes(cluster, integrand)
        u = mode = work.cluster_modes[cluster]
        if integrand.outer_sd > 0:
            u = _draw_effect(mode, sd, cluster, np.int64(-1), u, integrand, rng)  # type: ignore[arg-type]
        of_clusters[cluster] = u
        for c in range(clusters.first_unit[cluster], clusters.first_unit[cluster + 1]):
            centre = work.unit_modes[c] + work.follows[c] * (u - mode)
            of_units[c] = _draw_effect(centre, work.unit_sds[c], cluster, c, u, integrand, rng)
