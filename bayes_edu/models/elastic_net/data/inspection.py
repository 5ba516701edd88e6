"""What to tell a user about a model's data, and how to describe the model in a paper."""

import numpy as np
from scipy.special import betaln

from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, listing, whole_number
from bayes_edu.models.elastic_net.data.sample import Sample

MAX_GROUPS = 50_000
_NEARLY_A_COPY = 0.98  # a correlation with the outcome


def inspect_data(sample: Sample, summary: DataSummary) -> None:
    """Count what came in, refuse what cannot answer the question, and point out what is odd."""
    design, groups, survey = sample.design, sample.groups, sample.survey
    if not design.names:
        raise DataError("No predictor varies, so there is nothing to select among.")
    students = int(survey.student.max()) + 1
    summary.count("Students", students)
    if sample.binary:
        summary.count("Students with the outcome", round(sample.numbers.mean() * students))
    summary.count("Predictors", len(set(design.sources)))
    summary.count("Terms", len(design.names))
    further = len(sample.frame) - students
    summary.note("Further rows of the same student", further, "each student counts once")
    if survey.kish > 1:
        why = f"unequal weights have a design effect of {survey.kish:.2f}"
        summary.note("Effective number of students", round(students / survey.kish), why)
    for column, labels, size in zip(groups.columns, groups.labels, groups.sizes, strict=True):
        summary.count("Groups" + f" of {column}" * (len(groups) > 1), len(labels))
        why = "each is a group of one"
        summary.note(f"Students with no {column}", size - len(labels), why)
        if len(labels) < 2 or size >= students:
            raise DataError(
                f"Column {column!r} has {len(labels):,} groups for {students:,} students, so "
                "differences between groups cannot be estimated. Check it, or leave it out of "
                "group=."
            )
        whole_number("The number of groups", size, 2, MAX_GROUPS)
    if groups.outer != groups.inner and np.ptp(groups.sizes[[groups.outer, groups.inner]]) == 0:
        twins = listing(groups.columns[k] for k in (groups.inner, groups.outer))
        why = f"{twins} make the same groups, so only the sum of their variances can be learnt"
        summary.caution("Groupings that coincide", 2, why)
    _gather_gaps(summary)
    terms = sample.filled
    (_notice_separation if sample.binary else _notice_copies)(sample, terms, summary)
    _notice_row_numbers(sample, terms, summary)


def _gather_gaps(summary: DataSummary) -> None:
    """Turn a long list of predictors with missing answers into one note."""
    opening = "Missing values of "
    gaps = sorted((row for row in summary.rows if row[0].startswith(opening)), key=lambda r: -r[1])
    if len(gaps) > 10:
        summary.rows = [row for row in summary.rows if not row[0].startswith(opening)]
        worst = ", ".join(
            f"{what.removeprefix(opening)} ({count:,})" for what, count, _ in gaps[:3]
        )
        why = f"{gaps[0][2]}, in {len(gaps):,} predictors; most in {worst}"
        summary.note("Missing answers", sum(count for _, count, _ in gaps), why)


def _notice_separation(sample: Sample, terms: np.ndarray, summary: DataSummary) -> None:
    """Warn of a term that alone sorts the outcomes, unless chance could well have done that."""
    separates = np.zeros(terms.shape[1], bool)
    for outcome in sample.numbers.T == 1:
        log_chance = np.log(outcome.size + 1) + betaln(outcome.sum() + 1, (~outcome).sum() + 1)
        ones, zeros = terms[outcome], terms[~outcome]
        apart = (ones.min(axis=0) > zeros.max(axis=0)) | (ones.max(axis=0) < zeros.min(axis=0))
        copies = (np.ptp(ones, axis=0) == 0) & (np.ptp(zeros, axis=0) == 0)
        separates |= apart & (copies | (log_chance + np.log(2 * apart.size) < np.log(0.01)))
    summary.caution(
        "Predictors that give the outcome away",
        separates.sum(),
        f"{listing(np.compress(separates, sample.design.names))} alone can sort every student, so "
        "only the prior bounds the coefficient; leave out a copy or a source of the outcome",
    )


