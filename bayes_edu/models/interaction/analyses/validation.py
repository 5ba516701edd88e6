"""Cross-validation against the mean and the two-way model."""

from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_edu.checks.cross_validation import assign_folds
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate
from bayes_edu.models.interaction import plots
from bayes_edu.output.tables import PROB, number

if TYPE_CHECKING:
    from bayes_edu.models.interaction.model import InteractionFactorAnalysis


@dataclass(frozen=True)
class ScoreValidation:
    """Hold out whole pairs, spreading each student's over the folds."""

    model: "InteractionFactorAnalysis"

    def split(self, folds: int, rng: np.random.Generator) -> np.ndarray:
        """Keep a pair's repeated scores together, so that a pair is never seen before."""
        student, teacher = self.model.book.students.index, self.model.book.teachers.index
        pair = student * len(self.model.book.teachers) + teacher
        return assign_folds(pair.size, folds, rng, groups=pair, strata=student)

    def score(self, held_out: np.ndarray, replicate: Replicate) -> pd.DataFrame:
        """Predict the held-out scores by each of the three models."""
        scores, column = self.model.tables["scores"], self.model.options["score"]
        train, test = scores[~held_out], scores[held_out]
        centre = train[column].mean()
        reach = NormalDist().inv_cdf((1 + PROB) / 2) * train[column].std()
        bounds = {"mean": centre, "lower": centre - reach, "upper": centre + reach}
        predictions = {"mean": pd.DataFrame(bounds, test.index)}
        additive = {k: v for k, v in self.model.priors.changes.items() if k != "rank"}
        for name, options in (("two-way", {"rank": 0, "priors": additive}), ("interaction", {})):
            fit = replicate.fit(self.model._rebuilt({"scores": train}, **options))
            known = fit.model.book.design.without_unseen(test)
            predictions[name] = fit.predict(known)[list(bounds)]
        rows = (p.assign(model=name, observed=test[column]) for name, p in predictions.items())
        return pd.concat(rows)

    def judge(self, predictions: pd.DataFrame) -> CheckResult:
        """Compare the errors, with a standard error from the paired differences."""
        rows = predictions.assign(
            error=(predictions["observed"] - predictions["mean"]) ** 2,
            covered=predictions["observed"].between(predictions["lower"], predictions["upper"]),
        )
        by_model = rows.groupby("model", sort=False)
        rmse, level = by_model["error"].mean() ** 0.5, rows["observed"].mean()
        # RMSE over the mean means something only on a positive scale.
        relative = rmse / level if rows["observed"].min() >= 0 else np.nan
        table = pd.DataFrame(
            {"rmse": rmse, "cv_rmse": relative, "coverage": by_model["covered"].mean()}
        )
        errors = rows.pivot(columns="model", values="error")
        gain = errors["two-way"] - errors["interaction"]
        better = gain.mean() > 2 * gain.sem()
        verdict = (
            f"Held-out RMSE is {number(rmse['interaction'])} with interactions, "
            f"{number(rmse['two-way'])} without, and {number(rmse['mean'])} for the mean alone: "
            f"interactions {'improve' if better else 'do not clearly improve'} prediction. "
            f"{PROB:.0%} intervals covered {table['coverage']['interaction']:.1%} of the scores."
        )
        by_fold = rows.pivot_table("error", "fold", "model", sort=False) ** 0.5
        plot = partial(plots.fold_plot, by_fold, self.model.book.score_label)
        return CheckResult("Cross-validation", verdict, table, plot, details={"folds": by_fold})
