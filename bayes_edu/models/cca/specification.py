"""The default priors, and all else that the graph and the sweep must read alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from bayes_edu.errors import DataError, proportion
from bayes_edu.models.cca.data.forms import Forms
from bayes_edu.models.cca.sampler.state import CarelessPrior, Hyperparameters, LinkPrior
from bayes_edu.priors import Prior, Priors

#: What the names of the variables and priors between groups start with.
BETWEEN = "between_"
_DEFAULT_MAX_DIMENSIONS = 12


def resolve_priors(forms: Forms, options: Mapping[str, Any], changes: Any) -> Priors:
    """Return the defaults for these options, with the user's changes."""
    defaults = _link_priors("", options)
    meaning = "item means and covariate effects, in SDs of the item"
    defaults["coefficients"] = Prior("Normal", meaning, sigma=1.0)
    if options["prior"] == "sparse":
        defaults["inclusion"] = Prior("Bernoulli", "whether an item has weights", p=0.5)
    if forms.items.ordinal:
        meaning = "the latent values between categories, before sorting"
        defaults["cutpoints"] = Prior("Normal", meaning, sigma=1.0)
    if forms.groups:
        defaults |= _link_priors(BETWEEN, options)
    if forms.patterns:
        defaults["careless_share"] = Prior("Beta", "the share of careless forms", alpha=1, beta=4)
        defaults["careless_answer"] = Prior("Dirichlet", "which answer they give", a=0.5)
    priors = Priors(defaults, changes)
    for name in priors.keys() & {"covariance", f"{BETWEEN}covariance"}:
        if priors[name]["ridge"] % 1:  # PyMC's Wishart would round it down
            raise DataError(f"In the prior {name!r}, ridge is a count, so it must be whole.")
    if "inclusion" in priors:
        proportion("The prior probability of inclusion", priors["inclusion"]["p"])
    return priors


def _link_priors(level: str, options: Mapping[str, Any]) -> dict[str, Prior]:
    diffuse, units = options["prior"] == "diffuse", "groups" if level else "forms"
    priors = {
        f"{level}link_scale": Prior(
            "LogNormal",
            "a dimension's strength, about rho / sqrt(1 - rho^2) for a correlation rho",
            mu=0.0 if diffuse else 0.7 if level else 0.1,  # groups' means correlate more
            sigma=1.25 if diffuse else 0.6,
        ),
        f"{level}covariance": Prior(
            "InverseWishart",
            f"covariance within a set, worth this many {units} of uncorrelated answers",
            ridge=1.0 if diffuse else 2.0,
        ),
    }
    if options[f"{level}dimensions"] is None:
        meaning = "the probability of each number of dimensions over that of one fewer"
        priors[f"{level}rank"] = Prior("Geometric", meaning, ratio=0.4)
    return priors


@dataclass(frozen=True)
class Sincerity:
    """What the threshold model makes of each suspect, for the normal likelihood to take as given.

    Attributes
    ----------
    rate
        The probability that a sincere student would fill the form in so.
    counted
        Whether it is among those that count as sincere, which are as many as are expected to be.
    uniform_rate
        The share of all sincere forms that give one answer throughout; NaN if it was not judged.
    """

    rate: np.ndarray
    counted: np.ndarray
    uniform_rate: float


@dataclass(frozen=True)
class Specification:
    """Prepared forms with their options and priors: all that defines the graph and the sampler."""

    forms: Forms
    options: Mapping[str, Any]
    priors: Priors

    @property
    def levels(self) -> tuple[str, ...]:
        """What the names of each level's variables start with."""
        return ("", BETWEEN) if self.forms.groups else ("",)

    @cached_property
    def most_dimensions(self) -> int:
        """The length of the dim ``dimension``, which both levels share."""
        items, cap = self.forms.items, self.options["max_dimensions"] or _DEFAULT_MAX_DIMENSIONS
        fixed = [self.options[f"{level}dimensions"] for level in self.levels]
        most = max(cap if number is None else number for number in fixed)
        return max(1, min(most, items.split, len(items) - items.split))

    @cached_property
    def coords(self) -> dict[str, Any]:
        """The labels along every dim of the graph."""
        forms, items, names = self.forms, self.forms.items, self.forms.items.names
        labels = np.array(names if len(set(map(type, names))) == 1 else [str(n) for n in names])
        coords: dict[str, Any] = {
            "form": np.arange(len(forms)),
            "term": np.array(forms.adjustment.names),
            "dimension": np.arange(1, self.most_dimensions + 1),
        }
        sets = {f"{side}_item": labels[items.part(side)] for side in "xy"}
        for dim, members in {"item": labels, **sets}.items():
            coords[dim] = coords[f"other_{dim}"] = members
        if items.ordinal:
            coords["cutpoint"] = np.arange(1, items.categories.max())
        if forms.groups:
            coords["group_label"] = forms.adjustment.labels
        if forms.patterns:
            coords["pattern"] = np.arange(1, len(forms.patterns) + 1)
        return coords

    def link_prior(self, level: str) -> LinkPrior:
        """Return one level's priors as numbers. Between groups, every item has weights."""
        priors, split, items = self.priors, self.forms.items.split, len(self.forms.items)
        sparse = "inclusion" in priors and not level
        share = priors["inclusion"]["p"] if sparse else 1.0
        zellner = self.options["prior"] == "diffuse" and not level
        metric = (
            split * share * (self.forms.correlation[:split, :split] if zellner else np.eye(split))
        )
        ranks = np.arange(self.most_dimensions + 1)
        if f"{level}rank" in priors:
            log_rank = ranks * np.log(priors[f"{level}rank"]["ratio"])
        else:
            log_rank = np.where(ranks == self.options[f"{level}dimensions"], 0, -np.inf)
        return LinkPrior(
            ridge=priors[f"{level}covariance"]["ridge"],
            scale_mu=priors[f"{level}link_scale"]["mu"],
            scale_sigma=priors[f"{level}link_scale"]["sigma"],
            x_metric=np.ascontiguousarray(metric),
            x_metric_factor=np.ascontiguousarray(np.linalg.cholesky(metric)),
            y_size=(items - split) * share,
            log_rank=log_rank,
            sparse=sparse,
            log_inclusion_odds=float(logit(share)) if sparse else 0.0,
        )

    def hyperparameters(self) -> Hyperparameters:
        """Return all the priors as numbers. Those of parts that the model lacks are never read."""
        priors = self.priors

        def number(name: str, parameter: str) -> float:
            return priors[name][parameter] if name in priors else 1.0

        return Hyperparameters(
            within=self.link_prior(""),
            between=self.link_prior(self.levels[-1]),
            coefficient_sd=priors["coefficients"]["sigma"],
            cutpoint_sd=number("cutpoints", "sigma"),
            careless=CarelessPrior(
                number("careless_share", "alpha"),
                number("careless_share", "beta"),
                number("careless_answer", "a"),
            ),
        )
