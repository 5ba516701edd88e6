"""Run the benchmarks, and print Markdown tables. Nothing else should be running."""

import argparse
import importlib
import json
import os
import pkgutil
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache
from statistics import median

import numpy as np

from bayes_edu import models

MODELS = [module.name for module in pkgutil.iter_modules(models.__path__)]


def benchmarks_of(name, kind):
    return getattr(importlib.import_module(f"benchmarks.{name}"), kind, ())


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def describe(measures):
    text = f"{median(m.seconds for m in measures):.3g} s"
    if measures[0].ess is not None:
        text = f"ESS {median(m.ess for m in measures):,.0f} in {text}"
    if unconverged := sum(not m.converged for m in measures):
        text += f", {unconverged} of {len(measures)} not converged"
    return "; ".join([text, *dict.fromkeys(m.note for m in measures if m.note)])


@cache
def peer(theirs, data, seed):
    """Run a peer once, however many rows it stands beside."""
    return theirs(data(seed), seed)


def seeds(arguments, count):
    return range(arguments.first_seed, arguments.first_seed + (arguments.seeds or count))


def claims(arguments):
    """How often a default fit makes each claim, on data that break the model's assumptions."""
    header("Model", "Data", "Claims", "Wanted")
    for name in arguments.models:
        for claim in benchmarks_of(name, "CLAIMS"):
            if arguments.match in claim.name:
                made = [bool(claim.claimed(claim.data(s), s)) for s in seeds(arguments, 20)]
                row(name, claim.name, f"{sum(made)} in {len(made)}", claim.wanted)


def speed(arguments):
    """Worst ESS per second beside each peer, as the median ratio over seeds."""
    header("Workload", "bayes_edu", "Peer", "Peer's result", "Ratio", "Target", "Seeds")
    for name in arguments.models:
        for workload in benchmarks_of(name, "WORKLOADS"):
            if arguments.match not in workload.name:
                continue
            if workload.warm_up:
                workload.ours(workload.data(0), 0)
            pairs = []
            for seed in seeds(arguments, 3):
                data = workload.data(seed)
                pairs.append(
                    (workload.ours(data, seed), peer(workload.theirs, workload.data, seed))
                )
                if sum(theirs.seconds for _, theirs in pairs) > arguments.peer_seconds:
                    break
            ratio = median(ours.converged * ours.speed / theirs.speed for ours, theirs in pairs)
            ours, theirs = map(describe, zip(*pairs, strict=True))
            row(
                workload.name,
                ours,
                workload.peer,
                theirs,
                f"{ratio:,.{1 + (ratio < 1)}f}x",
                f"{workload.target:g}x",
                len(pairs),
            )


def calls(arguments):
    """Seconds for each public call. The small data run twice, so that imports are not counted."""
    from benchmarks.calls import CASES

    skipped = set(MODELS) - set(arguments.models)
    for case in (case for name, cases in CASES.items() for case in cases if name not in skipped):
        if arguments.match in case.name:
            small, large = case.sizes
            dict(case.seconds(small, refits=False))
            times = dict(case.seconds(small, refits=True)), dict(case.seconds(large, refits=False))
            print()
            header(case.name, f"{small:,}", f"{large:,}")
            for line in times[0]:
                row(f"`{line}`", *(f"{x[line]:.2f}" if line in x else "" for x in times))


def in_fresh_process(code, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(result.stdout.splitlines()[-1])


def large_fit(name, label):
    example_fit(name, quiet=True)
    model = benchmarks_of(name, "SCALE")[label]()
    sampler = model._sampler()  # the row's own sweep may not be the example's
    sampler.complete(sampler.start(np.random.default_rng(0)))
    del sampler
    started = time.perf_counter()
    fit = model._rebuilt().fit(random_seed=1, progressbar=False)
    fitted = time.perf_counter()
    fit.ppc()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    verdict = "yes" if fit.diagnostics.converged else "no"
    times = f"{fitted - started:.3g} s", f"{time.perf_counter() - fitted:.3g} s"
    print(json.dumps([*times, f"{peak / 1e9:.1f} GB", f"{fit.diagnostics.min_ess:,.0f}", verdict]))


def scale(arguments):
    """Time and peak memory of a default fit with its predictive check, on large data."""
    header("Data", "Fit", "`ppc()`", "Peak memory", "Least ESS", "Converged")
    for name in arguments.models:
        for label in benchmarks_of(name, "SCALE"):
            if arguments.match in label:
                code = f"from benchmarks.__main__ import *; large_fit({name!r}, {label!r})"
                row(label, *in_fresh_process(code))


def example_fit(name, quiet=False):
    started = time.perf_counter()
    importlib.import_module(f"bayes_edu.models.{name}.example").example().fit(
        random_seed=1, progressbar=False
    )
    if not quiet:
        print(time.perf_counter() - started)


def first_use(arguments):
    """Import time, and each example's first fit on a cold and on a warm compile cache."""
    for package in ("pymc", "bayes_edu"):
        code = f"from time import time; t = time(); import {package}; print(time() - t)"
        print(f"import {package}: {median(in_fresh_process(code) for _ in range(3)):.2f} s\n")
    header("Model", "Cold", "Warm", "Difference")
    for name in (name for name in arguments.models if name in MODELS):
        with tempfile.TemporaryDirectory() as cache:
            code = f"from benchmarks.__main__ import *; example_fit({name!r})"
            folders = {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
            cold, warm = (in_fresh_process(code, **folders) for _ in range(2))
        row(name, f"{cold:.1f} s", f"{warm:.1f} s", f"{cold - warm:.1f} s")


if __name__ == "__main__":
    kinds = {"speed": speed, "scale": scale, "first-use": first_use, "calls": calls}
    kinds["claims"] = claims
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("kind", choices=kinds)
    everything = [*MODELS, "files", "real_data"]
    parser.add_argument("--models", nargs="+", choices=everything, default=everything)
    parser.add_argument("--match", default="", help="only the rows whose name holds this text")
    parser.add_argument("--seeds", type=int, help="3 for speed and 20 for claims by default")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument(
        "--peer-seconds", type=float, default=float("inf"), help="start no new seed after this much"
    )
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    kinds[options.kind](options)
