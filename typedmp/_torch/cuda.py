"""The CUDA calls that torch keeps private or leaves untyped, with their types."""

from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, UntypedStorage

# Any: most of these names are untyped, and some exist only in CUDA builds.
_torch: Any = torch


class CudaEvent(Protocol):
    """The part of `torch.cuda.Event` that is used here."""

    def synchronize(self) -> None: ...


class CudaStream(Protocol):
    """The part of `torch.cuda.Stream` that is used here."""

    def record_event(self) -> CudaEvent: ...
    def wait_event(self, event: CudaEvent, /) -> None: ...


class Export(NamedTuple):
    """One CUDA IPC export. Its counter starts at one and must be lowered exactly once."""

    device: int
    memory_handle: bytes
    size: int
    offset: int
    counter_file: bytes
    counter_slot: int
    event_handle: bytes
    event_needs_waiting: bool


def new_stream(index: int) -> CudaStream:
    stream: CudaStream = _torch.cuda.Stream(index)
    return stream


def current_stream(index: int) -> CudaStream:
    stream: CudaStream = _torch.cuda.current_stream(index)
    return stream


def on_stream(stream: CudaStream) -> AbstractContextManager[object]:
    context: AbstractContextManager[object] = _torch.cuda.stream(stream)
    return context


def record_stream(tensor: Tensor, stream: CudaStream) -> None:
    used_by: Any = stream
    tensor.record_stream(used_by)


def export_storage(storage: UntypedStorage) -> Export:
    """Export a storage, with an event recorded on the current stream."""
    source: Any = storage
    return Export(*source._share_cuda_())


def import_storage(export: Export) -> UntypedStorage:
    """Open another process's export. The storage lowers the counter when it dies."""
    _torch.cuda.init()
    storage: UntypedStorage = _torch.UntypedStorage._new_shared_cuda(*export)
    return storage


def lower_counter(export: Export) -> None:
    """Release an export that no storage will release."""
    _torch.UntypedStorage._release_ipc_counter_cuda(export.counter_file, export.counter_slot)


def collect_exports() -> None:
    """Free the device memory that was waiting for counters to reach zero."""
    _torch.cuda.ipc_collect()
