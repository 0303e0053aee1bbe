"""The training process's side: maps a worker's slots, and opens the batches that lie in them."""

import contextlib
import pickle
import threading
import weakref
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedmp._ipc import Channel, Descriptor, Segment, before_fork, copy_memory, is_affordable
from typedmp._transport.arena import OWN_SLOT_BYTES
from typedmp._transport.packed import DTYPES, STAMP, PackedBatch, Place, ReturnedSlot
from typedmp._transport.slots import LARGE_BYTES, SlotUse, SlotUses, may_be_read_after_death

_CPU = torch.device("cpu")

_MOST_MAPPED = 16_384
"""Linux allows a process 65,530 mappings, so past this many slots batches are copied out."""

_MOST_HELD_BATCHES = 16
"""A program that holds more of a worker's batches is keeping them, so it gets the older ones' slots
for good. Those then need no descriptor."""


class _MappedSlot:
    """A worker's slot in this process.

    A batch that stays in it has to behave as ordinary memory when this process forks. That takes
    the slot's descriptor, so a slot for which none can be spared has its batches copied out.
    """

    def __init__(self, number: int, segment: Segment) -> None:
        self.number = number
        self.segment = segment
        self.address = segment.address
        self.reusable = True
        self.batch = 0
        """The number of the latest batch that lay in it."""
        self.lent: weakref.ref[SlotUse] | None = None
        source = segment.source
        if len(_mapped) >= _MOST_MAPPED or (
            isinstance(source, Descriptor) and not is_affordable(source)
        ):
            segment.source = None
        _mapped.add(self)

    def lend(self, use: SlotUse, nbytes: int) -> bool:
        """Whether a tensor of this size may stay in the slot, rather than be copied out."""
        if nbytes < OWN_SLOT_BYTES or self.segment.source is None:
            return False
        self.lent = weakref.ref(use)
        self.reusable &= not may_be_read_after_death()
        return True

    @property
    def is_lent(self) -> bool:
        return self.lent is not None and self.lent() is not None

    def make_private_if_lent(self) -> None:
        if self.is_lent:
            self.reusable = False
            with contextlib.suppress(OSError):  # it then stays shared, but is never overwritten
                self.segment.make_private()


_mapped: weakref.WeakSet[_MappedSlot] = weakref.WeakSet()


def _make_batches_private() -> None:
    for slot in list(_mapped):
        slot.make_private_if_lent()


class BatchReader:
    """Takes the batches of one worker, and tells which slots can go back to it."""

    def __init__(self, channel: Channel) -> None:
        """The worker's `BatchWriter` is at the other end of `channel`."""
        self.has_large_slots = False
        """If so, send `returned()` to the worker before each wait, so that it needs fewer."""
        self._slots: dict[int, _MappedSlot] = {}
        self._uses: SlotUses[_MappedSlot] = SlotUses()
        self._lendable: dict[int, _MappedSlot] = {}
        self._batches = 0
        channel.on_segment = self._attach
        before_fork(_make_batches_private)

    @property
    def nbytes(self) -> int:
        """The size of all the worker's slots."""
        return sum(slot.segment.size for slot in list(self._slots.values()))

    def accept(self, packed: PackedBatch) -> "ArrivedBatch":
        """Take a batch. Every packed batch has to come here, in order, even if it is not wanted."""
        _, _, numbers, retired, _, on_device = packed
        slots = [self._slots[number] for number in numbers]
        uses = [(slot, self._uses.make(slot, slot)) for slot in slots]
        self._batches += 1
        for slot in slots:
            slot.batch = self._batches
        for number in retired:
            self._lendable.pop(number, None)
            del self._slots[number]
        return _ArrivedOnDevice(packed, uses) if on_device else ArrivedBatch(packed, uses)

    def returned(self) -> list[ReturnedSlot]:
        """The slots that batches have left since the last call, for `BatchWriter.release`."""
        return [(slot.number, slot.reusable) for slot in self._uses.ended()]

    def close(self) -> None:
        """Once the worker has stopped, unmap each slot as soon as no batch lies in it."""
        slots, self._slots, self._lendable = self._lendable, {}, {}
        self._uses = SlotUses()
        for slot in slots.values():
            slot.make_private_if_lent()
            slot.segment.source = None

    def _attach(self, number: int, segment: Segment) -> None:
        if bytes(segment.window(segment.size - len(STAMP), len(STAMP))) != STAMP:
            raise ConnectionError("the worker's shared memory went with it")
        self._give_away_kept_slots()
        self._slots[number] = _MappedSlot(number, segment)
        if segment.source is not None:
            self._lendable[number] = self._slots[number]
        self.has_large_slots |= segment.size >= LARGE_BYTES

    def _give_away_kept_slots(self) -> None:
        lent = [slot for slot in self._lendable.values() if slot.is_lent]
        kept = set(sorted({slot.batch for slot in lent})[:-_MOST_HELD_BATCHES])
        for slot in lent:
            if slot.batch in kept:
                self._lendable.pop(slot.number).make_private_if_lent()


