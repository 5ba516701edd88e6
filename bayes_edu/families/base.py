"""What every kind of outcome supplies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bayes_edu.inference.draws import pooled
from bayes_edu.priors import Prior

type Arrays = Mapping[str, np.ndarray]
type Statistics = dict[str, float | pd.Series]


class Family(ABC):
    """A kind of outcome: ``score = g(predictor + noise)``.

    A model owns the predictor and the noise SD. The family owns g and the shape of the noise.
    In the methods that take them, ``predictor`` is (draw, row), ``sd`` is the noise SD in a shape
    that broadcasts to it, and ``draws`` holds the family's variables with draws on the first axis.

    Attributes
    ----------
    centre, spread
        About the mean and SD of the latent scores, for a model's default priors.
    fixed_noise
        The noise SD at which to hold the scale, if the scores cannot tell it.
    levels
        The names of the ordered levels, if the scores are such.
    coords, free
        The labels along the family's own dims, and the dims of its free variables.
    """

    #: Its name in a saved fit.
    kind: ClassVar[str]
    #: Whether the scores are the working response, with equal weights, so that no update is needed.
    plain: ClassVar[bool] = False
    #: What a model's SDs and slopes are measured on.
    scale_name: str

    centre: float
    spread: float
    fixed_noise: float | None = None
    levels: tuple[str, ...] = ()
    coords: dict[str, Any]
    free: dict[str, tuple[str, ...]]

    @abstractmethod
    def to_json(self) -> Any:
        """Return the ``family=`` that makes this family again, whatever the scores."""

    @abstractmethod
    def priors(self) -> dict[str, Prior]:
        """Return the default priors of the family's variables."""

    @abstractmethod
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
        """Add the family's variables and the observed scores to the PyMC model in context.

        ``index`` gives each row's group along each dim by which the noise differs.
        """

    @abstractmethod
    def start(self, rng: np.random.Generator, coords: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Draw dispersed starting values of the family's variables, given the model's coords."""

    @abstractmethod
    def discrete(self, observed: np.ndarray) -> np.ndarray:
        """Say for each score whether its likelihood is a probability, and not a density."""

    @abstractmethod
    def expected(self, predictor: np.ndarray, sd: Any, draws: Arrays) -> np.ndarray:
        """Return the expected scores, in the user's units."""

    @abstractmethod
    def scores(
        self, predictor: np.ndarray, sd: Any, draws: Arrays, uniform: np.ndarray
    ) -> np.ndarray:
        """Return new scores, at the quantiles ``uniform``: (draw, 1) or (draw, row)."""

    @abstractmethod
    def log_density(
        self, observed: np.ndarray, predictor: np.ndarray, sd: Any, draws: Arrays
    ) -> np.ndarray:
        """Return the graph's log density of each score at each draw."""

    @abstractmethod
    def _chances_around(
        self, observed: np.ndarray, predictor: np.ndarray, sd: Any, draws: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the chances of a score below each observed one, and of one no higher."""

    @abstractmethod
    def statistics(self, observed: np.ndarray) -> Statistics:
        """Return the predictive check statistics of the scores' own distribution."""

    @abstractmethod
    def methods(self) -> str:
        """Describe the likelihood, for a paper's methods section."""

    def note(self) -> str:
        """Say how the scores were read, for the data summary."""
        return ""

    def noise_scale(self, draws: Arrays, index: Arrays, rng: np.random.Generator) -> Any:
        """Return the factor on each row's noise SD. A group at -1 in ``index`` is a new one."""
        return 1.0

    def reported(self, draws: xr.Dataset) -> xr.Dataset:
        """Return the family's identified quantities."""
        return xr.Dataset()

    def findings(self, draws: xr.Dataset) -> list[str]:
        """Say what a fit found about the scale and the noise."""
        return []

    def bent(self, draws: xr.Dataset) -> bool:
        """Say whether the latent scale clearly differs from the scores' own."""
        return bool(self.levels)

    def pooled(self, draws: xr.Dataset) -> dict[str, np.ndarray]:
        """Return the family's variables among these draws, with all chains along one axis."""
        return {name: pooled(draws[name]) for name in self.free if name in draws}

    def residuals(
        self, observed: np.ndarray, predictor: np.ndarray, sd: Any, draws: Arrays
    ) -> np.ndarray:
        """Return quantile residuals, which are standard normal if the model holds."""
        below, through = self._chances_around(observed, predictor, sd, draws)
        jitter = np.random.default_rng(0).random(observed.size)
        return ndtri(np.clip(below + jitter * (through - below), 1e-15, 1 - 1e-15))
