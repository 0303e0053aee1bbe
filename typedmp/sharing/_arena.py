"""Lets collation write a batch straight into the shared memory that it will travel in."""

import threading
from collections.abc import Callable

OWN_SLOT_BYTES = 256 << 10
"""From this size a tensor is lent in a slot of its own. Smaller ones are copied out on arrival."""


class _Arena(threading.local):
    allocate: Callable[[int], memoryview | None] | None = None


_arena = _Arena()


def use_arena(allocate: Callable[[int], memoryview | None] | None) -> None:
    """Serve this thread's reservations from `allocate`."""
    _arena.allocate = allocate


def reserve(nbytes: int) -> memoryview | None:
    """Uninitialised shared bytes for one tensor, or None if it should be allocated as usual."""
    if nbytes < OWN_SLOT_BYTES or _arena.allocate is None:
        return None
    return _arena.allocate(nbytes)
