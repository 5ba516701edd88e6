"""The prepared rows, which the graph, the sweep and the analyses read."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_edu.data.design import Design
from bayes_edu.data.nesting import Nesting
from bayes_edu.data.summary import DataSummary
from bayes_edu.families import Family
from bayes_edu.inference.quiet import one_blas_thread
from bayes_edu.models.elastic_net.data.cleaning import canonical_order, ordered_predictors
from bayes_edu.models.elastic_net.data.groups import Powers, cells, sampling
from bayes_edu.models.elastic_net.data.imputation import Population, impute
from bayes_edu.models.elastic_net.data.roles import check_size, id_columns
from bayes_edu.surveys.plausible import IMPUTATION

IMPUTATIONS = 5  # for a single outcome; plausible values get one each


class Sample:
    """Cleaned rows as terms, groups and a design, in the user's order.

    It may hold several *versions* of the data: each a plausible value, with its own imputation.

    Attributes
    ----------
    terms
        (row, term), with NaN where an answer is missing.
    outcomes
        (row, plausible value).
    imputed
        The user's further imputations: the predictors that differ from ``frame``'s, stacked.
    order
        The rows by group and then by content, so that the user's order changes no draw.
    origin
        The survey and country that the rows came from, if a loader said. Its IDs hold only there.
    """

    origin: str | None = None

    def __init__(
        self,
        frame: pd.DataFrame,
        imputed: pd.DataFrame | None,
        options: Mapping[str, Any],
        family: Family,
        summary: DataSummary,
    ) -> None:
        self.frame, self.imputed, self.options, self.family = frame, imputed, options, family
        columns, missing = ordered_predictors(options), options["missing"]
        keys = [*Nesting(dict(options["nested"])).columns, *columns, options["weights"]]
        keys += [*options["outcome"], *id_columns(options)]
        order = canonical_order(frame, [key for key in keys if key is not None])
        self.survey, self.groups = sampling(frame, options, order)
        if len(groups := self.groups):
            order = order[np.lexsort(groups.index[[groups.inner, groups.outer]][:, order])]
        self.order, filling = order, "imputed" if missing == "impute" else "set to the mean"
        design = Design.learn(frame[columns].iloc[order], summary, missing == "indicator", filling)
        check_size(len(frame), len(design.names) + groups.sizes[groups.crossed].sum())
        self.design = design if options["standardize_indicators"] else design.in_own_units()
        self.exempt = sum(source in options["unpenalized"] for source in design.sources)
        self.terms = self.design.matrix(frame, np.nan)
        self.outcomes = frame[options["outcome"]].to_numpy()
        self.has_gaps = bool(np.isnan(self.terms).any())
        self.versions = [str(column) for column in options["outcome"]]
        count = IMPUTATIONS if self.imputes and len(self.versions) == 1 else 1
        if imputed is not None:
            count = 1 + len(imputed) // len(frame)
        if count > len(self.versions):
            self.versions = [f"{IMPUTATION} {place + 1}" for place in range(count)]
        self._whole: Sample | None = None  # of which this is a version
        self._place = 0

    @property
    def imputes(self) -> bool:
        """Whether the model draws the missing answers itself."""
        return self.has_gaps and self.options["missing"] == "impute" and self.imputed is None

    @property
    def by_design(self) -> bool:
        """Whether the design knows of more dependence between rows than the model does."""
        cluster = self.options["cluster"]
        return self.survey.replicated or cluster not in (None, *self.groups.columns)

    @property
    def normal(self) -> bool:
        """Whether the outcome is a normal score, and not a level."""
        return not self.family.levels

    @property
    def binary(self) -> bool:
        """Whether the outcome has two levels."""
        return len(self.family.levels) == 2

    @property
    def numbers(self) -> np.ndarray:
        """The outcomes as 0 and 1 if they have two levels, and otherwise as they are."""
        if self.binary:
            return self.family.codes(self.outcomes)  # type: ignore[attr-defined]
        return self.outcomes.astype(float)

    @property
    def powers(self) -> Powers:
        """The first version's weights, as a power on each level's likelihood."""
        return self.groups.powers(self.survey, self.numbers[:, 0])

    @property
    def filled(self) -> np.ndarray:
        """The terms, with each gap at the term's mean."""
        return np.nan_to_num(self.terms) if self.has_gaps else self.terms

    def with_outcome(self, outcome: np.ndarray) -> Self:
        """Return the first version's terms with another outcome, which is known exactly."""
        other = copy.copy(self)
        other.outcomes, other.versions = outcome[:, None], self.versions[:1]
        other._whole = self._whole or self
        return other

    def version(self, place: int) -> Self:
        """Return one version of the data."""
        if len(self.versions) == 1:
            return self
        other = self.with_outcome(self.outcomes[:, (column := place % self.outcomes.shape[1])])
        other.versions, other._place = [self.versions[place]], place
        other.options = {**self.options, "outcome": [self.options["outcome"][column]]}
        vars(other).pop("matrix", None)
        return other

    def subset(self, keep: np.ndarray) -> "Sample":
        """Return the sample of some rows, scaled and imputed afresh."""
        frame, imputed = self.frame[keep].reset_index(drop=True), self.imputed
        if imputed is not None:
            imputed = imputed[np.resize(keep, len(imputed))].reset_index(drop=True)
        return Sample(frame, imputed, self.options, self.family, DataSummary())

    def table(self) -> pd.DataFrame:
        """Return the first version's rows, with the user's imputation in place if there is one."""
        rows, frame = len(self.frame), self.frame.copy(deep=False)
        if self.imputed is not None and (place := self._place % (1 + len(self.imputed) // rows)):
            for column, values in self.imputed.iloc[(place - 1) * rows : place * rows].items():
                frame[column] = values.set_axis(frame.index)
        return frame

    def answers(self, rows: np.ndarray) -> pd.DataFrame:
        """Return some rows as new students would come: without the user's imputed values."""
        frame = self.frame[rows]
        for column, values in () if self.imputed is None else self.imputed.items():
            others = values.to_numpy(object).reshape(-1, len(rows))[:, rows]
            frame[column] = frame[column].where((others == frame[column].to_numpy(object)).all(0))
        return frame

    @cached_property
    def cells(self) -> np.ndarray:
        """Each row's cell, numbered in ``order``."""
        if self._whole:
            return self._whole.cells
        cell = np.empty(len(self.order), np.int64)
        cell[self.order] = pd.factorize(cells(self.filled, self.groups)[self.order])[0]
        return cell

    @cached_property
    def _imputations(self) -> list[np.ndarray]:
        """Each version's values for the gaps. The seed is fixed, so that a saved fit has them."""
        order, sd = self.order, self.design.sd / self.design.scale
        gaps, back = np.nonzero(np.isnan(self.terms)), np.argsort(order)
        outcomes = self.numbers[order][:, np.arange(len(self.versions)) % self.outcomes.shape[1]]
        standard = (self.terms / sd).astype(np.float32)[order]
        weights, rng = self.survey.likelihood[order], np.random.default_rng(0)
        levels = [self.groups.index[k, order] for k in np.argsort(self.groups.sizes, kind="stable")]
        levels += [self.cells[order]] if levels else []
        with one_blas_thread():
            drawn = impute(standard, outcomes, weights, levels, rng)
            return [terms[back[gaps[0]], gaps[1]] * sd[gaps[1]] for terms in drawn]

    @cached_property
    def matrix(self) -> np.ndarray:
        """The complete terms of the first version."""
        if self.imputed is not None:
            return self.design.matrix(self.table())
        if not self.imputes:
            return self.filled
        matrix = self.terms.copy()
        matrix[np.isnan(matrix)] = (self._whole or self)._imputations[self._place]
        return matrix

    @cached_property
    def population(self) -> Population:
        """What the first version says of the terms, for imputing new rows."""
        sd, order = self.design.sd / self.design.scale, self.order
        with one_blas_thread():
            return Population.of(self.matrix[order], sd, self.survey.likelihood[order])

    @property
    def coords(self) -> dict[str, Any]:
        """The labels along the graph's dims. ArviZ keeps the name "group" for itself."""
        names, groups = self.design.names, self.groups
        coords = {"observation": np.arange(len(self.frame)), "cluster": groups.names}
        coords |= {"predictor": names, "unpenalized": names[: self.exempt]}
        coords |= (
            {"grouping": [str(column) for column in groups.columns]} if len(groups) > 1 else {}
        )
        return coords | {"penalized": names[self.exempt :]} | self.family.coords
