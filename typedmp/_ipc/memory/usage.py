"""How much of this process's memory is its own. Only Linux tells; elsewhere the figures are 0."""

import mmap
import sys
from pathlib import Path


def anonymous_bytes() -> int:
    """Resident memory with no file behind it, whether inherited or not. This is quick."""
    if sys.platform == "linux":
        # Not through psutil, which every new worker would then have to import.
        _, resident, from_files, *_ = map(int, Path("/proc/self/statm").read_bytes().split())
        return (resident - from_files) * mmap.PAGESIZE
    return 0


def unshared_anonymous_bytes() -> int:
    """The part of `anonymous_bytes` that no other process has. This takes tens of milliseconds."""
    if sys.platform == "linux":
        import psutil

        areas = psutil.Process().memory_maps()
        return sum(min(area.private_dirty, area.anonymous) for area in areas)
    return 0
