"""The worker's side: packs a batch as one small description, with the bulk of its data in slots."""

import io
import time
import types
from collections.abc import Callable, Collection
from typing import Literal, cast

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from typedmp._ipc import Channel, Reduced, RelativePickler, Segment, copy_memory, memory_at
from typedmp._torch.tensors import Reduction, is_dense
from typedmp._transport.arena import OWN_SLOT_BYTES
from typedmp._transport.packed import DTYPES, STAMP, Dense, Flat, PackedBatch, Place, ReturnedSlot
from typedmp._transport.reader import unpickle_array, unpickle_tensor
from typedmp._transport.slots import LARGE_BYTES, Slot, SlotPool

_INLINE_BYTES = 4 << 10
"""Up to this size a tensor or array travels in the description."""

_MESSAGE_BYTES = 32 << 10
"""Up to this size the description travels in the message, so a worker rarely waits to write."""

_COMMON_BYTES = 4 * OWN_SLOT_BYTES
"""The size of a common slot, which the middling tensors of consecutive batches fill together."""

_MOST_FLAT_TENSORS = _MESSAGE_BYTES // _INLINE_BYTES
_ALIGNMENT = 64
_DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(DTYPES)}

# About what a new slot costs, and so the longest that waiting for an old one can pay.
_SECONDS_A_NEW_BYTE = 2e-9
_MOST_SECONDS = 0.1


class BatchWriter:
    """Packs one worker's batches. Any number of them may be on their way at once."""

    def __init__(self, channel: Channel, read_ahead: Callable[[float], object]) -> None:
        """New slots are sent through `channel`, to the `BatchReader` at its other end.

        `read_ahead(seconds)` waits at most that long for messages, and calls `release` with the
        slots that they return.
        """
        self._channel = channel
        self._read_ahead = read_ahead
        self._pool = SlotPool()
        self._pickler = _BatchPickler(self)
        self._reserved: dict[tuple[int, int], Slot] = {}
        self._used: list[Slot] = []
        self._common: Slot | None = None
        self._common_filled = self._nbytes = 0
        self._waited_in_vain = False

    def reserve(self, nbytes: int) -> memoryview | None:
        """Bytes for a tensor that will then be sent without a copy. None if there are none."""
        slot = self._take(nbytes, touched=nbytes)
        if slot is None:
            return None
        # An entry may outlive its tensor, and the slot be taken again. It is then overwritten.
        self._reserved[slot.memory.address, nbytes] = slot
        return self._pool.window(slot, nbytes)

    def pack(self, batch: object) -> PackedBatch:
        """Describe a batch for `BatchReader.accept`. Raises whatever pickling it raises."""
        self._nbytes = 0
        try:
            flat = self._flatten(batch)
            pickled = None if flat else self._pickle(batch)
        except BaseException:
            for slot in self._used:
                self._pool.release(slot.number)
            raise
        finally:
            used, self._used = self._used, []
            self._reserved.clear()
        on_device = not flat and self._pickler.on_device
        numbers = [slot.number for slot in used]
        return flat, pickled, numbers, self._pool.finish_batch(), self._nbytes, on_device

    def release(self, returned: list[ReturnedSlot]) -> None:
        """Take back the slots that `BatchReader.returned` gave."""
        for number, reusable in returned:
            self._pool.release(number, reusable=reusable)

    def describe(self, tensor: Tensor) -> Dense:
        """Place a dense CPU tensor's own elements, keeping the order of dimensions in memory."""
        if not tensor.is_contiguous() and not _is_permuted(tensor):
            tensor = tensor.clone()
        address, nbytes = tensor.data_ptr(), tensor.nbytes
        place = self.put(address, nbytes) if nbytes > _INLINE_BYTES else None
        data = place or bytes(memory_at(address, nbytes))
        return data, _DTYPE_NUMBERS[tensor.dtype], tuple(tensor.shape), tensor.stride()

    def put(self, source: int | bytes, nbytes: int) -> Place | None:
        """Place the bytes at an address in shared memory, unless there is none."""
        put = self._put_in_common if nbytes < OWN_SLOT_BYTES else self._put_alone
        if place := put(source, nbytes):
            self._nbytes += nbytes
        return place

    def _put_alone(self, source: int | bytes, nbytes: int) -> Place | None:
        if isinstance(source, int) and (slot := self._reserved.pop((source, nbytes), None)):
            slot.users += 1
        elif slot := self._take(nbytes, touched=nbytes):
            copy_memory(slot.memory.address, source, nbytes)
        else:
            return None
        self._used.append(slot)
        return len(self._used) - 1, 0, nbytes

    def _put_in_common(self, source: int | bytes, nbytes: int) -> Place | None:
        # The writer is a user of the common slot until it is full, and so is each batch in it.
        slot = self._common
        if slot is not None and slot.users == 1:
            self._common_filled = 0
        if slot is None or self._common_filled + nbytes > _COMMON_BYTES:
            if slot is not None:
                self._pool.release(slot.number)
            touched = nbytes if slot is None else _COMMON_BYTES  # the last one was filled too
            self._common, self._common_filled = None, 0
            if (slot := self._take(_COMMON_BYTES, touched=touched)) is None:
                return None
            self._common = slot
        if slot not in self._used:
            slot.users += 1
            self._used.append(slot)
        offset = self._common_filled
        self._common_filled = (offset + nbytes + _ALIGNMENT - 1) & -_ALIGNMENT
        copy_memory(slot.memory.address + offset, source, nbytes)
        return self._used.index(slot), offset, nbytes

    def _take(self, nbytes: int, *, touched: int) -> Slot | None:
        """A slot with room for `nbytes`, or None if there is no shared memory for it."""

        def allocate(number: int, size: int) -> Segment:
            segment = Segment.create(size)
            segment.write(size - len(STAMP), STAMP)
            self._channel.send_segment(number, segment)
            segment.source = None
            segment.prefault(touched)
            return segment

        slot = self._await_slot(nbytes) if nbytes >= LARGE_BYTES else self._pool.reuse(nbytes)
        try:
            return slot or self._pool.create(nbytes, allocate, spare=len(STAMP))
        except OSError:
            return None

    def _await_slot(self, nbytes: int) -> Slot | None:
        """Wait for a slot to come back, for about as long as making one would take.

        Not while the first two batches fill the pool, nor again after a wait in vain.
        """
        is_filled = self._pool.batches >= 2
        worth_it = is_filled and not self._waited_in_vain
        seconds = min(nbytes * _SECONDS_A_NEW_BYTE, _MOST_SECONDS) if worth_it else 0
        deadline = time.monotonic() + seconds
        self._read_ahead(0)
        while not (slot := self._pool.reuse(nbytes)) and (left := deadline - time.monotonic()) > 0:
            self._read_ahead(left)
        self._waited_in_vain = slot is None and is_filled
        return slot

    def _flatten(self, batch: object) -> Flat | None:
        """Describe a list or dict of a few distinct tensors, which pickle is slow to start on."""
        # The casts: the keys and the values are checked before they are used as such.
        keys: list[str] | None = None
        tensors: Collection[Tensor]
        if type(batch) is list:
            tensors = cast("list[Tensor]", batch)
        elif type(batch) is dict:
            fields = cast("dict[str, Tensor]", batch)
            keys, tensors = list(fields), fields.values()
        else:
            return None
        if not (
            len(tensors) <= _MOST_FLAT_TENSORS
            and all(is_dense(each) and each.is_cpu for each in tensors)
            and len(set(map(id, tensors))) == len(tensors)
            and (not keys or set(map(type, keys)) == {str})
        ):
            return None
        described = list(map(self.describe, tensors))
        self._nbytes = sum(each.nbytes for each in tensors)
        return keys, described

    def _pickle(self, batch: object) -> bytes | Place:
        data = self._pickler.dumps(batch)
        if len(data) > _MESSAGE_BYTES and (place := self.put(data, len(data))):
            return place
        self._nbytes += len(data)
        return data


