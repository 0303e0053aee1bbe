"""The transport for CPU tensors."""

import multiprocessing.context
import multiprocessing.reduction
import sys
import weakref
from collections.abc import Callable
from typing import Any

from torch import Tensor, UntypedStorage

from typedmp._ipc import (
    Attachment,
    Descriptor,
    Region,
    lender,
    make_shared,
    map_region,
    reduce_storage,
)
from typedmp._ipc.sockets.lender import Ticket
from typedmp.sharing._handles import CpuHandle, content_of, require_device
from typedmp.sharing._parcel import Carrier, Geometry, LendingPart, Parcel, Part

# A fork server takes about 250 descriptors with each request, and the program has its own to pass.
_MOST_INHERITED = 64


class CpuTransport:
    """Shares a CPU tensor in place, by moving its storage into nameless shared memory."""

    device_type: str = "cpu"

    def share(self, tensor: Tensor, /) -> CpuHandle:
        """A handle on `tensor`, whose whole storage is now shared."""
        require_device(tensor, "cpu", "meta")
        return CpuHandle(tensor.device, tensor.dtype, Parcel.pack(tensor, "cpu", HostPart.export))

    def open(self, handle: CpuHandle, /) -> Tensor:
        """A tensor on the same memory."""
        return content_of(handle).open()

    def release(self, handle: CpuHandle, /) -> None:
        """Let go of the memory. Tensors that are open stay valid."""
        content_of(handle).release()


class HostPart(LendingPart):
    """A dense tensor in shared host memory."""

    def __init__(self, storage: UntypedStorage, geometry: Geometry) -> None:
        super().__init__()
        self._storage = storage
        self._geometry = geometry

    @classmethod
    def export(cls, tensor: Tensor) -> Part:
        make_shared(tensor.untyped_storage())
        return cls(tensor.untyped_storage(), Geometry.of(tensor))

    def open(self) -> Tensor:
        return self._geometry.on(self._storage)

    def reduce(self, carrier: Carrier | None) -> tuple[Callable[..., Part], tuple[object, ...]]:
        attach = self._attach if carrier is None else carrier.attach
        return _rebuild, (*reduce_storage(self._storage, attach), self._geometry)

    def _attach(self, attachment: Attachment) -> object:
        return inherit(attachment) or borrow(attachment, self.remember(lender.lend(attachment)))


def _rebuild(
    rebuild_storage: Callable[..., UntypedStorage], args: tuple[object, ...], geometry: Geometry
) -> Part:
    return HostPart(rebuild_storage(*args), geometry)


class Call:
    """Loads as the result of a call."""

    def __init__(self, function: Callable[..., object], *args: object, keep: object = None) -> None:
        self._reduction = (function, args)
        self._keep = keep

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self._reduction


def borrow(attachment: Attachment, ticket: Ticket) -> Call:
    """What loads as a lent region."""
    return Call(_map_borrowed, ticket, attachment.key, attachment.size)


def _map_borrowed(ticket: Ticket, key: bytes, size: int) -> Region:
    return map_region(lender.fetch(ticket, key, size))


_inherited: weakref.WeakKeyDictionary[object, dict[bytes, Call]] = weakref.WeakKeyDictionary()


def inherit(attachment: Attachment) -> Call | None:
    """What loads as a region in the process being started, if one is and it has room."""
    starting = multiprocessing.context.get_spawning_popen()
    if starting is None or sys.platform == "win32":
        return None
    passed = _inherited.setdefault(starting, {})
    if attachment.key not in passed and len(passed) < _MOST_INHERITED:
        duplicate = multiprocessing.reduction.DupFd(attachment.descriptor.number)
        # Only the number is recorded, so the descriptor must stay open until the start.
        passed[attachment.key] = Call(
            _map_inherited, duplicate, attachment.key, attachment.size, keep=attachment
        )
    return passed.get(attachment.key)


def forget_inherited(started: object) -> None:
    """Close what was kept open for a process that has now started."""
    _inherited.pop(started, None)


# Any: each start method has its own private class for an inherited descriptor.
def _map_inherited(duplicate: Any, key: bytes, size: int) -> Region:
    return map_region(Attachment(key, size, Descriptor(duplicate.detach())))
