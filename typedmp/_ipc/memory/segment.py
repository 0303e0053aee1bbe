"""Nameless shared memory that no process has to clean up."""

import ctypes
import functools
import mmap
import os
import sys
import tempfile
import uuid
import weakref
from collections.abc import Callable
from typing import Literal, Self, TypeAlias, cast, get_args

from typedmp._torch.storages import memory_at

Backing: TypeAlias = Literal["memfd", "file", "none"]
Ticket: TypeAlias = int | str
"""What another process needs to map a segment: a descriptor or, on Windows, a name."""

BACKING_VARIABLE = "TYPEDMP_SHARED_MEMORY"
_POPULATE_WRITE = 23
_CLOSE_ON_EXEC = 1


def backing() -> Backing:
    """Where segments live: the environment's choice, or the best that the platform has."""
    chosen = os.environ.get(BACKING_VARIABLE) or ("memfd" if sys.platform == "linux" else "file")
    if chosen not in get_args(Backing):
        raise ValueError(f"{BACKING_VARIABLE} must be one of {get_args(Backing)}, not {chosen!r}")
    return cast(Backing, chosen)  # checked just above


if sys.platform == "win32":

    def _reserve(size: int) -> Ticket:
        return f"typedmp-{uuid.uuid4().hex}"

    def _map(ticket: Ticket, size: int) -> tuple[int, Callable[[], object]]:
        mapping = mmap.mmap(-1, size, tagname=str(ticket))
        return ctypes.addressof(ctypes.c_char.from_buffer(mapping)), mapping.close

else:

    def open_nameless() -> int:
        if sys.platform == "linux" and backing() == "memfd":
            # Through libc, because conda's Python is built without os.memfd_create.
            descriptor: int = libc().memfd_create(b"typedmp", _CLOSE_ON_EXEC)
            if descriptor < 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            return descriptor
        path = os.path.join(tempfile.gettempdir(), f"typedmp-{uuid.uuid4().hex}")
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(path)
        return descriptor

    def _reserve(size: int) -> Ticket:
        descriptor = open_nameless()
        try:
            os.ftruncate(descriptor, size)
            if sys.platform == "linux" and backing() == "file":
                # A full disk is then an error here, and not SIGBUS at some later write.
                os.posix_fallocate(descriptor, 0, size)
        except BaseException:
            os.close(descriptor)
            raise
        return descriptor

    @functools.cache
    def libc() -> ctypes.CDLL:
        library = ctypes.CDLL(None, use_errno=True)
        pointer, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        library.mmap.restype = ctypes.c_ssize_t
        library.mmap.argtypes = (pointer, size, number, number, number, ctypes.c_int64)
        library.munmap.argtypes = (pointer, size)
        library.madvise.argtypes = (pointer, size, number)
        return library

    def _map(ticket: Ticket, size: int) -> tuple[int, Callable[[], object]]:
        # Python's mmap would keep a descriptor open for as long as the mapping lives.
        access = mmap.PROT_READ | mmap.PROT_WRITE
        address: int = libc().mmap(None, size, access, mmap.MAP_SHARED, ticket, 0)
        if address == -1:
            code = ctypes.get_errno()
            raise OSError(code, f"cannot map {size} bytes of shared memory: {os.strerror(code)}")
        return address, functools.partial(libc().munmap, address, size)


def _run_in_reverse(steps: list[Callable[[], object]]) -> None:
    while steps:
        steps.pop()()


class Segment:
    """A mapping of shared memory, which lasts until the segment and all its windows have died."""

    def __init__(self, ticket: Ticket, size: int) -> None:
        """Map the memory behind `ticket`. The caller still owns the ticket."""
        self.size = size
        address, unmap = _map(ticket, size)
        self.address: int = address
        self._teardown = [unmap]
        # At exit, other threads and later handlers may still read the memory.
        weakref.finalize(self, _run_in_reverse, self._teardown).atexit = False

    @classmethod
    def create(cls, size: int) -> tuple[Self, Ticket]:
        """New zeroed memory and its ticket. Raises OSError where there is none to be had."""
        if backing() == "none":
            raise OSError(f"shared memory is turned off by {BACKING_VARIABLE}=none")
        ticket = _reserve(size)
        try:
            return cls(ticket, size), ticket
        except BaseException:
            discard(ticket)
            raise

    def window(self, offset: int, length: int) -> memoryview:
        """Writable bytes that keep the mapping alive. They die with their last tensor or array."""
        if not 0 <= offset <= offset + length <= self.size:
            raise ValueError(f"bytes {offset} to {offset + length} lie outside {self.size} bytes")
        return window_at(self.address + offset, length, owner=self)

    def prefault(self, length: int) -> None:
        """Map the first `length` bytes' pages in one call, which is far cheaper than by faults."""
        if sys.platform == "linux":
            # Kernels before 5.14 refuse the advice, and then fault the pages in as usual.
            libc().madvise(self.address, length, _POPULATE_WRITE)

    def before_unmap(self, step: Callable[[], object]) -> None:
        """Run `step`, which must not refer to the segment, just before the memory goes."""
        self._teardown.append(step)


def window_at(address: int, length: int, *, owner: object) -> memoryview:
    """The bytes at an address. Their `obj` keeps `owner` alive, and dies with their last user."""
    window = memory_at(address, length)
    vars(window.obj)["owner"] = owner
    return window


def discard(ticket: Ticket) -> None:
    """Give up a ticket. Mappings made from it stay valid."""
    if isinstance(ticket, int):
        os.close(ticket)
