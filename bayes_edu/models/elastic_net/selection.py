"""A sparse model by projection (Piironen, Paasiniemi and Vehtari 2020)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.data.design import Design
from bayes_edu.errors import listing, unknown, whole_number
from bayes_edu.inference.quiet import one_blas_thread
from bayes_edu.inference.settings import resolve_seed
from bayes_edu.models.elastic_net import plots
from bayes_edu.models.elastic_net.cleaning import as_table
from bayes_edu.models.elastic_net.performance import auc, evaluate, mean_and_error
from bayes_edu.models.elastic_net.prediction import Predictor, new_terms, subdesign
from bayes_edu.models.elastic_net.projection import (
    forward_search,
    log_loss,
    project,
    with_intercept,
)
from bayes_edu.output.figures import Plot
from bayes_edu.output.tables import PROB, Summary, html_table, html_text, intervals

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.fit import ElasticNetFit
    from bayes_edu.models.elastic_net.model import ElasticNetLogit

_PROJECTED_DRAWS = 400
_FOLD_DRAWS, _FOLD_WARMUP = 300, 40  # a fold needs only each student's mean probability


@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """A few predictors, with coefficients that mimic the full model for students of new groups.

    Attributes
    ----------
    predictors
        The chosen columns: those exempt from the penalty, then the rest in order of entry.
    size
        How many of them are penalized.
    performance
        For each size: the predictor added, and the cross-validated log loss, AUC and accuracy.
        ``excess`` is the log loss above the full model's, and ``se`` is its standard error.
    reference
        The same figures for the model of all predictors.
    stability
        For each predictor, the share of folds whose own search chose it at this size. Folds share
        most of their students, so a new sample would agree less often.
    verdict
        The result in plain words.
    """

    predictors: list[Any]
    size: int
    performance: pd.DataFrame
    reference: pd.Series
    stability: pd.DataFrame
    verdict: str
    _model: "ElasticNetLogit"
    _design: Design
    _draws: Predictor

    def coefficients(self, standardized: bool = True, prob: float = PROB) -> pd.DataFrame:
        """Return the projected coefficients, in log odds for one SD or else for one raw unit.

        The intervals take the choice of predictors as given.
        """
        draws = self._draws.slopes / (1 if standardized else self._design.scale)
        labels = self._model.labels.loc[self._design.names]
        return labels.to_frame().join(intervals(draws, prob, labels.index))

    def predict(self, new: Any, prob: float = PROB, unseen: str = "error") -> pd.DataFrame:
        """Return probabilities as ``fit.predict`` does, from the chosen columns alone."""
        table = as_table(new, "new")
        return self._draws.table(
            new_terms(self._design, table, unseen), -1, prob, table.frame.index
        )

    def evaluate(self, new: Any, threshold: float = 0.5) -> CheckResult:
        """Score predictions of held-out data, as ``fit.evaluate`` does."""
        return evaluate(self._model, self._design, lambda x, _: self._draws.mean(x), new, threshold)

    def plot(self) -> Plot:
        """Plot held-out performance against the number of predictors."""
        return plots.size_plot(self.performance, self.reference, self.size)

    def plot_stability(self) -> Plot:
        """Plot the share of folds that chose each predictor, leaving out rare alternatives."""
        return plots.stability_plot(self.stability.query("selected or share_of_folds > 0.25"))

    def _shown(self) -> pd.DataFrame:
        table = self.coefficients()
        return table if table["label"].any() else table.drop(columns="label")

    def __repr__(self) -> str:
        return f"{fill(self.verdict, 100)}\n{Summary.of(self._shown(), [])!r}"

    def _repr_html_(self) -> str:
        return html_text(self.verdict) + html_table(self._shown())


def _search(model: "ElasticNetLogit", reference: Predictor, most: int) -> Iterator[tuple]:
    target = np.clip(reference.mean(model.matrix), 1e-9, 1 - 1e-9)
    exempt, sources = model.options["unpenalized"], model.design.sources
    return islice(
        forward_search(model.matrix, sources, exempt, target, model.weights.rows), most + 1
    )


def _quick_posterior(model: "ElasticNetLogit", rng: np.random.Generator) -> Predictor:
    """Run one short chain for each plausible value."""
    count, rows = len(model.options["outcome"]), []
    for value in range(count):
        sampler = model.plausible_value(value)._sampler()
        state = sampler.state(sampler.start(rng))
        sampler.sweep(state, sampler.data, sampler.priors, rng, _FOLD_WARMUP, True)
        for _ in range(-(-_FOLD_DRAWS // count)):
            sampler.sweep(state, sampler.data, sampler.priors, rng, 1, False)
            rows.append({name: x.copy() for name, x in sampler.read(state).items()})
    return Predictor.of(model, {name: np.stack([row[name] for row in rows]) for name in rows[0]})


def _search_fold(
    model: "ElasticNetLogit", fold: np.ndarray, most: int, replicate: Replicate
) -> tuple[list[Any], np.ndarray]:
    """Refit and search without a fold. Return the order of entry, and the fold's log odds.

    There is a column for each size, and a last one for the full model.
    """
    train, terms = model._validation().parts(fold == replicate.index)
    reference = _quick_posterior(train, replicate.rng)
    steps = list(_search(train, reference, most))
    columns = [with_intercept(terms[:, used]) @ coefficients for _, used, coefficients in steps]
    columns += columns[-1:] * (most + 1 - len(columns))  # some predictors were constant here
    columns.append(logit(np.clip(reference.mean(terms), 1e-15, 1 - 1e-15)))
    return [name for name, _, _ in steps[1:]], np.column_stack(columns)


def _scores(model: "ElasticNetLogit", log_odds: np.ndarray) -> pd.DataFrame:
    """Score each column of held-out log odds. The last is the full model's."""
    outcome, weights = model.outcomes.mean(axis=1), model.weights.rows
    losses = log_loss(log_odds, outcome[:, None])
    # Errors against the best size would vanish beside it, so a chance dip would always win.
    rows = [
        (
            np.average(loss, weights=weights),
            *mean_and_error(loss - losses[:, -1], weights, model.clusters),
            auc(odds, outcome, weights),
            np.average(np.where(odds > 0, outcome, 1 - outcome), weights=weights),
        )
        for loss, odds in zip(losses.T, log_odds.T, strict=True)
    ]
    return pd.DataFrame(rows, columns=["log_loss", "excess", "se", "auc", "accuracy"])


