"""How well the slope is identified.

No control student's trait is measured, so the control arm's slope is known through covariates
that predict the trait, much as an instrument would be. That the slope left its prior proves
nothing: the treated arm alone fixes the sum of the two slopes.
"""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import chdtrc

from bayes_edu.checks.result import CheckResult
from bayes_edu.inference.draws import spaced
from bayes_edu.models.stratification.data.specification import Specification
from bayes_edu.models.stratification.data.trial import Trial
from bayes_edu.models.stratification.plots import prior_plot
from bayes_edu.models.stratification.predict import LatentOutcomes
from bayes_edu.models.stratification.quantities import (
    columns_of,
    mean_slope,
    of_arm,
    stacked,
)
from bayes_edu.priors import Priors

_LEAST = {"trait_r2": 0.05, "trait_signal": 10.0, "prior_sd_ratio": 0.8, "proportionality_p": 0.01}
_LATENT_DRAWS = 12
_MOST = {"prior_shift": 0.5}
_MEANINGS = {
    "trait_r2": "share of the trait's variance that covariates predict",
    "trait_signal": "their chi-square in predicting the trait, less the 1 that each adds by chance",
    "trait_f": "their F statistic, which idle covariates dilute",
    "prior_sd_ratio": "slope's SD with both slopes' prior SDs halved, over its SD now",
    "prior_shift": "move of its mean under that prior, in posterior SDs",
    "proportionality_p": "p value: covariates moderate the effect only through the trait",
}


