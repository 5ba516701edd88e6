"""Lay out a gradebook, its priors and a chain's values as the sweep's arrays."""

import math

import numpy as np
import pandas as pd

from bayes_edu.inference.sampler import Values
from bayes_edu.models.interaction.data.gradebook import Gradebook
from bayes_edu.models.interaction.data.people import People
from bayes_edu.models.interaction.graph import rank_prior, weight_sds
from bayes_edu.models.interaction.sampler.collapse import LANES
from bayes_edu.models.interaction.sampler.state import (
    Blocks,
    Data,
    Side,
    SideData,
    State,
    Sums,
    SweepPriors,
    Trends,
)
from bayes_edu.models.interaction.sampler.sweep import prepare
from bayes_edu.priors import Priors

_MONITORED_CELLS = 200


def monitored_cells(students: int, teachers: int) -> np.ndarray:
    """Choose the pairs whose fitted values are monitored; the same for any data of this size."""
    pairs = students * teachers
    chosen = np.random.default_rng(0).choice(pairs, min(pairs, _MONITORED_CELLS), replace=False)
    return np.array(np.divmod(chosen, teachers))


def _distinct_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix's distinct rows, and the place of each row among them."""
    place = np.zeros(len(matrix), np.int64)
    for column in matrix.T:
        codes, distinct = pd.factorize(column)
        place = pd.factorize(place * distinct.size + codes)[0]
    return matrix[np.unique(place, return_index=True)[1]].copy(order="C"), place.astype(np.uint32)


def _side_data(priors: Priors, people: People, others: People) -> SideData:
    rows = np.argsort(people.index, kind="stable")
    partners = others.index[rows].astype(np.uint32)
    return SideData(
        person=people.index.astype(np.uint32),
        starts=np.append(0, people.counts.cumsum()),
        rows=rows.astype(np.uint32),
        partners=partners,
        columns=partners,
        variables=np.vstack([np.ones(len(people)), people.variables.T]).copy(order="C"),
        mean_sd=weight_sds(priors, people),
        scale_sd=np.array([priors[f"{people.role}_scale"]["sigma"]]),
    )


def _blocks(book: Gradebook) -> Blocks:
    """Pair each block with those that mostly lie within it, and each grouping with none too."""
    blocks = [*book.sides, *book.groups]
    nowhere = np.full(max(map(len, blocks)), -1)
    pairs, homes = [(k, 0) for k in range(2, len(blocks))], [nowhere] * len(book.groups)
    for k, outer in enumerate(blocks):
        for j, inner in enumerate(blocks):
            if max(k, j) > 1 and len(inner) > len(outer):
                home = nowhere.copy()
                home[inner.index] = outer.index
                home[inner.index[home[inner.index] != outer.index]] = -1
                if np.mean(home[inner.index] >= 0) > 0.5:
                    pairs.append((k, j))
                    homes.append(home)
    return Blocks(
        *_distinct_rows(np.column_stack([np.ones(len(book.covariates)), book.covariates])),
        level=np.array([block.index for block in blocks], np.uint32),
        starts=np.cumsum([0, *map(len, blocks)]),
        pairs=np.array(pairs, np.int64).reshape(-1, 2),
        homes=np.array(homes, np.int64).reshape(-1, nowhere.size),
    )


def sweep_data(book: Gradebook, priors: Priors, scores: np.ndarray) -> Data:
    """Arrange all that is observed."""
    students, teachers = (_side_data(priors, *pair) for pair in (book.sides, book.sides[::-1]))
    trends = Trends(np.empty(0, np.uint32), np.empty((0, 0)), book.growth.shape_sds)
    if book.growth.trends:
        features = book.growth.features(book.covariates)
        distinct, columns = _distinct_rows(np.column_stack([book.teachers.index, features]))
        trends = Trends(distinct[:, 0].astype(np.uint32), distinct[:, 1:].copy(), trends.shape_sd)
        scale_sd = [*students.scale_sd, *[priors["trend_scale"]["sigma"]] * book.growth.trends]
        students = students._replace(columns=columns, scale_sd=np.array(scale_sd))
    degrees, limit = book.degrees, book.clear_factor
    return Data(
        *(students, teachers, _blocks(book), trends),
        family=book.family.data(scores, priors, book.index),
        plain=book.family.plain,
        cells=monitored_cells(*map(len, book.sides)),
        door=min(2 * (scores.size * min(degrees)) ** -0.25, limit),
        limit=limit,
        weak_steps=int(np.clip(4 * min(degrees), 16, 64)),
    )


