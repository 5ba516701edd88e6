"""Latent principal stratification: a trial's effect along a trait measured in one arm."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, column_list, distinct_roles
from bayes_edu.errors import one_of, whole_number
from bayes_edu.families import choose_family, read_scores
from bayes_edu.inference.sampler import Run, Sampler, Values
from bayes_edu.model import Model, Statistics
from bayes_edu.models.stratification import checks, quantities
from bayes_edu.models.stratification.analyses.design_based import NAMES, design_based
from bayes_edu.models.stratification.analyses.findings import PLAIN_NAMES, methods
from bayes_edu.models.stratification.analyses.placebo import placebo
from bayes_edu.models.stratification.analyses.validation import OutcomeValidation
from bayes_edu.models.stratification.data.logs import clean_logs
from bayes_edu.models.stratification.data.specification import Specification
from bayes_edu.models.stratification.data.students import MAX_STUDENTS, Arms, clean_students
from bayes_edu.models.stratification.data.trial import Trial
from bayes_edu.models.stratification.fit import StratificationFit
from bayes_edu.models.stratification.graph import build_graph
from bayes_edu.models.stratification.sampler.binding import tuned_sampler
from bayes_edu.output.tables import PROB
from bayes_edu.priors import Priors


class LatentPrincipalStratification(Model[StratificationFit]):
    """Does a tutor help most those who would master its material?

    Mastery logs measure a trait in the treated arm. Covariates carry it over to the control arm,
    and the effect of treatment on the outcome varies with it.

    Parameters
    ----------
    students
        One row for each randomized student, in either arm.
    responses
        The treated students' logs: one row for each item worked or, if wide, one row for each
        student and one column for each item, empty where it was not worked.
    student
        The column of IDs in both tables.
    treatment, outcome
        Columns of ``students``. A student without an outcome stays in the model.
    item, response
        Columns of long ``responses``. The table is wide if it has neither, or if ``item`` is None.
    covariates
        Columns measured before treatment. The slope is identified by those that predict the trait.
    groups
        Nested or crossed groups, such as school and teacher, with effects in both equations.
        Include the unit of randomization, if it is not the student.
    block
        The column of randomization blocks, each of which has its own mean outcome.
    measurement
        ``"rasch"``, or ``"2pl"`` to give each item a discrimination. ``"auto"`` takes the second
        if any item gives partial credit.
    effect
        ``"linear"`` or ``"quadratic"`` in the trait.
    family
        ``"auto"`` reads floors, ceilings, ordered levels and heavy tails from the outcome, and
        judges the slope on a latent scale. ``"normal"`` is the paper's model; ``"ordinal"`` and
        ``"continuous"`` overrule the reading.
    control_label
        The control arm's label, or several to pool. Every other label is then a treated arm.
    nested
        Whether labels restart, as classes 1 to 3 in every school do: True for groups listed
        outermost first, False for crossed ones, or a dict such as ``{"class": "school"}``.
    repeats
        ``"auto"`` counts copies of a response once; ``"attempts"`` counts every row.
    drop_items
        Items to leave out. ``"auto"`` leaves out those that run against the rest.
    top_scores
        For items scored 0, 1, 2 and so on, the top score by item, if some score never occurs.
    categorical
        Those covariates whose numbers stand for categories.
    treated_label, mastered_label
        The label that counts as 1, where the two labels have no natural order.
    priors
        Changes to ``model.priors``, in latent units and logits: ``{"effect_slope": 5}``.
    """

    title = "Latent principal stratification"
    references = (
        "Sales and Pane (2018), Theory vs Practice of Mastery Learning in the Cognitive Tutor: "
        "Principal Stratification on a Latent Variable, SREE.",
        "Frangakis and Rubin (2002), Principal stratification in causal inference, Biometrics 58.",
    )
    private_dims = ("student", "level", "block", "tested_student", "log_row")
    monitors = ("sample_trait_mean",)
    plain_names = PLAIN_NAMES
    fit_class = StratificationFit

    def __init__(
        self,
        students: pd.DataFrame,
        responses: pd.DataFrame,
        student: str = "student",
        treatment: str = "treated",
        outcome: str = "posttest",
        item: str | None = "section",
        response: str | None = "mastered",
        covariates: Sequence[str] = (),
        groups: Sequence[str] = (),
        block: str | None = None,
        *,
        measurement: str = "auto",
        effect: str = "linear",
        family: Any = "auto",
        control_label: Any = None,
        nested: Any = None,
        repeats: str = "auto",
        drop_items: Any = "auto",
        top_scores: Any = None,
        categorical: Sequence[str] = (),
        treated_label: Any = None,
        mastered_label: Any = None,
        priors: Mapping[str, Any] | None = None,
        **unknown: Any,
    ) -> None:
        self._reject_unknown(unknown)
        self.data_summary = summary = DataSummary()
        roster, logs = Table(students, "students", summary), Table(responses, "responses", summary)
        names = {"student": student, "treatment": treatment, "outcome": outcome}
        names |= {"item": "section" if item is None else item}
        names |= {"response": "mastered" if response is None else response}
        self.options = options = {role: column_list(role, [x])[0] for role, x in names.items()} | {
            "covariates": column_list("covariates", covariates),
            "groups": column_list("groups", groups),
            "block": None if block is None else column_list("block", [block])[0],
            "effect": one_of("effect", effect, ("linear", "quadratic")),
            "categorical": column_list("categorical", categorical),
            "repeats": one_of("repeats", repeats, ("auto", "attempts")),
            "nested": nested,
            "drop_items": drop_items,
            "top_scores": top_scores,
        }
        measurement = one_of("measurement", str(measurement).casefold(), ("auto", "rasch", "2pl"))
        own = {role: options[role] for role in ("student", "treatment", "outcome", "covariates")}
        distinct_roles(**own, groups=options["groups"])
        distinct_roles(**own, block=options["block"])
        distinct_roles(**{role: options[role] for role in ("student", "item", "response")})

        whole_number("The number of students", len(roster), 1, MAX_STUDENTS)
        roster = roster.without_blank_rows([student, treatment, outcome])
        arms = Arms.learn(roster, treatment, control_label)
        scores, labels = read_scores(roster, outcome)
        frame, nesting = clean_students(
            roster, scores.rename(outcome), options, arms, treated_label
        )
        for role in ("covariates", "categorical"):
            options[role] = [column for column in options[role] or () if column in frame]
        wide = item is None or not {item, response} & {*responses.columns, *responses.index.names}
        ids, arm = frame[student], arms.read(Table(frame, "students"))
        worked = clean_logs(logs, ids, arm, options, wide, mastered_label)
        long = {
            student: ids.array.take(worked.student),
            options["item"]: worked.labels.take(worked.item),
        }
        long = pd.DataFrame(long | {options["response"]: worked.score})
        self.tables = {"students": frame, "responses": long}
        self.trial = trial = Trial(frame, arms, nesting, worked, options, summary)
        self.observed = {
            "outcome": frame[outcome].to_numpy()[trial.tested],
            "response": worked.score,
        }
        self.observed_dims = {"outcome": ("tested_student",), "response": ("log_row",)}
        self.family = choose_family(family, self.observed["outcome"], labels, summary)
        if measurement == "auto":
            measurement = "2pl" if worked.top_scores else "rasch"
        options |= {
            "measurement": measurement,
            "family": self.family.to_json(),
            "control_label": list(arms.control) or None,
            "nested": nesting.option,
            "repeats": "attempts",
            "drop_items": list(worked.dropped),
            "top_scores": worked.top_scores,
        }
        self.specification = Specification(
            trial, self.family, np.asarray(ids), effect == "quadratic", measurement == "2pl"
        )
        self.coords = self.specification.coords
        self.priors = Priors(self.specification.default_priors(), priors)
        for name in trial.repeating(self.observed["outcome"]):
            summary.caution(f"Covariate {name}", 1, "it repeats the outcome, leaving no effect")

    @classmethod
    def _format_1_arguments(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        as_fitted = {"family": "normal", "nested": False, "repeats": "attempts", "drop_items": []}
        return arguments | as_fitted

    @property
    def outcome_label(self) -> str:
        """The outcome's description if it has one, else its column's name."""
        outcome = self.options["outcome"]
        return self.tables["students"].attrs["labels"].get(outcome, str(outcome))

    @property
    def latent_label(self) -> str:
        """What the slope and the effect curve are measured on."""
        return "latent " * (not self.family.plain) + self.outcome_label

    @property
    def pooled_sd(self) -> float:
        """The SD of the outcome within arms, which is the unit of standardized effects."""
        return self.specification.pooled_sd(self.observed["outcome"])

    def to_pymc(self) -> pm.Model:
        """Return a fresh, ordinary, generative PyMC model with named dims."""
        return build_graph(self.specification, self.priors, self.observed)

    def _sampler(self) -> Sampler:
        return tuned_sampler(self.specification, self.priors, self.observed)

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        return quantities.reported(self.specification, self.pooled_sd, draws)

    def _identify(self, run: Run) -> tuple[xr.Dataset, xr.Dataset]:
        population = quantities.population(self.specification, self.pooled_sd, run.draws)
        return population, quantities.people(self.specification, run.joint)

    def _statistics(self, outcomes: Values) -> Statistics:
        outcome = outcomes["outcome"]
        of_scale = {} if self.family.plain else self.family.statistics(outcome)
        of_outcomes = checks.of_outcomes(self.trial, outcome) | of_scale
        return of_outcomes | checks.of_responses(self.trial, outcomes["response"])

    def _discrete(self, name: str) -> Any:
        return name == "response" or self.family.discrete(self.observed[name])

    def _tables_with(self, outcomes: Values) -> dict[str, pd.DataFrame]:
        students, responses = (self.tables[x].copy(deep=False) for x in ("students", "responses"))
        outcome = np.full(len(students), np.nan)
        outcome[self.trial.tested] = outcomes["outcome"]
        students[self.options["outcome"]] = outcome
        responses[self.options["response"]] = outcomes["response"]
        return {"students": students, "responses": responses}

    def _validation(self) -> OutcomeValidation:
        return OutcomeValidation(self)

    def _methods(self) -> str:
        return methods(self.specification, self.outcome_label)

    def _design_based(self, prob: float, adjust: bool) -> pd.DataFrame:
        return design_based(self.trial, self.observed["outcome"], prob, adjust)

    def design_based(self, prob: float = PROB, adjust: bool = False) -> pd.Series | pd.DataFrame:
        """Estimate the average effect from randomization alone: the difference in means.

        It is taken within blocks, and its standard error allows for the unit of randomization.

        Parameters
        ----------
        prob
            The confidence level of the t interval.
        adjust
            Whether to adjust for the covariates, with slopes for each arm (Lin 2013).

        Returns
        -------
        Series, or a DataFrame with a row for each of several treated arms
            The estimate as ``mean``, its standard error as ``sd``, ``lower`` and ``upper``, and
            how many ``units`` of randomization it rests on, out of ``all_units``.
        """
        table = self._design_based(prob, bool(adjust))
        return table if self.trial.several else table.iloc[0].rename(NAMES[bool(adjust)])

    def classical(self, prob: float = PROB) -> pd.DataFrame:
        """Return ``design_based()`` without and, if there are covariates, with adjustment."""
        kinds = (False, True) if self.trial.design.names else (False,)
        table = pd.concat({NAMES[adjust]: self._design_based(prob, adjust) for adjust in kinds})
        return table if self.trial.several else table.droplevel("arm")

    def attrition(self) -> pd.DataFrame:
        """Return, for each arm, the number of students, and the number and share untested."""
        arm, names = self.trial.arm, self.trial.names
        counts = {
            "students": np.bincount(arm),
            "missing": np.bincount(arm[~self.trial.tested], minlength=len(names)),
        }
        table = pd.DataFrame(counts, pd.Index(names, name="arm"))
        return table.assign(share=table["missing"] / table["students"])

    def placebo(
        self, size: float = 0.2, prob: float = PROB, arm: Any = None, **options: Any
    ) -> CheckResult:
        """Refit with a copy of the treated arm as control, adding four known effects in turn.

        The effects are none, a random one, one linear in the trait and a quadratic one.

        Parameters
        ----------
        size
            In SDs of the outcome: the mean of each added effect, and its change over one SD of
            the trait.
        prob
            The probability in each interval.
        arm
            Which of several arms with logs to copy; by default the first.
        **options
            ``random_seed``, ``cores`` and ``progressbar``, and any argument of ``fit``.
        """
        return placebo(self, size, prob, arm, options)