def _project_draws(fit: "ElasticNetFit", used: np.ndarray, start: np.ndarray) -> Predictor:
    """Project each of some draws, with the group intercept averaged out by quadrature."""
    model, draws = fit.model, fit._predictor(_PROJECTED_DRAWS)
    nodes, masses = np.polynomial.hermite_e.hermegauss(9 if len(model.groups) else 1)
    terms, log_odds = with_intercept(model.matrix[:, used]), draws.slopes @ model.matrix.T
    rows = []
    for odds, intercept, group_sd in zip(log_odds, draws.intercept, draws.group_sd, strict=True):
        target = masses / masses.sum() @ expit(odds + intercept + group_sd * nodes[:, None])
        rows.append(project(terms, target, model.weights.rows, start))
    projected = np.array(rows)
    return Predictor(projected[:, 0], projected[:, 1:])


def _stability(
    model: "ElasticNetLogit", chosen: list[Any], orders: list[list[Any]]
) -> pd.DataFrame:
    in_folds = [name for order in orders for name in order[: len(chosen)]]
    names, labels = list(dict.fromkeys(chosen + in_folds)), model.tables["data"].attrs["labels"]
    columns = {
        "label": [labels.get(str(name), "") for name in names],
        "selected": np.array([name in chosen for name in names], bool),
        "share_of_folds": [in_folds.count(name) / len(orders) for name in names],
    }
    return pd.DataFrame(columns, pd.Index(names, name="predictor"))


def select(
    fit: "ElasticNetFit", size: int | None, max_size: int, folds: int, options: Mapping[str, Any]
) -> Selection:
    """Validate the search, choose a size and project. See ``ElasticNetFit.select``."""
    for name in options.keys() - {"random_seed", "cores", "progressbar"}:
        raise unknown(
            "option", name, ("size", "max_size", "folds", "random_seed", "cores", "progressbar")
        )
    model, exempt = fit.model, fit.model.options["unpenalized"]
    candidates = len(set(model.design.sources) - set(exempt))
    asked = 0 if size is None else whole_number("size", size, 0, candidates)
    most = max(min(whole_number("max_size", max_size), candidates), asked)
    folds = min(whole_number("folds", folds, least=2), model.clusters.max() + 1)
    rng = np.random.default_rng(resolve_seed(options.get("random_seed", fit.settings.seed)))
    fold = model._validation().split(folds, rng)
    task = partial(_search_fold, model, fold, most)
    done = run_replicates(task, folds, {**options, "random_seed": rng}, "Selection")
    for error in done.errors.values():
        raise error
    log_odds = np.empty((len(fold), most + 2))
    for index, (_, held_out) in done.results.items():
        log_odds[fold == index] = held_out
    scores = _scores(model, log_odds)
    performance, reference = (
        scores.iloc[:-1].rename_axis("size"),
        scores.iloc[-1].rename("all predictors"),
    )
    excess, best = performance["excess"], performance["excess"].idxmin()
    enough = performance.index[excess <= excess[best] + performance["se"]]
    rule = "as asked"
    if size is None:
        size, rule = int(enough.min()), "by the one-standard-error rule"
    with one_blas_thread():
        steps = list(_search(model, fit._predictor(), most))
        _, used, coefficients = steps[size]
        draws = _project_draws(fit, used, coefficients)
    performance.insert(0, "added", ["", *(name for name, _, _ in steps[1:])])
    chosen = [name for name, _, _ in steps[1 : size + 1]]
    stability = _stability(model, chosen, [order for order, _ in done.results.values()])
    verdict = (
        f"{size} of {candidates:,} penalized predictors were selected {rule}. Over {folds} folds, "
        f"held-out log loss is {performance['log_loss'][size]:.4f} with that many, "
        f"{reference['log_loss']:.4f} with all and {performance['log_loss'][0]:.4f} with none."
    )
    if not size and len(model.groups):
        verdict += " That is for new groups; the fit's coefficients may be clear within groups."
    if most < candidates and excess[best] > 2 * performance["se"][best]:
        verdict += " All predictors together predict clearly better than any size tried."
    if most < candidates and best > 0.9 * most:
        verdict += " The loss was still falling at the largest size, so raise max_size."
    if len(shaky := stability.query("selected and share_of_folds < 0.7").index):
        verdict += f" Chosen in under 70% of folds, so others could stand in: {listing(shaky, 8)}."
    if not fit.diagnostics.converged:
        verdict += " The fit has not converged, so none of this is reliable."
    design = subdesign(model.design, used)
    predictors = list(dict.fromkeys(design.sources))
    return Selection(
        predictors, size, performance, reference, stability, verdict, model, design, draws
    )
