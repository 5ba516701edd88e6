"""Update one side's people, and the noise, scales and rank with those people integrated out."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import draw_gaussian
from bayes_edu.kernels.slicing import open_window, shrink
from bayes_edu.models.interaction.sampler.collapse import (
    entry,
    gather_moments,
    integrate,
    overrelax,
    term_evidence,
)
from bayes_edu.models.interaction.sampler.predictor import fill_features
from bayes_edu.models.interaction.sampler.slots import (
    log_scale_prior,
    redraw_factor,
    refresh_mean,
    swap_with_last,
)
from bayes_edu.models.interaction.sampler.state import Data, Side, SideData, State, SweepPriors


@kernel
def update_side(
    state: State,
    side: Side,
    other: Side,
    side_data: SideData,
    data: Data,
    priors: SweepPriors,
    rng: np.random.Generator,
    tuning: bool,
) -> None:
    """Draw this side's terms in turn, each after its own scale and prior mean.

    While a term is updated, those before it are given and the rest are integrated out, so the
    order is random. The factor that may join or leave the model goes first.
    """
    candidate, slots = _choose_candidate(state, data, priors, rng), state.factor_scale.size
    trends = side.scale.size - 1
    if trends:
        fill_features(state, data)
    size = max(state.rank[0], candidate) + 1 + trends
    terms, scales = side.terms[:size], side.scales[0, :size]
    for t in range(size):
        terms[t] = size - trends - 1 - t if t < size - trends else slots + size - t
    for t in range(size - 1, 1 if candidate else 0, -1):
        swap = t - int(rng.random() * (t if candidate else t + 1))
        terms[t], terms[swap] = terms[swap], terms[t]
    for t in range(size):
        if 0 < terms[t] <= slots:
            scales[t] = state.factor_scale[terms[t] - 1] if terms[t] <= state.rank[0] else 0.0
        else:
            scales[t] = side.scale[max(terms[t] - slots, 0)]

    squares = gather_moments(side, side_data, terms, state.fixed[0], other.scale[0])
    evidence = integrate(side, terms, scales, state.noise_sd[0], side.reduced[0])
    _standardize(side, terms, scales)
    buffer = _update_noise(
        state, side, side_data, terms, scales, squares, evidence, priors, rng, tuning
    )
    reduced, values = side.reduced[buffer], side.work[-2]
    for t in range(size):
        term = terms[t]
        precision, shift = reduced[entry(t, t)], reduced[entry(size, t)]
        mean, scale, moved = side.means[term], scales[t], 0.0
        factor, own = 0 < term <= slots, max(term - slots, 0)
        if term and term == candidate:
            scale = _switch_factor(state, term, precision, shift, mean, priors, rng, values)
        if not factor or term <= state.rank[0]:
            reach = 2 * np.exp(priors.factor_mu) if factor else side_data.scale_sd[own]
            scale = draw_scale(priors, factor, reach, precision, shift, mean, scale, rng, values)
            if factor:
                state.factor_scale[term - 1] = scale
                _draw_weights(side, side_data, term, precision, shift, scale, rng)
            else:
                side.scale[own] = scale
        if not term:
            moved = _move_intercept(state, precision, shift, scale, priors, rng)
        _draw_term(side, t, term, precision, shift, scale, moved, rng)
        for later in range(t + 1, size):
            link, target = reduced[entry(later, t)], reduced[entry(size, later)]
            for i in range(values.size):
                target[i] -= link[i] * values[i]


@kernel
def _choose_candidate(
    state: State, data: Data, priors: SweepPriors, rng: np.random.Generator
) -> int:
    """Return the term of a fresh factor, or of a random one in use (moved last), or 0 for none."""
    rank = state.rank[0]
    if not priors.log_rank.size:
        return 0
    if rng.random() < 0.5:
        if rank == state.factor_scale.size:
            return 0
        redraw_factor(state, data, priors, rank + 1, rng)
        return rank + 1
    if rank:
        swap_with_last(state, int(rng.random() * rank))
    return rank


@kernel
def _standardize(side: Side, terms: np.ndarray, scales: np.ndarray) -> None:
    """Store in ``work`` each value's z-score in its conditional, given the earlier terms."""
    size, reduced = terms.size, side.reduced[0]
    for t in range(size):
        z, precision = side.work[t], reduced[entry(t, t)]
        mean, raw, scale = side.means[terms[t]], side.raw[terms[t]], scales[t]
        shift = reduced[entry(size, t)]
        for i in range(z.size):
            z[i] = shift[i]
        for a in range(t):
            link, earlier, earlier_scale = reduced[entry(t, a)], side.raw[terms[a]], scales[a]
            for i in range(z.size):
                z[i] -= link[i] * earlier_scale * earlier[i]
        for i in range(z.size):
            inflation = 1 + scale * scale * precision[i]
            z[i] = (raw[i] * inflation - scale * z[i] - mean[i]) / np.sqrt(inflation)


