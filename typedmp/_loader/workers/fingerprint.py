"""Tells whether an object has changed since an earlier look in the same process."""

import io
import itertools
import logging
import math
import mmap
import os
import pickle
import sys
import time
import types
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from typing_extensions import Buffer

SCALARS = (types.NoneType, bool, int, float, str)

_BY_IDENTITY = (type, types.ModuleType, logging.Logger, io.IOBase, mmap.mmap)
_CONTAINERS: tuple[Any, ...] = (list, tuple, dict)  # Any: their methods are called unbound
_PICKLING_METHODS = ("__reduce_ex__", "__reduce__", "__getstate__")


class Fingerprint(NamedTuple):
    """Checksums of all that an object holds."""

    private: int
    shared: int
    """Of shared memory, whose changes running workers see too."""


def fingerprint(
    value: object,
    most_bytes: float,
    seconds: float = math.inf,
    stand_ins: Mapping[int, object] | None = None,
    *,
    follows_code: bool = False,
) -> Fingerprint | None:
    """None for what is too large, or cannot be read. It runs none of the user's pickling code.

    `stand_ins` has, by an object's id, what to read in place of its attributes. With
    `follows_code`, the program's own functions and classes count with the data that they name.
    """
    sums = _Checksums(most_bytes, time.monotonic() + seconds)
    try:
        _ChecksumPickler(sums, stand_ins or {}, follows_code).dump(value)
    except Exception:
        return None
    return Fingerprint(sums.private, sums.shared)


class _Checksums:
    """A file that keeps only checksums, and refuses more than its limits."""

    def __init__(self, room: float, deadline: float) -> None:
        self.private = self.shared = 0
        self._room, self._deadline = room, deadline

    def spend(self, nbytes: int) -> None:
        self._room -= nbytes
        if self._room < 0 or time.monotonic() > self._deadline:
            raise OverflowError

    def write(self, data: bytes | memoryview, /) -> None:
        self.spend(len(data))
        self.private = zlib.crc32(data, self.private)

    def write_buffer(self, buffer: pickle.PickleBuffer) -> None:
        if not (data := buffer.raw()).readonly:  # a read-only one may be a huge mapped file
            self.write(data)


def _part(*_: object) -> None:
    """Stands in for a constructor. These pickles are never loaded."""


