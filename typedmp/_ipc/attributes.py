"""Finds what an object holds, and names each thing as its user would write it."""

import contextlib
import io
import itertools
import reprlib
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import cast

from torch import Tensor

_OPAQUE = (type, types.ModuleType, io.IOBase)
_PLAIN = frozenset({str, bytes, int, float, bool, type(None)})


def attribute_paths(
    root: object, name: str = "", most_items: int | None = None
) -> Iterator[tuple[str, object]]:
    """Everything within `root`, nearest first, with a path such as `dataset.files[0]`.

    Only the first `most_items` of each container are visited. None of the objects' code is run.
    """
    waiting, seen = deque([(name, root)]), {id(root)}
    while waiting:
        path, holder = waiting.popleft()
        for step, value in _contents(holder, most_items):
            if type(value) not in _PLAIN and id(value) not in seen:
                seen.add(id(value))
                waiting.append(((path + step).removeprefix("."), value))
                yield waiting[-1]


def _contents(holder: object, most_items: int | None) -> Iterator[tuple[str, object]]:
    kind = type(holder)
    if issubclass(kind, _OPAQUE):
        return
    # The casts: the class is checked first, and items may be of any type.
    if issubclass(kind, dict):
        items = dict[object, object].items(cast("dict[object, object]", holder))
        for key, value in list(itertools.islice(items, most_items)):
            yield f"[{reprlib.repr(key)}]", value
    for base in (list, tuple, set, frozenset, deque):
        if issubclass(kind, base):
            values = cast("type[Iterable[object]]", base).__iter__(cast("Iterable[object]", holder))
            fields: tuple[str, ...] = getattr(type(holder), "_fields", ())
            for index, value in enumerate(list(itertools.islice(values, most_items))):
                yield f".{fields[index]}" if index < len(fields) else f"[{index}]", value
    if type(holder) is types.FunctionType:
        yield from _variables(holder)
    else:
        yield from _attributes(holder)


def _variables(function: types.FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            yield f".<variable {name}>", cell.cell_contents
    for name in function.__code__.co_names:
        if name in function.__globals__:
            yield f".<global {name}>", function.__globals__[name]


def _attributes(holder: object) -> Iterator[tuple[str, object]]:
    with contextlib.suppress(AttributeError, TypeError):
        table: dict[str, object] = object.__getattribute__(holder, "__dict__")
        yield from [(f".{name}", value) for name, value in list(table.items())]
    for name, member in _slots(type(holder)):
        with contextlib.suppress(AttributeError):  # an empty slot
            yield f".{name}", member.__get__(holder)


def _slots(kind: type) -> list[tuple[str, types.MemberDescriptorType]]:
    # A tensor has none, and a forked worker would copy the pages of its thousand methods.
    bases = (base for base in kind.__mro__ if base not in Tensor.__mro__)
    members = (item for base in bases for item in vars(base).items())
    return [(name, each) for name, each in members if type(each) is types.MemberDescriptorType]
