"""From a programme's joined rows to a study: the choice of students and predictors."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import column_list
from bayes_edu.errors import DataError, listing, one_of
from bayes_edu.surveys.benchmarks import level_votes
from bayes_edu.surveys.iea_files import Sample
from bayes_edu.surveys.linking import CLASS, COUNTRY, SCHOOL, STUDENT, TEACHER, Linker
from bayes_edu.surveys.questions import Codebook
from bayes_edu.surveys.study import Study

IEA_COUNTRY = "CNTRY"


@dataclass(frozen=True)
class Choices:
    """The options that all loaders share, checked before any file is read."""

    benchmark: Any
    cuts: Mapping[str, float]
    country_weights: str
    max_missing: Any
    listwise: bool | None
    recipe: str = "survey"

    def __post_init__(self) -> None:
        one_of("recipe", self.recipe, ("survey", "paper"))
        one_of("listwise setting", self.listwise, (True, False, None))
        one_of("country_weights", self.country_weights, ("equal", "population"))
        if not (isinstance(self.limit, Real) and 0 <= float(self.limit) <= 1):
            raise DataError(
                f"max_missing must be a share from 0 to 1, such as 0.1; got {self.limit!r}."
            )

    @property
    def paper(self) -> bool:
        return self.recipe == "paper"

    @property
    def limit(self) -> Any:
        return (0.1 if self.paper else 0.5) if self.max_missing is None else self.max_missing


def questionnaire_list(asked: Iterable[str], offered: Sequence[str]) -> list[str]:
    """Return the questionnaires asked for."""
    return [one_of("questionnaire", name, offered) for name in column_list("questionnaires", asked)]


def stack_samples(
    samples: list[Sample], linker: Linker, read: Callable[[Linker, Sample], pd.DataFrame]
) -> pd.DataFrame:
    """Join each IEA sample's files by ``read``, and stack the results and their counts."""
    parts: list[pd.DataFrame] = []
    counts: Counter[tuple[str, str]] = Counter()
    seen: dict[str, pd.Series] = {}
    for sample in sorted(samples, key=lambda x: (x.country, x.code != x.cycle_code)):
        own = DataSummary()
        rows = read(Linker(linker.codebook, linker.encoding, own), sample)
        again = rows[STUDENT].isin(seen.setdefault(sample.country, rows[STUDENT][:0]))
        why = f"{sample.stem('sg')} repeats their IDs, and its rows for them are dropped"
        own.caution("Students in two files", rows.loc[again, STUDENT].nunique(), why)
        rows, seen[sample.country] = rows[~again], rows[STUDENT]
        if sample.code != sample.cycle_code:
            why = f"{sample.stem('sg')} belongs to this cycle"
            own.note("Students of a further sample included", rows[STUDENT].nunique(), why)
        for what, count, why in own.rows:
            counts[what, why] += count
        country = pd.Series(sample.country.upper(), rows.index, name=IEA_COUNTRY)
        parts.append(pd.concat([country, rows.drop(columns=COUNTRY)], axis=1))
    linker.summary.rows += [(what, count, why) for (what, why), count in counts.items()]
    return pd.concat(parts, ignore_index=True)


def iea_study(
    rows: pd.DataFrame,
    samples: list[Sample],
    linker: Linker,
    choices: Choices,
    subject: str,
    own_answers: bool,
    **design: Any,
) -> Study:
    """Return the study of stacked IEA samples. ``design`` names its scores and weights."""
    teacher = [name for name in TEACHER if name in rows]
    rows = rows.astype({name: "Int64" for name in teacher if rows[name].dtype == float})
    if teacher and rows[IEA_COUNTRY].nunique() > 1:
        rows[TEACHER[0]] = rows[IEA_COUNTRY] + " / " + rows[TEACHER[0]].astype("str")
    has_classes = CLASS in rows and rows[CLASS].notna().all()
    roles = {"school": SCHOOL, "classroom": CLASS if has_classes else None, "student": STUDENT}
    roles |= {"country": IEA_COUNTRY} | design
    sample = samples[0]
    cycle = f"{sample.year}" + f" ({sample.code})" * (sample.cycle != sample.year)
    name = f"{sample.programme.name} {cycle}, {country_names(rows[IEA_COUNTRY])}"
    withheld = set() if own_answers else linker.codebook.of_students
    why = "questionnaires= omits the students'"
    linker.summary.note("Predictors dropped", len(withheld), why)
    name += f", grade {sample.grade}"
    return make_study(rows, roles, linker, choices, name, subject, teacher, withheld)


