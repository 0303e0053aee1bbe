"""The transport for MPS tensors, which cannot be shared and so are staged in host memory."""

from dataclasses import dataclass

import torch
from torch import Tensor

from typedmp._devices import present_device
from typedmp.sharing._cpu import HostPart
from typedmp.sharing._handles import MpsHandle, content_of, require_device
from typedmp.sharing._value import Part, SharedValue


class MpsTransport:
    """Copies an MPS tensor into shared host memory, and from there onto the receiver's MPS.

    Example:
        >>> import torch
        >>> from typedmp.sharing import MpsTransport
        >>> transport = MpsTransport()
        >>> handle = transport.share(torch.ones(2, device="mps"))  # doctest: +SKIP
        >>> transport.open(handle).device.type  # doctest: +SKIP
        'mps'
    """

    device_type: str = "mps"

    def share(self, tensor: Tensor, /) -> MpsHandle:
        """A handle on the values that `tensor` has now."""
        require_device(tensor, "mps")
        return MpsHandle(
            tensor.device, tensor.dtype, SharedValue.pack(tensor, "mps", StagedPart.export)
        )

    def open(self, handle: MpsHandle, /) -> Tensor:
        """A new MPS tensor with those values."""
        return content_of(handle).open()

    def release(self, handle: MpsHandle, /) -> None:
        """Let go of the staged copy."""
        content_of(handle).release()


@dataclass(frozen=True)
class StagedPart:
    """A host copy of a dense tensor on any device."""

    staged: Part
    device: torch.device

    @classmethod
    def export(cls, tensor: Tensor) -> Part:
        # Both copies block, so neither side's memory can be freed under them.
        return cls(HostPart.export(tensor.cpu()), tensor.device)

    def open(self) -> Tensor:
        return self.staged.open().to(present_device(self.device))

    def release(self) -> None:
        self.staged.release()
