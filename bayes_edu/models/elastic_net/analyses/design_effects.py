"""Widen a posterior to what the survey's design allows (after Williams and Savitsky 2021).

There are too few replicates for a whole sandwich matrix, so each coefficient gets a design effect
of its own, shrunk towards that of the others.
"""

import numpy as np
import xarray as xr
from scipy import sparse

from bayes_edu.models.elastic_net.predict import SHIFTS, slopes_of
from bayes_edu.models.elastic_net.sampler.laplace import Working
from bayes_edu.models.elastic_net.sampler.layout import lay_out, term_places
from bayes_edu.models.elastic_net.sampler.state import Target


def _scores(target: Target) -> np.ndarray:
    """Return each row's unweighted share in the slope of the log likelihood, at the mode."""
    sample, mode, gaps = target.sample, target.prepare().mode, slice(*target.places[:2])
    layout, source = lay_out(sample, condense=False)
    working = Working(layout, target.nested)
    root, residuals = working.linearize(mode)
    scores = working.whiten(working.terms, root, mode.scales)
    scores *= working.whiten(residuals[:, None], root, mode.scales)
    shares = (1 / sample.survey.weights[source]).astype(np.float32)
    scores = sparse.csr_array((shares, (source, np.arange(source.size)))) @ scores
    if (widths := mode.coefficients[gaps]).size:
        level = sample.family.codes(sample.outcomes)  # type: ignore[attr-defined]
        inside = level == np.arange(1, widths.size + 1)
        scores[:, gaps] = widths * (
            scores[:, gaps] + inside / np.expm1(widths) / sample.survey.kish
        )
    return scores


def _shrunk(squares: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return each column's sum over what the model expects, shrunk as its noise calls for."""
    totals = squares.sum(axis=0) + 1e-300
    logs = np.log(np.clip(totals / expected, 0.25, None))
    noise = 2 / 3 * np.sum((squares / totals) ** 2, axis=0) + 1e-3  # the variance of each log
    centre = np.average(logs, weights=1 / noise)
    between = max(np.sum((logs - centre) ** 2) / (logs.size - 1) - noise.mean(), 0)
    return np.exp(centre + (logs - centre) * between / (between + noise) + noise.min() / 2)


def widening(target: Target) -> np.ndarray:
    """Return the factor on the posterior SD of the intercept, and then of each term."""
    metric, places = target.prepare().metric, np.append(0, term_places(target.sample))
    deviations = target.sample.survey.deviations(_scores(target)) * metric.prior_sd
    directions, curvature = metric.directions[:, places].astype(float), metric.curvature
    # In units of the prior's SD: each replicate's estimate, and the model's variances.
    moved = (deviations @ metric.directions.T / (1 + curvature)) @ directions
    sampling = curvature / (1 + curvature) ** 2 @ directions**2 + 1e-300
    posterior = np.maximum(1 - curvature / (1 + curvature) @ directions**2, sampling)
    # A design can add to the sampling variance alone. Replicates never narrow an interval.
    effects = np.maximum(np.nan_to_num(_shrunk(moved**2, sampling), nan=1.0), 1)
    return np.sqrt(1 + (effects - 1) * sampling / posterior)


def with_design_shifts(draws: xr.Dataset, factors: np.ndarray, names: list[str]) -> xr.Dataset:
    """Add the shifts that spread one run's draws about their mean by these factors."""
    values = np.dstack([draws["centred_intercept"], slopes_of(draws)])
    shifts = (factors - 1) * (values - values.mean(axis=(0, 1)))
    return draws.assign_coords(predictor=names).assign(
        {
            SHIFTS["centred_intercept"]: (("chain", "draw"), shifts[..., 0]),
            SHIFTS["slopes"]: (("chain", "draw", "predictor"), shifts[..., 1:]),
        }
    )
