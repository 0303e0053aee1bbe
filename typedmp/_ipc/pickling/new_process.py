"""Pickles for a process that is being started, lambdas and closures included."""

import ast
import contextlib
import functools
import io
import pickle
import shutil
import socket
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle  # pyright: ignore[reportMissingTypeStubs]  # it ships no types
import torch
from torch import Tensor

from typedmp._ipc import cpython
from typedmp._ipc.attributes import GENERATORS, global_generators
from typedmp._ipc.memory.regions import is_in_region
from typedmp._ipc.pickling.classes import class_id, has_name
from typedmp._ipc.pickling.devices import Exported, export
from typedmp._ipc.pickling.tensors import Reduced, TensorPickler, Writable
from typedmp._ipc.sockets.descriptors import PickledForEachProcess
from typedmp._torch.tensors import is_dense

_LARGE_BYTES = 1 << 20

# Only one process can load a pickle of these: it holds a descriptor or a counted reference.
_FOR_EACH_PROCESS = (
    PickledForEachProcess,
    cpython.ConnectionBase,
    socket.socket,
    torch.UntypedStorage,
    torch.TypedStorage,
)


class NewProcessPickler(cloudpickle.Pickler):  # type: ignore[misc]  # cloudpickle ships no types
    """Names what the child can import, as multiprocessing does, and copies the rest.

    With `set_aside`, any number of processes can load the pickle. An object that has to be pickled
    for each of them is given to that function, which returns what stands for it.
    """

    def __init__(
        self,
        file: Writable,
        buffer_callback: Callable[[pickle.PickleBuffer], bool] | None = None,
        set_aside: Callable[[object], Reduced] | None = None,
    ) -> None:
        super().__init__(file, 5, buffer_callback)  # pyright: ignore[reportUnknownMemberType]  # as above
        self.copied_classes: dict[int, type] = {}
        self.latest: object = None
        """The last object that was not plain data, and so the one at fault if pickling fails."""
        self._set_aside = set_aside
        self._by_value = TensorPickler(io.BytesIO())
        self._registered = cpython.registered_reducers()

    def reducer_override(self, obj: object, /) -> Reduced:  # pyright: ignore[reportIncompatibleMethodOverride]  # as above
        self.latest = obj
        if isinstance(obj, type | types.FunctionType):
            if _child_finds(obj):
                return NotImplemented
            if isinstance(obj, type) and obj.__module__ != "builtins":
                self.copied_classes[class_id(obj)] = obj
            return super().reducer_override(obj)  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]  # as above
        if issubclass(type(obj), GENERATORS):
            for number, each in enumerate(global_generators()):
                if obj is each:  # the child's own, which is the one that is seeded
                    return _global_generator, (number,)
        if isinstance(obj, Tensor):
            if not is_dense(obj) or obj.is_meta:
                return self._by_value.reducer_override(obj)
            if not obj.is_cpu or is_in_region(obj.untyped_storage()):
                return self._through_transport(obj)  # torch would move it away from its other users
            if _belongs_in_a_region(obj):
                with contextlib.suppress(OSError, RuntimeError):
                    return self._through_transport(obj)
                return self._by_value.reducer_override(obj)
            if not _shares(obj):
                return self._by_value.reducer_override(obj)
        if self._set_aside is not None and isinstance(obj, (Tensor, *_FOR_EACH_PROCESS)):
            return self._set_aside(obj)
        reducer = self._registered.get(type(obj))
        return NotImplemented if reducer is None else reducer(obj)

    def _through_transport(self, tensor: Tensor) -> Reduced:
        if self._set_aside is None:
            return Exported.open, (export(tensor),)
        if tensor.is_cpu:
            export(tensor).release()  # share it now, while a failure can still mean a copy
        return self._set_aside(tensor)


def _global_generator(number: int) -> object:
    return global_generators()[number]


def _belongs_in_a_region(tensor: Tensor) -> bool:
    """Whether to share it in our own memory, and not in torch's.

    torch spends a descriptor on each storage, however small, and frees the old memory even if a
    NumPy array still points into it.
    """
    storage: Any = tensor.untyped_storage()  # Any: torch leaves these methods untyped
    is_small = 0 < storage.nbytes() < _LARGE_BYTES
    return not storage.is_shared() and (is_small or not storage.resizable())


def _shares(tensor: Tensor) -> bool:
    """Share a tensor as torch does. False if there is no room, so that it has to be copied."""
    storage: Any = tensor.untyped_storage()  # Any: torch leaves these methods untyped
    if storage.nbytes() and _has_room(storage.nbytes()):
        with contextlib.suppress(RuntimeError):
            storage.share_memory_()
    return bool(storage.is_shared())


def _has_room(nbytes: int) -> bool:
    """Asked first, because torch leaves a file behind when it finds /dev/shm full."""
    try:
        return sys.platform != "linux" or shutil.disk_usage("/dev/shm").free > nbytes
    except OSError:
        return False


def _child_finds(definition: type | types.FunctionType) -> bool:
    if not has_name(definition):
        return False
    if definition.__module__ != "__main__":
        return True
    main = sys.modules["__main__"]
    if getattr(main.__spec__, "name", "").endswith("__main__"):
        return False  # multiprocessing does not run a package's __main__ again
    path = getattr(main, "__file__", None)
    return path is not None and definition.__qualname__.split(".")[0] in _unguarded_names(path)


@functools.cache
def _unguarded_names(script: str) -> frozenset[str]:
    """What a script defines alike when it is run and when a child imports it."""
    try:
        found = list(_defined(ast.parse(Path(script).read_bytes()), guarded=False))
    except (OSError, SyntaxError, ValueError):
        return frozenset()
    return frozenset({name for name, _ in found} - {name for name, guarded in found if guarded})


def _defined(node: ast.AST, *, guarded: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name, guarded
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id, guarded
    else:
        guarded |= isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)
        for child in ast.iter_child_nodes(node):
            yield from _defined(child, guarded=guarded)