class _ChecksumPickler(pickle.Pickler):
    """Walks an object as pickle would, and takes by identity what pickle would refuse."""

    def __init__(
        self, sums: _Checksums, stand_ins: Mapping[int, object], follows_code: bool
    ) -> None:
        super().__init__(sums, 5, buffer_callback=sums.write_buffer)
        self._sums, self._stand_ins, self._follows_code = sums, stand_ins, follows_code

    # Any: any object at all, and pickle's protocol is a reduction of any length.
    def reducer_override(self, obj: Any, /) -> Any:
        kind = type(cast("object", obj))  # not `type[Any]`, which pyright counts as unknown
        if obj is _part:
            return NotImplemented
        if self._follows_code and issubclass(kind, type) and _is_the_programs(obj.__module__):
            return _part, (id(obj),), [obj.__bases__, _members(obj)]
        if hasattr(kind, "_callmethod"):  # a manager's proxy, whose object may change at any time
            return _part, self._read_shared(os.urandom(8))
        if issubclass(kind, _BY_IDENTITY) or (kind is np.memmap and obj.mode == "r"):
            return _part, (id(obj),)
        if kind is types.FunctionType:
            follows = self._follows_code and _is_the_programs(obj.__module__)
            return _part, (id(obj),), [list(_closed_over(obj)), follows and _globals_named_by(obj)]
        if kind is types.MethodType:
            return _part, (), [obj.__func__, obj.__self__]
        if issubclass(kind, torch.Tensor):
            return _part, self._read_tensor(obj)
        if kind is np.memmap:
            self._sums.spend(obj.nbytes)
            return _part, self._read_shared(np.ascontiguousarray(obj).data)
        if kind.__module__ == "multiprocessing.sharedctypes" and hasattr(obj, "get_obj"):
            return _part, self._read_shared(obj.get_obj())
        if hasattr(kind, "_b_base_") and hasattr(obj, "_wrapper"):  # the same, without a lock
            return _part, self._read_shared(obj)
        if kind is np.ndarray and not obj.flags.forc:
            self._sums.spend(obj.nbytes)  # before pickle makes a copy
        is_container = issubclass(kind, _CONTAINERS)
        if not (is_container or id(obj) in self._stand_ins or _pickles_itself(kind)):
            try:
                reduced = obj.__reduce_ex__(5)
                return (_part, (reduced,)) if isinstance(reduced, str) else reduced
            except Exception:  # such as a lock or a socket
                return _part, (id(obj),)
        base = next((each for each in _CONTAINERS if issubclass(kind, each)), None)
        items = base and base.__iter__(obj)  # the base's, since the user's may load samples
        values = iter(obj.values()) if base is dict else ()
        state = self._stand_ins.get(id(obj)) or _attributes(obj)
        return _part, (kind,), state, itertools.chain(items or (), values)

    def _read_tensor(self, tensor: Any) -> tuple[object, ...]:  # Any: partly untyped in torch
        self._sums.spend(tensor.nbytes)
        data = tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8)
        elements = np.from_dlpack(data).data  # unlike `numpy()`, this leaves it resizable
        if tensor.is_cpu and tensor.is_shared():
            return (*self._read_shared(elements), tensor.data_ptr())
        return zlib.crc32(elements), str(tensor.dtype), tuple(tensor.shape)

    def _read_shared(self, buffer: Buffer) -> tuple[object, ...]:
        self._sums.shared = zlib.crc32(buffer, self._sums.shared)
        return ()


def _pickles_itself(kind: type) -> bool:
    """Whether it has pickling code of the user's, which may close files or leave things out."""
    library = kind.__module__.partition(".")[0]
    methods = (getattr(kind, name, None) for name in _PICKLING_METHODS)
    in_python = any(isinstance(each, types.FunctionType) for each in methods)
    return in_python and library not in sys.stdlib_module_names and library != "numpy"


def _is_the_programs(module: object) -> bool:
    """Whether this module is neither Python's, nor typedmp's, nor an installed library's."""
    name = str(module)
    if (package := name.partition(".")[0]) in sys.stdlib_module_names or package == "typedmp":
        return False
    return "-packages" not in str(getattr(sys.modules.get(name), "__file__", ""))


def _members(kind: type) -> list[object]:
    """A class's functions and data, without what Python keeps there."""
    members: Mapping[str, object] = vars(kind)
    return [
        getattr(member, "__func__", None) or getattr(member, "fget", member)
        for name, member in members.items()
        if isinstance(member, types.FunctionType) or not name.startswith(("__", "_abc"))
    ]


def _globals_named_by(function: types.FunctionType) -> list[object]:
    """With those of the program's modules that it names, as in `config.scale`."""
    names, codes = dict[str, None](), [function.__code__]
    for code in codes:
        names.update(dict.fromkeys(code.co_names))
        codes += [each for each in code.co_consts if isinstance(each, types.CodeType)]
    found: list[object] = [function.__globals__.get(name) for name in names]
    modules = [each for each in found if isinstance(each, types.ModuleType)]
    tables = [vars(module) for module in modules if _is_the_programs(module.__name__)]
    return [*found, *(table.get(name) for table in tables for name in names)]


def _attributes(value: object) -> list[object]:
    slots = (
        member
        for kind in type(value).__mro__
        for member in vars(kind).values()
        if isinstance(member, types.MemberDescriptorType)
    )
    return [getattr(value, "__dict__", None), [getattr(value, s.__name__, None) for s in slots]]


def _closed_over(function: types.FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            yield None
