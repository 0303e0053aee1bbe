"""Moving CPU storages into nameless shared memory, and finding them again in another process.

Small storages are packed into one region, and a large one gets its own. No byte is ever reused,
so no process counts another's references: the kernel frees a region with its last mapping.
"""

import errno
import os
import threading
import weakref
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import UntypedStorage

from typedmp._ipc.forks import after_fork_in_child
from typedmp._ipc.memory.native import memory_at
from typedmp._ipc.memory.segment import Segment
from typedmp._ipc.sockets.descriptors import (
    CAN_PASS_DESCRIPTORS,
    Descriptor,
    above_the_limit,
    is_affordable,
)
from typedmp._torch import storages
from typedmp._torch.storages import StorageReduction

KEY_SIZE = 16
_SMALL = 128 << 10
_PACK_SIZE = 2 << 20
_ALIGNMENT = 64
# Once descriptors are scarce, large storages are packed too, this many to a region.
_CROWDED_COUNT = 64
_CROWDED_SIZE = 256 << 20
_LOCATION = "_typedmp_home"


class RegionSource(NamedTuple):
    """What another process needs to map a region."""

    key: bytes
    size: int
    descriptor: Descriptor


class Region:
    """Shared memory that is mapped here. Its random key names it in every process."""

    def __init__(self, key: bytes, segment: Segment) -> None:
        self.key = key
        self.segment = segment
        _regions[key] = self

    @property
    def descriptor(self) -> Descriptor | None:
        """None if this process could not spare one, and so cannot pass the region on."""
        source = self.segment.source
        return source if isinstance(source, Descriptor) else None


class _Location(NamedTuple):
    """Where a storage lives. It has no region if the memory is torch's own."""

    key: bytes
    region: Region | None
    offset: int
    address: int
    previous_memory: object = None


_regions: weakref.WeakValueDictionary[bytes, Region] = weakref.WeakValueDictionary()
_storages: weakref.WeakValueDictionary[tuple[bytes, int], UntypedStorage] = (
    weakref.WeakValueDictionary()
)
on_sharing: list[Callable[[], None]] = []
"""What is called whenever a storage comes to lie in a region."""


