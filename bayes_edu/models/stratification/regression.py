"""Draw a whole multilevel regression at once, by a sparse Cholesky factorization.

The columns are a layout's fixed ones, then some that change with each sweep, then the response.
The last coefficient is left to the caller, whose conditional for it is not quite normal.
"""

from typing import NamedTuple

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import cholesky, solve_upper
from bayes_edu.kernels.slicing import open_window, shrink
from bayes_edu.models.stratification.scales import WINDOW, half_normal
from bayes_edu.models.stratification.state import Layout


class Equations(NamedTuple):
    """Weighted cross-products of group indicators Z and columns X, or their Cholesky factor."""

    zz: np.ndarray
    zx: np.ndarray
    xx: np.ndarray


@kernel
def normal_equations(
    layout: Layout, arm: np.ndarray, weight: tuple[float, float], columns: np.ndarray
) -> Equations:
    """Form the cross-products, with one weight for each arm. ``columns`` is (student, column)."""
    x, effect = layout.x, layout.effect
    fixed, width = x.shape[1], x.shape[1] + columns.shape[1]
    zz, zx, xx = (
        np.zeros(layout.row.size),
        np.zeros((layout.factor.size, width)),
        np.zeros((width, width)),
    )
    for which in range(2):
        for t in range(zz.size):
            zz[t] += weight[which] * layout.zz[which, t]
        for c in range(fixed):
            for j in range(zx.shape[0]):
                zx[j, c] += weight[which] * layout.zx[which, j, c]
            for d in range(c + 1):
                xx[c, d] += weight[which] * layout.xx[which, c, d]
    for i in layout.students:
        for c in range(columns.shape[1]):
            value = weight[arm[i]] * columns[i, c]
            if value == 0:
                continue
            for d in range(fixed):
                xx[fixed + c, d] += value * x[i, d]
            for d in range(c + 1):
                xx[fixed + c, fixed + d] += value * columns[i, d]
            for k in range(effect.shape[1]):
                zx[effect[i, k], fixed + c] += value
    return Equations(zz, zx, xx)


@kernel
def _eliminate(layout: Layout, sds: np.ndarray, zz: np.ndarray, right: np.ndarray) -> None:
    """Overwrite ``zz`` with the factor L of zz + diag(1 / sd^2), and ``right`` with L^-1 right."""
    start, row, factor = layout.start, layout.row, layout.factor
    for j in range(factor.size):
        first, end = start[j], start[j + 1]
        zz[first] = np.sqrt(zz[first] + 1 / sds[factor[j]] ** 2)
        inverse = 1 / zz[first]
        for c in range(right.shape[1]):
            right[j, c] *= inverse
        for t in range(first + 1, end):
            zz[t] *= inverse
        for t in range(first + 1, end):
            for c in range(right.shape[1]):
                right[row[t], c] -= zz[t] * right[j, c]
            target = start[row[t]]
            for u in range(t, end):
                while row[target] != row[u]:
                    target += 1
                zz[target] -= zz[t] * zz[u]


@kernel
def _evidence(layout: Layout, sds: np.ndarray, zz: np.ndarray, residual: np.ndarray) -> float:
    """Return the log likelihood of the group SDs, with the effects integrated out."""
    root, solved = zz.copy(), residual.copy()
    _eliminate(layout, sds, root, solved)
    total, product = 0.0, 1.0
    for j in range(solved.shape[0]):
        total += 0.5 * solved[j, 0] ** 2
        product *= root[layout.start[j]] * sds[layout.factor[j]]
        if product > 1e200:
            total, product = total - np.log(product), 1.0
    return total - np.log(product)


@kernel
def update_group_sds(
    layout: Layout,
    equations: Equations,
    coefficients: np.ndarray,
    sds: np.ndarray,
    groups: int,
    prior: float,
    rng: np.random.Generator,
) -> None:
    """Update the first ``groups`` SDs given the coefficients, with all effects integrated out."""
    zx = equations.zx
    residual = np.zeros((zx.shape[0], 1))
    for j in range(zx.shape[0]):
        residual[j, 0] = zx[j, coefficients.size]
        for c in range(coefficients.size):
            residual[j, 0] -= zx[j, c] * coefficients[c]
    evidence = _evidence(layout, sds, equations.zz, residual)
    for k in range(groups):
        current = np.log(sds[k])
        height = evidence + current + half_normal(sds[k], prior) + np.log(rng.random())
        window = open_window(current, WINDOW, -np.inf, np.inf, rng)
        while True:
            tried = window.trial
            sds[k] = np.exp(tried)
            evidence = _evidence(layout, sds, equations.zz, residual)
            if evidence + tried + half_normal(sds[k], prior) > height or window.closed:
                break
            window = shrink(window, rng)


@kernel
def factorize(
    layout: Layout, equations: Equations, sds: np.ndarray, prior_sds: np.ndarray
) -> tuple[float, float]:
    """Factor the equations in place; return the last coefficient's marginal mean and SD."""
    zz, zx, xx = equations
    _eliminate(layout, sds, zz, zx)
    last = prior_sds.size - 1
    for j in range(zx.shape[0]):
        for c in range(last + 2):
            for d in range(c + 1):
                xx[c, d] -= zx[j, c] * zx[j, d]
    for c in range(last + 1):
        xx[c, c] += 1 / prior_sds[c] ** 2
    cholesky(xx)
    return xx[last + 1, last] / xx[last, last], 1 / xx[last, last]


@kernel
def draw_rest(
    layout: Layout, factored: Equations, coefficients: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw all other coefficients in place given the last, and return a draw of the effects."""
    zz, zx, xx = factored
    last = coefficients.size - 1
    for c in range(last):
        coefficients[c] = xx[last + 1, c] + rng.standard_normal()
    coefficients[last] *= xx[last, last]
    solve_upper(xx, coefficients)
    effects = np.zeros(zx.shape[0])
    for j in range(effects.size - 1, -1, -1):
        rest = zx[j, last + 1] + rng.standard_normal()
        for c in range(last + 1):
            rest -= zx[j, c] * coefficients[c]
        for t in range(layout.start[j] + 1, layout.start[j + 1]):
            rest -= zz[t] * effects[layout.row[t]]
        effects[j] = rest / zz[layout.start[j]]
    return effects
