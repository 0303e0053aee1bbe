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

    Args:
        value: The tensor or container. CPU tensors are moved into shared memory, in place.

    Raises:
        TypeError: If `value` is neither, or is on a device that has no transport.
        RuntimeError: If a tensor requires grad and is not a leaf.
        OSError: If there is no shared memory.

    Example:
        >>> import torch
        >>> from typedmp.sharing import open_shared, share
        >>> weights = torch.zeros(2)
        >>> _ = open_shared(share(weights)).add_(1)
        >>> weights
        tensor([1., 1.])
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
    """The tensor or container behind `handle`, in this process. It may be opened many times.

    Args:
        handle: What `share` returned, or a loaded pickle of it.

    Raises:
        TypeError: If it is not a handle.
        ValueError: If it has been released.

    Example:
        >>> import torch
        >>> from typedmp.sharing import open_shared, share
        >>> open_shared(share(torch.ones(2)))
        tensor([1., 1.])
    """
    return content_of(handle).open()


def release(handle: Handle | Shared[object], /) -> None:
    """Let go of what `handle` holds, including its pickles that have not been loaded.

    Tensors that are open stay valid. Needed only for pickles that will never be loaded.

    Args:
        handle: What `share` returned, or a loaded pickle of it.

    Raises:
        TypeError: If it is not a handle.

    Example:
        >>> import torch
        >>> from typedmp.sharing import open_shared, release, share
        >>> handle = share(torch.ones(2))
        >>> opened = open_shared(handle)
        >>> release(handle)
        >>> opened
        tensor([1., 1.])
    """
    content_of(handle).release()


def register_transport(transport: Transport[H], /) -> Callable[[], None]:
    """Use `transport` for tensors on its device type, and return a function that undoes this.

    Args:
        transport: An instance, which has to be picklable.

    Raises:
        TypeError: If it lacks a member of `Transport`, or is a class.

    Example:
        >>> import torch
        >>> from typedmp.sharing import CpuTransport, register_transport, share
        >>> class Counting(CpuTransport):
        ...     shared = 0
        ...
        ...     def share(self, tensor):
        ...         self.shared += 1
        ...         return super().share(tensor)
        >>> undo = register_transport(counting := Counting())
        >>> share(torch.ones(2)).kind, counting.shared
        ('custom', 1)
        >>> undo()
    """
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
