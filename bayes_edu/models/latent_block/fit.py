"""The results of a latent block model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import one_of, unknown, whole_number
from bayes_edu.fit import Fit, estimates
from bayes_edu.inference.draws import pooled, spaced
from bayes_edu.inference.memory import require_memory
from bayes_edu.inference.sampler import Run, Settings
from bayes_edu.inference.settings import Seed, resolve_seed
from bayes_edu.models.latent_block.findings import BORDERLINE, findings, smooth_scale_sentence
from bayes_edu.models.latent_block.partition import Partition, agreement
from bayes_edu.models.latent_block.prediction import place, placement_table
from bayes_edu.models.latent_block.profiles import profile_gaps
from bayes_edu.models.latent_block.relabel import group_sizes
from bayes_edu.models.latent_block.sampler import SIDES
from bayes_edu.models.latent_block.search import Search
from bayes_edu.output.tables import PROB, intervals

if TYPE_CHECKING:
    from bayes_edu.models.latent_block.model import LatentBlockModel
    from bayes_edu.output.figures import Plot

_PARAMETERS = ("student_proportion", "item_proportion", "block_probability")
_PAIRWISE_DRAWS = 1000


def _membership(draws: xr.Dataset, side: str) -> np.ndarray:
    labels = pooled(draws[f"{side}_group"])
    return group_sizes(labels.T, draws.sizes[f"{side}_cluster"]) / len(labels)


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
            overlap = np.eye(labels.max() + 1)[labels].T @ _membership(run.joint, side)
            names = linear_sum_assignment(overlap, maximize=True)[1]
            partition[f"{side}_group"] = (side, names[labels])
            partition.attrs[f"{side}_groups_chosen"] = int(side in chosen)
        note = "The draws are conditional on {} x {} groups, chosen by ICL.".format(*model.sizes)
        run = replace(run, diagnostics=replace(run.diagnostics, notes=(note,) if chosen else ()))
        table = xr.DataArray(search.table()).to_dataset(name="icl")
        fit = cls.from_run(model, run, settings, partition=partition, search=table)
        fit.idata["posterior"].attrs["conditional_on"] = "{} x {} groups".format(*model.sizes)
        return fit

    def partition(self) -> Partition:
        """Return the one grouping of students and items with the best exact ICL.

        Where a number of groups was fixed, some may stay empty.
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
        progressbar: bool | None = None,
    ) -> CheckResult:
        """Estimate the posterior probability of each pair of occupied sizes, in a run of its own.

        The sizes that ICL chose vary in this run; both vary if both were fixed.

        Parameters
        ----------
        draws, max_sweeps, progressbar
            As in ``fit``, and by default as they were there.
        """
        from bayes_edu.models.latent_block.sizes import size_probabilities

        settings = replace(self.settings, cores=self.settings.usable_cores)
        if draws is not None:
            settings = replace(settings, draws=whole_number("draws", draws, least=4))
        if max_sweeps is not None:
            settings = replace(settings, max_sweeps=whole_number("max_sweeps", max_sweeps))
        if progressbar is not None:
            settings = replace(settings, progressbar=bool(progressbar))
        return size_probabilities(self._reopened(), self.partition().sizes, settings)

    def blocks(self, prob: float = PROB) -> pd.DataFrame:
        """Return each block's probability of a right answer, with an interval holding ``prob``."""
        draws = pooled(self.idata["posterior"]["block_probability"])
        names = [f"{side}_group" for side in SIDES]
        index = pd.MultiIndex.from_product(map(range, draws.shape[1:]), names=names)
        return intervals(draws.reshape(len(draws), -1), prob, index)

    def membership(self, side: str = "student", borderline: float = BORDERLINE) -> pd.DataFrame:
        """Return each student's, or item's, likeliest group and probability of every group.

        Parameters
        ----------
        side
            ``"student"`` or ``"item"``.
        borderline
            Those whose likeliest group has less than this probability are flagged.
        """
        probabilities = _membership(self.joint, one_of("side", side, SIDES))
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
        draws = spaced(self.joint, _PAIRWISE_DRAWS)[f"{one_of('side', side, SIDES)}_group"]
        if labels is not None:
            labels = pd.Index(labels if pd.api.types.is_list_like(labels) else [labels])
            if not (known := labels.isin(draws[side].to_index())).all():
                raise unknown(side, labels[~known].tolist()[0], draws[side].to_numpy())
            draws = draws.sel({side: labels.to_numpy()})
        index, values = draws[side].to_index(), pooled(draws)
        require_memory(16.0 * len(index) ** 2, "This table", "Name fewer labels.")
        together = np.zeros((len(index), len(index)))
        for group in range(self.joint.sizes[f"{side}_cluster"]):
            inside = (values == group).astype(np.float32)
            together += inside.T @ inside
        together /= len(values)
        return pd.DataFrame(together, index, index, copy=False)

    def agreement(self, other: Any, side: str = "student") -> pd.Series:
        """Compare the partition with another grouping, such as the teachers' own placements.

        Parameters
        ----------
        other
            Each student's or item's group, as a Series or dict by label.
        side
            ``"student"`` or ``"item"``.

        Returns
        -------
        Series
            ``compared``, ``different_labels``, ``misclassified`` (under the best relabelling,
            with unions of groups if their numbers differ) and ``adjusted_rand``.
        """
        return agreement(getattr(self.partition(), f"{one_of('side', side, SIDES)}s"), other)

    def profile_gaps(self) -> pd.DataFrame:
        """Return the gap between each two groups' profiles, flagging those that are near-equal."""
        students, items, blocks = self._mean_parameters().values()
        return profile_gaps(blocks, students, items)

    def predict(
        self, new: pd.DataFrame, prob: float = PROB, borderline: float = BORDERLINE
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

        Returns
        -------
        DataFrame
            One row for each student, in the order of ``new``: the columns of ``membership``; the
            ``mean``, ``lower`` and ``upper`` of their group's expected share right on the whole
            test; and how many items were ``answered``.
        """
        return place(self.model, self.idata["posterior"].to_dataset(), new, prob, borderline)

    def ppc(self, draws: int | None = None) -> CheckResult:
        """Check total scores, item rates, item pairs, and whether a group's students are alike.

        Parameters
        ----------
        draws
            Replicated data sets, as in ``Fit.ppc``.
        """
        result = super().ppc(draws)
        return replace(result, verdict=result.verdict + smooth_scale_sentence(result.table))

    def variational(self, starts: int = 10, random_seed: Seed = None) -> CheckResult:
        """Run the paper's procedure for comparison: variational Bayes at each size, then ICL.

        Parameters
        ----------
        starts
            Random starts at each pair of sizes, up to two more than the fit's.
        random_seed
            The same seed gives the same result.

        Returns
        -------
        CheckResult
            Its ICL table, and ``partition``, ``block_probability`` and ``profile_gaps`` as details.
        """
        from bayes_edu.models.latent_block.classical import compare_procedure

        return compare_procedure(self, starts, resolve_seed(random_seed))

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
        from bayes_edu.models.latent_block.classical import starts_study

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
        from bayes_edu.models.latent_block.robustness import robustness

        return robustness(self, sizes, samples, simulations, options)

    def plot_blocks(self) -> "Plot":
        """Draw the answers, sorted by group, beside the block probabilities."""
        from bayes_edu.models.latent_block import plots

        return plots.block_plot(self, answers=True)

    def plot_profiles(self, prob: float = PROB) -> "Plot":
        """Draw each student group's chance on each item group, with intervals."""
        from bayes_edu.models.latent_block import plots

        return plots.profile_plot(self.blocks(prob), prob)

    def plot_icl(self) -> "Plot":
        """Draw how far the ICL at each pair of sizes falls short of the best."""
        from bayes_edu.models.latent_block import plots

        return plots.icl_plot(self.icl_table())

    def _reopened(self) -> "LatentBlockModel":
        """Return the model with the chosen sizes open again, or both if both were fixed."""
        opened = self.model.chosen or SIDES
        sizes = zip(SIDES, self.model.sizes, strict=True)
        model = self.model._with_sizes(*(None if side in opened else n for side, n in sizes))
        if (most := max(n or 0 for n in self.model.sizes)) > model.options["max_groups"]:
            model.options["max_groups"] = most
            return model._with_sizes(*model.sizes)
        return model

    def _mean_parameters(self) -> dict[str, np.ndarray]:
        return {name: pooled(self.idata["posterior"][name]).mean(axis=0) for name in _PARAMETERS}

    def _cell_probabilities(self, student: np.ndarray, item: np.ndarray) -> np.ndarray:
        """Return the posterior mean chance of a right answer in the cells at these positions."""
        draws = spaced(self.joint, _PAIRWISE_DRAWS)
        parts = (
            pooled(draws[name]) for name in ("block_probability", "student_group", "item_group")
        )
        total = sum(
            p[rows[student], columns[item]] for p, rows, columns in zip(*parts, strict=True)
        )
        return np.asarray(total) / (draws.sizes["chain"] * draws.sizes["draw"])

    def _estimates(self, prob: float) -> pd.DataFrame:
        names = [*_PARAMETERS[:2], "student_group_score", "item_group_rate", _PARAMETERS[2]]
        return estimates(self.idata["posterior"].to_dataset()[names], prob)

    def _findings(self) -> list[str]:
        return list(findings(self))

    def _figures(self) -> Mapping[str, "Plot"]:
        from bayes_edu.models.latent_block import plots

        return {
            "Probability of a right answer in each block": plots.block_plot(self, answers=False),
            "Profiles of the student groups": self.plot_profiles(),
            "Exact ICL at each pair of sizes": self.plot_icl(),
        }

    def _people(self) -> Mapping[str, pd.DataFrame]:
        return {"Students' groups": self.membership()}

    def _check_stored(self) -> None:
        super()._check_stored()
        for side, size in zip(SIDES, self.model.sizes, strict=True):
            if list(self.idata["partition"][side].to_numpy()) != list(self.model.coords[side]):
                raise ValueError(f"the partition's labels of {side} do not match the stored data")
            for group in (self.raw, self.joint, self.idata["posterior"], self.idata["partition"]):
                labels = group.get(f"{side}_group")
                if labels is not None and not (
                    labels.dtype.kind == "i" and 0 <= labels.min() <= labels.max() < (size or 0)
                ):
                    raise ValueError(f"{side}_group names a group that does not exist")
