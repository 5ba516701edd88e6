"""Cross-validation against item rates and against a smooth ability scale."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_edu.blocks.marginal_items import fit_graded
from bayes_edu.checks.cross_validation import assign_folds
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate
from bayes_edu.models.latent_block import plots
from bayes_edu.models.latent_block.analyses.ability import expected_in_cells
from bayes_edu.models.latent_block.data.design import Design, for_products
from bayes_edu.models.latent_block.predict import cell_chances

if TYPE_CHECKING:
    from bayes_edu.models.latent_block.model import LatentBlockModel

_MODELS = ["item rates", "ability scale", "blocks"]


def rival_chances(design: Design, answer: np.ndarray, cells: Design) -> list[np.ndarray]:
    """Predict each category in other cells: by item rates, and by the 2PL or graded model."""
    indicators = for_products(design.indicators(answer).astype(float))
    counts = indicators.sum(axis=0).reshape(-1, design.categories) + 1
    curves = fit_graded(indicators, design.categories)
    by_category = curves.chances.swapaxes(0, 1)
    scale = [expected_in_cells(curves, design, answer, x, cells)[0] for x in by_category]
    return [(counts / counts.sum(axis=1, keepdims=True))[cells.item], np.column_stack(scale)]


@dataclass(frozen=True)
class AnswerValidation:
    """Hold out single answers, spreading each student's over the folds."""

    model: "LatentBlockModel"

    def split(self, folds: int, rng: np.random.Generator) -> np.ndarray:
        """Return each answer's fold."""
        student = self.model.design.student
        return assign_folds(student.size, folds, rng, strata=student)

    def score(self, held_out: np.ndarray, replicate: Replicate) -> pd.DataFrame:
        """Return the chance that each of the three models gave to each held-out answer's score."""
        design, answer = self.model.design, self.model.observed["answer"]
        training, cells = self.model._with_cells(~held_out), design.of_cells(held_out)
        scored, level = design.scored(answer)
        blocks = cell_chances(replicate.fit(training).joint, cells)
        blocks = blocks @ (design.points[:, None] == scored.points)
        rivals = rival_chances(
            replace(training.design, points=scored.points), level[~held_out], cells
        )
        observed, table = level[held_out], {}
        for name, chances in zip(_MODELS, [*rivals, blocks], strict=True):
            table[name] = chances[np.arange(observed.size), observed]
            table[f"{name} hit"] = chances.argmax(axis=1) == observed
        return pd.DataFrame(table | {"observed": scored.points[observed]}, np.flatnonzero(held_out))

    def judge(self, predictions: pd.DataFrame) -> CheckResult:
        """Compare log losses, with a standard error from each student's paired differences."""
        loss = -np.log(predictions[_MODELS])
        hits = predictions[[f"{name} hit" for name in _MODELS]].mean().to_numpy()
        table = pd.DataFrame({"log_loss": loss.mean(), "accuracy": hits})
        students = self.model.design.student[predictions.index]
        gain = (loss["ability scale"] - loss["blocks"]).groupby(students).sum()
        winner = "groups predict better" if gain.mean() > 0 else "the smooth scale predicts better"
        rival = "2PL" if np.unique(self.model.design.points).size == 2 else "graded"
        verdict = (
            f"Held-out log loss is {table['log_loss']['blocks']:.4f} with groups, "
            f"{table['log_loss']['ability scale']:.4f} with a {rival} ability scale, and "
            f"{table['log_loss']['item rates']:.4f} with item rates alone: "
            f"{winner if abs(gain.mean()) > 2 * gain.sem() else 'the first two are level'}."
        )
        by_fold = loss.groupby(predictions["fold"]).mean()
        plot = partial(plots.fold_plot, by_fold)
        return CheckResult("Cross-validation", verdict, table, plot, details={"folds": by_fold})
