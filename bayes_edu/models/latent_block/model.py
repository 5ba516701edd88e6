"""The Bayesian latent block model: groups of students and of items in right and wrong answers."""

import copy
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.simulation import Simulation
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, whole_number
from bayes_edu.inference.memory import require_memory
from bayes_edu.inference.sampler import Run, Sampler, Settings, Values
from bayes_edu.inference.settings import Seed
from bayes_edu.model import Model, Statistics
from bayes_edu.models.latent_block import quantities, statistics, weights
from bayes_edu.models.latent_block.answers import Design, as_table
from bayes_edu.models.latent_block.fit import LatentBlockFit
from bayes_edu.models.latent_block.prepare import layout_options, prepare
from bayes_edu.models.latent_block.relabel import relabelled
from bayes_edu.models.latent_block.sampler import SIDES, tuned_sampler
from bayes_edu.models.latent_block.search import Search
from bayes_edu.models.latent_block.state import BlockPriors
from bayes_edu.models.latent_block.validation import AnswerValidation
from bayes_edu.priors import Prior, Priors

MAX_GROUPS = 100
_LONG_SEARCH = 50_000  # answers


class LatentBlockModel(Model[LatentBlockFit]):
    """Into which groups do a test's students and items fall, and how many groups are there?

    Each student and each item belongs to one group, and the chance of a right answer depends on
    the two groups alone.

    Parameters
    ----------
    answers
        Right and wrong answers. Either one row for each student and one column for each item, or
        one row for each answer. An empty or absent cell was not administered, and is skipped.
    student_groups, item_groups
        The numbers of groups. None chooses by exact ICL; ``fit.model`` then has the chosen sizes.
    student
        The column of student IDs. A wide table uses its index by default.
    item, response
        The other two columns of a long table.
    positive
        The label of a right answer, if answers are neither 0 and 1 nor words such as yes and no.
    max_groups
        The most groups that the data may choose on either side.
    priors
        Changes to ``model.priors``: ``{"student_proportion": 1}``.
    """

    title = "Latent block model"
    references = (
        "Brault, Letué and Martinez, Examining the robustness of a model selection procedure in "
        "the binary latent block model through a language placement test data set.",
        "Wyse and Friel (2012), for the collapsed sampler; Stephens (2000), for relabelling.",
    )
    private_dims = ("student", "cell")
    monitors = ("log_joint", "cell_probability")
    fit_class = LatentBlockFit

    #: The sides whose number of groups ICL chose, for the model of a fit.
    chosen: tuple[str, ...] = ()
    _sample_sizes = False

    def __init__(
        self,
        answers: pd.DataFrame,
        student_groups: int | None = None,
        item_groups: int | None = None,
        *,
        student: str | None = None,
        item: str | None = None,
        response: str | None = None,
        positive: Any = None,
        max_groups: int = 40,
        priors: Mapping[str, Any] | None = None,
        **unknown: Any,
    ) -> None:
        self._reject_unknown(unknown)
        self.options = layout_options(student, item, response, positive)
        self.options["max_groups"] = whole_number("max_groups", max_groups, 1, MAX_GROUPS)
        self.priors = Priors(_default_priors(), priors)
        if any(self.priors[f"{side}_groups"]["mu"] <= 0 for side in SIDES):
            raise DataError("In the prior on a number of groups, mu must be a positive number.")
        self.data_summary = DataSummary()
        sheet, self.item_labels = prepare(answers, self.options, self.data_summary)
        self.design, self.coding = sheet.design, sheet.coding
        self.observed, self.observed_dims = {"answer": sheet.answer}, {"answer": ("cell",)}
        self.tables = self._tables_with(self.observed)
        beta = self.priors["block_probability"]
        self._table = weights.block_table(beta["alpha"], beta["beta"], sheet.answer.size)
        self._set_sizes(student_groups, item_groups)

    def _set_sizes(self, *sizes: int | None) -> None:
        rows, columns = (
            size if size is None else whole_number(f"{side}_groups", size, 1, min(n, MAX_GROUPS))
            for side, size, n in zip(SIDES, sizes, self.design.shape, strict=True)
        )
        self.sizes = (rows, columns)
        self.options = self.options | {"student_groups": rows, "item_groups": columns}
        self.open_sides = tuple(s for s in SIDES if self.options[f"{s}_groups"] is None)
        self.block_priors = self._block_priors(self.design)
        self.coords = {"student": self.design.students, "item": self.design.items}
        self.coords["cell"] = pd.RangeIndex(len(self.design.item))
        for side, units in zip(SIDES, self.design.shape, strict=True):
            self.coords[f"{side}_cluster"] = np.arange(len(self._size_prior(side, units)) - 1)

    def _with_sizes(self, student_groups: int | None, item_groups: int | None) -> Self:
        other = copy.copy(self)
        other.chosen = ()
        other._set_sizes(student_groups, item_groups)
        return other

    def _size_prior(self, side: str, units: int) -> np.ndarray:
        groups = self.options[f"{side}_groups"]
        slots = groups or min(self.options["max_groups"], units)
        return weights.size_prior(groups, slots, self.priors[f"{side}_groups"]["mu"])

    def _block_priors(self, design: Design) -> BlockPriors:
        students, items = (
            weights.side_prior(n, self.priors[f"{side}_proportion"]["a"], self._size_prior(side, n))
            for side, n in zip(SIDES, design.shape, strict=True)
        )
        beta = self.priors["block_probability"]
        return BlockPriors(students, items, beta["alpha"], beta["beta"], self._table)

    def _search(self, rng: np.random.Generator, students: np.ndarray | None = None) -> Search:
        """Set up a search on all students, or on those at these sorted positions."""
        design, answer = self.design, self.observed["answer"]
        if students is not None:
            design, kept = design.of_students(students)
            answer = answer[kept]
        return Search(design.data(answer), self._block_priors(design), self.sizes, rng)

    def to_pymc(self) -> pm.Model:
        """Return a fresh generative model, in which a size left open is a variable."""
        with pm.Model(coords={d: x for d, x in self.coords.items() if d != "cell"}) as graph:
            graph.add_coord("cell", length=len(self.design.item))
            students, items = (self._side_labels(side) for side in SIDES)
            blocks = self.priors["block_probability"].variable(
                "block_probability", dims=("student_cluster", "item_cluster")
            )
            # PyTensor would inspect a NumPy index element by element.
            student, item = pt.constant(self.design.student), pt.constant(self.design.item)
            chance = blocks[students[student], items[item]]
            pm.Bernoulli("answer", chance, observed=self.observed["answer"], dims="cell")
        return graph

    def _side_labels(self, side: str) -> Any:
        slots = self.coords[f"{side}_cluster"]
        concentration = np.full(slots.size, self.priors[f"{side}_proportion"]["a"])
        shares = pm.Dirichlet(f"{side}_proportion", concentration, dims=f"{side}_cluster")
        if side in self.open_sides:
            # The first k shares of a symmetric Dirichlet, rescaled, are again such a Dirichlet.
            sizes = np.exp(self._size_prior(side, len(self.coords[side])))
            shares = shares * pt.lt(slots, pm.Categorical(f"{side}_groups", sizes))
            shares = shares / shares.sum()
        return pm.Categorical(f"{side}_group", shares, dims=side)

    def icl(self, students: Any, items: Any) -> float:
        """Return the exact ICL of any two partitions, counting their occupied groups.

        Parameters
        ----------
        students, items
            Each student's and each item's group, as a Series or dict by label.
        """
        labels, sizes = [], []
        for side, groups in zip(SIDES, (students, items), strict=True):
            groups = pd.Series(groups)
            once = groups[~groups.index.duplicated(keep=False)]
            codes, names = pd.factorize(once.reindex(self.coords[side]))
            if (codes < 0).any():
                raise DataError(f"Give one group for every {side}, by its label.")
            labels.append(codes)
            sizes.append(len(names))
        search = self._with_sizes(*sizes)._search(np.random.default_rng(0))
        return search.record((labels[0], labels[1]))[1]

    def simulate(self, truth: Any = None, random_seed: Seed = None) -> Simulation:
        """Simulate new answers on this design.

        Parameters
        ----------
        truth
            None draws the parameters from the prior. A dict sets some free variables of
            ``to_pymc()``, and a fit takes one posterior draw. Open sizes follow the shape of its
            ``block_probability``, and stay open in the simulation's ``model``.
        random_seed
            The same seed gives the same data.
        """
        values: Any = truth.raw if isinstance(truth, LatentBlockFit) else truth
        shape = np.shape(values.get("block_probability"))[-2:] if hasattr(values, "get") else ()
        slots = tuple(len(self.coords[f"{side}_cluster"]) for side in SIDES)
        if not self.open_sides or len(shape) < 2 or shape == slots:
            return super().simulate(truth, random_seed)
        sizes = (size or given for size, given in zip(self.sizes, shape, strict=True))
        simulation = self._with_sizes(*sizes).simulate(truth, random_seed)
        return replace(simulation, model=self._with_outcomes(simulation.model.observed))

    def calibrate(self, replicates: int = 200, **options: Any) -> CheckResult:
        """Check the sampler by simulation-based calibration on this design.

        With sizes left open, this checks the run behind ``fit.size_probabilities()``, since a
        posterior at sizes that ICL chose is not the graph's. Check that one by ``fit.model``.

        Parameters
        ----------
        replicates
            Data sets simulated from the prior, which stays as it is for all of them.
        **options
            ``random_seed``, ``cores`` and ``progressbar``, and any argument of ``fit``.
        """
        model = copy.copy(self)
        model._sample_sizes = True
        return Model.calibrate(model, replicates, **options)

    def _fit(self, settings: Settings) -> LatentBlockFit:
        if settings.sampler == "nuts":
            raise DataError(
                'The latent block model cannot use sampler="nuts": its group labels are discrete, '
                'and those of students and items cannot both be summed out. Use sampler="auto".'
            )
        if self._sample_sizes:
            return super()._fit(settings)
        least = 8.0 * settings.draws * settings.chains * len(self.design.items)
        require_memory(least, "This fit", "Ask for fewer draws or chains.")
        if settings.progressbar and len(self.design.item) > _LONG_SEARCH:
            print("Searching for the partition with the best ICL.", file=sys.stderr, flush=True)
        search = self._search(np.random.default_rng(settings.seed)).run()
        sizes = (size or best for size, best in zip(self.sizes, search.best, strict=True))
        model = self._with_sizes(*sizes)
        run = relabelled(model._run(settings))
        return LatentBlockFit.from_search(model, run, settings, search, self.open_sides)

    def _sampler(self) -> Sampler:
        return tuned_sampler(self)

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        return quantities.label_free(draws)

    def _identify(self, run: Run) -> tuple[xr.Dataset, xr.Dataset]:
        posterior = run.draws.assign(quantities.group_levels(run.draws))
        posterior = posterior.assign(self._reported(run.draws)).drop_dims("monitored")
        return posterior, run.joint[["student_group"]]

    @cached_property
    def _describe_answers(self) -> statistics.AnswerStatistics:
        return statistics.AnswerStatistics(self.design)

    def _statistics(self, outcomes: Values) -> Statistics:
        return self._describe_answers(outcomes["answer"])

    def _discrepancies(self, outcomes: Values, draw: Values) -> Statistics:
        return statistics.of_residuals(self.design, outcomes["answer"], draw)

    def _tables_with(self, outcomes: Values) -> dict[str, pd.DataFrame]:
        table = as_table(self.design, outcomes["answer"], self.options, self.coding)
        table.attrs["labels"] = self.item_labels
        return {"answers": table}

    def _validation(self) -> AnswerValidation:
        return AnswerValidation(self)

    def _methods(self) -> str:
        students, items = self.design.shape
        rows, columns = (size or "an unknown number of" for size in self.sizes)
        text = (
            f"The {len(self.design.item):,} answers of {students:,} students to {items:,} items "
            f"were described by a latent block model with {rows} student groups and {columns} item "
            "groups, in which the probability of a right answer depends on the two groups alone. "
            f"Each such probability had a {self.priors['block_probability']} prior, and the "
            f"proportions had {self.priors['student_proportion']} (students) and "
            f"{self.priors['item_proportion']} (items) priors. Cells that were not administered "
            "were skipped. The reported partition maximized the exact integrated completed "
            "likelihood (ICL) in an annealed search. Draws were relabelled by Stephens's method."
        )
        if self.chosen:
            text += (
                f" The number of {' and of '.join(self.chosen)} groups was chosen by ICL, and the "
                "posterior is conditional on that choice."
            )
        return text


def _default_priors() -> dict[str, Prior]:
    priors = {
        "block_probability": Prior("Beta", "a block's chance of a right answer", alpha=1, beta=1)
    }
    for side in SIDES:
        priors[f"{side}_proportion"] = Prior("Dirichlet", f"the {side} groups' shares", a=4)
    for side in SIDES:
        meaning = f"the number of {side} groups, from 1, for size_probabilities; ICL ignores it"
        priors[f"{side}_groups"] = Prior("Poisson", meaning, mu=1)
    return priors
