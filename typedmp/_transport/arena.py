"""Lets collation write a batch straight into recycled memory, which in a worker is shared."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import TypeAlias

import torch
from torch import Tensor

Allocate: TypeAlias = Callable[[int], memoryview | None]

OWN_SLOT_BYTES = 256 << 10
"""From this size a tensor is lent in a slot of its own. Smaller ones are copied out on arrival."""


class _Arena(threading.local):
    allocate: Allocate | None = None


_arena = _Arena()


def use_arena(allocate: Allocate | None) -> Allocate | None:
    """Serve this thread's reservations from `allocate`, and return what served them before."""
    before, _arena.allocate = _arena.allocate, allocate
    return before


def reserve(nbytes: int) -> memoryview | None:
    """Uninitialised bytes for one tensor, or None if it should be allocated as usual."""
    if nbytes < OWN_SLOT_BYTES or _arena.allocate is None:
        return None
    return _arena.allocate(nbytes)


def reserve_tensor(shape: Sequence[int], dtype: torch.dtype) -> Tensor | None:
    """An uninitialised, contiguous CPU tensor, or None if it should be allocated as usual."""
    memory = reserve(math.prod(shape) * dtype.itemsize)
    return None if memory is None else tensor_on(memory, shape, dtype)


def tensor_on(memory: memoryview, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """A contiguous tensor that is exactly `memory`. It is no view, which `detach_` would refuse."""
    return torch.frombuffer(memory, dtype=dtype).resize_(tuple(shape))