def sweep_priors(book: Gradebook, priors: Priors) -> SweepPriors:
    """Arrange the priors that belong to neither side."""
    fixed = [priors["intercept"], *[priors["standardized_coefficients"]] * book.covariates.shape[1]]
    return SweepPriors(
        fixed_mean=np.array([prior["mu"] for prior in fixed]),
        fixed_sd=np.array([prior["sigma"] for prior in fixed]),
        noise_sd=priors[book.noise_name]["sigma"],
        group_scale=priors["group_scale"]["sigma"] if book.groups else 1.0,
        factor_mu=priors["factor_scale"]["mu"],
        factor_sigma=priors["factor_scale"]["sigma"],
        log_rank=np.log(rank_prior(priors, book.slots)) if book.rank is None else np.empty(0),
    )


def _aligned(*shape: int) -> np.ndarray:
    """Return zeros that start on a cache line, so that a vector's load touches only one."""
    room = np.zeros(math.prod(shape) + LANES)
    return room[-room.ctypes.data // room.itemsize % LANES :][: math.prod(shape)].reshape(shape)


def _own(values: Values, name: str, *empty: int) -> np.ndarray:
    """Copy a variable, which has the shape ``empty`` if this model lacks it."""
    return np.array(values.get(name, np.empty(empty)), float, order="C", ndmin=1)


def _side(
    raw: np.ndarray,
    weights: np.ndarray,
    scale: np.ndarray,
    features: np.ndarray,
    precisions: np.ndarray,
    data: SideData,
) -> Side:
    (terms, people), columns = raw.shape, features.shape[1]
    entries = terms * (terms + 3) // 2
    width = -(-entries // LANES) * LANES
    means = np.zeros(raw.shape)
    means[1 : 1 + len(weights)] = weights @ data.variables
    return Side(
        *(raw, weights, scale, means, features),
        adjusted=np.zeros(precisions.size),
        precisions=precisions,
        steps=np.full(2, min(1.0, 2 / np.sqrt(precisions.size))),
        moments=_aligned(entries, people),
        reduced=_aligned(2, entries, people),
        table=_aligned(columns * width),
        by_column=_aligned(2, columns),
        sums=_aligned(width),
        work=_aligned(terms + 2, people),
        terms=np.zeros(terms, np.int64),
        scales=np.zeros((2, terms)),
        joint=np.zeros((data.mean_sd.size, data.mean_sd.size)),
    )


def chain_state(book: Gradebook, data: Data, priors: SweepPriors, values: Values) -> State:
    """Build a chain's state from copies of the free variables."""
    family, size, blocks = book.family.state(values, data.family), len(book.covariates), data.blocks
    student_raw = np.vstack(
        [_own(values, "student_raw"), _own(values, "trend_raw", 0, len(book.students))]
    )
    teacher_raw, features = _own(values, "teacher_raw"), data.trends.shape_sd.size
    students = _side(
        student_raw,
        _own(values, "student_weights", 0, data.students.mean_sd.size),
        np.append(_own(values, "student_scale"), _own(values, "trend_scale", 0)),
        _aligned(len(student_raw), data.trends.teacher.size) if book.growth.trends else teacher_raw,
        family.weights,
        data.students,
    )
    teachers = _side(
        teacher_raw,
        _own(values, "teacher_weights", 0, data.teachers.mean_sd.size),
        *(_own(values, "teacher_scale"), student_raw, np.ones(size), data.teachers),
    )
    fixed = np.append(_own(values, "intercept"), _own(values, "standardized_coefficients", 0))
    factor_scale = _own(values, "factor_scale", 0)
    state = State(
        *(students, teachers, family, fixed),
        noise_sd=_own(values, book.noise_name),
        factor_scale=factor_scale,
        rank=np.array([values.get("rank", factor_scale.size)], np.int64),
        group_scale=_own(values, "group_scale", 0),
        group_raw=_own(values, "group_raw", 0),
        trend_shape=_own(values, "trend_shape", 0, features),
        fitted=np.empty(data.cells.shape[1]),
        usual_noise=np.array([min(priors.noise_sd, book.family.spread or 1.0)]),
        offsets=np.zeros(size),
        grown=np.zeros(size),
        residuals=np.zeros((2, size)),
        sums=Sums(
            gram=np.zeros((fixed.size, fixed.size)),
            by_level=np.zeros((blocks.starts[-1], fixed.size)),
            joint=np.zeros((fixed.size, fixed.size)),
            change=np.zeros(fixed.size),
            by_pattern=np.zeros(len(blocks.patterns)),
            level_work=np.zeros((4, np.diff(blocks.starts).max())),
            shape_joint=np.zeros((features, features)),
        ),
        newcomers=np.zeros(1 + data.weak_steps),
    )
    prepare(state, data)
    return state
