"""A batch on its way from a worker: one pickle, with the bulk of its data in slots."""

import contextlib
import ctypes
import io
import pickle
import threading
import types
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedmp._torch.tensors import Reduction, is_dense
from typedmp.sharing._arena import OWN_SLOT_BYTES
from typedmp.sharing._classes import RelativePickler
from typedmp.sharing._codec import reduce_by_value
from typedmp.sharing._slots import Slot, SlotMap, SlotPool, too_many_mapped

_INLINE_BYTES = 4 << 10
"""Up to this size a tensor or array travels in the pickle."""

_MESSAGE_BYTES = 32 << 10
"""Up to this size the pickle travels in the message, so that a worker rarely waits to write."""

_STAGING_BYTES = 4 * OWN_SLOT_BYTES
_ALIGNMENT = 64
_BY_NAME = (types.FunctionType, torch.dtype)

# Pickle would import torch to look each dtype up, on both sides and for every batch.
_DTYPES = sorted({v for v in vars(torch).values() if type(v) is torch.dtype}, key=str)
_NUMBERS = {dtype: number for number, dtype in enumerate(_DTYPES)}

_Place: TypeAlias = tuple[int, int, int]
"""Which of the batch's slots, the offset in it, and the length."""

Packed: TypeAlias = tuple[bytes | _Place, list[int], list[int], bool]
"""The pickle or its place, the slots that the batch borrows, those no longer in the pool, and
whether it holds device memory."""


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
        pickler = self._pickler
        try:
            data = pickler.dumps(batch)
            place = self.put(data, len(data)) if len(data) > _MESSAGE_BYTES else None
        except BaseException:
            for slot in self._used:
                self._pool.release(slot.number)
            raise
        finally:
            used, self._used, self._staged = self._used, [], _STAGING_BYTES
            self._reserved.clear()
        borrowed = [slot.number for slot in used]
        return place or data, borrowed, self._pool.finish_batch(), pickler.exports

    def put(self, source: int | bytes, nbytes: int) -> _Place | None:
        """Place the bytes at an address in shared memory, unless there is none."""
        if nbytes < OWN_SLOT_BYTES:
            return self._stage(source, nbytes)
        if isinstance(source, int) and (slot := self._reserved.pop((source, nbytes), None)):
            slot.users += 1
        elif slot := self._pool.take(nbytes, touched=nbytes):
            ctypes.memmove(slot.segment.address, source, nbytes)
        else:
            return None
        self._used.append(slot)
        return len(self._used) - 1, 0, nbytes

    def _stage(self, source: int | bytes, nbytes: int) -> _Place | None:
        if self._staged + nbytes > _STAGING_BYTES:
            slot = self._pool.take(_STAGING_BYTES, touched=nbytes)
            if slot is None:
                return None
            self._staging, self._staged = len(self._used), 0
            self._used.append(slot)
        offset = self._staged
        self._staged += -(-nbytes // _ALIGNMENT) * _ALIGNMENT
        ctypes.memmove(self._used[self._staging].segment.address + offset, source, nbytes)
        return self._staging, offset, nbytes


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
        return NotImplemented if kind in _BY_NAME else super().reducer_override(obj)

    def reduce_on_device(self, tensor: Tensor) -> Reduction:
        self.exports = True
        return super().reduce_on_device(tensor)

    def reduce_dense(self, tensor: Tensor) -> Reduction:
        nbytes = tensor.nbytes
        if nbytes <= _INLINE_BYTES:
            return reduce_by_value(tensor)
        if not tensor.is_contiguous() and not _is_permuted(tensor):
            tensor = tensor.clone()
        place = self._packer.put(tensor.data_ptr(), nbytes)
        if place is None:
            return reduce_by_value(tensor)
        return _open_tensor, (place, _NUMBERS[tensor.dtype], tuple(tensor.shape), tensor.stride())

    def _reduce_array(self, array: NDArray[np.generic]) -> object:
        if array.nbytes > _INLINE_BYTES and not array.dtype.hasobject:
            order: Literal["C", "F"] = "F" if array.flags.fnc else "C"
            array = np.asarray(array, order=order)
            if place := self._packer.put(array.ctypes.data, array.nbytes):
                return _open_array, (place, array.dtype, array.shape, order)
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


class Parcel:
    """A batch that has arrived. Dropping it unopened hands its slots back."""

    __slots__ = ("_data", "_exports", "_slots")

    def __init__(self, packed: Packed, slots: SlotMap) -> None:
        self._data, borrowed, retired, self._exports = packed
        self._slots = [slots.borrow(number) for number in borrowed]
        slots.forget(retired)

    def __del__(self) -> None:
        if self._exports:  # the worker keeps device memory until it has been opened and dropped
            with contextlib.suppress(Exception):
                self.open()

    def open(self) -> object:
        self._exports = False
        outer, _opening.slots = _opening.slots, self._slots
        try:
            return pickle.loads(self._data if isinstance(self._data, bytes) else _at(self._data))
        finally:
            _opening.slots = outer


class _Opening(threading.local):
    def __init__(self) -> None:
        self.slots: list[tuple[memoryview, int]] = []


_opening = _Opening()


def _at(place: _Place) -> memoryview:
    slot, offset, nbytes = place
    return _opening.slots[slot][0][offset : offset + nbytes]


def _is_lent(nbytes: int) -> bool:
    return nbytes >= OWN_SLOT_BYTES and not too_many_mapped()


def _open_tensor(
    place: _Place, number: int, shape: tuple[int, ...], stride: tuple[int, ...]
) -> Tensor:
    slot, offset, nbytes = place
    dtype = _DTYPES[number]
    if _is_lent(nbytes):
        return torch.frombuffer(_at(place), dtype=dtype).as_strided_(shape, stride)
    tensor = torch.empty_strided(shape, stride, dtype=dtype, device="cpu")
    ctypes.memmove(tensor.data_ptr(), _opening.slots[slot][1] + offset, nbytes)
    return tensor


def _open_array(
    place: _Place, dtype: np.dtype[np.generic], shape: tuple[int, ...], order: Literal["C", "F"]
) -> NDArray[np.generic]:
    array: NDArray[np.generic] = np.ndarray(shape, dtype, _at(place), order=order)
    return array if _is_lent(array.nbytes) else array.copy(order)
