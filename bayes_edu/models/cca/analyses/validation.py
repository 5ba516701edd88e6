"""The canonical correlation in held-out forms."""

from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_edu.checks.cross_validation import assign_folds
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError
from bayes_edu.inference.draws import pooled
from bayes_edu.models.cca.analyses.classical import unit_variates
from bayes_edu.models.cca.canonical import item_correlations
from bayes_edu.models.cca.careless import careless_chances
from bayes_edu.models.cca.plots import score_plot
from bayes_edu.models.cca.predict import NewForms, expected_residuals
from bayes_edu.output.tables import PROB

if TYPE_CHECKING:
    from bayes_edu.models.cca.model import ProbabilisticCCA


@dataclass(frozen=True)
class HeldOutCorrelation:
    """Score held-out forms with weights from the rest, and correlate the two scores."""

    model: "ProbabilisticCCA"

    def split(self, folds: int, rng: np.random.Generator) -> np.ndarray:
        """Deal the forms at random, in the model's own order."""
        if self.model.options["dimensions"] == 0:
            raise DataError("With dimensions=0 there is no canonical correlation to validate.")
        return assign_folds(len(self.model.forms.order), folds, rng)

    def score(self, held_out: np.ndarray, replicate: Replicate) -> pd.DataFrame:
        """Return both scores of the held-out forms that answer both sets, and their sincerity."""
        table = self.model.tables["data"].iloc[self.model.forms.order]
        # A fold without a link would have no weights, so each is made to have at least one.
        linked = {"dimensions": self.model.options["dimensions"] or 1, "drop_uniform": False}
        priors = {name: p for name, p in self.model.priors.changes.items() if name != "rank"}
        train = self.model._rebuilt({"data": table[~held_out]}, **linked, priors=priors)
        fit, forms, test = replicate.fit(train), train.forms, Table(table[held_out], "data")
        first = fit.idata["posterior"].to_dataset().sel(dimension=1)
        weights = np.hstack([pooled(first[f"{side}_weights"]).mean(axis=0) for side in "xy"])
        correlation = pooled(first["item_correlation"]).mean(axis=0)
        answers = forms.items.read(test, slice(None), bounded=False)
        new = NewForms(answers, *forms.adjustment.apply(test, blank_unseen=True))
        terms = expected_residuals(forms, fit.raw, new, fit.settings.seed)
        terms *= unit_variates(weights, correlation, forms.items.split)
        parts = {side: forms.items.part(side) for side in "xy"}
        scores = {side: terms[:, part].sum(axis=1) for side, part in parts.items()}
        chances = careless_chances(forms, fit._careless, answers, slice(None))
        answered = [~np.isnan(answers[:, part]).all(axis=1) for part in parts.values()]
        frame = pd.DataFrame(scores | {"sincere": 1 - chances.sum(axis=1)}, test.frame.index)
        return frame[answered[0] & answered[1]]

    def judge(self, predictions: pd.DataFrame) -> CheckResult:
        """Pool the folds, with Fisher's interval. A form counts as far as it is sincere."""
        sincere = predictions["sincere"].clip(lower=0)
        moments = np.cov(predictions["x"], predictions["y"], ddof=0, aweights=sincere)
        held_out, forms = item_correlations(moments)[0, 1], round(sincere.sum())
        reach = NormalDist().inv_cdf((1 + PROB) / 2) / np.sqrt(max(forms - 3, 1e-9))
        lower, upper = np.tanh(np.arctanh(held_out) + np.array([-reach, reach]))
        row = {"correlation": held_out, "lower": lower, "upper": upper, "forms": forms}
        verdict = (
            f"In {forms:,} held-out forms the first pair of scores correlates {held_out:.2f} "
            f"(roughly {lower:.2f} to {upper:.2f}), "
            + ("so the link carries over to new forms." if lower > 0 else "which shows no link.")
        )
        if (sincere < 1).any():
            verdict += " Careless forms are not counted."
        if self.model.forms.items.ordinal:
            verdict += " Scores from ratings correlate less than the latent opinions do."
        plot = partial(score_plot, predictions[sincere > 0.5])
        return CheckResult("Cross-validation", verdict, pd.DataFrame([row], ["held out"]), plot)
