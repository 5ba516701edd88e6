"""The arrays that the sweep reads and changes.

Students and teachers play the same part in the model, so each is a "side". A person has one value
for each "term": term 0 is the main effect, term k is the k-th factor, and a student's trends come
after the last slot. The "blocks" of effects are the students, the teachers, and each grouping.
"""

from typing import NamedTuple

import numpy as np

from bayes_edu.families.records import FamilyData, FamilyState


class SideData(NamedTuple):
    """The scores grouped by one side's people. The table is sorted by student."""

    person: np.ndarray  # of each score, in the table's order
    starts: np.ndarray  # where each person's scores begin in the next three
    rows: np.ndarray  # each score's row in the table
    partners: np.ndarray  # each score's person on the other side
    columns: np.ndarray  # each score's place in ``Side.features``
    variables: np.ndarray  # (variable, person): a constant, then any outside variables
    mean_sd: np.ndarray  # the prior SD of each variable's weight in a factor's mean
    scale_sd: np.ndarray  # the prior scale of each of ``Side.scale``


class Blocks(NamedTuple):
    """The covariates, and the blocks of effects that are drawn jointly with their coefficients."""

    patterns: np.ndarray  # the distinct rows of a constant and the covariates
    pattern: np.ndarray  # of each score
    level: np.ndarray  # (block, score)
    starts: np.ndarray  # where each block begins, among the levels of all
    # For groups.py: pairs of an outer and an inner block, and the outer level that each inner one
    # lies wholly within, or -1.
    pairs: np.ndarray
    homes: np.ndarray


class Trends(NamedTuple):
    """The distinct pairs of a teacher and a time, which are the students' ``columns``."""

    teacher: np.ndarray
    features: np.ndarray  # (column, feature)
    shape_sd: np.ndarray


class Data(NamedTuple):
    """Everything that is observed."""

    students: SideData
    teachers: SideData
    blocks: Blocks
    trends: Trends
    family: FamilyData
    plain: bool  # whether the scores are the working response, with equal weights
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
    group_scale: float
    factor_mu: float  # of the log of a factor's scale
    factor_sigma: float
    log_rank: np.ndarray  # the log probability of each rank; empty if the rank is fixed


class Side(NamedTuple):
    """One side's parameters, and its work space."""

    raw: np.ndarray  # (term, person), with unit prior variance
    weights: np.ndarray  # (factor, variable)
    scale: np.ndarray  # the main effects' SD, then each trend's scale
    means: np.ndarray  # (term, person): the prior means that the weights imply
    # (term, column): the other side's main effects, then what multiplies each further term. Unless
    # this side has trends, it is the other's ``raw`` itself.
    features: np.ndarray
    # Grouped by person: the working scores less what neither side's terms or features give, and
    # their precisions relative to the noise SD's.
    adjusted: np.ndarray
    precisions: np.ndarray
    steps: np.ndarray  # the Metropolis steps for the noise
    moments: np.ndarray  # (entry, person): see collapse.gather_moments
    reduced: np.ndarray  # two buffers like moments: see collapse.integrate
    table: np.ndarray  # room for (column, entry)
    by_column: np.ndarray  # (2, column)
    sums: np.ndarray  # one person's moments
    work: np.ndarray  # (term + 2, person)
    terms: np.ndarray  # in the order of their update
    scales: np.ndarray  # (2, term): theirs in that order, and as proposed
    joint: np.ndarray  # (variable, variable)


class Sums(NamedTuple):
    """Weighted sums of the covariates, and the work space of the moves that use residuals."""

    gram: np.ndarray  # (fixed, fixed)
    by_level: np.ndarray  # (level of any block, fixed)
    joint: np.ndarray  # like the gram
    change: np.ndarray  # (fixed,)
    by_pattern: np.ndarray
    level_work: np.ndarray  # (4, level of the largest block)
    shape_joint: np.ndarray  # (feature, feature)


class State(NamedTuple):
    """One chain."""

    students: Side
    teachers: Side
    family: FamilyState
    fixed: np.ndarray  # the intercept, then the coefficients
    noise_sd: np.ndarray
    factor_scale: np.ndarray
    rank: np.ndarray
    group_scale: np.ndarray
    group_raw: np.ndarray
    trend_shape: np.ndarray  # (trend, feature)
    fitted: np.ndarray
    usual_noise: np.ndarray  # fixed once tuning ends
    offsets: np.ndarray  # each score's part from covariates and groups
    grown: np.ndarray  # and from its student's trends
    residuals: np.ndarray  # work space: (2, score)
    sums: Sums
    newcomers: np.ndarray  # work space: one for each step of weak.py

    def __getattr__(self, name: str) -> np.ndarray:
        """Return views under the graph's names, such as ``student_raw``."""
        terms = self.factor_scale.size + 1
        views = {
            "intercept": self.fixed[:1],
            "standardized_coefficients": self.fixed[1:],
            "noise_scale": self.noise_sd,
            "trend_scale": self.students.scale[1:],
            "trend_raw": self.students.raw[terms:],
            "teacher_noise_raw": self.family.noise_raw[0],
            "student_noise_raw": self.family.noise_raw[1],
        }
        for role, side in (("student", self.students), ("teacher", self.teachers)):
            own = {"raw": side.raw[:terms], "scale": side.scale[:1], "weights": side.weights}
            views |= {f"{role}_{part}": view for part, view in own.items()}
        return views[name] if name in views else getattr(self.family, name)
