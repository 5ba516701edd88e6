"""The model's definition: its priors and its PyMC graph."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_edu.models.interaction.data.gradebook import Gradebook
from bayes_edu.models.interaction.data.people import People
from bayes_edu.priors import Prior, Priors


def default_priors(book: Gradebook, mean: float, sd: float) -> dict[str, Prior]:
    """Return the priors for scores of this mean and SD."""
    priors = {
        "intercept": Prior("Normal", "the mean score", mu=mean, sigma=2.5 * sd),
        "standardized_coefficients": Prior(
            "Normal", "the change in score for one SD of a covariate", mu=0, sigma=sd
        ),
        "noise_sd": Prior("HalfNormal", "the SD of a score about its pair's mean", sigma=sd),
        "student_scale": Prior("HalfNormal", "the SD of students' own effects", sigma=sd),
        "teacher_scale": Prior("HalfNormal", "the SD of teachers' own effects", sigma=sd),
        "factor_scale": Prior(
            "LogNormal", "the SD that one factor adds", mu=np.log(sd / 5), sigma=0.7
        ),
        "factor_mean": Prior("Normal", "a factor's mean, in its own SDs", sigma=0.4),
        "factor_slope": Prior("Normal", "a factor's slope on an outside variable", sigma=1),
    }
    if book.rank is None:
        meaning = "the odds of a rank above 0, and the power by which higher ranks get rarer"
        priors["rank"] = Prior("PowerLaw", meaning, odds=1, power=2)
    return priors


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
        mean = priors["intercept"].variable("intercept")
        if book.design.names:
            name = "standardized_coefficients"
            mean += pt.dot(book.covariates, priors[name].variable(name, dims="covariate"))
        factors = []
        for people in (book.students, book.teachers):
            role, centre = people.role, pt.zeros((1, len(people)))
            if book.slots:
                dims = ("slot", f"{role}_regressor")
                weights = pm.Normal(f"{role}_weights", 0, weight_sds(priors, people), dims=dims)
                regressors = np.vstack([np.ones(len(people)), people.variables.T])
                centre = pt.concatenate([centre, weights @ regressors])
            raw = pm.Normal(f"{role}_raw", centre, 1, dims=("term", role))
            scale = priors[f"{role}_scale"].variable(f"{role}_scale")
            person = pt.constant(people.index)  # a NumPy index would be scanned in Python
            mean += (scale * raw[0])[person]
            factors.append(raw[1:].T[person])
        if book.slots:
            scales = priors["factor_scale"].variable("factor_scale", dims="slot")
            if book.rank is None:
                scales *= np.arange(book.slots) < pm.Categorical(
                    "rank", rank_prior(priors, book.slots)
                )
            mean += (factors[0] * factors[1]) @ scales
        noise_sd = priors["noise_sd"].variable("noise_sd")
        pm.Normal("score", mean, noise_sd, observed=scores, dims="observation")
    return graph
