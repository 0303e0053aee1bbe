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
from collections.abc import Callable, Collection, Iterable
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

from typedmp._data import SharedList
from typedmp._ipc import GENERATORS
from typedmp._loader.checkpoint.marks import type_of
from typedmp._loader.packages import package_of
from typedmp._loader.tables.search import DICTS, is_arrow_dataset, is_part_of, parts_of
from typedmp._loader.workers.wrappers import attributes

_PLAIN = str, bytes, int, float, type(None), range, frozenset, PurePath, enum.Enum, np.generic
_SHARED = *_PLAIN, type, torch.dtype, torch.device, np.dtype, SharedList, logging.Logger
_ABSENT = object()
_MOST_ENTRIES = 1024
_MOST_NUMBERS = 1 << 24
_MOST_OBJECTS = 200_000


def detached_copy(listener: object, changed: Collection[str] = ()) -> object:
    """`changed` are the paths of the tables that are known to be reshuffled."""
    if (made := _Copier(listener, changed).copy_of(listener)) is _ABSENT:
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
        if kind in (tuple, list, set, deque, *DICTS):
            return self._container(value)
        # The copy's `__del__` would remove the original's files.
        if not self._is_part(value) or hasattr(kind, "__del__"):
            return _ABSENT
        made = self._copies[id(value)] = object.__new__(kind)
        attributes(made).update({k: self.copy_of(v) for k, v in attributes(value).items()})
        return made

    def _container(self, value: Any) -> object:
        kind, entry = type_of(value), self._copier_of_entries(value)
        if kind is tuple or kind is set:
            entries: Iterable[object] = map(entry, value) if entry else value
            return tuple(entries) if kind is tuple else set(entries)
        made = self._copies[id(value)] = copy.copy(value)
        if entry is not None and kind in DICTS:
            made.update({key: entry(each) for key, each in value.items()})
        elif entry is not None:
            made.clear()
            made.extend(map(entry, value))
        return made

    def _copier_of_entries(self, container: Any) -> Callable[[object], object] | None:
        """None if they can be shared. A long container's are too many to copy for nothing."""
        if len(container) <= _MOST_ENTRIES:
            return self.copy_of
        first = next(iter(container.values() if type_of(container) in DICTS else container))
        if _is_shared(first) or type_of(first) is tuple:
            return None
        if id(container) not in self._reshuffled:
            return lambda _: _ABSENT
        return self.copy_of if type_of(first) in (list, np.ndarray, torch.Tensor) else None


def _is_shared(value: Any) -> bool:
    if type_of(value) is types.FunctionType:
        return value.__closure__ is None
    return is_arrow_dataset(value) or issubclass(type_of(value), _SHARED)


def _copy_of_numbers(value: Any, has_changed: bool) -> object:
    """Of a generator or an array. A mapped or very large one is read-only, or else absent."""
    kind = type_of(value)
    if issubclass(kind, GENERATORS):
        return copy.deepcopy(value)
    if package_of(value) not in ("numpy", "torch", "pandas") or not hasattr(kind, "shape"):
        return None
    if kind is np.memmap or (math.prod(value.shape) > _MOST_NUMBERS and not has_changed):
        return np.broadcast_to(value, value.shape) if np.ndarray in kind.__mro__ else _ABSENT
    return value.detach().clone() if torch.Tensor in kind.__mro__ else value.copy()
