"""``read_table`` on large CSV files, against ``pandas.read_csv``."""

import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayes_edu as be
from benchmarks.harness import Measure, Workload

_FOLDER = tempfile.TemporaryDirectory()


def measurements(rng: np.random.Generator) -> pd.DataFrame:
    """Simulate 400,000 rows of ten scores, in full precision."""
    return pd.DataFrame(rng.normal(500, 100, (400_000, 10))).add_prefix("score")


def ratings(rng: np.random.Generator, forms: int = 1_000_000) -> pd.DataFrame:
    """Simulate forms with two IDs and 28 ratings, of which 3% are skipped."""
    answers = pd.DataFrame(rng.integers(1, 6, (forms, 28)), dtype="Int8").add_prefix("Q")
    ids = {
        "student": [f"S{number:07}" for number in rng.permutation(forms)],
        "teacher": [f"T{number}" for number in rng.integers(0, 3000, forms)],
    }
    return pd.DataFrame(ids).join(answers.mask(rng.random(answers.shape) < 0.03))


def _saved(simulate: Callable[[np.random.Generator], pd.DataFrame], seed: int) -> Path:
    file = Path(_FOLDER.name) / "table.csv"
    simulate(np.random.default_rng(seed)).to_csv(file, index=False)
    return file


def _read(reader: Callable[[Path], Any], file: Path, seed: int) -> Measure:
    return Measure(float(np.median(timeit.repeat(partial(reader, file), number=1, repeat=5))))


WORKLOADS = [
    Workload(
        f"CSV of {name}",
        "pandas.read_csv",
        0.25,
        partial(_saved, simulate),
        partial(_read, be.read_table),
        partial(_read, pd.read_csv),
    )
    for name, simulate in (
        ("measurements: 73 MB", measurements),
        ("ratings with IDs: 70 MB", ratings),
    )
]
