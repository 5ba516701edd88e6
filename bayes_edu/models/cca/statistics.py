"""The statistics of the predictive check."""

import numpy as np
import pandas as pd

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.cca.items import MAX_CATEGORIES, Items, one_answer_throughout


@kernel
def _centre(answers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the centred answers, with 0 in the gaps, and each item's count and sum of cubes."""
    forms, items = answers.shape
    centred = np.empty((forms, items))
    counts, totals, cubes = np.zeros(items), np.zeros(items), np.zeros(items)
    for form in range(forms):
        for j in range(items):
            known = not np.isnan(answers[form, j])
            counts[j] += known
            totals[j] += answers[form, j] if known else 0.0
    for j in range(items):
        totals[j] /= counts[j]
    for form in range(forms):
        for j in range(items):
            value = 0.0 if np.isnan(answers[form, j]) else answers[form, j] - totals[j]
            centred[form, j] = value
            cubes[j] += value * value * value
    return centred, counts, cubes


@kernel
def _tally(
    answers: np.ndarray, low: np.ndarray, top: np.ndarray, folded: np.ndarray, rounded: np.ndarray
) -> np.ndarray:
    """Count each item's categories on its scale. ``rounded`` gets them, but for folded items."""
    tally = np.zeros((low.size, MAX_CATEGORIES))
    for form in range(answers.shape[0]):
        for j in range(low.size):
            answer = answers[form, j]
            if not np.isnan(answer):
                answer = min(max(np.rint(answer), low[j]), top[j])
                tally[j, int(answer - low[j])] += 1
            rounded[form, j] = np.nan if folded[j] else answer
    return tally


class AnswerStatistics:
    """The correlations, the shape of the answers, and the share of uniform forms.

    For items on a rating scale, normal replicates are rounded to it before answers are counted.
    """

    def __init__(self, items: Items) -> None:
        self.items, names, split = items, items.names, items.split
        first, second = np.triu_indices(len(items), 1)
        families = {
            "correlation within x": second < split,
            "correlation within y": first >= split,
            "correlation between sets": (first < split) & (second >= split),
        }
        labels = pd.Index([f"{names[i]} & {names[j]}" for i, j in zip(first, second, strict=True)])
        self.pairs = {name: (first[x], second[x], labels[x]) for name, x in families.items()}
        self.rated = (items.top - items.low < MAX_CATEGORIES).all()
        self.possible = self.rated & (np.arange(MAX_CATEGORIES) < items.categories[:, None])
        answers = [f"{names[j]} = {items.low[j] + c:g}" for j, c in np.argwhere(self.possible)]
        self.labels = pd.Index(answers if self.rated else names)

    def __call__(self, answers: np.ndarray) -> dict[str, float | pd.Series]:
        """Describe one real or replicated set of forms."""
        answers, items = np.ascontiguousarray(answers, float), self.items
        centred, counts, cubes = _centre(answers)
        products = centred.T @ centred
        roots = np.sqrt(np.maximum(products.diagonal(), 1e-200))
        statistics: dict[str, float | pd.Series] = {
            name: pd.Series(products[i, j] / roots[i] / roots[j], labels)
            for name, (i, j, labels) in self.pairs.items()
        }
        if not self.rated:
            return statistics | {"skewness": pd.Series(cubes * counts**0.5 / roots**3, self.labels)}
        rounded = centred  # its memory is free now
        tally = _tally(answers, np.array(items.low), items.top, items.folded, rounded)
        return statistics | {
            "answer frequency": pd.Series((tally / counts[:, None])[self.possible], self.labels),
            "share of uniform forms": one_answer_throughout(rounded).mean(),
        }
