"""Argument checks that run before any backend, and name the tensor at fault."""

import operator
from collections.abc import Collection
from typing import SupportsIndex, cast

import torch
from torch import Tensor

from typedmp.nccl._ops import REDUCIBLE, ReduceOp

_DEVICE_TYPES = ("cuda", "cpu", "mps")
_DTYPES = REDUCIBLE | {torch.float8_e4m3fn, torch.float8_e5m2}


def as_list(name: str, items: object, count: int | None = None) -> list[object]:
    """Return `items`, which must be a collection with `count` members, as a list."""
    if isinstance(items, Tensor) or not isinstance(items, Collection):
        kind = type(items).__name__
        raise TypeError(f"{name} must be a sequence with one item for each device, not a {kind}")
    members = list(cast("Collection[object]", items))  # isinstance leaves the members unknown
    if count is not None and len(members) != count:
        raise ValueError(f"{name} has {len(members)} items, but inputs has {count}")
    return members


def dense(name: str, tensor: object) -> Tensor:
    """Return `tensor`, which must be an ordinary strided one."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not a {type(tensor).__name__}")
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        raise TypeError(f"{name} must be dense, not sparse, nested or quantized")
    return tensor


def index(name: str, value: object, count: int) -> None:
    """Check that `value` picks one of `count` ranks."""
    if type(value) is int and 0 <= value < count:
        return
    # A bool or a ReduceOp here is an argument in the wrong place.
    if not isinstance(value, SupportsIndex) or isinstance(value, bool | ReduceOp):
        raise TypeError(f"{name} must be an int, not {value!r}")
    if not 0 <= operator.index(value) < count:
        raise ValueError(f"{name} must be from 0 to {count - 1}, not {value}")


def _holds_parts(whole: torch.Size, part: torch.Size, count: int) -> bool:
    """Whether `whole` is `count` of `part`: stacked, joined along dimension 0, or flattened."""
    return (
        (len(part) > 0 and whole == (count * part[0], *part[1:]))
        or whole == (count, *part)
        or whole == (count * part.numel(),)
    )


def inputs(tensors: object) -> list[Tensor]:
    """Return the inputs of a collective, which must be alike and each on a GPU of its own."""
    checked = [_plain(f"inputs[{i}]", item) for i, item in enumerate(as_list("inputs", tensors))]
    if not checked:
        raise ValueError("inputs is empty")
    first = checked[0]
    users: dict[torch.device, int] = {}
    for i, tensor in enumerate(checked):
        same_dtype(f"inputs[{i}]", tensor, "inputs[0]", first)
        same_shape(f"inputs[{i}]", tensor, "inputs[0]", first)
        if tensor.is_cuda != first.is_cuda:
            raise ValueError(
                f"inputs[{i}] is on {tensor.device} and inputs[0] on {first.device}: "
                "either all tensors are on GPUs or none is"
            )
        if tensor.is_cuda and (other := users.setdefault(tensor.device, i)) != i:
            raise ValueError(
                f"inputs[{i}] and inputs[{other}] are both on {tensor.device}: "
                "NCCL takes one tensor for each GPU"
            )
    return checked


def output(name: str, tensor: object, sources: list[Tensor], rank: int) -> Tensor:
    """Return the output of one rank, which must have its input's dtype and device."""
    checked, source = _plain(name, tensor), sources[rank]
    same_dtype(name, checked, f"inputs[{rank}]", source)
    if checked.device != source.device:
        raise ValueError(f"{name} is on {checked.device}, but inputs[{rank}] is on {source.device}")
    return checked


def outputs(tensors: object, sources: list[Tensor]) -> list[Tensor]:
    """Return one output for each input, all of one shape."""
    items = as_list("outputs", tensors, len(sources))
    checked = [output(f"outputs[{i}]", item, sources, i) for i, item in enumerate(items)]
    owners: dict[int, int] = {}
    for i, tensor in enumerate(checked):
        same_shape(f"outputs[{i}]", tensor, "outputs[0]", checked[0])
        if (other := owners.setdefault(id(tensor), i)) != i:
            raise ValueError(f"outputs[{i}] and outputs[{other}] are the same tensor")
    return checked


def same_shape(name: str, tensor: Tensor, model_name: str, model: Tensor) -> None:
    """Check that `tensor` has the shape of `model`."""
    if tensor.shape != model.shape:
        raise ValueError(
            f"{name} has shape {tuple(tensor.shape)}, but {model_name} has {tuple(model.shape)}"
        )


def parts(whole_name: str, whole: Tensor, part_name: str, part: Tensor, count: int) -> None:
    """Check that `whole` has room for exactly `count` of `part`."""
    if not _holds_parts(whole.shape, part.shape, count):
        raise ValueError(
            f"{whole_name} has shape {tuple(whole.shape)}, which is not {count} times the shape "
            f"{tuple(part.shape)} of {part_name}, whether stacked, concatenated or flattened"
        )


def same_dtype(name: str, tensor: Tensor, model_name: str, model: Tensor) -> None:
    """Check that `tensor` has the dtype of `model`."""
    if tensor.dtype != model.dtype:
        raise TypeError(f"{name} is {tensor.dtype}, but {model_name} is {model.dtype}")


def _plain(name: str, item: object) -> Tensor:
    tensor = dense(name, item)
    if tensor.device.type not in _DEVICE_TYPES:
        raise ValueError(f"{name} is on {tensor.device}, not on a CUDA, CPU or MPS device")
    if tensor.dtype not in _DTYPES:
        raise TypeError(f"{name} is {tensor.dtype}, which NCCL cannot carry")
    if not tensor.is_contiguous():
        raise ValueError(f"{name} is not contiguous: its strides are {tensor.stride()}")
    if tensor.is_neg():
        raise ValueError(f"{name} is a lazily negated view: call resolve_neg() on it")
    return tensor
