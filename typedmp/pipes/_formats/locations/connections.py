"""Reading at a position of a remote file, over a connection that may drop."""

import importlib
import io
import os
import re
from typing import Any, Protocol

from ..errors import MIB
from ..handles import BLOCK_SIZE
from .storage import inherited

_SILENT_SECONDS = 60


class UrlConnection(Protocol):
    """A way into one remote file. After `disconnect`, or an error, the next call connects anew."""

    version: dict[str, object]
    """What the latest answer said of the file, such as its size and ETag. None is not known."""

    def read_at(self, position: int, size: int) -> bytes:
        """Up to `size` bytes, and none only at the end of the file."""
        ...

    def size(self) -> int | None:
        """The file's size, if the server tells it."""
        ...

    def disconnect(self) -> None:
        """Give back the socket or descriptor."""
        ...


class FsspecConnection:
    """A file of any fsspec file system, which does its own reading ahead."""

    def __init__(self, system: Any, path: str) -> None:
        self._system, self._path = system, path
        self._file: Any = None
        self._position = 0
        self._size: int | None = None
        self.version: dict[str, object] = {}

    def _open(self) -> Any:
        if self._file is None:
            file = self._system.open(self._path, "rb")
            self._size = getattr(file, "size", None)
            details = getattr(file, "details", None) or dict[str, object]()
            self.version = {key: details.get(key) for key in ("ETag", "etag", "generation")}
            self.version["size"] = self._size
            # memory:// hands all its readers one object, and with it one position.
            self._file = io.BytesIO(file.getvalue()) if isinstance(file, io.BytesIO) else file
            self._position = 0
        return self._file

    def read_at(self, position: int, size: int) -> bytes:
        file = self._open()
        if position != self._position:
            file.seek(position)
        data: bytes = file.read(size)
        self._position = position + len(data)
        if not data and position < (self._size or 0):
            raise ConnectionError(f"it ended at byte {position} of {self._size}")
        return data

    def size(self) -> int | None:
        file = self._open()
        if self._size is None and file.seekable():
            file.seek(0, io.SEEK_END)
            self._size = self._position = file.tell()
        return self._size

    def disconnect(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()


class HttpConnection:
    """A file behind HTTP, read through the session of fsspec's file system.

    fsspec's own file object asks for blocks of 5 MiB. It loses a block whose connection drops, and
    cannot get past the first if the server ignores `Range`. This one streams.
    """

    def __init__(self, system: Any, url: str) -> None:
        self._system, self._url = system, url
        self._response: Any = None
        self._position = 0
        self._size: int | None = None
        self._takes_ranges = True
        # How much to ask for. A file that is read straight through needs no bound.
        self._window: int | None = None
        self._stop: int | None = None
        self._pid = os.getpid()
        self.version: dict[str, object] = {}

    def _run(self, function: Any, *arguments: object) -> Any:
        return importlib.import_module("fsspec.asyn").sync(self._system.loop, function, *arguments)

    async def _request(self, position: int, length: int | None) -> None:
        options = dict(self._system.kwargs)
        headers = {"Accept-Encoding": "identity", **options.pop("headers", {})}
        if self._takes_ranges and (position or length):
            headers["Range"] = f"bytes={position}-{position + length - 1 if length else ''}"
        if "timeout" not in self._system.client_kwargs:
            # aiohttp's default ends any request after five minutes, however well it is going.
            timeout = importlib.import_module("aiohttp").ClientTimeout
            options.setdefault("timeout", timeout(None, None, _SILENT_SECONDS, _SILENT_SECONDS))
        session = await self._system.set_session()
        url = self._system.encode_url(self._url)
        self._response = response = await session.get(url, headers=headers, **options)
        if response.status == 416:  # The position is at or past the end.
            total = response.headers.get("Content-Range", "").rpartition("/")[2]
            self._size = int(total) if total.isdigit() else position
            self._position = self._stop = position
            return
        response.raise_for_status()
        part = re.match(r"bytes (\d+)-(\d+)/(\d+)?", response.headers.get("Content-Range", ""))
        is_encoded = response.headers.get("Content-Encoding", "identity") != "identity"
        if response.status == 206 and (is_encoded or not part or int(part[1]) > position):
            self._takes_ranges = False
            raise ConnectionError("the server sent a range that cannot be used")
        if response.status == 206 and part:
            self._position, self._stop = int(part[1]), int(part[2]) + 1
            self._size = int(part[3]) if part[3] else self._size
        else:
            self._takes_ranges &= "Range" not in headers and not is_encoded
            self._position, self._stop = 0, None
            self._size = self._size if is_encoded else response.content_length
        tag = response.headers.get("ETag") or response.headers.get("Last-Modified")
        self.version = {"size": self._size, "tag": None if is_encoded else tag}

    async def _receive(self, size: int) -> bytes:
        content = self._response.content
        try:
            data: bytes = await content.read(size)
        except Exception:
            # After a drop aiohttp raises at once, and has no public way to what came before it.
            buffered = getattr(content, "_read_nowait", None)
            data = buffered(size) if buffered else b""
            if not data:
                raise
        self._position += len(data)
        return data

    async def _read_at(self, position: int, size: int) -> bytes:
        ahead = position - self._position
        in_reach = ahead >= 0 and (ahead <= MIB or not self._takes_ranges)
        if self._response is None or not in_reach or position >= (self._stop or position + 1):
            if ahead:
                self._window = BLOCK_SIZE
            elif self._window and self._response is not None:
                self._window *= 4
            await self._close()
            await self._request(position, self._window and max(self._window, size))
        if self._size is not None and position >= self._size:
            return b""
        while self._position < position and await self._receive(
            min(MIB, position - self._position)
        ):
            pass
        data = await self._receive(size)
        if not data and position < (self._size or 0):
            raise ConnectionError(f"it ended at byte {self._position} of {self._size}")
        return data

    async def _close(self) -> None:
        response, self._response = self._response, None
        if response is not None:
            response.release()

    def read_at(self, position: int, size: int) -> bytes:
        if self._size is not None and position >= self._size:
            return b""
        data: bytes = self._run(self._read_at, position, size)
        return data

    def size(self) -> int | None:
        if not self.version and self._size is None:
            self._run(self._request, 0, 1)
        return self._size

    def disconnect(self) -> None:
        response, self._response = self._response, None
        if response is not None and self._pid != os.getpid():
            inherited.add(response)
        elif response is not None:
            # Without waiting: the garbage collector may call this on the loop's own thread.
            self._system.loop.call_soon_threadsafe(response.release)
