"""Latent principal stratification: a trial's effect along a trait measured in one arm."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, column_list, distinct_roles
from bayes_edu.errors import one_of
from bayes_edu.inference.sampler import Run, Sampler, Values
from bayes_edu.model import Model, Statistics
from bayes_edu.models.stratification import quantities, statistics
from bayes_edu.models.stratification.design_based import design_based
from bayes_edu.models.stratification.fit import StratificationFit
from bayes_edu.models.stratification.placebo import placebo
from bayes_edu.models.stratification.prepare import clean_responses, clean_students
from bayes_edu.models.stratification.sampler import tuned_sampler
from bayes_edu.models.stratification.trial import ARMS, Trial
from bayes_edu.models.stratification.validation import OutcomeValidation
from bayes_edu.output.tables import PROB
from bayes_edu.priors import Prior, Priors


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
        ``"rasch"``, or ``"2pl"`` to give each item a discrimination.
    effect
        ``"linear"`` or ``"quadratic"`` in the trait.
    categorical
        Those covariates whose numbers stand for categories.
    treated_label, mastered_label
        The label that counts as 1, where the two labels have no natural order.
    priors
        Changes to ``model.priors``, in the outcome's units and logits: ``{"effect_slope": 5}``.
    """

    title = "Latent principal stratification"
    references = (
        "Sales and Pane (2018), Theory vs Practice of Mastery Learning in the Cognitive Tutor: "
        "Principal Stratification on a Latent Variable, SREE.",
        "Frangakis and Rubin (2002), Principal stratification in causal inference, Biometrics 58.",
    )
    private_dims = ("student", "level", "block", "tested_student", "log_row")
    monitors = ("sample_trait_mean",)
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
        measurement: str = "rasch",
        effect: str = "linear",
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
            "measurement": one_of("measurement", str(measurement).casefold(), ("rasch", "2pl")),
            "effect": one_of("effect", effect, ("linear", "quadratic")),
            "categorical": column_list("categorical", categorical),
        }
        own = {role: options[role] for role in ("student", "treatment", "outcome", "covariates")}
        distinct_roles(**own, groups=options["groups"])
        distinct_roles(**own, block=options["block"])
        distinct_roles(**{role: options[role] for role in ("student", "item", "response")})

        frame = clean_students(roster, options, treated_label)
        wide = item is None or not {item, response} & {*responses.columns, *responses.index.names}
        long, who = clean_responses(logs, frame, options, wide, mastered_label)
        self.tables = {"students": frame, "responses": long}
        self.trial = trial = Trial(frame, who, long[options["item"]], options, summary)
        self.observed = {
            "outcome": frame[outcome].to_numpy()[trial.tested],
            "response": long[options["response"]].to_numpy(),
        }
        self.observed_dims = {"outcome": ("tested_student",), "response": ("log_row",)}
        ids = np.asarray(frame[student])
        self.coords = {
            "student": ids,
            "tested_student": ids[trial.tested],
            "log_row": np.arange(len(long)),
            "item": trial.items,
            "arm": list(ARMS),
            "covariate": trial.design.names,
            "grouping": [str(group.column) for group in trial.groups],
            "level": [f"{g.column}={label}" for g in trial.groups for label in g.labels],
            "block": trial.block.labels if trial.block else [],
        }
        self.priors = Priors(self._default_priors(), priors)
        for name in trial.repeating(self.observed["outcome"]):
            summary.caution(f"Covariate {name}", 1, "it repeats the outcome, leaving no effect")

    def _default_priors(self) -> dict[str, Prior]:
        mean, sd = self.observed["outcome"].mean(), self.observed["outcome"].std()

        def normal(meaning: str, sigma: float) -> Prior:
            return Prior("Normal", meaning, sigma=sigma)

        priors = {
            "effect_intercept": normal("the effect at a trait of 0", sd),
            "effect_slope": normal("the change in the effect for one logit of the trait", sd / 2),
            "effect_curvature": normal("the effect's coefficient of the squared trait", sd / 4),
            "control_slope": normal("the change in the control outcome for one logit", sd),
            "intercept": Prior("Normal", "the mean control outcome", mu=mean, sigma=2.5 * sd),
            "standardized_outcome_coefficients": normal("outcome for one SD of a covariate", sd),
            "block_effect": normal("a block's own mean outcome, less the intercept", sd),
            "outcome_group_sd": Prior("HalfNormal", "the SD of groups' outcomes", sigma=sd / 2),
            "outcome_sd": Prior("HalfNormal", "each arm's residual SD", sigma=sd),
            "standardized_trait_coefficients": normal("logits for one SD of a covariate", 1),
            "trait_group_sd": Prior("HalfNormal", "the SD of groups' traits", sigma=0.75),
            "trait_sd": Prior("LogNormal", "the trait's residual SD", mu=0, sigma=0.75),
            "difficulty_mean": normal("the mean difficulty of items", 2.5),
            "difficulty_sd": Prior("LogNormal", "the SD of difficulties", mu=0, sigma=0.75),
            "log_discrimination_raw": normal("an item's log discrimination, before centring", 0.5),
        }
        options = self.options
        unused = {
            "effect_curvature": options["effect"] == "linear",
            "log_discrimination_raw": options["measurement"] == "rasch",
            "block_effect": options["block"] is None,
        }
        for side in ("trait", "outcome"):
            unused[f"standardized_{side}_coefficients"] = not options["covariates"]
            unused[f"{side}_group_sd"] = not options["groups"]
        return {name: prior for name, prior in priors.items() if not unused.get(name)}

    @property
    def outcome_label(self) -> str:
        """The outcome's description if it has one, else its column's name."""
        outcome = self.options["outcome"]
        return self.tables["students"].attrs["labels"].get(outcome, str(outcome))

    @property
    def pooled_sd(self) -> float:
        """The SD of the outcome within arms, which is the unit of standardized effects."""
        outcome, arm = self.observed["outcome"], self.trial.arm[self.trial.tested]
        deviations = outcome - (np.bincount(arm, outcome) / np.bincount(arm))[arm]
        return float(np.sqrt(deviations @ deviations / (outcome.size - 2)))

    def to_pymc(self) -> pm.Model:
        """Return a fresh, ordinary, generative PyMC model with named dims."""
        trial, tested = self.trial, pt.constant(np.flatnonzero(self.trial.tested))

        def variable(name: str, dims: str | None = None) -> Any:
            return self.priors[name].variable(name, dims=dims)

        def predictor(side: str) -> Any:
            total = pt.zeros(trial.arm.size)
            if trial.design.names:
                coefficients = variable(f"standardized_{side}_coefficients", "covariate")
                total += pt.dot(trial.covariates, coefficients)
            if trial.groups:
                raw = pm.Normal(f"{side}_group_raw", dims="level")
                total += pt.dot(
                    raw[pt.constant(trial.level)], variable(f"{side}_group_sd", "grouping")
                )
            return total

        with pm.Model(coords={dim: x for dim, x in self.coords.items() if len(x)}) as graph:
            trait = pm.Normal("trait", predictor("trait"), variable("trait_sd"), dims="student")
            population = variable("difficulty_mean"), variable("difficulty_sd")
            difficulty = pm.Normal("item_difficulty", *population, dims="item")
            logit = trait[pt.constant(trial.student)] - difficulty[pt.constant(trial.item)]
            if self.options["measurement"] == "2pl":
                raw = variable("log_discrimination_raw", "item")
                logit *= pt.exp(raw - raw.mean())[pt.constant(trial.item)]
            responses = self.observed["response"]
            pm.Bernoulli("response", logit_p=logit, observed=responses, dims="log_row")

            effect = variable("effect_intercept") + variable("effect_slope") * trait
            if self.options["effect"] == "quadratic":
                effect += variable("effect_curvature") * trait**2
            mean = variable("intercept") + predictor("outcome") + variable("control_slope") * trait
            if trial.block:
                mean += variable("block_effect", "block")[pt.constant(trial.block.index)]
            pm.Normal(
                "outcome",
                (mean + trial.arm * effect)[tested],
                variable("outcome_sd", "arm")[pt.constant(trial.arm[trial.tested])],
                observed=self.observed["outcome"],
                dims="tested_student",
            )
        return graph

    def _sampler(self) -> Sampler:
        return tuned_sampler(self)

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        return quantities.reported(self, draws)

    def _identify(self, run: Run) -> tuple[xr.Dataset, xr.Dataset]:
        return quantities.population(self, run.draws), quantities.people(self, run.joint)

    def _statistics(self, outcomes: Values) -> Statistics:
        of_outcomes = statistics.of_outcomes(self.trial, outcomes["outcome"])
        return of_outcomes | statistics.of_responses(self.trial, outcomes["response"])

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
        trial = self.trial
        measurement = (
            "a Rasch model"
            if self.options["measurement"] == "rasch"
            else "a two-parameter logistic model, whose discriminations had geometric mean 1"
        )
        terms = [*trial.design.names, *(f"random {g.column} effects" for g in trial.groups)]
        shared = f" Both equations included {', '.join(terms)}." if terms else ""
        blocks = f" Each {trial.block.column} had its own mean outcome." if trial.block else ""
        return (
            f"Treated students' responses measured a latent trait through {measurement}. The "
            f"trait was normal, with the same distribution in both arms. {self.outcome_label} was "
            "normal with an SD for each arm, linear in the trait under control, and with a "
            f"treatment effect that was {self.options['effect']} in the trait.{shared}{blocks} "
            "Covariates were assumed to have the same direct effects in both arms, and missing "
            "outcomes to be missing at random. The average effect is the mean over all "
            "randomized students, and standardized effects use the pooled SD of the outcome."
        )

    def design_based(self, prob: float = PROB) -> pd.Series:
        """Estimate the average effect from randomization alone: the difference in means.

        It is taken within blocks, and its standard error allows for the unit of randomization.

        Parameters
        ----------
        prob
            The confidence level of the t interval.

        Returns
        -------
        Series
            The estimate as ``mean``, its standard error as ``sd``, ``lower`` and ``upper``.
        """
        return design_based(self.trial, self.observed["outcome"], prob)

    def attrition(self) -> pd.DataFrame:
        """Return, for each arm, the number of students, and the number and share untested."""
        arm = self.trial.arm
        counts = {
            "students": np.bincount(arm),
            "missing": np.bincount(arm[~self.trial.tested], minlength=2),
        }
        table = pd.DataFrame(counts, pd.Index(ARMS, name="arm"))
        return table.assign(share=table["missing"] / table["students"])

    def placebo(self, size: float = 0.2, prob: float = PROB, **options: Any) -> CheckResult:
        """Refit with a copy of the treated arm as control, adding four known effects in turn.

        The effects are none, a random one, one linear in the trait and a quadratic one.

        Parameters
        ----------
        size
            In SDs of the outcome: the mean of each added effect, and its change over one SD of
            the trait.
        prob
            The probability in each interval.
        **options
            ``random_seed``, ``cores`` and ``progressbar``, and any argument of ``fit``.
        """
        return placebo(self, size, prob, options)
