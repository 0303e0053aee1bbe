"""Which transport serves which type of device."""

from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from typedmp._ipc.sockets.descriptors import PickledForEachProcess


class DeviceTransport(Protocol):
    """What the picklers need of a `typedmp.sharing.Transport`."""

    def share(self, tensor: Tensor, /) -> object: ...
    # Any: every transport has a handle type of its own.
    def open(self, handle: Any, /) -> Tensor: ...
    def release(self, handle: Any, /) -> None: ...


transports: dict[str, DeviceTransport] = {}


@dataclass(frozen=True)
class Exported(PickledForEachProcess):
    """A handle, with the transport that can open it."""

    transport: DeviceTransport
    handle: object

    def open(self) -> Tensor:
        return self.transport.open(self.handle)

    def release(self) -> None:
        self.transport.release(self.handle)


def has_transport(device_type: str) -> bool:
    return device_type in transports


def export(tensor: Tensor) -> Exported:
    """Share `tensor` through the transport that is registered for its device."""
    transport = transports.get(tensor.device.type)
    if transport is None:
        raise TypeError(
            f"no transport is registered for tensors on {tensor.device.type!r}: move the tensor "
            "to the CPU, or call typedmp.sharing.register_transport"
        )
    return Exported(transport, transport.share(tensor))
