"""Simulate, refit, and set the posterior beside the truth."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_edu.checks.criterion import FALSE_ALARM_RATE
from bayes_edu.checks.plots import recovery_plot
from bayes_edu.checks.result import CheckResult
from bayes_edu.checks.runner import Replicate, run_replicates
from bayes_edu.errors import listing, proportion, whole_number
from bayes_edu.inference.draws import flatten
from bayes_edu.output.tables import intervals

if TYPE_CHECKING:
    from bayes_edu.model import Model


def _recover(model: "Model", truth: Any, prob: float, replicate: Replicate) -> pd.DataFrame:
    simulation = model.simulate(truth, replicate.rng)
    reported = replicate.fit(simulation.model).reported
    frames = []
    for variable in reported.data_vars.keys() & simulation.reported.data_vars.keys():
        names, values = flatten(reported[[variable]])
        if names:
            true = flatten(simulation.reported[[variable]].expand_dims(["chain", "draw"]))
            frame = intervals(values.reshape(len(names), -1).T, prob, names)
            frame.insert(0, "truth", pd.Series(true[1].ravel(), true[0]))
            frames.append(frame.assign(variable=variable))
    return pd.concat(frames).dropna(subset="truth").sort_values("variable", kind="stable")


def check_recovery(
    model: "Model", truth: Any, replicates: int, prob: float, options: Mapping[str, Any]
) -> CheckResult:
    """Summarize recovery for each reported variable. See ``Model.check_recovery``."""
    from scipy.stats import binom

    task = partial(_recover, model, truth, proportion("prob", prob))
    done = run_replicates(task, whole_number("replicates", replicates), options, "Recovery")
    rows = pd.concat(done.results, names=["replicate", "quantity"])
    rows = rows[rows.groupby("variable")["sd"].transform("max") > 0]  # drop what is held fixed
    rows["covered"] = rows["truth"].between(rows["lower"] - 1e-9, rows["upper"] + 1e-9)
    sign = np.sign(rows["truth"])
    clear = (np.sign(rows["lower"]) == sign) & (np.sign(rows["upper"]) == sign)
    # The interval of a scale never reaches zero, so it must also be two SDs clear of it.
    rows["detected"] = (clear & (rows["mean"].abs() > 2 * rows["sd"])).where(sign != 0)
    error = rows["mean"] - rows["truth"]
    groups = rows.assign(
        bias=error, rmse=error**2, width=rows["upper"] - rows["lower"], coverage=rows["covered"]
    ).astype({"detected": float})
    columns = ["truth", "mean", "bias", "rmse", "width", "coverage", "detected"]
    table = groups.groupby("variable")[columns].mean()
    table["rmse"] **= 0.5
    # A variable's elements move together, so each replicate counts as one trial.
    trials = len(done.results)
    chance = binom.cdf(np.ceil(table["coverage"] * trials - 1e-9), trials, prob)
    missed = table.index[chance < FALSE_ALARM_RATE / len(table)]
    weak = table.index[table["detected"] < 0.8]
    verdict = (
        f"Over {trials} simulated data sets, {prob:.0%} intervals covered the truth "
        f"{table['coverage'].mean():.0%} of the time."
    )
    if len(missed):
        verdict += f" They missed too often for {listing(missed)}."
    if len(weak):
        verdict += (
            f" Less than 80% of the time could this design tell from zero: {listing(weak, 10)}."
        )
    return CheckResult(
        "Recovery",
        verdict + done.caveat,
        table,
        partial(recovery_plot, rows),
        passed=not (len(missed) or done.errors),
        details={"replicates": rows},
        **done.counts,
    )
