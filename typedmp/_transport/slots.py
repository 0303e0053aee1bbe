"""The one pool of recycled memory. A slot is a block that holds one batch's data after another.

Fresh memory costs a page fault for every 4 KiB, which takes longer than filling it.
"""

import functools
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import torch

from typedmp._ipc import window_at

_IDLE_BATCHES = 32
"""A free slot that this many batches have passed over is given back to the system."""

LARGE_BYTES = 4 << 20
"""From this size, reusing a slot is worth a message of its own and a short wait for it."""

K = TypeVar("K")


class Memory(Protocol):
    """A block that stays at its address for as long as the object lives."""

    @property
    def address(self) -> int: ...


class SlotUse:
    """One use of a slot. It ends, on whatever thread, when it and all its windows have died."""

    __slots__ = ("__weakref__", "_memory", "address")

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self.address = memory.address

    def window(self, offset: int, nbytes: int) -> memoryview:
        return window_at(self.address + offset, nbytes, owner=self)


class SlotUses(Generic[K]):
    """Notes each use's end without running Python code, in which a Ctrl-C would be dropped."""

    def __init__(self) -> None:
        self._open: dict[int, tuple[weakref.ref[SlotUse], K]] = {}
        self._ended: deque[weakref.ref[SlotUse]] = deque()

    def make(self, key: K, memory: Memory) -> SlotUse:
        use = SlotUse(memory)
        watch = weakref.ref(use, self._ended.append)
        self._open[id(watch)] = watch, key
        return use

    def ended(self) -> list[K]:
        """The key of each use that has ended since the last call."""
        keys: list[K] = []
        while self._ended:
            keys.append(self._open.pop(id(self._ended.popleft()))[1])
        return keys


@dataclass(slots=True, eq=False)
class Slot:
    """A block of the pool. It is free when it has no users."""

    number: int
    memory: Memory
    capacity: int
    users: int = 0
    last_used: int = 0
    reusable: bool = True

    def fits(self, nbytes: int) -> bool:
        return nbytes <= self.capacity <= 2 * nbytes


class SlotPool:
    """Hands out slots, and gives back those that lie idle or that the batches have outgrown."""

    def __init__(self) -> None:
        self._slots: dict[int, Slot] = {}
        self._free: list[Slot] = []
        self._retired: list[int] = []
        self._uses: SlotUses[int] = SlotUses()
        self._made = 0
        self.batches = 0
        self._sizes: set[int] = set()
        """What the batch being made has asked for."""
        self._largest_new = 0

    def reuse(self, nbytes: int) -> Slot | None:
        """Take a free slot with room for `nbytes`, if there is one."""
        self._sizes.add(nbytes)
        for number in self._uses.ended():
            self.release(number)
        # The most recently freed is the most likely to be in the processor's cache.
        for place in range(len(self._free) - 1, -1, -1):
            if self._free[place].fits(nbytes):
                self._free[place].users = 1
                return self._free.pop(place)
        return None

    def create(self, nbytes: int, allocate: Callable[[int, int], Memory], spare: int = 0) -> Slot:
        """Take a new slot from `allocate(number, size)`. Its last `spare` bytes are not used."""
        # Sizes come in steps, so that similar batches share slots. Untouched pages cost nothing.
        step = 1 << max(12, nbytes.bit_length() - 3)
        size = -(-(nbytes + spare) // step) * step
        self._made += 1
        slot = Slot(self._made, allocate(self._made, size), size - spare, users=1)
        self._slots[slot.number] = slot
        self._largest_new = max(self._largest_new, nbytes)
        return slot

    def window(self, slot: Slot, nbytes: int) -> memoryview:
        """The bytes of a slot that was just taken. Their death releases it."""
        return self._uses.make(slot.number, slot.memory).window(0, nbytes)

    def release(self, number: int, *, reusable: bool = True) -> None:
        """End one use of a slot."""
        slot = self._slots[number]
        slot.users -= 1
        slot.reusable &= reusable
        if slot.users:
            return
        slot.last_used = self.batches
        if slot.reusable:
            self._free.append(slot)
        else:
            self._retire(slot)

    def finish_batch(self) -> list[int]:
        """Count a batch, and return the numbers of the slots given back since the last one."""
        self.batches += 1
        if self._largest_new >= LARGE_BYTES:
            self._give_up_outgrown()
        self._largest_new = 0
        self._sizes.clear()
        while self._free and self.batches - self._free[0].last_used > _IDLE_BATCHES:
            self._retire(self._free.pop(0))
        retired, self._retired = self._retired, []
        return retired

    def keep_free(self, most: int) -> None:
        """Give back all but the most recently freed slots, for a pool that counts no batches."""
        while len(self._free) > most:
            del self._slots[self._free.pop(0).number]
        self._sizes.clear()

    def _give_up_outgrown(self) -> None:
        """This batch needed a new slot, so drop the smaller ones that it had no use for."""
        for slot in self._slots.values():
            if slot.capacity < self._largest_new and not any(map(slot.fits, self._sizes)):
                slot.reusable = False
        for slot in [slot for slot in self._free if not slot.reusable]:
            self._free.remove(slot)
            self._retire(slot)

    def _retire(self, slot: Slot) -> None:
        del self._slots[slot.number]
        self._retired.append(slot.number)


@functools.cache
def may_be_read_after_death() -> bool:
    """Whether a device may still read a dead tensor's memory, which must then not be written.

    `to("mps", non_blocking=True)` keeps no reference to its source (pytorch#181017, #189690).
    """
    return torch.backends.mps.is_available()
