"""What the checks need: the statistics of the answers, and each form's log probability."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.inference.draws import points, pooled
from bayes_edu.inference.sampler import Values
from bayes_edu.kernels.compile import kernel
from bayes_edu.models.cca.boxes import sobol_points
from bayes_edu.models.cca.careless import log_sincere
from bayes_edu.models.cca.data.forms import Forms
from bayes_edu.models.cca.data.items import MAX_CATEGORIES, one_answer_throughout

_TRACE = 1e-4
_LEAST_FORMS = 300  # for each thread, to repay waking it at every draw


def ordinal_densities(forms: Forms, cores: int) -> Callable[[Values], np.ndarray]:
    """Return the function from a draw, with its covariance, to the graph's ordinal log density."""
    keys = np.column_stack([forms.answers, forms.terms, forms.group])
    _, first, kind = np.unique(np.nan_to_num(keys, nan=np.inf), True, True, axis=0)
    threads = max(1, min(cores, first.size // _LEAST_FORMS))
    parts = [forms.rows(rows) for rows in np.array_split(first, threads)]
    over_parts = ThreadPoolExecutor(threads).map if threads > 1 else map
    rule, (rows, pattern) = sobol_points(len(forms.items)), forms.suspects
    chance = forms.log_chance(rows)

    def densities(draw: Values) -> np.ndarray:
        result = np.concatenate(list(over_parts(lambda part: log_sincere(part, draw, rule), parts)))
        result = result.sum(axis=1)[kind]
        if forms.patterns:
            result += np.log1p(-draw["careless_share"]) * forms.eligible
            mass = draw["careless_share"] * draw["careless_answer"][pattern]
            result[rows] = np.logaddexp(result[rows], np.log(mass) + chance)
        return result

    return densities


def by_answer(forms: Forms, totals: xr.DataArray, raw: xr.Dataset) -> xr.DataArray:
    """Split each form's log likelihood into a term for each answer, given those before it.

    The mixture's part is spread evenly, and so is all of a suspect's.
    """
    items, rule = forms.items, sobol_points(len(forms.items))
    answered, kind = np.unique(~forms.missing, axis=0, return_inverse=True)
    both, values = answered[:, :, None] & answered[:, None], items.encode(forms.answers)
    result = np.empty((totals.size // len(forms), *values.shape))
    for terms, total, draw in zip(result, pooled(totals), points(raw), strict=True):
        if items.ordinal:
            terms[:] = log_sincere(forms, draw, rule)
        else:
            roots = np.linalg.cholesky(np.where(both, draw["covariance"], np.eye(len(items))))
            inverse = np.linalg.inv(roots)
            heights = np.log(inverse.diagonal(0, 1, 2) / items.unit / np.sqrt(2 * np.pi))
            errors = np.matvec(inverse[kind], np.nan_to_num(values - forms.means(draw)))
            terms[:] = ~forms.missing * (heights[kind] - errors**2 / 2)
        terms[forms.suspects[0]] = 0
        # ArviZ cannot smooth a constant, so a gap gets a trace of its form's.
        terms *= 1 - _TRACE
        terms += (total - terms.sum(axis=1))[:, None] / len(items)
    split = totals.expand_dims(item=raw["item"].to_numpy(), axis=-1)
    return split.copy(data=result.reshape(split.shape))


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
    That makes too few uniform forms, so where the threshold model's ``uniform_rate`` is known,
    sincere replicates are uniform at that rate.
    """

    def __init__(self, forms: Forms, uniform_rate: float) -> None:
        self.forms, self.uniform_rate, items = forms, uniform_rate, forms.items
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
        if self.rated:
            rounded = centred  # its memory is free now
            tally = _tally(answers, np.array(items.low), items.top, items.folded, rounded)
            shares = (tally / counts[:, None])[self.possible]
            statistics["answer frequency"] = pd.Series(shares, self.labels)
            statistics["share of uniform forms"] = one_answer_throughout(rounded).mean()
        else:
            statistics["skewness"] = pd.Series(cubes * counts**0.5 / roots**3, self.labels)
        if self.forms.patterns and not np.isnan(self.uniform_rate):
            uniform = self.forms.patterns.find(answers)[0].size
            ratings = answers[:: 1 + len(answers) // 1000, self.forms.patterns.rated]
            if (continuous := ratings[ratings % 1 > 0]).size:
                rng = np.random.default_rng(continuous[:1].view(np.uint64))
                uniform += rng.binomial(self.forms.eligible.sum() - uniform, self.uniform_rate)
            statistics["share of uniform forms"] = uniform / len(answers)
        return statistics
