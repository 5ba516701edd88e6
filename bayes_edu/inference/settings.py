"""Validation of the arguments that control sampling."""

from numbers import Real

import joblib
import numpy as np

from bayes_edu.errors import DataError, one_of, whole_number
from bayes_edu.inference.sampler import Settings

type Seed = int | np.random.Generator | None


def resolve_seed(random_seed: Seed) -> int:
    """Return the seed as an integer that can be saved."""
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return int(np.random.default_rng(random_seed).integers(2**62))
    return whole_number("random_seed", random_seed, least=0)


def resolve_cores(cores: int | None) -> int:
    """Return the cores to use: by default, all that this process may use."""
    return joblib.cpu_count() if cores is None else whole_number("cores", cores)


def fit_settings(
    draws: int,
    chains: int,
    cores: int | None,
    random_seed: Seed,
    sampler: str,
    progressbar: bool,
    memory_budget: float,
    max_sweeps: int | None,
) -> Settings:
    """Validate the arguments of ``Model.fit``."""
    if not (isinstance(memory_budget, Real) and memory_budget > 0):
        raise DataError(f"memory_budget must be a positive number of GB; got {memory_budget!r}.")
    return Settings(
        draws=whole_number("draws", draws, least=4),
        chains=whole_number("chains", chains),
        cores=resolve_cores(cores),
        seed=resolve_seed(random_seed),
        sampler=one_of("sampler", sampler, ("auto", "nuts")),
        progressbar=bool(progressbar),
        memory_budget=float(memory_budget),
        max_sweeps=None if max_sweeps is None else whole_number("max_sweeps", max_sweeps),
    )
