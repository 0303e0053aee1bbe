"""Reading a URL through the download cache: which kept file it means, and whether that is stale."""

import errno
import hashlib
import io
import json
import os
import re
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, BinaryIO

from typedmp._errors import LoaderWarning

from ..handles import BLOCK_SIZE, Handle, PositionedFile
from .cache import DownloadCache, Kept
from .patterns import Url
from .remote_file import RemoteFile
from .storage import Storage
from .versions import Version, Witness

_CREDENTIAL = re.compile(
    r"key|(.*[_-])?(secret|token|password|auth|authorization|credentials?|cookies?)"
    r"|(.*[_-])?(api|access|account|secret)[_-]?key(_id)?",
    re.IGNORECASE,
)
_SLOW_FAILURE_SECONDS = 5.0
# For each host that took long to fail, the time until which it is not asked about kept files.
_left_alone: dict[str, float] = {}


def _plain(option: Any, *, with_credentials: bool) -> object:  # Any: the user's options
    """A storage option as plain data. Everything in a query may decide which file is meant."""
    if issubclass(option.__class__, Mapping):
        return {
            str(key): _plain(value, with_credentials=with_credentials or key == "params")
            for key, value in option.items()
            if with_credentials or not _CREDENTIAL.fullmatch(str(key))
        }
    if option.__class__ in (list, tuple):
        return [_plain(each, with_credentials=with_credentials) for each in option]
    if hasattr(option, "__fspath__"):
        return os.fsdecode(option)
    return option if isinstance(option, str | int | float) else None


def _name_for(url: str, storage: Storage, *, with_credentials: bool = False) -> str:
    options = _plain(storage.storage_options or {}, with_credentials=with_credentials)
    return hashlib.sha256(json.dumps([url, options], sort_keys=True).encode()).hexdigest()


def _current_version(url: str, storage: Storage) -> Version:
    """What the store says of the file, which is nothing if it cannot be reached."""
    host, began = Url.parse(url).path.partition("/")[0], time.monotonic()
    if began < _left_alone.get(host, 0):
        return Version()
    try:
        hasty = replace(storage, retries=min(storage.retries, 1))
        return hasty.ask(url, lambda location: location.version(), to_read=True)
    except ConnectionError:
        if (waited := time.monotonic() - began) > _SLOW_FAILURE_SECONDS:
            _left_alone[host] = time.monotonic() + 20 * waited
    except PermissionError:
        # A signature runs out. But a file that other credentials fetched may not be this one's.
        if _name_for(url, storage) != _name_for(url, storage, with_credentials=True):
            raise
    return Version()


class _SourceFailed(Exception):
    """Carries an error of the store past the handler for errors of the disk."""

    def __init__(self, error: OSError) -> None:
        self.error = error


def open_cached(cache: DownloadCache, witness: Witness, storage: Storage) -> Handle:
    """The kept copy of a URL, downloaded now if need be. Failing that, the remote file."""
    name, remote = _name_for(witness.path, storage), RemoteFile(witness, storage)
    # An item that is opened again must be the version that it was, so the store is asked once.
    wanted = None if witness.version == Version() else witness.version

    def from_source(call: Callable[[], Any]) -> Any:  # Any: what `call` gives
        try:
            return call()
        except OSError as error:
            raise _SourceFailed(error) from None

    def find() -> Kept | None:
        nonlocal wanted
        if (kept := cache.find(name)) is None:
            return None
        try:
            wanted = wanted or from_source(lambda: _current_version(witness.path, storage))
            assert wanted is not None
            if not kept.has_record and wanted.tag and not kept.version.contradicts(wanted):
                with suppress(OSError):  # The folder may be read-only.
                    cache.record(name, kept.version._replace(tag=wanted.tag))
            if not kept.version.contradicts(wanted):
                witness.confirm(Version(kept.version.size, kept.version.tag or wanted.tag))
                return kept
        except BaseException:
            kept.file.close()
            raise
        kept.file.close()
        return None

    def read(size: int) -> bytes:
        data: bytes = from_source(lambda: remote.read(size))
        return data

    try:
        if (kept := find()) is None:
            with cache.turn_to_download(name):
                if (kept := find()) is None and cache.add(name, read, lambda: witness.version):
                    wanted = witness.version
                    kept = find()
        if kept is not None:
            return io.BufferedReader(_KeptFile(kept, RemoteFile(witness, storage)), BLOCK_SIZE)
    except _SourceFailed as failure:
        raise failure.error from failure.error.__cause__
    except OSError as error:
        text = (
            f"a file could not be cached ({error.strerror or error}), and is read from its source"
        )
        warnings.warn(f"{cache.folder}: {text}", LoaderWarning, stacklevel=2)
    finally:
        remote.close()
    return io.BufferedReader(RemoteFile(witness, storage), BLOCK_SIZE)


class _KeptFile(PositionedFile):
    """A file of the cache. If another machine removes it meanwhile, reading goes on remotely."""

    def __init__(self, kept: Kept, remote: RemoteFile) -> None:
        self._file: BinaryIO = kept.file
        self._size, self._remote = kept.version.size or 0, remote

    def read_at(self, position: int, size: int) -> bytes:
        try:
            if not self._file.closed:
                self._file.seek(position)
                return self._file.read(size)
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            with suppress(OSError):
                self._file.close()
        return self._remote.read_at(position, size)

    def size(self) -> int:
        return self._size

    def close(self) -> None:
        super().close()
        self._remote.close()
        self._file.close()
