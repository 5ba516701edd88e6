"""What follows for single forms: their scores, and one set's answers given the other's."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, one_of
from bayes_edu.inference.draws import points, pooled, spaced
from bayes_edu.inference.prediction import even_normals, even_uniforms, summarize
from bayes_edu.models.cca.canonical import item_sds
from bayes_edu.models.cca.careless import careless_chances
from bayes_edu.models.cca.data.forms import Forms
from bayes_edu.models.cca.sampler.latent import draw_latent, fill_gaps

_DRAWS = 1000
_FIRST_PASSES, _PASSES = 30, 2  # of the Gibbs sampler, at the first draw and at each later one


class NewForms(NamedTuple):
    """Answers to some of the items, with each form's terms, and its group or -1 for a new one."""

    answers: np.ndarray
    terms: np.ndarray
    group: np.ndarray

    def rows(self, rows: np.ndarray) -> "NewForms":
        """Return some of the forms."""
        return NewForms(*(values[rows] for values in self))


class Completion:
    """Posterior draws of the normal-scale answers of any forms, given the items in ``part``.

    In a new group, a form also varies as groups do, so the two covariances add up.
    """

    def __init__(self, forms: Forms, raw: xr.Dataset, part: slice, seed: int, new: bool) -> None:
        self.forms, self.part, self.seed, self.new = forms, part, seed, new
        self.draws = spaced(raw, _DRAWS)
        self.covariance = pooled(self.draws["covariance"])
        if new:
            units = np.outer(forms.group_unit, forms.group_unit)
            self.covariance = self.covariance + units * pooled(self.draws["between_covariance"])
        self.precision = np.ascontiguousarray(np.linalg.inv(self.covariance[:, part, part]))
        ordinal = forms.items.ordinal
        self.bounds = forms.items.bounds(pooled(self.draws["cutpoints"])) if ordinal else None

    def __call__(self, new: NewForms) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each draw, the forms' expected values, and their departures in ``part``."""
        forms, part, rng = self.forms, self.part, np.random.default_rng(self.seed)
        values, keys = forms.items.encode(new.answers, part), forms.keys[part].copy()
        latent, known = np.zeros(values.shape), bool(forms.groups) and not self.new
        draws = points(self.draws[["coefficients", *["group_offsets"] * known]])
        for place, (draw, precision) in enumerate(zip(draws, self.precision, strict=True)):
            means = new.terms @ draw["coefficients"]
            if known:
                means += forms.group_unit * draw["group_offsets"][new.group]
            own = np.ascontiguousarray(means[:, part])
            if self.bounds is None:
                fill_gaps(latent, values, own, precision, rng)
            else:
                bounds = self.bounds[place, part].copy()
                for _ in range(_PASSES if place else _FIRST_PASSES):
                    draw_latent(latent, values, own, precision, bounds, keys, rng)
            yield means, latent - own


def _by_novelty(new: NewForms) -> Iterator[tuple[bool, np.ndarray]]:
    """Yield the rows in fitted groups, then those in new ones, if there are any."""
    for novel in (False, True):
        if (rows := np.flatnonzero((new.group < 0) == novel)).size:
            yield novel, rows


def _summarize(
    simulate: Callable[[NewForms], np.ndarray], new: NewForms, width: int, prob: float
) -> np.ndarray:
    """Summarize draws of shape (draw, form, width) as (form, width, statistic).

    Equal forms are simulated once, in sorted order, so the order of the rows changes nothing.
    """
    _, first, kind = np.unique(np.nan_to_num(np.column_stack(new), nan=np.inf), True, True, axis=0)
    # A chunk costs a pass over the draws, which outweighs a little more memory.
    table = summarize(lambda rows: simulate(new.rows(first[rows])), first.size, width * 400, prob)
    return table.to_numpy().reshape(first.size, width, -1)[kind]


def _frames(values: np.ndarray, index: pd.Index, columns: list) -> pd.DataFrame:
    names = ("mean", "sd", "lower", "upper")
    frames = {name: pd.DataFrame(values[..., k], index, columns) for k, name in enumerate(names)}
    return pd.concat(frames, axis=1)


