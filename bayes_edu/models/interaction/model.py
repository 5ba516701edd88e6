"""Interaction factor analysis: Bayesian matrix factorization of student and teacher scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pymc as pm
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.data.design import Design
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, column_list, distinct_roles
from bayes_edu.errors import whole_number
from bayes_edu.inference.sampler import Run, Sampler, Values
from bayes_edu.model import Model, Statistics
from bayes_edu.models.interaction import checks
from bayes_edu.models.interaction.analyses.classical import SoftImpute, soft_impute
from bayes_edu.models.interaction.analyses.network import network_check
from bayes_edu.models.interaction.analyses.validation import ScoreValidation
from bayes_edu.models.interaction.data.gradebook import Gradebook, clean, inspect_design
from bayes_edu.models.interaction.data.people import People
from bayes_edu.models.interaction.fit import InteractionFit
from bayes_edu.models.interaction.graph import build_graph, default_priors
from bayes_edu.models.interaction.identify import aligned_people, population_quantities
from bayes_edu.models.interaction.sampler.binding import tuned_sampler
from bayes_edu.priors import Priors

MAX_RANK = 30
MAX_COVARIATES = 500


class InteractionFactorAnalysis(Model[InteractionFit]):
    """Do some students do better with some teachers, beyond how well each does in general?

    ``score = intercept + covariates + student + teacher + student_factors . teacher_factors +
    noise``

    Parameters
    ----------
    scores
        One row for each score. A pair may appear more than once.
    student, teacher, score
        The columns that hold the two IDs and the score. Rows without a score are left out.
    covariates
        Columns to adjust for, such as the grade.
    rank
        The number of factors. None lets the data choose, with 0 allowed.
    max_rank
        The most factors that the data may choose.
    categorical
        Those covariates and outside variables whose numbers stand for categories.
    student_variables, teacher_variables
        Columns, constant for each person, on which that side's factors are regressed.
        ``fit.associate`` fills these in from separate tables.
    priors
        Changes to ``model.priors``, in the units of the score: ``{"noise_sd": 50}``.
    """

    title = "Interaction factor analysis"
    references = (
        "Latent Factors in Student-Teacher Interaction Factor Analysis (the method, there "
        "estimated by soft-impute).",
        "Mazumder, Hastie and Tibshirani (2010), for soft-impute.",
    )
    private_dims = ("student", "teacher", "observation")
    monitors = ("fitted",)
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
        max_rank: int = 10,
        categorical: Sequence[str] = (),
        student_variables: Sequence[str] = (),
        teacher_variables: Sequence[str] = (),
        priors: Mapping[str, Any] | None = None,
        **unknown: Any,
    ) -> None:
        self._reject_unknown(unknown)
        lists = {
            "covariates": column_list("covariates", covariates),
            "categorical": column_list("categorical", categorical),
            "student_variables": column_list("student_variables", student_variables),
            "teacher_variables": column_list("teacher_variables", teacher_variables),
        }
        predictors = [
            *lists["covariates"],
            *lists["student_variables"],
            *lists["teacher_variables"],
        ]
        predictors = list(dict.fromkeys(predictors))
        distinct_roles(student=[student], teacher=[teacher], score=[score], predictor=predictors)
        self.data_summary = summary = DataSummary()
        table = Table(scores, "scores", summary)
        frame = clean(table, student, teacher, score, predictors, lists["categorical"])
        self.tables = {"scores": frame}
        students, teachers = (
            People.of(role, frame[column], frame[lists[f"{role}_variables"]], summary)
            for role, column in (("student", student), ("teacher", teacher))
        )
        design = Design.learn(frame[lists["covariates"]], summary)
        whole_number("The number of covariates", len(design.names), 0, MAX_COVARIATES)
        most = min(len(students) - 1, len(teachers) - 1, MAX_RANK)
        rank = None if rank is None else whole_number("rank", rank, 0, most)
        max_rank = whole_number("max_rank", max_rank, 1, MAX_RANK)
        slots = min(max_rank, most) if rank is None else rank
        label = frame.attrs["labels"].get(score, str(score))
        self.book = book = Gradebook(
            students, teachers, design, design.matrix(frame), rank, slots, label
        )
        self.options = {"student": student, "teacher": teacher, "score": score, **lists}
        self.options |= {"rank": rank, "max_rank": max_rank}
        self.observed = {"score": frame[score].to_numpy()}
        self.observed_dims = {"score": ("observation",)}
        self.coords, values = book.coords, self.observed["score"]
        self.priors = Priors(default_priors(book, values.mean(), values.std()), priors)
        inspect_design(book, values, summary)

    def to_pymc(self) -> pm.Model:
        """Return a fresh, ordinary, generative PyMC model with named dims."""
        return build_graph(self.book, self.priors, self.observed["score"])

    def _sampler(self) -> Sampler:
        return tuned_sampler(self.book, self.priors, self.observed["score"])

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        reported = population_quantities(self.book, draws).assign(fitted=draws["fitted"])
        if self.book.rank is None:
            reported["any_interaction"] = (draws["rank"] > 0).astype(int)
        return reported

    def _identify(self, run: Run) -> tuple[xr.Dataset, xr.Dataset]:
        population = population_quantities(self.book, run.draws)
        if self.book.rank is None:
            population["rank"] = run.draws["rank"]
        return population, aligned_people(self.book, run.joint)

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
        adjusted = (
            f", the covariates {', '.join(self.book.design.names)}"
            if self.book.design.names
            else ""
        )
        factors = (
            f"The number of factors was a parameter, from 0 to {self.book.slots}."
            if self.book.rank is None
            else f"The number of factors was fixed at {self.book.rank}."
        )
        return (
            f"Each value of {self.book.score_label} was modelled as normal about the sum of an "
            f"intercept{adjusted}, a student effect, a teacher effect and the inner product of "
            f"latent student and teacher factors, all with normal population distributions. "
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
