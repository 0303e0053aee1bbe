# torch's classes widen and narrow the methods of their C bases.
# mypy: disable-error-code="override"
# pyright: reportIncompatibleMethodOverride=false
import ctypes
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, TypeVar, overload

import torch

_Device: TypeAlias = torch.device | str | int | None
_T = TypeVar("_T")
_Event = TypeVar("_Event", bound=Event | torch.Event)

class Stream(torch._C._CudaStreamBase):
    """A queue of work on one device, which may run beside the work of other streams."""

    def __new__(cls, device: _Device = None, priority: int = 0, **kwargs: int) -> Self: ...
    def __init__(self, device: _Device = None, priority: int = 0, **kwargs: int) -> None: ...
    def wait_event(self, event: Event | torch.Event) -> None:
        """Hold back later work on this stream until `event` has happened."""
    def wait_stream(self, stream: Stream | torch.Stream) -> None:
        """Hold back later work on this stream until what `stream` holds now is done."""
    @overload
    def record_event(self, event: None = None) -> Event:
        """Put an event after the work queued so far, and return it."""
    @overload
    def record_event(self, event: _Event) -> _Event: ...
    def query(self) -> bool:
        """Whether all queued work is done."""
    def synchronize(self) -> None:
        """Wait until all queued work is done."""
    def __eq__(self, o: object) -> bool: ...
    def __hash__(self) -> int: ...
    def __cuda_stream__(self) -> tuple[int, int]: ...
    @property
    def _as_parameter_(self) -> ctypes.c_void_p: ...

class ExternalStream(Stream):
    """A stream that another library made, and must keep alive."""

    def __new__(cls, stream_ptr: int, device: _Device = None, **kwargs: int) -> Self: ...
    def __init__(self, stream_ptr: int, device: _Device = None, **kwargs: int) -> None: ...

class Event(torch._C._CudaEventBase):
    """A mark in a stream, to wait for or to time."""

    def __new__(
        cls,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> Self: ...
    def __init__(
        self,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> None: ...
    @classmethod
    def from_ipc_handle(cls, device: torch.device | str | int, handle: bytes) -> Self:
        """The event that another process described with `ipc_handle`."""
    def record(self, stream: Stream | torch.Stream | None = None) -> None:
        """Put the event after the work queued so far on `stream`, by default the current one."""
    def wait(self, stream: Stream | torch.Stream | None = None) -> None:
        """Hold back later work on `stream` until the event has happened."""
    def query(self) -> bool:
        """Whether the event has happened."""
    def elapsed_time(self, end_event: Event) -> float:
        """Milliseconds from this event to `end_event`. Both need `enable_timing=True`."""
    def synchronize(self) -> None:
        """Wait until the event has happened."""
    def ipc_handle(self) -> bytes:
        """What another process needs to open the event, which needs `interprocess=True`."""
    @property
    def _as_parameter_(self) -> ctypes.c_void_p: ...

# Any: each sequence holds one of the callback's arguments, and may be of any type.
def execute_on_streams(
    streams: Sequence[Stream], fn: Callable[..., _T], *inputs: Sequence[Any]
) -> list[_T]:
    """Call `fn` once on each stream, with that stream's inputs. torch 2.13 lacks it."""
