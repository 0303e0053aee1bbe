"""`Pad` and `Jagged`: two ways to batch tensors whose lengths differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from typedmp._data.collation.arrays import (
    has_masked_elements,
    in_torch_layout,
    refuse_dtypes,
    refuse_masks,
)
from typedmp._data.collation.mismatch import (
    ShapeMismatch,
    TypeMismatch,
    describe_type,
    first_difference,
)
from typedmp._data.collation.stacking import allocate


@dataclass(frozen=True)
class Pad:
    """Marks a field of a `collate_as` batch as padded: `Annotated[Tensor, Pad(0)]`.

    Every dimension is filled out at its end, with `value`, to the largest size in the batch. A
    sample's value may be a tensor, an array or a list of numbers.

    Args:
        value: What to fill with. It must fit the samples' dtype.

    Raises:
        TypeError: `value` is not a number.

    Example:
        >>> from typing import Annotated
        >>> from torch import Tensor
        >>> from typedmp import Pad, collate_as
        >>> collate = collate_as(dict[str, Annotated[Tensor, Pad(-1)]])
        >>> collate([{"ids": [7, 8]}, {"ids": [5]}])["ids"].tolist()
        [[7, 8], [5, -1]]
    """

    value: float = 0

    def __post_init__(self) -> None:
        if not isinstance(cast("object", self.value), int | float):  # callers may be unchecked
            raise TypeError(f"Pad takes a number to fill with, not {self.value!r}")


@dataclass(frozen=True)
class Jagged:
    """Marks a field of a `collate_as` batch as a nested tensor: `Annotated[Tensor, Jagged()]`.

    The batch has the layout `torch.jagged`. Samples may differ in their first dimension only. A
    sample's value may be a tensor, an array or a list of numbers.

    Example:
        >>> from typing import Annotated
        >>> from torch import Tensor
        >>> from typedmp import Jagged, collate_as
        >>> collate = collate_as(dict[str, Annotated[Tensor, Jagged()]])
        >>> collate([{"ids": [7, 8]}, {"ids": [5]}])["ids"].unbind()
        (tensor([7, 8]), tensor([5]))
    """


def pad(column: Sequence[object], value: float) -> Tensor:
    """Stack values of different shapes, filling the gaps with `value`."""
    tensors = as_tensors(column)
    _require_same(column, tensors, [t.dim() for t in tensors], "Pad cannot add dimensions")
    dtype = common_dtype(tensors)
    if not _can_hold(dtype, value):
        problem = f"Pad({value!r}) does not fit that dtype"
        raise TypeMismatch.of(problem, column, {0: f"has dtype {dtype}"})
    shapes = [tensor.shape for tensor in tensors]
    largest = [max(sizes) for sizes in zip(*shapes, strict=True)]
    out = allocate((len(tensors), *largest), dtype, tensors).fill_(value)
    for position, tensor in enumerate(tensors):
        corner: list[int | slice] = [position, *map(slice, shapes[position])]
        out[tuple(corner)] = tensor
    return out


def jag(column: Sequence[object]) -> Tensor:
    """Join values of different lengths into a nested tensor."""
    tensors = as_tensors(column)
    for position, tensor in enumerate(tensors):
        if not tensor.dim():
            raise ShapeMismatch.of("Jagged needs a dimension", column, {position: "is a scalar"})
    inner = [tensor.shape[1:] for tensor in tensors]
    _require_same(column, tensors, inner, "with Jagged only the first dimension may differ")
    dtype = common_dtype(tensors)
    lengths = [len(tensor) for tensor in tensors]
    # A nested tensor cannot be rebuilt on every subclass, such as torchvision's boxes.
    values = torch.cat([tensor.to(dtype) for tensor in tensors]).as_subclass(Tensor)
    offsets = torch.tensor([0, *lengths], device=values.device).cumsum(0)
    # Attention kernels need the extremes, and would otherwise wait on the device to find them.
    return torch.nested.nested_tensor_from_jagged(
        values, offsets, min_seqlen=min(lengths), max_seqlen=max(lengths)
    )


def as_tensors(column: Sequence[object]) -> list[Tensor]:
    """Make a tensor of each value, or say which is no such thing."""
    tensors: list[Tensor] = []
    for position, value in enumerate(column):
        try:
            tensors.append(to_tensor(value))
        except (RuntimeError, TypeError, ValueError) as error:
            refuse_dtypes(column)
            refuse_masks(column)
            raise TypeMismatch.of(
                f"a Tensor field takes tensors, arrays, numbers and lists of numbers ({error})",
                column,
                {position: describe_type(value)},
            ) from None
    return tensors


def to_tensor(value: Any) -> Tensor:  # Any: torch decides what it can convert
    """Convert one value of a `Tensor` field. Python's floats keep all their digits."""
    if isinstance(value, Tensor):
        return value
    kinds = set(_kinds_within(value))
    if issubclass(value.__class__, np.ndarray):
        # torch warns of read-only memory.
        return torch.as_tensor(np.require(in_torch_layout(value), requirements=("C", "W")))
    if any(issubclass(kind, complex) for kind in kinds):
        return torch.as_tensor(value, dtype=torch.complex128)
    if not kinds or any(issubclass(kind, float) for kind in kinds):
        return torch.as_tensor(value, dtype=torch.float64)
    return torch.as_tensor(value)


def _kinds_within(value: Any) -> Iterator[type]:  # Any: as above
    """The classes of the numbers and arrays in nested lists."""
    kind: type = value.__class__
    if has_masked_elements(value):
        raise ValueError("it has masked elements, which a tensor cannot mark: use array.filled")
    if not issubclass(kind, Sequence) or issubclass(kind, str):
        yield kind
    elif (kinds := set[type](map(type, value))) <= {bool, int, float}:
        yield from kinds
    else:
        for item in value:
            yield from _kinds_within(item)


def _require_same(
    column: Sequence[object], tensors: Sequence[Tensor], traits: Sequence[object], problem: str
) -> None:
    other = first_difference(traits)
    if other is not None:
        findings = {i: f"has shape {tuple(tensors[i].shape)}" for i in (0, other)}
        raise ShapeMismatch.of(problem, column, findings)


def common_dtype(tensors: Sequence[Tensor]) -> torch.dtype:
    """The dtype that holds the values of all."""
    # An empty list converts to floats, which must not turn a batch of token ids into floats.
    dtypes = {tensor.dtype for tensor in tensors if tensor.numel()} or {tensors[0].dtype}
    common = dtypes.pop()
    for dtype in dtypes:
        common = torch.promote_types(common, dtype)
    return common


def _can_hold(dtype: torch.dtype, value: float) -> bool:
    if dtype.is_floating_point or dtype.is_complex:
        return True
    if dtype is torch.bool:
        return value in (0, 1)
    limits = torch.iinfo(dtype)
    return limits.min <= value <= limits.max and value == int(value)