def _notice_copies(sample: Sample, terms: np.ndarray, summary: DataSummary) -> None:
    """Warn of a term that is nearly the score itself."""
    scores = sample.numbers - sample.numbers.mean(axis=0)
    cosines = (scores / np.linalg.norm(scores, axis=0)).T @ terms / np.linalg.norm(terms, axis=0)
    close = (np.abs(cosines).max(axis=0) > _NEARLY_A_COPY) & (len(terms) >= 10)
    summary.caution(
        "Predictors that give the outcome away",
        close.sum(),
        f"{listing(np.compress(close, sample.design.names))} alone nearly gives the score; leave "
        "out a copy or a source of the outcome",
    )


def _notice_row_numbers(sample: Sample, terms: np.ndarray, summary: DataSummary) -> None:
    """Warn of a term whose values are evenly spaced and all different, as serial numbers are."""
    rows = len(terms)
    span = np.sqrt(12 * (rows - 1) / (rows + 1))  # of such a column, once standardized
    serial = np.isclose(np.ptp(terms, axis=0), span, rtol=1e-9, atol=0) & (rows >= 30)
    why = f"{listing(np.compress(serial, sample.design.names))} may be an ID; if so, leave it out"
    summary.caution("Predictors that number the rows", serial.sum(), why)


_MISSING = {
    "impute": "Missing answers were multiply imputed from a joint normal model of the terms and "
    "the outcome, with one imputation for each run.",
    "mean": "Any missing answer was set to the predictor's mean.",
    "indicator": "Any missing answer was set to the predictor's mean, and each predictor with "
    "gaps had an indicator of being missing.",
    "drop": "Students with any missing answer were left out.",
}


def describe(sample: Sample, study: str) -> str:
    """Describe the data and the model for a methods section."""
    options, survey, groups = sample.options, sample.survey, sample.groups
    penalty, mixing, tails = (
        "estimated" if options[name] is None else f"fixed at {options[name]:g}"
        for name in ("penalty", "mixing", "tails")
    )
    sentences = [
        f"The data were {survey.student.max() + 1:,} students" + f" ({study})" * bool(study) + ".",
        sample.family.methods(),
        f"It was regressed on {len(sample.design.names):,} standardized terms.",
    ]
    if sample.exempt < len(sample.design.names):
        sentences.append(
            "Coefficients had the elastic-net prior, whose log density is a weighted sum of a "
            f"coefficient's absolute value and its square. The penalty was {penalty}, and the "
            f"mixing weight was {mixing}."
        )
        if options["tails"] != 0:
            sentences.append(
                "Each coefficient's penalty had a gamma factor, which gives heavier tails; their "
                f"weight was {tails}."
            )
    if not options["standardize_indicators"] and np.isfinite(sample.design.pairs).any():
        sentences.append("A term of two values was scaled as if they were equally common.")
    if sample.imputed is not None:
        sentences.append("The missing answers had been multiply imputed beforehand.")
    elif sample.has_gaps or options["missing"] == "drop":
        sentences.append(_MISSING[options["missing"]])
    if options["unpenalized"]:
        sentences.append(f"Exempt from the penalty: {', '.join(map(str, options['unpenalized']))}.")
    sentences += [
        f"Each {column} had a normally distributed intercept." for column in groups.columns
    ]
    if not survey.equal:
        sentences.append(
            "Each row's likelihood was raised to its weight, scaled to sum to Kish's effective "
            f"number of students (design effect {survey.kish:.2f})."
            + " Groups were weighted with their intercepts integrated out."
            * bool(len(groups))
        )
    if sample.by_design:
        source = "the survey's replicate weights" if survey.replicated else "the sampled clusters"
        sentences.append(
            f"Each coefficient's draws were widened by its design effect, from {source}."
        )
    if (runs := len(sample.versions)) > 1:
        kind = "plausible values" if sample.outcomes.shape[1] == runs else "imputations"
        sentences.append(
            f"The model was fitted to each of {runs} {kind}, and the draws were pooled."
        )
    return " ".join(sentences)
