"""Read a table of scores, and refuse designs that cannot answer the question."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.design import Design, copies, read_predictors
from bayes_edu.data.labels import locate
from bayes_edu.data.nesting import Nesting
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, column_list, distinct_roles
from bayes_edu.errors import DataError, one_of, whole_number
from bayes_edu.families import choose_family, read_scores
from bayes_edu.models.interaction.data.gradebook import TIER, Gradebook, Rows
from bayes_edu.models.interaction.data.growth import Growth, like_time
from bayes_edu.models.interaction.data.people import People, components
from bayes_edu.models.interaction.data.tiers import find_tiers

MAX_RANK = 30
MAX_SCORES = 20_000_000
MAX_COVARIATES = 500
MAX_GROUPINGS = 6
_ROLES = ("student", "teacher")
_LISTS = ("covariates", "groups", "categorical", "student_variables", "teacher_variables")


@dataclass(frozen=True)
class Reading:
    """The columns in use, what they say, and the options with every automatic choice made."""

    frame: pd.DataFrame
    book: Gradebook
    options: dict[str, Any]


def read(scores: Any, given: Mapping[str, Any], summary: DataSummary) -> Reading:
    """Read a table under the options of ``InteractionFactorAnalysis``."""
    options = {**given, **{name: column_list(name, given[name]) for name in _LISTS}}
    timed = [] if given["time"] is None or given["time"] is False else [given["time"]]
    if len(times := column_list("time", timed)) and times[0] is True:
        raise DataError("time takes the name of a column, or False for no time.")
    covariates = list(dict.fromkeys([*times, *options["covariates"]]))
    frame, ids, nesting, labels = _clean(scores, options, times, covariates, summary)
    kept = Table(scores, "scores").checked | set(column_list("growth", given["growth"]))
    kept |= {*options["student_variables"], *options["teacher_variables"]}
    for copy in copies(frame[covariates], summary, kept):
        covariates.remove(copy)
        for role in ("covariates", "categorical"):
            options[role] = [column for column in options[role] if column != copy]
    values = frame[options["score"]].to_numpy()
    family = choose_family(given["family"], values, labels, summary, ("teacher", "student"))
    if len(family.levels) == 2:  # a few passes and fails say nothing of a student's own noise
        family = choose_family(family.to_json(), values, labels, summary, ("teacher",))
    students, teachers = (
        People.of(role, ids[options[role]], frame[options[f"{role}_variables"]], summary)
        for role in _ROLES
    )
    _inspect_people(students, teachers, summary)
    groups = _groups(ids[options["groups"]], (students, teachers), summary)
    design = Design.learn(frame[covariates], summary)
    whole_number("The number of covariates", len(design.names), 0, MAX_COVARIATES)
    if given["growth"] is not None:
        growing = [
            one_of("covariate", x, covariates) for x in column_list("growth", given["growth"])
        ]
    elif family.plain:
        growing = []
    else:
        # A variable that the factors are regressed on is there to explain the interaction.
        growing = like_time(design, design.matrix(frame), students, teachers)
        growing = [column for column in growing if column not in options["teacher_variables"]]
    if given["time"] is None and not family.plain:
        known = [*(frame[column] for column in covariates), *(group.index for group in groups)]
        if (tiers := _new_tiers(students, teachers, values, known, summary)) is not None:
            frame[TIER], times = tiers, [TIER]
            design = Design.learn(frame[[TIER, *covariates]], summary)
    terms, growing = design.matrix(frame), list(dict.fromkeys([*times, *growing]))
    _inspect_covariates(design, terms, values, summary)
    growth = Growth.learn(growing, design, terms, (students, teachers), summary)
    most = min(len(students) - 1, len(teachers) - 1, MAX_RANK)
    rank = None if given["rank"] is None else whole_number("rank", given["rank"], 0, most)
    max_rank = whole_number("max_rank", given["max_rank"], 1, MAX_RANK)
    book = Gradebook(
        *(students, teachers, groups, nesting, design, growth, growth.with_curves(terms)),
        time=times[0] if times else None,
        stages=frame[growth.columns],
        family=family,
        rank=rank,
        slots=min(max_rank, most) if rank is None else rank,
        score_label=frame.attrs["labels"].get(options["score"], str(options["score"])),
    )
    options |= {"rank": rank, "max_rank": max_rank, "family": family.to_json(), "growth": growing}
    options |= {"time": times[0] if times else False, "nested": nesting.option}
    return Reading(frame, book, options)


def _in_years(frame: Any, time: Any) -> Any:
    """Return the table with a time of dates as years, such as 2021.5."""
    dates = frame.get(time) if isinstance(frame, pd.DataFrame) else None
    if not (isinstance(dates, pd.Series) and dates.dtype.kind == "M"):
        return frame
    frame = frame.copy(deep=False)
    frame[time] = dates.dt.year + (dates.dt.day_of_year - 1) / 365.25
    return frame


def _nesting(table: Table, options: Mapping[str, Any]) -> Nesting:
    """Resolve ``nested``. True leaves students alone, since they move between groups."""
    groups, nested = options["groups"], options["nested"]
    teachers = Nesting.learn(table, [*groups, options["teacher"]], nested)
    if isinstance(nested, bool | np.bool_) and nested:
        nested = [pair for pair in teachers.option if pair[1] is not None]
    students = Nesting.learn(table, [*groups, options["student"]], nested)
    return Nesting({**teachers.parents, **students.parents})


def _clean(
    scores: Any, options: Mapping[str, Any], times: list, covariates: list, summary: DataSummary
) -> tuple[pd.DataFrame, pd.DataFrame, Nesting, dict[float, str]]:
    """Return the columns in use, whole IDs, their nesting, and the labels of worded scores.

    Rows are sorted, so that the order of the user's cannot matter.
    """
    student, teacher, score, groups = (options[x] for x in (*_ROLES, "score", "groups"))
    outside = [*options["student_variables"], *options["teacher_variables"]]
    predictors = list(dict.fromkeys([*covariates, *outside]))
    roles = {"student": [student], "teacher": [teacher], "score": [score], "group": groups}
    distinct_roles(**roles, predictor=predictors)
    whole_number("The number of groups", len(groups), 0, MAX_GROUPINGS)
    table = Table(_in_years(scores, times[0]) if times else scores, "scores", summary)
    whole_number("The number of scores", len(table), 1, MAX_SCORES)
    table = table.without_blank_rows([student, teacher, score])
    values, labels = read_scores(table, score)
    nesting = _nesting(table, options)
    frame = pd.concat([table.labels(student), table.labels(teacher), values], axis=1)
    frame = frame.join(read_predictors(table, predictors, options["categorical"]))
    for time in times:
        table.refuse(time, frame[time].isna() & values.notna(), "a time for every score")
    for column in nesting.columns:
        if column not in frame:
            frame[column] = table.labels(column, missing=True)
    ids = pd.concat(
        [nesting.labels(table, x, missing=x in groups) for x in (student, teacher, *groups)], axis=1
    )
    for column in groups:
        table.refuse(column, ids[column].isna() & values.notna(), "a group for every score")
    summary.note("Rows dropped", values.isna().sum(), "they have no score")
    keys = ids.join(frame[[score, *predictors]])[values.notna()]
    order = keys.sort_values([student, teacher, score, *sorted(predictors + groups, key=str)]).index
    frame, ids = (part.loc[order].reset_index(drop=True) for part in (frame, ids))
    if not frame[score].std() > 1e-9 * max(frame[score].abs().max(), 1e-30):
        raise DataError(f"Column {score!r} is empty or constant, so there is nothing to explain.")
    summary.count("Scores", len(frame))
    repeated = ids.duplicated([student, teacher]).sum()
    summary.note("Further scores of the same pair", repeated, "each is an observation")
    if repeated:
        summary.note("Exact duplicates", frame.duplicated().sum(), "kept; remove them if in error")
    frame.attrs = {"labels": table.variable_labels([score, *predictors])}
    return frame, ids, nesting, labels


def _inspect_people(students: People, teachers: People, summary: DataSummary) -> None:
    for people in (students, teachers):
        if people.counts.max() == 1:
            raise DataError(
                f"Every {people.role} has only one score, so {people.role} effects and "
                "interactions cannot be told from noise. Check the ID column, or add years."
            )
        single = (people.counts == 1).sum()
        summary.note(f"{people.role.capitalize()}s with one score", single, "kept")
    count, _ = components(students, teachers)
    why = "they share no student or teacher, so only the prior links them; see model.network()"
    summary.caution("Separate networks", count if count > 1 else 0, why)


def _inspect_covariates(
    design: Design, terms: np.ndarray, scores: np.ndarray, summary: DataSummary
) -> None:
    overlap = np.abs(terms.T @ (scores - scores.mean())) / scores.size / scores.std()
    for name in np.compress(overlap > 0.9999, design.names):
        summary.caution(f"Covariate {name}", 1, "it repeats the score, leaving nothing to model")


def _groups(
    ids: pd.DataFrame, sides: tuple[People, People], summary: DataSummary
) -> tuple[People, ...]:
    """Index each grouping, but for those whose effects could be told from no others."""
    groups: list[People] = []
    for column, labels in ids.items():
        size, why = labels.nunique(), ""
        if size in (1, len(labels)):
            why = "it is constant" if size == 1 else "each score is a group of its own"
        for other in (*sides, *groups):
            if len(other) == size and labels.groupby(other.index).nunique().max() == 1:
                why = f"it divides the scores just as {other.column} does, whose effect includes it"
        if why:
            summary.note(f"Column {column} dropped", 1, why)
        else:
            groups.append(People.of("group", labels, ids[[]], DataSummary()))
            summary.count(f"Levels of {column}", size)
    return tuple(groups)


def _new_tiers(
    students: People, teachers: People, scores: np.ndarray, known: list, summary: DataSummary
) -> np.ndarray | None:
    """Return each score's tier, if there are tiers and none of the ``known`` columns gives them."""
    if (found := find_tiers(students, teachers, scores)) is None:
        return None
    tiers = pd.Series(found.of_teacher[teachers.index], dtype=float)
    for column in known:
        counts = tiers.groupby(column).value_counts()
        few = counts.index.get_level_values(0).nunique() <= 2 * tiers.max()
        if few and counts.groupby(level=0).max().sum() > 0.75 * tiers.size:
            return None
    if not found.settled:
        why = (
            "hardly any student has two teachers of one tier, but the scores do not say which tier "
            "is which, so all teachers are compared; give the grade or year as time="
        )
        summary.caution("Teachers in tiers of unknown order", len(teachers), why)
        return None
    why = "hardly any student has two teachers of one, so they count as time; time= replaces them"
    summary.note("Tiers of teachers", tiers.max(), why)
    return tiers.to_numpy()


