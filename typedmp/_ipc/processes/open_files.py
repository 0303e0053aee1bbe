"""Gives a forked worker its own offset in each file that it may read.

A fork shares the offset, so one worker's `seek` would move every other worker's next `read`. The
same sharing keeps writers from overwriting each other, so of the files that are open for writing
only those are opened again that the dataset holds and can also read.
"""

import contextlib
import errno
import io
import os
import stat
import sys
import types
from collections.abc import Sequence
from typing import NamedTuple

from typedmp._errors import add_note
from typedmp._ipc.attributes import attribute_paths


class InheritedFile(NamedTuple):
    """A regular file that is open for reading, as it was just before a fork."""

    descriptor: int
    identity: tuple[int, int]
    offset: int
    is_in_dataset: bool
    appends: bool = False
    """Whether it is text that is being added to, where no worker may overwrite another's lines."""


class Failure(NamedTuple):
    """A file that could not be opened again. Reading it in this worker now fails."""

    text: str
    is_in_dataset: bool

    def report(self) -> None:
        """Raise if the dataset holds the file. A worker may never read any other."""
        if self.is_in_dataset:
            raise RuntimeError(self.text)


_failures: list[Failure] = []


def name_unreadable_files(error: BaseException) -> None:
    """If `error` may have come from reading such a file, add a note that says so."""
    if isinstance(error, OSError) and error.errno in (errno.EBADF, errno.ESPIPE):
        for failure in _failures:
            add_note(error, failure.text)


def _descriptors_held_by(holder: object) -> dict[int, bool]:
    """With each, whether it is open as text."""
    # A function's variables lead to the rest of the program, and to its log files.
    held = attribute_paths(holder, into=lambda _, value: type(value) is not types.FunctionType)
    found: dict[int, bool] = {}
    for _, each in held:
        if type(each) is io.FileIO or type(each) is io.TextIOWrapper:
            with contextlib.suppress(ValueError, OSError):  # it is closed, or lies in memory
                found.setdefault(each.fileno(), type(each) is io.TextIOWrapper)
    return found


if sys.platform == "win32":

    def files_open_for_reading(dataset: object = None) -> list[InheritedFile]:
        return []

    def reopen(files: Sequence[InheritedFile]) -> list[Failure]:
        return []

else:
    import fcntl

    _DESCRIPTORS = "/proc/self/fd" if sys.platform == "linux" else "/dev/fd"

    def files_open_for_reading(dataset: object = None) -> list[InheritedFile]:
        """Every read-only file, and those for reading and writing that `dataset` holds.

        Call this before the fork, since the parent may read on while the child starts.
        """
        files: list[InheritedFile] = []
        held = _descriptors_held_by(dataset)
        output = {_identity(1), _identity(2)}
        for descriptor in map(int, os.listdir(_DESCRIPTORS) if os.path.isdir(_DESCRIPTORS) else ()):
            try:
                mode = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
                is_own = descriptor in held and _identity(descriptor) not in output
                if not (mode == os.O_RDONLY or (mode == os.O_RDWR and is_own)):
                    continue
                if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
                    offset = os.lseek(descriptor, 0, os.SEEK_CUR)
                    identity = status.st_dev, status.st_ino
                    appends = mode == os.O_RDWR and held[descriptor] and offset == status.st_size
                    files.append(InheritedFile(descriptor, identity, offset, is_own, appends))
            except OSError:
                continue  # closed since, as the listing's own descriptor is
        return files

    def reopen(files: Sequence[InheritedFile]) -> list[Failure]:
        """Open each file again under its old descriptor. Returns those that could not be."""
        _failures.clear()
        for file in files:
            if _identity(file.descriptor) == file.identity:  # another thread may have closed it
                try:
                    _reopen(file)
                except OSError as error:
                    text = (
                        f"A worker could not open {_path_of(file.descriptor)} again"
                        f" ({error.strerror}), so it cannot read that file without moving other"
                        " processes' offsets in it. Open the file in the worker."
                    )
                    _failures.append(Failure(text, file.is_in_dataset))
                    _make_unreadable(file.descriptor)
        return _failures.copy()

    def _make_unreadable(descriptor: int) -> None:
        """The writing end of a pipe can be neither read, sought in nor mapped."""
        reader, writer = os.pipe()
        os.dup2(writer, descriptor, os.get_inheritable(descriptor))
        os.close(reader)
        os.close(writer)

    def _reopen(file: InheritedFile) -> None:
        # Linux's link also leads to a file that has been renamed or deleted.
        linked = f"{_DESCRIPTORS}/{file.descriptor}"
        path = linked if sys.platform == "linux" else _path_of(file.descriptor)
        # Linux also reports how the file was made. With O_TMPFILE this would make another.
        creation = os.O_NOFOLLOW | getattr(os, "O_TMPFILE", 0)
        flags = fcntl.fcntl(file.descriptor, fcntl.F_GETFL) & ~creation
        fresh = os.open(path, flags | os.O_APPEND if file.appends else flags)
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
