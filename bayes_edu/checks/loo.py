"""Pareto-smoothed leave-one-out (Vehtari et al. 2024): ArviZ's result, for many rows at once.

ArviZ loops over observations in Python, which takes minutes on the data that we fit in seconds.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import softmax

from bayes_edu.errors import DataError, warn

_VALUES_AT_ONCE = 100_000  # stays in the processor's cache
_LEAST_TAIL = 5


def _log_sum_exp(values: np.ndarray) -> np.ndarray:
    top = values.max(axis=1, keepdims=True)
    return top[:, 0] + np.log(np.exp(values - top).sum(axis=1))


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the shape and scale of each sorted row, by Zhang and Stephens (2009); NaN if tied."""
    size = excess.shape[1]
    points, quartile = 30 + int(size**0.5), excess[:, [int(size / 4 - 0.5)]]
    spacing = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = np.where(
        quartile > excess[:, :1], 1 / excess[:, -1:] + spacing / (3 * quartile), np.nan
    )
    shapes = np.column_stack([np.log1p(-rate[:, None] * excess).mean(axis=1) for rate in rates.T])
    weights = softmax(size * (np.log(-rates / shapes) - shapes - 1), axis=1)
    rate = np.vecdot(weights, rates)
    shape = np.log1p(-rate[:, None] * excess).mean(axis=1)
    # A prior worth ten draws pulls the shape toward 0.5.
    pulled = np.where(np.isnan(shape), np.inf, (size * shape + 5) / (size + 10))
    return np.where(np.isnan(rates[:, 0]), np.nan, pulled), -shape / rate


def _smoothed_weights(log_likelihood: np.ndarray, tail: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's normalized log weights, and the Pareto shape of the largest ones."""
    weights = log_likelihood.min(axis=1, keepdims=True) - log_likelihood
    places = weights.argpartition(-tail - 1, axis=1)[:, -tail - 1 :]
    rows = np.arange(len(weights))[:, None]
    places = places[rows, weights[rows, places].argsort(axis=1)]
    largest = np.exp(weights[rows, places])
    shape, scale = (x[:, None] for x in _fit_pareto(largest[:, 1:] - largest[:, :1]))
    logs = -np.log1p(-(np.arange(tail) + 0.5) / tail)
    smoothed = np.log(largest[:, :1] + scale * np.expm1(shape * logs) / shape).clip(max=0)
    fitted = np.isfinite(shape[:, 0])
    weights[rows[fitted], places[fitted, 1:]] = smoothed[fitted]
    return weights - _log_sum_exp(weights)[:, None], shape[:, 0]


def psis_loo(
    log_likelihood: xr.DataArray, efficiency: float, cores: int, powers: Any = 1, counts: Any = 1
) -> Any:
    """Return what ``az.loo`` does for (chain, draw, row), which is overwritten by the weights.

    In the fit, each row's likelihood was raised to its ``powers``. In the score, the row's plain
    log density is multiplied by its ``counts``.
    """
    from arviz import ELPDDataLOO

    draws = log_likelihood.sizes["chain"] * log_likelihood.sizes["draw"]
    tail = int(3 * (draws / efficiency) ** 0.5 if draws * efficiency > 225 else draws / 5)
    if tail < _LEAST_TAIL:
        raise DataError(f"Leave-one-out needs at least {5 * _LEAST_TAIL} draws; there are {draws}.")
    values, step = log_likelihood.to_numpy().reshape(draws, -1), 1 + _VALUES_AT_ONCE // draws
    powers, counts = (
        np.broadcast_to(x, log_likelihood.shape[2:]).ravel() for x in (powers, counts)
    )

    def score(first: int) -> np.ndarray:
        part = np.ascontiguousarray(values[:, first : first + step].T)
        with np.errstate(all="ignore"):
            weights, shape = _smoothed_weights(powers[first : first + step, None] * part, tail)
        values[:, first : first + step] = weights.T
        return np.array([_log_sum_exp(weights + part), _log_sum_exp(part) - np.log(draws), shape])

    with ThreadPoolExecutor(cores) as pool:
        held_out, fitted, shape = np.hstack(list(pool.map(score, range(0, values.shape[1], step))))
    held_out, fitted = counts * held_out, counts * fitted
    limit = min(1 - 1 / np.log10(draws), 0.7)
    if unreliable := int((shape > limit).sum()):
        warn(
            f"Estimated shape parameters of the Pareto tail are above {limit:.2f} for "
            f"{unreliable:,} of {shape.size:,} observations, so leave-one-out is unreliable for "
            "them. Use model.cross_validate().",
            UserWarning,
        )
    row = log_likelihood.isel(chain=0, draw=0, drop=True)
    return ELPDDataLOO(
        elpd=float(held_out.sum()),
        se=float(held_out.std(ddof=1) * held_out.size**0.5),
        p=float((fitted - held_out).sum()),
        n_samples=draws,
        n_data_points=held_out.size,
        scale="log",
        warning=bool(unreliable),
        good_k=limit,
        elpd_i=row.copy(data=held_out.reshape(row.shape)),
        pareto_k=row.copy(data=shape.reshape(row.shape)),
        approx_posterior=False,
        log_weights=log_likelihood.copy(data=values.reshape(log_likelihood.shape)).transpose(
            ..., "chain", "draw"
        ),
    )
