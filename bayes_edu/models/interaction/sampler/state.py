"""The arrays that the sweep reads and changes.

Students and teachers play the same part in the model, so each is a "side". A person has one value
for each "term": term 0 is the main effect, and term k is the k-th factor.
"""

from typing import NamedTuple

import numpy as np


class SideData(NamedTuple):
    """The scores grouped by one side's people. The table is sorted by student."""

    person: np.ndarray  # of each score, in the table's order
    starts: np.ndarray  # where each person's scores begin in the next two
    rows: np.ndarray  # each score's row in the table
    partners: np.ndarray  # each score's person on the other side
    variables: np.ndarray  # (variable, person): a constant, then any outside variables
    mean_sd: np.ndarray  # the prior SD of each variable's weight in a factor's mean
    covariate_sums: np.ndarray  # (person, constant and covariates)
    scale_sd: float  # the prior scale of the main effects' SD


class Data(NamedTuple):
    """Everything that is observed."""

    students: SideData
    teachers: SideData
    scores: np.ndarray
    covariates: np.ndarray  # (score, constant and covariates)
    covariate_gram: np.ndarray
    cells: np.ndarray  # (student or teacher, cell): the pairs whose fitted values are monitored
    # For weak.py: in noise SDs, the scales below which a factor is hard to detect given one side's
    # values, and given neither's. Then the number of steps.
    door: float
    limit: float
    weak_steps: int


class SweepPriors(NamedTuple):
    """The priors that belong to neither side."""

    fixed_mean: np.ndarray  # of the intercept, then the coefficients
    fixed_sd: np.ndarray
    noise_sd: float
    factor_mu: float  # of the log of a factor's scale
    factor_sigma: float
    log_rank: np.ndarray  # the log probability of each rank; empty if the rank is fixed


class Side(NamedTuple):
    """One side's parameters, and its work space."""

    raw: np.ndarray  # (term, person), with unit prior variance
    weights: np.ndarray  # (factor, variable)
    scale: np.ndarray  # the main effects' SD
    means: np.ndarray  # (term, person): the prior means that the weights imply
    adjusted: np.ndarray  # scores less the covariates' part, grouped by person
    steps: np.ndarray  # the Metropolis steps for the noise
    moments: np.ndarray  # (entry, person): see collapse.gather_moments
    reduced: np.ndarray  # two buffers like moments: see collapse.integrate
    table: np.ndarray  # room for (person, entry), as the other side's regressors
    sums: np.ndarray  # one person's moments
    work: np.ndarray  # (term + 2, person)
    terms: np.ndarray  # in the order of their update
    scales: np.ndarray  # (2, term): theirs in that order, and as proposed
    joint: np.ndarray  # (variable, variable)


class State(NamedTuple):
    """One chain."""

    students: Side
    teachers: Side
    fixed: np.ndarray  # the intercept, then the coefficients
    noise_sd: np.ndarray
    factor_scale: np.ndarray
    rank: np.ndarray
    fitted: np.ndarray
    usual_noise: np.ndarray  # fixed once tuning ends
    residuals: np.ndarray  # work space: (2, score)
    joint: np.ndarray  # work space: (fixed, fixed)
    newcomers: np.ndarray  # work space: one for each step of weak.py

    def __getattr__(self, name: str) -> np.ndarray:
        """Return views under the graph's names, such as ``student_raw``."""
        role, _, part = name.partition("_")
        if role in ("student", "teacher"):
            return getattr(getattr(self, f"{role}s"), part)
        if name in ("intercept", "standardized_coefficients"):
            return self.fixed[:1] if name == "intercept" else self.fixed[1:]
        raise AttributeError(name)
