"""Which of the forms with one answer throughout are careless, and how many such forms there are."""

import numpy as np

from bayes_edu.kernels.compile import kernel
from bayes_edu.kernels.linalg import cholesky
from bayes_edu.kernels.matrices import inverse
from bayes_edu.models.cca.sampler.state import Careless, CarelessPrior, Suspects

_MOST_PASSES = 50


@kernel
def update_careless_forms(
    state: Careless,
    suspects: Suspects,
    priors: CarelessPrior,
    latent: np.ndarray,
    answers: np.ndarray,
    means: np.ndarray,
    precision: np.ndarray,
    bounds: np.ndarray,
    rng: np.random.Generator,
    tuning: bool,
) -> None:
    """Draw whether each suspect is careless, under the ordinal likelihood; then their share.

    A careless form has latent answers too, drawn afresh from the population and ignored. It can
    turn sincere only when they happen to give its answers, so no box's probability is needed.
    That is rare, so a sweep gives the suspects of each answer as many steps as there are forms.
    """
    sincere, passes = state.sincere, state.passes[0]
    factor, noise = inverse(precision), np.empty(means.shape[1])
    cholesky(factor)
    alike, careless = np.zeros(state.answer.size), np.zeros(state.answer.size)
    for pattern in suspects.pattern:
        alike[pattern] += 1
    total = 0
    for _ in range(passes):
        careless.fill(0.0)
        share_odds = state.share[0] / (1 - state.share[0])
        for suspect in range(suspects.form.size):
            form, pattern = suspects.form[suspect], suspects.pattern[suspect]
            odds = share_odds * state.answer[pattern] * suspects.chance[suspect]
            steps = int(suspects.eligible / (passes * alike[pattern])) + 1
            while steps > 0:
                steps -= 1
                if sincere[form]:
                    # Skip to the step, if any, that makes it careless.
                    wait = rng.standard_exponential()
                    if wait >= (steps + 1) * odds or wait >= (steps + 1) * np.log1p(odds):
                        break
                    steps -= int(wait / np.log1p(odds))
                    sincere[form] = False
                    continue
                for j in range(noise.size):
                    noise[j], value = rng.standard_normal(), means[form, j]
                    for k in range(j + 1):
                        value += factor[j, k] * noise[k]
                    if not np.isnan(answers[form, j]):
                        category = int(answers[form, j])
                        if not bounds[j, category] < value < bounds[j, category + 1]:
                            break
                    latent[form, j] = value
                else:
                    sincere[form] = rng.random() * (1 + odds) < 1
            careless[pattern] += not sincere[form]
            total += not sincere[form]
        _draw_share(state, careless, suspects.eligible, priors, rng)
    if tuning:
        # With few careless forms their share creeps, and a pass costs little.
        cost = total / passes + suspects.form.size / 10 + 5
        state.passes[0] = max(1, min(int(suspects.eligible / cost / 2), _MOST_PASSES))


@kernel
def update_careless_counts(
    state: Careless, suspects: Suspects, priors: CarelessPrior, rng: np.random.Generator
) -> None:
    """Draw how many suspects are careless, given their sincere rates; then their share."""
    share, careless = state.share[0], np.zeros(state.answer.size)
    for kind in range(suspects.alike.size):
        pattern, rival = suspects.pattern[kind], (1 - share) * suspects.sincere_rate[kind]
        mass = share * state.answer[pattern]
        careless[pattern] += _binomial(suspects.alike[kind], mass / (mass + rival), rng)
    _draw_share(state, careless, suspects.eligible, priors, rng)


@kernel
def _binomial(trials: int, chance: float, rng: np.random.Generator) -> int:
    """Count the uniforms below ``chance``, halving their number by drawing their median."""
    count = 0
    while trials > 20:
        lower = trials // 2
        below = rng.standard_gamma(lower + 1.0)
        median = below / (below + rng.standard_gamma(float(trials - lower)))
        if median < chance:
            count += lower + 1
            trials, chance = trials - lower - 1, (chance - median) / (1 - median)
        else:
            trials, chance = lower, chance / median
    for _ in range(trials):
        count += rng.random() < chance
    return count


@kernel
def _draw_share(
    state: Careless,
    careless: np.ndarray,
    eligible: int,
    priors: CarelessPrior,
    rng: np.random.Generator,
) -> None:
    """Draw the share from its beta, and the careless answers' shares from their Dirichlet."""
    answer, count, total = state.answer, 0.0, 0.0
    for pattern in range(answer.size):
        answer[pattern] = rng.standard_gamma(priors.concentration + careless[pattern])
        count, total = count + careless[pattern], total + answer[pattern]
    for pattern in range(answer.size):
        answer[pattern] /= total
    weight = rng.standard_gamma(priors.alpha + count)
    rest = rng.standard_gamma(priors.beta + eligible - count)
    state.share[0] = weight / (weight + rest)
