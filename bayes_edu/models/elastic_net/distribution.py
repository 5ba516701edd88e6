"""The elastic-net prior as a PyMC distribution."""

import inspect
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.logprob.transforms import Transform
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor.random.op import RandomVariable

from bayes_edu.models.elastic_net.density import MASSES, NODES, coefficient_sd


def _draw(
    rng: np.random.Generator, penalty: float, mixing: float, tails: float, scale: float
) -> float:
    """Draw one value by rejection."""
    if not (0 < penalty < np.inf and 0 <= mixing <= 1 and 0 <= tails <= 1 and scale > 0):
        raise ValueError("penalty and scale must be positive, and mixing and tails from 0 to 1")
    lasso, ridge = penalty * mixing, penalty * (1 - mixing) / 2
    rate = (lasso + np.sqrt(lasso**2 + 8 * ridge)) / 2
    while True:
        if tails == 0:  # from the best Laplace envelope (Robert 1995)
            value = rng.laplace(0.0, 1 / rate)
            excess = ridge * (abs(value) - 1 / rate) ** 2
        else:  # from the density of the lasso's or the ridge's part alone, whichever is narrower
            if 4 * ridge < np.pi * lasso**2:
                value = rng.laplace(0.0, 1.0)
                value = np.sign(value) * np.expm1(tails * abs(value)) / (tails * lasso)
                part = lasso * abs(value)
            else:
                value = rng.standard_t(1 + 2 / tails) / np.sqrt(ridge * (2 + tails))
                part = ridge * value**2
            whole = lasso * abs(value) + ridge * value**2
            excess = (1 + 1 / tails) * (np.log1p(tails * whole) - np.log1p(tails * part))
        if rng.standard_exponential() >= excess:
            return scale * value


class ElasticNetRV(RandomVariable):
    """The random variable behind ``ElasticNet``."""

    name = "elastic_net"
    signature = "(),(),(),()->()"
    dtype = "floatX"
    _print_name = ("ElasticNet", "\\operatorname{ElasticNet}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        """Draw with NumPy, given the parameters and then the size."""
        penalty, *others, size = arguments
        if size is not None:
            penalty = np.broadcast_to(penalty, size)
        return np.vectorize(_draw, [float], excluded={0})(rng, penalty, *others)


@numba_core_rv_funcify.register(ElasticNetRV)
def _compiled_draw(op: ElasticNetRV, node: Any) -> Any:
    return numba.njit(_draw)


class ElasticNet(pm.Continuous):
    """The density proportional to ``exp(-penalty * (mixing |x| + (1 - mixing) x^2 / 2))``.

    Parameters
    ----------
    penalty
        Positive: glmnet's lambda times the number of observations.
    mixing
        From 0, a normal distribution (ridge), to 1, a Laplace distribution (lasso).
    tails
        From 0 to 1. Above 0, each ``exp(-q)`` becomes ``(1 + tails q)^(-1 - 1 / tails)``, which
        shrinks large values less (Griffin and Brown 2011).
    scale
        The unit of x.
    """

    rv_op = ElasticNetRV()

    @classmethod
    def dist(
        cls, penalty: Any, mixing: Any = 0.5, tails: Any = 0.0, scale: Any = 1.0, **options: Any
    ) -> Any:
        """Return the distribution outside any model."""
        parameters = [pt.as_tensor(x).astype("float64") for x in (penalty, mixing, tails, scale)]
        return super().dist(parameters, **options)

    def support_point(rv: Any, size: Any, penalty: Any, mixing: Any, tails: Any, scale: Any) -> Any:
        """Return zero, the mode."""
        if rv_size_is_none(size):
            return pt.zeros_like(penalty * mixing * tails * scale)
        return pt.zeros(size)

    def logp(value: Any, penalty: Any, mixing: Any, tails: Any, scale: Any) -> Any:
        """Return the log density, with the constant on which the penalty's posterior depends."""
        lasso, ridge = penalty * mixing, penalty * (1 - mixing) / 2
        q = lasso * pt.abs(value / scale) + ridge * (value / scale) ** 2
        root = pt.sqrt(pt.switch(ridge > 0, ridge, 1))
        constant = pt.switch(
            ridge > 0,
            np.sqrt(np.pi) / root * pt.erfcx(lasso / (2 * root)),
            2 / pt.switch(ridge > 0, 1, lasso),
        )
        heavy = pt.switch(tails > 0, tails, 1)
        heights = pt.exp(_log_height(NODES, heavy[..., None]))
        slopes = pt.sqrt(lasso[..., None] ** 2 + 4 * ridge[..., None] * NODES)
        area = 2 * pt.sum(MASSES * heights / slopes, axis=-1)
        density = pt.switch(tails > 0, _log_height(q, heavy) - pt.log(area), -q - pt.log(constant))
        return check_parameters(
            density - pt.log(scale),
            *(penalty > 0, mixing >= 0, mixing <= 1, tails >= 0, tails <= 1, scale > 0),
            msg="penalty > 0, 0 <= mixing <= 1, 0 <= tails <= 1, scale > 0",
        )


def _log_height(q: Any, tails: Any) -> Any:
    return -(1 + 1 / tails) * pt.log1p(tails * q)


def _width(inputs: tuple) -> Any:
    penalty, mixing, _, scale = inputs[-4:]
    return scale * inspect.unwrap(coefficient_sd)(penalty, mixing)


class NonCentred(Transform):
    """Let NUTS move an ``ElasticNet`` variable in units of its width, which removes the funnel."""

    name = "scaled"

    def forward(self, value: Any, *inputs: Any) -> Any:
        """Divide by the width."""
        return value / _width(inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        """Multiply by the width."""
        return value * _width(inputs)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        """Return the log Jacobian of ``backward``."""
        return pt.log(_width(inputs)) + pt.zeros_like(value)
