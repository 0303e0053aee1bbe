"""Packs a batch in a worker: one small description, with the bulk of its data in slots."""

import ctypes
import io
import types
from operator import attrgetter
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from typedmp._ipc import RelativePickler
from typedmp._torch.storages import memory_at
from typedmp._torch.tensors import Reduction, is_dense
from typedmp._transport.arena import OWN_SLOT_BYTES
from typedmp._transport.reader import (
    DTYPES,
    Dense,
    Flat,
    Packed,
    Place,
    unpickle_array,
    unpickle_tensor,
)
from typedmp._transport.slots import Slot, SlotPool

_INLINE_BYTES = 4 << 10
"""Up to this size a tensor or array travels in the description."""

_MESSAGE_BYTES = 32 << 10
"""Up to this size the description travels in the message, so a worker rarely waits to write."""

_MOST_FLAT_TENSORS = _MESSAGE_BYTES // _INLINE_BYTES
_STAGING_BYTES = 4 * OWN_SLOT_BYTES
_ALIGNMENT = 64
_is_cpu = attrgetter("is_cpu")
_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES)}


class Packer:
    """Packs one worker's batches."""

    def __init__(self, pool: SlotPool) -> None:
        self._pool = pool
        self._reserved: dict[tuple[int, int], Slot] = {}
        self._used: list[Slot] = []
        self._staging = 0
        self._staged = _STAGING_BYTES
        self._pickler = _BatchPickler(self)

    def reserve(self, nbytes: int) -> memoryview | None:
        """Bytes for a tensor that will then be sent without a copy."""
        slot = self._pool.take(nbytes, touched=nbytes)
        if slot is None:
            return None
        # An entry may outlive its tensor, and the slot be taken again. It is then overwritten.
        self._reserved[slot.segment.address, nbytes] = slot
        return self._pool.window(slot, nbytes)

    def pack(self, batch: object) -> Packed:
        try:
            flat = self._flatten(batch)
            pickled = None if flat else self._pickle(batch)
        except BaseException:
            for slot in self._used:
                self._pool.release(slot.number)
            raise
        finally:
            used, self._used, self._staged = self._used, [], _STAGING_BYTES
            self._reserved.clear()
        borrowed = [slot.number for slot in used]
        exports = not flat and self._pickler.exports
        return flat, pickled, borrowed, self._pool.finish_batch(), exports

    def describe(self, tensor: Tensor) -> Dense:
        """Place a dense CPU tensor's own elements, keeping the order of dimensions in memory."""
        if not tensor.is_contiguous() and not _is_permuted(tensor):
            tensor = tensor.clone()
        address, nbytes = tensor.data_ptr(), tensor.nbytes
        place = self.put(address, nbytes) if nbytes > _INLINE_BYTES else None
        data = place or bytes(memory_at(address, nbytes))
        return data, _NUMBERS[tensor.dtype], tuple(tensor.shape), tensor.stride()

    def put(self, source: int | bytes, nbytes: int) -> Place | None:
        """Place the bytes at an address in shared memory, unless there is none."""
        if nbytes >= OWN_SLOT_BYTES:
            return self._put_alone(source, nbytes)
        offset = self._staged
        if offset + nbytes > _STAGING_BYTES:
            slot = self._pool.take(_STAGING_BYTES, touched=nbytes)
            if slot is None:
                return None
            self._staging, offset = len(self._used), 0
            self._used.append(slot)
        self._staged = (offset + nbytes + _ALIGNMENT - 1) & -_ALIGNMENT
        ctypes.memmove(self._used[self._staging].segment.address + offset, source, nbytes)
        return self._staging, offset, nbytes

    def _put_alone(self, source: int | bytes, nbytes: int) -> Place | None:
        if isinstance(source, int) and (slot := self._reserved.pop((source, nbytes), None)):
            slot.users += 1
        elif slot := self._pool.take(nbytes, touched=nbytes):
            ctypes.memmove(slot.segment.address, source, nbytes)
        else:
            return None
        self._used.append(slot)
        return len(self._used) - 1, 0, nbytes

    def _flatten(self, batch: Any) -> Flat | None:  # Any: its class is checked here
        """Describe a list or dict of a few distinct tensors, which pickle is slow to start on."""
        kind = type(cast("object", batch))  # not `type[Any]`, which pyright counts as unknown
        if (kind is not list and kind is not dict) or len(batch) > _MOST_FLAT_TENSORS:
            return None
        keys, tensors = (None, batch) if kind is list else (list(batch), batch.values())
        if not (all(map(is_dense, tensors)) and all(map(_is_cpu, tensors))):
            return None
        if len(set(map(id, tensors))) < len(batch) or (keys and set(map(type, keys)) != {str}):
            return None
        return keys, list(map(self.describe, tensors))

    def _pickle(self, batch: object) -> bytes | Place:
        data = self._pickler.dumps(batch)
        return (len(data) > _MESSAGE_BYTES and self.put(data, len(data))) or data


class _BatchPickler(RelativePickler):
    def __init__(self, packer: Packer) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self._packer = packer
        self.exports = False

    def dumps(self, batch: object) -> bytes:
        self.exports = False
        try:
            self.dump(batch)
            return self._file.getvalue()
        finally:
            self.memo = {}  # it holds the batch; clear_memo would keep the table's size
            self._file.seek(0)
            self._file.truncate()

    # Any: pickle's protocol is a reduction of any length, or NotImplemented.
    def reducer_override(self, obj: Any, /) -> Any:
        kind = obj.__class__
        if kind is Tensor and obj.is_cpu and is_dense(obj):
            return self.reduce_dense(obj)
        if kind is np.ndarray:
            return self._reduce_array(obj)
        return NotImplemented if kind is types.FunctionType else super().reducer_override(obj)

    def reduce_on_device(self, tensor: Tensor) -> Reduction:
        self.exports = True
        return super().reduce_on_device(tensor)

    def reduce_dense(self, tensor: Tensor) -> Reduction:
        return unpickle_tensor, self._packer.describe(tensor)

    def _reduce_array(self, array: NDArray[np.generic]) -> object:
        if array.nbytes > _INLINE_BYTES and not array.dtype.hasobject:
            order: Literal["C", "F"] = "F" if array.flags.fnc else "C"
            array = np.asarray(array, order=order)
            if place := self._packer.put(array.ctypes.data, array.nbytes):
                return unpickle_array, (place, array.dtype, array.shape, order)
        # Unlike protocol 5, this one makes a read-only array writable, as torch's loader does.
        return array.__reduce_ex__(4)


def _is_permuted(tensor: Tensor) -> bool:
    """Whether the elements fill their memory, in some order of the dimensions."""
    expected = 1
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return True
