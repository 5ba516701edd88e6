"""The model's definition: its priors and its PyMC graph."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_edu.models.interaction.data.gradebook import Gradebook
from bayes_edu.models.interaction.data.people import People
from bayes_edu.priors import Prior, Priors


def default_priors(book: Gradebook) -> dict[str, Prior]:
    """Return the priors on the family's latent scale."""
    mean, sd = book.family.centre, book.family.spread
    factor, power = sd / 5, 2
    if not book.family.plain:
        # Near the size that the pairs can show. Far smaller factors only trade variance with the
        # noise, and a prior of far larger ones keeps a real but weak factor from entering.
        factor = np.clip(book.clear_factor, 0.2, 0.5) * (sd if book.binary else sd / 2)
        power = 6 if book.binary else 4
    priors = {
        "intercept": Prior("Normal", "the mean score", mu=mean, sigma=2.5 * sd),
        "standardized_coefficients": Prior(
            "Normal", "the change in score for one SD of a covariate", mu=0, sigma=sd
        ),
        book.noise_name: Prior("HalfNormal", "the SD of a score about its pair's mean", sigma=sd),
        "student_scale": Prior("HalfNormal", "the SD of students' own effects", sigma=sd),
        "teacher_scale": Prior("HalfNormal", "the SD of teachers' own effects", sigma=sd),
        "factor_scale": Prior(
            "LogNormal", "the SD that one factor adds", mu=np.log(factor), sigma=0.7
        ),
        "factor_mean": Prior("Normal", "a factor's mean, in its own SDs", sigma=0.4),
        "factor_slope": Prior("Normal", "a factor's slope on an outside variable", sigma=1),
    }
    if book.rank is None:
        meaning = "the odds of a rank above 0, and the power by which higher ranks get rarer"
        priors["rank"] = Prior("PowerLaw", meaning, odds=1, power=power)
    if book.groups:
        priors["group_scale"] = Prior("HalfNormal", "the SD of a grouping's effects", sigma=sd / 2)
    if book.growth.trends:
        meaning = "the SD that students' own growth adds along one trend"
        priors["trend_scale"] = Prior("HalfNormal", meaning, sigma=sd / 2)
    return priors | book.family.priors()


def rank_prior(priors: Priors, slots: int) -> np.ndarray:
    """Return the prior probability of each rank from 0, when the data choose it."""
    prior = priors["rank"]
    positive = np.arange(1, slots + 1) ** -prior["power"]
    return np.append(1, prior["odds"] * positive / positive.sum()) / (1 + prior["odds"])


def weight_sds(priors: Priors, people: People) -> np.ndarray:
    """Return the prior SD of a factor's mean, then of its slope on each outside variable."""
    slopes = [priors["factor_slope"]["sigma"]] * people.variables.shape[1]
    return np.array([priors["factor_mean"]["sigma"], *slopes])


def build_graph(book: Gradebook, priors: Priors, scores: np.ndarray) -> pm.Model:
    """Return the generative model of these scores."""
    with pm.Model(coords={dim: x for dim, x in book.coords.items() if len(x)}) as graph:
        mean = priors["intercept"].variable("intercept") + _pair_terms(book, priors)
        if book.design.names:
            name = "standardized_coefficients"
            mean += pt.dot(book.covariates, priors[name].variable(name, dims="covariate"))
        if book.groups:
            sds = priors["group_scale"].variable("group_scale", dims="grouping")
            raw = pm.Normal("group_raw", dims="group_level")
            for k, (group, start) in enumerate(zip(book.groups, book.group_starts, strict=False)):
                mean += (sds[k] * raw)[pt.constant(start + group.index)]
        if book.growth.trends:
            mean += _students_trends(book, priors)
        noise_sd = priors[book.noise_name].variable(book.noise_name)
        book.family.observe("score", mean, noise_sd, priors, scores, "observation", book.index)
    return graph


def _pair_terms(book: Gradebook, priors: Priors) -> Any:
    """Add both sides' variables; return each score's two main effects plus its product."""
    total, factors = 0, []
    for people in book.sides:
        role, centre = people.role, pt.zeros((1, len(people)))
        if book.slots:
            dims = ("slot", f"{role}_regressor")
            weights = pm.Normal(f"{role}_weights", 0, weight_sds(priors, people), dims=dims)
            regressors = np.vstack([np.ones(len(people)), people.variables.T])
            centre = pt.concatenate([centre, weights @ regressors])
        raw = pm.Normal(f"{role}_raw", centre, 1, dims=("term", role))
        scale = priors[f"{role}_scale"].variable(f"{role}_scale")
        person = pt.constant(people.index)  # a NumPy index would be scanned in Python
        total += (scale * raw[0])[person]
        factors.append(raw[1:].T[person])
    if not book.slots:
        return total
    scales = priors["factor_scale"].variable("factor_scale", dims="slot")
    if book.rank is None:
        scales *= np.arange(book.slots) < pm.Categorical("rank", rank_prior(priors, book.slots))
    return total + (factors[0] * factors[1]) @ scales


def _students_trends(book: Gradebook, priors: Priors) -> Any:
    """Add the variables of growth; return each score's departure from the mean path."""
    scales = priors["trend_scale"].variable("trend_scale", dims="trend")
    shapes = pm.Normal("trend_shape", 0, book.growth.shape_sds, dims=("trend", "growth_feature"))
    sizes = pm.Normal("trend_raw", dims=("trend", "student")).T[pt.constant(book.students.index)]
    return (sizes * pt.dot(book.growth.features(book.covariates), shapes.T)) @ scales
