"""Two ways to read a batch: a cheap one for timed runs, and an exact one for comparing."""

import hashlib
import io
import pickle
import types
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from typedmp._devices import map_leaves

_PAGE = 4096


def tensors_in(batch: object) -> list[Tensor]:
    """The tensors in a batch of any structure."""
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    map_leaves(batch, lambda node: isinstance(node, Tensor), note)
    return found


def touch(batch: object) -> float:
    """Add up one value from each page of every tensor.

    Shared memory costs its reader nothing until it is read, so a timed run has to read it.
    """
    total = 0.0
    for tensor in tensors_in(batch):
        try:
            array = tensor.numpy()
        except (TypeError, RuntimeError):  # NumPy has no such dtype or layout
            if tensor.dtype != torch.bfloat16 or tensor.is_nested or tensor.layout != torch.strided:
                continue
            array = tensor.detach().cpu().view(torch.int16).numpy()
        total += abs(sum(array.flat[:: _PAGE // array.itemsize].tolist()))
    return total


def digest(batch: object) -> bytes | None:
    """A hash of every container, dtype, shape and value. None if the batch cannot be pickled.

    Where the values lie in memory, and which objects are one and the same, makes no difference.
    """
    file = io.BytesIO()
    pickler = _ValuePickler(file)
    pickler.fast = True  # keeps no record of identity
    try:
        pickler.dump(batch)
    except Exception:
        return None
    return _hash(file.getvalue())


class _ValuePickler(pickle.Pickler):
    def persistent_id(self, obj: Any) -> object:  # Any: pickle asks about every object
        kind: type = obj.__class__
        if issubclass(kind, Tensor):
            return [kind.__name__, str(obj.dtype), str(obj.layout), _tensor_values(obj)]
        if kind is np.ndarray and not obj.dtype.hasobject:
            return [str(obj.dtype), obj.shape, _array_values(obj)]
        if issubclass(kind, type | types.FunctionType):
            return obj.__qualname__  # a local one cannot be pickled
        return None


def _tensor_values(tensor: Tensor) -> object:
    if tensor.is_nested:
        return torch.unbind(tensor)
    tensor = tensor.detach().cpu()
    if tensor.is_quantized:
        return tensor.dequantize()
    if tensor.layout != torch.strided:
        entries = tensor.to_sparse().coalesce()
        return [tuple(tensor.shape), entries.indices(), entries.values()]
    flat = tensor.resolve_conj().resolve_neg().contiguous().as_strided([tensor.numel()], [1])
    return [tuple(tensor.shape), _array_values(flat.view(torch.uint8).numpy())]


def _array_values(array: npt.NDArray[Any]) -> bytes:
    return _hash(array.ravel().view(np.uint8).data)


def _hash(data: bytes | memoryview) -> bytes:
    return hashlib.sha1(data, usedforsecurity=False).digest()
