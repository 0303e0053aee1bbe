"""Tells whether a value has been changed in place since an earlier look in the same process."""

import io
import itertools
import logging
import mmap
import pickle
import sys
import types
import zlib
from collections.abc import Collection
from typing import Any, cast

import numpy as np
import torch

_BY_IDENTITY = (type, types.ModuleType, types.FunctionType, logging.Logger, io.IOBase, mmap.mmap)
_CONTAINERS: tuple[Any, ...] = (list, tuple, dict)  # Any: their methods are called unbound
_PICKLING_METHODS = ("__reduce_ex__", "__reduce__", "__getstate__")


def checksum(value: object, left_out: Collection[int]) -> int | None:
    """None if it cannot be read. `left_out` has the ids of objects that count by identity.

    Shared and mapped memory is not read, since every process sees it change.
    """
    file = _Checksum()
    try:
        _ChecksumPickler(file, left_out).dump(value)
    except Exception:
        return None
    return file.value


class _Checksum:
    """A file that keeps only a checksum."""

    value = 0

    def write(self, data: bytes | memoryview, /) -> None:
        self.value = zlib.crc32(data, self.value)

    def write_buffer(self, buffer: pickle.PickleBuffer) -> None:
        data = buffer.raw()
        is_fixed = data.readonly and not isinstance(data.obj, np.ndarray)  # as Arrow's are
        address = np.frombuffer(data, np.uint8).__array_interface__["data"]
        self.write(repr((address, data.nbytes)).encode() if is_fixed else data)


def _part(*_: object) -> None:
    """Stands in for a constructor. These pickles are never loaded."""


class _ChecksumPickler(pickle.Pickler):
    """Reads an object as pickle would, but runs none of the user's pickling code."""

    def __init__(self, file: _Checksum, left_out: Collection[int]) -> None:
        super().__init__(file, 5, buffer_callback=file.write_buffer)
        self._left_out = left_out

    # Any: any object at all, and pickle's protocol is a reduction of any length.
    def reducer_override(self, obj: Any, /) -> Any:
        kind = type(cast("object", obj))  # not `type[Any]`, which pyright counts as unknown
        if obj is _part:
            return NotImplemented
        if kind is types.FunctionType and obj.__closure__:
            return _part, (id(obj),), list(map(_contents_of, obj.__closure__))
        if id(obj) in self._left_out or issubclass(kind, _BY_IDENTITY) or is_shared(obj):
            return _part, (id(obj),)
        if issubclass(kind, torch.Tensor):
            data = obj.detach().cpu().contiguous().reshape(-1).view(torch.uint8)
            elements = np.from_dlpack(data).data  # unlike `numpy()`, this leaves it resizable
            return _part, (zlib.crc32(elements), str(obj.dtype), tuple(obj.shape))
        base: Any = next((each for each in _CONTAINERS if issubclass(kind, each)), None)
        if base is None and not _pickles_itself(kind):
            try:
                reduced = obj.__reduce_ex__(5)
                return (_part, (reduced,)) if isinstance(reduced, str) else reduced
            except Exception:  # such as a lock or a socket
                return _part, (id(obj),)
        items = base.__iter__(obj) if base else ()  # the base's, since the user's may load samples
        values = base.values(obj) if base and hasattr(base, "values") else ()
        return _part, (kind,), [object.__getstate__(obj)], itertools.chain(items, values)


def _contents_of(variable: types.CellType) -> object:
    try:
        return variable.cell_contents
    except ValueError:  # it is not assigned yet
        return None


def is_shared(value: Any) -> bool:  # Any: any object at all
    kind = value.__class__
    if issubclass(value.__class__, torch.Tensor):
        return bool(value.is_cpu and value.is_shared())
    while issubclass(value.__class__, np.ndarray):
        value = value.base
    is_shared_value = kind.__module__ == "multiprocessing.sharedctypes" or hasattr(kind, "_b_base_")
    return value.__class__ is mmap.mmap or is_shared_value


def _pickles_itself(kind: type) -> bool:
    """Whether it has pickling code of the user's, which may close files or leave things out."""
    library = kind.__module__.partition(".")[0]
    methods = (getattr(kind, name, None) for name in _PICKLING_METHODS)
    in_python = any(isinstance(each, types.FunctionType) for each in methods)
    return in_python and library not in sys.stdlib_module_names and library != "numpy"
