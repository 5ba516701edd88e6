"""Rank-normalized ESS and R-hat (Vehtari et al. 2021): ArviZ's values, for many scalars at once.

ArviZ loops over scalars in Python, which takes longer than most of our fits.
"""

import numpy as np
from scipy.special import ndtri

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import dot

_TAILS = (0.05, 0.95)  # the ends of the default intervals


def ess_and_rhat(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return bulk ESS and R-hat of draws shaped (scalar, chain, draw); NaN where undefined."""
    scalars, chains, draws = values.shape
    ess, rhat = np.full((2, scalars), np.nan)
    half = draws // 2
    if half < 2:
        return ess, rhat
    size = 2 * chains * half
    # Tied values share their average rank, so ranks come in half steps.
    scores = ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
    for scalar in np.flatnonzero(np.isfinite(values).all(axis=(1, 2))):
        split = np.concatenate([values[scalar, :, :half], values[scalar, :, -half:]], axis=None)
        ess[scalar], rhat[scalar] = _diagnose(split, split.argsort(), scores, half)
    return ess, rhat


def tail_ess(values: np.ndarray) -> np.ndarray:
    """Return the lesser ESS of the 5% and 95% quantiles of draws shaped (scalar, chain, draw)."""
    ess, half = np.full(len(values), np.nan), values.shape[2] // 2
    finite = np.flatnonzero(np.isfinite(values).all(axis=(1, 2)))
    if half < 2 or not finite.size:
        return ess
    # Sorting contiguous rows is several times faster than np.quantile.
    ordered = np.sort(values[finite].reshape(finite.size, -1))
    places = np.array(_TAILS) * (ordered.shape[1] - 1)
    below, above = ordered[:, places.astype(int)], ordered[:, np.ceil(places).astype(int)]
    for scalar, ends in zip(finite, below + places % 1 * (above - below), strict=True):
        split = np.concatenate([values[scalar, :, :half], values[scalar, :, -half:]])
        ess[scalar] = min(_share_ess((split <= end).astype(float)) for end in ends)
    return ess


@kernel
def _share_ess(below: np.ndarray) -> float:
    """Return the ESS of the mean of zeros and ones, which has no error if they never vary."""
    within, total = _centre(below)
    return _ess(below, within, total) if total > 1e-12 else below.size


@kernel
def _ess(chains: np.ndarray, within: float, total: float) -> float:
    return chains.size / max(
        _autocorrelation_time(chains, within, total), 1 / np.log10(chains.size)
    )


@kernel
def _diagnose(
    values: np.ndarray, order: np.ndarray, scores: np.ndarray, length: int
) -> tuple[float, float]:
    size = values.size
    bulk = _normalize(values, order, scores, length)
    median = (values[order[(size - 1) // 2]] + values[order[size // 2]]) / 2
    folded, outward = np.empty(size), np.empty(size, np.int64)
    for i in range(size):
        folded[i] = abs(values[i] - median)
    low, high = 0, size - 1
    for place in range(size - 1, -1, -1):
        if folded[order[low]] > folded[order[high]]:
            outward[place] = order[low]
            low += 1
        else:
            outward[place] = order[high]
            high -= 1
    tail_within, tail_total = _centre(_normalize(folded, outward, scores, length))
    within, total = _centre(bulk)
    rhat = np.sqrt(total / within)
    if tail_within > 1e-12:
        rhat = max(rhat, np.sqrt(tail_total / tail_within))
    return _ess(bulk, within, total), rhat


@kernel
def _normalize(
    values: np.ndarray, order: np.ndarray, scores: np.ndarray, length: int
) -> np.ndarray:
    """Replace values by the normal scores of their ranks, one row for each half chain."""
    result = np.empty(values.size)
    first = 0
    for last in range(values.size):
        if last + 1 == values.size or values[order[last + 1]] != values[order[first]]:
            for tied in range(first, last + 1):
                result[order[tied]] = scores[first + last]
            first = last + 1
    return result.reshape(-1, length)


@kernel
def _centre(chains: np.ndarray) -> tuple[float, float]:
    """Centre each chain in place; return the within-chain and the overall variance."""
    count, length = chains.shape
    within = means = squared_means = 0.0
    for chain in range(count):
        mean = 0.0
        for i in range(length):
            mean += chains[chain, i] / length
        for i in range(length):
            chains[chain, i] -= mean
        within += dot(chains[chain], chains[chain]) / (count * (length - 1))
        means += mean
        squared_means += mean * mean
    between = (squared_means - means * means / count) / (count - 1)
    return within, within * (length - 1) / length + between


@kernel
def _autocorrelation_time(chains: np.ndarray, within: float, total: float) -> float:
    """Sum autocorrelations by Geyer's initial monotone sequence."""
    length = chains.shape[1]
    time, ceiling, lag = -1.0, np.inf, 0
    while True:
        even = odd = 0.0
        for chain in range(chains.shape[0]):
            even += dot(chains[chain, : length - lag], chains[chain, lag:])
            odd += dot(chains[chain, : length - lag - 1], chains[chain, lag + 1 :])
        even = 1 - (within - even / chains.size) / total if lag else 1.0
        odd = 1 - (within - odd / chains.size) / total
        if not even + odd > 0 or lag + 1 >= length - 3:
            return time + (even if even > 0 or even + odd >= 0 else 0.0)
        ceiling = min(ceiling, even + odd)
        time += 2 * ceiling
        lag += 2
