"""What follows for single forms: their scores, and one set's answers given the other's."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, one_of
from bayes_edu.inference.draws import pooled, spaced
from bayes_edu.models.cca.canonical import item_sds
from bayes_edu.models.cca.ordinal import draw_latent
from bayes_edu.models.cca.sweep import fill_gaps
from bayes_edu.output.tables import intervals

if TYPE_CHECKING:
    from bayes_edu.models.cca.fit import CCAFit

_DRAWS = 1000
_CHUNK_VALUES = 10_000_000
_FIRST_PASSES, _PASSES = 30, 2  # of the Gibbs sampler, at the first draw and at each later one


class Completion:
    """Posterior draws of the normal-scale answers of any forms, given the items in ``part``."""

    def __init__(self, fit: "CCAFit", part: slice) -> None:
        self.model, self.part, self.seed = fit.model, part, fit.settings.seed
        self.draws = spaced(fit.raw, _DRAWS)
        self.covariance = pooled(self.draws["covariance"])
        self.coefficients = pooled(self.draws["coefficients"])
        self.precision = np.ascontiguousarray(np.linalg.inv(self.covariance[:, part, part]))
        self.bounds = self.model._cutpoints(self.draws) if self.model.ordinal else None

    def residuals(self, answers: np.ndarray, terms: np.ndarray) -> Iterator[np.ndarray]:
        """Yield, for each draw, the forms' departures from their expected values."""
        rng, part = np.random.default_rng(self.seed), self.part
        values, keys = self.model.items.encode(answers, part), self.model.keys[part].copy()
        latent = np.zeros(values.shape)
        for draw, precision in enumerate(self.precision):
            means = terms @ self.coefficients[draw, :, part]
            if self.bounds is None:
                fill_gaps(latent, values, means, precision, rng)
            else:
                bounds = self.bounds[draw, part].copy()
                for _ in range(_PASSES if draw else _FIRST_PASSES):
                    draw_latent(latent, values, means, precision, bounds, keys, rng)
            yield latent - means


def _summarize(
    simulate: Any, answers: np.ndarray, terms: np.ndarray, width: int, prob: float
) -> dict[str, np.ndarray]:
    """Summarize ``simulate(answers, terms)``, of shape (draw, form, width), a chunk at a time.

    Equal forms are simulated once, in sorted order, so the order of the rows changes nothing.
    """
    keys = np.nan_to_num(np.column_stack([answers, terms]), nan=np.inf)
    _, first, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    tables = []
    for rows in np.array_split(first, -(-first.size * width * _DRAWS // _CHUNK_VALUES)):
        draws = simulate(answers[rows], terms[rows])
        tables.append(intervals(draws.reshape(len(draws), -1), prob))
    table = pd.concat(tables)
    return {str(name): table[name].to_numpy().reshape(-1, width)[inverse] for name in table}


def read_forms(fit: "CCAFit", new: pd.DataFrame, part: slice) -> tuple[np.ndarray, np.ndarray]:
    """Return new forms' answers to these items, and their terms, read as the fitted ones were."""
    model, table = fit.model, Table(new, "new")
    answers = model.items.read(table, part, bounded=False)
    return answers, np.column_stack([np.ones(len(table)), model.design.apply(table)])


def predict(fit: "CCAFit", new: pd.DataFrame, target: str | None, prob: float) -> pd.DataFrame:
    """Predict one set from the other. See ``CCAFit.predict``."""
    model, items = fit.model, fit.model.items
    if target is None:
        frame = Table(new, "new").frame
        given = [s for s in "xy" if frame.filter(model.options[s]).notna().any(axis=None)]
        target = "x" if given == ["y"] else "y"
    wanted = items.part(one_of("target", target, ("x", "y")))
    known = items.part("y" if target == "x" else "x")
    source = Completion(fit, known)
    cross = source.covariance[:, known, wanted]
    slopes = source.precision @ cross
    sds = item_sds(source.covariance[:, wanted, wanted] - cross.mT @ slopes)
    # Evenly spread noise leaves almost no Monte Carlo error in the means and intervals.
    quantiles = ndtri((np.arange(len(sds)) + 0.5) / len(sds))
    noise = sds * np.random.default_rng(source.seed).permutation(quantiles)[:, None]

    def simulate(answers: np.ndarray, terms: np.ndarray) -> np.ndarray:
        draws = []
        for draw, residuals in enumerate(source.residuals(answers, terms)):
            latent = terms @ source.coefficients[draw, :, wanted] + residuals @ slopes[draw]
            cutpoints = None if source.bounds is None else source.bounds[draw, :, 1:-1]
            draws.append(items.decode(latent + noise[draw], cutpoints, wanted))
        return np.array(draws)

    names = items.names[wanted]
    columns = _summarize(simulate, *read_forms(fit, new, known), len(names), prob)
    if model.ordinal:
        columns["lower"], columns["upper"] = np.floor(columns["lower"]), np.ceil(columns["upper"])
    frames = {name: pd.DataFrame(values, new.index, names) for name, values in columns.items()}
    return pd.concat(frames, axis=1)


def scores(fit: "CCAFit", dimension: int, prob: float) -> pd.DataFrame:
    """Summarize each fitted form's two canonical variates. See ``CCAFit.scores``."""
    model, source = fit.model, Completion(fit, slice(None))
    pair = fit.idata["posterior"].to_dataset().sel(draw=source.draws.draw, dimension=dimension)
    exists = pooled(pair["canonical_correlation"]) > 0
    if not exists.any():
        raise DataError(f"Dimension {dimension} is too improbable to have scores.")
    weights = np.zeros((len(exists), len(model.items), 2))
    for place, side in enumerate("xy"):
        weights[:, model.items.part(side), place] = pooled(pair[f"{side}_weights"])
    weights /= item_sds(source.covariance)[..., None]

    def simulate(answers: np.ndarray, terms: np.ndarray) -> np.ndarray:
        draws = zip(source.residuals(answers, terms), weights, exists, strict=True)
        return np.array([residuals @ weight for residuals, weight, keep in draws if keep])

    columns = _summarize(simulate, model.observed["answers"], model.terms, 2, prob)
    back, index = np.argsort(model.order), model.tables["data"].index
    frames = {name: pd.DataFrame(v[back], index, ["x", "y"]) for name, v in columns.items()}
    return pd.concat(frames, axis=1)


def expected_residuals(fit: "CCAFit", new: pd.DataFrame) -> np.ndarray:
    """Return new forms' expected standardized answers, each set from its own answers alone."""
    sides = []
    for side in "xy":
        part = fit.model.items.part(side)
        source = Completion(fit, part)
        sds = item_sds(source.covariance)[:, part]
        draws = zip(source.residuals(*read_forms(fit, new, part)), sds, strict=True)
        sides.append(sum(residuals / sd for residuals, sd in draws) / len(sds))
    return np.hstack(sides)