def country_names(countries: pd.Series) -> str:
    """Name a few countries, or count many."""
    names = sorted(countries.unique())
    return " + ".join(names) if len(names) <= 6 else f"{len(names)} countries"


def make_study(
    rows: pd.DataFrame,
    roles: dict[str, Any],
    linker: Linker,
    choices: Choices,
    sample: str,
    subject: str,
    further_ids: Sequence[str] = (),
    withheld: Collection[str] = (),
) -> Study:
    """Choose the students and predictors. ``roles`` are the ``Study``'s columns."""
    codebook, summary = linker.codebook, linker.summary
    student = rows.groupby([roles["country"], roles["student"]]).ngroup()
    keep = np.ones(len(rows), bool)
    if choices.paper:
        votes = level_votes(rows[roles["scores"]].to_numpy(), choices.cuts)
        keep = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
        why = "their plausible values tie in the majority vote"
        summary.note("Students dropped", (~keep).sum(), why)
    answers = rows[[name for name in rows if name in codebook.labels and name not in withheld]]
    country = rows[roles["country"]]
    predictors = _usable(answers[keep], student[keep], country[keep], codebook, choices, summary)
    if choices.paper if choices.listwise is None else choices.listwise:
        incomplete = keep & answers[predictors].isna().any(axis=1).groupby(student).transform("any")
        why = "listwise deletion: an answer is missing"
        summary.note("Students dropped", student[incomplete].nunique(), why)
        if not (keep := keep & ~incomplete.to_numpy()).any():
            raise DataError(
                "Listwise deletion leaves nobody. Lower max_missing or set listwise=False."
            )
    nominal = [] if choices.paper else [x for x in predictors if codebook.is_nominal(x, rows[x])]

    rows.attrs = {"rows_checked": True}
    whole = Study(
        rows,
        **roles,
        country_weights=choices.country_weights,
        predictors=predictors,
        categorical=nominal,
        cuts=choices.cuts,
        title=f"{sample}, {subject}",
    )
    summary.rows += whole.data_summary.rows
    design = [whole.country, whole.school, whole.classroom, whole.student, *further_ids]
    design += [roles["weights"], *whole.scores]
    replicates = whole.replicates.names if whole.replicates else []
    names = [name for name in dict.fromkeys([*design, *predictors, *replicates]) if name]
    whole.data.attrs |= {
        "labels": {name: codebook.describe(name, rows, name in nominal) for name in predictors},
        "value_labels": {name: codebook.given_answers(name, rows) for name in nominal},
        "checked": names,
        "sample": sample,
    }
    study = whole._narrowed(keep, names, summary, choices.recipe)
    summary.count("Students loaded", student[keep].nunique())
    summary.count("Schools loaded", study.data[study.school].nunique())
    summary.count("Predictors loaded", len(study.predictors))
    return study if choices.benchmark is None else study.at(choices.benchmark)


def _usable(
    answers: pd.DataFrame,
    student: pd.Series,
    country: pd.Series,
    codebook: Codebook,
    choices: Choices,
    summary: DataSummary,
) -> list[str]:
    """Name the questions that vary and that enough students of every country answered."""
    programme, several = codebook.programme, country.nunique() > 1
    # Each student counts once, however many teachers they have.
    gaps = answers.isna().groupby([country, student]).mean()
    missing, distinct = gaps.groupby(level=0).mean().max(), answers.nunique()
    limit, where = float(choices.limit), " of some country" * several
    reasons = {
        "empty": distinct == 0,
        f"missing for over {100 * limit:g}% of students{where}": missing > limit + 1e-12,
        "constant": distinct == 1,
    }
    if several:
        reasons["each country has its own question"] = [*map(codebook.is_national, answers)]
    keep = np.ones(answers.shape[1], bool)
    for why, found in reasons.items():
        names = answers.columns[keep & np.asarray(found, bool)]
        summary.note("Predictors dropped", len(names), f"{why}: {listing(names, 8)}")
        keep &= ~np.asarray(found, bool)
    usable = answers.columns[keep]
    if not choices.paper and programme.sex in usable:
        names = usable[usable.str.fullmatch(programme.sex_again)]
        why = f"the same question as {programme.sex}: {listing(names, 8)}"
        summary.note("Predictors dropped", len(names), why)
        usable = usable.drop(names)
    if usable.empty:
        raise DataError(f"No predictor is left. What was read:\n{summary}")
    return usable.tolist()
