"""Predictive check statistics, for the outcomes and for the responses."""

import numpy as np
import pandas as pd

from bayes_edu.models.stratification.data.screening import item_rest_correlations
from bayes_edu.models.stratification.data.trial import Trial

type Statistics = dict[str, float | pd.Series]

_FEWEST_RESPONSES = 100
_SHARE_EDGES = (0.25, 0.5, 0.75, 0.9, 1.0)
_SHARE_BINS = ("under 25%", "25-50%", "50-75%", "75-90%", "90-99%", "all")


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    spread = first.std() * second.std() if first.size > 2 else 0
    return np.mean((first - first.mean()) * second) / spread if spread > 0 else np.nan


def of_outcomes(trial: Trial, outcome: np.ndarray) -> Statistics:
    """Describe the outcomes by arm, and by the coarsest group.

    Its levels are numbered in the order of their labels, which may be teachers' names.
    """
    arms = [outcome[trial.arm[trial.tested] == arm] for arm in range(len(trial.names))]
    skews = [np.mean((x - x.mean()) ** 3) / (x.std() ** 3 or 1) for x in arms]
    statistics: Statistics = {
        "outcome mean by arm": pd.Series([x.mean() for x in arms], trial.names),
        "outcome SD by arm": pd.Series([x.std() for x in arms], trial.names),
        "outcome skewness by arm": pd.Series(skews, trial.names),
    }
    for group in trial.groups[:1]:
        means = pd.Series(outcome).groupby(group.index[trial.tested] + 1).mean()
        statistics[f"outcome mean by {group.column}"] = means.add_prefix("no. ")
        statistics[f"SD of {group.column} means"] = means.std()
    return statistics


def _item_rest_correlations(trial: Trial, credit: np.ndarray) -> pd.Series:
    """Correlate each much-worked item with the others, to show misfitting discriminations."""
    values, counts = item_rest_correlations(trial.student, trial.item, credit, trial.top.size)
    usable = (counts >= _FEWEST_RESPONSES) & ~np.isnan(values)
    return pd.Series(values[usable], trial.items[usable])


def of_responses(trial: Trial, response: np.ndarray) -> Statistics:
    """Describe the totals of items and of students, and how mastery goes with work done."""
    measured, credit = trial.worked > 0, trial.credit(response)
    share = trial.student_means(credit)[measured]
    bins = np.bincount(np.digitize(share, _SHARE_EDGES), minlength=len(_SHARE_BINS))
    return {
        "item totals": pd.Series(np.bincount(trial.item, response), trial.items),
        "students by share mastered": pd.Series(bins, _SHARE_BINS),
        "SD of student totals": (share * trial.worked[measured]).std(),
        "SD of student shares": share.std(),
        "item-rest correlations": _item_rest_correlations(trial, credit),
        "correlation of share and items worked": _correlation(share, trial.worked[measured]),
    }
