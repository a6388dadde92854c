import subprocess
import sys

import pytest

from kappafold import TooLargeError
from kappafold._core import memory

MIB = 2**20


@pytest.mark.parametrize(
    ("line", "folder", "limit", "usage", "prefix", "unlimited"),
    [
        ("0::/job/step", "job", "memory.max", "memory.current", "", "max"),
        (
            "4:memory:/job/step",
            "memory/job",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_",
            2**63,
        ),
        ("4:memory:/docker/abc", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", 2**63),
    ],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, line, folder, limit, usage, prefix, unlimited):
    (tmp_path / "own").write_text(f"2:cpu,cpuacct:/\n{line}\n")
    for group, allowed in ((tmp_path / folder, 200 * MIB), (tmp_path / folder / "step", unlimited)):
        group.mkdir(parents=True)
        (group / limit).write_text(f"{allowed}\n")
        (group / usage).write_text(f"{150 * MIB}\n")
        (group / "memory.stat").write_text(f"anon 7\n{prefix}inactive_file {30 * MIB}\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.available_bytes() == 80 * MIB
    memory.require_memory(79 * MIB, "This", "")
    with pytest.raises(TooLargeError, match=r"This needs about 0\.2 GB"):
        memory.require_memory(200 * MIB, "This", "")


@pytest.mark.parametrize("granted", [{"MEM_PER_NODE": "100"}, {"MEM_PER_CPU": "25", "CPUS_ON_NODE": "4"}])
def test_slurms_limit_counts(monkeypatch, granted):
    for name, value in granted.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert memory.available_bytes() < 100 * MIB


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize("kind", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_what_fits_under_ulimit_can_be_allocated(kind):
    script = f"""
import resource
from kappafold._core.memory import available_bytes
resource.setrlimit(resource.{kind}, (2**28, 2**28))
print(len(bytes(available_bytes() - 2**22)))
"""
    assert 2**26 < int(subprocess.check_output([sys.executable, "-c", script])) < 2**28
