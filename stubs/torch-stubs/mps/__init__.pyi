import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, Self, TypeAlias, type_check_only

import torch
from torch import Tensor
from torch.mps import profiler as profiler
from torch.mps.event import Event as Event

__all__ = [
    "Event",
    "compile_shader",
    "current_allocated_memory",
    "device_count",
    "driver_allocated_memory",
    "empty_cache",
    "get_rng_state",
    "is_available",
    "load_metallib",
    "manual_seed",
    "profiler",
    "recommended_max_memory",
    "seed",
    "set_per_process_memory_fraction",
    "set_rng_state",
    "synchronize",
]

_Device: TypeAlias = int | str | torch.device

_is_in_bad_fork: Callable[[], bool]
_default_mps_generator: torch.Generator | None

@type_check_only
class _Kernel(Protocol):
    def __call__(
        self,
        *args: object,
        threads: int | Sequence[int] | None = None,
        group_size: int | Sequence[int] | None = None,
        **options: object,
    ) -> None: ...
    @property
    def max_threads_per_threadgroup(self) -> int: ...
    @property
    def thread_execution_width(self) -> int: ...
    @property
    def static_thread_group_memory_length(self) -> int: ...

@type_check_only
class _ShaderLibrary(Protocol):
    """Each kernel in the source is an attribute."""

    def __getattr__(self, name: str, /) -> _Kernel: ...

def is_available() -> bool:
    """Whether there is an MPS device."""

def device_count() -> int:
    """The number of MPS devices."""

def synchronize() -> None:
    """Wait until all queued work is done."""

def get_rng_state(device: _Device = "mps") -> Tensor:
    """The state of the device's random generator."""

def set_rng_state(new_state: Tensor, device: _Device = "mps") -> None:
    """Restore a state from `get_rng_state`."""

def manual_seed(seed: int) -> None:
    """Seed the device's random generator."""

def seed() -> None:
    """Seed the device's random generator at random."""

def empty_cache() -> None:
    """Give back the memory that the allocator holds and no tensor uses."""

def set_per_process_memory_fraction(fraction: float) -> None:
    """Limit memory to a fraction, from 0.0 to 2.0, of the recommended most. 0.0 lifts the limit."""

def current_allocated_memory() -> int:
    """Bytes that tensors use."""

def driver_allocated_memory() -> int:
    """Bytes that Metal has given this process, caches included."""

def recommended_max_memory() -> int:
    """The most bytes that Metal recommends a process to use."""

def compile_shader(source: str) -> _ShaderLibrary:
    """Compile Metal source, whose kernels become the result's attributes."""

def load_metallib(source: bytes | bytearray | str | os.PathLike[str]) -> _ShaderLibrary:
    """Load a compiled Metal library from its bytes or its path."""

class Stream(torch.Stream):
    """A queue of work on the device. torch 2.13 lacks it, and the four functions below."""

    def __new__(cls, device: _Device | None = None, **kwargs: int) -> Self: ...
    @property
    def stream_id(self) -> int: ...  # type: ignore[override]  # pyright: ignore[reportIncompatibleVariableOverride]  # read-only here

def stream(stream: Stream | None) -> AbstractContextManager[None]:
    """Queue the block's work on `stream`."""

def current_stream() -> Stream: ...
def default_stream() -> Stream: ...
def set_stream(stream: Stream | None) -> None: ...
def _get_default_mps_generator() -> torch.Generator: ...
def _sleep(cycles: int) -> None: ...
def _host_alias_storage(storage: torch.UntypedStorage) -> torch.UntypedStorage: ...
