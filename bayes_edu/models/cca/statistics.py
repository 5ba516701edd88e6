"""The statistics of the predictive check."""

import numpy as np
import pandas as pd

from bayes_edu.models.cca.items import MAX_CATEGORIES, Items, one_answer_throughout


def answer_statistics(items: Items, answers: np.ndarray) -> dict[str, float | pd.Series]:
    """Return the correlations, the shape of the answers, and the share of uniform forms.

    For items on a rating scale, normal replicates are rounded to it before answers are counted.
    """
    missing = np.isnan(answers)
    counts = len(answers) - missing.sum(axis=0)
    centred = np.where(missing, 0.0, answers)
    centred -= centred.sum(axis=0) / counts
    centred[missing] = 0
    products = centred.T @ centred
    squares = np.maximum(products.diagonal(), 1e-300)
    first, second = np.triu_indices(len(items), 1)
    correlations = pd.Series(
        products[first, second] / np.sqrt(squares[first]) / np.sqrt(squares[second]),
        [f"{items.names[i]} & {items.names[j]}" for i, j in zip(first, second, strict=True)],
    )
    statistics: dict[str, float | pd.Series] = {
        "correlation within x": correlations[second < items.split],
        "correlation within y": correlations[first >= items.split],
        "correlation between sets": correlations[(first < items.split) & (second >= items.split)],
    }
    if not (items.top - items.low < MAX_CATEGORIES).all():
        centred /= np.sqrt(squares / counts)
        cubes = np.einsum("ij,ij,ij->j", centred, centred, centred)
        return statistics | {"skewness": pd.Series(cubes / counts, items.names)}
    rounded = np.clip(np.round(answers, out=centred), items.low, items.top, out=centred)
    shares = {}
    for j, name in enumerate(items.names):
        categories = (rounded[~missing[:, j], j] - items.low[j]).astype(int)
        for c, count in enumerate(np.bincount(categories, minlength=items.categories[j])):
            shares[f"{name} = {items.low[j] + c:g}"] = count / counts[j]
    uniform = one_answer_throughout(rounded[:, ~items.folded]).mean()
    return statistics | {"answer frequency": pd.Series(shares), "share of uniform forms": uniform}