def new_rows(book: Gradebook, new: Any, fitted: pd.DataFrame) -> Rows:
    """Read the rows to predict. A time or a group that each teacher has one of may be left out."""
    table = Table(_in_years(new, book.time), "new", fitted=fitted)
    student, teacher = (locate(book.nesting.labels(table, p.column), p.labels) for p in book.sides)
    named = [*table.frame.columns, *table.frame.index.names]

    def of_teachers(column: Any, values: pd.Series) -> pd.Series | None:
        by_teacher = values.groupby(book.teachers.index)
        if column in named or by_teacher.nunique().max() > 1:
            return None
        return by_teacher.first().reindex(teacher)

    frame = table.frame.copy(deep=False)
    timed = book.time in book.growth.columns
    if timed and (times := of_teachers(book.time, book.stages[book.time])) is not None:
        frame[book.time] = times.array
    covariates = book.growth.with_curves(book.design.apply(Table(frame, "new", fitted=fitted)))
    groups = np.empty((len(table), len(book.groups)), int)
    for place, group in enumerate(book.groups):
        if (levels := of_teachers(group.column, pd.Series(group.index))) is not None:
            groups[:, place] = levels.fillna(-1)
        else:
            labels = book.nesting.labels(table, group.column, missing=True)
            groups[:, place] = pd.Index(group.labels).get_indexer(pd.Index(labels))
    return Rows(student, teacher, covariates, groups)
