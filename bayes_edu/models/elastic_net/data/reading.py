"""Read what a constructor is given into a sample."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_edu.data.design import read_predictors
from bayes_edu.data.summary import DataSummary
from bayes_edu.errors import DataError, listing, one_of
from bayes_edu.families import Logit, choose_family, read_scores
from bayes_edu.models.elastic_net.data import cleaning
from bayes_edu.models.elastic_net.data.roles import resolve_roles
from bayes_edu.models.elastic_net.data.sample import Sample
from bayes_edu.surveys.study import Study


def read_sample(
    data: Any,
    imputed: Any,
    roles: Mapping[str, Any],
    options: dict[str, Any],
    positive: Any,
    summary: DataSummary,
) -> tuple[Sample, dict[str, Any]]:
    """Return the sample, and the attrs that its stored table keeps."""
    data, *others = data if isinstance(data, list | tuple) and data else [data]
    table, binary = cleaning.as_table(data, "data", summary), "family" not in options
    given = (data.data if isinstance(data, Study) else data).attrs
    options = resolve_roles(data, table, roles, binary) | options
    reader = partial(cleaning.read_outcome, options=options, positive=positive)
    frame = cleaning.clean(table, options, reader)
    if others:
        tables = (cleaning.as_table(other, "data", DataSummary()) for other in others)
        frames = [frame, *(cleaning.clean(other, options, reader) for other in tables)]
        imputed = cleaning.further_imputations(frames, options)
    elif imputed is not None:
        imputed = _stored_imputations(imputed, frame, options)
    if imputed is not None:
        _require_complete(frame, imputed, options)
        summary.count("Imputed tables", 1 + len(imputed) // len(frame))
    if "positive" not in given:  # a model's own table keeps the predictors that it was fitted with
        options |= cleaning.without_copies(frame, options, summary)
    if binary:
        family, frame = Logit.binary(), frame.astype(dict.fromkeys(options["outcome"], np.int64))
    else:
        scores, labels = (
            np.sort(frame[options["outcome"]], None),
            read_scores(table, options["outcome"][0])[1],
        )
        family = choose_family(options["family"], scores, labels, summary, logit=True)
        options["family"] = family.to_json()
    # The stored outcomes are 0 and 1, but held-out data will come with the user's labels.
    attrs = cleaning.descriptions(given, table, frame) | {
        "positive": given.get("positive") if positive is None else positive,
        "sample": given.get("sample"),
        "study": data.title if isinstance(data, Study) else given.get("study", ""),
    }
    sample = Sample(cleaning.bare(frame.copy()), imputed, options, family, summary)
    sample.origin = attrs["sample"]
    return sample, attrs


def _stored_imputations(
    imputed: Any, frame: pd.DataFrame, options: Mapping[str, Any]
) -> pd.DataFrame:
    table = cleaning.as_table(imputed, "imputed")
    if len(table) % len(frame):
        raise DataError("To use tables that you imputed, pass them as a list in place of data.")
    columns = [column for column in table.frame if column in options["predictors"]]
    return read_predictors(table, columns, [c for c in options["categorical"] if c in columns])


def _require_complete(
    frame: pd.DataFrame, imputed: pd.DataFrame, options: Mapping[str, Any]
) -> None:
    gaps = pd.concat([frame[options["predictors"]].isna().any(), imputed.isna().any()])
    if options["missing"] == "impute" and gaps.any():
        raise DataError(
            f"The imputed tables still have gaps in {listing(gaps.index[gaps].unique())}. Impute "
            'those too, or pass missing="mean".'
        )


def penalty_options(penalty: Any, mixing: Any, tails: Any, standardize: Any) -> dict[str, Any]:
    """Validate the options of the prior on the coefficients."""

    def within(value: Any, least: float, most: float) -> bool:
        number = isinstance(value, Real) and not isinstance(value, bool)
        return value is None or (number and least <= value <= most)

    if not within(penalty, 1e-3, 1e8):
        raise DataError(f"penalty must be None or a number from 0.001 to 1e8; got {penalty!r}.")
    for name, value in (("mixing", mixing), ("tails", tails)):
        if not within(value, 0, 1):
            raise DataError(f"{name} must be None or a number from 0 to 1; got {value!r}.")
    if penalty is not None:
        if mixing is None:
            raise DataError(
                "The mixing can be learnt only along with the penalty; set both or neither."
            )
        if tails:
            raise DataError("A fixed penalty gives glmnet's model, in which tails is 0.")
        tails = 0
    one_of("standardize_indicators setting", standardize, (None, True, False))
    values = {"penalty": penalty, "mixing": mixing, "tails": tails}
    options = {name: None if value is None else float(value) for name, value in values.items()}
    return options | {
        "standardize_indicators": bool(penalty if standardize is None else standardize)
    }
