"""Copies of items, so that a step that changes them leaves their source alone."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode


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
    try:
        return deep_copy(item)
    except TypeError:  # It holds a lock or an open file, say.
        return item
