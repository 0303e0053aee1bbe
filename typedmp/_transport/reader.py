"""The form in which a batch leaves a worker, and how the consumer opens it."""

import contextlib
import ctypes
import pickle
import threading
from typing import Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from typedmp._transport.arena import OWN_SLOT_BYTES
from typedmp._transport.slots import Loan, SlotMap, too_many_mapped

# Pickle would import torch to look each dtype up, on both sides and for every batch.
DTYPES = sorted({v for v in vars(torch).values() if type(v) is torch.dtype}, key=str)
_CPU = torch.device("cpu")

Place: TypeAlias = tuple[int, int, int]
"""Which of the batch's slots, the offset in it, and the length."""

Dense: TypeAlias = tuple[bytes | Place, int, tuple[int, ...], tuple[int, ...]]
"""A tensor's elements or their place, its index in `DTYPES`, its shape and its strides."""

Flat: TypeAlias = tuple[list[str] | None, list[Dense]]
"""A dict's keys, or None for a list, and the tensors in it."""

Packed: TypeAlias = tuple[Flat | None, bytes | Place | None, list[int], list[int], bool]
"""A flat batch, or else any other's pickle or its place; the slots that the batch borrows; those no
longer in the pool; and whether it holds device memory."""


class Delivery:
    """A batch that has arrived. Dropping it unopened hands its slots back."""

    __slots__ = ("_flat", "_pickled", "_slots")

    def __init__(self, packed: Packed, slots: SlotMap) -> None:
        self._flat, self._pickled, borrowed, retired, _ = packed
        self._slots = list(map(slots.borrow, borrowed))
        if retired:
            slots.forget(retired)

    def open(self) -> object:
        if self._flat is not None:
            keys, described = self._flat
            tensors = [_tensor(self._slots, *each) for each in described]
            return tensors if keys is None else dict(zip(keys, tensors, strict=True))
        pickled = self._pickled or b""
        outer, _opening.slots = _opening.slots, self._slots
        try:
            if isinstance(pickled, bytes):
                return pickle.loads(pickled)
            return pickle.loads(_at(self._slots, pickled))
        finally:
            _opening.slots = outer


class _DeviceDelivery(Delivery):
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


def accept(packed: Packed, slots: SlotMap) -> Delivery:
    return _DeviceDelivery(packed, slots) if packed[-1] else Delivery(packed, slots)


class _Opening(threading.local):
    def __init__(self) -> None:
        self.slots: list[Loan] = []


_opening = _Opening()


def unpickle_tensor(
    data: bytes | Place, number: int, shape: tuple[int, ...], stride: tuple[int, ...]
) -> Tensor:
    return _tensor(_opening.slots, data, number, shape, stride)


def unpickle_array(
    place: Place, dtype: np.dtype[np.generic], shape: tuple[int, ...], order: Literal["C", "F"]
) -> NDArray[np.generic]:
    array: NDArray[np.generic] = np.ndarray(shape, dtype, _at(_opening.slots, place), order=order)
    return array if _is_lent(array.nbytes) else array.copy(order)


def _tensor(
    slots: list[Loan],
    data: bytes | Place,
    number: int,
    shape: tuple[int, ...],
    stride: tuple[int, ...],
) -> Tensor:
    source: bytes | int
    if isinstance(data, bytes):
        source, nbytes = data, len(data)
    else:
        slot, offset, nbytes = data
        if _is_lent(nbytes):
            lent = torch.frombuffer(_at(slots, data), dtype=DTYPES[number])
            return lent.as_strided_(shape, stride)
        source = slots[slot].segment.address + offset
    tensor = torch.empty_strided(shape, stride, dtype=DTYPES[number], device=_CPU)
    if nbytes:
        ctypes.memmove(tensor.data_ptr(), source, nbytes)
    return tensor


def _is_lent(nbytes: int) -> bool:
    return nbytes >= OWN_SLOT_BYTES and not too_many_mapped()


def _at(slots: list[Loan], place: Place) -> memoryview:
    slot, offset, nbytes = place
    return slots[slot].window(offset, nbytes)
