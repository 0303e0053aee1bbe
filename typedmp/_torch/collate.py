"""torch's table of collate functions, which users extend and torch keeps in a private module."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, cast

import torch
from numpy.typing import NDArray
from torch.utils.data._utils import collate as _collate

# Any: the table holds functions for every type of sample, each with its own result.
CollateMap: TypeAlias = dict[type | tuple[type, ...], Callable[..., Any]]


class LeafCollate(Protocol):
    """An entry of the table: it batches the values of one field."""

    def __call__(
        self, batch: Sequence[Any], /, *, collate_fn_map: CollateMap | None = None
    ) -> Any: ...


# Looked up by name, because torch leaves these untyped.
_names = vars(_collate)

stock_tensors: LeafCollate = _names["collate_tensor_fn"]
stock_arrays: LeafCollate = _names["collate_numpy_array_fn"]
stock_numpy_scalars: LeafCollate = _names["collate_numpy_scalar_fn"]
stock_floats: LeafCollate = _names["collate_float_fn"]
stock_ints: LeafCollate = _names["collate_int_fn"]

from_numpy: Callable[[NDArray[Any]], torch.Tensor] = vars(torch)["from_numpy"]

has_function_mode = cast("Callable[[], bool]", vars(torch._C)["_is_torch_function_mode_enabled"])  # pyright: ignore[reportPrivateUsage]  # torch has no public test for this
"""Whether a mode such as `torch.set_default_device` intercepts the making of tensors."""

_stock_equivalents: list[LeafCollate] = [stock_tensors]


def collate_map() -> CollateMap:
    """Return `default_collate_fn_map` as it is now."""
    table: CollateMap = _names["default_collate_fn_map"]
    return table


def uses_stock_tensor_collate() -> bool:
    """Whether tensors are simply stacked, by torch's function or by its replacement."""
    return collate_map().get(torch.Tensor) in _stock_equivalents


def replace_stock_tensor_collate(fn: LeafCollate) -> None:
    """Make torch's `default_collate` stack tensors with `fn`, unless the user chose a function.

    This changes the whole process, so it is for worker processes only.
    """
    if uses_stock_tensor_collate():
        if fn not in _stock_equivalents:
            _stock_equivalents.append(fn)
        collate_map()[torch.Tensor] = fn
