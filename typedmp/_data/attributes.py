"""A quick search through what a dataset holds, for warnings that name an attribute."""

import functools
import itertools
import types
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from torch import Tensor

_PLAIN = (str, bytes, int, float, types.NoneType, type, types.ModuleType, types.FunctionType)
_MOST_OBJECTS = 300
_MOST_ITEMS = 16


def reachable(dataset: object) -> Iterator[tuple[str, object]]:
    """Yield a few hundred objects that a dataset holds, nearest first, each with its path.

    A path reads like `dataset.transforms[0].rng`. The search calls no property or method.
    """
    waiting = deque([("dataset", dataset)])
    seen: set[int] = set()
    while waiting and len(seen) < _MOST_OBJECTS:
        path, value = waiting.popleft()
        # isinstance would make a lazy proxy load what it stands for.
        if id(value) in seen or issubclass(type(value), _PLAIN) or _is_empty(value):
            continue
        seen.add(id(value))
        yield path, value
        waiting += [(path + step, part) for step, part in _parts(value)]


def _parts(value: Any) -> Iterable[tuple[str, object]]:  # Any: any object at all
    kind: type = type(value)  # pyright: ignore[reportUnknownVariableType]  # the type of Any
    if kind in (list, tuple):
        return ((f"[{n}]", part) for n, part in enumerate(value[:_MOST_ITEMS]))
    if kind in (dict, OrderedDict):
        return ((f"[{k!r}]", part) for k, part in itertools.islice(value.items(), _MOST_ITEMS))
    if kind is functools.partial:
        return ((f".{name}", getattr(value, name)) for name in ("func", "args", "keywords"))
    if kind in (types.MethodType, types.BuiltinMethodType):
        return [(".__self__", value.__self__)]
    if issubclass(kind, Tensor | np.ndarray):
        return ()
    try:
        attributes: dict[str, object] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return ()
    return [(f".{name}", part) for name, part in list(attributes.items())]


def _is_empty(value: object) -> bool:
    """Every torch module has a dozen empty tables, which would use up the search."""
    return type(value) in (dict, OrderedDict, set, list, tuple) and not value
