"""The system calls behind `SharedFile` on Windows.

Duplicates of a handle share one position, and Python has no `pread` here. So every read and write
goes through a short-lived mapping, and the position stays at 0, where the lock is taken.
"""

# ruff: noqa: E402  (the assertion comes first, so that checkers for other platforms stop at it)

import sys

assert sys.platform == "win32"

import _winapi
import contextlib
import mmap
import msvcrt
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Generator
from functools import partial


def create() -> int:
    path = os.path.join(tempfile.gettempdir(), f"typedmp-{uuid.uuid4().hex}")
    # The file is deleted with its last handle, and kept in memory while there is room.
    return os.open(
        path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_TEMPORARY | os.O_SHORT_LIVED | os.O_BINARY
    )


def _window(descriptor: int, offset: int, size: int, access: int) -> mmap.mmap:
    """Map pages that end with the given bytes."""
    before = offset % mmap.ALLOCATIONGRANULARITY
    return mmap.mmap(descriptor, before + size, access=access, offset=offset - before)


def read(descriptor: int, size: int, offset: int) -> bytes:
    size = min(size, os.fstat(descriptor).st_size - offset)
    if size <= 0:
        return b""
    with _window(descriptor, offset, size, mmap.ACCESS_READ) as window:
        return window[-size:]


def write(descriptor: int, data: memoryview, offset: int) -> int:
    # A writable mapping that reaches beyond the end makes the file longer.
    with _window(descriptor, offset, len(data), mmap.ACCESS_WRITE) as window:
        window[-len(data) :] = data
    return len(data)


def private_copy(descriptor: int, offset: int, size: int) -> memoryview:
    return memoryview(bytearray(read(descriptor, size, offset)))


@contextlib.contextmanager
def locked(descriptor: int) -> Generator[None]:
    while True:  # LK_LOCK would sleep for a second at a time, and give up after ten
        with contextlib.suppress(PermissionError):
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            break
        time.sleep(0.001)
    try:
        yield
    finally:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)


def offer(descriptor: int) -> Callable[[], int]:
    return partial(_duplicate, os.getpid(), msvcrt.get_osfhandle(descriptor))


send = offer


def _duplicate(pid: int, handle: int) -> int:
    process = _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, pid)
    try:
        here, same = _winapi.GetCurrentProcess(), _winapi.DUPLICATE_SAME_ACCESS
        own = _winapi.DuplicateHandle(process, handle, here, 0, False, same)
    finally:
        _winapi.CloseHandle(process)
    return msvcrt.open_osfhandle(own, os.O_NOINHERIT)
