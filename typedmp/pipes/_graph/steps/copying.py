"""Copies of items, so that a step that changes them leaves their source alone."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.overrides import TorchFunctionMode

IMMUTABLE = frozenset({int, float, bool, str, bytes, type(None)})


class _OwnElementsOnly(TorchFunctionMode):
    """torch's deep copy of one row of a tensor would copy the storage of all rows."""

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        if getattr(func, "__name__", "") == "__deepcopy__" and _is_bare_tensor(args[0]):
            return args[0].clone()
        return func(*args, **(kwargs or {}))


def _is_bare_tensor(value: Any) -> bool:
    return value.__class__ is Tensor and not value.requires_grad and not value.__dict__


def deep_copy(item: Any) -> Any:
    with _OwnElementsOnly():
        return copy.deepcopy(item)


def copy_if_possible(item: Any) -> Any:
    """A deep copy or, if it holds a lock or an open file, the item itself."""
    try:
        return _quick_copy(item, depth=4)
    except (TypeError, RuntimeError):  # torch refuses a tensor that autograd has computed.
        return item


def _quick_copy(item: Any, depth: int) -> Any:
    """`deep_copy`, many times as fast for plain containers, arrays and tensors."""
    kind: type = item.__class__
    if kind in IMMUTABLE:
        return item
    if depth and kind is dict:
        return {key: _quick_copy(value, depth - 1) for key, value in item.items()}
    if depth and kind in (list, tuple):
        is_flat = IMMUTABLE.issuperset(map(type, item))
        values: list[Any] = [*item] if is_flat else [_quick_copy(each, depth - 1) for each in item]
        return values if item.__class__ is list else tuple(values)
    if kind is np.ndarray and not item.dtype.hasobject:
        return item.copy(order="K")
    return item.clone() if _is_bare_tensor(item) else deep_copy(item)
