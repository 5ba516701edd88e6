"""Scores with many values, on a scale that may be bent and may have a floor or a ceiling."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, ndtri

from bayes_edu.families.base import Arrays, Statistics
from bayes_edu.families.knots import MOST_KNOTS, Knots
from bayes_edu.families.latent import SURE, Latent
from bayes_edu.inference.draws import pooled

_FEWEST_TIES, _LEAST_TIED_SHARE = 3, 0.002
_NOTABLE_SHARE = 0.01
_USUAL_TOPS = (1.0, 10.0, 100.0)
_OUTERMOST_RANK, _FEWEST_BEYOND = 3.0, 3
_CLEAR_BEND = 1.15  # the ratio of two slopes
_PERCENTILES = (1, 10, 25, 50, 75, 90, 99)


class End(NamedTuple):
    """An end of the scale. What would lie beyond the edge is scored as the value."""

    value: float
    edge: float
    share: float  # of the scores that were there; 0 for a limit that none piled up at


def _lower_end(scores: np.ndarray, limit: float | None) -> End | None:
    """Return the floor at which scores pile up, or else the scale's natural limit."""
    values, counts = np.unique(scores, return_counts=True)
    if counts[0] >= max(_FEWEST_TIES, _LEAST_TIED_SHARE * scores.size) and values.size > 3:
        # Half a usual step below the next score, be that a rounding away or a long gap.
        step = min(values[1] - values[0], np.median(np.diff(values)))
        return End(float(values[0]), float(values[1] - step / 2), float(counts[0] / scores.size))
    return None if limit is None else End(limit, limit, 0.0)


