"""Checking a pipe's arguments, and naming them when the pipe is printed."""

import enum
import functools
import math
import operator
import reprlib
from collections.abc import Iterable
from typing import Any

from typedmp._urls import without_secrets


def count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, but is {value}")
    return operator.index(value)


def optional_count(name: str, value: object, least: int = 1) -> int | None:
    return None if value is None else count(name, value, least)


def megabytes(size: Any) -> float | None:
    if size is not None and (not hasattr(size, "__float__") or not size > 0):
        raise ValueError(f"size must be a positive number of MiB or None, not {size!r}")
    return None if size is None else float(size)


def sharding_group(group: object) -> None:
    """Accepts the members of torch's `SHARDING_PRIORITIES`."""
    if group is not None and not isinstance(group, enum.IntEnum):
        raise TypeError(f"expected one of torch's SHARDING_PRIORITIES or nothing, not {group!r}")


def weights(name: str, values: Iterable[float]) -> list[float]:
    found = [float(value) for value in values]
    if not any(found) or not all(math.isfinite(each) and each >= 0 for each in found):
        raise ValueError(f"{name} needs finite weights, none negative and not all 0: {found}")
    return found


def name(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"a name must be text, not {value!r}")
    if not (value and value.isprintable()):
        raise ValueError(f"a name must be printable text, and not empty: {value!r}")
    return "".join(value)  # A member of a StrEnum prints otherwise.


def name_of(fn: Any) -> str:
    """A function's name, which is the same in every process. Refuses what cannot be called."""
    if not callable(fn):
        raise TypeError(f"expected a function, not {reprlib.repr(fn)}")
    return _name(fn)


def _name(fn: Any) -> str:
    if fn.__class__ is functools.partial:
        return _name(fn.func)
    return str(getattr(fn, "__name__", fn.__class__.__name__))


def label(step: str, /, *shown: object, **options: object) -> str:
    """`step(shown, option=value)`, without the options that are unset."""
    chosen = (f"{k}={v!r}" for k, v in options.items() if v is not None and v is not False)
    return without_secrets(f"{step}({', '.join([*map(str, shown), *chosen])})")


def summary(data: Any) -> str:
    """Describes data in a few words, none of which is an address."""
    kind: type = data.__class__
    if kind is range:
        return repr(data)
    short = kind in (list, tuple) and len(data) <= 6
    if short and all(item.__class__ in (int, float, str) for item in data):
        return without_secrets(repr(data))[:400]
    try:
        return f"{kind.__name__} of {len(data)}"
    except (TypeError, NotImplementedError):
        return kind.__name__
