"""The base of every model: its public verbs, and what a model must supply."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_edu.checks.calibration import calibrate
from bayes_edu.checks.cross_validation import Validation, cross_validate
from bayes_edu.checks.recovery import check_recovery
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.simulation import Simulation, prior_predictive, simulate
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import ConvergenceWarning, one_of, unknown, warn, whole_number
from bayes_edu.inference.graph import log_density
from bayes_edu.inference.memory import require_memory
from bayes_edu.inference.nuts import sample_nuts
from bayes_edu.inference.quiet import announce_compiling, one_blas_thread
from bayes_edu.inference.sampler import Dims, Run, Sampler, Settings, Values
from bayes_edu.inference.settings import Seed, fit_settings
from bayes_edu.inference.tuned import Interrupted, sample_tuned
from bayes_edu.output.export import ReturnsResults
from bayes_edu.output.tables import html_table, html_text
from bayes_edu.priors import Priors
from bayes_edu.surveys.plausible import pooled_run

if TYPE_CHECKING:
    from bayes_edu.fit import Fit

type Statistics = Mapping[str, float | pd.Series]


class Model[F: "Fit"](ReturnsResults, ABC):
    """A generative PyMC model with a tuned sampler. Constructors validate and never sample.

    Attributes
    ----------
    priors
        The resolved priors.
    data_summary
        What came in, and what was dropped or recoded and why.
    tables, options
        The cleaned columns in use, and the constructor's other arguments as JSON values:
        ``type(model)(**tables, **options, priors=...)`` builds the same model again.
    observed
        The values of each observed variable of the graph. Outcomes are read from here alone, so
        that checks can swap in simulated ones.
    observed_dims, coords
        The dims of each observed variable, and the labels along every dim of the graph.
    """

    title: ClassVar[str]
    references: ClassVar[tuple[str, ...]]
    #: Dims whose labels or values describe individuals, left out of reports and shared files.
    private_dims: ClassVar[tuple[str, ...]]
    #: Reported variables that serve to judge convergence, and are not results in themselves.
    monitors: ClassVar[tuple[str, ...]] = ()
    #: What each variable of the summary means, in a few plain words, for the report.
    plain_names: ClassVar[Mapping[str, str]] = {}
    fit_class: type[F]

    priors: Priors
    data_summary: DataSummary
    options: dict[str, Any]
    observed: Values
    observed_dims: Dims
    coords: dict[str, Any]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The cleaned columns in use, by the constructor's name for each table."""
        return self._tables

    @tables.setter
    def tables(self, tables: dict[str, pd.DataFrame]) -> None:
        # Values that were accepted once must not be refused in a fold, or in a saved fit.
        for table in tables.values():
            table.attrs["checked"] = table.columns.tolist()
        self._tables = tables

    # What a model supplies, besides the attributes above.

    @abstractmethod
    def to_pymc(self) -> pm.Model:
        """Return a fresh, ordinary, generative PyMC model with named dims."""

    @abstractmethod
    def _sampler(self) -> Sampler:
        """Bind the sweep and its dispersed starts to the prepared data and ``observed``."""

    @abstractmethod
    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        """Return the quantities that need no alignment, from draws without person-level ones.

        Convergence, recovery, calibration and prior sensitivity are judged on these.
        """

    @abstractmethod
    def _identify(self, run: Run) -> tuple[xr.Dataset, xr.Dataset]:
        """Return what ArviZ sees: aligned quantities of ``run.draws``, and of ``run.joint``."""

    @abstractmethod
    def _statistics(self, outcomes: Values) -> Statistics:
        """Return the predictive check statistics of one real or replicated data set."""

    def _discrepancies(self, outcomes: Values, draw: Values) -> Statistics:
        """Return the check statistics that also depend on a draw, such as those of residuals."""
        return {}

    def _log_density(
        self, graph: pm.Model, names: list[str], work: float, cores: int = 1
    ) -> Callable[[Values], Values]:
        """Return the function from a draw to these variables' elementwise log densities."""
        return log_density(graph, names, work)

    def _likelihood_weights(self) -> Values:
        """Return the power of each term in an observed variable's likelihood, where not 1."""
        return {}

    def _discrete(self, name: str) -> Any:
        """Say whether an observed variable's terms are probabilities, and not densities.

        A censored variable gives one answer for each term.
        """
        return np.issubdtype(self.observed[name].dtype, np.integer)

    @property
    def _plausible_values(self) -> Sequence[str]:
        """The names of the versions of the data, if each needs a run of its own."""
        return ()

    def _with_plausible_value(self, place: int) -> Self:
        """Return the model of one version of the data, which has no others."""
        return self

    @classmethod
    def _format_1_arguments(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        """Turn a format 1 file's tables, options and priors into those of the same model now."""
        return arguments

    def _scaled_priors(self, graph: pm.Model) -> list[str]:
        """Name the free variables whose priors ``prior_sensitivity`` scales."""
        return [rv.name for rv in graph.free_RVs if rv.name in self.priors]

    @abstractmethod
    def _tables_with(self, outcomes: Values) -> dict[str, pd.DataFrame]:
        """Return ``tables`` with these outcomes in place of the observed ones."""

    @abstractmethod
    def _validation(self) -> Validation:
        """Return how this model is cross-validated."""

    @abstractmethod
    def _methods(self) -> str:
        """Describe the model with these options, for a paper's methods section."""

    @abstractmethod
    def classical(self) -> Any:
        """Return the classical analysis of the same data."""

    # What every model gets.

    def fit(
        self,
        draws: int = 1000,
        chains: int = 4,
        cores: int | None = None,
        random_seed: Seed = None,
        sampler: str = "auto",
        progressbar: bool = True,
        *,
        memory_budget: float = 1.0,
        max_sweeps: int | None = None,
    ) -> F:
        """Sample the posterior, and warn once if it has not converged.

        Parameters
        ----------
        draws, chains
            Stored draws for each chain, and the number of chains.
        cores
            Threads to run chains on; all cores by default. It does not affect the draws.
        random_seed
            The same seed gives the same draws.
        sampler
            ``"auto"`` for the tuned sampler, or ``"nuts"`` for PyMC's own on ``to_pymc()``.
        progressbar
            Whether to show progress.
        memory_budget
            Gigabytes for person-level draws. Above it they are thinned, and move from
            ``idata.posterior`` to ``idata.person_posterior``.
        max_sweeps
            The most sweeps for each stored draw that the tuned sampler may use to converge.

        Returns
        -------
        Fit
            A new object. After Ctrl-C it holds the finished draws, marked as interrupted.
        """
        settings = fit_settings(
            draws, chains, cores, random_seed, sampler, progressbar, memory_budget, max_sweeps
        )
        with one_blas_thread(), announce_compiling(progressbar):
            fit = self._fit(settings)
        if not fit.diagnostics.converged:
            warn(repr(fit.diagnostics), ConvergenceWarning)
        return fit

    def _fit(self, settings: Settings) -> F:
        """Sample and align. A model that needs more than its runs overrides this."""
        return self.fit_class.from_run(self, self._run(settings), settings)

    def _run(self, settings: Settings) -> Run:
        if len(names := self._plausible_values) > 1:
            sampler = self._with_plausible_value(0)._sampler()
            values = len(names) * settings.draws * settings.chains * sampler.shared_size
            require_memory(40.0 * values, "This fit", "Ask for fewer draws or chains.")
            return pooled_run(
                names, lambda place, own: self._with_plausible_value(place)._run(own), settings
            )
        if settings.sampler == "nuts":
            return sample_nuts(self.to_pymc(), self._sampler(), self._reported, settings)
        try:
            return sample_tuned(self._sampler(), self._reported, settings)
        except Interrupted as stop:
            return stop.run

    def plausible_value(self, which: int | str) -> Self:
        """Return the model of one plausible value, named by its column or its place from 0."""
        return self._with_plausible_value(self._place_of(which))

    def _place_of(self, which: int | str) -> int:
        names = self._plausible_values
        if isinstance(which, str):
            return names.index(one_of("plausible value", which, names))
        return whole_number("plausible_value", which, 0, max(len(names) - 1, 0))

    def _with_outcomes(self, outcomes: Values) -> Self:
        """Return this model, with its design and priors frozen, on other outcomes."""
        other = copy.copy(self)
        other.observed, other.tables = dict(outcomes), self._tables_with(outcomes)
        return other

    def _rebuilt(self, tables: Mapping[str, pd.DataFrame] | None = None, **options: Any) -> Self:
        """Construct this model afresh with other tables or options, rescaling default priors."""
        arguments = self.tables | dict(tables or {}) | self.options
        return type(self)(**(arguments | {"priors": self.priors.changes} | options))

    def _reject_unknown(self, options: Mapping[str, Any]) -> None:
        """Refuse a constructor's leftover keywords, suggesting the nearest real one."""
        for name in options:
            raise unknown("option", name, inspect.signature(type(self)).parameters)

    def prior_predictive(self, draws: int = 200, random_seed: Seed = None) -> xr.DataTree:
        """Draw from the prior, for ``az.plot_ppc_dist(..., group="prior_predictive")``.

        Returns
        -------
        xarray.DataTree
            With the groups ``prior``, ``prior_predictive`` and ``observed_data``.
        """
        return prior_predictive(self, draws, random_seed)

    def simulate(
        self, truth: "Mapping[str, Any] | Fit | None" = None, random_seed: Seed = None
    ) -> Simulation:
        """Simulate new outcomes on this design.

        Parameters
        ----------
        truth
            None draws the parameters from the prior. A dict sets some free variables of
            ``to_pymc()`` and draws the rest given them. A fit takes one posterior draw.
        random_seed
            The same seed gives the same data.

        Returns
        -------
        Simulation
            With ``.data``, ``.truth``, and a ``.model`` that is ready to fit.
        """
        return simulate(self, truth, random_seed)

    def check_recovery(
        self,
        truth: "Mapping[str, Any] | Fit | None" = None,
        replicates: int = 10,
        prob: float = 0.9,
        **options: Any,
    ) -> CheckResult:
        """Simulate, refit and compare with the truth: could this study detect it?

        Parameters
        ----------
        truth
            As in ``simulate``.
        replicates
            Simulated data sets.
        prob
            The probability in each interval.
        **options
            ``random_seed``, ``cores`` and ``progressbar``, and any argument of ``fit``.
        """
        return check_recovery(self, truth, replicates, prob, options)

    def calibrate(self, replicates: int = 200, **options: Any) -> CheckResult:
        """Check the sampler by simulation-based calibration on this design.

        Parameters
        ----------
        replicates
            Data sets simulated from the prior, which stays as it is for all of them.
        **options
            ``random_seed``, ``cores`` and ``progressbar``, and any argument of ``fit``.
        """
        return calibrate(self, replicates, options)

    def cross_validate(self, folds: int = 10, **options: Any) -> CheckResult:
        """Refit without each fold in turn, and score the predictions for it.

        Parameters
        ----------
        folds
            The number of folds, grouped or stratified as the model needs.
        **options
            ``random_seed``, ``cores`` and ``progressbar``, and any argument of ``fit``.
        """
        return cross_validate(self._validation(), folds, options)

    def __repr__(self) -> str:
        return f"{self.title}\n{self.data_summary!r}\nPriors:\n{self.priors!r}"

    def _repr_html_(self) -> str:
        tables = html_table(self.data_summary.table) + html_table(self.priors.table())
        return html_text(self.title) + tables