class Curved(Latent):
    """A rising curve, shrunk towards a straight line, takes the score to the latent score."""

    kind, scale_name = "curved", "the straightened scale, which has about the scores' own units"

    def __init__(
        self,
        places: Sequence[float],
        ranks: Sequence[float],
        floor: Sequence[float] | None,
        ceiling: Sequence[float] | None,
        noise_by: Sequence[str] = (),
    ) -> None:
        self.floor, self.ceiling = (None if end is None else End(*end) for end in (floor, ceiling))
        below, above = ([end] if end else [] for end in (self.floor, self.ceiling))
        values = np.array([*(end.value for end in below), np.nan, *(end.value for end in above)])
        edges = np.array([end.edge for end in below + above], float)
        # A score on a ceiling's edge belongs to the ceiling, as one on a floor's does to the floor.
        cuts = np.array(
            [end.edge for end in below] + [np.nextafter(end.edge, -np.inf) for end in above]
        )
        super().__init__(Knots(places, ranks), values, cuts, edges, True, noise_by)

    @classmethod
    def of(cls, scores: np.ndarray, noise_by: Sequence[str] = ()) -> "Curved":
        """Find the scale's ends, and space the knots between them evenly in normal quantiles."""
        low, high = scores.min(), scores.max()
        tops = [top for top in _USUAL_TOPS if low >= 0 and top / 2 < high <= top]
        floor = _lower_end(scores, 0.0 if low >= 0 else None)
        mirrored = _lower_end(-scores, -tops[0] if tops else None)
        ceiling = mirrored and End(0.0 - mirrored.value, 0.0 - mirrored.edge, mirrored.share)
        inside = scores[(scores > low) | (not (floor and floor.share))]
        inside = inside[(inside < high) | (not (ceiling and ceiling.share))]
        before, share = floor.share if floor else 0.0, inside.size / scores.size
        spare = min(max(ndtr(-_OUTERMOST_RANK), _FEWEST_BEYOND / scores.size), share / 4)
        first, last = ndtri([max(before, spare), min(before + share, 1 - spare)])
        count = np.clip(round((last - first) * inside.size ** (1 / 3) / 5) + 1, 3, MOST_KNOTS)
        ranks = np.linspace(first, last, count)
        places = np.quantile(inside, np.clip((ndtr(ranks) - before) / share, 0, 1))
        places, kept = np.unique(places, return_index=True)
        if places.size < 2:
            places, kept = np.array([inside.min(), inside.max()]), np.array([0, -1])
        return cls(places.tolist(), ranks[kept].tolist(), floor, ceiling, noise_by)

    def to_json(self) -> dict[str, Any]:
        """Return the knots and the ends."""
        return {
            "kind": self.kind,
            "places": self.knots.places.tolist(),
            "ranks": self.knots.ranks.tolist(),
            "floor": self.floor and list(self.floor),
            "ceiling": self.ceiling and list(self.ceiling),
        }

    def expected(self, predictor: np.ndarray, sd: Any, draws: Arrays) -> np.ndarray:
        """Return the mean of the inverse curve, which is flat beyond the ends."""
        floor, ceiling, places = self.floor, self.ceiling, self.knots.places
        heights = self._heights(draws, len(predictor))
        slopes = 1 / self.knots.slopes(heights)
        at, kinks = places[1:-1], np.diff(slopes)
        jumps = np.zeros(at.size)
        if floor:
            start = np.array(floor.value)
            at, jumps = np.append(at, floor.edge), np.append(jumps, floor.edge - floor.value)
            kinks = np.column_stack([kinks, slopes[:, 0]])
        else:
            start = places[0] + slopes[:, :1] * (predictor - heights[:, :1])
        if ceiling:
            at, jumps = np.append(at, ceiling.edge), np.append(jumps, ceiling.value - ceiling.edge)
            kinks = np.column_stack([kinks, -slopes[:, -1]])
        means = start + self._broken_line_means(predictor, sd, draws, at, jumps, kinks)
        return np.clip(
            means, floor.value if floor else -np.inf, ceiling.value if ceiling else np.inf
        )

    def _piles(self) -> dict[str, End]:
        ends = {"floor": self.floor, "ceiling": self.ceiling}
        return {name: end for name, end in ends.items() if end and end.share >= _NOTABLE_SHARE}

    def statistics(self, observed: np.ndarray) -> Statistics:
        """Return the scores' percentiles, and the shares at the ends."""
        names = [f"{percentile}%" for percentile in _PERCENTILES]
        percentiles = pd.Series(np.percentile(observed, _PERCENTILES), names)
        statistics: Statistics = {"SD of scores": observed.std(), "percentiles": percentiles}
        values = self.values[self._levels(observed)]
        for name, end in self._piles().items():
            statistics[f"share at the {name}"] = float(np.mean(values == end.value))
        return statistics

    def note(self) -> str:
        """Name the ends of the scale."""
        text = "a continuous score whose scale may be bent"
        for name, side, end in (("floor", "above", self.floor), ("ceiling", "below", self.ceiling)):
            if end:
                pile = f"a {name} at {end.value:g} with {end.share:.1%} of the scores"
                text += f"; {pile}" if end.share else f"; taken to stay {side} {end.value:g}"
        return text

    def reported(self, draws: xr.Dataset) -> xr.Dataset:
        """Add the latent value of the score at each knot."""
        reported = super().reported(draws)
        if self.knots.bends:
            heights = self.knots.heights(draws["bend"].to_numpy())
            reported["straightened_score"] = ("chain", "draw", "knot"), heights
            reported = reported.assign_coords(knot=self.knots.places)
        return reported

    def _worth_of_ends(self, draws: xr.Dataset) -> np.ndarray:
        """Return the curve's slopes among low and high scores over that between, as (draw, 2)."""
        if not self.knots.bends:
            return np.ones((1, 2))
        ranks, places = self.knots.ranks, self.knots.places
        thirds = np.interp(np.linspace(ranks[0], ranks[-1], 9)[[1, 3, 5, 7]], ranks, places)
        heights = self.knots.heights(pooled(draws["bend"])) @ self.knots.reader(thirds)
        slopes = np.diff(heights) / np.diff(thirds)
        return slopes[:, ::2] / slopes[:, 1:2]

    def _curves(self, draws: xr.Dataset) -> bool:
        logs = np.log(self._worth_of_ends(draws)) @ np.array([[1, 0, 1], [0, 1, -1]])
        return bool((np.mean(np.hstack([logs, -logs]) > np.log(_CLEAR_BEND), axis=0) > SURE).any())

    def bent(self, draws: xr.Dataset) -> bool:
        """Say whether the curve is clearly not straight, or scores pile up at an end."""
        return self._curves(draws) or bool(self._piles())

    def _scale_findings(self, draws: xr.Dataset) -> list[str]:
        sentences = [
            f"{end.share:.1%} of the scores are at the {name} of {end.value:g}, and count as that "
            f"or {'less' if name == 'floor' else 'more'}."
            for name, end in self._piles().items()
        ]
        if not self._curves(draws):
            return [*sentences, "The scale shows no clear bend."]
        low, high = np.median(self._worth_of_ends(draws), axis=0)
        return [
            *sentences,
            f"The scale is bent, and was straightened: a point counts {low:.2g} times as much "
            f"among low scores as among middling ones, and {high:.2g} times among high ones.",
        ]

    def methods(self) -> str:
        """Describe the transformation model."""
        ends = " and ".join(self._piles())
        return (
            f"Scores were a monotone, piecewise linear function ({self.knots.places.size} knots, "
            "shrunk towards a straight line) of a latent score: the linear predictor plus "
            f"{self._noise_methods()}." + (f" Scores at the {ends} were censored." if ends else "")
        )
