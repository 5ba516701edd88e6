"""Bind the sweep to a sample, and translate between the graph's variables and a chain."""

from collections.abc import Mapping
from threading import Lock
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from bayes_edu.families import Logit
from bayes_edu.inference.sampler import Sampler, Values
from bayes_edu.models.elastic_net.data.sample import Sample
from bayes_edu.models.elastic_net.sampler.laplace import Point, approximate
from bayes_edu.models.elastic_net.sampler.layout import lay_out, places_of, unit_levels
from bayes_edu.models.elastic_net.sampler.moves import moves_of, plan_moves
from bayes_edu.models.elastic_net.sampler.records import (
    FIRST_CROSSED_SD,
    INNER_SD,
    MIXING,
    NOISE_SD,
    OUTER_SD,
    PENALTY,
    TAILS,
    Chain,
    Hyperpriors,
    Layout,
    Metric,
    Moves,
    Tuning,
)
from bayes_edu.models.elastic_net.sampler.sweep import sweep
from bayes_edu.priors import Prior

_SCALES = {"penalty": PENALTY, "mixing": MIXING, "tails": TAILS, "noise_sd": NOISE_SD}
_IN_OUTCOME_UNITS = ("centred_intercept", "_coefficients", "_sd")


class Prepared(NamedTuple):
    """What the kernels read, and the mode that chains start about."""

    layout: Layout
    metric: Metric
    moves: Moves
    mode: Point


def _hyperpriors(sample: Sample, priors: Mapping[str, Prior]) -> Hyperpriors:
    family, unit = sample.family, sample.family.spread
    free = [
        priors["intercept"],
        *(priors["unpenalized_coefficients"] for _ in range(sample.exempt)),
    ]
    mean, sd = (np.array([prior[key] for prior in free]) / unit for key in ("mu", "sigma"))
    if isinstance(family, Logit):
        log_gaps, sigma = family.gap_prior(priors)
        mean, sd = np.append(mean, log_gaps), np.append(sd, np.full(log_gaps.size, sigma))
    else:
        mean[0] -= family.centre / unit

    def parameter(name: str, key: str) -> float:
        return priors[name][key] if name in priors else 1.0

    return Hyperpriors(
        mean,
        sd,
        *("penalty" in priors, parameter("penalty", "mu"), parameter("penalty", "sigma")),
        *(parameter(name, key) for name in ("mixing", "tails") for key in ("alpha", "beta")),
        *(parameter(name, "sigma") / unit for name in ("noise_sd", "group_sd")),
    )


