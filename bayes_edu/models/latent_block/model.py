"""The Bayesian latent block model: groups of students and of items in the answers to a test."""

import copy
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.simulation import Simulation
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, listing, whole_number
from bayes_edu.inference.memory import require_memory
from bayes_edu.inference.sampler import Run, Sampler, Settings, Values
from bayes_edu.inference.settings import Seed, resolve_seed
from bayes_edu.model import Model, Statistics
from bayes_edu.models.latent_block import checks, quantities
from bayes_edu.models.latent_block.analyses.classical import classical
from bayes_edu.models.latent_block.analyses.validation import AnswerValidation
from bayes_edu.models.latent_block.data.answers import as_table
from bayes_edu.models.latent_block.data.design import SIDES, Design
from bayes_edu.models.latent_block.data.prepare import layout_options, prepare
from bayes_edu.models.latent_block.fit import LatentBlockFit
from bayes_edu.models.latent_block.graph import block_concentration, build_graph, default_priors
from bayes_edu.models.latent_block.identify import relabelled
from bayes_edu.models.latent_block.sampler.binding import arranged, tuned_sampler
from bayes_edu.models.latent_block.sampler.priors import block_table, side_prior, size_prior
from bayes_edu.models.latent_block.sampler.search import Search, Sizes
from bayes_edu.models.latent_block.sampler.state import BlockPriors
from bayes_edu.output.export import exportable
from bayes_edu.priors import Priors

MAX_GROUPS = 100
_LONG_SEARCH = 50_000  # answers


