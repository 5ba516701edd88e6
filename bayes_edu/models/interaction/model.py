"""Interaction factor analysis: Bayesian matrix factorization of student and teacher scores."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.data.design import Design, read_predictors
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, column_list, distinct_roles
from bayes_edu.errors import DataError, whole_number
from bayes_edu.inference.sampler import Run, Sampler, Values
from bayes_edu.model import Model, Statistics
from bayes_edu.models.interaction import statistics
from bayes_edu.models.interaction.fit import InteractionFit
from bayes_edu.models.interaction.identify import aligned_people, population_quantities
from bayes_edu.models.interaction.network import components, network_check
from bayes_edu.models.interaction.people import People
from bayes_edu.models.interaction.sampler import tuned_sampler
from bayes_edu.models.interaction.validation import ScoreValidation
from bayes_edu.priors import Prior, Priors

if TYPE_CHECKING:
    from bayes_edu.models.interaction.soft_impute import SoftImpute

MAX_RANK = 30
MAX_SCORES = 20_000_000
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
        frame = _clean(table, student, teacher, score, predictors, lists["categorical"])
        self.tables = {"scores": frame}
        self.students, self.teachers = (
            People.of(role, frame[column], frame[lists[f"{role}_variables"]], summary)
            for role, column in (("student", student), ("teacher", teacher))
        )
        self.design = Design.learn(frame[lists["covariates"]], summary)
        whole_number("The number of covariates", len(self.design.names), 0, MAX_COVARIATES)
        self.covariates = self.design.matrix(frame)
        most = min(len(self.students) - 1, len(self.teachers) - 1, MAX_RANK)
        self.rank = None if rank is None else whole_number("rank", rank, 0, most)
        max_rank = whole_number("max_rank", max_rank, 1, MAX_RANK)
        self.slots = min(max_rank, most) if self.rank is None else self.rank
        self.options = {"student": student, "teacher": teacher, "score": score, **lists}
        self.options |= {"rank": self.rank, "max_rank": max_rank}
        self.observed = {"score": frame[score].to_numpy()}
        self.observed_dims = {"score": ("observation",)}
        self.coords = {
            "observation": np.arange(len(frame)),
            "covariate": self.design.names,
            "slot": np.arange(1, self.slots + 1),
            "term": np.arange(self.slots + 1),
        }
        for people in (self.students, self.teachers):
            self.coords[people.role] = people.labels
            self.coords[f"{people.role}_regressor"] = ["(constant)", *people.design.names]
        self.priors = Priors(self._default_priors(), priors)
        self._inspect_design()

    def _default_priors(self) -> dict[str, Prior]:
        mean, sd = self.observed["score"].mean(), self.observed["score"].std()
        priors = {
            "intercept": Prior("Normal", "the mean score", mu=mean, sigma=2.5 * sd),
            "standardized_coefficients": Prior(
                "Normal", "the change in score for one SD of a covariate", mu=0, sigma=sd
            ),
            "noise_sd": Prior("HalfNormal", "the SD of a score about its pair's mean", sigma=sd),
            "student_scale": Prior("HalfNormal", "the SD of students' own effects", sigma=sd),
            "teacher_scale": Prior("HalfNormal", "the SD of teachers' own effects", sigma=sd),
            "factor_scale": Prior(
                "LogNormal", "the SD that one factor adds", mu=np.log(sd / 5), sigma=0.7
            ),
            "factor_mean": Prior("Normal", "a factor's mean, in its own SDs", sigma=0.4),
            "factor_slope": Prior("Normal", "a factor's slope on an outside variable", sigma=1),
        }
        if self.rank is None:
            meaning = "the odds of a rank above 0, and the power by which higher ranks get rarer"
            priors["rank"] = Prior("PowerLaw", meaning, odds=1, power=2)
        return priors

    def _inspect_design(self) -> None:
        """Refuse designs that cannot answer the question, and point out weak ones."""
        summary = self.data_summary
        for people in (self.students, self.teachers):
            if people.counts.max() == 1:
                raise DataError(
                    f"Every {people.role} has only one score, so {people.role} effects and "
                    "interactions cannot be told from noise. Check the ID column, or add years."
                )
            single = (people.counts == 1).sum()
            summary.note(f"{people.role.capitalize()}s with one score", single, "kept")
        scores = self.observed["score"]
        overlap = np.abs(self.covariates.T @ (scores - scores.mean())) / scores.size / scores.std()
        for name in np.compress(overlap > 0.9999, self.design.names):
            summary.caution(
                f"Covariate {name}", 1, "it repeats the score, leaving nothing to model"
            )
        count, _ = components(self.students, self.teachers)
        why = "they share no student or teacher, so only the prior links them; see model.network()"
        summary.caution("Separate networks", count if count > 1 else 0, why)

    @property
    def rank_prior(self) -> np.ndarray:
        """The prior probability of each rank from 0, when the data choose it."""
        prior = self.priors["rank"]
        positive = np.arange(1, self.slots + 1) ** -prior["power"]
        return np.append(1, prior["odds"] * positive / positive.sum()) / (1 + prior["odds"])

    @property
    def score_label(self) -> str:
        """The score's description if it has one, else its column's name."""
        score = self.options["score"]
        return self.tables["scores"].attrs["labels"].get(score, str(score))

    def _weight_sds(self, people: People) -> np.ndarray:
        slopes = [self.priors["factor_slope"]["sigma"]] * people.variables.shape[1]
        return np.array([self.priors["factor_mean"]["sigma"], *slopes])

    def to_pymc(self) -> pm.Model:
        """Return a fresh, ordinary, generative PyMC model with named dims."""
        priors = self.priors
        with pm.Model(coords={dim: x for dim, x in self.coords.items() if len(x)}) as graph:
            mean = priors["intercept"].variable("intercept")
            if self.design.names:
                name = "standardized_coefficients"
                mean += pt.dot(self.covariates, priors[name].variable(name, dims="covariate"))
            factors = []
            for people in (self.students, self.teachers):
                role, centre = people.role, pt.zeros((1, len(people)))
                if self.slots:
                    dims = ("slot", f"{role}_regressor")
                    weights = pm.Normal(f"{role}_weights", 0, self._weight_sds(people), dims=dims)
                    regressors = np.vstack([np.ones(len(people)), people.variables.T])
                    centre = pt.concatenate([centre, weights @ regressors])
                raw = pm.Normal(f"{role}_raw", centre, 1, dims=("term", role))
                scale = priors[f"{role}_scale"].variable(f"{role}_scale")
                person = pt.constant(people.index)  # a NumPy index would be scanned in Python
                mean += (scale * raw[0])[person]
                factors.append(raw[1:].T[person])
            if self.slots:
                scales = priors["factor_scale"].variable("factor_scale", dims="slot")
                if self.rank is None:
                    scales *= np.arange(self.slots) < pm.Categorical("rank", self.rank_prior)
                mean += (factors[0] * factors[1]) @ scales
            noise_sd = priors["noise_sd"].variable("noise_sd")
            pm.Normal("score", mean, noise_sd, observed=self.observed["score"], dims="observation")
        return graph

    def _sampler(self) -> Sampler:
        return tuned_sampler(self)

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        reported = population_quantities(self, draws).assign(fitted=draws["fitted"])
        if self.rank is None:
            reported["any_interaction"] = (draws["rank"] > 0).astype(int)
        return reported

    def _identify(self, run: Run) -> tuple[xr.Dataset, xr.Dataset]:
        population = population_quantities(self, run.draws)
        if self.rank is None:
            population["rank"] = run.draws["rank"]
        return population, aligned_people(self, run.joint)

    def _statistics(self, outcomes: Values) -> Statistics:
        return statistics.of_scores(self, outcomes["score"])

    def _discrepancies(self, outcomes: Values, draw: Values) -> Statistics:
        return statistics.of_residuals(self, outcomes["score"], draw)

    def _tables_with(self, outcomes: Values) -> dict[str, pd.DataFrame]:
        frame = self.tables["scores"].copy(deep=False)
        frame[self.options["score"]] = outcomes["score"]
        return {"scores": frame}

    def _validation(self) -> ScoreValidation:
        return ScoreValidation(self)

    def _methods(self) -> str:
        adjusted = f", the covariates {', '.join(self.design.names)}" if self.design.names else ""
        factors = (
            f"The number of factors was a parameter, from 0 to {self.slots}."
            if self.rank is None
            else f"The number of factors was fixed at {self.rank}."
        )
        return (
            f"Each value of {self.score_label} was modelled as normal about the sum of an "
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
        return network_check(self, whole_number("tracks", tracks, least=2))

    def soft_impute(
        self, penalty: float | None = None, rank: int | None = None, main_effects: bool = True
    ) -> "SoftImpute":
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
        from bayes_edu.models.interaction.soft_impute import soft_impute

        return soft_impute(self, penalty, rank, main_effects)


def _clean(
    table: Table, student: Any, teacher: Any, score: Any, predictors: list, categorical: list
) -> pd.DataFrame:
    """Return the columns in use, sorted so that the order of the user's rows cannot matter."""
    summary = table.summary
    whole_number("The number of scores", len(table), 1, MAX_SCORES)
    table = table.without_blank_rows([student, teacher, score])
    frame = pd.concat(
        [table.labels(student), table.labels(teacher), table.numbers(score, missing=True)], axis=1
    )
    frame = frame.join(read_predictors(table, predictors, categorical))
    summary.note("Rows dropped", frame[score].isna().sum(), "they have no score")
    frame = frame.dropna(subset=[score]).sort_values(
        [student, teacher, score, *sorted(predictors, key=str)], ignore_index=True
    )
    if not frame[score].std() > 1e-9 * max(frame[score].abs().max(), 1e-30):
        raise DataError(f"Column {score!r} is empty or constant, so there is nothing to explain.")
    summary.count("Scores", len(frame))
    repeated = frame.duplicated([student, teacher]).sum()
    summary.note("Further scores of the same pair", repeated, "each is an observation")
    if repeated:
        summary.note("Exact duplicates", frame.duplicated().sum(), "kept; remove them if in error")
    frame.attrs = {"labels": table.variable_labels([score, *predictors])}
    return frame
