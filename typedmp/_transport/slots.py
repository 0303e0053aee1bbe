"""Recycled shared memory between one worker, which fills slots, and the consumer, which borrows."""

import functools
import os
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from typedmp._ipc import Segment, Ticket, discard, window_at

_IDLE_BATCHES = 32
"""A free slot that this many batches have passed over is given back to the system."""

PRECIOUS_BYTES = 4 << 20
"""From this size, reusing a slot is worth a message of its own and a short wait for it."""

_SECONDS_A_NEW_BYTE = 2e-9
_MOST_SECONDS = 0.1

_MAX_MAPPED = 16_384
"""Linux allows a process 65,530 mappings, so past this many slots batches are copied out."""

_STAMP = b"typedmp slot".ljust(64)
"""Ends every slot. Windows answers the name of memory that is gone with new, empty memory."""


@dataclass(slots=True, eq=False)
class Slot:
    number: int
    segment: Segment
    capacity: int
    users: int = 0
    last_used: int = 0
    reusable: bool = True


class Loan:
    """One use of a slot. It ends, on whatever thread, when it and all its windows have died."""

    __slots__ = ("__weakref__", "segment")

    def __init__(self, segment: Segment) -> None:
        self.segment = segment

    def window(self, offset: int, nbytes: int) -> memoryview:
        return window_at(self.segment.address + offset, nbytes, owner=self)


class _Loans:
    """Notes each loan's end without running Python code, in which a Ctrl-C would be dropped."""

    def __init__(self) -> None:
        self._open: dict[int, tuple[weakref.ref[Loan], int, int]] = {}
        self._ended: deque[weakref.ref[Loan]] = deque()

    def make(self, number: int, segment: Segment) -> Loan:
        loan = Loan(segment)
        watch = weakref.ref(loan, self._ended.append)
        self._open[id(watch)] = watch, number, _forks
        return loan

    def ended(self) -> list[tuple[int, bool]]:
        """The slot of each loan that has ended, and whether no fork came since it began."""
        slots: list[tuple[int, bool]] = []
        while self._ended:
            _, number, forks = self._open.pop(id(self._ended.popleft()))
            slots.append((number, forks == _forks))
        return slots


class SlotPool:
    """The worker's side. A slot is free when neither side has a tensor on it."""

    def __init__(
        self, announce: Callable[[int, int, Ticket], None], catch_up: Callable[[float], None]
    ) -> None:
        self._announce = announce
        self._catch_up = catch_up
        self._slots: dict[int, Slot] = {}
        self._free: list[Slot] = []
        self._retired: list[int] = []
        self._loans = _Loans()
        self._made = 0
        self._batches = 0
        self._growing = False

    def take(self, nbytes: int, *, touched: int) -> Slot | None:
        """A slot with room for `nbytes`, or None if there is no shared memory for it."""
        slot = self._await(nbytes) if nbytes >= PRECIOUS_BYTES else self._reuse(nbytes)
        try:
            slot = slot or self._create(nbytes, touched)
        except OSError:
            return None
        slot.users = 1
        return slot

    def _reuse(self, nbytes: int) -> Slot | None:
        for number, _ in self._loans.ended():
            self.release(number)
        # The most recently freed is the most likely to be in the processor's cache.
        for place in range(len(self._free) - 1, -1, -1):
            if nbytes <= self._free[place].capacity <= 2 * nbytes:
                return self._free.pop(place)
        return None

    def _await(self, nbytes: int) -> Slot | None:
        """Wait for a slot to come back, for about as long as making one would take.

        Not while the first two batches fill the pool, nor again after a wait in vain.
        """
        worth_it = self._batches >= 2 and self._slots and not self._growing
        seconds = min(nbytes * _SECONDS_A_NEW_BYTE, _MOST_SECONDS) if worth_it else 0
        deadline = time.monotonic() + seconds
        self._catch_up(0)
        while (slot := self._reuse(nbytes)) is None and (left := deadline - time.monotonic()) > 0:
            self._catch_up(left)
        self._growing = slot is None and self._batches >= 2
        return slot

    def window(self, slot: Slot, nbytes: int) -> memoryview:
        """Bytes of a slot just taken. Their death releases it."""
        return self._loans.make(slot.number, slot.segment).window(0, nbytes)

    def release(self, number: int, *, reusable: bool = True) -> None:
        slot = self._slots[number]
        slot.users -= 1
        slot.reusable &= reusable
        if slot.users:
            return
        slot.last_used = self._batches
        if slot.reusable:
            self._free.append(slot)
        else:
            self._retire(slot)

    def finish_batch(self) -> list[int]:
        """The slots that the consumer should now forget."""
        self._batches += 1
        while self._free and self._batches - self._free[0].last_used > _IDLE_BATCHES:
            self._retire(self._free.pop(0))
        retired, self._retired = self._retired, []
        return retired

    def _retire(self, slot: Slot) -> None:
        del self._slots[slot.number]
        self._retired.append(slot.number)

    def _create(self, nbytes: int, touched: int) -> Slot:
        # Sizes come in steps, so that similar batches share slots. Untouched pages cost nothing.
        step = 1 << max(12, nbytes.bit_length() - 3)
        size = -(-(nbytes + len(_STAMP)) // step) * step
        segment, ticket = Segment.create(size)
        slot = Slot(self._made, segment, size - len(_STAMP))
        self._made += 1
        try:
            segment.window(slot.capacity, len(_STAMP))[:] = _STAMP
            self._announce(slot.number, size, ticket)
        finally:
            discard(ticket)
        segment.prefault(touched)
        self._slots[slot.number] = slot
        return slot


class SlotMap:
    """The consumer's side: the slots of one worker, and which of them to hand back."""

    def __init__(self, on_map: Callable[[Segment], None] | None) -> None:
        self.has_precious = False
        self._on_map = on_map
        self._segments: dict[int, Segment] = {}
        self._loans = _Loans()
        _count_forks()

    @property
    def nbytes(self) -> int:
        return sum(segment.size for segment in list(self._segments.values()))

    def attach(self, number: int, size: int, ticket: Ticket) -> None:
        try:
            segment = Segment(ticket, size)
        finally:
            discard(ticket)
        if bytes(segment.window(size - len(_STAMP), len(_STAMP))) != _STAMP:
            raise ConnectionError("the worker's shared memory went with it")
        if self._on_map is not None:
            self._on_map(segment)
        self._segments[number] = segment
        self.has_precious |= size >= PRECIOUS_BYTES
        _mapped.add(segment)

    def borrow(self, number: int) -> Loan:
        return self._loans.make(number, self._segments[number])

    def returned(self) -> list[tuple[int, bool]]:
        """Each slot that is no longer borrowed, and whether it may be written again.

        It may not if this process forked meanwhile, since the child may still hold the batch.
        """
        return self._loans.ended()

    def forget(self, numbers: list[int]) -> None:
        for number in numbers:
            del self._segments[number]

    def clear(self) -> None:
        """Unmap every slot, each as soon as no batch lies in it."""
        self._segments = {}


def too_many_mapped() -> bool:
    return len(_mapped) > _MAX_MAPPED


_mapped: weakref.WeakSet[Segment] = weakref.WeakSet()
_forks = 0


def _note_fork() -> None:
    global _forks
    _forks += 1


@functools.cache
def _count_forks() -> None:
    if sys.platform != "win32":
        os.register_at_fork(before=_note_fork)
