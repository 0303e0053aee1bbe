"""What is asked of a store, and how an fsspec file system provides it."""

import importlib
import io
import os
import posixpath
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from ..errors import MIB
from ..handles import Readable
from .patterns import Url
from .versions import Version

# Any, throughout this file: fsspec has no types.

_FIRST_BLOCK = 8 * MIB
_LARGEST_BLOCK = 32 * MIB
# Where file systems tell a file's version in `info`. The first that is there counts.
_TAGS = (
    *("generation", "ETag", "etag", "blob_id", "sha", "CRC"),
    *("mtime", "LastModified", "last_modified", "modify", "created"),
)

inherited: set[object] = set()
"""Clients that must never be collected.

A forked worker that closed its copy of a connection would also take it out of the event loop of
the training process, whose next request would then wait for ever.
"""


class Answer(NamedTuple):
    """The bytes of a file from `start` on."""

    version: Version
    body: Readable[bytes]
    start: int = 0
    stop: int | None = None
    """Where the body ends, if it is a range of the file."""
    shows_cuts: bool = True
    """Whether a body that is cut short can be told from a whole one."""
    can_resume: bool = True
    """Whether a range of a later answer is known to fit on to this one."""


class Entry(NamedTuple):
    """A file or folder in a folder."""

    name: str
    path: str
    is_folder: bool
    is_link: bool = False


class Location(Protocol):
    """One URL of a store. Every call asks the store, and raises if the request fails."""

    def is_folder(self) -> bool: ...
    def entries(self) -> list[Entry]: ...
    def version(self) -> Version: ...
    def fetch(self, position: int, length: int | None) -> Answer:
        """About `length` bytes or, with None, as many as suit the store."""
        ...

    def close(self) -> None: ...


class FsspecLocation:
    """A URL of any fsspec file system."""

    def __init__(self, url: str, system: Any, path: str) -> None:
        self._url, self._system, self._path = url, system, path
        self._file: Any = None
        self._opened_as = Version()
        self._position = 0
        if system.async_impl:
            inherited.add((os.getpid(), system))

    def _fresh(self) -> Any:
        """The file system, without the listings that it would keep for as long as it lives."""
        if self._system.async_impl:  # Other threads share it, and its loop does their work.
            self._system.loop.call_soon_threadsafe(self._system.dircache.clear)
        else:
            self._system.dircache.clear()
        return self._system

    # Not fsspec's isfile, isdir, walk or glob, which take a failed request for a missing file.
    def is_folder(self) -> bool:
        return bool(self._fresh().info(self._path)["type"] == "directory")

    def entries(self) -> list[Entry]:
        url, found = Url.parse(self._url), list[Entry]()
        for info in self._fresh().ls(self._path, detail=True):
            # Object stores list a folder's own marker among its files.
            if (path := info["name"].rstrip("/")).lstrip("/") != self._path.strip("/"):
                name, is_link = posixpath.basename(path), info["type"] == "link"
                kind = self._system.info(path)["type"] if is_link else info["type"]
                is_link |= bool(info.get("islink"))
                found.append(Entry(name, url.child(name), kind == "directory", is_link))
        return found

    def version(self) -> Version:
        return _version(self._fresh().info(self._path))

    def _open(self) -> Any:
        fsspec: Any = importlib.import_module("fsspec")
        file = self._fresh().open(self._path, "rb")
        if not isinstance(file, fsspec.spec.AbstractBufferedFile):
            self._opened_as = self._version_if_told()
        else:
            self._opened_as = _version(file.details)
            if not isinstance(file.cache, fsspec.caching.MMapCache):
                # It would read up to 50 MiB ahead, and drop them at the next seek.
                file.cache = fsspec.caching.BaseCache(0, file.cache.fetcher, file.size)
        # memory:// hands all its readers one object, and with it one position.
        return io.BytesIO(file.getvalue()) if isinstance(file, io.BytesIO) else file

    def _version_if_told(self) -> Version:
        with suppress(FileNotFoundError, NotImplementedError):
            return self.version()
        return Version()

    def fetch(self, position: int, length: int | None) -> Answer:
        if self._file is None:
            self._file, self._position = self._open(), 0
        if position != self._position:
            self._file.seek(position)
        data: bytes = self._file.read(min(length or max(_FIRST_BLOCK, position), _LARGEST_BLOCK))
        self._position = position + len(data)
        # Most stores send a range of whatever the file now holds, so ask what that was.
        if self._version_if_told().contradicts(self._opened_as):
            raise ConnectionError("the file was changed during the request")
        return Answer(self._opened_as, io.BytesIO(data), position, self._position if data else None)

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()


def _version(info: Any) -> Version:
    return Version(info.get("size"), next((str(info[key]) for key in _TAGS if info.get(key)), None))
