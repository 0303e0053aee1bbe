"""Making a tensor of a NumPy array, also of one whose layout torch refuses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from typedmp._data.collation.mismatch import TypeMismatch, describe_type

TORCH_DTYPES: dict[np.dtype[Any], torch.dtype] = {
    np.dtype(name): getattr(torch, name)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "float32", "float64", "complex64", "complex128"),
    )
}


def in_torch_layout(value: Any) -> Any:  # Any: all but arrays pass through
    """Copy an array that is flipped, byte-swapped or a field of a packed record."""
    if not issubclass(value.__class__, np.ndarray):
        return value
    size = value.itemsize or 1
    if value.dtype.isnative and all(step >= 0 and not step % size for step in value.strides):
        return value
    return value.astype(value.dtype.newbyteorder("="), order="C")


def refuse_dtypes(column: Sequence[Any]) -> None:  # Any: as above
    """Raise for the first NumPy value in a column whose dtype torch lacks."""
    for position, value in enumerate(column):
        is_numpy = issubclass(value.__class__, np.ndarray | np.generic)
        if is_numpy and value.dtype.newbyteorder("=") not in TORCH_DTYPES:
            raise TypeMismatch.of(
                "no tensor has that dtype, and a batch must contain tensors, numpy arrays, numbers,"
                " dicts or lists. Convert the values to numbers, or gather them with collate_as and"
                " a list field.",
                column,
                {position: f"{describe_type(value)} with dtype {value.dtype}"},
            ) from None


def refuse_masks(column: Sequence[Any]) -> None:  # Any: as above
    """Raise for the first value with masked elements, whose hidden values would become data."""
    for position, value in enumerate(column):
        if has_masked_elements(value):
            raise TypeMismatch.of(
                "a tensor has no mask, so the hidden values would become data. Return"
                " array.filled(value), and numpy.ma.getmaskarray(array) beside it if you need it.",
                column,
                {position: "has masked elements"},
            ) from None


def has_masked_elements(value: Any) -> bool:  # Any: as above
    kind: type = value.__class__
    # NumPy imports `ma` when it is first used, so plain arrays do not ask.
    is_special = kind is not np.ndarray and issubclass(kind, np.ndarray)
    return is_special and value.dtype.names is None and np.ma.is_masked(value)
