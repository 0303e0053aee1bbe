"""The codec for workers on other machines: a batch is a pickle, with its large arrays beside it."""

import io
import pickle
import threading
from collections.abc import Iterable
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from typedmp._ipc import BESIDE_FROM_BYTES, PortablePickler, Reduced, RelativePickler
from typedmp._transport.recycling import Recycler

Bytes: TypeAlias = NDArray[np.uint8]
"""The form in which Ray moves memory without copying it into a pickle."""


class PrivateMemory:
    """Writable memory, recycled where it is large. Any thread may use it."""

    def __init__(self) -> None:
        self._recycler, self._lock = Recycler(), threading.Lock()

    def allocate(self, nbytes: int) -> Bytes:
        with self._lock:
            recycled = self._recycler.reserve(nbytes)
        if recycled is None:
            return np.empty(nbytes, np.uint8)
        return np.frombuffer(recycled, np.uint8)

    def copy(self, source: Bytes) -> Bytes:
        target = self.allocate(source.nbytes)
        np.copyto(target, source)  # this lets go of the GIL
        return target


class ValueWriter:
    """Packs one worker's batches. After each, `take_buffers` has what goes beside the message."""

    def __init__(self) -> None:
        self._memory = PrivateMemory()
        self._reserved: dict[tuple[int, int], Bytes] = {}
        self._buffers: list[Bytes] = []

    def reserve(self, nbytes: int) -> memoryview:
        """Bytes for a tensor that will then be sent without a copy."""
        block = self._memory.allocate(nbytes)
        self._reserved[block.ctypes.data, nbytes] = block
        return block.data

    def pack(self, batch: object, /) -> bytes:
        _BatchPickler(file := io.BytesIO(), buffer_callback=self._keeps_in_pickle).dump(batch)
        return file.getvalue()

    def take_buffers(self) -> list[Bytes]:
        buffers, self._buffers, self._reserved = self._buffers, [], {}
        return buffers

    def release(self, freed: list[object], /) -> None:
        pass  # the training process borrows nothing

    def _keeps_in_pickle(self, buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < BESIDE_FROM_BYTES:
            return True
        elements = np.frombuffer(buffer.raw(), np.uint8)
        # It is sent later, when the dataset may have written its next sample into the same array.
        is_ours = (elements.ctypes.data, elements.nbytes) in self._reserved
        self._buffers.append(elements if is_ours else self._memory.copy(elements))
        return False


class _BatchPickler(RelativePickler, PortablePickler):
    """Pickles a batch so that every array in it arrives writable."""

    def reducer_override(self, obj: object, /) -> Reduced:
        if type(obj) is np.ndarray:
            array = cast("NDArray[np.generic]", obj)  # of any dtype
            return (array if array.flags.writeable else array.copy("K")).__reduce_ex__(5)
        return super().reducer_override(obj)


class ValueReader:
    """Opens the batch of one message, on the private buffers that came beside it."""

    def __init__(self, buffers: Iterable[Bytes]) -> None:
        self._buffers, self._pickled = [each.data for each in buffers], b""

    def accept(self, packed: bytes, /) -> "ValueReader":
        self._pickled = packed
        return self

    @property
    def nbytes(self) -> int:
        return len(self._pickled) + sum(each.nbytes for each in self._buffers)

    def open(self) -> object:
        buffers, self._buffers = self._buffers, []
        return pickle.loads(self._pickled, buffers=buffers)
