"""CUDA: memory pinned in place, and copies on a side stream."""

import contextlib
import functools
import os
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from typedmp._devices.backend import Fence
from typedmp._torch import cuda
from typedmp._torch.cuda import Event, Stream

# torch.cuda.Stream() deals from a fixed pool of this many streams for each priority.
_POOL_SIZE = 32
_PRIORITIES = (0, -1, -2, -3)


@dataclass(frozen=True)
class _Events:
    events: list[Event]

    def passed(self) -> bool:
        return all(event.query() for event in self.events)

    def wait(self) -> None:
        for event in self.events:
            event.synchronize()


class CudaBackend:
    """Touches CUDA only when first used, so that workers can be forked after it is made."""

    asynchronous = True

    def __init__(self, device: torch.device) -> None:
        self._index = device.index if ":" in str(device) else None
        self._pools: dict[int, set[Stream]] = {}

    @property
    def device(self) -> torch.device:
        if self._index is None:
            self._index = torch.cuda.current_device()
        return torch.device("cuda", self._index)

    @functools.cached_property
    def _side(self) -> Stream:
        return cuda.new_stream(self.device.index)

    def pin_in_place(self, address: int, size: int) -> Callable[[], None] | None:
        if not cuda.register_host_memory(address, size, self.device):
            return None
        return functools.partial(_unpin, address, self.device, os.getpid())

    @contextlib.contextmanager
    def copying(self) -> Generator[None]:
        # Earlier batches' memory goes back to the side stream when they are dropped, possibly
        # while kernels still read it. record_stream covers only the tensors that we can see.
        self._side.wait_stream(cuda.current_stream(self.device.index))
        with cuda.on_stream(self._side):
            yield

    def fence_copies(self) -> Fence:
        return _Events([self._side.record_event()])

    def fence_everything(self) -> Fence:
        # Synchronizing the device would do, but would stall the host behind every kernel.
        streams = (stream for index in cuda.devices_in_use() for stream in self._streams(index))
        return _Events([stream.record_event() for stream in streams if not stream.query()])

    def hand_over(self, copied: Fence, results: Iterable[Tensor]) -> None:
        assert isinstance(copied, _Events)
        stream = cuda.current_stream(self.device.index)
        for event in copied.events:
            stream.wait_event(event)
        for tensor in results:
            cuda.record_stream(tensor, stream)

    def _streams(self, index: int) -> set[Stream]:
        if index not in self._pools:
            pool = {cuda.new_stream(index, rank) for rank in _PRIORITIES for _ in range(_POOL_SIZE)}
            self._pools[index] = pool | {cuda.default_stream(index)}
        return self._pools[index] | {cuda.current_stream(index)}


def _unpin(address: int, device: torch.device, pinned_by: int) -> None:
    if os.getpid() == pinned_by:  # CUDA cannot be called in a forked copy
        cuda.unregister_host_memory(address, device)
