"""The one tensor codec: a pickler that reduces every kind of tensor to plain dense ones."""

import ctypes
import pickle
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from typedmp._torch.tensors import (
    Reduction,
    is_dense,
    reduce_meta,
    take_apart,
    take_storage_apart,
)
from typedmp.sharing._registry import reduce_on_device

_STORAGES = (torch.UntypedStorage, torch.TypedStorage)


class _Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


class TensorPickler(pickle.Pickler):
    """Pickles tensors faithfully. A subclass decides how dense CPU elements travel.

    A tensor's `grad`, hooks and inference flag stay behind.
    """

    def __init__(
        self,
        file: _Writable,
        *,
        buffer_callback: Callable[[pickle.PickleBuffer], object] | None = None,
    ) -> None:
        super().__init__(file, 5, buffer_callback=buffer_callback)

    # Any: pickle's protocol is a reduction of any length, or NotImplemented.
    def reducer_override(self, obj: object, /) -> Any:
        """Reduce tensors and storages, and leave all else to pickle."""
        if isinstance(obj, Tensor):
            if not is_dense(obj):
                return take_apart(obj) or NotImplemented
            if obj.is_cpu:
                return self.reduce_dense(obj)
            return reduce_meta(obj) if obj.is_meta else reduce_on_device(obj)
        if isinstance(obj, _STORAGES):
            return take_storage_apart(obj)
        return NotImplemented

    def reduce_dense(self, tensor: Tensor) -> Reduction:
        """Reduce a plain dense CPU tensor of any dtype, strides and size."""
        return reduce_by_value(tensor)


def reduce_by_value(tensor: Tensor) -> Reduction:
    """Carry only the elements of a dense CPU tensor, in the pickle itself.

    The order of dimensions in memory, such as channels-last, is kept; gaps and overlaps are not.
    """
    if not tensor.is_contiguous():
        tensor = tensor.clone()
    size = tensor.nbytes
    data = ctypes.string_at(tensor.data_ptr(), size) if size < 1 << 31 else _copy_out(tensor)
    return _from_bytes, (data, tensor.dtype, tuple(tensor.shape), tensor.stride())


def _copy_out(tensor: Tensor) -> bytes:
    # string_at takes its length as a C int.
    return (ctypes.c_char * tensor.nbytes).from_address(tensor.data_ptr()).raw


def _from_bytes(
    data: bytes, dtype: torch.dtype, shape: Sequence[int], stride: Sequence[int]
) -> Tensor:
    tensor = torch.empty_strided(shape, stride, dtype=dtype, device="cpu")
    if data:
        ctypes.memmove(tensor.data_ptr(), data, len(data))
    return tensor