_Uses = list[tuple[_MappedSlot, SlotUse]]


class ArrivedBatch:
    """A batch that has arrived and can be opened once. Dropping it unopened frees its slots."""

    __slots__ = ("_flat", "_pickled", "_uses", "nbytes")

    def __init__(self, packed: PackedBatch, uses: _Uses) -> None:
        self._flat, self._pickled, _, _, self.nbytes, _ = packed
        self._uses = uses

    def open(self) -> object:
        """The batch. Its large tensors and arrays keep their slots until they die."""
        uses, self._uses = self._uses, []
        if self._flat is not None:
            keys, described = self._flat
            tensors = [_tensor(uses, *each) for each in described]
            return tensors if keys is None else dict(zip(keys, tensors, strict=True))
        pickled = self._pickled or b""
        outer, _opening.uses = _opening.uses, uses
        try:
            if isinstance(pickled, bytes):
                return pickle.loads(pickled)
            index, offset, nbytes = pickled
            return pickle.loads(uses[index][1].window(offset, nbytes))
        finally:
            _opening.uses = outer


class _ArrivedOnDevice(ArrivedBatch):
    """The worker keeps device memory until it has been opened and dropped.

    Other batches have no finalizer, because Python drops a Ctrl-C that lands in one.
    """

    _opened = False

    def open(self) -> object:
        self._opened = True
        return super().open()

    def __del__(self) -> None:
        if not self._opened:
            with contextlib.suppress(Exception):
                self.open()


class _Opening(threading.local):
    """The slots of the batch that this thread is unpickling."""

    def __init__(self) -> None:
        self.uses: _Uses = []


_opening = _Opening()


def unpickle_tensor(
    data: bytes | Place, dtype: int, shape: tuple[int, ...], stride: tuple[int, ...]
) -> Tensor:
    return _tensor(_opening.uses, data, dtype, shape, stride)


def unpickle_array(
    place: Place, dtype: np.dtype[np.generic], shape: tuple[int, ...], order: Literal["C", "F"]
) -> NDArray[np.generic]:
    index, offset, nbytes = place
    slot, use = _opening.uses[index]
    array: NDArray[np.generic] = np.ndarray(shape, dtype, use.window(offset, nbytes), order=order)
    return array if slot.lend(use, nbytes) else array.copy(order)


def _tensor(
    uses: _Uses, data: bytes | Place, dtype: int, shape: tuple[int, ...], stride: tuple[int, ...]
) -> Tensor:
    source: bytes | int
    if isinstance(data, bytes):
        source, nbytes = data, len(data)
    else:
        index, offset, nbytes = data
        slot, use = uses[index]
        if slot.lend(use, nbytes):
            lent = torch.frombuffer(use.window(offset, nbytes), dtype=DTYPES[dtype])
            return lent.as_strided_(shape, stride)
        source = slot.address + offset
    tensor = torch.empty_strided(shape, stride, dtype=DTYPES[dtype], device=_CPU)
    if nbytes:
        copy_memory(tensor.data_ptr(), source, nbytes)
    return tensor
