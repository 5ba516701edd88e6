"""The model that a selection chose."""

import copy
import json
from dataclasses import dataclass
from os import PathLike
from textwrap import fill
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.models.elastic_net import plots
from bayes_edu.models.elastic_net.analyses.effects import term_labels
from bayes_edu.models.elastic_net.analyses.performance import evaluate
from bayes_edu.models.elastic_net.predict import Predictor
from bayes_edu.output.export import ReturnsResults, exportable
from bayes_edu.output.figures import Plot
from bayes_edu.output.tables import PROB, Summary, html_table, html_text, intervals, number

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.fit import ElasticNetFit

GROUP = "selection"  # of a fit's idata


@dataclass(frozen=True, repr=False, eq=False)
class Selection(ReturnsResults):
    """A few predictors, with coefficients that mimic the full model for students of new groups.

    Attributes
    ----------
    size
        How many of the chosen ``predictors`` are penalized.
    performance
        For each size: the predictor added, and the cross-validated loss (log loss, or a score's
        mean squared error) with two more measures.
        ``excess`` is the loss above the full model's, and ``se`` is its standard error.
    reference
        The same figures for the model of all predictors.
    stability
        For each predictor, the share of folds whose own search chose it at this size. Folds share
        most of their students, so a new sample would agree less often.
    verdict
        The result in plain words.
    """

    size: int
    performance: pd.DataFrame
    reference: pd.Series
    stability: pd.DataFrame
    verdict: str
    _fit: "ElasticNetFit"
    _draws: Predictor

    @property
    def predictors(self) -> list[Any]:
        """The chosen columns: those exempt from the penalty, then the rest in order of entry."""
        return list(dict.fromkeys(self._draws.design.sources))

    def coefficients(self, standardized: bool = True, prob: float = PROB) -> pd.DataFrame:
        """Return the projected coefficients, for one SD or else for one raw unit.

        The intervals take the choice of predictors as given.
        """
        design = self._draws.design
        draws = self._draws.slopes / design.scale * (design.sd if standardized else 1)
        labels = term_labels(design, self._fit.model.tables["data"].attrs)
        return labels.to_frame().join(intervals(draws, prob, labels.index))

    def predict(
        self, new: Any, prob: float = PROB, unseen: str = "error", noise: bool = False
    ) -> pd.DataFrame:
        """Predict as ``fit.predict`` does, from the chosen columns alone."""
        return self._draws.predict(new, prob, unseen, noise)

    def evaluate(self, new: Any, threshold: float = 0.5, by: Any = None) -> CheckResult:
        """Score predictions of held-out data, as ``fit.evaluate`` does."""
        positive = self._fit.model.tables["data"].attrs["positive"]
        return evaluate(self._draws, positive, new, threshold, by)

    def plot(self) -> Plot:
        """Plot held-out performance against the number of predictors."""
        return plots.size_plot(self.performance, self.reference, self.size)

    def plot_stability(self) -> Plot:
        """Plot the share of folds that chose each predictor, leaving out rare alternatives."""
        return plots.stability_plot(self.stability.query("selected or share_of_folds > 0.25"))

    def report(self, path: str | PathLike[str], include_people: bool = False) -> None:
        """Write the fit's report with this selection in it."""
        self._attached().report(path, include_people)

    def save(self, path: str | PathLike[str]) -> None:
        """Save the fit, with its data and this selection, which is ``load(path).selection``."""
        self._attached().save(path)

    def _attached(self) -> "ElasticNetFit":
        """Return a copy of the fit whose ``idata`` holds this selection."""
        fit, draws = copy.copy(self._fit), self._draws
        arrays = {"coefficients": np.column_stack([draws.intercept, draws.slopes]), **draws.others}
        tables = {"performance": self.performance, "stability": self.stability}
        rest = {name: table.to_dict("tight") for name, table in tables.items()}
        rest |= {"used": draws.used.tolist(), "size": self.size, "verdict": self.verdict}
        fit.idata = fit.idata.copy()
        fit.idata[GROUP] = xr.Dataset(
            {name: (("projection", f"{name}_dim"), x) for name, x in arrays.items()},
            attrs={GROUP: json.dumps(rest | {"reference": self.reference.to_dict()})},
        )
        return fit

    @classmethod
    def _stored_in(cls, fit: "ElasticNetFit") -> Self:
        """Undo ``_attached``."""
        others = {str(name): x.to_numpy() for name, x in fit.idata[GROUP].data_vars.items()}
        rest, coefficients = json.loads(fit.idata[GROUP].attrs[GROUP]), others.pop("coefficients")
        draws = fit._predictor(1).with_terms(
            np.array(rest["used"], int), coefficients, others=others
        )
        performance, stability = (
            exportable(pd.DataFrame.from_dict(rest[name], "tight"))
            for name in ("performance", "stability")
        )
        reference = pd.Series(rest["reference"], name="all predictors")
        return cls(rest["size"], performance, reference, stability, rest["verdict"], fit, draws)

    def _findings(self) -> list[str]:
        labels = self._fit.model.tables["data"].attrs["labels"]
        named = [f"{c} ({labels[c]})" if c in labels else c for c in map(str, self.predictors)]
        at_size = self.performance.loc[self.size].drop(["added", "excess", "se"])
        measures = ", ".join(f"{name} {number(value)}" for name, value in at_size.items())
        return [
            f"{self.verdict} The selected model's held-out figures are {measures}.",
            *[f"The selected predictors are {'; '.join(named)}."] * bool(named),
        ]

    def _figures(self) -> dict[str, Plot]:
        figures = {"Held-out performance against the number of predictors": self.plot()}
        if self.predictors:
            plot = plots.coefficient_plot(self.coefficients(), "Coefficient for one SD", False)
            figures["The selected predictors, with their projected coefficients"] = plot
        return figures

    def _shown(self) -> pd.DataFrame:
        table = self.coefficients()
        return table if table["label"].any() else table.drop(columns="label")

    def __repr__(self) -> str:
        return f"{fill(self.verdict, 100)}\n{Summary.of(self._shown(), [])!r}"

    def _repr_html_(self) -> str:
        return html_text(self.verdict) + html_table(self._shown())
