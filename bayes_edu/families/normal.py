"""Normal scores with one noise SD: the papers' model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import ndtri

from bayes_edu.families.base import Arrays, Statistics
from bayes_edu.families.knots import Knots
from bayes_edu.families.latent import Latent
from bayes_edu.priors import Prior


class Normal(Latent):
    """The score is the latent score."""

    kind, plain, scale_name = "normal", True, "the scores' own scale"

    def __init__(self, centre: float, spread: float) -> None:
        none = np.empty(0)
        super().__init__(Knots([0, 1], [0, 1]), np.array([np.nan]), none, none, False, ())
        self.centre, self.spread = centre, spread

    def to_json(self) -> str:
        """Return the family's name: there is nothing else to keep."""
        return self.kind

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
        """Add a normal node."""
        return pm.Normal(name, predictor, noise_sd, observed=observed, dims=dims)

    def log_terms(self, observed: np.ndarray, predictor: Any, noise_sd: Any) -> Any:
        """Return the graph's log density of each row, for a model that weights them."""
        return pm.logp(pm.Normal.dist(predictor, noise_sd), observed, warn_rvs=False)

    def codes(self, observed: np.ndarray) -> np.ndarray:
        """Return the outcomes as the kernels of ``gradients.py`` take them."""
        return np.array(observed, float)

    def expected(self, predictor: np.ndarray, sd: Any, draws: Arrays) -> np.ndarray:
        """Return the predictor itself."""
        return predictor

    def scores(
        self, predictor: np.ndarray, sd: Any, draws: Arrays, uniform: np.ndarray
    ) -> np.ndarray:
        """Add normal noise."""
        return predictor + sd * ndtri(uniform)

    def log_density(
        self, observed: np.ndarray, predictor: np.ndarray, sd: Any, draws: Arrays
    ) -> np.ndarray:
        """Return the normal log density."""
        return -(((observed - predictor) / sd) ** 2) / 2 - np.log(np.sqrt(2 * np.pi) * sd)

    def residuals(
        self, observed: np.ndarray, predictor: np.ndarray, sd: Any, draws: Arrays
    ) -> np.ndarray:
        """Return the residuals in noise SDs."""
        return (observed - predictor) / sd

    def statistics(self, observed: np.ndarray) -> Statistics:
        """Return the scores' spread and extremes."""
        return {
            "SD of scores": observed.std(),
            "lowest score": observed.min(),
            "highest score": observed.max(),
        }

    def _scale_findings(self, draws: xr.Dataset) -> list[str]:
        return []

    def methods(self) -> str:
        """Name the noise."""
        return "Scores were normal about the linear predictor."
