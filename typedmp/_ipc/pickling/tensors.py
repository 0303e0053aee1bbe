"""The one tensor codec: a pickler that reduces every kind of tensor to plain dense ones."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, TypeGuard

import torch
from torch import Tensor

from typedmp._ipc.memory.native import copy_memory, memory_at
from typedmp._ipc.pickling.devices import Exported, export, has_transport
from typedmp._torch.tensors import (
    Reduction,
    is_dense,
    reduce_meta,
    take_apart,
    take_storage_apart,
)

# Any: pickle takes a tuple of any of five lengths, a name, or NotImplemented.
Reduced: TypeAlias = Any
"""What tells a pickler how to rebuild an object."""

_STORAGES = (torch.UntypedStorage, torch.TypedStorage)


class Writable(Protocol):
    """Where a pickler writes."""

    def write(self, data: bytes, /) -> object: ...


class _Shareable(Protocol):
    """What the picklers need of a `typedmp.sharing.Shareable`."""

    def shared_state(self) -> object: ...
    @classmethod
    def from_shared_state(cls, state: object, /) -> object: ...


def is_shareable(value: object) -> TypeGuard[_Shareable]:
    kind = type(value)
    return hasattr(kind, "from_shared_state") and hasattr(kind, "shared_state")


class TensorPickler(pickle.Pickler):
    """Pickles tensors faithfully. A subclass decides how dense CPU elements travel.

    A tensor's `grad`, hooks and inference flag stay behind.
    """

    def __init__(
        self,
        file: Writable,
        *,
        buffer_callback: Callable[[pickle.PickleBuffer], object] | None = None,
    ) -> None:
        super().__init__(file, 5, buffer_callback=buffer_callback)
        self._exported: list[Exported] = []

    def dump(self, obj: object, /) -> None:
        """Pickle `obj`. If that fails, whatever was exported for it is released."""
        try:
            super().dump(obj)
        except BaseException:
            for exported in self._exported:
                exported.release()
            raise
        finally:
            self._exported.clear()

    def reducer_override(self, obj: object, /) -> Reduced:
        """Reduce tensors, storages and `Shareable` objects, and leave all else to pickle."""
        if isinstance(obj, Tensor):
            if not is_dense(obj):
                return take_apart(obj) or NotImplemented
            if obj.is_cpu:
                return self.reduce_dense(obj)
            if obj.is_meta and not has_transport("meta"):
                return reduce_meta(obj)
            return self.reduce_on_device(obj)
        if isinstance(obj, _STORAGES):
            return take_storage_apart(obj)
        if is_shareable(obj):
            return _from_shared_state, (type(obj), obj.shared_state())
        return NotImplemented

    def reduce_dense(self, tensor: Tensor) -> Reduction:
        """Reduce a plain dense CPU tensor of any dtype, strides and size."""
        return reduce_by_value(tensor)

    def reduce_on_device(self, tensor: Tensor) -> Reduction:
        """Reduce a plain dense tensor through the transport for its device."""
        self._exported.append(export(tensor))
        return Exported.open, (self._exported[-1],)


def _from_shared_state(kind: type[_Shareable], state: object) -> object:
    return kind.from_shared_state(state)


def reduce_by_value(tensor: Tensor) -> Reduction:
    """Carry only the elements of a dense CPU tensor, in the pickle itself.

    The order of dimensions in memory, such as channels-last, is kept; gaps and overlaps are not.
    """
    if not tensor.is_contiguous():
        tensor = tensor.clone()
    data = bytes(memory_at(tensor.data_ptr(), tensor.nbytes))
    return _from_bytes, (data, tensor.dtype, tuple(tensor.shape), tensor.stride())


def _from_bytes(
    data: bytes, dtype: torch.dtype, shape: Sequence[int], stride: Sequence[int]
) -> Tensor:
    tensor = torch.empty_strided(shape, stride, dtype=dtype, device="cpu")
    if data:
        copy_memory(tensor.data_ptr(), data, len(data))
    return tensor
