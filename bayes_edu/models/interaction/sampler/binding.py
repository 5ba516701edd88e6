"""Bind the sweep to a model's data and priors."""

import math
from functools import partial

import numpy as np

from bayes_edu.inference.sampler import Sampler, Values
from bayes_edu.models.interaction.data.gradebook import Gradebook
from bayes_edu.models.interaction.data.people import People
from bayes_edu.models.interaction.graph import rank_prior, weight_sds
from bayes_edu.models.interaction.sampler.collapse import LANES
from bayes_edu.models.interaction.sampler.state import Data, Side, SideData, State, SweepPriors
from bayes_edu.models.interaction.sampler.sweep import sweep
from bayes_edu.priors import Priors

_MONITORED_CELLS = 200
_SPARE_FACTORS = 3
_PILOT_SWEEPS = 100
_MOST_WORK = 10_000_000  # scores times sweeps for each draw, so that a default fit ends


def monitored_cells(students: int, teachers: int) -> np.ndarray:
    """Choose the pairs whose fitted values are monitored; the same for any data of this size."""
    pairs = students * teachers
    chosen = np.random.default_rng(0).choice(pairs, min(pairs, _MONITORED_CELLS), replace=False)
    return np.array(np.divmod(chosen, teachers))


def _side_data(priors: Priors, people: People, others: People, covariates: np.ndarray) -> SideData:
    rows = np.argsort(people.index, kind="stable")
    starts = np.append(0, people.counts.cumsum())
    return SideData(
        person=people.index.astype(np.uint32),
        starts=starts,
        rows=rows.astype(np.uint32),
        partners=others.index[rows].astype(np.uint32),
        variables=np.vstack([np.ones(len(people)), people.variables.T]).copy(order="C"),
        mean_sd=weight_sds(priors, people),
        covariate_sums=np.add.reduceat(covariates[rows], starts[:-1]),
        scale_sd=priors[f"{people.role}_scale"]["sigma"],
    )


