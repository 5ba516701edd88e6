"""The results of a canonical correlation analysis."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.checks.result import CheckResult
from bayes_edu.data.scales import sorted_by_spelling
from bayes_edu.data.table import Table
from bayes_edu.errors import DataError, listing, one_of, proportion
from bayes_edu.fit import Fit, estimates
from bayes_edu.inference.draws import pooled
from bayes_edu.inference.prediction import predictions
from bayes_edu.inference.sampler import Run, Settings
from bayes_edu.inference.settings import Seed
from bayes_edu.models.cca import predict
from bayes_edu.models.cca.analyses.between import BetweenGroups
from bayes_edu.models.cca.analyses.classical import ClassicalEstimates
from bayes_edu.models.cca.analyses.pairs import STRENGTHS, Pairs
from bayes_edu.models.cca.analyses.selection import Selection, select
from bayes_edu.models.cca.analyses.stability import stability
from bayes_edu.models.cca.careless import careless_probabilities
from bayes_edu.models.cca.checks import by_answer
from bayes_edu.models.cca.data.items import one_answer_throughout
from bayes_edu.models.cca.data.prepare import format_1_order
from bayes_edu.models.cca.data.redundant import determined
from bayes_edu.models.cca.identify import answer_units
from bayes_edu.models.cca.specification import Sincerity
from bayes_edu.output.figures import Plot
from bayes_edu.output.tables import PROB, Summary

if TYPE_CHECKING:
    from bayes_edu.models.cca.model import ProbabilisticCCA

_MANY_UNIFORM = 0.05


class CCAFit(Fit["ProbabilisticCCA"], Pairs):
    """The posterior of a ``ProbabilisticCCA``. With groups, its tables are of the link within them.

    In ``idata``, a dimension that a draw lacks has a correlation, weights and loadings of zero.
    Tables and plots use only the draws in which their dimension exists.
    """

    @cached_property
    def between(self) -> BetweenGroups:
        """The link between groups, with its own ``dimensions()``, ``loadings()`` and so on."""
        if not self.model.forms.groups:
            raise DataError("This fit has no second level: fit with groups=, and between=True.")
        return BetweenGroups(self)

    def careless_forms(self) -> pd.Series:
        """Return each form's probability of being careless, with the data's index."""
        forms = self.model.forms
        index = self.model.tables["data"].index
        return pd.Series(self._careless[np.argsort(forms.order)], index, name="probability")

    def covariance(self, level: str = "within") -> pd.DataFrame:
        """Return the items' mean covariance ``"within"`` or ``"between"`` groups.

        It is in the units of the answers or, if they are ordinal, in latent SDs within groups.
        """
        forms, name = self.model.forms, "covariance"
        units = answer_units(forms, self.raw)
        if one_of("level", level, ("within", "between")) == "between" and self.between:
            name, units = "between_covariance", units * forms.group_unit
        draws = pooled(self.raw[name]) * units[:, :, None] * units[:, None]
        return pd.DataFrame(draws.mean(axis=0), forms.items.names, forms.items.names)

    def scores(self, dimension: int = 1, prob: float = PROB) -> pd.DataFrame:
        """Return each form's scores on the two variates, net of any covariates and groups.

        Returns
        -------
        pandas.DataFrame
            With the data's index, and an ``x`` and a ``y`` column under each of ``mean``, ``sd``,
            ``lower`` and ``upper``.
        """
        self._given(dimension, [])
        pair, index = self._pairs.sel(dimension=dimension), self.model.tables["data"].index
        return predict.scores(self.model.forms, self.raw, pair, index, prob, self.settings.seed)

    def predict(
        self,
        new: pd.DataFrame,
        target: str | None = None,
        prob: float = PROB,
        *,
        noise: bool = True,
    ) -> pd.DataFrame:
        """Predict one set's answers from the other's, which may have gaps.

        Parameters
        ----------
        new
            Forms with the items of the other set, and any covariates and groups. One that
            gives one answer throughout may be careless, and then gives it to the rest too.
        target
            The set to predict: ``"y"`` by default, or ``"x"`` if ``new`` answers only y.
        prob
            The probability in each interval.
        noise
            Whether intervals are for a single student's answer, or else for the expected one.

        Returns
        -------
        pandas.DataFrame
            One column for each item under each of ``mean``, ``sd``, ``lower`` and ``upper``, so
            that ``predictions["mean"]`` is a table of answers. Folded items stay folded.
        """
        forms, table = self.model.forms, Table(new, "new", fitted=self.model.tables["data"])
        found = predict.predict(
            forms, self.raw, self._careless, table, target, bool(noise), prob, self.settings.seed
        )
        return predictions(found, noise, "answer")

    def select(
        self, threshold: float = 0.5, prob: float = PROB, progressbar: bool = True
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
            if fit.diagnostics.interrupted:
                raise KeyboardInterrupt
        return select(fit, threshold, prob)

    def classical(self, folds: int = 10, random_seed: Seed = None) -> ClassicalEstimates:
        """Return ``model.classical()``, with this fit's first pair beside the three methods'."""
        found = self.model.classical(
            folds, self.settings.seed if random_seed is None else random_seed
        )
        first = self.correlations().loc[1].iloc[0]
        table = pd.concat(
            [found.table, pd.DataFrame({"correlation": first["mean"]}, ["posterior"])]
        )
        notes = [
            *found.table.attrs["notes"],
            f"The posterior's is given a link, which has probability {first['probability']:.2f}.",
        ]
        if self.model.forms.items.ordinal:
            notes.append("It is on the latent scale, while the others treat ratings as numbers.")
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

    def extend(self, group: str, draws: int | None = None) -> xr.DataTree:
        """As for any fit. ArviZ wants a log likelihood for each answer, so each form's is split.

        ``loo()`` leaves out whole forms.
        """
        idata = super().extend(group, draws)
        if group == "log_likelihood":
            totals = idata[group].to_dataset()["answers"]
            split = by_answer(self.model.forms, totals, self.raw.sel(draw=totals["draw"]))
            idata[group] = split.to_dataset()
        return idata

    @classmethod
    def from_run(
        cls, model: "ProbabilisticCCA", run: Run, settings: Settings, **groups: xr.Dataset
    ) -> Self:
        """Align a run's draws, and keep beside them what they take as given of the suspects."""
        if (sincerity := model._sincerity) is not None and sincerity.rate.size:
            groups["constant_data"] = xr.Dataset(
                {
                    "sincere_rate": ("form", sincerity.rate),
                    "counted_as_sincere": ("form", sincerity.counted.astype(np.int8)),
                    "uniform_rate": sincerity.uniform_rate,
                },
                {"form": model.forms.suspects[0]},
            )
        return super().from_run(model, run, settings, **groups)

    def _check_stored(self) -> None:
        model = self.model
        if "constant_data" in self.idata:
            given = self.idata["constant_data"]
            rate, counted = (given[n].to_numpy() for n in ("sincere_rate", "counted_as_sincere"))
            if not np.array_equal(given["form"], model.forms.suspects[0]):
                raise ValueError("the suspect forms do not match the stored data")
            model._sincerity = Sincerity(rate, counted > 0, float(given["uniform_rate"]))
        super()._check_stored()
        limits = dict.fromkeys(("rank", "between_rank"), model.spec.most_dimensions)
        limits |= {"x_included": 1, "y_included": 1}
        sampler = model._sampler()
        for name in sampler.recorded:
            values = self.raw[name].to_numpy()
            if values.shape[2:] != sampler.shape(name) or not np.isfinite(values).all():
                raise ValueError(f"{name} has the wrong shape, or is not finite")
            if name in limits and not np.isin(values, range(limits[name] + 1)).all():
                raise ValueError(f"{name} is out of range")

    @classmethod
    def _format_1_draws(
        cls, model: "ProbabilisticCCA", idata: xr.DataTree, raw: xr.Dataset, reported: xr.Dataset
    ) -> tuple[xr.DataTree, xr.Dataset, xr.Dataset]:
        """Put the forms in today's order, and the groups' effects along a private dim."""
        groups = {name: group.to_dataset() for name, group in idata.children.items()}
        order = np.argsort(format_1_order(model.forms))
        for name, group in groups.items():
            if "form" in group.dims:
                groups[name] = group.isel(form=order).assign_coords(form=group["form"].to_numpy())
            if "effects" in group:
                groups[name] = _split_effects(group, model.forms.adjustment.fixed.names)
        if "effects" in reported:
            reported = _split_effects(reported, model.forms.adjustment.fixed.names)
        reported = reported.drop_dims("group_term", errors="ignore")
        return xr.DataTree.from_dict(groups), raw, reported

    def _format_1_faults(self) -> list[str]:
        forms, faults = self.model.forms, []
        if share := self._unmodelled_uniform():
            faults.append(
                f"It takes the {share:.0%} of forms that give one answer throughout as sincere, "
                "which can make a link where there is none."
            )
        if copies := dict(determined(pd.DataFrame(forms.answers, columns=forms.items.names))):
            faults.append(f"Other items determine {listing(copies)}, which distorts the link.")
        if words := [
            name for name, order in forms.items.labels.items() if sorted_by_spelling(order)
        ]:
            faults.append(f"It takes the answers to {listing(words)} in alphabetical order.")
        return faults

    def _unmodelled_uniform(self) -> float:
        """Return the share of uniform forms if it is large, and all are taken as sincere."""
        forms = self.model.forms
        unfolded = np.ascontiguousarray(forms.answers[:, ~forms.items.folded])
        share = (
            0 if forms.patterns or unfolded.shape[1] < 5 else one_answer_throughout(unfolded).mean()
        )
        return float(share * (share > _MANY_UNIFORM))

    @cached_property
    def _careless(self) -> np.ndarray:
        return careless_probabilities(self.model.forms, self.raw, self.model._sincerity)

    @cached_property
    def _pairs(self) -> xr.Dataset:
        return self.idata["posterior"].to_dataset()

    def _item_index(self) -> pd.MultiIndex:
        pairs = [(side, name) for side in "xy" for name in self.model.options[side]]
        return pd.MultiIndex.from_tuples(pairs, names=["set", "item"])

    def _item_labels(self) -> Mapping[Any, str]:
        # A saved fit has the keys as text.
        return {str(k): v for k, v in self.model.tables["data"].attrs.get("labels", {}).items()}

    def _estimates(self, prob: float) -> pd.DataFrame:
        posterior = self._pairs
        by_item = posterior[["x_weights", "y_weights", "x_loadings", "y_loadings"]]
        tables = [self._pair_estimates(posterior[list(STRENGTHS)], by_item, prob)]
        if self.model.forms.patterns:
            tables.append(estimates(posterior[["careless_share"]], prob))
        if self.model.forms.groups:
            tables.append(self.between._estimates(prob))
        return pd.concat(tables)

    def _findings(self) -> list[str]:
        model, forms, shares = self.model, self.model.forms, self.dimensions()
        where = (
            f"Within each {listing(model.options['groups'])}," if model.options["groups"] else ""
        )
        notes = [self._answer(where or "Across the forms,", "rank" not in model.priors)]
        if forms.groups:
            notes += self.between._findings()
        if "rank" in model.priors:
            notes.append("Each row is given that its dimension exists, with the probability shown.")
            most = len(shares) - 1
            if shares[most] > 0.1 and most < min(len(model.options[side]) for side in "xy"):
                notes.append(f"There may be more than {most}: raise max_dimensions to see.")
        notes += self._cautions(self._likely())
        if forms.items.ordinal:
            notes.append(
                "Correlations are those of the latent opinions, and exceed those of the ratings."
            )
        if adjusted := model.options["covariates"]:
            notes.append(f"The link is net of {', '.join(map(str, adjusted))}.")
        if suspects := forms.suspects[0].size:
            careless = float(self._pairs["careless_share"].mean())
            notes.append(
                f"{suspects / len(forms):.1%} of the forms give one answer throughout, and about "
                f"{careless:.1%} are careless. The results describe the sincere forms."
            )
        if share := self._unmodelled_uniform():
            notes.append(
                f"{share:.0%} of the forms give one answer throughout and are taken as sincere, "
                "which strengthens the link; compare with careless=True."
            )
        return notes

    def _figures(self) -> Mapping[str, Plot]:
        figures = {"How many dimensions the sets share": self.plot_dimensions()}
        if self._likely() and not self._cautions([1]):
            figures["The first canonical pair"] = self.plot_structure()
            figures["Weights and loadings of the first pair"] = self.plot_forest()
        if self.model.forms.groups and self.between._informative:
            figures["How many dimensions they share between groups"] = (
                self.between.plot_dimensions()
            )
            if self.between._likely() and not self.between._cautions([1]):
                figures["The first pair between groups"] = self.between.plot_structure(
                    1, "loadings"
                )
        return figures

    def _people(self) -> Mapping[str, pd.DataFrame]:
        tables = {"Scores on the first canonical pair": self.scores()} if self._likely() else {}
        if self.model.forms.groups and self.between._informative and self.between._likely():
            tables["Groups' scores on the first pair between them"] = self.between.scores()
        for table in tables.values():
            table.columns = pd.Index([f"{side} {statistic}" for statistic, side in table.columns])
        if (suspects := self.careless_forms()[lambda probability: probability > 0]).size:
            tables["Forms that may be careless"] = suspects.to_frame()
        return tables


def _split_effects(draws: xr.Dataset, group_terms: list[str]) -> xr.Dataset:
    """Move the effects of groups, which come last, from ``effects`` to ``group_effects``."""
    count = draws.sizes["covariate"] - len(group_terms)
    kept = draws.isel(covariate=slice(count)) if count else draws.drop_dims("covariate")
    if not group_terms:
        return kept
    effects = draws["effects"].isel(covariate=slice(count, None)).rename(covariate="group_term")
    return kept.assign(group_effects=effects)
