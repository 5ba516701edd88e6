"""Rank-normalized ESS and R-hat (Vehtari et al. 2021): ArviZ's values, for many scalars at once.

ArviZ loops over scalars in Python, which takes longer than most of our fits.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.special import ndtri

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import dot

_TAILS = (0.05, 0.95)  # the ends of the default intervals


def mixing_of(values: np.ndarray, cores: int = 1) -> np.ndarray:
    """Return bulk ESS, tail ESS and R-hat of draws shaped (scalar, chain, draw); NaN if undefined.

    The tail ESS is the lesser of those of the 5% and 95% quantiles.
    """
    scalars, chains, draws = values.shape
    result, half = np.full((3, scalars), np.nan), draws // 2
    if half < 2:
        return result
    size = 2 * chains * half
    # Tied values share their average rank, so ranks come in half steps.
    scores = ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))

    def diagnose(some: np.ndarray) -> None:
        for scalar in some:
            split = np.concatenate([values[scalar, :, :half], values[scalar, :, -half:]], axis=None)
            order = split.argsort()
            # Splitting leaves out the middle of an odd number of draws, but quantiles do not.
            ordered = np.sort(values[scalar], axis=None) if draws % 2 else split[order]
            result[:, scalar] = _diagnose(split, order, ordered, scores, half)

    with ThreadPoolExecutor(cores) as pool:
        finite = np.flatnonzero(np.isfinite(values).all(axis=(1, 2)))
        list(pool.map(diagnose, np.array_split(finite, cores)))
    return result


@kernel
def _tail_ess(values: np.ndarray, ordered: np.ndarray, length: int) -> float:
    least, below = np.inf, np.empty(values.size)
    for tail in _TAILS:
        # An interpolated quantile has the same draws at or below it as the lower of its two.
        end = ordered[int(tail * (ordered.size - 1))]
        for i in range(values.size):
            below[i] = values[i] <= end
        chains = below.reshape(-1, length)
        within, total = _centre(chains)
        least = min(least, _ess(chains, within, total) if total > 1e-12 else values.size)
    return least


@kernel
def _ess(chains: np.ndarray, within: float, total: float) -> float:
    return chains.size / max(
        _autocorrelation_time(chains, within, total), 1 / np.log10(chains.size)
    )


@kernel
def _diagnose(
    values: np.ndarray, order: np.ndarray, ordered: np.ndarray, scores: np.ndarray, length: int
) -> tuple[float, float, float]:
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
    return _ess(bulk, within, total), _tail_ess(values, ordered, length), rhat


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