def _aligned(*shape: int) -> np.ndarray:
    """Return zeros that start on a cache line, so that a vector's load touches only one."""
    room = np.zeros(math.prod(shape) + LANES)
    return room[-room.ctypes.data // room.itemsize % LANES :][: math.prod(shape)].reshape(shape)


def _side(values: Values, role: str, data: SideData, adjusted: np.ndarray) -> Side:
    raw = np.array(values[f"{role}_raw"], float, order="C")
    terms, people = raw.shape
    unused = np.empty((0, data.mean_sd.size))
    weights = np.array(values.get(f"{role}_weights", unused), float, order="C")
    entries = terms * (terms + 3) // 2
    width = -(-entries // LANES) * LANES
    return Side(
        raw=raw,
        weights=weights,
        scale=np.array([values[f"{role}_scale"]], float),
        means=np.vstack([np.zeros(people), weights @ data.variables]),
        adjusted=adjusted[data.rows],
        steps=np.full(2, min(1.0, 2 / np.sqrt(adjusted.size))),
        moments=_aligned(entries, people),
        reduced=_aligned(2, entries, people),
        table=_aligned((people + 1) * width),
        sums=_aligned(width),
        work=_aligned(terms + 2, people),
        terms=np.zeros(terms, np.int64),
        scales=np.zeros((2, terms)),
        joint=np.zeros((data.mean_sd.size, data.mean_sd.size)),
    )


def _state(data: Data, priors: SweepPriors, values: Values) -> State:
    fixed = np.append(values["intercept"], values.get("standardized_coefficients", [])).astype(
        float
    )
    adjusted = data.scores - data.covariates[:, 1:] @ fixed[1:]
    factor_scale = np.array(values.get("factor_scale", []), float)
    return State(
        students=_side(values, "student", data.students, adjusted),
        teachers=_side(values, "teacher", data.teachers, adjusted),
        fixed=fixed,
        noise_sd=np.array([values["noise_sd"]], float),
        factor_scale=factor_scale,
        rank=np.array([values.get("rank", factor_scale.size)], np.int64),
        fitted=np.empty(data.cells.shape[1]),
        usual_noise=np.array([priors.noise_sd]),
        residuals=np.zeros((2, data.scores.size)),
        joint=np.zeros((fixed.size, fixed.size)),
        newcomers=np.zeros(1 + data.weak_steps),
    )


def _scattered(data: Data, slots: int, rng: np.random.Generator) -> Values:
    """Scatter the scales widely about the scores' SD, and start the factors at random.

    All factors start in use: a chain drops a needless one far sooner than it finds a weak one.
    """
    spread = data.scores.std() or 1.0
    values = {
        "intercept": data.scores.mean() + spread * rng.normal(0, 0.5),
        "standardized_coefficients": spread * rng.normal(0, 0.2, data.covariates.shape[1] - 1),
        "noise_sd": spread * rng.uniform(0.4, 1.2),
        "factor_scale": spread * rng.uniform(0.05, 0.5, slots),
        "rank": slots,
    }
    for role, side in (("student", data.students), ("teacher", data.teachers)):
        variables, people = side.variables.shape
        values[f"{role}_scale"] = spread * rng.uniform(0.1, 1)
        values[f"{role}_raw"] = rng.normal(size=(slots + 1, people))
        values[f"{role}_weights"] = rng.normal(0, 0.1, (slots, variables))
    return values


def _after_pilot(data: Data, priors: SweepPriors, rank: int, rng: np.random.Generator) -> Values:
    """Start a fixed rank from the leading factors of a short run with spare ones.

    Spare factors open a way out of local optima. Without them, when schools choose their pairs,
    every chain can settle in the same wrong one.
    """
    state = _state(data, priors, _scattered(data, rank + _SPARE_FACTORS, rng))
    sweep(state, data, priors, rng, _PILOT_SWEEPS, True)
    sides = {"student": state.students, "teacher": state.teachers}
    centres = [side.raw[1:].mean(axis=1) for side in sides.values()]
    bases, roots = zip(
        *(
            np.linalg.qr(side.raw[1:].T - c)
            for side, c in zip(sides.values(), centres, strict=True)
        ),
        strict=True,
    )
    left, sizes, right = np.linalg.svd(roots[0] * state.factor_scale @ roots[1].T)
    values = dict(_scattered(data, rank, rng))
    values["noise_sd"] = state.noise_sd[0] * rng.uniform(1, 1.5)
    values["factor_scale"] = sizes[:rank] / np.sqrt(len(bases[0]) * len(bases[1]))
    values["intercept"] = state.fixed[0] + state.factor_scale @ (centres[0] * centres[1])
    values["standardized_coefficients"] = state.fixed[1:]
    for (role, side), basis, turn, other in zip(
        sides.items(), bases, (left, right.T), centres[::-1], strict=True
    ):
        effect = side.scale * side.raw[0] + state.factor_scale * other @ side.raw[1:]
        factors = (basis @ turn[:, :rank]).T * np.sqrt(len(basis))
        values[f"{role}_scale"] = effect.std()
        values[f"{role}_raw"] = np.vstack([(effect - effect.mean()) / effect.std(), factors])
    return values


def tuned_sampler(book: Gradebook, priors: Priors, scores: np.ndarray) -> Sampler:
    """Return the sampler for these scores."""
    students, teachers = book.sides
    scores = np.array(scores, float)
    covariates = np.column_stack([np.ones(scores.size), book.covariates]).copy(order="C")
    # The mean number of scores of the person behind a score.
    degrees = [np.average(p.counts, weights=p.counts) for p in (students, teachers)]
    # A factor stands out from noise at about half this scale (the Kesten-Stigum bound).
    limit = 2 * np.prod(np.subtract(degrees, 1)) ** -0.25
    data = Data(
        students=_side_data(priors, students, teachers, covariates),
        teachers=_side_data(priors, teachers, students, covariates),
        scores=scores,
        covariates=covariates,
        covariate_gram=covariates.T @ covariates,
        cells=monitored_cells(len(students), len(teachers)),
        door=min(2 * (scores.size * min(degrees)) ** -0.25, limit),
        limit=limit,
        weak_steps=int(np.clip(4 * min(degrees), 16, 64)),
    )
    fixed = [
        priors["intercept"],
        *[priors["standardized_coefficients"]] * book.covariates.shape[1],
    ]
    sweep_priors = SweepPriors(
        fixed_mean=np.array([prior["mu"] for prior in fixed]),
        fixed_sd=np.array([prior["sigma"] for prior in fixed]),
        noise_sd=priors["noise_sd"]["sigma"],
        factor_mu=priors["factor_scale"]["mu"],
        factor_sigma=priors["factor_scale"]["sigma"],
        log_rank=np.log(rank_prior(priors, book.slots)) if book.rank is None else np.empty(0),
    )
    free: dict[str, tuple[str, ...]] = {"intercept": (), "noise_sd": ()}
    if book.covariates.shape[1]:
        free["standardized_coefficients"] = ("covariate",)
    if book.rank is None:
        free["rank"] = ()
    if book.slots:
        free["factor_scale"] = ("slot",)
    for role in ("student", "teacher"):
        free |= {f"{role}_scale": (), f"{role}_raw": ("term", role)}
        if book.slots:
            free[f"{role}_weights"] = ("slot", f"{role}_regressor")
    return Sampler(
        sweep,
        data,
        sweep_priors,
        start=(
            partial(_after_pilot, data, sweep_priors, book.rank)
            if book.rank
            else partial(_scattered, data, book.slots)
        ),
        state=partial(_state, data, sweep_priors),
        free=free,
        derived={"fitted": ("cell",)},
        coords=book.coords | {"cell": np.arange(data.cells.shape[1])},
        person_level=("student_raw", "teacher_raw"),
        warmup=300 if book.rank is None else 100,
        sweeps=2 if book.rank is None else 1,
        max_sweeps=int(np.clip(_MOST_WORK // scores.size, 8, 256)),
    )
