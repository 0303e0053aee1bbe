"""Where a CPU storage's memory is, and moving it without disturbing the storage's tensors."""

import contextlib
import functools
import importlib
import weakref
from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import UntypedStorage

StorageReduction: TypeAlias = tuple[Callable[..., UntypedStorage], tuple[object, ...]]

# Any: the methods that are used here are private and untyped.
_Storage: Any = UntypedStorage
_Tensor: Any = torch.Tensor
_reductions: Any = importlib.import_module("torch.multiprocessing.reductions")

reduce_as_torch_does: Callable[[UntypedStorage], StorageReduction] = _reductions.reduce_storage

CAN_SWAP = hasattr(UntypedStorage, "_swap_data_ptr_")
"""Whether this release of torch lets a storage be moved into memory that torch did not make."""


def storage_on(memory: memoryview) -> UntypedStorage:
    """A storage that is exactly `memory`, which must not be empty, and keeps it alive."""
    return torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()


def move_into(storage: UntypedStorage, memory: memoryview) -> object:
    """Point `storage`, and so all its views, at `memory`. Returns what must outlive `storage`."""
    # torch freezes a storage's size once NumPy, or the like, has a pointer into it.
    has_outside_aliases = not _Storage.resizable(storage)
    previous = storage_on(memory)
    _Storage._swap_data_ptr_(storage, previous)
    return previous if has_outside_aliases else None


def revive(storage: UntypedStorage) -> UntypedStorage:
    """Make a storage that came from a weak reference safe to keep."""
    _Storage._fix_weakref(storage)
    return storage


def declare_shared(storage: UntypedStorage) -> None:
    """Make `is_shared()` true, and `share_memory_()` a no-op, for this one storage.

    torch recognises only its own shared memory. It would copy the storage there, and so cut it
    off from the other processes.
    """
    itself = weakref.ref(storage)
    vars(storage).update(
        is_shared=_always,
        share_memory_=itself,
        _share_fd_cpu_=functools.partial(_leave, itself, _Storage._share_fd_cpu_),
        _share_filename_cpu_=functools.partial(_leave, itself, _Storage._share_filename_cpu_),
    )


def _always() -> bool:
    return True


def _leave(itself: Callable[[], object], share: Callable[[object], object]) -> object:
    if not _Storage.is_shared(itself()):
        raise RuntimeError(
            "torch would copy this tensor out of typedmp's shared memory, and so cut it off from"
            " the processes that have it. Send it through typedmp.multiprocessing, or send its"
            " clone() if they need not see each other's writes."
        )
    return share(itself())


def is_shared_by_torch(storage: UntypedStorage) -> bool:
    """Whether `storage` is in torch's own shared memory, or is a shared mapping of a file."""
    return bool(_Storage.is_shared(storage)) and (
        is_shared_by_name(storage)
        or torch_descriptor(storage) is not None
        or storage.filename is not None  # torch calls a private mapping shared too
    )


def torch_descriptor(storage: UntypedStorage) -> int | None:
    """The descriptor that torch keeps open for a storage in its own shared memory, if any."""
    if not _Storage.is_shared(storage) or is_shared_by_name(storage):
        return None
    descriptor: int = _Storage._get_shared_fd(storage)
    return descriptor if descriptor >= 0 else None


def is_shared_by_name(storage: UntypedStorage) -> bool:
    """Whether torch's `file_system` strategy holds this storage."""
    if not _Storage.is_shared(storage):
        return False
    try:
        _Storage._get_shared_fd(storage)
    except RuntimeError:
        return True
    return False


def share_with_torch(storage: UntypedStorage) -> None:
    """Move `storage` into torch's own shared memory, by the current sharing strategy."""
    if not _Storage.resizable(storage):
        _keep_memory(storage)
    _Storage.share_memory_(storage)
    if not is_shared_by_torch(storage):  # torch took a private mapping of a file for its own
        _Storage._share_filename_cpu_(storage)


def _keep_memory(storage: UntypedStorage) -> None:
    """Keep a storage's present memory as long as the storage lives, for NumPy arrays on it."""
    whole = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)
    # A lazy clone is a second owner. torch refuses one if the memory has an owner elsewhere.
    with contextlib.suppress(RuntimeError):
        vars(storage)["_typedmp_previous"] = _Tensor._lazy_clone(whole)


def reduce_by_name(storage: UntypedStorage) -> StorageReduction:
    """Reduce a storage that torch shares by name. Load the result exactly once."""
    name = _Storage._share_filename_cpu_(storage)
    _Storage._shared_incref(storage)
    return _reductions.rebuild_storage_filename, (UntypedStorage, *name)
