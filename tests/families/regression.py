"""The contract suite's rows, and the tiny regression that each family is tried on."""

import copy
from types import SimpleNamespace

import numpy as np
import pymc as pm
from scipy.special import expit

from bayes_edu.data.summary import DataSummary
from bayes_edu.families import choose_family
from bayes_edu.families.records import Rescaling
from bayes_edu.families.update import update
from bayes_edu.inference.sampler import Sampler

BOTH = {"noise_by": ("teacher", "student")}
#: For each family: how it scores a standard normal, its options, and what "auto" must choose.
ROWS = {
    "normal": (lambda z: 50 + 10 * z, {"option": "normal"}, "normal"),
    "curved": (np.sinh, BOTH, "curved"),
    "floor and ceiling": (lambda z: np.clip(100 * expit(z), 30, 75), BOTH, "curved"),
    "pass or fail": (lambda z: 1.0 * (z > -0.7), {"noise_by": ("teacher",)}, "levels"),
    "rubric": (lambda z: 1.0 + np.digitize(z, [-1.3, -0.6, 0.2, 0.7]), BOTH, "levels"),
    "counts": (lambda z: np.floor(np.exp(1 + 0.7 * z)), {}, "levels"),
    "bernoulli": (lambda z: 1.0 * (z > 0.5), {"logit": True}, "logit"),
    "ordered logit": (lambda z: 2.0 * np.digitize(z, [-1, 0, 0.6]), {"logit": True}, "logit"),
}
WITH_UPDATE = [name for name, row in ROWS.items() if row[2] != "logit"]


def family_of(name):
    score, options, _ = ROWS[name]
    scores = score(np.random.default_rng(0).normal(size=600))
    options = {"option": "auto"} | options
    return choose_family(scores=scores, labels={}, summary=DataSummary(), **options), scores


class Regression:
    """``intercept + slope x + gain w``, with one prior of each kind that a rescaling meets."""

    def __init__(self, family, scores, learn_noise=None):
        rng, rows = np.random.default_rng(1), scores.size
        self.family, self.observed, self.priors = family, {"score": scores}, family.priors()
        self.learn_noise = family.fixed_noise is None if learn_noise is None else learn_noise
        self.x, self.w = rng.normal(size=(2, rows))
        self.index = {"teacher": np.arange(rows) % 3, "student": np.arange(rows) // 4}
        self.coords = {dim: np.unique(index) for dim, index in self.index.items()} | family.coords
        self.coords["row"] = np.arange(rows)

    def predictor(self, values):
        return values["intercept"] + values["slope"] * self.x + values["gain"] * self.w

    def to_pymc(self):
        centre, spread = self.family.centre, self.family.spread
        with pm.Model(coords=self.coords) as graph:
            pm.Normal("intercept", centre + spread / 4, spread / 2)
            pm.Normal("slope", 0, spread / 2)
            pm.LogNormal("gain", np.log(spread / 3), 0.5)
            noise_sd = pm.HalfNormal("noise_sd", spread) if self.learn_noise else 1.0
            arguments = (self.priors, self.observed["score"], "row", self.index)
            self.family.observe("score", self.predictor(graph), noise_sd, *arguments)
        return graph

    def _with_outcomes(self, outcomes):
        other = copy.copy(self)
        other.observed = outcomes
        return other

    def _reported(self, draws):
        return self.family.reported(draws)

    def _sampler(self):
        family, own = self.family, ["intercept", "slope", "gain", *["noise_sd"] * self.learn_noise]
        data = family.data(self.observed["score"], self.priors, self.index)

        def start(rng):
            values = {"intercept": family.centre} | dict.fromkeys(own[1:], family.spread / 2)
            return values | family.start(rng, self.coords)

        def state(values):
            inner = family.state(values, data)
            fields = {"noise_sd": np.ones(1)} | inner._asdict()
            fields |= {name: np.array(values[name], float).reshape(1) for name in own}
            for which, dim in enumerate(family.noise_by):
                fields[f"{dim}_noise_raw"] = inner.noise_raw[which]
            return SimpleNamespace(inner=inner, **fields)

        free = dict.fromkeys(own, ()) | family.free
        return Sampler(self._sweep, data, None, start, state, free, self.coords)

    def _sweep(self, state, data, _, rng, sweeps, tuning):
        """Update the family, then the regression from its working response."""
        spread = self.family.spread
        mean, sd = self.family.centre + spread / 4, spread / 2
        for _ in range(sweeps):
            priors = Rescaling(
                *(state.intercept[0], mean, sd, 1.0, (state.slope[0] / sd) ** 2),
                *(np.log(state.gain[0] * 3 / spread) / 0.5**2, 1 / 0.5**2),
                *(self.learn_noise * x for x in (1.0, (state.noise_sd[0] / spread) ** 2)),
            )
            predictor = self.predictor(vars(state))
            shift, stretch, noise = update(
                state.inner, data, predictor, state.noise_sd, priors, rng, tuning
            )
            state.intercept[:] = shift + stretch * state.intercept
            state.slope *= stretch
            state.gain *= stretch
            state.noise_sd *= noise
            precisions = state.weights / state.noise_sd**2
            for value, column, prior in ((state.intercept, 1, mean), (state.slope, self.x, 0)):
                rest = state.working - self.predictor(vars(state)) + value * column
                information = np.sum(precisions * column**2) + sd**-2
                pull = np.sum(precisions * column * rest) + prior / sd**2
                value[:] = rng.normal(pull / information, information**-0.5)
            for value, log_prior in (
                (state.gain, lambda gain: -((np.log(gain * 3 / spread) / 0.5) ** 2) / 2),
                (state.noise_sd, lambda noise_sd: np.log(noise_sd) - (noise_sd / spread) ** 2 / 2),
            )[: 1 + self.learn_noise]:
                before, level = value[0], self._log_likelihood(state) + log_prior(value[0])
                value *= rng.lognormal(0, 2 / np.sqrt(self.x.size))
                if self._log_likelihood(state) + log_prior(value[0]) < level - rng.exponential():
                    value[:] = before

    def _log_likelihood(self, state):
        squares = state.weights @ (state.working - self.predictor(vars(state))) ** 2
        return -squares / (2 * state.noise_sd[0] ** 2) - self.x.size * np.log(state.noise_sd[0])
