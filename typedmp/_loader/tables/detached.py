"""A copy of a sampler or dataset through which its code cannot reach the original's parts.

What cannot be copied, such as an open file or a transform, is replaced by a bare `object()`. Code
that uses it then raises. `Any` in this module is an object of the user's.
"""

import copy
import enum
import logging
import math
import types
from collections import deque
from collections.abc import Collection
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

from typedmp._data import SharedList
from typedmp._ipc import GENERATORS
from typedmp._loader.checkpoint.marks import LARGEST, type_of
from typedmp._loader.tables.search import DICTS, is_part_of, parts_of
from typedmp._loader.variables.search import package_of
from typedmp._loader.workers.wrappers import attributes

_PLAIN = str, bytes, int, float, type(None), range, frozenset, PurePath, enum.Enum, np.generic
_SHARED = *_PLAIN, type, torch.dtype, torch.device, np.dtype, np.memmap, SharedList, logging.Logger
_MOST_BUCKETS = 1024
"""The entries of a longer container are taken for records and shared, unless it has changed."""
_MOST_OBJECTS = 200_000


def detached_copy(listener: object, changed: Collection[str] = ()) -> object:
    """`changed` are the paths of the tables that are known to be reshuffled."""
    if type_of(made := _Copier(listener, changed).copy_of(listener)) is object:
        raise TypeError("it cannot be copied")
    return made


class _Copier:
    def __init__(self, listener: object, changed: Collection[str]) -> None:
        parts = parts_of(listener, "", in_datasets=True)
        self._reshuffled = {id(each) for path, each, _ in parts if path in changed}
        self._is_part = is_part_of(listener, in_datasets=True)
        self._copies: dict[int, Any] = {}

    def copy_of(self, value: Any) -> object:
        if _is_shared(value):
            return value
        if len(self._copies) > _MOST_OBJECTS:
            raise MemoryError("a copy would take too long")
        if id(value) not in self._copies:
            made = _copy_of_numbers(value, id(value) in self._reshuffled)
            self._copies[id(value)] = self._with_its_parts(value) if made is None else made
        return self._copies[id(value)]

    def _with_its_parts(self, value: Any) -> object:
        kind = type_of(value)
        if kind is tuple:
            return tuple(map(self.copy_of, value)) if self._has_buckets(value) else value
        if kind in (list, set, deque, *DICTS):
            made = self._copies[id(value)] = copy.copy(value)
            keys: Any = range(len(made)) if kind in (list, deque) else made
            for key in list(keys) if kind is not set and self._has_buckets(value) else ():
                made[key] = self.copy_of(made[key])
            return made
        # The copy's `__del__` would remove the original's files.
        if not self._is_part(value) or hasattr(kind, "__del__"):
            return object()
        made = self._copies[id(value)] = object.__new__(kind)
        attributes(made).update({k: self.copy_of(v) for k, v in attributes(value).items()})
        return made

    def _has_buckets(self, container: Any) -> bool:
        if len(container) <= _MOST_BUCKETS:
            return True
        kind = type_of(next(iter(container.values() if type_of(container) in DICTS else container)))
        is_bucket = kind in (list, np.ndarray, torch.Tensor) and id(container) in self._reshuffled
        return is_bucket or hasattr(kind, "set_epoch")


def _is_shared(value: Any) -> bool:
    if type_of(value) is types.FunctionType:
        return value.__closure__ is None
    is_arrow = package_of(value) == "datasets" and type_of(value).__name__ == "Dataset"
    return is_arrow or issubclass(type_of(value), _SHARED)


def _copy_of_numbers(value: Any, has_changed: bool) -> object:
    """Of a generator or an array. A large one that no epoch has changed is shared."""
    kind = type_of(value)
    if issubclass(kind, GENERATORS):
        return copy.deepcopy(value)
    if package_of(value) not in ("numpy", "torch", "pandas") or not hasattr(kind, "shape"):
        return None
    if math.prod(value.shape) > LARGEST and not has_changed:
        return value
    return value.detach().clone() if torch.Tensor in kind.__mro__ else value.copy()
