"""The transport for CPU tensors."""

from collections.abc import Callable

from torch import Tensor, UntypedStorage

from typedmp._ipc import (
    DescriptorSink,
    Lendable,
    RegionSource,
    borrow_region,
    inherit_region,
    lender,
    make_shared,
    reduce_storage,
)
from typedmp.sharing._handles import CpuHandle, content_of, require_device
from typedmp.sharing._value import Geometry, Part, SharedValue


class CpuTransport:
    """Shares a CPU tensor in place, by moving its storage into nameless shared memory.

    Example:
        >>> import torch
        >>> from typedmp.sharing import CpuTransport
        >>> transport = CpuTransport()
        >>> transport.open(transport.share(torch.ones(2))).is_shared()
        True
    """

    device_type: str = "cpu"

    def share(self, tensor: Tensor, /) -> CpuHandle:
        """A handle on `tensor`, whose whole storage is now shared."""
        require_device(tensor, "cpu", "meta")
        return CpuHandle(
            tensor.device, tensor.dtype, SharedValue.pack(tensor, "cpu", HostPart.export)
        )

    def open(self, handle: CpuHandle, /) -> Tensor:
        """A tensor on the same memory."""
        return content_of(handle).open()

    def release(self, handle: CpuHandle, /) -> None:
        """Let go of the memory. Tensors that are open stay valid."""
        content_of(handle).release()


class HostPart(Lendable):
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

    def reduce(self, sink: DescriptorSink | None) -> tuple[Callable[..., Part], tuple[object, ...]]:
        attach = self._attach if sink is None else sink.attach
        return _rebuild, (*reduce_storage(self._storage, attach), self._geometry)

    def _attach(self, source: RegionSource) -> object:
        return inherit_region(source) or borrow_region(source, self.remember(lender.lend(source)))


def _rebuild(
    rebuild_storage: Callable[..., UntypedStorage], args: tuple[object, ...], geometry: Geometry
) -> Part:
    return HostPart(rebuild_storage(*args), geometry)
