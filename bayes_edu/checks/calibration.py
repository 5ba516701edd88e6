"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023)."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayes_edu.checks.criterion import outliers, z_limit
from bayes_edu.checks.plots import rank_plot
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.errors import listing, whole_number
from bayes_edu.inference.draws import flatten, points, spaced

if TYPE_CHECKING:
    from bayes_edu.model import Model

_THINNED_DRAWS = 100  # a quarter of a converged fit's least ESS, so nearly independent
_MOST_ELEMENTS = 12  # of one variable; more would only dilute the test


def _fractional_rank(truth: float, draws: np.ndarray, rng: np.random.Generator) -> float:
    """Return the truth's rank on (0, 1), uniform under calibration even with ties."""
    tied = np.isclose(draws, truth, rtol=1e-12, atol=0)
    below = np.sum((draws < truth) & ~tied)
    return float((below + rng.uniform() * (tied.sum() + 1)) / (draws.size + 1))


def _ranks(model: "Model", replicate: Replicate) -> pd.Series:
    simulation = model.simulate(None, replicate.rng)
    fit = replicate.fit(simulation.model)
    thinned = spaced(fit.reported, _THINNED_DRAWS)
    true_names, true_values = flatten(simulation.reported.expand_dims(["chain", "draw"]))
    truth = dict(zip(true_names, true_values.ravel(), strict=True))
    ranks = {}
    for variable in thinned.data_vars:
        for name, draws in list(zip(*flatten(thinned[[variable]]), strict=True))[:_MOST_ELEMENTS]:
            if name in truth:
                ranks[name] = _fractional_rank(truth[name], draws, replicate.rng)
    # Ranks of parameters alone would pass a sampler that ignores the data.
    graph, observed = simulation.model.to_pymc(), simulation.model.observed
    work = _THINNED_DRAWS * sum(values.size for values in observed.values())
    density = simulation.model._log_density(graph, list(observed), work)
    true_point = {str(name): values.to_numpy() for name, values in simulation.truth.items()}
    at_truth, *at_draws = (
        density(point) for point in [true_point, *points(spaced(fit.raw, _THINNED_DRAWS))]
    )
    for name in observed:
        totals = np.array([terms[name].sum() for terms in at_draws])
        rank = _fractional_rank(at_truth[name].sum(), totals, replicate.rng)
        ranks[f"log_likelihood[{name}]"] = rank
    return pd.Series(ranks)


def uniformity(ranks: pd.DataFrame) -> pd.DataFrame:
    """Return z-scores for a shift in each column of fractional ranks, and for a wrong spread."""
    from scipy.stats import chi2

    scores, count = ndtri(ranks), ranks.count()
    # Both statistics have exact distributions when the ranks are uniform.
    spread = ndtri(np.clip(chi2.cdf((scores**2).sum(), count), 1e-15, 1 - 1e-15))
    return pd.DataFrame({"shift_z": scores.sum() / np.sqrt(count), "spread_z": spread})


def calibrate(model: "Model", replicates: int, options: Mapping[str, Any]) -> CheckResult:
    """Test that the truth ranks uniformly among posterior draws. See ``Model.calibrate``."""
    count = whole_number("replicates", replicates, least=10)
    done = run_replicates(partial(_ranks, model), count, options, "Calibration")
    ranks = pd.DataFrame(done.results).T
    table = uniformity(ranks)
    failing = list(dict.fromkeys(outliers(table.stack()).index.get_level_values(0)))
    limit = z_limit(table.size)
    table["coverage_90"] = ranks.apply(lambda column: column.dropna().between(0.05, 0.95).mean())
    table["calibrated"] = ~table.index.isin(failing)
    verdict = (
        f"Not calibrated: the true values of {listing(failing)} do not rank uniformly"
        if failing
        else f"Calibrated: the true values of all {len(table)} quantities rank uniformly"
    ) + f" among the draws, over {len(ranks)} simulated data sets (limit |z| = {limit:.1f})."
    return CheckResult(
        "Simulation-based calibration",
        verdict + done.caveat,
        table,
        partial(rank_plot, ranks, table),
        passed=not (failing or done.errors),
        details={"ranks": ranks},
        **done.counts,
    )
