"""Probabilistic canonical correlation analysis of two sets of items."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import column_list, distinct_roles
from bayes_edu.errors import DataError, listing, one_of, unknown, whole_number
from bayes_edu.inference.sampler import Run, Sampler, Values
from bayes_edu.inference.settings import Seed, resolve_seed
from bayes_edu.model import Model, Statistics
from bayes_edu.models.cca.analyses.classical import ClassicalEstimates, classical_estimates
from bayes_edu.models.cca.analyses.validation import HeldOutCorrelation
from bayes_edu.models.cca.careless import judge_sincerity
from bayes_edu.models.cca.checks import AnswerStatistics, ordinal_densities
from bayes_edu.models.cca.data.prepare import prepare
from bayes_edu.models.cca.fit import CCAFit
from bayes_edu.models.cca.graph import build_graph
from bayes_edu.models.cca.identify import identify, reported
from bayes_edu.models.cca.sampler.binding import build_sampler
from bayes_edu.models.cca.specification import Sincerity, Specification, resolve_priors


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
    covariates
        Columns to adjust every item for.
    groups
        Columns of labels, such as a course. The link is then the one within groups, and
        ``fit.between`` has the one between them.
    between
        Which of ``groups`` is the second level: by default the one with the most groups. The
        others get fixed effects, as all do with ``between=False``.
    nested
        Whether labels restart within an earlier column of ``groups``: True, False, or a dict such
        as ``{"class": "school"}``. It is needed only where the labels leave that unclear.
    careless
        Whether forms with one answer throughout may be careless. By default they may, if both
        sets hold ratings and a form can be filled in in at least 64 ways.
    fold
        Items that are best at the midpoint. On a scale of 1 to 5 they count as 1, 2, 3, 2, 1.
    scale
        The lowest and highest possible answer, or the words of the answers in order; or a dict of
        either by item. By default each set's items share the range of their answers.
    dimensions, between_dimensions
        The number of shared dimensions within and between groups. By default the data choose, and
        may choose none.
    max_dimensions
        The most that they may choose: by default 12, or the size of the smaller set if less.
    drop_uniform
        Whether to leave out the forms that give one answer throughout, sincere or not.
    priors
        Changes to the priors that ``model.priors`` lists.
    """

    title = "Probabilistic canonical correlation analysis"
    references = (
        "Sliusarenko, Clemmensen and Ersbøll (2014), for CCA of course and teacher evaluations.",
        "Bach and Jordan (2005), for CCA as a probability model.",
    )
    private_dims = ("form", "group_label", "group_term")
    plain_names: ClassVar = {
        "canonical_correlation": "how closely the two sets' scores go together",
        "squared_correlation": "the share of variance that the two scores have in common",
        "x_redundancy": "how much of the first set the second set's score explains",
        "y_redundancy": "how much of the second set the first set's score explains",
        "x_weights": "the item's weight in its set's score",
        "y_weights": "the item's weight in its set's score",
        "x_loadings": "how closely the item follows its set's score",
        "y_loadings": "how closely the item follows its set's score",
        "shared_space": "how much of the item the equally strong scores explain together",
        "careless_share": "the share of forms that were filled in without reading",
        "between_canonical_correlation": "how closely groups' scores on the two sets go together",
        "between_loadings": "how closely groups' means on the item follow their score",
        "between_shared_space": "how much of groups' means the equally strong scores explain",
        "between_share": "how much of the item's variance lies between groups",
    }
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
        between: Any = True,
        nested: Any = None,
        careless: Any = None,
        fold: Sequence[Any] = (),
        scale: Any = None,
        dimensions: int | None = None,
        between_dimensions: int | None = None,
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
            "between": _second_level(between, options["groups"]),
            "nested": nested,
            "careless": _careless(careless, drop_uniform),
        }
        smaller = min(len(options["x"]), len(options["y"]))
        fixed = {"dimensions": dimensions, "between_dimensions": between_dimensions}
        fixed = {k: n if n is None else whole_number(k, n, 0, smaller) for k, n in fixed.items()}
        if between_dimensions is not None and not (options["groups"] and between is not False):
            raise DataError("between_dimensions needs groups= that form a second level.")
        if max_dimensions is not None:
            least = max(number or 1 for number in fixed.values())
            max_dimensions = whole_number("max_dimensions", max_dimensions, least)
        self.data_summary = DataSummary()
        self.forms, table, self.options = prepare(data, options, self.data_summary)
        smaller = min(len(self.options["x"]), len(self.options["y"]))
        self.options |= {name: n and min(n, smaller) for name, n in fixed.items()}
        self.options["max_dimensions"] = max_dimensions
        if not self.forms.groups:  # their column may have been constant
            self.options["between_dimensions"] = None
        self.tables = {"data": table}
        self.observed = {"answers": self.forms.answers}
        self.observed_dims = {"answers": ("form", "item")}
        self.priors = resolve_priors(self.forms, self.options, priors)
        self.spec = Specification(self.forms, self.options, self.priors)
        self.coords = self.spec.coords

    @classmethod
    def _format_1_arguments(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments | {"careless": False, "between": False, "nested": False}

    def to_pymc(self) -> pm.Model:
        """Return a fresh, ordinary, generative PyMC model with named dims."""
        return build_graph(self.spec, self._sincerity)

    def classical(self, folds: int = 10, random_seed: Seed = None) -> ClassicalEstimates:
        """Return classical CCA with Wilks's tests, ridge CCA and sparse CCA.

        Parameters
        ----------
        folds
            The folds of the cross-validation that tunes the penalties.
        random_seed
            Deals the folds, which are the same every time by default.
        """
        seed = 0 if random_seed is None else resolve_seed(random_seed)
        return classical_estimates(self.forms, whole_number("folds", folds, 2), seed)

    @cached_property
    def _sincerity(self) -> Sincerity | None:
        """What the normal likelihood takes as given of careless forms. It is found on first use."""
        needed = self.forms.patterns and not self.forms.items.ordinal
        return judge_sincerity(self.spec) if needed else None

    def _sampler(self) -> Sampler:
        return build_sampler(self.spec, self._sincerity)

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        return reported(self.spec, draws)

    def _identify(self, run: Run) -> tuple[xr.Dataset, xr.Dataset]:
        return identify(self.spec, run.draws, run.joint)

    @cached_property
    def _describe_answers(self) -> AnswerStatistics:
        rate = self._sincerity.uniform_rate if self._sincerity else np.nan
        return AnswerStatistics(self.forms, rate)

    def _statistics(self, outcomes: Values) -> Statistics:
        return self._describe_answers(outcomes["answers"])

    def _discrete(self, name: str) -> Any:
        flags = np.full(len(self.forms), self.forms.items.ordinal)
        flags[self.forms.suspects[0]] = True
        return flags

    def _log_density(
        self, graph: pm.Model, names: list[str], work: float, cores: int = 1
    ) -> Callable[[Values], Values]:
        if "answers" not in names or not self.forms.items.ordinal:
            if self._sincerity and self._sincerity.counted.any():
                # Fits differ in which suspects they count, so each is scored by its probability.
                scored = replace(self._sincerity, counted=np.zeros_like(self._sincerity.counted))
                graph = build_graph(self.spec, scored)
            return super()._log_density(graph, names, work)
        priors = super()._log_density(graph, [name for name in names if name != "answers"], 0)
        answers, sampler = ordinal_densities(self.forms, cores), self._sampler()
        return lambda draw: {
            **priors(draw),
            "answers": answers(draw if "covariance" in draw else sampler.complete(draw)),
        }

    def _scaled_priors(self, graph: pm.Model) -> list[str]:
        precisions = [f"{level}{side}_precision" for level in self.spec.levels for side in "xy"]
        return [*super()._scaled_priors(graph), *precisions]

    def _tables_with(self, outcomes: Values) -> dict[str, pd.DataFrame]:
        table, answers = self.tables["data"].copy(deep=False), np.empty_like(outcomes["answers"])
        answers[self.forms.order] = outcomes["answers"]
        for name, values in zip(self.forms.items.names, answers.T, strict=True):
            table[name] = values
        return {"data": table}

    def _with_outcomes(self, outcomes: Values) -> Self:
        other = super()._with_outcomes(outcomes)
        # Simulated answers are folded already, and normal ones keep to no scale.
        unbounded: dict = {} if self.forms.items.ordinal else {"fold": [], "scale": None}
        other.options = self.options | {"drop_uniform": False} | unbounded
        other.forms = replace(self.forms, answers=outcomes["answers"])
        other.spec = Specification(other.forms, other.options, self.priors)
        for cached in ("_sincerity", "_describe_answers"):
            vars(other).pop(cached, None)
        return other

    def _validation(self) -> HeldOutCorrelation:
        return HeldOutCorrelation(self)

    def _methods(self) -> str:
        options, most = self.options, self.coords["dimension"].size
        answers = (
            "ordered categories of multivariate normal latent responses"
            if self.forms.items.ordinal
            else "multivariate normal"
        )
        number = (
            f"Their number, from 0 to {most}, was estimated with the other parameters."
            if options["dimensions"] is None
            else f"Their number was fixed at {options['dimensions']}."
        )
        text = (
            f"Answers to {len(options['x'])} and {len(options['y'])} items on "
            f"{len(self.forms):,} forms were modelled as {answers}, with unrestricted "
            "covariance within each set and shared dimensions between the sets, under the "
            f"{options['prior']} prior. {number} Canonical correlations, weights and loadings were "
            "computed from the covariance of each posterior draw."
        )
        if self.forms.missing.any():
            text += " Missing answers were modelled as missing at random."
        level = self.forms.adjustment.level
        if adjusted := [c for c in options["covariates"] + options["groups"] if c != level]:
            text += f" Every item was adjusted for {listing(adjusted, 20)}."
        if self.forms.groups:
            text += (
                f" The means of the {self.forms.groups:,} groups of {level!r} were multivariate "
                "normal, with shared dimensions of their own."
            )
        if self.forms.patterns:
            text += (
                " A form with one answer throughout was either careless, or sincere at the rate "
                "that a threshold model of the ratings implies."
            )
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


def _second_level(between: Any, groups: list[Any]) -> Any:
    if isinstance(between, bool | np.bool_):
        return bool(between)
    if between not in groups:
        raise unknown("column of groups to take as the second level called", between, groups)
    return groups[groups.index(between)]


def _careless(careless: Any, drop_uniform: bool) -> Any:
    if isinstance(careless, list) and careless and all(isinstance(x, list) for x in careless):
        return False if drop_uniform else careless  # as an earlier model resolved it
    if careless is not None and not isinstance(careless, bool | np.bool_):
        raise DataError(f"careless takes True, False or None; got {careless!r}.")
    if careless and drop_uniform:
        raise DataError(
            "With drop_uniform=True no careless form is left: pass only one of the two."
        )
    return False if drop_uniform else careless if careless is None else bool(careless)
