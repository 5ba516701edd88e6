"""The PyMC model."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import softmax

from bayes_edu.models.cca.boxes import POINTS, TINY, sobol_points
from bayes_edu.models.cca.data.forms import Forms
from bayes_edu.models.cca.specification import BETWEEN, Sincerity, Specification

_FAR = 1e3  # stands in for an infinite cutpoint, whose gradient would be NaN
_IMPOSSIBLE = -1e30  # likewise for the log of zero


def build_graph(spec: Specification, sincerity: Sincerity | None) -> pm.Model:
    """Return the graph. It has no variable for each form, so replicates are new students."""
    forms, items, priors = spec.forms, spec.forms.items, spec.priors
    with pm.Model(coords=spec.coords) as graph:
        coefficients = priors["coefficients"].variable("coefficients", dims=("term", "item"))
        means = pt.dot(forms.terms, coefficients)
        if forms.groups:
            between = _covariance(spec, BETWEEN)
            offsets = pm.MvNormal("group_offsets", 0, cov=between, dims=("group_label", "item"))
            means += (forms.group_unit * offsets)[forms.group]
        parameters = {"(d)": means, "(d,d)": _covariance(spec, "")}
        if items.ordinal:
            cutpoints = priors["cutpoints"].variable("cutpoints", dims=("item", "cutpoint"))
            used = np.arange(len(spec.coords["cutpoint"])) < items.categories[:, None] - 1
            spare = _FAR + np.arange(used.shape[1])
            parameters["(d,c)"] = pt.sort(pt.where(used, cutpoints, spare), axis=1)
        random, logp = partial(_simulate, forms), partial(_sincere_logp, forms)
        if forms.patterns:
            share = priors["careless_share"].variable("careless_share")
            concentration = np.full(len(forms.patterns), priors["careless_answer"]["a"])
            parameters["(a)"] = share * pm.Dirichlet(
                "careless_answer", concentration, dims="pattern"
            )
            random, logp = (
                partial(_simulate_mixture, forms),
                partial(_mixture_logp, forms, sincerity),
            )
        pm.CustomDist(
            "answers",
            *parameters.values(),
            random=random,
            logp=logp,
            signature=f"{','.join(parameters)}->(d)",
            observed=np.nan_to_num(forms.answers),
            dims=("form", "item"),
        )
    return graph


def _covariance(spec: Specification, level: str) -> Any:
    """Add the priors of x's covariance and of the regression of y on x; return the joint one."""
    numbers, within, masks = spec.link_prior(level), {}, {}
    for side in "xy":
        dim = f"{side}_item"
        size = len(spec.coords[dim])
        precision = pm.Wishart(
            f"{level}{side}_precision",
            nu=size + 1 + numbers.ridge,
            V=np.eye(size) / numbers.ridge,
            dims=(dim, f"other_{dim}"),
        )
        within[side], masks[side] = pt.linalg.inv(precision), pt.ones(size)
        if numbers.sparse:
            masks[side] = spec.priors["inclusion"].variable(f"{side}_included", dims=dim)
    x_direction = pm.MvNormal(
        f"{level}x_direction", 0, cov=np.linalg.inv(numbers.x_metric), dims=("dimension", "x_item")
    )
    y_direction = pm.Normal(f"{level}y_direction", dims=("dimension", "y_item"))
    scale = spec.priors[f"{level}link_scale"].variable(f"{level}link_scale", dims="dimension")
    rank = spec.options[f"{level}dimensions"]
    if rank is None:
        rank = pm.Categorical(f"{level}rank", softmax(numbers.log_rank))
    x_link = (scale * pt.le(spec.coords["dimension"], rank))[:, None] * x_direction * masks["x"]
    factor = pt.linalg.cholesky(_masked(within["y"], masks["y"]))
    y_link = pt.linalg.solve_triangular(factor.T, (y_direction * masks["y"]).T, lower=False)
    slopes = within["y"] @ y_link @ x_link / np.sqrt(numbers.y_size)
    cross = slopes @ within["x"]
    top = pt.concatenate([within["x"], cross.T], axis=1)
    return pt.concatenate([top, pt.concatenate([cross, within["y"] + cross @ slopes.T], axis=1)])


def _masked(matrix: Any, mask: Any) -> Any:
    """Keep the rows and columns in the mask, with the identity elsewhere."""
    both = mask[..., :, None] * mask[..., None, :]
    return both * matrix + (1 - both) * pt.eye(mask.shape[-1])


def _shared(matrix: Any) -> Any:
    """Drop the axis that PyMC adds to broadcast a matrix over the forms."""
    return matrix[0] if matrix.ndim == 3 else matrix


def _simulate(
    forms: Forms,
    means: np.ndarray,
    covariance: np.ndarray,
    cutpoints: np.ndarray | None = None,
    *,
    rng: np.random.Generator,
    size: Any = None,
) -> np.ndarray:
    """Draw answers in the user's units, with the gaps of the real ones."""
    latent = rng.standard_normal(means.shape) @ np.linalg.cholesky(_shared(covariance)).T
    latent += means
    answers = forms.items.decode(latent, None if cutpoints is None else _shared(cutpoints))
    answers[forms.missing] = np.nan
    return answers


