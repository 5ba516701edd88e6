"""How often sincere students give one answer throughout, and so which such forms are careless.

Only a threshold model can say: a normal rounded to the scale makes too few forms of all fives. So
the normal likelihood takes these rates from a short run of the ordinal one.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_edu.inference.draws import points, spaced
from bayes_edu.inference.quiet import one_blas_thread
from bayes_edu.inference.sampler import Values
from bayes_edu.models.cca.boxes import log_box_probabilities, sobol_points
from bayes_edu.models.cca.data.forms import Forms
from bayes_edu.models.cca.data.items import Items
from bayes_edu.models.cca.data.uniform import Patterns
from bayes_edu.models.cca.sampler.binding import build_sampler
from bayes_edu.models.cca.specification import Sincerity, Specification, resolve_priors

_DRAWS = 100
_MOST_ANSWERS = 300_000  # in the short run, unless its groups would then have too few forms
_FORMS_IN_A_GROUP = 50
_ANSWERS_SWEPT = 4_000_000  # in all, which sets the sweeps between draws
_BOXES = 40_000  # in all, which sets how many draws and shifts of the rule each kind of form gets
_SIMULATED_FORMS = 400


def judge_sincerity(spec: Specification) -> Sincerity:
    """Run the threshold model on the ratings, with a fixed seed, and judge the suspects."""
    forms, (rows, pattern) = spec.forms, spec.forms.suspects
    ratings = _as_ratings(forms) if rows.size else None
    if ratings is None:
        return Sincerity(np.zeros(rows.size), np.zeros(rows.size, bool), np.nan)
    with one_blas_thread():
        draws = _short_run(spec, ratings)
        rate, probability = _judge(ratings, draws)
        uniform_rate = _uniform_rate(ratings, draws)
    # A systematic sample keeps the expected number of each answer, spread evenly over the groups.
    counted = np.zeros(rows.size, bool)
    order = np.lexsort((forms.tie_break[rows], probability.round(9), forms.group[rows]))
    for place in np.unique(pattern):
        alike = order[pattern[order] == place]
        counted[alike] = np.diff(np.floor(np.cumsum(1 - probability[alike]) + 0.5), prepend=0) > 0
    return Sincerity(rate, counted, uniform_rate)


def careless_probabilities(
    forms: Forms, raw: xr.Dataset, sincerity: Sincerity | None
) -> np.ndarray:
    """Return each form's posterior probability of being careless."""
    result, (rows, pattern) = np.zeros(len(forms)), forms.suspects
    if rows.size and sincerity is None:
        result[rows] = _judge(forms, list(points(spaced(raw, 4 * _DRAWS))))[1]
    elif rows.size and sincerity is not None:
        draws = list(points(spaced(raw[["careless_share", "careless_answer"]], 4 * _DRAWS)))
        result[rows] = sum(_careless(draw, pattern, sincerity.rate) for draw in draws) / len(draws)
    return result


def careless_chances(
    forms: Forms, probability: np.ndarray, answers: np.ndarray, part: slice
) -> np.ndarray:
    """Return, as (form, pattern), the chance that a new form with these answers is careless.

    It is the careless share of the fitted forms that could have given those answers.
    """
    if not forms.patterns:
        return np.zeros((len(answers), 0))
    (rows, pattern), rated = forms.suspects, forms.patterns.rated[part]
    careless = np.bincount(pattern, probability[rows], len(forms.patterns))
    chances = forms.patterns.matches(answers, part) * careless
    suspect = np.flatnonzero(chances.any(axis=1))
    known, fitted = answers[suspect][:, rated], forms.answers[:, part][:, rated]
    _, first, kind = np.unique(np.nan_to_num(known, nan=np.inf), True, True, axis=0)
    alike = np.array([(~(np.abs(fitted - known[i]) > 0).any(axis=1)).sum() for i in first], float)
    chances[suspect] /= alike[kind, None]
    return chances


def _careless(draw: Values, pattern: np.ndarray, rate: np.ndarray) -> np.ndarray:
    mass = draw["careless_share"] * draw["careless_answer"][pattern]
    return mass / (mass + (1 - draw["careless_share"]) * rate)


def _as_ratings(forms: Forms) -> Forms | None:
    """Return the ratings alone as ordinal forms; None if they are continuous, as if simulated."""
    assert forms.patterns
    rated = forms.patterns.rated
    answers, patterns = forms.answers[:, rated], forms.patterns.answers[:, rated]
    low, high = patterns.min(axis=0), patterns.max(axis=0)
    if ((answers % 1 > 0) | (answers < low) | (answers > high)).any():
        return None
    names = [name for name, keep in zip(forms.items.names, rated, strict=True) if keep]
    split, ones = int(rated[: forms.items.split].sum()), np.ones(len(names))
    return replace(
        forms,
        items=Items(names, split, True, ones == 0, low, high, low, ones, {}),
        answers=answers,
        correlation=forms.correlation[np.ix_(rated, rated)],
        group_unit=forms.group_unit[rated],
        patterns=Patterns(patterns),
    )


