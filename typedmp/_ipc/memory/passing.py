"""The two ways in which a pickle brings a region along: by inheritance, or as a loan."""

import multiprocessing.context
import weakref
from collections.abc import Callable

from torch import UntypedStorage

from typedmp._ipc.cpython import registered_reducers
from typedmp._ipc.memory.regions import (
    Region,
    RegionSource,
    is_in_region,
    map_region,
    on_sharing,
    reduce_storage,
)
from typedmp._ipc.sockets import lender
from typedmp._ipc.sockets.descriptors import (
    CAN_PASS_DESCRIPTORS,
    Inherited,
    adopt_inherited,
    duplicate_for_child,
)
from typedmp._torch.storages import StorageReduction, reduce_as_torch_does

# A fork server takes about 250 descriptors with each request, and the program has its own to pass.
_MOST_INHERITED = 64


class _Call:
    """Loads as the result of a call."""

    def __init__(self, function: Callable[..., object], *args: object, keep: object = None) -> None:
        self._reduction = (function, args)
        self._keep = keep

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._reduction


def borrow_region(source: RegionSource, loan_key: lender.LoanKey) -> object:
    """What loads as a region that this process has lent."""
    return _Call(_map_borrowed, loan_key, source.key, source.size)


def _map_borrowed(loan_key: lender.LoanKey, key: bytes, size: int) -> Region:
    return map_region(lender.fetch(loan_key, key, size))


_inherited: weakref.WeakKeyDictionary[object, dict[bytes, _Call]] = weakref.WeakKeyDictionary()
_adopted: set[bytes] = set()


def inherit_region(source: RegionSource) -> object | None:
    """What loads as a region in the process being started, if one is and it has room."""
    starting = multiprocessing.context.get_spawning_popen()
    if starting is None or not CAN_PASS_DESCRIPTORS:
        return None
    passed = _inherited.setdefault(starting, {})
    if source.key not in passed and len(passed) < _MOST_INHERITED:
        duplicate = duplicate_for_child(source.descriptor.number)
        # Only the number is recorded, so the descriptor must stay open until the start.
        passed[source.key] = _Call(_map_inherited, duplicate, source.key, source.size, keep=source)
    return passed.get(source.key)


def forget_inherited(started: object) -> None:
    """Close what was kept open for a process that has now started."""
    _inherited.pop(started, None)


def _map_inherited(duplicate: Inherited, key: bytes, size: int) -> Region | bytes:
    if key in _adopted:  # by another pickle of the same start, and the descriptor has one owner
        return key
    _adopted.add(key)
    return map_region(RegionSource(key, size, adopt_inherited(duplicate)))


def _reduce_in_place(storage: UntypedStorage) -> StorageReduction:
    if not is_in_region(storage):
        return reduce_as_torch_does(storage)
    return reduce_storage(
        storage, lambda source: inherit_region(source) or borrow_region(source, lender.lend(source))
    )


def _serve_torchs_queues() -> None:
    """torch would move a storage out of its region, away from the other processes that have it."""
    reducers = registered_reducers()
    if reducers.get(UntypedStorage) is reduce_as_torch_does:
        reducers[UntypedStorage] = _reduce_in_place


on_sharing.append(_serve_torchs_queues)
