"""What new processes start with, pickled once for any number of them."""

import contextlib
import io
import multiprocessing.context
import pickle
from collections.abc import Callable, Generator
from typing import Generic, NamedTuple, TypeVar

from typedmp._errors import add_note
from typedmp._ipc.attributes import attribute_paths
from typedmp._ipc.memory.segment import Segment, Source
from typedmp._ipc.pickling.classes import adopt_classes
from typedmp._ipc.pickling.new_process import NewProcessPickler
from typedmp._ipc.pickling.tensors import Reduced
from typedmp._ipc.sockets.descriptors import CAN_PASS_DESCRIPTORS, PickledForEachProcess

T = TypeVar("T")

_LARGE_BYTES = 64 << 10
"""From this size a pickle lies in shared memory, and an array lies beside its pickle."""

_ALIGNMENT = 64


class Payload(Generic[T]):
    """An argument for new processes. A forked child loads the very object, any other a copy.

    The copy is made once, when it is first needed, and lies once in shared memory. Children map it
    copy-on-write, so its large NumPy arrays take no more memory than they would after a fork.
    """

    def __init__(self, content: T) -> None:
        self._content = [content]
        self._pickled: _Pickled | None = None
        self._received = b""

    @classmethod
    def received(cls, data: bytes) -> "Payload[T]":
        """In a child, the payload that `for_this_child` described."""
        payload = cls.__new__(cls)
        payload._content, payload._received = [], data
        return payload

    @property
    def content(self) -> T:
        """The object itself, in the process that made the payload."""
        return self._content[0]

    def prepare(self) -> Segment | None:
        """Pickle the content, once. Keep the result until children have loaded it."""
        if self._pickled is None:
            self._pickled = _Pickled(self._content[0])
        return self._pickled.segment

    def for_this_child(self) -> bytes:
        """A few bytes for the process that is being started, which are valid only for it."""
        self.prepare()
        assert self._pickled is not None
        file = io.BytesIO()
        with naming_the_attribute(pickler := NewProcessPickler(file), self._content[0]):
            pickle.Pickler.dump(pickler, (self._pickled.parts, self._pickled.set_aside))
        return file.getvalue()

    def load(self) -> T:
        """In a child, hand over the content. Only once, so that nothing here keeps it alive."""
        if self._content:
            return self._content.pop()
        parts, _set_aside[:] = pickle.loads(self._received)
        self._received = b""
        try:
            data, *buffers = parts.map() if isinstance(parts, _InSegment) else parts
            unpickler = pickle.Unpickler(_PayloadReader(memoryview(data)), buffers=buffers)
            content: T = unpickler.load()
            adopt_classes(unpickler.load())
        finally:
            _set_aside.clear()
        return content

    def __reduce__(self) -> tuple[Callable[[bytes], "Payload[T]"], tuple[bytes]]:
        return self.received, (self.for_this_child(),)


class _InSegment(NamedTuple):
    """Where a pickle and its arrays lie: the offset and length of each."""

    source: Source
    size: int
    spans: list[tuple[int, int]]

    def map(self) -> list[memoryview] | list[bytearray]:
        try:
            segment = Segment(self.source, self.size, copy_on_write=True)
        except OSError:  # macOS has no such mappings
            segment = Segment(self.source, self.size)
            return [bytearray(segment.window(*span)) for span in self.spans]
        segment.source = None
        return [segment.window(*span) for span in self.spans]


