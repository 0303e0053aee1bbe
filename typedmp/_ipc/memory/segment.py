"""Nameless shared memory that no process has to clean up."""

import os
import sys
import tempfile
import uuid
from typing import Literal, Self, TypeAlias, cast, get_args

from typedmp._ipc import cpython
from typedmp._ipc.memory import native
from typedmp._ipc.sockets.descriptors import Descriptor, assert_starting_process

Backing: TypeAlias = Literal["memfd", "posix", "file", "none"]
Source: TypeAlias = Descriptor | str
"""What a process needs to map a segment: a descriptor or, on Windows, a name."""

BACKING_VARIABLE = "TYPEDMP_SHARED_MEMORY"


def backing() -> Backing:
    """Where segments live: the environment's choice, or the best that the platform has."""
    chosen = os.environ.get(BACKING_VARIABLE) or ("memfd" if sys.platform == "linux" else "posix")
    if chosen not in get_args(Backing):
        raise ValueError(f"{BACKING_VARIABLE} must be one of {get_args(Backing)}, not {chosen!r}")
    return cast(Backing, chosen)  # checked just above


class Segment:
    """A mapping of shared memory, which lasts until the segment and all its windows have died.

    A forked child shares it. It can also be pickled for a process that is being started.
    """

    def __init__(self, source: Source, size: int, *, copy_on_write: bool = False) -> None:
        """Map `size` bytes. With `copy_on_write`, this process's writes stay its own."""
        self.size = size
        self.source: Source | None = source
        """Set this to None to close the descriptor. The segment can then not be passed on."""
        mapped = source if isinstance(source, str) else source.number
        self.address, self._mapping = native.map_memory(mapped, size, copy_on_write=copy_on_write)

    @classmethod
    def create(cls, size: int) -> Self:
        """New zeroed memory. Raises OSError where there is none to be had."""
        if backing() == "none":
            raise OSError(f"shared memory is turned off by {BACKING_VARIABLE}=none")
        return cls(_allocate(size), size)

    def window(self, offset: int, length: int) -> memoryview:
        """Writable bytes that keep the mapping alive. They die with their last tensor or array."""
        if not 0 <= offset <= offset + length <= self.size:
            raise ValueError(f"bytes {offset} to {offset + length} lie outside {self.size} bytes")
        return native.window_at(self.address + offset, length, owner=self)

    def write(self, offset: int, data: bytes | bytearray | memoryview) -> None:
        """Copy bytes in. On Linux this skips the page faults that writing to a window costs."""
        data = memoryview(data).cast("B")
        window = self.window(offset, len(data))
        if sys.platform == "linux" and isinstance(self.source, Descriptor):
            done = 0
            while done < len(data):
                done += os.pwrite(self.source.number, data[done:], offset + done)
        else:
            window[:] = data

    def prefault(self, length: int) -> None:
        """Prepare the first `length` bytes to be written."""
        native.prefault(self.address, length)

    def make_private(self) -> None:
        """Let a fork treat this as ordinary memory, and close the descriptor.

        Nothing is copied, so other processes must not write to the segment afterwards.
        """
        source, self.source = self.source, None
        if isinstance(source, Descriptor):
            native.make_copy_on_write(self.address, self.size, source.number)

    def __reduce__(self) -> tuple[type[Self], tuple[Source, int]]:
        assert_starting_process(self)
        if self.source is None:
            raise ValueError("this shared memory's descriptor has been closed")
        return type(self), (self.source, self.size)


if sys.platform == "win32":

    def _allocate(size: int) -> Source:
        return _new_name()

else:

    def _allocate(size: int) -> Source:
        posix = backing() == "posix"
        opened = cpython.open_posix_memory(f"/{_new_name()}") if posix else open_nameless()
        descriptor = Descriptor(opened)
        os.ftruncate(opened, size)
        if sys.platform == "linux" and backing() != "memfd":
            # A full disk is then an error here, and not SIGBUS at some later write.
            os.posix_fallocate(opened, 0, size)
        return descriptor

    def open_nameless() -> int:
        """The descriptor of an empty file that has no name and, unlike a segment, can grow."""
        if sys.platform == "linux" and backing() == "memfd":
            return native.open_memfd()
        path = os.path.join(tempfile.gettempdir(), _new_name())
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(path)
        return descriptor


def _new_name() -> str:
    return f"typedmp-{uuid.uuid4().hex[:22]}"  # macOS allows 31 characters, with the slash
