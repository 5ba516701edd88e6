"""The results of a canonical correlation analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_edu.checks.result import CheckResult
from bayes_edu.errors import DataError, one_of, proportion, whole_number
from bayes_edu.fit import Fit, estimates
from bayes_edu.inference.draws import pooled
from bayes_edu.models.cca import prediction
from bayes_edu.models.cca.canonical import congruence
from bayes_edu.models.cca.classical import ClassicalEstimates, classical_estimates
from bayes_edu.models.cca.items import one_answer_throughout
from bayes_edu.models.cca.selection import Selection, select
from bayes_edu.models.cca.stability import stability
from bayes_edu.output.tables import PROB, Summary, intervals

if TYPE_CHECKING:
    from bayes_edu.models.cca.model import ProbabilisticCCA  # noqa: F401
    from bayes_edu.output.figures import Plot

_KINDS = ("weights", "loadings", "cross_loadings")
_STRENGTHS = ("canonical_correlation", "squared_correlation", "x_redundancy", "y_redundancy")
_FEWEST_DRAWS = 20  # of a dimension, to describe it
_LIKELY = 0.5
_LOOSE_CONGRUENCE = 0.8
_MANY_UNIFORM = 0.2


class CCAFit(Fit["ProbabilisticCCA"]):
    """The posterior of a ``ProbabilisticCCA``.

    In ``idata``, a dimension that a draw lacks has a correlation, weights and loadings of zero.
    The tables of weights and loadings use only the draws in which their dimension exists.
    """

    def dimensions(self) -> pd.Series:
        """Return the probability of each number of shared dimensions, from 0."""
        posterior = self.idata["posterior"]
        counts = pooled(posterior["shared_dimensions"])
        shares = np.bincount(counts, minlength=posterior.sizes["dimension"] + 1) / counts.size
        return pd.Series(shares, name="probability").rename_axis("dimensions")

    def correlations(self, prob: float = PROB) -> pd.DataFrame:
        """Return each dimension's correlation, its square, and the redundancy of each set.

        A set's redundancy is the share of its variance that the other set's variate explains.
        The figures are given that the dimension exists, which has the ``probability`` shown.

        Parameters
        ----------
        prob
            The probability in each interval.
        """
        tables = {}
        for dimension in self._described():
            draws = np.column_stack(list(self._given(dimension, _STRENGTHS).values()))
            table = intervals(draws, prob, _STRENGTHS)
            tables[dimension] = table.assign(probability=self._probability(dimension))
        if not tables:
            raise DataError("The fit has almost no draws with a shared dimension.")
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

    def scores(self, dimension: int = 1, prob: float = PROB) -> pd.DataFrame:
        """Return each form's scores on the two variates, net of any covariates.

        Returns
        -------
        pandas.DataFrame
            With the data's index, and an ``x`` and a ``y`` column under each of ``mean``, ``sd``,
            ``lower`` and ``upper``.
        """
        self._given(dimension, [])
        return prediction.scores(self, dimension, prob)

    def predict(
        self, new: pd.DataFrame, target: str | None = None, prob: float = PROB
    ) -> pd.DataFrame:
        """Predict one set's answers from the other's, which may have gaps.

        Parameters
        ----------
        new
            Forms with the items of the other set, and any covariates and groups.
        target
            The set to predict: ``"y"`` by default, or ``"x"`` if ``new`` answers only y.
        prob
            The probability in each interval, which is for a single student's answer.

        Returns
        -------
        pandas.DataFrame
            One column for each item under each of ``mean``, ``sd``, ``lower`` and ``upper``, so
            that ``predictions["mean"]`` is a table of answers. Folded items stay folded.
        """
        return prediction.predict(self, new, target, prob)

    def select(
        self, threshold: float = 0.5, prob: float = PROB, progressbar: bool = False
    ) -> Selection:
        """Find the items that carry the link, refitting under the sparse prior if need be.

        Parameters
        ----------
        threshold
            An item is selected if its probability of having a weight is above this.
        prob
            The probability in each interval.
        progressbar
            Whether to show the progress of a refit.
        """
        threshold, fit, settings = proportion("threshold", threshold), self, self.settings
        if self.model.options["prior"] != "sparse":
            fit = self.model._rebuilt(prior="sparse").fit(
                settings.draws,
                settings.chains,
                settings.cores,
                settings.seed,
                progressbar=progressbar,
                max_sweeps=settings.max_sweeps,
            )
        return select(fit, threshold, prob)

    def classical(self, folds: int = 10) -> ClassicalEstimates:
        """Return classical CCA with Wilks's tests, ridge CCA and sparse CCA, beside this fit.

        Parameters
        ----------
        folds
            The folds of the cross-validation that tunes the penalties.
        """
        found = classical_estimates(self.model, whole_number("folds", folds, 2), self.settings.seed)
        first = self.idata["posterior"]["canonical_correlation"].sel(dimension=1)
        table = pd.concat(
            [found.table, pd.DataFrame({"correlation": float(first.mean())}, ["posterior"])]
        )
        notes = found.table.attrs["notes"]
        if self.model.ordinal:
            notes = [*notes, "They treat ratings as numbers; the posterior is on the latent scale."]
        if self._described():
            found.weights["posterior"] = self.weights()["mean"].to_numpy()
            found.loadings["posterior"] = self.loadings()["mean"].to_numpy()
        return replace(found, table=Summary.of(table, notes))

    def stability(
        self,
        others: "CCAFit | Mapping[Any, CCAFit]",
        name: Any = "this fit",
        dimension: int = 1,
        prob: float = PROB,
    ) -> CheckResult:
        """Compare the link with that in fits of the same items to other students.

        Parameters
        ----------
        others
            A fit, or several by name, such as ``{"2011": fit_2011, "2012": fit_2012}``.
        name
            What to call this fit.
        dimension
            The canonical pair to compare.
        prob
            The probability in each interval.

        Returns
        -------
        CheckResult
            For every two fits, the posterior of the difference in correlation, and of Tucker's
            congruence of each set's loadings.
        """
        named = others if isinstance(others, Mapping) else {"the other": others}
        if not named or name in named or not all(isinstance(f, CCAFit) for f in named.values()):
            raise DataError(
                f"others must be a CCA fit, or a dict of them without the key {name!r}."
            )
        return stability({name: self, **named}, dimension, prob)

    def plot_structure(
        self, dimension: int = 1, kind: str = "weights", prob: float = PROB
    ) -> "Plot":
        """Draw the items' ``weights`` or ``loadings``, both variates and their correlation."""
        from bayes_edu.models.cca.plots import structure_plot

        table = self._by_item(one_of("kind", kind, _KINDS[:2]), dimension, prob)
        correlation = self.correlations(prob).xs((dimension, "canonical_correlation"))
        return structure_plot(table, correlation, self._item_labels(), kind)

    def plot_forest(self, dimension: int = 1, prob: float = PROB) -> "Plot":
        """Draw the intervals of every item's weight, loading and cross-loading."""
        from bayes_edu.models.cca.plots import forest_plot

        tables = {kind: self._by_item(kind, dimension, prob) for kind in _KINDS}
        return forest_plot(pd.concat(tables, names=["kind"]), self._item_labels())

    def plot_dimensions(self, prob: float = PROB) -> "Plot":
        """Draw the probability of each number of dimensions, and each one's correlation."""
        from bayes_edu.models.cca.plots import dimensions_plot

        rho = self.idata["posterior"]["canonical_correlation"]
        table = intervals(pooled(rho), prob, rho["dimension"].to_numpy())
        return dimensions_plot(self.dimensions().to_frame().join(table))

    def _check_stored(self) -> None:
        super()._check_stored()
        limits = {"rank": self.model.coords["dimension"].size, "x_included": 1, "y_included": 1}
        sampler = self.model._sampler()
        for name in sampler.recorded:
            values = self.raw[name].to_numpy()
            if values.shape[2:] != sampler.shape(name) or not np.isfinite(values).all():
                raise ValueError(f"{name} has the wrong shape, or is not finite")
            if name in limits and not np.isin(values, range(limits[name] + 1)).all():
                raise ValueError(f"{name} is out of range")

    def _probability(self, dimension: int) -> float:
        return float(self.dimensions().iloc[dimension:].sum())

    def _described(self) -> list[int]:
        """List the dimensions that exist in enough draws to describe."""
        exists = pooled(self.idata["posterior"]["canonical_correlation"]) > 0
        enough = exists.sum(axis=0) >= min(_FEWEST_DRAWS, len(exists))
        return (np.flatnonzero(enough) + 1).tolist()

    def _given(self, dimension: int, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Return these variables of one dimension, in the draws where it exists."""
        posterior = self.idata["posterior"]
        whole_number("dimension", dimension, 1, posterior.sizes["dimension"])
        if dimension not in self._described():
            raise DataError(
                f"Dimension {dimension} has a probability of {self._probability(dimension):.3f}, "
                f"too low to describe it. To assume that it exists, pass dimensions={dimension}."
            )
        exists = pooled(posterior["shared_dimensions"]) >= dimension
        return {name: pooled(posterior[name].sel(dimension=dimension))[exists] for name in names}

    def _item_index(self) -> pd.MultiIndex:
        pairs = [(side, name) for side in "xy" for name in self.model.options[side]]
        return pd.MultiIndex.from_tuples(pairs, names=["set", "item"])

    def _item_labels(self) -> Mapping[Any, str]:
        # A saved fit has the keys as text.
        return {str(k): v for k, v in self.model.tables["data"].attrs.get("labels", {}).items()}

    def _by_item(self, kind: str, dimension: int, prob: float) -> pd.DataFrame:
        draws = self._given(dimension, [f"x_{kind}", f"y_{kind}"])
        table = intervals(np.hstack(list(draws.values())), prob, self._item_index())
        if labels := self._item_labels():
            table["label"] = [labels.get(str(name), "") for name in self.model.items.names]
        chance = self._probability(dimension)
        note = f"Given that dimension {dimension} exists, which has probability {chance:.2f}."
        return Summary.of(table, [note])

    def _likely(self) -> list[int]:
        return [k for k in self._described() if self._probability(k) > _LIKELY]

    def _estimates(self, prob: float) -> pd.DataFrame:
        posterior, likely = self.idata["posterior"].to_dataset(), self._likely()
        shown = np.arange(1, min(len(likely) + 1, posterior.sizes["dimension"]) + 1)
        tables = [estimates(posterior[list(_STRENGTHS[:1])].sel(dimension=shown), prob)]
        if likely:
            tables.append(estimates(posterior[list(_STRENGTHS[1:])].sel(dimension=likely), prob))
            for kind in _KINDS[:2]:
                table = estimates(posterior[[f"x_{kind}", f"y_{kind}"]].sel(dimension=[1]), prob)
                given = self._by_item(kind, 1, prob)
                tables.append(table.assign(**{c: given[c].to_numpy() for c in table.columns[:4]}))
        return pd.concat(tables)

    def _findings(self) -> list[str]:
        model, shares = self.model, self.dimensions()
        notes = [f"The number of shared dimensions was fixed at {model.options['dimensions']}."]
        if "rank" in model.priors:
            notes = [
                f"The most probable number of shared dimensions is {shares.idxmax()} (probability "
                f"{shares.max():.2f}); the probability of no link is {shares[0]:.2f}. Correlations "
                "count an absent dimension as zero; weights and loadings are given that it exists."
            ]
            most = len(shares) - 1
            if shares[most] > 0.1 and most < min(len(model.options[side]) for side in "xy"):
                notes.append(f"There may be more than {most}: raise max_dimensions to see.")
        for dimension in self._likely():
            draws = np.hstack(list(self._given(dimension, ["x_loadings", "y_loadings"]).values()))
            if congruence(draws, draws.mean(axis=0)).mean() < _LOOSE_CONGRUENCE:
                notes.append(
                    f"The data do not pin down dimension {dimension}, which is weak or trades "
                    "places with a neighbour: do not interpret its weights or loadings."
                )
        if model.ordinal:
            notes.append(
                "Correlations are those of the latent opinions, and exceed those of the ratings."
            )
        if adjusted := model.options["covariates"] + model.options["groups"]:
            notes.append(f"The link is net of {', '.join(map(str, adjusted))}.")
        unfolded = model.observed["answers"][:, ~model.items.folded]
        uniform = one_answer_throughout(unfolded).mean()
        if uniform > _MANY_UNIFORM and unfolded.shape[1] > 5:
            notes.append(
                f"{uniform:.0%} of the forms give one answer throughout, which strengthens the "
                "link; compare with drop_uniform=True."
            )
        return notes

    def _figures(self) -> Mapping[str, "Plot"]:
        figures = {"How many dimensions the sets share": self.plot_dimensions()}
        if self._likely():
            figures["The first canonical pair"] = self.plot_structure()
            figures["Weights and loadings of the first pair"] = self.plot_forest()
        return figures

    def _people(self) -> Mapping[str, pd.DataFrame]:
        if not self._likely():
            return {}
        scores = self.scores()
        scores.columns = pd.Index([f"{side} {statistic}" for statistic, side in scores.columns])
        return {"Scores on the first canonical pair": scores}
