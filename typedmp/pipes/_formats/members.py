"""What the archive readers share: limits, and members that outlive their archive."""

import io
import os
import posixpath
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, BinaryIO

from .errors import GIB, MIB, FormatError, check_count, over_limit
from .handles import BLOCK_SIZE, Handle
from .locations import is_url
from .signatures import SIGNATURE_SIZE, is_finder_file, may_be_finder_file
from .streams import BinaryStream, as_binary_io

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class _Spool:
    """A large member in a nameless temporary file, which goes when its last stream does."""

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
    def __init__(self, spool: _Spool) -> None:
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
        view = memoryview(buffer)
        data = self._spool.read_at(self._position, len(view))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


def member_path(archive: str, name: str) -> str:
    """`archive/name`, which stays under `archive` whatever `..` the name holds."""
    inner = posixpath.normpath("/" + name.lstrip("/"))
    return archive + inner if is_url(archive) else os.path.normpath(archive + inner)


@dataclass(frozen=True, kw_only=True)
class ArchiveReader:
    """The options of both archive readers. Sizes count bytes after decompression."""

    max_member_size: int = GIB
    spool_size: int = 32 * MIB
    skip_links: bool = False

    def __post_init__(self) -> None:
        check_count("max_member_size", self.max_member_size)
        check_count("spool_size", self.spool_size, 0)

    def _pass_link(self, path: str) -> None:
        if not self.skip_links:
            raise FormatError(
                path,
                "this member is a link, whose content is elsewhere: pack the file itself "
                "(tar --dereference --hard-dereference), or pass skip_links=True to leave it out",
            )

    def _extract(self, path: str, size: int, read: Callable[[int], bytes]) -> BinaryIO | None:
        """Copy a member of `size` bytes out of its archive. None stands for macOS metadata."""
        if size > self.max_member_size:
            what = f"the member, of {size} bytes,"
            raise over_limit(path, what, "max_member_size", self.max_member_size)
        source: Callable[[], Handle]
        if size <= self.spool_size:
            data = read(size)
            source, copied = partial(io.BytesIO, data), len(data)
        else:
            source = spool = _Spool()
            while data := read(min(MIB, size - spool.size)):
                spool.size += spool.file.write(data)
            spool.file.flush()
            copied = spool.size
        if copied != size:
            raise FormatError(path, f"the archive is truncated after {copied} of {size} bytes")
        name = os.path.basename(path)
        if may_be_finder_file(name):
            with source() as handle:
                if is_finder_file(name, handle.read(SIGNATURE_SIZE)):
                    return None
        return as_binary_io(BinaryStream(path, source))