class _BatchPickler(RelativePickler):
    """Pickles any batch, with its tensors and arrays placed by a writer."""

    def __init__(self, writer: BatchWriter) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self._writer = writer
        self.on_device = False

    def dumps(self, batch: object) -> bytes:
        self.on_device = False
        try:
            self.dump(batch)
            return self._file.getvalue()
        finally:
            self.memo = {}  # it holds the batch; clear_memo would keep the table's size
            self._file.seek(0)
            self._file.truncate()

    def reducer_override(self, obj: object, /) -> Reduced:
        if type(obj) is Tensor and obj.is_cpu and is_dense(obj):
            return self.reduce_dense(obj)
        if type(obj) is np.ndarray:
            return self._reduce_array(cast("NDArray[np.generic]", obj))  # of any dtype
        return NotImplemented if type(obj) is types.FunctionType else super().reducer_override(obj)

    def reduce_on_device(self, tensor: Tensor) -> Reduction:
        self.on_device = True
        return super().reduce_on_device(tensor)

    def reduce_dense(self, tensor: Tensor) -> Reduction:
        return unpickle_tensor, self._writer.describe(tensor)

    def _reduce_array(self, array: NDArray[np.generic]) -> Reduced:
        if array.nbytes > _INLINE_BYTES and not array.dtype.hasobject:
            order: Literal["C", "F"] = "F" if array.flags.fnc else "C"
            array = np.asarray(array, order=order)
            if place := self._writer.put(array.__array_interface__["data"][0], array.nbytes):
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
