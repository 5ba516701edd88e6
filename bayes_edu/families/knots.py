"""A rising broken line with a smooth prior, from a score's place to its latent value."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from bayes_edu.families.records import Curve

MOST_KNOTS = 13
# Prior SDs of the log slope: its trend and its random walk for each SD of the scores, and its own.
_TREND, _WALK, _ROUGHNESS = 0.4, 0.3, 0.1


class Knots:
    """Knots at ``places``. Their ``ranks`` are normal quantiles of the share of scores below.

    The line's heights keep the knots' weighted mean and SD, so with no bend it is the identity.
    """

    def __init__(self, places: Any, ranks: Any) -> None:
        self.places, self.ranks = np.array(places, float), np.array(ranks, float)
        self.bends = self.places.size - 2
        masses = np.diff(ndtr(self.ranks))
        masses /= masses.sum()
        self.shares = np.convolve(masses, [0.5, 0.5])
        self.mean, self.sd = self._moments(self.places)
        rank_mean, rank_sd = self._moments(self.ranks)
        #: The mean and SD that the latent scores would have, if they were normal.
        self.spread = float(self.sd / rank_sd)
        self.centre = float(self.mean - self.spread * rank_mean)
        self.basis = self._basis(masses)

    def _moments(self, values: Any) -> tuple[Any, Any]:
        mean = values @ self.shares
        return mean, ((values - mean[..., None]) ** 2 @ self.shares) ** 0.5

    def _basis(self, masses: np.ndarray) -> np.ndarray:
        """Return the log slopes' principal components: nearly independent in the posterior too."""
        middles = (self.ranks[1:] + self.ranks[:-1]) / 2
        covariance = _TREND**2 * np.outer(middles, middles) + _ROUGHNESS**2 * np.eye(middles.size)
        covariance -= _WALK**2 * np.abs(middles[:, None] - middles) / 2
        centring = np.sqrt(masses)[:, None] * (np.eye(masses.size) - masses)
        variances, vectors = np.linalg.eigh(centring @ covariance @ centring.T)
        basis = vectors[:, :0:-1] * np.sqrt(variances[:0:-1] / masses[:, None])
        # Saved draws must mean the same whichever signs LAPACK gives.
        signs = np.sign(np.exp(np.linspace(0, 1, masses.size)) * masses @ basis)
        return np.ascontiguousarray(basis * signs)

    def heights(self, bend: Any, library: Any = np) -> Any:
        """Return the line's heights at the knots, in NumPy or in PyTensor."""
        rises = (
            np.triu(np.ones((self.bends + 1, self.bends + 2)), 1) * np.diff(self.places)[:, None]
        )
        raw = library.exp(bend @ self.basis.T) @ rises
        mean, sd = self._moments(raw)
        return self.mean + self.sd * (raw - mean[..., None]) / sd[..., None]

    def slopes(self, heights: np.ndarray) -> np.ndarray:
        """Return each segment's slope."""
        return np.diff(heights) / np.diff(self.places)

    def locate(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each place's segment, and how far along it lies. The outer ones have no end."""
        segment = np.searchsorted(self.places[1:-1], places)
        part = (places - self.places[segment]) / np.diff(self.places)[segment]
        return segment.astype(np.uint32), part

    def reader(self, places: np.ndarray) -> np.ndarray:
        """Return the matrix that takes the heights at the knots to those at these places."""
        segment, part = self.locate(places)
        knot = np.arange(self.places.size)[:, None]
        return (knot == segment) * (1 - part) + (knot == segment + 1) * part

    def places_of(self, latent: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """Invert the line of one draw."""
        segment = np.searchsorted(heights[1:-1], latent)
        return self.places[segment] + (latent - heights[segment]) / self.slopes(heights)[segment]

    def curve(self, edges: np.ndarray) -> Curve:
        """Return the kernels' record."""
        moments = float(self.mean), float(self.sd)
        return Curve(np.diff(self.places), self.shares, *moments, self.basis, *self.locate(edges))