class _Pickled:
    """A pickle that many children can load, and the objects that each needs its own pickle of."""

    def __init__(self, content: object) -> None:
        self.set_aside: list[object] = []
        self.segment: Segment | None = None
        self._pieces: list[list[memoryview]] = [[]]
        """The pickle, as it was written, and then each large array."""
        pickler = NewProcessPickler(self, self._keeps_in_pickle, self._stand_in_for)
        with naming_the_attribute(pickler, content), _as_if_starting():
            pickle.Pickler.dump(pickler, content)
            pickle.Pickler.dump(pickler, dict(pickler.copied_classes))
        self.parts = self._share() or [bytearray().join(part) for part in self._pieces]
        self._pieces = []

    def write(self, data: bytes, /) -> None:
        self._pieces[0].append(pickle.PickleBuffer(data).raw())

    def _keeps_in_pickle(self, buffer: pickle.PickleBuffer) -> bool:
        if (array := buffer.raw()).nbytes >= _LARGE_BYTES:
            self._pieces.append([array])
        return array.nbytes < _LARGE_BYTES

    def _stand_in_for(self, value: object) -> Reduced:
        self.set_aside.append(value)
        return _take_set_aside, (len(self.set_aside) - 1,)

    def _share(self) -> _InSegment | None:
        spans: list[tuple[int, int]] = []
        size = 0
        for part in self._pieces:
            spans.append((size, sum(map(len, part))))
            size += -(-spans[-1][1] // _ALIGNMENT) * _ALIGNMENT
        if size < _LARGE_BYTES:
            return None
        try:
            self.segment = segment = Segment.create(size)
        except OSError:
            return None
        for (offset, _), part in zip(spans, self._pieces, strict=True):
            part.reverse()
            while part:  # each piece is freed as it is copied
                segment.write(offset, piece := part.pop())
                offset += len(piece)
        assert segment.source is not None
        return _InSegment(segment.source, size, spans)


_set_aside: list[object] = []
"""While a payload loads, this process's own copies of the objects that were set aside."""


def _take_set_aside(index: int) -> object:
    return _set_aside[index]


class _PayloadReader:
    """A file on a buffer. `io.BytesIO` would copy all of it first."""

    def __init__(self, data: memoryview) -> None:
        self._left = data

    def read(self, size: int, /) -> bytes:
        taken, self._left = self._left[:size], self._left[size:]
        return bytes(taken)

    def readline(self) -> bytes:
        raise pickle.UnpicklingError("a payload is pickled by a protocol that has no lines")


class _AnyChild:
    """Stands for the process being started, to locks and the like that ask to be passed to it."""

    def duplicate_for_child(self, handle: int) -> "_HandleForChild":
        return _HandleForChild(handle)

    def DupFd(self, duplicate: "_HandleForChild") -> "_HandleForChild":
        return duplicate


class _HandleForChild(PickledForEachProcess):
    """A descriptor, or a handle on Windows, that is duplicated when the child is known."""

    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __reduce__(self) -> Reduced:
        child = multiprocessing.context.get_spawning_popen()
        assert child is not None
        duplicate: object = child.duplicate_for_child(self._handle)
        if CAN_PASS_DESCRIPTORS:
            duplicate = getattr(child, "DupFd")(duplicate)  # noqa: B009  # not in every stub
        return _same, (duplicate,)


def _same(value: T) -> T:
    return value


@contextlib.contextmanager
def _as_if_starting() -> Generator[None]:
    # The standard library's stubs allow only its own classes here.
    set_child: Callable[..., None] = multiprocessing.context.set_spawning_popen
    before = multiprocessing.context.get_spawning_popen()
    set_child(_AnyChild())
    try:
        yield
    finally:
        set_child(before)


@contextlib.contextmanager
def naming_the_attribute(pickler: NewProcessPickler, content: object) -> Generator[None]:
    try:
        yield
    except Exception as error:
        found = attribute_paths(content, exhaustive=True)
        paths = (path for path, value in found if path and value is pickler.latest)
        if (path := next(paths, None)) is not None:
            text = (
                f"`{path}` has to be pickled, because the new process is not forked from this one. "
                "Create it there instead, on first use, or leave it out in __getstate__."
            )
            if len(error.args) == 1 and str(error) == error.args[0]:
                error.args = (f"{error}. {text}",)
            else:
                add_note(error, text)
        raise
