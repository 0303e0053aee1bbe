"""Notices which of some variables have changed, quickly enough to ask twice for each batch."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import call, is_not
from typing import Any, Self

import numpy as np
import torch

from typedmp._ipc import Variable, attribute_paths, base_container, length_of
from typedmp._loader.checkpoint.marks import is_another, is_container, mark_of, type_of
from typedmp._torch.tensors import counter_of_writes, is_dense

_SHORT = 64
"""A longer container counts by its length, and a list also by its first items."""
_MOST_PARTS = 16


class Probes:
    """Most probes are built-in calls, so that little Python code runs while nothing changes."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._getters: list[Callable[[], object]] = []
        self._values: list[object] = []
        self._containers: list[str] = []
        self._copiers: list[Callable[[], Sequence[object]]] = []
        self._copies: list[Sequence[object]] = []
        self._bound: dict[str, int] = {}
        """By name, where among the values a variable's own is."""

    def add(self, name: str, variable: Variable, *, with_contents: bool) -> None:
        value = variable.get()
        if variable.is_table:
            self._add_value(name, partial(base_container(value).__len__, value))
            return
        self._bound[name] = len(self._values)
        self._add_value(name, variable.get)
        if is_container(value) and with_contents:
            found = attribute_paths(value, into=lambda _, each: _is_short(each))
            for part in itertools.islice((e for _, e in found if is_container(e)), _MOST_PARTS):
                self._add_contents(name, part)
        elif is_container(value):
            self._add_value(name, lambda: repr(mark_of(variable.get(), room=8, depth=1)))

    def changed(self) -> set[str]:
        """Since the last call."""
        names: set[str] = set()
        if any(map(is_not, self._values, map(call, self._getters))):
            before, self._values = self._values, [*map(call, self._getters)]
            places = itertools.compress(itertools.count(), map(is_not, before, self._values))
            names = {self._names[at] for at in places if is_another(before[at], self._values[at])}
        if self._copiers:
            copies, self._copies = self._copies, [*map(call, self._copiers)]
            if _differ_in_items(itertools.chain(*copies), itertools.chain(*self._copies)):
                is_other = map(_differ_in_items, copies, self._copies)
                names.update(itertools.compress(self._containers, is_other))
        return names

    def unlike(self, other: Self) -> set[str]:
        """The variables that the other lacks, or in which it last saw another value."""
        return {
            name
            for name, at in self._bound.items()
            if name not in other._bound
            or is_another(self._values[at], other._values[other._bound[name]])
        }

    def _add_value(self, name: str, get: Callable[[], object]) -> None:
        self._names.append(name)
        self._getters.append(get)
        self._values.append(get())

    def _add_contents(self, name: str, part: Any) -> None:  # Any: a container or an array
        base = base_container(part)
        if type_of(part) is np.ndarray and part.size <= _SHORT:
            self._add_value(name, part.tobytes)
        elif is_dense(part) and part.is_cpu and part.numel() <= _SHORT:
            self._add_value(name, lambda: repr(part.tolist()))  # A write to `.data` is not counted.
        elif type_of(part) is torch.Tensor and (writes := counter_of_writes(part)) is not None:
            self._add_value(name, writes)
        elif base not in (None, tuple, frozenset):
            self._add_value(name, partial(base.__len__, part))
            if (copy := _copier(part)) is not None:
                self._containers.append(name)
                self._copiers.append(copy)
                self._copies.append(copy())


def _copier(container: Any) -> Callable[[], Sequence[object]] | None:  # Any: any container
    base, is_short = base_container(container), _is_short(container)
    kinds = base.__mro__ if base else ()  # so that checkers narrow nothing by it
    if list in kinds:
        return partial(base.__getitem__, container, slice(_SHORT if is_short else 4))
    if is_short and (dict in kinds or type_of(container) is base):
        return partial(tuple, base.values(container) if dict in kinds else container)
    return None


def _differ_in_items(some: Iterable[object], others: Iterable[object]) -> bool:
    return any(map(is_not, some, others))


def _is_short(value: object) -> bool:
    return (length := length_of(value)) is not None and length <= _SHORT
