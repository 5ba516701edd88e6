"""A sparse model by projection (Piironen, Paasiniemi and Vehtari 2020)."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.errors import DataError, listing, unknown, whole_number
from bayes_edu.inference.prediction import row_chunks
from bayes_edu.inference.quiet import one_blas_thread
from bayes_edu.inference.settings import resolve_seed
from bayes_edu.models.elastic_net.analyses import validation
from bayes_edu.models.elastic_net.analyses.performance import auc, score_rows
from bayes_edu.models.elastic_net.analyses.projection import (
    forward_search,
    least_squares,
    project,
    with_intercept,
)
from bayes_edu.models.elastic_net.analyses.selected import Selection
from bayes_edu.models.elastic_net.data.sample import Sample
from bayes_edu.models.elastic_net.predict import Predictor
from bayes_edu.models.elastic_net.sampler.state import Target
from bayes_edu.output.export import exportable
from bayes_edu.output.tables import number
from bayes_edu.priors import Prior

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.fit import ElasticNetFit

_OPTIONS = ("random_seed", "cores", "progressbar")
_PROJECTED_DRAWS = 400
# A fold needs only each student's mean prediction.
_FOLD_DRAWS, _FOLD_WARMUP, _FOLD_VERSIONS, _BETWEEN_VERSIONS = 300, 40, 5, 4
_LOGISTIC_FLATTENING = 0.346  # normal noise of variance v divides log odds by sqrt(1 + this * v)
_LOSS_NAMES = {"log_loss": "log loss", "mse": "mean squared error"}


def _search(reference: Predictor, most: int) -> Iterator[tuple]:
    """Search for the terms that mimic the reference's predictions for new groups."""
    sample, matrix = reference.sample, reference.sample.matrix
    if sample.binary:
        target = np.clip(reference.probabilities(matrix)[:, 1], 1e-9, 1 - 1e-9)
    else:
        target = reference.intercept.mean() + matrix @ reference.slopes.mean(axis=0)
    exempt, weights = sample.options["unpenalized"], sample.survey.weights
    steps = forward_search(matrix, sample.design.sources, exempt, target, weights, sample.binary)
    return islice(steps, most + 1)


def _with_lost_variance(
    reference: Predictor, used: np.ndarray, coefficients: np.ndarray, lost: np.ndarray
) -> Predictor:
    """Complete a projection by least squares: what it and the groups leave out becomes noise.

    With one row of ``coefficients``, the reference's other parameters are at their means.
    """
    others, groups = dict(reference.others), np.sum(reference.group_sds**2, axis=1, keepdims=True)
    if len(coefficients) == 1:
        others = {name: x.mean(axis=0, keepdims=True) for name, x in others.items()}
        groups = groups.mean()
    lost = lost[:, None] + groups
    if reference.sample.normal:
        others["noise_sd"] = np.sqrt(others["noise_sd"] ** 2 + lost)
    else:
        flatter = np.sqrt(1 + _LOGISTIC_FLATTENING * lost)
        coefficients, others["cutpoint_gaps"] = (
            coefficients / flatter,
            others["cutpoint_gaps"] / flatter,
        )
    return reference.with_terms(used, coefficients, others=others)


def _project_draws(reference: Predictor, used: np.ndarray, start: np.ndarray) -> Predictor:
    """Project each draw, with the groups' intercepts averaged out."""
    sample, weights = reference.sample, reference.sample.survey.weights
    terms, rows, lost = with_intercept(sample.matrix[:, used]), [], []
    nodes, masses = np.polynomial.hermite_e.hermegauss(9 if len(sample.groups) else 1)
    spreads = np.linalg.norm(reference.group_sds, axis=1)
    for chunk in row_chunks(len(spreads), len(terms)):
        linear = reference.slopes[chunk] @ sample.matrix.T + reference.intercept[chunk, None]
        if sample.binary:
            for log_odds, spread in zip(linear, spreads[chunk], strict=True):
                target = masses / masses.sum() @ expit(log_odds + spread * nodes[:, None])
                rows.append(project(terms, target, weights, start))
        else:
            rows += list(fitted := least_squares(terms, linear.T, weights).T)
            lost += list((linear - fitted @ terms.T) ** 2 @ weights / weights.sum())
    if sample.binary:
        return reference.with_terms(used, np.array(rows))
    return _with_lost_variance(reference, used, np.array(rows), np.array(lost))


