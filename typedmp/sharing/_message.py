"""Pickling with tensors shared in place, for a channel or for a process that is being started."""

import copyreg
import io
import multiprocessing.reduction
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from typedmp._ipc import TensorPickler, backing, reduce_by_value, reduce_storage, transports
from typedmp._torch.tensors import Reduction, view_of
from typedmp.sharing._cpu import CpuTransport
from typedmp.sharing._mps import StagedPart
from typedmp.sharing._parcel import Carrier, LendingPart

# Any: the standard library's table of reducers for sockets, connections and the like is private.
_STANDARD: Any = multiprocessing.reduction.ForkingPickler


class SharingPickler(TensorPickler):
    """Shares each CPU storage, and hands its region to `carrier`.

    With `outlast_sender`, device tensors are staged in host memory, since a device's own sharing
    ends with the process.
    """

    def __init__(self, file: io.BytesIO, carrier: Carrier, *, outlast_sender: bool = False) -> None:
        super().__init__(file)
        self.dispatch_table = {**copyreg.dispatch_table, **_STANDARD._extra_reducers}
        self._carrier = carrier
        self._outlast_sender = outlast_sender

    # Any: pickle's protocol is a reduction of any length, or NotImplemented.
    def reducer_override(self, obj: object, /) -> Any:
        if isinstance(obj, LendingPart):
            return obj.reduce(self._carrier)
        return super().reducer_override(obj)

    def reduce_dense(self, tensor: Tensor) -> Reduction:
        if type(transports["cpu"]) is not CpuTransport:
            return super().reduce_on_device(tensor)
        if backing() == "none":
            return reduce_by_value(tensor)
        storage = reduce_storage(tensor.untyped_storage(), self._carrier.attach)
        geometry = (tensor.storage_offset(), tuple(tensor.shape), tensor.stride())
        return _rebuild, (*storage, tensor.dtype, *geometry)

    def reduce_on_device(self, tensor: Tensor) -> Reduction:
        if self._outlast_sender and not tensor.is_meta:
            return StagedPart.open, (StagedPart.export(tensor),)
        return super().reduce_on_device(tensor)


def _rebuild(
    rebuild_storage: Callable[..., UntypedStorage],
    args: tuple[object, ...],
    dtype: torch.dtype,
    offset: int,
    shape: Sequence[int],
    stride: Sequence[int],
) -> Tensor:
    return view_of(rebuild_storage(*args), dtype, offset, shape, stride)
