"""What the loader needs from a device, and the backend for those that copy synchronously."""

import contextlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Protocol

import torch
from torch import Tensor


class Fence(Protocol):
    """A point in the work that a device has been given."""

    def passed(self) -> bool:
        """Whether the device has got this far. Never blocks."""
        ...

    def wait(self) -> None:
        """Block until the device has got this far."""


class Backend(Protocol):
    """One device, as the target of copies from host memory."""

    @property
    def device(self) -> torch.device:
        """Where the copies go."""
        ...

    @property
    def asynchronous(self) -> bool:
        """Whether a copy from pinned memory may still be running when its call returns."""
        ...

    def pin_in_place(self, address: int, size: int) -> Callable[[], None] | None:
        """Pin existing memory and return what unpins it, or None if that cannot be done."""

    def copying(self) -> AbstractContextManager[object]:
        """The context in which to start copies."""
        ...

    def fence_copies(self) -> Fence:
        """The end of the copies started so far."""
        ...

    def fence_everything(self) -> Fence:
        """The end of all the work started so far, including the program's own copies."""
        ...

    def hand_over(self, copied: Fence, results: Iterable[Tensor]) -> None:
        """Make `results` safe for the caller's next operations, without blocking the host."""


class _Passed:
    def passed(self) -> bool:
        return True

    def wait(self) -> None:
        pass


class BlockingBackend:
    """The CPU, MPS and any other device: a copy has finished when its call returns."""

    asynchronous = False

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def pin_in_place(self, address: int, size: int) -> None:
        return None

    def copying(self) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def fence_copies(self) -> Fence:
        return _Passed()

    def fence_everything(self) -> Fence:
        return _Passed()

    def hand_over(self, copied: Fence, results: Iterable[Tensor]) -> None:
        pass
