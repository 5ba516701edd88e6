"""Sensitivity to the prior, by ArviZ's power scaling (Kallioinen et al. 2024)."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.plots import sensitivity_plot
from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import listing
from bayes_edu.inference import graph as graphs
from bayes_edu.inference.draws import flatten, spaced
from bayes_edu.inference.sampler import Values

if TYPE_CHECKING:
    from bayes_edu.fit import Fit

THRESHOLD = 0.05
_MOST_DRAWS = 2000


def prior_sensitivity(fit: "Fit") -> CheckResult:
    """Power-scale the top-level priors and the likelihood. See ``Fit.prior_sensitivity``."""
    import arviz as az

    model, graph = fit.model, fit.model.to_pymc()
    draws = spaced(fit.raw, _MOST_DRAWS)
    # Scaling a population distribution would change the model, not a prior belief.
    parts = {"prior": model._scaled_priors(graph), "likelihood": list(model.observed)}
    work = _MOST_DRAWS * sum(values.size for values in model.observed.values())
    variables = parts["prior"] + parts["likelihood"]
    density = model._log_density(graph, variables, work, fit.settings.usable_cores)
    powers = model._likelihood_weights()

    def totals(point: Values) -> dict[str, np.ndarray]:
        terms = {name: np.sum(x * powers.get(name, 1)) for name, x in density(point).items()}
        return {part: np.asarray(sum(terms[name] for name in parts[part])) for part in parts}

    logs = graphs.over_draws(graph, totals, draws)
    reported = fit.reported.drop_vars(model.monitors, errors="ignore")
    names, values = flatten(reported.sel(draw=draws.draw))
    varies = np.ptp(values, axis=(1, 2)) > 0
    posterior = xr.Dataset({"value": (("quantity", "chain", "draw"), values[varies])}, logs.coords)
    tree = xr.DataTree.from_dict(
        {"posterior": posterior} | {f"log_{part}": logs[[part]] for part in parts}
    )
    moved = {part: np.zeros(varies.sum()) for part in parts}
    for part in parts:
        if np.ptp(logs[part].to_numpy()) > 1e-9:  # ArviZ raises on a flat one, which moves nothing
            moved[part] = az.psense(tree, group=part)["value"].to_numpy()
    table = pd.DataFrame(moved, index=pd.Index(names)[varies])
    sensitive = table["prior"] >= THRESHOLD
    table["diagnosis"] = np.select(
        [sensitive & (table["likelihood"] >= THRESHOLD), sensitive],
        ["prior and data both matter, and may conflict", "the prior dominates"],
        "insensitive to the prior",
    )
    worst = table[sensitive].sort_values("prior", ascending=False).index
    verdict = (
        f"The prior influences {listing(worst)}: justify it, or report these under other priors."
        if len(worst)
        else f"None of the {len(table)} quantities moves much when the prior is power-scaled."
    )
    plot = partial(sensitivity_plot, table, THRESHOLD)
    return CheckResult("Prior sensitivity", verdict, table, plot, passed=not len(worst))
