"""Moving CPU storages into nameless shared memory, and finding them again in another process.

Small storages are packed into one region, and a large one gets its own. No byte is ever reused,
so no process counts another's references: the kernel frees a region with its last mapping.
"""

import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import UntypedStorage

from typedmp._ipc.memory.segment import Segment
from typedmp._ipc.sockets.descriptors import Descriptor, is_affordable
from typedmp._torch import storages
from typedmp._torch.storages import StorageReduction

KEY_SIZE = 16
_SMALL = 128 << 10
_PACK_SIZE = 2 << 20
_ALIGNMENT = 64
# Once descriptors are scarce, large storages are packed too, this many to a region.
_CROWDED_COUNT = 64
_CROWDED_SIZE = 256 << 20
_HOME = "_typedmp_home"


class Attachment(NamedTuple):
    """What another process needs to map a region."""

    key: bytes
    size: int
    descriptor: Descriptor


class Region:
    """Shared memory that is mapped here. Its random key names it in every process."""

    def __init__(self, key: bytes, segment: Segment) -> None:
        self.key = key
        self.segment = segment
        self.descriptor: Descriptor | None = None
        _regions[key] = self


class _Home(NamedTuple):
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


class _Packer:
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
        assert region.descriptor is not None
        _write(region.descriptor, offset, storages.memory_at(storage.data_ptr(), size))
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
        segment, ticket = Segment.create(size)
        region = Region(os.urandom(KEY_SIZE), segment)
        region.descriptor = Descriptor(int(ticket))
        self._crowded = not is_affordable(region.descriptor)
        return region


_packer = _Packer()

if sys.platform == "win32":

    def _write(descriptor: Descriptor, offset: int, data: memoryview) -> None:
        raise NotImplementedError("on Windows, storages are shared by torch")

else:
    os.register_at_fork(after_in_child=_packer.reset)

    def _write(descriptor: Descriptor, offset: int, data: memoryview) -> None:
        # Faster than copying into the mapping, which would fault in and zero each page.
        done = 0
        while done < len(data):
            done += os.pwrite(descriptor.number, data[done : done + (1 << 30)], offset + done)


def make_shared(storage: UntypedStorage) -> None:
    """Move a CPU storage into shared memory, unless it is empty or there already."""
    with _packer.lock:
        if storage.nbytes():
            _home(storage)


def reduce_storage(
    storage: UntypedStorage, attach: Callable[[Attachment], object]
) -> StorageReduction:
    """Share a CPU storage. `attach` returns what will load as the region, or as its key."""
    size = storage.nbytes()
    if size == 0:
        return _empty, ()
    with _packer.lock:
        home = _home(storage)
        if home is None:
            return storages.reduce_by_name(storage)
        region, offset = home.region, home.offset
        attachment = _attachment(region) if region else _torch_attachment(home.key, storage)
        if attachment is None:
            _warn_of_copy()
            region, offset = _packer.copy_in(storage)
            attachment = _attachment(region)
            assert attachment is not None
    return storage_at, (attach(attachment), offset, size)


def attachment_for(key: bytes) -> Attachment | None:
    """The region with this key, if this process can still pass it on."""
    if (region := _regions.get(key)) is not None:
        return _attachment(region)
    storage = _storages.get((key, 0))
    return None if storage is None else _torch_attachment(key, storages.revive(storage))


def map_region(attachment: Attachment) -> Region:
    """Map a region, once in each process, and keep its descriptor if one can be spared."""
    key, size, descriptor = attachment
    with _packer.lock:
        region = _regions.get(key) or Region(key, Segment(descriptor.number, size))
    if region.descriptor is None and is_affordable(descriptor):
        region.descriptor = descriptor
    return region


def storage_at(where: Region | bytes, offset: int, size: int) -> UntypedStorage:
    """The one storage that this process has for a place in a region."""
    region = where if isinstance(where, Region) else _regions[where]
    known = _storages.get((region.key, offset))
    if known is not None and _current_home(storages.revive(known)) is not None:
        return known
    storage = storages.storage_on(region.segment.window(offset, size))
    _settle(storage, _Home(region.key, region, offset, region.segment.address + offset))
    return storage


def has_home(storage: UntypedStorage) -> bool:
    """Whether `storage` lies in one of these regions."""
    return (home := _current_home(storage)) is not None and home.region is not None


def _current_home(storage: UntypedStorage) -> _Home | None:
    home: _Home | None = vars(storage).get(_HOME)
    return home if home is not None and home.address == storage.data_ptr() else None


def _home(storage: UntypedStorage) -> _Home | None:
    """Where `storage` is shared, after moving it if need be. None if torch shares it by name."""
    if (home := _current_home(storage)) is not None:
        return home
    if not storages.is_shared_by_torch(storage):
        if storages.CAN_SWAP and sys.platform != "win32":
            region, offset = _packer.copy_in(storage)
            previous = storages.move_into(storage, region.segment.window(offset, storage.nbytes()))
            return _settle(storage, _Home(region.key, region, offset, storage.data_ptr(), previous))
        storages.share_with_torch(storage)
    if storages.is_shared_by_name(storage) or sys.platform == "win32":
        return None
    # Other processes may have this memory already, so it has to stay where it is.
    before = vars(storage).get(_HOME)
    return _settle(storage, _Home(os.urandom(KEY_SIZE), None, 0, storage.data_ptr(), before))


def _settle(storage: UntypedStorage, home: _Home) -> _Home:
    if (old := vars(storage).get(_HOME)) is not None:
        _storages.pop((old.key, old.offset), None)
    vars(storage)[_HOME] = home
    _storages[home.key, home.offset] = storage
    if home.region is not None:
        storages.declare_shared(storage)
    return home


def _attachment(region: Region) -> Attachment | None:
    descriptor = region.descriptor
    return None if descriptor is None else Attachment(region.key, region.segment.size, descriptor)


def _torch_attachment(key: bytes, storage: UntypedStorage) -> Attachment | None:
    if (number := storages.torch_descriptor(storage)) is not None:
        return Attachment(key, storage.nbytes(), Descriptor(number, owner=storage))
    if storage.filename is None:
        return None
    return Attachment(key, storage.nbytes(), Descriptor(os.open(storage.filename, os.O_RDWR)))


def _empty() -> UntypedStorage:
    return torch.empty(0, device="cpu").untyped_storage()


def _warn_of_copy() -> None:
    warnings.warn(
        "a received tensor is being sent on as a copy, so writes to it will not be shared: it "
        "arrived while over half of this process's file descriptors were in use (see ulimit -n)",
        RuntimeWarning,
        stacklevel=2,
    )
