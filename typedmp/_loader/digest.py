"""Tells whether two values are the same, at a bounded cost."""

import zlib
from typing import Any

import numpy as np
from torch import Tensor

from typedmp._ipc import RelativePickler


def digest(value: object, most_bytes: int) -> int | None:
    """None for what is larger than `most_bytes`, is on a device, or cannot be pickled."""
    checksum = _Checksum(most_bytes)
    try:
        _BoundedPickler(checksum).dump(value)
    except Exception:
        return None
    return checksum.value


class _Checksum:
    def __init__(self, room: int) -> None:
        self.value = 0
        self.room = room

    def write(self, data: bytes, /) -> None:
        self.room -= memoryview(data).nbytes
        if self.room < 0:
            raise OverflowError
        self.value = zlib.crc32(data, self.value)


class _BoundedPickler(RelativePickler):
    def __init__(self, checksum: _Checksum) -> None:
        super().__init__(checksum)
        self._checksum = checksum

    # Any: pickle's protocol is a reduction of any length, or NotImplemented.
    def reducer_override(self, obj: Any, /) -> Any:
        kind: type = obj.__class__
        if issubclass(kind, Tensor | np.ndarray):
            on_device = not getattr(obj, "is_cpu", True)
            if on_device or obj.nbytes > self._checksum.room:
                raise OverflowError  # before a copy is made
        return super().reducer_override(obj)