def _short_run(spec: Specification, ratings: Forms) -> list[Values]:
    rng, items = np.random.default_rng(0), len(ratings.items)
    most = max(_MOST_ANSWERS // items, _FORMS_IN_A_GROUP * ratings.groups)
    rows = np.argsort(spec.forms.tie_break)
    if len(ratings) > most:  # forms are sorted by their answers, so this sample is well balanced
        rows = rows[np.linspace(0, len(ratings) - 1, most).astype(int)]
    ratings = ratings.rows(rows)
    options = dict.fromkeys(("dimensions", "between_dimensions"))
    options |= {"prior": "regularized", "max_dimensions": 4}
    changes = {name: p for name, p in spec.priors.changes.items() if name.startswith("careless")}
    sampler = build_sampler(
        Specification(ratings, options, resolve_priors(ratings, options, changes)), None
    )
    share = ratings.suspects[0].size / (sampler.data.suspects.eligible + 1)
    state = sampler.state({**sampler.start(rng), "careless_share": np.array(max(share, 1e-6))})
    sweeps = int(np.clip(_ANSWERS_SWEPT / (ratings.answers.size * _DRAWS), 1, 3))
    draws: list[Values] = []
    for step in range(-_DRAWS, _DRAWS):
        sampler.sweep(state, sampler.data, sampler.priors, rng, sweeps, step < 0)
        if step >= 0:
            draws.append({name: values.copy() for name, values in sampler.read(state).items()})
    return draws


def _judge(forms: Forms, draws: Sequence[Values]) -> tuple[np.ndarray, np.ndarray]:
    """Return the suspects' mean sincere rates, and their probabilities of being careless."""
    rows, pattern = forms.suspects
    keys = np.column_stack([forms.answers[rows], forms.terms[rows].round(9), forms.group[rows]])
    _, first, kind = np.unique(np.nan_to_num(keys, nan=np.inf), True, True, axis=0)
    kinds, rng = forms.rows(rows[first]), np.random.default_rng(0)
    used = draws[:: int(np.clip(len(kinds) * len(draws) // _BOXES, 1, max(len(draws) // 10, 1)))]
    shifts = int(np.clip(_BOXES // (len(kinds) * len(used)), 1, 4))
    rule, chance = sobol_points(len(forms.items)), np.exp(kinds.log_chance())
    rates, probabilities = np.zeros((2, len(kinds)))
    for draw in used:
        # Shifting the rule at random lets its errors cancel over the draws.
        rules = (rule + rng.random((shifts, len(rule), 1))) % 1
        rate = np.mean(
            [np.exp(log_sincere(kinds, draw, shifted).sum(axis=1)) for shifted in rules], axis=0
        )
        rates += rate / len(used)
        probabilities += _careless(draw, pattern[first], rate / chance) / len(used)
    return rates[kind], probabilities[kind]


def log_sincere(forms: Forms, draw: Values, rule: np.ndarray) -> np.ndarray:
    """Return the log probability of each answer of a sincere ordinal form, given those before."""
    category, item = (
        np.nan_to_num(forms.items.encode(forms.answers)).astype(int),
        np.arange(len(rule)),
    )
    bounds, means = forms.items.bounds(draw["cutpoints"]), forms.means(draw)
    low = np.where(forms.missing, -np.inf, bounds[item, category]) - means
    high = np.where(forms.missing, np.inf, bounds[item, category + 1]) - means
    return log_box_probabilities(low, high, np.linalg.cholesky(draw["covariance"]), rule)


def _uniform_rate(forms: Forms, draws: Sequence[Values]) -> float:
    """Simulate sincere forms, and return the share that give one answer throughout."""
    assert forms.patterns
    rng, eligible = np.random.default_rng(0), np.flatnonzero(forms.eligible)
    eligible, count = eligible[np.argsort(forms.tie_break[eligible])], 0
    for draw in draws:
        rows = rng.choice(eligible, _SIMULATED_FORMS)
        noise = rng.standard_normal((rows.size, len(forms.items)))
        latent = forms.means(draw, rows) + noise @ np.linalg.cholesky(draw["covariance"]).T
        answers = forms.items.decode(latent, forms.items.bounds(draw["cutpoints"])[:, 1:-1])
        count += forms.patterns.find(np.where(forms.missing[rows], np.nan, answers))[0].size
    return count / (len(draws) * _SIMULATED_FORMS)
