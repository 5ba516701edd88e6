"""The verdict on convergence."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import xarray as xr

from bayes_edu.errors import listing
from bayes_edu.inference.draws import flatten
from bayes_edu.inference.mixing import mixing_of
from bayes_edu.output.tables import html_text

MAX_RHAT = 1.01
MIN_ESS = 400


@dataclass(frozen=True)
class Diagnostics:
    """Whether a fit can be trusted: R-hat at most 1.01, and bulk and tail ESS at least 400.

    Attributes
    ----------
    table
        Bulk ESS, tail ESS and R-hat of each reported quantity that varies.
    draws
        Stored draws, over all chains.
    sweeps_per_draw
        The tuned sampler's final sweeps for each stored draw; 0 for NUTS.
    interrupted
        Whether Ctrl-C ended the run.
    divergences
        Divergent transitions, under NUTS.
    notes
        Anything else that the draws are conditional on.
    one_chain
        Whether the fit has a single chain, which cannot show that it has converged.
    """

    table: pd.DataFrame = field(compare=False)
    draws: int
    sweeps_per_draw: int = 0
    interrupted: bool = False
    divergences: int = 0
    notes: tuple[str, ...] = ()
    one_chain: bool = False

    @property
    def min_ess(self) -> float:
        """The smallest bulk ESS; NaN if one could not be computed."""
        return float(np.min(self.table["ess"].to_numpy())) if len(self.table) else self.draws

    @property
    def min_tail_ess(self) -> float:
        """The smallest ESS of a 5% or 95% quantile; NaN if one could not be computed."""
        return float(np.min(self.table["ess_tail"].to_numpy())) if len(self.table) else self.draws

    @property
    def least_ess(self) -> float:
        """The smallest ESS of either kind."""
        return float(np.minimum(self.min_ess, self.min_tail_ess))

    @property
    def max_rhat(self) -> float:
        """The largest R-hat; NaN if one could not be computed."""
        return float(np.max(self.table["r_hat"].to_numpy())) if len(self.table) else 1.0

    @property
    def unreliable(self) -> list[str]:
        """The quantities that miss a threshold, worst first."""
        ess = self.table[["ess", "ess_tail"]].min(axis=1, skipna=False)
        fine = (ess >= MIN_ESS) & (self.table["r_hat"] <= MAX_RHAT)
        return list(ess[~fine].sort_values(na_position="first").index)

    @property
    def converged(self) -> bool:
        """Whether several chains finished, without divergences, and met the thresholds."""
        return not (self.unreliable or self.interrupted or self.divergences or self.one_chain)

    @property
    def nearly_independent(self) -> bool:
        """Whether only more draws, and not more sweeps for each, could help."""
        return self.least_ess > 0.4 * self.draws and self.draws < 5 * MIN_ESS

    def _problems(self) -> Iterator[str]:
        if self.interrupted:
            yield f"Sampling was interrupted after {self.draws:,} draws; fit again to finish."
        if self.divergences:
            yield f"NUTS diverged {self.divergences:,} times, which can bias any estimate."
        if self.unreliable:
            yield f"Do not rely on {listing(self.unreliable)}."
            sound = self.table.index.drop(self.unreliable)
            if len(sound) and not (self.divergences or self.one_chain):
                yield f"These have met the thresholds: {listing(sound)}."
        if self.one_chain:
            yield "One chain cannot show that it has found the whole posterior: use chains=4."
        if self.interrupted or not (self.unreliable or self.divergences):
            return
        if not self.sweeps_per_draw:
            yield 'Try sampler="auto", or more draws.'
        elif self.nearly_independent or self.draws < 2 * MIN_ESS:
            yield "Ask for more draws."
        else:
            sweeps = self.sweeps_per_draw * int(np.fmax(4, 2 * MIN_ESS / self.least_ess))
            yield f"Fit again with max_sweeps={sweeps} or more draws, or simplify the model."

    def __repr__(self) -> str:
        figures = (
            f"the largest R-hat is {self.max_rhat:.3f} (limit {MAX_RHAT}) and the smallest "
            f"effective sample size is {self.min_ess:,.0f}, or {self.min_tail_ess:,.0f} for the "
            f"ends of an interval (minimum {MIN_ESS})."
        )
        if self.converged:
            return " ".join([f"Converged: {figures}", *self.notes])
        return " ".join([f"Not converged: {figures}", *self._problems(), *self.notes])

    def _repr_html_(self) -> str:
        return html_text(repr(self))


def mixing_table(draws: xr.Dataset, cores: int = 1) -> pd.DataFrame:
    """Return bulk ESS, tail ESS and R-hat for each scalar that is not one finite constant."""
    names, values = flatten(draws)
    varies = ~(np.isfinite(values[:, 0, 0]) & (values == values[:, :1, :1]).all(axis=(1, 2)))
    found = mixing_of(values[varies], cores).T
    return pd.DataFrame(found, pd.Index(names)[varies], ["ess", "ess_tail", "r_hat"])
