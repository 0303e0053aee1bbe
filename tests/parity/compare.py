"""Equality of batches in everything a program can see: containers, dtypes, layout and values."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import torch


def describe(value):
    if isinstance(value, torch.Tensor):
        return type(value), value.dtype, value.layout, value.requires_grad, _values(value.detach())
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, value.flags.writeable, value.tolist()
    if isinstance(value, Mapping):
        return type(value), [(key, describe(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [describe(item) for item in value]
    if dataclasses.is_dataclass(value):
        return type(value), describe(vars(value))
    return type(value), value


def _values(tensor):
    if tensor.is_nested:
        return [_values(part) for part in tensor.unbind()]
    if tensor.is_quantized:
        return tensor.qscheme(), _values(tensor.dequantize())
    dense = (
        tensor.to_dense().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)
    )
    return tuple(tensor.shape), dense.reshape(-1).view(torch.uint8).numpy().tobytes()
