"""Small stand-ins for values, by which a change in place is noticed. No code of the user's runs."""

import contextlib
import inspect
import io
import itertools
import math
import operator
import sys
from typing import IO, Any, TypeGuard

import numpy as np
import torch

from typedmp._ipc import CONTAINERS, first_items, length_of

LARGEST = 100_000
"""The most numbers and characters that a saved attribute may hold."""

_SCALARS = (type(None), bool, int, float, str, bytes)
_WIDEST, _ROOM = 1024, 8192
"""How many items are compared: of one container, and of all at one level of nesting."""


def type_of(value: object) -> Any:  # Any: so that checkers narrow nothing by it
    """Not `value.__class__`, which makes a lazy proxy load what it stands for."""
    return type(value)


def mark_of(value: Any, room: int = _ROOM, depth: int = 8) -> object:  # Any: any object at all
    """Equal for equal plain data, as far as it looks. Other objects count by their identity.

    The items of a container share its `room`, so that a short one is searched more deeply.
    """
    kind = type_of(value)
    if kind in _SCALARS or np.generic in kind.__mro__:
        return kind, value if kind in (str, bytes) else repr(value)  # NaN is not equal to itself
    width = min(room, _WIDEST) if depth else 0
    if (length := length_of(value)) is not None:
        items = first_items(value, width)
        left = room // max(len(items), 1)
        marks = [mark_of(each, left, depth - 1) for each in items]
        if dict in kind.__mro__:
            marks += (mark_of(key, 1, 0) for key in first_items(value, width, keys=True))
        return kind, length, sorted(marks, key=repr) if set in kind.__mro__ else marks
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.shape, value.flat[: max(width, 8)].tobytes()
    if kind is torch.Tensor and value.is_cpu:
        with contextlib.suppress(RuntimeError, NotImplementedError):  # It is not one dense block.
            return value.shape, repr(value.view(-1)[: max(width, 8)].tolist())
    return id(value)


def is_another(before: object, now: object) -> bool:
    """Whether a variable has been given another object, or another number or text."""
    is_comparable = type(before) is type(now) and type(now) in _SCALARS
    return before is not now and not (is_comparable and before == now)


def has_grown(before: Any, now: Any) -> bool:  # Any: marks, whose shapes differ
    """Whether these are the marks of a container, which has more items now."""
    are_containers = all(type(mark) is tuple and len(mark) == 3 for mark in (before, now))
    return bool(are_containers and now[1] > before[1])


def size_of_set(value: object) -> int | None:
    """None unless it is a set."""
    return length_of(value) if issubclass(type(value), set) else None


def is_container(value: object) -> bool:
    return issubclass(type(value), (*CONTAINERS, np.ndarray, torch.Tensor))


def is_smaller(value: Any, most: int) -> bool:  # Any: any object at all
    """Whether it holds at most that many numbers, characters and other values."""
    waiting: list[Any] = [value]  # Any: likewise
    while waiting and most >= 0:
        kind = type_of(each := waiting.pop())
        most -= 1
        if kind in (np.ndarray, torch.Tensor):
            most -= math.prod(map(int, each.shape))
        elif kind in (str, bytes):
            most -= len(each)
        elif kind not in _SCALARS and (length := length_of(each)):
            if length > most:
                return False
            waiting += first_items(each, most + 1)
            waiting += first_items(each, most + 1, keys=True) if issubclass(kind, dict) else ()
    return most >= 0


def is_open_file(value: Any) -> TypeGuard[IO[Any]]:  # Any: any object, and text or bytes
    """Whether it is one of Python's own files, which is there to be read and has an offset."""
    kind = type_of(value)
    if kind.__module__ not in sys.stdlib_module_names or not issubclass(kind, io.IOBase):
        return False
    with contextlib.suppress(ValueError, OSError):  # It is closed.
        is_output = value.writable() and kind not in (io.BytesIO, io.StringIO)
        return bool(value.seekable() and not is_output)
    return False


def offset_of(file: IO[Any]) -> int | None:  # Any: text or bytes
    """None for text that a `for` loop has not read to its end, of which Python does not tell."""
    with contextlib.suppress(OSError):
        return file.tell()
    return None


def is_at_either_end(file: IO[Any]) -> bool:  # Any: text or bytes
    if not (offset := offset_of(file)):
        return offset == 0
    try:
        return not file.read(1)
    except UnicodeError:
        return False
    finally:
        file.seek(offset)


def is_unfinished(value: Any, *, was_there: bool) -> bool:  # Any: any object at all
    """Whether it is one of Python's iterators, and may have more to give.

    `was_there` says that it is older than the last epoch.
    """
    kind = type_of(value)
    if kind.__module__ not in ("builtins", "itertools") or not hasattr(kind, "__next__"):
        return False
    if kind.__name__ == "generator":
        return inspect.getgeneratorstate(value) != inspect.GEN_CLOSED
    is_endless = kind in (itertools.cycle, itertools.count)
    return operator.length_hint(value, int(was_there or is_endless)) > 0
