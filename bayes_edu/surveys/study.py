"""An assessment's students, with their scores, their design and the role of each column."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_edu.data.labels import as_labels
from bayes_edu.data.summary import DataSummary
from bayes_edu.data.table import Table, column_list, distinct_roles
from bayes_edu.errors import DataError, listing, one_of, proportion, unknown, whole_number
from bayes_edu.output.export import ReturnsResults
from bayes_edu.output.tables import html_text
from bayes_edu.surveys import columns
from bayes_edu.surveys.benchmarks import find_cut, reached, read_cuts
from bayes_edu.surveys.design import SurveyDesign
from bayes_edu.surveys.estimates import WholeSample
from bayes_edu.surveys.replicates import Replicates

_EQUAL_WEIGHT = "senate_weight"


class Study(ReturnsResults):
    """Scores with their sampling design, ready for estimates and for the elastic net.

    The loaders of TIMSS, PIRLS, ICILS and PISA return one. Call this for a table of your own.

    Parameters
    ----------
    table
        One row for each student, or for each student and teacher.
    scores
        The score's column, or one column for each plausible value. Rows without are left out.
    weights
        The column of sampling weights. A student's rows sum to the student's weight.
    replicates, multiplier
        The columns of replicate weights, and the factor on the sum of their squared differences,
        such as 0.05 for PISA's 80. Or a jackknife's ``{"zone": "JKZONE", "half": "JKREP"}``.
        Without replicates, standard errors treat the schools as independent draws.
    school, classroom, student, country
        The ID columns. Labels that restart in each country or school are kept apart.
    country_weights
        ``"equal"`` makes each country count the same, and ``"population"`` keeps the weights.
    predictors
        By default every other column, but for replicate weights and further plausible values.
    categorical
        The predictors whose numbers stand for categories.
    cuts, benchmark
        Named cut scores, such as ``{"pass": 500}``, and the name or score that the outcomes mark.
    title
        What to call the study.

    Attributes
    ----------
    data
        The rows. The other parameters are attributes too, and name its columns.
    outcomes
        The 0/1 columns of the benchmark: one for each score, or one for their majority vote.
    data_summary
        What was read, and what was dropped and why.
    recipe
        ``"survey"``, or ``"paper"`` for TIMSS as the source paper prepared it.
    """

    def __init__(
        self,
        table: pd.DataFrame,
        scores: Any,
        *,
        weights: Any = None,
        replicates: Any = None,
        multiplier: float | None = None,
        school: Any = None,
        classroom: Any = None,
        student: Any = None,
        country: Any = None,
        country_weights: str = "equal",
        predictors: Sequence[Any] | None = None,
        categorical: Sequence[Any] = (),
        cuts: Mapping[str, float] | None = None,
        benchmark: str | float | None = None,
        title: str = "Study",
    ) -> None:
        self.data_summary = DataSummary()
        source = Table(table, "table", self.data_summary)
        whole_table, source.frame = copy.copy(source), _bare(table)
        for name in table.columns[table.columns.duplicated()]:
            source.column(name)  # refuses it
        self.scores = column_list("scores", scores)
        if not self.scores:
            raise DataError("Name the score's column, or one column for each plausible value.")
        roles = {"school": school, "classroom": classroom, "student": student}
        roles |= {"country": country, "weights": weights}
        for role, column in roles.items():
            if column is not None and column_list(role, column) != [column]:
                raise DataError(f"{role} takes the name of one column; got {column!r}.")
        distinct_roles(scores=self.scores, **roles)
        equal = one_of("country_weights", country_weights, ("equal", "population")) == "equal"
        self.school, self.classroom, self.student = school, classroom, student
        self.weights, self.cuts, self.recipe = weights, read_cuts(cuts), "survey"

        source = columns.scored_rows(source, self.scores, weights)
        several = country is not None and source.labels(country).nunique() > 1
        self.country = country if several else None
        self.replicates = _replicates(replicates, multiplier, weights, self.country)
        rows = self._read_design(source)
        named = [*filter(_named, roles.values())]
        self._choose_predictors(whole_table, named, predictors, categorical)

        design = {"weights": weights, "cluster": school, "student": student}
        design["replicates"] = self.replicates
        self._whole = WholeSample(rows, design, self.country, equal)
        self._places, self._domain = np.arange(len(rows)), np.ones(len(rows), bool)
        self._subject = self.title = str(title)
        self.outcomes: list[Any] = []
        self._marked: dict[str, float] = {}
        self._set_data(rows, table.attrs | {"notes": [], "rows_checked": True})
        if benchmark is not None:
            self._mark(benchmark)

    def _read_design(self, table: Table) -> pd.DataFrame:
        units = [*filter(_named, (self.school, self.classroom, self.student))]
        found = {} if self.replicates is None else dict(self.replicates.read(table).items())
        found |= columns.unique_ids(table, self.country, units)
        if self.student is not None and found[self.student].duplicated().any():
            for score in self.scores:
                differs = table.column(score).groupby(found[self.student]).transform("nunique") > 1
                table.refuse(score, differs, f"one value for each {self.student!r}")
        return columns.with_columns(table.frame, found)

    def _choose_predictors(
        self, table: Table, roles: list[Any], predictors: Any, categorical: Any
    ) -> None:
        taken = [*roles, *self.scores, *(self.replicates.names if self.replicates else ())]
        if predictors is None:
            predictors = columns.default_predictors(table, taken, self.weights)
        chosen = [name for name in column_list("predictors", predictors) if name != self.country]
        distinct_roles(**{"part of the design or a score": set(taken), "a predictor": chosen})
        for name in chosen:
            table.column(name)
        country = [*filter(_named, [self.country])]
        self.predictors = country + chosen
        nominal = [name for name in column_list("categorical", categorical) if name not in country]
        for name in nominal:
            if name not in chosen:
                raise unknown("predictor, for categorical=, called", name, chosen)
        self.categorical = country + nominal

    def _set_data(self, rows: pd.DataFrame, attrs: Mapping[Any, Any]) -> None:
        """Take these rows, and make their countries count equally if that was asked for."""
        if self.country is not None and self._whole.equal_countries and self.recipe != "paper":
            own = SurveyDesign.of(rows, self._whole.roles["weights"], student=self.student).weights
            totals = pd.Series(own).groupby(rows[self.country].to_numpy()).transform("sum")
            rows = columns.with_columns(rows, {_EQUAL_WEIGHT: 1000 * own / totals})
            self.weights = _EQUAL_WEIGHT
        self.data, self._index = rows.copy(deep=False), rows.index
        others = rows.columns.difference(self.predictors, sort=False).tolist()
        self.data.attrs = {"labels": {}} | dict(attrs) | {"not_predictors": others}

    def _mark(self, benchmark: Any) -> None:
        """Replace the outcomes by those of a benchmark."""
        name, cut = self.cut(benchmark)
        rows = _bare(self.data).drop(columns=self.outcomes)
        scores = rows[self.scores].to_numpy()
        outcomes, labels = reached(scores, name, cut, self.cuts, self.recipe == "paper")
        if taken := [column for column in labels if column in rows]:
            raise DataError(f"The benchmark's outcomes are called {listing(taken)}; rename yours.")
        kept = {name: text for name, text in self.labels.items() if name not in self.outcomes}
        self.outcomes, self._marked = list(labels), {name: cut}
        self.title = f"{self._subject}: {name} benchmark ({cut:g} or more)"
        rows = pd.concat([rows, outcomes.set_axis(rows.index)], axis=1)
        self._set_data(rows, self.data.attrs | {"labels": labels | kept})

    def _narrowed(
        self, keep: np.ndarray, names: list[Any], summary: DataSummary, recipe: str
    ) -> Self:
        """Return a loader's choice of rows and columns. Estimates still use the whole sample."""
        other = copy.copy(self)
        other.data_summary, other.recipe, other._places = summary, recipe, self._places[keep]
        if recipe == "paper":
            other.weights = other.replicates = None
        other._set_data(_bare(self.data).loc[keep, names].reset_index(drop=True), self.data.attrs)
        return other

    @property
    def labels(self) -> dict[Any, str]:
        """Each column's question, with the direction of its codes."""
        return dict(self.data.attrs["labels"])

    @property
    def design(self) -> SurveyDesign:
        """The weights, clusters and replicates of the rows of ``data``."""
        rows = _bare(self.data)
        return SurveyDesign.of(rows, self.weights, self.school, self.student, self.replicates)

    def cut(self, benchmark: str | float) -> tuple[str, float]:
        """Return the name and the score of a benchmark, which is one of ``cuts`` or any score."""
        return find_cut(benchmark, self.cuts, self._whole.rows[self.scores].to_numpy())

    def at(self, benchmark: str | float) -> Self:
        """Return the study with the outcomes of another benchmark: a name, or any cut score."""
        other = copy.copy(self)
        other._places = self._places_of_data()
        other._mark(benchmark)
        return other

    def means(self, by: Any = None) -> pd.DataFrame:
        """Return the weighted mean score, with the standard error that the design gives.

        A subset or a split describes its own rows. A loaded study describes the whole sample, as
        the published tables do, whatever a recipe left out. Several countries get a row each.

        Parameters
        ----------
        by
            A column, such as ``"ITSEX"``, for a row a group.
        """
        scores = self._whole.rows[self.scores].to_numpy()
        return self._whole.means(scores, self._domain, self._groups(by))

    def benchmarks(self, by: Any = None, cuts: Any = None) -> pd.DataFrame:
        """Return the percentage at or above each benchmark, estimated as in ``means``.

        Parameters
        ----------
        by
            A column, for rows for each group.
        cuts
            Names of benchmarks, any cut scores, or a dict of both. By default the study's.
        """
        chosen = read_cuts(self.cuts | self._marked)
        if isinstance(cuts, Mapping):
            chosen = read_cuts(cuts)
        elif cuts is not None:
            chosen = dict(map(self.cut, cuts if pd.api.types.is_list_like(cuts) else [cuts]))
        if not chosen:
            raise DataError("The study has no benchmarks. Pass cut scores, such as cuts=[500].")
        scores, groups = self._whole.rows[self.scores].to_numpy(), self._groups(by)
        parts = [
            self._whole.means(100.0 * (scores >= cut), self._domain, groups)
            .assign(benchmark=name, score=cut)
            .set_index("benchmark", append=True)
            for name, cut in chosen.items()
        ]
        order = np.arange(len(parts) * len(parts[0])).reshape(len(parts), -1).T.ravel()
        table = pd.concat(parts).iloc[order].rename(columns={"mean": "percent"})
        table = table[["score", "percent", "se"]]
        return table.droplevel(0) if table.index.names[0] is None else table

    def _groups(self, by: Any) -> pd.Series | None:
        """Return a column's labels for the whole sample. The user may have added it to ``data``."""
        if by is None or column_list("by", by) == [self.country]:
            return None
        data, whole = Table(_bare(self.data), "the study"), Table(self._whole.rows, "the study")
        if column_list("by", by) != [by]:
            raise DataError(f"by takes the name of one column; got {by!r}.")
        if by in whole.frame and (by not in data.frame or len(data) < self._domain.sum()):
            return whole.labels(by, missing=True)
        labels = data.labels(by, missing=True).set_axis(self._places_of_data())
        return as_labels(labels.reindex(range(len(whole))))

    def _places_of_data(self) -> np.ndarray:
        """Return where the rows of ``data`` lie in the whole sample, even if they were sorted."""
        if self.data.index.equals(self._index):
            return self._places
        places = self._index.get_indexer(self.data.index) if self._index.is_unique else [-1]
        if min(places) < 0:
            raise DataError("The study's data has other rows than it had. Choose rows with subset.")
        return self._places[places]

    def subset(self, keep: Any) -> Self:
        """Return the study with only some rows, which its estimates treat as a domain.

        Parameters
        ----------
        keep
            True or False for each row of ``data``, such as ``study.data["ITSEX"] == 1``.
        """
        if isinstance(keep, pd.Series) and not keep.index.equals(self.data.index):
            keep = keep.reindex(self.data.index) if keep.index.is_unique else None
        if isinstance(keep, pd.Series) and keep.dtype == "boolean":
            keep = keep.fillna(False).astype(bool)
        keep = np.asarray(keep)
        if keep.dtype != bool or keep.shape != (len(self.data),):
            raise DataError("keep must hold True or False for each row of the study's data.")
        if not keep.any():
            raise DataError("keep leaves no rows.")
        other, rows = copy.copy(self), _bare(self.data)[keep]
        other.data_summary = DataSummary(self.data_summary.rows)
        why = f"a subset or split kept {keep.sum():,}"
        other.data_summary.note("Rows set aside", (~keep).sum(), why)
        other._places = self._places_of_data()[keep]
        other._domain = np.isin(np.arange(len(self._domain)), other._places)
        if self.country is not None and rows[self.country].nunique() == 1:
            other.country, other._subject = None, f"{self._subject}; {rows[self.country].iloc[0]}"
            other.title = self.title.replace(self._subject, other._subject, 1)
            other.predictors, other.categorical = self.predictors[1:], self.categorical[1:]
        other._set_data(rows, self.data.attrs)
        return other

    def countries(self) -> dict[Any, Self]:
        """Return a study for each country."""
        if self.country is None:
            raise DataError("The study has one country. Load several, as in country=[...].")
        names = _bare(self.data)[self.country]
        return {name: self.subset(names == name) for name in sorted(names.unique().tolist())}

    def split(
        self, test_size: float = 0.3, *, by: str | None = None, random_seed: int = 0
    ) -> tuple[Self, Self]:
        """Return a training study and a test study. A student's rows always stay together.

        Parameters
        ----------
        test_size
            The share of schools, or of students, to test on.
        by
            ``"school"`` holds out whole schools, so that no teacher is on both sides.
            ``"student"`` holds out students, stratified by the (first) outcome; classmates on
            both sides flatter a model. By default ``"school"``, except under the paper's recipe.
            Each country is split in the same proportion.
        random_seed
            The same seed gives the same split.
        """
        from sklearn.model_selection import train_test_split

        by = by or ("student" if self.recipe == "paper" or self.school is None else "school")
        if one_of("split by", by, ("school", "student")) == "school" and self.school is None:
            raise DataError('The study has no schools. Name their column, or pass by="student".')
        rows = _bare(self.data).reset_index(drop=True)
        column = self.school if by == "school" else self.student
        unit = rows.index.to_series() if column is None else rows[column]
        strata = [*filter(_named, [self.country]), *self.outcomes[: by == "student"]]
        units = rows[strata].groupby(unit).first()
        options = {
            "test_size": proportion("test_size", test_size),
            "random_state": whole_number("random_seed", random_seed, 0, 2**32 - 1),
            "stratify": units.groupby(strata).ngroup() if strata else None,
        }
        try:
            _, held_out = train_test_split(np.arange(len(units)), **options)
        except ValueError as error:
            raise DataError(f"The {len(units):,} {by}s cannot be split: {error}") from error
        test = unit.isin(units.index[held_out]).to_numpy()
        return self.subset(~test), self.subset(test)

    def _overview(self) -> list[str]:
        rows = _bare(self.data)
        size = f"{len(rows) if self.student is None else rows[self.student].nunique():,} students"
        for column, text in ((self.school, " in {:,} schools"), (self.country, " of {} countries")):
            size += "" if column is None else text.format(rows[column].nunique())
        outcome = "the majority vote" if self.recipe == "paper" else "the score"
        if self.recipe != "paper" and len(self.scores) > 1:
            outcome = f"one for each of {len(self.scores)} plausible values"
        return [
            self.title,
            f"{size} ({len(rows):,} rows), "
            + ("unweighted" if self.weights is None else f"weighted by {self.weights}")
            + (", with replicates" if self.replicates else ""),
            f"{len(self.predictors):,} predictors ({len(self.categorical):,} categorical); "
            f"outcome: {outcome}",
        ]

    def __repr__(self) -> str:
        return "\n".join([*self._overview(), "See .data_summary for what was dropped and why."])

    def _repr_html_(self) -> str:
        summary = self.data_summary._repr_html_()
        details = f"<details><summary>What was read and dropped</summary>{summary}</details>"
        return "".join(map(html_text, self._overview())) + details


def _named(column: Any) -> bool:
    return column is not None


def _bare(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the table without its attrs, which pandas copies at every step."""
    return pd.DataFrame(frame)


def _replicates(given: Any, multiplier: Any, weights: Any, country: Any) -> Replicates | None:
    if given is None:
        if multiplier is not None:
            raise DataError("multiplier applies to replicate weights; name them in replicates=.")
        return None
    if isinstance(given, Replicates):
        given = given.option
    options = dict(given) if isinstance(given, Mapping) else {"columns": given}
    if multiplier is not None:
        options["multiplier"] = multiplier
    if column_list("replicates", options.get("columns")):
        options = {"weights": weights} | options
    return Replicates.parse(options | {"country": country})
