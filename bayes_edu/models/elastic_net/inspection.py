"""What to tell a user about a model's data, and how to describe the model in a paper."""

from typing import TYPE_CHECKING

import numpy as np

from bayes_edu.errors import DataError, listing, whole_number
from bayes_edu.models.elastic_net.cleaning import MAX_GROUPS

if TYPE_CHECKING:
    from bayes_edu.models.elastic_net.model import ElasticNetLogit


def inspect_data(model: "ElasticNetLogit") -> None:
    """Count what came in, refuse what cannot answer the question, and point out what is odd."""
    summary, rows = model.data_summary, len(model.matrix)
    if not model.coords["penalized"]:
        raise DataError("No penalized predictor varies, so there is nothing to select among.")
    students = int(model.student_index.max()) + 1
    summary.count("Students", students)
    summary.count("Students with the outcome", round(model.outcomes.mean() * students))
    summary.count("Predictors", len(set(model.design.sources)))
    summary.count("Terms", len(model.design.names))
    summary.note("Further rows of the same student", rows - students, "each student counts once")
    if (effect := model.weights.design_effect) > 1:
        why = f"unequal weights have a design effect of {effect:.2f}"
        summary.note("Effective number of students", round(students / effect), why)
    if (group := model.options["group"]) is not None:
        summary.count("Groups", len(model.groups))
        if not 1 < len(model.groups) < students:
            raise DataError(
                f"Column {group!r} has {len(model.groups):,} groups for {students:,} students, so "
                "differences between groups cannot be estimated. Check it, or pass group=None."
            )
        whole_number("The number of groups", len(model.groups), 2, MAX_GROUPS)
    _gather_gaps(model)
    _notice_separation(model)
    _notice_row_numbers(model)


def _gather_gaps(model: "ElasticNetLogit") -> None:
    """Turn a long list of predictors with missing answers into one note."""
    summary, opening = model.data_summary, "Missing values of "
    gaps = sorted((row for row in summary.rows if row[0].startswith(opening)), key=lambda r: -r[1])
    if len(gaps) > 10:
        summary.rows = [row for row in summary.rows if not row[0].startswith(opening)]
        worst = ", ".join(
            f"{what.removeprefix(opening)} ({count:,})" for what, count, _ in gaps[:3]
        )
        why = f"{gaps[0][2]}, in {len(gaps):,} predictors; most in {worst}"
        summary.note("Missing answers", sum(count for _, count, _ in gaps), why)


def _notice_separation(model: "ElasticNetLogit") -> None:
    """Warn of a term that alone sorts the outcomes, unless chance could well have done that."""
    from scipy.special import betaln

    separates = np.zeros(model.matrix.shape[1], bool)
    for outcome in model.outcomes.T == 1:
        log_chance = np.log(outcome.size + 1) + betaln(outcome.sum() + 1, (~outcome).sum() + 1)
        ones, zeros = model.matrix[outcome], model.matrix[~outcome]
        apart = (ones.min(axis=0) > zeros.max(axis=0)) | (ones.max(axis=0) < zeros.min(axis=0))
        copies = (np.ptp(ones, axis=0) == 0) & (np.ptp(zeros, axis=0) == 0)
        separates |= apart & (copies | (log_chance + np.log(2 * apart.size) < np.log(0.01)))
    model.data_summary.caution(
        "Predictors that give the outcome away",
        separates.sum(),
        f"{listing(np.compress(separates, model.design.names))} alone can sort every student, so "
        "only the prior bounds the coefficient; leave out a copy or a source of the outcome",
    )


def _notice_row_numbers(model: "ElasticNetLogit") -> None:
    """Warn of a term whose values are evenly spaced and all different, as serial numbers are."""
    rows = len(model.matrix)
    span = np.sqrt(12 * (rows - 1) / (rows + 1))  # of such a column, once standardized
    serial = np.isclose(np.ptp(model.matrix, axis=0), span, rtol=1e-9, atol=0) & (rows >= 30)
    why = f"{listing(np.compress(serial, model.design.names))} may be an ID; if so, leave it out"
    model.data_summary.caution("Predictors that number the rows", serial.sum(), why)


def describe(model: "ElasticNetLogit") -> str:
    """Describe the model for a methods section."""
    options, values = model.options, len(model.options["outcome"])
    penalty, mixing = (
        "estimated" if options[name] is None else f"fixed at {options[name]:g}"
        for name in ("penalty", "mixing")
    )
    sentences = [
        f"The outcome was modelled by logistic regression on {len(model.design.names):,} "
        "standardized terms, under the elastic-net prior, whose log density is a weighted sum of a "
        f"coefficient's absolute value and its square. The penalty was {penalty}, and the mixing "
        f"weight was {mixing}.",
        {
            "mean": "Any missing answer was set to the predictor's mean.",
            "indicator": "Any missing answer was set to the predictor's mean, and each predictor "
            "with gaps had an indicator of being missing.",
            "drop": "Students with any missing answer were left out.",
        }[options["missing"]],
    ]
    if options["unpenalized"]:
        sentences.append(f"Exempt from the penalty: {', '.join(map(str, options['unpenalized']))}.")
    if len(model.groups):
        sentences.append(f"Each {options['group']} had a normally distributed intercept.")
    if not model.weights.equal:
        sentences.append(
            "Each row's likelihood was raised to its weight, scaled to sum to Kish's effective "
            f"number of students (design effect {model.weights.design_effect:.2f})"
            + (", and groups were weighted likewise." if len(model.groups) else ".")
        )
    if values > 1:
        sentences.append(
            f"The model was fitted to each of {values} plausible values, and the draws were pooled."
        )
    return " ".join(sentences)
