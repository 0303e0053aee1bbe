"""Turn one column of tensors, arrays or numbers into one tensor, as torch's functions do.

Each function has a quick route for a uniform column and leaves any other to torch, so that
unusual input keeps torch's result. `Any` stands for values whose type is not yet checked.
"""

import array
import math
from collections.abc import Sequence
from operator import attrgetter, countOf
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from typedmp._data.collation.arrays import (
    TORCH_DTYPES,
    in_torch_layout,
    refuse_dtypes,
    refuse_masks,
)
from typedmp._data.collation.mismatch import (
    ShapeMismatch,
    TypeMismatch,
    ValueMismatch,
    first_difference,
)
from typedmp._torch.collate import (
    CollateMap,
    LeafCollate,
    collate_map,
    from_numpy,
    has_function_mode,
    stock_arrays,
    stock_floats,
    stock_ints,
    stock_numpy_scalars,
    stock_tensors,
)
from typedmp._transport import reserve, tensor_on

_PLAIN_ARRAYS = frozenset({np.ndarray, np.memmap})
# torch.stack keeps the channels-last format of samples with this many dimensions.
_FORMATTED_DIMENSIONS = (4, 5)

_LISTS = (list, tuple)
_dtype_of = attrgetter("dtype")


def stack_tensors(batch: Sequence[Tensor], *, collate_fn_map: CollateMap | None = None) -> Tensor:
    """Stack tensors, large ones straight into the recycled memory that carries the batch."""
    first = batch[0]
    if first.is_nested or first.layout is not torch.strided:
        return _by_torch(stock_tensors, batch, collate_fn_map)
    # torch.stack takes any list or tuple.
    tensors: Any = batch if isinstance(batch, _LISTS) else list(batch)
    try:
        in_worker = get_worker_info() is not None
        if (out := _reserved_for(tensors, in_worker)) is not None:
            return torch.stack(tensors, out=out)
        stacked = torch.stack(tensors)
        return _as_in_worker(stacked, first.dtype) if in_worker else stacked
    except (RuntimeError, TypeError) as error:
        _explain(error, batch)
        raise


def _reserved_for(tensors: list[Tensor], in_worker: bool) -> Tensor | None:
    """A contiguous tensor in recycled memory, if that is what torch's result would be."""
    first = tensors[0]
    memory = reserve(first.nbytes * len(tensors)) if type(first) is Tensor else None
    if memory is None or not _are_plain(tensors) or len(set(map(_dtype_of, tensors))) > 1:
        return None
    if not (in_worker or first.dim() not in _FORMATTED_DIMENSIONS or first.is_contiguous()):
        return None
    return tensor_on(memory, (len(tensors), *first.shape), first.dtype)


def _as_in_worker(stacked: Tensor, dtype: torch.dtype) -> Tensor:
    stacked = stacked.contiguous()
    return stacked if stacked.dtype is dtype else _narrow(stacked, dtype)


def allocate(shape: Sequence[int], dtype: torch.dtype, sources: Sequence[Tensor]) -> Tensor:
    """Return an uninitialised tensor to copy `sources` into, in shared memory if that helps."""
    memory = reserve(math.prod(shape) * dtype.itemsize)
    if memory is not None and _are_plain(sources):
        return tensor_on(memory, shape, dtype)
    return sources[0].new_empty(shape, dtype=dtype)


def _are_plain(tensors: Sequence[Tensor]) -> bool:
    """Whether raw memory can hold all that these tensors are."""
    return (
        set(map(type, tensors)) == {Tensor}
        and tensors[0].is_cpu
        and not tensors[0].is_quantized
        and not any(map(attrgetter("requires_grad"), tensors))
    )


def _narrow(promoted: Tensor, dtype: torch.dtype) -> Tensor:
    """Give the first sample's dtype, as torch's workers do, unless that would corrupt values."""
    if not torch.can_cast(promoted.dtype, dtype):
        return promoted
    narrowed = promoted.to(dtype)
    if dtype.is_floating_point or dtype.is_complex or torch.equal(narrowed, promoted):
        return narrowed
    return promoted


def stack_arrays(batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None) -> Any:
    """Stack NumPy arrays without making a tensor of each."""
    table = collate_map() if collate_fn_map is None else collate_fn_map
    on_tensors = table.get(Tensor)
    if on_tensors is not stock_tensors and on_tensors is not stack_tensors:
        return _by_torch(_stock_arrays_in_any_layout, batch, table)
    if (stacked := _stack_uniform_arrays(batch)) is not None:
        return stacked
    return _by_torch(_stock_arrays_in_any_layout, batch, {**table, Tensor: stack_tensors})