class Target:
    """One posterior. Its layout and approximation are made only if a chain needs them.

    A chain lies in one array: its position, its scales, and the effects of clusters and units.
    """

    def __init__(self, sample: Sample, priors: Mapping[str, Prior]) -> None:
        self.sample, self.priors, self.places = (
            sample,
            _hyperpriors(sample, priors),
            places_of(sample),
        )
        groups, places, options = sample.groups, self.places, sample.options
        self.nested, self.terms = groups.outer != groups.inner, int(places.crossed[-1])
        sd_of = {groups.outer: OUTER_SD, groups.inner: INNER_SD}
        sd_of |= {k: place for place, k in enumerate(groups.crossed, FIRST_CROSSED_SD)}
        self.sds = [sd_of[k] for k in range(len(groups))]
        self.scales = np.zeros(FIRST_CROSSED_SD + len(groups.crossed))
        self.scales[self.sds] = self.priors.group_sigma / 2
        self.scales[NOISE_SD] = 0.7 if sample.normal else 1.0
        self.scales[[MIXING, TAILS]] = [
            0.5 if options[x] is None else options[x] for x in ("mixing", "tails")
        ]
        self.scales[PENALTY] = np.exp(self.priors.penalty_mu)
        self._fix_penalty(self.scales)
        units = unit_levels(sample)
        clusters = groups.sizes[groups.outer] if len(groups) else 0
        self.ends = np.cumsum([self.terms, self.scales.size, clusters, units.size])
        spans = {
            groups.outer: np.arange(*self.ends[1:3]),
            groups.inner: self.ends[2] + np.argsort(units),
        }
        spans |= {k: np.arange(*places.crossed[n : n + 2]) for n, k in enumerate(groups.crossed)}
        where = {
            name: ((), [self.terms + place]) for name, place in _SCALES.items() if name in priors
        } | {
            "centred_intercept": ((), [0]),
            "unpenalized_coefficients": (("unpenalized",), range(1, places.log_gaps)),
            "penalized_coefficients": (("penalized",), range(places.penalized, places.crossed[0])),
            "cutpoint_gaps": (("gap",), range(places.log_gaps, places.penalized)),
            "group_sd": (("grouping",) * (len(groups) > 1), [self.terms + k for k in self.sds]),
            "group_raw": (("cluster",), [x for k in range(len(groups)) for x in spans[k]]),
        }
        self.free = {name: dims for name, (dims, source) in where.items() if len(source)}
        self._sizes = [len(where[name][1]) for name in self.free]
        self._source = np.concatenate([where[name][1] for name in self.free])
        units_of = [
            sample.family.spread if x.endswith(_IN_OUTCOME_UNITS) else 1.0 for x in self.free
        ]
        self._unit = np.repeat(units_of, self._sizes)
        self._shift = (self._source == 0) * (sample.family.centre if sample.normal else 0.0)
        learnt = [place for name, place in _SCALES.items() if name in priors]
        self._plan = plan_moves(learnt + self.sds, places)
        self._prepared: Prepared | None = None
        self._lock = Lock()

    def _fix_penalty(self, scales: np.ndarray) -> None:
        if (penalty := self.sample.options["penalty"]) is not None:
            scales[PENALTY] = penalty / self.sample.family.spread / scales[NOISE_SD] ** 2

    def prepare(self, like: "Target | None" = None) -> Prepared:
        """Lay the data out and approximate the posterior, once however many chains ask.

        ``like`` is another version of the same data, whose approximation will do.
        """
        with self._lock:
            if self._prepared is None and like:
                self._prepared = like.prepare()._replace(layout=lay_out(self.sample)[0])
            if self._prepared is None:
                layout = lay_out(self.sample)[0]
                mode, metric = approximate(layout, self.priors, self.scales)
                moves = moves_of(self._plan, layout, mode, metric)
                self._prepared = Prepared(layout, metric, moves, mode)
            return self._prepared

    def _shown(self, packed: np.ndarray) -> np.ndarray:
        """Return the values of all the graph's variables, in the order of ``free``."""
        places = self.places
        if places.log_gaps < places.penalized or places.crossed.size > 1:
            packed = packed.copy()
            gaps = packed[places.log_gaps : places.penalized]
            np.exp(gaps, out=gaps)
            packed[places.crossed[0] : self.terms] /= self._crossed_sds(packed)
        return packed[self._source] * self._unit + self._shift

    def _crossed_sds(self, packed: np.ndarray) -> np.ndarray:
        sds = packed[self.terms + FIRST_CROSSED_SD : self.ends[1]]
        return sds.repeat(np.diff(self.places.crossed))

    def _named(self, shown: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.free, np.split(shown, np.cumsum(self._sizes)[:-1]), strict=True))

    def start(self, rng: np.random.Generator) -> Values:
        """Draw from the approximation with half as much spread again, and scatter the scales."""
        _, metric, _, mode = self.prepare()
        noise, gaps = rng.standard_normal(self.terms), slice(*self.places[:2])
        losses = 1 - 1 / np.sqrt(1 + metric.curvature)
        noise -= (losses * (metric.directions @ noise)) @ metric.directions
        position = mode.coefficients.copy()
        position[gaps] = np.log(position[gaps])
        scales = mode.scales * rng.lognormal(0, 0.5, self.scales.size)
        scales[NOISE_SD] = mode.scales[NOISE_SD] * rng.lognormal(0, 0.05)
        scales[[MIXING, TAILS]] = rng.uniform(0.1, 0.9, 2)
        effects = rng.standard_normal(self.ends[3] - self.ends[1])
        packed = np.concatenate([position + 1.5 * metric.prior_sd * noise, scales, effects])
        return self._named(self._shown(packed))

    def state(self, values: Values) -> SimpleNamespace:
        """Make a chain from values of the free variables, and name the arrays that show them."""
        shown = np.concatenate([np.ravel(values[name]) for name in self.free], dtype=float)
        packed, places = np.zeros(self.ends[-1]), self.places
        position, scales, clusters, units = np.split(packed, self.ends[:-1])
        scales[:] = self.scales
        packed[self._source] = (shown - self._shift) / self._unit
        position[slice(*places[:2])] = np.log(position[slice(*places[:2])])
        position[places.crossed[0] :] *= self._crossed_sds(packed)
        self._fix_penalty(scales)
        chain = Chain(position, scales, clusters, units, 0 * clusters, 0 * units)
        step_size = np.array([0.9 * self.terms**-0.25])
        moves = len(self._plan)
        tuning = Tuning(step_size, np.full(moves, 1.5), np.zeros(moves), np.zeros(1))
        return SimpleNamespace(
            chain=chain, tuning=tuning, packed=packed, shown=shown, **self._named(shown)
        )

    def advance(
        self,
        state: SimpleNamespace,
        priors: Hyperpriors,
        rng: np.random.Generator,
        sweeps: int,
        tuning: bool,
    ) -> None:
        """Make some sweeps of a chain."""
        if sweeps:
            layout, metric, moves, _ = self._prepared or self.prepare()
            sweep(state.chain, state.tuning, layout, metric, moves, priors, rng, sweeps, tuning)
            state.shown[:] = self._shown(state.packed)

    def sampler(self) -> Sampler:
        """Return the sampler of this posterior."""
        return Sampler(
            lambda state, target, *rest: target.advance(state, *rest),
            self,
            self.priors,
            self.start,
            self.state,
            self.free,
            self.sample.coords,
            warmup=150,
        )
