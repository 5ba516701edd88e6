"""Which column plays which part: as the user says, or else as a study has them."""

import re
from collections.abc import Mapping
from typing import Any

from bayes_edu.data.nesting import Nesting
from bayes_edu.data.table import Table, column_list, distinct_roles
from bayes_edu.errors import DataError, listing, unknown
from bayes_edu.surveys.columns import default_predictors
from bayes_edu.surveys.replicates import Replicates
from bayes_edu.surveys.study import Study

MAX_TERMS = 5_000
MAX_VALUES = 100_000_000
_ONE_COLUMN = ("weights", "student", "cluster", "country")
_COUNTRY = re.compile(r"(id)?_?(cnt|cntry|country|nation)_?(id|code|name)?", re.IGNORECASE)
_MOST_SHARED = 0.2  # of a column's labels, between countries


def check_size(rows: int, terms: int) -> None:
    """Refuse a design that is too large."""
    if terms > MAX_TERMS or rows * terms > MAX_VALUES:
        raise DataError(
            f"There are {rows:,} rows and {terms:,} predictor terms, and the limits are "
            f"{MAX_TERMS:,} terms and {MAX_VALUES:,} values. Use fewer predictors or categories."
        )


def groups_of(roles: Mapping[str, Any]) -> list[Any]:
    """Return the columns of groups, however many there are."""
    return column_list("group", roles["group"])


def id_columns(roles: Mapping[str, Any]) -> list[Any]:
    """Return the columns of groups, clusters and students."""
    named = (*groups_of(roles), roles["cluster"], roles["student"])
    return [column for column in dict.fromkeys(named) if column is not None]


def _of_study(study: Study, binary: bool) -> dict[str, Any]:
    return {
        "outcome": study.outcomes if binary else study.scores,
        "group": study.school,
        "weights": study.weights,
        "student": study.student,
        "cluster": None if study.recipe == "paper" else study.school,
        "country": study.country,
        "replicates": study.replicates,
    }


def resolve_roles(
    data: Any, table: Table, given: Mapping[str, Any], binary: bool
) -> dict[str, Any]:
    """Name the columns in each role. In ``given``, ``...`` stands for the default."""
    study = data if isinstance(data, Study) else None
    roles: dict[str, Any] = dict.fromkeys(given) | {"outcome": "advanced" if binary else None}
    roles |= _of_study(study, binary) if study else {}
    roles |= {role: value for role, value in given.items() if value is not ...}
    nested, replicates = roles.pop("nested"), Replicates.parse(roles.pop("replicates"))
    roles = {role: column_list(role, value) for role, value in roles.items()}
    if not roles["outcome"]:
        raise DataError("Name the outcome column, or one column for each plausible value.")
    for role in _ONE_COLUMN:
        if len(roles[role]) > 1:
            raise DataError(f"{role} takes one column; got {listing(roles[role])}.")
    others = {role: roles[role] for role in ("outcome", "group", "weights", "student")}
    country = [column for column in roles["country"] if column not in roles["group"]]
    roles |= {role: next(iter(roles[role]), None) for role in _ONE_COLUMN}
    if given["predictors"] is None:
        taken = {roles["cluster"], *(column for columns in others.values() for column in columns)}
        taken |= set(replicates.names if replicates else ())
        offered = (
            study.predictors
            if study
            else sorted(default_predictors(table, [*taken], roles["weights"]), key=str)
        )
        roles["predictors"] = column_list("predictors", [c for c in offered if c not in taken])
    if study and given["categorical"] is None:
        roles["categorical"] = [c for c in study.categorical if c in roles["predictors"]]
    for role in ("predictors", "categorical", "unpenalized"):
        roles[role] = roles[role] + [column for column in country if column not in roles[role]]
    for column in roles["unpenalized"]:
        if column not in roles["predictors"]:
            raise unknown("predictor to exempt called", column, roles["predictors"])
    distinct_roles(**others, predictor=roles["predictors"])
    check_size(len(table), len(roles["predictors"]))
    if len(roles["group"]) < 2:
        roles["group"] = next(iter(roles["group"]), None)
    roles["replicates"] = replicates.option if replicates else None
    return roles | {"nested": _nesting(table, roles, nested).option}


def _nesting(table: Table, roles: Mapping[str, Any], nested: Any) -> Nesting:
    """Resolve ``nested``, and keep apart the IDs that recur in several countries."""
    parents = dict(Nesting.learn(table, groups_of(roles), nested).parents)
    named = (column for column in table.frame if _COUNTRY.fullmatch(str(column)))
    country = next(named, None) if roles["country"] is None else roles["country"]
    if nested is False or country is None:
        return Nesting(parents)
    declared = () if nested is None or nested is True else dict(nested)
    for column in id_columns(roles):
        if column == country or column in declared or parents.get(column) is not None:
            continue
        countries = table.labels(country, missing=True).groupby(table.labels(column, missing=True))
        shared = countries.nunique() > 1
        if shared.any() and (roles["country"] is not None or nested is True):
            parents[column] = country
            why = f"they are kept apart by {country}"
            table.summary.note(f"Labels of {column} in several countries", shared.sum(), why)
        elif shared.mean() > _MOST_SHARED:
            raise DataError(
                f"The same labels of {column!r} recur under several values of {country!r}, so "
                f"they may be numbered afresh in each. If so, pass country={country!r} or "
                f"nested={{{column!r}: {country!r}}}. If a label means the same everywhere, they "
                "are crossed: pass nested=False."
            )
    return Nesting(parents)