def _trait_coefficients(trial: Trial, draws: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mean and covariance of the standardized coefficients."""
    values = columns_of(draws, "trait_coefficients") * trial.design.scale
    return values.mean(axis=0), np.atleast_2d(np.cov(values.T, ddof=0))


def _strength(trial: Trial, draws: xr.Dataset) -> dict[str, float]:
    """Measure how well covariates predict the trait, less what noise in the coefficients adds."""
    x = trial.covariates
    if not x.size:
        return {"trait_r2": 0.0, "trait_signal": 0.0, "trait_f": 0.0}
    (mean, covariance), gram = _trait_coefficients(trial, draws), x.T @ x / len(x)
    explained = mean @ gram @ mean - np.sum(gram * covariance)
    total = float((draws["sample_trait_sd"] ** 2).mean())
    wald = mean @ np.linalg.pinv(covariance) @ mean
    share, signal = min(max(explained / total, 0), 1), max(wald - mean.size, 0)
    return {"trait_r2": share, "trait_signal": signal, "trait_f": wald / mean.size}


def _tighter_prior(priors: Priors, draws: xr.Dataset) -> np.ndarray:
    """Return the weights that halve the prior SDs of both slopes. They are bounded."""
    logs = sum(
        -1.5 * (columns_of(draws, name)[:, 0] / priors[name]["sigma"]) ** 2
        for name in ("control_slope", "effect_slope")
    )
    weights = np.exp(logs - np.max(logs))
    return weights / weights.sum()


def _proportionality(trial: Trial, draws: xr.Dataset, outcome: np.ndarray, treated: int) -> float:
    """Test that the arms' coefficients differ by the slope times the trait's coefficients.

    The coefficients come from least squares within groups. NaN if fewer than two can be compared.
    """
    arm, count = trial.arm[trial.tested], len(trial.design.names)
    values = pd.DataFrame(np.column_stack([trial.covariates[trial.tested], outcome]))
    cells = values.groupby([arm, *trial.level[trial.tested].T])
    within = (values - cells.transform("mean")).to_numpy()
    first = cells.cumcount().to_numpy() == 0
    varies = np.all([within[arm == z, :count].std(axis=0) > 1e-8 for z in (0, treated)], axis=0)
    if varies.sum() < 2:
        return np.nan
    difference, variance = np.zeros(varies.sum()), np.zeros((varies.sum(),) * 2)
    for z in (0, treated):
        x, y = within[arm == z, :count][:, varies], within[arm == z, count]
        spare = np.sum(~first[arm == z]) - x.shape[1]
        if spare < 20 or np.linalg.matrix_rank(x) < x.shape[1]:
            return np.nan
        inverse = np.linalg.inv(x.T @ x)
        coefficients = inverse @ x.T @ y
        difference += coefficients if z else -coefficients
        variance += inverse * np.sum((y - x @ coefficients) ** 2) / spare
    mean, covariance = _trait_coefficients(trial, draws)
    slope = float(mean_slope(draws).mean())
    treated_slope = slope + float(draws["control_slope"].mean())
    # The treated arm's coefficients and the trait's share the same students' residual traits.
    shared = treated_slope * float((draws["trait_sd"] ** 2).mean()) * inverse
    variance += slope**2 * covariance[np.ix_(varies, varies)] - 2 * slope * shared
    precision, mean = np.linalg.pinv(variance), mean[varies]
    left = difference - mean * (mean @ precision @ difference) / (mean @ precision @ mean)
    return float(chdtrc(mean.size - 1, max(left @ precision @ left, 0)))


def _latent_outcomes(spec: Specification, raw: xr.Dataset, outcome: np.ndarray) -> list[np.ndarray]:
    """Return the outcome on the latent scale, since a bounded one would flatten one arm's slopes.

    That scale differs between draws, so a verdict rests on several.
    """
    some = spaced(raw, _LATENT_DRAWS)
    places = np.ndindex(some.sizes["chain"], some.sizes["draw"])
    draws = (some.isel(chain=[chain], draw=[draw]) for chain, draw in places)
    latents = (LatentOutcomes.of(spec, draw, outcome) for draw in draws)
    return [(latent.mean + latent.sd * latent.residual)[0] for latent in latents]


def _verdict(table: pd.DataFrame) -> str:
    value, fine = table["value"], table["fine"]
    predicted = f"covariates predict {value['trait_r2']:.0%} of the trait's variance"
    reasons = []
    if not value["trait_f"]:
        reasons.append("there is no covariate to predict the trait")
    elif not (fine["trait_r2"] and fine["trait_signal"]):
        reasons.append(f"{predicted} (chi-square {value['trait_signal']:.1f} above chance)")
    if not fine["prior_sd_ratio"]:
        reasons.append("the prior sets much of its interval")
    verdict = (
        f"The slope is weakly identified: {', and '.join(reasons)}. These data cannot tell "
        "reliably how the effect varies with the trait. The average effect does not rest on that."
        if reasons
        else f"The slope is identified through the covariates: {predicted}. This assumes that "
        "their direct effects are the same in both arms."
    )
    # A steep slope moves under a tighter prior however well it is identified.
    if not (reasons or fine["prior_shift"]):
        verdict += (
            f" Halving the prior SDs would move it by {value['prior_shift']:.1f} posterior SDs, "
            "so report it under other priors too."
        )
    if not fine["proportionality_p"]:
        verdict += (
            " Covariates moderate the effect in a way that the trait does not explain "
            f"(p = {value['proportionality_p']:.2g}), so the slope may be crediting the trait "
            "with their own moderation."
        )
    elif np.isnan(value["proportionality_p"]) and not reasons:
        verdict += " With these covariates, the assumption cannot be tested."
    return verdict


def identification(
    spec: Specification,
    priors: Priors,
    draws: xr.Dataset,
    raw: xr.Dataset,
    outcome: np.ndarray,
    label: str,
) -> CheckResult:
    """Gather the measures and judge them. See ``StratificationFit.identification``.

    ``draws`` are the reported quantities, with ``sample_trait_sd``.
    """
    trial, tables, slopes = spec.trial, {}, {}
    outcomes = [outcome] if spec.family.plain else _latent_outcomes(spec, raw, outcome)
    # With many covariates, chance alone would pass the usual limit.
    signal = max(_LEAST["trait_signal"], 2.33 * np.sqrt(2 * len(trial.design.names)))
    limits = _LEAST | _MOST | {"trait_signal": signal}
    for arm, name in zip(trial.logged, trial.logged_names, strict=True):
        own = of_arm(draws, name)
        slope, weights = slopes[name] = (
            mean_slope(own).to_numpy().ravel(),
            _tighter_prior(priors, own),
        )
        mean, sd = weights @ slope, max(slope.std(), 1e-300)
        values = _strength(trial, own) | {
            "prior_sd_ratio": np.sqrt(weights @ (slope - mean) ** 2) / sd,
            "prior_shift": abs(mean - slope.mean()) / sd,
            "proportionality_p": np.median(
                [_proportionality(trial, own, y, arm) for y in outcomes]
            ),
        }
        table = pd.DataFrame({"value": values, "limit": limits}).loc[list(_MEANINGS)]
        beyond = (table["value"] - table["limit"]) * np.where(table.index.isin(_MOST), 1, -1)
        tables[name] = table.assign(fine=~(beyond > 0), meaning=pd.Series(_MEANINGS))
    verdict = " ".join(f"{name}: " * trial.several + _verdict(x) for name, x in tables.items())
    passed = all(table["fine"].drop("prior_shift").all() for table in tables.values())
    plot = partial(prior_plot, slopes, label)
    return CheckResult("Identification of the slope", verdict, stacked(trial, tables), plot, passed)
