"""Probabilistic canonical correlation analysis of two sets of items."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import column_list, distinct_roles
from bayes_edu.errors import DataError, listing, one_of, proportion, unknown, whole_number
from bayes_edu.inference.draws import SAMPLE, pooled
from bayes_edu.inference.sampler import Run, Sampler, Values
from bayes_edu.model import Model, Statistics
from bayes_edu.models.cca.boxes import form_densities
from bayes_edu.models.cca.canonical import aligned_pairs, item_sds, link_pairs
from bayes_edu.models.cca.fit import CCAFit
from bayes_edu.models.cca.graph import build_graph
from bayes_edu.models.cca.prepare import prepare
from bayes_edu.models.cca.sampler import build_sampler, category_bounds, hyperparameters
from bayes_edu.models.cca.statistics import AnswerStatistics
from bayes_edu.models.cca.validation import HeldOutCorrelation
from bayes_edu.priors import Prior, Priors

_DEFAULT_MAX_DIMENSIONS = 12


class ProbabilisticCCA(Model[CCAFit]):
    """How do answers to two sets of questions relate, and which questions carry the link?

    Parameters
    ----------
    data
        One row for each form. A missing answer is left empty; its form stays in the analysis.
    x, y
        The columns of the two sets, such as the questions on the course and on the teacher.
    likelihood
        ``"normal"``, or ``"ordinal"`` for ratings, whose correlations are then those of the
        continuous opinions behind them.
    prior
        ``"regularized"`` shrinks the link and the weights, ``"diffuse"`` stays close to classical
        CCA, and ``"sparse"`` lets items have weights of exactly zero.
    covariates, groups
        Columns to adjust every item for. Those in ``groups``, such as a course, are labels even
        if they hold numbers; the link is then the one within groups.
    fold
        Items that are best at the midpoint. On a scale of 1 to 5 they count as 1, 2, 3, 2, 1.
    scale
        The lowest and highest possible answer, as one pair or a dict of pairs by item. By default
        each set's items share the range of their answers.
    dimensions
        The number of shared dimensions. By default the data choose, and may choose none.
    max_dimensions
        The most that they may choose: by default 12, or the size of the smaller set if less.
    drop_uniform
        Whether to leave out the forms that give one answer throughout.
    priors
        Changes to the priors that ``model.priors`` lists.
    """

    title = "Probabilistic canonical correlation analysis"
    references = (
        "Sliusarenko, Clemmensen and Ersbøll (2014), for CCA of course and teacher evaluations.",
        "Bach and Jordan (2005), for CCA as a probability model.",
    )
    private_dims = ("form",)
    fit_class = CCAFit

    def __init__(
        self,
        data: pd.DataFrame,
        x: Sequence[Any],
        y: Sequence[Any],
        likelihood: str = "normal",
        prior: str = "regularized",
        *,
        covariates: Sequence[Any] = (),
        groups: Sequence[Any] = (),
        fold: Sequence[Any] = (),
        scale: Any = None,
        dimensions: int | None = None,
        max_dimensions: int | None = None,
        drop_uniform: bool = False,
        priors: Mapping[str, Any] | None = None,
        **unknown: Any,
    ) -> None:
        self._reject_unknown(unknown)
        roles = {"x": x, "y": y, "covariates": covariates, "groups": groups}
        options: dict[str, Any] = {role: column_list(role, c) for role, c in roles.items()}
        _check_columns(options, fold := column_list("fold", fold))
        options |= {
            "likelihood": one_of("likelihood", likelihood, ("normal", "ordinal")),
            "prior": one_of("prior", prior, ("regularized", "diffuse", "sparse")),
            "fold": fold,
            "scale": scale,
            "drop_uniform": bool(one_of("drop_uniform", drop_uniform, (False, True))),
        }
        smaller = min(len(options["x"]), len(options["y"]))
        if dimensions is not None:
            dimensions = whole_number("dimensions", dimensions, 0, smaller)
        if max_dimensions is not None:
            max_dimensions = whole_number("max_dimensions", max_dimensions, dimensions or 1)
        self.data_summary = DataSummary()
        prepared = prepare(data, options, self.data_summary)
        self.items, self.design, self.order = prepared.items, prepared.design, prepared.order
        self.terms, self.correlation = prepared.terms, prepared.correlation
        self.ordinal, self.missing = self.items.ordinal, np.isnan(prepared.answers)
        smaller = min(self.items.split, len(self.items) - self.items.split)
        if dimensions is not None:
            dimensions = min(dimensions, smaller)
        self.options = prepared.options | {
            "dimensions": dimensions,
            "max_dimensions": max_dimensions,
        }
        self.tables = {"data": prepared.table}
        self.observed = {"answers": prepared.answers}
        self.observed_dims = {"answers": ("form", "item")}
        self.priors = Priors(self._default_priors(), priors)
        if self.priors["covariance"]["ridge"] % 1:  # PyMC's Wishart would round it down
            raise DataError("In the prior 'covariance', ridge counts forms, so it must be whole.")
        if "inclusion" in self.priors:
            proportion("The prior probability of inclusion", self.priors["inclusion"]["p"])
        most = max_dimensions or _DEFAULT_MAX_DIMENSIONS if dimensions is None else dimensions
        self.coords = self._coords(max(1, min(most, smaller)))
        values, vectors = np.linalg.eigh(self.terms.T @ self.terms)
        self.term_spectrum = np.maximum(values, 0), np.ascontiguousarray(vectors)
        axis = np.linalg.eigh(self.correlation)[1][:, -1]
        self.keys = np.where(axis * axis[0] < 0, -1.0, 1.0)

    def _default_priors(self) -> dict[str, Prior]:
        diffuse = self.options["prior"] == "diffuse"
        priors = {
            "link_scale": Prior(
                "LogNormal",
                "a dimension's strength, about rho / sqrt(1 - rho^2) for a correlation rho",
                mu=0.0 if diffuse else 0.1,
                sigma=1.25 if diffuse else 0.6,
            ),
            "covariance": Prior(
                "InverseWishart",
                "covariance within a set, worth this many forms of uncorrelated answers",
                ridge=1.0 if diffuse else 2.0,
            ),
            "coefficients": Prior(
                "Normal", "item means and covariate effects, in SDs of the item", sigma=1.0
            ),
        }
        if self.options["dimensions"] is None:
            meaning = "the probability of each number of dimensions over that of one fewer"
            priors["rank"] = Prior("Geometric", meaning, ratio=0.4)
        if self.options["prior"] == "sparse":
            priors["inclusion"] = Prior("Bernoulli", "whether an item has weights", p=0.5)
        if self.ordinal:
            meaning = "the latent values between categories, before sorting"
            priors["cutpoints"] = Prior("Normal", meaning, sigma=1.0)
        return priors

    def _coords(self, dimensions: int) -> dict[str, Any]:
        names = self.items.names
        labels = np.array(names if len(set(map(type, names))) == 1 else [str(n) for n in names])
        coords: dict[str, Any] = {
            "form": np.arange(len(self.missing)),
            "term": np.array(["(intercept)", *self.design.names]),
            "dimension": np.arange(1, dimensions + 1),
        }
        sets = {f"{side}_item": labels[self.items.part(side)] for side in "xy"}
        for dim, members in {"item": labels, **sets}.items():
            coords[dim] = coords[f"other_{dim}"] = members
        if self.ordinal:
            coords["cutpoint"] = np.arange(1, self.items.categories.max())
        return coords

    def to_pymc(self) -> pm.Model:
        """Return a fresh, ordinary, generative PyMC model with named dims."""
        return build_graph(self)

    def _sampler(self) -> Sampler:
        return build_sampler(self)

    def _labelled(self, draws: xr.Dataset, results: Mapping[str, tuple], **more: Any) -> xr.Dataset:
        """Label pooled draws, given with their dims."""
        shape = tuple(draws.sizes[dim] for dim in SAMPLE)
        variables = {
            name: ((*SAMPLE, *dims), values.reshape(shape + values.shape[1:]))
            for name, (dims, values) in results.items()
        }
        known = self.coords | more | {dim: draws[dim].to_numpy() for dim in SAMPLE}
        used = {dim for dims, _ in variables.values() for dim in dims}
        return xr.Dataset(variables, {dim: known[dim] for dim in known if dim in used})

    def _effects(self, draws: xr.Dataset) -> dict[str, tuple]:
        """Return covariate effects per raw unit: in answers, or in SDs of the latent answer."""
        if not self.design.names:
            return {}
        unit = 1 / item_sds(pooled(draws["covariance"]))[:, None]
        effects = pooled(draws["coefficients"])[:, 1:] * (unit if self.ordinal else self.items.unit)
        return {"effects": (("covariate", "item"), effects / self.design.scale[:, None])}

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        rho, weights = link_pairs(draws, hyperparameters(self).y_size)
        covariance, labels = pooled(draws["covariance"]), self.coords["item"]
        first, second = np.triu_indices(len(labels), 1)
        sds = item_sds(covariance)
        pairs = covariance[:, first, second] / (sds[:, first] * sds[:, second])
        results = {
            "canonical_correlation": (("dimension",), rho),
            "correlation": (("pair",), pairs),
            **self._effects(draws),
        }
        if "inclusion" in self.priors:
            results["included"] = (("item",), (weights[:, 0] != 0).astype(float))
        names = [f"{labels[i]} & {labels[j]}" for i, j in zip(first, second, strict=True)]
        return self._labelled(draws, results, pair=names, covariate=self.design.names)

    def _identify(self, run: Run) -> tuple[xr.Dataset, xr.Dataset]:
        draws, names = run.draws, {"covariate": self.design.names}
        results = aligned_pairs(draws, hyperparameters(self).y_size) | self._effects(draws)
        sds, means = item_sds(pooled(draws["covariance"])), pooled(draws["coefficients"])[:, 0]
        if self.ordinal:
            cutpoints = (self._cutpoints(draws)[..., 1:-1] - means[..., None]) / sds[..., None]
            used = np.argwhere(np.isfinite(cutpoints[0]))
            results["thresholds"] = (("threshold",), cutpoints[:, used[:, 0], used[:, 1]])
            labels, low = self.coords["item"], self.items.low
            names["threshold"] = [f"{labels[j]} > {low[j] + c:g}" for j, c in used]
        else:
            results["item_mean"] = (("item",), self.items.decode(means, None))
            results["item_sd"] = (("item",), self.items.unit * sds)
        return self._labelled(draws, results, **names), xr.Dataset()

    def _cutpoints(self, draws: xr.Dataset) -> np.ndarray:
        """Return the pooled draws of each item's sorted cutpoints, between -inf and inf."""
        return category_bounds(pooled(draws["cutpoints"]), self.items.categories)

    @cached_property
    def _describe_answers(self) -> AnswerStatistics:
        return AnswerStatistics(self.items)

    def _statistics(self, outcomes: Values) -> Statistics:
        return self._describe_answers(outcomes["answers"])

    def _log_density(
        self, graph: pm.Model, names: list[str], work: float, cores: int = 1
    ) -> Callable[[Values], Values]:
        if not self.ordinal or "answers" not in names:
            return super()._log_density(graph, names, work)
        priors = super()._log_density(graph, [name for name in names if name != "answers"], 0)
        answers = form_densities(self, cores)
        return lambda draw: {**priors(draw), "answers": answers(draw)}

    def _scaled_priors(self, graph: pm.Model) -> list[str]:
        return [*super()._scaled_priors(graph), "x_precision", "y_precision"]

    def _tables_with(self, outcomes: Values) -> dict[str, pd.DataFrame]:
        table, answers = self.tables["data"].copy(deep=False), np.empty_like(outcomes["answers"])
        answers[self.order] = outcomes["answers"]
        for name, values in zip(self.items.names, answers.T, strict=True):
            table[name] = values
        return {"data": table}

    def _with_outcomes(self, outcomes: Values) -> Self:
        other = super()._with_outcomes(outcomes)
        # Simulated answers are folded already, and normal ones keep to no scale.
        unbounded: dict = {} if self.ordinal else {"fold": [], "scale": None}
        other.options = self.options | {"drop_uniform": False} | unbounded
        return other

    def _validation(self) -> HeldOutCorrelation:
        return HeldOutCorrelation(self)

    def _methods(self) -> str:
        options, most = self.options, self.coords["dimension"].size
        answers = (
            "ordered categories of multivariate normal latent responses"
            if self.ordinal
            else "multivariate normal"
        )
        number = (
            f"Their number, from 0 to {most}, was estimated with the other parameters."
            if options["dimensions"] is None
            else f"Their number was fixed at {options['dimensions']}."
        )
        text = (
            f"Answers to {len(options['x'])} and {len(options['y'])} items on "
            f"{len(self.missing):,} forms were modelled as {answers}, with unrestricted "
            "covariance within each set and shared dimensions between the sets, under the "
            f"{options['prior']} prior. {number} Canonical correlations, weights and loadings were "
            "computed from the covariance of each posterior draw."
        )
        if self.missing.any():
            text += " Missing answers were modelled as missing at random."
        if adjusted := options["covariates"] + options["groups"]:
            text += f" Every item was adjusted for {listing(adjusted, 20)}."
        if options["fold"]:
            text += f" The items {listing(options['fold'], 20)} were folded at their midpoint."
        if options["drop_uniform"]:
            text += " Forms with one answer throughout were left out."
        return text


def _check_columns(roles: Mapping[str, list[Any]], fold: list[Any]) -> None:
    distinct_roles(**roles)
    for side in "xy":
        if not roles[side]:
            raise DataError(f"{side} must name at least one column.")
    for name in fold:
        if name not in roles["x"] + roles["y"]:
            raise unknown("item to fold called", name, roles["x"] + roles["y"])
