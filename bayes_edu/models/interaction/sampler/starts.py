"""Where a chain starts."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayes_edu.inference.sampler import Values
from bayes_edu.models.interaction.data.gradebook import Gradebook
from bayes_edu.models.interaction.sampler.layout import chain_state
from bayes_edu.models.interaction.sampler.state import Data, State, SweepPriors
from bayes_edu.models.interaction.sampler.sweep import sweep

_SPARE_FACTORS = 3
_PILOT_SWEEPS = 100
_FAN_LOOKS = 30
_CLEAR_FAN = 2.5  # in SDs of the test's statistic
_FAN_MEAN = 2.0  # about the largest that a factor's prior lets its mean be


def start(book: Gradebook, data: Data, priors: SweepPriors, rng: np.random.Generator) -> Values:
    """Draw a chain's first values of the free variables."""
    if book.rank:
        return _after_pilot(book, data, priors, rng)
    values = _scattered(book, book.slots, rng)
    if book.rank is None and not book.family.plain:
        return _with_any_fan(book, data, priors, values, rng)
    return values


def _scattered(book: Gradebook, slots: int, rng: np.random.Generator) -> Values:
    """Scatter the scales widely about the scores' SD, and start the factors at random.

    All factors start in use: a chain drops a needless one far sooner than it finds a weak one.
    """
    spread, growth = book.family.spread or 1.0, book.growth
    values = {
        "intercept": book.family.centre + spread * rng.normal(0, 0.5),
        "standardized_coefficients": spread * rng.normal(0, 0.2, book.covariates.shape[1]),
        book.noise_name: spread * rng.uniform(0.4, 1.2),
        "factor_scale": spread * rng.uniform(0.05, 0.5, slots),
        "rank": slots,
        "group_scale": spread * rng.uniform(0.1, 0.5, len(book.groups)),
        "group_raw": rng.normal(size=book.group_starts[-1]),
        "trend_scale": spread * rng.uniform(0.1, 0.5, growth.trends),
        "trend_shape": rng.normal(
            0, growth.shape_sds.clip(max=1), (growth.trends, len(growth.shape_sds))
        ),
        "trend_raw": rng.normal(size=(growth.trends, len(book.students))),
    }
    for people in book.sides:
        regressors = 1 + people.variables.shape[1]
        values[f"{people.role}_scale"] = spread * rng.uniform(0.1, 1)
        values[f"{people.role}_raw"] = rng.normal(size=(slots + 1, len(people)))
        values[f"{people.role}_weights"] = rng.normal(0, 0.1, (slots, regressors))
    return values | book.family.start(rng, {p.role: p.labels for p in book.sides})


def _after_pilot(
    book: Gradebook, data: Data, priors: SweepPriors, rng: np.random.Generator
) -> Values:
    """Start a fixed rank from the leading factors of a short run with spare ones.

    Spare factors open a way out of local optima. Without them, when schools choose their pairs,
    every chain can settle in the same wrong one.
    """
    rank, roles = book.slots, ("student", "teacher")
    values = _scattered(book, rank + _SPARE_FACTORS, rng)
    state = chain_state(book, data, priors, values)
    sweep(state, data, priors, rng, _PILOT_SWEEPS, True)
    values = _current(state, values)
    raws, scales = [values[f"{role}_raw"] for role in roles], state.factor_scale
    centres = [raw[1:].mean(axis=1) for raw in raws]
    bases, roots = zip(
        *(np.linalg.qr(raw[1:].T - c) for raw, c in zip(raws, centres, strict=True)), strict=True
    )
    left, sizes, right = np.linalg.svd(roots[0] * scales @ roots[1].T)
    values["rank"] = rank
    values[book.noise_name] = state.noise_sd[0] * rng.uniform(1, 1.5)
    values["factor_scale"] = sizes[:rank] / np.sqrt(len(bases[0]) * len(bases[1]))
    values["intercept"] = state.fixed[0] + scales @ (centres[0] * centres[1])
    for role, raw, basis, turn, other in zip(
        roles, raws, bases, (left, right.T), centres[::-1], strict=True
    ):
        effect = values[f"{role}_scale"] * raw[0] + scales * other @ raw[1:]
        factors = (basis @ turn[:, :rank]).T * np.sqrt(len(basis))
        values[f"{role}_scale"] = effect.std()
        values[f"{role}_raw"] = np.vstack([(effect - effect.mean()) / effect.std(), factors])
        values[f"{role}_weights"] = rng.normal(0, 0.1, values[f"{role}_weights"][:rank].shape)
    return values


