"""The link between groups: do well-rated courses have well-rated teachers?"""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.fit import estimates
from bayes_edu.inference.draws import pooled
from bayes_edu.models.cca.analyses.pairs import Pairs
from bayes_edu.models.cca.canonical import describe_pairs
from bayes_edu.models.cca.identify import answer_units, labelled
from bayes_edu.models.cca.specification import BETWEEN
from bayes_edu.output.tables import PROB, Summary, html_text, intervals

if TYPE_CHECKING:
    from bayes_edu.models.cca.fit import CCAFit

_FEWEST_GROUPS = 10  # to say anything of the link between them
_NAMES = ("between_canonical_correlation", "between_weights", "between_loadings")


class BetweenGroups(Pairs):
    """The canonical pairs of the groups' true means, with the same tables and plots as a fit."""

    _prefix = BETWEEN

    def __init__(self, fit: "CCAFit") -> None:
        self._fit, self._forms = fit, fit.model.forms
        self._posterior = fit.idata["posterior"].to_dataset()

    def variance_shares(self, prob: float = PROB) -> pd.DataFrame:
        """Return the share of each item's variance that lies between groups, net of covariates."""
        return intervals(pooled(self._posterior["between_share"]), prob, self._item_index())

    def scores(self, dimension: int = 1, prob: float = PROB) -> pd.DataFrame:
        """Return each group's two variates, shrunk as far as its few forms leave them uncertain.

        Returns
        -------
        pandas.DataFrame
            One row for each group, and an ``x`` and a ``y`` column under each of ``mean``, ``sd``,
            ``lower`` and ``upper``.
        """
        self._given(dimension, [])
        pair = self._fit.joint.sel(dimension=dimension)
        exists = pooled(pair["between_canonical_correlation"]) > 0
        return self._by_group(pooled(pair["group_scores"])[exists], ["x", "y"], prob)

    def effects(self, prob: float = PROB) -> pd.DataFrame:
        """Return each group's shrunken departure on each item, in answers or in latent SDs."""
        raw, forms = self._fit.raw, self._forms
        units = (forms.group_unit * answer_units(forms, raw)).astype(np.float32)
        return self._by_group(
            pooled(raw["group_offsets"]) * units[:, None], forms.items.names, prob
        )

    def _by_group(self, draws: np.ndarray, columns: list[Any], prob: float) -> pd.DataFrame:
        index = pd.Index(self._forms.adjustment.labels, name=self._forms.adjustment.level)
        table = intervals(draws.reshape(len(draws), -1), prob)
        frames = {
            name: pd.DataFrame(values.to_numpy().reshape(len(index), -1), index, columns)
            for name, values in table.items()
        }
        return pd.concat(frames, axis=1)

    @cached_property
    def _pairs(self) -> xr.Dataset:
        rho, weights, loadings = (pooled(self._posterior[name]) for name in _NAMES)
        results = describe_pairs(rho, weights, loadings, self._forms.items.split)
        return labelled(results, self._posterior, self._fit.model.coords)

    def _item_index(self) -> pd.MultiIndex:
        return self._fit._item_index()

    def _item_labels(self) -> Mapping[Any, str]:
        return self._fit._item_labels()

    @property
    def _informative(self) -> bool:
        return self._forms.groups >= _FEWEST_GROUPS

    def _estimates(self, prob: float) -> pd.DataFrame:
        shares = estimates(self._posterior[["between_share"]], prob)
        if not self._informative:
            return shares
        strengths, by_item = self._posterior[list(_NAMES[:1])], self._posterior[list(_NAMES[2:])]
        return pd.concat([self._pair_estimates(strengths, by_item, prob), shares])

    def _findings(self) -> list[str]:
        forms = self._forms
        groups = f"{forms.groups:,} groups of {forms.adjustment.level}"
        if not self._informative:
            return [
                f"With only {groups}, the data cannot tell whether the sets are linked between "
                "groups: figures on that link mostly repeat the prior."
            ]
        fixed = "between_rank" not in self._fit.model.priors
        notes = [self._answer(f"Between the {groups},", fixed), *self._cautions(self._likely())]
        if self._likely() and forms.groups < 2 * len(forms.items):
            notes.append(
                f"So few groups cannot tell {len(forms.items)} items' weights apart: between "
                "groups, read the loadings."
            )
        return notes

    def __repr__(self) -> str:
        return repr(Summary.of(self._estimates(PROB), self._findings()))

    def _repr_html_(self) -> str:
        return (
            html_text("Between groups")
            + Summary.of(self._estimates(PROB), self._findings())._repr_html_()
        )
