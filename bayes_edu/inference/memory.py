"""Keep a job within the memory that is free, and a fit within its budget."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from bayes_edu.errors import DataError
from bayes_edu.inference.sampler import Settings

_FEWEST_JOINT_DRAWS = 25  # for each chain
_PEAK_OVER_STORED = 4  # the rows, their variables, the aligned draws and their diagnostics
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 leaves unnamed: the limit, the use, and the part that is cache.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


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
    free = max(0, min(psutil.virtual_memory().available, *_left_in_cgroups(), _left_in_slurm()))
    if size > free:
        raise DataError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free. {remedy}"
        )


def _left_in_cgroups() -> Iterator[int]:
    """Yield the bytes left under each limit on this process's control group, or on one above it."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, place = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        *files, cache = _CGROUP_FILES[controller]
        own = Path(place.lstrip("/"))
        for group in (own, *own.parents):
            folder = _CGROUPS / controller / group
            try:
                limit, used = (int((folder / name).read_text()) for name in files)
                parts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # not mounted in this container, or the limit is "max"
                continue
            yield limit - used + int(parts.get(cache, 0))


def _left_in_slurm() -> float:
    """Return the bytes left of a Slurm job's request, which some clusters enforce by polling."""
    node, each, cpus = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdigit() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    megabytes = node or each * cpus
    return megabytes * 2**20 - psutil.Process().memory_info().rss if megabytes else math.inf