def _quick_posterior(
    sample: Sample, priors: Mapping[str, Prior], rng: np.random.Generator
) -> Predictor:
    """Run one short chain through the versions of the data in turn."""
    count, rows = len(sample.versions), []
    first = Target(sample.version(0), priors)
    state = first.state(first.start(rng))
    for place in range(count):
        target = Target(sample.version(place), priors) if place else first
        target.prepare(like=first if place else None)
        target.advance(
            state, target.priors, rng, _BETWEEN_VERSIONS if place else _FOLD_WARMUP, True
        )
        for _ in range(-(-_FOLD_DRAWS // count)):
            target.advance(state, target.priors, rng, 1, False)
            rows.append({name: getattr(state, name).copy() for name in target.free})
    return Predictor.of(sample, {name: np.stack([row[name] for row in rows]) for name in rows[0]})


def _search_fold(
    sample: Sample, priors: Mapping[str, Prior], fold: np.ndarray, most: int, replicate: Replicate
) -> tuple[list[Any], dict[str, np.ndarray]]:
    """Refit and search without a fold. Return the order of entry, and the fold's scored rows.

    Those have a column for each size, and a last one for the full model.
    """
    train, terms = validation.parts(sample, fold == replicate.index)
    train.versions = train.versions[:_FOLD_VERSIONS]
    reference = _quick_posterior(train, priors, replicate.rng)
    outcomes = sample.outcomes[fold == replicate.index]
    steps, weights, scored = list(_search(reference, most)), train.survey.weights, []
    target = reference.intercept.mean() + train.matrix @ reference.slopes.mean(axis=0)
    for _, used, coefficients in steps:
        small = reference.with_terms(used, coefficients[None])
        if not train.binary:
            errors = target - with_intercept(train.matrix[:, used]) @ coefficients
            lost = np.average(errors[None] ** 2, 1, weights)
            small = _with_lost_variance(reference, used, coefficients[None], lost)
        scored.append(score_rows(small, terms[:, used], outcomes))
    scored += scored[-1:] * (most + 1 - len(scored))  # some predictors were constant here
    scored.append(score_rows(reference, terms, outcomes))
    columns = {name: np.column_stack([rows[name] for rows in scored]) for name in scored[0]}
    return [name for name, _, _ in steps[1:]], columns


def _scores(sample: Sample, rows: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Score each column of held-out rows. The last is the full model's."""
    survey, outcome = sample.survey, rows["outcome"][:, 0]
    mean = partial(np.average, axis=0, weights=survey.weights)
    losses = rows[loss := "mse" if sample.normal else "log_loss"]
    # Errors against the best size would vanish beside it, so a chance dip would always win.
    excess, error = np.transpose([survey.mean(own - losses[:, -1]) for own in losses.T])
    table = {loss: mean(losses), "excess": excess, "se": error}
    if sample.binary:
        chances = rows["probability"]
        table["auc"] = [auc(own, outcome, survey.weights)[0] for own in chances.T]
        table["accuracy"] = mean(np.where(chances > 0.5, rows["outcome"], 1 - rows["outcome"]))
    else:
        variance = mean((sample.outcomes - mean(outcome)) ** 2).mean()
        table |= {"r_squared": 1 - mean(rows["mse"]) / variance, "rmse": mean(rows["mse"]) ** 0.5}
    return pd.DataFrame(table)


def _stability(
    labels: Mapping[str, str], chosen: list[Any], orders: list[list[Any]]
) -> pd.DataFrame:
    in_folds = [name for order in orders for name in order[: len(chosen)]]
    names = list(dict.fromkeys(chosen + in_folds))
    columns = {
        "label": [labels.get(str(name), "") for name in names],
        "selected": np.array([name in chosen for name in names], bool),
        "share_of_folds": [in_folds.count(name) / len(orders) for name in names],
    }
    return pd.DataFrame(columns, pd.Index(names, name="predictor"))


def select(
    fit: "ElasticNetFit", size: int | None, max_size: int, folds: int, options: Mapping[str, Any]
) -> Selection:
    """Validate the search, choose a size and project. See ``fit.select``."""
    for name in options.keys() - set(_OPTIONS):
        raise unknown("option", name, ("size", "max_size", "folds", *_OPTIONS))
    sample, priors, seed = fit.model.sample, fit.model.priors, options.get("random_seed")
    rng = np.random.default_rng(resolve_seed(fit.settings.seed if seed is None else seed))
    candidates = len(set(sample.design.sources) - set(sample.options["unpenalized"]))
    if not candidates:
        raise DataError("Every predictor is exempt from the penalty, so there is none to select.")
    asked = 0 if size is None else whole_number("size", size, 0, candidates)
    most = max(min(whole_number("max_size", max_size), candidates), asked)
    folds = min(whole_number("folds", folds, least=2), sample.survey.cluster.max() + 1)
    fold = validation.split(sample, folds, rng)
    done = run_replicates(
        partial(_search_fold, sample, priors, fold, most),
        folds,
        {**options, "random_seed": rng},
        "Selection",
    )
    for error in done.errors.values():
        raise error
    held_out = {name: np.empty((len(fold), most + 2)) for name in done.results[0][1]}
    for index, (_, columns) in done.results.items():
        for name, values in columns.items():
            held_out[name][fold == index] = values
    scores = _scores(sample, held_out)
    performance, reference = (
        scores.iloc[:-1].rename_axis("size"),
        scores.iloc[-1].rename("all predictors"),
    )
    excess, best = performance["excess"], performance["excess"].idxmin()
    enough = performance.index[excess <= excess[best] + performance["se"].fillna(0)]
    rule = "as asked"
    if size is None:
        size, rule = int(enough.min()), "by the one-standard-error rule"
    with one_blas_thread():
        steps = list(_search(fit._predictor(), most))
        projected = _project_draws(fit._predictor(_PROJECTED_DRAWS), *steps[size][1:])
    loss = performance[measure := scores.columns[0]]
    performance.insert(0, "added", ["", *(name for name, _, _ in steps[1:])])
    chosen = [name for name, _, _ in steps[1 : size + 1]]
    stability = _stability(
        fit.model.tables["data"].attrs["labels"],
        chosen,
        [order for order, _ in done.results.values()],
    )
    verdict = (
        f"{size} of {candidates:,} penalized predictors were selected {rule}. Over {folds} folds, "
        f"held-out {_LOSS_NAMES[measure]} is {number(loss[size])} with that many, "
        f"{number(reference[measure])} with all and {number(loss[0])} with none."
    )
    if not size and len(sample.groups):
        verdict += " That is for new groups; the fit's coefficients may be clear within groups."
    if most < candidates and excess[best] > 2 * performance["se"][best]:
        verdict += " All predictors together predict clearly better than any size tried."
    if most < candidates and best > 0.9 * most:
        verdict += " The loss was still falling at the largest size, so raise max_size."
    if len(shaky := stability.query("selected and share_of_folds < 0.7").index):
        verdict += f" Chosen in under 70% of folds, so others could stand in: {listing(shaky, 8)}."
    if not fit.diagnostics.converged:
        verdict += " The fit has not converged, so none of this is reliable."
    performance, stability = exportable(performance), exportable(stability)
    return Selection(size, performance, reference, stability, verdict, fit, projected)
