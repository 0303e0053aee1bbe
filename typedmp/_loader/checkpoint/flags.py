"""The flags before a stream's saved value, which say how a resume is to put it back."""

import contextlib
import itertools
import weakref
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from typedmp._engine import Plain
from typedmp._ipc import attribute_paths, length_of
from typedmp._loader.checkpoint.marks import LARGEST, type_of
from typedmp._torch.tensors import is_dense

# Any, throughout: a container or an array.

UNSURE = "unsure"
"""Either the loop or reading has changed it."""
IN_PLACE = "in place"
"""A container that has been edited and never replaced, so that others may hold it too."""
ALL_IN_PLACE = "all in place"
"""The same goes for the containers in it."""

_EDITABLE = list, dict, set, deque, defaultdict, OrderedDict, Counter, np.ndarray, torch.Tensor
_MOST_NESTED = 64


def flagged(carried: Mapping[str, Plain], *flags: str) -> set[str]:
    """The names that have any of these."""
    known = ((name, each) for name, each in carried.items() if isinstance(each, list))
    return {name for name, each in known if any(flag in flags for flag in each[:-1])}


class Containers:
    """Those among some attributes as an epoch starts, unless an `earlier` one has replaced them."""

    def __init__(self, attributes: Mapping[str, object], earlier: Mapping[str, Plain]) -> None:
        replaced = earlier.keys() - flagged(earlier, IN_PLACE, ALL_IN_PLACE)
        found = {k: v for k, v in attributes.items() if type(v) in _EDITABLE and k not in replaced}
        self._held = {k: _reference(v) for k, v in found.items() if (length_of(v) or 0) <= LARGEST}
        whole = self._held.keys() - flagged(earlier, IN_PLACE)
        self._nested = {name: _nested_in(found[name]) for name in whole}

    def flags_of(self, name: str, value: object) -> list[str]:
        if name not in self._held or self._held[name]() is not value:
            return []
        nested = self._nested.get(name)
        return [ALL_IN_PLACE if nested and nested == _nested_in(value) else IN_PLACE]

    def forget_replaced(self, attributes: Mapping[str, object]) -> None:
        self._held = {k: v for k, v in self._held.items() if v() is attributes.get(k)}

    def in_shared_memory(self) -> set[str]:
        held: dict[str, Any] = {name: each() for name, each in self._held.items()}
        return {k for k, v in held.items() if is_dense(v) and v.is_shared()}


def refill(container: Any, saved: Any, *, nested_too: bool) -> bool:
    """Returns whether it could be made equal to the saved one."""
    kind = type_of(container)
    if kind is not type_of(saved) or kind not in _EDITABLE:
        return False
    if length_of(container) is None:
        with contextlib.suppress(RuntimeError, ValueError):  # It cannot be written to.
            if (container.shape, container.dtype) == (saved.shape, saved.dtype):
                container[...] = saved
                return True
        return False
    if nested_too and kind is not set and _is_short(container):
        places = container.keys() & saved.keys() if hasattr(saved, "keys") else None
        for at in range(min(len(container), len(saved))) if places is None else places:
            if refill(container[at], saved[at], nested_too=True):
                saved[at] = container[at]
    container.clear()
    (container.update if hasattr(container, "update") else container.extend)(saved)
    return True


def _reference(container: object) -> Callable[[], object]:
    """Lists and dictionaries have no weak references."""
    is_weak = not issubclass(type(container), list | dict)
    return weakref.ref(container) if is_weak else lambda: container


def _nested_in(container: object) -> list[tuple[str, int]] | None:
    """None if there are too many to tell whether each has kept its place."""
    found = attribute_paths(container, into=lambda _, each: _is_short(each), exhaustive=True)
    first = list(itertools.islice(found, _MOST_NESTED + 1))
    places = [(path, id(each)) for path, each in first if type(each) in _EDITABLE]
    return places if len(first) <= _MOST_NESTED else None


def _is_short(value: object) -> bool:
    return 0 < (length_of(value) or 0) <= _MOST_NESTED
