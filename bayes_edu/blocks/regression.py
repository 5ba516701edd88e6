"""Draw a whole regression with nested or crossed group effects, by a sparse Cholesky factor.

The columns are a layout's fixed ones, then some that change with each sweep, then the response.
The last coefficient is left to the caller, whose conditional for it need not be normal::

    equations = equations_by_row(layout, precision, columns)
    update_group_sds(layout, equations, coefficients, sds, sds.size, prior, rng)
    mean, sd = factorize(layout, equations, sds, prior_sds)
    coefficients[-1] = mean + sd * rng.standard_normal()
    effects = draw_rest(layout, equations, coefficients, rng)
"""

from typing import NamedTuple

import numpy as np

from bayes_edu.blocks.scales import WINDOW, ScalePrior, log_prior
from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import cholesky, solve_upper
from bayes_edu.kernels.slicing import open_window, shrink


class Layout(NamedTuple):
    """What never changes in a regression with group effects. ``elimination.plan`` makes it.

    Effects are numbered in the order of their elimination. ``start`` and ``row`` give the pattern
    of their Cholesky factor by column, diagonal first. Z is their indicator matrix, and the
    cross-products have one slice for each kind of row.
    """

    included: np.ndarray  # the rows in this regression
    kind: np.ndarray  # of each row
    x: np.ndarray  # (row, fixed column)
    effect: np.ndarray  # (row, factor)
    entry: np.ndarray  # (row, pair of factors): where in the pattern that row adds
    factor: np.ndarray  # of each effect
    place: np.ndarray  # the number of each effect, when they are listed factor by factor
    start: np.ndarray
    row: np.ndarray
    zz: np.ndarray
    zx: np.ndarray
    xx: np.ndarray


class Equations(NamedTuple):
    """Weighted cross-products of group indicators Z and columns X, or their Cholesky factor."""

    zz: np.ndarray
    zx: np.ndarray
    xx: np.ndarray


@kernel
def _changing_products(layout: Layout, precision: np.ndarray, columns: np.ndarray) -> Equations:
    """Return the cross-products that involve ``columns``, and zeros for the rest."""
    x, effect = layout.x, layout.effect
    fixed, width = x.shape[1], x.shape[1] + columns.shape[1]
    zx, xx = np.zeros((layout.factor.size, width)), np.zeros((width, width))
    for i in layout.included:
        for c in range(columns.shape[1]):
            value = precision[i] * columns[i, c]
            if value == 0:
                continue
            for d in range(fixed):
                xx[fixed + c, d] += value * x[i, d]
            for d in range(c + 1):
                xx[fixed + c, fixed + d] += value * columns[i, d]
            for k in range(effect.shape[1]):
                zx[effect[i, k], fixed + c] += value
    return Equations(np.zeros(layout.row.size), zx, xx)


@kernel
def equations_by_kind(layout: Layout, precision: np.ndarray, columns: np.ndarray) -> Equations:
    """Form the cross-products, with a precision for each kind of row. This is the quick way."""
    of_row = np.zeros(layout.kind.size)
    for i in layout.included:
        of_row[i] = precision[layout.kind[i]]
    zz, zx, xx = equations = _changing_products(layout, of_row, columns)
    for kind in range(precision.size):
        for t in range(zz.size):
            zz[t] += precision[kind] * layout.zz[kind, t]
        for c in range(layout.x.shape[1]):
            for j in range(zx.shape[0]):
                zx[j, c] += precision[kind] * layout.zx[kind, j, c]
            for d in range(c + 1):
                xx[c, d] += precision[kind] * layout.xx[kind, c, d]
    return equations


@kernel
def equations_by_row(layout: Layout, precision: np.ndarray, columns: np.ndarray) -> Equations:
    """Form the cross-products, with a precision for each row. ``columns`` is (row, column)."""
    zz, zx, xx = equations = _changing_products(layout, precision, columns)
    x, effect, entry = layout.x, layout.effect, layout.entry
    for i in layout.included:
        for pair in range(entry.shape[1]):
            zz[entry[i, pair]] += precision[i]
        for c in range(x.shape[1]):
            value = precision[i] * x[i, c]
            for d in range(c + 1):
                xx[c, d] += value * x[i, d]
            for k in range(effect.shape[1]):
                zx[effect[i, k], c] += value
    return equations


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
    prior: ScalePrior,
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
        height = evidence + log_prior(current, prior) - rng.standard_exponential()
        window = open_window(current, WINDOW, -np.inf, np.inf, rng)
        while True:
            tried = window.trial
            sds[k] = np.exp(tried)
            evidence = _evidence(layout, sds, equations.zz, residual)
            if evidence + log_prior(tried, prior) > height or window.closed:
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


@kernel
def standardize(layout: Layout, effects: np.ndarray, sds: np.ndarray, raw: np.ndarray) -> None:
    """Write the first ``raw.size`` effects, listed factor by factor, each over its SD."""
    for j in range(raw.size):
        raw[j] = effects[layout.place[j]] / sds[layout.factor[layout.place[j]]]
