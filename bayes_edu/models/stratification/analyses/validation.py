"""Cross-validation of the outcomes, against each arm's mean."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_edu.checks.cross_validation import assign_folds
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate
from bayes_edu.models.stratification.plots import held_out_plot
from bayes_edu.output.tables import PROB, number

if TYPE_CHECKING:
    from bayes_edu.models.stratification.model import LatentPrincipalStratification


@dataclass(frozen=True)
class OutcomeValidation:
    """Hold out students' outcomes. Their covariates and logs stay in the fit."""

    model: "LatentPrincipalStratification"

    def split(self, folds: int, rng: np.random.Generator) -> np.ndarray:
        """Spread each arm and each unit of randomization over the folds."""
        trial = self.model.trial
        strata = (trial.unit.index if trial.unit else trial.arm)[trial.tested]
        return assign_folds(strata.size, folds, rng, strata=strata)

    def score(self, held_out: np.ndarray, replicate: Replicate) -> pd.DataFrame:
        """Predict the held-out outcomes by the model, and by the mean of their arm."""
        model, column = self.model, self.model.options["outcome"]
        rows = np.flatnonzero(model.trial.tested)[held_out]
        students = model.tables["students"].copy()
        students.loc[rows, column] = np.nan
        fit = replicate.fit(model._rebuilt({"students": students}))
        arm = model.trial.arm
        return pd.DataFrame(fit.predict(target="outcome").iloc[rows]).assign(
            observed=model.observed["outcome"][held_out],
            arm=np.take(model.trial.names, arm[rows]),
            arm_mean=students[column].groupby(arm).mean().to_numpy()[arm[rows]],
        )

    def judge(self, predictions: pd.DataFrame) -> CheckResult:
        """Give the errors and the coverage in each arm."""
        observed = predictions["observed"]
        rows = pd.DataFrame(
            {
                "rmse": (observed - predictions["mean"]) ** 2,
                "rmse_of_arm_mean": (observed - predictions["arm_mean"]) ** 2,
                "coverage": observed.between(predictions["lower"], predictions["upper"]),
            }
        )
        table = rows.groupby(predictions["arm"].to_numpy()).mean()
        table.loc["all"] = rows.mean()
        table[["rmse", "rmse_of_arm_mean"]] **= 0.5
        rmse, baseline, coverage = table.loc["all"]
        verdict = (
            f"Held-out RMSE is {number(rmse)}, against {number(baseline)} for each arm's mean. "
            f"{PROB:.0%} intervals covered {coverage:.1%} of the outcomes. Good prediction does "
            "not show that the slope of the effect is identified."
        )
        plot = partial(held_out_plot, predictions, self.model.outcome_label)
        return CheckResult("Cross-validation", verdict, table, plot)
