"""The CUDA calls that torch keeps private or leaves untyped, with their types."""

import contextlib
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, UntypedStorage

# Any: most of these names are untyped, and some exist only in CUDA builds.
_torch: Any = torch

_PORTABLE = 1  # cudaHostRegisterPortable: pinned for every device


class Event(Protocol):
    """The part of `torch.cuda.Event` that is used here."""

    def query(self) -> bool: ...
    def synchronize(self) -> None: ...


class Stream(Protocol):
    """The part of `torch.cuda.Stream` that is used here."""

    def query(self) -> bool: ...
    def record_event(self) -> Event: ...
    def wait_event(self, event: Event, /) -> None: ...
    def wait_stream(self, stream: "Stream", /) -> None: ...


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


def new_stream(index: int, priority: int = 0) -> Stream:
    stream: Stream = _torch.cuda.Stream(index, priority)
    return stream


def current_stream(index: int) -> Stream:
    stream: Stream = _torch.cuda.current_stream(index)
    return stream


def default_stream(index: int) -> Stream:
    stream: Stream = _torch.cuda.default_stream(index)
    return stream


def on_stream(stream: Stream) -> AbstractContextManager[object]:
    context: AbstractContextManager[object] = _torch.cuda.stream(stream)
    return context


def record_stream(tensor: Tensor, stream: Stream) -> None:
    used_by: Any = stream
    tensor.record_stream(used_by)


def devices_in_use() -> list[int]:
    """The devices on which this process has a context. Asking makes none."""
    return [i for i in range(torch.cuda.device_count()) if _torch._C._cuda_hasPrimaryContext(i)]


def register_host_memory(address: int, size: int, device: torch.device) -> bool:
    """Pin existing memory. False if the driver refuses."""
    with torch.cuda.device(device):
        return _succeeded(_torch.cuda.cudart().cudaHostRegister(address, size, _PORTABLE), device)


def unregister_host_memory(address: int, device: torch.device) -> None:
    with torch.cuda.device(device):
        _succeeded(_torch.cuda.cudart().cudaHostUnregister(address), device)


def _succeeded(code: Any, device: torch.device) -> bool:
    if int(code) == 0:
        return True
    # The runtime keeps the error for the next kernel launch to find, and torch has no binding
    # for cudaGetLastError. So launch one, or the program's own next kernel would fail.
    with contextlib.suppress(RuntimeError):
        torch.ones(1, device=device)
    return False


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
