"""Which transport serves which kind of device."""

from torch import Tensor

from typedmp._torch.tensors import Reduction


def reduce_on_device(tensor: Tensor) -> Reduction:
    """Reduce a dense tensor through the transport that is registered for its device."""
    raise TypeError(f"no transport is registered for tensors on {tensor.device.type!r}")
