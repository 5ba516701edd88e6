"""Each person's effect, and how much the data say about them."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.inference.draws import pooled, spaced
from bayes_edu.models.interaction.data.people import People
from bayes_edu.models.interaction.draws import Posterior
from bayes_edu.models.interaction.identify import in_reported_units, rate_weights
from bayes_edu.output.tables import intervals

_DRAWS = 400


def factor_information(joint: xr.Dataset, role: str) -> np.ndarray:
    """Return 1 - posterior / population variance of the factors, weighted by importance."""
    some = spaced(joint[["student_factors", "teacher_factors"]], _DRAWS)
    draws = pooled(some[f"{role}_factors"])
    other = some["teacher_factors" if role == "student" else "student_factors"].to_numpy()
    importance = np.mean(other**2, axis=(0, 1, 2), dtype=float)
    population = np.mean(draws**2 @ importance)
    uncertain = draws.var(axis=0) @ importance
    return np.clip(1 - uncertain / population, 0, 1) if population else 0 * uncertain


def describe(fit: Posterior, people: People, prob: float) -> pd.DataFrame:
    """Return one row for each person. See ``InteractionFit.students``."""
    book, role, values = fit.book, people.role, fit.draws.at_most(_DRAWS).values
    table = intervals(pooled(fit.joint[f"{role}_effect"]), prob, pd.Index(people.labels, name=role))
    table.insert(0, "scores", people.counts)
    population = np.mean(table["mean"] ** 2 + table["sd"] ** 2)
    table["effect_information"] = np.clip(1 - table["sd"] ** 2 / population, 0, 1)
    if book.slots:
        table["factor_information"] = factor_information(fit.joint, role)
    if role in book.family.noise_by:
        spread = values["noise_spread"][:, book.family.noise_by.index(role)]
        table["noise_scale"] = np.exp(spread @ values[f"{role}_noise_raw"] / spread.size)
    if role == "student" and book.growth.trends:
        some, terms = in_reported_units(book, spaced(fit.raw, _DRAWS)), book.growth.terms
        weights = pooled(rate_weights(book, some))
        own = np.einsum("dkt,dki->ti", weights, pooled(some["trend_raw"])) / len(weights)
        usual = fit.joint["coefficients"].mean(["chain", "draw"]).to_numpy()
        for term, rates in zip(terms, own, strict=True):
            table[f"rate[{book.design.names[term]}]"] = usual[term] + rates
    return table
