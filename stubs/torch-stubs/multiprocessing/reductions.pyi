import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, Self, TypeAlias, TypeVar, type_check_only

import torch
from torch import Tensor, TypedStorage, UntypedStorage
from torch.cuda import Event

_T = TypeVar("_T")
_TypedStorageT = TypeVar("_TypedStorageT", bound=TypedStorage)

_Storage: TypeAlias = UntypedStorage | TypedStorage
# A function and its arguments, which differ with the layout, device and sharing strategy.
_Reduced: TypeAlias = tuple[Callable[..., _T], tuple[Any, ...]]

@type_check_only
class _Descriptor(Protocol):
    def detach(self) -> int: ...

class StorageWeakRef:
    """Identifies a storage without keeping it alive."""

    __slots__ = ["_free_weak_ref", "cdata"]
    cdata: int
    _free_weak_ref: Callable[[int], None]
    def __init__(self, storage: _Storage) -> None: ...
    @classmethod
    def from_weakref(cls, cdata: int) -> Self: ...
    def expired(self) -> bool: ...
    def __del__(self) -> None: ...
    def __hash__(self) -> int: ...
    def __eq__(self, other: object) -> bool: ...

class SharedCache(dict[Hashable, StorageWeakRef]):
    limit: int
    lock: threading.Lock
    def __init__(self) -> None: ...
    def get(self, key: Hashable) -> StorageWeakRef | None: ...  # type: ignore[override]  # It takes no default.
    def free_dead_references(self) -> None: ...
    def _after_fork(self) -> None: ...

shared_cache: SharedCache

def init_reductions() -> None:
    """Register the functions below with multiprocessing's pickler. Importing torch does so."""

def reduce_tensor(tensor: Tensor) -> _Reduced[Tensor]:
    """Share `tensor`'s memory; `rebuild(*arguments)` then opens it in another process."""

def reduce_nested_tensor(nt: Tensor) -> _Reduced[Tensor]: ...
def reduce_sparse_tensor(sparse: Tensor) -> _Reduced[Tensor]: ...
def reduce_storage(storage: _Storage) -> _Reduced[_Storage]: ...
def reduce_typed_storage(storage: TypedStorage) -> _Reduced[TypedStorage]: ...
def reduce_typed_storage_child(storage: _TypedStorageT) -> _Reduced[_TypedStorageT]: ...
def reduce_event(event: Event) -> _Reduced[Event]: ...
def rebuild_tensor(
    cls: type[Tensor],
    storage: TypedStorage,
    metadata: tuple[int, Sequence[int], Sequence[int], bool],
) -> Tensor: ...
def rebuild_meta_tensor(
    tensor_cls: type[Tensor],
    tensor_size: Sequence[int],
    tensor_stride: Sequence[int],
    tensor_offset: int,
    dtype: torch.dtype,
    storage_size_bytes: int,
    requires_grad: bool,
) -> Tensor: ...
def rebuild_cuda_tensor(
    tensor_cls: type[Tensor],
    tensor_size: Sequence[int],
    tensor_stride: Sequence[int],
    tensor_offset: int,
    storage_cls: type[_Storage],
    dtype: torch.dtype,
    storage_device: int,
    storage_handle: bytes | None,
    storage_size_bytes: int,
    storage_offset_bytes: int,
    requires_grad: bool,
    ref_counter_handle: bytes | None,
    ref_counter_offset: int,
    event_handle: bytes | None,
    event_sync_required: bool | None,
) -> Tensor: ...
def rebuild_nested_tensor(
    rebuild_buffer_func: Callable[..., Tensor],
    rebuild_buffer_args: Sequence[Any],
    rebuild_sizes_func: Callable[..., Tensor],
    rebuild_sizes_args: Sequence[Any],
    rebuild_strides_func: Callable[..., Tensor],
    rebuild_strides_args: Sequence[Any],
    rebuild_offsets_func: Callable[..., Tensor],
    rebuild_offsets_args: Sequence[Any],
) -> Tensor: ...
def rebuild_sparse_coo_tensor(
    rebuild_indices_func: Callable[..., Tensor],
    rebuild_indices_args: Sequence[Any],
    rebuild_values_func: Callable[..., Tensor],
    rebuild_values_args: Sequence[Any],
    shape: Sequence[int],
    is_coalesced: bool,
) -> Tensor: ...
def rebuild_sparse_compressed_tensor(
    rebuild_compressed_indices_func: Callable[..., Tensor],
    rebuild_compressed_indices_args: Sequence[Any],
    rebuild_plain_indices_func: Callable[..., Tensor],
    rebuild_plain_indices_args: Sequence[Any],
    rebuild_values_func: Callable[..., Tensor],
    rebuild_values_args: Sequence[Any],
    shape: Sequence[int],
    layout: torch.layout,
) -> Tensor: ...
def rebuild_storage_fd(cls: type[UntypedStorage], df: _Descriptor, size: int) -> UntypedStorage: ...
def rebuild_storage_filename(
    cls: type[_Storage], manager: bytes, handle: bytes, size: int, dtype: torch.dtype | None = None
) -> _Storage: ...
def rebuild_storage_empty(cls: type[_T]) -> _T: ...
def rebuild_typed_storage(storage: UntypedStorage, dtype: torch.dtype) -> TypedStorage: ...
def rebuild_typed_storage_child(
    storage: UntypedStorage, storage_type: type[_TypedStorageT]
) -> _TypedStorageT: ...
def rebuild_event(device: torch.device | int, handle: bytes) -> Event: ...
def fd_id(fd: int) -> tuple[int, int]: ...
def storage_from_cache(cls: type[_Storage], key: Hashable) -> UntypedStorage | None: ...
