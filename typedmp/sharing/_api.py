"""Sharing, opening and releasing, whatever the device."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from torch import Tensor

from typedmp._ipc import export, has_transport, is_shareable, transports
from typedmp.sharing._cpu import CpuTransport
from typedmp.sharing._cuda import CudaTransport
from typedmp.sharing._handles import (
    CpuHandle,
    CudaHandle,
    CustomHandle,
    Handle,
    MpsHandle,
    Shared,
    content_of,
)
from typedmp.sharing._mps import MpsTransport
from typedmp.sharing._protocols import Shareable, Transport
from typedmp.sharing._value import SharedValue

T = TypeVar("T")
H = TypeVar("H")
# Any: the state's type does not matter to those who share the container.
ShareableT = TypeVar("ShareableT", bound=Shareable[Any])

_BUILT_IN = (CpuTransport, CudaTransport, MpsTransport)
transports.update({transport.device_type: transport() for transport in _BUILT_IN})


@overload
def share(value: Tensor, /) -> Handle: ...
@overload
def share(value: ShareableT, /) -> Shared[ShareableT]: ...
def share(value: object, /) -> Handle | Shared[object]:
    """A handle on a tensor of any kind, or on a `Shareable` container, that any pickler can carry.

    A handle keeps its memory alive, as a tensor does. So does each pickle of it, until that is
    loaded or `release` is called. Unless it goes through a `typedmp.multiprocessing` queue or
    pipe, this process must still be running when the pickle is loaded.
    """
    if isinstance(value, Tensor):
        return _share_tensor(value)
    if is_shareable(value):
        return Shared(SharedValue.pack(value))
    raise TypeError(
        "share() takes a tensor, or an object with shared_state() and from_shared_state(), "
        f"not {type(value).__name__}"
    )


def _share_tensor(tensor: Tensor) -> Handle:
    if tensor.is_meta and not has_transport("meta"):
        return CpuTransport().share(tensor)
    exported = export(tensor)
    if isinstance(exported.handle, CpuHandle | CudaHandle | MpsHandle) and (
        type(exported.transport) in _BUILT_IN
    ):
        return exported.handle
    return CustomHandle(tensor.device, tensor.dtype, exported)


@overload
def open_shared(handle: Handle, /) -> Tensor: ...
@overload
def open_shared(handle: Shared[T], /) -> T: ...
def open_shared(handle: Handle | Shared[object], /) -> object:
    """The tensor or container behind `handle`, in this process. It may be opened many times."""
    return content_of(handle).open()


def release(handle: Handle | Shared[object], /) -> None:
    """Let go of what `handle` holds, including its pickles that have not been loaded.

    Tensors that are open stay valid. Needed only for pickles that will never be loaded.
    """
    content_of(handle).release()


def register_transport(transport: Transport[H], /) -> Callable[[], None]:
    """Use `transport` for tensors on its device type, and return a function that undoes this."""
    missing = [
        name for name in ("device_type", "share", "open", "release") if not hasattr(transport, name)
    ]
    if missing or isinstance(transport, type):
        lack = f"lacks {', '.join(missing)}" if missing else "is a class, not an instance"
        raise TypeError(f"{transport!r} is not a Transport: it {lack}")
    device_type = transport.device_type
    previous = transports.get(device_type)
    transports[device_type] = transport

    def undo() -> None:
        if previous is None:
            transports.pop(device_type, None)
        else:
            transports[device_type] = previous

    return undo
