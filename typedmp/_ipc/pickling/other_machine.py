"""Pickles for a process on another machine, which shares no memory, descriptor or main script."""

import io
import pickle
import sys
import types
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, TypeVar

import cloudpickle  # pyright: ignore[reportMissingTypeStubs]  # it ships no types
import torch
from torch import Tensor

from typedmp._ipc import cpython
from typedmp._ipc.memory.files import SharedFile
from typedmp._ipc.memory.native import window_at
from typedmp._ipc.pickling.classes import adopt_classes, class_id, has_name
from typedmp._ipc.pickling.new_process import NewProcessPickler
from typedmp._ipc.pickling.payload import naming_the_attribute
from typedmp._ipc.pickling.tensors import Reduced, TensorPickler, reduce_by_value
from typedmp._torch.tensors import Reduction, is_dense

T = TypeVar("T")

BESIDE_FROM_BYTES = 64 << 10
"""From this size, an array's elements lie beside its pickle and not in it."""

_reducers: dict[type, Callable[..., Reduced]] = {}


def send_to_other_machines_by(kind: type[T], reducer: Callable[[T], Reduced]) -> None:
    """Have a `Parcel` reduce objects of one of our classes so. The reducer may refuse."""
    _reducers[kind] = reducer


class PortablePickler(TensorPickler):
    """Pickles every tensor by value, and offers the elements of large ones as buffers."""

    def reduce_dense(self, tensor: Tensor) -> Reduction:
        if tensor.nbytes < BESIDE_FROM_BYTES:
            return reduce_by_value(tensor)
        packed = tensor if tensor.is_contiguous() else tensor.clone()
        memory = pickle.PickleBuffer(window_at(packed.data_ptr(), packed.nbytes, owner=packed))
        return _tensor_on, (memory, packed.dtype, tuple(packed.shape), packed.stride())

    def reduce_on_device(self, tensor: Tensor) -> Reduction:
        return Tensor.to, (tensor.cpu(), tensor.device)


def _tensor_on(
    memory: memoryview, dtype: torch.dtype, shape: Sequence[int], stride: Sequence[int]
) -> Tensor:
    return torch.frombuffer(memory, dtype=dtype).as_strided_(shape, stride)


class Parcel:
    """An object pickled once, for any number of processes on other machines."""

    def __init__(self, content: object, *, known: Collection[str] = ()) -> None:
        """`known` names the definitions of the main script that the receiver has already."""
        pickler = _ParcelPickler(file := io.BytesIO(), known)
        with naming_the_attribute(pickler, content):
            pickle.Pickler.dump(pickler, content)
            extras = dict(pickler.copied_classes), dict(pickler.from_script), pickler.shared
            pickler.shared = []
            pickle.Pickler.dump(pickler, extras)
        self.buffers: list[memoryview] = [file.getbuffer().toreadonly(), *pickler.buffers]
        """The pickle, and then its large arrays. Those are not copies, so send them at once."""
        self.files: list[SharedFile] = pickler.files
        """The files that it reads, which never change and so need to be sent only once."""
        self.shared: list[Tensor] = extras[2]
        """The tensors in shared memory, of which the receiver gets mere copies."""


class Unpacked(NamedTuple):
    """What came in a `Parcel`."""

    content: object
    shared: list[Tensor]


_arriving_files: list[memoryview] = []


def unpack(buffers: Sequence[memoryview], files: Sequence[memoryview]) -> Unpacked:
    """Load a parcel on these very buffers, and give `__main__` the definitions that it brings."""
    unpickler = pickle.Unpickler(io.BytesIO(buffers[0]), buffers=buffers[1:])
    outer, _arriving_files[:] = _arriving_files.copy(), files
    try:
        content = unpickler.load()
        classes, from_script, shared = unpickler.load()
    finally:
        _arriving_files[:] = outer
    adopt_classes(classes)
    vars(sys.modules["__main__"]).update(from_script)
    return Unpacked(content, shared)


class _ArrivedFile:
    """Stands for a `SharedFile` that is only ever mapped, on memory that a whole machine shares."""

    def __init__(self, content: memoryview) -> None:
        self._content = content

    def map(self) -> memoryview:
        return self._content

    def __reduce__(self) -> Reduced:
        return SharedFile.create, (bytes(self._content),)


def _arrived_file(number: int) -> _ArrivedFile:
    return _ArrivedFile(_arriving_files[number])


def script_definitions() -> list[str]:
    """The names of the classes and functions that the main script defines."""
    values = list(vars(sys.modules["__main__"]).items())
    return [name for name, value in values if _name_in_script(value) == name]


def stand_in_for_script(names: Collection[str], fetch: Callable[[str, list[str]], object]) -> None:
    """Replace `__main__` by a module that has another machine's definitions, fetched on demand.

    Pickle knows those only by name, as in an index, a `SharedList` or a saved state.
    `fetch(name, known)` returns one.
    """
    script = types.ModuleType("__main__")

    def find(name: str) -> object:
        if name not in names:
            raise AttributeError(f"the training script does not define {name!r}")
        return fetch(name, [each for each in names if each in vars(script)])

    vars(script).update(__getattr__=find, __replaced__=sys.modules["__main__"])
    sys.modules["__main__"] = script


def _name_in_script(value: object) -> str | None:
    if not issubclass(type(value), type | types.FunctionType) or not has_name(value):
        return None
    name: str = getattr(value, "__qualname__", "")
    return name if value.__module__ == "__main__" and "." not in name else None


def _is_in_shared_memory(tensor: Any) -> bool:  # Any: torch leaves `is_shared` untyped
    return bool(tensor.is_cpu and tensor.is_shared())


class _ParcelPickler(NewProcessPickler):
    """Copies all that the receiver cannot import, the whole main script included."""

    def __init__(self, file: io.BytesIO, known: Collection[str]) -> None:
        self.buffers: list[memoryview] = []
        buffers = self.buffers

        def keeps_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            if (elements := buffer.raw()).nbytes >= BESIDE_FROM_BYTES:
                buffers.append(elements)
            return elements.nbytes < BESIDE_FROM_BYTES

        super().__init__(file, keeps_in_pickle)
        self.from_script: dict[str, object] = {}
        self.files: list[SharedFile] = []
        self.shared: list[Tensor] = []
        self._known = known
        self._tensors = PortablePickler(io.BytesIO())

    def reducer_override(self, obj: object, /) -> Reduced:
        if (reducer := _reducers.get(type(obj))) is not None:
            self.latest = None  # its refusal says all
            return reducer(obj)
        self.latest = obj
        if isinstance(obj, type | types.FunctionType):
            return self._reduce_definition(obj)
        if isinstance(obj, SharedFile):
            self.files.append(obj)
            return _arrived_file, (len(self.files) - 1,)
        if isinstance(obj, cpython.ConnectionBase):  # pickle would take its descriptor's number
            raise TypeError("cannot pickle a connection for another machine")
        if isinstance(obj, Tensor) and is_dense(obj) and _is_in_shared_memory(obj):
            self.shared.append(obj)
        return self._tensors.reducer_override(obj)

    def _reduce_definition(self, definition: type | types.FunctionType) -> Reduced:
        if (name := _name_in_script(definition)) is not None:
            if name in self._known:
                return NotImplemented
            self.from_script[name] = definition
        copied: Reduced = cloudpickle.Pickler.reducer_override(self, definition)  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]  # it ships no types
        is_copied = copied is not NotImplemented and definition.__module__ != "builtins"
        if is_copied and isinstance(definition, type):
            self.copied_classes[class_id(definition)] = definition
        return copied
