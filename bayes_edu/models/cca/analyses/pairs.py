"""The canonical pairs of one level: within groups, or between them."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.errors import DataError, listing, one_of, whole_number
from bayes_edu.fit import estimates
from bayes_edu.inference.draws import pooled
from bayes_edu.models.cca.canonical import congruence
from bayes_edu.models.cca.plots import dimensions_plot, forest_plot, structure_plot
from bayes_edu.output.export import ReturnsResults
from bayes_edu.output.figures import Plot
from bayes_edu.output.tables import PROB, Summary, intervals

_KINDS = ("weights", "loadings", "cross_loadings")
STRENGTHS = ("canonical_correlation", "squared_correlation", "x_redundancy", "y_redundancy")
_FEWEST_DRAWS = 20  # of a dimension, to describe it
_LIKELY = 0.5
_LOOSE_CONGRUENCE = 0.8
# Sorting keeps two equal correlations apart. Their gap is then Rayleigh, and its posterior mean
# passes this many posterior SDs in about one sample of a hundred.
_CLEAR_GAP = 3.3


class Pairs(ReturnsResults):
    """Tables and plots of canonical pairs, each from the draws in which its dimension exists."""

    @property
    @abstractmethod
    def _pairs(self) -> xr.Dataset:
        """The draws of every result that describes a pair."""

    @abstractmethod
    def _item_index(self) -> pd.MultiIndex:
        """Return each item's set and name."""

    @abstractmethod
    def _item_labels(self) -> Mapping[Any, str]:
        """Return the items' descriptions by name, as text."""

    #: What this level's options and variables start with.
    _prefix = ""

    def dimensions(self) -> pd.Series:
        """Return the probability of each number of shared dimensions, from 0."""
        counts = pooled(self._pairs["shared_dimensions"])
        shares = np.bincount(counts, minlength=self._pairs.sizes["dimension"] + 1) / counts.size
        return pd.Series(shares, name="probability").rename_axis("dimensions")

    def correlations(self, prob: float = PROB) -> pd.DataFrame:
        """Return each dimension's correlation, its square, and the redundancy of each set.

        A set's redundancy is the share of its variance that the other set's variate explains.
        The figures are given that the dimension exists, which has the ``probability`` shown.
        If even the first is too improbable to describe, its figures are zero.

        Parameters
        ----------
        prob
            The probability in each interval.
        """
        tables = {
            dimension: self._rows(self._pairs[list(STRENGTHS)], dimension, prob)
            for dimension in self._described() or [1]
        }
        tables = {k: table.set_axis(list(STRENGTHS)) for k, table in tables.items()}
        return pd.concat(tables, names=["dimension", "quantity"])

    def weights(self, dimension: int = 1, prob: float = PROB) -> pd.DataFrame:
        """Return the standardized weights that make each set's variate, given that it exists."""
        return self._by_item("weights", dimension, prob)

    def loadings(self, dimension: int = 1, prob: float = PROB) -> pd.DataFrame:
        """Return each item's correlation with its own set's variate, given that it exists."""
        return self._by_item("loadings", dimension, prob)

    def cross_loadings(self, dimension: int = 1, prob: float = PROB) -> pd.DataFrame:
        """Return each item's correlation with the other set's variate, given that it exists."""
        return self._by_item("cross_loadings", dimension, prob)

    def shared_space(
        self, dimensions: Sequence[int] | None = None, prob: float = PROB
    ) -> pd.DataFrame:
        """Describe the space that several dimensions span, which is known even if they are tied.

        Parameters
        ----------
        dimensions
            By default, all that probably exist.
        prob
            The probability in each interval.

        Returns
        -------
        pandas.DataFrame
            The share of each item's variance that lies in its set's space, and its loadings on
            one set of axes for that space. Any rotation of the axes describes it equally well.
        """
        chosen = (self._likely() or [1]) if dimensions is None else np.unique(dimensions).tolist()
        for dimension in chosen or [0]:
            self._given(dimension, [])
        exists = pooled(self._pairs["shared_dimensions"]) >= chosen[-1]
        sets = [pooled(self._pairs[f"{side}_loadings"].sel(dimension=chosen)) for side in "xy"]
        loadings = np.concatenate(sets, axis=2)[exists]
        table = intervals((loadings**2).sum(axis=1), prob, self._item_index())
        rows = loadings.reshape(-1, loadings.shape[2])
        values, vectors = np.linalg.eigh(rows.T @ rows / len(loadings))
        for place in range(1, len(chosen) + 1):
            axis = vectors[:, -place] * np.sqrt(values[-place])
            table[f"axis {place}"] = axis * (-1 if axis[: sets[0].shape[2]].sum() < 0 else 1)
        note = (
            f"The share of each item's variance in the space of dimensions {listing(chosen, 12)}."
        )
        return Summary.of(table, [note])

    def plot_structure(self, dimension: int = 1, kind: str = "weights", prob: float = PROB) -> Plot:
        """Draw the items' ``weights`` or ``loadings``, both variates and their correlation."""
        table = self._by_item(one_of("kind", kind, _KINDS[:2]), dimension, prob)
        correlation = self.correlations(prob).xs((dimension, "canonical_correlation"))
        return structure_plot(table, correlation, self._item_labels(), kind)

    def plot_forest(self, dimension: int = 1, prob: float = PROB) -> Plot:
        """Draw the intervals of every item's weight, loading and cross-loading."""
        tables = {kind: self._by_item(kind, dimension, prob) for kind in _KINDS}
        return forest_plot(pd.concat(tables, names=["kind"]), self._item_labels())

    def plot_dimensions(self, prob: float = PROB) -> Plot:
        """Draw the probability of each number of dimensions, and each one's correlation."""
        table = self.correlations(prob).xs("canonical_correlation", level="quantity")
        return dimensions_plot(self.dimensions().to_frame().join(table.drop(columns="probability")))

    def _probability(self, dimension: int) -> float:
        return float(self.dimensions().iloc[dimension:].sum())

    def _described(self) -> list[int]:
        """List the dimensions that exist in enough draws to describe."""
        exists = pooled(self._pairs["canonical_correlation"]) > 0
        enough = exists.sum(axis=0) >= min(_FEWEST_DRAWS, len(exists))
        return (np.flatnonzero(enough) + 1).tolist()

    def _likely(self) -> list[int]:
        return [k for k in self._described() if self._probability(k) > _LIKELY]

    def _given(self, dimension: int, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Return these variables of one dimension, in the draws where it exists."""
        pairs = self._pairs
        whole_number("dimension", dimension, 1, pairs.sizes["dimension"])
        if dimension not in self._described():
            raise DataError(
                f"Dimension {dimension} has a probability of {self._probability(dimension):.3f}, "
                "too low to describe it. To assume that it exists, pass "
                f"{self._prefix}dimensions={dimension}."
            )
        exists = pooled(pairs["shared_dimensions"]) >= dimension
        return {name: pooled(pairs[name].sel(dimension=dimension))[exists] for name in names}

    def _rows(self, draws: xr.Dataset, dimension: int, prob: float) -> pd.DataFrame:
        """Summarize one dimension of these variables given that it exists, with its chance."""
        values = np.column_stack([pooled(v.sel(dimension=dimension)) for v in draws.values()])
        exists = pooled(self._pairs["shared_dimensions"]) >= dimension
        given = values[exists] if dimension in self._described() else 0 * values
        return intervals(given, prob).assign(probability=self._probability(dimension))

    def _by_item(self, kind: str, dimension: int, prob: float) -> pd.DataFrame:
        draws = self._given(dimension, [f"x_{kind}", f"y_{kind}"])
        table = intervals(np.hstack(list(draws.values())), prob, self._item_index())
        if labels := self._item_labels():
            table["label"] = [labels.get(str(name), "") for _, name in table.index]
        chance = self._probability(dimension)
        note = f"Given that dimension {dimension} exists, which has probability {chance:.2f}."
        return Summary.of(table, [note, *self._cautions([dimension])])

    def _ties(self) -> list[list[int]]:
        """Group the likely dimensions whose correlations may be equal, leaving out lone ones."""
        rho, likely = pooled(self._pairs["canonical_correlation"]), self._likely()
        runs = [likely[:1]]
        for earlier, later in pairwise(likely):
            fisher = np.arctanh(np.minimum(rho[rho[:, later - 1] > 0], 1 - 1e-12))
            gap = fisher[:, earlier - 1] - fisher[:, later - 1]
            if gap.mean() > _CLEAR_GAP * gap.std():
                runs.append([])
            runs[-1].append(later)
        return [run for run in runs if len(run) > 1]

    def _cautions(self, dimensions: Sequence[int]) -> list[str]:
        """Say which of these dimensions must not be interpreted."""
        where, call = (" between groups", "between.") if self._prefix else ("", "")
        ties = [run for run in self._ties() if set(run) & set(dimensions)]
        notes = [
            f"Dimensions {listing(run, 12)}{where} may be equally strong, so any mixture of them "
            "fits as well: do not interpret their separate weights or loadings. The data identify "
            f"their shared space, which fit.{call}shared_space({run}) describes."
            for run in ties
        ]
        for dimension in sorted(set(dimensions).difference(*ties)):
            draws = np.hstack(list(self._given(dimension, ["x_loadings", "y_loadings"]).values()))
            if congruence(draws, draws.mean(axis=0)).mean() < _LOOSE_CONGRUENCE:
                notes.append(
                    f"The data do not pin down dimension {dimension}{where}, which is weak: do not "
                    "interpret its weights or loadings."
                )
        return notes

    def _pair_estimates(
        self, strengths: xr.Dataset, by_item: xr.Dataset, prob: float
    ) -> pd.DataFrame:
        """Return the summary's rows: the likely dimensions and the next, and the first one's items.

        The first of ``strengths`` is the correlation. Mixing is judged on all the draws.
        """

        def rows(draws: xr.Dataset, dimension: int) -> pd.DataFrame:
            table = estimates(draws.sel(dimension=[dimension]), prob)
            given = self._rows(draws, dimension, prob).set_axis(table.index)
            return given.join(table.drop(columns=given.columns, errors="ignore"))

        likely, (correlation, *others) = self._likely(), strengths.data_vars
        shown = self._described()[: len(likely) + 1] or [1]
        tables = [rows(strengths[[correlation]], dimension) for dimension in shown]
        tables += [rows(strengths[[name]], dimension) for name in others for dimension in likely]
        if tied := [run for run in self._ties() if 1 in run]:
            space = self.shared_space(tied[0], prob).iloc[:, :4]
            names = [f"{self._prefix}shared_space[{name}]" for _, name in space.index]
            tables.append(space.set_axis(names).assign(probability=self._probability(tied[0][-1])))
        elif likely:
            tables.append(rows(by_item, 1))
        return pd.concat([pd.DataFrame(table) for table in tables])

    def _answer(self, question: str, fixed: bool) -> str:
        """Say whether the sets are linked, how strongly, and in how many dimensions."""
        shares, first = self.dimensions(), self.correlations().loc[1].iloc[0]
        size = f"{first['mean']:.2f} (between {first['lower']:.2f} and {first['upper']:.2f})"
        if fixed:
            number = f"{question} the number of shared dimensions was fixed at {shares.idxmax()}."
            return number + (f" The strongest correlation is {size}." if shares[0] < 1 else "")
        number = (
            f"The most probable number of shared dimensions is {shares.idxmax()} (probability "
            f"{shares.max():.2f}); the probability of no link is {shares[0]:.2f}."
        )
        if shares[0] >= _LIKELY:
            return f"{question} the data show no link between the two sets of answers. {number}"
        verb = "are" if shares[0] < 0.05 else "may be"
        linked = f"the two sets of answers {verb} linked, with a correlation of {size}."
        return f"{question} {linked} {number}"
