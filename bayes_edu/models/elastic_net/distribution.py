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

from bayes_edu.models.elastic_net.density import coefficient_sd


def _draw(rng: np.random.Generator, penalty: float, mixing: float) -> float:
    """Draw one value, by rejection from the best Laplace envelope (Robert 1995)."""
    if not (0 < penalty < np.inf and 0 <= mixing <= 1):
        raise ValueError("penalty must be positive, and mixing from 0 to 1")
    lasso, ridge = penalty * mixing, penalty * (1 - mixing) / 2
    rate = (lasso + np.sqrt(lasso**2 + 8 * ridge)) / 2
    while True:
        value = rng.laplace(0.0, 1 / rate)
        if rng.standard_exponential() >= ridge * (abs(value) - 1 / rate) ** 2:
            return value


class ElasticNetRV(RandomVariable):
    """The random variable behind ``ElasticNet``."""

    name = "elastic_net"
    signature = "(),()->()"
    dtype = "floatX"
    _print_name = ("ElasticNet", "\\operatorname{ElasticNet}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, penalty: Any, mixing: Any, size: Any) -> np.ndarray:
        """Draw with NumPy."""
        if size is not None:
            penalty = np.broadcast_to(penalty, size)
        return np.vectorize(_draw, [float], excluded={0})(rng, penalty, mixing)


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
    """

    rv_op = ElasticNetRV()

    @classmethod
    def dist(cls, penalty: Any, mixing: Any = 0.5, **options: Any) -> Any:
        """Return the distribution outside any model."""
        return super().dist(
            [pt.as_tensor(x).astype("float64") for x in (penalty, mixing)], **options
        )

    def support_point(rv: Any, size: Any, penalty: Any, mixing: Any) -> Any:
        """Return zero, the mode."""
        return pt.zeros_like(penalty * mixing) if rv_size_is_none(size) else pt.zeros(size)

    def logp(value: Any, penalty: Any, mixing: Any) -> Any:
        """Return the log density, with the constant on which the penalty's posterior depends."""
        lasso, ridge = penalty * mixing, penalty * (1 - mixing) / 2
        root = pt.sqrt(pt.switch(ridge > 0, ridge, 1))
        constant = pt.switch(
            ridge > 0,
            np.sqrt(np.pi) / root * pt.erfcx(lasso / (2 * root)),
            2 / pt.switch(ridge > 0, 1, lasso),
        )
        return check_parameters(
            -lasso * pt.abs(value) - ridge * value**2 - pt.log(constant),
            penalty > 0,
            mixing >= 0,
            mixing <= 1,
            msg="penalty > 0, 0 <= mixing <= 1",
        )


_sd = inspect.unwrap(coefficient_sd)


class NonCentred(Transform):
    """Let NUTS move an ``ElasticNet`` variable in units of its SD, which removes the funnel."""

    name = "scaled"

    def forward(self, value: Any, *inputs: Any) -> Any:
        """Divide by the SD. The last two inputs are the penalty and the mixing."""
        return value / _sd(*inputs[-2:])

    def backward(self, value: Any, *inputs: Any) -> Any:
        """Multiply by the SD."""
        return value * _sd(*inputs[-2:])

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        """Return the log Jacobian of ``backward``."""
        return pt.log(_sd(*inputs[-2:])) + pt.zeros_like(value)
