"""Pickling with tensors shared in place, for a channel or for a process that is being started."""

import copyreg
import io
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, UntypedStorage

from typedmp._devices import present_device
from typedmp._ipc import (
    DescriptorSink,
    Lendable,
    Reduced,
    TensorPickler,
    backing,
    cpython,
    reduce_by_value,
    reduce_storage,
    transports,
)
from typedmp._torch.tensors import Reduction, view_of
from typedmp.sharing import CpuTransport


class SharingPickler(TensorPickler):
    """Shares each CPU storage, and hands its region to `sink`.

    With `outlast_sender`, device tensors are staged in host memory, since a device's own sharing
    ends with the process.
    """

    def __init__(
        self, file: io.BytesIO, sink: DescriptorSink, *, outlast_sender: bool = False
    ) -> None:
        super().__init__(file)
        self.dispatch_table = {**copyreg.dispatch_table, **cpython.registered_reducers()}
        self._sink = sink
        self._outlast_sender = outlast_sender

    def reducer_override(self, obj: object, /) -> Reduced:
        if isinstance(obj, Lendable):
            return obj.reduce(self._sink)
        return super().reducer_override(obj)

    def reduce_dense(self, tensor: Tensor) -> Reduction:
        if type(transports["cpu"]) is not CpuTransport:
            return super().reduce_on_device(tensor)
        if backing() == "none":
            return reduce_by_value(tensor)
        storage = reduce_storage(tensor.untyped_storage(), self._sink.attach)
        geometry = (tensor.storage_offset(), tuple(tensor.shape), tensor.stride())
        return _rebuild, (*storage, tensor.dtype, *geometry)

    def reduce_on_device(self, tensor: Tensor) -> Reduction:
        if self._outlast_sender and not tensor.is_meta:
            return _to_device, (tensor.cpu(), tensor.device)
        return super().reduce_on_device(tensor)


def _to_device(staged: Tensor, device: torch.device) -> Tensor:
    return staged.to(present_device(device))


def _rebuild(
    rebuild_storage: Callable[..., UntypedStorage],
    args: tuple[object, ...],
    dtype: torch.dtype,
    offset: int,
    shape: Sequence[int],
    stride: Sequence[int],
) -> Tensor:
    return view_of(rebuild_storage(*args), dtype, offset, shape, stride)
