"""Brings tensors into the one form that the backends handle correctly, and results back."""

import torch
from torch import Tensor

from typedmp.distributed._state import GroupState
from typedmp.nccl import _checks
from typedmp.nccl._ops import REDUCIBLE

_NUMBERS = REDUCIBLE - {torch.bool}


def is_ready(state: GroupState, tensor: Tensor) -> bool:
    """Whether `tensor` can go to the backend as it is, with nothing more to check about it.

    This is a shortcut for the common case. The general steps below reach the same answer, but add
    several percent to the time of a transfer.
    """
    return (
        not state.check
        and type(tensor) is Tensor
        and tensor.dtype in _NUMBERS
        and tensor.device in state.direct_devices
        and tensor.layout is torch.strided
        and tensor.is_contiguous()
        and not (tensor.requires_grad or tensor.is_nested or tensor.is_neg())
    )


def fits(state: GroupState, out: Tensor | None, tensor: Tensor) -> bool:
    """Whether the argument `out` is None, or `is_ready` for elements of `tensor`."""
    return out is None or (
        is_ready(state, out)
        and not out.is_inference()
        and out.dtype is tensor.dtype
        and out.get_device() == tensor.get_device()
    )


def as_1d(tensor: Tensor) -> Tensor:
    """Return a tensor that `is_ready` in one dimension."""
    return tensor if tensor.ndim == 1 else tensor.view(-1)


def readable(name: str, tensor: object) -> Tensor:
    """Return `tensor`, which must be one whose elements can be sent."""
    checked = _checks.dense(name, tensor)
    if checked.is_meta:
        raise ValueError(f"{name} is on the meta device and has no data")
    return checked


def check_writable(name: str, tensor: Tensor) -> None:
    """Refuse a tensor that cannot hold a different value in each element."""
    if not tensor.is_contiguous() and any(
        stride == 0 and size > 1 for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    ):
        raise ValueError(f"{name} is an expanded view, which cannot hold a result: clone it")


def output(out: object, tensor: Tensor) -> Tensor | None:
    """Return the argument `out`, which must be None or able to hold elements of `tensor`."""
    if out is None:
        return None
    checked = readable("out", out)
    _checks.same_dtype("out", checked, "tensor", tensor)
    check_writable("out", checked)
    if checked.is_inference() and not torch.is_inference_mode_enabled():
        raise ValueError("out is an inference tensor, which is written only in inference mode")
    return checked


def rows_per_rank(state: GroupState, tensor: Tensor) -> int:
    """Return the length of each rank's equal part of `tensor`."""
    if tensor.dim() == 0 or tensor.shape[0] % state.size:
        raise ValueError(
            f"tensor has shape {tuple(tensor.shape)}, "
            f"whose first dimension cannot be split evenly over {state.size} ranks"
        )
    return tensor.shape[0] // state.size


def travel_device(state: GroupState, tensor: Tensor) -> torch.device:
    """Return the device on which the elements of `tensor` travel."""
    device = state.device if tensor.device.type == state.device.type else tensor.device
    return device if device in state.direct_devices else state.control_device


def buffer_for(tensor: Tensor, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Return `tensor` if a backend can work on its memory, or else an empty tensor of its shape.

    The backends take the bytes from the first element on, whatever the strides and flags say.
    """
    dtype = dtype or tensor.dtype
    plain = tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())
    if plain and tensor.device == device and tensor.dtype is dtype:
        return tensor
    return torch.empty(tensor.shape, dtype=dtype, device=device)


def staged(tensor: Tensor, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """Return a `buffer_for` that holds the values of `tensor`."""
    return store(buffer_for(tensor, device, dtype), tensor)


def store(tensor: Tensor, values: Tensor) -> Tensor:
    """Copy `values` into `tensor`, unseen by autograd as the backends' own writes are."""
    if tensor is not values:
        with torch.inference_mode():
            tensor.copy_(values)
    return tensor


def numbers(tensor: Tensor) -> Tensor:
    """Return a staged tensor as real numbers, to be reduced."""
    data = tensor.detach() if tensor.requires_grad else tensor
    return torch.view_as_real(data) if data.is_complex() else data


def flat(tensor: Tensor) -> Tensor:
    """Return a staged tensor in one dimension, as bytes if the backends lack its dtype."""
    data = tensor.detach() if tensor.requires_grad else tensor
    if data.stride() != (1,):
        data = data.as_strided((data.numel(),), (1,))
    return data if data.dtype in REDUCIBLE else data.view(torch.uint8)
