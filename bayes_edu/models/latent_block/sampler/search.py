"""The search for the partitions, and their sizes, with the highest exact ICL."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from bayes_edu.models.latent_block.sampler.anneal import anneal
from bayes_edu.models.latent_block.sampler.priors import icl_weights
from bayes_edu.models.latent_block.sampler.state import (
    BlockPriors,
    Data,
    assign,
    empty_sides,
    log_joint,
)

type Sizes = tuple[int, int]
type Fixed = tuple[int | None, int | None]  # None where the data choose
type Labels = tuple[np.ndarray, np.ndarray]

_FIRST_GRID = 5
_MARGIN = 2  # sizes tried beyond the best on each side
_QUICK, _SLOW = 8, 40  # sweeps in an annealing run
_PATIENCE = 4  # rounds without a better ICL before the search ends
_CONTENDERS = 4
_FAR_BELOW = 15.0
_STEPS = ((-1, 0), (0, -1), (1, 0), (0, 1))


@dataclass(frozen=True)
class Found:
    """The best pair of partitions seen at one pair of sizes."""

    icl: float
    labels: Labels


@cache
def _powers(first: float, sweeps: int) -> np.ndarray:
    return np.geomspace(first, 8, sweeps)


class Search:
    """Keeps the best partitions at every pair of occupied sizes that it has tried.

    A side whose number of groups is in ``fixed`` may leave some empty, if that scores better.
    """

    def __init__(
        self,
        data: Data,
        priors: BlockPriors,
        fixed: Fixed,
        rng: np.random.Generator,
    ) -> None:
        self.data, self.priors, self.fixed, self.rng = data, priors, fixed, rng
        self.sides = empty_sides(data, priors)
        self.found: dict[Sizes, Found] = {}
        pair = (priors.students, priors.items)
        self._icl = [icl_weights(prior) for prior in pair]
        self._goal = [icl_weights(prior, size) for prior, size in zip(pair, fixed, strict=True)]
        self._icl_priors = self._weighted(self._icl)
        self.most = [min(side.label.size, side.size.size - 2) for side in self.sides]

    @property
    def best(self) -> Sizes:
        """The sizes of the best partitions."""
        return max(self.found, key=self._height)

    def table(self) -> pd.DataFrame:
        """Return the best ICL at each pair of sizes, with NaN where none was tried."""
        icl = pd.Series({sizes: found.icl for sizes, found in self.found.items()})
        return icl.rename_axis(["student_groups", "item_groups"]).unstack().sort_index(axis=1)

    def run(self) -> "Search":
        """Cover a grid that follows the best sizes, until more annealing stops helping."""
        tops = (min(n or _FIRST_GRID, most) for n, most in zip(self.fixed, self.most, strict=True))
        for rows, columns in product(*(range(1, top + 1)[-_FIRST_GRID:] for top in tops)):
            self._restart((rows, columns))
            self._borrow((rows, columns))
        self._widen()
        # So far most sizes were reached by splits alone; now larger ones can lend to smaller.
        for sizes in sorted(self.found, reverse=True):
            self._borrow(sizes)
        idle = 0
        while idle < _PATIENCE:
            before = self._height(self.best)
            self._widen()
            for sizes in sorted(self.found, key=self._height)[: -_CONTENDERS - 1 : -1]:
                self._borrow(sizes)
                self._climb(self.found[sizes].labels, sizes, _SLOW, exact=False)
            self._restart(self.best, _SLOW)
            self._overshoot()
            self._climb(self.found[self.best].labels, self.best, 3 * _SLOW)
            idle = 0 if self._height(self.best) > before + 1e-6 else idle + 1
        # Far larger sizes were only passed through, so their ICL says little.
        edge = np.maximum(np.add(self.best, _MARGIN), [n or _FIRST_GRID for n in self.fixed])
        self.found = {sizes: found for sizes, found in self.found.items() if all(sizes <= edge)}
        return self

    def start(self, sizes: Sizes, goal: float = -np.inf) -> Labels:
        """Return the best of a few short climbs from random labels, for a chain to start from.

        While they end far below the ICL ``goal`` it tries harder, since a chain may never leave
        a mode that has next to no probability.
        """
        for _ in range(3):
            self._restart(sizes)
        self._climb(self.found[self.best].labels, self.best, _QUICK, exact=False)
        for _ in range(_PATIENCE):
            if self.found[self.best].icl < goal - _FAR_BELOW:
                self._restart(sizes, _SLOW)
                self._climb(self.found[self.best].labels, self.best, _SLOW, exact=False)
        return self.found[self.best].labels

    def _restart(self, sizes: Sizes, sweeps: int = _QUICK) -> None:
        """Anneal from random labels."""
        students, items = (
            self.rng.integers(size, size=side.label.size)
            for size, side in zip(sizes, self.sides, strict=True)
        )
        self._climb((students, items), sizes, sweeps)

    def record(self, labels: Labels) -> tuple[Sizes, float]:
        """Return the occupied sizes and the ICL of these labels, keeping them if they are best."""
        self._load(labels)
        return self._keep()

    def _height(self, sizes: Sizes) -> float:
        shifts = zip(self._goal, self._icl, sizes, strict=True)
        return self.found[sizes].icl + sum(goal[size] - icl[size] for goal, icl, size in shifts)

    def _widen(self) -> None:
        """Try every size within the margin of the best, following the best as it moves."""
        while True:
            self._climb(self.found[self.best].labels, self.best, _QUICK, exact=False)
            best = self.best
            rows, columns = (
                range(max(size - _MARGIN, 1), min(size + _MARGIN, most) + 1)
                for size, most in zip(best, self.most, strict=True)
            )
            untried = [sizes for sizes in product(rows, columns) if sizes not in self.found]
            if not untried:
                return
            for sizes in sorted(untried, key=lambda s: abs(s[0] - best[0]) + abs(s[1] - best[1])):
                self._borrow(sizes)

    def _overshoot(self) -> None:
        """Anneal with twice the groups, afresh and from the best ones halved; then let them merge.

        Some groups show only once the other side is split too, so no single split finds them.
        """
        best = self.found[self.best].labels
        rows, columns = np.minimum(2 * np.array(self.best), self.most).tolist()
        for keep in (False, True):
            students, items = (
                (2 * label.astype(int) + self.rng.integers(2 if keep else size, size=label.size))
                % size
                for label, size in zip(best, (rows, columns), strict=True)
            )
            reached = self._climb((students, items), (rows, columns), 2 * _QUICK)
            self._climb(reached, (rows, columns), _QUICK, exact=False)

    def _borrow(self, sizes: Sizes) -> None:
        """Start from the partitions of neighbouring sizes, with one split or merge."""
        for down, across in _STEPS:
            if neighbour := self.found.get((sizes[0] + down, sizes[1] + across)):
                self._climb(neighbour.labels, sizes, _QUICK)

    def _climb(self, labels: Labels, sizes: Sizes, sweeps: int, exact: bool = True) -> Labels:
        """Anneal at exactly these sizes, or starting from them; return the labels reached."""
        weights = self._goal
        if exact:
            weights = [np.full(goal.size, -np.inf) for goal in self._goal]
            weights[0][sizes[0]] = weights[1][sizes[1]] = 0
        self._load(labels)
        # Weak structure melts at power 1, and strong structure needs that heat to rearrange.
        powers = _powers(1 + int(self.rng.integers(3)) / 2, sweeps)
        anneal(*self.sides, self.data, self._weighted(weights), sizes, powers, self.rng)
        self._keep()
        return self.sides[0].label.copy(), self.sides[1].label.copy()

    def _weighted(self, weights: list[np.ndarray]) -> BlockPriors:
        return self.priors._replace(
            students=self.priors.students._replace(log_weight=weights[0]),
            items=self.priors.items._replace(log_weight=weights[1]),
        )

    def _load(self, labels: Labels) -> None:
        for side, label in zip(self.sides, labels, strict=True):
            side.label[:] = label
        assign(*self.sides, self.data, self.priors.table)

    def _keep(self) -> tuple[Sizes, float]:
        students, items = self.sides
        sizes = (int(students.occupied[0]), int(items.occupied[0]))
        icl = log_joint(students, items, self._icl_priors)
        if sizes not in self.found or icl > self.found[sizes].icl:
            labels = (students.label.astype(np.int8), items.label.astype(np.int8))
            self.found[sizes] = Found(icl, labels)
        return sizes, icl
