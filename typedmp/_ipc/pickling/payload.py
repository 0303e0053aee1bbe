"""Carries what a new process starts with, lambdas and closures included."""

import ast
import contextlib
import functools
import io
import pickle
import shutil
import sys
import types
from collections.abc import Iterator
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any, Generic, TypeVar

import cloudpickle  # pyright: ignore[reportMissingTypeStubs]  # it ships no types
from torch import Tensor

from typedmp._ipc.memory.regions import has_home
from typedmp._ipc.pickling.classes import adopt, has_name, owner_id
from typedmp._ipc.pickling.devices import Shipped, ship
from typedmp._ipc.pickling.tensors import TensorPickler
from typedmp._torch.tensors import is_dense

T = TypeVar("T")

_SHARE_FROM_BYTES = 1 << 20


class Shipment(Generic[T]):
    """An argument of a `Process`. A forked child opens the very object, any other a copy.

    With `apart=True` the copy's bytes are left in `payload` for the caller to deliver, because
    `Process.start` blocks on large arguments, and for good if the child dies before reading them.
    """

    def __init__(self, content: T, *, apart: bool = False) -> None:
        self._content = [content]
        self._apart = apart
        self.payload = b""

    @property
    def awaits_payload(self) -> bool:
        return not self._content and not self.payload

    def open(self) -> T:
        """Hand over the content, once, so that nothing here keeps it alive."""
        if self._content:
            return self._content.pop()
        unpickler = pickle.Unpickler(io.BytesIO(self.payload))
        self.payload = b""
        content: T = unpickler.load()
        adopt(unpickler.load())
        return content

    def __getstate__(self) -> dict[str, object]:
        # This runs inside Process.start, the only time that locks and descriptors can be pickled.
        file = io.BytesIO()
        copied_classes: dict[int, type] = {}
        pickler = _StartPickler(file, copied_classes)
        pickle.Pickler.dump(pickler, self._content[0])
        pickle.Pickler.dump(pickler, dict(copied_classes))
        payload = file.getvalue()
        if self._apart:
            self.payload, payload = payload, b""
        return {"_content": [], "_apart": self._apart, "payload": payload}


class _StartPickler(cloudpickle.Pickler):  # type: ignore[misc]  # cloudpickle ships no types
    """Names what the child can import, as multiprocessing does, and copies the rest."""

    def __init__(self, file: io.BytesIO, copied_classes: dict[int, type]) -> None:
        super().__init__(file, 5)  # pyright: ignore[reportUnknownMemberType]  # as above
        self._copied_classes = copied_classes
        self._codec = TensorPickler(io.BytesIO())
        self._registered = ForkingPickler(io.BytesIO()).dispatch_table

    # Any: pickle's protocol is a reduction of any length, or NotImplemented.
    def reducer_override(self, obj: object, /) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]  # as above
        if isinstance(obj, type | types.FunctionType):
            if _child_finds(obj):
                return NotImplemented
            if isinstance(obj, type) and obj.__module__ != "builtins":
                self._copied_classes[owner_id(obj)] = obj
            return super().reducer_override(obj)  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]  # as above
        if isinstance(obj, Tensor):
            if is_dense(obj) and has_home(obj.untyped_storage()):
                return Shipped.open, (ship(obj),)  # torch would move it away from its other users
            if _is_large_and_aliased(obj):
                with contextlib.suppress(OSError, RuntimeError):
                    return Shipped.open, (ship(obj),)  # unlike torch, this keeps the old memory
                return self._codec.reducer_override(obj)
            if not _shares(obj):
                return self._codec.reducer_override(obj)
        reducer = self._registered.get(type(obj))
        return NotImplemented if reducer is None else reducer(obj)


def _is_large_and_aliased(tensor: Tensor) -> bool:
    """Whether torch's sharing might free memory that a NumPy array still points into."""
    if not is_dense(tensor) or not tensor.is_cpu or tensor.nbytes < _SHARE_FROM_BYTES:
        return False
    storage: Any = tensor.untyped_storage()  # Any: torch leaves these methods untyped
    return not storage.resizable() and not storage.is_shared()


def _shares(tensor: Tensor) -> bool:
    """Whether a tensor is shared with the child as torch shares it, or else copied.

    A shared one must stay so: datasets keep their epoch in one. A large one is not worth a copy
    for each child, unless there is no room to share it.
    """
    if not is_dense(tensor) or not tensor.is_cpu:
        return False
    storage: Any = tensor.untyped_storage()  # Any: torch leaves these methods untyped
    if tensor.nbytes >= _SHARE_FROM_BYTES and _has_room(storage.nbytes()):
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
