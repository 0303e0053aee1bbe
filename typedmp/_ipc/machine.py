"""What this process may use of the machine, and how long it waits for a core."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")


def usable_cores() -> float:
    """The cores that this process may run on, or fewer if its container has a quota."""
    cores: float = os.cpu_count() or 1
    if sys.platform == "linux":
        cores = len(os.sched_getaffinity(0))
    for folder in _cgroup_folders("cpu"):
        match _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period] if quota > 0:
                cores = min(cores, quota / period)
            case _:
                pass
    return cores


def usable_memory() -> int:
    """The bytes that can still be allocated, on the machine and within any container's limit."""
    import psutil  # every worker would otherwise import it

    available: int = psutil.virtual_memory().available
    for folder in _cgroup_folders("memory"):
        # Above `memory.high` the kernel kills nothing, but slows the group to a crawl.
        names = ("memory.max", "memory.high", "memory.limit_in_bytes")
        limits = [limit for name in names for limit in _numbers(folder, name)]
        used = _numbers(folder, "memory.current", "memory.usage_in_bytes")
        if limits and used:
            available = min(available, max(min(limits) - used[0] + _cached_bytes(folder), 0))
    return available


def seconds_waiting_for_a_core(pid: int | None = None) -> float:
    """How long this thread, or that process, has waited to run. Only Linux tells; else it is 0."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, IndexError):
            # Opened each time, since a kept descriptor would describe one thread of one process.
            descriptor = os.open(f"/proc/{pid or 'thread-self'}/schedstat", os.O_RDONLY)
            try:
                return int(os.read(descriptor, 128).split()[1]) / 1e9
            finally:
                os.close(descriptor)
    return 0.0


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, in either version of the hierarchy."""
    for line in _read(_OWN_CGROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root = _CGROUPS / controller if controllers else _CGROUPS
            path = Path(group.lstrip("/"))
            yield from (root / each for each in (path, *path.parents))


def _cached_bytes(folder: Path) -> int:
    """Files' pages count as used, but the kernel frees them on demand."""
    fields = dict(line.split()[:2] for line in _read(folder / "memory.stat").splitlines())
    names = ("active_file", "inactive_file")
    return sum(int(fields.get(f"total_{name}", fields.get(name, 0))) for name in names)


def _numbers(folder: Path, *names: str) -> list[int]:
    """The numbers in whichever of these files exist. No limit is written as the word "max"."""
    words = " ".join(_read(folder / name) for name in names).split()
    return [] if "max" in words else list(map(int, words))


def _read(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text()
    return ""
