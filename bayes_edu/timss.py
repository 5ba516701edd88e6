"""IEA's TIMSS files as a study."""

from collections.abc import Iterable, Sequence
from os import PathLike

from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, listing, one_of
from bayes_edu.surveys import timss_and_pirls
from bayes_edu.surveys.iea_files import find_samples
from bayes_edu.surveys.loading import Choices
from bayes_edu.surveys.study import Study
from bayes_edu.surveys.timss_and_pirls import BENCHMARKS, TIMSS

__all__ = ["Study", "load"]

_SCALES = {"mathematics": "SMMAT", "science": "SSSCI"}


def load(
    folder: str | PathLike[str],
    *,
    country: str | Sequence[str] | None = None,
    grade: int | None = None,
    cycle: int | str | None = None,
    subject: str = "mathematics",
    benchmark: str | float = "advanced",
    questionnaires: Iterable[str] = ("student", "teacher"),
    country_weights: str = "equal",
    recipe: str = "survey",
    max_missing: float | None = None,
    listwise: bool | None = None,
    encoding: str | None = None,
) -> Study:
    """Load TIMSS from IEA's SPSS, SAS or R files.

    Parameters
    ----------
    folder
        Holds the files under IEA's names, such as ``asgkorm5.sav``.
    country, grade, cycle
        Such as ``"KOR"``, 4 and 2011. Each is needed only if the folder holds several.
        ``country`` may be a list, or ``"all"``.
    subject
        ``"mathematics"`` or ``"science"``: whose scores, and whose teachers.
    benchmark
        The level to reach: ``"low"``, ``"intermediate"``, ``"high"``, ``"advanced"`` or a score.
    questionnaires
        Where predictors come from: ``"student"``, ``"teacher"``, ``"school"`` and ``"home"``.
    country_weights
        ``"equal"`` makes each country count the same, and ``"population"`` by its size.
    recipe
        ``"survey"`` keeps every student, teacher, plausible value and weight. ``"paper"``
        follows the source paper: the plausible values' majority vote with ties dropped, one
        teacher a student, no weights, every predictor as a number, a 10% limit on missing
        answers, listwise deletion, and a stratified ``split``.
    max_missing
        Drop a predictor that is missing for a greater share of any country's students. By
        default 0.5, or 0.1 under the paper's recipe.
    listwise
        Drop students with any missing answer. By default only under the paper's recipe.
    encoding
        The encoding of the labels, if a file declares none or a wrong one.

    Returns
    -------
    Study
        Pass it to ``ElasticNetRegression`` or ``ElasticNetLogit``.
    """
    scale, summary = _SCALES[one_of("subject", subject, _SCALES)], DataSummary()
    choices = Choices(benchmark, BENCHMARKS, country_weights, max_missing, listwise, recipe)
    samples = find_samples(TIMSS, folder, country, grade, cycle, summary)
    if subject == "science":
        numeracy = [x.stem("sg") for x in samples if x.code in TIMSS.stacked]
        why = f"Numeracy has no science scores: {listing(numeracy, 8)}"
        samples = [sample for sample in samples if sample.code not in TIMSS.stacked]
        if not samples:
            raise DataError(f"{why}.")
        summary.caution("Student files left out", len(numeracy), why)
    return timss_and_pirls.load(samples, subject, scale, questionnaires, choices, encoding, summary)
