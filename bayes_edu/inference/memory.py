"""Keep a job within the memory that is free, and a fit within its budget."""

import math

import psutil

from bayes_edu.errors import DataError
from bayes_edu.inference.sampler import Settings

_FEWEST_JOINT_DRAWS = 25  # for each chain
_PEAK_OVER_STORED = 4  # PyMC's trace, its copy, the aligned draws and their diagnostics


def plan_memory(shared_bytes: int, person_bytes: int, settings: Settings) -> int:
    """Return the spacing of person-level draws, or refuse a fit that cannot be stored."""
    total = settings.draws * settings.chains
    stride = math.ceil(total * person_bytes / (settings.memory_budget * 1e9))
    stride = max(1, min(stride, settings.draws // _FEWEST_JOINT_DRAWS))
    require_memory(
        total * (_PEAK_OVER_STORED * shared_bytes + 2 * person_bytes / stride),
        "This fit",
        "Ask for fewer draws or chains, or a smaller memory_budget.",
    )
    return stride


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse a job of ``size`` bytes that the free memory cannot hold."""
    free = psutil.virtual_memory().available
    if size > free:
        raise DataError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free. {remedy}"
        )
