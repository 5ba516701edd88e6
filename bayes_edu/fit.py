"""The base of every fit: draws, their verdict, and the verbs that all models share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.loo import psis_loo
from bayes_edu.checks.predictive import predictive_check
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.sensitivity import prior_sensitivity
from bayes_edu.checks.simulation import observed_data, prior_predictive
from bayes_edu.errors import DataError, listing, one_of, whole_number
from bayes_edu.inference import graph as graphs
from bayes_edu.inference.diagnostics import Diagnostics
from bayes_edu.inference.draws import flatten, pooled, spaced
from bayes_edu.inference.memory import require_memory
from bayes_edu.inference.sampler import Run, Settings
from bayes_edu.output.export import ReturnsResults
from bayes_edu.output.figures import Plot
from bayes_edu.output.report import write_report
from bayes_edu.output.storage import save
from bayes_edu.output.tables import PROB, Summary, html_text, intervals
from bayes_edu.surveys import plausible

if TYPE_CHECKING:
    from bayes_edu.model import Model


def estimates(draws: xr.Dataset, prob: float = PROB) -> pd.DataFrame:
    """Return ``mean``, ``sd``, ``lower``, ``upper``, the two ESS and ``r_hat`` for each scalar."""
    names, values = flatten(draws)
    mixing = plausible.worst(plausible.mixing_of_each(draws), plausible.names_in(draws))
    return intervals(pooled(values.transpose(1, 2, 0)), prob, names).join(mixing)


class Fit[M: "Model"](ReturnsResults, ABC):
    """A model's posterior. Checks may add groups to ``idata``; nothing changes the draws.

    Attributes
    ----------
    model
        The model that was fitted.
    idata
        ArviZ data. Its ``posterior`` is aligned, and in the user's units and labels.
    raw
        Unaligned joint draws of the graph's free variables. Pass these, not ``idata``, to PyMC's
        own functions, which redraw from the prior any variable that they do not find.
    reported
        Every draw of the quantities that need no alignment, on which convergence was judged.
    diagnostics
        The verdict on convergence.
    settings
        The arguments of ``fit``, with the seed that was used.
    faults
        For a fit that an earlier release saved, the faults since mended that affect its numbers.
    """

    faults: tuple[str, ...] = ()

    def __init__(
        self,
        model: M,
        idata: xr.DataTree,
        raw: xr.Dataset,
        reported: xr.Dataset,
        diagnostics: Diagnostics,
        settings: Settings,
    ) -> None:
        self.model, self.idata, self.raw, self.reported = model, idata, raw, reported
        self.diagnostics, self.settings = diagnostics, settings

    @classmethod
    def from_run(cls, model: M, run: Run, settings: Settings, **groups: xr.Dataset) -> Self:
        """Align a run's draws. Further ``groups`` join ``idata``, and are saved with it."""
        posterior, people = model._identify(run)
        if run.joint.sizes["draw"] == run.draws.sizes["draw"]:
            posterior = posterior.assign(people)
        elif people:
            groups["person_posterior"] = posterior.sel(draw=run.joint.draw).assign(people)
        if run.running is not None:
            groups["person_summary"] = run.running
        posterior.attrs["interrupted"] = int(run.diagnostics.interrupted)
        groups |= {"sample_stats": run.sample_stats, "observed_data": observed_data(model)}
        idata = xr.DataTree.from_dict({"posterior": posterior, **groups})
        return cls(model, idata, run.joint, model._reported(run.draws), run.diagnostics, settings)

    # What a model's fit supplies.

    @abstractmethod
    def _estimates(self, prob: float) -> pd.DataFrame:
        """Return the rows of the summary, usually through ``estimates``. None names a person."""

    @abstractmethod
    def _findings(self) -> list[str]:
        """Say in sentences what the fit shows and what the data cannot tell, the answer first."""

    @abstractmethod
    def _figures(self) -> Mapping[str, Plot]:
        """Return the report's plots by caption. None shows an individual's ID or record."""

    def _tables(self) -> Mapping[str, pd.DataFrame]:
        """Return the report's further tables of results by caption. None names a person."""
        return {}

    def _people(self) -> Mapping[str, pd.DataFrame]:
        """Return tables of individuals by caption, for a report that asks for them."""
        return {}

    @abstractmethod
    def predict(self, new: pd.DataFrame) -> pd.DataFrame:
        """Predict for each row of ``new``, in its order and with its index."""

    def _check_stored(self) -> None:
        """Raise ValueError if loaded draws do not fit the model, before a kernel can see them.

        A model whose stored values serve as indices extends this to check their range.
        """
        sampler = self.model._sampler()
        for name, dims in sampler.free.items():
            if self.raw[name].dims != ("chain", "draw", *dims):
                raise ValueError(f"{name} has the wrong dims")
        for dataset in (self.raw, self.joint, self.idata["posterior"]):
            for dim in sampler.coords.keys() & set(map(str, dataset.dims)):
                if list(dataset[dim].to_numpy()) != list(sampler.coords[dim]):
                    raise ValueError(f"the labels of {dim} do not match the stored data")

    @classmethod
    def _format_1_draws(
        cls, model: M, idata: xr.DataTree, raw: xr.Dataset, reported: xr.Dataset
    ) -> tuple[xr.DataTree, xr.Dataset, xr.Dataset]:
        """Lay out a format 1 file's draws as they are laid out now."""
        return idata, raw, reported

    def _format_1_faults(self) -> list[str]:
        """Say in sentences which of the faults of release 0.1.2 affect this fit's numbers."""
        return []

    # What every fit gets.

    @property
    def joint(self) -> xr.Dataset:
        """Aligned draws that include the person-level variables, thinned or not."""
        return self.idata[
            "person_posterior" if "person_posterior" in self.idata else "posterior"
        ].to_dataset()

    def summary(self, prob: float = PROB) -> pd.DataFrame:
        """Return the quantities that a paper reports, with the findings printed around them.

        Parameters
        ----------
        prob
            The probability between ``lower`` and ``upper``, with equal tails.
        """
        refit = "Refit this model before you use it: an earlier release made this fit."
        faults = [" ".join([refit, *self.faults])] if self.faults else []
        findings = [*faults, *self._findings()]
        notes = [f"Intervals hold {prob:.0%} of the posterior.", *findings, repr(self.diagnostics)]
        return Summary.of(self._estimates(prob), notes, headline="".join(findings[:1]))

    def classical(self, *arguments: Any, **options: Any) -> Any:
        """Return ``model.classical()``, with the same arguments."""
        return self.model.classical(*arguments, **options)

    def plausible_value(self, which: int | str) -> Self:
        """Return the fit of one plausible value, named by its column or its place from 0."""
        place, sampled = self.model._place_of(which), plausible.names_in(self.raw)
        if not sampled:
            return self
        if place >= len(sampled):
            name = self.model._plausible_values[place]
            raise DataError(f"Sampling was interrupted before it reached {name!r}.")
        stats = self.idata["sample_stats"].to_dataset()
        run = plausible.run_of(self.raw, stats, self.diagnostics, sampled[place])
        single = self.from_run(self.model._with_plausible_value(place), run, self.settings)
        single.faults = self.faults
        return single

    def plausible_value_variance(self) -> pd.DataFrame:
        """Return the share of each quantity's variance that the plausible values add.

        ``total_sd`` and ``share`` follow Rubin's rules, which allow for having only a few values,
        so ``total_sd`` is a little above the SD of the pooled draws.
        """
        if len(plausible.names_in(self.raw)) < 2:
            raise DataError(
                "This fit has one outcome. The elastic net takes a list of plausible values as "
                "outcome=."
            )
        return plausible.variance_shares(self.reported)

    def _check_one(self, check: Callable[[Self], CheckResult], which: int | str) -> CheckResult:
        result = check(single := self.plausible_value(which))
        if single is self:
            return result
        name = self.model._plausible_values[self.model._place_of(which)]
        return replace(result, verdict=f"{result.verdict} This is for the run of {name!r}.")

    def ppc(self, draws: int | None = None, plausible_value: int | str = 0) -> CheckResult:
        """Compare statistics of the data with those of data simulated from the fit.

        Parameters
        ----------
        draws
            Replicated data sets: by default 400, falling to 100 for data of millions of values.
            They are made one at a time, and not kept. If fewer than 400 leave a statistic in
            doubt, more are made.
        plausible_value
            The one to check, if there are several.
        """
        return self._check_one(lambda fit: predictive_check(fit, draws), plausible_value)

    def prior_sensitivity(self, plausible_value: int | str = 0) -> CheckResult:
        """Measure how far each result moves when the prior or the likelihood is power-scaled.

        Parameters
        ----------
        plausible_value
            The one to check, if there are several.
        """
        return self._check_one(prior_sensitivity, plausible_value)

    def extend(self, group: str, draws: int | None = None) -> xr.DataTree:
        """Add a group to ``idata``, and return ``idata``.

        Parameters
        ----------
        group
            ``"posterior_predictive"``, ``"log_likelihood"``, ``"log_prior"`` or ``"prior"``.
            The log prior is of the top-level priors, which ``prior_sensitivity`` scales.
        draws
            At most this many draws. By default, as many as the fit's memory budget allows.
        """
        one_of("group", group, ("posterior_predictive", "log_likelihood", "log_prior", "prior"))
        names = list(self.model.observed)
        if group == "prior":
            draws = min(self._affordable_draws(names), 500) if draws is None else draws
            prior = prior_predictive(
                self.model.plausible_value(0), draws, self.settings.seed, self.joint
            )
            for name in ("prior", "prior_predictive"):
                self.idata[name] = prior[name].to_dataset()
        elif group == "log_prior":
            # ArviZ pairs these with the log likelihood, so they are at the same draws.
            graph = self.model.to_pymc()
            density = self.model._log_density(graph, self.model._scaled_priors(graph), 0)
            self.idata[group] = graphs.over_draws(graph, density, self._kept(names, draws))
        elif group == "log_likelihood":
            if plausible.names_in(self.raw):
                raise DataError(
                    "Each plausible value has its own likelihood; extend fit.plausible_value(0)."
                )
            terms = self._group(group, names, draws)
            for name, powers in self.model._likelihood_weights().items():
                terms[name] *= powers
            self.idata[group] = terms
        else:
            self.idata[group] = self._group(group, names, draws)
        return self.idata

    def _affordable_draws(self, names: list[str]) -> int:
        cells = sum(self.model.observed[name].size for name in names)
        return max(100, int(self.settings.memory_budget * 1e9 / (8 * cells)))

    def _kept(self, names: list[str], draws: int | None) -> xr.Dataset:
        most = self._affordable_draws(names) if draws is None else whole_number("draws", draws)
        return spaced(self.raw, most)

    def _group(self, group: str, names: list[str], draws: int | None = None) -> xr.Dataset:
        kept = self._kept(names, draws)
        size = kept.sizes["chain"] * kept.sizes["draw"]
        size *= sum(self.model.observed[name].size for name in names)
        require_memory(8.0 * size, f"The {group} group", "Ask for fewer draws.")
        return self._pointwise(group, kept, size, names)

    def _pointwise(self, group: str, draws: xr.Dataset, size: int, names: list[str]) -> xr.Dataset:
        """Compute the named variables' replicates or log-likelihoods at these raw draws."""
        graph = self.model.to_pymc()
        if group == "log_likelihood":
            function = self.model._log_density(graph, names, size, self.settings.usable_cores)
        else:
            free = [rv.name for rv in graph.free_RVs]
            function = graphs.simulator(graph, names, free, self.settings.seed)
        return graphs.over_draws(graph, function, draws)

    def loo(self, var_name: str | None = None, plausible_value: int | str = 0) -> Any:
        """Estimate out-of-sample fit by PSIS-LOO, as ``az.loo`` does; warn where it is unreliable.

        Under sampling weights, each row's score counts by its weight, scaled to a mean of 1. The
        row is one more of a known group; for new groups, use ``model.cross_validate``.

        Parameters
        ----------
        var_name
            The observed variable to score, for a model that has several.
        plausible_value
            The one to score, if there are several.
        """
        fit, name = self.plausible_value(plausible_value), self._scored_variable(var_name)
        return fit._loo(name, fit._counts(name))

    def _scored_variable(self, var_name: str | None) -> str:
        names = list(self.model.observed)
        if var_name is None and len(names) > 1:
            raise DataError(f"Name the likelihood to score: one of {listing(names)}.")
        return one_of("likelihood", var_name or names[0], names)

    def _counts(self, name: str) -> Any:
        powers = self.model._likelihood_weights().get(name, 1.0)
        return powers / np.mean(powers)

    def _loo(self, name: str, counts: Any) -> Any:
        efficiency = np.nan_to_num(self.diagnostics.table["ess"].mean() / self.diagnostics.draws)
        efficiency = float(np.clip(efficiency, 0.05, 1))
        values = self._group("log_likelihood", [name])[name]
        powers = self.model._likelihood_weights().get(name, 1.0)
        return psis_loo(values, efficiency, self.settings.usable_cores, powers, counts)

    def save(self, path: str | PathLike[str], include_data: bool = True) -> None:
        """Write the fit to one netCDF file, which ``load`` opens.

        Parameters
        ----------
        path
            The file. An existing one is replaced only once the new one is complete.
        include_data
            The file holds the students' data unless this is False. Then it keeps only the
            summary, the verdict and the draws that describe no individual, and cannot predict.
        """
        save(self, path, include_data)

    def report(self, path: str | PathLike[str], include_people: bool = False) -> None:
        """Write one self-contained HTML page about the fit.

        Parameters
        ----------
        path
            The file to write.
        include_people
            Whether to add tables of individuals, with their IDs.
        """
        write_report(self, path, include_people)

    def __repr__(self) -> str:
        return f"{self.model.title}\n{self.summary()!r}"

    def _repr_html_(self) -> str:
        return html_text(self.model.title) + self.summary()._repr_html_()
