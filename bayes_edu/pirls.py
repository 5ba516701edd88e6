"""IEA's PIRLS files as a study."""

from collections.abc import Iterable, Sequence
from os import PathLike

from bayes_edu.data.summary import DataSummary
from bayes_edu.surveys import timss_and_pirls
from bayes_edu.surveys.iea_files import find_samples
from bayes_edu.surveys.loading import Choices
from bayes_edu.surveys.study import Study
from bayes_edu.surveys.timss_and_pirls import BENCHMARKS, PIRLS

__all__ = ["load"]


def load(
    folder: str | PathLike[str],
    *,
    country: str | Sequence[str] | None = None,
    cycle: int | str | None = None,
    benchmark: str | float = "advanced",
    questionnaires: Iterable[str] = ("student", "teacher"),
    country_weights: str = "equal",
    max_missing: float = 0.5,
    listwise: bool = False,
    encoding: str | None = None,
) -> Study:
    """Load PIRLS reading from IEA's SPSS, SAS or R files, such as ``asgnorr4.sav``.

    The options are those of ``timss.load``. The Literacy files of 2016 are included, and
    ``cycle="a5"`` is the bridge sample of 2021.
    """
    choices = Choices(benchmark, BENCHMARKS, country_weights, max_missing, listwise)
    summary = DataSummary()
    samples = find_samples(PIRLS, folder, country, None, cycle, summary)
    return timss_and_pirls.load(
        samples, "reading", "SRREA", questionnaires, choices, encoding, summary
    )