def _with_any_fan(
    book: Gradebook, data: Data, priors: SweepPriors, values: Values, rng: np.random.Generator
) -> Values:
    """Run a pilot, and add a factor if some teachers clearly spread students more than others.

    A random factor takes thousands of sweeps to line up with the students' main effects, and is
    dropped long before. This is a score test of teachers' slopes on those.
    """
    state = chain_state(book, data, priors, values)
    sweep(state, data, priors, rng, _PILOT_SWEEPS // 2, True)
    looks = []
    for _ in range(_FAN_LOOKS):
        sweep(state, data, priors, rng, 2, True)
        level = state.student_scale * state.student_raw[0]
        level += state.trend_scale * state.trend_shape[:, 0] @ state.trend_raw
        spread, level = level.std(), (level - level.mean()) / level.std()
        looks.append(_slope_likelihoods(state, data, level))
    precision, shift = np.stack(looks, axis=1)
    excess, information = np.sum(shift**2 - precision) / _FAN_LOOKS, precision.mean(axis=0)
    # The share of the information that is lost because the students' effects are uncertain.
    lost = min(shift.var(axis=0).sum() / information.sum(), 0.9)
    chance = 2 * np.sum(information**2) * ((1 - lost) ** 2 + lost * (2 - lost) / _FAN_LOOKS)
    slot = int(state.rank[0])
    values = _current(state, values)
    if slot == book.slots or not excess > _CLEAR_FAN * np.sqrt(chance):
        return values
    information *= 1 - lost
    slope_sd = np.sqrt(excess / np.sum(information**2))
    inflation = 1 + slope_sd**2 * information
    slopes = slope_sd * shift.mean(axis=0) / inflation + rng.normal(0, inflation**-0.5)
    values["rank"] += 1
    values["factor_scale"][slot] = np.sqrt(slope_sd * spread / _FAN_MEAN)
    values["student_raw"][slot + 1] = level
    values["teacher_raw"][slot + 1] = _FAN_MEAN + slopes
    values["teacher_weights"][slot, 0] = _FAN_MEAN
    # Until the main effects have made room for it, the factor would be dropped.
    state = chain_state(book, data, priors, values)
    sweep(state, data, priors._replace(log_rank=np.empty(0)), rng, _PILOT_SWEEPS // 2, True)
    return _current(state, values)


def _current(state: State, names: Iterable[str]) -> dict[str, Any]:
    """Return views of a chain's variables, and its rank as a number."""
    return {name: getattr(state, name) for name in names} | {"rank": int(state.rank[0])}


def _slope_likelihoods(state: State, data: Data, level: np.ndarray) -> np.ndarray:
    """Return the precision and the shift of each teacher's slope on these values of students."""
    side, student, starts = state.teachers, data.teachers.partners, data.teachers.starts
    teacher, used = data.teachers.person[data.teachers.rows], slice(1, state.rank[0] + 1)
    means = state.student_scale * state.student_raw[0, student] + side.scale * side.raw[0, teacher]
    products = state.student_raw[used, student] * side.raw[used, teacher]
    residuals = (
        side.adjusted - state.intercept - means - state.factor_scale[: state.rank[0]] @ products
    )
    weights = side.precisions * level[student] / state.noise_sd**2
    return np.add.reduceat(weights * [level[student], residuals], starts[:-1], axis=1)
