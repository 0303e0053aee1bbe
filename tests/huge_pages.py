"""Moves this process's heap into huge pages, which halves what each fork of it costs."""

import ctypes
import mmap
import sys
from pathlib import Path

MADV_COLLAPSE = 25  # Linux 6.1 and later. A refusal changes nothing.
HUGE_PAGE = 2 << 20
WORTHWHILE_GROWTH = 100 << 20

_largest = 0


def gather():
    """Does nothing until the heap has grown much since the last time."""
    global _largest
    if sys.platform != "linux" or (size := _heap_size()) < _largest + WORTHWHILE_GROWTH:
        return
    _largest = size
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, access, _, _, _, *name = line.split()
        if access == b"rw-p" and name in ([], [b"[heap]"]):
            start, end = (int(address, 16) for address in span.split(b"-"))
            for page in range(start + -start % HUGE_PAGE, end - HUGE_PAGE + 1, HUGE_PAGE):
                madvise(page, HUGE_PAGE, MADV_COLLAPSE)


def _heap_size():
    _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_bytes().split())
    return (resident - shared) * mmap.PAGESIZE