class LatentBlockModel(Model[LatentBlockFit]):
    """Into which groups do a test's students and items fall, and how many groups are there?

    Each student and each item belongs to one group, and the chances of an answer depend on the
    two groups alone.

    Parameters
    ----------
    answers
        Right and wrong answers, partial credit, or raw options. Either one row for each student
        and one column for each item, or one row for each answer. An empty or absent cell was not
        administered, and is skipped.
    student_groups, item_groups
        The numbers of groups. None chooses by exact ICL; ``fit.model`` then has the chosen sizes.
    student
        The column of student IDs. A wide table uses its index by default.
    item, response
        The other two columns of a long table.
    positive
        The label of a right answer, if answers are neither 0 and 1 nor words such as yes and no.
    scale
        The scores from the worst to the best, unless they are whole marks that run up from 0.
    key
        Each item's right option, to score raw options: a dict or Series by item, or a list in the
        order of the columns.
    distractors
        With a key, whether groups also differ in which wrong options they choose. These are ranked
        within each item from the commonest, or as a dict lists them for each item.
    max_groups
        The most groups that the data may choose on either side.
    priors
        Changes to ``model.priors``: ``{"student_proportion": 1}``.

    Attributes
    ----------
    doubtful_keys
        The items on which the stronger students chose another option than the key, with how many
        chose each and their share right on the other items. None without a key.
    """

    title = "Latent block model"
    references = (
        "Brault, Letué and Martinez, Examining the robustness of a model selection procedure in "
        "the binary latent block model through a language placement test data set.",
        "Wyse and Friel (2012), for the collapsed sampler; Stephens (2000), for relabelling.",
    )
    private_dims = ("student", "cell")
    monitors = ("log_joint", "cell_probability")
    plain_names: ClassVar = {
        "student_group_score": "the share of the marks that this group of students gets",
        "item_group_rate": "the share of the marks that students get on this group of items",
    }
    fit_class = LatentBlockFit

    #: The sides whose number of groups ICL chose, for the model of a fit.
    chosen: tuple[str, ...] = ()
    _sample_sizes = False
    _best_icl = -np.inf  # known while a fit samples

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
        scale: Any = None,
        key: Any = None,
        distractors: Any = False,
        max_groups: int = 40,
        priors: Mapping[str, Any] | None = None,
        **unknown: Any,
    ) -> None:
        self._reject_unknown(unknown)
        options = layout_options(student, item, response)
        options |= {"positive": positive, "scale": scale, "key": key, "distractors": distractors}
        options["max_groups"] = whole_number("max_groups", max_groups, 1, MAX_GROUPS)
        self.data_summary = DataSummary()
        prepared = prepare(answers, options, self.data_summary)
        self.design, self.coding, self.options = prepared.design, prepared.coding, prepared.options
        self.item_labels, self.doubtful_keys = prepared.descriptions, exportable(prepared.doubts)
        self.observed, self.observed_dims = {"answer": prepared.answer}, {"answer": ("cell",)}
        self.tables = self._labelled(prepared.table)
        self.priors = Priors(default_priors(self.design), priors)
        if any(self.priors[f"{side}_groups"]["mu"] <= 0 for side in SIDES):
            raise DataError("In the prior on a number of groups, mu must be a positive number.")
        self._concentration = block_concentration(self.design, self.priors)
        self._table = block_table(self._concentration, prepared.answer.size)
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
        if self.design.categories > 2:
            self.coords["category"] = np.array(self.coding.names, str)
        for side, units in zip(SIDES, self.design.shape, strict=True):
            self.coords[f"{side}_cluster"] = np.arange(len(self._size_prior(side, units)) - 1)

    def _with_sizes(self, student_groups: int | None, item_groups: int | None) -> Self:
        other = copy.copy(self)
        other.chosen = ()
        other._set_sizes(student_groups, item_groups)
        return other

    def _reopened(self) -> Self:
        """Return the model with the chosen sizes open again, or both if both were fixed."""
        opened = self.chosen or SIDES
        sizes = zip(SIDES, self.sizes, strict=True)
        other = copy.copy(self)
        most = max(self.options["max_groups"], *(size or 0 for size in self.sizes))
        other.options = self.options | {"max_groups": most}
        return other._with_sizes(*(None if side in opened else size for side, size in sizes))

    def _with_cells(self, kept: np.ndarray) -> Self:
        """Return this model, with its coding frozen, on some of the answers."""
        other = copy.copy(self)
        other.design = self.design.of_cells(kept)
        vars(other).pop("_describe_answers", None)
        other._set_sizes(*self.sizes)
        return other._with_outcomes({"answer": self.observed["answer"][kept]})

    def _size_prior(self, side: str, units: int) -> np.ndarray:
        groups = self.options[f"{side}_groups"]
        slots = groups or min(self.options["max_groups"], units)
        return size_prior(groups, slots, self.priors[f"{side}_groups"]["mu"])

    def _block_priors(self, design: Design) -> BlockPriors:
        students, items = (
            side_prior(n, self.priors[f"{side}_proportion"]["a"], self._size_prior(side, n))
            for side, n in zip(SIDES, design.shape, strict=True)
        )
        return BlockPriors(students, items, self._concentration, self._table)

    def _search(self, rng: np.random.Generator, students: np.ndarray | None = None) -> Search:
        """Set up a search on all students, or on those at these sorted positions."""
        design, answer = self.design, self.observed["answer"]
        if students is not None:
            design, kept = design.of_students(students)
            answer = answer[kept]
        return Search(arranged(design, answer), self._block_priors(design), self.sizes, rng)

    def to_pymc(self) -> pm.Model:
        """Return a fresh generative model, in which a size left open is a variable."""
        sizes = {x: np.exp(self._size_prior(x, len(self.coords[x]))) for x in self.open_sides}
        return build_graph(self.design, self.observed["answer"], self.priors, self.coords, sizes)

    def classical(self, starts: int = 10, random_seed: Seed = None) -> CheckResult:
        """Run the paper's procedure: variational Bayes at each pair of sizes, then ICL.

        Parameters
        ----------
        starts
            Random starts at each pair of sizes, up to two more than the best.
        random_seed
            A fixed one by default.

        Returns
        -------
        CheckResult
            Its ICL table, and ``partition``, ``block_probability`` and ``profile_gaps`` as details.
        """
        seed = 0 if random_seed is None else resolve_seed(random_seed)
        return classical(self._reopened() if self.chosen else self, starts, seed)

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
            blocks' parameters, and stay open in the simulation's ``model``.
        random_seed
            The same seed gives the same data.
        """
        values: Any = truth.raw if isinstance(truth, LatentBlockFit) else truth
        blocks = values.get(self.design.block_variable, ()) if hasattr(values, "get") else ()
        shape = np.shape(blocks)[-len(self.design.block_dims) :][:2]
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
        informed = copy.copy(model)
        informed._best_icl = search.found[search.best].icl
        run = relabelled(informed._run(settings), self.design)
        return LatentBlockFit.from_search(model, run, settings, search, self.open_sides)

    def _sampler(self, around: Sizes = (2, 2)) -> Sampler:
        answer = self.observed["answer"]
        return tuned_sampler(
            self.design, answer, self.block_priors, self.sizes, self.coords, around, self._best_icl
        )

    def _reported(self, draws: xr.Dataset) -> xr.Dataset:
        return quantities.label_free(draws, self.design)

    def _identify(self, run: Run) -> tuple[xr.Dataset, xr.Dataset]:
        posterior = run.draws.assign(quantities.group_levels(run.draws, self.design))
        posterior = posterior.assign(self._reported(run.draws)).drop_dims("monitored")
        return posterior, run.joint[["student_group"]]

    @cached_property
    def _describe_answers(self) -> checks.AnswerStatistics:
        return checks.AnswerStatistics(self.design)

    def _statistics(self, outcomes: Values) -> Statistics:
        return self._describe_answers(outcomes["answer"])

    def _discrepancies(self, outcomes: Values, draw: Values) -> Statistics:
        return checks.of_residuals(self.design, outcomes["answer"], draw)

    def _tables_with(self, outcomes: Values) -> dict[str, pd.DataFrame]:
        written = self.coding.written(self.design, outcomes["answer"])
        return self._labelled(as_table(self.design, *written, self.options))

    def _labelled(self, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
        table.attrs["labels"] = self.item_labels
        return {"answers": table}

    def _validation(self) -> AnswerValidation:
        return AnswerValidation(self)

    def _methods(self) -> str:
        students, items = self.design.shape
        rows, columns = (size or "an unknown number of" for size in self.sizes)
        names = listing(self.coding.names, self.design.categories)
        text = (
            f"The {len(self.design.item):,} answers of {students:,} students to {items:,} items "
            f"were described by a latent block model with {rows} student groups and {columns} item "
            f"groups, in which the probabilities of the answers {names} depend on the "
            f"two groups alone. They had a {self.priors[self.design.block_variable]} prior, and "
            f"the proportions had {self.priors['student_proportion']} (students) and "
            f"{self.priors['item_proportion']} (items) priors. Cells that were not administered "
            "were skipped. The reported partition maximized the exact integrated completed "
            "likelihood (ICL) in an annealed search. Draws were relabelled by Stephens's method, "
            "and each student was placed in their most probable group. Differences in profile "
            "were tested against one ability scale (a marginal two-parameter logistic or graded "
            "model, with curves then bent by isotonic regression), by a score test on one half "
            "of the students of the first principal component of the other half's residuals."
        )
        if self.chosen:
            text += (
                f" The number of {' and of '.join(self.chosen)} groups was chosen by ICL, and the "
                "posterior is conditional on that choice."
            )
        return text