def _simulate_mixture(
    forms: Forms, *parameters: np.ndarray, rng: np.random.Generator, size: Any = None
) -> np.ndarray:
    """Draw sincere answers, and replace some forms by careless ones."""
    assert forms.patterns
    items, answers = forms.items, _simulate(forms, *parameters[:-1], rng=rng)
    pattern = np.searchsorted(parameters[-1].ravel().cumsum(), rng.random(len(forms)))
    rows = np.flatnonzero((pattern < len(forms.patterns)) & forms.eligible)
    shape = (rows.size, len(items))
    other = rng.integers(items.categories, size=shape) if items.ordinal else rng.normal(size=shape)
    careless = forms.patterns.answers[pattern[rows]]
    careless = np.where(forms.patterns.rated, careless, items.decode(other, None))
    answers[rows] = np.where(forms.missing[rows], np.nan, careless)
    return answers


def _mixture_logp(forms: Forms, sincerity: Sincerity | None, answers: Any, *parameters: Any) -> Any:
    """Return each form's log probability, whether careless or sincere.

    A normal density is no probability of one answer throughout. There the threshold model's rate
    takes its place in the mixture, and the suspects that count as sincere add their density.
    """
    assert forms.patterns
    masses, sincere = parameters[-1].ravel(), _sincere_logp(forms, answers, *parameters[:-1])
    patterns, rated = np.nan_to_num(forms.patterns.answers), ~forms.missing & forms.patterns.rated
    ratings = pt.where(rated, answers, 0)
    distances = (ratings**2).sum(axis=1)[:, None] - 2 * ratings @ patterns.T + rated @ patterns.T**2
    matches = (distances < 1e-9) & forms.eligible[:, None]
    suspect, mass = matches.any(axis=1), masses[matches.argmax(axis=1)]
    rest = pt.log1p(-masses.sum()) * forms.eligible
    if sincerity is None:
        careless = pt.where(suspect, pt.log(mass) + forms.log_chance(), _IMPOSSIBLE)
        return pt.logaddexp(careless, rest + sincere)
    rate, counted = np.zeros(len(forms)), np.zeros(len(forms), bool)
    rate[forms.suspects[0]], counted[forms.suspects[0]] = sincerity.rate, sincerity.counted
    uniform = pt.log(mass + pt.exp(rest) * rate) + pt.where(counted, sincere, forms.log_chance())
    return pt.where(suspect, uniform, rest + sincere)


def _sincere_logp(forms: Forms, answers: Any, *parameters: Any) -> Any:
    return (_ordinal_logp if forms.items.ordinal else _normal_logp)(forms, answers, *parameters)


def _normal_logp(forms: Forms, answers: Any, means: Any, covariance: Any) -> Any:
    """Return each form's normal log density, over the items that it answers."""
    items, answered, covariance = forms.items, ~forms.missing, _shared(covariance)
    residuals = pt.where(answered, (answers - items.origin) / items.unit - means, 0)
    complete = int(answered.all(axis=1).sum())
    terms = [pm.logp(pm.MvNormal.dist(0, cov=covariance), residuals[:complete])] * (complete > 0)
    if complete < len(answered):
        patterns, pattern = np.unique(answered[complete:], axis=0, return_inverse=True)
        pattern = pt.constant(pattern)
        masked = _masked(covariance, pt.as_tensor(patterns.astype(float)))
        rest = residuals[complete:]
        squares = (pt.linalg.inv(masked)[pattern] * rest[:, :, None] * rest[:, None]).sum((1, 2))
        roots = pt.diagonal(pt.linalg.cholesky(masked), axis1=1, axis2=2)
        constants = pt.log(roots).sum(axis=1) + patterns.sum(axis=1) * np.log(2 * np.pi) / 2
        terms.append(-squares / 2 - constants[pattern])
    return pt.concatenate(terms) - answered @ np.log(items.unit)


def _ordinal_logp(forms: Forms, answers: Any, means: Any, covariance: Any, cutpoints: Any) -> Any:
    """Return the log probability of each form's box, by Genz's (1992) sequential conditioning."""
    count = len(forms.items)
    points = sobol_points(count)
    category = pt.where(forms.missing, 0, answers - forms.items.origin).astype("int64")
    ends = np.full((count, 1), _FAR)
    bounds, item = pt.concatenate([-ends, _shared(cutpoints), 2 * ends], axis=1), np.arange(count)
    low = pt.where(forms.missing, -_FAR, bounds[item, category]) - means
    high = pt.where(forms.missing, _FAR, bounds[item, category + 1]) - means
    factor = pt.linalg.cholesky(_shared(covariance))
    centres, total = pt.zeros((count, len(forms.missing), POINTS)), 0
    for j in range(count):
        below, above = ((bound[:, j, None] - centres[0]) / factor[j, j] for bound in (low, high))
        # Work in the lower tail, where small probabilities keep their digits.
        flipped = below + above > 0
        start = pt.erfc(pt.where(flipped, above, -below) / np.sqrt(2)) / 2
        width = pt.erfc(pt.where(flipped, below, -above) / np.sqrt(2)) / 2 - start
        total += pt.log(pt.maximum(width, 1e-300))
        place = start + width * pt.where(flipped, 1 - points[j], points[j])
        noise = pt.erfcinv(2 * pt.clip(place, TINY, 1 - TINY)) * np.sqrt(2)
        centres = centres[1:] + factor[j + 1 :, j, None, None] * pt.where(flipped, noise, -noise)
    return pt.logsumexp(total, axis=1) - np.log(POINTS)
