"""Cross-validation against item rates and against a smooth ability scale."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import sparse

from bayes_edu.checks.cross_validation import assign_folds
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate
from bayes_edu.models.latent_block.answers import Design

if TYPE_CHECKING:
    from bayes_edu.models.latent_block.model import LatentBlockModel

_ITEM_SD = 3.0  # of the Rasch difficulties' prior; abilities have SD 1


def _rasch(design: Design, answer: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Predict the held-out answers from the posterior mode of a Rasch model."""
    from sklearn.linear_model import LogisticRegression

    students, items = (sparse.eye_array(units, format="csr") for units in design.shape)
    terms = sparse.hstack([students[design.student], _ITEM_SD * items[design.item]], format="csr")
    rasch = LogisticRegression(max_iter=1000).fit(terms[~held_out], answer[~held_out])
    return rasch.predict_proba(terms[held_out])[:, 1]


@dataclass(frozen=True)
class AnswerValidation:
    """Hold out single answers, spreading each student's over the folds."""

    model: "LatentBlockModel"

    def split(self, folds: int, rng: np.random.Generator) -> np.ndarray:
        """Return each answer's fold."""
        student = self.model.design.student
        return assign_folds(student.size, folds, rng, strata=student)

    def score(self, held_out: np.ndarray, replicate: Replicate) -> pd.DataFrame:
        """Predict the held-out answers by each of the three models."""
        design, answer = self.model.design, self.model.observed["answer"]
        tables = self.model._tables_with({"answer": np.where(held_out, np.nan, answer)})
        fit = replicate.fit(self.model._rebuilt(tables))
        student, item = design.student[held_out], design.item[held_out]
        right, asked = (
            np.bincount(design.item, x * ~held_out, len(design.items)) for x in (answer, 1.0)
        )
        rates = ((right + 1) / (asked + 2))[item]
        # An item whose every answer is held out has no group, and keeps the prior's rate.
        known = pd.Index(fit.model.design.items).get_indexer(design.items)[item]
        blocks = np.where(known < 0, rates, fit._cell_probabilities(student, known))
        predictions = {"item rates": rates, "Rasch": _rasch(design, answer, held_out)}
        columns = predictions | {"blocks": blocks, "observed": answer[held_out]}
        return pd.DataFrame(columns, np.flatnonzero(held_out))

    def judge(self, predictions: pd.DataFrame) -> CheckResult:
        """Compare log losses, with a standard error from the paired differences."""
        from bayes_edu.models.latent_block import plots

        observed, chances = predictions["observed"], predictions[["item rates", "Rasch", "blocks"]]
        given = chances.where(observed == 1, 1 - chances, axis=0)
        loss = -np.log(given)
        table = pd.DataFrame({"log_loss": loss.mean(), "accuracy": (given > 0.5).mean()})
        gain = loss["Rasch"] - loss["blocks"]
        winner = "groups predict better" if gain.mean() > 0 else "the smooth scale predicts better"
        verdict = (
            f"Held-out log loss is {table['log_loss']['blocks']:.4f} with groups, "
            f"{table['log_loss']['Rasch']:.4f} with a Rasch ability scale, and "
            f"{table['log_loss']['item rates']:.4f} with item rates alone: "
            f"{winner if abs(gain.mean()) > 2 * gain.sem() else 'the first two are level'}."
        )
        by_fold = loss.groupby(predictions["fold"]).mean()
        plot = partial(plots.fold_plot, by_fold)
        return CheckResult("Cross-validation", verdict, table, plot, details={"folds": by_fold})
