"""Copying a batch's tensors to a GPU beside the training step, on a stream of their own."""

import functools

import torch
from torch import Tensor

from typedmp._devices.pinning import pin_tensor
from typedmp._torch import cuda
from typedmp._torch.cuda import CudaEvent, CudaStream
from typedmp._torch.tensors import is_dense


@functools.cache
def side_stream(index: int) -> CudaStream:
    """The stream for all loaders' copies to one GPU.

    torch caches freed device memory for each stream, so a new stream would strand the old one's.
    """
    return cuda.new_stream(index)


class Upload:
    """One batch's copies on the side stream. No method waits for the program's own streams."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._copies: list[Tensor] = []
        self._copied: CudaEvent | None = None

    @staticmethod
    def accepts(tensor: Tensor) -> bool:
        """Whether `tensor` is safe to copy on the side stream.

        One that is on a GPU may still be being written. A nested or sparse tensor, or a subclass,
        has inner tensors that `hand_over` could not reach.
        """
        return tensor.is_cpu and is_dense(tensor)

    def add(self, tensor: Tensor) -> Tensor:
        """Start to copy `tensor`, and return the copy. It is not usable before `hand_over`."""
        pinned = pin_tensor(tensor)
        stream = side_stream(self._device.index)
        with cuda.on_stream(stream):
            # A tensor that was already pinned is the dataset's, which may soon overwrite it.
            copy = pinned.to(self._device, non_blocking=pinned is not tensor)
        self._copies.append(copy)
        return copy

    def seal(self) -> None:
        """Mark the end of this batch's copies, so that nobody waits for the next batch's too."""
        if self._copies:
            self._copied = side_stream(self._device.index).record_event()

    def hand_over(self) -> None:
        """Make the copies safe to use on the calling thread's current stream."""
        if self._copied is None:
            return
        stream = cuda.current_stream(self._device.index)
        stream.wait_event(self._copied)
        # Otherwise a dropped batch's memory could take the next copy while kernels still read it.
        for copy in self._copies:
            cuda.record_stream(copy, stream)
