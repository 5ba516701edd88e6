"""Families with a latent score, ``predictor + noise_sd * group scales * t / (1 + 1 / df)``.

The divisor keeps the noise SD and the degrees of freedom apart in the likelihood. With light tails
the noise SD is the noise's SD, and with heavy ones it is that of its bulk.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.special import poch

from bayes_edu.families import marginal, student
from bayes_edu.families.base import Arrays, Family
from bayes_edu.families.bending import SEGMENT_SUMS
from bayes_edu.families.knots import Knots
from bayes_edu.families.records import FamilyData, FamilyState, Grouping
from bayes_edu.families.unequal import GROUP_SUMS, STEPS
from bayes_edu.priors import Prior

# A finding needs this probability that the tails are as heavy, or the scales as spread, as these.
SURE, _HEAVY_DF, _UNEQUAL = 0.95, 15, 0.1
_MOSTLY_EXACT = 0.9


def _tail(weight: Any) -> Any:
    return student.LIGHTEST_TAIL + (student.HEAVIEST_TAIL - student.LIGHTEST_TAIL) * weight


def _full(values: Any, like: np.ndarray) -> np.ndarray:
    """Broadcast into the one kind of array that the kernels are compiled for."""
    return np.require(np.broadcast_to(values, like.shape).copy(), float, "C")


class Latent(Family):
    """Scores that give a latent value exactly, or place it between two cutpoints.

    Parameters
    ----------
    knots
        The curve from a score's place on a fixed axis to its latent value.
    values
        The score of each level. NaN marks a stretch in which a score is its own place.
    cuts, edges
        What divides the levels: in the user's units, and on the fixed axis.
    tails
        Whether the noise is Student's t.
    noise_by
        The dims, at most two, by which the noise's scale differs.
    """

    def __init__(
        self,
        knots: Knots,
        values: np.ndarray,
        cuts: np.ndarray,
        edges: np.ndarray,
        tails: bool,
        noise_by: Sequence[str],
    ) -> None:
        self.knots, self.values, self.cuts, self.edges = knots, values, cuts, edges
        self.tails, self.noise_by = tails, tuple(noise_by)
        self.centre, self.spread = knots.centre, knots.spread
        self.coords, self.free = {}, {}
        if tails:
            self.free["tail_weight"] = ()
        if knots.bends:
            self.coords["bend_term"] = np.arange(1, knots.bends + 1)
            self.free["bend"] = ("bend_term",)
        if noise_by:
            self.coords["noise_group"] = list(noise_by)
            self.free["noise_spread"] = ("noise_group",)
            self.free |= {f"{dim}_noise_raw": (dim,) for dim in noise_by}

    @abstractmethod
    def _scale_findings(self, draws: xr.Dataset) -> list[str]:
        """Say what a fit found about the scale."""

    def priors(self) -> dict[str, Prior]:
        """Return priors that lean to normal tails, an unbent scale and equal noise."""
        tails = "the noise's tails, from 0 (200 degrees of freedom) to 1 (2 degrees)"
        every = {
            "tail_weight": Prior("Beta", tails, alpha=1, beta=3),
            "bend": Prior("Normal", "the bends of the scale; near 0 keeps it as it is", sigma=1),
            "noise_spread": Prior("HalfNormal", "the SD of groups' log noise scales", sigma=0.3),
        }
        return {name: prior for name, prior in every.items() if name in self.free}

    def _levels(self, scores: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cuts, scores)

    def discrete(self, observed: np.ndarray) -> np.ndarray:
        """Mark the scores that only bound their latent value."""
        return ~np.isnan(self.values)[self._levels(observed)]

    # The graph.

    def observe(
        self,
        name: str,
        predictor: Any,
        noise_sd: Any,
        priors: Mapping[str, Prior],
        observed: np.ndarray,
        dims: Any,
        index: Arrays | None = None,
    ) -> Any:
        """Add the variables, and a node whose density has the latent scores integrated out."""
        own = {key: priors[key].variable(key, dims=self.free[key] or None) for key in self.priors()}
        tail = _tail(own["tail_weight"]) if self.tails else pt.constant(student.NORMAL_TAIL)
        scale = pt.as_tensor(noise_sd) / (1 + tail)
        for which, dim in enumerate(self.noise_by):
            raw = pm.Normal(f"{dim}_noise_raw", dims=dim)
            scale *= pt.exp(own["noise_spread"][which] * raw)[pt.constant((index or {})[dim])]
        heights = self.knots.heights(own["bend"], pt) if "bend" in own else self.knots.places
        return pm.CustomDist(
            name,
            *(predictor, scale, tail, heights),
            random=self._random,
            logp=self._logp,
            signature="(),(),(),(k)->()",
            observed=observed,
            dims=dims,
        )

    def _random(
        self,
        predictor: np.ndarray,
        scale: np.ndarray,
        tail: np.ndarray,
        heights: np.ndarray,
        *,
        rng: np.random.Generator,
        size: Any = None,
    ) -> np.ndarray:
        noise = rng.standard_t(1 / tail, size or np.shape(predictor))
        return self._decode(predictor + scale * noise, heights.ravel())

    def _decode(self, latent: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """Return the scores of latent values, under one draw's curve."""
        places = self.knots.places_of(latent, heights)
        values = self.values[np.searchsorted(self.edges, places)]
        return np.where(np.isnan(values), places, values)

    def _logp(self, scores: Any, predictor: Any, scale: Any, tail: Any, heights: Any) -> Any:
        tail, heights, total = tail.ravel()[0], heights.ravel(), pt.zeros(scores.shape)
        predictor, scale = predictor + total, scale + total
        level = pt.searchsorted(self.cuts, scores) if self.cuts.size else total.astype("int64")
        exact = pt.constant(np.isnan(self.values))[level]
        if np.isnan(self.values).any():
            places = pt.constant(self.knots.places)
            k = pt.clip(pt.searchsorted(places, scores) - 1, 0, self.knots.bends)
            slope = (pt.diff(heights) / np.diff(self.knots.places))[k]
            x = (heights[k] + slope * (scores - places[k]) - predictor) / scale
            peak = pt.gammaln((1 / tail + 1) / 2) - pt.gammaln(1 / tail / 2)
            total = peak + pt.log(tail / np.pi) / 2 + pt.log(slope / scale)
            total -= (1 + tail) / (2 * tail) * pt.log1p(tail * x**2)
        if self.cuts.size:
            (rows,) = pt.nonzero(~exact)
            cutpoints, level, last = (
                heights @ self.knots.reader(self.edges),
                level[rows],
                self.cuts.size,
            )
            low, high = (
                (cutpoints[pt.clip(k, 0, last - 1)] - predictor[rows]) / scale[rows]
                for k in (level - 1, level)
            )
            # Work in the upper tail, where small probabilities keep their digits.
            sign = pt.where(pt.eq(level, 0) | ((level < last) & (low + high < 0)), -1, 1)
            near, far = pt.minimum(sign * low, sign * high), pt.maximum(sign * low, sign * high)
            closed = (level > 0) & (level < last)
            chance = self._above(near, tail) - closed * self._above(far, tail)
            total = pt.set_subtensor(total[rows], pt.log(pt.maximum(chance, 1e-300)))
        return total

    def _above(self, x: Any, tail: Any) -> Any:
        if not self.tails:
            return pt.erfc(x / np.sqrt(2)) / 2
        smaller = pt.betainc(1 / tail / 2, 0.5, 1 / (1 + tail * x**2 + 1e-15)) / 2
        return pt.where(x > 0, smaller, 1 - smaller)

    # The sweep.

    def data(
        self, observed: np.ndarray, priors: Mapping[str, Prior], index: Arrays | None = None
    ) -> FamilyData:
        """Arrange the scores and the priors for ``update``."""
        level, bounded = self._levels(observed), self.discrete(observed)
        first_edges = np.append(self.edges, 0.0)[np.maximum(level - 1, 0)]
        segment, part = self.knots.locate(np.where(bounded, first_edges, observed))
        groups = [np.asarray((index or {})[dim], np.uint32) for dim in self.noise_by]
        groups += [np.empty(0, np.uint32)] * (2 - len(groups))
        first, second = (Grouping(group, np.bincount(group).astype(float)) for group in groups)
        moves = [marginal.SHIFT, marginal.STRETCH, marginal.NOISE]
        moves *= int(bounded.mean() > 1 - _MOSTLY_EXACT)
        if bounded.all():
            moves += [marginal.SPREAD + which for which in range(len(self.noise_by))]

        def number(name: str, parameter: str) -> float:
            return priors[name][parameter] if name in self.free else 1.0

        return FamilyData(
            np.flatnonzero(~bounded).astype(np.uint32),
            np.flatnonzero(bounded).astype(np.uint32),
            level[bounded].astype(np.uint32),
            *(segment, part, self.knots.curve(self.edges), (first, second)),
            np.array(moves, np.int64),
            *(number("tail_weight", "alpha"), number("tail_weight", "beta")),
            *(number("bend", "sigma"), number("noise_spread", "sigma")),
        )

    def start(self, rng: np.random.Generator, coords: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Scatter the variables about a mild departure from the normal model."""
        values = {
            "tail_weight": np.array(rng.uniform(0.05, 0.4)),
            "bend": rng.normal(0, 0.2, self.knots.bends),
            "noise_spread": rng.uniform(0.05, 0.3, len(self.noise_by)),
        } | {f"{dim}_noise_raw": rng.normal(0, 0.5, len(coords[dim])) for dim in self.noise_by}
        return {name: values[name] for name in self.free}

    def state(self, values: Arrays, data: FamilyData) -> FamilyState:
        """Build a chain's state from copies of the family's variables."""

        def own(name: str) -> np.ndarray:
            return np.array(values[name] if name in self.free else [], float).ravel()

        raw = [own(f"{dim}_noise_raw") for dim in self.noise_by] + [np.empty(0), np.empty(0)]
        rows, places = data.part.size, self.knots.places
        steps = np.full(STEPS, 2 / np.sqrt(rows + 10))
        steps[marginal.TAILS] = 1.0
        return FamilyState(
            *(own("tail_weight"), own("bend"), own("noise_spread"), (raw[0], raw[1])),
            working=places[data.segment] + data.part * data.curve.widths[data.segment],
            weights=np.ones(rows),
            steps=steps,
            heights=places.copy(),
            old_heights=places.copy(),
            bounds=np.concatenate([[-np.inf], self.edges, [np.inf]]),
            segment_sums=np.zeros((places.size - 1, SEGMENT_SUMS)),
            group_sums=np.zeros((GROUP_SUMS, max(map(len, raw)))),
            tables=np.zeros((2, *student.TABLE_SHAPE)),
            residuals=np.zeros(rows),
            precisions=np.ones(rows),
            inverse_sds=np.ones(rows),
            segment=data.segment.copy(),
            part=data.part.copy(),
        )

    # Results.

    def _heights(self, draws: Arrays, count: int) -> np.ndarray:
        return self.knots.heights(draws["bend"] if self.knots.bends else np.empty((count, 0)))

    def _noise(
        self, predictor: np.ndarray, sd: Any, draws: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the t's scale as (draw, row), and each draw's 1 / degrees of freedom."""
        tails = _tail(draws["tail_weight"]) if self.tails else student.NORMAL_TAIL
        tails = _full(tails, predictor[:, 0])
        return _full(sd / (1 + tails[:, None]), predictor), tails

    def noise_scale(self, draws: Arrays, index: Arrays, rng: np.random.Generator) -> Any:
        """Return the factors as (draw, row). All new groups along a dim share one for each draw."""
        total: Any = 0.0
        for which, dim in enumerate(self.noise_by):
            raw = draws[f"{dim}_noise_raw"]
            effects = np.where(index[dim] < 0, rng.normal(size=(len(raw), 1)), raw[:, index[dim]])
            total = total + draws["noise_spread"][:, which, None] * effects
        return np.exp(total)

    def _broken_line_means(
        self, predictor: np.ndarray, sd: Any, draws: Arrays, at: np.ndarray, jumps: Any, kinks: Any
    ) -> np.ndarray:
        """Return the mean of a function of the latent score with jumps and kinks at places."""
        points = self._heights(draws, len(predictor)) @ self.knots.reader(at)
        scale, tails = self._noise(predictor, sd, draws)
        return student.broken_line_means(
            _full(predictor, scale), scale, tails, points, _full(jumps, at), _full(kinks, points)
        )

    def scores(
        self, predictor: np.ndarray, sd: Any, draws: Arrays, uniform: np.ndarray
    ) -> np.ndarray:
        """Return new scores, inside the scale."""
        scale, tails = self._noise(predictor, sd, draws)
        latent = predictor + scale * student.quantiles(_full(uniform, uniform), tails)
        heights = self._heights(draws, len(latent))
        return np.array([self._decode(*pair) for pair in zip(latent, heights, strict=True)])

    def _standardized_bounds(
        self, observed: np.ndarray, predictor: np.ndarray, scale: np.ndarray, heights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds of each score's t. They are equal for an exact score."""
        level, exact = self._levels(observed), ~self.discrete(observed)
        bounds = np.pad(
            heights @ self.knots.reader(self.edges),
            ((0, 0), (1, 1)),
            constant_values=(-np.inf, np.inf),
        )
        low, high = bounds.take(level, axis=1), bounds.take(level + 1, axis=1)
        low[:, exact] = high[:, exact] = heights @ self.knots.reader(observed[exact])
        return (low - predictor) / scale, (high - predictor) / scale

    def _chances_around(
        self, observed: np.ndarray, predictor: np.ndarray, sd: Any, draws: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        scale, tails = self._noise(predictor, sd, draws)
        heights = self._heights(draws, len(scale))
        low, high = self._standardized_bounds(observed, predictor, scale, heights)
        return student.chances_above(-low, tails), student.chances_above(-high, tails)

    def log_density(
        self, observed: np.ndarray, predictor: np.ndarray, sd: Any, draws: Arrays
    ) -> np.ndarray:
        """Return the log density from tables, far faster than the graph gives it."""
        scale, tails = self._noise(predictor, sd, draws)
        heights, exact = self._heights(draws, len(scale)), ~self.discrete(observed)
        low, high = self._standardized_bounds(observed, predictor, scale, heights)
        chance = student.chances_above(_full(np.maximum(low, -high), low), tails)
        chance -= student.chances_above(_full(np.maximum(high, -low), low), tails)
        result, tail = np.log(np.maximum(chance, 1e-300)), tails[:, None]
        slopes = self.knots.slopes(heights)[:, self.knots.locate(observed[exact])[0]]
        peak = poch(1 / tail / 2, 0.5) * np.sqrt(tail / np.pi)
        fall = (1 + tail) / (2 * tail) * np.log1p(tail * low[:, exact] ** 2)
        result[:, exact] = np.log(peak * slopes / scale[:, exact]) - fall
        return result

    def reported(self, draws: xr.Dataset) -> xr.Dataset:
        """Return the noise's degrees of freedom, and the SD of groups' log scales."""
        reported = draws[["noise_spread"]] if self.noise_by else xr.Dataset()
        return reported.assign(noise_df=1 / _tail(draws["tail_weight"])) if self.tails else reported

    def findings(self, draws: xr.Dataset) -> list[str]:
        """Describe the scale, the tails and any unequal noise."""
        sentences = self._scale_findings(draws)
        if self.tails and ((df := 1 / _tail(draws["tail_weight"])) < _HEAVY_DF).mean() > SURE:
            sentences.append(
                f"The noise has heavy tails (about {float(df.median()):.0f} degrees of freedom), "
                "so outlying scores count for less."
            )
        for dim in self.noise_by:
            spread = draws["noise_spread"].sel(noise_group=dim)
            if (spread > _UNEQUAL).mean() > SURE:
                sentences.append(
                    f"The noise differs between {dim}s: about two thirds of them have an SD within "
                    f"a factor of {np.exp(float(spread.median())):.2f} of the usual one."
                )
        return sentences

    def _noise_methods(self) -> str:
        shape = "Student-t noise, with degrees of freedom shrunk towards the normal"
        groups = " and ".join(f"{dim}s" for dim in self.noise_by)
        unequal = f", whose scale varied log-normally between {groups}" if groups else ""
        return (shape if self.tails else "normal noise") + unequal