def predict(
    forms: Forms,
    raw: xr.Dataset,
    careless: np.ndarray,
    table: Table,
    target: str | None,
    noise: bool,
    prob: float,
    seed: int,
) -> pd.DataFrame:
    """Predict one set from the other, given each fitted form's probability of being careless."""
    items = forms.items
    if target is None:
        columns = {side: table.frame.filter(items.names[items.part(side)]) for side in "xy"}
        given = [side for side in "xy" if columns[side].notna().any(axis=None)]
        target = "x" if given == ["y"] else "y"
    wanted = items.part(one_of("target", target, ("x", "y")))
    known = items.part("y" if target == "x" else "x")
    new = NewForms(items.read(table, known, bounded=False), *forms.adjustment.apply(table))
    names = items.names[wanted]
    values = np.empty((len(table), len(names), 4))
    for novel, rows in _by_novelty(new):
        simulate = _answers(Completion(forms, raw, known, seed, novel), wanted, careless, noise)
        values[rows] = _summarize(simulate, new.rows(rows), len(names), prob)
    if items.ordinal and noise:
        values[..., 2], values[..., 3] = np.floor(values[..., 2]), np.ceil(values[..., 3])
    return _frames(values, table.frame.index, names)


def _answers(
    source: Completion, wanted: slice, careless: np.ndarray, noise: bool
) -> Callable[[NewForms], np.ndarray]:
    """Return the function that draws forms' ``wanted`` answers, or their expected values."""
    forms, items = source.forms, source.forms.items
    cross = source.covariance[:, source.part, wanted]
    slopes = source.precision @ cross
    sds = item_sds(source.covariance[:, wanted, wanted] - cross.mT @ slopes)
    errors = sds * even_normals(len(sds), source.seed)[:, None] * noise

    def simulate(new: NewForms) -> np.ndarray:
        draws = []
        for draw, (means, residuals) in enumerate(source(new)):
            latent = means[:, wanted] + residuals @ slopes[draw] + errors[draw]
            cutpoints = None if source.bounds is None else source.bounds[draw, :, 1:-1]
            if cutpoints is not None and not noise:
                above = ndtr((latent - cutpoints[wanted].T[:, None]) / sds[draw])
                latent, cutpoints = above.sum(axis=0), None
            draws.append(items.decode(latent, cutpoints, wanted))
        answers = np.array(draws)
        if forms.patterns:
            chances = careless_chances(forms, careless, new.answers, source.part)
            uniforms = even_uniforms(len(answers), [source.seed, 1])
            _mix_in(
                answers, forms.patterns.answers[:, wanted], chances, uniforms if noise else None
            )
        return answers

    return simulate


def _mix_in(
    answers: np.ndarray, patterns: np.ndarray, chances: np.ndarray, uniforms: np.ndarray | None
) -> None:
    """Let the forms that may be careless be so: in some of the draws, or else on average."""
    rated = np.flatnonzero(~np.isnan(patterns[0]))
    for form in np.flatnonzero(chances.any(axis=1)):
        own = answers[:, form]
        if uniforms is None:
            own[:, rated] *= 1 - chances[form].sum()
            own[:, rated] += chances[form] @ patterns[:, rated]
        else:
            pattern = np.searchsorted(chances[form].cumsum(), uniforms)
            draws = np.flatnonzero(pattern < len(patterns))
            own[np.ix_(draws, rated)] = patterns[np.ix_(pattern[draws], rated)]


def scores(
    forms: Forms, raw: xr.Dataset, pair: xr.Dataset, index: pd.Index, prob: float, seed: int
) -> pd.DataFrame:
    """Summarize each fitted form's two variates of one pair, in the order of the user's rows."""
    source = Completion(forms, raw, slice(None), seed, False)
    pair = pair.sel(draw=source.draws.draw)
    exists = pooled(pair["canonical_correlation"]) > 0
    if not exists.any():
        raise DataError(f"Dimension {int(pair['dimension'])} is too improbable to have scores.")
    weights = np.zeros((len(exists), len(forms.items), 2))
    for place, side in enumerate("xy"):
        weights[:, forms.items.part(side), place] = pooled(pair[f"{side}_weights"])
    weights /= item_sds(source.covariance)[..., None]

    def simulate(new: NewForms) -> np.ndarray:
        draws = zip(source(new), weights, exists, strict=True)
        return np.array([residuals @ weight for (_, residuals), weight, keep in draws if keep])

    values = _summarize(simulate, NewForms(forms.answers, forms.terms, forms.group), 2, prob)
    return _frames(values[np.argsort(forms.order)], index, ["x", "y"])


def expected_residuals(forms: Forms, raw: xr.Dataset, new: NewForms, seed: int) -> np.ndarray:
    """Return new forms' expected standardized answers, each set from its own answers alone."""
    result = np.empty(new.answers.shape)
    for part in map(forms.items.part, "xy"):
        for novel, rows in _by_novelty(new):
            source, own = Completion(forms, raw, part, seed, novel), new.rows(rows)
            sds = item_sds(source.covariance)[:, part]
            draws = zip(source(own._replace(answers=own.answers[:, part])), sds, strict=True)
            result[rows, part] = sum(residuals / sd for (_, residuals), sd in draws) / len(sds)
    return result
