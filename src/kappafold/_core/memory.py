"""Refusing work that cannot fit, before anything is allocated."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from kappafold._core.errors import TooLargeError

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller that /proc names: the files of the limit and the usage, and memory.stat's prefix.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),  # version 2
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),  # version 1
}


def available_bytes() -> int:
    """Memory that can be taken without swapping, and within any limit of a container, SLURM or `ulimit`."""
    return max(0, min([psutil.virtual_memory().available, *_room_in_cgroups(), *_room_in_process_limits()]))


def require_memory(needed_bytes: float, purpose: str, remedy: str) -> None:
    """Raise a `TooLargeError` if `purpose` needs more memory than is free."""
    # Asking the system costs more than a small job does.
    if needed_bytes > 2**26 and needed_bytes > (free := available_bytes()):
        raise TooLargeError(
            f"{purpose} needs about {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and {free / 1e9:,.1f} GB is free. {remedy}"
        )


def _room_in_cgroups() -> Iterator[int]:
    """A limit on any group above the process binds it too. Cached files give way, so they count as room."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit, usage, prefix = _CGROUP_FILES[controller]
        below_root = Path(group.lstrip("/"))
        for folder in (_CGROUP_ROOT / controller / part for part in (below_root, *below_root.parents)):
            # A container sees only some of the folders, and a group without a limit says "max".
            with suppress(OSError, ValueError):
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield room + sum(
                    int(counts.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive")
                )


def _room_in_process_limits() -> Iterator[int]:
    process = psutil.Process()
    used = process.memory_info()
    if hasattr(process, "rlimit"):
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, getattr(used, "data", 0))):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken
    # Some SLURM sites watch a job's memory without a cgroup. Its figures are in MiB, with 0 for no limit.
    per_node, per_cpu, cpus = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if granted := per_node or per_cpu * cpus:
        yield granted * 2**20 - used.rss
