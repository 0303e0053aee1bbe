"""What a handle holds: a value, with each of its dense tensors replaced by a shared part."""

import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor, UntypedStorage

from typedmp._ipc import TensorPickler, export
from typedmp._torch.tensors import Reduction, view_of


class Geometry(NamedTuple):
    """How a dense tensor lies on its storage."""

    dtype: torch.dtype
    offset: int
    shape: Sequence[int]
    stride: Sequence[int]

    @classmethod
    def of(cls, tensor: Tensor) -> Self:
        return cls(tensor.dtype, int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride())

    def on(self, storage: UntypedStorage) -> Tensor:
        return view_of(storage, *self)


class Part(Protocol):
    """One dense tensor, in a form that any pickler can carry."""

    def open(self) -> Tensor: ...
    def release(self) -> None: ...


class SharedValue:
    """A value whose tensors are shared. Any pickler carries it without copying them."""

    def __init__(self, pickled: bytes, parts: list[Part]) -> None:
        self._pickled = pickled
        self._parts: list[Part] | None = parts

    @classmethod
    def pack(cls, value: object, device_type: str = "", exporter: "Exporter" = export) -> Self:
        """Export the tensors on `device_type` with `exporter`, and others by their transports."""
        file = io.BytesIO()
        pickler = _PartPickler(file, device_type, exporter)
        try:
            pickler.dump(value)
        except BaseException:
            cls(b"", pickler.parts).release()
            raise
        return cls(file.getvalue(), pickler.parts)

    # Any: the value's type is kept by the handle.
    def open(self) -> Any:
        return _PartUnpickler(self._pickled, self._live_parts()).load()

    def release(self) -> None:
        parts, self._parts = self._parts or [], None
        for part in parts:
            part.release()

    def __reduce__(self) -> tuple[type[Self], tuple[bytes, list[Part]]]:
        return type(self), (self._pickled, self._live_parts())

    def _live_parts(self) -> list[Part]:
        if self._parts is None:
            raise ValueError("this handle has been released")
        return self._parts


Exporter = Callable[[Tensor], Part]


def _part(index: int) -> Tensor:
    raise pickle.UnpicklingError("this pickle can be loaded only by the handle that holds it")


class _PartPickler(TensorPickler):
    """Pickles a value with each dense tensor replaced by the number of a shared part."""

    def __init__(self, file: io.BytesIO, device_type: str, exporter: Exporter) -> None:
        super().__init__(file)
        self._device_type = device_type
        self._exporter = exporter
        self.parts: list[Part] = []

    def reduce_dense(self, tensor: Tensor) -> Reduction:
        exporter = self._exporter if tensor.device.type == self._device_type else export
        self.parts.append(exporter(tensor))
        return _part, (len(self.parts) - 1,)

    reduce_on_device = reduce_dense


class _PartUnpickler(pickle.Unpickler):
    """Loads such a pickle, and opens the parts."""

    def __init__(self, pickled: bytes, parts: list[Part]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._parts = parts

    def find_class(self, module_name: str, global_name: str, /) -> object:
        found = super().find_class(module_name, global_name)
        parts = self._parts  # not `self`: the memo would make a cycle that holds the tensors

        def open_part(index: int) -> Tensor:
            return parts[index].open()

        return open_part if found is _part else found
