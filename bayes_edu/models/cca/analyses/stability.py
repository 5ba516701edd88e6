"""How the link differs between fits, such as those of several semesters."""

from collections.abc import Mapping
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import DataError, listing
from bayes_edu.inference.draws import pooled
from bayes_edu.models.cca.canonical import congruence
from bayes_edu.models.cca.plots import stability_plot
from bayes_edu.output.tables import intervals

if TYPE_CHECKING:
    from bayes_edu.models.cca.fit import CCAFit

_PAIRS = 4000


def _check_comparable(fits: Mapping[Any, "CCAFit"]) -> None:
    (first_name, first), *others = fits.items()
    for name, fit in others:
        for option in ("x", "y", "fold"):
            if odd := set(first.model.options[option]) ^ set(fit.model.options[option]):
                raise DataError(
                    f"{first_name!r} and {name!r} differ in {option}: only one has "
                    f"{listing(sorted(odd, key=str))}. Fit both to the same items."
                )
        if fit.model.forms.items.ordinal != first.model.forms.items.ordinal:
            raise DataError(
                f"{first_name!r} and {name!r} have different likelihoods, so their correlations "
                "are on different scales."
            )


def stability(fits: Mapping[Any, "CCAFit"], dimension: int, prob: float) -> CheckResult:
    """Compare every two fits. See ``CCAFit.stability``."""
    _check_comparable(fits)
    first = next(iter(fits.values()))
    rng, split = np.random.default_rng(first.settings.seed), first.model.forms.items.split
    rho, loadings = {}, {}
    for name, fit in fits.items():
        pair = fit._given(dimension, ["canonical_correlation", "x_loadings", "y_loadings"])
        every = pooled(fit.idata["posterior"]["canonical_correlation"].sel(dimension=dimension))
        rho[name] = rng.choice(every, _PAIRS)
        places = [fit.model.forms.items.names.index(item) for item in first.model.forms.items.names]
        loadings[name] = rng.choice(np.hstack([pair["x_loadings"], pair["y_loadings"]]), _PAIRS)
        loadings[name] = loadings[name][:, places]
    tables, sentences = {}, []
    for a, b in combinations(fits, 2):
        sign = np.sign(np.vecdot(loadings[a], loadings[b]))
        draws = {"difference in correlation": rho[b] - rho[a]}
        for side, part in (("x", slice(split)), ("y", slice(split, None))):
            cosine = congruence(loadings[a][:, part], loadings[b][:, part])
            draws[f"congruence of {side} loadings"] = sign * cosine
        table = intervals(np.column_stack(list(draws.values())), prob, list(draws))
        table["probability_positive"] = [(values > 0).mean() for values in draws.values()]
        tables[f"{b} vs {a}"], change = table, table.iloc[0]
        sentences.append(
            f"From {a} to {b} the correlation changes by {change['mean']:+.2f} "
            f"({change['lower']:+.2f} to {change['upper']:+.2f}), and the loadings have "
            f"congruences of {table['mean'].iloc[1]:.2f} and {table['mean'].iloc[2]:.2f}."
        )
    sentences.append("Uncertainty in either fit lowers a congruence, even if nothing changed.")
    table = pd.concat(tables, names=["comparison", "quantity"])
    return CheckResult("Stability", " ".join(sentences), table, partial(stability_plot, table))
