"""Arrange a sample for the kernels."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayes_edu.families import Logit
from bayes_edu.inference.prediction import row_chunks
from bayes_edu.models.elastic_net.data.sample import Sample
from bayes_edu.models.elastic_net.sampler.records import Clusters, Layout, Places

_BLOCK_VALUES = 65_536  # a block of rows stays in cache between its two products


class _Rows(NamedTuple):
    """The kernels' rows. Those in a cell stand for ``source``, a place in the sample's order."""

    own: np.ndarray
    outcomes: np.ndarray
    weights: np.ndarray
    source: np.ndarray


def places_of(sample: Sample) -> Places:
    """Return where each kind of term starts in a position."""
    gaps, groups = max(len(sample.family.levels) - 2, 0), sample.groups
    crossed = np.cumsum([1 + gaps + len(sample.design.names), *groups.sizes[groups.crossed]])
    return Places(1 + sample.exempt, 1 + sample.exempt + gaps, crossed)


def term_places(sample: Sample) -> np.ndarray:
    """Return the place in a position of each of the design's terms."""
    places = places_of(sample)
    return np.r_[1 : places.log_gaps, places.penalized : places.crossed[0]]


def unit_levels(sample: Sample) -> np.ndarray:
    """Return the inner grouping's levels in the order of the units."""
    if not len(sample.groups):
        return np.empty(0, np.int64)
    return np.argsort(sample.groups.cluster_of_unit, kind="stable")


def _split_levels(rows: _Rows, family: Logit) -> _Rows:
    """Turn an ordered level into Bernoulli rows: above its lower cutpoint, and below its upper."""
    cutpoints = rows.outcomes.astype(int)[:, None] + np.array([-1, 0])
    source, side = np.nonzero((cutpoints >= 0) & (cutpoints < family.centring.shape[1]))
    gaps = -family.centring.T[cutpoints[source, side]].astype(np.float32)
    return _Rows(np.hstack([rows.own[source], gaps]), 1.0 - side, rows.weights[source], source)


def _condense(rows: _Rows, cell: np.ndarray, powers: np.ndarray) -> _Rows:
    """Replace normal rows by their cells' means, and a square root of the products about them."""
    totals = np.bincount(cell, rows.weights)
    shares = sparse.csr_array((rows.weights / totals[cell], (cell, np.arange(len(cell)))))
    both = np.column_stack([rows.own, rows.outcomes])
    means, width = shares @ both, both.shape[1]
    products = np.zeros((width, width))
    for chunk in row_chunks(len(cell), width):
        root = (both[chunk] - means[cell[chunk]]) * np.sqrt(powers[chunk])[:, None]
        products += root.T @ root
    both = np.vstack([means, linalg.cholesky(products + 1e-11 * len(cell) * np.eye(width))])
    first = np.unique(cell, return_index=True)[1]
    return _Rows(both[:, :-1], both[:, -1], np.append(totals, np.ones(width)), first)


def _blocks(clusters: Clusters, rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row and the first cluster of each block."""
    size, edges = max(16, _BLOCK_VALUES // width), clusters.first_row[clusters.first_unit]
    first = np.unique(edges[:-1] // size, return_index=True)[1]
    plain = np.append(np.arange(edges[-1], rows, size), rows)
    return np.append(edges[first], plain), np.append(first, np.full(plain.size, edges.size - 1))


def lay_out(sample: Sample, condense: bool = True) -> tuple[Layout, np.ndarray]:
    """Return the sample's first version as the kernels read it, and each row's place in it."""
    order, groups, family, places = sample.order, sample.groups, sample.family, places_of(sample)
    terms, cell = sample.matrix.astype(np.float32)[order], sample.cells[order]
    first = np.unique(cell, return_index=True)[1]
    constant = (terms == terms[first][cell]).all(axis=0)
    crossed = [
        groups.index[k, order[first], None] == np.arange(groups.sizes[k]) for k in groups.crossed
    ]
    shared = np.column_stack([np.ones(first.size), terms[first][:, constant], *crossed])
    shared_terms = np.r_[0, term_places(sample)[constant], places.crossed[0] : places.crossed[-1]]
    own, own_terms = terms[:, ~constant], term_places(sample)[~constant]
    if not own_terms.size:  # so that neither product is empty
        own, own_terms = np.zeros((len(cell), 1), np.float32), np.zeros(1, np.int64)
    powers, likelihood = sample.powers, sample.survey.likelihood[order]
    outcomes, counts = sample.outcomes[order, 0], np.empty(0)
    if isinstance(family, Logit):
        rows = _Rows(own, family.codes(outcomes), powers.rows[order], np.arange(len(cell)))
        if family.free:
            counts = np.bincount(rows.outcomes.astype(int), likelihood, len(family.levels))[1:-1]
            rows = _split_levels(rows, family)
            own_terms = np.r_[own_terms, places.log_gaps : places.penalized]
    else:
        outcomes = (outcomes - family.centre) / family.spread
        rows = _Rows(own, outcomes, powers.rows[order], np.arange(len(cell)))
        if condense and len(cell) > first.size + own_terms.size + 1:
            rows = _condense(rows, cell, likelihood)
    levels, sizes, units = unit_levels(sample), np.empty(0, int), np.empty(0, int)
    if len(groups):
        sizes = np.bincount(groups.index[groups.inner, order[rows.source]])[levels]
        units = np.bincount(groups.cluster_of_unit)
    starts = (np.cumsum(np.append(0, x)) for x in (units, sizes))
    clusters = Clusters(next(starts), next(starts), powers.clusters, powers.units[levels])
    layout = Layout(
        np.ascontiguousarray(rows.own, np.float32),
        own_terms,
        # Rows that stand for no one lie in a last cell, whose terms are 0.
        np.ascontiguousarray(np.vstack([shared, np.zeros(shared.shape[1])]), np.float32),
        shared_terms,
        np.append(cell[rows.source], np.full(len(rows.own) - rows.source.size, first.size)),
        np.array(rows.outcomes, float),
        np.array(rows.weights, float),
        sample.normal,
        float(likelihood.sum()),
        counts,
        clusters,
        *_blocks(clusters, len(rows.own), own_terms.size),
        places,
    )
    return layout, order[rows.source]