def _stock_arrays_in_any_layout(
    batch: Sequence[Any], /, *, collate_fn_map: CollateMap | None = None
) -> Any:
    return stock_arrays(list(map(in_torch_layout, batch)), collate_fn_map=collate_fn_map)


def _stack_uniform_arrays(batch: Sequence[npt.NDArray[Any]]) -> Tensor | None:
    first = batch[0]
    dtype, nbytes = first.dtype, first.nbytes
    if (
        dtype not in TORCH_DTYPES
        or not nbytes
        or (first.ndim in _FORMATTED_DIMENSIONS and not first.flags.c_contiguous)
        or not _PLAIN_ARRAYS.issuperset(map(type, batch))
        or countOf(map(_dtype_of, batch), dtype) < len(batch)
        or has_function_mode()
    ):
        return None
    memory = reserve(nbytes * len(batch))
    try:
        if memory is None or not first.ndim:
            return from_numpy(np.array(batch, dtype))
        if len(set(map(len, batch))) > 1:
            return None
        # This checks every dimension but the first.
        np.concatenate(batch, out=np.frombuffer(memory, dtype).reshape(-1, *first.shape[1:]))
    except (TypeError, ValueError):
        return None
    return tensor_on(memory, (len(batch), *first.shape), TORCH_DTYPES[dtype])


def stack_numpy_scalars(
    batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None
) -> Tensor:
    """Batch NumPy scalars, keeping their dtype."""
    dtype = batch[0].dtype
    if dtype in TORCH_DTYPES and len(set(map(type, batch))) == 1:
        return torch.as_tensor(np.fromiter(batch, dtype, len(batch)))
    return _by_torch(stock_numpy_scalars, batch, collate_fn_map)


def stack_ints(batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None) -> Tensor:
    """Batch integers as int64, or booleans as bool."""
    if not has_function_mode():
        if type(batch[0]) is not bool:
            try:
                return torch.frombuffer(array.array("q", _listed(batch)), dtype=torch.int64)
            except (TypeError, OverflowError):
                pass
        elif len(set(map(type, batch))) == 1:
            return torch.frombuffer(bytearray(batch), dtype=torch.bool)
    return _by_torch(stock_ints, batch, collate_fn_map)


def stack_floats(batch: Sequence[Any], *, collate_fn_map: CollateMap | None = None) -> Tensor:
    """Batch floats as float64."""
    if not has_function_mode():
        try:
            return torch.frombuffer(array.array("d", batch), dtype=torch.float64)
        except (TypeError, OverflowError):
            pass
    return _by_torch(stock_floats, batch, collate_fn_map)


def _listed(batch: Sequence[int]) -> Sequence[int]:
    # `array` would read the raw memory of a bytes object.
    return batch if isinstance(batch, _LISTS) else list(batch)


def _by_torch(stock: LeafCollate, batch: Sequence[Any], table: CollateMap | None) -> Tensor:
    refuse_masks(batch)
    try:
        stacked: Tensor = stock(batch, collate_fn_map=table)
    except (RuntimeError, TypeError) as error:
        _explain(error, batch)
        raise
    return stacked


def _explain(error: Exception, batch: Sequence[object]) -> None:
    """Raise a mismatch of the same kind as `error` if the values explain it."""
    if isinstance(batch[0], Tensor) and batch[0].is_nested:
        return
    if isinstance(error, TypeError):
        refuse_dtypes(batch)
    else:
        shapes = [_shape_of(value) for value in batch]
        other = None if None in shapes else first_difference(shapes)
        if other is not None:
            raise ShapeMismatch.of(
                "stack expects each tensor to be equal size. To batch different lengths, "
                "use collate_as with Pad or Jagged.",
                batch,
                {position: f"has shape {shapes[position]}" for position in (0, other)},
            ) from None
    other = first_difference([type(value) for value in batch])
    if other is not None:
        kind = TypeMismatch if isinstance(error, TypeError) else ValueMismatch
        # A number of another type is seldom the cause when something else is present.
        other = next((i for i, value in enumerate(batch) if _is_foreign(value)), other) or other
        raise kind.between(getattr(error, "problem", str(error)), batch, other) from None


def _is_foreign(value: object) -> bool:
    return not isinstance(value, Tensor | np.ndarray | np.number | int | float)


def _shape_of(value: object) -> tuple[int, ...] | None:
    if isinstance(value, Tensor) and value.is_nested:
        return None
    shape: Sequence[int] | None = getattr(value, "shape", None)
    return None if shape is None else tuple(shape)
