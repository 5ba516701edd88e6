"""The results of interaction factor analysis."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import DataError, one_of
from bayes_edu.fit import Fit, estimates
from bayes_edu.inference.draws import pooled
from bayes_edu.models.interaction import plots
from bayes_edu.models.interaction.analyses.assignment import Assignment, assign
from bayes_edu.models.interaction.analyses.association import associate
from bayes_edu.models.interaction.analyses.findings import findings
from bayes_edu.models.interaction.analyses.matching import matching
from bayes_edu.models.interaction.analyses.people import describe
from bayes_edu.models.interaction.analyses.reversals import reversal_shares
from bayes_edu.models.interaction.analyses.robustness import robustness
from bayes_edu.models.interaction.analyses.singular_values import singular_values
from bayes_edu.models.interaction.data.reading import new_rows
from bayes_edu.models.interaction.draws import Draws, Posterior
from bayes_edu.models.interaction.identify import factor_draws, variance_shares, varimax
from bayes_edu.models.interaction.predict import completed, predict
from bayes_edu.output.figures import Plot, forest
from bayes_edu.output.tables import PROB, intervals

if TYPE_CHECKING:
    from bayes_edu.models.interaction.model import InteractionFactorAnalysis  # noqa: F401

_SDS = ("student", "teacher", "group", "growth", "rate", "interaction", "noise")


class InteractionFit(Fit["InteractionFactorAnalysis"]):
    """A posterior of interaction factor analysis."""

    @cached_property
    def _draws(self) -> Draws:
        return Draws.of(self.model.book, self.raw, self.settings.seed)

    @property
    def _posterior(self) -> Posterior:
        scores = self.model.observed["score"]
        return Posterior(self.model.book, scores, self.raw, self.joint, self._draws)

    def _shares(self) -> xr.Dataset:
        return variance_shares(self.model.book, self.idata["posterior"].to_dataset())

    def variance_shares(self, prob: float = PROB) -> pd.DataFrame:
        """Return the share of the latent scores' variance from each source, with intervals."""
        shares = self._shares()["variance_share"]
        pooled = shares.to_numpy().reshape(shares.sizes["source"], -1).T
        return intervals(pooled, prob, shares["source"].to_index())

    def ranks(self) -> pd.Series:
        """Return the posterior probability of each number of factors, from 0.

        Convergence is judged on whether the rank is 0. Weak factors come and go slowly, so the
        rest can be rough, and the summary says when it is.
        """
        if self.model.book.rank is not None or self.settings.sampler == "nuts":
            raise DataError(
                "The rank was held fixed, so this fit cannot weigh one rank against another. "
                'Fit with rank=None and sampler="auto".'
            )
        draws = self.idata["posterior"]["rank"].to_numpy().ravel()
        counts = np.bincount(draws, minlength=self.model.book.slots + 1)
        return pd.Series(counts / draws.size, name="probability").rename_axis("rank")

    def interaction_probability(self) -> float:
        """Return the posterior probability of any interaction: that the rank is above 0."""
        return float(1 - self.ranks()[0])

    def factors(
        self, side: str = "teacher", rotation: str | None = None, prob: float = PROB
    ) -> pd.DataFrame:
        """Return aligned factors with intervals, one row for each person and factor.

        Alignment makes even noise look like a factor; ``interaction_probability`` is the evidence.

        Parameters
        ----------
        side
            ``"teacher"``, on the latent scale, or ``"student"``, in SDs.
        rotation
            None for principal axes, or ``"varimax"`` so that each teacher loads on few factors.
            Both sides turn together.
        prob
            The probability in each interval.
        """
        draws = factor_draws(self.joint, one_of("side", side, ("student", "teacher")))
        if one_of("rotation", rotation, (None, "varimax")):
            draws = draws @ varimax(factor_draws(self.joint, "teacher").mean(axis=0)).astype(
                draws.dtype
            )
        index = pd.MultiIndex.from_product([self.joint[d].to_index() for d in (side, "factor")])
        return intervals(draws.reshape(len(draws), -1), prob, index)

    def students(self, prob: float = PROB) -> pd.DataFrame:
        """Return each student's main effect, and how much the data say about the student.

        ``effect_information`` and ``factor_information`` run from 0, where the posterior is still
        the population's, to 1, where the value is known. ``noise_scale`` multiplies the usual noise
        SD, and each ``rate`` is the student's own change for one unit of time.
        """
        return describe(self._posterior, self.model.book.students, prob)

    def teachers(self, prob: float = PROB) -> pd.DataFrame:
        """Return each teacher's main effect and information, as ``students`` does."""
        return describe(self._posterior, self.model.book.teachers, prob)

    def groups(self, prob: float = PROB) -> pd.DataFrame:
        """Return the effect of each level of each grouping."""
        groups = self.model.book.groups
        if not groups:
            raise DataError("This fit has no groups. Name their columns in groups=.")
        labels = [(group.column, label) for group in groups for label in group.labels]
        index = pd.MultiIndex.from_tuples(labels, names=["grouping", "group"])
        table = intervals(pooled(self.joint["group_effect"]), prob, index)
        table.insert(0, "scores", np.concatenate([group.counts for group in groups]))
        return table

    def reversals(self, prob: float = PROB) -> pd.DataFrame:
        """Return how often the better of two teachers, on average, is the worse for a student.

        The two are from the student's own network, group and time. Near 0, the interaction changes
        only by how much one teacher is better; at one half, the averages say nothing.
        """
        shares = reversal_shares(self._posterior)[:, None]
        return intervals(shares, prob, ["share of comparisons reversed"])

    def predict(self, new: pd.DataFrame, prob: float = PROB, noise: bool = True) -> pd.DataFrame:
        """Predict the score of each pair in ``new``, in the score's own units.

        Ordered scores also get each level's probability, as ``P(level)``.

        Parameters
        ----------
        new
            The student and teacher columns, and any covariates, time and groups. People and
            groups that are not in the fitted data are drawn from the population.
        prob
            The probability between ``lower`` and ``upper``.
        noise
            True gives the interval of one new score; False, that of the pair's expected score.
        """
        rows = new_rows(self.model.book, new, self.model.tables["scores"])
        return predict(self._draws, rows, new.index, prob, noise)

    def completed(self) -> pd.DataFrame:
        """Return every pair's posterior mean score in an average setting, students by teachers."""
        labels = self.model.book.students.labels, self.model.book.teachers.labels
        return pd.DataFrame(completed(self._draws, np.arange(labels[0].size)), *labels)

    def assign(
        self,
        capacity: int | Mapping[Any, int] | pd.Series | None = None,
        *,
        top: int | None = None,
        eligible: pd.DataFrame | None = None,
        students: Any = None,
        within: bool | None = None,
        prob: float = PROB,
    ) -> Assignment:
        """Match students with teachers, and give the posterior of the gain.

        Parameters
        ----------
        capacity
            Class sizes: one for all teachers, or by teacher, where one left out takes nobody.
            Each student then gets one teacher, so that the total expected score is highest.
        top
            Without a capacity, each student's best teachers: this many, or by default as many as
            the student has had.
        eligible
            The pairs that are allowed, in the student and teacher columns.
        students
            The IDs to place. All by default.
        within
            True places a student once in each network, group and time that they were in, among its
            teachers. False places them once, among all teachers, whom the data may not compare.
            The default is True, unless ``eligible`` is given.
        prob
            The probability in each interval.
        """
        return assign(self._draws, capacity, top, eligible, students, within, prob)

    def associate(
        self,
        students: pd.DataFrame | None = None,
        teachers: pd.DataFrame | None = None,
        categorical: Any = (),
        permutations: int = 999,
        prob: float = PROB,
        **options: Any,
    ) -> CheckResult:
        """Relate the factors to outside variables, by refitting with a latent regression.

        Parameters
        ----------
        students, teachers
            One row a person: the ID column, and the variables.
        categorical
            The variables whose numbers stand for categories.
        permutations
            For the classical test that is reported beside the regression.
        prob
            The probability in each interval.
        **options
            ``random_seed``, ``cores`` and ``progressbar``, and any argument of ``fit``.
        """
        factor_draws(self.joint, "student")
        options = {"draws": self.settings.draws, **options}
        return associate(self.model, students, teachers, categorical, permutations, prob, options)

    def singular_values(self, rank: int = 3, replicates: int = 100, **options: Any) -> CheckResult:
        """Set soft-impute's singular values against a school without interaction.

        Parameters
        ----------
        rank
            How many singular values to compare.
        replicates
            Data sets simulated on the same pairs, from all of the fit but its interaction.
        **options
            ``random_seed``, ``cores`` and ``progressbar``.
        """
        return singular_values(self._posterior, rank, replicates, options)

    def robustness(
        self, replicates: int = 100, method: str = "soft_impute", **options: Any
    ) -> CheckResult:
        """Bootstrap the factors, and give their canonical correlations with the original ones.

        Parameters
        ----------
        replicates
            Data sets of fitted values plus new noise.
        method
            ``"soft_impute"`` for the classical estimate, or ``"posterior"``, which simulates from
            a posterior draw and refits this model, at the cost of a fit for each replicate.
        **options
            ``random_seed``, ``cores`` and ``progressbar``, and any argument of ``fit``.
        """
        return robustness(self.model, self._posterior, replicates, method, options)

    def matching(self, prob: float = PROB) -> CheckResult:
        """Compare the school's pairs with random ones in the same settings: does it match well?"""
        return matching(self._posterior, prob)

    def plot_heatmaps(self) -> Plot:
        """Plot the interaction, with students and teachers sorted by each factor in turn."""
        students, teachers = (
            factor_draws(self.joint, r).mean(axis=0) for r in ("student", "teacher")
        )
        return plots.heatmaps(students, teachers, self.model.book.score_label)

    def plot_shares(self, prob: float = PROB) -> Plot:
        """Plot the variance shares with their intervals."""
        return forest(
            self.variance_shares(prob), f"share of the variance of {self.model.book.score_label}"
        )

    def _estimates(self, prob: float) -> pd.DataFrame:
        names = [
            "grand_mean",
            "coefficients",
            *(f"{x}_sd" for x in _SDS),
            "noise_spread",
            "noise_df",
        ]
        posterior = self.idata["posterior"].to_dataset()
        chosen = posterior[[name for name in names if name in posterior]]
        if "coefficients" in chosen:  # a curve's coefficient means nothing by itself
            chosen = chosen.sel(covariate=self.model.book.design.names)
        return estimates(chosen.assign(self._shares()), prob)

    def _findings(self) -> list[str]:
        posterior, book = self.idata["posterior"].to_dataset(), self.model.book
        tested = book.rank is None and self.settings.sampler != "nuts"
        return findings(self._posterior, posterior, self.ranks() if tested else None)

    def _format_1_faults(self) -> list[str]:
        if self.model.book.rank is None and self.idata["posterior"]["rank"].mean() > 0.95:
            return [
                "Its model takes unequal noise, outliers, a bent scale or growth for an "
                "interaction, and the default now allows for them."
            ]
        return []

    def _figures(self) -> dict[str, Plot]:
        figures = {"Where the variance in scores comes from": self.plot_shares()}
        if self.model.book.slots:
            figures["The estimated interaction, sorted by each factor"] = self.plot_heatmaps()
        return figures

    def _people(self) -> dict[str, pd.DataFrame]:
        return {"Teachers": self.teachers(), "Students": self.students()}