@kernel
def _draw_term(
    side: Side,
    place: int,
    term: int,
    precision: np.ndarray,
    shift: np.ndarray,
    scale: float,
    moved: float,
    rng: np.random.Generator,
) -> None:
    """Draw each person's normal value, overrelaxed. Leave its part of a score in ``work[-2]``."""
    z, values, mean, raw = side.work[place], side.work[-2], side.means[term], side.raw[term]
    overrelax(z, rng)
    for i in range(z.size):
        inflation = 1 + scale * scale * precision[i]
        pull = scale * (shift[i] - moved * precision[i]) + mean[i]
        raw[i] = (pull + z[i] * np.sqrt(inflation)) / inflation
    for i in range(z.size):
        values[i] = moved + scale * raw[i]


@kernel
def _update_noise(
    state: State,
    side: Side,
    data: SideData,
    terms: np.ndarray,
    scales: np.ndarray,
    squares: float,
    evidence: float,
    priors: SweepPriors,
    rng: np.random.Generator,
    tuning: bool,
) -> int:
    """Metropolis steps on the noise SD: alone, then trading variance with all the factors.

    The trade turns the point (noise SD, length of the factors' scales) about the origin. Return
    the buffer that holds the integration at the accepted values.
    """
    current, proposed, count = 0, side.scales[1, : scales.size], data.rows.size
    for move in range(2 if state.rank[0] else 1):
        noise, jump = state.noise_sd[0], side.steps[move] * rng.standard_normal()
        length = 0.0
        for k in range(state.rank[0]):
            length += state.factor_scale[k] ** 2
        length = np.sqrt(length)
        if move:
            new_noise = noise * np.cos(jump) - length * np.sin(jump)
            stretch = np.cos(jump) + noise / length * np.sin(jump)
            ratio = (state.rank[0] - 1) * np.log(stretch)
        else:
            new_noise, stretch, ratio = noise * np.exp(jump), 1.0, jump
        accepted = False
        if new_noise > 0 and stretch > 0:
            for t in range(scales.size):
                proposed[t] = scales[t] * (stretch if 0 < terms[t] <= state.rank[0] else 1.0)
            new_evidence = integrate(side, terms, proposed, new_noise, side.reduced[1 - current])
            ratio += new_evidence - evidence - count * np.log(new_noise / noise)
            ratio -= squares / 2 * (1 / new_noise**2 - 1 / noise**2)
            ratio -= (new_noise**2 - noise**2) / (2 * priors.noise_sd**2)
            for k in range(state.rank[0]):
                ratio += log_scale_prior(priors, state.factor_scale[k] * stretch)
                ratio -= log_scale_prior(priors, state.factor_scale[k])
            accepted = ratio > -rng.standard_exponential()
            if accepted:
                current, evidence, state.noise_sd[0] = 1 - current, new_evidence, new_noise
                for t in range(scales.size):
                    scales[t] = proposed[t]
                for k in range(state.rank[0]):
                    state.factor_scale[k] *= stretch
        if tuning:
            side.steps[move] = min(1.0, side.steps[move] * (1.08 if accepted else 0.95))
    return current


