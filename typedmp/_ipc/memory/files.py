"""A file that several processes have open at once, which may be nameless and held in memory."""

import contextlib
import mmap
import os
import pickle
import sys
import threading
import weakref
from collections.abc import Callable, Generator
from multiprocessing import reduction
from typing import Any, Self, TypeAlias, TypeVar

from typedmp._ipc.forks import after_fork_in_child

if sys.platform == "win32":
    from typedmp._ipc.memory import files_windows as _system
else:
    from typedmp._ipc.memory import files_posix as _system

T = TypeVar("T")
_Reduction: TypeAlias = tuple[Callable[..., object], tuple[object, ...]]


class _Locking:
    """What this process adds to the system's file locks, which do not tell threads apart."""

    def __init__(self) -> None:
        self.reset()
        self._to_close: list[int] = []

    def reset(self) -> None:
        self.threads = threading.Lock()

    def close(self, descriptor: int) -> None:
        """Close when no lock is held: closing any descriptor of a file drops the file's lock."""
        self._to_close.append(descriptor)
        self.close_waiting()

    def close_waiting(self) -> None:
        if self._to_close and self.threads.acquire(blocking=False):
            try:
                while self._to_close:
                    os.close(self._to_close.pop())
            finally:
                self.threads.release()


_locking = _Locking()


class SharedFile:
    """An open file, read and written by offset, so that processes share no position in it.

    A process that is forked, or that gets it through `multiprocessing`, has the very same file.
    Any other pickle holds a copy of the bytes.
    """

    def __init__(self, descriptor: int) -> None:
        """Take over a descriptor that is open for reading and writing."""
        self._descriptor = descriptor
        # At exit, other threads and later handlers may still read the file.
        weakref.finalize(self, _locking.close, descriptor).atexit = False

    @classmethod
    def create(cls, content: bytes | bytearray = b"") -> Self:
        """Make a nameless file, which the system frees when its last user has gone."""
        file = cls(_system.create())
        file.write(0, content)
        return file

    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def read(self, offset: int, size: int) -> bytes:
        """Return a few bytes. Those beyond the end of the file read as zeros."""
        return _system.read(self._descriptor, size, offset).ljust(size, b"\0")

    def write(self, offset: int, data: bytes | bytearray | memoryview) -> None:
        """Write all of `data`, which makes the file longer if need be."""
        left = memoryview(data)
        while left:
            done = _system.write(self._descriptor, left[: 1 << 30], offset)
            left, offset = left[done:], offset + done

    def private_copy(self, offset: int, size: int) -> memoryview:
        """Return writable bytes that start as those of the file, which must never change again.

        A large range is mapped copy-on-write, so only the pages that are written get copied.
        """
        return _system.private_copy(self._descriptor, offset, size)

    def map(self) -> mmap.mmap:
        """Map the whole file for reading."""
        return mmap.mmap(self._descriptor, 0, access=mmap.ACCESS_READ)

    def sync(self) -> None:
        os.fsync(self._descriptor)

    @contextlib.contextmanager
    def locked(self) -> Generator[None]:
        """Keep out other threads and processes. A process that is killed lets go of the lock."""
        try:
            with _locking.threads, _system.locked(self._descriptor):
                yield
        finally:
            _locking.close_waiting()

    def __reduce_ex__(self, protocol: Any) -> _Reduction:  # Any: `object` says SupportsIndex
        content = self.map() if self.size() else b""
        return self.create, (pickle.PickleBuffer(content) if protocol >= 5 else bytes(content),)


class FileOffer:
    """Lets one other process of this machine open a file. It can go into any pickle.

    The process that makes the offer must keep the file open until the offer is accepted.
    """

    def __init__(self, file: SharedFile) -> None:
        self._claim = _system.offer(file._descriptor)  # pyright: ignore[reportPrivateUsage]  # its helper

    def accept(self) -> SharedFile:
        return SharedFile(self._claim())


def send_by(kind: type[T], reducer: Callable[[T], _Reduction]) -> None:
    """Have `multiprocessing`, and no other pickler, reduce objects of one of our classes so."""
    reduction.ForkingPickler.register(kind, reducer)


def _reduce_for_process(file: SharedFile) -> _Reduction:
    return _received, (_system.send(file._descriptor),)  # pyright: ignore[reportPrivateUsage]  # its helper


def _received(claim: Callable[[], int]) -> SharedFile:
    return SharedFile(claim())


send_by(SharedFile, _reduce_for_process)
after_fork_in_child(_locking.reset)
