"""The PyMC model."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import softmax

from bayes_edu.models.cca.boxes import POINTS, TINY, sobol_points
from bayes_edu.models.cca.sampler import hyperparameters

if TYPE_CHECKING:
    from bayes_edu.models.cca.model import ProbabilisticCCA

_FAR = 1e3  # stands in for an infinite cutpoint, whose gradient would be NaN


def build_graph(model: "ProbabilisticCCA") -> pm.Model:
    """Return the graph. It has no variable for each form, so replicates are new students."""
    items = model.items
    with pm.Model(coords=model.coords) as graph:
        coefficients = model.priors["coefficients"].variable("coefficients", dims=("term", "item"))
        parameters = [pt.dot(model.terms, coefficients), _covariance(model)]
        if model.ordinal:
            cutpoints = model.priors["cutpoints"].variable("cutpoints", dims=("item", "cutpoint"))
            used = np.arange(len(model.coords["cutpoint"])) < items.categories[:, None] - 1
            spare = _FAR + np.arange(used.shape[1])
            parameters.append(pt.sort(pt.where(used, cutpoints, spare), axis=1))
        inputs = "(d),(d,d)" + ",(d,c)" * model.ordinal
        pm.CustomDist(
            "answers",
            *parameters,
            random=partial(_simulate, model),
            logp=partial(_ordinal_logp if model.ordinal else _normal_logp, model),
            signature=f"{inputs}->(d)",
            observed=np.nan_to_num(model.observed["answers"]),
            dims=("form", "item"),
        )
    return graph


def _covariance(model: "ProbabilisticCCA") -> Any:
    """Add the priors of x's covariance and of the regression of y on x; return the joint one."""
    numbers, within, masks = hyperparameters(model), {}, {}
    for side in "xy":
        dim = f"{side}_item"
        size = len(model.coords[dim])
        precision = pm.Wishart(
            f"{side}_precision",
            nu=size + 1 + numbers.ridge,
            V=np.eye(size) / numbers.ridge,
            dims=(dim, f"other_{dim}"),
        )
        within[side], masks[side] = pt.linalg.inv(precision), pt.ones(size)
        if numbers.sparse:
            masks[side] = model.priors["inclusion"].variable(f"{side}_included", dims=dim)
    x_direction = pm.MvNormal(
        "x_direction", 0, cov=np.linalg.inv(numbers.x_metric), dims=("dimension", "x_item")
    )
    y_direction = pm.Normal("y_direction", dims=("dimension", "y_item"))
    scale = model.priors["link_scale"].variable("link_scale", dims="dimension")
    rank = model.options["dimensions"]
    if rank is None:
        rank = pm.Categorical("rank", softmax(numbers.log_rank))
    x_link = (scale * pt.le(model.coords["dimension"], rank))[:, None] * x_direction * masks["x"]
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
    model: "ProbabilisticCCA",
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
    answers = model.items.decode(latent, None if cutpoints is None else _shared(cutpoints))
    answers[model.missing] = np.nan
    return answers


def _normal_logp(model: "ProbabilisticCCA", answers: Any, means: Any, covariance: Any) -> Any:
    """Return each form's normal log density, over the items that it answers."""
    items, answered, covariance = model.items, ~model.missing, _shared(covariance)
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


def _ordinal_logp(
    model: "ProbabilisticCCA", answers: Any, means: Any, covariance: Any, cutpoints: Any
) -> Any:
    """Return the log probability of each form's box, by Genz's (1992) sequential conditioning."""
    count = len(model.items)
    points = sobol_points(count)
    category = pt.where(model.missing, 0, answers - model.items.origin).astype("int64")
    ends = np.full((count, 1), _FAR)
    bounds, item = pt.concatenate([-ends, _shared(cutpoints), 2 * ends], axis=1), np.arange(count)
    low = pt.where(model.missing, -_FAR, bounds[item, category]) - means
    high = pt.where(model.missing, _FAR, bounds[item, category + 1]) - means
    factor = pt.linalg.cholesky(_shared(covariance))
    centres, total = pt.zeros((count, len(model.missing), POINTS)), 0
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
