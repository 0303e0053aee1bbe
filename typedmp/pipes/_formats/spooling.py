"""Keeping the content of a stream that cannot be opened again, in a temporary file."""

import io
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from functools import partial

from .errors import MIB
from .handles import BLOCK_SIZE, Handle, PositionedFile


class Spool:
    """A nameless temporary file, which goes with its last reader. Calling it opens a reader."""

    def __init__(self, read: Callable[[int], bytes], most: int = sys.maxsize) -> None:
        """Copy what `read` gives, up to `most` bytes."""
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 - the finalizer closes it
        self.size = 0
        self._lock = threading.Lock()
        weakref.finalize(self, self.file.close)
        while data := read(min(MIB, most - self.size)):
            self.size += self.file.write(data)
        self.file.flush()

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


class _SpoolReader(PositionedFile):
    """One reader's position in a `Spool`."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def read_at(self, position: int, size: int) -> bytes:
        return self._spool.read_at(position, size)

    def size(self) -> int:
        return self._spool.size
