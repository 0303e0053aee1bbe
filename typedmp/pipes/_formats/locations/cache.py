"""The folder that keeps downloaded files for workers, ranks and later runs.

Its layout is stored data, which docs/files.md describes. A change to it, or to `_name_for`, needs
a new `_LAYOUT`.
"""

import hashlib
import importlib
import json
import os
import re
import shutil
from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from ..errors import MIB, warn
from ..handles import Handle, buffered
from .remote_file import RemoteFile
from .storage import Storage

T = TypeVar("T")

_LAYOUT = "v1"
# A file's lock is named by the start of its name, so that the number of lock files is bounded.
_LOCK_DIGITS = 3
_STALLED_SECONDS = 120.0
_CREDENTIAL = re.compile("key|secret|token|password|auth|credential|cookie", re.IGNORECASE)


class _SourceFailed(Exception):
    """Carries an error of the download past the handler for errors of the disk."""

    def __init__(self, error: OSError) -> None:
        self.error = error


def _from_source(read: Callable[[], T]) -> T:
    try:
        return read()
    except OSError as error:
        raise _SourceFailed(error) from None


def _identifying(option: Any) -> object:
    """The part of a storage option that may decide which file a URL means, as plain data."""
    if issubclass(option.__class__, Mapping):
        return {
            str(k): _identifying(v) for k, v in option.items() if not _CREDENTIAL.search(str(k))
        }
    if option.__class__ in (list, tuple):
        return [_identifying(each) for each in option]
    if hasattr(option, "__fspath__"):
        return os.fsdecode(option)
    return option if isinstance(option, str | int | float) else None


def _name_for(url: str, storage: Storage) -> str:
    identity = json.dumps([url, _identifying(storage.storage_options or {})], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()


def _sizes(folder: Path) -> list[tuple[int, int, str]]:
    """The time of last use, the size and the path of each file."""
    found: list[tuple[int, int, str]] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                found.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    return found


class DownloadCache:
    """Keeps remote files in `folder`, up to `limit` bytes. The least recently used go first."""

    def __init__(self, folder: str, limit: int) -> None:
        self._folder, self._limit = folder, limit
        self._root = Path(folder, _LAYOUT)

    def open(self, url: str, storage: Storage) -> Handle:
        """The kept copy of `url`, downloaded now if need be. Failing that, the remote file."""
        name = _name_for(url, storage)
        remote = RemoteFile(url, storage)
        try:
            if kept := self._open_kept(name):
                return kept
            for part in ("files", "partial", "locks"):
                (self._root / part).mkdir(parents=True, exist_ok=True)
            with self._turn_to_download(name[:_LOCK_DIGITS]) as partial:
                kept = self._open_kept(name) or self._download(remote, partial, name)
            if kept:
                remote.close()
                return kept
        except _SourceFailed as failure:
            raise failure.error from failure.error.__cause__
        except OSError as error:
            reason = error.strerror or error
            warn(
                self._folder, f"a file could not be cached ({reason}), and is read from its source"
            )
        except BaseException:
            remote.close()
            raise
        remote.seek(0)
        return buffered(remote)

    def _open_kept(self, name: str) -> Handle | None:
        path = self._root / "files" / name
        with suppress(OSError):  # The folder may be read-only.
            os.utime(path)
        try:
            return open(path, "rb")
        except FileNotFoundError:
            return None

    def _lock(self, name: str, timeout: float) -> AbstractContextManager[object]:
        """Take a lock that ends with its process, or raise TimeoutError."""
        lock = importlib.import_module("filelock").FileLock(self._root / "locks" / name)
        held: AbstractContextManager[object] = lock.acquire(timeout, poll_interval=0.01)
        return held

    @contextmanager
    def _turn_to_download(self, slot: str) -> Generator[Path, None, None]:
        """Wait while another process's download makes progress. Gives the path to download to."""
        partial = self._root / "partial" / slot
        written = None
        while True:
            try:
                held = self._lock(slot, _STALLED_SECONDS / 2)
                break
            except TimeoutError:
                before, written = written, 0
                with suppress(FileNotFoundError):
                    written = partial.stat().st_mtime_ns
                if written == before:
                    raise TimeoutError("another process's download has stalled") from None
        with held:
            try:
                yield partial
            finally:
                partial.unlink(missing_ok=True)

    def _download(self, remote: RemoteFile, partial: Path, name: str) -> Handle | None:
        """None if there is no room. Only a whole file that is safe on disk gets its final name."""
        data = _from_source(lambda: remote.read(MIB))
        size = _from_source(remote.size) or 0
        with open(partial, "wb") as file:
            reserved = 0
            while data:
                if (needed := max(size, file.tell() + len(data))) > reserved:
                    if not self._reserve(partial, reserved, needed):
                        return None
                    reserved = needed
                file.write(data)
                data = _from_source(lambda: remote.read(MIB))
            file.truncate()
            file.flush()
            os.fsync(file.fileno())
        with self._lock("space", _STALLED_SECONDS):
            return open(partial.replace(self._root / "files" / name), "rb")

    def _reserve(self, partial: Path, reserved: int, needed: int) -> bool:
        """Grow `partial` to the size `needed`, by which others know the room to be taken."""
        more, total = needed - reserved, self._root / "total"
        if needed > self._limit:
            raise OSError(f"it is larger than cache_size={self._limit}")
        with self._lock("space", _STALLED_SECONDS):
            try:
                used = int(total.read_bytes())
            except (FileNotFoundError, ValueError):
                used = self._limit
            if used + more > self._limit:
                used = self._make_room(more, partial)
            if used + more > self._limit:
                return False
            if more > shutil.disk_usage(self._root).free:
                raise OSError("the disk is full")
            total.write_bytes(b"%d" % (used + more))
            os.truncate(partial, needed)
        return True

    def _make_room(self, more: int, own: Path) -> int:
        """Remove what must go for `more` bytes to fit. Gives the bytes that are then in use."""
        for _, _, path in _sizes(own.parent):
            # If nobody holds its lock, a killed process has left it.
            if path != str(own):
                with suppress(OSError), self._lock(os.path.basename(path), 0):
                    os.remove(path)
        under_way = sum(size for _, size, _ in _sizes(own.parent))
        kept = sorted(_sizes(self._root / "files"))
        used = under_way + sum(size for _, size, _ in kept)
        if used + more <= self._limit or under_way + more > self._limit:
            return used
        for _, size, path in kept:
            # Up to a tenth more is freed, or every small download would list the whole folder.
            if used + more <= self._limit and used + more - size < 0.9 * self._limit:
                break
            with suppress(OSError):  # Windows keeps a file that is being read.
                os.remove(path)
                used -= size
        return used
