"""Interaction factor analysis: Bayesian matrix factorization of student and teacher scores."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import whole_number
from bayes_edu.inference.sampler import Run, Sampler, Values
from bayes_edu.model import Model, Statistics
from bayes_edu.models.interaction import checks
from bayes_edu.models.interaction.analyses.classical import SoftImpute, soft_impute
from bayes_edu.models.interaction.analyses.network import network_check
from bayes_edu.models.interaction.analyses.validation import ScoreValidation
from bayes_edu.models.interaction.data.reading import read
from bayes_edu.models.interaction.fit import InteractionFit
from bayes_edu.models.interaction.graph import build_graph, default_priors
from bayes_edu.models.interaction.identify import (
    aligned_people,
    in_reported_units,
    population_quantities,
)
from bayes_edu.models.interaction.sampler.binding import tuned_sampler
from bayes_edu.priors import Priors


class InteractionFactorAnalysis(Model[InteractionFit]):
    """Do some students do better with some teachers, beyond how well each does in general?

    A score is a rising function of ``intercept + covariates + groups + growth + student + teacher +
    student_factors . teacher_factors + noise``.

    Parameters
    ----------
    scores
        One row for each score. A pair may appear more than once.
    student, teacher, score
        The columns that hold the two IDs and the score. Rows without a score are left out.
    covariates
        Columns to adjust for.
    rank
        The number of factors. None lets the data choose, with 0 allowed.
    family
        ``"auto"`` reads the kind of score from its values, and allows for a bent scale, floors and
        ceilings, outliers and unequal noise. ``"ordinal"`` and ``"continuous"`` name the kind.
        ``"normal"`` is the paper's model, which allows for none of these.
    time
        The column of grades, years or dates. The mean may follow any curve along it, and each
        student has a rate of their own. Without one, tiers of teachers that no student repeats
        count as time, unless this is False or the family is ``"normal"``.
    groups
        Columns of schools, classes or years, outermost first, whose levels have effects.
    nested
        Whether labels of groups and teachers restart within the groups before them: True, False,
        or a dict such as ``{"teacher": "school"}``. By default, labels that may do so are refused.
    growth
        The covariates to treat as ``time`` is. By default, those that are fixed for each teacher
        and differ within students; none if the family is ``"normal"``.
    max_rank
        The most factors that the data may choose.
    categorical
        Those covariates and outside variables whose numbers stand for categories.
    student_variables, teacher_variables
        Columns, constant for each person, on which that side's factors are regressed.
        ``fit.associate`` fills these in from separate tables.
    priors
        Changes to ``model.priors``, on the family's latent scale: ``{"noise_sd": 50}``.
    """

    title = "Interaction factor analysis"
    references = (
        "Latent Factors in Student-Teacher Interaction Factor Analysis (the method, there "
        "estimated by soft-impute).",
        "Mazumder, Hastie and Tibshirani (2010), for soft-impute.",
    )
    private_dims = ("student", "teacher", "group_level", "observation")
    monitors = ("fitted",)
    plain_names: ClassVar = {
        "grand_mean": "the mean score",
        "coefficients": "the change in score for one unit of a covariate",
        "student_sd": "how much students differ",
        "teacher_sd": "how much teachers differ",
        "group_sd": "how much groups differ",
        "growth_sd": "how far students' own paths stray from the mean path",
        "rate_sd": "how much students' rates of growth differ",
        "interaction_sd": "how much the match of student and teacher matters",
        "noise_sd": "how much one score varies by chance",
        "noise_spread": "how unequal that chance variation is",
        "noise_df": "how rare outliers are; above 30, as rare as in a normal distribution",
        "variance_share": "the share of all variation that comes from one source",
    }
    fit_class = InteractionFit

    def __init__(
        self,
        scores: pd.DataFrame,
        student: str = "student",
        teacher: str = "teacher",
        score: str = "score",
        covariates: Sequence[str] = (),
        rank: int | None = None,
        *,
        family: str | Mapping[str, Any] = "auto",
        time: Any = None,
        groups: Sequence[str] = (),
        nested: Any = None,
        growth: Sequence[str] | None = None,
        max_rank: int = 10,
        categorical: Sequence[str] = (),
        student_variables: Sequence[str] = (),
        teacher_variables: Sequence[str] = (),
        priors: Mapping[str, Any] | None = None,
        **unknown: Any,
    ) -> None:
        self._reject_unknown(unknown)
        self.data_summary = DataSummary()
        given: dict[str, Any] = {"student": student, "teacher": teacher, "score": score}
        given |= {"covariates": covariates, "categorical": categorical, "growth": growth}
        given |= {"family": family, "time": time, "groups": groups, "nested": nested}
        given |= {"student_variables": student_variables, "teacher_variables": teacher_variables}
        given |= {"rank": rank, "max_rank": max_rank}
        reading = read(scores, given, self.data_summary)
        self.tables, self.options = {"scores": reading.frame}, reading.options
        self.book, self.coords = reading.book, reading.book.coords
        self.observed = {"score": reading.frame[score].to_numpy()}
        self.observed_dims = {"score": ("observation",)}
        self.priors = Priors(default_priors(self.book), priors)

    @classmethod
    def _format_1_arguments(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments | {"family": "normal"}

    def _discrete(self, name: str) -> np.ndarray:
        return self.book.family.discrete(self.observed[name])

    def to_pymc(self) -> pm.Model:
        """Return a fresh, ordinary, generative PyMC model with named dims."""
        return build_graph(self.book, self.priors, self.observed["score"])

    def _sampler(self) -> Sampler:
        return tuned_sampler(self.book, self.priors, self.observed["score"])

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        draws = in_reported_units(self.book, draws)
        reported = population_quantities(self.book, draws).assign(fitted=draws["fitted"])
        if self.book.rank is None:
            reported["any_interaction"] = (draws["rank"] > 0).astype(int)
        return reported

    def _identify(self, run: Run) -> tuple[xr.Dataset, xr.Dataset]:
        draws, joint = (in_reported_units(self.book, x) for x in (run.draws, run.joint))
        population = population_quantities(self.book, draws)
        if self.book.rank is None:
            population["rank"] = run.draws["rank"]
        return population, aligned_people(self.book, joint)

    def _statistics(self, outcomes: Values) -> Statistics:
        return checks.of_scores(self.book, outcomes["score"])

    def _discrepancies(self, outcomes: Values, draw: Values) -> Statistics:
        return checks.of_residuals(self.book, outcomes["score"], draw)

    def _tables_with(self, outcomes: Values) -> dict[str, pd.DataFrame]:
        frame = self.tables["scores"].copy(deep=False)
        frame[self.options["score"]] = outcomes["score"]
        return {"scores": frame}

    def _validation(self) -> ScoreValidation:
        return ScoreValidation(self)

    def _methods(self) -> str:
        book = self.book
        terms = ["an intercept", *(f"a coefficient for {name}" for name in book.design.names)]
        terms += [f"an effect of each {x.column}" for x in book.groups]
        if book.growth.columns:
            own = ", with trends of each student's own" if book.growth.trends else ""
            terms.append(f"a curve along {' and '.join(map(str, book.growth.columns))}{own}")
        factors = (
            f"The number of factors was a parameter, from 0 to {book.slots}."
            if book.rank is None
            else f"The number of factors was fixed at {book.rank}."
        )
        return (
            f"The linear predictor of {book.score_label} was the sum of {', '.join(terms)}, a "
            "student effect, a teacher effect and the inner product of latent student and teacher "
            f"factors, all effects having normal population distributions. {book.family.methods()} "
            f"{factors} The product was double-centred before variances were computed, and "
            "factors were aligned across draws by Procrustes rotation."
        )

    def network(self, tracks: int = 6) -> CheckResult:
        """Check that the school is one network, with no separate parts or tracks.

        Parameters
        ----------
        tracks
            The most tracks to look for, by regularized spectral clustering.
        """
        return network_check(self.book, whole_number("tracks", tracks, least=2))

    def soft_impute(
        self, penalty: float | None = None, rank: int | None = None, main_effects: bool = True
    ) -> SoftImpute:
        """Return the classical estimate: matrix completion with a nuclear-norm penalty.

        Parameters
        ----------
        penalty
            The amount taken off each singular value. By default, about the smallest that leaves
            ``rank`` factors.
        rank
            The most factors to keep: by default three without a penalty, and any number with one.
        main_effects
            Whether to remove the mean, covariates, and student and teacher effects first.
        """
        return soft_impute(self.book, self.observed["score"], penalty, rank, main_effects)

    classical = soft_impute
