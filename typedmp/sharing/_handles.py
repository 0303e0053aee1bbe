"""The handles that `share` returns."""

from dataclasses import dataclass, field
from typing import Generic, Literal, TypeAlias, TypeVar

import torch

from typedmp._ipc import Exported
from typedmp.sharing._value import SharedValue

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True, eq=False)
class _TensorHandle:
    device: torch.device
    """Where the tensor is, and where it will be when opened."""
    dtype: torch.dtype
    """The tensor's dtype."""
    _content: SharedValue | Exported = field(repr=False)


@dataclass(frozen=True, eq=False)
class CpuHandle(_TensorHandle):
    """A tensor in shared memory. Writes show in every process that opens it.

    Example:
        >>> import torch
        >>> from typedmp.sharing import share
        >>> handle = share(torch.ones(2))
        >>> handle.kind, handle.dtype
        ('cpu', torch.float32)
    """

    kind: Literal["cpu"] = "cpu"
    """Tells the classes of handle apart."""


@dataclass(frozen=True, eq=False)
class CudaHandle(_TensorHandle):
    """A tensor in CUDA memory. Writes are shared, and its process must outlive its users.

    Example:
        >>> import torch
        >>> from typedmp.sharing import share
        >>> share(torch.ones(2, device="cuda")).kind  # doctest: +SKIP
        'cuda'
    """

    kind: Literal["cuda"] = "cuda"
    """Tells the classes of handle apart."""


@dataclass(frozen=True, eq=False)
class MpsHandle(_TensorHandle):
    """A copy of an MPS tensor, staged in host memory. Writes are not shared.

    Example:
        >>> import torch
        >>> from typedmp.sharing import share
        >>> share(torch.ones(2, device="mps")).kind  # doctest: +SKIP
        'mps'
    """

    kind: Literal["mps"] = "mps"
    """Tells the classes of handle apart."""


@dataclass(frozen=True, eq=False)
class CustomHandle(_TensorHandle):
    """A tensor that was shared by a transport given to `register_transport`.

    Example:
        >>> import torch
        >>> from typedmp.sharing import CpuTransport, register_transport, share
        >>> class Mine(CpuTransport): ...
        >>> undo = register_transport(Mine())
        >>> share(torch.ones(2)).kind
        'custom'
        >>> undo()
    """

    kind: Literal["custom"] = "custom"
    """Tells the classes of handle apart."""


Handle: TypeAlias = CpuHandle | CudaHandle | MpsHandle | CustomHandle
"""A picklable reference to a shared tensor. Match on its class or on its `kind`."""


@dataclass(frozen=True, eq=False)
class Shared(Generic[T_co]):
    """A picklable reference to a `Shareable` container of type `T_co`.

    Example:
        >>> from typedmp.sharing import Shareable, Shared, open_shared
        >>> def state_of(handle: Shared[Shareable[int]]) -> int:
        ...     return open_shared(handle).shared_state()
    """

    _content: SharedValue = field(repr=False)


def content_of(handle: "Handle | Shared[object]") -> SharedValue | Exported:
    content = getattr(handle, "_content", None)
    if not isinstance(content, SharedValue | Exported):
        raise TypeError(f"expected a handle from share(), not {type(handle).__name__}")
    return content


def require_device(tensor: torch.Tensor, *device_types: str) -> None:
    if tensor.device.type not in device_types:
        raise ValueError(f"the {device_types[0]} transport cannot share a {tensor.device} tensor")
