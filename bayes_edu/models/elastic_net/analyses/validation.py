"""Cross-validation for students of new groups."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_edu.checks.cross_validation import assign_folds
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate
from bayes_edu.models.elastic_net.analyses.performance import judge, score_rows
from bayes_edu.models.elastic_net.data.sample import Sample
from bayes_edu.models.elastic_net.predict import Predictor


def split(sample: Sample, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's fold: whole clusters, with the outcome spread evenly, in any row order."""
    order = sample.order
    clusters, fold = pd.factorize(sample.survey.cluster[order])[0], np.empty(len(order), int)
    fold[order] = assign_folds(len(order), folds, rng, clusters, sample.numbers.mean(axis=1)[order])
    return fold


def parts(sample: Sample, held_out: np.ndarray) -> tuple[Sample, np.ndarray]:
    """Return the sample of the other rows, and the held-out terms under its transform."""
    train = sample.subset(~held_out)
    return train, train.design.matrix(sample.answers(held_out), np.nan)


@dataclass(frozen=True)
class OutcomeValidation:
    """Hold out whole groups, or else students. ``refit`` fits the same model to another sample."""

    sample: Sample
    refit: Callable[[Sample, Replicate], Predictor]

    def split(self, folds: int, rng: np.random.Generator) -> np.ndarray:
        """Return each row's fold."""
        return split(self.sample, folds, rng)

    def score(self, held_out: np.ndarray, replicate: Replicate) -> pd.DataFrame:
        """Predict the held-out rows as students of new groups."""
        survey, (train, terms) = self.sample.survey, parts(self.sample, held_out)
        rows = score_rows(self.refit(train, replicate), terms, self.sample.outcomes[held_out])
        rows |= {"weight": survey.weights[held_out], "cluster": survey.cluster[held_out]}
        return pd.DataFrame(rows, np.flatnonzero(held_out))

    def judge(self, predictions: pd.DataFrame) -> CheckResult:
        """Score all folds' predictions together."""
        rows = {str(name): values.to_numpy() for name, values in predictions.items()}
        survey = self.sample.survey.subset(predictions.index.to_numpy())
        return judge(rows, survey, "Cross-validation")