@kernel
def _switch_factor(
    state: State,
    term: int,
    precision: np.ndarray,
    shift: np.ndarray,
    mean: np.ndarray,
    priors: SweepPriors,
    rng: np.random.Generator,
    work: np.ndarray,
) -> float:
    """Add or remove the last factor by Metropolis-Hastings; return its scale, 0 if out of use.

    A new factor's scale is proposed near the largest that these data could not detect.
    """
    information = 1e-300
    for i in range(precision.size):
        information += precision[i] ** 2
    proposal_sd = min(2 * np.exp(priors.factor_mu), 2 * information**-0.25)
    in_use = state.rank[0] == term
    scale = state.factor_scale[term - 1] if in_use else abs(proposal_sd * rng.standard_normal())
    odds = term_evidence(precision, shift, mean, scale, work)
    odds += priors.log_rank[term] - priors.log_rank[term - 1]
    odds += (
        log_scale_prior(priors, scale) - np.log(2 / proposal_sd) + (scale / proposal_sd) ** 2 / 2
    )
    if (-odds if in_use else odds) > -rng.standard_exponential():
        in_use = not in_use
    state.rank[0] = term if in_use else term - 1
    return scale if in_use else 0.0


@kernel
def draw_scale(
    priors: SweepPriors,
    factor: bool,
    reach: float,
    precision: np.ndarray,
    shift: np.ndarray,
    mean: np.ndarray,
    scale: float,
    rng: np.random.Generator,
    work: np.ndarray,
) -> float:
    """Slice-sample a term's scale, with its values integrated out.

    ``reach`` is about how large it may be: for all but a factor, its half-normal prior's scale.
    """

    def log_density(value: float) -> float:
        prior = log_scale_prior(priors, value) if factor else -((value / reach) ** 2) / 2
        return prior + term_evidence(precision, shift, mean, value, work)

    level = log_density(scale) - rng.standard_exponential()
    window = open_window(scale, reach * min(2.0, 20 / np.sqrt(precision.size)), 0.0, np.inf, rng)
    while not (window.closed or log_density(window.trial) > level):
        window = shrink(window, rng)
    return window.trial


@kernel
def _draw_weights(
    side: Side,
    data: SideData,
    term: int,
    precision: np.ndarray,
    shift: np.ndarray,
    scale: float,
    rng: np.random.Generator,
) -> None:
    """Draw the normal weights of a factor's prior mean, with its values integrated out."""
    weights, variables, joint = side.weights[term - 1], data.variables, side.joint
    for v in range(weights.size):
        for w in range(v + 1):
            pull = total = 0.0
            for i in range(precision.size):
                share = scale * variables[v, i] / (1 + scale * scale * precision[i])
                pull += share * shift[i]
                total += share * scale * precision[i] * variables[w, i]
            weights[v], joint[v, w] = pull, total
        joint[v, v] += 1 / data.mean_sd[v] ** 2
    draw_gaussian(joint, weights, rng)
    refresh_mean(side, data, term)


@kernel
def _move_intercept(
    state: State,
    precision: np.ndarray,
    shift: np.ndarray,
    scale: float,
    priors: SweepPriors,
    rng: np.random.Generator,
) -> float:
    """Draw the normal intercept, with the main effects integrated out; return its change."""
    total = 1 / priors.fixed_sd[0] ** 2
    pull = (priors.fixed_mean[0] - state.fixed[0]) * total
    for i in range(precision.size):
        share = 1 / (1 + scale * scale * precision[i])
        total += share * precision[i]
        pull += share * shift[i]
    moved = pull / total + rng.standard_normal() / np.sqrt(total)
    state.fixed[0] += moved
    return moved
