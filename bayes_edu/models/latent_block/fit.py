"""The results of a latent block model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import one_of, whole_number
from bayes_edu.fit import Fit, estimates
from bayes_edu.inference.prediction import predictions
from bayes_edu.inference.quiet import one_blas_thread
from bayes_edu.inference.sampler import Run, Settings
from bayes_edu.inference.settings import Seed, resolve_seed
from bayes_edu.models.latent_block import plots
from bayes_edu.models.latent_block.analyses.ability import find_profiles
from bayes_edu.models.latent_block.analyses.classical import classical, starts_study
from bayes_edu.models.latent_block.analyses.findings import findings
from bayes_edu.models.latent_block.analyses.groups import (
    LEVELS,
    Groups,
    co_membership,
    sampled_membership,
)
from bayes_edu.models.latent_block.analyses.partition import Partition, agreement
from bayes_edu.models.latent_block.analyses.placement import Placement
from bayes_edu.models.latent_block.analyses.profiles import profile_gaps
from bayes_edu.models.latent_block.analyses.robustness import robustness
from bayes_edu.models.latent_block.analyses.sizes import size_probabilities
from bayes_edu.models.latent_block.checks import smooth_scale_sentence
from bayes_edu.models.latent_block.data.design import SIDES
from bayes_edu.models.latent_block.identify import named_like, with_plain_constants
from bayes_edu.models.latent_block.predict import (
    BORDERLINE,
    fitted_membership,
    place,
    placement_table,
    read_new,
)
from bayes_edu.models.latent_block.sampler.search import Search
from bayes_edu.output.figures import Plot
from bayes_edu.output.tables import PROB

if TYPE_CHECKING:
    from bayes_edu.models.latent_block.model import LatentBlockModel

_MOST_ROWS = 12  # beyond this the summary leaves the item groups out, to stay on one screen


class LatentBlockFit(Fit["LatentBlockModel"]):
    """The posterior at one pair of sizes, which ``model`` holds, and the search behind them.

    Student groups count from 0, the weakest, and item groups from 0, the easiest. The draws in
    ``raw`` are relabelled too, which leaves them draws of the graph.
    """

    def __init__(self, model: "LatentBlockModel", idata: xr.DataTree, *rest: Any) -> None:
        super().__init__(model, idata, *rest)
        if "partition" in idata:
            model.chosen = tuple(s for s in SIDES if idata["partition"].attrs[f"{s}_groups_chosen"])

    @classmethod
    def from_search(
        cls,
        model: "LatentBlockModel",
        run: Run,
        settings: Settings,
        search: Search,
        chosen: tuple[str, ...],
    ) -> Self:
        """Join a relabelled run with the search's results, under the same names for groups."""
        best = search.found[search.best]
        partition = xr.Dataset({"icl": best.icl}, {side: model.coords[side] for side in SIDES})
        for side, labels in zip(SIDES, best.labels, strict=True):
            names = named_like(labels, sampled_membership(run.joint, side))
            partition[f"{side}_group"] = (side, names)
            partition.attrs[f"{side}_groups_chosen"] = int(side in chosen)
        note = "The draws are conditional on {} x {} groups, chosen by ICL.".format(*model.sizes)
        run = replace(run, diagnostics=replace(run.diagnostics, notes=(note,) if chosen else ()))
        table = xr.DataArray(search.table()).to_dataset(name="icl")
        fit = cls.from_run(model, run, settings, partition=partition, search=table)
        fit.idata["posterior"] = with_plain_constants(fit.idata["posterior"].to_dataset())
        fit.idata["posterior"].attrs["conditional_on"] = "{} x {} groups".format(*model.sizes)
        return fit

    def beyond_ability(self) -> CheckResult:
        """Test whether students differ in profile, beyond what one ability scale explains.

        Returns
        -------
        CheckResult
            Passed if they do. Its table has each student group's cut score and, if it passed, the
            item groups on which it is strong and weak. Its details are the ``test``, the
            ``cut_scores``, each block's ``gaps`` from students with the same totals, the
            ``contrast`` between items on which those differ most, and the students ``misplaced``
            by the total score.
        """
        return self._placement.result()

    def placements(self, borderline: float = BORDERLINE) -> pd.DataFrame:
        """Return the table to place students by, with one row for each.

        Parameters
        ----------
        borderline
            Those whose likeliest group has less than this probability are flagged.

        Returns
        -------
        DataFrame
            The likeliest ``group``, its ``probability`` and whether that is ``borderline``; the
            ``second_group``; the items ``answered``; and the ``total`` score, the
            ``group_by_total`` under the cut scores, and whether that ``differs``.
        """
        table = self.membership("student", borderline).iloc[:, :3]
        if (chances := self._memberships["student"]).shape[1] > 1:
            table["second_group"] = np.argsort(-chances, axis=1, kind="stable")[:, 1]
        return table.join(self._placement.by_total)

    def groups(self, side: str = "student", prob: float = PROB) -> pd.DataFrame:
        """Describe each group: its members, and its expected share of the marks.

        Parameters
        ----------
        side
            ``"student"``, or ``"item"``, whose table also names each group's ``items``.
        prob
            The probability between ``lower`` and ``upper``, over the share of the draws in which
            the group ``exists``.
        """
        table = self._groups.levels(one_of("side", side, SIDES), prob)
        members = self.membership(side)["group"]
        table.insert(0, "members", np.bincount(members, minlength=len(table)))
        if side == "item":
            table["items"] = [", ".join(map(str, members.index[members == x])) for x in table.index]
        return table

    def partition(self) -> Partition:
        """Return the one grouping of students and items with the best exact ICL.

        It serves to choose the sizes, and can rest on chance patterns that ``placements`` averages
        out. Where a number of groups was fixed, some may stay empty.
        """
        stored = self.idata["partition"]
        students, items = (stored[f"{side}_group"].to_series().rename("group") for side in SIDES)
        return Partition(students.copy(), items.copy(), float(stored["icl"]))

    def icl_table(self) -> pd.DataFrame:
        """Return the best exact ICL found at each pair of sizes; NaN where none was tried."""
        return self.idata["search"]["icl"].to_pandas().copy()

    def size_probabilities(
        self,
        draws: int | None = None,
        max_sweeps: int | None = None,
        progressbar: bool = True,
    ) -> CheckResult:
        """Estimate the posterior probability of each pair of occupied sizes, in a run of its own.

        The sizes that ICL chose vary in this run; both vary if both were fixed.

        Parameters
        ----------
        draws, max_sweeps
            As in ``fit``, and by default as they were there.
        progressbar
            Whether to show progress.
        """
        settings = replace(
            self.settings, cores=self.settings.usable_cores, progressbar=bool(progressbar)
        )
        if draws is not None:
            settings = replace(settings, draws=whole_number("draws", draws, least=4))
        if max_sweeps is not None:
            settings = replace(settings, max_sweeps=whole_number("max_sweeps", max_sweeps))
        return size_probabilities(self.model._reopened(), self.partition().sizes, settings)

    def blocks(self, prob: float = PROB, categories: bool = False) -> pd.DataFrame:
        """Return each block's probability of a right answer, or expected share of the marks.

        Parameters
        ----------
        prob
            The probability between ``lower`` and ``upper``, over the share of the draws in which
            the block ``exists``: those in which both its groups have members.
        categories
            Whether to give the probability of each category of answer instead.
        """
        return self._groups.blocks(prob, self.model.coding.names if categories else None)

    def membership(self, side: str = "student", borderline: float = BORDERLINE) -> pd.DataFrame:
        """Return each student's, or item's, likeliest group and probability of every group.

        Parameters
        ----------
        side
            ``"student"`` or ``"item"``.
        borderline
            Those whose likeliest group has less than this probability are flagged.
        """
        probabilities = self._memberships[one_of("side", side, SIDES)]
        return placement_table(probabilities, self.joint[side].to_index(), borderline)

    def co_membership(self, labels: Any = None, side: str = "student") -> pd.DataFrame:
        """Return the probability that each two share a group, which needs no relabelling.

        Parameters
        ----------
        labels
            The students or items to include. By default all, if memory allows.
        side
            ``"student"`` or ``"item"``.
        """
        return co_membership(self.joint, one_of("side", side, SIDES), labels)

    def agreement(self, other: Any, side: str = "student", unions: bool = False) -> pd.Series:
        """Compare the partition with another grouping, such as the teachers' own placements.

        Parameters
        ----------
        other
            Each student's or item's group, as a Series or dict by label.
        side
            ``"student"`` or ``"item"``.
        unions
            Whether several groups may count as one, as in the paper. A coarser grouping can then
            misclassify nobody.

        Returns
        -------
        Series
            ``compared``, ``different_labels``, ``misclassified`` (when each group is matched with
            at most one of the other's) and ``adjusted_rand``.
        """
        ours = getattr(self.partition(), f"{one_of('side', side, SIDES)}s")
        return agreement(ours, other, unions)

    def profile_gaps(self) -> pd.DataFrame:
        """Return the gap between each two groups' profiles, flagging those that are near-equal."""
        students, items, _ = self._groups.mean_parameters().values()
        return profile_gaps(self.blocks()["mean"].unstack().to_numpy(), students, items)

    def predict(
        self,
        new: pd.DataFrame,
        prob: float = PROB,
        borderline: float = BORDERLINE,
        *,
        noise: bool = False,
    ) -> pd.DataFrame:
        """Place new students from their answers to any of the fitted items.

        Parameters
        ----------
        new
            One row for each student and a column for each item taken, or a long table if the
            model's was long. Everyone counts as new, whatever their ID.
        prob
            The probability between ``lower`` and ``upper``.
        borderline
            Those whose likeliest group has less than this probability are flagged.
        noise
            Whether the interval is for a new sitting of the whole test, and not the expected score.

        Returns
        -------
        DataFrame
            One row for each student, in the order of ``new``: the columns of ``membership``; the
            ``mean``, ``sd``, ``lower`` and ``upper`` of their group's share of the marks on the
            whole test; and how many items were ``answered``.
        """
        model, posterior = self.model, self.idata["posterior"].to_dataset()
        answers = read_new(new, model.design, model.coding, model.options)
        return predictions(place(posterior, model.design, answers, prob, borderline, noise), noise)

    def ppc(self, draws: int | None = None, plausible_value: int | str = 0) -> CheckResult:
        """Check total scores, item rates, item pairs, and whether a group's students are alike.

        Parameters
        ----------
        draws, plausible_value
            As in ``Fit.ppc``.
        """
        result = super().ppc(draws, plausible_value)
        return replace(result, verdict=result.verdict + smooth_scale_sentence(result.table))

    def variational(self, starts: int = 10, random_seed: Seed = None) -> CheckResult:
        """Run the paper's procedure for comparison: variational Bayes at each size, then ICL.

        Parameters
        ----------
        starts
            Random starts at each pair of sizes, up to two more than the fit's.
        random_seed
            By default the fit's seed.

        Returns
        -------
        CheckResult
            Its ICL table, and ``partition``, ``block_probability`` and ``profile_gaps`` as details.
        """
        return classical(self.model._reopened(), starts, self._seed(random_seed), self.partition())

    def starts_study(
        self, starts: Sequence[int] = (1, 2, 5, 10, 20), replicates: int = 20, **options: Any
    ) -> CheckResult:
        """Find how many starts the paper's procedure needs, on cohorts simulated from this fit.

        Parameters
        ----------
        starts
            The numbers of starts to compare.
        replicates
            Simulated cohorts.
        **options
            ``random_seed``, ``cores`` and ``progressbar``.
        """
        options["random_seed"] = self._seed(options.get("random_seed"))
        return starts_study(self, starts, replicates, options)

    def robustness(
        self,
        sizes: Sequence[int] | None = None,
        samples: int = 10,
        simulations: int = 0,
        **options: Any,
    ) -> CheckResult:
        """Choose the groups afresh in subsamples that respect the groups' proportions.

        Parameters
        ----------
        sizes
            Numbers of students. By default about six, evenly spaced.
        samples
            Subsamples of each size.
        simulations
            If above 0, subsample this many cohorts simulated from the fit, as the paper does, in
            place of the real one.
        **options
            ``random_seed``, ``cores`` and ``progressbar``.

        Returns
        -------
        CheckResult
            Averages for each size. Its details hold the distribution of the chosen ``sizes``,
            and the single ``samples``.
        """
        options["random_seed"] = self._seed(options.get("random_seed"))
        return robustness(self, sizes, samples, simulations, options)

    def plot_blocks(self) -> Plot:
        """Draw the answers, sorted by group, beside the block probabilities."""
        model = self.model
        return self._block_plot(model.observed["answer"], model.item_labels)

    def plot_profiles(self, prob: float = PROB) -> Plot:
        """Draw each student group's chance on each item group, with intervals."""
        return plots.profile_plot(self.blocks(prob), prob, plots.block_meaning(self.model.design))

    def plot_icl(self) -> Plot:
        """Draw how far the ICL at each pair of sizes falls short of the best."""
        return plots.icl_plot(self.icl_table())

    def _seed(self, random_seed: Seed) -> int:
        return self.settings.seed if random_seed is None else resolve_seed(random_seed)

    @cached_property
    def _groups(self) -> Groups:
        return Groups.of(self.model.design, self.idata["posterior"].to_dataset(), self.joint)

    @cached_property
    def _memberships(self) -> dict[str, np.ndarray]:
        model, posterior = self.model, self.idata["posterior"].to_dataset()
        students = fitted_membership(posterior, model.design, model.observed["answer"])
        return {"student": students, "item": sampled_membership(posterior, "item")}

    @property
    def _likeliest(self) -> list[np.ndarray]:
        return [self._memberships[side].argmax(axis=1) for side in SIDES]

    @cached_property
    def _placement(self) -> Placement:
        design, (students, items) = self.model.design, self._likeliest
        with one_blas_thread():
            profiles = find_profiles(design, self.model.observed["answer"])
        return Placement(design, students, items, profiles)

    def _block_plot(self, *answers: Any) -> Plot:
        return plots.block_plot(self.blocks(), self.model.design, self._likeliest, *answers)

    def _estimates(self, prob: float) -> pd.DataFrame:
        parts = []
        for side in SIDES:
            groups = self.groups(side, prob)[["members", "mean", "sd", "lower", "upper"]]
            table = estimates(self.idata["posterior"].to_dataset()[[LEVELS[side]]], prob)
            groups = groups.set_axis(table.index).join(table.iloc[:, 4:])
            parts.append(groups[groups["members"] > 0])
        return pd.concat(parts if sum(map(len, parts)) <= _MOST_ROWS else parts[:1])

    def _findings(self) -> list[str]:
        return list(findings(self))

    def _tables(self) -> Mapping[str, pd.DataFrame]:
        items = self.groups("item").query("members > 0")[["mean", "items"]]
        tables = {
            "The student groups, beside the total score": self._placement.table,
            "The items in each group": items.rename(columns={"mean": "share of the marks"}),
        }
        doubts = self.model.doubtful_keys
        return tables | ({} if doubts is None or doubts.empty else {"Keys to check": doubts})

    def _figures(self) -> Mapping[str, Plot]:
        return {
            f"{plots.block_meaning(self.model.design)} in each block": self._block_plot(),
            "Profiles of the student groups": self.plot_profiles(),
            "Exact ICL at each pair of sizes": self.plot_icl(),
        }

    def _people(self) -> Mapping[str, pd.DataFrame]:
        return {"Students' groups": self.placements()}

    def _check_stored(self) -> None:
        super()._check_stored()
        for side, size in zip(SIDES, self.model.sizes, strict=True):
            if list(self.idata["partition"][side].to_numpy()) != list(self.model.coords[side]):
                raise ValueError(f"the partition's labels of {side} do not match the stored data")
            for group in (self.raw, self.joint, self.idata["posterior"], self.idata["partition"]):
                labels = group.get(f"{side}_group")
                if labels is not None and not 0 <= labels.min() <= labels.max() < (size or 0):
                    raise ValueError(f"{side}_group names a group that does not exist")
