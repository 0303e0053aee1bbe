"""Keeping the content of a stream that cannot be opened again, in a temporary file."""

import io
import os
import sys
import tempfile
import threading
import weakref
from functools import partial
from typing import TYPE_CHECKING

from .handles import BLOCK_SIZE, Handle

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class Spool:
    """A nameless temporary file, which goes with its last reader. Calling it opens a reader."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 - the finalizer closes it
        self.size = 0
        self._lock = threading.Lock()
        weakref.finalize(self, self.file.close)

    def read_at(self, position: int, size: int) -> bytes:
        if sys.platform == "win32":
            with self._lock:
                self.file.seek(position)
                return self.file.read(size)
        else:
            # Forked workers share the file's offset, so it must not be used.
            return os.pread(self.file.fileno(), size, position)

    def __call__(self) -> Handle:
        return io.BufferedReader(_SpoolReader(self), BLOCK_SIZE)

    def __reduce__(self) -> tuple[object, ...]:
        with self() as handle:
            return partial, (io.BytesIO, handle.read(self.size))


class _SpoolReader(io.RawIOBase):
    """One reader's position in a `Spool`."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._spool.size)[whence]
        if position < 0:
            raise OSError("cannot seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        with memoryview(buffer) as view:
            data = self._spool.read_at(self._position, len(view))
            view[: len(data)] = data
        self._position += len(data)
        return len(data)
