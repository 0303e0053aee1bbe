"""What a handle holds: a value, with each of its dense tensors replaced by a shared part."""

import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor, UntypedStorage

from typedmp._ipc import Attachment, TensorPickler, lender, ship
from typedmp._ipc.sockets.lender import Escrow, Ticket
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


class Carrier(Protocol):
    """A message that can take descriptors along with its bytes."""

    def attach(self, attachment: Attachment, /) -> object:
        """Take a region along. The result loads as that region, or as its key."""
        ...

    def escrow(self) -> Escrow | None:
        """What ends this message's loans if it is never loaded."""


class LendingPart:
    """A part that makes a loan each time it is pickled, unless a carrier makes that needless."""

    def __init__(self) -> None:
        self._tickets: list[Ticket] = []

    def reduce(self, carrier: Carrier | None) -> tuple[Callable[..., Part], tuple[object, ...]]:
        raise NotImplementedError  # not an ABC, whose isinstance is too slow for a pickler

    def __reduce__(self) -> tuple[Callable[..., Part], tuple[object, ...]]:
        return self.reduce(None)

    def release(self) -> None:
        while self._tickets:
            lender.revoke(self._tickets.pop())

    def remember(self, ticket: Ticket) -> Ticket:
        self._tickets = [*filter(lender.is_outstanding, self._tickets), ticket]
        return ticket


class Parcel:
    """A value whose tensors are shared. Any pickler carries it without copying them."""

    def __init__(self, payload: bytes, parts: list[Part]) -> None:
        self._payload = payload
        self._parts: list[Part] | None = parts

    @classmethod
    def pack(cls, value: object, device_type: str = "", export: "Export" = ship) -> Self:
        """Export the tensors on `device_type` with `export`, and others by their transports."""
        file = io.BytesIO()
        packer = _Packer(file, device_type, export)
        try:
            packer.dump(value)
        except BaseException:
            cls(b"", packer.parts).release()
            raise
        return cls(file.getvalue(), packer.parts)

    # Any: the value's type is kept by the handle.
    def open(self) -> Any:
        return _Unpacker(self._payload, self._live_parts()).load()

    def release(self) -> None:
        parts, self._parts = self._parts or [], None
        for part in parts:
            part.release()

    def __reduce__(self) -> tuple[type[Self], tuple[bytes, list[Part]]]:
        return type(self), (self._payload, self._live_parts())

    def _live_parts(self) -> list[Part]:
        if self._parts is None:
            raise ValueError("this handle has been released")
        return self._parts


Export = Callable[[Tensor], Part]


def _part(index: int) -> Tensor:
    raise pickle.UnpicklingError("a parcel's payload can be loaded only by its parcel")


class _Packer(TensorPickler):
    def __init__(self, file: io.BytesIO, device_type: str, export: Export) -> None:
        super().__init__(file)
        self._device_type = device_type
        self._export = export
        self.parts: list[Part] = []

    def reduce_dense(self, tensor: Tensor) -> Reduction:
        export = self._export if tensor.device.type == self._device_type else ship
        self.parts.append(export(tensor))
        return _part, (len(self.parts) - 1,)

    reduce_on_device = reduce_dense


class _Unpacker(pickle.Unpickler):
    def __init__(self, payload: bytes, parts: list[Part]) -> None:
        super().__init__(io.BytesIO(payload))
        self._parts = parts

    def find_class(self, module_name: str, global_name: str, /) -> Any:
        found = super().find_class(module_name, global_name)
        parts = self._parts  # not `self`: the memo would make a cycle that holds the tensors

        def open_part(index: int) -> Tensor:
            return parts[index].open()

        return open_part if found is _part else found
