"""Ordered levels with logistic noise. With two levels this is logistic regression."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.special import expit, logit

from bayes_edu.families.base import Arrays, Family, Statistics
from bayes_edu.families.categories import Categories
from bayes_edu.priors import Prior

_FAR = 1e4  # stands in for an infinite cutpoint


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


class Logit(Family):
    """The cutpoints have a weighted mean of 0, so that a model keeps its intercept.

    It meets a sweep through the kernels of ``gradients.py``, and has no working response.
    """

    kind, scale_name = "logit", "the log odds scale"

    def __init__(self, categories: Categories) -> None:
        self.categories, self.levels = categories, categories.names
        marginal, counts = logit(categories.below), categories.counts
        self.shares = (counts[1:] + counts[:-1]) / (counts[1:] + counts[:-1]).sum()
        self.usual_gaps = np.diff(marginal)
        self.centre, self.spread, self.fixed_noise = -float(marginal @ self.shares), 1.0, 1.0
        gaps = self.usual_gaps.size
        sums = np.triu(np.ones((gaps, gaps + 1)), 1)
        #: ``cutpoint_gaps @ centring`` gives the cutpoints.
        self.centring = sums - (sums @ self.shares)[:, None]
        self.coords = {"gap": list(self.levels[1:-1])} if gaps else {}
        self.free = {"cutpoint_gaps": ("gap",)} if gaps else {}

    @classmethod
    def binary(cls) -> "Logit":
        """Return the Bernoulli family, for outcomes of 0 and 1."""
        return cls(Categories([0, 1], ["0", "1"], [1, 1]))

    def to_json(self) -> dict[str, Any]:
        """Return the levels."""
        return {"kind": self.kind, **self.categories.to_json()}

    def priors(self) -> dict[str, Prior]:
        """Return the prior of the gaps between cutpoints."""
        meaning = "each level's width in log odds, over its width without predictors"
        return {name: Prior("LogNormal", meaning, mu=0, sigma=1) for name in self.free}

    def gap_prior(self, priors: Mapping[str, Prior]) -> tuple[np.ndarray, float]:
        """Return the mean of each log gap, and their SD."""
        prior = priors["cutpoint_gaps"].parameters if self.free else {"mu": 0.0, "sigma": 1.0}
        return prior["mu"] + np.log(self.usual_gaps), prior["sigma"]

    def _bounds(self, draws: Mapping[str, Any]) -> Any:
        """Return the levels' bounds along the last axis, in NumPy or in PyTensor."""
        ends = np.array([-_FAR, *np.zeros(self.shares.size), _FAR])
        if not self.free:
            return ends
        return ends + draws["cutpoint_gaps"] @ np.pad(self.centring, ((0, 0), (1, 1)))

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
        """Add the gaps and the scores."""
        if self.categories.values.tolist() == [0, 1]:
            return pm.Bernoulli(name, logit_p=predictor, observed=observed, dims=dims)
        own = {key: pm.LogNormal(key, *self.gap_prior(priors), dims="gap") for key in self.free}
        return pm.CustomDist(
            name,
            *(predictor, self._bounds(own)),
            random=self._random,
            logp=self._logp,
            signature="(),(k)->()",
            observed=observed,
            dims=dims,
        )

    def _random(
        self,
        predictor: np.ndarray,
        bounds: np.ndarray,
        *,
        rng: np.random.Generator,
        size: Any = None,
    ) -> np.ndarray:
        latent = rng.logistic(predictor, size=size)
        return self.categories.values[np.searchsorted(bounds.ravel()[1:-1], latent)]

    def _logp(self, scores: Any, predictor: Any, bounds: Any) -> Any:
        level, bounds = pt.searchsorted(self.categories.midpoints, scores), bounds.ravel()
        widths = pt.log(-pt.expm1(-pt.diff(bounds)))
        low, high = bounds[level] - predictor, predictor - bounds[level + 1]
        return widths[level] - pt.softplus(low) - pt.softplus(high)

    def log_terms(self, observed: np.ndarray, predictor: Any, noise_sd: Any) -> Any:
        """Return each row's log density in the model in context, for a model that weights them."""
        own = {name: pm.modelcontext(None)[name] for name in self.free}
        return self._logp(pt.constant(observed), predictor, pt.as_tensor(self._bounds(own)))

    def start(self, rng: np.random.Generator, coords: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Scatter the gaps about those of a model without predictors."""
        gaps = self.usual_gaps * rng.lognormal(0.1, 0.1, self.usual_gaps.size)
        return dict.fromkeys(self.free, gaps)

    def codes(self, observed: np.ndarray) -> np.ndarray:
        """Return the outcomes as the kernels of ``gradients.py`` take them."""
        return self.categories.codes(observed).astype(float)

    def discrete(self, observed: np.ndarray) -> np.ndarray:
        """Mark every score."""
        return np.ones(observed.shape, bool)

    def _cutpoints(self, draws: Arrays) -> np.ndarray:
        """Return them as (cutpoint, draw, 1)."""
        return np.atleast_2d(self._bounds(draws)).T[1:-1, :, None]

    def expected(self, predictor: np.ndarray, sd: Any, draws: Arrays) -> np.ndarray:
        """Return the mean of the levels' values."""
        values = self.categories.values
        steps = zip(np.diff(values), self._cutpoints(draws), strict=True)
        return values[0] + sum(rise * expit(predictor - at) for rise, at in steps)

    def probabilities(self, predictor: np.ndarray, sd: Any, draws: Arrays) -> np.ndarray:
        """Return each level's probability as (row, level), averaged over the draws."""
        below = [expit(at - predictor).mean(axis=0) for at in self._cutpoints(draws)]
        return np.diff(np.column_stack(below), prepend=0, append=1)

    def scores(
        self, predictor: np.ndarray, sd: Any, draws: Arrays, uniform: np.ndarray
    ) -> np.ndarray:
        """Return the values of new levels."""
        latent = predictor + logit(uniform)
        return self.categories.values[sum(latent > at for at in self._cutpoints(draws))]

    def _chances_around(
        self, observed: np.ndarray, predictor: np.ndarray, sd: Any, draws: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        bounds, level = self._bounds(draws), self.categories.codes(observed)
        return expit(bounds[..., level] - predictor), expit(bounds[..., level + 1] - predictor)

    def log_density(
        self, observed: np.ndarray, predictor: np.ndarray, sd: Any, draws: Arrays
    ) -> np.ndarray:
        """Return each level's log probability."""
        bounds, level = self._bounds(draws), self.categories.codes(observed)
        low, high = bounds[..., level], bounds[..., level + 1]
        widths = np.log(-np.expm1(low - high))
        return widths - _softplus(low - predictor) - _softplus(predictor - high)

    def statistics(self, observed: np.ndarray) -> Statistics:
        """Return the levels' shares."""
        return self.categories.statistics(observed)

    def note(self) -> str:
        """Name the levels."""
        return self.categories.note()

    def reported(self, draws: xr.Dataset) -> xr.Dataset:
        """Return the cutpoints, if there are several."""
        if not self.free:
            return xr.Dataset()
        bounds = self._bounds({name: draws[name].to_numpy() for name in self.free})
        cutpoints = ("chain", "draw", "cutpoint"), bounds[..., 1:-1]
        return xr.Dataset({"cutpoints": cutpoints}, {"cutpoint": self.categories.cutpoint_names})

    def methods(self) -> str:
        """Name the regression."""
        if not self.free:
            return "The outcome was Bernoulli, with a logit link."
        return f"The outcome's {len(self.levels)} ordered levels followed a cumulative logit model."