class _Allocator:
    """Hands out this process's new shared memory."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.RLock()
        self._open: Region | None = None
        self._used = 0
        self._crowded = False

    def copy_in(self, storage: UntypedStorage) -> tuple[Region, int]:
        size = storage.nbytes()
        region, offset = self._allocate(size)
        region.segment.write(offset, memory_at(storage.data_ptr(), size))
        return region, offset

    def _allocate(self, size: int) -> tuple[Region, int]:
        if size > _SMALL and not self._crowded:
            return self._create(size), 0
        if self._open is None or self._used + size > self._open.segment.size:
            wanted = min(size * _CROWDED_COUNT, _CROWDED_SIZE) if self._crowded else 0
            self._open, self._used = self._create(max(wanted, size, _PACK_SIZE)), 0
        offset = self._used
        self._used += -(-size // _ALIGNMENT) * _ALIGNMENT
        return self._open, offset

    def _create(self, size: int) -> Region:
        region = Region(os.urandom(KEY_SIZE), Segment.create(size))
        assert region.descriptor is not None
        self._crowded = not is_affordable(region.descriptor)
        return region


_allocator = _Allocator()

after_fork_in_child(_allocator.reset)


def make_shared(storage: UntypedStorage) -> None:
    """Move a CPU storage into shared memory, unless it is empty or there already."""
    with _allocator.lock:
        if storage.nbytes():
            _locate(storage)


def reduce_storage(
    storage: UntypedStorage, attach: Callable[[RegionSource], object]
) -> StorageReduction:
    """Share a CPU storage. `attach` returns what will load as the region, or as its key."""
    size = storage.nbytes()
    if size == 0:
        return _empty, ()
    with _allocator.lock:
        location = _locate(storage)
        if location is None:
            return storages.reduce_by_name(storage)
        region, offset = location.region, location.offset
        source = _source_of(region) if region else _torch_source(location.key, storage)
    if source is None:
        # No process knows who else still has the memory, so a copy could hide anyone's writes.
        raise OSError(
            errno.EMFILE,
            "cannot send on a received tensor: it arrived while over half of this process's file"
            " descriptors were in use. Raise ulimit -n, or send its clone() if the processes need"
            " not see each other's writes",
        )
    return storage_at, (attach(source), offset, size)


def source_of_region(key: bytes) -> RegionSource | None:
    """The region with this key, if this process can still pass it on."""
    if (region := _regions.get(key)) is not None:
        return _source_of(region)
    storage = _storages.get((key, 0))
    return None if storage is None else _torch_source(key, storages.revive(storage))


def map_region(source: RegionSource) -> Region:
    """Map a region, once in each process, and keep its descriptor if one can be spared."""
    key, size, descriptor = source
    with _allocator.lock:
        region = _regions.get(key) or Region(key, Segment(descriptor, size))
        if region.descriptor in (None, descriptor):
            kept = descriptor if is_affordable(descriptor) else above_the_limit(descriptor)
            region.segment.source = kept
    return region


def storage_at(where: Region | bytes, offset: int, size: int) -> UntypedStorage:
    """The one storage that this process has for a place in a region."""
    region = where if isinstance(where, Region) else _regions[where]
    known = _storages.get((region.key, offset))
    if known is not None and _current_location(storages.revive(known)) is not None:
        return known
    storage = storages.storage_on(region.segment.window(offset, size))
    _record(storage, _Location(region.key, region, offset, region.segment.address + offset))
    return storage


def is_in_region(storage: UntypedStorage) -> bool:
    """Whether `storage` lies in one of these regions."""
    return (location := _current_location(storage)) is not None and location.region is not None


def _current_location(storage: UntypedStorage) -> _Location | None:
    location: _Location | None = vars(storage).get(_LOCATION)
    return location if location is not None and location.address == storage.data_ptr() else None


def _locate(storage: UntypedStorage) -> _Location | None:
    """Where `storage` is shared, after moving it if need be. None if torch shares it by name."""
    if (location := _current_location(storage)) is not None:
        return location
    if not storages.is_shared_by_torch(storage):
        if storages.CAN_SWAP and CAN_PASS_DESCRIPTORS:
            region, offset = _allocator.copy_in(storage)
            previous = storages.move_into(storage, region.segment.window(offset, storage.nbytes()))
            return _record(
                storage, _Location(region.key, region, offset, storage.data_ptr(), previous)
            )
        storages.share_with_torch(storage)
    if storages.is_shared_by_name(storage) or not CAN_PASS_DESCRIPTORS:
        return None
    # Other processes may have this memory already, so it has to stay where it is.
    before = vars(storage).get(_LOCATION)
    return _record(storage, _Location(os.urandom(KEY_SIZE), None, 0, storage.data_ptr(), before))


def _record(storage: UntypedStorage, location: _Location) -> _Location:
    if (old := vars(storage).get(_LOCATION)) is not None:
        _storages.pop((old.key, old.offset), None)
    vars(storage)[_LOCATION] = location
    _storages[location.key, location.offset] = storage
    if location.region is not None:
        storages.declare_shared(storage)
        for function in on_sharing:
            function()
    return location


def _source_of(region: Region) -> RegionSource | None:
    descriptor = region.descriptor
    return None if descriptor is None else RegionSource(region.key, region.segment.size, descriptor)


def _torch_source(key: bytes, storage: UntypedStorage) -> RegionSource | None:
    if (number := storages.torch_descriptor(storage)) is not None:
        return RegionSource(key, storage.nbytes(), Descriptor(number, owner=storage))
    if storage.filename is None:
        return None
    return RegionSource(key, storage.nbytes(), Descriptor(os.open(storage.filename, os.O_RDWR)))


def _empty() -> UntypedStorage:
    return torch.empty(0, device="cpu").untyped_storage()
