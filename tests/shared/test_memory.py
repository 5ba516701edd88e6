"""The memory guard heeds the limits of containers and of Slurm jobs."""

import pytest

import bayes_edu as be
from bayes_edu.inference import memory

VERSION_2 = ("0::/job/step", "", "memory.max", "memory.current", "inactive_file", "max")
VERSION_1 = (
    "5:cpu,cpuacct:/\n4:memory:/job/step",
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    "total_inactive_file",
    2**63 - 4096,
)


@pytest.mark.parametrize("limited", ["", "job", "job/step"])
@pytest.mark.parametrize("layout", [VERSION_1, VERSION_2], ids=["version 1", "version 2"])
def test_a_limit_on_any_enclosing_control_group_counts(layout, limited, tmp_path, monkeypatch):
    own, controller, limit, used, cache, unlimited = layout
    (tmp_path / "own").write_text(own)
    for group in ("", "job", "job/step"):
        (folder := tmp_path / controller / group).mkdir(exist_ok=True)
        (folder / limit).write_text(f"{500_000_000 if group == limited else unlimited}\n")
        (folder / used).write_text("400000000\n")
        (folder / "memory.stat").write_text(f"anon 5\n{cache} 200000000\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    memory.require_memory(0.29e9, "This", "")
    with pytest.raises(be.DataError, match=r"0\.3 GB is free"):
        memory.require_memory(0.31e9, "This", "")


@pytest.mark.parametrize(
    "job", [{"MEM_PER_NODE": "50"}, {"MEM_PER_CPU": "25", "CPUS_ON_NODE": "2"}], ids=str
)
def test_a_slurm_request_counts(job, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")  # all of the node's memory
    memory.require_memory(1e8, "This", "")
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    with pytest.raises(be.DataError, match="GB is free"):
        memory.require_memory(1e8, "This", "")
