"""The folder that keeps downloaded files for workers, ranks and later runs.

Its layout is stored data, which docs/formats.md describes. Folders that a release has written
must stay usable.
"""

import errno
import importlib
import json
import os
import shutil
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ..errors import MIB
from .versions import Version

_LAYOUT = "v1"
# A file's lock is named by the start of its name, so that the number of lock files is bounded.
_LOCK_DIGITS = 3
_STALLED_SECONDS = 120.0
# NFS gives ESTALE for a file that another machine has removed.
_GONE = errno.ENOENT, errno.ESTALE
_NO_LOCKS = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP


class Kept(NamedTuple):
    """An open file of the cache."""

    file: BinaryIO
    version: Version
    has_record: bool
    """False for a file that release 0.2.0 kept, of which only the size is known."""


def _sizes(folder: Path) -> list[tuple[int, int, str]]:
    """The time of last use, the size and the path of each file."""
    found: list[tuple[int, int, str]] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):  # Another process or machine has just removed it.
                found.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    return found


class DownloadCache:
    """Keeps files in `folder`, up to `limit` bytes. The least recently used go first."""

    def __init__(self, folder: str, limit: int) -> None:
        self.folder, self._limit = folder, limit
        self._root = Path(folder, _LAYOUT)

    def find(self, name: str) -> Kept | None:
        """The kept file of that name, if there is a whole one."""
        path, recorded = self._root / "files" / name, self._recorded(name)
        with suppress(OSError):  # The folder may be read-only.
            os.utime(path)
        try:
            file = open(path, "rb", buffering=0)  # noqa: SIM115 - the caller closes it
            version = Version(os.fstat(file.fileno()).st_size, recorded and recorded.tag)
        except OSError as error:
            if error.errno not in _GONE:
                raise
            return None
        # If the record is still the same, no other download has taken the file's place meanwhile.
        if recorded in (None, version) and recorded == self._recorded(name):
            return Kept(file, version, recorded is not None)
        file.close()
        return None

    def _recorded(self, name: str) -> Version | None:
        try:
            return Version(**json.loads((self._root / "versions" / name).read_bytes()))
        except (ValueError, TypeError):
            return Version(-1)  # No file has this size.
        except OSError as error:
            if error.errno not in _GONE:
                raise
            return None

    def record(self, name: str, version: Version) -> None:
        """Note which version the file of that name is."""
        (self._root / "versions").mkdir(exist_ok=True)
        (self._root / "versions" / name).write_text(json.dumps(version._asdict()), "ascii")

    def _lock(self, name: str, timeout: float) -> AbstractContextManager[object]:
        """Take a lock that ends with its process, or raise TimeoutError."""
        lock = importlib.import_module("filelock").FileLock(self._root / "locks" / name)
        try:
            held: AbstractContextManager[object] = lock.acquire(timeout, poll_interval=0.01)
        except (NotImplementedError, OSError) as error:
            if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
                raise
            raise OSError("its file system has no locks: use a folder on a local disk") from error
        return held

    @contextmanager
    def turn_to_download(self, name: str) -> Generator[None, None, None]:
        """Wait for as long as another process's download under the same lock makes progress."""
        for part in ("files", "partial", "locks"):
            (self._root / part).mkdir(parents=True, exist_ok=True)
        slot = name[:_LOCK_DIGITS]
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
                yield
            finally:
                partial.unlink(missing_ok=True)

    def add(self, name: str, read: Callable[[int], bytes], told: Callable[[], Version]) -> bool:
        """In its turn, keep what `read` gives, unless there is no room. `told` is its version.

        Only a whole file that is safe on disk gets its final name.
        """
        partial, path = self._root / "partial" / name[:_LOCK_DIGITS], self._root / "files" / name
        path.unlink(missing_ok=True)
        with open(partial, "wb") as file:
            reserved = 0
            while data := read(MIB):
                if (needed := max(told().size or 0, file.tell() + len(data))) > reserved:
                    if not self._reserve(partial, reserved, needed):
                        return False
                    reserved = needed
                file.write(data)
            size = file.truncate()
            file.flush()
            os.fsync(file.fileno())
        with self._lock("space", _STALLED_SECONDS):
            self.record(name, Version(size, told().tag))
            partial.replace(path)
        return True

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
                os.remove(self._root / "versions" / os.path.basename(path))
        return used
