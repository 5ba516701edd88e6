"""Clean the table of students, and read their arms."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_edu.data.design import copies, read_predictors
from bayes_edu.data.labels import as_labels
from bayes_edu.data.nesting import Nesting, may_restart
from bayes_edu.data.table import Table, yes_or_no
from bayes_edu.errors import DataError, listing, unknown, whole_number

MAX_STUDENTS = 1_000_000
MAX_ARMS = 12
TWO_ARMS = ("control", "treated")
_FEWEST_COINCIDENCES = 20


@dataclass(frozen=True)
class Arms:
    """The labels of the control arm, and that of each treated arm. With none, they are 0 and 1."""

    column: Any
    control: tuple[str, ...] = ()
    treated: tuple[str, ...] = ()

    @classmethod
    def learn(cls, table: Table, column: Any, control_label: Any) -> Self:
        """Find the arms, given the label of the control arm or several to pool."""
        found = sorted(table.labels(column, missing=True).dropna().unique().tolist())
        if control_label is None:
            values = table.values(column).dropna().astype("str")
            if values.str.casefold().nunique() > 2 and yes_or_no(values).hasnans:
                raise DataError(
                    f"Column {column!r} of students holds more than two arms: {listing(found)}. "
                    "Name the control arm with control_label= to fit them all, or give it a list "
                    "of labels to pool. If a value is a slip or a code, mend it."
                )
            return cls(column)
        whole_number(f"The number of arms in {column!r}", len(found), 2, MAX_ARMS)
        by_name = {str(label).casefold(): str(label) for label in found}
        if len(by_name) < len(found):
            raise DataError(f"Some arms in {column!r} differ only in case: {listing(found, 12)}.")
        wanted = as_labels(pd.Series(np.ravel(np.array(control_label, object)), name=column))
        if wanted.empty:
            raise DataError("control_label must name at least one arm.")
        for label in wanted:
            if str(label).casefold() not in by_name:
                raise unknown(f"arm in {column!r} called", label, found)
        control = dict.fromkeys(by_name[str(label).casefold()] for label in wanted)
        treated = tuple(name for name in by_name.values() if name not in control)
        if not treated:
            raise DataError(f"There is no treated arm: control_label names all of {column!r}.")
        return cls(column, tuple(control), treated)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each arm, control first."""
        return (" + ".join(self.control), *self.treated) if len(self.treated) > 1 else TWO_ARMS

    def read(self, table: Table) -> np.ndarray:
        """Return each row's arm, with 0 for control."""
        if not self.control:
            return table.binary(self.column).to_numpy(np.int64, copy=True)
        codes = dict.fromkeys(self.control, 0) | {x: k + 1 for k, x in enumerate(self.treated)}
        arm = table.labels(self.column).astype("str").map(codes)
        table.refuse(self.column, arm.isna(), f"one of the arms {listing(codes, MAX_ARMS)}")
        return arm.to_numpy(np.int64, copy=True)


def labelled_binary(
    table: Table, column: Any, positive: Any, option: str, missing: bool = False
) -> pd.Series:
    """Read a column as 0 and 1, naming the option that says which label is 1."""
    try:
        return table.binary(column, positive, missing)
    except DataError as error:
        if "name the positive one" not in str(error):
            raise
        raise DataError(f"{str(error).removesuffix('.')} with {option}=.") from None


def clean_students(
    table: Table, outcome: pd.Series, options: Mapping[str, Any], arms: Arms, treated_label: Any
) -> tuple[pd.DataFrame, Nesting]:
    """Return one row for each student, sorted by ID, and which labels restart."""
    student, treatment = options["student"], options["treatment"]
    ids = table.labels(student)
    table.refuse(student, ids.duplicated(keep=False), "each student once")
    if arms.control and treated_label is not None:
        raise DataError("Give control_label or treated_label, and not both.")
    if arms.control:
        assigned, arm = table.labels(treatment), arms.read(table)
    else:
        assigned = labelled_binary(table, treatment, treated_label, "treated_label").astype(int)
        arm = assigned.to_numpy()
    for code, name in enumerate(arms.names):
        scores = outcome[arm == code]
        if scores.empty:
            raise DataError(f"There is no {name} arm: {treatment!r} is {1 - code} for everyone.")
        if scores.count() < 2:
            raise DataError(f"Fewer than two {name} students have a value of {outcome.name!r}.")
        if not scores.std() > 1e-9 * max(scores.abs().max(), 1e-30):
            raise DataError(f"Column {outcome.name!r} is constant among {name} students.")
    nesting = _nesting(table, options, arm)
    labelled = [column for column in [*nesting.columns, options["block"]] if column is not None]
    columns = {student: ids, treatment: assigned, options["outcome"]: outcome}
    columns |= {column: table.labels(column) for column in labelled if column not in columns}
    covariates = read_predictors(table, options["covariates"], options["categorical"])
    covariates = covariates.drop(columns=copies(covariates, table.summary, table.checked))
    frame = pd.DataFrame(columns | dict(covariates.items())).sort_values(student, ignore_index=True)
    frame.attrs = {"labels": table.variable_labels([options["outcome"], *options["covariates"]])}
    return frame, nesting


def _nesting(table: Table, options: Mapping[str, Any], arm: np.ndarray) -> Nesting:
    """Resolve ``nested``, with what the assignment shows about the units of randomization."""
    groups, block, nested = options["groups"], options["block"], options["nested"]
    columns = groups if block is None or block in groups else [block, *groups]
    labels = {column: table.labels(column) for column in columns}

    def assigned_whole(*names: Any) -> bool:
        cells = pd.Series(arm).groupby([labels[name] for name in names]).nunique()
        return (cells == 1).all() and arm.size - len(cells) >= _FEWEST_COINCIDENCES

    # Blocks such as grades often cross schools. They matter here if they may hide the units.
    if columns != groups and not any(
        assigned_whole(block, group)
        and (not assigned_whole(group) or may_restart(labels[block], labels[group]))
        for group in groups
    ):
        columns = groups
    nesting = Nesting.learn(table, columns, nested)
    if nested is None and not set(columns) <= table.checked:
        for outer, inner in combinations(columns, 2):
            if assigned_whole(outer, inner) and not any(map(assigned_whole, columns)):
                raise DataError(
                    f"Treatment is constant for each {inner!r} within a {outer!r}, but not for "
                    f"each label of {inner!r}, so its labels may be reused. If so, pass "
                    f"nested={{{inner!r}: {outer!r}}}; if the two are crossed, pass nested=False."
                )
    return nesting
