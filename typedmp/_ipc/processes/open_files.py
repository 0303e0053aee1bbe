"""Gives a forked worker its own offset in each file that is open for reading.

A fork shares the offset, so one worker's `seek` would move every other worker's next `read`.
"""

import contextlib
import io
import itertools
import os
import stat
import sys
from collections.abc import Sequence
from typing import NamedTuple

from typedmp._ipc.attributes import attribute_paths

_MOST_OBJECTS = 500
_MOST_ITEMS = 8
_FILES = (io.FileIO, io.BufferedRandom, io.TextIOWrapper)


class InheritedFile(NamedTuple):
    """A regular file that is open only for reading, as it was just before a fork."""

    descriptor: int
    identity: tuple[int, int]
    offset: int


def files_that_keep_sharing(holder: object, name: str) -> list[str]:
    """The paths of attributes that hold a file whose offset forked workers will share.

    Such a file is open for writing too, where one offset keeps writers from overwriting each other.
    """
    found = itertools.islice(attribute_paths(holder, name, _MOST_ITEMS), _MOST_OBJECTS)
    return [path for path, value in found if "<" not in path and _is_read_and_written(value)]


def _is_read_and_written(file: object) -> bool:
    if type(file) in _FILES and isinstance(file, io.IOBase):
        with contextlib.suppress(OSError, ValueError):  # in memory, or closed
            return file.readable() and file.writable() and _is_regular(os.fstat(file.fileno()))
    return False


def _is_regular(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode)


if sys.platform == "win32":

    def files_open_for_reading() -> list[InheritedFile]:
        return []

    def reopen(files: Sequence[InheritedFile]) -> list[str]:
        return []

else:
    import fcntl

    _DESCRIPTORS = "/proc/self/fd" if sys.platform == "linux" else "/dev/fd"

    def files_open_for_reading() -> list[InheritedFile]:
        """Call this before the fork, since the parent may read on while the child starts."""
        files: list[InheritedFile] = []
        for descriptor in map(int, os.listdir(_DESCRIPTORS) if os.path.isdir(_DESCRIPTORS) else ()):
            try:
                if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY:
                    continue
                if _is_regular(status := os.fstat(descriptor)):
                    offset = os.lseek(descriptor, 0, os.SEEK_CUR)
                    files.append(InheritedFile(descriptor, (status.st_dev, status.st_ino), offset))
            except OSError:
                continue  # closed since, as the listing's own descriptor is
        return files

    def reopen(files: Sequence[InheritedFile]) -> list[str]:
        """Open each file again under its old descriptor. Returns the reason for each failure."""
        failures: list[str] = []
        for file in files:
            if _identity(file.descriptor) == file.identity:  # another thread may have closed it
                try:
                    _reopen(file)
                except OSError as error:
                    failures.append(f"{_path_of(file.descriptor)} ({error.strerror})")
        return failures

    def _reopen(file: InheritedFile) -> None:
        # Linux's link also leads to a file that has been renamed or deleted.
        linked = f"{_DESCRIPTORS}/{file.descriptor}"
        path = linked if sys.platform == "linux" else _path_of(file.descriptor)
        flags = fcntl.fcntl(file.descriptor, fcntl.F_GETFL) & ~os.O_NOFOLLOW
        fresh = os.open(path, flags)
        try:
            if _identity(fresh) != file.identity:
                raise OSError(0, "another file has taken its name")
            os.lseek(fresh, file.offset, os.SEEK_SET)
            os.dup2(fresh, file.descriptor, os.get_inheritable(file.descriptor))
        finally:
            os.close(fresh)

    def _identity(descriptor: int) -> tuple[int, int] | None:
        with contextlib.suppress(OSError):
            status = os.fstat(descriptor)
            return status.st_dev, status.st_ino
        return None

    def _path_of(descriptor: int) -> str:
        with contextlib.suppress(OSError):
            if sys.platform == "darwin":
                path = fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024))
                return os.fsdecode(path.rstrip(b"\0"))
            else:  # noqa: RET505  # checkers skip another platform's code only in a branch
                return os.readlink(f"{_DESCRIPTORS}/{descriptor}")
        return f"descriptor {descriptor}"
