"""Copies, compares and restores what variables hold. No code of the user's runs.

A *mark* is a number that stands for a value, and is the same in every process. `Any` in this
module is any object at all, or a container and the base class whose methods are used on it.
"""

import contextlib
import itertools
import zlib
from collections import OrderedDict, deque
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from types import FunctionType
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import torch

from typedmp._data import digest
from typedmp._ipc import Variable, attributes_of
from typedmp._loader.checkpoint.marks import type_of

Marks: TypeAlias = dict[str, int | None]
"""By name. None stands for a value that cannot be known."""

_MUTABLE: tuple[Any, ...] = OrderedDict, dict, list, set, deque
_KEYED: tuple[Any, ...] = OrderedDict, dict
_ORDERED: tuple[Any, ...] = list, deque
_NUMBERS = int, float, bool
_FEWEST_WORDS = 3
_MOST_MARKED = 1024
_MOST_NAMED = 16
_MOST_FIELDS = 0, 2, 24
"""By the depth that is left. A `Module`'s own attributes come after 17 of torch's."""
_MOST_COPIED = 100_000
"""A larger list, dictionary or array is taken for data."""


class Values(NamedTuple):
    """What some variables held at one moment, by name."""

    bound: dict[str, tuple[Variable, Any]]
    contents: dict[str, Any]
    """Of each container a list of its items or pairs, and of each small array a copy."""

    @classmethod
    def of(cls, variables: Mapping[str, Variable]) -> Self:
        bound = {name: (each, each.get()) for name, each in variables.items()}
        copies = ((name, _contents_of(value)) for name, (_, value) in bound.items())
        return cls(bound, {name: each for name, each in copies if each is not None})

    def put_back(self) -> None:
        for variable, value in self.bound.values():
            if variable.get() is not value:
                variable.set(value)
        for name, contents in self.contents.items():
            _refill(self.bound[name][1], contents)

    def were_empty(self, names: Iterable[str]) -> bool:
        """Whether each of these was None, zero or a container without items."""
        held = (
            self.contents.get(n, self.bound[n][1]) for n in names if not self.bound[n][0].is_table
        )
        return all(
            each is None or (type_of(each) in (*_NUMBERS, list) and not each) for each in held
        )


def is_mutable(value: object) -> bool:
    """Whether it is a list, a set, a dictionary or a deque."""
    return _base_of(value) is not None


def is_iterator(value: object) -> bool:
    """Only Python's own, such as `itertools.count()`. A file is none."""
    return type(value).__module__ in ("builtins", "itertools") and hasattr(type(value), "__next__")


def numbers_its_keys(value: Any) -> bool:
    """Whether its last keys are texts, and have its last numbers, counted from 0, 1 or 2."""
    if _base_of(value) not in _KEYED or len(value) < _FEWEST_WORDS:
        return False
    with contextlib.suppress(RuntimeError):  # Another thread is changing it.
        last: list[Any] = list(itertools.islice(reversed(_base_of(value).items(value)), 8))
        if all(type_of(key) is str and type_of(number) is int for key, number in last):
            firsts = {number + at - len(value) for at, (_, number) in enumerate(last, 1)}
            return firsts in ({0}, {1}, {2})
    return False


def digest_of_words(vocabulary: Any) -> int | None:
    if not numbers_its_keys(vocabulary):
        return None
    words = itertools.islice(_base_of(vocabulary).keys(vocabulary), _MOST_MARKED)
    return zlib.crc32(ascii([len(vocabulary), *map(_name_of, list(words))]).encode())


def _refill(container: Any, contents: Any) -> None:
    if (base := _base_of(container)) is None:
        if not _has_same_numbers(container, contents):
            container[...] = contents
    elif _ids(base, _contents_of(container) or ()) != _ids(base, contents):
        base.clear(container)
        if base not in _KEYED:
            (base.update if hasattr(base, "update") else base.extend)(container, contents)
        for key, value in contents if base in _KEYED else ():
            base.__setitem__(container, key, value)


def _has_same_numbers(array: Any, copy: Any) -> bool:
    if type_of(array) is torch.Tensor:
        return torch.allclose(array, copy, rtol=0, atol=0, equal_nan=True)
    return bool(array.tobytes() == copy.tobytes())


def mark_of(variable: Variable) -> int | None:
    value: Any = variable.get()
    if variable.is_table:
        return len(value)
    if (base := _base_of(value)) is not None:
        numbers: list[object] = []
        with contextlib.suppress(RuntimeError):  # Another thread is changing it.
            items = base.values(value) if base in _KEYED else base.__iter__(value)
            some = itertools.islice(items, _MOST_MARKED * (base is not set))  # A set has no order.
            # Python refuses to write a very long integer in decimal.
            numbers += (hex(e) if type_of(e) is int else e for e in some if type_of(e) in _NUMBERS)
            first = itertools.islice(base.__iter__(value), _MOST_NAMED * (base in _ORDERED))
            numbers += map(_name_of, list(first))  # so that a shuffle shows
        return zlib.crc32(ascii([len(value), numbers]).encode())
    is_plain = value is None or type_of(value) in (*_NUMBERS, str, bytes)
    if is_plain or np.generic in type_of(value).__mro__ or is_own_array(value):
        return digest(value) or 0
    return None if is_iterator(value) else 0


def _name_of(entry: Any, depth: int = 2) -> object:
    """What tells it from the other entries of its list."""
    kind = type_of(entry)
    if kind is str or PurePath in kind.__mro__:
        return str(entry)[-_MOST_MARKED:]
    if kind in _NUMBERS:
        return hex(entry) if kind is int else entry
    if kind is FunctionType:
        return entry.__qualname__, entry.__code__.co_firstlineno, zlib.crc32(entry.__code__.co_code)
    held = (each for _, each in attributes_of(entry))
    fields: Any = entry if kind in (tuple, list) else entry.values() if kind is dict else held
    some: list[Any] = list(itertools.islice(fields, _MOST_FIELDS[depth]))
    return [kind.__name__, *(_name_of(each, depth - 1) for each in some)]


def is_unfilled(mark: int | None) -> bool:
    """Whether it stands for None, or for an empty container."""
    return any(mark == mark_of(Variable.fixed(each)) for each in (None, list[object]()))


def is_own_array(value: Any) -> bool:
    """Whether it is a small one that no other process can see."""
    if type_of(value) is np.ndarray:
        is_own = value.flags.owndata and value.flags.writeable and not value.dtype.hasobject
        return bool(is_own and value.size <= _MOST_COPIED)
    if type_of(value) is not torch.Tensor or not value.is_cpu or value.layout != torch.strided:
        return False
    return not (value.is_shared() or value.requires_grad or value.numel() > _MOST_COPIED)


def _base_of(value: object) -> Any:
    kind = type_of(value)
    return next((each for each in _MUTABLE if each in kind.__mro__), None)


def _contents_of(value: Any) -> Any:
    if (base := _base_of(value)) is None:
        is_tensor = type_of(value) is torch.Tensor
        return (value.clone() if is_tensor else value.copy()) if is_own_array(value) else None
    if set not in type_of(value).__mro__ and len(value) > _MOST_COPIED:
        return None
    return list(base.items(value) if base in _KEYED else base.__iter__(value))


def _ids(base: Any, contents: Any) -> list[int]:
    return list(map(id, itertools.chain.from_iterable(contents) if base in _KEYED else contents))
