"""The results of interaction factor analysis."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import DataError, one_of
from bayes_edu.fit import Fit, estimates
from bayes_edu.inference.diagnostics import MIN_ESS, mixing_table
from bayes_edu.inference.draws import pooled, spaced
from bayes_edu.models.interaction import plots
from bayes_edu.models.interaction.analyses.assignment import Assignment, assign
from bayes_edu.models.interaction.analyses.association import associate
from bayes_edu.models.interaction.analyses.matching import matching
from bayes_edu.models.interaction.analyses.robustness import robustness
from bayes_edu.models.interaction.analyses.singular_values import singular_values
from bayes_edu.models.interaction.identify import factor_draws, varimax
from bayes_edu.models.interaction.predict import Posterior, completed, predict
from bayes_edu.output.figures import Plot, forest
from bayes_edu.output.tables import PROB, intervals

if TYPE_CHECKING:
    from bayes_edu.models.interaction.model import InteractionFactorAnalysis  # noqa: F401

_SOURCES = ("student", "teacher", "interaction", "noise")


class InteractionFit(Fit["InteractionFactorAnalysis"]):
    """A posterior of interaction factor analysis."""

    @property
    def _posterior(self) -> Posterior:
        scores = self.model.observed["score"]
        return Posterior(self.model.book, scores, self.raw, self.joint, self.settings.seed)

    def _shares(self) -> xr.Dataset:
        posterior, model = self.idata["posterior"].to_dataset(), self.model
        variances = {source: posterior[f"{source}_sd"] ** 2 for source in _SOURCES}
        if model.book.design.names:
            slopes = posterior["coefficients"].to_numpy() * model.book.design.scale
            spread = model.book.covariates.T @ model.book.covariates / len(model.book.covariates)
            explained = np.vecdot(slopes @ spread, slopes)
            variances["covariates"] = posterior["noise_sd"].copy(data=explained)
        parts = xr.Dataset(variances).to_dataarray("source")
        return (parts / parts.sum("source")).to_dataset(name="variance_share")

    def variance_shares(self, prob: float = PROB) -> pd.DataFrame:
        """Return the share of the scores' variance from each source, with intervals."""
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
            ``"teacher"``, in the score's units, or ``"student"``, in SDs.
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
        the population's, to 1, where the value is known.
        """
        return self._describe("student", prob)

    def teachers(self, prob: float = PROB) -> pd.DataFrame:
        """Return each teacher's main effect and information, as ``students`` does."""
        return self._describe("teacher", prob)

    def _describe(self, role: str, prob: float) -> pd.DataFrame:
        people = self.model.book.students if role == "student" else self.model.book.teachers
        effects = pooled(self.joint[f"{role}_effect"])
        table = intervals(effects, prob, pd.Index(people.labels, name=role))
        table.insert(0, "scores", people.counts)
        population = np.mean(table["mean"] ** 2 + table["sd"] ** 2)
        table["effect_information"] = np.clip(1 - table["sd"] ** 2 / population, 0, 1)
        if self.model.book.slots:
            table["factor_information"] = self._factor_information(role)
        return table

    def _factor_information(self, role: str) -> np.ndarray:
        """Return 1 - posterior / population variance of the factors, weighted by importance."""
        some = spaced(self.joint[["student_factors", "teacher_factors"]], 400)
        draws = pooled(some[f"{role}_factors"])
        other = some["teacher_factors" if role == "student" else "student_factors"].to_numpy()
        importance = np.mean(other**2, axis=(0, 1, 2), dtype=float)
        population = np.mean(draws**2 @ importance)
        uncertain = draws.var(axis=0) @ importance
        return np.clip(1 - uncertain / population, 0, 1) if population else 0 * uncertain

    def predict(self, new: pd.DataFrame, prob: float = PROB, noise: bool = True) -> pd.DataFrame:
        """Predict the score of each pair in ``new``.

        Parameters
        ----------
        new
            The student and teacher columns, and any covariates. People who are not in the fitted
            data are drawn from the population, and flagged.
        prob
            The probability between ``lower`` and ``upper``.
        noise
            True gives the interval of one new score; False, that of the pair's expected score.
        """
        return predict(self._posterior, new, prob, noise)

    def completed(self) -> pd.DataFrame:
        """Return every pair's posterior mean score at average covariates, students by teachers."""
        labels = self.model.book.students.labels, self.model.book.teachers.labels
        return pd.DataFrame(completed(self._posterior), *labels)

    def assign(
        self,
        capacity: int | Mapping[Any, int] | pd.Series | None = None,
        *,
        top: int | None = None,
        eligible: pd.DataFrame | None = None,
        students: Any = None,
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
            The pairs that are allowed, in the student and teacher columns. All by default.
        students
            The IDs to place. All by default.
        prob
            The probability in each interval.
        """
        return assign(self._posterior, capacity, top, eligible, students, prob)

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
            Data sets simulated on the same pairs, from the fitted additive part.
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
        """Compare the pairs that the school made with all pairs: does it already match well?"""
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
        names = ["grand_mean", "coefficients", *(f"{source}_sd" for source in _SOURCES)]
        posterior = self.idata["posterior"].to_dataset()
        chosen = posterior[[name for name in names if name in posterior]]
        return estimates(chosen.assign(self._shares()), prob)

    def _findings(self) -> list[str]:
        if self.model.book.rank is None and self.settings.sampler != "nuts":
            ranks, chance = self.ranks(), self.interaction_probability()
            reading = "do not show" if chance <= 0.95 else "show"
            odds = "above 0.999" if chance > 0.999 else f"{chance:.3f}"
            findings = [
                f"The data {reading} an interaction: its probability is {odds}.",
                self._rank_finding(),
            ]
            if ranks.iloc[-1] > 0.2 and self.model.book.slots == self.model.options["max_rank"]:
                findings.append("The data may support more factors than max_rank allows.")
        else:
            findings = ["The rank was held fixed, so this fit does not test for an interaction."]
        if self.model.book.slots:
            known = np.median(self._factor_information("student"))
            advice = " That is too little for decisions about individuals." if known < 0.5 else ""
            findings.append(f"The data reveal {known:.0%} of a typical student's factors.{advice}")
        return [*findings, "Unless students were assigned at random, these effects are not causal."]

    def _rank_finding(self) -> str:
        draws = self.idata["posterior"].to_dataset()[["rank"]]
        low, high = np.quantile(draws["rank"], [0.05, 0.95], method="inverted_cdf")
        text = f"The number of factors is {f'{low} to {high}' if low < high else low}"
        mixing = mixing_table(draws)["ess"]
        rough = ", though its probabilities are rough" if (mixing < MIN_ESS).any() else ""
        return (
            f"{text}, with at least 90% probability; {self.ranks().idxmax()} is likeliest{rough}."
        )

    def _figures(self) -> dict[str, Plot]:
        figures = {"Where the variance in scores comes from": self.plot_shares()}
        if self.model.book.slots:
            figures["The estimated interaction, sorted by each factor"] = self.plot_heatmaps()
        return figures

    def _people(self) -> dict[str, pd.DataFrame]:
        return {"Teachers": self.teachers(), "Students": self.students()}
