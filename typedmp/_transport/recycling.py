"""Private memory for large batches that are collated in the training process itself."""

import numpy as np

from typedmp._transport.slots import LARGE_BYTES, SlotPool, may_be_read_after_death

_ALIGNMENT = 64
_MOST_FREE = 4


class Recycler:
    """Hands out a block again once its last tensor has died. It serves one thread."""

    def __init__(self) -> None:
        self._pool = SlotPool()

    def reserve(self, nbytes: int) -> memoryview | None:
        """Bytes for one tensor, or None for a size that the allocator recycles by itself."""
        if nbytes < LARGE_BYTES or may_be_read_after_death():
            return None
        slot = self._pool.reuse(nbytes) or self._pool.create(nbytes, _Block)
        self._pool.keep_free(_MOST_FREE)
        return self._pool.window(slot, nbytes)


class _Block:
    """Memory from NumPy, which asks for huge pages at this size."""

    def __init__(self, number: int, size: int) -> None:
        self._array = np.empty(size + _ALIGNMENT, np.uint8)
        start: int = self._array.__array_interface__["data"][0]
        self.address = start + -start % _ALIGNMENT
