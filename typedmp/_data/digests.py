"""Digests of samples that are the same in every process and on every machine."""

import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch import Tensor

FIRST_ITEMS = 8
"""How many samples are compared to tell whether two readings of a stream agree."""

_MOST_PARTS = 4096
_MOST_BYTES = 1 << 16
"""Of a larger sample, string or array, only the start counts."""


def digest(sample: object) -> int | None:
    """A checksum of the plain data in a sample, or None if it has none.

    A path or URL counts by its base name, since machines may mount or sign it differently.
    """
    if type(sample) is str:  # The commonest field, for which the walk would cost most.
        return zlib.crc32(_text(sample) + b"\0")
    checksum = None
    for _, part in zip(range(_MOST_PARTS), _parts(sample, depth=8), strict=False):
        checksum = zlib.crc32(part + b"\0", checksum or 0)
    return checksum


def _parts(value: Any, depth: int) -> Iterator[bytes]:  # Any: the user's sample
    kind: type = value.__class__
    if hasattr(kind, "__fspath__"):
        yield from _parts(os.fspath(value), depth)
    elif issubclass(kind, str):
        yield _text(value)
    elif issubclass(kind, bytes | bytearray):
        yield bytes(value[:_MOST_BYTES])
    elif kind in (int, float, bool, type(None)):
        yield (hex(value) if kind is int else repr(value)).encode()
    elif issubclass(kind, np.ndarray | np.generic | Tensor):
        yield from _numbers(value)
    elif depth:
        for member in _members(value):
            yield from _parts(member, depth - 1)


def _text(value: str) -> bytes:
    text = value[:_MOST_BYTES]
    path = text.partition("?")[0]
    if ("/" in path or "\\" in path) and "\n" not in path:
        text = path[max(path.rfind("/"), path.rfind("\\")) + 1 :]
    return text.encode(errors="replace")


def _numbers(array: Any) -> Iterator[bytes]:
    try:
        if issubclass(array.__class__, Tensor):
            array = array.detach().flatten()[:_MOST_PARTS].cpu().double().numpy()
        start = np.asarray(array).flat[:_MOST_PARTS]
    except (TypeError, RuntimeError):  # a sparse or meta tensor, say
        return
    if start.dtype.kind in "OUS":
        yield from _parts(start.tolist(), depth=2)
    else:
        yield start.tobytes()


def _members(value: Any) -> Any:
    kind: type = value.__class__
    names: Any = getattr(kind, "__dataclass_fields__", ())
    if issubclass(kind, list | tuple):
        # A long row of numbers, such as token ids, is slow to go through one by one.
        is_numbers = len(value) > 16 and {int, float}.issuperset(map(type, value[:_MOST_PARTS]))
        return [repr(value[:_MOST_PARTS]).encode()] if is_numbers else value
    if issubclass(kind, Mapping):
        names = [name for name in value if name.__class__ is str]
        return (value[name] for name in sorted(names))
    return (getattr(value, name, None) for name in names)
