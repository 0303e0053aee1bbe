"""Private memory for large batches that are collated in the consumer's own process."""

import weakref
from collections import deque

import numpy as np
from numpy.typing import NDArray

from typedmp._ipc import window_at

_FROM_BYTES = 4 << 20
"""The allocator recycles smaller blocks by itself, and NumPy asks for huge pages from here."""

_KEPT_BLOCKS = 4
_ALIGNMENT = 64


class Recycler:
    """Hands out a block again once its last tensor has died.

    It serves one thread. A fresh block costs a page fault for every 4 KiB,
    which takes longer than filling it.
    """

    def __init__(self) -> None:
        self._free: deque[NDArray[np.uint8]] = deque(maxlen=_KEPT_BLOCKS)

    def reserve(self, nbytes: int) -> memoryview | None:
        if nbytes < _FROM_BYTES:
            return None
        block = self._take(nbytes + _ALIGNMENT)
        start = block.ctypes.data
        window = window_at(start + -start % _ALIGNMENT, nbytes, owner=block)
        weakref.finalize(window.obj, _give_back, weakref.ref(self._free), block).atexit = False
        return window

    def _take(self, nbytes: int) -> NDArray[np.uint8]:
        for _ in range(len(self._free)):
            block = self._free.pop()
            if nbytes <= block.nbytes <= 2 * nbytes:
                return block
            self._free.appendleft(block)
        return np.empty(nbytes, np.uint8)


def _give_back(free: weakref.ref[deque[NDArray[np.uint8]]], block: NDArray[np.uint8]) -> None:
    if (blocks := free()) is not None:
        blocks.append(block)
