"""The sweep: a Hamiltonian move of the coefficients, then moves of the scales."""

import math

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.models.elastic_net.sampler.hamiltonian import update_position
from bayes_edu.models.elastic_net.sampler.likelihood import integrand_at
from bayes_edu.models.elastic_net.sampler.quadrature import Work, draw_effects
from bayes_edu.models.elastic_net.sampler.records import (
    Chain,
    Hyperpriors,
    Layout,
    Metric,
    Moves,
    Tuning,
)
from bayes_edu.models.elastic_net.sampler.scales import update_scale

_TARGET_ACCEPTANCE = 0.8
_WIDEST = 10.0  # of a slice or a step, on the log or logit scale
# A width over the mean shift. So about one step in two is accepted.
_SLICE_REACH, _STEP_REACH = 25.0, 2.2


@kernel
def sweep(
    chain: Chain,
    tuning: Tuning,
    layout: Layout,
    metric: Metric,
    moves: Moves,
    priors: Hyperpriors,
    rng: np.random.Generator,
    sweeps: int,
    adapt: bool,
) -> None:
    """Make ``sweeps`` sweeps in place, then draw the effects that they integrated out."""
    rows, units = layout.cell.size, chain.unit_modes.size
    predictor, step_size, widths = np.empty(rows), tuning.step_size, tuning.widths
    work = Work(
        chain.cluster_modes,
        chain.unit_modes,
        np.empty(units),
        np.empty(units),
        np.empty(units),
        np.empty(rows, np.float32),
        np.empty(rows, np.float32),
        np.empty(rows, np.float32),
    )
    for _ in range(sweeps):
        acceptance, height = update_position(
            chain, predictor, step_size[0], layout, work, metric, priors, rng
        )
        if adapt:
            tuning.sweeps[0] += 1
            change = (acceptance - _TARGET_ACCEPTANCE) * 4 / (tuning.sweeps[0] + 5) ** 0.8
            step_size[0] = min(step_size[0] * math.exp(change), 1.0)
        for move in range(moves.scale.size):
            shift, height = update_scale(
                move, moves, tuning, chain, predictor, height, layout, work, priors, rng
            )
            if adapt:
                reach = _STEP_REACH if moves.dear[move] else _SLICE_REACH
                widths[move] += (min(reach * abs(shift), _WIDEST) - widths[move]) / 20
    integrand = integrand_at(predictor, chain.scales, layout, work)
    draw_effects(integrand, chain.cluster_effects, chain.unit_effects, rng)
