"""Scores in ordered levels: pass or fail, rubrics, letter grades, and counts with many ties."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from bayes_edu.families import student
from bayes_edu.families.base import Arrays, Statistics
from bayes_edu.families.categories import Categories
from bayes_edu.families.knots import MOST_KNOTS, Knots
from bayes_edu.families.latent import Latent

_BINARY_SPREAD = 1.5  # a guess at the latent scores' SD, when the noise's is 1


class Levels(Latent):
    """Cutpoints divide the latent scale.

    They are a curve through the normal quantiles of the levels' shares. With few levels each has
    its own knot, and so is free. Two levels say too little about the tails, and get a probit.
    """

    kind = "levels"

    def __init__(self, categories: Categories, noise_by: Sequence[str] = ()) -> None:
        self.categories, self.levels = categories, categories.names
        ranks, binary = ndtri(categories.below), len(self.levels) == 2
        if binary:
            self.fixed_noise, edges = 1.0, _BINARY_SPREAD * ranks
            knots = Knots(edges + _BINARY_SPREAD * np.array([-1, 1]), ranks + np.array([-1, 1]))
        else:
            wanted = np.linspace(ranks[0], ranks[-1], MOST_KNOTS)
            nearest = np.unique(np.abs(ranks - wanted[:, None]).argmin(axis=1))
            edges, places = ranks, ranks if ranks.size <= MOST_KNOTS else ranks[nearest]
            knots = Knots(places, places)
        super().__init__(
            knots, categories.values, categories.midpoints, edges, not binary, noise_by
        )
        self.centre = 0.0
        self.scale_name = (
            "the latent (probit) scale"
            if binary
            else "the latent scale, on which scores have an SD of about 1"
        )

    def to_json(self) -> dict[str, Any]:
        """Return the levels."""
        return {"kind": self.kind, **self.categories.to_json()}

    def expected(self, predictor: np.ndarray, sd: Any, draws: Arrays) -> np.ndarray:
        """Return the mean of the levels' values."""
        rises = self._broken_line_means(predictor, sd, draws, self.edges, np.diff(self.values), 0.0)
        return np.clip(self.values[0] + rises, self.values[0], self.values[-1])

    def probabilities(self, predictor: np.ndarray, sd: Any, draws: Arrays) -> np.ndarray:
        """Return each level's probability as (row, level), averaged over the draws."""
        scale, tails = self._noise(predictor, sd, draws)
        cutpoints = self._heights(draws, len(scale)) @ self.knots.reader(self.edges)
        above = [
            student.chances_above(
                np.ascontiguousarray((at[:, None] - predictor) / scale), tails
            ).mean(axis=0)
            for at in cutpoints.T
        ]
        return np.diff(1 - np.column_stack(above), prepend=0, append=1)

    def statistics(self, observed: np.ndarray) -> Statistics:
        """Return the levels' shares."""
        return self.categories.statistics(observed)

    def note(self) -> str:
        """Name the levels."""
        return self.categories.note()

    def reported(self, draws: xr.Dataset) -> xr.Dataset:
        """Add the cutpoints, unless the scale's convention fixes them."""
        reported = super().reported(draws)
        if self.knots.bends:
            cutpoints = self.knots.heights(draws["bend"].to_numpy()) @ self.knots.reader(self.edges)
            reported["cutpoints"] = ("chain", "draw", "cutpoint"), cutpoints
            reported = reported.assign_coords(cutpoint=self.categories.cutpoint_names)
        return reported

    def _scale_findings(self, draws: xr.Dataset) -> list[str]:
        if len(self.levels) == 2:
            return ["The score has two outcomes, so effects are judged on a latent scale."]
        return [
            f"The score's {len(self.levels)} levels count only by their order, so effects are "
            "judged on a latent scale."
        ]

    def methods(self) -> str:
        """Describe the threshold model."""
        cuts = "a threshold" if len(self.levels) == 2 else "thresholds with a smooth prior"
        return (
            f"Scores were {len(self.levels)} ordered levels, cut by {cuts} from a latent score: "
            f"the linear predictor plus {self._noise_methods()}."
        )
