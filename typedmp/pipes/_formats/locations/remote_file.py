"""A remote file that outlasts its connections."""

import io
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from ..errors import MIB, FormatError
from .connections import FsspecConnection, HttpConnection, UrlConnection
from .storage import Storage

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

T = TypeVar("T")


def is_http(system: object) -> bool:
    """Whether `system` is fsspec's file system for HTTP."""
    return type(system).__module__ == "fsspec.implementations.http"


class RemoteFile(io.RawIOBase):
    """The file at `url`. When its connection drops, it connects again at the same byte."""

    def __init__(self, url: str, storage: Storage) -> None:
        self._url, self._storage = url, storage
        self._connection: UrlConnection | None = None
        self._pid = os.getpid()
        self._version: dict[str, object] = {}
        self._position = 0

    def _attempt(self, action: Callable[[UrlConnection], T]) -> T:
        if self._connection is None or self._pid != os.getpid():
            self._disconnect()
            system, path = self._storage.file_system(self._url)
            kind = HttpConnection if is_http(system) else FsspecConnection
            self._connection, self._pid = kind(system, path), os.getpid()
        try:
            result = action(self._connection)
        except BaseException:
            self._disconnect()
            raise
        for key, value in self._connection.version.items():
            if value is not None and self._version.setdefault(key, value) != value:
                raise FormatError(self._url, "the file was changed while it was being read")
        return result

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.disconnect()

    def _call(self, action: Callable[[UrlConnection], T]) -> T:
        return self._storage.retrying(self._url, lambda: self._attempt(action))

    def size(self) -> int | None:
        """The file's size, if the server tells it."""
        return self._call(lambda connection: connection.size())

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        # Released at once: a traceback may keep this frame, and Python 3.15 resizes the buffer.
        with memoryview(buffer) as view:
            size = len(view)
            data = self._call(lambda each: each.read_at(self._position, size)) if size else b""
            view[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        # The inherited method reads 8 KiB at a time.
        return b"".join(iter(lambda: self.read(MIB) or b"", b""))

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origin = self._position if whence == io.SEEK_CUR else 0
        if whence == io.SEEK_END:
            size = self.size()
            while size is None and self.read(MIB):
                pass
            origin = self._position if size is None else size
        if origin + offset < 0:
            raise OSError("cannot seek before the start of the file")
        self._position = origin + offset
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        super().close()
        self._disconnect()
