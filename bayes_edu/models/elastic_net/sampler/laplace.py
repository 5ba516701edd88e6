"""A quick normal approximation of the posterior, to shape the sampler's moves and starts."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit

from bayes_edu.models.elastic_net.density import coefficient_sd, penalty_for
from bayes_edu.models.elastic_net.sampler.records import (
    FIRST_CROSSED_SD,
    INNER_SD,
    MIXING,
    NOISE_SD,
    OUTER_SD,
    PENALTY,
    TAILS,
    Hyperpriors,
    Layout,
    Metric,
)

_ROUNDS = 12
_LEAST_CURVATURE = 0.05  # below this the prior alone sets a direction's width


@dataclass(frozen=True)
class Point:
    """Values of all that is unknown. Gaps are not on the log scale, and effects not in SDs."""

    coefficients: np.ndarray
    effects: list[np.ndarray]  # of the units, and of the clusters if there are two groupings
    scales: np.ndarray


class Working:
    """The weighted least squares that approximates the likelihood near a point."""

    def __init__(self, layout: Layout, nested: bool) -> None:
        self.layout, rows, clusters = layout, layout.cell.size, layout.clusters
        self.terms = np.zeros((rows, layout.places.crossed[-1]), np.float32)
        self.terms[:, layout.own_terms] = layout.own
        self.terms[:, layout.shared_terms] = layout.shared[layout.cell]
        unit_powers = clusters.unit_weights * clusters.weights.repeat(np.diff(clusters.first_unit))
        self.powers = layout.weights.copy()
        self.powers[: clusters.first_row[-1]] *= unit_powers.repeat(np.diff(clusters.first_row))
        levels = [
            (INNER_SD, clusters.first_row, unit_powers),
            (OUTER_SD, clusters.first_row[clusters.first_unit], clusters.weights),
        ]
        #: For each grouping that is integrated out: its SD's place, its rows and its powers.
        self.levels = [
            (
                scale,
                sparse.csr_array((np.ones(ends[-1]), np.arange(ends[-1]), ends), (w.size, rows)),
                w,
            )
            for scale, ends, w in levels[: 2 if nested else min(unit_powers.size, 1)]
        ]

    def offsets(self, effects: list[np.ndarray]) -> np.ndarray:
        """Return each row's share of the groups' effects."""
        parts = (members.T @ x for (_, members, _), x in zip(self.levels, effects, strict=True))
        return sum(parts, np.zeros(len(self.terms)))

    def predictor(self, point: Point) -> np.ndarray:
        """Return the linear predictor."""
        return self.terms @ point.coefficients.astype(np.float32) + self.offsets(point.effects)

    def linearize(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """Return the root of each row's precision, and its residual with the effects put back."""
        predictor, outcomes = self.predictor(point), self.layout.outcomes
        if self.layout.normal:
            root, residuals = np.sqrt(self.powers) / point.scales[NOISE_SD], outcomes - predictor
        else:
            variances = np.maximum((fitted := expit(predictor)) * (1 - fitted), 1e-4)
            root, residuals = np.sqrt(self.powers * variances), (outcomes - fitted) / variances
        return root, residuals + self.offsets(point.effects)

    def whiten(self, values: np.ndarray, root: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Return columns whose plain sums of products are those with the groups integrated out.

        That takes a share of each group's mean off its rows.
        """
        values = values * root[:, None].astype(values.dtype)
        for scale, members, powers in self.levels:
            sizes, prior = members @ root**2, powers / scales[scale] ** 2
            lost, weighted = (
                1 - np.sqrt(prior / (prior + sizes)),
                (members * root).astype(values.dtype),
            )
            values -= weighted.T @ (
                (weighted @ values) * (lost / sizes).astype(values.dtype)[:, None]
            )
            root = root * (1 - members.T @ lost)
        return values

    def best_effects(
        self, residuals: np.ndarray, root: np.ndarray, scales: np.ndarray
    ) -> tuple[list[np.ndarray], list[np.ndarray], list[np.ndarray]]:
        """Return the effects that fit these residuals, and the data's share in each.

        Also return (effect, term): how far each would fall if a coefficient rose by 1.
        """
        weights, fits, shares, falls = root**2, [], [], []
        for scale, members, powers in self.levels:
            sizes = members @ weights
            shares.append(sizes / (sizes + powers / scales[scale] ** 2))
            smoother = (members * weights) * (shares[-1] / sizes)[:, None]
            fits.append(smoother @ residuals)
            falls.append(smoother.astype(np.float32) @ self.terms)
            weights = weights * (1 - members.T @ shares[-1])
        if len(fits) == 2:
            units = np.diff(self.layout.clusters.first_unit)
            fits[0] -= shares[0] * fits[1].repeat(units)
            falls[0] -= shares[0][:, None] * falls[1].repeat(units, axis=0)
        return fits, shares, falls

    def log_density(self, point: Point, mean: np.ndarray, sd: np.ndarray) -> float:
        """Return the log density of the data, the effects, and coefficients with a normal prior."""
        layout, predictor = self.layout, self.predictor(point)
        gaps = point.coefficients[layout.places.log_gaps : layout.places.penalized]
        if (gaps <= 0).any():
            return -np.inf
        if layout.normal:
            terms = -(((layout.outcomes - predictor) / point.scales[NOISE_SD]) ** 2) / 2
        else:
            terms = log_expit((2 * layout.outcomes - 1) * predictor)
        total = self.powers @ terms + _level_counts(layout) @ np.log(-np.expm1(-gaps))
        for (scale, _, powers), effects in zip(self.levels, point.effects, strict=True):
            total -= powers @ (effects / point.scales[scale]) ** 2 / 2
        return total - np.sum(((point.coefficients - mean) / sd) ** 2) / 2


def _spectrum(root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues of root' root that matter, and their vectors as rows."""
    wide = root.shape[0] < root.shape[1]
    if wide:
        root = root.astype(float)
    values, vectors = np.linalg.eigh((root @ root.T if wide else root.T @ root).astype(float))
    keep = values > min(_LEAST_CURVATURE, values[-1] / 2)
    values, vectors = values[keep], vectors[:, keep].T
    return values, vectors @ root / np.sqrt(values)[:, None] if wide else vectors


def _level_counts(layout: Layout) -> np.ndarray:
    """Count a level that nobody reached as one student's, or its gap's mode would be 0."""
    return np.where(layout.level_counts > 0, layout.level_counts, 1.0)


def _newton_step(
    working: Working, point: Point, mean: np.ndarray, sd: np.ndarray
) -> tuple[Point, np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return a higher point, the curvature and its directions, and the data's share in effects."""
    layout, scales = working.layout, point.scales
    root, residuals = working.linearize(point)
    terms = working.whiten(working.terms, root, scales)
    force = working.whiten(residuals[:, None], root, scales)[:, 0].astype(np.float32) @ terms
    force = force - (point.coefficients - mean) / sd**2
    if (gaps := np.arange(layout.places.log_gaps, layout.places.penalized)).size:
        odds, counts = 1 / np.expm1(point.coefficients[gaps]), _level_counts(layout)
        force[gaps] += counts * odds
        rows = (gaps[:, None] == np.arange(sd.size)) * np.sqrt(counts * odds * (1 + odds))[:, None]
        terms = np.vstack([terms, rows.astype(np.float32)])
    terms *= sd.astype(np.float32)
    curvature, directions = _spectrum(terms)
    along = directions @ (sd * force)
    step = sd * (sd * force - (curvature / (1 + curvature) * along) @ directions)
    left = residuals - working.terms @ step.astype(np.float32)
    effects, shares, falls = working.best_effects(left, root, scales)
    for (scale, _, powers), share, fall in zip(working.levels, shares, falls, strict=True):
        # Where the coefficients could do an effect's work, the data say less about it.
        fall = fall * sd * (np.sqrt(powers) / scales[scale])[:, None]
        share -= np.sum(fall**2, axis=1) - (fall @ directions.T) ** 2 @ (
            curvature / (1 + curvature)
        )
    height = working.log_density(point, mean, sd)
    for size in 0.5 ** np.arange(6):
        moved = [old + size * (new - old) for old, new in zip(point.effects, effects, strict=True)]
        trial = Point(point.coefficients + size * step, moved, scales)
        if working.log_density(trial, mean, sd) > height:
            return trial, curvature, directions, shares
    return point, curvature, directions, shares


def _mackay(squares: float, count: float, first: float) -> float:
    """Return an SD by MacKay's (1992) rule. One imaginary value at ``first`` keeps it finite."""
    return float(np.sqrt((squares + first**2) / (max(count, 0) + 1)))


def approximate(layout: Layout, priors: Hyperpriors, first: np.ndarray) -> tuple[Point, Metric]:
    """Alternate Newton steps with updates of the prior's SDs, starting from the scales ``first``.

    A heavy-tailed prior is taken as a Student t, and gives each coefficient an SD of its own.
    """
    working, places = Working(layout, first[OUTER_SD] > 0), layout.places
    gaps, slopes = (
        slice(places.log_gaps, places.penalized),
        slice(places.penalized, places.crossed[0]),
    )
    crossed = list(enumerate(map(slice, places.crossed, places.crossed[1:]), FIRST_CROSSED_SD))
    mean, sd = np.zeros(places.crossed[-1]), np.empty(places.crossed[-1])
    mean[: places.penalized], sd[: places.penalized] = priors.free_mean, priors.free_sd
    mean[gaps] = np.exp(mean[gaps])
    sd[gaps] *= mean[gaps]
    sd[slopes] = typical = first_sd = coefficient_sd(first[PENALTY], first[MIXING])
    for scale, span in crossed:
        sd[span] = first[scale]
    start = np.zeros(mean.size)
    start[gaps] = mean[gaps]
    point = Point(start, [np.zeros(powers.size) for *_, powers in working.levels], first)
    for remaining in reversed(range(_ROUNDS)):
        before = working.predictor(point)
        point, curvature, directions, shares = _newton_step(working, point, mean, sd)
        learnt = curvature / (1 + curvature) @ directions**2
        values, scales, new_sd = point.coefficients, point.scales.copy(), sd.copy()
        spent = learnt.sum()
        for (scale, _, powers), x, share in zip(working.levels, point.effects, shares, strict=True):
            scales[scale] = _mackay(powers @ x**2, powers @ share, first[scale])
            spent += powers @ share
        for scale, span in crossed:
            new_sd[span] = scales[scale] = _mackay(
                values[span] @ values[span], learnt[span].sum(), first[scale]
            )
        after = working.predictor(point)
        if layout.normal:
            squares = working.powers @ (layout.outcomes - after) ** 2
            scales[NOISE_SD] = _mackay(squares, layout.students - spent, first[NOISE_SD])
        if priors.learn_penalty:
            squares = np.sum((values[slopes] * typical / sd[slopes]) ** 2)
            new_sd[slopes] = typical = _mackay(squares, learnt[slopes].sum(), first_sd)
            if first[TAILS] > 0:
                freedom = 1 / first[TAILS]
                variances = (freedom * typical**2 + values[slopes] ** 2) / (
                    freedom + learnt[slopes]
                )
                new_sd[slopes] = np.sqrt(variances)
            scales[PENALTY] = penalty_for(typical, first[MIXING])
        else:
            scales[PENALTY] = first[PENALTY] * (first[NOISE_SD] / scales[NOISE_SD]) ** 2
            new_sd[slopes] = coefficient_sd(scales[PENALTY], first[MIXING])
        drift = np.abs(np.log(scales[first > 0] / point.scales[first > 0])).max()
        drift = max(drift, np.abs(np.log(new_sd / sd)).max() / 3)
        change = np.sqrt(np.average((after - before) ** 2, weights=working.powers))
        if not remaining or (drift < 0.08 and change < 0.1):
            break
        point, sd = replace(point, scales=scales), new_sd
    sd[gaps] /= point.coefficients[gaps]  # the sweep moves their logs
    information = curvature @ directions**2 / sd**2
    directions = np.ascontiguousarray(directions, np.float32)
    return point, Metric(sd, directions, curvature, information, float(point.scales[NOISE_SD]))
